//! Products in `bf16`. Operands that it holds exactly must give the results of `f32`, which shows up any fault of packing.

use tensor_core::op::{self, BlockFormat, Conv, Op, Sweep};

use super::*;

/// Those with no unit for `bf16` are here once for each instruction set, but for the slow portable one of x86.
static NARROW: LazyLock<Vec<Twins>> = LazyLock::new(|| {
    let device = |isa, units, threads| Device::new(Cpu::new(machine(isa, units, threads), None).in_bf16());
    let mut all = instructions();
    all.dedup_by_key(|(isa, units)| (*isa, units.pair_dot, units.matrix));
    all.retain(|(isa, _)| isa.name() != "portable" || Isa::available().len() < 3);
    all.into_iter().map(|(isa, units)| ((isa, units), [1, 3].map(|threads| device(isa, units, threads)))).collect()
});

fn rounded(x: &Tensor) -> Result<Tensor> {
    x.to(&Device::host())?.cast(DType::BF16)?.cast(DType::F32)
}

/// A tensor in any layout, whose elements `bf16` holds.
fn exact(random: &mut Random, shape: &[usize], dtype: DType) -> Result<Tensor> {
    random.tensor_of(shape, dtype, |random| (random.below(255) as f64 / 128.0 - 1.0).into())
}

/// A tensor whose elements need all the digits of `f32`.
fn inexact(random: &mut Random, shape: &[usize]) -> Result<Tensor> {
    random.tensor_of(shape, DType::F32, |random| (random.below(1 << 20) as f64 / 500_000.0 - 1.0).into())
}

proptest! {
    #![proptest_config(config(16))]

    #[test]
    fn products_of_exact_operands_match_the_host(
        batch in prop::collection::vec(1..3usize, 0..2), m in prop_oneof![1..10usize, 10..50usize],
        k in prop_oneof![3 => 28..80usize, 1 => 280..330usize], n in 28..90usize, dtype in float(), seed: u64,
    ) {
        let random = &mut Random::new(seed);
        let shape = [random.broadcastable(&batch), vec![k, n]].concat();
        let (x, w) = (exact(random, &[batch, vec![m, k]].concat(), dtype)?, exact(random, &shape, dtype)?);
        let build = |input: &Expr| epilogue(input.matmul(&w.lazy())?, x.rank() - 1, seed);
        check_compiled_on(&NARROW, &x, 4.0 * tolerance(dtype), build)?;
        check_eager_on(&NARROW, &[x, w], tolerance(dtype), |x| x[0].matmul(&x[1]))?;
    }

    #[test]
    fn convolutions_of_exact_operands_match_the_host(
        (inputs, taps) in prop_oneof![(Just(3usize), 4..6usize), (9..20usize, 2..4usize), (32..40usize, Just(1))],
        groups in 1..3usize, outputs in 32..50usize, stride in 1..3usize, transposed: bool, seed: u64,
    ) {
        let random = &mut Random::new(seed);
        let conv = Conv { axes: [0, 1].map(|_| Sweep::new(stride, taps / 2)).into_iter().collect(), groups };
        let x = exact(random, &[1, groups * inputs, 4, 5], DType::F32)?;
        let (op, shape) = match transposed {
            true => (Op::ConvTranspose(conv), [groups * inputs, outputs, taps, taps]),
            false => (Op::Conv(conv), [groups * outputs, inputs, taps, taps]),
        };
        let w = exact(random, &shape, DType::F32)?;
        check_compiled_on(&NARROW, &x, 1e-4, |x| epilogue(Expr::apply(op.clone(), &[x, &w.lazy()])?, 1, seed))?;
    }
}

