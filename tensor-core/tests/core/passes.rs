//! What the compiler makes of the ways in which models spell things out.

use std::sync::Arc;

use tensor_core::backend::{Backend, Kernel, Operand};
use tensor_core::internal::{ConstantExt, SharedBytes};
use tensor_core::op::{Conv, Op, Pool};
use tensor_core::prelude::*;
use tensor_core::{Compiler, Graph, Result};

use crate::{assert_close, input, run, wave};

/// Claims every op, and runs each on the host.
struct Everything;

impl Backend for Everything {
    fn name(&self) -> &str {
        "everything"
    }

    fn kernel(&self, op: &Op, _: &[Operand]) -> Result<Option<Arc<dyn Kernel>>> {
        Ok((!matches!(op, Op::Quantize | Op::Dequantize)).then(|| Arc::new(Self) as _))
    }
}

impl Kernel for Everything {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let inputs = inputs.iter().map(|input| input.to(&Device::host())).collect::<Result<Vec<_>>>()?;
        let result = Tensor::apply(op.clone(), &inputs.iter().collect::<Vec<_>>())?;
        let (size, bytes) = (result.dtype().size(), result.broadcast_to(outputs[0].shape())?.to_bytes()?);
        let (target, layout) = outputs[0].raw_mut::<u8>()?;
        layout
            .positions()
            .zip(bytes.chunks(size))
            .for_each(|(at, cell)| target[at * size..][..size].copy_from_slice(cell));
        Ok(())
    }
}

/// Checks that the optimised graph has exactly the `expected` kernels, and gives what the plain one does.
#[track_caller]
fn check(shapes: &[&[usize]], expected: &[&str], build: impl Fn(&[Expr]) -> Result<Vec<Expr>>) -> String {
    let batch = tensor_core::Dim::symbol("batch");
    let typed = |shape: &&[usize]| {
        let sizes = [batch.clone()].into_iter().chain(shape[1..].iter().map(Into::into));
        Expr::input(tensor_core::TensorType::new(DType::F32, sizes))
    };
    let inputs: Vec<Expr> = shapes.iter().map(typed).collect();
    let graph = Graph::new(inputs.clone(), build(&inputs).unwrap()).unwrap();
    let compiler = Compiler::new(&Device::new(Everything));
    let optimised = compiler.transform(&graph).unwrap();
    let is_kernel = |expr: &Expr| !expr.is_constant() && !matches!(expr.op(), Op::Input | Op::View(_));
    let kernels: Vec<String> = optimised.ops().into_iter().filter(is_kernel).map(|expr| expr.op().name()).collect();
    assert_eq!(kernels, expected, "in\n{optimised}");

    let data = || shapes.iter().map(|shape| wave(shape));
    let plain = run(&Compiler::new(&Device::host()).optimise(false).compile(&graph).unwrap(), data()).unwrap();
    for (found, plain) in run(&compiler.compile(&graph).unwrap(), data()).unwrap().into_iter().zip(plain) {
        assert_close(found.to(&Device::host()), plain.shape(), &plain.to_vec().unwrap());
    }
    optimised.to_string()
}

fn constant(shape: &[usize]) -> Expr {
    wave(shape).into()
}

fn number(value: f32) -> Expr {
    Tensor::scalar(value).into()
}

#[test]
fn gelu_and_silu_are_found_in_any_order_of_factors() {
    let root = number(std::f32::consts::SQRT_2);
    let graph = check(&[&[2, 5]], &["Map"], |x| Ok(vec![&x[0] * ((&x[0] / &root).erf()? + number(1.0)) * 0.5]));
    assert!(graph.contains("Gelu,"), "{graph}");
    let graph = check(&[&[2, 5]], &["Map"], |x| {
        let x = &x[0];
        Ok(vec![(x * 0.5) * (((x + x.pow(number(3.0))? * 0.044715) * 0.7978846).tanh()? + 1.0)])
    });
    assert!(graph.contains("GeluTanh"), "{graph}");
    assert!(check(&[&[2, 5]], &["Map"], |x| Ok(vec![x[0].sigmoid()? * &x[0]])).contains("Silu"));
    let near_miss = check(&[&[2, 5]], &["Map"], |x| Ok(vec![&x[0] * ((&x[0] / 1.4).erf()? + 1.0) * 0.5]));
    assert!(!near_miss.contains("Gelu"), "{near_miss}");
}

