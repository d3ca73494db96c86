//! No command replaces a file that its input needs, however the path is spelled, and a save respects what is there.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use tensor_core::internal::write_file;
use tensor_core::prelude::*;
use tensor_core::{Generator, io};
use tensor_onnx::proto::{Message, ModelProto, TensorProto};

use crate::saves::contents;
use crate::{Folder, model};

/// A folder with `whole.onnx`, the same model as `m.onnx` and `m.onnx.data`, and an input `x.npy`.
fn with_models() -> Folder {
    let (folder, mut random) = (Folder::new(), Generator::new(0));
    let weights = TensorProto::from_tensor("w", &random.uniform(&[64, 64], -1.0, 1.0, DType::F32).unwrap()).unwrap();
    folder.write("whole.onnx", model("MatMul", &[("x", "1 64")], vec![weights]));
    folder.run("convert whole.onnx -o m.onnx --external-data").succeeds();
    io::save_npy(folder.path("x.npy"), &Tensor::ones(&[1, 64], DType::F32).unwrap()).unwrap();
    folder
}

fn result(folder: &Folder, model: &str) -> String {
    folder.run(&format!("run {model} --input x=x.npy")).succeeds().stdout
}

fn mode(folder: &Folder, name: &str) -> u32 {
    folder.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn a_command_refuses_to_replace_what_its_input_needs() {
    let folder = with_models();
    folder.run("print m.onnx -o m.txt").succeeds();
    folder.run("compose whole.onnx --prefix first_ -o first.onnx").succeeds();
    fs::rename(folder.path("m.onnx"), folder.path("f32.onnx")).unwrap();
    fs::hard_link(folder.path("f32.onnx"), folder.path("hard.onnx")).unwrap();
    fs::create_dir(folder.path("sub")).unwrap();
    for (target, link) in [("m.onnx.data", "link"), (".", "here"), ("../m.onnx.data", "sub/output_0.pb")] {
        symlink(target, folder.path(link)).unwrap();
    }
    let before = contents(&folder.path(""));
    for command in [
        "quantize f32.onnx -o m.onnx --external-data",
        "quantize f32.onnx -o x.npy --input x=x.npy",
        "extract f32.onnx -o part.onnx --external-data=m.onnx.data",
        "extract f32.onnx -o part.onnx --external-data=f32.onnx",
        "convert f32.onnx -o m.onnx.data",
        "convert f32.onnx -o hard.onnx --external-data=m.onnx.data",
        "convert f32.onnx -o other.onnx --external-data=link",
        "shapes f32.onnx -o ./sub/../m.onnx.data",
        "simplify here/f32.onnx -o link",
        "inline f32.onnx -o here/here/m.onnx --external-data",
        "compose first.onnx f32.onnx --connect first_y=x -o m.onnx --external-data",
        "graph f32.onnx -o f32.onnx",
        "graph f32.onnx -o link",
        "print f32.onnx -o here/f32.onnx",
        "print f32.onnx -o m.onnx.data",
        "parse m.txt -o m.txt",
        "parse m.txt -o m.onnx.data",
        "run f32.onnx --input x=x.npy --outputs sub",
    ] {
        folder.run(command).fails(1, "would destroy the input");
        assert!(contents(&folder.path("")) == before, "{command} changed a file");
    }
}

#[test]
fn a_model_can_be_saved_over_itself_by_any_name() {
    let folder = with_models();
    let expected = result(&folder, "whole.onnx");
    fs::create_dir(folder.path("sub")).unwrap();
    symlink("../m.onnx", folder.path("sub/link.onnx")).unwrap();
    for command in [
        "shapes m.onnx -o ./sub/../m.onnx --external-data",
        "simplify sub/link.onnx -o m.onnx --external-data",
        "convert m.onnx -o sub/link.onnx --external-data=m.onnx.data",
        "convert sub/link.onnx -o sub/link.onnx --external-data",
        "convert m.onnx -o sub/link.onnx",
    ] {
        folder.run(command).succeeds();
        assert!(folder.path("sub/link.onnx").is_symlink(), "{command} replaced the link");
        assert_eq!([result(&folder, "m.onnx"), result(&folder, "sub/link.onnx")], [expected.as_str(); 2], "{command}");
    }
}

#[test]
fn a_private_models_new_files_are_private() {
    let folder = with_models();
    fs::set_permissions(folder.path("whole.onnx"), Permissions::from_mode(0o600)).unwrap();
    folder.run("convert whole.onnx -o copy.onnx --external-data").succeeds();
    folder.run("print whole.onnx -o text").succeeds();
    folder.run("convert whole.onnx -o whole.onnx --external-data").succeeds();
    for name in ["copy.onnx", "copy.onnx.data", "text", "whole.onnx", "whole.onnx.data"] {
        assert_eq!(mode(&folder, name), 0o600, "{name}");
    }
}

#[test]
fn a_read_only_file_is_not_replaced() {
    for name in ["m.onnx", "m.onnx.data"] {
        let folder = with_models();
        fs::set_permissions(folder.path(name), Permissions::from_mode(0o444)).unwrap();
        let before = contents(&folder.path(""));
        folder.run("quantize whole.onnx -o m.onnx --external-data").fails(1, "read-only");
        assert!(contents(&folder.path("")) == before);
    }
}

#[test]
fn a_link_that_leads_nowhere_yet_is_written_through() {
    let folder = Folder::new();
    symlink("target", folder.path("link")).unwrap();
    write_file(folder.path("link"), b"new").unwrap();
    assert_eq!(fs::read(folder.path("target")).unwrap(), b"new");
    symlink("loop", folder.path("loop")).unwrap();
    assert!(write_file(folder.path("loop"), b"new").is_err() && folder.path("loop").is_symlink());
}

#[test]
fn a_closed_stream_is_no_crash() {
    let folder = with_models();
    let status = |arguments: &str| {
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        let mut command = Command::new(env!("CARGO_BIN_EXE_tensor"));
        command.args(arguments.split(' ')).current_dir(folder.path("")).stdout(closed()).stderr(closed());
        command.status().unwrap().code()
    };
    for arguments in ["run absent.onnx", "info m.onnx", "bench m.onnx --runs 1", "quantize m.onnx -o q.onnx"] {
        assert_eq!(status(arguments), Some(1), "{arguments}");
    }
    assert!(folder.path("q.onnx").exists());
    assert_eq!(status("no-such-command"), Some(2));
}

#[test]
fn a_models_names_cannot_drive_the_terminal() {
    let (folder, name) = (Folder::new(), "a\u{1b}[2J\u{9b}\u{7}b");
    let mut proto = ModelProto::decode(&*model("Relu", &[(name, "2")], Vec::new())).unwrap();
    let graph = proto.graph.as_mut().unwrap();
    let output = format!("{name}2");
    (graph.node[0].name, graph.node[0].output[0], graph.output[0].name) =
        (Some(name.into()), output.clone(), Some(output));
    folder.write("m.onnx", proto.encode_to_vec());
    folder.write_tensor("in/input_0.pb", name, Tensor::vector([1f32, 2.0]));
    proto.graph.as_mut().unwrap().node[0].op_type = Some(name.into());
    folder.write("unknown.onnx", proto.encode_to_vec());
    for command in ["run m.onnx --inputs in --profile", "run m.onnx", "bench m.onnx --runs 1", "info unknown.onnx"] {
        let outcome = folder.run(command);
        let said = outcome.stdout + &outcome.stderr;
        assert!(said.contains("[2J") && !said.contains(['\u{1b}', '\u{9b}', '\u{7}']), "{command}: {said:?}");
    }
}
