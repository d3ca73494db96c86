//! Conversions, and the operations that move entries about.

use tensor_autograd::prelude::*;
use tensor_core::Result;
use tensor_sparse::{Compressed, SparseTensor};

use crate::harness::*;
use crate::refusal;

#[test]
fn entries_in_any_order_are_summed() {
    check(NUMBERS, |draw| {
        let shape = draw.shape(0);
        let x = draw.sparse(&shape)?;
        let again = SparseTensor::from_coo(&x.sparse.indices()?, x.sparse.values(), &shape);
        Ok((densified(again)?, x.dense))
    });
}

#[test]
fn dense_tensors_keep_just_the_blocks_that_are_not_zero() {
    check(NUMBERS, |draw| {
        let shape = draw.shape(0);
        let (x, rank) = (draw.sparse(&shape)?, draw.below(shape.len() + 1));
        let sparse = match draw.below(2) {
            0 => SparseTensor::from_dense(&x.sparse.to_dense()?, rank)?,
            _ => x.sparse.with_sparse_rank(rank)?.drop_zeros()?,
        };
        let dense = x.sparse.to_dense()?;
        let blocks = dense.tensor()?.ne(0)?.any(rank..shape.len(), false)?.to_vec::<bool>()?;
        assert_eq!((sparse.sparse_rank(), sparse.nnz()), (rank, blocks.iter().filter(|&&any| any).count()));
        Ok((densified(Ok(sparse))?, x.dense))
    });
}

#[test]
fn compressed_rows_and_columns_round_trip() {
    check(NUMBERS, |draw| {
        let shape = draw.shape(2);
        let (x, sizes) = (draw.with_sparse_rank(&shape, 2)?, [shape[0], shape[1]]);
        let by_rows = SparseTensor::from_csr(&x.sparse.to_csr()?, sizes)?;
        Ok((densified(SparseTensor::from_csc(&by_rows.to_csc()?, sizes))?, x.dense))
    });
}

#[test]
fn compressed_arrays_are_scipys() -> Result<()> {
    let (offsets, indices) = (Tensor::vector([0, 3, 3, 4]), Tensor::vector([1, 0, 1, 0]));
    let x = SparseTensor::from_csr(&Compressed { offsets, indices, values: Tensor::vector([1, 2, 3, 5]) }, [3, 2])?;
    let parts =
        |Compressed { offsets, indices, values }| [offsets, indices, values].map(|x| x.to_vec::<i32>().unwrap());
    assert_eq!(parts(x.to_csr()?), [vec![0, 2, 2, 3], vec![0, 1, 0], vec![2, 4, 5]]);
    assert_eq!(parts(x.to_csc()?), [vec![0, 2, 3], vec![0, 2, 0], vec![2, 5, 4]]);
    Ok(())
}

#[test]
fn every_real_type_can_be_stored_and_cast() -> Result<()> {
    // One type has no zero.
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_real() && **dtype != DType::F8E8M0) {
        for device in &*DEVICES {
            let values = Tensor::from_scalars([1, 0, 1], dtype, &[3])?.to(device)?;
            let x =
                SparseTensor::from_triplets(&Tensor::vector([1, 1, 0]), &Tensor::vector([0, 0, 1]), &values, [2, 2])?;
            assert_eq!(numbers(&x.t()?.to_dense()?)?, [0.0, 1.0, 1.0, 0.0], "{dtype}");
            assert_eq!(x.cast(DType::F32)?.values().to_vec::<f32>()?, [1.0, 1.0], "{dtype}");
        }
    }
    Ok(())
}

#[test]
fn reshape_matches() {
    check(NUMBERS, |draw| {
        let old = draw.shape(0);
        let (x, mut new) = (draw.sparse(&old)?, old.clone());
        for _ in 0..3 {
            let (a, b) = (draw.below(new.len() + 1), draw.below(new.len() + 1));
            match draw.below(3) {
                0 => new.insert(a, 1),
                1 if a + 1 < new.len() => {
                    let inner = new.remove(a + 1);
                    new[a] *= inner;
                }
                _ if a.max(b) < new.len() => new.swap(a, b),
                _ => {}
            }
        }
        Ok((densified(x.sparse.reshape(&new))?, x.dense.reshape(new)?))
    });
}

#[test]
fn permute_matches() {
    check(NUMBERS, |draw| {
        let shape = draw.shape(0);
        let (x, mut axes) = (draw.sparse(&shape)?, (0..shape.len()).collect::<Vec<_>>());
        (1..axes.len()).for_each(|end| axes.swap(end, draw.below(end + 1)));
        Ok((densified(x.sparse.permute(&axes))?, x.dense.permute(axes)?))
    });
}

