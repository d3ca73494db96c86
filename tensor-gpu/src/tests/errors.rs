//! What goes wrong is an error, and spoils nothing else.

use tensor_core::prelude::*;
use tensor_core::{Compiler, Error, Graph, Result, TensorType};

use super::{open, options};
use crate::{Gpu, Shader};

#[test]
fn an_unknown_adapter_is_named() {
    let error = Gpu::open(&options().adapter("abacus")).unwrap_err().to_string();
    assert!(error.contains("no GPU adapter matches \"abacus\""), "{error}");
}

#[test]
fn running_out_of_memory_leaves_the_device_usable() -> Result<()> {
    let one = Tensor::scalar(1f32).to(open(options().memory_limit(1 << 20)).device())?;
    for len in [1usize << 20, 1 << 50] {
        let error = one.broadcast_to([len])?.add(1).unwrap_err();
        assert!(matches!(error.root(), Error::OutOfMemory { .. }), "{error}");
    }
    assert_eq!(one.add(1)?.item::<f32>()?, 2.0);
    Ok(())
}

#[test]
fn a_lost_device_gives_errors() -> Result<()> {
    let gpu = open(options());
    let x = Tensor::vector([1f32, 2.0]).to(gpu.device())?.neg()?;
    gpu.wgpu_device().destroy();
    for result in [x.to_vec::<f32>(), x.exp().and_then(|y| y.to_vec())] {
        assert!(matches!(result.as_ref().map_err(Error::root), Err(Error::Device(_))), "{result:?}");
    }
    Ok(())
}

#[test]
fn a_bad_index_fails_only_the_results_that_depend_on_it() -> Result<()> {
    let gpu = open(options());
    let data = Tensor::vector([10f32, 20.0, 30.0]).to(gpu.device())?;
    // The sum is computed on the device, so only a shader can check it.
    let computed = |last: i64| Tensor::vector([0, last]).to(gpu.device())?.add(1);
    for bad in [3, -4, 1 << 32, i64::MIN + 1] {
        let gathered = data.gather(0, &computed(bad - 1)?)?.neg()?;
        let scattered = data.scatter_add(0, &computed(bad - 1)?, &data.narrow(0, 0, 2)?)?;
        assert_eq!(data.gather(0, &computed(-4)?)?.to_vec::<f32>()?, [20.0, 10.0]);
        for spoilt in [gathered, scattered] {
            let error = spoilt.to_vec::<f32>().unwrap_err().to_string();
            assert_eq!(error, format!("index {bad} is out of range for axis 0 of size 3"));
        }
    }
    Ok(())
}

#[test]
fn a_run_after_a_bad_index_is_clean() -> Result<()> {
    let indices = Expr::input(TensorType::new(DType::I64, [2]));
    let picked = Tensor::vector([10f32, 20.0, 30.0]).lazy().gather(0, &(&indices + 1))?;
    let graph = Graph::new(vec![indices], vec![picked.cumsum(0)?.neg()?.sum(0, false)?])?;
    let plan = Compiler::new(open(options()).device()).compile(&graph)?;
    let run = |last: i64| plan.run(vec![Tensor::vector([0, last]).into()])?[0].as_tensor()?.item::<f32>();
    assert!(matches!(run(7), Err(Error::Index(_))));
    assert_eq!(run(1)?, -70.0);
    Ok(())
}

#[test]
fn a_faulty_shader_is_quoted() {
    let error = Shader::new(&open(options()), "@compute @workgroup_size(1) fn main() { oops(); }", 0).unwrap_err();
    assert!(error.to_string().contains("oops"), "{error}");
}
