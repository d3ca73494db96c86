//! Winograd convolution, on layers for which it is really chosen.

use tensor_core::op::Conv;

use super::conv::check_layer;
use super::*;
use crate::conv::winograd::{METHODS, choose};
use crate::conv::{RawFilter, Usage};
use crate::layout::View;

/// For each method in turn, the shapes of an input and of weights that it suits on every instruction set.
const LAYERS: [(&[usize], &[usize]); 6] = [
    (&[64, 40, 2, 2], &[40, 40, 3, 3]),
    (&[1, 24, 16, 16], &[25, 24, 3, 3]),
    (&[80, 144, 2], &[144, 144, 3]),
    (&[1, 56, 128], &[57, 56, 3]),
    (&[1, 32, 128], &[33, 32, 5]),
    (&[1, 24, 128], &[25, 24, 7]),
];

/// The convolution that keeps the size of its input.
fn same(w: &[usize]) -> Conv {
    Conv::new(w.len() - 2).padding(w[2] / 2)
}

/// The number of the method for a layer that keeps its size.
fn method(isa: Isa, x: &[usize], w: &[usize], is_direct: bool) -> Option<usize> {
    let outline = View { ptr: std::ptr::null_mut(), dtype: DType::F32, shape: w, strides: &[0; 4][..w.len()] };
    let size = x[2..].iter().fold([1, 1], |size, &next| [size[1], next]);
    let usage = Usage { transposed: false, keep: true, is_direct, images: Some(x[0]), size: Some(size) };
    let chosen = choose(&machine(isa, Units::default(), 1), &RawFilter::new(&same(w), outline, false), usage)?;
    METHODS.iter().position(|method| std::ptr::eq(method, chosen))
}

fn convolved(compiler: Compiler, x: &Tensor, w: &Tensor) -> Result<Tensor> {
    let input = Expr::input(TensorType::from(x));
    let graph = Graph::new(vec![input.clone()], vec![input.conv(&w.lazy(), None, &same(w.shape()))?])?;
    compiler.compile(&graph)?.run(vec![x.clone().into()])?.remove(0).into_tensor()
}

#[test]
fn each_method_is_chosen_where_it_pays_and_never_if_sums_are_to_be_direct() {
    for isa in Isa::available() {
        for (index, (x, w)) in LAYERS.into_iter().enumerate() {
            assert_eq!(method(isa, x, w, false), Some(index), "{isa:?} on {x:?} and {w:?}");
            assert_eq!(method(isa, x, w, true), None);
        }
        // Few channels, and filters that take longer to fetch than to use.
        assert_eq!(method(isa, &[1, 3, 224, 224], &[64, 3, 3, 3], false), None);
        assert_eq!(method(isa, &[1, 512, 2, 2], &[512, 512, 3, 3], false), None);
    }
}

#[test]
fn an_outlier_stays_within_its_windows() -> Result<()> {
    let mut random = Random::new(0);
    for (x, w) in LAYERS.into_iter().filter(|(x, _)| x[0] == 1) {
        let (clean, w) = (random.tensor(x, DType::F32)?.to_vec::<f32>()?, random.tensor(w, DType::F32)?);
        let pixels: usize = x[2..].iter().product();
        for outlier in [1e9, -3.4e38, f32::INFINITY, f32::NAN] {
            let mut values = clean.clone();
            // One is in a corner, and no two are in one channel, so no sum of two can overflow.
            for (channel, pixel) in [0, random.below(pixels)].into_iter().enumerate() {
                values[channel * pixels + pixel] = if channel == 0 { outlier } else { outlier / 1e3 };
            }
            let x = Tensor::from_vec(values, x)?;
            let direct = convolved(Compiler::new(&DEVICES[0].1[0]).optimise(false), &x, &w)?.to_vec::<f32>()?;
            for (isa, [_, device]) in &*DEVICES {
                for (got, want) in convolved(Compiler::new(device), &x, &w)?.to_vec::<f32>()?.into_iter().zip(&direct) {
                    let agrees = got == *want
                        || (got - want).abs() <= 3e-4 * want.abs().max(1.0)
                        || got.is_nan() && want.is_nan();
                    assert!(agrees, "{isa:?} gives {got} for {want} beside {outlier}, with weights {:?}", w.shape());
                }
            }
        }
    }
    Ok(())
}

