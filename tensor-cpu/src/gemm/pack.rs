//! The packed form of a right operand.
//!
//! A packed matrix is a run of panels of [`Vector::PANEL`] columns, each stored row after row. The last panel may be
//! narrower, and is padded with zeros to whole vectors.

use std::ops::Range;

use half::{bf16, f16};

use crate::runtime::{Machine, Scratch, Shared, Weights};
use crate::simd::{Isa, Strided, Vector, copy_matrix, dispatch};

/// The element types that stay as they are when packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Float {
    F32,
    F16,
    BF16,
}

impl Float {
    pub fn bytes(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }
}

/// One packed matrix, borrowed.
#[derive(Clone, Copy)]
pub(crate) struct Panels {
    pub ptr: *const u8,
    pub float: Float,
    pub depth: usize,
}

impl Panels {
    #[inline(always)]
    pub fn of_f32(ptr: *const f32, depth: usize) -> Self {
        Self { ptr: ptr.cast(), float: Float::F32, depth }
    }

    /// Row `k` of the panel that starts at column `col` and is `width` wide with its padding.
    #[inline(always)]
    pub fn row(&self, col: usize, width: usize, k: usize) -> *const u8 {
        self.ptr.wrapping_add((col * self.depth + k * width) * self.float.bytes())
    }

    /// Copies `count` elements, whole vectors, from `from` in these panels, as `f32`.
    #[inline(always)]
    pub unsafe fn widen<V: Vector>(&self, from: *const u8, count: usize, to: *mut f32) {
        for at in (0..count).step_by(V::LANES) {
            // SAFETY: the caller vouches for `count` elements on each side.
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

/// Memory that outlives a call if it is for a constant, and is borrowed from the thread if not.
pub(crate) enum Storage {
    Kept(Weights),
    Borrowed(Scratch<u8>),
}

impl Storage {
    pub fn new(bytes: usize, keep: bool) -> Self {
        if keep { Self::Kept(Weights::new::<u8>(bytes)) } else { Self::Borrowed(Scratch::new(bytes)) }
    }

    #[inline]
    pub fn ptr<T>(&self) -> *mut T {
        match self {
            Self::Kept(weights) => weights.ptr(),
            Self::Borrowed(scratch) => scratch.ptr().cast(),
        }
    }
}

/// Matrices to pack, whose rows come in segments like those of [`Rows`](super::Rows).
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
    /// Packs columns `cols` of one segment as a panel `width` wide.
    ///
    /// # Safety
    /// The source must be valid there, and `to` must have room for `len * width` elements.
    pub unsafe fn pack_segment(
        &self,
        isa: Isa,
        matrix: usize,
        segment: usize,
        cols: Range<usize>,
        width: usize,
        to: *mut u8,
    ) {
        let Strided { ptr, row_stride, col_stride } = self.first;
        let ptr = ptr.wrapping_offset((self.offset)(matrix, segment) * self.float.bytes() as isize);
        // SAFETY: the caller's contract; elements move as bits of their own size.
        unsafe {
            if self.float == Float::F32 {
                let from = Strided { ptr: ptr.cast::<f32>(), row_stride, col_stride }.at(0, cols.start);
                dispatch!(isa, V => pack_panel::<V, f32>(from, self.len, cols.len(), width, to.cast()));
            } else {
                let from = Strided { ptr: ptr.cast::<u16>(), row_stride, col_stride }.at(0, cols.start);
                dispatch!(Isa::Portable, V => pack_panel::<V, u16>(from, self.len, cols.len(), width, to.cast()));
            }
        }
    }
}

/// Copies `rows` x `cols` elements into a panel `width` wide, and zeroes its padding.
///
/// # Safety
/// The source must be valid at that size, and `to` must have room for `rows * width` elements.
#[inline(always)]
pub(crate) unsafe fn pack_panel<V: Vector, T: Copy>(
    from: Strided<T>,
    rows: usize,
    cols: usize,
    width: usize,
    to: *mut T,
) {
    // SAFETY: the caller's contract; zero bits are a zero of each element type.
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
    matrix_bytes: usize,
}

/// Rows of a row-major source are packed this many at a time across a task's panels, so that it is read in order.
const ROWS_PER_PASS: usize = 16;
/// The bytes of packed panels that a task writes at most, unless one panel is larger: a huge page.
const TASK_BYTES: usize = 2 << 20;

impl Packed {
    /// Packs `source` in parallel, to `keep` or for the current call.
    ///
    /// # Safety
    /// The source must be valid at its stated size.
    pub unsafe fn new(machine: &Machine, source: &Unpacked, keep: bool) -> Self {
        let &Unpacked { float, matrices, segments, len, cols, .. } = source;
        let (isa, depth) = (machine.isa, segments * len);
        let (lanes, panel) = (isa.lanes(), isa.panel());
        let matrix_bytes = depth * cols.next_multiple_of(lanes) * float.bytes();
        let packed = Self { storage: Storage::new(matrices * matrix_bytes, keep), float, depth, matrix_bytes };

        let cycles = matrices * matrix_bytes / 4;
        let tasks = (matrix_bytes / TASK_BYTES).max(machine.threads_for(cycles).div_ceil(matrices.max(1)));
        let task_cols = cols.div_ceil(tasks).next_multiple_of(panel).max(panel);
        let tasks = cols.div_ceil(task_cols);
        let pass = if source.first.col_stride == 1 { ROWS_PER_PASS } else { len.max(1) };
        let shared = Shared::new(source);
        machine.parallel_for(matrices * tasks, cycles, &|task| {
            let (source, matrix, first_col) = (shared.get(), task / tasks, task % tasks * task_cols);
            for k in (0..len).step_by(pass) {
                let skipped = k as isize * source.first.row_stride * float.bytes() as isize;
                let first = Strided { ptr: source.first.ptr.wrapping_offset(skipped), ..source.first };
                let rows = Unpacked { len: pass.min(len - k), first, ..*source };
                for col in (first_col..cols.min(first_col + task_cols)).step_by(panel) {
                    let cols = col..cols.min(col + panel);
                    let width = cols.len().next_multiple_of(lanes);
                    for segment in 0..segments {
                        let to = packed.matrix(matrix).row(col, width, segment * len + k).cast_mut();
                        // SAFETY: each task fills its own panels.
                        unsafe { rows.pack_segment(isa, matrix, segment, cols.clone(), width, to) };
                    }
                }
            }
        });
        packed
    }

    #[inline]
    pub fn matrix(&self, index: usize) -> Panels {
        Panels {
            ptr: self.storage.ptr::<u8>().wrapping_add(index * self.matrix_bytes),
            float: self.float,
            depth: self.depth,
        }
    }
}
