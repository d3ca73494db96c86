//! The register-tiled kernel: some rows of the left operand times one packed panel of the right.
//!
//! The left operand is never packed. It is a table of row pointers, one set per *segment* of the inner dimension, so
//! the same kernel multiplies matrices (one segment) and convolves (a segment per filter tap).

use super::pack_panel;
use crate::product::Target;
use crate::runtime::Scratch;
use crate::simd::{Arithmetic, LINE, Singles, Strided, Vector, prefetch, prefetch_near};

/// Rows in a register tile. With 2 vectors a row it fills 16 registers, and with 4 it fills 32. In WebAssembly, V8
/// loads all of a step's factors first and keeps registers for itself: with 5 rows it spills sums, at half the speed.
pub(crate) const TILE_ROWS: usize = if cfg!(target_arch = "wasm32") { 4 } else { 6 };
/// Steps of the inner dimension per loop iteration and prefetch.
const UNROLL: usize = 4;

/// Rows of a left operand.
///
/// They are *valid* if the table has an entry for each segment of each row, and each segment has `len` elements that
/// nothing writes meanwhile.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    /// Segment `s` of row `r` starts `offset` elements after `table[s * table_stride + r]`.
    pub table: *const *const f32,
    pub table_stride: usize,
    pub offset: usize,
    pub count: usize,
    pub segments: usize,
    /// The elements in a segment.
    pub len: usize,
    /// The entry of the table, if any, that stands for a convolution's padding. A tile skips a segment that is all padding.
    pub zeros: *const f32,
}

impl Rows {
    /// `count` rows, from a table that holds just those.
    #[inline(always)]
    pub fn new(table: *const *const f32, count: usize, segments: usize, len: usize) -> Self {
        Self { table, table_stride: count, offset: 0, count, segments, len, zeros: std::ptr::null() }
    }

    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.segments * self.len
    }
}

/// `target = rows * panel`, or `+=` if it `accumulates`.
///
/// Every result is one chain of multiply-adds in the order of the inner dimension, so neither the tiling nor a split
/// into accumulating steps changes a bit of it.
///
/// A strip is *valid* if its [`Rows`] are, `panel` and `cols` are as described, and its [`Target`] is valid for
/// `rows.count` x `cols`. If it accumulates, the target must hold sums there already.
pub(crate) struct Strip {
    pub rows: Rows,
    /// `rows.depth()` rows of `cols` elements, each padded to whole vectors.
    pub panel: *const f32,
    /// At most [`Vector::PANEL`].
    pub cols: usize,
    pub target: Target,
    pub accumulates: bool,
    /// Elements that will be wanted soon, usually the next panel, to be fetched meanwhile. Any addresses will do.
    pub upcoming: (*const f32, usize),
}

impl Strip {
    /// # Safety
    /// The strip must be valid for `V`.
    #[inline(always)]
    pub unsafe fn run<V: Vector>(&self) {
        // SAFETY: the strip is valid.
        unsafe { self.run_with::<V, Singles>() }
    }

    /// As [`Strip::run`], for operands whose elements are what `A` multiplies.
    ///
    /// # Safety
    /// The strip must be valid for `V`.
    #[inline(always)]
    pub unsafe fn run_with<V: Vector, A: Arithmetic<V>>(&self) {
        // SAFETY: `run_whole` gets only whole vectors, and `run_ragged` takes any width.
        unsafe { if self.cols.is_multiple_of(V::LANES) { self.run_whole::<V, A>() } else { self.run_ragged::<V, A>() } }
    }

