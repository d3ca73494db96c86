//! The error of the vector functions, against their definitions in `f64`.

use tensor_core::op::{Binary, Instr, Op, Program, Unary};

use super::*;

#[test]
fn transcendental_functions_are_within_a_few_units_in_the_last_place() -> Result<()> {
    let spread = (0..u32::MAX).step_by(500_009).map(f32::from_bits);
    let values: Vec<f32> = spread.chain((-6000..6000).map(|step| step as f32 * 0.001_73)).collect();
    let x = Tensor::vector(values.clone());
    // Each function's bound, and the size below which its error is bounded absolutely instead.
    let tiny = f64::from(f32::MIN_POSITIVE);
    let bounds = [
        (Unary::Exp, 2.0, tiny),
        (Unary::Log, 2.0, tiny),
        (Unary::Log2, 2.0, tiny),
        (Unary::Log10, 2.0, tiny),
        (Unary::Tanh, 2.0, tiny),
        (Unary::Erf, 2.0, tiny),
        (Unary::Expm1, 2.0, tiny),
        (Unary::Log1p, 2.0, tiny),
        (Unary::Tan, 4.0, tiny),
        (Unary::Asin, 2.0, tiny),
        (Unary::Acos, 2.0, tiny),
        (Unary::Atan, 2.0, tiny),
        (Unary::Sinh, 2.0, tiny),
        (Unary::Cosh, 2.0, tiny),
        (Unary::Asinh, 2.0, tiny),
        (Unary::Acosh, 2.0, tiny),
        (Unary::Atanh, 2.0, tiny),
        (Unary::Sin, 3.0, tiny),
        (Unary::Cos, 3.0, tiny),
        (Unary::Sigmoid, 3.0, 1e-30),
        (Unary::Silu, 3.0, 1e-28),
        (Unary::Gelu, 4.0, tiny),
        (Unary::GeluTanh, 4.0, tiny),
    ];
    for (isa, [device, _]) in &*DEVICES {
        for (op, units, floor) in bounds {
            let program = Program::from_iter([Instr::Input(0), Instr::Unary(op, 0)]);
            let results = Tensor::apply(Op::Map(program), &[&x.to(device)?])?.to_vec::<f32>()?;
            for (&x, got) in values.iter().zip(results) {
                let want = op.eval(x.into()).to_f64();
                let floor = if matches!(op, Unary::Gelu | Unary::GeluTanh) && x < -1.0 { 0.25 } else { floor };
                let close = (f64::from(got) - want).abs() <= units * f64::from(f32::EPSILON) * want.abs().max(floor);
                assert!(
                    close || got == want as f32 || got.is_nan() && want.is_nan(),
                    "{op:?}({x:e}) on {isa:?}: {got:e} for {want:e}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn functions_of_two_floats_are_within_a_few_units_in_the_last_place() -> Result<()> {
    let spread = (0..u32::MAX).step_by(40_000_003).map(f32::from_bits);
    let edges = [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 1.000_001, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    let values: Vec<f32> = spread.chain((-30..30).map(|step| step as f32 * 1.37)).chain(edges).collect();
    for (isa, [device, _]) in &*DEVICES {
        let b = Tensor::vector(values.clone()).to(device)?;
        for (op, units) in [(Binary::Pow, 1.0), (Binary::Atan2, 2.0), (Binary::Rem, 0.0), (Binary::Mod, 0.0)] {
            let results = b.unsqueeze(1)?.binary(op, &b)?.to_vec::<f32>()?;
            for ((&a, &b), got) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))).zip(results) {
                let want = op.eval(a.into(), b.into()).to_f64() as f32;
                let error = units * f32::EPSILON * want.abs().max(f32::MIN_POSITIVE);
                let close =
                    (got == want || want.is_finite() && (got - want).abs() <= error) && got.signum() == want.signum();
                assert!(
                    close || got.is_nan() && want.is_nan(),
                    "{op:?}({a:e}, {b:e}) on {isa:?}: {got:e} for {want:e}"
                );
            }
        }
    }
    Ok(())
}
