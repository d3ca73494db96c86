//! AMX's instructions as Intel's manual defines them, in plain code. What would be a fault is a panic.

use super::matrix::Terms;
use super::pairs::halves;
use super::tiles::{Config, SIDE, Tiles};

#[derive(Clone, Copy)]
struct Tile {
    rows: usize,
    words: usize,
    data: [[u32; SIDE]; SIDE],
}

pub(super) struct Model([Tile; 8]);

impl Model {
    pub fn new(config: &Config) -> Self {
        Self(std::array::from_fn(|tile| {
            let (rows, bytes) = (usize::from(config.rows[tile]), usize::from(config.row_bytes[tile]));
            assert!((1..=SIDE).contains(&rows) && (1..=4 * SIDE).contains(&bytes) && bytes % 4 == 0);
            Tile { rows, words: bytes / 4, data: [[0; SIDE]; SIDE] }
        }))
    }
}

impl Tiles for Model {
    unsafe fn zero<const TILE: usize>(&mut self) {
        self.0[TILE].data = [[0; SIDE]; SIDE];
    }

    unsafe fn load<const TILE: usize>(&mut self, from: *const u8, stride: isize) {
        let Tile { rows, words, data } = &mut self.0[TILE];
        for (row, to) in (0..).zip(&mut data[..*rows]) {
            // SAFETY: this is one of the rows.
            unsafe { from.offset(row * stride).copy_to_nonoverlapping(to.as_mut_ptr().cast(), 4 * *words) };
        }
    }

    unsafe fn store<const TILE: usize>(&mut self, to: *mut u8, stride: isize) {
        let Tile { rows, words, data } = &self.0[TILE];
        for (row, from) in (0..).zip(&data[..*rows]) {
            // SAFETY: this is one of the rows.
            unsafe { to.offset(row * stride).copy_from_nonoverlapping(from.as_ptr().cast(), 4 * words) };
        }
    }

    unsafe fn add_product<const SUMS: usize, const LEFT: usize, const RIGHT: usize>(&mut self, terms: Terms) {
        let (left, right, sums) = (self.0[LEFT], self.0[RIGHT], &mut self.0[SUMS]);
        assert!(SUMS != LEFT && SUMS != RIGHT && LEFT != RIGHT);
        assert_eq!((left.rows, left.words, right.words), (sums.rows, right.rows, sums.words));
        for (sums, left) in sums.data[..sums.rows].iter_mut().zip(&left.data) {
            for (col, sum) in sums[..right.words].iter_mut().enumerate() {
                let words = (0..right.rows).map(|word| (left[word], right.data[word][col]));
                *sum = match terms {
                    Terms::Pairs => add_pairs(f32::from_bits(*sum), words).to_bits(),
                    Terms::SignedBytes => add_bytes(*sum, words, |word| word << 24 >> 24),
                    Terms::UnsignedBytes => add_bytes(*sum, words, |word| word & 0xff),
                };
            }
        }
    }
}

/// The even terms and the odd ones are summed apart.
fn add_pairs(sum: f32, words: impl Iterator<Item = (u32, u32)>) -> f32 {
    let (mut even, mut odd) = (0.0, 0.0);
    for (a, b) in words.map(|(a, b)| (halves(a), halves(b))) {
        (even, odd) = (even + a[0] * b[0], odd + a[1] * b[1]);
    }
    sum + (even + odd)
}

/// `lowest` reads the lowest byte of a word of the left operand.
fn add_bytes(sum: u32, words: impl Iterator<Item = (u32, u32)>, lowest: fn(i32) -> i32) -> u32 {
    words.fold(sum, |sum, (a, b)| {
        let product = |shift: u32| lowest(a as i32 >> shift) * i32::from((b >> shift) as i8);
        sum.wrapping_add_signed(product(0) + product(8) + product(16) + product(24))
    })
}

#[cfg(test)]
mod tests {
    use super::super::matrix::{Job, Matrix, Session, Terms};
    use super::super::tiles::is_right;

    fn multiply(job: &Job) {
        // SAFETY: the check's jobs are valid.
        unsafe { Session::new(Matrix::Model).multiply(job) }
    }

    #[test]
    fn the_check_at_first_use_passes_right_tiles_and_fails_wrong_ones() {
        assert!(is_right(multiply));
        assert!(!is_right(|job| multiply(&Job { rows: job.rows - 1, ..*job })));
        assert!(!is_right(|job| match job.terms {
            Terms::UnsignedBytes => multiply(&Job { terms: Terms::SignedBytes, ..*job }),
            _ => multiply(job),
        }));
    }
}
