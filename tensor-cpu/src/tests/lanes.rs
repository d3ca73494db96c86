//! Work along each axis of a tensor in any order, with lanes that are long, short and side by side.

use tensor_core::op::{Op, Reduction};

use super::*;

/// A dense tensor with its axes in a random order, and one of those axes.
fn block(random: &mut Random, shape: &[usize], dtype: DType) -> Result<(Tensor, usize)> {
    let (from, to) = (random.below(shape.len()), random.below(shape.len()));
    Ok((random.tensor(shape, dtype)?.contiguous()?.move_axis(from, to)?, random.below(shape.len())))
}

fn shape() -> impl Strategy<Value = Vec<usize>> {
    prop_oneof![
        (1..4usize, 1..40usize, 1..40usize).prop_map(|sizes| <[usize; 3]>::from(sizes).to_vec()),
        (1..8usize, 500..1100usize).prop_map(|(short, long)| vec![long, short]),
    ]
}

proptest! {
    #![proptest_config(config(32))]

    #[test]
    fn every_axis_matches_the_host(shape in shape(), dtype in float(), seed: u64) {
        let (x, axis) = block(&mut Random::new(seed), &shape, dtype)?;
        let (inputs, error) = (&[x], tolerance(dtype));
        check_eager(inputs, error, |x| x[0].softmax(axis))?;
        check_eager(inputs, error, |x| x[0].log_softmax(axis))?;
        check_eager(inputs, error, |x| x[0].cast(DType::F32)?.mul(0.1)?.add(1)?.reduce(Reduction::Product, axis, false))?;
        check_eager(inputs, error, |x| Tensor::apply(Op::CumSum { axis }, &[&x[0]]))?;
    }

    #[test]
    fn extremes_keep_their_ties_and_their_nans(shape in shape(), (max, last, seed) in any::<(bool, bool, u64)>()) {
        let mut random = Random::new(seed);
        let values = [0.0, -0.0, 1.0, 1.0, -2.0, -2.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        let values = &values[..2 + random.below(values.len() - 1)];
        let x = random.tensor_of(&shape, DType::F32, |random| Scalar::Float(random.pick(values)))?;
        let (inputs, axis) = (&[x], random.below(shape.len()));
        check_eager(inputs, 0.0, |x| Tensor::apply(Op::ArgReduce { axis, max, last }, &[&x[0]]))?;
        check_eager(inputs, 0.0, |x| x[0].reduce(if max { Reduction::Max } else { Reduction::Min }, axis, false)?.add(0.0))?;
        check_eager(inputs, 0.0, |x| Ok(x[0].topk(shape[axis].min(3), axis, max)?.1))?;
    }

    #[test]
    fn lookups_share_indices_or_not(shape in shape(), dtype in prop::sample::select(&[DType::F32, DType::I64, DType::U8][..]), seed: u64) {
        let mut random = Random::new(seed);
        let (x, axis) = block(&mut random, &shape, dtype)?;
        let (len, mut place) = (x.shape()[axis], 0);
        let sizes: Vec<usize> = (0..x.rank()).map(|other| if other == axis || random.one_in(2) { x.shape()[other] } else { 1 }).collect();
        let indices = random.tensor_of(&sizes, DType::I64, |random| {
            place = if random.one_in(20) { random.below(len) } else { (place + 1) % len };
            Scalar::Int(place as i64 - if random.one_in(50) { len as i64 } else { 0 })
        })?;
        let inputs = &[x, indices];
        check_eager(inputs, 0.0, |x| x[0].gather(axis, &x[1]))?;
        for combine in [None, Some(Reduction::Sum), Some(Reduction::Max)] {
            check_eager(inputs, 1e-5, |x| x[0].scatter_with(axis, &x[1], &x[0], combine))?;
        }
    }

    #[test]
    fn woven_and_picked_copies_match_the_host(
        (rows, len, count) in (1..12usize, 1..70usize, 1..6usize),
        dtype in prop::sample::select(&[DType::F32, DType::F16, DType::U8, DType::I64][..]),
        seed: u64,
    ) {
        let inputs = &[Random::new(seed).tensor(&[rows, count, len], dtype)?.contiguous()?];
        check_eager(inputs, 0.0, |x| x[0].transpose(1, 2)?.contiguous())?;
        check_eager(inputs, 0.0, |x| x[0].transpose(0, 2)?.contiguous())?;
        check_eager(inputs, 0.0, |x| x[0].repeat_interleave(2, count)?.contiguous())?;
        check_eager(inputs, 0.0, |x| x[0].slice(2, 0, i64::MAX, count as i64)?.contiguous())?;
        check_eager(inputs, 0.0, |x| x[0].flip(2)?.contiguous())?;
    }
}

#[test]
fn runs_of_instructions_give_what_each_does_in_turn() -> Result<()> {
    let mut random = Random::new(0);
    let special = Tensor::vector([f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, -3.0]);
    let x =
        Tensor::concat(&[random.tensor(&[6, 5], DType::F32)?.mul(4)?, special.unsqueeze(0)?], 0)?.repeat([90, 1])?;
    let (scale, bias) = (random.tensor(&[5], DType::F32)?.lazy(), random.tensor(&[630, 1], DType::F32)?.lazy());
    check_compiled(&x, 0.0, |x| (x * 0.25 + 0.5).clamp(0, 1))?;
    check_compiled(&x, 0.0, |x| x.mul((x + 3).clamp(0, 6)))?;
    check_compiled(&x, 0.0, |x| (x * &scale + &bias).relu())?;
    check_compiled(&x, 0.0, |x| (x + &bias).minimum(2))?;
    check_compiled(&x, 0.0, |x| x.leaky_relu(&scale))?;
    check_compiled(&x, 0.0, |x| x.lt(1)?.where_(&scale, x)?.add(x.gt(-1)?.where_(x, &bias)))?;
    Ok(())
}

#[test]
fn quantised_elementwise_ops_match_the_host() -> Result<()> {
    for dtype in [DType::U8, DType::I8] {
        let codes = Tensor::from_scalars(0..256i64, dtype, &[256])?;
        // These scales leave no value near a tie.
        let with = |op: Op, x: &Expr, scale: f32| {
            Expr::apply(op, &[x, &Tensor::scalar(scale).lazy(), &Tensor::scalar(7i32).cast(dtype)?.lazy()])
        };
        let (decoded, other) = (|x: &Expr| with(Op::Dequantize, x, 0.25), codes.flip(0)?.lazy());
        check_compiled(&codes, 0.0, |x| with(Op::Quantize, &decoded(x)?.add(decoded(&x.roll(0, 9)?))?, 0.75))?;
        check_compiled(&codes, 0.0, |x| {
            with(Op::Quantize, &decoded(x)?.mul(decoded(&x.maximum(&other)?))?, 7.0 / 16.0)
        })?;
        check_compiled(&codes, 0.0, |x| with(Op::Quantize, &decoded(x)?.leaky_relu(0.5)?, 0.125))?;
    }
    Ok(())
}
