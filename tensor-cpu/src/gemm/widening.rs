//! Widening a panel of `bf16` while its first register tile is computed. As a pass of its own, the widening waits for the
//! cache, which took 4% of a product of 128 rows on Zen 5.

use half::bf16;

use super::{Rows, TILE_ROWS};
use crate::product::Target;
use crate::simd::Vector;

/// Whether [`first_tile`] takes these rows and a panel of `cols`. In WebAssembly it is not worth its size.
#[inline(always)]
pub(super) fn suits<V: Vector>(rows: &Rows, cols: usize) -> bool {
    !cfg!(target_arch = "wasm32") && rows.segments == 1 && rows.count >= TILE_ROWS && cols == V::PANEL
}

/// Does what a [`Strip`](super::Strip) would for the first [`TILE_ROWS`] rows, to the same bits, and writes the panel to
/// `widened` as `f32`.
///
/// # Safety
/// The operands must be those of a valid strip that [`suits`], and `widened` have room for the panel.
#[inline(always)]
pub(super) unsafe fn first_tile<V: Vector>(
    rows: &Rows,
    panel: *const bf16,
    widened: *mut f32,
    target: &Target,
    accumulates: bool,
) {
    V::enter(
        #[inline(always)]
        // SAFETY: `N` is the number of vectors in a panel.
        || unsafe {
            if const { V::PANEL_VECTORS == 2 } {
                tile::<V, 2>(rows, panel, widened, target, accumulates)
            } else {
                tile::<V, 4>(rows, panel, widened, target, accumulates)
            }
        },
    )
}

/// # Safety
/// As for [`first_tile`], and `N` vectors must be a panel.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indexed loops keep the tile in registers")]
unsafe fn tile<V: Vector, const N: usize>(
    rows: &Rows,
    panel: *const bf16,
    widened: *mut f32,
    target: &Target,
    accumulates: bool,
) {
    let mut sums = [[V::zero(); N]; TILE_ROWS];
    // SAFETY: `k` stays within the rows and the panel, and only the tile's part of the target is touched.
    unsafe {
        let left = *rows.table.cast::<[*const f32; TILE_ROWS]>();
        if accumulates {
            for i in 0..TILE_ROWS {
                for j in 0..N {
                    sums[i][j] = V::load(target.ptr.add(i * target.stride + j * V::LANES));
                }
            }
        }
        for k in 0..rows.len {
            let mut right = [V::zero(); N];
            for j in 0..N {
                right[j] = V::load_bf16(panel.add((k * N + j) * V::LANES));
                right[j].store(widened.add((k * N + j) * V::LANES));
            }
            for i in 0..TILE_ROWS {
                let factor = V::splat(*left[i].add(rows.offset + k));
                for j in 0..N {
                    sums[i][j] = factor.mul_add(right[j], sums[i][j]);
                }
            }
        }
        target.store(0, 0, V::LANES, sums);
    }
}
