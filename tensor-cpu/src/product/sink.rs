//! Where a product's results go, and what is done to them on the way.
//!
//! Results form a matrix with contiguous columns. The usual first steps of an epilogue are a [`Finish`], applied in
//! registers; whatever follows is called on each region of results while that is still in cache.

use std::ops::Range;
use std::ptr::null;

use crate::runtime::{Machine, Scratch};
use crate::simd::{Isa, LINE, Vector, dispatch};

/// The last step of a [`Finish`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Activation {
    None,
    /// Raises to the first bound, then lowers to the second. NaN stays NaN.
    Clamp(f32, f32),
    /// Multiplies negative values by this slope.
    Leaky(f32),
}

/// `activation(result * scale[col] + bias[col] + residual[row, col])`. A null pointer leaves its step out.
#[derive(Clone, Copy)]
pub(crate) struct Finish {
    pub scale: *const f32,
    pub bias: *const f32,
    pub residual: *const f32,
    pub residual_stride: isize,
    pub activation: Activation,
}

impl Finish {
    pub const NONE: Self =
        Self { scale: null(), bias: null(), residual: null(), residual_stride: 0, activation: Activation::None };
}

/// A matrix of results to write, with the [`Finish`] whose operands line up with it.
///
/// It is *valid* for some rows and columns if those results may be read and written, nothing else uses them meanwhile,
/// and each operand of the finish that is not null has an element for them.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub ptr: *mut f32,
    pub stride: usize,
    pub finish: Finish,
}

// SAFETY: tasks write disjoint parts of a target, and only read its operands.
unsafe impl Sync for Target {}

impl Target {
    #[inline(always)]
    pub fn plain(ptr: *mut f32, stride: usize) -> Self {
        Self { ptr, stride, finish: Finish::NONE }
    }

    /// The part that starts at this row and column.
    #[inline(always)]
    pub fn at(&self, row: usize, col: usize) -> Self {
        let shift = |ptr: *const f32, by: isize| if ptr.is_null() { ptr } else { ptr.wrapping_offset(by) };
        let finish = Finish {
            scale: shift(self.finish.scale, col as isize),
            bias: shift(self.finish.bias, col as isize),
            residual: shift(self.finish.residual, row as isize * self.finish.residual_stride + col as isize),
            ..self.finish
        };
        Self { ptr: self.ptr.wrapping_add(row * self.stride + col), stride: self.stride, finish }
    }

    /// Every `step`th row.
    #[inline(always)]
    pub fn step_by(mut self, step: usize) -> Self {
        self.stride *= step;
        self.finish.residual_stride *= step as isize;
        self
    }

    /// Finishes and stores a tile of `M` rows and `N` vectors, of which the last has `tail` lanes in use.
    ///
    /// # Safety
    /// The target must be valid for the tile's rows and its columns in use, placed at `row` and `col`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    pub unsafe fn store<V: Vector, const M: usize, const N: usize>(
        &self,
        row: usize,
        col: usize,
        tail: usize,
        mut tile: [[V; N]; M],
    ) {
        let Finish { scale, bias, residual, residual_stride, activation } = self.finish;
        let lanes = |j: usize| if j + 1 == N { tail } else { V::LANES };
        // SAFETY: only the tile's own rows and columns are touched.
        unsafe {
            if !scale.is_null() {
                for j in 0..N {
                    let scale = V::load_upto(scale.add(col + j * V::LANES), lanes(j));
                    for i in 0..M {
                        tile[i][j] = tile[i][j] * scale;
                    }
                }
            }
            if !bias.is_null() {
                for j in 0..N {
                    let bias = V::load_upto(bias.add(col + j * V::LANES), lanes(j));
                    for i in 0..M {
                        tile[i][j] = tile[i][j] + bias;
                    }
                }
            }
            if !residual.is_null() {
                for j in 0..N {
                    for i in 0..M {
                        let from = residual.offset((row + i) as isize * residual_stride).add(col + j * V::LANES);
                        tile[i][j] = tile[i][j] + V::load_upto(from, lanes(j));
                    }
                }
            }
            match activation {
                Activation::None => {}
                Activation::Clamp(low, high) => {
                    for i in 0..M {
                        for j in 0..N {
                            tile[i][j] = V::splat(high).min(V::splat(low).max(tile[i][j]));
                        }
                    }
                }
                Activation::Leaky(slope) => {
                    for i in 0..M {
                        for j in 0..N {
                            let x = tile[i][j];
                            tile[i][j] = V::select(x.lt(V::zero()), x * V::splat(slope), x);
                        }
                    }
                }
            }
            let to = self.ptr.add(row * self.stride + col);
            let mut last = [V::zero(); M];
            for i in 0..M {
                for j in 0..N - 1 {
                    tile[i][j].store(to.add(i * self.stride + j * V::LANES));
                }
                last[i] = tile[i][N - 1];
            }
            let to = to.add((N - 1) * V::LANES);
            if tail >= V::LANES {
                for i in 0..M {
                    tile[i][N - 1].store(to.add(i * self.stride));
                }
            } else {
                for i in 0..M {
                    last[i].store_first(to.add(i * self.stride), tail);
                }
            }
        }
    }

    /// Applies the finish to raw results that are already in place.
    ///
    /// # Safety
    /// The target must be valid for `rows` x `cols`, and hold a result in each.
    pub unsafe fn finish_in_place(&self, isa: Isa, rows: usize, cols: usize) {
        let Finish { scale, bias, residual, activation, .. } = self.finish;
        if [scale, bias, residual].iter().all(|operand| operand.is_null()) && activation == Activation::None {
            return;
        }
        dispatch!(isa, V => for row in 0..rows {
            for col in (0..cols).step_by(V::LANES) {
                // SAFETY: the access stops at `cols`.
                unsafe { self.store(row, col, cols - col, [[V::load_upto(self.at(row, col).ptr, cols - col)]]) }
            }
        })
    }
}

