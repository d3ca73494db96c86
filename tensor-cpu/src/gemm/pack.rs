//! The packed form of a right operand.
//!
//! A packed matrix is a run of panels of [`Vector::PANEL`] columns, each stored row after row. The last panel may be
//! narrower, and is padded with zeros to whole vectors.

use std::ops::Range;

use half::{bf16, f16};
use tensor_core::{DType, Result};

use crate::runtime::{Machine, Scratch, Shared, Storage, saved};
use crate::simd::{Isa, Strided, Vector, copy_matrix, dispatch};

/// Rows that are read side by side: as many streams as the prefetchers follow.
pub(super) const STREAMS: usize = 8;

/// The element types that stay as they are when packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Float {
    F32,
    F16,
    BF16,
}
saved!(enum Float { 0: F32, 1: F16, 2: BF16 });

impl Float {
    /// The packed form of a type that [`is_float`](crate::layout::is_float).
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::F16 => Self::F16,
            DType::BF16 => Self::BF16,
            _ => Self::F32,
        }
    }

    pub fn bytes(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }
}

/// One packed matrix, borrowed.
///
/// It is *valid* at `depth` x `cols` if it has that depth, and points to the panels of so many columns of `float`,
/// packed for the instruction set that reads them.
#[derive(Clone, Copy)]
pub(crate) struct Panels {
    pub ptr: *const u8,
    pub float: Float,
    pub depth: usize,
    /// Whether its elements are [pairs](super::paired), which `depth` then counts, in the place of `f32`s.
    pub is_paired: bool,
    /// Where to stop prefetching. Asking for memory that is not mapped costs a walk of the page tables each time.
    pub end: *const u8,
}

impl Panels {
    /// Panels that are in cache already.
    #[inline(always)]
    pub fn of_f32(ptr: *const f32, depth: usize) -> Self {
        Self { ptr: ptr.cast(), float: Float::F32, depth, is_paired: false, end: ptr.cast() }
    }

    /// Row `k` of the panel that starts at column `col` and is `width` wide with its padding.
    #[inline(always)]
    pub fn row(&self, col: usize, width: usize, k: usize) -> *const u8 {
        self.ptr.wrapping_add((col * self.depth + k * width) * self.float.bytes())
    }

    /// The panels from the one that starts at column `col`.
    #[inline(always)]
    pub fn starting_at(self, col: usize) -> Self {
        Self { ptr: self.row(col, 0, 0), ..self }
    }

    /// What a pass over `rows` of `cols` wants after the panel that ends at column `end`, as [`Strip`](super::Strip) takes it.
    #[inline(always)]
    pub fn upcoming(
        &self,
        panel: usize,
        cols: &Range<usize>,
        end: usize,
        rows: Range<usize>,
        is_last_pass: bool,
    ) -> (*const f32, usize) {
        let next = match (end < cols.end, is_last_pass) {
            (true, _) => self.row(end, panel, rows.start),
            (false, false) => self.row(cols.start, panel, rows.end),
            (false, true) => self.row(end, panel, 0),
        };
        let bytes = (rows.len() * panel * self.float.bytes()).min(self.end.addr().saturating_sub(next.addr()));
        (if bytes == 0 { self.ptr } else { next }.cast(), bytes / size_of::<f32>())
    }

    /// Copies `count` elements from `from` in these panels, as `f32`.
    ///
    /// # Safety
    /// `count` must be a multiple of `V::LANES`. `from` must have that many elements of `self.float`, and `to` room for
    /// them.
    #[inline(always)]
    pub unsafe fn widen<V: Vector>(&self, from: *const u8, count: usize, to: *mut f32) {
        for at in (0..count).step_by(V::LANES) {
            // SAFETY: `count` is whole vectors, so this one ends within it. Each arm reads the panels' own type.
            unsafe {
                match self.float {
                    Float::F32 => V::load(from.cast::<f32>().add(at)),
                    Float::F16 => V::load_f16(from.cast::<f16>().add(at)),
                    Float::BF16 => V::load_bf16(from.cast::<bf16>().add(at)),
                }
                .store(to.add(at))
            }
        }
    }
}

/// Matrices to pack, whose rows come in segments like those of [`Rows`](super::Rows).
///
/// They are *valid* if each segment of each matrix is a [`Strided`] matrix of `float` that is valid at `len` x `cols`.
pub(crate) struct Unpacked<'a> {
    pub float: Float,
    pub matrices: usize,
    pub segments: usize,
    /// The rows in a segment.
    pub len: usize,
    pub cols: usize,
    /// The first segment of the first matrix. Its strides count elements of `float`.
    pub first: Strided<u8>,
    /// How many elements after `first` a given matrix's given segment starts.
    pub offset: &'a (dyn Fn(usize, usize) -> isize + Sync),
}

