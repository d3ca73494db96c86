//! ONNX Runtime's operators on weights that are quantised in blocks and packed into bytes.

use tensor_core::op::{BlockFormat, Op};
use tensor_core::prelude::*;
use tensor_core::{Dim, Dims};

use super::linear::{dequantize, spread_blocks};
use crate::error::{bail, ensure};
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] =
    &[op("GatherBlockQuantized", 1, gather), op("MatMulBnb4", 1, matmul_by_table), op("MatMulNBits", 1, matmul)];

fn bits_of(node: &Node) -> Result<usize> {
    let bits = node.attr_or("bits", 4)?;
    ensure!(matches!(bits, 2 | 4 | 8), Argument, "bits must be 2, 4 or 8, but is {bits}");
    Ok(bits)
}

/// The codes in the bytes along the last axis, from the low bits up.
pub(in crate::ops) fn unpack(bytes: &Expr, bits: usize) -> Result<Expr> {
    if bits == 8 {
        return Ok(bytes.clone());
    }
    let shifts = Expr::from(Tensor::arange(0, 8, bits as u8)?);
    bytes.unsqueeze(-1)?.shr(shifts)?.and((1 << bits) - 1)?.flatten(-2, -1)
}

fn matmul(node: &Node) -> Result<Expr> {
    let (a, bits, block) = (node.input(0)?, bits_of(node)?, node.attr::<usize>("block_size")?);
    let (inner, columns) = (Dim::from(node.attr::<usize>("K")?), Dim::from(node.attr::<usize>("N")?));
    ensure!(block.is_power_of_two() && block >= 8, Argument, "block_size must be a power of two, but is {block}");
    ensure!(!a.dim(-1)?.differs_from(&inner), Shape, "K is {inner}, but the input is {}", a.ty());
    ensure!(node.attr_or("weight_prepacked", 0)? == 0, Unsupported, "the weights are packed for CUDA");
    let with_bias = |y: Expr| node.optional(5).map_or_else(|| Ok(y.clone()), |bias| y.add(bias));
    // Empty weights stand for a projection that is left out.
    if Dim::product(&node.input(1)?.dims()?).size()? == 0 {
        let shape: Dims = a.dims()?[..a.ndim()? - 1].iter().cloned().chain([columns]).collect();
        return with_bias(a.scalar_like(0)?.broadcast_to(shape)?);
    }

    let (blocks, dtype) = (inner.div_ceil(block), a.element_type()?);
    let codes = node.input(1)?.reshape([&columns, &blocks, &(block / 8 * bits).into()])?;
    let scales = node.input(2)?.reshape([&columns, &blocks])?;
    let zeros = node.optional(3).map(|zeros| match zeros.element_type()? {
        DType::U8 => unpack(&zeros.reshape([&columns, &(-1).into()])?, bits)?.narrow(1, 0, &blocks)?.cast(dtype),
        _ => zeros.reshape([&columns, &blocks]),
    });
    let zeros = zeros.transpose()?;
    if let Some(block_of) = node.optional(4) {
        // Each input feature names its block, so the blocks are not runs that a kernel could walk.
        let block_of = block_of.narrow(0, 0, &inner)?;
        let zeros = zeros.map_or_else(|| a.scalar_like(1 << (bits - 1)), |zeros| zeros.index_select(1, &block_of));
        let steps = unpack(&codes, bits)?.flatten(1, 2)?.narrow(1, 0, inner)?.cast(dtype)?.sub(zeros)?;
        return with_bias(a.matmul(&steps.mul(scales.index_select(1, &block_of))?.t()?)?);
    }
    let format = BlockFormat { bits, block, int8_activations: node.attr_or("accuracy_level", 0)? == 4 };
    let a = a.reshape_axes(a.ndim()? - 1..a.ndim()?, [inner])?;
    let inputs: Vec<&Expr> = [&a, &codes, &scales].into_iter().chain(&zeros).collect();
    with_bias(Expr::apply(Op::BlockMatMul(format), &inputs)?)
}

/// What the codes of bitsandbytes' two formats stand for: a small float with a sign, and the quantiles of a normal
/// distribution from the QLoRA paper.
const FLOAT_LEVELS: [f32; 8] = [0.0, 1.0 / 192.0, 2.0 / 3.0, 1.0, 1.0 / 3.0, 0.5, 1.0 / 6.0, 0.25];
#[rustfmt::skip]
const NORMAL_LEVELS: [f32; 16] = [
    -1.0, -0.696_192_8, -0.525_073_05, -0.394_917_5, -0.284_441_38, -0.184_773_43, -0.091_050_036, 0.0,
    0.079_580_3, 0.160_930_2, 0.246_112_3, 0.337_915_24, 0.440_709_83, 0.562_617, 0.722_956_84, 1.0,
];

