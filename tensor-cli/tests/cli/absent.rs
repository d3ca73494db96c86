//! What a build says when it is asked for a feature that it lacks.

#[test]
#[cfg(not(feature = "gpu"))]
fn what_needs_the_gpu_names_its_feature() {
    let folder = crate::Folder::new();
    folder.write("model.onnx", crate::model("Relu", &[("x", "2")], Vec::new()));
    for command in ["bench model.onnx --backend gpu", "shaders clear --unused-for 1"] {
        folder.run(command).fails(1, "needs the `gpu` feature");
    }
    assert!(!folder.run("devices").succeeds().stdout.contains("gpu"));
}

#[test]
#[cfg(not(feature = "hub"))]
fn what_needs_a_download_names_its_feature() {
    for command in ["info hf:me/net/model.onnx", "info zoo:Net", "hub list --offline"] {
        crate::Folder::new().run(command).fails(1, "needs the `hub` feature");
    }
}