    /// Goes through a padded buffer, which keeps partial vectors out of the tiles.
    ///
    /// # Safety
    /// The strip must be valid for `V`.
    #[inline(always)]
    unsafe fn run_ragged<V: Vector, A: Arithmetic<V>>(&self) {
        A::enabled(
            #[inline(always)]
            || {
                let (count, width) = (self.rows.count, self.cols.next_multiple_of(V::LANES));
                let buffer = Scratch::<f32>::new(count * width);
                // SAFETY: the buffer holds the padded results, and only `cols` columns of the target are touched.
                unsafe {
                    if self.accumulates {
                        let sums =
                            Strided { ptr: self.target.ptr, row_stride: self.target.stride as isize, col_stride: 1 };
                        pack_panel::<V, f32>(sums, count, self.cols, width, buffer.ptr());
                    }
                    Self { cols: width, target: Target::plain(buffer.ptr(), width), ..*self }.run_whole::<V, A>();
                    for row in 0..count {
                        for col in (0..width).step_by(V::LANES) {
                            self.target.store(
                                row,
                                col,
                                self.cols - col,
                                [[V::load(buffer.ptr().add(row * width + col))]],
                            );
                        }
                    }
                }
            },
        )
    }

    /// # Safety
    /// The strip must be valid for `V`, and `cols` be whole vectors.
    #[inline(always)]
    unsafe fn run_whole<V: Vector, A: Arithmetic<V>>(&self) {
        // SAFETY: the width chosen is the panel's.
        unsafe {
            match self.cols / V::LANES {
                1 => self.run_width::<V, A, 1>(),
                2 => self.run_width::<V, A, 2>(),
                3 if const { V::PANEL_VECTORS > 2 } => self.run_width::<V, A, 3>(),
                4 if const { V::PANEL_VECTORS > 2 } => self.run_width::<V, A, 4>(),
                _ => {}
            }
        }
    }

    /// Covers the rows with the fewest tiles, of heights as even as can be, so that each keeps the multipliers busy.
    ///
    /// # Safety
    /// The strip must be valid for `V`, and `cols` be `N` vectors.
    #[inline(never)]
    unsafe fn run_width<V: Vector, A: Arithmetic<V>, const N: usize>(&self) {
        let count = self.rows.count;
        let tiles = count.div_ceil(TILE_ROWS);
        let iterations = tiles * self.rows.segments * (self.rows.len / UNROLL);
        let step = (size_of::<f32>() * self.upcoming.1).div_ceil((iterations * prefetches::<V, N>()).max(1));
        let mut ahead = Lookahead { next: self.upcoming.0.cast(), step: step.min(size_of::<f32>() * LINE) };
        let Some(low) = count.checked_div(tiles) else { return };
        let (mut row, taller) = (0, count - low * tiles);
        for (height, repeats) in [(low + 1, taller), (low, tiles - taller)] {
            let ahead = &mut ahead;
            // SAFETY: the tiles end within `count` rows.
            unsafe {
                match height {
                    _ if repeats == 0 => {}
                    1 => self.tiles::<V, A, 1, N>(row, repeats, ahead),
                    2 => self.tiles::<V, A, 2, N>(row, repeats, ahead),
                    3 => self.tiles::<V, A, 3, N>(row, repeats, ahead),
                    4 => self.tiles::<V, A, 4, N>(row, repeats, ahead),
                    5 if const { TILE_ROWS > 5 } => self.tiles::<V, A, 5, N>(row, repeats, ahead),
                    _ => self.tiles::<V, A, TILE_ROWS, N>(row, repeats, ahead),
                }
            }
            row += height * repeats;
        }
    }

    /// Computes `repeats` tiles of `M` rows, from row `first` on.
    ///
    /// # Safety
    /// As for [`Strip::run_width`], and the strip must have all those rows.
    #[inline(always)]
    unsafe fn tiles<V: Vector, A: Arithmetic<V>, const M: usize, const N: usize>(
        &self,
        first: usize,
        repeats: usize,
        ahead: &mut Lookahead,
    ) {
        A::enabled(
            #[inline(always)]
            || {
                let mut local = *ahead;
                for index in 0..repeats {
                    // SAFETY: this is one of the `repeats` tiles, so the strip has its rows.
                    unsafe { self.tile::<V, A, M, N>(first + index * M, &mut local) }
                }
                *ahead = local;
            },
        )
    }

