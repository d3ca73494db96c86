//! Integer and block-quantised products.

use proptest::prelude::*;
use tensor_core::op::{BlockFormat, Conv, Op, Sweep};
use tensor_core::prelude::*;
use tensor_core::{Result, Scalar};

use super::{INTEGER_DEVICES, Random, check_compiled_on, check_eager_on, config, epilogue, size};

/// Bytes of either type that are spread over the whole range, at its ends, or within 7 bits with a few outliers.
fn bytes(random: &mut Random, shape: &[usize]) -> Result<Tensor> {
    let (dtype, kind) = (random.pick(&[DType::U8, DType::I8]), random.below(3));
    random.tensor_of(shape, dtype, |random| {
        let signed = match kind {
            0 => random.below(256) as i64 - 128,
            1 => random.pick(&[-128, 127, 127]),
            _ if random.below(200) == 0 => 127,
            _ => random.below(65) as i64 - 32,
        };
        Scalar::Int(if dtype == DType::U8 { signed + 128 } else { signed })
    })
}

fn zero_point(random: &mut Random, of: &Tensor, shape: &[usize]) -> Result<Tensor> {
    match random.below(3) {
        0 => Tensor::full(shape, if of.dtype() == DType::U8 { 128 } else { 0 }, of.dtype()),
        _ => random.tensor_of(shape, of.dtype(), |random| Scalar::Int(random.below(256) as i64)),
    }
}

/// Sums as bytes, at times added to other bytes. Every scale is a power of two, so that nothing rounds but the ties.
fn requantised(mut sums: Expr, channel_axis: usize, seed: u64) -> Result<Expr> {
    let random = &mut Random::new(seed);
    let shape = sums.dims()?.iter().map(|size| size.size()).collect::<Result<Vec<_>>>()?;
    let mut per_channel = vec![1; shape.len()];
    per_channel[channel_axis] = random.pick(&[shape[channel_axis], shape[channel_axis], 1]);
    if random.below(3) == 0 {
        sums = sums.add(random.tensor(&per_channel, DType::I32)?.lazy())?;
    }
    let scale = random.tensor_of(&per_channel, DType::F32, |random| random.pick(&[0.25, -0.5, 1.0 / 64.0]).into())?;
    let bias = random.tensor_of(&per_channel, DType::F32, |random| (random.below(99) as f64 - 50.0).into())?;
    let x = sums.cast(DType::F32)?.mul(scale.lazy())?.add(bias.lazy())?;
    let grid = |random: &mut Random, dtype| -> Result<[Expr; 2]> {
        Ok([
            Tensor::scalar(random.pick(&[8.0f32, 16.0, 64.0])).lazy(),
            Tensor::full(&[], random.below(99), dtype)?.lazy(),
        ])
    };
    let quantise = |random: &mut Random, x: Expr| {
        let x = [x.relu()?, x.clamp(-70.0, 600.0)?, x][random.below(3)].clone();
        let dtype = random.pick(&[DType::U8, DType::I8]);
        let [scale, zero] = grid(random, dtype)?;
        Ok::<_, tensor_core::Error>([Expr::apply(Op::Quantize, &[&x, &scale, &zero])?, scale, zero])
    };
    let own = quantise(random, x)?;
    if random.below(2) == 0 {
        return Ok(own[0].clone());
    }
    let other = bytes(random, &shape)?;
    let [scale, zero] = grid(random, other.dtype())?;
    let other = Expr::apply(Op::Dequantize, &[&other.lazy(), &scale, &zero])?;
    Ok(quantise(random, Expr::apply(Op::Dequantize, &own.each_ref())?.add(other)?)?[0].clone())
}

