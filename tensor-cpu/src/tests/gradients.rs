//! The kernels behind gradients.

use proptest::prelude::*;
use tensor_core::op::{Attention, Conv, Norm, Op, Pool, PoolKind, Scoring, Sweep};
use tensor_core::prelude::*;
use tensor_core::{Result, Scalar};

use super::{Random, check_eager, config, size};

fn check_op(op: &Op, inputs: &[Tensor]) -> Result<()> {
    check_eager(inputs, 1e-5, |inputs| Tensor::apply(op.clone(), &inputs.iter().collect::<Vec<_>>()))
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn gradients_of_weights_match(
        sizes in prop::collection::vec((1..4usize, 0..6usize), 1..3),
        (groups, inputs, outputs) in prop_oneof![(1..3usize, size(15), size(20)), (1..20usize, Just(1), Just(1))],
        seed: u64,
    ) {
        let random = &mut Random::new(seed);
        let mut conv = Conv::new(sizes.len()).groups(groups);
        let (mut x_shape, mut counts) = (vec![random.below(3), groups * inputs], vec![]);
        for (sweep, &(taps, extra)) in conv.axes.iter_mut().zip(&sizes) {
            let [stride, dilation, before, after] = [2, 4, 3, 3].map(|end| random.below(end));
            *sweep = Sweep { stride: stride + 1, dilation: dilation / 3 + 1, pad_before: before.into(), pad_after: after.into() };
            let len = sweep.span(taps).size()? + if sizes.len() == 1 && inputs * outputs * groups < 9 { extra * 500 } else { extra };
            x_shape.push(len);
            counts.push(sweep.count(len, taps).size()?);
        }
        let grad = random.tensor(&[&[x_shape[0], groups * outputs], &counts[..]].concat(), DType::F32)?;
        let op = Op::ConvWeightsGrad { conv, size: sizes.iter().map(|&(taps, _)| taps.into()).collect() };
        check_op(&op, &[random.tensor(&x_shape, DType::F32)?, grad])?;
    }

    #[test]
    fn gradients_of_pooling_match_even_with_ties(channels in size(20), window in 1..4usize, stride in 1..3usize, kind in 0..3usize, seed: u64) {
        let random = &mut Random::new(seed);
        let kind = [PoolKind::Max, PoolKind::Mean { count_padding: true }, PoolKind::Mean { count_padding: false }][kind];
        let pool = Pool { kind, ..Pool::max(&[window, 2]).stride(stride).padding(usize::from(window > 1)) };
        let x = random.tensor_of(&[2, channels, 5, 4], DType::F32, |random| Scalar::Int(random.below(4) as i64))?;
        let grad = random.tensor(x.pool(&pool)?.shape(), DType::F32)?;
        check_op(&Op::PoolGrad(pool), &[x, grad])?;
    }

    #[test]
    fn gradients_of_norms_match(rows in size(5), len in size(70), centre: bool, operands in 2..4usize, seed: u64) {
        let random = &mut Random::new(seed);
        let inputs = [&[2, rows, len][..], &[2, rows, len], &[len]].map(|shape| random.tensor(shape, DType::F32).unwrap());
        check_op(&Op::NormGrad(Norm { centre, axes: 1, epsilon: 0.1 }), &inputs[..operands])?;
    }

    #[test]
    fn gradients_of_attention_match(
        (queries, keys) in prop_oneof![9 => (size(70), size(70)), 1 => (Just(530), size(9))],
        (depth, width) in (size(20), size(70)),
        causal: bool,
        has_mask: bool,
        seed: u64,
    ) {
        let random = &mut Random::new(seed);
        let (heads, width) = if queries > 70 { (1, width.min(3)) } else { (2, width) };
        let shapes = [[1, heads, queries, depth], [1, 1, keys, depth], [1, 1, keys, width], [1, heads, queries, width], [1, 1, queries, keys]];
        let inputs = shapes.map(|shape| random.tensor(&shape, DType::F32).unwrap());
        let op = Op::AttentionGrad(Attention { scale: 0.3, causal, zero_masked_rows: true }, Scoring { has_mask, ..Scoring::default() });
        check_eager(&inputs[..4 + usize::from(has_mask)], 1e-4, |inputs| {
            let outputs = Tensor::apply_many(op.clone(), &Vec::from_iter(inputs))?;
            Tensor::concat(&outputs.iter().map(|output| output.flatten(0, 3)).collect::<Result<Vec<_>>>()?, 0)
        })?;
    }

    #[test]
    fn sums_of_maps_match(shape in prop_oneof![prop::collection::vec(size(14), 0..5), Just(vec![3, 5000])], seed: u64) {
        let random = &mut Random::new(seed);
        let axes: Vec<usize> = (0..shape.len()).filter(|_| random.below(2) == 0).collect();
        let other = random.broadcastable(&shape);
        let inputs = [random.tensor(&other, DType::F32)?, random.tensor(&shape, DType::F32)?];
        check_eager(&inputs, 1e-5, |x| Tensor::fuse_sum([&x[0], &x[1]], &axes, |[a, b]| a * b + 0.5))?;
    }
}