    /// # Safety
    /// As for [`Strip::run_width`], and the strip must have `M` rows from `row` on.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn tile<V: Vector, A: Arithmetic<V>, const M: usize, const N: usize>(
        &self,
        row: usize,
        ahead: &mut Lookahead,
    ) {
        let Self { rows, target, .. } = self;
        let mut sums = [[V::zero(); N]; M];
        // SAFETY: `k` stays within each segment of the `M` rows, and `right` moves one row of the panel with it. Only
        // `M` rows of `N` vectors of the target are touched.
        unsafe {
            if self.accumulates {
                for i in 0..M {
                    for j in 0..N {
                        sums[i][j] = V::load(target.ptr.add((row + i) * target.stride + j * V::LANES));
                    }
                }
            }
            // The tile's results and residuals lie in separate lines, which no hardware prefetcher foresees.
            let here = target.at(row, 0);
            for col in (0..N * V::LANES).step_by(LINE) {
                (0..M).for_each(|i| prefetch_near(here.ptr.add(i * here.stride + col)));
                if !here.finish.residual.is_null() {
                    (0..M as isize).for_each(|i| {
                        prefetch_near(here.finish.residual.offset(i * here.finish.residual_stride).add(col))
                    });
                }
            }
            let mut right = self.panel;
            let mut table = rows.table.add(row);
            for _ in 0..rows.segments {
                let left = *table.cast::<[*const f32; M]>();
                table = table.wrapping_add(rows.table_stride);
                if left[0] == rows.zeros && left == [rows.zeros; M] {
                    right = right.add(rows.len * N * V::LANES);
                    continue;
                }
                let (mut k, end) = (rows.offset, rows.offset + rows.len);
                // V8 reorders an unrolled body and spills its sums, which cost a quarter of the speed in Chromium.
                let unrolled_end = if cfg!(target_arch = "wasm32") { k } else { end - rows.len % UNROLL };
                while k != unrolled_end {
                    for _ in 0..prefetches::<V, N>() {
                        prefetch(ahead.next);
                        ahead.next = ahead.next.wrapping_add(ahead.step);
                    }
                    step::<V, A, M, N>(&mut sums, &left, k, right);
                    step::<V, A, M, N>(&mut sums, &left, k + 1, right.add(N * V::LANES));
                    step::<V, A, M, N>(&mut sums, &left, k + 2, right.add(2 * N * V::LANES));
                    step::<V, A, M, N>(&mut sums, &left, k + 3, right.add(3 * N * V::LANES));
                    (k, right) = (k + UNROLL, right.add(UNROLL * N * V::LANES));
                }
                while k != end {
                    step::<V, A, M, N>(&mut sums, &left, k, right);
                    (k, right) = (k + 1, right.add(N * V::LANES));
                }
            }
            target.store(row, 0, V::LANES, sums);
        }
    }
}

/// The prefetches in each unrolled iteration: enough for four tiles to cover a panel.
const fn prefetches<V: Vector, const N: usize>() -> usize {
    (N * V::LANES).div_ceil(LINE)
}

/// A walk through the upcoming elements, paced to end with the strip.
#[derive(Clone, Copy)]
struct Lookahead {
    next: *const u8,
    step: usize,
}

/// Adds the outer product of column `k` of the left rows and one row of the panel.
///
/// # Safety
/// Each of `left` must have an element `k`, and `right` must have `N` vectors.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn step<V: Vector, A: Arithmetic<V>, const M: usize, const N: usize>(
    sums: &mut [[V; N]; M],
    left: &[*const f32; M],
    k: usize,
    right: *const f32,
) {
    // SAFETY: the loads are of those `N` vectors and those `M` elements.
    unsafe {
        let mut row = [V::zero(); N];
        for j in 0..N {
            row[j] = V::load(right.add(j * V::LANES));
        }
        for i in 0..M {
            let factor = V::splat(*left[i].add(k));
            for j in 0..N {
                sums[i][j] = A::add_product(sums[i][j], factor, row[j]);
            }
        }
    }
}
