//! A kill or a full disk during any save leaves the old file whole.
//!
//! A cap on the size of files stands for both. A write past it kills the process, or fails if that signal is ignored.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use tensor_autograd::optim::{Adam, Optimizer};
use tensor_autograd::{checkpoint, nn};
use tensor_core::internal::write_file;
use tensor_core::prelude::*;
use tensor_core::{Generator, Result, io};
use tensor_onnx::ModelFile;
use tensor_onnx::proto::TensorProto;
use tensor_sparse::{MatrixMarket, SparseTensor};

use crate::{Folder, model};

/// Names the save that a child process of the test below is to make.
const CHILD: &str = "TENSOR_TEST_SAVE";

/// Elements that compression cannot bring under the cap.
fn noise(side: usize) -> Tensor {
    Generator::new(side as u64).uniform(&[side, side], 1.0, 255.0, DType::F32).unwrap()
}

fn holding(weights: &Tensor) -> ModelFile {
    ModelFile::from_bytes(model("Relu", &[], vec![TensorProto::from_tensor("w", weights).unwrap()])).unwrap()
}

type Save = fn(&Path, &Tensor) -> Result<()>;

const SAVES: [(&str, Save); 11] = [
    ("x.npy", |path, x| io::save_npy(path, x)),
    ("x.npz", |path, x| io::save_npz(path, [("x", x)])),
    ("x.png", |path, x| io::save_image(path, &x.cast(DType::U8)?)),
    ("x.safetensors", |path, x| {
        let mut contents = io::Safetensors::default();
        contents.tensors.insert("x".into(), x.clone());
        io::save_safetensors(path, &contents)
    }),
    ("weights", |path, x| checkpoint::save_weights(path, &nn::Linear::new(x.len(), 1)?)),
    ("checkpoint", |path, x| checkpoint::save(path, &nn::Linear::new(x.len(), 1)?, &Optimizer::new(Adam::adamw(0.1)))),
    ("x.mtx", |path, x| SparseTensor::from_dense(x, 2)?.save_matrix_market(path, MatrixMarket::coordinate())),
    ("x.mtx.gz", |path, x| SparseTensor::from_dense(x, 2)?.save_matrix_market(path, MatrixMarket::coordinate())),
    ("sparse.npz", |path, x| SparseTensor::from_dense(x, 2)?.save_npz(path)),
    ("whole.onnx", |path, x| holding(x).save(path)),
    ("split.onnx", |path, x| holding(x).save_with_external_data(path, "split.data")),
];

/// The files in a folder.
pub fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = folder.read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file());
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

/// Runs a command that writes over 4 KiB to some file of `folder`, once on a full disk and once to be killed.
#[track_caller]
fn interrupt(folder: &Path, program: &Path, arguments: &str, child: &str) {
    let capped = |setup: &str| -> Output {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"{setup} ulimit -c 0; ulimit -f 4; exec "$0" "$@""#)]).arg(program);
        shell.args(arguments.split(' ')).env(CHILD, child).current_dir(folder).output().unwrap()
    };
    let before = contents(folder);
    let refused = capped("trap '' XFSZ;");
    let said = String::from_utf8_lossy(&[refused.stdout, refused.stderr].concat()).into_owned();
    assert!(
        refused.status.code().is_some_and(|code| code != 0) && said.contains("too large"),
        "{child}{arguments}: {said}"
    );
    assert!(contents(folder) == before, "a full disk changed the files of {child}{arguments}");

    assert!(capped("").status.signal().is_some(), "{child}{arguments} was not killed");
    let after = contents(folder);
    assert!(
        before.iter().all(|(name, old)| after.get(name) == Some(old)),
        "a kill changed the files of {child}{arguments}"
    );
    assert!(after.len() == before.len() || !cfg!(target_os = "linux"), "a kill left a draft of {child}{arguments}");
}

#[test]
fn the_libraries_keep_the_old_file() {
    if let Ok(wanted) = env::var(CHILD) {
        let (name, save) = SAVES.iter().find(|(name, _)| *name == wanted).unwrap();
        return save(name.as_ref(), &noise(72)).unwrap_or_else(|error| panic!("{error}"));
    }
    for (name, save) in SAVES {
        let folder = Folder::new();
        save(&folder.path(name), &noise(20)).unwrap();
        interrupt(
            &folder.path(""),
            &env::current_exe().unwrap(),
            "--exact saves::the_libraries_keep_the_old_file",
            name,
        );
    }
}

#[test]
fn the_commands_keep_the_old_file() {
    let folder = Folder::new();
    holding(&noise(72)).save(folder.path("m.onnx")).unwrap();
    folder.run("print m.onnx -o m.txt").succeeds();
    folder.write("output_0.pb", "old");
    let commands = [
        "run m.onnx --outputs .",
        "print m.onnx -o m.txt",
        "parse m.txt -o m.onnx",
        "shapes m.onnx -o m.onnx",
        "convert m.onnx -o m.onnx --external-data",
    ];
    commands.iter().for_each(|command| interrupt(&folder.path(""), env!("CARGO_BIN_EXE_tensor").as_ref(), command, ""));
}

#[test]
fn a_model_keeps_its_old_data_until_it_is_replaced_itself() {
    let folder = Folder::new();
    holding(&noise(20)).save_with_external_data(folder.path("out.onnx"), "out.data").unwrap();
    // The new data fits under the cap, and the new model does not.
    let mut wordy = holding(&noise(17));
    wordy.proto_mut().doc_string = Some("-".repeat(10_000));
    wordy.save(folder.path("new.onnx")).unwrap();
    let command = "convert new.onnx -o out.onnx --external-data=out.data";
    interrupt(&folder.path(""), env!("CARGO_BIN_EXE_tensor").as_ref(), command, "");

    let left = contents(&folder.path("")).len();
    folder.run(command).succeeds();
    assert_eq!(ModelFile::open(folder.path("out.onnx")).unwrap().external_files(), ["out.data"]);
    assert_eq!(fs::read(folder.path("out.data")).unwrap(), noise(17).to_bytes().unwrap());
    assert_eq!(contents(&folder.path("")).len(), left);
}

#[test]
fn a_private_file_stays_private() {
    let folder = Folder::new();
    folder.write("secret", "old");
    fs::set_permissions(folder.path("secret"), fs::Permissions::from_mode(0o600)).unwrap();
    write_file(folder.path("secret"), b"new").unwrap();
    assert_eq!(folder.path("secret").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
