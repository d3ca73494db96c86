//! Element-wise arithmetic, reductions and products.

use tensor_autograd::prelude::*;
use tensor_core::Result;
use tensor_core::op::{Binary, Reduction};
use tensor_sparse::{Operand, SparseTensor, Statistic};

use crate::harness::*;

/// An arithmetic operator. Only floats are divided.
fn operator(draw: &mut Draw) -> Binary {
    let all = [Binary::Add, Binary::Sub, Binary::Mul, Binary::Div];
    draw.pick(if draw.dtype.is_float() { &all } else { &all[..3] })
}

/// Two sparse operands that broadcast, at times with the same positions.
fn pair(draw: &mut Draw) -> Result<(Twins, Twins)> {
    let shape = draw.shape(0);
    let (first, second) = (draw.thinned(&shape), draw.thinned(&shape));
    let a = draw.sparse(&first)?;
    let b = match draw.below(4) {
        0 => Twins { sparse: a.sparse.mul(2)?, dense: a.dense.mul(2)?, stored: a.stored.clone() },
        _ => draw.sparse(&second)?,
    };
    Ok((a, b))
}

fn stored(x: &SparseTensor<Var>, op: Binary, other: impl Operand<Var>) -> Result<Var> {
    densified(match op {
        Binary::Add => x.add_stored(other),
        Binary::Sub => x.sub_stored(other),
        Binary::Mul => x.mul_stored(other),
        _ => x.div_stored(other),
    })
}

#[test]
fn sums_and_differences_of_sparse_tensors_match() {
    check(NUMBERS, |draw| {
        let (a, b) = pair(draw)?;
        Ok(match draw.below(2) {
            0 => (densified(a.sparse.add(&b.sparse))?, a.dense.add(b.dense)?),
            _ => (densified(a.sparse.sub(&b.sparse))?, a.dense.sub(b.dense)?),
        })
    });
}

#[test]
fn products_and_quotients_of_sparse_tensors_match() {
    check(NUMBERS, |draw| {
        // Repeated entries must not cancel to a divisor that is mostly rounding error.
        draw.is_positive = true;
        let (a, b) = pair(draw)?;
        Ok(match draw.below(3) {
            0 if draw.dtype.is_float() => (a.sparse.div(&b.sparse)?, a.dense.div(b.dense)?),
            _ => (densified(a.sparse.mul(&b.sparse.neg()?))?, a.dense.mul(b.dense.neg())?),
        })
    });
}

#[test]
fn arithmetic_with_dense_tensors_matches() {
    check(NUMBERS, |draw| {
        draw.is_positive = true;
        let shape = draw.shape(0);
        let (first, second) = (draw.thinned(&shape), draw.thinned(&shape));
        let (a, (b, dense)) = (draw.sparse(&first)?, draw.dense(&second)?);
        Ok(match draw.below(7) {
            0 => (a.sparse.add_dense(b)?, a.dense.add(dense)?),
            1 => (a.sparse.sub_dense(b)?, a.dense.sub(dense)?),
            2 => (a.sparse.rsub_dense(b)?, dense.sub(a.dense)?),
            3 if draw.dtype.is_float() => (a.sparse.div_dense(b)?, a.dense.div(dense)?),
            4 if draw.dtype.is_float() => (a.sparse.rdiv_dense(b)?, dense.div(a.dense)?),
            _ => (densified(a.sparse.mul(&b))?, a.dense.mul(dense)?),
        })
    });
}

#[test]
fn arithmetic_at_stored_positions_with_dense_tensors_matches() {
    check(NUMBERS, |draw| {
        let shape = draw.shape(0);
        let (first, second, op) = (draw.thinned(&shape), draw.thinned(&shape), operator(draw));
        let (a, (b, dense)) = (draw.sparse(&first)?, draw.dense(&second)?);
        Ok(match draw.below(5) {
            0 => (stored(&a.sparse, op, 2)?, a.stored.where_(a.dense.binary(op, 2), 0)?),
            _ => (stored(&a.sparse, op, &b)?, a.stored.where_(a.dense.binary(op, dense), 0)?),
        })
    });
}

#[test]
fn arithmetic_at_stored_positions_with_sparse_tensors_matches() {
    check(NUMBERS, |draw| {
        draw.is_positive = true;
        let ((a, b), op) = (pair(draw)?, operator(draw));
        Ok((stored(&a.sparse, op, &b.sparse)?, a.stored.where_(a.dense.binary(op, b.dense), 0)?))
    });
}

