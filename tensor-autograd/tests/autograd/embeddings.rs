//! Sparse gradients of lookup tables, against dense ones and against steps worked out by hand.

use tensor_autograd::nn::{Embedding, SparseEmbedding};
use tensor_autograd::optim::{Adam, Method, Optimizer, Sgd};
use tensor_autograd::prelude::*;
use tensor_autograd::{Backward, Gradients};
use tensor_core::Result;

fn table() -> Result<Var> {
    Ok(Var::parameter(Tensor::arange(1.0f64, 11.0, 1.0)?.reshape([5, 2])?.to(&tensor_cpu::device())?))
}

fn squares(layer: &impl Layer, ids: &[i64]) -> Result<Var> {
    layer.forward(&Tensor::vector(ids).unsqueeze(0)?.into())?.square()?.sum(.., false)
}

fn rows(gradients: &Gradients, table: &Var) -> Result<(Vec<i64>, Vec<f64>)> {
    let (rows, values) = gradients.rows(table).expect("the gradient is sparse");
    Ok((rows.to_vec(), values.to_vec()?))
}

#[test]
fn repeated_rows_are_summed_across_lookups_and_passes() -> Result<()> {
    let layer = SparseEmbedding::from_weight(table()?);
    let mut gradients = squares(&layer, &[4, 1, 4])?.add(squares(&layer, &[1]))?.backward()?;
    assert_eq!(rows(&gradients, &layer.weight)?, (vec![1, 4], vec![12.0, 16.0, 36.0, 40.0]));
    gradients.accumulate(squares(&layer, &[0, 4])?.backward()?)?;
    assert_eq!(rows(&gradients, &layer.weight)?, (vec![0, 1, 4], vec![2.0, 4.0, 12.0, 16.0, 54.0, 60.0]));
    assert_eq!(gradients.clip_norm(1.0)?, 6936f64.sqrt());
    assert!((gradients.norm()? - 1.0).abs() < 1e-6);
    assert_eq!(rows(&squares(&layer, &[])?.backward()?, &layer.weight)?, (vec![], vec![]));
    Ok(())
}

#[test]
fn a_table_that_is_also_used_whole_gets_a_dense_gradient() -> Result<()> {
    let layer = SparseEmbedding::from_weight(table()?);
    let (part, whole) = (|| squares(&layer, &[1]), || layer.weight.sum(.., false));
    let mut found = vec![part()?.add(whole())?.backward()?, part()?.backward()?, whole()?.backward()?];
    found[1].accumulate(whole()?.backward()?)?;
    found[2].accumulate(part()?.backward()?)?;
    for gradients in found {
        assert!(gradients.rows(&layer.weight).is_none());
        assert_eq!(gradients.get(&layer.weight).unwrap().to_vec::<f64>()?, [1., 1., 7., 9., 1., 1., 1., 1., 1., 1.]);
    }
    let first = part()?.backward_with(Backward::default().differentiable())?;
    let second = first.var(&layer.weight).unwrap().sum(.., false)?.backward()?;
    assert_eq!(rows(&second, &layer.weight)?, (vec![1], vec![2.0, 2.0]));
    Ok(())
}

#[test]
fn a_step_treats_the_rows_read_as_a_dense_one_does_and_leaves_the_others_in_place() -> Result<()> {
    let sgd = Sgd::new(0.1).weight_decay(0.1);
    for method in [Method::from(sgd), sgd.nesterov(0.9).into(), Adam::new(0.1).into(), Adam::adamw(0.1).into()] {
        let (mut sparse, mut dense) = (SparseEmbedding::from_weight(table()?), Embedding::from_weight(table()?));
        let mut optimizers = [(); 2].map(|()| Optimizer::new(method));
        let address = sparse.weight.tensor()?.as_slice::<f64>()?.as_ptr();
        let mut after_first = Vec::new();
        for ids in [&[3, 0, 1, 3][..], &[1, 3], &[3, 1]] {
            let gradients = [squares(&sparse, ids)?.backward()?, squares(&dense, ids)?.backward()?];
            optimizers[0].step(&mut sparse, &gradients[0])?;
            optimizers[1].step(&mut dense, &gradients[1])?;
            after_first.extend(dense.weight.tensor()?.to_vec::<f64>()?);
        }
        let (found, last) = (sparse.weight.tensor()?.as_slice::<f64>()?, &after_first[20..]);
        assert_eq!(found, [&after_first[..2], &last[2..4], &[5.0, 6.0], &last[6..8], &[9.0, 10.0]].concat());
        assert_eq!(found.as_ptr(), address, "the table was copied");
    }
    Ok(())
}

#[test]
fn a_token_out_of_range_is_named() -> Result<()> {
    crate::assert_fails(squares(&Embedding::from_weight(table()?), &[1, -1]), "token -1 is out of range");
    crate::assert_fails(squares(&SparseEmbedding::from_weight(table()?), &[-2]), "token -2 is out of range");
    crate::assert_fails(squares(&Embedding::from_weight(table()?), &[5]), "token 5 is out of range");
    Ok(())
}
