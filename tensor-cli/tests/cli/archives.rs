//! Inputs from `.npz` files, and from files that no input can be.

use tensor_core::{Tensor, io};

use crate::{Folder, model};

#[test]
fn arrays_bind_by_name_or_position_and_another_format_is_named() {
    let (folder, a, b) = (Folder::new(), Tensor::vector([5f32, 7.0]), Tensor::vector([1f32, 2.0]));
    folder.write("m.onnx", model("Sub", &[("a", "2"), ("b", "2")], Vec::new()));
    io::save_npz(folder.path("named.npz"), [("b", &b), ("a", &a), ("labels", &a)]).unwrap();
    io::save_npz(folder.path("plain.npz"), [("arr_0", &a), ("arr_1", &b)]).unwrap();
    io::save_npz(folder.path("one.npz"), [("any", &b)]).unwrap();
    for inputs in ["--inputs named.npz", "--inputs plain.npz", "--input a=named.npz --input b=one.npz"] {
        folder.run(&format!("run m.onnx {inputs} --outputs out")).succeeds();
        assert_eq!(folder.read_tensor("out/output_0.pb").to_vec::<f32>().unwrap(), [4.0, 5.0]);
    }
    folder.run("run m.onnx --inputs one.npz").fails(1, r#"has the arrays ["any"], and the model takes ["a", "b"]"#);
    folder.write("a.csv", "5,7\n");
    folder.run("run m.onnx --input a=a.csv").fails(1, ".npy, .npz, a TensorProto (.pb), and pictures in PNG");
    folder.run("run m.onnx --inputs a.csv").fails(1, "use `tensor predict`");
}
