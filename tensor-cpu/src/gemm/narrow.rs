//! Packing a right operand as `bf16`, on a machine that is to compute in it and where that gains something.

use half::bf16;
use tensor_core::Result;

use super::pack::STREAMS;
use super::paired::{MIN_SIDE, Pairing};
use super::{Float, Packed, Unpacked};
use crate::runtime::{Machine, Scratch, Shared};
use crate::simd::{Isa, dispatch};

/// With no unit for `bf16`, it saves only reads from memory, which weights of less than 256 KiB seldom need.
const MIN_WIDENED: usize = if cfg!(test) { MIN_SIDE * MIN_SIDE } else { 64 << 10 };

/// How a right operand is narrowed.
#[derive(Clone, Copy)]
pub(crate) enum Narrowing {
    /// To pairs, for a unit that multiplies them.
    Paired(Pairing),
    /// To `bf16` elements, which are widened again to be multiplied.
    Widened,
}

impl Narrowing {
    /// For a matrix of `depth` x `cols` elements of `float`, which is packed to `keep` or for one call.
    #[inline]
    pub fn choose(machine: &Machine, float: Float, [depth, cols]: [usize; 2], keep: bool) -> Option<Self> {
        if !machine.is_bf16 || depth.min(cols) < MIN_SIDE {
            return None;
        }
        let saves_reads = keep && float == Float::F32 && depth.saturating_mul(cols) >= MIN_WIDENED;
        Pairing::of(machine).map(Self::Paired).or(saves_reads.then_some(Self::Widened))
    }
}

impl Packed {
    /// As [`Packed::new`], in the machine's precision. Only a [`Product`](super::Product) can multiply the result.
    ///
    /// # Safety
    /// The source must be [valid](Unpacked).
    pub unsafe fn narrowed(machine: &Machine, source: &Unpacked, keep: bool) -> Result<Self> {
        let (isa, depth, cols) = (machine.isa, source.segments * source.len, source.cols);
        let Some(narrowing) = Narrowing::choose(machine, source.float, [depth, cols], keep) else {
            // SAFETY: the source is valid.
            return unsafe { Self::new(machine, source, keep) };
        };
        let packed = match narrowing {
            Narrowing::Paired(pairing) => {
                Self::empty(machine, Float::F32, [source.matrices, pairing.words(depth), cols], keep)?.paired()
            }
            Narrowing::Widened => Self::empty(machine, Float::BF16, [source.matrices, depth, cols], keep)?,
        };
        let (source, lanes, panel) = (Shared::new(source), isa.lanes(), isa.panel());
        packed.fill(machine, cols, &|matrix, mut cols| {
            let (source, panels) = (source.get(), packed.matrix(matrix));
            let to = |col, k| panels.row(col, panel, k).cast_mut();
            // SAFETY: each task fills its own panels, from columns that the source has. The buffers hold one panel.
            unsafe {
                if let (Narrowing::Paired(pairing), Some((first, pitch))) = (narrowing, source.f32_rows(matrix)) {
                    // Memory delivers long rows far faster than the same bytes down a panel.
                    let whole = cols.start..cols.start + cols.len() / panel * panel;
                    for col in whole.clone().step_by(panel) {
                        to(col, depth / 2).cast::<f32>().write_bytes(0, (panels.depth - depth / 2) * panel);
                    }
                    for k in (0..depth).step_by(STREAMS) {
                        for col in whole.clone().step_by(panel) {
                            let size = [STREAMS.min(depth - k), panel];
                            pairing.pair_rows(first.add(k * pitch + col), pitch, size, to(col, k / 2).cast());
                        }
                    }
                    cols.start = whole.end;
                }
                let floats = Scratch::<f32>::new(if cols.is_empty() { 0 } else { depth * panel });
                for col in cols.clone().step_by(panel) {
                    let own = col..cols.end.min(col + panel);
                    let width = own.len().next_multiple_of(lanes);
                    source.pack_as_f32(isa, matrix, own, floats.ptr());
                    match narrowing {
                        Narrowing::Paired(pairing) => {
                            pairing.pair_panel(floats.ptr(), [depth, width], to(col, 0).cast())
                        }
                        Narrowing::Widened => round(isa, floats.ptr(), depth * width, to(col, 0).cast()),
                    }
                }
            }
        });
        Ok(packed)
    }
}

/// # Safety
/// `from` must have `count` elements, and `to` room for as many, elsewhere.
unsafe fn round(isa: Isa, from: *const f32, count: usize, to: *mut bf16) {
    // SAFETY: the slices are those elements.
    let (from, to) = unsafe { (std::slice::from_raw_parts(from, count), std::slice::from_raw_parts_mut(to, count)) };
    dispatch!(isa, V => for (to, value) in to.iter_mut().zip(from) {
        // Adding just under half a step, and the last kept bit, rounds to the nearest with ties to even.
        let bits = value.to_bits();
        let nearest = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
        *to = if value.is_nan() { bf16::NAN } else { bf16::from_bits((nearest >> 16) as u16) };
    })
}
