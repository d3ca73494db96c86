//! The codebooks of the "iq" formats, as ONNX's specification of `DequantizePacked` lists them. The tables are
//! GGML's; see `grids/NOTICE`.

use super::formats::field;

/// Rows of `width` levels, each stored as an index of `bits` bits.
pub(super) struct Grid {
    width: usize,
    bits: usize,
    levels: &'static [i8],
    indices: &'static [u8],
}

impl Grid {
    /// The level in `row` for element `element` of a block.
    pub fn at(&self, row: usize, element: usize) -> f32 {
        self.levels[field(self.indices, self.bits, 1, row * self.width + element % self.width)].into()
    }
}

pub(super) const IQ1: Grid = Grid { width: 8, bits: 2, levels: &[0, 1, -1], indices: include_bytes!("grids/iq1s.bin") };
pub(super) const IQ2_S: Grid =
    Grid { width: 8, bits: 2, levels: &[8, 25, 43], indices: include_bytes!("grids/iq2s.bin") };
pub(super) const IQ2_XS: Grid = Grid { indices: include_bytes!("grids/iq2xs.bin"), ..IQ2_S };
pub(super) const IQ2_XXS: Grid = Grid { indices: include_bytes!("grids/iq2xxs.bin"), ..IQ2_S };
pub(super) const IQ3_S: Grid =
    Grid { width: 4, bits: 4, levels: &[1, 3, 5, 7, 9, 11, 13, 15], indices: include_bytes!("grids/iq3s.bin") };
pub(super) const IQ3_XXS: Grid =
    Grid { levels: &[4, 12, 20, 28, 36, 44, 52, 62], indices: include_bytes!("grids/iq3xxs.bin"), ..IQ3_S };
