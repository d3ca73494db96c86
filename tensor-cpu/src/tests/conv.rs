//! Convolution, its transpose and pooling.

use tensor_core::op::{Conv, Fused, Op, Pool, PoolAxis, PoolKind, Sweep};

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

pub(super) fn check_layer(
    x: &Tensor,
    w: &Tensor,
    conv: &Conv,
    transposed: bool,
    tolerance: f64,
    seed: u64,
) -> Result<()> {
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
fn hand_made_fusions_run_whether_or_not_a_kernel_fits_them() -> Result<()> {
    let mut random = Random::new(0);
    let x = Expr::input(TensorType::new(DType::F32, [1]));
    let Op::Map(leaky) = Expr::fuse([&x], |[x]| x.leaky_relu(0.1))?.op().clone() else { unreachable!("it is a map") };
    // Too few channels for the one method that takes a prologue in its stride.
    let signal = [random.tensor(&[2, 5, 31], DType::F32)?, random.tensor(&[4, 5, 3], DType::F32)?];
    let op = Op::from(Fused::new(Op::Conv(Conv::new(1)), 2).after(leaky, 1));
    check_eager(&signal, 1e-5, |x| Tensor::apply(op.clone(), &[&x[0], &x[1]]))?;

    // The first is a chain that the backend runs, though its weights are not constants. The second is not.
    for (groups, shape) in [(9, [9, 1, 3, 3]), (1, [9, 9, 3, 3])] {
        let layers = [Conv::new(2).groups(groups), Conv::new(2)].map(|conv| Fused::new(Op::Conv(conv), 2));
        let inputs = [[1, 9, 8, 8], shape, [5, 9, 1, 1]].map(|shape| random.tensor(&shape, DType::F32).unwrap());
        check_eager(&inputs, 1e-5, |x| Tensor::apply(Op::Chain(layers.clone().into()), &[&x[0], &x[1], &x[2]]))?;
    }
    Ok(())
}
