//! The five kernels that make a backend correct, for every element type.

use tensor_core::backend::Kernel;
use tensor_core::op::{Binary, Instr, Op, Program, Reduction};
use tensor_core::prelude::*;
use tensor_core::{Error, Result, Scalar};

use crate::memory::{Bits, decode, encode, load, load_all, store, store_all};

pub struct Primitive;

impl Kernel for Primitive {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let out = &outputs[0];
        match (op, inputs) {
            (Op::Map(program), _) => map(program, inputs, out),
            (Op::Reduce { op, axes }, [x]) => reduce(*op, axes, x, out),
            (Op::MatMul, [a, b]) => matmul(a, b, out),
            (Op::Gather { axis }, [data, indices]) => {
                store_all(out, load(data, indexed(data, *axis, indices, out.shape())?)?)
            }
            (Op::Scatter { axis, combine }, [_, indices, updates]) => scatter(*axis, *combine, indices, updates, out),
            _ => Err(Error::Unsupported(format!("toy has no kernel for {}", op.name()))),
        }
    }
}

/// Runs each instruction over all the elements. A GPU's backend would turn the program into a shader instead.
fn map(program: &Program, inputs: &[&Tensor], out: &Tensor) -> Result<()> {
    let types = program.types(&Vec::from_iter(inputs.iter().map(|input| input.dtype())))?;
    let mut registers: Vec<Vec<Bits>> = Vec::new();
    for (&instr, &dtype) in program.instrs().iter().zip(&types) {
        let (get, all) = (|register: usize, at: usize| decode(types[register], registers[register][at]), 0..out.len());
        registers.push(match instr {
            Instr::Input(index) => load_all(inputs[index], out.shape())?,
            Instr::Previous(_) => load_all(out, out.shape())?,
            Instr::Const(_, value) => vec![encode(dtype, value); out.len()],
            Instr::Unary(op, a) => all.map(|at| encode(dtype, op.eval(get(a, at)))).collect(),
            Instr::Binary(op, a, b) => all.map(|at| encode(dtype, op.eval(get(a, at), get(b, at)))).collect(),
            Instr::Select(test, a, b) => {
                all.map(|at| registers[if get(test, at).to_bool() { a } else { b }][at]).collect()
            }
            Instr::Cast(_, a) => all.map(|at| encode(dtype, get(a, at))).collect(),
        });
    }
    store_all(out, registers.pop().unwrap_or_default())
}

/// Integers wrap at each step. Floats keep their extra precision until they are stored.
fn combine(op: Binary, a: Scalar, b: Scalar, dtype: DType) -> Scalar {
    if dtype.is_float() { op.eval(a, b) } else { op.eval(a, b).cast(dtype) }
}

fn reduce(op: Reduction, axes: &[usize], x: &Tensor, out: &Tensor) -> Result<()> {
    // With the reduced axes last, each result comes from one run of elements.
    let order = Vec::from_iter((0..x.rank()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()));
    let (x, dtype, run) = (x.permute(&order[..])?, x.dtype(), x.len() / out.len());
    let elements = load_all(&x, x.shape())?;
    let total = |index: usize| {
        let values = elements[index * run..][..run].iter().map(|&bits| decode(dtype, bits));
        encode(dtype, values.fold(op.identity(dtype), |total, next| combine(op.binary(), total, next, dtype)))
    };
    store_all(out, (0..out.len()).map(total))
}

fn matmul(a: &Tensor, b: &Tensor, out: &Tensor) -> Result<()> {
    let (dtype, k) = (out.dtype(), a.shape()[a.rank() - 1]);
    let (batch, &[m, n]) = out.shape().split_last_chunk().expect("core checks that a product has two axes");
    let (a, b) = (load_all(a, &[batch, &[m, k]].concat())?, load_all(b, &[batch, &[k, n]].concat())?);
    let element = |at: usize| {
        let (row, column) = (at / n * k, at / (m * n) * k * n + at % n);
        let pairs = (0..k).map(|i| (decode(dtype, a[row + i]), decode(dtype, b[column + i * n])));
        let sum = match dtype.is_float() {
            true => Scalar::Float(pairs.fold(0.0, |sum, (x, y)| sum + x.to_f64() * y.to_f64())),
            false => Scalar::Int(pairs.fold(0, |sum, (x, y)| x.to_i64().wrapping_mul(y.to_i64()).wrapping_add(sum))),
        };
        encode(dtype, sum)
    };
    store_all(out, (0..out.len()).map(element))
}

/// For each element of `shape`, the position in the buffer of `data` that its index picks along `axis`.
fn indexed(data: &Tensor, axis: usize, indices: &Tensor, shape: &[usize]) -> Result<Vec<usize>> {
    let (size, stride) = (data.shape()[axis] as i64, data.layout().strides()[axis]);
    let offset = |bits: Bits| match decode(indices.dtype(), bits).to_i64() {
        index if (-size..size).contains(&index) => Ok(index.rem_euclid(size) as isize * stride),
        index => Err(Error::Index(format!("index {index} is out of range for axis {axis} of size {size}"))),
    };
    let offsets = load_all(indices, shape)?.into_iter().map(offset).collect::<Result<Vec<_>>>()?;
    if offsets.is_empty() {
        return Ok(Vec::new());
    }
    let starts = data.narrow(axis, 0, 1)?.layout().broadcast(shape).positions();
    Ok(starts.zip(offsets).map(|(start, offset)| start.wrapping_add_signed(offset)).collect())
}

/// The output holds the data already.
fn scatter(axis: usize, op: Option<Reduction>, indices: &Tensor, updates: &Tensor, out: &Tensor) -> Result<()> {
    let (dtype, shape) = (out.dtype(), updates.shape());
    let mut writes = indexed(out, axis, indices, shape)?.into_iter().zip(load_all(updates, shape)?);
    let Some(op) = op else { return store(out, writes) };
    writes.try_for_each(|(at, update)| {
        let old = decode(dtype, load(out, [at])?[0]);
        store(out, [(at, encode(dtype, op.binary().eval(old, decode(dtype, update))))])
    })
}
