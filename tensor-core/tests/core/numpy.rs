//! Calls that must give NumPy's result or an error.

use tensor_core::Result;
use tensor_core::op::{Binary, Pool, Unary};
use tensor_core::prelude::*;

use crate::{assert_fails, compile, input, run, wave};

#[test]
fn integers_are_not_divided_or_averaged() {
    let mut bytes = Tensor::vector([200u8, 100]);
    for quotient in [bytes.div(255.0), bytes.div(&bytes), &bytes / 2, 255 / &bytes, bytes.recip()] {
        assert_fails(quotient, "dividing u8 would drop the fraction");
    }
    assert_fails((bytes.lazy() / 255).eval(), "dividing u8");
    assert_fails(Tensor::fuse([&bytes], |[x]| x / 255), "dividing u8");
    assert_fails(bytes.div_assign(2), "dividing u8");
    for statistic in [bytes.mean(0, false), bytes.std(0, 0, false), bytes.norm(1.0, 0, false)] {
        assert_fails(statistic, "needs floats, but got u8");
    }
    assert_fails(bytes.reshape([1, 1, 2]).unwrap().pool(&Pool::mean(&[2])), "needs floats");
}

#[test]
fn a_float_does_not_wrap_as_an_integer() {
    let mut bytes = Tensor::vector([200u8]);
    for result in [bytes.mul(2.0), &bytes + 100.0, 2.0 * &bytes, bytes.rsub(2.0), bytes.pow(2.0)] {
        assert_fails(result, ".0 is not a value of type u8");
    }
    assert_fails(bytes.mul_assign(2.0), "2.0 is not a value of type u8");
}

#[test]
fn quotients_round_as_asked() -> Result<()> {
    let (x, y) = (Tensor::vector([7i8, -7, 7, -7, -128, 5]), Tensor::vector([2i8, 2, -2, -2, 3, 0]));
    assert_eq!(x.div_floor(&y)?.to_vec::<i8>()?, [3, -4, -4, 3, -43, 0]);
    assert_eq!(x.div_trunc(&y)?.to_vec::<i8>()?, [3, -3, -3, 3, -42, 0]);
    assert_eq!(Tensor::vector([255u8]).div_floor(2)?.to_vec::<u8>()?, [127]);
    let (x, y) = (Tensor::vector([1.0, -7.5, 1.0]), Tensor::vector([0.1, 2.0, 0.0]));
    assert_eq!(x.div_floor(&y)?.to_vec::<f64>()?, [9.0, -4.0, f64::INFINITY]);
    Ok(())
}

#[test]
fn integers_and_bools_sum_in_64_bits() -> Result<()> {
    let bytes = Tensor::vector([200u8, 200]);
    assert_eq!(bytes.sum(0, false)?.item::<u64>()?, 400);
    assert_eq!(bytes.lazy().prod(0, false)?.eval()?.item::<u64>()?, 40_000);
    assert_eq!(bytes.cumsum(0)?.to_vec::<u64>()?, [200, 400]);
    assert_eq!(Tensor::fuse_sum([&bytes], 0, |[x]| x + 1)?.to_vec::<u64>()?, [402]);
    assert_eq!(Tensor::vector([i32::MAX, 1]).sum(0, false)?.item::<i64>()?, 1 << 31);
    assert_eq!(Tensor::vector([true, false, true]).cumsum(0)?.to_vec::<i64>()?, [1, 1, 2]);
    Ok(())
}

#[test]
fn numbers_out_of_range_are_refused() -> Result<()> {
    assert_fails(Tensor::full(&[2], 300, DType::U8), "300 is out of the range of u8");
    assert_fails(Tensor::full(&[2], f64::NAN, DType::I32), "NaN is out of the range of i32");
    assert_fails(Tensor::vector([1u8]).pad([(1, 0)], -1), "-1 is out of the range of u8");
    assert_fails(Tensor::linspace(0.0, 256.0, 3, DType::U8), "256 is out of the range");
    assert_eq!(Tensor::linspace(-3.0, 0.0, 3, DType::I32)?.to_vec::<i32>()?, [-3, -2, 0]);

    let twos = Tensor::vector([2, 2]);
    assert_fails(twos.pow(-1), "negative power");
    assert_fails(twos.pow(Tensor::vector([1, -1])), "negative power");
    assert_eq!(twos.pow(Tensor::vector([0, 5]))?.to_vec::<i32>()?, [1, 32]);
    Ok(())
}

#[test]
fn a_class_out_of_range_is_refused() -> Result<()> {
    assert_eq!(Tensor::vector([1u8, 0]).one_hot(2)?.to_vec::<bool>()?, [false, true, true, false]);
    assert_fails(Tensor::vector([0, 3]).one_hot(3), "class 3 is out of range");
    assert_fails(Tensor::vector([0i64, -1]).one_hot(3), "class -1 is out of range");
    assert_fails(Tensor::vector([0.5f32]).one_hot(3), "must be an integer");
    let classes = input(DType::I64, &["n"]);
    let plan = compile(&Device::host(), &[&classes], &[&classes.one_hot(3)?]);
    assert_fails(run(&plan, [Tensor::vector([-1i64])]), "out of range");
    Ok(())
}

#[test]
fn a_write_to_a_temporary_view_is_refused() -> Result<()> {
    let (x, row) = (wave(&[6]).reshape([2, 3])?, wave(&[1, 3]));
    let writes = [
        x.narrow(0, 0, 1)?.assign(x.narrow(0, 1, 1)),
        x.narrow(0, 0, 2)?.assign(0),
        x.select(0, 1)?.select(0, 1)?.add_assign(1),
        x.t()?.unary_assign(Unary::Exp),
        x.flip(0)?.mul_assign(2),
        x.reshape([-1])?.set(&[4], 0f32),
        x.slice(1, 0, 3, 2)?.update([], |x, []| x * 2),
        x.chunk(0, 2)?[0].view_mut().map(drop),
        x.select(0, 0)?.as_mut_slice::<f32>().map(drop),
        x.narrow(0, 0, 1)?.index_assign(0, &Tensor::vector([0]), &row),
        row.binary_into(Binary::Add, 1, &mut x.narrow(0, 0, 1)?),
        (row.lazy() + 1).eval_into(&mut x.narrow(0, 0, 1)?),
    ];
    writes.into_iter().for_each(|write| assert_fails(write, "would not change the tensor that it came from"));
    Ok(())
}

#[test]
fn a_view_that_is_a_value_of_its_own_is_written() -> Result<()> {
    let mut x = Tensor::arange(0, 4, 1)?.reshape([2, 2])?;
    let mut row = x.select(0, 1)?.clone();
    x.add_assign(10)?;
    row.mul_assign(2)?;
    assert_eq!((x.to_vec::<i32>()?, row.to_vec::<i32>()?), (vec![10, 11, 12, 13], vec![4, 6]));
    Ok(())
}
