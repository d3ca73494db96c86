//! Every kernel against core's `Host`, on each instruction set and at several thread counts.
//!
//! Block sizes and the threshold for threads are tiny under `cfg(test)`, so that small cases reach every path.

mod accuracy;
mod attention;
mod conv;
mod elementwise;
mod gradients;
mod matmul;
mod quantised;
mod rows;
mod sparse;

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestRng};
use tensor_core::prelude::*;
use tensor_core::{Compiler, Graph, Result, Scalar, TensorType};

use crate::backend::Cpu;
use crate::runtime::Machine;
use crate::simd::Isa;

/// For each instruction set, a device with one thread and one with three.
static DEVICES: LazyLock<Vec<(Isa, [Device; 2])>> = LazyLock::new(|| {
    let devices = |isa| (isa, [1, 3].map(|threads| Device::new(Cpu::new(Machine::new(isa, threads)))));
    Isa::available().into_iter().map(devices).collect()
});

/// A fixed run of `cases` cases. `PROPTEST_CASES` asks for a longer one.
fn config(cases: u32) -> Config {
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { Config::default().cases } else { cases };
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Config::default() }
}

/// A source of values and layouts.
struct Random(TestRng);

impl Random {
    fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)))
    }

    fn below(&mut self, end: usize) -> usize {
        self.0.next_u32() as usize % end
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// `shape` with some leading axes dropped and some sizes set to 1.
    fn broadcastable(&mut self, shape: &[usize]) -> Vec<usize> {
        let dropped = if self.below(3) == 0 { self.below(shape.len() + 1) } else { 0 };
        shape[dropped..].iter().map(|&size| if self.below(3) == 0 { 1 } else { size }).collect()
    }

    /// Floats in -1..1, or small integers.
    fn tensor(&mut self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        self.tensor_of(shape, dtype, |random| match dtype.is_float() {
            true => Scalar::Float(random.below(1 << 20) as f64 / f64::from(1 << 19) - 1.0),
            false if dtype == DType::Bool => Scalar::Int(random.below(2) as i64),
            false => Scalar::Int(random.below(19) as i64 - 9),
        })
    }

    /// A view that is row-major, or has its axes permuted, and at times padded, stepped, flipped or broadcast.
    fn tensor_of(
        &mut self,
        shape: &[usize],
        dtype: DType,
        mut value: impl FnMut(&mut Self) -> Scalar,
    ) -> Result<Tensor> {
        let (kind, mut order): (usize, Vec<usize>) = (self.below(5), (0..shape.len()).collect());
        match kind {
            0 => {}
            1 if shape.len() > 2 => order[1..].rotate_left(1),
            _ => (1..order.len()).for_each(|end| order.swap(end, self.below(end + 1))),
        }
        let changes: Vec<usize> = shape.iter().map(|_| if kind > 2 { self.below(8) } else { 7 }).collect();
        let stored =
            |&axis: &usize| [shape[axis] + 3, shape[axis] * 2, 1].get(changes[axis]).copied().unwrap_or(shape[axis]);
        let stored: Vec<usize> = order.iter().map(stored).collect();
        let values: Vec<Scalar> = (0..stored.iter().product()).map(|_| value(self)).collect();
        let mut back: Vec<usize> = (0..shape.len()).collect();
        back.sort_by_key(|&place| order[place]);
        let mut tensor = Tensor::from_scalars(values, dtype, &stored)?.permute(&back[..])?;
        for (axis, change) in changes.into_iter().enumerate() {
            tensor = match change {
                0 => tensor.narrow(axis, 1, shape[axis])?,
                1 => tensor.slice(axis, 0, shape[axis] * 2, 2)?,
                3 => tensor.flip(axis)?,
                _ => tensor,
            };
        }
        tensor.broadcast_to(shape)
    }
}

/// Checks that `run` gives `expected` on every device, to within `tolerance` of the largest finite value or of 1, and
/// the same bits at each thread count.
fn check(expected: &Tensor, tolerance: f64, run: impl Fn(&Device) -> Result<Tensor>) -> Result<()> {
    let wanted = expected.to_scalars()?;
    let scale = wanted.iter().map(|value| value.to_f64().abs()).filter(|size| size.is_finite()).fold(1.0, f64::max);
    for (isa, [one, several]) in &*DEVICES {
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
    let on = |device: &Device| compute(&inputs.iter().map(|input| input.to(device)).collect::<Result<Vec<_>>>()?);
    check(&compute(inputs)?, tolerance, on)
}

/// Checks a compiled graph of one input against the same, unoptimised, on `Host`. Gives the names of its ops.
fn check_compiled(input: &Tensor, tolerance: f64, build: impl Fn(&Expr) -> Result<Expr>) -> Result<Vec<String>> {
    let x = Expr::input(TensorType::from(input));
    let graph = Graph::new(vec![x.clone()], vec![build(&x)?])?;
    let run =
        |compiler: Compiler| Ok(compiler.compile(&graph)?.run(vec![input.clone().into()])?[0].as_tensor()?.clone());
    check(&run(Compiler::new(&Device::host()).optimise(false))?, tolerance, |device| run(Compiler::new(device)))?;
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
