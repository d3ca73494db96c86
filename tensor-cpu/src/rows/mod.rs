//! Kernels that take a tensor a row at a time: softmax, normalisation and its gradient.

mod lanes;
mod norm_gradient;

use tensor_core::DType;
use tensor_core::op::{Binary, Instr, Norm};

use self::lanes::{Affine, norm_row};
pub(crate) use self::lanes::{fold, softmax_row, sum};
pub(crate) use self::norm_gradient::norm_gradient;
use crate::layout::{Space, View, innermost};
use crate::map::{self, Code, Floats};
use crate::runtime::Machine;
use crate::simd::dispatch;

/// # Safety
/// The views must be valid floats of one shape, and `out` dense with `axis` innermost.
pub(crate) unsafe fn softmax(machine: &Machine, axis: usize, log: bool, x: View, out: View) {
    let (len, rank) = (x.shape[axis], x.rank());
    // SAFETY: the input is one of the valid views.
    let (x, result) =
        (unsafe { Floats::input(machine, x, x.is_unit(axis), || innermost(axis, rank)) }, Floats::output(out));
    let (x, to) = (x.view(), result.view());
    let mut rows = Space::new(1);
    (0..rank).filter(|&other| other != axis).for_each(|other| rows.push(x.shape[other], |_| x.strides[other]));
    machine.parallel_ranges(rows.len(), rows.len() * (2 * len + 40), &|some| {
        dispatch!(machine.isa, V => for row in some {
            // SAFETY: each task writes its own rows.
            unsafe { softmax_row::<V>(x.at(rows.offset(row, 0)).cast(), len, log, to.floats().add(row * len)) };
        })
    });
    // SAFETY: every row was written.
    unsafe { result.write_back(machine) }
}

/// # Safety
/// The views must be valid floats that fit the op, with `out` row-major.
pub(crate) unsafe fn norm(machine: &Machine, norm: &Norm, x: View, affine: &[View], out: View) {
    let (rank, outer) = (x.rank(), x.rank() - norm.axes);
    let len: usize = x.shape[outer..].iter().product();
    // Whether a view moves by `stride` from each element of a row to the next.
    let runs = |view: &View, stride: isize| {
        let mut row = Space::new(1);
        (outer..rank).for_each(|axis| row.push(out.shape[axis], |_| view.stride(axis, rank)));
        row.continues(0, stride)
    };
    // SAFETY: the input is one of the valid views.
    let (x, result) = (unsafe { Floats::input(machine, x, runs(&x, 1), || (0..rank).collect()) }, Floats::output(out));
    let (mut x, to) = (x.view(), result.view());
    if !runs(&x, 1) {
        // SAFETY: the shapes are the same. The copy fills out the normalised axes that are broadcast.
        unsafe { map::convert(machine, x, to) };
        x = to;
    }
    let by_rows = affine.iter().all(|view| view.dtype == DType::F32 && (runs(view, 0) || runs(view, 1)));
    let (now, later) = if by_rows { (affine, &[][..]) } else { (&[][..], affine) };

    let mut rows = Space::new(1 + now.len());
    for axis in 0..outer {
        rows.push(out.shape[axis], |operand| if operand == 0 { &x } else { &now[operand - 1] }.stride(axis, rank));
    }
    let varies = [0, 1].map(|index| now.get(index).is_some_and(|view| runs(view, 1)));
    machine.parallel_ranges(rows.len(), rows.len() * (len / 2 + 60), &|some| {
        dispatch!(machine.isa, V => for row in some {
            // SAFETY: each task writes its own rows, and the offsets are those of the views.
            unsafe {
                let first = |index: usize| Some(now.get(index)?.at(rows.offset(row, index + 1)).cast::<f32>());
                let affine = [0, 1].map(|index| match first(index) {
                    Some(first) if varies[index] => Affine::Each(first),
                    Some(first) => Affine::Same(*first),
                    None => Affine::Same([1.0, -0.0][index]),
                });
                let from = x.at(rows.offset(row, 0)).cast();
                norm_row::<V>(from, len, norm.centre, norm.epsilon as f32, affine, to.floats().add(row * len));
            }
        })
    });
    // SAFETY: every row was written, and the scale and bias broadcast to the output.
    unsafe {
        for (&view, op) in later.iter().zip([Binary::Mul, Binary::Add]) {
            let program = [Instr::Previous(DType::F32), Instr::Input(0), Instr::Binary(op, 0, 1)];
            map::run(machine, &Code::new(&program, |_| view.dtype, 1, DType::F32, None), &[view, to]);
        }
        result.write_back(machine);
    }
}
