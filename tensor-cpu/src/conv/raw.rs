//! A layer's weights before they are prepared.

use half::{bf16, f16};
use smallvec::SmallVec;
use tensor_core::op::Conv;

use crate::gemm::{Float, Unpacked};
use crate::layout::View;
use crate::simd::Strided;

/// A filter along one spatial axis.
#[derive(Clone, Copy)]
pub(crate) struct Taps {
    pub count: usize,
    /// The distance in memory between the weights of neighbouring taps.
    pub pitch: isize,
    pub stride: usize,
    pub dilation: usize,
}

/// A layer's weights as the caller holds them. Pitches count elements.
///
/// They are *valid* if each group, output, input and tap leads through the pitches to an element of `float`.
#[derive(Clone)]
pub(crate) struct RawFilter {
    pub ptr: *const u8,
    pub float: Float,
    pub groups: usize,
    /// Input channels in a group.
    pub inputs: usize,
    /// Output channels in a group.
    pub outputs: usize,
    pub group_pitch: isize,
    pub input_pitch: isize,
    pub output_pitch: isize,
    pub taps: SmallVec<[Taps; 3]>,
}

// SAFETY: the weights are only read.
unsafe impl Sync for RawFilter {}

impl RawFilter {
    /// The weights `w` of a convolution, or of its transpose. Their type must be one that [`Float::of`] accepts.
    pub fn new(conv: &Conv, w: View, transposed: bool) -> Self {
        // A convolution's weights are [outputs, inputs in a group, ..], and a transposed one's the other way round.
        let (input, output, per_group) = (usize::from(!transposed), usize::from(transposed), w.shape[0] / conv.groups);
        let taps = conv.axes.iter().enumerate().map(|(index, sweep)| Taps {
            count: w.shape[index + 2],
            pitch: w.strides[index + 2],
            stride: sweep.stride,
            dilation: sweep.dilation,
        });
        Self {
            ptr: w.ptr,
            float: Float::of(w.dtype),
            groups: conv.groups,
            inputs: [per_group, w.shape[1]][input],
            outputs: [per_group, w.shape[1]][output],
            group_pitch: per_group as isize * w.strides[0],
            input_pitch: w.strides[input],
            output_pitch: w.strides[output],
            taps: taps.collect(),
        }
    }

    pub(super) fn tap_count(&self) -> usize {
        self.taps.iter().map(|taps| taps.count).product()
    }

    pub(super) fn tap_offset(&self, mut tap: usize) -> isize {
        let mut offset = 0;
        for taps in self.taps.iter().rev() {
            (offset, tap) = (offset + (tap % taps.count) as isize * taps.pitch, tap / taps.count);
        }
        offset
    }

    /// # Safety
    /// The weights must be valid and have this group, output and input, and `tap_offset` must be that of one of their
    /// taps.
    pub(super) unsafe fn get(&self, group: usize, output: usize, input: usize, tap_offset: isize) -> f32 {
        let at = group as isize * self.group_pitch
            + output as isize * self.output_pitch
            + input as isize * self.input_pitch
            + tap_offset;
        // SAFETY: `at` is the offset of a weight, and each arm reads the weights' own type.
        unsafe {
            match self.float {
                Float::F32 => *self.ptr.cast::<f32>().offset(at),
                Float::F16 => (*self.ptr.cast::<f16>().offset(at)).to_f32(),
                Float::BF16 => (*self.ptr.cast::<bf16>().offset(at)).to_f32(),
            }
        }
    }

    /// Shows the weights to `read` as a matrix per group, with a segment per tap.
    pub(super) fn as_matrices<R>(&self, read: impl FnOnce(&Unpacked) -> R) -> R {
        read(&Unpacked {
            float: self.float,
            matrices: self.groups,
            segments: self.tap_count(),
            len: self.inputs,
            cols: self.outputs,
            first: Strided { ptr: self.ptr, row_stride: self.input_pitch, col_stride: self.output_pitch },
            offset: &|group, tap| group as isize * self.group_pitch + self.tap_offset(tap),
        })
    }
}
