//! Pooling of tensors, and its gradient.

mod bytes;
mod gradient;
mod lines;

use tensor_core::op::{Axes, Pool, PoolKind};

pub(crate) use self::gradient::gradient;
use self::lines::Pooling;
use crate::conv::{FEW_CHANNELS, Windows};
use crate::layout::{View, innermost};
use crate::map::Floats;
use crate::runtime::Machine;

/// The windows of `pool` over `x` that give an output of `shape`.
fn windows_of(pool: &Pool, x: View, shape: &[usize]) -> Windows {
    Windows::over(x, pool.axes.iter().map(|axis| (axis.size, &axis.sweep)), shape)
}

/// The order in which pooling takes the axes of `x`, and gives its output's: row-major, or channels-last.
pub(crate) fn order(x: View) -> Axes {
    /// Narrower planes are quicker to pool by way of a channels-last copy.
    const WIDE: usize = 32;
    let (channels, last) = (x.shape[1], x.rank() - 1);
    let is_planar = channels == 1 || !x.is_unit(1) && (channels < FEW_CHANNELS || x.shape[last] >= WIDE);
    if is_planar { (0..=last).collect() } else { innermost(1, x.rank()) }
}

/// # Safety
/// The views must be valid and fit the op, of floats or for a maximum of bytes. `out` must be in the [`order`] of `x`:
/// dense, or if that is channels-last and it is of `f32`, with any one [`View::row_pitch`].
pub(crate) unsafe fn pool(machine: &Machine, pool: &Pool, x: View, out: View) {
    let order = order(x);
    let is_planar = order.is_sorted();
    if x.dtype.size() == 1 && !is_planar && x.is_unit(1) {
        let mut over = windows_of(pool, x, out.shape).cast();
        over.axes.iter_mut().for_each(|axis| *axis = axis.trimmed());
        // SAFETY: the channels are contiguous, and the output dense.
        return unsafe { bytes::max_pool_bytes(machine, &over, out.shape[1], !x.dtype.is_unsigned(), out.ptr) };
    }
    // SAFETY: the input is one of the valid views.
    let x = unsafe {
        if is_planar {
            Floats::dense(machine, x, &order)
        } else {
            Floats::input(machine, x, x.is_unit(1), || order.clone())
        }
    };
    let result = Floats::output(out);
    let (mut windows, to) = (windows_of(pool, x.view(), out.shape), result.view());
    let (mut channels, mut pitch) = (out.shape[1], to.row_pitch(&order).unwrap_or(out.shape[1]));
    if is_planar {
        let plane: usize = x.view().shape[2..].iter().product();
        (windows.images, windows.image_pitch, channels, pitch) = (windows.images * channels, plane as isize, 1, 1);
    }
    // SAFETY: the channels of a pixel are contiguous now, and the stand-in lies as the output does.
    unsafe {
        Pooling { pool, windows: &windows, channels, pitch }.run(machine, to.floats());
        result.write_back(machine);
    }
}

/// How many taps of one axis count towards the mean at an output of that axis.
fn counted_along(pool: &Pool, windows: &Windows, index: usize, output: usize) -> usize {
    let mut axis = windows.axes[index];
    if pool.kind == (PoolKind::Mean { count_padding: true }) {
        let after = pool.axes[index].sweep.pad_after.known().unwrap_or(0) as isize;
        (axis.input, axis.start) = ((axis.input as isize - axis.start + after).max(0) as usize, 0);
    }
    axis.inside(output).1
}

/// How many elements count towards the mean at an output pixel.
fn counted(pool: &Pool, windows: &Windows, mut pixel: usize) -> usize {
    let mut count = 1;
    for (index, axis) in windows.axes.iter().enumerate().rev() {
        count *= counted_along(pool, windows, index, pixel % axis.output);
        pixel /= axis.output;
    }
    count
}