#[test]
fn functions_leave_implicit_zeros_alone() {
    check(FLOATS, |draw| {
        let shape = draw.shape(0);
        let x = draw.sparse(&shape)?;
        Ok((densified(x.sparse.map_stored(Var::cos))?, x.stored.where_(x.dense.cos(), 0)?))
    });
}

#[test]
fn an_implicit_zero_times_anything_is_zero() -> Result<()> {
    let (eye, infinite) = (SparseTensor::eye(2, DType::F32)?, Tensor::vector([f32::INFINITY, 1.0]));
    assert_eq!(eye.mul(&infinite)?.to_dense()?.to_vec::<f32>()?, [f32::INFINITY, 0.0, 0.0, 1.0]);
    assert_eq!(eye.matmul(&infinite)?.to_vec::<f32>()?, [f32::INFINITY, 1.0]);
    Ok(())
}

#[test]
fn integers_sum_in_64_bits_and_are_not_divided() -> Result<()> {
    let bytes = SparseTensor::from_dense(&Tensor::vector([200u8, 0, 200]), 1)?;
    assert_eq!(bytes.sum(0, false)?.to_dense()?.item::<u64>()?, 400);
    assert_eq!(bytes.sum_square(0, false)?.to_dense()?.item::<u64>()?, 80_000);
    assert_eq!(bytes.reduce_stored(Statistic::Product, 0, false)?.to_dense()?.item::<u64>()?, 40_000);
    assert_eq!(bytes.cast(DType::Bool)?.sum(0, false)?.to_dense()?.item::<i64>()?, 2);
    assert!(bytes.mean(0, false).is_err() && bytes.mul(2.0).is_err());
    assert!(bytes.div_stored(255).is_err() && bytes.div_dense(255.0).is_err() && bytes.div(&bytes).is_err());
    Ok(())
}

/// An operand, some of its axes, and whether they are kept.
fn reduction(draw: &mut Draw) -> Result<(Twins, Vec<usize>, bool)> {
    let shape = draw.shape(0);
    Ok((draw.sparse(&shape)?, (0..shape.len()).filter(|_| draw.below(2) == 0).collect(), draw.below(2) == 0))
}

#[test]
fn sums_and_means_count_implicit_zeros() {
    // Squares of `f16` are summed more exactly than the dense twin's are.
    check(&NUMBERS[..6], |draw| {
        let (Twins { sparse, dense, .. }, axes, keep) = reduction(draw)?;
        Ok(match draw.below(4) {
            0 => (densified(sparse.sum(&axes, keep))?, dense.sum(axes, keep)?),
            1 if draw.dtype.is_float() => (densified(sparse.mean(&axes, keep))?, dense.mean(axes, keep)?),
            3 if draw.dtype.is_float() => {
                (densified(sparse.mean_square(&axes, keep))?, dense.square()?.mean(axes, keep)?)
            }
            _ => (densified(sparse.sum_square(&axes, keep))?, dense.square()?.sum(axes, keep)?),
        })
    });
}

#[test]
fn products_and_extremes_count_implicit_zeros() {
    check(&NUMBERS[..6], |draw| {
        let (Twins { sparse, dense, .. }, axes, keep) = reduction(draw)?;
        Ok(match draw.below(3) {
            0 => (densified(sparse.prod(&axes, keep))?, dense.prod(axes, keep)?),
            1 => (densified(sparse.min(&axes, keep))?, dense.min(axes, keep)?),
            _ => (densified(sparse.max(&axes, keep))?, dense.max(axes, keep)?),
        })
    });
}

#[test]
fn logarithms_of_sums_count_implicit_zeros() {
    check(FLOATS, |draw| {
        draw.is_positive = draw.below(3) == 0;
        let (Twins { sparse, dense, .. }, axes, keep) = reduction(draw)?;
        let scale = draw.pick(&[1, 200]);
        Ok(match draw.is_positive {
            true => (sparse.log_sum(&axes, keep)?, dense.sum(axes, keep)?.log()?),
            false => (sparse.mul(scale)?.logsumexp(&axes, keep)?, dense.mul(scale)?.logsumexp(axes, keep)?),
        })
    });
}

