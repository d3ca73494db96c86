//! What the tape records, keeps and refuses.

use tensor_autograd::prelude::*;
use tensor_autograd::{Backward, loss, manual_seed, nn, no_grad, shuffled_batches};
use tensor_core::op::CustomOp;
use tensor_core::{Graph, Result, Value};

use crate::{assert_fails, floats};

fn parameter(value: f32) -> Var {
    Var::parameter(Tensor::scalar(value))
}

#[test]
fn a_tape_100_000_ops_deep_runs_and_drops() -> Result<()> {
    let x = parameter(1.0);
    let deep = || (0..100_000).try_fold(x.clone(), |y, _| y.neg());
    assert_eq!(deep()?.backward()?.get(&x).unwrap().item::<f32>()?, 1.0);
    drop(deep()?);
    Ok(())
}

#[test]
fn nothing_flows_through_detach_or_no_grad() -> Result<()> {
    let x = parameter(3.0);
    let y = x.mul(x.detach())?.mul(no_grad(|| x.mul(2)))?;
    assert_eq!(y.backward()?.get(&x).unwrap().item::<f32>()?, 18.0);
    assert_fails(no_grad(|| x.exp())?.backward(), "depends on no parameter");
    Ok(())
}

#[test]
fn gradients_pass_through_casts_and_accumulate() -> Result<()> {
    let x = parameter(3.0);
    let y = x.cast(DType::F64)?.square()?;
    let mut total = y.backward_with(Backward::default().retain())?;
    total.accumulate(y.backward()?)?;
    assert_eq!(total.get(&x).unwrap().item::<f32>()?, 12.0);
    assert_fails(y.backward(), "earlier backward pass");
    Ok(())
}

#[test]
fn a_relu_keeps_only_its_output_and_the_backward_pass_frees_that() -> Result<()> {
    /// Whether something else holds the memory, which a write then has to copy.
    fn is_held(var: &mut Var) -> Result<bool> {
        Ok(var.tensor_mut()?.raw_mut::<f32>().is_err())
    }
    let mut before = Var::parameter(Tensor::vector([1.0f32, -1.0])).mul(2)?;
    let mut after = before.relu()?;
    let loss = after.sum(.., false)?;
    assert!(!is_held(&mut before)? && is_held(&mut after)?);
    loss.backward()?;
    assert!(!is_held(&mut after)?);
    Ok(())
}

struct Opaque;

impl CustomOp for Opaque {
    fn name(&self) -> &str {
        "Opaque"
    }

    fn run(&self, inputs: Vec<Value>) -> Result<Vec<Value>> {
        Ok(inputs)
    }
}

#[test]
fn an_op_without_a_rule_is_an_error_that_names_it() -> Result<()> {
    let x = Expr::input(parameter(1.0).tensor_type()?);
    let inputs = vec![x.clone()];
    let graph = Graph::new(inputs.clone(), Expr::custom(Opaque, &inputs, vec![x.ty().clone()])?)?;
    assert_fails(graph.apply(&[&parameter(1.0)])?[0].backward(), "Opaque has no gradient rule");
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let logits = Var::parameter(floats(&[2, 3], 0.0).tensor()?.clone());
    assert_fails(logits.backward(), "needs a single number");
    assert_fails(loss::mse(&logits, floats(&[3], 0.0)), "differ in shape");
    for label in [3i64, -1] {
        assert_fails(
            loss::cross_entropy(&logits, Tensor::vector([0, label])),
            &format!("label {label} is out of range"),
        );
    }
    assert_fails(nn::Linear::new(2, 2)?.set_trainable("wieght", false), "no parameter matches");
    Ok(())
}

#[test]
fn dropout_drops_evenly_in_training_only() -> Result<()> {
    manual_seed(5);
    let (mut dropout, ones) = (nn::Dropout::new(0.25)?, floats(&[], 0.0).scalar_like(1)?.broadcast_to([200, 300])?);
    let y = dropout.forward(&ones)?;
    assert_eq!((y.min(.., false)?.item::<f32>()?, y.max(.., false)?.item::<f32>()?), (0.0, 4.0 / 3.0));
    // Each limit is about five standard deviations. Rows that were alike would have a larger mean product.
    let off_one = |x: Result<Var>| x?.sub(1)?.abs()?.max(.., false)?.item::<f32>();
    assert!(off_one(y.mean(.., false))? < 0.012);
    assert!(off_one(y.mean(0, false))? < 0.2 && off_one(y.mean(1, false))? < 0.17);
    assert!(off_one(y.mul(y.roll(0, 1))?.mean(.., false))? < 0.03);
    dropout.eval();
    assert_eq!(off_one(dropout.forward(&ones))?, 0.0);
    Ok(())
}

#[test]
fn batches_cover_every_index_once() -> Result<()> {
    let batches = |seed| shuffled_batches(10, 4, seed)?.map(|batch| batch.to_vec::<i64>()).collect::<Result<Vec<_>>>();
    assert_eq!(batches(1)?.iter().map(Vec::len).collect::<Vec<_>>(), [4, 4, 2]);
    let mut all = batches(1)?.concat();
    assert_ne!(all, batches(2)?.concat());
    all.sort_unstable();
    assert_eq!(all, (0..10).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_number_may_stand_on_either_side_of_an_operator() -> Result<()> {
    let x = Var::parameter(Tensor::vector([1.0f32, 4.0]));
    let y = (-((1.0 - &x)? + 8 / &x)?)?;
    assert_eq!((y.shape()?, y.to_vec::<f32>()?, y.to_string()), (&[2][..], vec![-8.0, 1.0], "[-8.  1.]".into()));
    let gradients = (2 * y)?.sum(.., false)?.backward()?;
    assert_eq!(gradients.get(&x).unwrap().to_vec::<f32>()?, [18.0, 3.0]);
    Ok(())
}
