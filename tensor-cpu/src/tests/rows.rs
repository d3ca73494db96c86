//! Reductions, scans, softmax, normalisation, gather and scatter.

use tensor_core::op::{Op, Reduction};

use tensor_core::{Compiler, Error, Graph, TensorType};

use super::*;

fn shape() -> impl Strategy<Value = Vec<usize>> {
    (prop::collection::vec(size(5), 0..4), size(90), any::<prop::sample::Index>()).prop_map(|(mut shape, long, at)| {
        shape.insert(at.index(shape.len() + 1), long);
        shape
    })
}

const REDUCTIONS: [Reduction; 4] = [Reduction::Min, Reduction::Max, Reduction::Sum, Reduction::Product];

proptest! {
    #![proptest_config(config(96))]

    #[test]
    fn reductions_match_the_host(shape in shape(), seed: u64) {
        use DType::*;
        let mut random = Random::new(seed);
        let dtype = random.pick(&[F32, F32, F32, F32, F64, F16, I64, I32, U8, Bool]);
        let op = random.pick(&REDUCTIONS[..if dtype == Bool { 2 } else { 4 }]);
        let axes: Vec<usize> = (0..shape.len()).filter(|_| random.below(2) == 0).collect();
        check_eager(&[random.tensor(&shape, dtype)?], tolerance(dtype), |x| x[0].reduce(op, &axes[..], true))?;
    }

    #[test]
    fn scans_match_the_host(mut shape in shape(), (max, last) in any::<(bool, bool)>(), seed: u64) {
        let mut random = Random::new(seed);
        let (axis, dtype) = (random.below(shape.len()), random.pick(&[DType::F32, DType::F64, DType::I64, DType::I32]));
        check_eager(&[random.tensor(&shape, dtype)?], 1e-6, |x| x[0].cumsum(axis))?;
        shape[axis] += 1;
        let rare = random.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]);
        let value =
            |random: &mut Random| Scalar::Float(if random.below(40) == 0 { rare } else { random.below(9) as f64 });
        let x = random.tensor_of(&shape, DType::F32, value)?;
        check_eager(&[x], 0.0, |x| Tensor::apply(Op::ArgReduce { axis, max, last }, &[&x[0]]))?;
    }

    #[test]
    fn softmax_matches_the_host(shape in shape(), log: bool, dtype in float(), seed: u64) {
        let mut random = Random::new(seed);
        let (axis, hidden) = (random.below(shape.len()), random.pick(&[0, 0, 50, 97]));
        let value =
            |random: &mut Random| if random.below(100) < hidden { f64::NEG_INFINITY } else { random.below(4000) as f64 / 100.0 };
        let x = random.tensor_of(&shape, dtype, |random| Scalar::Float(value(random)))?;
        check_eager(&[x], tolerance(dtype), |x| if log { x[0].log_softmax(axis) } else { x[0].softmax(axis) })?;
    }

    #[test]
    fn norms_match_the_host(shape in shape(), centre: bool, dtype in float(), seed: u64) {
        let mut random = Random::new(seed);
        let (axes, mut inputs) = (1 + random.below(shape.len()), vec![random.tensor(&shape, dtype)?]);
        for _ in 0..random.below(3) {
            let shape = random.broadcastable(&shape);
            inputs.push(random.tensor(&shape, dtype)?);
        }
        check_eager(&inputs, tolerance(dtype), |x| {
            if centre { x[0].layer_norm(axes, x.get(1), x.get(2), 1e-2) } else { x[0].rms_norm(axes, x.get(1), 1e-2) }
        })?;
    }

    #[test]
    fn gather_and_scatter_match_the_host(mut shape in shape(), count in size(9), seed: u64) {
        use DType::*;
        let mut random = Random::new(seed);
        let (axis, dtype, index_type) =
            (random.below(shape.len()), random.pick(&[F32, F16, I64, U8]), random.pick(&[I64, I32]));
        shape[axis] += 1;
        let (data, size) = (random.tensor(&shape, dtype)?, shape[axis]);
        shape[axis] = count;
        let index_shape: Vec<usize> =
            (0..shape.len()).map(|other| if other == axis { count } else { random.pick(&[1, shape[other]]) }).collect();
        let indices =
            random.tensor_of(&index_shape, index_type, |random| Scalar::Int(random.below(2 * size) as i64 - size as i64))?;
        let inputs = [data, indices, random.tensor(&shape, dtype)?];
        check_eager(&inputs, 0.0, |x| x[0].gather(axis, &x[1]))?;
        let combine = REDUCTIONS.get(random.below(6)).copied();
        check_eager(&inputs, tolerance(dtype), |x| x[0].scatter_with(axis, &x[1], &x[2], combine))?;
    }
}

#[test]
fn long_sums_stay_accurate() -> Result<()> {
    for (shape, axis) in [([1, 100_000], 1), ([50_000, 2], 0)] {
        let x = Tensor::full(&shape, 0.1, DType::F32)?;
        let expected = Tensor::full(&[shape[1 - axis]], f64::from(0.1f32) * shape[axis] as f64, DType::F32)?;
        check(&expected, 1e-5, |device| x.to(device)?.sum(axis, false))?;
    }
    Ok(())
}

#[test]
fn extremes_keep_nan() -> Result<()> {
    let x = Tensor::from_fn(&[40, 40], |index| if index[0] == 2 * index[1] { f32::NAN } else { index[0] as f32 })?;
    for (op, axis) in [(Reduction::Min, 0), (Reduction::Min, 1), (Reduction::Max, 0), (Reduction::Max, 1)] {
        check_eager(std::slice::from_ref(&x), 0.0, |x| x[0].reduce(op, axis, false))?;
    }
    Ok(())
}

#[test]
fn an_index_out_of_range_is_an_error() -> Result<()> {
    let x = Tensor::zeros(&[3], DType::F32)?.to(&DEVICES[0].1[0])?;
    for index in [3, -4, i64::MIN, i64::MAX] {
        let indices = Tensor::vector([0, 1, index]);
        for error in [x.gather(0, &indices).unwrap_err(), x.scatter(0, &indices, &x).unwrap_err()] {
            assert!(matches!(error.root(), Error::Index(text) if text.contains(&index.to_string())), "{error}");
        }
    }
    Ok(())
}

#[test]
fn a_product_that_starts_with_zero_is_zero_however_large_the_rest() -> tensor_core::Result<()> {
    let x = Tensor::from_fn(&[400], |at| if at[0] == 0 { 0.0f32 } else { 1e6 })?;
    super::check(&Tensor::scalar(0.0f32), 0.0, |device| x.to(device)?.prod(0, false))
}

#[test]
fn a_norm_of_16_bit_floats_that_is_spelt_out_does_not_overflow() -> Result<()> {
    let x = Expr::input(TensorType::new(DType::F16, [1, 4]));
    let centred = x.sub(x.mean(-1, true)?)?;
    let y = centred.div(centred.square()?.mean(-1, true)?.add(1e-5)?.sqrt()?)?;
    let plan = Compiler::new(&DEVICES[0].1[0]).compile(&Graph::new(vec![x], vec![y])?)?;
    let x = Tensor::vector(vec![1000f32, -1000.0, 1000.0, -1000.0]).reshape([1, 4])?.cast(DType::F16)?;
    let y = plan.run(vec![x.into()])?.remove(0).into_tensor()?;
    assert_eq!(y.cast(DType::F32)?.to_vec::<f32>()?, [1.0, -1.0, 1.0, -1.0]);
    Ok(())
}
