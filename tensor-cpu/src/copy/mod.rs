//! Copying elements from one layout to another. This file sees a tensor as a stack of matrices, and shares it out.

mod stack;
mod transpose;

use self::stack::Stack;
pub(crate) use self::stack::run;
use crate::layout::{Space, View};
use crate::runtime::Machine;
use crate::simd::{Isa, LINE, Strided};

/// The bytes that a core moves in a cycle, as they weigh in the choice of threads.
const BYTES_PER_CYCLE: usize = 16;

/// Copies `rows` x `cols` elements of `size` bytes. The strides of both matrices count those elements.
///
/// # Safety
/// `size` must be 1, 2, 4 or 8, and both matrices valid at that size. They may overlap only by being the very same.
#[inline]
pub(crate) unsafe fn matrix(isa: Isa, size: usize, from: Strided<u8>, to: Strided<u8>, rows: usize, cols: usize) {
    // SAFETY: the stack is just these two matrices.
    unsafe { Stack { from, to, rows, cols, counts: [1; 2], from_steps: [0; 2], to_steps: [0; 2] }.copy(isa, size) }
}

/// Copies `from`, which broadcasts to `to`.
///
/// # Safety
/// The views must be valid, with elements of one size: 1, 2, 4 or 8 bytes. They may overlap only by being the very same.
pub(crate) unsafe fn tensor(machine: &Machine, from: View, to: View) {
    let (size, mut space) = (to.dtype.size(), Space::new(2));
    for axis in to.order() {
        space.push(to.shape[axis], |operand| [&from, &to][operand].stride(axis, to.rank()));
    }
    let cycles = space.len() * size / BYTES_PER_CYCLE;
    let threads = machine.threads_for(cycles);
    if threads == 1 {
        // SAFETY: the space is that of the views.
        return unsafe { walk(machine.isa, space, from, to) };
    }
    // Threads share out the outermost axis that is long enough. One that is contiguous on either side is cut at whole
    // cache lines.
    let unit = |axis: usize| if (0..2).any(|side| space.stride(axis, side) == 1) { LINE } else { 1 };
    let units = |axis: usize| space.size(axis).div_ceil(unit(axis));
    let axis = (0..space.rank()).rev().max_by_key(|&axis| units(axis).min(4 * threads)).unwrap_or(0);
    machine.parallel_ranges(units(axis), cycles, &|some| {
        let (first, end) = (some.start * unit(axis), space.size(axis).min(some.end * unit(axis)));
        let [from, to] = [(from, 0), (to, 1)]
            .map(|(view, side)| View { ptr: view.at(first as isize * space.stride(axis, side)), ..view });
        // SAFETY: each task copies its own part of the axis.
        unsafe { walk(machine.isa, space.resized(axis, end - first), from, to) }
    });
}

/// # Safety
/// As for [`tensor`], with the positions of `space` in place of the views' own.
unsafe fn walk(isa: Isa, mut space: Space, from: View, to: View) {
    if space.len() == 0 {
        return;
    }
    let (size, (cols, col_strides)) = (to.dtype.size(), space.pop());
    // If the source is not contiguous along the columns, an axis along which it is gives the rows.
    let across = (0..space.rank()).rfind(|&axis| col_strides[0].abs() > 1 && space.stride(axis, 0) == 1);
    let (rows, row_strides) = across.map(|axis| space.remove(axis)).unwrap_or_else(|| space.pop());
    let (inner, outer) = (space.pop(), space.pop());
    let [from_steps, to_steps] = [0, 1].map(|side| [outer.1[side], inner.1[side]]);
    for index in 0..space.len() {
        let [from, to] = [(from, 0), (to, 1)].map(|(view, side)| Strided {
            ptr: view.at(space.offset(index, side)).cast_const(),
            row_stride: row_strides[side],
            col_stride: col_strides[side],
        });
        let stack = Stack { from, to, rows, cols, counts: [outer.0, inner.0], from_steps, to_steps };
        // SAFETY: the stack is the four innermost axes of the space.
        unsafe { stack.copy(isa, size) }
    }
}
