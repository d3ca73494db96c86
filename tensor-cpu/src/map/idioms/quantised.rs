//! Quantising, dequantising, and the sum or the product of two quantised values.

use tensor_core::DType::{self, F32, I8, U8};
use tensor_core::op::{Binary, Instr, Reg, Unary};

use super::{Idiom, Registers};
use crate::map::loops::{Call, Function, scalars};
use crate::simd::math::ROUNDER;
use crate::simd::{Vector, dispatch};

/// `round(x / scale) + zero`, saturated. NaN gives 0.
#[inline(always)]
fn quantise<const SIGNED: bool>(x: f32, scale: f32, zero: f32) -> i32 {
    let (low, high) = if SIGNED { (-128.0, 127.0) } else { (0.0, 255.0) };
    let steps = (x / scale).round_ties_even() + zero;
    let steps = if SIGNED && steps.is_nan() { 0.0 } else { steps };
    let raised = if steps > low { steps } else { low };
    // SAFETY: the value lies between the two bounds.
    unsafe { if raised < high { raised } else { high }.to_int_unchecked() }
}

macro_rules! idiom {
    ($closure:expr) => {
        // SAFETY: a `Function` gets a valid call, and `find` has checked that its types are the closure's.
        |call: &Call| dispatch!(call.isa, V => unsafe { scalars(call, #[inline(always)] $closure) })
    };
}

pub(super) fn find(registers: &Registers, reg: Reg) -> Option<Idiom> {
    if let Some((operands, result)) = quantised(registers, reg) {
        let function: Function = match result {
            U8 => idiom!(|x: f32, scale: f32, zero: f32| quantise::<false>(x, scale, zero) as u8),
            _ => idiom!(|x: f32, scale: f32, zero: f32| quantise::<true>(x, scale, zero) as i8),
        };
        return combination(registers, operands, result).or(Some(Idiom::new(function, &operands, &[], result)));
    }
    let operands @ [code, scale, zero] = dequantised(registers, reg)?;
    let is_same = |a: Reg, b: Reg| a == b || registers.constant(a).is_some_and(|a| Some(a) == registers.constant(b));
    let made = quantised(registers, code).map(|(operands, _)| operands);
    let round_trip = made.filter(|&[_, by, plus]| is_same(by, scale) && is_same(plus, zero));
    let function: Function = match (registers.dtype(code), round_trip.is_some()) {
        (U8, false) => idiom!(|code: u8, scale: f32, zero: f32| (f32::from(code) - zero) * scale),
        (I8, false) => idiom!(|code: i8, scale: f32, zero: f32| (f32::from(code) - zero) * scale),
        (U8, true) => {
            idiom!(|x: f32, scale: f32, zero: f32| (quantise::<false>(x, scale, zero) as f32 - zero) * scale)
        }
        (I8, true) => {
            idiom!(|x: f32, scale: f32, zero: f32| (quantise::<true>(x, scale, zero) as f32 - zero) * scale)
        }
        _ => return None,
    };
    Some(Idiom::new(function, &round_trip.unwrap_or(operands), &[], F32))
}

/// The value, the scale and the zero point, and the type of the codes, if `reg` quantises to bytes.
fn quantised(registers: &Registers, reg: Reg) -> Option<([Reg; 3], DType)> {
    let Instr::Cast(result @ (U8 | I8), sum) = registers.instr(reg) else { return None };
    let (rounded, zero) = registers.binary(sum, Binary::Add)?;
    let Instr::Unary(Unary::Round, quotient) = registers.instr(rounded) else { return None };
    let (x, scale) = registers.binary(quotient, Binary::Div)?;
    Some(([x, scale, zero], result))
}

/// The codes, the scale and the zero point, if `reg` dequantises.
fn dequantised(registers: &Registers, reg: Reg) -> Option<[Reg; 3]> {
    let (steps, scale) = registers.binary(reg, Binary::Mul)?;
    let (widened, zero) = registers.binary(steps, Binary::Sub)?;
    let Instr::Cast(_, code) = registers.instr(widened) else { return None };
    Some([code, scale, zero])
}

/// The sum or the product of two codes of the result's type, with constant scales and zero points.
///
/// The result's scale is folded into theirs, so a value within a rounding error of a tie may land one step from where the
/// separate ops would put it.
fn combination(registers: &Registers, [x, scale, zero]: [Reg; 3], result: DType) -> Option<Idiom> {
    /// Adding [`ROUNDER`] rounds only what is smaller than this.
    const LARGEST: f32 = (1 << 21) as f32;
    let is_sum = registers.binary(x, Binary::Add).is_some();
    let (a, b) = registers.binary(x, if is_sum { Binary::Add } else { Binary::Mul })?;
    let operand = |reg: Reg| {
        let [code, scale, zero] = dequantised(registers, reg).filter(|&[code, ..]| registers.dtype(code) == result)?;
        Some((code, registers.constant(scale)?, registers.constant(zero)?))
    };
    let ((a, a_scale, a_zero), (b, b_scale, b_zero)) = (operand(a)?, operand(b)?);
    let (scale, zero) = (registers.constant(scale)?, registers.constant(zero)?);
    let (a_scale, b_scale) = (a_scale / scale, if is_sum { b_scale / scale } else { b_scale });
    let [a_most, b_most] =
        [(a_scale, a_zero), (b_scale, b_zero)].map(|(scale, zero)| scale.abs() * (255.0 + zero.abs()));
    let (constants, most) = match is_sum {
        true => ([a_scale, b_scale, -a_zero * a_scale - b_zero * b_scale, zero], a_most + b_most),
        false => ([a_zero, b_zero, a_scale * b_scale, zero], a_most * b_most),
    };
    let function: Function = match (is_sum, result) {
        (true, U8) => combine::<u8, true>,
        (true, _) => combine::<i8, true>,
        (false, U8) => combine::<u8, false>,
        (false, _) => combine::<i8, false>,
    };
    let is_plain = most < LARGEST && zero.fract() == 0.0 && zero.abs() < 256.0;
    is_plain.then(|| Idiom::new(function, &[a, b], &constants, result))
}

/// # Safety
/// The call must be valid for two operands and a result of `T`, a byte, and have the constants of a [`combination`].
unsafe fn combine<T: Copy + Into<f32> + TryFrom<i8>, const SUM: bool>(call: &Call) {
    // SAFETY: the closure takes the call's types, and gives the bits of one.
    dispatch!(call.isa, V => unsafe {
        let [first, second, third, zero, _] = call.signature.constants;
        let (is_signed, base) = (T::try_from(-1).is_ok(), ROUNDER.to_bits() as i32 - zero as i32);
        scalars(call, #[inline(always)] move |a: T, b: T, ()| {
            let (a, b): (f32, f32) = (a.into(), b.into());
            let rounded = match SUM {
                true => V::scalar_mul_add(a, first, V::scalar_mul_add(b, second, third)) + ROUNDER,
                false => V::scalar_mul_add((a - first) * (b - second), third, ROUNDER),
            };
            let code = (rounded.to_bits() as i32).wrapping_sub(base);
            if is_signed { code.clamp(-128, 127) as u8 } else { code.clamp(0, 255) as u8 }
        })
    })
}
