//! Normalisation: a row at a time, short rows side by side, or many columns together, as in an InstanceNorm of
//! channels-last images.

use smallvec::SmallVec;
use tensor_core::DType;
use tensor_core::op::{Axes, Binary, Instr, Norm};

use super::across;
use super::lanes::{Affine, norm_row};
use crate::layout::{Space, View};
use crate::map::{self, Code, Floats};
use crate::runtime::{Machine, Scratch, Shared};
use crate::simd::{MAX_LANES, Vector, dispatch};

/// The order of the axes, if what is normalised are the columns of matrices: those of `x`, and so of the output.
pub(crate) fn by_columns(norm: &Norm, x: View) -> Option<Axes> {
    let across = (x.rank() - norm.axes).checked_sub(1)?;
    let is_wide = x.strides[across] == 1 && x.shape[across] >= MAX_LANES / 2;
    (is_wide && norm.axes > 1).then(|| crate::layout::innermost(across, x.rank()))
}

/// # Safety
/// The views must be valid floats that fit the op, with `out` dense: in the order of [`by_columns`], or else
/// row-major.
pub(crate) unsafe fn norm(machine: &Machine, norm: &Norm, x: View, affine: &[View], out: View) {
    // SAFETY: each way gets the layout that it asks for.
    unsafe {
        match by_columns(norm, x) {
            Some(order) => columns(machine, norm, Floats::dense(machine, x, &order).view(), affine, out),
            None if has_short_rows(norm, x, affine, out) => short_rows(machine, norm, x, affine, out),
            None => rows(machine, norm, x, affine, out),
        }
    }
}

/// Whether all is `f32`, and the rows are better taken side by side, and share their scale and bias.
fn has_short_rows(norm: &Norm, x: View, affine: &[View], out: View) -> bool {
    let is_shared = |view: &View| (0..x.rank() - 1).all(|axis| view.stride(axis, x.rank()) == 0);
    let are_floats = affine.iter().chain([&x, &out]).all(|view| view.dtype == DType::F32);
    norm.axes == 1
        && are_floats
        && x.shape == out.shape
        && across::suits(x.rank() - 1, x)
        && affine.iter().all(is_shared)
}

/// # Safety
/// As for [`norm`], with operands that [have short rows](has_short_rows).
unsafe fn short_rows(machine: &Machine, norm: &Norm, x: View, affine: &[View], out: View) {
    let (axis, len) = (x.rank() - 1, x.shape[x.rank() - 1]);
    let affine_at = |index: usize, at: usize| match affine.get(index) {
        // SAFETY: the view broadcasts to a row.
        Some(view) => unsafe { *view.at(at as isize * view.stride(axis, axis + 1)).cast() },
        None => [1.0, -0.0][index],
    };
    // SAFETY: the accesses stop at the block's width, and every result is written.
    unsafe {
        across::for_each_block(machine, axis, [x, out], x.len(), &|from, width, to| {
            dispatch!(machine.isa, V => for col in (0..width).step_by(V::LANES) {
                let (count, mut total, mut squares) = (V::splat(len as f32), V::zero(), V::zero());
                for at in 0..if norm.centre { len } else { 0 } {
                    total = total + V::load_upto(from.at(at, 0).ptr.add(col), width - col);
                }
                let mean = total / count;
                for at in 0..len {
                    let deviation = V::load_upto(from.at(at, 0).ptr.add(col), width - col) - mean;
                    squares = deviation.mul_add(deviation, squares);
                }
                let factor = V::splat(1.0) / (squares / count + V::splat(norm.epsilon as f32)).sqrt();
                for at in 0..len {
                    let normed = (V::load_upto(from.at(at, 0).ptr.add(col), width - col) - mean) * factor;
                    let result = normed.mul_add(V::splat(affine_at(0, at)), V::splat(affine_at(1, at)));
                    result.store_upto(to.cast::<f32>().at(at, 0).ptr.cast_mut().add(col), width - col);
                }
            })
        })
    }
}

