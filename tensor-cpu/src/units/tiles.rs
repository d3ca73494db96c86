//! A product on AMX's eight tiles, written over a trait so that a model of the instructions can run it too.
//!
//! Tiles 0 to 3 hold two by two blocks of sums, tiles 4 and 5 their rows, and tiles 6 and 7 their columns.

use super::matrix::{Job, Terms, step};
use crate::simd::{LINE_BYTES, prefetch};

/// The most rows that a tile has, and the most words in each.
pub(super) const SIDE: usize = 16;
/// A step asks for no more lines than it takes from the panel itself, or its own loads would wait behind them.
const MAX_PREFETCHES: usize = 2 * SIDE;

/// The tile instructions. All need tiles that were given shapes on this thread.
pub(super) trait Tiles {
    /// # Safety
    /// See the trait.
    unsafe fn zero<const TILE: usize>(&mut self);
    /// # Safety
    /// There must be a row of the tile's shape at `from` for each of its rows, `stride` bytes apart.
    unsafe fn load<const TILE: usize>(&mut self, from: *const u8, stride: isize);
    /// # Safety
    /// As for [`Tiles::load`], with room in place of rows.
    unsafe fn store<const TILE: usize>(&mut self, to: *mut u8, stride: isize);
    /// `SUMS += LEFT * RIGHT`.
    ///
    /// # Safety
    /// The three shapes must fit such a product.
    unsafe fn add_product<const SUMS: usize, const LEFT: usize, const RIGHT: usize>(&mut self, terms: Terms);
}

/// The sizes of the tiles.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shape {
    /// The rows of the sums and of the left operand.
    height: usize,
    /// The words in a row of the left operand, and so the rows of the right.
    step: usize,
}

/// The operand of `ldtilecfg`.
#[repr(C, align(64))]
pub(super) struct Config {
    palette: u8,
    reserved: [u8; 15],
    pub row_bytes: [u16; 16],
    pub rows: [u8; 16],
}

impl Shape {
    /// The fewest tiles that cover the job's rows, as low as can be: an instruction's time grows with its rows.
    pub fn of(job: &Job) -> Self {
        Self { height: job.rows.div_ceil(job.rows.div_ceil(SIDE)), step: step(job.words) }
    }

    pub fn config(self) -> Config {
        let (sums, left, right) = ((self.height, SIDE), (self.height, self.step), (self.step, SIDE));
        let mut config = Config { palette: 1, reserved: [0; 15], row_bytes: [0; 16], rows: [0; 16] };
        for (tile, (rows, words)) in [sums, sums, sums, sums, left, left, right, right].into_iter().enumerate() {
            (config.rows[tile], config.row_bytes[tile]) = (rows as u8, 4 * words as u16);
        }
        config
    }
}

/// # Safety
/// The job must be valid with vectors of 16 lanes, and the tiles have its shape.
pub(super) unsafe fn multiply(tiles: &mut impl Tiles, Shape { height, step }: Shape, job: &Job) {
    let &Job { terms, rows, words, width, left_stride, .. } = job;
    let (down, across, pitch) = (rows.div_ceil(height), width / SIDE, 4 * width as isize);
    // The last tile overlaps the one before it rather than leave the rows. Both store the same sums for those they share.
    let top = |tile: usize| (tile * height).min(rows - height);

    let (mut ahead, bytes) = job.upcoming;
    let steps = down.div_ceil(2) * across.div_ceil(2) * (words / step);
    let prefetches = bytes.div_ceil(LINE_BYTES * steps.max(1)).min(MAX_PREFETCHES);

    for row in (0..down).step_by(2) {
        let [upper, lower] = [row, row + 1].map(|tile| job.left.wrapping_offset(top(tile) as isize * left_stride));
        for col in (0..across).step_by(2) {
            let (is_tall, is_wide) = (row + 1 < down, col + 1 < across);
            // SAFETY: each tile lies within the rows, the width and the words, which are whole steps.
            unsafe {
                tiles.zero::<0>();
                tiles.zero::<1>();
                tiles.zero::<2>();
                tiles.zero::<3>();
                for word in (0..words).step_by(step) {
                    let right = job.right.add(word * width + col * SIDE);
                    tiles.load::<4>(upper.add(4 * word), left_stride);
                    tiles.load::<6>(right.cast(), pitch);
                    tiles.add_product::<0, 4, 6>(terms);
                    if is_wide {
                        tiles.load::<7>(right.add(SIDE).cast(), pitch);
                        tiles.add_product::<1, 4, 7>(terms);
                    }
                    if is_tall {
                        tiles.load::<5>(lower.add(4 * word), left_stride);
                        tiles.add_product::<2, 5, 6>(terms);
                    }
                    if is_tall && is_wide {
                        tiles.add_product::<3, 5, 7>(terms);
                    }
                    for _ in 0..prefetches {
                        prefetch(ahead);
                        ahead = ahead.wrapping_add(LINE_BYTES);
                    }
                }
                let corner = |row: usize, col: usize| job.sums.add(top(row) * width + col * SIDE).cast();
                tiles.store::<0>(corner(row, col), pitch);
                if is_wide {
                    tiles.store::<1>(corner(row, col + 1), pitch);
                }
                if is_tall {
                    tiles.store::<2>(corner(row + 1, col), pitch);
                }
                if is_tall && is_wide {
                    tiles.store::<3>(corner(row + 1, col + 1), pitch);
                }
            }
        }
    }
}

/// Whether `multiply` gives the sums of plain arithmetic, on a job of each kind that uses every tile.
pub(super) fn is_right(multiply: impl Fn(&Job)) -> bool {
    const ROWS: usize = 35;
    const WORDS: usize = 20;
    const WIDTH: usize = 3 * SIDE;
    // Whole numbers from -128 to 127 are exact in `bf16`, and so are the sums of their products in `f32`.
    let byte = |index: usize| ((index as u32).wrapping_mul(0x9e37_79b1) >> 24) as u8;
    [Terms::UnsignedBytes, Terms::SignedBytes, Terms::Pairs].into_iter().all(|terms| {
        let per_word = if matches!(terms, Terms::Pairs) { 2 } else { 4 };
        let word = |index: usize| {
            let bytes = [0, 1, 2, 3].map(|term| byte(4 * index + term));
            let [low, high] = [0, 1].map(|term| f32::from(bytes[term] as i8).to_bits());
            if per_word == 2 { high | low >> 16 } else { u32::from_le_bytes(bytes) }
        };
        let operands: Vec<u32> = (0..(ROWS + WIDTH) * WORDS).map(word).collect();
        let mut sums = vec![0; ROWS * WIDTH];
        multiply(&Job {
            terms,
            rows: ROWS,
            words: WORDS,
            width: WIDTH,
            left: operands.as_ptr().cast(),
            left_stride: 4 * WORDS as isize,
            right: operands[ROWS * WORDS..].as_ptr(),
            sums: sums.as_mut_ptr(),
            upcoming: (std::ptr::null(), 0),
        });
        sums.iter().enumerate().all(|(index, &found)| {
            let (row, col, mut sum) = (index / WIDTH, index % WIDTH, 0);
            for (word, term) in (0..WORDS).flat_map(|word| (0..per_word).map(move |term| (word, term))) {
                let [a, b] = [row * WORDS + word, ROWS * WORDS + word * WIDTH + col].map(|at| byte(4 * at + term));
                let a = if matches!(terms, Terms::UnsignedBytes) { i32::from(a) } else { i32::from(a as i8) };
                sum += a * i32::from(b as i8);
            }
            if per_word == 2 { f32::from_bits(found) == sum as f32 } else { found as i32 == sum }
        })
    })
}
