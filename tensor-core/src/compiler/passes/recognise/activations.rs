//! GELU in both its forms, and SiLU, with their factors in any order.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use crate::compiler::passes::pattern::Term;
use crate::op::{Binary, Unary};
use crate::prelude::*;

/// Exporters print the constants of GELU with as few as six digits.
const TOLERANCE: f64 = 2e-6;

/// More than any spelling of these functions nests.
const MAX_DEPTH: usize = 5;

/// The coefficients of `1, x, x^2, x^3`.
type Cubic = [f64; 4];

pub(super) fn recognise(expr: &Expr) -> Option<Expr> {
    expr.as_binary(Binary::Mul).or(expr.as_binary(Binary::Div))?;
    // The tolerance is too coarse for doubles.
    expr.element_type().ok().filter(|dtype| dtype.accumulator() == DType::F32)?;
    let (product, outer) = expr.unscaled();
    product.as_commuted(Binary::Mul).find_map(|(linear, gate)| {
        let (gate, gate_factor) = gate.unscaled();
        // `x` may itself be a multiple of something, so the half is tried both on it and elsewhere.
        let halved = linear.as_with_number(Binary::Mul).into_iter().chain([linear.unscaled(), (linear, 1.0)]);
        halved.into_iter().find_map(|(x, factor)| {
            let (function, expected) = gated(x, gate)?;
            let is_match = is_close(outer * factor * gate_factor, expected) && x.shape() == expr.shape();
            is_match.then(|| x.unary(function).ok())?
        })
    })
}

/// The function that is `x * gate` times the given factor.
fn gated(x: &Expr, gate: &Expr) -> Option<(Unary, f64)> {
    if gate.as_unary(Unary::Sigmoid).is_some_and(|argument| argument.is(x)) {
        return Some((Unary::Silu, 1.0));
    }
    let (curve, _) = gate.as_with_number(Binary::Add).filter(|(_, one)| *one == 1.0)?;
    let root = FRAC_2_PI.sqrt();
    let forms = [
        (Unary::Erf, [0.0, FRAC_1_SQRT_2, 0.0, 0.0], Unary::Gelu),
        (Unary::Tanh, [0.0, root, 0.0, 0.044715 * root], Unary::GeluTanh),
    ];
    forms.into_iter().find_map(|(inner, expected, function)| {
        let found = cubic(Term::Tensor(curve.as_unary(inner)?), x, 0)?;
        found.into_iter().zip(expected).all(|(a, b)| is_close(a, b)).then_some((function, 0.5))
    })
}

fn is_close(found: f64, expected: f64) -> bool {
    (found - expected).abs() <= TOLERANCE * expected.abs()
}

/// `term` as a polynomial in `x`.
fn cubic(term: Term, x: &Expr, depth: usize) -> Option<Cubic> {
    let Term::Tensor(expr) = term else { return Some([term.number()?, 0.0, 0.0, 0.0]) };
    if expr.is(x) {
        return Some([0.0, 1.0, 0.0, 0.0]);
    }
    let operands = |op| {
        let [a, b] = expr.as_binary(op).filter(|_| depth < MAX_DEPTH)?;
        cubic(a, x, depth + 1).zip(cubic(b, x, depth + 1))
    };
    if let Some((a, b)) = operands(Binary::Add) {
        return Some(std::array::from_fn(|power| a[power] + b[power]));
    }
    if let Some((a, [divisor, 0.0, 0.0, 0.0])) = operands(Binary::Div) {
        return Some(a.map(|coefficient| coefficient / divisor));
    }
    let (a, b) = operands(Binary::Mul)?;
    let mut product = [0.0; 7];
    for (i, j) in (0..4).flat_map(|i| (0..4).map(move |j| (i, j))) {
        product[i + j] += a[i] * b[j];
    }
    (product[4..] == [0.0; 3]).then(|| std::array::from_fn(|power| product[power]))
}
