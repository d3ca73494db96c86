//! Graphs with symbolic and data-dependent sizes, and lazy expressions.

use tensor_core::internal::ExprExt;
use tensor_core::op::CustomOp;
use tensor_core::prelude::*;
use tensor_core::{Dim, Result, TensorType, Value};

use crate::{assert_close, assert_fails, compile, input, run, wave};

#[test]
fn a_reshape_takes_its_shape_from_an_input() -> Result<()> {
    let (x, shape) = (input(DType::F32, &["n"]), input(DType::I64, &["2"]));
    let plan = compile(&Device::host(), &[&x, &shape], &[&x.reshape(shape.to_dims()?)?.sum(1, false)?]);
    let data = Tensor::arange(0.0f32, 6.0, 1.0)?;
    let sums = |shape: [i64; 2]| run(&plan, [data.clone(), Tensor::vector(shape)]).map(|mut out| out.remove(0));
    assert_close(sums([2, 3]), &[2], &[3.0, 12.0]);
    assert_close(sums([-1, 2]), &[3], &[1.0, 5.0, 9.0]);
    assert_fails(sums([4, 2]), "cannot reshape [6] to [4, 2]");
    Ok(())
}

#[test]
fn shape_arithmetic_leaves_no_steps() -> Result<()> {
    let x = input(DType::F32, &["batch", "length", "8"]);
    let leading = x.shape_tensor()?.index_select(0, &Tensor::vector([0i64, -2]).into())?;
    let shape = Expr::concat(&[leading, Tensor::vector([-1i64, 4]).into()], 0)?;
    let y = x.reshape(shape.to_dims()?)?;
    assert_eq!(y.ty().to_string(), "f32[batch, length, 2, 4]");
    let (_, steps) = compile(&Device::host(), &[&x], &[&y]).profile(vec![wave(&[2, 3, 8]).into()])?;
    assert_eq!(steps.len(), 1);
    Ok(())
}

struct Positive;

impl CustomOp for Positive {
    fn name(&self) -> &str {
        "Positive"
    }

    fn run(&self, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let kept: Vec<f32> = inputs[0].as_tensor()?.to_vec()?.into_iter().filter(|x: &f32| *x > 0.0).collect();
        Ok(vec![Tensor::vector(kept).into()])
    }
}

#[test]
fn a_size_that_depends_on_data_is_measured_even_if_the_data_is_not_used() -> Result<()> {
    let x = input(DType::F32, &["n"]);
    let shifted = x.add(1)?.mul(2)?;
    let kept = Expr::custom(Positive, &[shifted], vec![TensorType::new(DType::F32, [Dim::unknown()]).into()])?;
    let plan = compile(&Device::host(), &[&x], &[&Expr::iota(kept[0].dim(0)? * 2)?]);
    assert_eq!(run(&plan, [Tensor::vector([1.0f32, -3.0, 0.0])])?[0].to_vec::<i64>()?, [0, 1, 2, 3]);
    Ok(())
}

#[test]
fn a_cache_that_is_handed_back_grows_in_place() -> Result<()> {
    let (past, new) = (input(DType::I32, &["2", "past"]), input(DType::I32, &["2", "1"]));
    let plan = compile(&Device::host(), &[&past, &new], &[&Expr::concat(&[&past, &new], 1)?]);
    let mut cache = Tensor::zeros(&[2, 0], DType::I32)?;
    let (mut moves, mut kept) = (0, None);
    for step in 0..200 {
        let before = cache.raw::<u8>()?.as_ptr();
        if step == 5 {
            kept = Some(cache.clone());
        }
        cache = run(&plan, [cache, Tensor::from_slice(&[step, -step], &[2, 1])?])?.remove(0);
        moves += usize::from(cache.raw::<u8>()?.as_ptr() != before);
    }
    assert_eq!(cache.to_vec::<i32>()?, (0..200).chain((0..200).map(|step| -step)).collect::<Vec<_>>());
    assert_eq!(kept.unwrap().to_vec::<i32>()?, [0, 1, 2, 3, 4, 0, -1, -2, -3, -4]);
    // Once before it is known to be a cache, once for the clone, and then each time that it has grown by half.
    assert!(moves <= 8, "the cache moved {moves} times");
    Ok(())
}

#[test]
fn a_concatenation_that_is_not_handed_back_reserves_nothing() -> Result<()> {
    let (a, b) = (input(DType::F32, &["n"]), input(DType::F32, &["1"]));
    let plan = compile(&Device::host(), &[&a, &b], &[&Expr::concat(&[&a, &b], 0)?]);
    let joined = run(&plan, [wave(&[10_000]), wave(&[1])])?.remove(0);
    assert!(joined.buffer().capacity() < 4 * 12_000, "{:?}", joined.buffer());
    Ok(())
}

#[test]
fn errors_at_run_time_name_their_node() -> Result<()> {
    let (a, b) = (input(DType::F32, &["m", "k"]), input(DType::F32, &["l", "n"]));
    let plan = compile(&Device::host(), &[&a, &b], &[&Expr::labelled("layer 3", || a.matmul(&b))?]);
    assert_fails(run(&plan, [wave(&[1, 2]), wave(&[3, 4])]), "layer 3: cannot multiply [1, 2] by [3, 4]");
    assert_fails(run(&plan, [wave(&[2]), wave(&[2, 4])]), "input 0 should be f32[m, k], but is f32[2]");
    Ok(())
}

#[test]
fn a_long_chain_compiles_runs_and_drops_without_recursion() -> Result<()> {
    let x = input(DType::I32, &["n"]);
    let y = (0..20_000).fold(x.clone(), |y, _| y + 1);
    assert_eq!(run(&compile(&Device::host(), &[&x], &[&y]), [Tensor::vector([5])])?[0].to_vec::<i32>()?, [20_005]);
    Ok(())
}

#[test]
fn lazy_expressions_give_what_eager_calls_do() -> Result<()> {
    let (a, b) = (wave(&[3, 3]), wave(&[3]));
    let mut out = Tensor::zeros(&[3, 3], DType::F32)?;
    (a.lazy().t()? * 0.9 + b.lazy().tanh()).eval_into(&mut out)?;
    assert_close(Ok(out), &[3, 3], &a.t()?.mul(0.9)?.add(b.tanh())?.to_vec()?);
    assert_close(a.lazy().matmul(&b.lazy())?.softmax(0)?.eval(), &[3], &a.matmul(&b)?.softmax(0)?.to_vec()?);
    assert_fails((input(DType::F32, &[]) + 1).eval(), "must be compiled");
    Ok(())
}

#[test]
fn the_gradient_of_a_graph_is_a_graph() -> Result<()> {
    let (x, w, b) = (input(DType::F32, &["rows", "3"]), input(DType::F32, &["3", "2"]), input(DType::F32, &["2"]));
    let loss = (x.matmul(&w)? + &b).tanh()?.log_softmax(1)?.select(1, 0)?.mean(0, false)?;
    let found = tensor_core::grad::gradients(&[(loss.clone(), loss.full_like(1)?)], &[w.clone(), b.clone()])?;
    let plan = compile(&Device::host(), &[&x, &w, &b], &[&found[0], &found[1]]);
    let mut found = run(&plan, [wave(&[4, 3]), wave(&[3, 2]), wave(&[2])])?;
    // From PyTorch.
    assert_close(Ok(found.remove(0)), &[3, 2], &[0.02917, 0.08992, -0.0042, 0.03744, -0.0356, -0.03266]);
    assert_close(Ok(found.remove(0)), &[2], &[0.25981, -0.23921]);
    Ok(())
}
