//! Ops, programs and layouts that are built directly, valid or not. The CPU must refuse what the host refuses, and
//! otherwise agree with it: eagerly, in place and in a plan.

#![no_main]

mod cases;
mod source;

use std::sync::LazyLock;

use cases::Case;
use source::Source;
use tensor_core::op::Op;
use tensor_core::prelude::*;
use tensor_core::{Compiler, Error, Graph, Result, Scalar, TensorType, Value};

/// Each instruction set that the processor has, and several threads.
static DEVICES: LazyLock<[Device; 4]> = LazyLock::new(|| {
    [("portable", 1), ("avx2", 1), ("avx512", 1), ("avx512", 2)].map(|(set, threads)| {
        let options = tensor_cpu::Options::default().instruction_set(set).threads(threads);
        options.spin(std::time::Duration::ZERO).open().expect("the options are valid")
    })
});

/// How an op is run.
#[derive(Clone, Copy, Debug)]
enum Route {
    Eager,
    /// A map into a strided view of its last input.
    InPlace,
    /// Twice, with the inputs whose bits are set as constants, and each output joined to its neighbour along an axis.
    Planned {
        constants: usize,
        axis: usize,
    },
}

fn run(case: &Case, route: Route, device: &Device) -> Result<Vec<Tensor>> {
    let inputs = case.inputs.iter().map(|input| input.to(device)).collect::<Result<Vec<_>>>()?;
    let operands: Vec<&Tensor> = inputs.iter().collect();
    let (constants, axis) = match (route, &case.op, operands.split_last()) {
        (Route::Planned { constants, axis }, ..) => (constants, axis),
        (Route::InPlace, Op::Map(program), Some((&last, others))) => {
            let mut target = Tensor::stack(&[last, last], -1)?;
            target.view_mut()?.select(-1, 1)?.map_assign(program.clone(), others)?;
            return Ok(vec![target]);
        }
        _ => return Ok(Tensor::apply_many(case.op.clone(), &operands)?.into_vec()),
    };
    let (mut exprs, mut variables, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for (index, input) in inputs.iter().enumerate() {
        let is_constant = index > 0 && constants >> index & 1 == 1;
        exprs.push(if is_constant { input.lazy() } else { Expr::input(TensorType::from(input)) });
        if !is_constant {
            variables.push(exprs[index].clone());
            values.push(Value::from(input.clone()));
        }
    }
    let joined = |output: Expr| match output.ndim()? {
        rank if axis < rank => Expr::concat(&[&output, &output.flip(axis)?.maximum(&output)?], axis),
        _ => Ok(output),
    };
    let outputs = Expr::apply_many(case.op.clone(), &exprs.iter().collect::<Vec<_>>())?;
    let graph = Graph::new(variables, outputs.into_iter().map(joined).collect::<Result<_>>()?)?;
    let plan = Compiler::new(device).optimise(*device != Device::host()).compile(&graph)?;
    if *device != Device::host() {
        plan.run(values.clone())?;
    }
    plan.run(values)?.into_iter().map(Value::into_tensor).collect()
}

/// Whether two results agree, to a few roundings of the largest.
fn agree(got: &Tensor, wanted: &Tensor) -> Result<bool> {
    let tolerance = match wanted.dtype() {
        DType::F16 => 1e-2,
        DType::BF16 => 8e-2,
        _ => 2e-4,
    };
    let (got, wanted) = (got.to_scalars()?, wanted.to_scalars()?);
    let scale = wanted.iter().map(|value| value.to_f64().abs()).filter(|size| size.is_finite()).fold(1.0, f64::max);
    Ok(got.iter().zip(&wanted).all(|pair| match pair {
        (Scalar::Float(a), Scalar::Float(b)) => {
            a == b || (a - b).abs() <= tolerance * scale || a.is_nan() && b.is_nan()
        }
        (a, b) => a == b,
    }))
}

fn compare(bytes: &[u8]) {
    let mut source = Source::new(bytes);
    let device = &DEVICES[source.below(DEVICES.len())];
    let planned = Route::Planned { constants: source.below(256), axis: source.below(6) };
    let route = source.pick(&[Route::Eager, Route::InPlace, planned, planned]);
    let Ok(case) = Case::new(&mut source) else { return };

    // The two need different amounts of time and memory.
    let is_cut_short =
        |error: &Error| matches!(error.root(), Error::Limit(_) | Error::TimedOut(_) | Error::OutOfMemory { .. });
    match (run(&case, route, device), run(&case, route, &Device::host())) {
        (Ok(got), Ok(wanted)) => {
            for (got, wanted) in got.iter().zip(&wanted) {
                let is_right = TensorType::from(got) == TensorType::from(wanted)
                    && (!case.is_stable || agree(got, wanted).unwrap_or(true));
                assert!(is_right, "{route:?} of {case}\ngives {got}\nfor {wanted}");
            }
        }
        (Err(error), Ok(_)) => assert!(is_cut_short(&error), "only the CPU refuses {route:?} of {case}: {error}"),
        (Ok(_), Err(error)) => assert!(is_cut_short(&error), "only the host refuses {route:?} of {case}: {error}"),
        (Err(_), Err(_)) => {}
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tensor_fuzz::exercise(bytes, compare));
