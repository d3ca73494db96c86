//! The gradient of a convolution's weights: for each tap, the sum over pixels of the input under it times the output's
//! gradient. The input is read where it lies, through a table of pointers.

use tensor_core::op::Conv;

use super::{Dense, Windows};
use crate::gemm::pack_panel;
use crate::layout::View;
use crate::product::Target;
use crate::runtime::{Machine, Scratch, Shared, part};
use crate::simd::{Strided, Vector, dispatch};

/// The elements in a packed block of the gradient: 8 KiB, which leaves most of L1 to the input.
const BLOCK: usize = 2048;
/// With fewer input channels than this, a row of taps is read as one run, so that register tiles are full.
const FEW_CHANNELS: usize = 8;
/// The pixels are cut into parts until there are this many tasks. It does not depend on the threads, so neither does
/// the order of the sums.
const TASKS: usize = 16;
/// The fewest pixels in a part, so that adding the parts up costs little.
const MIN_PIXELS: usize = 1024;

/// # Safety
/// The views must be valid, of `f32`, and fit the op. `out` must have elements, and be dense as
/// `[taps.., inputs, outputs]`.
pub(crate) unsafe fn weights_gradient(machine: &Machine, conv: &Conv, x: View, grad: View, out: View) {
    let (groups, outputs, mut len) = (conv.groups, out.shape[0], out.shape[1]);
    let is_joined = groups == 1 && len < FEW_CHANNELS && conv.axes.iter().all(|sweep| sweep.dilation == 1);
    let pads =
        conv.axes.iter().map(|sweep| (sweep.pad_before.size().unwrap_or(0), sweep.pad_after.size().unwrap_or(0)));
    let padding: Vec<(usize, usize)> = pads.filter(|_| is_joined).collect();
    // SAFETY: both views are valid, and of `f32`.
    let (x, grad) = unsafe { (Dense::new(machine, x, &padding), Dense::new(machine, grad, &[])) };
    let (x, grad) = (x.view(), grad.view());
    let mut windows = Windows::over(x, out.shape[2..].iter().copied().zip(&conv.axes), grad.shape);
    for (axis, (before, after)) in windows.axes.iter_mut().zip(padding) {
        (axis.start, axis.input) = (0, before + axis.input + after);
    }
    if let Some(last) = windows.axes.last_mut().filter(|_| is_joined) {
        len *= std::mem::replace(&mut last.taps, 1);
    }

    let is_depthwise = len == 1 && outputs == groups && groups > 1;
    let (pixels, cols) = (windows.pixels(), outputs / groups);
    let panels = cols.div_ceil(machine.isa.panel());
    let units = if is_depthwise { 1 } else { groups * panels };
    let parts = TASKS.div_ceil(units).min(pixels / MIN_PIXELS).max(1);
    let (size, partials) = (out.len(), Scratch::<f32>::new((parts - 1) * out.len()));
    let (zeros, sums) = (Scratch::filled(len.max(x.shape[1]), 0.0), Shared::new((out.floats(), partials.ptr())));
    let job = Job { windows: &windows, zeros: zeros.ptr(), grad: grad.floats(), outputs, len };
    machine.parallel_for(parts * units, pixels.saturating_mul(size) / machine.isa.lanes(), &|task| {
        let (index, group, panel) = (task / units, task % units / panels, task % units % panels);
        let to = if index == 0 { sums.get().0 } else { sums.get().1.wrapping_add((index - 1) * size) };
        let first = panel * machine.isa.panel();
        let (pixels, cols) =
            (part(pixels, parts, index), group * cols + first..group * cols + cols.min(first + machine.isa.panel()));
        // SAFETY: each task has its own columns of its own part's sums.
        dispatch!(machine.isa, V => unsafe {
            match (is_depthwise, V::PANEL_VECTORS) {
                (true, _) => job.depthwise::<V>(pixels, to),
                (_, 2) => job.panel::<V, 2>(pixels, group * len, cols, to),
                _ => job.panel::<V, 4>(pixels, group * len, cols, to),
            }
        });
    });
    // SAFETY: every part has been written.
    dispatch!(machine.isa, V => unsafe {
        let total = std::slice::from_raw_parts_mut(out.floats(), size);
        for partial in std::slice::from_raw_parts(partials.ptr(), (parts - 1) * size).chunks_exact(size) {
            total.iter_mut().zip(partial).for_each(|(total, part)| *total += part);
        }
    });
}

/// What the tasks share.
///
/// A job is *valid* if its [`Windows`] and `zeros` have `len` elements under each tap for each group, and `grad` is as
/// described.
struct Job<'a> {
    windows: &'a Windows,
    zeros: *const f32,
    /// A row of `outputs` for each pixel.
    grad: *const f32,
    outputs: usize,
    /// The inputs under a tap.
    len: usize,
}

// SAFETY: all of it is only read.
unsafe impl Sync for Job<'_> {}