/// # Safety
/// As for [`norm`], with `out` row-major.
unsafe fn rows(machine: &Machine, norm: &Norm, x: View, affine: &[View], out: View) {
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

/// # Safety
/// As for [`norm`], with `x` of `f32`, and both it and `out` dense in the order of [`by_columns`].
unsafe fn columns(machine: &Machine, norm: &Norm, x: View, affine: &[View], out: View) {
    /// The rows whose moments are taken together, in two passes while they are in cache.
    const CHUNK: usize = 64;
    let outer = x.rank() - norm.axes;
    let (width, len) = (x.shape[outer - 1], x.shape[outer..].iter().product::<usize>());
    let (matrices, chunks) = (x.len() / len / width, len.div_ceil(CHUNK));
    let rows_in = |chunk: usize| CHUNK.min(len - chunk * CHUNK);

    // For each chunk a row of means, and one of the sums of squares about them.
    let moments = Scratch::<f32>::new(matrices * chunks * 2 * width);
    let shared = Shared::new(moments.ptr());
    machine.parallel_ranges(matrices * chunks, x.len() / 2, &|some| {
        dispatch!(machine.isa, V => for index in some {
            let (first, rows) = (index / chunks * len + index % chunks * CHUNK, rows_in(index % chunks));
            for col in (0..width).step_by(V::LANES) {
                // SAFETY: the accesses stop at the chunk's rows and the width, and each task writes its own moments.
                unsafe {
                    let (from, to) = (x.floats().add(first * width + col), shared.get().add(index * 2 * width + col));
                    let (mut total, mut squares) = (V::zero(), V::zero());
                    for row in 0..if norm.centre { rows } else { 0 } {
                        total = total + V::load_upto(from.add(row * width), width - col);
                    }
                    let mean = total / V::splat(rows as f32);
                    for row in 0..rows {
                        let deviation = V::load_upto(from.add(row * width), width - col) - mean;
                        squares = squares + deviation * deviation;
                    }
                    mean.store_upto(to, width - col);
                    squares.store_upto(to.add(width), width - col);
                }
            }
        })
    });

    let (means, factors) = (Scratch::<f32>::new(matrices * width), Scratch::<f32>::new(matrices * width));
    for column in 0..matrices * width {
        // SAFETY: every chunk's moments were written, and the two tables have an element for each column.
        unsafe {
            let first = moments.ptr().add(column / width * chunks * 2 * width + column % width);
            let parts = (0..chunks).map(|chunk| {
                let at = first.add(chunk * 2 * width);
                (rows_in(chunk) as f64, f64::from(*at), f64::from(*at.add(width)))
            });
            let mean = parts.clone().map(|(rows, mean, _)| rows * mean).sum::<f64>() / len as f64;
            let squares: f64 = parts.map(|(rows, own, squares)| squares + rows * (own - mean) * (own - mean)).sum();
            means.ptr().add(column).write(mean as f32);
            factors.ptr().add(column).write((squares / len as f64 + norm.epsilon).sqrt().recip() as f32);
        }
    }

    let shape: Axes = (0..x.rank()).map(|axis| if axis < outer { x.shape[axis] } else { 1 }).collect();
    let strides: SmallVec<[isize; 5]> =
        (0..x.rank()).map(|axis| shape[axis + 1..].iter().product::<usize>() as isize).collect();
    let tables =
        [&means, &factors].map(|table| View { ptr: table.ptr().cast(), shape: &shape, strides: &strides, ..x });
    let views: SmallVec<[View; 6]> = [x].iter().chain(&tables).chain(affine).chain([&out]).copied().collect();
    let steps = (1..views.len() - 1).zip([Binary::Sub, Binary::Mul, Binary::Mul, Binary::Add]);
    let steps = steps.flat_map(|(input, op)| [Instr::Input(input), Instr::Binary(op, 2 * input - 2, 2 * input - 1)]);
    let program: SmallVec<[Instr; 9]> = [Instr::Input(0)].into_iter().chain(steps).collect();
    // SAFETY: the code is compiled for these views, which all broadcast to the output.
    unsafe {
        map::run(machine, &Code::new(&program, |index| views[index].dtype, views.len() - 1, out.dtype, None), &views)
    }
}
