//! Recurrent layers of `f32` with the usual activations. A step is one product of the hidden states, and then one pass
//! over the gates.

mod gates;

use std::ops::Range;

use tensor_core::Result;
use tensor_core::backend::RecurrentInputs;
use tensor_core::op::{Cell, Instr, Recurrent, Unary};

use crate::gemm::{Packed, Panels, Place, Product, Right, batched, locate_rows};
use crate::layout::View;
use crate::map::{Floats, convert};
use crate::product::Sink;
use crate::runtime::{Machine, Scratch, Shared, part, saved};
use crate::simd::{Vector, dispatch};

/// Up to so many multiply-adds take less time than setting up a general product.
const TINY_PRODUCT: usize = 6 << 10;

/// Whether the layer has its cell's default functions, and neither peepholes nor coupled gates.
pub(crate) fn handles(layer: &Recurrent) -> bool {
    let usual: &[Unary] = match layer.cell {
        Cell::Rnn => &[Unary::Tanh],
        Cell::Gru { .. } => &[Unary::Sigmoid, Unary::Tanh],
        Cell::Lstm { has_peepholes: false, is_coupled: false } => &[Unary::Sigmoid, Unary::Tanh, Unary::Tanh],
        Cell::Lstm { .. } => return false,
    };
    layer.activations.iter().zip(usual).all(|(own, &usual)| own.instrs() == [Instr::Input(0), Instr::Unary(usual, 0)])
}

/// What a layer multiplies its hidden states by.
pub(crate) struct Recurrence {
    /// The columns of the gates that take the state as it is.
    direct: Packed,
    /// Those of a GRU's candidate, if it takes the state after the reset gate.
    after_reset: Option<Packed>,
}
saved!(struct Recurrence { direct, after_reset });

/// The gates whose columns are [`Recurrence::direct`].
fn direct_gates(cell: Cell) -> usize {
    if cell == (Cell::Gru { resets_product: false }) { 2 } else { cell.gates() }
}

impl Recurrence {
    /// Packs the weights to `keep`, or for the current call. They stay in `f32`, since each step would add its error.
    ///
    /// # Safety
    /// The view must be valid, and be the `f32` weights of such a cell.
    pub unsafe fn new(machine: &Machine, cell: Cell, weights: View, keep: bool) -> Result<Self> {
        let (size, direct) = (weights.shape[0], direct_gates(cell));
        let pack = |gates: Range<usize>| {
            let (ptr, shape) =
                (weights.at((gates.start * size) as isize * weights.strides[1]), &[size, gates.len() * size]);
            // SAFETY: the gates are some of the weights' columns.
            unsafe { batched::pack(&machine.with_bf16(false), View { ptr, shape, ..weights }, keep) }
        };
        let after_reset = (direct < cell.gates()).then(|| pack(direct..cell.gates())).transpose()?;
        Ok(Self { direct: pack(0..direct)?, after_reset })
    }

    /// Fills `outputs`: the series of hidden states, and then the last states.
    ///
    /// # Safety
    /// The views must be valid but for the weights, and fit a layer that this module [`handles`] and that `self` was made
    /// for. The outputs must be row-major, and the states have elements.
    pub unsafe fn run(&self, machine: &Machine, cell: Cell, inputs: &RecurrentInputs<View>, outputs: &[View]) {
        let (series, states) = (outputs[0], &outputs[1..]);
        let [steps, batch, size] = [0, 1, 2].map(|axis| series.shape[axis]);
        for (&first, &state) in inputs.states.iter().zip(states) {
            // SAFETY: the two have one shape. The output holds the state from here on.
            unsafe { convert(machine, first, state) };
        }
        // SAFETY: the input is one of the valid views.
        let projected =
            unsafe { Floats::input(machine, *inputs.projected, inputs.projected.is_unit(2), || (0..3).collect()) };
        // SAFETY: the input is one of the valid views.
        let bias = inputs.extra.map(|&bias| unsafe { Floats::dense(machine, bias, &[0]) });
        let (projected, bias, is_real) = (projected.view(), bias.as_ref().map(Floats::view), inputs.is_real.copied());
        let call = Call { weights: self, cell, size, projected, bias, is_real, series, states };

        // Sequences never meet, so threads that each have their own need not wait for one another at every step.
        let cycles = (steps * batch * size).saturating_mul(cell.gates() * size) / machine.isa.lanes();
        let threads = machine.threads_for(cycles);
        // SAFETY: each call has its own sequences.
        unsafe {
            if threads == 1 || batch < threads {
                return call.run(machine, 0..batch);
            }
            machine.parallel_for(threads, cycles, &|task| call.run(&machine.serial(), part(batch, threads, task)));
        }
    }
}

/// The operands of one call. Their rows are contiguous.
///
/// A call is *valid* if its views are, and are as [`Recurrence::run`] needs them, with the first states copied to
/// `states`.
struct Call<'a> {
    weights: &'a Recurrence,
    cell: Cell,
    size: usize,
    projected: View<'a>,
    bias: Option<View<'a>>,
    is_real: Option<View<'a>>,
    series: View<'a>,
    states: &'a [View<'a>],
}

