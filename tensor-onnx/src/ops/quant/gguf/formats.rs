//! Where each format keeps the parts of an element. The order of the multiplications is part of the definition.

use tensor_core::{DType, Scalar, f16};

use super::grids;

/// A name, the elements and the bytes in a block, and a function from a block and an index to that element.
pub(super) type Format = (&'static str, usize, usize, fn(&[u8], usize) -> f32);

pub(super) const ALL: &[Format] = &[
    ("q1_0", 128, 18, |b, i| if field(&b[2..], 1, 1, i) == 0 { -half(b) } else { half(b) }),
    ("q2_0", 64, 18, |b, i| half(b) * (field(&b[2..], 2, 1, i) as f32 - 1.0)),
    ("q4_0", 32, 18, |b, i| half(b) * (field(&b[2..], 4, 16, i) as f32 - 8.0)),
    ("q4_1", 32, 20, |b, i| half(b) * field(&b[4..], 4, 16, i) as f32 + half(&b[2..])),
    ("q5_0", 32, 22, |b, i| half(b) * (five_bits(&b[2..], i) - 16.0)),
    ("q5_1", 32, 24, |b, i| half(b) * five_bits(&b[4..], i) + half(&b[2..])),
    ("q8_0", 32, 34, |b, i| half(b) * signed(b[2 + i])),
    ("q8_1", 32, 36, |b, i| half(b) * signed(b[4 + i])),
    ("q2_k", 256, 84, q2_k),
    ("q3_k", 256, 110, q3_k),
    ("q4_k", 256, 144, |b, i| affine_k(b, i, field(&b[16..], 4, 32, i))),
    ("q5_k", 256, 176, |b, i| affine_k(b, i, field(&b[48..], 4, 32, i) | field(&b[16..], 1, 32, i) << 4)),
    ("q6_k", 256, 210, q6_k),
    ("q8_k", 256, 292, |b, i| f32::from_bits(number(b, 4) as u32) * signed(b[4 + i])),
    ("iq1_m", 256, 56, iq1_m),
    ("iq1_s", 256, 50, iq1_s),
    ("iq2_s", 256, 82, iq2_s),
    ("iq2_xs", 256, 74, iq2_xs),
    ("iq2_xxs", 256, 66, |b, i| {
        extra_small(b, &b[6 + i / 32 * 8..], 0.25, i) * grids::IQ2_XXS.at(b[2 + i / 32 * 8 + i / 8 % 4].into(), i)
    }),
    ("iq3_s", 256, 110, iq3_s),
    ("iq3_xxs", 256, 98, |b, i| {
        extra_small(b, &b[66 + i / 32 * 4..], 0.5, i) * grids::IQ3_XXS.at(b[2 + i / 4].into(), i)
    }),
    ("iq4_nl", 32, 18, |b, i| half(b) * NONLINEAR[field(&b[2..], 4, 16, i)]),
    ("iq4_xs", 256, 136, iq4_xs),
    ("tq1_0", 256, 54, tq1_0),
    ("tq2_0", 256, 66, |b, i| half(&b[64..]) * (field(b, 2, 32, i) as f32 - 1.0)),
    ("mxfp4", 32, 17, |b, i| 2f64.powi(i32::from(b[0]) - 128) as f32 * DOUBLED_E2M1[field(&b[1..], 4, 16, i)]),
    ("nvfp4", 64, 36, nvfp4),
];

const NONLINEAR: [f32; 16] = [-127., -104., -83., -65., -49., -35., -22., -10., 1., 13., 25., 38., 53., 69., 89., 113.];
const DOUBLED_E2M1: [f32; 16] = [0., 1., 2., 3., 4., 6., 8., 12., 0., -1., -2., -3., -4., -6., -8., -12.];

/// Field `index`, of `bits` bits. Each `run` bytes give their lowest fields first, then their next ones, and so on.
pub(super) fn field(bytes: &[u8], bits: usize, run: usize, index: usize) -> usize {
    let (planes, plane) = (8 / bits, index / run);
    usize::from(bytes[plane / planes * run + index % run]) >> (plane % planes * bits) & ((1 << bits) - 1)
}

/// The first `count` bytes, as a little-endian number.
fn number(bytes: &[u8], count: usize) -> usize {
    bytes[..count].iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
}

fn half(bytes: &[u8]) -> f32 {
    f16::from_le_bytes([bytes[0], bytes[1]]).into()
}

fn signed(byte: u8) -> f32 {
    (byte as i8).into()
}

fn sign(bit: usize) -> f32 {
    if bit & 1 == 0 { 1.0 } else { -1.0 }
}

/// One of eight signs, of which seven are stored and the last makes the count of negatives even.
fn even_sign(stored: usize, i: usize) -> f32 {
    sign(if i % 8 == 7 { (stored & 127).count_ones() as usize } else { stored >> (i % 8) })
}

fn five_bits(bytes: &[u8], i: usize) -> f32 {
    (field(bytes, 1, 1, i) << 4 | field(&bytes[4..], 4, 16, i)) as f32
}

fn q2_k(b: &[u8], i: usize) -> f32 {
    let (scale, offset) = (f32::from(b[i / 16] & 15), f32::from(b[i / 16] >> 4));
    half(&b[80..]) * scale * field(&b[16..], 2, 32, i) as f32 - half(&b[82..]) * offset
}

fn q3_k(b: &[u8], i: usize) -> f32 {
    let scale = field(&b[96..], 4, 8, i / 16) | field(&b[104..], 2, 4, i / 16) << 4;
    let code = field(&b[32..], 2, 32, i) | field(b, 1, 32, i) << 2;
    half(&b[108..]) * (scale as f32 - 32.0) * (code as f32 - 4.0)
}

/// Twelve bytes hold a 6-bit scale and a 6-bit offset for each of eight runs of 32.
fn affine_k(b: &[u8], i: usize, code: usize) -> f32 {
    let six_bits = |is_offset: usize| {
        let (own, shared) = (b[4 + 4 * is_offset + i / 32 % 4], b[12 + i / 32 % 4]);
        f32::from(if i < 128 { own & 63 } else { (own >> 6) << 4 | shared >> (4 * is_offset) & 15 })
    };
    half(b) * six_bits(0) * code as f32 - half(&b[2..]) * six_bits(1)
}

fn q6_k(b: &[u8], i: usize) -> f32 {
    let code = field(b, 4, 64, i) | field(&b[128..], 2, 32, i) << 4;
    half(&b[208..]) * signed(b[192 + i / 16]) * (code as f32 - 32.0)
}

fn iq1_m(b: &[u8], i: usize) -> f32 {
    // The top four bits of each of the four scale words make up the block's own scale.
    let word = |index: usize| number(&b[48 + 2 * index..], 2);
    let base = f32::from(f16::from_bits((0..4).rfold(0, |bits, index| bits << 4 | word(index) >> 12) as u16));
    let (scale, high) = (word(i / 64) >> (i / 16 % 4 * 3) & 7, field(&b[32..], 4, 1, i / 8));
    let level = grids::IQ1.at(usize::from(b[i / 8]) | (high & 7) << 8, i) + 0.125 * sign(high >> 3);
    base * (2 * scale + 1) as f32 * level
}

fn iq1_s(b: &[u8], i: usize) -> f32 {
    let word = number(&b[34 + i / 32 * 2..], 2);
    let row = usize::from(b[2 + i / 8]) | (word >> (i / 8 % 4 * 3) & 7) << 8;
    half(b) * (2 * (word >> 12 & 7) + 1) as f32 * (grids::IQ1.at(row, i) + 0.125 * sign(word >> 15))
}

fn iq2_s(b: &[u8], i: usize) -> f32 {
    let row = usize::from(b[2 + i / 8]) | field(&b[66..], 2, 1, i / 8) << 8;
    let scale = half(b) * (0.5 + field(&b[74..], 4, 1, i / 16) as f32) * 0.25;
    scale * grids::IQ2_S.at(row, i) * sign(field(&b[34..], 1, 1, i))
}

fn iq2_xs(b: &[u8], i: usize) -> f32 {
    let word = number(&b[2 + i / 8 * 2..], 2);
    let scale = half(b) * (0.5 + field(&b[66..], 4, 1, i / 16) as f32) * 0.25;
    scale * grids::IQ2_XS.at(word & 511, i) * even_sign(word >> 9, i)
}

/// The signed scale in the "xxs" formats, where one word holds four sets of signs and a scale for 32 elements.
fn extra_small(b: &[u8], word: &[u8], unit: f32, i: usize) -> f32 {
    let word = number(word, 4);
    half(b) * (0.5 + (word >> 28) as f32) * unit * even_sign(word >> (i / 8 % 4 * 7), i)
}

fn iq3_s(b: &[u8], i: usize) -> f32 {
    let row = usize::from(b[2 + i / 4]) | field(&b[66..], 1, 1, i / 4) << 8;
    let scale = half(b) * (2 * field(&b[106..], 4, 1, i / 32) + 1) as f32;
    scale * grids::IQ3_S.at(row, i) * sign(field(&b[74..], 1, 1, i))
}

fn iq4_xs(b: &[u8], i: usize) -> f32 {
    let scale = field(&b[4..], 4, 1, i / 32) | field(&b[2..], 2, 1, i / 32) << 4;
    half(b) * (scale as f32 - 32.0) * NONLINEAR[field(&b[8..], 4, 16, i)]
}

/// A byte is a fraction whose leading base-3 digits are the codes. They come in runs of 32, 16 and 4 bytes.
fn tq1_0(b: &[u8], i: usize) -> f32 {
    let (start, run, index) = match i {
        ..160 => (0, 32, i),
        160..240 => (32, 16, i - 160),
        _ => (48, 4, i - 240),
    };
    let fraction = b[start + index % run].wrapping_mul(3u8.pow((index / run) as u32));
    half(&b[52..]) * (f32::from((u16::from(fraction) * 3) >> 8) - 1.0)
}

fn nvfp4(b: &[u8], i: usize) -> f32 {
    // The scale is an unsigned E4M3. With the spare bit set, the code that is otherwise NaN counts as 480.
    let scale = match b[i / 16] {
        0x7f => 0.0,
        0xff => 480.0,
        code => Scalar::from_bits(DType::F8E4M3FN, (code & 0x7f).into()).to_f64() as f32,
    };
    scale / 2.0 * DOUBLED_E2M1[field(&b[4..], 4, 8, i)]
}
