//! Pooling of tensors, and its gradient.

mod gradient;
mod windows;

use tensor_core::op::{Pool, PoolKind};

pub(crate) use self::gradient::gradient;
use crate::conv::Windows;
use crate::layout::{View, innermost};
use crate::map::Floats;
use crate::runtime::Machine;

/// The windows of `pool` over `x` that give an output of `shape`.
fn windows_of(pool: &Pool, x: View, shape: &[usize]) -> Windows {
    Windows::over(x, pool.axes.iter().map(|axis| (axis.size, &axis.sweep)), shape)
}

/// # Safety
/// The views must be valid and fit the op, of floats or for a maximum of bytes. `out` must be channels-last: dense, or
/// for `f32` with any one [`View::row_pitch`].
pub(crate) unsafe fn pool(machine: &Machine, pool: &Pool, x: View, out: View) {
    let (channels, order) = (out.shape[1], innermost(1, out.rank()));
    if x.dtype.size() == 1 && x.is_unit(1) {
        let over = windows_of(pool, x, out.shape).cast();
        // SAFETY: the channels are contiguous, and the output dense.
        return unsafe { windows::max_pool_bytes(machine, &over, channels, !x.dtype.is_unsigned(), out.ptr) };
    }
    // SAFETY: the input is one of the valid views.
    let (x, result) = (unsafe { Floats::input(machine, x, x.is_unit(1), || order.clone()) }, Floats::output(out));
    let (over, to) = (windows_of(pool, x.view(), out.shape), result.view());
    let divisor = |pixel| counted(pool, &over, pixel);
    let divisor = (pool.kind != PoolKind::Max).then_some(&divisor as _);
    // SAFETY: the channels are contiguous now, and the stand-in lies as the output does.
    unsafe {
        windows::pool(machine, &over, channels, divisor, to.floats(), to.row_pitch(&order).unwrap_or(channels));
        result.write_back(machine);
    }
}

/// How many elements count towards the mean at an output pixel.
fn counted(pool: &Pool, windows: &Windows, mut pixel: usize) -> usize {
    let mut count = 1;
    for (axis, own) in windows.axes.iter().zip(&pool.axes).rev() {
        let counted = match pool.kind {
            PoolKind::Mean { count_padding: true } => {
                axis.start..axis.input as isize + own.sweep.pad_after.known().unwrap_or(0) as isize
            }
            _ => 0..axis.input as isize,
        };
        let first = axis.start + (pixel % axis.output * axis.stride) as isize;
        count *= (0..axis.taps as isize).filter(|tap| counted.contains(&(first + tap * axis.dilation))).count();
        pixel /= axis.output;
    }
    count
}
