//! Maps: every function on every type, and random programs on any layout.

use tensor_core::op::{Binary, Instr, Op, Program, Unary};

use super::*;

const TYPES: [DType; 15] = {
    use DType::*;
    [F32, F64, F16, BF16, I64, I32, I16, I8, U64, U32, U16, U8, Bool, I4, F8E4M3FN]
};

/// Values at the edges of every type, in a row long enough for the vector loops and their tails.
fn edges(dtype: DType) -> Result<Tensor> {
    let floats = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -2.5, 3.0, -7.0, 127.5, -128.5, 255.5, 3e9, -1e19];
    let floats = floats.into_iter().chain([f64::INFINITY, f64::NEG_INFINITY, f64::NAN]).map(Scalar::Float);
    let integers = [64, 200, i64::MAX, i64::MIN].map(Scalar::Int);
    Tensor::from_scalars(floats.chain(integers), dtype, &[23])
}

/// Checks a one-instruction program, element by element, to a few units in the last place.
fn check_instr(instr: Instr, inputs: &[Tensor]) -> Result<()> {
    let program: Program = (0..inputs.len()).map(Instr::Input).chain([instr]).collect();
    let run = |device: &Device| {
        let inputs = inputs.iter().map(|input| input.to(device)).collect::<Result<Vec<_>>>()?;
        Tensor::apply(Op::Map(program.clone()), &inputs.iter().collect::<Vec<_>>())
    };
    let Ok(expected) = run(&Device::host()) else { return Ok(()) };
    let unit = match expected.dtype() {
        DType::F32 => 4e-7,
        dtype @ (DType::F16 | DType::BF16) => tolerance(dtype) / 2.0,
        _ => 0.0,
    };
    for (isa, [device, _]) in &*DEVICES {
        for (index, (got, want)) in run(device)?.to_scalars()?.into_iter().zip(expected.to_scalars()?).enumerate() {
            let close = matches!((got, want), (Scalar::Float(got), Scalar::Float(want))
                if want.is_finite() && (got - want).abs() <= unit * want.abs().max(0.25)
                    || got.is_nan() && want.is_nan());
            assert!(
                got == want || close,
                "{instr:?} on {isa:?} gives {got} for {want} at element {index} of {inputs:?}"
            );
        }
    }
    Ok(())
}

const UNARY: [Unary; 32] = {
    use Unary::*;
    [
        Neg, Abs, Sign, Not, Floor, Ceil, Round, Trunc, Sqrt, Exp, Log, Sin, Cos, Tan, Tanh, Erf, Sigmoid, Silu, Gelu,
        GeluTanh, IsNan, IsInf, Expm1, Log1p, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh,
    ]
};

const BINARY: [Binary; 18] = {
    use Binary::*;
    [Add, Sub, Mul, Div, Rem, Mod, Pow, Min, Max, And, Or, Xor, Shl, Shr, Eq, Ne, Lt, Le]
};

#[test]
fn a_call_on_a_few_floats_gives_what_its_program_does() -> Result<()> {
    let shown = |result: Result<Tensor>| result.map(|y| format!("{:?} {:?}", y.shape(), y.to_scalars())).ok();
    let apply = |instrs: [Instr; 3], inputs: &[&Tensor]| shown(Tensor::apply(Op::Map(instrs.into()), inputs));
    for (_, [device, _]) in &*DEVICES {
        let all = edges(DType::F32)?.to(device)?;
        let x = all.narrow(0, 3, 16)?.reshape([4, 4])?;
        let (row, column) = (all.narrow(0, 15, 4)?, all.narrow(0, 1, 4)?.unsqueeze(1)?);
        for op in UNARY {
            assert_eq!(shown(x.unary(op)), apply([Instr::Input(0), Instr::Input(0), Instr::Unary(op, 0)], &[&x]));
        }
        for op in BINARY {
            for y in [&x, &x.t()?, &x.flip([0, 1])?, &row, &column, &all.select(0, 9)?, &all] {
                let program = [Instr::Input(0), Instr::Input(1), Instr::Binary(op, 0, 1)];
                assert_eq!(shown(x.binary(op, y)), apply(program, &[&x, y]), "{op:?} with {y:?}");
            }
        }
        let tenth = Instr::Const(DType::F32, 0.1f32.into());
        assert_eq!(shown(&x - 0.1), apply([Instr::Input(0), tenth, Instr::Binary(Binary::Sub, 0, 1)], &[&x]));
        assert_eq!(shown(0.1 - &x), apply([Instr::Input(0), tenth, Instr::Binary(Binary::Sub, 1, 0)], &[&x]));
    }
    Ok(())
}

