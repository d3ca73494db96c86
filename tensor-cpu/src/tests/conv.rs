//! Convolution, its transpose and pooling.

use tensor_core::op::{Conv, Pool, PoolAxis, PoolKind, Sweep};

use super::*;

/// An input size, a window size and its sweep.
fn axis() -> impl Strategy<Value = (usize, usize, Sweep)> {
    (0..7usize, 1..4usize, 1..4usize, 1..3usize, 0..3usize, 0..3usize).prop_map(
        |(spare, taps, stride, dilation, before, after)| {
            let size = ((taps - 1) * dilation + 1).saturating_sub(before + after).max(1) + spare;
            (size, taps, Sweep { stride, dilation, pad_before: before.into(), pad_after: after.into() })
        },
    )
}

fn axes() -> impl Strategy<Value = Vec<(usize, usize, Sweep)>> {
    prop_oneof![6 => prop::collection::vec(axis(), 1..3), 1 => prop::collection::vec(axis(), 3)]
}

/// Groups, and the inputs and outputs of each.
fn channels() -> impl Strategy<Value = (usize, usize, usize)> {
    prop_oneof![(Just(1), size(11), size(20)), (1..4usize, 1..10usize, 1..6usize), (1..40usize, Just(1), Just(1))]
}

fn check_layer(x: &Tensor, w: &Tensor, conv: &Conv, transposed: bool, tolerance: f64, seed: u64) -> Result<()> {
    fn layer<T: Layers>(x: &T, w: &T, conv: &Conv, transposed: bool) -> Result<T> {
        if transposed { x.conv_transpose(w, None, conv) } else { x.conv(w, None, conv) }
    }
    if seed.is_multiple_of(3) {
        check_eager(&[x.clone(), w.clone()], tolerance, |inputs| layer(&inputs[0], &inputs[1], conv, transposed))
    } else {
        check_compiled(x, 4.0 * tolerance, |x| epilogue(layer(x, &w.lazy(), conv, transposed)?, 1, seed)).map(drop)
    }
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn convolutions_match_the_host(
        images in size(2).prop_map(|n| n.min(2)), (groups, inputs, outputs) in channels(), axes in axes(),
        dtype in float(), seed: u64,
    ) {
        let mut random = Random::new(seed);
        let x: Vec<usize> = [images, groups * inputs].into_iter().chain(axes.iter().map(|axis| axis.0)).collect();
        let w: Vec<usize> = [groups * outputs, inputs].into_iter().chain(axes.iter().map(|axis| axis.1)).collect();
        let conv = Conv { axes: axes.into_iter().map(|axis| axis.2).collect(), groups };
        check_layer(&random.tensor(&x, dtype)?, &random.tensor(&w, dtype)?, &conv, false, tolerance(dtype), seed)?;
    }

    #[test]
    fn transposed_convolutions_match_the_host(
        images in 1..3usize, (groups, inputs, outputs) in channels(), axes in prop::collection::vec(axis(), 1..3),
        dtype in float(), seed: u64,
    ) {
        let mut random = Random::new(seed);
        let x: Vec<usize> =
            [images, groups * inputs].into_iter().chain(axes.iter().map(|axis| axis.0 / 2 + 3)).collect();
        let w: Vec<usize> =
            [groups * inputs, outputs].into_iter().chain(axes.iter().map(|axis| axis.1 + random.below(2))).collect();
        let sweep = |(.., sweep): (usize, usize, Sweep)| Sweep { pad_after: sweep.pad_after - 2, ..sweep };
        let conv = Conv { axes: axes.into_iter().map(sweep).collect(), groups };
        check_layer(&random.tensor(&x, dtype)?, &random.tensor(&w, dtype)?, &conv, true, tolerance(dtype), seed)?;
    }

    #[test]
    fn pooling_matches_the_host(
        images in 1..3usize, channels in size(70), axes in axes(), kind in 0..5usize, dtype in float(), seed: u64,
    ) {
        let mut random = Random::new(seed);
        let dtype = [DType::U8, DType::I8, dtype][kind.min(2)];
        let kind = if kind < 3 { PoolKind::Max } else { PoolKind::Mean { count_padding: kind == 3 } };
        let shape: Vec<usize> = [images, channels].into_iter().chain(axes.iter().map(|axis| axis.0)).collect();
        let axis = |(_, size, sweep)| PoolAxis { size, sweep, overhang: random.below(2).into() };
        let pool = Pool { kind, axes: axes.into_iter().map(axis).collect() };
        check_eager(&[random.tensor(&shape, dtype)?], tolerance(dtype), |x| x[0].pool(&pool))?;
    }
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn winograd_convolutions_match_the_host(
        taps in prop::sample::select(vec![vec![3, 3], vec![3], vec![5], vec![7]]),
        (inputs, outputs) in (16..19usize, prop_oneof![4 => 16..20usize, 1 => 130..133usize]),
        dilation in 1..4usize, padding in 0..4usize, seed: u64,
    ) {
        let mut random = Random::new(seed);
        let (images, spare) = (1 + random.below(2), if outputs > 100 { 3 } else if taps.len() == 1 { 450 } else { 9 });
        let size = |taps: &usize| ((taps - 1) * dilation + 1).saturating_sub(2 * padding).max(1) + random.below(spare);
        let x: Vec<usize> = [images, inputs].into_iter().chain(taps.iter().map(size)).collect();
        let conv = Conv::new(taps.len()).dilation(dilation).padding(padding);
        let w = random.tensor(&[vec![outputs, inputs], taps].concat(), DType::F32)?;
        check_layer(&random.tensor(&x, DType::F32)?, &w, &conv, false, 1e-5, seed)?;
    }
}

