//! Convolution of channels-last `f32` images. This file chooses how a layer is computed.

pub(crate) mod bands;
mod dense;
pub(crate) mod depthwise;
mod direct;
mod gradient;
pub(crate) mod planar;
mod raw;
mod transposed;
mod window;
pub(crate) mod winograd;

use tensor_core::Result;

pub(crate) use self::dense::Dense;
pub(crate) use self::direct::FEW_CHANNELS;
use self::direct::{Direct, Lines};
pub(crate) use self::gradient::weights_gradient;
pub(crate) use self::raw::RawFilter;
use self::raw::Taps;
use self::transposed::Transposed;
pub(crate) use self::window::{Axis, Windows};
use self::winograd::Winograd;
use crate::product::Sink;
use crate::runtime::{Machine, saved};

/// What is known, when filters are prepared, of how they will be used.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Usage {
    pub transposed: bool,
    /// Whether the filters serve many calls rather than one.
    pub keep: bool,
    /// Whether each result must be a sum of the very products that define it, which rules out Winograd's method.
    pub is_direct: bool,
    pub images: Option<usize>,
    /// The output's height (1 in one dimension) and width.
    pub size: Option<[usize; 2]>,
}

impl Usage {
    /// For kept filters that see an image a band of lines at a time. Bands are of any size, and take the direct method.
    pub const BANDS: Self = Self { transposed: false, keep: true, is_direct: true, images: None, size: None };
}

/// A layer's weights, prepared for the method that suits it.
#[allow(clippy::large_enum_variant)]
pub(crate) enum Filter {
    Direct(Direct),
    Winograd(Winograd),
    Transposed(Transposed),
}
saved!(enum Filter { 0: Direct(direct), 1: Winograd(winograd), 2: Transposed(transposed) });

impl Filter {
    /// # Safety
    /// The weights must be [valid](RawFilter).
    pub unsafe fn new(machine: &Machine, weights: &RawFilter, usage: Usage) -> Result<Self> {
        // SAFETY: each method reads the weights within their sizes.
        unsafe {
            if usage.transposed {
                Transposed::new(machine, weights, usage.keep).map(Self::Transposed)
            } else if let Some(method) = winograd::choose(machine, weights, usage) {
                Winograd::new(machine, weights, method, usage.keep).map(Self::Winograd)
            } else {
                Direct::new(machine, weights, usage.keep).map(Self::Direct)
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
    /// The windows must have the weights' taps, strides and dilations, and be [valid](Windows) for their input
    /// channels. Those must be contiguous unless the filter [takes any layout](Filter::takes_any_layout). The sink must
    /// be valid for a row of output channels for each pixel.
    pub unsafe fn convolve(&self, machine: &Machine, windows: &Windows, sink: &Sink) {
        // SAFETY: each method needs the same. The one run of lines is every pixel, in the sink's own order.
        unsafe {
            match self {
                Self::Direct(direct) => direct.convolve(
                    machine,
                    windows,
                    &Lines { len: windows.pixels(), step: 1, first_row: &|_| 0 },
                    sink,
                ),
                Self::Winograd(winograd) => winograd.convolve(machine, windows, None, sink),
                // Each phase alone would reach a planar output one element at a time.
                Self::Transposed(transposed) => sink.unstaged(machine, windows.pixels(), transposed.channels, |sink| {
                    transposed.convolve(machine, windows, sink)
                }),
            }
        }
    }
}
