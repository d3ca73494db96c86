//! Linear algebra in graphs and on threads. The Python package's tests compare values with NumPy's, and gradients with
//! finite differences.

use tensor_core::grad::gradients;
use tensor_core::{Compiler, Dim, Generator, Graph, TensorType};
use tensor_linalg::Result;
use tensor_linalg::prelude::*;

#[test]
fn one_plan_solves_and_differentiates_systems_of_any_size() -> Result<()> {
    let size = Dim::symbol("n");
    let a = Expr::input(TensorType::new(DType::F64, [&size, &size]));
    let (x, determinant) = (a.solve(&a.sum(1, false)?)?, a.det()?);
    let slopes = gradients(&[(determinant.clone(), determinant.full_like(1)?)], std::slice::from_ref(&a))?;
    let graph = Graph::new(vec![a], vec![x, slopes[0].clone()])?;
    let plan = Compiler::new(&tensor_cpu::device()).compile(&graph)?;
    for (size, elements, cofactors) in [(1, vec![5.0], vec![1.0]), (2, vec![1., 2., 3., 4.], vec![4., -3., -2., 1.])] {
        let outputs = plan.run(vec![Tensor::from_vec(elements, &[size, size])?.into()])?;
        let expected = [Tensor::ones(&[size], DType::F64)?, Tensor::from_vec(cofactors, &[size, size])?];
        for (found, expected) in outputs.iter().zip(expected) {
            assert!(found.as_tensor()?.allclose(&expected, 1e-12, 0.0)?);
        }
    }
    Ok(())
}

#[test]
fn results_do_not_depend_on_the_threads() -> Result<()> {
    let a = Generator::new(0).normal(&[600, 4, 4], 0.0, 1.0, DType::F32)?;
    let inverses = |threads| a.to(&tensor_cpu::device_with_threads(threads))?.inv()?.to_vec::<f32>();
    assert_eq!(inverses(1)?, inverses(3)?);
    Ok(())
}
