//! The values of a graph in training. Those whose own type could not bear a gradient are carried in `f32`: 16-bit floats,
//! and the codes that quantisation makes of recorded values.

use tensor_core::op::{CustomOp, Op, View};
use tensor_core::ops::Outputs;
use tensor_core::{Dims, Error, Result, TensorType};

use super::{program, quantised};
use crate::prelude::*;
use crate::with_generator;

pub(super) fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

#[derive(Clone)]
pub(super) struct Carried {
    /// The elements, as `dtype` or as `f32`.
    pub value: Var,
    /// The type that the graph gives them.
    pub dtype: DType,
    /// Whether they depend on the graph's data, rather than on weights and constants alone.
    pub is_data: bool,
}

impl Carried {
    pub fn data(value: &Var) -> Result<Self> {
        Ok(Self { value: value.clone(), dtype: value.element_type()?, is_data: true })
    }

    pub fn weight(value: Var, dtype: DType) -> Self {
        Self { value, dtype, is_data: false }
    }

    /// The elements in the graph's type.
    pub fn declared(&self) -> Result<Var> {
        self.value.cast(self.dtype)
    }

    /// The elements, if they are frozen weights that are held as 16-bit floats.
    fn narrow_weights(&self) -> Option<&Tensor> {
        self.value
            .tensor()
            .ok()
            .filter(|tensor| is_half(tensor.dtype()) && !self.is_data && !self.value.requires_grad())
    }

    /// Whether the elements are held as `f32` though the graph gives them another type.
    pub fn is_widened(&self) -> bool {
        self.value.element_type().is_ok_and(|held| held != self.dtype)
    }
}

impl Ops for Carried {
    fn apply_many(op: Op, inputs: &[&Self]) -> Result<Outputs<Self>> {
        let is_data = inputs.iter().any(|input| input.is_data);
        let any_widened = inputs.iter().any(|input| input.is_widened());
        let (value, dtype) = match (&op, inputs) {
            (Op::Custom(custom), _) => {
                let outputs = run_custom(&op, &**custom, inputs)?.into_iter();
                return outputs.map(|value| Ok(Self { dtype: value.element_type()?, value, is_data })).collect();
            }
            (Op::Map(original), _) => program::apply(original, inputs)?,
            // Frozen 16-bit weights stay so until the moment of their use.
            (Op::View(_) | Op::Gather { .. }, [x, indices @ ..]) if x.narrow_weights().is_some() => {
                let operands =
                    [x].into_iter().chain(indices).map(|input| input.declared()).collect::<Result<Vec<_>>>()?;
                Var::apply(op, &Vec::from_iter(&operands))
                    .and_then(|value| Ok((value.clone(), value.element_type()?)))?
            }
            (Op::MatMul, [x, w]) if x.value.tensor().is_ok() && w.narrow_weights().is_some_and(|w| w.rank() == 2) => {
                (x.value.cast(DType::F32)?.matmul_narrow(w.value.tensor()?)?, w.dtype)
            }
            (Op::Quantize, [x, scale, zero]) => (quantised::quantize(x, scale, zero)?, zero.dtype),
            (Op::Dequantize, [codes, scale, zero]) if codes.is_widened() => {
                (quantised::dequantize(codes, scale, zero)?, scale.dtype)
            }
            (Op::IntMatMul, &[a, b, a_zero, b_zero]) if any_widened => {
                (quantised::matmul([a, b, a_zero, b_zero])?, DType::I32)
            }
            (Op::IntConv(conv), &[x, w, x_zero, w_zero]) if any_widened => {
                (quantised::conv(conv, [x, w, x_zero, w_zero])?, DType::I32)
            }
            _ => apply_widened(op, inputs)?,
        };
        Ok([Self { value, dtype, is_data }].into_iter().collect())
    }

    fn lift(tensor: Tensor) -> Self {
        Self { dtype: tensor.dtype(), value: tensor.into(), is_data: false }
    }

    fn tensor_type(&self) -> Result<TensorType> {
        Ok(TensorType { dtype: self.dtype, shape: self.value.dims()? })
    }

    fn to_dims(&self) -> Result<Dims> {
        self.declared()?.to_dims()
    }
}

/// Applies an op that means the same in `f32` as in its operands' own type. Gives the result and its type in the graph.
fn apply_widened(op: Op, inputs: &[&Carried]) -> Result<(Var, DType)> {
    let is_bitcast = matches!(op, Op::View(View::Bitcast(_)));
    let needs_own_type =
        |index: usize| is_bitcast || (index == 1 && matches!(op, Op::Gather { .. } | Op::Scatter { .. }));
    let mut widened_type = None;
    let mut operands = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        let has_widened_peer = inputs.iter().any(|other| other.dtype == input.dtype && other.is_widened());
        if !needs_own_type(index) && (is_half(input.dtype) || has_widened_peer) {
            widened_type.get_or_insert(input.dtype);
            operands.push(input.value.cast(DType::F32)?);
        } else {
            operands.push(input.declared()?);
        }
    }
    let value = Var::apply(op, &operands.iter().collect::<Vec<_>>())?;
    let held = value.element_type()?;
    Ok((value, widened_type.filter(|_| held == DType::F32).unwrap_or(held)))
}

/// Runs a host op. A random one draws from this thread's generator, so that seeds and checkpoints govern it.
fn run_custom(op: &Op, custom: &dyn CustomOp, inputs: &[&Carried]) -> Result<Vec<Var>> {
    let operands: Vec<Var> = inputs.iter().map(|input| input.declared()).collect::<Result<_>>()?;
    let (Some(draw), [operand]) = (custom.as_draw(), operands.as_slice()) else {
        return Ok(Var::apply_many(op.clone(), &operands.iter().collect::<Vec<_>>())?.into_vec());
    };
    let traced =
        |_| Error::Argument(format!("{} cannot be traced while it is random: call `eval` first", custom.name()));
    let operand = operand.tensor().map_err(traced)?.to(&Device::default())?;
    Ok(vec![with_generator(|generator| draw(generator, &operand))?.into()])
}