impl Unpacked<'_> {
    /// The start of a matrix and the distance between its rows, if those are plain runs of `f32`.
    pub(super) fn f32_rows(&self, matrix: usize) -> Option<(*const f32, usize)> {
        let is_plain = self.float == Float::F32 && self.segments == 1 && self.first.col_stride == 1;
        let pitch = usize::try_from(self.first.row_stride).ok().filter(|_| is_plain)?;
        Some((self.first.ptr.cast::<f32>().wrapping_offset((self.offset)(matrix, 0)), pitch))
    }

    /// Packs at most a panel of `cols`, as `f32` whatever their type.
    ///
    /// # Safety
    /// `self` must be valid and have this matrix and these columns. `to` must have room for their panel.
    pub(super) unsafe fn pack_as_f32(&self, isa: Isa, matrix: usize, cols: Range<usize>, to: *mut f32) {
        let depth = self.segments * self.len;
        let count = depth * cols.len().next_multiple_of(isa.lanes());
        let halves = (self.float != Float::F32).then(|| Scratch::<u16>::new(count));
        let own = halves.as_ref().map_or(to.cast(), |halves| halves.ptr().cast());
        // SAFETY: both buffers hold the panel, whose elements are whole vectors.
        unsafe {
            for segment in 0..self.segments {
                self.pack_segment(isa, [matrix, segment], cols.clone(), own, depth, segment * self.len);
            }
            if halves.is_some() {
                let panels = Panels { float: self.float, ..Panels::of_f32(own.cast(), depth) };
                dispatch!(isa, V => panels.widen::<V>(own, count, to));
            }
        }
    }

    /// Packs columns `cols` of one segment as rows `k..` of the panels at `to`, which have `depth` rows.
    ///
    /// # Safety
    /// `self` must be valid and have this matrix, segment and columns. `to` must have room for the panels of those
    /// columns, and `k + self.len` be at most `depth`.
    unsafe fn pack_segment(
        &self,
        isa: Isa,
        [matrix, segment]: [usize; 2],
        cols: Range<usize>,
        to: *mut u8,
        depth: usize,
        k: usize,
    ) {
        let Strided { ptr, row_stride, col_stride } = self.first;
        let ptr = ptr.wrapping_offset((self.offset)(matrix, segment) * self.float.bytes() as isize);
        // SAFETY: the segment is valid at `len` rows and these columns. Elements move as bits of their own size.
        unsafe {
            if self.float == Float::F32 {
                let from = Strided { ptr: ptr.cast::<f32>(), row_stride, col_stride }.at(0, cols.start);
                dispatch!(isa, V => pack_panels::<V, f32>(from, self.len, cols.len(), to.cast(), depth, k));
            } else {
                let from = Strided { ptr: ptr.cast::<u16>(), row_stride, col_stride }.at(0, cols.start);
                dispatch!(isa, V => pack_panels::<V, u16>(from, self.len, cols.len(), to.cast(), depth, k));
            }
        }
    }
}

/// Copies `rows` x `cols` elements to rows `k..` of the panels at `to`, which have `depth` rows.
///
/// # Safety
/// `from` must be valid at that size, `to` have room for the panels of `cols` columns, and `k + rows` be at most
/// `depth`.
#[inline(always)]
pub(super) unsafe fn pack_panels<V: Vector, T: Copy>(
    from: Strided<T>,
    rows: usize,
    cols: usize,
    to: *mut T,
    depth: usize,
    k: usize,
) {
    let whole = if from.col_stride == 1 { cols / V::PANEL * V::PANEL } else { 0 };
    // SAFETY: reads stay within `rows` x `cols`. The panel of column `col` starts at `col * depth`, and has these rows.
    unsafe {
        for first in (0..if whole > 0 { rows } else { 0 }).step_by(STREAMS) {
            for col in (0..whole).step_by(V::PANEL) {
                for row in first..rows.min(first + STREAMS) {
                    let from = from.at(row, 0).ptr.add(col);
                    to.add(col * depth + (k + row) * V::PANEL).copy_from_nonoverlapping(from, V::PANEL);
                }
            }
        }
        for col in (whole..cols).step_by(V::PANEL) {
            let count = V::PANEL.min(cols - col);
            let width = count.next_multiple_of(V::LANES);
            pack_panel::<V, T>(from.at(0, col), rows, count, width, to.add(col * depth + k * width));
        }
    }
}