/// Checks an integer op exactly, and then with constant weights and a random epilogue.
fn check_integer(op: Op, inputs: [Tensor; 4], channel_axis: usize, seed: u64) -> Result<()> {
    check_eager_on(&INTEGER_DEVICES, &inputs, 0.0, |inputs| {
        Tensor::apply(op.clone(), &inputs.iter().collect::<Vec<_>>())
    })?;
    let product = |x: &Expr| Expr::apply(op.clone(), &[x, &inputs[1].lazy(), &inputs[2].lazy(), &inputs[3].lazy()]);
    check_compiled_on(&INTEGER_DEVICES, &inputs[0], 0.0, |x| requantised(product(x)?, channel_axis, seed))?;
    check_compiled_on(&INTEGER_DEVICES, &inputs[0], 1e-5, |x| {
        let sums = product(x)?;
        if seed.is_multiple_of(4) { sums.add(3) } else { epilogue(sums.cast(DType::F32)?, channel_axis, seed) }
    })
    .map(drop)
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn integer_products_are_exact(m in size(70), k in size(90), n in size(80), batch in 1..3usize, seed: u64) {
        let random = &mut Random::new(seed);
        let k = if seed % 3 == 0 { k / 8 * 8 } else { k };
        let b_shape = if seed % 5 == 0 { vec![batch, k, n] } else { vec![k, n] };
        let (a, b) = (bytes(random, &[batch, m, k])?, bytes(random, &b_shape)?);
        let shapes = [random.broadcastable(&[batch, m, 1]), random.broadcastable(&[1, n])];
        let zeros = [zero_point(random, &a, &shapes[0])?, zero_point(random, &b, &shapes[1])?];
        check_integer(Op::IntMatMul, [a, b, zeros[0].clone(), zeros[1].clone()], 2, seed)?;
    }

    #[test]
    fn integer_convolutions_are_exact(
        sizes in prop::collection::vec((1..4usize, 0..6usize), 1..3),
        (groups, inputs, outputs) in prop_oneof![(1..3usize, size(10), size(20)), (1..40usize, Just(1), Just(1)), (Just(1), Just(40), 1..20usize)],
        seed: u64,
    ) {
        let random = &mut Random::new(seed);
        let is_pointwise = seed % 4 == 1;
        let (mut x_shape, mut w_shape) = (vec![random.below(2) + 1, groups * inputs], vec![groups * outputs, inputs]);
        let mut conv = Conv::new(sizes.len()).groups(groups);
        for (sweep, (taps, extra)) in conv.axes.iter_mut().zip(sizes) {
            if !is_pointwise {
                let [stride, dilation, before, after] = [2, 2, 3, 3].map(|end| random.below(end));
                *sweep = Sweep { stride: stride + 1, dilation: dilation + 1, pad_before: before.into(), pad_after: after.into() };
            }
            x_shape.push(sweep.span(taps).size()? + extra);
            w_shape.push(if is_pointwise { 1 } else { taps });
        }
        let (x, w) = (bytes(random, &x_shape)?, bytes(random, &w_shape)?);
        let per_channel = [random.pick(&[1, w_shape[0]])];
        let (x_zero, w_zero) = (zero_point(random, &x, &[])?, zero_point(random, &w, &per_channel)?);
        check_integer(Op::IntConv(conv), [x, w, x_zero, w_zero], 1, seed)?;
    }

    #[test]
    fn quantising_and_dequantising_match(len in size(70), signed: bool, stages in 1..4usize, seed: u64) {
        let random = &mut Random::new(seed);
        // Multiples of a quarter, so that there are ties, with some values far out of range.
        let value = |random: &mut Random| match random.below(20) {
            0 => random.pick(&[f64::NAN, f64::INFINITY, -1e20]),
            _ => random.below(800) as f64 / 4.0 - 100.0,
        };
        let x = random.tensor_of(&[2, len], DType::F32, |random| value(random).into())?;
        let zero = Tensor::full(&[], random.below(100), if signed { DType::I8 } else { DType::U8 })?;
        let scales = [0.5f32, random.pick(&[0.5, 0.3]), 0.7].map(Tensor::scalar);
        check_compiled_on(&INTEGER_DEVICES, &x, 0.0, |x| {
            let mut stages = [Op::Quantize, Op::Dequantize, Op::Quantize].into_iter().zip(&scales).take(stages);
            stages.try_fold(x.clone(), |x, (op, scale)| Expr::apply(op, &[&x, &scale.lazy(), &zero.lazy()]))
        })?;
    }

    #[test]
    fn block_quantised_products_match(
        m in size(9), k in size(150), n in size(80),
        bits in prop::sample::select(vec![2usize, 4, 4, 8]),
        block in prop::sample::select(vec![16usize, 32, 128]),
        precision in prop::sample::select(vec![DType::F32, DType::F16, DType::BF16]),
        int8_activations: bool, has_zeros: bool, seed: u64,
    ) {
        let (random, blocks) = (&mut Random::new(seed), k.div_ceil(block));
        let extreme = seed % 3 == 0;
        let code = |random: &mut Random| Scalar::Int(if extreme { 255 } else { random.below(256) as i64 });
        let codes = random.tensor_of(&[n, blocks, block * bits / 8], DType::U8, code)?;
        // Whole steps of a peak that every block has, so that rounding to 8 bits loses nothing.
        let step = |index: &[usize], random: &mut Random| if extreme || index[2].is_multiple_of(16) { 127.0 } else { random.below(255) as f32 - 127.0 };
        let a = Tensor::from_fn(&[2, m, k], |index| step(index, random) / 64.0)?;
        let mut inputs = vec![a, codes, random.tensor(&[n, blocks], precision)?.cast(DType::F32)?];
        if has_zeros {
            inputs.push(random.tensor_of(&[n, blocks], DType::F32, |random| Scalar::Int(random.below(1 << bits) as i64))?);
        }
        let mut op = Op::BlockMatMul(BlockFormat { bits, block, int8_activations });
        if bits == 4 && !has_zeros && seed % 2 == 0 {
            inputs.push(random.tensor(&[16], DType::F32)?);
            op = Op::TableMatMul { block };
        }
        check_eager_on(&INTEGER_DEVICES, &inputs, 1e-5, |inputs| Tensor::apply(op.clone(), &inputs.iter().collect::<Vec<_>>()))?;
        check_compiled_on(&INTEGER_DEVICES, &inputs[0], 1e-4, |a| {
            let weights: Vec<Expr> = inputs[1..].iter().map(Tensor::lazy).collect();
            epilogue(Expr::apply(op.clone(), &[a].into_iter().chain(&weights).collect::<Vec<_>>())?.mul(0.01)?, 2, seed)
        })?;
    }
}

