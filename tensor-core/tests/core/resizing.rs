//! Interpolation, against PyTorch's `interpolate`.

use tensor_core::ops::Resize;
use tensor_core::prelude::*;

use crate::{assert_fails, compile, input, run};

const DIGITS: [u8; 21] = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3, 2, 3, 8, 4, 6];

#[test]
fn each_mode_matches_pytorch_with_known_and_symbolic_sizes() {
    let x = Tensor::from_scalars(DIGITS, DType::F32, &[3, 7]).unwrap();
    let cases: [(Resize, [usize; 2], [f32; 8]); 8] = [
        (Resize::NEAREST, [2, 4], [3.0, 1.0, 1.0, 9.0, 6.0, 5.0, 5.0, 9.0]),
        (Resize::LINEAR, [4, 2], [1.75, 8.0, 3.4688, 8.4688, 3.8438, 7.3438, 2.75, 5.0]),
        (Resize::LINEAR.align_corners(), [2, 4], [3.0, 4.0, 5.0, 2.0, 9.0, 2.0, 8.0, 6.0]),
        (Resize::CUBIC, [4, 2], [1.3735, 8.9642, 3.6121, 9.5111, 3.8619, 7.5825, 1.9428, 4.5683]),
        (Resize::CUBIC.align_corners(), [1, 8], [3.0, 1.0058, 3.449, 2.0758, 2.0496, 6.7988, 8.4679, 2.0]),
        (Resize::LINEAR.antialias(), [4, 2], [2.4651, 4.8605, 3.9913, 6.3576, 4.6977, 6.4622, 4.3488, 5.1395]),
        (Resize::CUBIC.antialias(), [2, 4], [3.3127, 2.8817, 5.775, 6.3871, 6.1386, 2.7247, 6.5425, 6.3294]),
        (
            Resize::LINEAR.antialias().align_corners(),
            [2, 4],
            [3.9592, 3.5714, 6.5893, 5.6071, 5.3571, 3.5938, 6.1875, 6.0],
        ),
    ];
    for (how, sizes, expected) in cases {
        let lazy = input(DType::F32, &["h", "w"]);
        let plan = compile(&Device::host(), &[&lazy], &[&lazy.resize(sizes, how).unwrap()]);
        for y in [x.resize(sizes, how).unwrap(), run(&plan, [x.clone()]).unwrap().remove(0)] {
            assert_eq!(y.shape(), sizes);
            let values = y.to_vec::<f32>().unwrap();
            assert!(values.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{how:?} gave {values:?}");
        }
    }
}

#[test]
fn integers_round_and_saturate() {
    let y = Tensor::vector([0u8, 0, 255, 255]).resize([7], Resize::CUBIC.align_corners()).unwrap();
    assert_eq!(y.to_vec::<u8>().unwrap(), [0, 0, 0, 128, 255, 255, 255]);
}

#[test]
fn impossible_sizes_are_errors() {
    let x = Tensor::zeros(&[0], DType::F32).unwrap();
    assert_fails(x.resize([2], Resize::LINEAR), "empty axis");
    assert_fails(x.resize([2, 2], Resize::LINEAR), "too many");
}
