//! Products with weights that are quantised in blocks.

use super::{Composite, one};
use crate::error::{bail, ensure};
use crate::grad::{Call, InputGradients, Value};
use crate::op::BlockFormat;
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Dim, Dims, Result, TensorType};

impl Composite for BlockFormat {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let ([a, codes, _scales], _zeros) = at_least("BlockMatMul", inputs, 1)?;
        let per_block = &inputs[2..];
        typed(float("BlockMatMul", [a].into_iter().chain(per_block))?, output_shape(self, a, codes, per_block)?)
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        one(inputs[0].matmul(&weights(self, &inputs[1..], inputs[0].dim(-1)?)?.t()?))
    }

    fn gradient<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        if (1..call.input_count()).any(|index| call.is_wanted(index)) {
            return call.through_decomposition();
        }
        let stored = (1..call.input_count()).map(|index| call.input(index)).collect::<Result<Vec<_>>>()?;
        let inner = call.shape(0)[call.shape(0).len() - 1].clone();
        call.each(|_| call.grad.matmul(&weights(self, &stored, inner.clone())?))
    }

    fn gradient_reads(&self, value: Value, wanted: &[bool]) -> bool {
        matches!(value, Value::Input(index) if index > 0 || wanted[1..].contains(&true))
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
        let weights = steps.mul(inputs[2].unsqueeze(2))?.flatten(1, 2)?.narrow(1, 0, inputs[0].dim(-1)?)?;
        one(inputs[0].matmul(&weights.t()?))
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

/// `[n, inner]`: the weights that `(codes, scales, zeros?)` stand for.
fn weights<T: Ops>(format: &BlockFormat, stored: &[&T], inner: Dim) -> Result<T> {
    let (bits, scales) = (format.bits, stored[1].unsqueeze(2)?);
    let zeros = stored.get(2).map_or_else(|| scales.scalar_like(1 << (bits - 1)), |zeros| zeros.unsqueeze(2))?;
    let dtype = scales.element_type()?;
    // One pass for each place in a byte, since those are too few to be the innermost axis of a single pass.
    let at_place = |place: usize| {
        T::fuse([stored[0], &scales, &zeros], |[byte, scale, zero]| {
            byte.shr(place * bits)?.and((1 << bits) - 1)?.cast(dtype)?.sub(zero)?.mul(scale)
        })
    };
    let places = (0..8 / bits).map(at_place).collect::<Result<Vec<T>>>()?;
    T::stack(&places, 3)?.flatten(1, 3)?.narrow(1, 0, inner)
}
