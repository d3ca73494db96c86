//! Every kernel against core's `Host`, on each instruction set and at several thread counts.
//!
//! Block sizes and the threshold for threads are tiny under `cfg(test)`, so that small cases reach every path.

mod accuracy;
mod attention;
mod bf16;
mod conv;
mod elementwise;
mod few_channels;
mod gradients;
mod lanes;
mod matmul;
mod placement;
mod quantised;
mod rows;
mod series;
mod sparse;
mod winograd;

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tensor_core::internal::KitRandom as Random;
use tensor_core::prelude::*;
use tensor_core::{Compiler, Graph, Result, Scalar, TensorType};

use crate::backend::Cpu;
use crate::runtime::Machine;
use crate::simd::Isa;
use crate::units::Units;

/// Each instruction set with its units, with fewer of them, and with the models of those that it lacks.
fn instructions() -> Vec<(Isa, Units)> {
    let mut all = Vec::new();
    for isa in Isa::available() {
        let (found, _) = Units::find(isa, false);
        all.extend([Units::default(), Units { matrix: None, ..found }, found].map(|units| (isa, units)));
    }
    #[cfg(target_arch = "x86_64")]
    {
        use crate::units::{Matrix, PairDot};
        all.retain(|&(isa, _)| isa != Isa::Wide);
        let vectors = Units { byte_dot: true, pair_dot: Some(PairDot::Model), matrix: None };
        all.extend([vectors, Units { matrix: Some(Matrix::Model), ..vectors }].map(|units| (Isa::Wide, units)));
    }
    all.dedup();
    all
}

fn machine(isa: Isa, units: Units, threads: usize) -> Machine {
    Machine::new(isa, units, threads, std::time::Duration::from_micros(100))
}

/// A device with one thread and one with three, and their instructions.
type Twins = ((Isa, Units), [Device; 2]);

/// The devices in `f32`. Those that differ only in their units for integers are left to [`INTEGER_DEVICES`].
static DEVICES: LazyLock<Vec<Twins>> = LazyLock::new(|| {
    let mut devices = INTEGER_DEVICES.clone();
    devices.dedup_by_key(|((isa, _), _)| *isa);
    devices
});

static INTEGER_DEVICES: LazyLock<Vec<Twins>> = LazyLock::new(|| {
    let device = |isa, units, threads| Device::new(Cpu::new(machine(isa, units, threads), None));
    instructions().into_iter().map(|(isa, units)| ((isa, units), [1, 3].map(|n| device(isa, units, n)))).collect()
});

/// A fixed run of `cases` cases. `PROPTEST_CASES` asks for a longer one.
fn config(cases: u32) -> Config {
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { Config::default().cases } else { cases };
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Config::default() }
}

/// Checks that `run` gives `expected` on every device, to within `tolerance` of the largest finite value or of 1, and
/// the same bits at each thread count.
fn check(expected: &Tensor, tolerance: f64, run: impl Fn(&Device) -> Result<Tensor>) -> Result<()> {
    check_on(&DEVICES, expected, tolerance, run)
}

fn check_on(
    devices: &[Twins],
    expected: &Tensor,
    tolerance: f64,
    run: impl Fn(&Device) -> Result<Tensor>,
) -> Result<()> {
    let wanted = expected.to_scalars()?;
    let scale = wanted.iter().map(|value| value.to_f64().abs()).filter(|size| size.is_finite()).fold(1.0, f64::max);
    for (isa, [one, several]) in devices {
        let actual = run(one)?;
        assert_eq!((actual.dtype(), actual.shape()), (expected.dtype(), expected.shape()));
        for (index, (&got, &want)) in actual.to_scalars()?.iter().zip(&wanted).enumerate() {
            let close = matches!((got, want), (Scalar::Float(got), Scalar::Float(want))
                if (got - want).abs() <= tolerance * scale || got.is_nan() && want.is_nan());
            assert!(got == want || close, "{isa:?} gives {got} for {want} at element {index} of {expected:?}");
        }
        assert!(actual.to_bytes()? == run(several)?.to_bytes()?, "{isa:?} depends on the thread count");
    }
    Ok(())
}

