//! Widening a panel of block-quantised weights, for a product of floats with many rows.

use super::super::lanes::Lanes;
use super::pack::Packed;
use crate::simd::Vector;

/// Writes the first `vectors` of each row of the panel that starts at `col`, as `f32`.
///
/// # Safety
/// The weights must be packed for `L`, and have that panel. `to` must have room for a row for each code of a column.
#[inline(always)]
pub(super) unsafe fn widen<L: Lanes>(packed: &Packed, col: usize, vectors: usize, to: *mut f32) {
    let (lanes, width, words) = (L::Float::LANES, L::Float::PANEL, packed.words());
    let (mut panel, mask, per_word) = (packed.panel(col), L::splat((1 << packed.bits) - 1), 32 / packed.bits);
    // SAFETY: the panel holds `blocks` blocks, each of `words` rows of codes after its head.
    unsafe {
        for block in 0..packed.blocks {
            let codes = panel.add(packed.head);
            for j in 0..vectors {
                let scales = packed.scales::<L::Float>(panel, j * lanes);
                let zeros = match packed.zero {
                    Some(zero) => L::Float::splat(zero),
                    None => L::Float::load(codes.sub(width).add(j * lanes).cast()),
                };
                for word in 0..words {
                    let (mut all, first) =
                        (L::load(codes.add(word * width + j * lanes)), block * packed.block + word * per_word);
                    for row in first..first + per_word {
                        let steps = match &packed.levels {
                            Some(levels) => all.and(mask).to_floats().look_up(levels),
                            None => all.and(mask).to_floats() - zeros,
                        };
                        (steps * scales).store(to.add((row * vectors + j) * lanes));
                        all = all.shift(packed.bits as u32);
                    }
                }
            }
            panel = codes.add(words * width);
        }
    }
}
