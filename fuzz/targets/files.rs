//! The readers of data files. The first byte picks one, in the order of `READERS`.

#![no_main]

#[path = "../../tensor-cli/examples/mnist/idx.rs"]
mod idx;

use std::io::{Cursor, Write};
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use tensor_autograd::optim::{Adam, Optimizer};
use tensor_autograd::prelude::*;
use tensor_autograd::{checkpoint, nn};
use tensor_core::io;
use tensor_onnx::proto::{MapProto, Message, OptionalProto, SequenceProto, SparseTensorProto, TensorProto};
use tensor_sparse::{MatrixMarket, SparseTensor};

/// `xtask/python/fuzz_seeds.py` has the same order.
const READERS: [fn(&[u8]) -> Result<()>; 12] = [
    |bytes| use_sparse(&SparseTensor::read_matrix_market(bytes)?),
    |bytes| use_sparse(&SparseTensor::load_npz(file(bytes))?),
    |bytes| use_sparse(&SparseTensor::load_npz(file(&zipped(bytes)?))?),
    |bytes| use_sparse(&SparseTensor::from_onnx(&SparseTensorProto::decode(bytes)?)?),
    |bytes| use_dense(&io::load_npy(file(bytes))?),
    |bytes| io::load_safetensors(file(bytes))?.tensors.values().try_for_each(use_dense),
    resume,
    |bytes| use_dense(&TensorProto::decode(bytes)?.to_tensor()?),
    |bytes| Ok(SequenceProto::decode(bytes)?.to_value().map(drop)?),
    |bytes| Ok(MapProto::decode(bytes)?.to_value().map(drop)?),
    |bytes| Ok(OptionalProto::decode(bytes)?.to_value().map(drop)?),
    |bytes| use_dense(&idx::read(bytes)?),
];

/// A file with these contents, until the next call.
fn file(bytes: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().expect("there is a folder"));
    let path = FOLDER.path().join("input");
    std::fs::write(&path, bytes).expect("the input can be written");
    path
}

/// An archive with valid checksums, which no mutation of a whole one has. Each entry is a byte for the length of its
/// name, the name, two bytes for the length of its contents, and those.
fn zipped(mut rest: &[u8]) -> Result<Vec<u8>> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut take = |len: usize| rest.split_off(..len.min(rest.len())).unwrap_or_default();
    while let &[len] = take(1) {
        let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        archive.start_file(String::from_utf8_lossy(take(len.into())), stored)?;
        let len = u16::from_le_bytes(take(2).try_into()?);
        archive.write_all(take(len.into()))?;
    }
    Ok(archive.finish()?.into_inner())
}

fn use_dense(tensor: &Tensor) -> Result<()> {
    std::hint::black_box(tensor.to_string());
    TensorProto::from_tensor("", tensor)?.to_tensor().expect("what was written can be read");
    Ok(())
}

fn use_sparse(sparse: &SparseTensor) -> Result<()> {
    sparse.indices()?;
    let _ = sparse.to_matrix_market(MatrixMarket::coordinate());
    use_dense(&sparse.to_dense()?)
}

/// Loads a checkpoint, and trains on from it.
fn resume(bytes: &[u8]) -> Result<()> {
    let (mut layer, mut optimizer) = (nn::Linear::new(2, 2)?, Optimizer::new(Adam::adamw(0.01)));
    checkpoint::load(file(bytes), &mut layer, &mut optimizer)?;
    let gradients = layer.forward(&Tensor::ones(&[1, 2], DType::F32)?.into())?.sum(.., false)?.backward()?;
    Ok(optimizer.step(&mut layer, &gradients)?)
}

fn target(input: &[u8]) {
    if let Some((&choice, bytes)) = input.split_first() {
        let _ = READERS[usize::from(choice) % READERS.len()](bytes).map_err(|error| error.to_string());
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| tensor_fuzz::exercise(input, target));