#[test]
fn every_function_matches_the_host_at_the_edges() -> Result<()> {
    for dtype in TYPES {
        let (row, column) = (edges(dtype)?, edges(dtype)?.unsqueeze(1)?);
        let alone = std::slice::from_ref(&row);
        UNARY.iter().try_for_each(|&op| check_instr(Instr::Unary(op, 0), alone))?;
        TYPES.iter().try_for_each(|&to| check_instr(Instr::Cast(to, 0), alone))?;
        BINARY.iter().try_for_each(|&op| check_instr(Instr::Binary(op, 0, 1), &[row.clone(), column.clone()]))?;
        check_instr(Instr::Select(0, 1, 2), &[Random::new(0).tensor(&[23], DType::Bool)?, row, column])?;
    }
    Ok(())
}

fn shape() -> impl Strategy<Value = Vec<usize>> {
    prop_oneof![
        4 => prop::collection::vec(size(7), 0..5),
        3 => prop::collection::vec(size(75), 2),
        1 => (1..3usize, 1000..5000usize).prop_map(|(rows, cols)| vec![rows, cols]),
    ]
}

proptest! {
    #![proptest_config(config(96))]

    #[test]
    fn copies_move_any_view_into_any_other(shape in shape(), dtype in prop::sample::select(&TYPES[..8]), seed: u64) {
        let from = Random::new(seed).tensor(&shape, dtype)?;
        check_eager(std::slice::from_ref(&from), 0.0, |x| x[0].contiguous())?;
        let wider: Vec<usize> = shape.iter().map(|size| size * 2).collect();
        if shape.len() == 2 {
            check_eager(&[from], 0.0, |x| {
                let mut whole = Tensor::zeros(&[wider[1], wider[0]], dtype)?.to(x[0].device())?;
                let mut part =
                    whole.view_mut()?.transpose(0, 1)?.slice(0, -1, i64::MIN, -2)?.narrow(1, shape[1] / 2, shape[1])?;
                part.assign(&x[0])?;
                part.binary_assign(Binary::Add, &x[0])?;
                Ok(whole)
            })?;
        }
    }

    #[test]
    fn random_programs_match_the_host(shape in shape(), steps in 1..14usize, seed: u64) {
        let mut random = Random::new(seed);
        let dtype = random.pick(&[DType::F32, DType::F32, DType::F64, DType::I32, DType::I64]);
        let mut inputs = vec![random.tensor(&shape, dtype)?];
        for _ in 0..random.below(3) {
            let shape = random.broadcastable(&shape);
            inputs.push(random.tensor(&shape, dtype)?);
        }
        let mut program: Program = (0..inputs.len()).map(Instr::Input).collect();
        let two = program.push(Instr::Const(dtype, Scalar::Int(2).cast(dtype)));
        let mut values: Vec<usize> = (0..=two).collect();
        for _ in 0..steps {
            let [a, b, c] = [values[values.len() - 1], random.pick(&values), random.pick(&values)];
            let instr = match random.below(7) {
                0 => Instr::Unary(random.pick(&[Unary::Neg, Unary::Abs]), a),
                1 => Instr::Select(program.push(Instr::Binary(Binary::Lt, 0, random.below(two))), a, c),
                2 => Instr::Cast(dtype, program.push(Instr::Cast(DType::F64, a))),
                3 => Instr::Binary(Binary::Add, a, program.push(Instr::Binary(Binary::Pow, 0, two))),
                _ => Instr::Binary(random.pick(&[Binary::Add, Binary::Sub, Binary::Mul, Binary::Max]), b, a),
            };
            values.push(program.push(instr));
        }
        check_eager(&inputs, 1e-5, |x| Tensor::apply(Op::Map(program.clone()), &x.iter().collect::<Vec<_>>()))?;
    }
}
