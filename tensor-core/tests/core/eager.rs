//! The operator methods against values from PyTorch and NumPy.

use tensor_core::op::{Attention, Conv, Pool, PoolKind};
use tensor_core::ops::PadMode;
use tensor_core::prelude::*;
use tensor_core::{Result, f16};

use crate::{assert_close, assert_fails, wave};

fn ints(tensor: Result<Tensor>) -> Vec<i64> {
    tensor.unwrap().cast(DType::I64).unwrap().to_vec().unwrap()
}

#[test]
fn convolutions_match_pytorch() {
    let grouped = Conv::new(2).stride(2).padding(1).groups(2);
    assert_close(
        wave(&[1, 4, 4, 5]).conv(&wave(&[2, 2, 2, 3]), Some(&wave(&[2])), &grouped),
        &[1, 2, 3, 3],
        &[
            1.2755, 0.0699, -0.28218, -0.3312, -2.25252, -2.3172, -1.24374, -1.43136, -0.39508, 1.62452, 1.86122,
            2.21819, 2.81592, 1.57346, 0.70537, 0.65352, -0.08742, -0.23954,
        ],
    );
    assert_close(
        wave(&[1, 2, 7]).conv(&wave(&[1, 2, 3]), None, &Conv::new(1).dilation(2)),
        &[1, 1, 3],
        &[-0.22611, -0.41252, -0.40492],
    );
    let mut transposed = Conv::new(1).stride(2).padding(1).groups(2);
    transposed.axes[0].pad_after = 0.into();
    assert_close(
        wave(&[1, 4, 3]).conv_transpose(&wave(&[4, 1, 3]), None, &transposed),
        &[1, 2, 6],
        &[0.27676, 0.15653, 0.7098, 0.68879, 0.80902, 1.35777, 1.12855, 1.80225, 1.50373, 1.84539, 1.17169, 1.11861],
    );
}

#[test]
fn pooling_matches_pytorch() {
    let x = wave(&[1, 1, 4, 5]);
    assert_close(
        x.pool(&Pool::max(&[3, 3]).stride(2).padding(1)),
        &[1, 1, 2, 3],
        &[0.84147, 0.99166, 0.67546, 0.98936, 0.98936, 0.85916],
    );
    let mean = Pool::mean(&[3, 3]).stride(2).padding(1);
    assert_close(x.pool(&mean), &[1, 1, 2, 3], &[-0.05027, 0.03042, 0.07275, -0.17844, -0.16266, 0.05822]);
    assert_close(
        x.pool(&Pool { kind: PoolKind::Mean { count_padding: false }, ..mean }),
        &[1, 1, 2, 3],
        &[-0.1131, 0.04562, 0.16368, -0.26766, -0.16266, 0.08733],
    );
}

#[test]
fn normalisation_and_attention_match_pytorch() {
    let (x, affine) = (wave(&[2, 3]), wave(&[3]));
    assert_close(
        x.layer_norm(1, Some(&affine), Some(&affine), 1e-5),
        &[2, 3],
        &[-0.11351, 1.21256, 1.9269, 0.6556, 0.85191, -0.22895],
    );
    assert_close(x.rms_norm(1, Some(&affine), 1e-5), &[2, 3], &[0.11341, 0.91954, 1.27709, 0.37896, 0.06642, -1.1519]);
    assert_close(x.softmax(0), &[2, 3], &[0.40614, 0.68995, 0.83251, 0.59386, 0.31005, 0.16749]);
    assert_close(x.log_softmax(-1), &[2, 3], &[-1.5544, -1.00845, -0.85826, -0.59141, -1.22529, -1.87873]);
    let causal = Attention { scale: 0.5, causal: true, zero_masked_rows: false };
    assert_close(
        wave(&[1, 2, 2, 3]).attention(&wave(&[1, 1, 2, 3]), &wave(&[1, 1, 2, 2]), None, causal),
        &[1, 2, 2, 2],
        &[0.29552, 0.84147, 0.74535, 0.7342, 0.29552, 0.84147, 0.47277, 0.7992],
    );
}