/// Some results: `rows` rows that are `step` apart, from `row` on.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    pub row: usize,
    pub rows: usize,
    pub step: usize,
    pub cols: Range<usize>,
}

/// What an epilogue does to a region after its [`Finish`], given the region's first result and the distance between its rows.
pub(crate) type Rest<'a> = &'a (dyn Fn(Region, *const f32, usize) + Sync);

/// All of a kernel's results, and the rest of its epilogue.
///
/// It is *valid* for some rows and columns if its [`Target`] is, or, if it is staged, the target's finish.
#[derive(Clone, Copy)]
pub(crate) struct Sink<'a> {
    pub target: Target,
    /// Whether the target has no memory, because the output is not a plain matrix of `f32`. Results then go to scratch
    /// memory, and `rest` takes them from there.
    pub is_staged: bool,
    pub rest: Option<Rest<'a>>,
}

impl Sink<'_> {
    pub fn plain(ptr: *mut f32, stride: usize) -> Self {
        Self { target: Target::plain(ptr, stride), is_staged: false, rest: None }
    }

    /// Calls `produce` with the sink that starts `rows` rows into this one.
    pub fn skipping(&self, rows: usize, produce: impl FnOnce(&Sink)) {
        let rest = |region: Region, first, stride| {
            self.rest
                .into_iter()
                .for_each(|rest| rest(Region { row: region.row + rows, ..region.clone() }, first, stride))
        };
        produce(&Sink { target: self.target.at(rows, 0), rest: self.rest.and(Some(&rest)), ..*self });
    }

    /// Has `produce` store a region to the target that starts there, and finishes it. Each result must be in one region.
    #[inline]
    pub fn fill(&self, region: Region, produce: impl FnOnce(&Target)) {
        let mut target = self.target.at(region.row, region.cols.start).step_by(region.step);
        // An odd number of cache lines, so that the results of a column fall in different sets.
        let stride = (region.cols.len().div_ceil(LINE) | 1) * LINE;
        let stride = if region.cols.len() > 4 * LINE { stride } else { region.cols.len() };
        let stage = Scratch::new(if self.is_staged { region.rows * stride } else { 0 });
        if self.is_staged {
            (target.ptr, target.stride) = (stage.ptr(), stride);
        }
        produce(&target);
        if let Some(rest) = self.rest {
            rest(region, target.ptr, target.stride);
        }
    }

    /// Calls `produce` with a sink for all `rows` x `cols` results that is not staged.
    pub fn unstaged(&self, machine: &Machine, rows: usize, cols: usize, produce: impl FnOnce(&Sink)) {
        let (true, Some(rest)) = (self.is_staged, self.rest) else { return produce(self) };
        let stage = Scratch::new(rows * cols);
        let target = Target { ptr: stage.ptr(), stride: cols, ..self.target };
        produce(&Sink { target, is_staged: false, rest: None });
        machine.parallel_ranges(rows, rows * cols / 2, &|rows| {
            let region = Region { row: rows.start, rows: rows.len(), step: 1, cols: 0..cols };
            rest(region, target.at(rows.start, 0).ptr, cols);
        });
    }

    /// Reports that `region` has been stored to the target of a sink that is not staged. Each result must be reported once.
    #[inline]
    pub fn stored(&self, region: Region) {
        if let Some(rest) = self.rest {
            let target = self.target.at(region.row, region.cols.start).step_by(region.step);
            rest(region, target.ptr, target.stride);
        }
    }
}
