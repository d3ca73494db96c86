//! Products with weights that are quantised in blocks.

use super::{Composite, one};
use crate::error::{bail, ensure};
use crate::op::BlockFormat;
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Dims, Result, TensorType};

impl Composite for BlockFormat {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let ([a, codes, _scales], _zeros) = at_least("BlockMatMul", inputs, 1)?;
        let per_block = &inputs[2..];
        typed(float("BlockMatMul", [a].into_iter().chain(per_block))?, output_shape(self, a, codes, per_block)?)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        one(multiply(self, [inputs[0], inputs[1], inputs[2]], inputs.get(3).copied()))
    }
}

/// [`Op::TableMatMul`](crate::op::Op::TableMatMul).
pub(crate) struct Table {
    pub block: usize,
}

impl Composite for Table {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let [a, codes, scales, levels] = inputs else {
            bail!(Argument, "TableMatMul takes 4 inputs, not {}", inputs.len())
        };
        ensure!(agree(&levels.shape, &[16.into()]), Shape, "4-bit codes need 16 levels, but got {levels}");
        let format = BlockFormat { bits: 4, block: self.block, int8_activations: false };
        typed(float("TableMatMul", [a, scales, levels])?, output_shape(&format, a, codes, &inputs[2..3])?)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let steps = inputs[3].index_select(0, &unpacked(inputs[1], 4)?.cast(DType::I32)?)?;
        one(times_scaled(inputs[0], &steps, inputs[2]))
    }
}

fn output_shape(format: &BlockFormat, a: &TensorType, codes: &TensorType, per_block: &[TensorType]) -> Result<Dims> {
    let BlockFormat { bits, block, .. } = *format;
    let fits =
        matches!(bits, 2 | 4 | 8) && (1..=MAX_GEOMETRY as usize).contains(&block) && block.is_multiple_of(8 / bits);
    ensure!(fits, Argument, "blocks of {block} codes of {bits} bits are not supported");
    ensure!(codes.dtype == DType::U8, DType, "packed weights must be u8, but are {}", codes.dtype);
    let ([rows @ .., inner], [columns, ..]) = (a.shape.as_slice(), codes.shape.as_slice()) else {
        bail!(Shape, "cannot multiply {a} by packed weights {codes}");
    };
    let expected = [columns.clone(), inner.div_ceil(block), (block / (8 / bits)).into()];
    ensure!(agree(&codes.shape, &expected), Shape, "{a} needs packed weights {expected:?}, but got {codes}");
    for table in per_block {
        ensure!(agree(&table.shape, &expected[..2]), Shape, "the scales or zeros {table} do not fit {codes}");
    }
    Ok(rows.iter().chain([columns]).cloned().collect())
}

/// `[n, blocks, block]`: each code in a byte of its own.
fn unpacked<T: Ops>(codes: &T, bits: usize) -> Result<T> {
    let shifts = T::lift(Tensor::arange(0, 8, bits as u8)?);
    codes.unsqueeze(3)?.shr(shifts)?.and((1 << bits) - 1)?.flatten(2, 3)
}

fn times_scaled<T: Ops>(a: &T, steps: &T, scales: &T) -> Result<T> {
    a.matmul(&steps.mul(scales.unsqueeze(2))?.flatten(1, 2)?.narrow(1, 0, a.dim(-1)?)?.t()?)
}

fn multiply<T: Ops>(format: &BlockFormat, [a, codes, scales]: [&T; 3], zeros: Option<&T>) -> Result<T> {
    let codes = unpacked(codes, format.bits)?.cast(a.element_type()?)?;
    let steps = match zeros {
        Some(zeros) => codes.sub(zeros.unsqueeze(2))?,
        None => codes.sub(1 << (format.bits - 1))?,
    };
    times_scaled(a, &steps, scales)
}