fn matmul_by_table(node: &Node) -> Result<Expr> {
    let (a, block) = (node.input(0)?, node.attr::<usize>("block_size")?);
    let (inner, columns) = (node.attr::<usize>("K")?, node.attr::<usize>("N")?);
    ensure!(block.is_power_of_two() && block >= 16, Argument, "block_size must be a power of two, but is {block}");
    let levels = match node.attr::<i64>("quant_type")? {
        0 => [FLOAT_LEVELS, FLOAT_LEVELS.map(|level| -level)].concat(),
        1 => NORMAL_LEVELS.into(),
        other => bail!(Argument, "quant_type must be 0 or 1, but is {other}"),
    };
    let levels = Expr::from(Tensor::vector(levels)).cast(a.element_type()?)?;
    // The first code of a byte is in its high bits.
    let bytes = node.input(1)?.flatten(0, -1)?;
    let bytes = bytes.shr(4)?.or(bytes.shl(4))?;
    // Blocks run on from one column's weights into the next. The part that divides both has one scale and one column.
    let part = block.min(1 << inner.trailing_zeros().min(30));
    let shape = [columns, inner / part];
    let parts = Expr::iota(Dim::from(columns) * shape[1])?;
    let scales =
        node.input(2)?.flatten(0, -1)?.index_select(0, &parts.div_trunc((block / part) as i64)?)?.reshape(shape)?;
    let is_transposed = node.attr_or("transB", true)?;
    if is_transposed && part > 1 {
        let (a, codes) =
            (a.reshape_axes(a.axis(-1)?..a.ndim()?, [inner])?, bytes.reshape([columns, shape[1], part / 2])?);
        return Expr::apply(Op::TableMatMul { block: part }, &[&a, &codes, &scales, &levels]);
    }
    let codes = unpack(&bytes, 4)?.narrow(0, 0, Dim::from(columns) * inner)?.reshape([columns, shape[1], part])?;
    let weights = levels.index_select(0, &codes.cast(DType::I32)?)?.mul(scales.unsqueeze(2))?.flatten(1, 2)?;
    a.matmul(&if is_transposed { weights.t()? } else { weights })
}

fn gather(node: &Node) -> Result<Expr> {
    let (table, indices, scales) = (node.input(0)?, node.input(1)?.cast(DType::I64)?, node.input(2)?);
    let axis = table.axis(node.attr_or("gather_axis", 0)?)?;
    let blocked = table.axis(node.attr_or("quantize_axis", 1)?)?;
    let is_packed = table.element_type()? == DType::U8;
    let bits = if is_packed { bits_of(node)? } else { 8 };
    ensure!(bits == 8 || axis + 1 < table.ndim()?, Argument, "cannot gather along the packed axis of {}", table.ty());
    let block = match node.attr_or("block_size", 128)? {
        0 => (table.dim(blocked)? * (8 / bits)).max(1).size()?,
        block => block,
    };

    // An index out of range gives zeros.
    let len = Expr::from_dim(table.dim(axis)?, DType::I64)?;
    let is_inside = indices.ge(len.neg())?.and(indices.lt(&len))?;
    let rows = is_inside.where_(indices.lt(0)?.where_(&indices + &len, &indices), 0)?;
    let codes = unpack(&table.index_select(axis, &rows)?, bits)?;

    let picked = |parameter: &Expr| match parameter.dim(axis)? {
        size if size == 1 => parameter.index_select(axis, &rows.full_like(0)?),
        _ if axis == blocked => parameter.index_select(axis, &rows.div_trunc(block)?),
        _ => parameter.index_select(axis, &rows),
    };
    let spread = |parameter: &Expr| match blocked.cmp(&axis) {
        std::cmp::Ordering::Less => spread_blocks(parameter, &codes, blocked, block),
        std::cmp::Ordering::Equal => Ok(parameter.clone()),
        std::cmp::Ordering::Greater => spread_blocks(parameter, &codes, blocked + rows.ndim()? - 1, block),
    };
    let scales = picked(scales)?;
    let zeros = match node.optional(3) {
        Some(zeros) if bits < 8 => spread(&unpack(&picked(zeros)?, bits)?.narrow(-1, 0, scales.dim(-1)?)?)?,
        Some(zeros) => spread(&picked(zeros)?)?,
        None => codes.scalar_like(if is_packed { 1 << (bits - 1) } else { 0 })?,
    };
    is_inside.along(axis, codes.ndim()?)?.where_(dequantize(&codes, &spread(&scales)?, &zeros), 0)
}
