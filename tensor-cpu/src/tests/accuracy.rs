//! The error of the vector functions, against their definitions in `f64`.

use tensor_core::op::{Instr, Op, Program, Unary};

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