proptest! {
    #![proptest_config(config(12))]

    #[test]
    fn a_matrix_unit_gives_the_bits_of_the_vectors_on_blocks(
        m in 8..70usize, k in 1..150usize, n in 1..80usize, block in prop::sample::select(vec![16usize, 32, 128]),
        has_zeros: bool, seed: u64,
    ) {
        let (random, blocks) = (&mut Random::new(seed), k.div_ceil(block));
        let codes = random.tensor_of(&[n, blocks, block / 2], DType::U8, |random| Scalar::Int(random.below(256) as i64))?;
        let mut inputs = vec![random.tensor(&[m, k], DType::F32)?, codes, random.tensor(&[n, blocks], DType::F32)?];
        if has_zeros {
            inputs.push(random.tensor_of(&[n, blocks], DType::F32, |random| Scalar::Int(random.below(16) as i64))?);
        }
        let op = Op::BlockMatMul(BlockFormat { bits: 4, block, int8_activations: true });
        let run = |device| {
            let placed = inputs.iter().map(|input| input.to(device)).collect::<Result<Vec<_>>>()?;
            Tensor::apply(op.clone(), &placed.iter().collect::<Vec<_>>())?.to_bytes()
        };
        // A device with a matrix unit follows the same without.
        for pair in INTEGER_DEVICES.windows(2).filter(|pair| pair[1].0.1.matrix.is_some()) {
            let expected = run(&pair[0].1[0])?;
            prop_assert!(run(&pair[1].1[0])? == expected && run(&pair[1].1[1])? == expected);
        }
    }
}