#[test]
fn norms_are_found_with_their_scale_and_bias() {
    check(&[&[2, 3, 6]], &["Norm"], |x| {
        let centred = &x[0] - x[0].mean(-1, true);
        let deviation = (centred.pow(number(2.0))?.mean(-1, true)? + number(1e-5)).sqrt();
        Ok(vec![centred / deviation * constant(&[6]) + constant(&[6])])
    });
    check(&[&[2, 6]], &["Norm"], |x| {
        Ok(vec![constant(&[6]) * (&x[0] * (x[0].square()?.mean(1, true)? + 1e-6).rsqrt())])
    });
}

#[test]
fn attention_is_found_through_split_scales_reshapes_and_a_nan_guard() {
    check(&[&[2, 3, 4, 5], &[2, 3, 6, 5], &[2, 1, 1, 6]], &["Attention"], |x| {
        let keys = x[1].reshape([-1, 6, 5])?.t()?.reshape([x[1].dim(0)?, 3.into(), 5.into(), 6.into()])?;
        let weights = ((&x[0] * 0.5).matmul(&(keys * number(0.7)))? + &x[2]).softmax(-1)?;
        Ok(vec![weights.is_nan()?.where_(number(0.0), &weights)?.matmul(&x[1])?])
    });
}

#[test]
fn attention_is_found_when_whole_rows_of_its_weights_are_zeroed() {
    check(&[&[2, 3, 4, 5], &[2, 3, 6, 5], &[2, 1, 4, 1]], &["Map", "Attention", "Map"], |x| {
        let weights = x[0].matmul(&x[1].t()?)?.softmax(-1)?;
        Ok(vec![x[2].gt(0)?.where_(0, weights)?.matmul(&x[1])?])
    });
}

#[test]
fn softmax_and_its_logarithm_are_found_only_over_one_axis() {
    let parts = |x: &Expr, summed: i32| -> Result<(Expr, Expr)> {
        let shifted = x - x.max(1, true);
        Ok((shifted.clone(), shifted.exp()?.sum(summed, true)?))
    };
    check(&[&[2, 5]], &["Softmax"], |x| {
        parts(&x[0], 1).map(|(shifted, total)| vec![Expr::from(shifted.exp()) / total])
    });
    check(&[&[2, 5]], &["Softmax"], |x| parts(&x[0], 1).map(|(shifted, total)| vec![shifted - total.log()]));
    let mixed = |x: &[Expr]| parts(&x[0], 0).map(|(shifted, total)| vec![shifted - total.log()]);
    assert!(!check(&[&[2, 5]], &["Reduce", "Map", "Map", "Reduce", "Map", "Map"], mixed).contains("Softmax"));
}

#[test]
fn repeated_key_heads_are_shared_instead() {
    let graph = check(&[&[2, 4, 3, 5], &[2, 2, 6, 5]], &["Attention"], |x| {
        let repeated = x[1].repeat_interleave(1, 2)?;
        Ok(vec![(x[0].matmul(&repeated.t()?)? / 2.0).softmax(-1)?.matmul(&repeated)?])
    });
    assert!(!graph.contains("Broadcast"), "{graph}");
}

#[test]
fn an_intermediate_that_is_also_an_output_survives() {
    check(&[&[2, 4]], &["MatMul", "Map", "Map"], |x| {
        let product = x[0].matmul(&constant(&[4, 3]))?;
        let gate = product.sigmoid()?;
        Ok(vec![product.clone(), gate.clone(), product * gate])
    });
}

