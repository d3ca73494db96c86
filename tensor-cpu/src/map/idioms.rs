//! Runs of instructions that quantised models are full of, each done by one loop.

use tensor_core::DType;
use tensor_core::op::{Binary, Instr, Reg, Unary};

use super::functions::{Call, Function, scalars};
use crate::simd::dispatch;

/// A loop of three operands that stands for an instruction and the ones leading up to it.
#[derive(Clone, Copy)]
pub(super) struct Idiom {
    pub function: Function,
    pub operands: [Reg; 3],
    pub result: DType,
}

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

/// The idiom that ends at `reg`. `instr` and `dtype` describe each register.
fn find(reg: Reg, instr: &dyn Fn(Reg) -> Instr, dtype: &dyn Fn(Reg) -> DType) -> Option<Idiom> {
    let binary = |reg: Reg, wanted: Binary| match instr(reg) {
        Instr::Binary(op, a, b) if op == wanted && dtype(a) == DType::F32 && dtype(b) == DType::F32 => Some((a, b)),
        _ => None,
    };
    if let Instr::Cast(result @ (DType::U8 | DType::I8), sum) = instr(reg) {
        let (rounded, zero) = binary(sum, Binary::Add)?;
        let Instr::Unary(Unary::Round, quotient) = instr(rounded) else { return None };
        let (x, scale) = binary(quotient, Binary::Div)?;
        let function: Function = match result {
            DType::U8 => idiom!(|x: f32, scale: f32, zero: f32| quantise::<false>(x, scale, zero) as u8),
            _ => idiom!(|x: f32, scale: f32, zero: f32| quantise::<true>(x, scale, zero) as i8),
        };
        return Some(Idiom { function, operands: [x, scale, zero], result });
    }
    let (steps, scale) = binary(reg, Binary::Mul)?;
    let (widened, zero) = binary(steps, Binary::Sub)?;
    let Instr::Cast(_, code) = instr(widened) else { return None };
    let is_same = |a: Reg, b: Reg| a == b || matches!(instr(a), Instr::Const(..)) && instr(a) == instr(b);
    let made = matches!(instr(code), Instr::Cast(..)).then(|| find(code, instr, dtype)).flatten();
    let round_trip = made.map(|made| made.operands).filter(|&[_, by, plus]| is_same(by, scale) && is_same(plus, zero));
    let function: Function = match (dtype(code), round_trip.is_some()) {
        (DType::U8, false) => idiom!(|code: u8, scale: f32, zero: f32| (f32::from(code) - zero) * scale),
        (DType::I8, false) => idiom!(|code: i8, scale: f32, zero: f32| (f32::from(code) - zero) * scale),
        (DType::U8, true) => {
            idiom!(|x: f32, scale: f32, zero: f32| (quantise::<false>(x, scale, zero) as f32 - zero) * scale)
        }
        (DType::I8, true) => {
            idiom!(|x: f32, scale: f32, zero: f32| (quantise::<true>(x, scale, zero) as f32 - zero) * scale)
        }
        _ => return None,
    };
    Some(Idiom { function, operands: round_trip.unwrap_or([code, scale, zero]), result: DType::F32 })
}

/// The idiom, if any, that ends at each instruction. Register `cut` is read from input 0.
pub(super) fn find_all(instrs: &[Instr], inputs: &dyn Fn(usize) -> DType, cut: Option<Reg>) -> Vec<Option<Idiom>> {
    let is_byte = |dtype: DType| matches!(dtype, DType::U8 | DType::I8);
    let has_bytes = instrs.iter().any(|instr| match *instr {
        Instr::Input(index) => is_byte(inputs(index)),
        Instr::Cast(dtype, _) => is_byte(dtype),
        _ => false,
    });
    if !has_bytes || instrs.len() < 6 {
        return Vec::new();
    }
    let instr = |reg: Reg| if Some(reg) == cut { Instr::Input(0) } else { instrs[reg] };
    let mut types: Vec<DType> = Vec::new();
    for reg in 0..instrs.len() {
        types.push(match instr(reg) {
            Instr::Input(index) => inputs(index),
            Instr::Previous(dtype) | Instr::Const(dtype, _) | Instr::Cast(dtype, _) => dtype,
            Instr::Unary(op, a) => op.result(types[a]).unwrap_or(types[a]),
            Instr::Binary(op, ..) if op.is_comparison() => DType::Bool,
            Instr::Binary(_, a, _) | Instr::Select(_, a, _) => types[a],
        });
    }
    (0..instrs.len()).map(|reg| find(reg, &instr, &|reg| types[reg])).collect()
}
