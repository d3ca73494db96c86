//! Convolution and pooling of channels-last `f32` images. This file chooses how a layer is computed.

mod depthwise;
mod direct;
mod pool;
mod transposed;
mod window;
mod winograd;

use half::{bf16, f16};
use smallvec::SmallVec;

pub(crate) use self::direct::FEW_CHANNELS;
use self::direct::{Direct, Lines};
pub(crate) use self::pool::{max_pool_bytes, pool};
use self::transposed::Transposed;
pub(crate) use self::window::{Axis, Windows};
use self::winograd::Winograd;
use crate::gemm::{Float, Sink, Unpacked};
use crate::runtime::Machine;
use crate::simd::{Isa, Strided};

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
#[derive(Clone)]
pub(crate) struct Weights {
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
unsafe impl Sync for Weights {}

impl Weights {
    /// Whether these would become a [`Filter::Winograd`]. Only their sizes are read.
    pub fn suit_winograd(&self, isa: Isa, usage: Usage) -> bool {
        winograd::choose(isa, self, usage).is_some()
    }

    fn tap_count(&self) -> usize {
        self.taps.iter().map(|taps| taps.count).product()
    }

    fn tap_offset(&self, mut tap: usize) -> isize {
        let mut offset = 0;
        for taps in self.taps.iter().rev() {
            (offset, tap) = (offset + (tap % taps.count) as isize * taps.pitch, tap / taps.count);
        }
        offset
    }

    unsafe fn get(&self, group: usize, output: usize, input: usize, tap_offset: isize) -> f32 {
        let at = group as isize * self.group_pitch
            + output as isize * self.output_pitch
            + input as isize * self.input_pitch
            + tap_offset;
        // SAFETY: the caller's indices are in range.
        unsafe {
            match self.float {
                Float::F32 => *self.ptr.cast::<f32>().offset(at),
                Float::F16 => (*self.ptr.cast::<f16>().offset(at)).to_f32(),
                Float::BF16 => (*self.ptr.cast::<bf16>().offset(at)).to_f32(),
            }
        }
    }

    /// Shows the weights to `read` as a matrix per group, with a segment per tap.
    fn as_matrices<R>(&self, read: impl FnOnce(&Unpacked) -> R) -> R {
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

/// What is known, when filters are prepared, of how they will be used.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Usage {
    pub transposed: bool,
    /// Whether the filters serve many calls rather than one.
    pub keep: bool,
    pub images: Option<usize>,
    /// The output's height (1 in one dimension) and width.
    pub size: Option<[usize; 2]>,
}

/// A layer's weights, prepared for the method that suits it.
#[allow(clippy::large_enum_variant)]
pub(crate) enum Filter {
    Direct(Direct),
    Winograd(Winograd),
    Transposed(Transposed),
}

impl Filter {
    /// # Safety
    /// The weights must be valid.
    pub unsafe fn new(machine: &Machine, weights: &Weights, usage: Usage) -> Self {
        // SAFETY: the caller's contract.
        unsafe {
            if usage.transposed {
                Self::Transposed(Transposed::new(machine, weights, usage.keep))
            } else if let Some(method) = winograd::choose(machine.isa, weights, usage) {
                Self::Winograd(Winograd::new(machine, weights, method, usage.keep))
            } else {
                Self::Direct(Direct::new(machine, weights, usage.keep))
            }
        }
    }

    /// Whether the images need not be channels-last.
    pub fn takes_any_layout(&self, windows: &Windows) -> bool {
        matches!(self, Self::Direct(direct) if direct.takes_any_layout(windows.last()))
    }

    /// Computes a row of the sink for each output pixel, of which there must be some.
    ///
    /// # Safety
    /// The windows must be those of the weights, over valid images with their channels. The sink must be valid.
    pub unsafe fn convolve(&self, machine: &Machine, windows: &Windows, sink: &Sink) {
        // SAFETY: the caller's contract.
        unsafe {
            match self {
                Self::Direct(direct) => direct.convolve(
                    machine,
                    windows,
                    &Lines { len: windows.pixels(), step: 1, first_row: &|_| 0 },
                    sink,
                ),
                Self::Winograd(winograd) => winograd.convolve(machine, windows, None, sink),
                Self::Transposed(transposed) => transposed.convolve(machine, windows, sink),
            }
        }
    }
}
