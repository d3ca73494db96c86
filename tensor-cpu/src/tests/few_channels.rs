//! Layers whose method depends on how their images lie, and the rewrites around them.

use tensor_core::op::{Conv, Op, Pool, PoolKind};

use super::*;

/// Dense images of `[n, c, ..]`, channels-first or channels-last.
fn images(random: &mut Random, shape: &[usize], dtype: DType, is_channels_last: bool) -> Result<Tensor> {
    let x = random.tensor(shape, dtype)?;
    if is_channels_last { x.move_axis(1, -1)?.contiguous()?.move_axis(-1, 1) } else { x.contiguous() }
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn convolutions_of_few_channels_match_the_host(
        (groups, inputs, outputs) in (prop::sample::select(&[1usize, 1, 3, 18][..]), 1..4usize, 1..7usize),
        sides in prop_oneof![(8..90usize).prop_map(|x| vec![x]), (2..7usize, 5..40usize).prop_map(|(y, x)| vec![y, x]), Just(vec![2, 3, 17])],
        (taps, stride, dilation, padding) in (1..5usize, 1..4usize, 1..3usize, 0..4usize),
        (dtype, is_channels_last, seed) in (float(), any::<bool>(), any::<u64>()),
    ) {
        let (mut random, spatial) = (Random::new(seed), sides.len());
        prop_assume!(sides.iter().all(|side| side + 2 * padding > (taps - 1) * dilation));
        prop_assume!(groups * inputs * outputs * taps.pow(spatial as u32) < 600);
        let x = images(&mut random, &[&[2, groups * inputs], &sides[..]].concat(), dtype, is_channels_last)?;
        let w = random.tensor(&[vec![groups * outputs, inputs], vec![taps; spatial]].concat(), dtype)?;
        let conv = Conv::new(spatial).stride(stride).dilation(dilation).padding(padding).groups(groups);
        check_compiled(&x, 4.0 * tolerance(dtype), |x| epilogue(Expr::apply(Op::Conv(conv.clone()), &[x, &w.lazy()])?, 1, seed))?;
    }

    #[test]
    fn transposed_convolutions_to_few_channels_become_ordinary_ones(
        (outputs, stride, taps, padding) in (1..5usize, 1..4usize, 1..3usize, 0..2usize),
        sides in prop::collection::vec(3..9usize, 1..3),
        seed: u64,
    ) {
        let (mut random, spatial) = (Random::new(seed), sides.len());
        let x = random.tensor(&[&[2, 5], &sides[..]].concat(), DType::F32)?;
        let w = random.tensor(&[vec![5, outputs], vec![taps * stride; spatial]].concat(), DType::F32)?;
        let op = Op::ConvTranspose(Conv::new(spatial).stride(stride).padding(padding));
        let names = check_compiled(&x, 1e-5, |x| epilogue(Expr::apply(op.clone(), &[x, &w.lazy()])?, 1, seed))?;
        prop_assert!(names.iter().all(|name| !name.contains("ConvTranspose")), "{names:?}");
    }

    #[test]
    fn a_map_runs_within_the_pointwise_convolution_after_it(
        shape in (1..3usize, 8..20usize, 1..9usize, 1..9usize).prop_map(<[usize; 4]>::from),
        (outputs, is_channels_last, seed) in (8..24usize, any::<bool>(), any::<u64>()),
    ) {
        let mut random = Random::new(seed);
        let x = images(&mut random, &shape, DType::F32, is_channels_last)?;
        let gates = random.tensor(&[shape[0], shape[1], 1, 1], DType::F32)?;
        let w = random.tensor(&[outputs, shape[1], 1, 1], DType::F32)?;
        let names = check_compiled(&x, 1e-5, |x| {
            epilogue(Expr::apply(Op::Conv(Conv::new(2)), &[&gates.lazy().mul(x)?.relu()?, &w.lazy()])?, 1, seed)
        })?;
        prop_assert!(names.iter().any(|name| name.starts_with("Map+Conv")), "{names:?}");
    }

    #[test]
    fn pooling_takes_planes_and_pixels_alike(
        (channels, height, width) in (prop::sample::select(&[1usize, 3, 9, 40][..]), 1..6usize, 1..45usize),
        (size, stride, padding) in (1..8usize, 1..6usize, 0..7usize),
        kind in prop::sample::select(&[PoolKind::Max, PoolKind::Mean { count_padding: true }, PoolKind::Mean { count_padding: false }][..]),
        (is_channels_last, seed) in (any::<bool>(), any::<u64>()),
    ) {
        let padding = padding.min(size - 1).max(size.saturating_sub(height.min(width)).div_ceil(2));
        let x = images(&mut Random::new(seed), &[2, channels, height, width], DType::F32, is_channels_last)?;
        let pool = Pool { kind, ..Pool::max(&[size; 2]).stride(stride).padding(padding) };
        check_eager(&[x], 1e-5, |x| x[0].pool(&pool))?;
    }

    #[test]
    fn instances_are_normalised_in_either_layout(
        shape in (1..3usize, 1..30usize, 1..14usize, 2..14usize).prop_map(<[usize; 4]>::from),
        (dtype, is_channels_last, seed) in (float(), any::<bool>(), any::<u64>()),
    ) {
        let mut random = Random::new(seed);
        let x = images(&mut random, &shape, dtype, is_channels_last)?;
        let inputs = [x, random.tensor(&[shape[1], 1, 1], dtype)?, random.tensor(&[shape[1], 1, 1], dtype)?];
        check_eager(&inputs, 4.0 * tolerance(dtype), |x| x[0].layer_norm(2, Some(&x[1]), Some(&x[2]), 1e-2))?;
    }
}

#[test]
fn a_dense_block_copies_nothing_and_its_transition_pools_first() -> Result<()> {
    let mut random = Random::new(0);
    let (x, w) = (random.tensor(&[1, 8, 4, 6], DType::F32)?, random.tensor(&[9, 32, 1, 1], DType::F32)?);
    let build = |x: &Expr| {
        let mut parts = vec![x.neg()?, x.abs()?];
        for _ in 0..2 {
            parts.push(Expr::concat(&parts, 1)?.sum(1, true)?.mul(x)?);
        }
        Expr::apply(Op::Conv(Conv::new(2)), &[&Expr::concat(&parts, 1)?, &w.lazy()])?.pool(&Pool::mean(&[2, 2]))
    };
    let names = check_compiled(&x, 1e-5, build)?;
    assert_eq!(names.last().map(String::as_str), Some("Conv"));

    let input = Expr::input(TensorType::from(&x));
    let plan = Compiler::new(&DEVICES[0].1[0]).compile(&Graph::new(vec![input.clone()], vec![build(&input)?])?)?;
    let (_, steps) = plan.profile(vec![x.into()])?;
    assert!(steps.iter().all(|step| step.op != "Concat+Copy"), "{steps:?}");
    Ok(())
}