/// Checks an eager computation against the same on `Host`.
fn check_eager(inputs: &[Tensor], tolerance: f64, compute: impl Fn(&[Tensor]) -> Result<Tensor>) -> Result<()> {
    check_eager_on(&DEVICES, inputs, tolerance, compute)
}

fn check_eager_on(
    devices: &[Twins],
    inputs: &[Tensor],
    tolerance: f64,
    compute: impl Fn(&[Tensor]) -> Result<Tensor>,
) -> Result<()> {
    let on = |device: &Device| compute(&inputs.iter().map(|input| input.to(device)).collect::<Result<Vec<_>>>()?);
    check_on(devices, &on(&Device::host())?, tolerance, on)
}

/// Checks a compiled graph of one input against the same, unoptimised, on `Host`. Gives the names of its ops.
fn check_compiled(input: &Tensor, tolerance: f64, build: impl Fn(&Expr) -> Result<Expr>) -> Result<Vec<String>> {
    check_compiled_on(&DEVICES, input, tolerance, build)
}

fn check_compiled_on(
    devices: &[Twins],
    input: &Tensor,
    tolerance: f64,
    build: impl Fn(&Expr) -> Result<Expr>,
) -> Result<Vec<String>> {
    let x = Expr::input(TensorType::from(input));
    let graph = Graph::new(vec![x.clone()], vec![build(&x)?])?;
    let run =
        |compiler: Compiler| Ok(compiler.compile(&graph)?.run(vec![input.clone().into()])?[0].as_tensor()?.clone());
    check_on(devices, &run(Compiler::new(&Device::host()).optimise(false))?, tolerance, |device| {
        run(Compiler::new(device))
    })?;
    Ok(Compiler::new(&DEVICES[0].1[0]).transform(&graph)?.ops().iter().map(|op| op.op().name()).collect())
}

/// The rounding error to allow a sum of products in this type.
fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => 2e-3,
        DType::BF16 => 2e-2,
        _ => 1e-5,
    }
}

fn float() -> impl Strategy<Value = DType> {
    prop_oneof![6 => Just(DType::F32), 1 => Just(DType::F16), 1 => Just(DType::BF16)]
}

/// Mostly small sizes, 0 and 1 among them, and some up to `most`.
fn size(most: usize) -> impl Strategy<Value = usize> {
    prop_oneof![1 => Just(0), 8 => 1..5usize, 16 => 1..=most]
}

/// A random chain of the maps that follow products, on operands that broadcast to `y`.
fn epilogue(y: Expr, channel_axis: usize, seed: u64) -> Result<Expr> {
    let (mut random, dtype) = (Random::new(seed), y.element_type()?);
    let shape = y.dims()?.iter().map(|size| size.size()).collect::<Result<Vec<_>>>()?;
    let per_channel: Vec<usize> =
        (0..shape.len()).map(|axis| if axis == channel_axis { shape[axis] } else { 1 }).collect();
    let mut result = y.clone();
    for step in 0..9 {
        let any = random.broadcastable(&shape);
        result = match step {
            _ if random.below(3) != 0 => result,
            0 => result.mul(random.tensor(&per_channel, dtype)?.lazy())?,
            1 => result.add(random.tensor(&per_channel, dtype)?.lazy())?,
            2 => result.add(random.tensor(&shape, dtype)?.lazy())?,
            3 => result.add(random.tensor(&any, dtype)?.lazy())?,
            4 => result.leaky_relu(0.25)?,
            5 => result.relu()?,
            6 => result.clamp(-0.5, 0.75)?,
            7 => result.gelu()?,
            _ => result.sub(&y)?,
        };
    }
    Ok(result)
}
