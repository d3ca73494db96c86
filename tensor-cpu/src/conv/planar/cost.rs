//! Whether the planar method beats the direct one, by a rough count of the time for each output pixel.
//!
//! The unit is a vector's multiply-add. The other costs are set against that from timings on Zen.

use tensor_core::op::Conv;

use crate::conv::FEW_CHANNELS;
use crate::gemm::THIN;

/// Moving one element, to a like layout and to the other one.
const COPY: f64 = 0.3;
const TRANSPOSITION: f64 = 0.7;
/// Finding where one tap of one pixel lies, which the direct method does for each group.
const POINTER: f64 = 2.5;
/// Finishing and storing a vector of results.
const STORE: f64 = 4.0;
/// A longer stride or dilation would leave the planes mostly unread.
const MAX_SPACING: usize = 16;

/// The sizes of a layer that the choice rests on.
pub(crate) struct Shape {
    groups: usize,
    /// The channels of a group.
    inputs: usize,
    outputs: usize,
    taps: usize,
    /// The input pixels for each output pixel.
    spacing: usize,
    is_sparse: bool,
}

impl Shape {
    pub fn new(conv: &Conv, weights: &[usize]) -> Self {
        Self {
            groups: conv.groups,
            inputs: weights[1],
            outputs: weights[0] / conv.groups,
            taps: weights[2..].iter().product(),
            spacing: conv.axes.iter().fold(1, |spacing, sweep| sweep.stride.saturating_mul(spacing)),
            is_sparse: conv.axes.iter().any(|sweep| sweep.stride.max(sweep.dilation) > MAX_SPACING),
        }
    }

    /// Whether the layer is worth keeping a second form of its weights for.
    pub fn may_pay(&self) -> bool {
        let has_work = self.inputs > 0 && self.outputs > 0 && self.taps > 0;
        has_work && !self.is_sparse && (self.outputs <= 2 * FEW_CHANNELS || self.inputs < FEW_CHANNELS)
    }

    /// Whether planar images of a usual size are better left so than made channels-last.
    pub fn keeps_planes(&self) -> bool {
        self.is_quicker(8, 64, [false, self.groups * self.outputs >= FEW_CHANNELS])
    }

    /// For lines of `width` outputs. The two flags say whether the input and the output are channels-last.
    pub fn is_quicker(&self, lanes: usize, width: usize, is_channels_last: [bool; 2]) -> bool {
        if !self.may_pay() {
            return false;
        }
        let vectors = |count: usize| count.div_ceil(lanes) as f64;
        let [groups, inputs, outputs, taps] =
            [self.groups, self.inputs, self.outputs, self.taps].map(|count| count as f64);
        let elements = [groups * inputs * self.spacing as f64, groups * outputs];
        // One channel is in both layouts at once.
        let channels = [self.groups * self.inputs, self.groups * self.outputs];
        let elements = [0, 1].map(|side| if channels[side] > 1 { elements[side] } else { 0.0 });
        let moving = |if_last: [f64; 2], if_planar: [f64; 2]| -> f64 {
            (0..2)
                .map(|side| elements[side] * if is_channels_last[side] { if_last[side] } else { if_planar[side] })
                .sum()
        };

        let direct = match (self.inputs, self.outputs) {
            (1, 1) => vectors(self.groups) * (1.2 * taps + STORE) + taps.sqrt() * POINTER,
            (FEW_CHANNELS.., ..=THIN) => {
                groups * (outputs * (taps * (vectors(self.inputs) + 2.0) + STORE) + taps * POINTER)
            }
            _ => {
                // With one vector of outputs there is a load for each multiply-add, and part of one goes by way of a buffer.
                let rate = if self.outputs <= lanes { 1.4 } else { 1.0 };
                let stores = if self.outputs.is_multiple_of(lanes) { STORE } else { 4.0 * STORE };
                let segments = if self.groups == 1 && self.inputs < FEW_CHANNELS { taps.sqrt() } else { taps };
                groups * (vectors(self.outputs) * (rate * inputs * taps + stores) + segments * POINTER)
            }
        };
        // Its loads are not aligned, and fewer outputs share them less.
        let rate = 1.1 + 0.7 / outputs;
        let planar = groups * outputs * (rate * inputs * taps + STORE) * vectors(width) / width as f64;
        planar + moving([COPY + TRANSPOSITION; 2], [COPY; 2]) < direct + moving([0.0; 2], [TRANSPOSITION; 2])
    }
}
