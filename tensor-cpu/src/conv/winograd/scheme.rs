//! The three transforms of one-dimensional minimal filtering, for any even number of points.
//!
//! The points are 0, some pairs ±p, and infinity, in that order. With `M(x) = x * Π(x² - p²)`, the input transform
//! at a finite point `a` has the coefficients of `M(x) / (x - a)`, and at infinity those of `M(x)`. The two points of
//! a pair share their even and odd halves.

use crate::simd::Vector;

const MAX_PAIRS: usize = 4;

/// Filters of `TAPS` taps through `N` points. With one point and one tap, every transform is the identity.
pub(super) struct Scheme<const N: usize, const TAPS: usize>;

/// The coefficients in x², lowest first, of `Π(x² - p²)` over `points`, leaving out the one at index `skip`.
const fn product(points: &[f64], skip: usize) -> [f64; MAX_PAIRS + 1] {
    let (mut product, mut index) = ([1.0, 0.0, 0.0, 0.0, 0.0], 0);
    while index < points.len() {
        let mut power = MAX_PAIRS + 1;
        while index != skip && power > 0 {
            power -= 1;
            let below = if power > 0 { product[power - 1] } else { 0.0 };
            product[power] = below - points[index] * points[index] * product[power];
        }
        index += 1;
    }
    product
}

impl<const N: usize, const TAPS: usize> Scheme<N, TAPS> {
    /// The outputs of a tile.
    pub const OUTPUTS: usize = N + 1 - TAPS;

    /// The positive points: short binary fractions, in roughly reciprocal pairs, which keeps the transforms well
    /// scaled.
    const POINTS: &[f64] = match N {
        1 => &[],
        4 => &[1.0],
        6 => &[0.625, 1.5],
        8 => &[0.5, 1.0, 2.0],
        _ => &[0.375, 0.8125, 1.25, 2.625],
    };
    const PAIRS: usize = Self::POINTS.len();
    const ALL: [f64; MAX_PAIRS + 1] = product(Self::POINTS, usize::MAX);
    const ALL_BUT: [[f64; MAX_PAIRS + 1]; MAX_PAIRS] =
        [product(Self::POINTS, 0), product(Self::POINTS, 1), product(Self::POINTS, 2), product(Self::POINTS, 3)];
    const POWERS: [[f32; N]; MAX_PAIRS] = {
        let (mut powers, mut at) = ([[1.0; N]; MAX_PAIRS], 0);
        while at < Self::PAIRS * N {
            if at % N > 0 {
                powers[at / N][at % N] = powers[at / N][at % N - 1] * Self::POINTS[at / N] as f32;
            }
            at += 1;
        }
        powers
    };
    /// For each pair, the powers of `p` over `M'(p)`.
    const FILTER: [[f32; TAPS]; MAX_PAIRS] = {
        let (mut rows, mut pair) = ([[0.0; TAPS]; MAX_PAIRS], 0);
        while pair < Self::PAIRS {
            let (point, mut index) = (Self::POINTS[pair], 0);
            let mut factor = 0.5 / (point * point);
            while index < Self::PAIRS {
                if index != pair {
                    factor /= point * point - Self::POINTS[index] * Self::POINTS[index];
                }
                index += 1;
            }
            let mut tap = 0;
            while tap < TAPS {
                rows[pair][tap] = factor as f32;
                (factor, tap) = (factor * point, tap + 1);
            }
            pair += 1;
        }
        rows
    };

    /// `Σ coefficients[j] * x[first + 2j]` up to `degree`, whose coefficient is 1.
    #[inline(always)]
    fn alternate<V: Vector>(x: &[V; N], first: usize, coefficients: &[f64; MAX_PAIRS + 1], degree: usize) -> V {
        let mut sum = x[first + 2 * degree];
        for j in 0..degree {
            sum = x[first + 2 * j].mul_add(V::splat(coefficients[j] as f32), sum);
        }
        sum
    }

    #[inline(always)]
    pub fn input<V: Vector>(x: [V; N]) -> [V; N] {
        let mut y = x;
        if const { N > 1 } {
            y[0] = Self::alternate(&x, 0, &Self::ALL, Self::PAIRS);
            y[N - 1] = Self::alternate(&x, 1, &Self::ALL, Self::PAIRS);
            for pair in 0..Self::PAIRS {
                let even = Self::alternate(&x, 2, &Self::ALL_BUT[pair], Self::PAIRS - 1);
                let odd = Self::alternate(&x, 1, &Self::ALL_BUT[pair], Self::PAIRS - 1);
                y[1 + 2 * pair] = odd.mul_add(V::splat(Self::POINTS[pair] as f32), even);
                y[2 + 2 * pair] = odd.mul_add(V::splat(-Self::POINTS[pair] as f32), even);
            }
        }
        y
    }

    #[inline(always)]
    pub fn filter<V: Vector>(taps: [V; TAPS]) -> [V; N] {
        let mut y = [taps[TAPS - 1]; N];
        y[0] = taps[0] * V::splat((1.0 / Self::ALL[0]) as f32);
        for pair in 0..Self::PAIRS {
            let mut halves = [V::zero(); 2];
            for tap in 0..TAPS {
                halves[tap % 2] = taps[tap].mul_add(V::splat(Self::FILTER[pair][tap]), halves[tap % 2]);
            }
            (y[1 + 2 * pair], y[2 + 2 * pair]) = (halves[0] + halves[1], halves[0] - halves[1]);
        }
        y
    }

    /// `M` must be [`Self::OUTPUTS`].
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    pub fn output<V: Vector, const M: usize>(x: [V; N]) -> [V; M] {
        let mut y = [x[0]; M];
        if const { N > 1 } {
            y[M - 1] = x[N - 1];
            for pair in 0..Self::PAIRS {
                let halves = [x[1 + 2 * pair] + x[2 + 2 * pair], x[1 + 2 * pair] - x[2 + 2 * pair]];
                for k in 0..M {
                    let power = V::splat(Self::POWERS[pair][k]);
                    let started = pair > 0 || k == 0 || k == M - 1;
                    y[k] = if started { halves[k % 2].mul_add(power, y[k]) } else { halves[k % 2] * power };
                }
            }
        }
        y
    }
}
