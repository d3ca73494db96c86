//! The hash of scikit-learn's `FeatureHasher`.

use tensor_core::TensorType;
use tensor_core::prelude::*;

use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] = &[op("MurmurHash3", 1, hash)];

fn hash(node: &Node) -> Result<Expr> {
    let (x, seed) = (node.input(0)?, node.attr_or("seed", 0i64)? as u32);
    let hashes = node.host([x], TensorType::new(DType::U32, x.dims()?), move |[x]| {
        let hashes = match x.dtype() {
            DType::String => x.to_strings()?.iter().map(|text| murmur3(text.as_bytes(), seed)).collect(),
            dtype => x.to_bytes()?.chunks(dtype.size()).map(|bytes| murmur3(bytes, seed)).collect(),
        };
        Tensor::from_vec(hashes, x.shape())
    })?;
    if node.attr_or("positive", true)? { Ok(hashes) } else { hashes.bitcast(DType::I32) }
}

/// Austin Appleby's MurmurHash3, in its 32-bit form. The constants are part of its definition.
fn murmur3(bytes: &[u8], seed: u32) -> u32 {
    let scrambled = |word: u32| word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let (words, tail) = bytes.as_chunks::<4>();
    let mut state = seed;
    for &word in words {
        state = (state ^ scrambled(u32::from_le_bytes(word))).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
    }
    state ^= scrambled(tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))) ^ bytes.len() as u32;
    state = (state ^ state >> 16).wrapping_mul(0x85eb_ca6b);
    state = (state ^ state >> 13).wrapping_mul(0xc2b2_ae35);
    state ^ state >> 16
}