#[test]
fn stored_statistics_leave_implicit_zeros_out() {
    use Statistic::*;
    for statistics in [[Sum, Mean, MeanSquare], [Product, Min, Max], [SumSquare, LogSum, LogSumExp]] {
        check(FLOATS, |draw| {
            let statistic = draw.pick(&statistics);
            draw.is_positive = statistic == LogSum;
            let (Twins { sparse, dense, stored }, axes, keep) = reduction(draw)?;
            if sparse.shape()[sparse.sparse_rank()..].contains(&0) {
                // The twin cannot show where empty blocks are stored.
                return Ok((densified(sparse.reduce_stored(Sum, &axes, keep))?, dense.sum(axes, keep)?));
            }
            let only = |op: Reduction| stored.where_(&dense, op.identity(dense.dtype()));
            let count = stored.cast(dense.dtype())?.sum(&axes, keep)?;
            let expected = match statistic {
                Sum => dense.sum(&axes, keep),
                Mean => dense.sum(&axes, keep)?.div(&count),
                SumSquare => dense.square()?.sum(&axes, keep),
                MeanSquare => dense.square()?.sum(&axes, keep)?.div(&count),
                Product => only(Reduction::Product)?.prod(&axes, keep),
                Min => only(Reduction::Min)?.min(&axes, keep),
                Max => only(Reduction::Max)?.max(&axes, keep),
                LogSum => dense.sum(&axes, keep)?.log(),
                _ => only(Reduction::Max)?.logsumexp(&axes, keep),
            };
            Ok((densified(sparse.reduce_stored(statistic, &axes, keep))?, count.gt(0)?.where_(expected, 0)?))
        });
    }
}

#[test]
fn softmax_is_over_the_stored_entries() {
    check(FLOATS, |draw| {
        let shape = draw.shape(1);
        let (x, axis, shift) = (draw.sparse(&shape)?, draw.below(shape.len()), draw.pick(&[0, 100]));
        let expected = x.stored.where_(x.dense.add(shift), f64::NEG_INFINITY)?.softmax(axis)?;
        Ok((densified(x.sparse.add_stored(shift)?.softmax_stored(axis))?, x.stored.where_(expected, 0)?))
    });
}

/// The shapes of two factors: matrices, stacks of them that broadcast, or vectors.
fn factors(draw: &mut Draw, has_vectors: bool) -> [Vec<usize>; 2] {
    let [m, k, n] = [(); 3].map(|()| draw.size());
    let batch: Vec<usize> = (0..draw.pick(&[0, 0, 1, 2])).map(|_| draw.size().min(3)).collect();
    [[m, k], [k, n]].map(|matrix| match draw.below(6) {
        0 if has_vectors => vec![k],
        1 => matrix.to_vec(),
        _ => [draw.thinned(&batch), matrix.to_vec()].concat(),
    })
}

#[test]
fn sparse_by_dense_matches() {
    check(NUMBERS, |draw| {
        let [left, right] = factors(draw, true);
        let (a, (b, dense)) = (draw.sparse(&left)?, draw.dense(&right)?);
        Ok((a.sparse.matmul(&b)?, a.dense.matmul(&dense)?))
    });
}

#[test]
fn dense_by_sparse_matches() {
    check(NUMBERS, |draw| {
        let [left, right] = factors(draw, true);
        let ((a, dense), b) = (draw.dense(&left)?, draw.sparse(&right)?);
        Ok((b.sparse.rmatmul(&a)?, dense.matmul(&b.dense)?))
    });
}

#[test]
fn sparse_by_sparse_matches() {
    check(NUMBERS, |draw| {
        let [left, right] = factors(draw, true);
        let (a, b) = (draw.sparse(&left)?, draw.sparse(&right)?);
        Ok((densified(a.sparse.sparse_matmul(&b.sparse))?, a.dense.matmul(&b.dense)?))
    });
}

#[test]
fn sampled_products_match() {
    check(NUMBERS, |draw| {
        let [left, right] = factors(draw, false);
        let ((a, a_dense), (b, b_dense)) = (draw.dense(&left)?, draw.dense(&right)?);
        let product = a_dense.matmul(&b_dense)?;
        let shape = [draw.pick(&[&[][..], &[], &[2]]), product.shape()].concat();
        let mask = draw.sparse(&shape)?;
        Ok((densified(mask.sparse.sampled_matmul(&a, &b))?, mask.stored.where_(product, 0)?))
    });
}