proptest! {
    #![proptest_config(config(32))]

    #[test]
    fn depthwise_chains_match_the_host(
        (images, height, width) in (1..3usize, 5..40usize, 5..14usize),
        (inputs, wide, outputs) in (1..10usize, 2..36usize, 2..10usize),
        (taps, stride, padding) in (prop::sample::select(vec![1, 2, 3, 3, 3, 5]), 1..3usize, 0..4usize),
        layers in 0..4usize, seed: u64,
    ) {
        let mut random = Random::new(seed);
        let x = random.tensor(&[images, if layers == 0 { wide } else { inputs }, height, width], DType::F32)?;
        let first = if inputs < 8 { random.pick(&[1, 3]) } else { 1 };
        let shapes =
            [vec![wide, inputs, first, first], vec![wide, 1, taps, taps], vec![outputs, wide, 1, 1], vec![wide]];
        let w = shapes.iter().map(|shape| Ok(random.tensor(shape, DType::F32)?.lazy())).collect::<Result<Vec<_>>>()?;
        let ops = check_compiled(&x, 1e-5, |x| {
            let x =
                if layers == 0 { x.clone() } else { x.conv(&w[0], Some(&w[3]), &Conv::new(2).padding(first / 2))?.relu()? };
            let x = x.conv(&w[1], None, &Conv::new(2).groups(wide).stride(stride).padding(padding))?;
            let x = if layers == 2 { x } else { x.add(w[3].reshape([wide, 1, 1])?)?.silu()? };
            if layers == 1 { Ok(x) } else { epilogue(x.conv(&w[2], None, &Conv::new(2))?, 1, seed) }
        })?;
        prop_assert_eq!(ops.iter().filter(|name| name.contains("Conv")).count(), 1, "{:?}", ops);
    }
}

#[test]
fn max_pooling_keeps_nan() -> Result<()> {
    let x = Tensor::from_slice(&[1.0, f32::NAN, f32::NAN, 2.0, 3.0, 4.0], &[1, 1, 6])?;
    check_eager(&[x], 0.0, |x| x[0].pool(&Pool::max(&[2])))
}

#[test]
fn a_leaky_relu_joins_the_convolutions_that_read_it() -> Result<()> {
    let mut random = Random::new(0);
    let x = random.tensor(&[2, 17, 61], DType::F32)?;
    let weights = [random.tensor(&[17, 17, 3], DType::F32)?, random.tensor(&[17, 17, 7], DType::F32)?];
    for (slope, joins) in [(0.1, true), (1.5, false)] {
        let ops = check_compiled(&x, 1e-5, |x| {
            let activated = x.leaky_relu(slope)?;
            let narrow = activated.conv(&weights[0].lazy(), None, &Conv::new(1).padding(1))?;
            activated.conv(&weights[1].lazy(), None, &Conv::new(1).dilation(2).padding(6))?.add(x)?.add(narrow)
        })?;
        assert_eq!(ops.iter().any(|name| name == "Map"), !joins, "{ops:?}");
    }
    Ok(())
}

#[test]
fn hand_made_stages_reach_no_kernel_that_they_do_not_fit() -> Result<()> {
    use tensor_core::op::{Op, Reduction, Stage};

    let mut random = Random::new(0);
    let stage = |op: Op, operands| Stage { op, operands };
    let (x, w) = (random.tensor(&[1, 17, 61], DType::F32)?, random.tensor(&[17, 17, 3], DType::F32)?.lazy());
    check_compiled(&x, 1e-4, |x| {
        let activation = Expr::fuse([x], |[x]| x.leaky_relu(0.1))?.op().clone();
        let total = Op::Reduce { op: Reduction::Sum, axes: [2].into_iter().collect() };
        let stages = [stage(activation, 1), stage(Op::Conv(Conv::new(1)), 1), stage(total, 0)];
        Expr::apply(Op::Fused(stages.into()), &[x, &w])
    })?;

    let x = Expr::input(tensor_core::TensorType::new(DType::F32, [1, 9, 8, 8]));
    let w = random.tensor(&[9, 9, 3, 3], DType::F32)?.lazy();
    let dense = [2, 1].map(|operands| stage(Op::Conv(Conv::new(2)), operands));
    let graph = tensor_core::Graph::new(vec![x.clone()], vec![Expr::apply(Op::Fused(dense.into()), &[&x, &w, &w])?])?;
    let input = random.tensor(&[1, 9, 8, 8], DType::F32)?;
    let run =
        tensor_core::Compiler::new(&crate::device()).compile(&graph).and_then(|plan| plan.run(vec![input.into()]));
    assert!(run.unwrap_err().to_string().contains("do not form a chain"));
    Ok(())
}
