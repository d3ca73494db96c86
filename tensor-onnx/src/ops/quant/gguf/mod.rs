//! Dequantising the block formats of GGUF files.

mod formats;
mod grids;

use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType};

use crate::error::{bail, ensure};
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("DequantizePacked", 29, dequantize_packed)];

fn dequantize_packed(node: &Node) -> Result<Expr> {
    let (x, name, shape) = (node.input(0)?, node.attr::<String>("format")?, node.attr::<Vec<usize>>("shape")?);
    let is_named = |format: &&formats::Format| name.strip_prefix("gguf:") == Some(format.0);
    let Some(&(_, elements, bytes, decode)) = formats::ALL.iter().find(is_named) else {
        bail!(Argument, "{name:?} is not a packed format");
    };
    let fits = shape.last().is_some_and(|last| last.is_multiple_of(elements));
    ensure!(fits, Shape, "the rows of {shape:?} are not whole blocks of {elements}");
    let ty = TensorType::new(DType::F32, &shape);
    let blocks = x.reshape([Dim::product(&ty.shape).div_floor(elements), bytes.into()])?;
    let y = node.host([&blocks], ty, move |[blocks]| {
        let mut y = Tensor::zeros(&shape, DType::F32)?;
        let (blocks, targets) = (blocks.contiguous()?, y.raw_mut::<f32>()?.0.chunks_mut(elements));
        for (block, target) in blocks.as_slice::<u8>()?.chunks(bytes).zip(targets) {
            target.iter_mut().enumerate().for_each(|(index, value)| *value = decode(block, index));
        }
        Ok(y)
    });
    y?.cast(node.attr_or("output_dtype", DType::F32)?)
}
