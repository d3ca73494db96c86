//! Small codes packed into a stream of bits, and back.

use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType};

use crate::error::{bail, ensure};
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("Pack", 29, pack), op("Unpack", 29, unpack)];

/// Each group of codes is one number in base `radix`, lowest digit first, which takes `width` bits of a row of words.
#[derive(Clone, Copy)]
struct Packing {
    radix: u64,
    group: usize,
    width: usize,
    word: DType,
}

impl Packing {
    fn of(node: &Node, word: DType) -> Result<Self> {
        ensure!(matches!(word, DType::U8 | DType::U32), DType, "packed words must be u8 or u32, but are {word}");
        let attr = |name| node.optional_attr::<usize>(name);
        let (radix, group) = match (attr("bits")?, attr("radix")?, attr("group_size")?) {
            (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256), Some(group @ 1..=63)) => (radix as u64, group),
            _ => bail!(Argument, "give either bits from 1 to 8, or a radix from 2 to 256 and a group_size from 1"),
        };
        let Some(limit) = (radix as i64).checked_pow(group as u32) else {
            bail!(Argument, "{group} digits of base {radix} do not fit 63 bits");
        };
        Ok(Self { radix, group, width: (limit - 1).ilog2() as usize + 1, word })
    }

    fn words(self, codes: impl Into<Dim>) -> Dim {
        (codes.into().div_ceil(self.group) * self.width).div_ceil(self.word.bits())
    }

    fn write(self, codes: &[u8], row: &mut [u8]) -> Result<()> {
        if let Some(code) = codes.iter().find(|&&code| u64::from(code) >= self.radix) {
            bail!(Argument, "the code {code} is not below {}", self.radix);
        }
        for (digits, start) in codes.chunks(self.group).zip((0..).step_by(self.width)) {
            let number = digits.iter().rfold(0, |number, &digit| number * self.radix + u64::from(digit));
            let bytes = (u128::from(number) << (start % 8)).to_le_bytes();
            row[start / 8..].iter_mut().zip(bytes).for_each(|(target, byte)| *target |= byte);
        }
        Ok(())
    }

    fn read(self, row: &[u8], codes: &mut [u8]) {
        for (digits, start) in codes.chunks_mut(self.group).zip((0..).step_by(self.width)) {
            let bytes = &row[start / 8..(start + self.width).div_ceil(8)];
            let window = bytes.iter().rfold(0, |window, &byte| window << 8 | u128::from(byte));
            let mut number = (window >> (start % 8)) as u64 & ((1 << self.width) - 1);
            for digit in digits {
                (*digit, number) = ((number % self.radix) as u8, number / self.radix);
            }
        }
    }
}

/// Makes each row along the node's axis into one of `len` elements of `dtype`, by way of their bytes.
fn by_rows(
    node: &Node,
    dtype: DType,
    len: Dim,
    convert: impl Fn(&[u8], &mut [u8]) -> Result<()> + Send + Sync + 'static,
) -> Result<Expr> {
    let axis = node.input(0)?.axis(node.attr_or("axis", -1)?)?;
    let x = node.input(0)?.move_axis(axis, -1)?;
    let ty = TensorType::new(dtype, x.dims()?[..x.ndim()? - 1].iter().chain([&len]));
    let shape = Expr::from_dims(&ty.shape)?;
    let y = node.host([&x, &shape], ty, move |[x, shape]| {
        let shape: Vec<usize> =
            shape.to_vec::<i64>()?.iter().map(|size| Dim::from(size).size()).collect::<Result<_>>()?;
        let (from, to) = (x.shape()[x.rank() - 1] * x.dtype().size(), shape[shape.len() - 1]);
        let (source, mut y) = (x.to_bytes()?, Tensor::zeros(&shape, dtype)?);
        let rows = y.len() / to.max(1);
        for (row, target) in y.raw_mut::<u8>()?.0.chunks_mut(to.max(1) * dtype.size()).take(rows).enumerate() {
            convert(&source[row * from..][..from], target)?;
        }
        Ok(y)
    });
    y?.move_axis(-1, axis)
}

fn pack(node: &Node) -> Result<Expr> {
    let (codes, packing) = (node.input(0)?, Packing::of(node, node.attr_or("output_type", DType::U8)?)?);
    ensure!(codes.element_type()? == DType::U8, DType, "the codes must be u8, but are {}", codes.ty());
    let words = packing.words(codes.dim(node.attr_or("axis", -1)?)?);
    by_rows(node, packing.word, words, move |codes, row| packing.write(codes, row))
}

fn unpack(node: &Node) -> Result<Expr> {
    let packing = Packing::of(node, node.input(0)?.element_type()?)?;
    by_rows(node, DType::U8, node.dim(1)?, move |row, codes| {
        let count = codes.len();
        let (needed, found) = (packing.words(count).size()?, row.len() / packing.word.size());
        ensure!(needed == found, Shape, "{count} codes take {needed} words, but a row has {found}");
        packing.read(row, codes);
        Ok(())
    })
}
