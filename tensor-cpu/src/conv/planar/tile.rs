//! The register tile: a few output channels by a few vectors of pixels.

use crate::simd::{Isa, Vector, dispatch};

/// The output channels of a tile, which share each load of the input.
pub(super) const MAX_OUTPUTS: usize = 4;

/// A vector of neighbouring outputs: the offsets of its first window in the planes, and of its first result.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub from: usize,
    pub to: isize,
}

/// The sums of a few output channels.
pub(super) struct Sums<'a> {
    pub planes: *const f32,
    pub offsets: &'a [usize],
    /// For each offset, a weight for each channel.
    pub weights: *const f32,
    pub to: *mut f32,
    /// The distance between the channels' results.
    pub pitch: isize,
    /// The outputs in a line. If that is less than a vector, only so many lanes are stored.
    pub width: usize,
}

impl Sums<'_> {
    /// # Safety
    /// There must be from 1 to [`MAX_OUTPUTS`] channels, and their weights. Each slot must have a vector at each offset in
    /// the planes, and room for its results in each channel.
    pub unsafe fn compute(&self, isa: Isa, channels: usize, slots: &[Slot]) {
        // SAFETY: each arm has that many channels. Its sums and operands fill 16 registers, or keep the loads busy.
        unsafe {
            match channels {
                1 => dispatch!(isa, V => self.tiles::<V, 1, 8>(slots)),
                2 => dispatch!(isa, V => self.tiles::<V, 2, 4>(slots)),
                3 => dispatch!(isa, V => self.tiles::<V, 3, 3>(slots)),
                _ => dispatch!(isa, V => self.tiles::<V, MAX_OUTPUTS, 3>(slots)),
            }
        }
    }

    /// # Safety
    /// As for [`Sums::compute`], with `M` channels.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn tiles<V: Vector, const M: usize, const N: usize>(&self, slots: &[Slot]) {
        let &Self { planes, offsets, weights, to, pitch, width } = self;
        for slots in slots.chunks(N) {
            // A short last tile repeats its last slot.
            let slots: [Slot; N] = std::array::from_fn(|j| slots[j.min(slots.len() - 1)]);
            let mut sums = [[V::zero(); N]; M];
            // SAFETY: the accesses are to those slots, and to `M` weights for each offset.
            unsafe {
                let starts = slots.map(|slot| planes.add(slot.from));
                for (term, &offset) in offsets.iter().enumerate() {
                    for i in 0..M {
                        let weight = V::splat(*weights.add(term * M + i));
                        for j in 0..N {
                            sums[i][j] = V::load(starts[j].add(offset)).mul_add(weight, sums[i][j]);
                        }
                    }
                }
                if width >= V::LANES {
                    for i in 0..M {
                        for j in 0..N {
                            sums[i][j].store(to.offset(i as isize * pitch + slots[j].to));
                        }
                    }
                } else {
                    // Indexing a copy leaves the sums themselves in registers.
                    let done = std::hint::black_box(sums);
                    for (index, sum) in done.as_flattened().iter().enumerate() {
                        sum.store_first(to.offset((index / N) as isize * pitch + slots[index % N].to), width);
                    }
                }
            }
        }
    }
}
