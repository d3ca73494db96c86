//! Kernels on one contiguous row of `f32`: folds and normalisation.

use crate::simd::{Vector, prefetch};

/// Folds a row into a vector, lane by lane. `term` maps each vector first, and lanes past the end count as `identity`.
///
/// # Safety
/// The row must hold `len` elements.
#[inline(always)]
pub(super) unsafe fn fold<V: Vector>(
    from: *const f32,
    len: usize,
    identity: f32,
    term: impl Fn(V) -> V,
    combine: impl Fn(V, V) -> V,
) -> V {
    let mut parts = [V::splat(identity); 4];
    let mut at = 0;
    // SAFETY: the loads stop at `len`.
    unsafe {
        while at + 4 * V::LANES <= len {
            for part in &mut parts {
                *part = combine(term(V::load(from.add(at))), *part);
                at += V::LANES;
            }
        }
        while at + V::LANES <= len {
            parts[0] = combine(term(V::load(from.add(at))), parts[0]);
            at += V::LANES;
        }
        if at < len {
            let tail =
                V::select(V::first_lanes(len - at), term(V::load_first(from.add(at), len - at)), V::splat(identity));
            parts[1] = combine(tail, parts[1]);
        }
    }
    combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]))
}

/// The largest or the smallest element of a row, or NaN if it has one.
///
/// # Safety
/// The row must hold `len` elements.
#[inline(always)]
pub(crate) unsafe fn extreme<V: Vector>(from: *const f32, len: usize, is_max: bool) -> f32 {
    // SAFETY: both are given just the row.
    let (row, (peak, sum)) =
        unsafe { (std::slice::from_raw_parts(from, len), extreme_and_sum::<V>(from, len, is_max)) };
    if has_nan(sum) && row.iter().any(|x| x.is_nan()) { f32::NAN } else { peak }
}

#[inline(always)]
pub(crate) fn has_nan<V: Vector>(x: V) -> bool {
    V::any(V::select(x.eq(x), V::zero(), V::splat(1.0)).eq(V::splat(1.0)))
}

/// As [`extreme`] if the row has no NaN, and a vector that has a NaN if the row does.
///
/// # Safety
/// The row must hold `len` elements.
#[inline(always)]
pub(crate) unsafe fn extreme_and_sum<V: Vector>(from: *const f32, len: usize, is_max: bool) -> (f32, V) {
    /// Enough independent results to cover the latency of each step.
    const PARTS: usize = 4;
    // The smallest is the negated largest of the negations. A sum shows whether there may be a NaN, for less than it
    // takes to carry one along.
    let (sign, lowest) = (V::splat(if is_max { 0.0 } else { -0.0 }), V::splat(f32::NEG_INFINITY));
    let (mut peaks, mut sums, mut at) = ([lowest; PARTS], [V::zero(); PARTS], 0);
    // SAFETY: the loads stop at `len`.
    unsafe {
        while at + PARTS * V::LANES <= len {
            for (peak, sum) in peaks.iter_mut().zip(&mut sums) {
                let x = V::load(from.add(at));
                (*peak, *sum, at) = (if is_max { x } else { x.xor(sign) }.max(*peak), *sum + x, at + V::LANES);
            }
        }
        while at < len {
            // The last vector overlaps the one before it, if there is one.
            let x = V::load_upto(from.add(at.min(len.saturating_sub(V::LANES))), len);
            let signed = if len < V::LANES { V::select(V::first_lanes(len), x.xor(sign), lowest) } else { x.xor(sign) };
            (peaks[0], sums[0], at) = (signed.max(peaks[0]), sums[0] + x, at + V::LANES);
        }
    }
    let peak = peaks[0].max(peaks[1]).max(peaks[2].max(peaks[3])).largest();
    (if is_max { peak } else { -peak }, (sums[0] + sums[1]) + (sums[2] + sums[3]))
}

/// Writes `map(vector, position, lanes in use)` for each vector of a row. `to` may be `from`.
///
/// # Safety
/// `from` must have `len` elements, and `to` room for as many.
#[inline(always)]
pub(super) unsafe fn rewrite<V: Vector>(
    from: *const f32,
    len: usize,
    to: *mut f32,
    mut map: impl FnMut(V, usize, usize) -> V,
) {
    let whole = len / V::LANES * V::LANES;
    // SAFETY: the accesses stop at `len`.
    unsafe {
        for at in (0..whole).step_by(V::LANES) {
            map(V::load(from.add(at)), at, V::LANES).store(to.add(at));
        }
        if whole < len {
            map(V::load_first(from.add(whole), len - whole), whole, len - whole)
                .store_first(to.add(whole), len - whole);
        }
    }
}

/// The scale or the bias of a normalised row.
#[derive(Clone, Copy)]
pub(crate) enum Affine {
    Same(f32),
    Each(*const f32),
}

impl Affine {
    /// # Safety
    /// If it is a row, it must have `lanes.min(V::LANES)` elements from `at` on.
    #[inline(always)]
    unsafe fn load<V: Vector>(self, at: usize, lanes: usize) -> V {
        match self {
            Self::Same(value) => V::splat(value),
            // SAFETY: the load stops after `lanes` elements.
            Self::Each(row) => unsafe { V::load_upto(row.add(at), lanes) },
        }
    }
}

/// Layer normalisation if it is to `centre`, and else RMS normalisation.
///
/// # Safety
/// `from`, and each [`Affine`] that is a row, must have `len` elements, and `to` room for as many. `to` may be `from`.
#[inline(always)]
pub(crate) unsafe fn norm_row<V: Vector>(
    from: *const f32,
    len: usize,
    centre: bool,
    epsilon: f32,
    [scale, bias]: [Affine; 2],
    to: *mut f32,
) {
    // SAFETY: each pass stops at `len`, and `rewrite` gives the affine loads only the lanes that are within it.
    unsafe {
        let mean = V::splat(if centre {
            sum::<V>(
                from,
                len,
                #[inline(always)]
                |x| x,
            ) / len as f32
        } else {
            0.0
        });
        let variance = sum::<V>(
            from,
            len,
            #[inline(always)]
            |x| (x - mean) * (x - mean),
        ) / len as f32;
        let factor = V::splat(1.0 / (variance + epsilon).sqrt());
        rewrite::<V>(
            from,
            len,
            to,
            #[inline(always)]
            |x, at, lanes| {
                // The next row usually follows this one, and the passes are too short to hide its cache misses.
                prefetch(from.wrapping_add(len + at));
                prefetch(to.wrapping_add(len + at));
                ((x - mean) * factor).mul_add(scale.load(at, lanes), bias.load(at, lanes))
            },
        );
    }
}

/// The sum of `term` over a row. Blocks are added in `f64`, so the error does not grow with the length.
///
/// # Safety
/// The row must hold `len` elements.
#[inline(always)]
pub(crate) unsafe fn sum<V: Vector>(from: *const f32, len: usize, term: impl Fn(V) -> V + Copy) -> f32 {
    const BLOCK: usize = 2048;
    let mut total = 0.0;
    for at in (0..len).step_by(BLOCK) {
        // SAFETY: the block ends within the row.
        total += f64::from(unsafe { fold::<V>(from.add(at), BLOCK.min(len - at), 0.0, term, V::add) }.sum());
    }
    total as f32
}
