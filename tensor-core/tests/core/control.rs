//! Branches and loops.

use tensor_core::op::Loop;
use tensor_core::prelude::*;
use tensor_core::{Graph, Result};

use crate::{assert_fails, compile, input, run};

#[test]
fn only_the_branch_that_is_taken_can_fail() -> Result<()> {
    let (condition, x) = (input(DType::Bool, &[]), input(DType::I32, &["n"]));
    let branch = |body: &dyn Fn(&Expr) -> Result<Expr>| {
        let x = Expr::input(x.ty().loosened());
        Graph::new(vec![x.clone()], vec![body(&x)?])
    };
    let out_of_range = Expr::from(Tensor::vector([1i32; 40])).index_select(0, &Tensor::vector([99]).into())?;
    let y =
        condition.branch(branch(&|x| x.repeat([2]))?, branch(&|x| x.add(&out_of_range))?, std::slice::from_ref(&x))?;
    let plan = compile(&Device::host(), &[&condition, &x], &[&y[0].flip(0)?]);
    assert_eq!(run(&plan, [Tensor::scalar(true), Tensor::vector([1, 2])])?[0].to_vec::<i32>()?, [2, 1, 2, 1]);
    assert_fails(run(&plan, [Tensor::scalar(false), Tensor::vector([1, 2])]), "index 99 is out of range");
    Ok(())
}

#[test]
fn a_loop_carries_state_and_stacks_what_it_scans() -> Result<()> {
    let [iteration, value, limit] = [(); 3].map(|()| input(DType::I64, &[]));
    let next = &value * 2;
    let outputs = vec![next.lt(&limit)?, next, &value + &iteration];
    let body = Graph::new(vec![iteration, input(DType::Bool, &[]), value, limit], outputs)?;
    let trips = input(DType::I64, &[]);
    let inputs =
        [trips.clone(), Tensor::scalar(true).into(), Tensor::scalar(1i64).into(), Tensor::scalar(10i64).into()];
    let outputs = Expr::repeat_while(Loop { body, carried: 1 }, &inputs)?;
    let plan = compile(&Device::host(), &[&trips], &[&outputs[0], &outputs[1]]);
    for (trips, last, scanned) in [(99i64, 16, &[1, 3, 6, 11][..]), (2, 4, &[1, 3]), (0, 1, &[])] {
        let found = run(&plan, [Tensor::scalar(trips)])?;
        assert_eq!((found[0].item::<i64>()?, found[1].to_vec::<i64>()?.as_slice()), (last, scanned));
    }
    Ok(())
}