#[test]
fn reductions_and_products_match_pytorch() {
    let x = wave(&[2, 3, 2]);
    assert_close(x.var([0, -1], 1, false), &[3], &[0.80014, 0.34422, 0.55842]);
    assert_close(x.std(1, 0, false), &[2, 2], &[0.40163, 0.64952, 0.76047, 0.77423]);
    assert_close(x.norm(3.0, [0, 1], false), &[2], &[1.37551, 1.41302]);
    assert_close(x.logsumexp(1..3, false), &[2], &[2.29345, 2.06348]);
    assert_close(x.prod(1, false), &[2, 2], &[0.01219, -0.34777, 0.31081, -0.2723]);
    assert_close(
        wave(&[2, 1, 2, 3]).matmul(&wave(&[2, 3, 1])),
        &[2, 2, 2, 1],
        &[1.7788, -0.37216, -0.37216, 0.83235, -1.40304, 1.7888, -0.46826, -0.35955],
    );
}

#[test]
fn empty_and_rank_0_tensors_are_ordinary() -> Result<()> {
    let empty = Tensor::zeros(&[2, 0], DType::F32)?;
    assert_close(empty.sum(1, false), &[2], &[0.0, 0.0]);
    assert_eq!(empty.max(1, false)?.to_vec::<f32>()?, [f32::NEG_INFINITY; 2]);
    assert_close(empty.matmul(&empty.t()?), &[2, 2], &[0.0; 4]);
    assert_close(Tensor::concat(&[&empty, &wave(&[2, 0])], 0), &[4, 0], &[]);
    assert_close(Tensor::scalar(2.0f32).mul(3)?.sum(.., false), &[], &[6.0]);
    assert_fails(empty.argmax(1, false), "empty");
    Ok(())
}

#[test]
fn integers_wrap_truncate_and_do_not_trap() {
    let x = Tensor::vector([7, -7, i32::MIN]);
    assert_eq!(ints(x.div_trunc(2)), [3, -3, -1 << 30]);
    assert_eq!(ints(x.fmod(-3)), [1, -1, -2]);
    assert_eq!(ints(x.remainder(-3)), [-2, -1, -2]);
    assert_eq!(ints(x.div_trunc(-1)), [-7, 7, i32::MIN.into()]);
    assert_eq!(ints(x.div_trunc(0)), [0; 3]);
    assert_eq!(ints(Tensor::vector([200u8]).add(100)), [44]);
    assert_eq!(ints(Tensor::vector([3i64]).pow(39)), [4052555153018976267]);
    assert_eq!(ints(Tensor::vector([-1.9f32, 300.0, f32::NAN]).cast(DType::I8)), [-1, 127, 0]);
}

#[test]
fn narrow_floats_sum_in_f32() -> Result<()> {
    assert_eq!(Tensor::full(&[4096], 1000, DType::F16)?.mean(0, false)?.item::<f16>()?, f16::from_f32(1000.0));
    Ok(())
}

#[test]
fn ordering_is_stable_and_puts_nan_last() -> Result<()> {
    let x = Tensor::vector([2.0, f32::NAN, 1.0, 2.0]);
    assert_eq!(ints(x.argsort(0, false)), [2, 0, 3, 1]);
    assert_eq!(ints(Ok(x.topk(3, 0, true)?.1)), [1, 0, 3]);
    assert_eq!(ints(x.argmin(0, false)), [1]);
    assert_eq!(ints(Tensor::vector([1, 5, 5]).argmax(0, false)), [1]);
    assert_eq!(ints(Tensor::vector([1, 5, 5]).cumsum(0)), [1, 6, 11]);
    Ok(())
}