proptest! {
    #![proptest_config(config(6))]

    #[test]
    fn attention_is_within_the_rounding_of_its_weights(
        queries in 32..75usize, keys in 32..60usize, depth in 32..42usize, width in 32..42usize, causal: bool, seed: u64,
    ) {
        let random = &mut Random::new(seed);
        let shapes = [[1, 1, queries, depth], [1, 1, keys, depth], [1, 1, keys, width]];
        let inputs = shapes.iter().map(|shape| exact(random, shape, DType::F32)).collect::<Result<Vec<_>>>()?;
        let op = Op::Attention(op::Attention { scale: 0.5, causal, zero_masked_rows: true });
        // Each weight is off by at most 2^-9 of itself, and no value is beyond 1.
        check_eager_on(&NARROW, &inputs, 1.0 / 256.0, |x| Tensor::apply(op.clone(), &x.iter().collect::<Vec<_>>()))?;
    }

    #[test]
    fn block_quantised_products_of_exact_operands_match_the_host(
        m in 12..40usize, k in 32..100usize, n in 32..80usize, seed: u64,
    ) {
        let (random, blocks) = (&mut Random::new(seed), k.div_ceil(32));
        let codes = random.tensor_of(&[n, blocks, 16], DType::U8, |random| Scalar::Int(random.below(256) as i64))?;
        let scales = random.tensor_of(&[n, blocks], DType::F32, |random| random.pick(&[0.5, -0.375]).into())?;
        let op = Op::BlockMatMul(BlockFormat { bits: 4, block: 32, int8_activations: false });
        let inputs = [exact(random, &[m, k], DType::F32)?, codes, scales];
        check_eager_on(&NARROW, &inputs, 1e-5, |x| Tensor::apply(op.clone(), &x.iter().collect::<Vec<_>>()))?;
    }
}

fn compiled(compiler: Compiler, x: &Tensor, build: impl Fn(&Expr) -> Result<Expr>) -> Result<Tensor> {
    let input = Expr::input(TensorType::from(x));
    let graph = Graph::new(vec![input.clone()], vec![build(&input)?])?;
    compiler.compile(&graph)?.run(vec![x.clone().into()])?.remove(0).into_tensor()
}

#[test]
fn operands_are_rounded_to_the_nearest_and_activations_only_for_a_unit() -> Result<()> {
    let random = &mut Random::new(0);
    // One row streams groups of four panels.
    for (rows, cols) in [(1, 300), (19, 40)] {
        let (x, w) = (inexact(random, &[rows, 37])?, inexact(random, &[37, cols])?);
        for twins in NARROW.chunks(1) {
            let left = if twins[0].0.1.pair_dot.is_some() { rounded(&x)? } else { x.to(&Device::host())? };
            let run = |device: &Device| compiled(Compiler::new(device), &x, |x| x.matmul(&w.lazy()));
            check_on(twins, &left.matmul(&rounded(&w)?)?, 1e-5, run)?;
        }
    }
    Ok(())
}

#[test]
fn layers_that_gain_nothing_are_not_rounded() -> Result<()> {
    let random = &mut Random::new(0);
    let (x, w) = (inexact(random, &[40, 12])?, inexact(random, &[12, 40])?);
    check_compiled_on(&NARROW, &x, 1e-5, |x| x.matmul(&w.lazy()))?;

    let images = inexact(random, &[1, 32, 4, 4])?;
    let (depthwise, pointwise) = (inexact(random, &[32, 1, 3, 3])?, inexact(random, &[32, 32, 1, 1])?);
    let block = |x: &Expr| {
        x.conv(&depthwise.lazy(), None, &Conv::new(2).groups(32))?.conv(&pointwise.lazy(), None, &Conv::new(2))
    };
    check_compiled_on(&NARROW, &images, 1e-5, block).map(drop)
}

#[test]
fn ops_with_a_listed_label_are_not_rounded() -> Result<()> {
    let random = &mut Random::new(0);
    let (x, w) = (inexact(random, &[1, 1, 32, 32])?, inexact(random, &[32, 32])?);
    let build = |x: &Expr| {
        let y = Expr::labelled("projection", || x.matmul(&w.lazy()))?.tanh()?;
        let op = Op::Attention(op::Attention { scale: 0.5, causal: false, zero_masked_rows: false });
        Expr::labelled("attention", || Expr::apply(op, &[&y, &y, &y]))
    };
    let expected = compiled(Compiler::new(&Device::host()), &x, build)?;
    let run = |device: &Device| compiled(Compiler::new(device).keep_f32(["projection", "attention"]), &x, build);
    check_on(&NARROW, &expected, 1e-5, run)
}

#[test]
fn nan_and_infinity_reach_only_their_own_results() -> Result<()> {
    let special = |index: &[usize]| match index {
        [3, 32] => f32::NAN,
        [5, 0] => f32::INFINITY,
        _ => 1.0,
    };
    let x = Tensor::from_fn(&[33, 33], special)?;
    check_compiled_on(&NARROW, &x, 0.0, |input| input.matmul(&x.lazy())).map(drop)
}