/// Copies `rows` x `cols` elements into a panel `width` wide, and zeroes its padding.
///
/// # Safety
/// `from` must be valid at that size, `cols` be at most `width`, and `to` have room for `rows * width` elements.
#[inline(always)]
pub(crate) unsafe fn pack_panel<V: Vector, T: Copy>(
    from: Strided<T>,
    rows: usize,
    cols: usize,
    width: usize,
    to: *mut T,
) {
    // SAFETY: both steps write within the `rows * width` elements. Zero bits are a zero of each element type.
    unsafe {
        if cols < width {
            to.write_bytes(0, rows * width);
        }
        copy_matrix::<V, T>(from, rows, cols, to, width as isize);
    }
}

/// Some packed matrices of one size.
pub(crate) struct Packed {
    storage: Storage,
    float: Float,
    depth: usize,
    is_paired: bool,
    matrices: usize,
    matrix_bytes: usize,
}
saved!(struct Packed { storage, float, depth, is_paired, matrices, matrix_bytes });

/// The bytes of packed panels that a task writes at most, unless one panel is larger: a huge page.
const TASK_BYTES: usize = 2 << 20;
/// The bytes that a core packs in a cycle, roughly: one `f32`.
const BYTES_PER_CYCLE: usize = 4;

impl Packed {
    /// Packs `source` in parallel, to `keep` or for the current call.
    ///
    /// # Safety
    /// The source must be [valid](Unpacked).
    pub unsafe fn new(machine: &Machine, source: &Unpacked, keep: bool) -> Result<Self> {
        let &Unpacked { float, matrices, segments, len, cols, .. } = source;
        let (isa, depth) = (machine.isa, segments * len);
        let (packed, source) = (Self::empty(machine, float, [matrices, depth, cols], keep)?, Shared::new(source));
        packed.fill(machine, cols, &|matrix, cols| {
            // Taps lie side by side in a filter, so all of a panel's segments are packed while its source is in cache.
            let step = if segments > 1 { isa.panel() } else { cols.len() };
            for col in cols.clone().step_by(step) {
                let (own, to) = (col..cols.end.min(col + step), packed.matrix(matrix).row(col, 0, 0).cast_mut());
                for segment in 0..segments {
                    // SAFETY: each task fills its own panels.
                    unsafe { source.get().pack_segment(isa, [matrix, segment], own.clone(), to, depth, segment * len) };
                }
            }
        });
        Ok(packed)
    }

    /// Room for so many matrices, rows and columns, to `keep` or for the current call.
    pub(super) fn empty(
        machine: &Machine,
        float: Float,
        [matrices, depth, cols]: [usize; 3],
        keep: bool,
    ) -> Result<Self> {
        let matrix_bytes = depth.saturating_mul(cols.next_multiple_of(machine.isa.lanes()) * float.bytes());
        let storage = Storage::new::<u8>(machine, matrices.saturating_mul(matrix_bytes), keep)?;
        Ok(Self { storage, float, depth, is_paired: false, matrices, matrix_bytes })
    }

    /// The same room, for [pairs](Panels::is_paired).
    pub(super) fn paired(self) -> Self {
        Self { is_paired: true, ..self }
    }

    /// Shares out the packing of all `cols`: `pack` gets a matrix, and some of its columns that start at a panel.
    pub(super) fn fill(&self, machine: &Machine, cols: usize, pack: &(dyn Fn(usize, Range<usize>) + Sync)) {
        let (&Self { matrices, matrix_bytes, .. }, panel) = (self, machine.isa.panel());
        let cycles = matrices * matrix_bytes / BYTES_PER_CYCLE;
        let tasks = (matrix_bytes / TASK_BYTES).max(machine.threads_for(cycles).div_ceil(matrices.max(1)));
        let task_cols = cols.div_ceil(tasks).next_multiple_of(panel).max(panel);
        let tasks = cols.div_ceil(task_cols);
        machine.parallel_for(matrices * tasks, cycles, &|task| {
            let first = task % tasks * task_cols;
            pack(task / tasks, first..cols.min(first + task_cols));
        });
    }

    #[inline]
    pub fn matrix(&self, index: usize) -> Panels {
        Panels {
            ptr: self.storage.ptr::<u8>().wrapping_add(index * self.matrix_bytes),
            float: self.float,
            depth: self.depth,
            is_paired: self.is_paired,
            end: self.storage.ptr::<u8>().wrapping_add(self.matrices * self.matrix_bytes),
        }
    }
}