#[test]
fn without_optimising_sums_of_small_integers_are_exact() -> Result<()> {
    let (mut random, (x, w)) = (Random::new(0), LAYERS[1]);
    let [x, w] = [x, w].map(|shape| random.tensor(shape, DType::I32).unwrap().cast(DType::F32).unwrap());
    let exact = convolved(Compiler::new(&Device::host()), &x, &w)?;
    check(&exact, 0.0, |device| convolved(Compiler::new(device).optimise(false), &x, &w))?;
    assert_ne!(convolved(Compiler::new(&DEVICES[0].1[0]), &x, &w)?.to_vec::<f32>()?, exact.to_vec::<f32>()?);
    Ok(())
}

#[test]
fn every_method_matches_direct_convolution() -> Result<()> {
    let (mut random, fastest) = (Random::new(1), &DEVICES[DEVICES.len() - 1].1[0]);
    for (x, w) in LAYERS {
        let (x, w) = (random.tensor(x, DType::F32)?, random.tensor(w, DType::F32)?);
        let direct = convolved(Compiler::new(fastest).optimise(false), &x, &w)?;
        check(&direct, 1e-5, |device| convolved(Compiler::new(device), &x, &w))?;
    }
    Ok(())
}

proptest! {
    #![proptest_config(config(12))]

    #[test]
    fn dilated_and_padded_layers_match_the_host(
        taps in prop::sample::select(vec![vec![3, 3], vec![3], vec![5], vec![7]]),
        (inputs, outputs) in (16..19usize, prop_oneof![4 => 16..20usize, 1 => 130..133usize]),
        dilation in 1..4usize, padding in 0..4usize, seed: u64,
    ) {
        let mut random = Random::new(seed);
        let (images, spare) = (1 + random.below(2), if taps.len() == 2 { 5 } else if outputs > 100 { 30 } else { 200 });
        let size = |taps: &usize| ((taps - 1) * dilation + 1).saturating_sub(2 * padding).max(1) + spare + random.below(spare);
        let x: Vec<usize> = [images, inputs].into_iter().chain(taps.iter().map(size)).collect();
        let conv = Conv::new(taps.len()).dilation(dilation).padding(padding);
        let w = random.tensor(&[vec![outputs, inputs], taps].concat(), DType::F32)?;
        check_layer(&random.tensor(&x, DType::F32)?, &w, &conv, false, 1e-5, seed)?;
    }
}

#[test]
fn a_leaky_relu_joins_the_convolutions_that_read_it() -> Result<()> {
    let mut random = Random::new(0);
    let x = random.tensor(&[2, 17, 61], DType::F32)?;
    let weights = [random.tensor(&[17, 17, 3], DType::F32)?, random.tensor(&[17, 17, 7], DType::F32)?];
    // The second input has an outlier, whose tiles are computed directly.
    for (x, slope, joins) in [(x.clone(), 0.1, true), (x.pad([(0, 1)], -1e6)?, 0.1, true), (x, 1.5, false)] {
        let ops = check_compiled(&x, 1e-5, |x| {
            let activated = x.leaky_relu(slope)?;
            let narrow = activated.conv(&weights[0].lazy(), None, &Conv::new(1).padding(1))?;
            activated.conv(&weights[1].lazy(), None, &Conv::new(1).dilation(2).padding(6))?.add(x)?.add(narrow)
        })?;
        assert_eq!(ops.iter().any(|name| name == "Map"), !joins, "{ops:?}");
    }
    Ok(())
}
