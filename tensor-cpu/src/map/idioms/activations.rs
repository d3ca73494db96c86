//! Scaling, shifting, clamping and choosing by a threshold: a batch normalisation, and the piecewise linear activations.
//! A product is rounded before it is added to, as it is by separate instructions.

use tensor_core::DType::F32;
use tensor_core::op::{Binary, Instr, Reg};

use super::{Idiom, Registers};
use crate::map::loops::{Function, lanes};
use crate::simd::Vector;

pub(super) fn find(registers: &Registers, reg: Reg) -> Option<Idiom> {
    threshold(registers, reg).or_else(|| gate(registers, reg)).or_else(|| clamped(registers, reg))
}

/// NaN stays NaN.
#[inline(always)]
fn clamp<V: Vector>(x: V, low: V, high: V) -> V {
    high.min(low.max(x))
}

/// Takes any of these steps off the end of a value, in turn. Gives what is left, the constant of each step or else the one
/// that changes nothing, and how many steps there were.
fn peel<const N: usize>(registers: &Registers, mut reg: Reg, steps: [(Binary, f32); N]) -> (Reg, [f32; N], usize) {
    let mut found = 0;
    let constants = steps.map(|(op, neutral)| {
        let Some((inner, constant)) = registers.with_constant(reg, op) else { return neutral };
        (reg, found) = (inner, found + 1);
        constant
    });
    (reg, constants, found)
}

const BOUNDS: [(Binary, f32); 2] = [(Binary::Min, f32::INFINITY), (Binary::Max, f32::NEG_INFINITY)];
/// Only a negative zero leaves the sign of every zero that it is added to.
const RAMP: [(Binary, f32); 4] = [BOUNDS[0], BOUNDS[1], (Binary::Add, -0.0), (Binary::Mul, 1.0)];

/// `clamp(a * b + c)`, or any two of its steps.
fn clamped(registers: &Registers, reg: Reg) -> Option<Idiom> {
    let (sum, [high, low], bounds) = peel(registers, reg, BOUNDS);
    let (x, ramp, steps) = peel(registers, reg, RAMP);
    let terms = registers.binary(sum, Binary::Add);
    let product_and_term = terms.and_then(|(a, b)| {
        [(a, b), (b, a)].into_iter().find_map(|(product, term)| Some((registers.binary(product, Binary::Mul)?, term)))
    });
    Some(match (product_and_term, terms) {
        (Some(((a, b), c)), _) if steps < bounds + 2 => {
            Idiom::new(lanes!([high, low] | a, b, c | clamp(a * b + c, low, high)), &[a, b, c], &[high, low], F32)
        }
        (_, Some((a, b))) if steps == bounds && bounds > 0 => {
            Idiom::new(lanes!([high, low] | a, b | clamp(a + b, low, high)), &[a, b], &[high, low], F32)
        }
        _ if steps >= 2 => {
            Idiom::new(lanes!([high, low, shift, scale] | x | clamp(x * scale + shift, low, high)), &[x], &ramp, F32)
        }
        _ => return None,
    })
}

/// A value times a clamped ramp, as in HardSwish.
fn gate(registers: &Registers, reg: Reg) -> Option<Idiom> {
    let (a, b) = registers.binary(reg, Binary::Mul)?;
    [(a, b), (b, a)].into_iter().find_map(|(value, gate)| {
        let (x, ramp, 3..) = peel(registers, gate, RAMP) else { return None };
        let function: Function = lanes!([high, low, shift, scale] | x, y | y * clamp(x * scale + shift, low, high));
        Some(Idiom::new(function, &[x, value], &ramp, F32))
    })
}

/// A choice by whether a value is above or below a constant.
fn threshold(registers: &Registers, reg: Reg) -> Option<Idiom> {
    let Instr::Select(condition, a, b) = registers.instr(reg) else { return None };
    let (low, high) = registers.binary(condition, Binary::Lt)?;
    (registers.dtype(a) == F32 && registers.dtype(b) == F32).then_some(())?;
    let Some(limit) = registers.constant(low) else {
        let function: Function = lanes!([limit] | x, a, b | V::select(x.lt(limit), a, b));
        return Some(Idiom::new(function, &[low, a, b], &[registers.constant(high)?], F32));
    };
    Some(match registers.binary(b, Binary::Mul) {
        // A leaky ReLU.
        Some((x, slope)) if x == high && a == high => {
            Idiom::new(lanes!([limit] | x, slope | V::select(limit.lt(x), x, x * slope)), &[x, slope], &[limit], F32)
        }
        _ => Idiom::new(lanes!([limit] | x, a, b | V::select(limit.lt(x), a, b)), &[high, a, b], &[limit], F32),
    })
}
