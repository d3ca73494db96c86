//! Matrix products.

use tensor_core::op::Binary;
use tensor_core::prelude::*;

use super::cast::in_float;
use super::{Entry, op};
use crate::error::ensure;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] =
    &[op("Einsum", 12, einsum), op("Gemm", 1, gemm), op("MatMul", 1, |node| node.input(0)?.matmul(node.input(1)?))];

fn einsum(node: &Node) -> Result<Expr> {
    Expr::einsum(&node.attr::<String>("equation")?, &Vec::from_iter(&node.inputs_from(0)?))
}

pub(super) fn gemm(node: &Node) -> Result<Expr> {
    let (a, b) = (node.input(0)?, node.input(1)?);
    let fits = b.ndim()? == 2 && (a.ndim()? == 2 || node.opset() >= 29);
    ensure!(fits, Shape, "expected two matrices, but got {} and {}", a.ty(), b.ty());
    let a = if node.attr_or("transA", false)? && a.ndim()? > 1 { a.t()? } else { a.clone() };
    let b = if node.attr_or("transB", false)? { b.t()? } else { b.clone() };
    let (alpha, beta) = (node.attr_or("alpha", 1.0)?, node.attr_or("beta", 1.0)?);
    let (product, c) = (a.matmul(&b)?, node.optional(2).filter(|_| beta != 0.0));
    let scaled = |x: &Expr, factor: f64| if factor == 1.0 { x.clone() } else { x.binary(Binary::Mul, factor).into() };
    let combine = |product: &Expr| match c {
        Some(c) => scaled(product, alpha).add(scaled(&c.cast(product.element_type()?)?, beta)),
        None => Ok(scaled(product, alpha)),
    };
    if alpha.fract() == 0.0 && beta.fract() == 0.0 { combine(&product) } else { in_float(&product, combine) }
}
