//! Matrices in 4 bits, with a scale and a zero point for each short block of a column.

use tensor_core::prelude::*;

use super::{Channels, Writer};
use crate::Result;
use crate::proto::{AttributeProto, NodeProto};
use crate::toolkit::walk::input;

pub(super) const DOMAIN: &str = "com.microsoft";

/// The weights that share a scale. With an `f32` scale, they take just over 5 bits each.
const BLOCK: usize = 32;
const TOP_CODE: f32 = 15.0;
/// The parts of a block's range that are tried. Clipping its extremes a little makes the steps finer for all the rest.
const SPANS: [f32; 8] = [1.06, 1.03, 1.0, 0.97, 0.94, 0.91, 0.88, 0.85];

pub(super) struct Codes {
    /// The codes, the scales and the zero points.
    parts: [String; 3],
    columns: usize,
    depth: usize,
    dtype: DType,
}

struct Block {
    codes: [u8; BLOCK],
    scale: f32,
    zero: u8,
    /// The sum of the squared errors.
    error: f32,
}

impl Block {
    /// The zero point is the code below the exact one, or if it `rounds_up` the one above.
    fn spanning(values: &[f32], span: f32, rounds_up: bool) -> Self {
        let (low, high) = values.iter().fold((0f32, 0f32), |(low, high), &value| (low.min(value), high.max(value)));
        let step = (high / TOP_CODE - low / TOP_CODE).max(f32::MIN_POSITIVE);
        let zero = ((-low / step).floor() + f32::from(rounds_up)).clamp(0.0, TOP_CODE);
        let mut codes = [zero as u8; BLOCK];
        // The cast rounds down, and saturates at 0.
        codes
            .iter_mut()
            .zip(values)
            .for_each(|(code, value)| *code = (value / (step * span) + zero + 0.5).min(TOP_CODE) as u8);
        // The scale that fits these codes best, by least squares.
        let pairs = || codes.iter().zip(values).map(|(&code, value)| (f32::from(code) - zero, value));
        let squares: f32 = pairs().map(|(steps, _)| steps * steps).sum();
        let scale = pairs().map(|(steps, value)| steps / squares.max(1.0) * value).sum();
        let error = pairs().map(|(steps, value)| (steps * scale - value) * (steps * scale - value)).sum();
        Self { codes, scale, zero: zero as u8, error }
    }

    fn best(values: &[f32]) -> Self {
        let tried =
            SPANS.into_iter().flat_map(|span| [false, true].map(|rounds_up| Self::spanning(values, span, rounds_up)));
        tried.min_by(|a, b| a.error.total_cmp(&b.error)).expect("there are spans")
    }
}

/// Two codes to a byte, the first in the low bits.
fn packed(codes: &[u8]) -> impl Iterator<Item = u8> {
    codes.chunks(2).map(|pair| pair[0] | pair.get(1).unwrap_or(&0) << 4)
}

impl Codes {
    pub fn new(writer: &mut Writer, name: &str, weight: &Channels) -> Result<Self> {
        let (columns, depth) = (weight.shape[0], weight.shape[1]);
        let (blocks, mut codes, mut scales, mut zeros) = (depth.div_ceil(BLOCK), Vec::new(), Vec::new(), Vec::new());
        for column in weight.rows() {
            let own = Vec::from_iter(column.chunks(BLOCK).map(Block::best));
            codes.extend(own.iter().flat_map(|block| packed(&block.codes)));
            scales.extend(own.iter().map(|block| block.scale));
            zeros.extend(packed(&Vec::from_iter(own.iter().map(|block| block.zero))));
        }
        let parts = [
            writer.store(&format!("{name}_codes"), &Tensor::from_vec(codes, &[columns, blocks, BLOCK / 2])?)?,
            writer
                .store(&format!("{name}_scales"), &Tensor::from_vec(scales, &[columns, blocks])?.cast(weight.dtype)?)?,
            writer.store(&format!("{name}_zeros"), &Tensor::from_vec(zeros, &[columns, blocks.div_ceil(2)])?)?,
        ];
        Ok(Self { parts, columns, depth, dtype: weight.dtype })
    }

    /// Writes the nodes that replace `node`.
    pub fn read(&self, writer: &mut Writer, node: &NodeProto) -> Result<()> {
        let sizes = [("K", self.depth), ("N", self.columns), ("bits", 4), ("block_size", BLOCK)];
        let [codes, scales, zeros] = &self.parts;
        let attributes = sizes.map(|(name, size)| AttributeProto::new(name, size as i64));
        let product = writer.emit("MatMulNBits", &[input(node, 0), codes, scales, zeros], &attributes);
        writer.nodes.last_mut().into_iter().for_each(|last| last.domain = Some(DOMAIN.into()));
        writer.finish(product, node, self.dtype, 2)
    }
}
