//! Convolution and pooling of tensors.

use tensor_core::Dim;
use tensor_core::op::{Conv, Pool, PoolKind, Sweep};

use super::float;
use crate::conv::{self, Axis, Filter, Taps, Usage, Weights, Windows};
use crate::layout::{Floats, View, innermost};
use crate::runtime::Machine;

/// A parameter that core has worked out by the time a kernel runs.
fn known(dim: &Dim) -> isize {
    dim.known().unwrap_or(0) as isize
}

/// The windows of these sizes and sweeps over `x` that give an output of `shape`.
pub(crate) fn windows<'a>(x: View, axes: impl Iterator<Item = (usize, &'a Sweep)>, shape: &[usize]) -> Windows {
    let axis = |(index, (taps, sweep)): (usize, (usize, &Sweep))| Axis {
        input: x.shape[index + 2],
        output: shape[index + 2],
        taps,
        start: -known(&sweep.pad_before),
        stride: sweep.stride,
        dilation: sweep.dilation as isize,
        pitch: x.strides[index + 2],
    };
    let axes = axes.enumerate().map(axis).collect();
    Windows { ptr: x.floats(), images: x.shape[0], image_pitch: x.strides[0], channel_pitch: x.strides[1], axes }
}

/// # Safety
/// `w` must be valid weights for `conv`, of a type that [`float`] accepts.
pub(crate) unsafe fn prepare(machine: &Machine, conv: &Conv, w: View, usage: Usage) -> Filter {
    // SAFETY: the weights are the view.
    unsafe { Filter::new(machine, &weights(conv, w, usage.transposed), usage) }
}

pub(crate) fn weights(conv: &Conv, w: View, transposed: bool) -> Weights {
    let (input, output, per_group) = (usize::from(!transposed), usize::from(transposed), w.shape[0] / conv.groups);
    let taps = |(index, sweep): (usize, &Sweep)| Taps {
        count: w.shape[index + 2],
        pitch: w.strides[index + 2],
        stride: sweep.stride,
        dilation: sweep.dilation,
    };
    Weights {
        ptr: w.ptr,
        float: float(w.dtype),
        groups: conv.groups,
        inputs: [per_group, w.shape[1]][input],
        outputs: [per_group, w.shape[1]][output],
        group_pitch: per_group as isize * w.strides[0],
        input_pitch: w.strides[input],
        output_pitch: w.strides[output],
        taps: conv.axes.iter().enumerate().map(taps).collect(),
    }
}

/// Calls `convolve` with the windows over `x` that give `shape`, in a layout that `filter` reads.
pub(crate) fn with_windows(
    machine: &Machine,
    conv: &Conv,
    filter: &Filter,
    x: View,
    w_shape: &[usize],
    shape: &[usize],
    convolve: impl FnOnce(&Windows),
) {
    let over = |x: View| windows(x, w_shape[2..].iter().copied().zip(&conv.axes), shape);
    let x = Floats::input(machine, x, x.is_unit(1) || filter.takes_any_layout(&over(x)), || innermost(1, x.rank()));
    convolve(&over(x.view()))
}

/// # Safety
/// The views must be valid and of the op's shapes, of floats or for a maximum of bytes, and `out` dense and channels-
/// last.
pub(crate) unsafe fn pool(machine: &Machine, pool: &Pool, x: View, out: View) {
    let over = |x: View| windows(x, pool.axes.iter().map(|axis| (axis.size, &axis.sweep)), out.shape);
    if x.dtype.size() == 1 && x.is_unit(1) {
        // SAFETY: the caller's contract.
        return unsafe { conv::max_pool_bytes(machine, &over(x).cast(), x.shape[1], !x.dtype.is_unsigned(), out.ptr) };
    }
    let x = Floats::input(machine, x, x.is_unit(1), || innermost(1, x.rank()));
    let windows = over(x.view());
    let divisor = |pixel| counted(pool, &windows, pixel);
    let to = Floats::output(out);
    // SAFETY: the caller's contract.
    unsafe {
        conv::pool(
            machine,
            &windows,
            out.shape[1],
            if pool.kind == PoolKind::Max { None } else { Some(&divisor) },
            to.view().floats(),
        );
        to.write_back(machine);
    }
}

/// How many elements count towards the mean at an output pixel.
pub(crate) fn counted(pool: &Pool, windows: &Windows, mut pixel: usize) -> usize {
    let mut count = 1;
    for (axis, own) in windows.axes.iter().zip(&pool.axes).rev() {
        let counted = match pool.kind {
            PoolKind::Mean { count_padding: true } => axis.start..axis.input as isize + known(&own.sweep.pad_after),
            _ => 0..axis.input as isize,
        };
        let first = axis.start + (pixel % axis.output * axis.stride) as isize;
        count *= (0..axis.taps as isize).filter(|tap| counted.contains(&(first + tap * axis.dilation))).count();
        pixel /= axis.output;
    }
    count
}
