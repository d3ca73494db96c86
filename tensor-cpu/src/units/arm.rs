//! Arm's matrix instructions. Each multiplies two rows of two words by two columns of two words, into two by two sums.

use std::arch::aarch64::*;
use std::arch::asm;

use super::matrix::{Job, Terms};
use crate::simd::{LINE_BYTES, prefetch};

/// The pairs of rows in a register tile. With its four pairs of columns, the sums take half the registers.
const PAIRS: usize = 4;
const LANES: usize = 4;

/// # Safety
/// The job must be valid, and the processor have the instruction for its terms.
pub(super) unsafe fn multiply(job: &Job) {
    macro_rules! with {
        ($feature:literal, $instruction:literal) => {{
            #[target_feature(enable = $feature)]
            unsafe fn enabled(job: &Job) {
                let add_product = |mut sums: uint32x4_t, rows: uint32x4_t, cols: uint32x4_t| {
                    // SAFETY: the instruction is enabled, and touches only these registers.
                    unsafe {
                        asm!($instruction, inout(vreg) sums, in(vreg) rows, in(vreg) cols, options(pure, nomem, nostack));
                    }
                    sums
                };
                // SAFETY: the job is valid.
                unsafe { tiles(job, add_product) }
            }
            enabled(job)
        }};
    }
    // SAFETY: the processor has the feature that the terms need.
    unsafe {
        match job.terms {
            Terms::UnsignedBytes => with!("i8mm", "usmmla {:v}.4s, {:v}.16b, {:v}.16b"),
            Terms::SignedBytes => with!("i8mm", "smmla {:v}.4s, {:v}.16b, {:v}.16b"),
            Terms::Pairs => with!("bf16", "bfmmla {:v}.4s, {:v}.8h, {:v}.8h"),
        }
    }
}

/// # Safety
/// The job must be valid.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indexed loops keep the tile in registers")]
unsafe fn tiles(job: &Job, add_product: impl Fn(uint32x4_t, uint32x4_t, uint32x4_t) -> uint32x4_t) {
    let (&Job { rows, words, width, .. }, (mut ahead, bytes)) = (job, job.upcoming);
    let steps = rows.div_ceil(2 * PAIRS) * width.div_ceil(2 * LANES) * (words / 2);
    let pace = bytes.div_ceil(steps.max(1)).min(LINE_BYTES);
    for top in (0..rows).step_by(2 * PAIRS) {
        // A tile that passes the last row or vector repeats it, and stores the same sums again.
        let own_rows: [usize; 2 * PAIRS] = std::array::from_fn(|index| (top + index).min(rows - 1));
        let left = own_rows.map(|row| job.left.wrapping_offset(row as isize * job.left_stride));
        for col in (0..width).step_by(2 * LANES) {
            let own_cols = [col, (col + LANES).min(width - LANES)];
            // SAFETY: the rows and the vectors are the job's, and its words are even.
            unsafe {
                let mut sums = [[vdupq_n_u32(0); 4]; PAIRS];
                for word in (0..words).step_by(2) {
                    prefetch(ahead);
                    ahead = ahead.wrapping_add(pace);
                    let mut cols = [vdupq_n_u32(0); 4];
                    for j in 0..2 {
                        let first = job.right.add(word * width + own_cols[j]);
                        let (first, second) = (vld1q_u32(first), vld1q_u32(first.add(width)));
                        (cols[2 * j], cols[2 * j + 1]) = (vzip1q_u32(first, second), vzip2q_u32(first, second));
                    }
                    for i in 0..PAIRS {
                        let (upper, lower) = (left[2 * i].add(4 * word), left[2 * i + 1].add(4 * word));
                        let pair = vreinterpretq_u32_u8(vcombine_u8(vld1_u8(upper), vld1_u8(lower)));
                        for j in 0..4 {
                            sums[i][j] = add_product(sums[i][j], pair, cols[j]);
                        }
                    }
                }
                // The low half of a register has the upper row's two sums, and the high half the lower row's.
                for i in 0..PAIRS {
                    for j in 0..2 {
                        let (first, second) = (sums[i][2 * j], sums[i][2 * j + 1]);
                        let to = |row: usize| job.sums.add(own_rows[row] * width + own_cols[j]);
                        vst1q_u32(to(2 * i), vcombine_u32(vget_low_u32(first), vget_low_u32(second)));
                        vst1q_u32(to(2 * i + 1), vcombine_u32(vget_high_u32(first), vget_high_u32(second)));
                    }
                }
            }
        }
    }
}
