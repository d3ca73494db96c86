//! Block-quantised weights in panels. They keep their size: a 32-bit lane holds eight 4-bit or four 8-bit codes of one
//! column, lowest bits first, and 2-bit codes are widened to 4.
//!
//! A panel is a run of blocks, each of which is a row of scales, perhaps a row of zeros, and then its rows of codes.

use tensor_core::op::BlockFormat;

use crate::gemm::pack_panel;
use crate::layout::View;
use crate::runtime::{Machine, Scratch, Shared, Weights};
use crate::simd::{Strided, copy_matrix, dispatch};

pub(crate) struct Packed {
    memory: Weights,
    width: usize,
    /// The bits of a code here: 4 or 8.
    pub(super) bits: usize,
    pub(super) block: usize,
    pub(super) blocks: usize,
    /// The zero of every block, unless each has its own.
    pub(super) zero: Option<f32>,
}

impl Packed {
    /// # Safety
    /// The views must be checked operands for `format`, whose block is a multiple of 8, with `f32` scales and zeros.
    pub(in crate::quant) unsafe fn new(machine: &Machine, format: &BlockFormat, codes: View, tables: &[View]) -> Self {
        let (width, cols, blocks) = (machine.isa.panel(), codes.shape[0], codes.shape[1]);
        let (bits, zero) = (format.bits.max(4), (tables.len() == 1).then_some((1 << (format.bits - 1)) as f32));
        let (panels, words) = (cols.div_ceil(width), format.block * bits / 32);
        let block_size = (tables.len() + words) * width;
        let memory = Weights::new::<u32>(panels * blocks * block_size);
        let start = Shared::new(memory.ptr::<u32>());
        machine.parallel_for(panels, cols * blocks * words * 2, &|panel| {
            // SAFETY: each task fills its own panel, and reads elements that the views have.
            unsafe {
                let (to, first) = (start.get().add(panel * blocks * block_size), panel * width);
                if first + width > cols {
                    to.write_bytes(0, blocks * block_size);
                }
                let count = width.min(cols - first);
                let is_plain = format.bits > 2 && codes.strides[1..] == [words as isize * 4, 1];
                if is_plain && codes.strides[0] % 4 == 0 && codes.ptr.cast::<u32>().is_aligned() {
                    // Whole words are only transposed, which is done on the bits of floats.
                    let turned = Scratch::<f32>::new(blocks * words * width);
                    let words_of = |view: &View, row_stride, col_stride| {
                        Strided { ptr: view.at(first as isize * view.strides[0]).cast_const().cast(), row_stride, col_stride }
                    };
                    return dispatch!(machine.isa, V => {
                        for (row, table) in tables.iter().enumerate() {
                            let from = words_of(table, table.strides[1], table.strides[0]);
                            copy_matrix::<V, f32>(from, blocks, count, to.add(row * width).cast(), block_size as isize);
                        }
                        pack_panel::<V, f32>(words_of(&codes, 1, codes.strides[0] / 4), blocks * words, count, width, turned.ptr());
                        for block in 0..blocks {
                            let from = turned.ptr().add(block * words * width).cast();
                            to.add(block * block_size + tables.len() * width).copy_from_nonoverlapping(from, words * width);
                        }
                    });
                }
                for block in 0..blocks {
                    for col in first..cols.min(first + width) {
                        let at =
                            |view: &View| view.at(col as isize * view.strides[0] + block as isize * view.strides[1]);
                        let to = to.add(block * block_size + col - first);
                        tables
                            .iter()
                            .enumerate()
                            .for_each(|(row, table)| to.add(row * width).write(*at(table).cast::<u32>()));
                        let (from, step) = (at(&codes), codes.strides[2]);
                        let byte = |index: usize| *from.offset(index as isize * step);
                        for word in 0..words {
                            to.add((tables.len() + word) * width).write(match format.bits {
                                2 => (0..8)
                                    .map(|code| {
                                        u32::from(byte(word * 2 + code / 4) >> (code % 4 * 2) & 3) << (code * 4)
                                    })
                                    .sum(),
                                _ if step == 1 => u32::from_le_bytes(from.add(word * 4).cast::<[u8; 4]>().read()),
                                _ => u32::from_le_bytes([0, 1, 2, 3].map(|index| byte(word * 4 + index))),
                            });
                        }
                    }
                }
            }
        });
        Self { memory, width, bits, block: format.block, blocks, zero }
    }

    /// The rows before the codes of a block.
    #[inline(always)]
    pub(super) fn tables(&self) -> usize {
        if self.zero.is_some() { 1 } else { 2 }
    }

    /// The rows of codes in a block.
    #[inline(always)]
    pub(super) fn words(&self) -> usize {
        self.block * self.bits / 32
    }

    /// The panel that starts at column `col`.
    #[inline(always)]
    pub(super) fn panel(&self, col: usize) -> *const i32 {
        self.memory
            .ptr::<i32>()
            .wrapping_add(col / self.width * self.blocks * (self.tables() + self.words()) * self.width)
    }
}