#[test]
fn concat_matches() {
    check(NUMBERS, |draw| {
        let mut shape = draw.shape(1);
        let (axis, rank, mut sparse, mut dense) =
            (draw.below(shape.len()), draw.below(shape.len() + 1), vec![], vec![]);
        for _ in 0..=draw.below(3) {
            shape[axis] = draw.size();
            let x = if draw.below(4) == 0 { draw.sparse(&shape)? } else { draw.with_sparse_rank(&shape, rank)? };
            sparse.push(x.sparse);
            dense.push(x.dense);
        }
        Ok((densified(SparseTensor::concat(&sparse, axis))?, Tensor::concat(&dense, axis)?))
    });
}

#[test]
fn repeat_matches() {
    check(NUMBERS, |draw| {
        let shape = draw.shape(0);
        let counts: Vec<usize> =
            (0..shape.len() + draw.below(2)).map(|_| draw.pick(&[0, 1, 1, 1, 1, 2, 2, 2, 3])).collect();
        let x = draw.sparse(&shape)?;
        Ok((densified(x.sparse.repeat(&counts))?, x.dense.repeat(counts)?))
    });
}

#[test]
fn slice_matches() {
    check(NUMBERS, |draw| {
        let shape = draw.shape(1);
        let (x, axis, step) = (draw.sparse(&shape)?, draw.below(shape.len()), draw.pick(&[1, 1, 2, 3, -1, -2]));
        let mut bounds = [draw.pick(&[i64::MIN, -9, -3, 0, 1, 2]), draw.pick(&[i64::MAX, 9, -1, 0, 3])];
        if step < 0 {
            bounds.reverse();
        }
        let [start, end] = bounds;
        Ok((densified(x.sparse.slice(axis, start, end, step))?, x.dense.slice(axis, start, end, step)?))
    });
}

#[test]
fn index_select_matches() {
    check(NUMBERS, |draw| {
        let shape = draw.shape(1);
        let (x, axis) = (draw.sparse(&shape)?, draw.below(shape.len()));
        let (size, count) = (shape[axis], if shape[axis] == 0 { 0 } else { draw.size() });
        let indices = Tensor::vector((0..count).map(|_| draw.below(2 * size) as i64 - size as i64).collect::<Vec<_>>());
        Ok((densified(x.sparse.index_select(axis, &indices))?, x.dense.index_select(axis, &indices)?))
    });
}

#[test]
fn dense_axes_stay_dense_where_they_can() -> Result<()> {
    let x = SparseTensor::zeros(&[6, 4, 2, 3], 2, DType::F32)?;
    let ranks = [
        x.reshape(&[24, 6])?,
        x.reshape(&[48, 3])?,
        x.reshape(&[16, 9])?,
        x.permute([1, 0, 3, 2])?,
        x.transpose(1, 2)?,
    ];
    assert_eq!(ranks.map(|x| x.sparse_rank()), [1, 1, 2, 2, 3]);
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let (values, eye) = (Tensor::vector([1.0f32, 2.0]), SparseTensor::eye(3, DType::F32)?);
    let coo = |indices: [i64; 4], shape: &[usize]| {
        SparseTensor::from_coo(&Tensor::from_slice(&indices, &[2, 2])?, &values, shape)
    };
    let csr = |offsets: &[i32], indices: [i32; 2]| {
        let (offsets, indices) = (Tensor::vector(offsets), Tensor::vector(indices));
        SparseTensor::from_csr(&Compressed { offsets, indices, values: values.clone() }, [2, 2])
    };
    for (text, expected) in [
        (refusal(coo([0, 0, 1, 2], &[2, 2])), "entry 1: the index [1, 2] is out of range for [2, 2]"),
        (refusal(coo([0, -1, 0, 0], &[1 << 40, 2])), "entry 0: the index [0, -1] is out of range"),
        (refusal(coo([0; 4], &[2, 2, 3])), "need values of shape [2, 3], but got [2]"),
        (refusal(coo([0; 4], &[usize::MAX, 2])), "more than the limit"),
        (refusal(csr(&[0, 1, 2], [0, 2])), "entry 1: the index [1, 2] is out of range"),
        (refusal(csr(&[0, 3, 2], [0, 1])), "offset 2 is 2, less than the 3 before it"),
        (refusal(csr(&[0, 1, 1], [0, 1])), "from 0 to 1, but there are 2 entries"),
        (refusal(csr(&[0, 2], [0, 1])), "need one more offset"),
        (refusal(eye.matmul(&values)), "cannot multiply [3, 3] by [2]: inner sizes 3 and 2 differ"),
        (refusal(eye.mul(&values)), "cannot broadcast [3, 3] with [2]"),
        (refusal(eye.add(&eye.cast(DType::F64)?)), "f64"),
        (refusal(eye.reshape(&[2, 4])), "the element counts differ"),
        (refusal(eye.narrow(0, 2, 2)), "cannot take 2 elements from 2"),
        (refusal(eye.index_select(1, &Tensor::vector([3]))), "index 3 is out of range"),
        (refusal(eye.repeat(&[1 << 20, 1 << 20])), "entries are more than the limit"),
        (refusal(eye.with_values(values.clone())), "do not fit 3 entries"),
    ] {
        assert!(text.contains(expected), "{text:?} lacks {expected:?}");
    }
    Ok(())
}
