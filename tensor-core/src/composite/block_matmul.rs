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

fn multiply<T: Ops>(format: &BlockFormat, [a, codes, scales]: [&T; 3], zeros: Option<&T>) -> Result<T> {
    let shifts = T::lift(Tensor::arange(0, 8, format.bits as u8)?);
    let codes = codes.unsqueeze(3)?.shr(shifts)?.and((1 << format.bits) - 1)?.flatten(2, 3)?.cast(a.element_type()?)?;
    let steps = match zeros {
        Some(zeros) => codes.sub(zeros.unsqueeze(2))?,
        None => codes.sub(1 << (format.bits - 1))?,
    };
    a.matmul(&steps.mul(scales.unsqueeze(2))?.flatten(1, 2)?.narrow(1, 0, a.dim(-1)?)?.t()?)
}
