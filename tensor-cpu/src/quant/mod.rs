//! Products with quantised operands: 8-bit matrices and convolutions, and weights that are quantised in blocks.

mod block;
mod int8;
mod lanes;
mod requantise;
mod tiles;

use tensor_core::op::{BlockFormat, Op};
use tensor_core::{DType, Error, Result};

use self::lanes::Unit;
pub(crate) use self::tiles::Ending;
use self::tiles::Output;
use crate::layout::View;
use crate::runtime::{Machine, saved};

fn block_format(product: &Op) -> Option<BlockFormat> {
    match *product {
        Op::BlockMatMul(format) => Some(format),
        Op::TableMatMul { block } => Some(BlockFormat { bits: 4, block, int8_activations: false }),
        _ => None,
    }
}

/// The type of a product's sums, if this module has a kernel for it with a left operand of type `left`.
pub(crate) fn result(product: &Op, left: DType) -> Option<DType> {
    match product {
        Op::IntMatMul | Op::IntConv(_) => Some(DType::I32),
        _ => block_format(product)
            .is_some_and(|format| block::handles(&format) && left == DType::F32)
            .then_some(DType::F32),
    }
}

/// Which of a product's `count` inputs go into its [`Packing`].
pub(crate) fn packed_inputs(product: &Op, count: usize) -> std::ops::Range<usize> {
    1..if block_format(product).is_some() { count } else { 2 }
}

/// The weights of a quantised product, in the form that its kernel reads.
pub(crate) enum Packing {
    Matrices(int8::Packed),
    Filter(int8::conv::Filter),
    Blocks(block::Packed),
}
saved!(enum Packing { 0: Matrices(packed), 1: Filter(filter), 2: Blocks(packed) });

impl Packing {
    /// Packs weights to `keep`, or for the current call.
    ///
    /// # Safety
    /// The views must be valid, and be the [`packed_inputs`] of a `product` that has a [`result`].
    pub unsafe fn new(machine: &Machine, product: &Op, weights: &[View], keep: bool) -> Result<Self> {
        let unit = Unit::of(machine);
        // SAFETY: each form is made from the weights of its own op.
        unsafe {
            match (product, block_format(product)) {
                (Op::IntConv(conv), _) => {
                    int8::conv::Filter::new(machine, unit, conv, weights[0], keep).map(Self::Filter)
                }
                (Op::TableMatMul { .. }, Some(format)) => {
                    let packed = block::Packed::new(machine, &format, weights[0], &weights[1..2], keep)?;
                    Ok(Self::Blocks(packed.with_levels(weights[2])))
                }
                (_, Some(format)) => {
                    block::Packed::new(machine, &format, weights[0], &weights[1..], keep).map(Self::Blocks)
                }
                _ => int8::matmul::pack(machine, unit, weights[0], keep).map(Self::Matrices),
            }
        }
    }

    /// Computes a product of `shape`.
    ///
    /// # Safety
    /// The inputs and `shape` must fit the `product` that this was packed for, on this machine. The inputs must be
    /// valid but for the packed ones, and the [`Output`] valid and of that shape.
    pub unsafe fn multiply(
        &self,
        machine: &Machine,
        product: &Op,
        inputs: &[View],
        shape: &[usize],
        output: &Output,
    ) -> Result<()> {
        let unit = Unit::of(machine);
        // SAFETY: each kernel gets the operands of its own op.
        unsafe {
            match (product, self, inputs) {
                (Op::IntMatMul, Self::Matrices(packed), &[a, b, a_zero, b_zero]) => {
                    int8::matmul::multiply(machine, unit, [a, b, a_zero, b_zero], packed, shape, output);
                }
                (Op::IntConv(conv), Self::Filter(filter), &[x, w, x_zero, w_zero]) => {
                    filter.convolve((machine, unit), conv, [x, w, x_zero, w_zero], shape, output);
                }
                (Op::BlockMatMul(_) | Op::TableMatMul { .. }, Self::Blocks(packed), &[a, codes, ..]) => {
                    let may_round = block_format(product).is_some_and(|format| format.int8_activations);
                    block::multiply(machine, unit, may_round, a, packed, codes.shape[0], output);
                }
                _ => return Err(Error::Unsupported(format!("these weights were not packed for {}", product.name()))),
            }
        }
        Ok(())
    }
}