impl Call<'_> {
    /// Takes some `sequences` of the batch through all the steps.
    ///
    /// # Safety
    /// The call must be valid and have these sequences, and no other thread may have any of them.
    unsafe fn run(&self, machine: &Machine, sequences: Range<usize>) {
        let (&Self { cell, size, .. }, isa, rows) = (self, machine.isa, sequences.len());
        let width = cell.gates() * size;
        let (sums, reset_states) = (Scratch::<f32>::new(rows * width), Scratch::<f32>::new(rows * size));
        let state = |index: usize, row: usize| self.states[index].floats().wrapping_add((sequences.start + row) * size);
        for step in 0..self.series.shape[0] {
            let at = |view: &View, row: usize| {
                view.at(step as isize * view.strides[0] + (sequences.start + row) as isize * view.strides[1])
            };
            let gates = |row: usize| gates::Row {
                size,
                sums: sums.ptr().wrapping_add(row * width),
                projected: at(&self.projected, row).cast(),
                hidden: state(0, row),
            };
            // SAFETY: the scratch holds a row for each sequence, and the other rows are those of the views.
            unsafe {
                let direct = direct_gates(cell) * size;
                self.multiply(machine, state(0, 0), [rows, direct], &self.weights.direct, sums.ptr());
                if let Some(weights) = &self.weights.after_reset {
                    (0..rows).for_each(|row| gates(row).reset(isa, reset_states.ptr().add(row * size)));
                    self.multiply(machine, reset_states.ptr(), [rows, size], weights, sums.ptr().add(direct));
                }
                for row in 0..rows {
                    let output = at(&self.series, row).cast::<f32>();
                    if self.is_real.is_some_and(|is_real| *at(&is_real, row) == 0) {
                        output.write_bytes(0, size);
                        continue;
                    }
                    match cell {
                        Cell::Rnn => gates(row).rnn(isa),
                        Cell::Gru { .. } => gates(row).gru(isa, self.bias.map(|bias| bias.floats().cast_const())),
                        Cell::Lstm { .. } => gates(row).lstm(isa, state(1, row)),
                    }
                    output.copy_from_nonoverlapping(state(0, row), size);
                }
            }
        }
    }

    /// Multiplies `rows` dense states by `weights`, which have `cols` columns, into rows with room for every gate.
    ///
    /// # Safety
    /// The three must be of those sizes.
    unsafe fn multiply(
        &self,
        machine: &Machine,
        left: *const f32,
        [rows, cols]: [usize; 2],
        weights: &Packed,
        to: *mut f32,
    ) {
        let (len, width, panels) = (self.size, self.cell.gates() * self.size, weights.matrix(0));
        // The whole batch decides, since a thread's share of it must not.
        if self.series.shape[1] * len * cols <= TINY_PRODUCT {
            return dispatch!(machine.isa, V => for row in 0..rows {
                // SAFETY: the row is one of the operands'.
                unsafe { multiply_row::<V>(left.add(row * len), panels, cols, to.add(row * width)) }
            });
        }
        let left = Shared::new(left);
        let product = Product {
            batch: 1,
            rows,
            cols,
            segments: 1,
            len,
            zeros: Shared::new(std::ptr::null()),
            // SAFETY: the product gives a table for the rows that it asks for.
            left: &|_, rows, table| unsafe { locate_rows(left.get(), len as isize, rows, table) },
            right: &|_| Right::Packed(weights.matrix(0)),
            place: &|_| Place { row: 0, step: 1, col: 0 },
        };
        // SAFETY: the product describes just those operands.
        unsafe { product.run(machine, &Sink::plain(to, width)) }
    }
}

/// One row times a matrix, with no set-up.
///
/// # Safety
/// The panels must be of `f32`, and valid at `cols` columns. `left` must have their depth, and `to` room for `cols`.
#[inline(always)]
unsafe fn multiply_row<V: Vector>(left: *const f32, panels: Panels, cols: usize, to: *mut f32) {
    /// Enough independent sums to cover the latency of each step.
    const PARTS: usize = 8;
    for col in (0..cols).step_by(V::LANES) {
        let first = col / V::PANEL * V::PANEL;
        let width = V::PANEL.min((cols - first).next_multiple_of(V::LANES));
        let (right, mut sums) =
            (panels.row(first, width, 0).cast::<f32>().wrapping_add(col - first), [V::zero(); PARTS]);
        let whole = panels.depth / PARTS * PARTS;
        // SAFETY: `k` is below the depth, and a panel is padded to whole vectors.
        unsafe {
            for start in (0..whole).step_by(PARTS) {
                for (sum, k) in sums.iter_mut().zip(start..) {
                    *sum = V::load(right.add(k * width)).mul_add(V::splat(*left.add(k)), *sum);
                }
            }
            for k in whole..panels.depth {
                sums[0] = V::load(right.add(k * width)).mul_add(V::splat(*left.add(k)), sums[0]);
            }
            let [a, b, c, d, e, f, g, h] = sums;
            (((a + b) + (c + d)) + ((e + f) + (g + h))).store_upto(to.add(col), cols - col);
        }
    }
}
