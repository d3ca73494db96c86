//! Block-quantised weights in panels. They keep their size: a 32-bit lane holds eight 4-bit or four 8-bit codes of one
//! column, lowest bits first, and 2-bit codes are widened to 4.
//!
//! A panel is a run of blocks, each of which is a row of scales, perhaps a row of zeros, and then its rows of codes.

use half::{bf16, f16};
use tensor_core::DType;
use tensor_core::op::BlockFormat;

use crate::gemm::pack_panel;
use crate::layout::View;
use crate::runtime::{Machine, Scratch, Shared, Storage, saved};
use crate::simd::{Strided, Vector, copy_matrix, dispatch};

/// Roughly what it costs to pack a word of codes, which is read once and written once.
const CYCLES_PER_WORD: usize = 2;

pub(crate) struct Packed {
    memory: Storage,
    width: usize,
    /// The bits of a code here: 4 or 8.
    pub(super) bits: usize,
    pub(super) block: usize,
    pub(super) blocks: usize,
    /// The zero of every block, unless each has its own.
    pub(super) zero: Option<f32>,
    /// What each code stands for, if that is not its distance from a zero.
    pub(super) levels: Option<[f32; 16]>,
    scales: DType,
    /// The words before the codes of a block. Its zeros, if it has any, are the last row of them.
    pub(super) head: usize,
}
saved!(struct Packed { memory, width, bits, block, blocks, zero, levels, scales, head });