#[test]
fn each_convolution_of_a_residual_block_keeps_its_own_bias() {
    check(&[&[1, 2, 4, 4]], &["Conv+Map", "Conv+Map"], |x| {
        let branch =
            |size| x[0].conv(&constant(&[3, 2, size, size]), Some(&constant(&[3])), &Conv::new(2).padding(size / 2));
        Ok(vec![(branch(3)? + branch(1)).relu()?])
    });
}

#[test]
fn a_flattened_product_takes_the_maps_after_its_reshape() {
    check(&[&[2, 3, 4]], &["MatMul+Map"], |x| {
        let flat = x[0].reshape([-1, 4])?.matmul(&constant(&[4, 4]))? + constant(&[4]);
        Ok(vec![flat.reshape(x[0].dims()?)?.tanh()? + &x[0]])
    });
}

#[test]
fn quantised_pairs_become_integer_kernels() {
    check(&[&[1, 2, 4, 4]], &["Map", "IntConv+Map", "Pool", "Map"], |x| {
        let pair = |x: &Expr, scale: f32, zero: u8| {
            let (scale, zero) = (number(scale), Expr::from(Tensor::scalar(zero)));
            Expr::apply(Op::Dequantize, &[&Expr::apply(Op::Quantize, &[x, &scale, &zero])?, &scale, &zero])
        };
        let codes = (constant(&[3, 2, 1, 1]) * 100.0).cast(DType::I8)?;
        let (scales, zeros) = (constant(&[3, 1, 1, 1]) * 0.01, Tensor::zeros(&[3, 1, 1, 1], DType::I8)?.into());
        let weights = Expr::apply(Op::Dequantize, &[&codes, &scales, &zeros])?;
        let y = pair(&pair(&x[0], 0.01, 128)?.conv(&weights, None, &Conv::new(2))?, 0.02, 100)?;
        Ok(vec![pair(&y.pool(&Pool::max(&[2, 2]))?, 0.02, 100)?])
    });
}

#[test]
fn a_misaligned_table_is_gathered_where_it_lies() -> Result<()> {
    let bytes = SharedBytes::new([vec![0], wave(&[20, 2]).to_bytes()?].concat());
    let table =
        Expr::from(tensor_core::Constant::from_stored(bytes.slice(1..161).unwrap().into(), DType::F32, &[20, 2])?);
    let ids = input(DType::I64, &["n"]);
    let plan = crate::compile(&Device::host(), &[&ids], &[&table.index_select(0, &ids)?]);
    assert_close(Ok(run(&plan, [Tensor::vector([1i64])])?.remove(0)), &[1, 2], &[1.7f32.sin(), 2.4f32.sin()]);
    Ok(())
}

#[test]
fn only_the_token_that_is_read_goes_through_the_last_layer() {
    let graph = check(&[&[2, 5, 4]], &["Attention", "MatMul+Map", "Norm", "MatMul+Map"], |x| {
        let heads = x[0].reshape_axes(2..3, [2, 2])?.transpose(1, 2)?;
        let attended = heads.matmul(&heads.t()?)?.softmax(-1)?.matmul(&heads)?.transpose(1, 2)?.flatten(2, 3)?;
        let y = attended.matmul(&constant(&[4, 4]))? + &x[0];
        Ok(vec![(y.layer_norm(1, None, None, 1e-5)?.matmul(&constant(&[4, 4]))? + y).select(1, -1)?])
    });
    assert!(
        graph.lines().filter(|line| line.contains("MatMul")).all(|line| line.contains("f32[batch, 1, 4]")),
        "{graph}"
    );
}

#[test]
fn a_value_that_is_read_in_two_parts_is_computed_once() {
    check(&[&[2, 5, 4]], &["MatMul", "Map"], |x| {
        let y = x[0].matmul(&constant(&[4, 4]))?;
        Ok(vec![y.narrow(1, 0, 2)? * y.narrow(1, 1, 2)])
    });
}
