//! Batches of pictures.

use std::path::PathBuf;

use anyhow::Result;
use tensor_core::prelude::*;
use tensor_prepare::Pictures;

use super::{Batch, Chunk, Work};
use crate::predict::ahead;
use crate::predict::cell::{Cell, Row};

pub fn pictures(files: Vec<PathBuf>, pictures: Pictures, batch_size: usize, threads: usize) -> Work {
    let total = Some(files.len());
    // Each thread works on pictures of its own, and leaves the model's threads alone.
    let device = tensor_cpu::device_with_threads(1);
    let mut files = files.into_iter();
    let groups = std::iter::from_fn(move || {
        Some(Vec::from_iter(files.by_ref().take(batch_size))).filter(|group| !group.is_empty()).map(Ok)
    });
    let chunks = ahead::map(groups, threads, move |group| chunk(&group, &pictures, &device));
    Work { chunks: Box::new(chunks), kept: vec!["file".into()], unit: "pictures", total }
}

fn chunk(files: &[PathBuf], pictures: &Pictures, device: &Device) -> Result<Chunk> {
    let (mut chunk, mut loaded) = (Chunk::default(), Vec::new());
    for (place, file) in files.iter().enumerate() {
        let outcome = pictures.load(file, device).map(|picture| loaded.push((place, picture)));
        let fault = outcome.err().map(|error| match error.root() {
            tensor_core::Error::Io { cause, .. } => cause.to_string(),
            cause => cause.to_string(),
        });
        chunk.rows.push(Row { number: 0, cells: vec![Cell::Text(file.display().to_string())], fault });
    }
    // A model may take each picture in a size of its own.
    for alike in loaded.chunk_by(|(_, a), (_, b)| a.shape() == b.shape()) {
        let (rows, tensors): (Vec<usize>, Vec<Tensor>) = alike.iter().cloned().unzip();
        let inputs = vec![(pictures.input().into(), Tensor::concat(&tensors, 0)?)];
        chunk.batches.push(Batch { rows, inputs, lengths: Vec::new() });
    }
    Ok(chunk)
}