impl Packed {
    /// # Safety
    /// The views must be valid and fit `format`, whose block is a multiple of 8. The `tables`, scales and perhaps
    /// zeros, must be of `f32`.
    pub(in crate::quant) unsafe fn new(
        machine: &Machine,
        format: &BlockFormat,
        codes: View,
        tables: &[View],
        keep: bool,
    ) -> tensor_core::Result<Self> {
        let (width, cols, blocks) = (machine.isa.panel(), codes.shape[0], codes.shape[1]);
        let (bits, zero) = (format.bits.max(4), (tables.len() == 1).then_some((1 << (format.bits - 1)) as f32));
        let (panels, words) = (cols.div_ceil(width), format.block * bits / 32);
        // SAFETY: the scales are a valid matrix of `f32`.
        let scales = unsafe { narrowest(&tables[0]) };
        let scale_words = width * scales.size() / 4;
        let head = scale_words + (tables.len() - 1) * width;
        let block_size = head + words * width;
        let memory = Storage::new::<u32>(machine, (panels * blocks).saturating_mul(block_size), keep)?;
        let start = Shared::new(memory.ptr::<u32>());
        machine.parallel_for(panels, cols * blocks * words * CYCLES_PER_WORD, &|panel| {
            // SAFETY: each task fills its own panel, and reads elements that the views have.
            unsafe {
                let (to, first) = (start.get().add(panel * blocks * block_size), panel * width);
                if first + width > cols {
                    to.write_bytes(0, blocks * block_size);
                }
                let count = width.min(cols - first);
                let is_plain = format.bits > 2 && codes.strides[1..] == [words as isize * 4, 1];
                let is_plain = is_plain && codes.strides[0] % 4 == 0 && codes.ptr.cast::<u32>().is_aligned();
                // Whole words are only transposed, which is done on the bits of floats.
                let turned = Scratch::<f32>::new(blocks * words * width);
                let words_of = |view: &View, row_stride, col_stride| {
                    let ptr = view.at(first as isize * view.strides[0]).cast_const().cast();
                    Strided { ptr, row_stride, col_stride }
                };
                dispatch!(machine.isa, V => {
                    for (index, table) in tables.iter().enumerate() {
                        let from = words_of(table, table.strides[1], table.strides[0]);
                        copy_matrix::<V, f32>(from, blocks, count, turned.ptr(), width as isize);
                        let (dtype, at) = if index == 0 { (scales, 0) } else { (DType::F32, scale_words) };
                        for block in 0..blocks {
                            let row = std::slice::from_raw_parts(turned.ptr().add(block * width), count);
                            store(row, dtype, to.add(block * block_size + at));
                        }
                    }
                    if is_plain {
                        let from = words_of(&codes, 1, codes.strides[0] / 4);
                        pack_panel::<V, f32>(from, blocks * words, count, width, turned.ptr());
                    }
                });
                for block in 0..blocks {
                    let to = to.add(block * block_size + head);
                    if is_plain {
                        to.copy_from_nonoverlapping(turned.ptr().add(block * words * width).cast(), words * width);
                        continue;
                    }
                    for col in first..first + count {
                        let from = codes.at(col as isize * codes.strides[0] + block as isize * codes.strides[1]);
                        let step = codes.strides[2];
                        let byte = |index: usize| *from.offset(index as isize * step);
                        for word in 0..words {
                            to.add(word * width + col - first).write(match format.bits {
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
        Ok(Self { memory, width, bits, block: format.block, blocks, zero, levels: None, scales, head })
    }

    /// # Safety
    /// The view must be a valid vector of 16 `f32`s.
    pub(in crate::quant) unsafe fn with_levels(self, levels: View) -> Self {
        // SAFETY: the code is below 16.
        let level = |code: usize| unsafe { *levels.at(code as isize * levels.strides[0]).cast() };
        Self { levels: Some(std::array::from_fn(level)), ..self }
    }

    /// A vector of the scales of the block at `block`, from column `col` of its panel.
    ///
    /// # Safety
    /// `block` must be the start of a block of these weights, and its panel must have a vector of columns from `col`
    /// on.
    #[inline(always)]
    pub(super) unsafe fn scales<V: Vector>(&self, block: *const i32, col: usize) -> V {
        // SAFETY: a block starts with a scale for each column of its panel, of the type that each arm reads.
        unsafe {
            match self.scales {
                DType::BF16 => V::load_bf16(block.cast::<bf16>().add(col)),
                DType::F16 => V::load_f16(block.cast::<f16>().add(col)),
                _ => V::load(block.cast::<f32>().add(col)),
            }
        }
    }

    /// The rows of codes in a block.
    #[inline(always)]
    pub(super) fn words(&self) -> usize {
        self.block * self.bits / 32
    }

    /// The panel that starts at column `col`.
    #[inline(always)]
    pub(super) fn panel(&self, col: usize) -> *const i32 {
        self.memory.ptr::<i32>().wrapping_add(col / self.width * self.blocks * (self.head + self.words() * self.width))
    }
}

/// The smallest type that holds each `f32` of a matrix exactly. Scales that come from 16-bit weights fit in 16 bits,
/// which takes a tenth off what a decoding step reads.
///
/// # Safety
/// The view must be a valid matrix of `f32`.
unsafe fn narrowest(table: &View) -> DType {
    let all = |fits: fn(f32) -> bool| {
        (0..table.shape[0] as isize).all(|row| {
            // SAFETY: the row and the column are within the view's shape.
            let at = |col| unsafe { *table.at(row * table.strides[0] + col * table.strides[1]).cast::<f32>() };
            (0..table.shape[1] as isize).map(at).all(fits)
        })
    };
    if all(|scale| scale.to_bits() & 0xffff == 0) {
        DType::BF16
    } else if all(|scale| f16::from_f32(scale).to_f32() == scale) {
        DType::F16
    } else {
        DType::F32
    }
}

/// Writes values that `dtype` holds exactly.
///
/// # Safety
/// `to` must have room for as many elements of `dtype`, which is `f32` or a 16-bit float.
#[inline(always)]
unsafe fn store(values: &[f32], dtype: DType, to: *mut u32) {
    let halves = values.iter().enumerate().map(|(at, &value)| (to.cast::<u16>().wrapping_add(at), value));
    // SAFETY: each arm writes one element of `dtype` for each value.
    unsafe {
        match dtype {
            DType::BF16 => halves.for_each(|(to, value)| to.write((value.to_bits() >> 16) as u16)),
            DType::F16 => halves.for_each(|(to, value)| to.write(f16::from_f32(value).to_bits())),
            _ => to.copy_from_nonoverlapping(values.as_ptr().cast(), values.len()),
        }
    }
}