impl Job<'_> {
    /// Writes at most a panel of `cols` of the sums, for the inputs from `channel` on.
    ///
    /// # Safety
    /// The job must be valid and have these pixels, `len` inputs from `channel` on and these columns. `N` must be
    /// `V::PANEL_VECTORS`. `to` must have `outputs` for each tap and input, and no other call may be given these
    /// columns of it.
    #[inline(always)]
    unsafe fn panel<V: Vector, const N: usize>(
        &self,
        pixels: std::ops::Range<usize>,
        channel: usize,
        cols: std::ops::Range<usize>,
        to: *mut f32,
    ) {
        let (taps, block) = (self.windows.taps(), BLOCK / V::PANEL);
        let (table, packed) = (Scratch::<*const f32>::new(taps * block), Scratch::<f32>::new(BLOCK));
        let sums = Scratch::filled(taps * self.len * V::PANEL, 0.0);
        // SAFETY: the scratch buffers hold a block, and the tiles stay within `len`.
        unsafe {
            for first in pixels.clone().step_by(block) {
                let count = block.min(pixels.end - first);
                self.windows.locate(first..first + count, channel, self.zeros, table.ptr());
                let grad = Strided {
                    ptr: self.grad.add(first * self.outputs + cols.start),
                    row_stride: self.outputs as isize,
                    col_stride: 1,
                };
                pack_panel::<V, f32>(grad, count, cols.len(), V::PANEL, packed.ptr());
                let mut row = 0;
                while row < self.len {
                    let height = match self.len - row {
                        rest @ (1 | 3 | 4) => rest,
                        2 => 1,
                        5 | 9 => 3,
                        7 | 8 => 4,
                        _ => 6,
                    };
                    for tap in 0..taps {
                        let inputs = std::slice::from_raw_parts(table.ptr().add(tap * count), count);
                        let sums = sums.ptr().add((tap * self.len + row) * V::PANEL);
                        match height {
                            1 => tile::<V, 1, N>(inputs, row, packed.ptr(), sums),
                            3 => tile::<V, 3, N>(inputs, row, packed.ptr(), sums),
                            4 => tile::<V, 4, N>(inputs, row, packed.ptr(), sums),
                            _ => tile::<V, 6, N>(inputs, row, packed.ptr(), sums),
                        }
                    }
                    row += height;
                }
            }
            for row in 0..taps * self.len {
                to.add(row * self.outputs + cols.start)
                    .copy_from_nonoverlapping(sums.ptr().add(row * V::PANEL), cols.len());
            }
        }
    }

    /// Writes all the sums over `pixels`, where each channel is a group.
    ///
    /// # Safety
    /// The job must be valid and have these pixels, and `to` must have room for `outputs` sums for each tap.
    #[inline(always)]
    unsafe fn depthwise<V: Vector>(&self, pixels: std::ops::Range<usize>, to: *mut f32) {
        /// Pixels whose inputs stay in L2 while each tap goes over them.
        const PIXELS: usize = 32;
        let (taps, channels) = (self.windows.taps(), self.outputs);
        let table = Scratch::<*const f32>::new(taps * PIXELS);
        // SAFETY: the table holds a block, and loads and stores stop at `channels`.
        unsafe {
            to.write_bytes(0, taps * channels);
            for first in pixels.clone().step_by(PIXELS) {
                let count = PIXELS.min(pixels.end - first);
                self.windows.locate(first..first + count, 0, self.zeros, table.ptr());
                for at in (0..channels).step_by(V::LANES) {
                    for tap in 0..taps {
                        let (to, lanes) = (to.add(tap * channels + at), channels - at);
                        let mut sum = V::zero();
                        for pixel in 0..count {
                            let x = V::load_upto((*table.ptr().add(tap * count + pixel)).add(at), lanes);
                            sum = x.mul_add(V::load_upto(self.grad.add((first + pixel) * channels + at), lanes), sum);
                        }
                        (sum + V::load_upto(to, lanes)).store_upto(to, lanes);
                    }
                }
            }
        }
    }
}

/// Adds to `M` rows of sums the products of each pixel's inputs from `row` on with its row of the panel.
///
/// # Safety
/// `N` must be `V::PANEL_VECTORS`. Each input must have `row + M` elements, the panel a row for each input, and `sums`
/// must hold `M` rows as wide as the panel.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indexed loops keep the tile in registers")]
unsafe fn tile<V: Vector, const M: usize, const N: usize>(
    inputs: &[*const f32],
    row: usize,
    mut panel: *const f32,
    sums: *mut f32,
) {
    let mut tile = [[V::zero(); N]; M];
    // SAFETY: `i` stays below `M`, the panel moves one row for each input, and the target is just the `M` rows of sums.
    unsafe {
        for &input in inputs {
            let mut grad = [V::zero(); N];
            for j in 0..N {
                grad[j] = V::load(panel.add(j * V::LANES));
            }
            for i in 0..M {
                let x = V::splat(*input.add(row + i));
                for j in 0..N {
                    tile[i][j] = x.mul_add(grad[j], tile[i][j]);
                }
            }
            panel = panel.add(V::PANEL);
        }
        let mut target = Target::plain(sums, V::PANEL);
        (target.finish.residual, target.finish.residual_stride) = (sums, V::PANEL as isize);
        target.store(0, 0, V::LANES, tile);
    }
}
