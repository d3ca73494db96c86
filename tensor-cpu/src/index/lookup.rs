//! The walk that gather and scatter share: indices are checked and turned into offsets, a chunk at a time.

use std::ops::Range;

use tensor_core::{DType, Error, Result};

use crate::layout::{Space, Strides, View};
use crate::runtime::Scratch;
use crate::simd::{Isa, dispatch};

/// The most indices in a chunk: 8 KiB of offsets.
const CHUNK: usize = 1024;
/// The elements in a unit of work, roughly.
const UNIT: usize = 16 << 10;
/// With fewer picks than this in a row, the walk runs down the rows instead.
const FEW_PICKS: usize = 8;

// The operands of the spaces here.
const WALKED: usize = 0;
const INDEXED: usize = 1;
const INDICES: usize = 2;

/// A tensor that is *walked*, and for each of its elements the one that its index selects in an *indexed* tensor.
///
/// The elements form matrices of *picks*. A pick is a run of elements that share an index and are contiguous in both.
pub(super) struct Lookup<'a> {
    indices: View<'a>,
    axis: usize,
    /// The size and stride of the axis that the indices select along.
    size: usize,
    stride: isize,
    matrices: Space,
    rows: (usize, Strides),
    picks: (usize, Strides),
    /// The elements in a pick.
    pub run: usize,
    /// The rows and the picks in a unit of work.
    unit: [usize; 2],
}

/// Some picks of one row. Offsets count elements.
pub(super) struct Picks<'a> {
    /// Where the first lies in the walked tensor, and the step to the next.
    pub walked: isize,
    pub step: isize,
    /// Each lies at this plus its own offset in the indexed tensor.
    pub indexed: isize,
    pub offsets: &'a [isize],
    /// Whether the offsets differ from those of the last call.
    pub are_new: bool,
}

impl<'a> Lookup<'a> {
    /// `walked` must have elements.
    pub fn new(walked: View, indexed: View, indices: View<'a>, axis: usize) -> Self {
        let (mut matrices, rank) = (Space::new(3), walked.rank());
        for other in walked.order() {
            let fixed = if other == axis { 0 } else { indexed.stride(other, rank) };
            let strides = [walked.strides[other], fixed, indices.stride(other, rank)];
            matrices.push(walked.shape[other], |operand| strides[operand]);
        }
        let (mut picks, mut run) = (matrices.pop(), 1);
        if picks.1[..] == [1, 1, 0] {
            (run, picks) = (picks.0, matrices.pop());
        }
        let mut rows = matrices.pop();
        if picks.0 < FEW_PICKS.min(rows.0) {
            std::mem::swap(&mut rows, &mut picks);
        }
        let chunk = (UNIT / run).clamp(1, CHUNK).min(picks.0);
        let unit = [(UNIT / run / chunk).max(1), chunk];
        Self {
            indices,
            axis,
            size: indexed.shape[axis],
            stride: indexed.strides[axis],
            matrices,
            rows,
            picks,
            run,
            unit,
        }
    }

    pub fn units(&self) -> usize {
        self.matrices.len() * self.rows.0.div_ceil(self.unit[0]) * self.picks.0.div_ceil(self.unit[1])
    }

    /// Whether every row has the same indices.
    pub fn shares_indices(&self) -> bool {
        self.rows.0 > 1 && self.rows.1[INDICES] == 0
    }

    /// Calls `visit` with the picks of some units. Those that differ only along the indexed axis come in its order.
    ///
    /// # Safety
    /// The indices must be a valid view of `i64` or `i32`, and the lookup made from views that fit its op.
    pub unsafe fn visit(&self, isa: Isa, units: Range<usize>, visit: &mut dyn FnMut(Picks)) -> Result<()> {
        let ((rows, row_steps), (picks, steps), [height, width]) = (&self.rows, &self.picks, self.unit);
        let (down, across, memory) = (rows.div_ceil(height), picks.div_ceil(width), Scratch::filled(width, 0));
        let mut resolved = None;
        for unit in units {
            let (matrix, top, first) = (unit / across / down, unit / across % down * height, unit % across * width);
            let starts = [WALKED, INDEXED, INDICES]
                .map(|side| self.matrices.offset(matrix, side) + first as isize * steps[side]);
            // SAFETY: the scratch holds a chunk.
            let offsets = unsafe { std::slice::from_raw_parts_mut(memory.ptr(), width.min(picks - first)) };
            for row in top as isize..*rows.min(&(top + height)) as isize {
                let [walked, indexed, at] = [WALKED, INDEXED, INDICES].map(|side| starts[side] + row * row_steps[side]);
                let are_new = resolved.replace((at, first)) != Some((at, first));
                // SAFETY: these are the indices of this row's picks, read as their own type.
                unsafe {
                    match self.indices.dtype {
                        _ if !are_new => {}
                        DType::I64 => dispatch!(isa, V => self.resolve::<i64>(at, offsets))?,
                        _ => self.resolve::<i32>(at, offsets)?,
                    }
                }
                visit(Picks { walked, step: steps[WALKED], indexed, offsets, are_new });
            }
        }
        Ok(())
    }

    /// # Safety
    /// The indices must be of `I`, and have one for each offset from `at` on, along the picks.
    #[inline(always)]
    unsafe fn resolve<I: Copy + Into<i64>>(&self, at: isize, offsets: &mut [isize]) -> Result<()> {
        let (first, size, stride) = (self.indices.at(at).cast::<I>(), self.size as i64, self.stride);
        let (step, index_step) = (self.picks.1[INDEXED], self.picks.1[INDICES]);
        // SAFETY: the offset is that of one of those indices.
        let index = |offset: isize| unsafe { *first.offset(offset) }.into();
        // Its sign bit is set once any position has fallen outside the axis.
        let mut faults = 0;
        let mut position = |index: i64| {
            let position = index.wrapping_add(size & (index >> 63));
            faults |= position | (size - 1).wrapping_sub(position);
            position as isize
        };
        // The compiler uses vectors for contiguous indices, and for products of 32-bit numbers.
        if let (1, Ok(stride), Ok(_)) = (index_step, u32::try_from(stride), u32::try_from(size)) {
            let mut start = 0isize;
            for (pick, offset) in (0..).zip(offsets.iter_mut()) {
                *offset = start.wrapping_add((u64::from(position(index(pick)) as u32) * u64::from(stride)) as isize);
                start = start.wrapping_add(step);
            }
        } else {
            for (pick, offset) in (0..).zip(offsets.iter_mut()) {
                *offset = position(index(pick * index_step)).wrapping_mul(stride).wrapping_add(pick * step);
            }
        }
        if faults >= 0 {
            return Ok(());
        }
        let mut all = (0..offsets.len() as isize).map(|pick| index(pick * index_step));
        let index = all.find(|index| !(-size..size).contains(index)).unwrap_or_default();
        Err(Error::Index(format!("index {index} is out of range for axis {} of size {size}", self.axis)))
    }
}