#[test]
fn padding_and_repeating_match_numpy() {
    let x = Tensor::vector([1, 2, 3]);
    assert_eq!(ints(x.pad([(2, -1)], 9)), [9, 9, 1, 2]);
    assert_eq!(ints(x.pad_with([(4, 3)], PadMode::Reflect)), [1, 2, 3, 2, 1, 2, 3, 2, 1, 2]);
    assert_eq!(ints(x.pad_with([(2, 2)], PadMode::Symmetric)), [2, 1, 1, 2, 3, 3, 2]);
    assert_eq!(ints(x.pad_with([(1, 2)], PadMode::Edge)), [1, 1, 2, 3, 3, 3]);
    assert_eq!(ints(x.pad_with([(2, 1)], PadMode::Wrap)), [2, 3, 1, 2, 3, 1]);
    assert_eq!(ints(x.repeat([2, 1])), [1, 2, 3, 1, 2, 3]);
    assert_eq!(ints(x.repeat_interleave(0, 2)), [1, 1, 2, 2, 3, 3]);
    assert_eq!(ints(x.roll(0, -1)), [2, 3, 1]);
}

#[test]
fn indexing_matches_numpy() -> Result<()> {
    let x = Tensor::arange(0, 6, 1)?.reshape([2, 3])?;
    assert_eq!(ints(x.index_select(1, &Tensor::vector([-1, 0]))), [2, 0, 5, 3]);
    assert_eq!(ints(x.gather(1, &Tensor::from_slice(&[1, 2], &[2, 1])?)), [1, 5]);
    let updates = Tensor::from_slice(&[10, 20, 30, 40], &[2, 2])?;
    assert_eq!(ints(x.index_add(1, &Tensor::vector([1, 1]), &updates)), [0, 31, 2, 3, 74, 5]);
    assert_eq!(ints(x.scatter(1, &Tensor::from_slice(&[0, 0], &[1, 2])?, &updates)), [20, 1, 2, 40, 4, 5]);
    assert_eq!(ints(x.triu(1)), [0, 1, 2, 0, 0, 5]);
    assert_fails(x.index_select(0, &Tensor::vector([2])), "index 2 is out of range for axis 0 of size 2");
    Ok(())
}

#[test]
fn strings_move_and_compare() -> Result<()> {
    let x = Tensor::from_strings(["b", "a", "b"].map(String::from).into(), &[3])?;
    assert_eq!(Tensor::concat(&[x.flip(0)?, x.narrow(0, 1, 1)?], 0)?.to_strings()?, ["b", "a", "b", "a"]);
    assert_eq!(x.eq(x.select(0, 0))?.to_vec::<bool>()?, [true, false, true]);
    assert_fails(x.add(&x), "not defined for string");
    Ok(())
}

#[test]
fn mistakes_are_named() {
    let x = wave(&[2, 3]);
    assert_fails(x.matmul(&x), "cannot multiply [2, 3] by [2, 3]: inner sizes 3 and 2 differ");
    assert_fails(&x + wave(&[2]), "cannot broadcast [2, 3] with [2]");
    assert_fails(&x * Tensor::vector([1i64]), "f32 and i64");
    assert_fails(Tensor::vector([1]) * 0.5, "0.5 is not a value of type i32");
    assert_fails(x.reshape([4, -1]), "6 is not a multiple of 4");
    assert_fails(x.sum(2, false), "axis 2 is out of range for rank 2");
    assert_fails(x.get::<f32>(&[0, 3]), "index [0, 3] is out of range for shape [2, 3]");
    assert_fails(x.to_vec::<f64>(), "expected f64, but the tensor holds f32");
    assert_fails(Tensor::zeros(&[1 << 30, 1 << 30], DType::F32), "out of memory");
    assert_fails(x.broadcast_to([i64::MAX, 2, 3]), "too many elements");
    assert_fails((x.lazy() + wave(&[2]).lazy() * 2.0).exp(), "cannot broadcast");
}
