//! The gradient of pooling. Windows overlap only within an image, so each image is one task.

use tensor_core::op::{Pool, PoolKind};

use super::{counted, windows_of};
use crate::conv::Dense;
use crate::layout::View;
use crate::runtime::{Machine, Scratch};
use crate::simd::{Vector, dispatch};

/// The output pixels in one table of pointers.
const PIXELS: usize = 64;

/// # Safety
/// The views must be valid, of `f32`, and fit the op. `out` must have elements, and be dense and channels-last.
pub(crate) unsafe fn gradient(machine: &Machine, pool: &Pool, x: View, grad: View, out: View) {
    // SAFETY: both views are valid, and of `f32`.
    let (x, grad) = unsafe { (Dense::new(machine, x, &[]), Dense::new(machine, grad, &[])) };
    let (x, grad) = (x.view(), grad.view());
    let windows = windows_of(pool, x, grad.shape);
    let (images, channels, taps) = (x.shape[0], x.shape[1], windows.taps());
    let (per_image, size) = (windows.pixels() / images, out.len() / images);
    machine.parallel_for(images, grad.len().saturating_mul(taps) / 2, &|image| {
        let table = Scratch::<*const f32>::new(taps * PIXELS);
        // SAFETY: the output is laid out like `x`, so an input's offset is also that of its gradient.
        dispatch!(machine.isa, V => unsafe {
            out.floats().add(image * size).write_bytes(0, size);
            for first in (0..per_image).step_by(PIXELS) {
                let (first, count) = (image * per_image + first, PIXELS.min(per_image - first));
                windows.locate(first..first + count, 0, std::ptr::null(), table.ptr());
                for pixel in 0..count {
                    let inputs = (0..taps).map(|tap| *table.ptr().add(tap * count + pixel)).filter(|input| !input.is_null());
                    let divisor = (pool.kind != PoolKind::Max).then(|| counted(pool, &windows, first + pixel) as f32);
                    for at in (0..channels).step_by(V::LANES) {
                        let lanes = channels - at;
                        let mut left = V::load_upto(grad.floats().add((first + pixel) * channels + at), lanes);
                        let mut peak = V::splat(f32::NEG_INFINITY);
                        for input in inputs.clone() {
                            peak = V::load_upto(input.add(at), lanes).max_or_nan(peak);
                        }
                        for input in inputs.clone() {
                            let share = match divisor {
                                Some(divisor) => left / V::splat(divisor),
                                // The first maximum, or NaN, takes it all.
                                None => {
                                    let value = V::load_upto(input.add(at), lanes);
                                    let share = V::select(value.eq(peak), left, V::select(value.eq(value), V::zero(), left));
                                    left = left.xor(share);
                                    share
                                }
                            };
                            let to = out.floats().offset(input.offset_from(x.floats())).add(at);
                            (V::load_upto(to, lanes) + share).store_upto(to, lanes);
                        }
                    }
                }
            }
        });
    });
}
