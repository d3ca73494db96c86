//! A map or a normalisation before a product.
//!
//! A small product of few rows takes about as long as its launch, so each workgroup computes the left operand for itself
//! as it reads it. Before any other, that operand is computed once, by a dispatch of its own.

use tensor_core::op::{Binary, Instr, Norm, Program};
use tensor_core::{DType, Result};

use super::tiling::FEW_ROWS;
use crate::kernels::{map, rows};
use crate::runtime::{Context, View};
use crate::shader::Formula;

/// A large GPU reads this many weights in a few times the cost of a launch. Past it, the repeated work would cost more.
pub(crate) const FEW_WEIGHTS: usize = 4 << 20;

/// What makes a product's left operand of some inputs.
#[derive(Clone, Copy)]
pub(in crate::kernels) enum Source<'a> {
    Map(&'a Program),
    Norm(&'a Norm),
}

/// The same as the streaming kernel takes it: what is done to the elements of the first input.
#[derive(Clone)]
pub(in crate::kernels) struct Prologue {
    /// This comes first, along the depth.
    pub norm: Option<Norm>,
    pub formula: Formula,
}

impl Prologue {
    /// The same over other views of its operands.
    pub fn viewed(&self, change: impl Fn(&View) -> View) -> Self {
        Self { norm: self.norm, formula: self.formula.viewed(change) }
    }
}

impl Source<'_> {
    /// The operand, by a dispatch of its own.
    pub fn computed(self, context: &Context, inputs: &[View]) -> Result<View> {
        let out = View::scratch(context, DType::F32, &View::common_shape(inputs), None)?;
        match self {
            _ if out.len() == 0 => {}
            Self::Map(program) => map::map(context, program, inputs, &out)?,
            Self::Norm(norm) => rows::norm(context, norm, &inputs[0], None, &inputs[1..], &out)?,
        }
        Ok(out)
    }

    /// The first input and its prologue, if that is the quicker way into a product whose result is `out`.
    pub fn inlined(self, inputs: &[View], out: &View) -> Option<(View, Prologue)> {
        let (shape, cols) = (View::common_shape(inputs), out.shape[out.rank() - 1]);
        if out.len() / cols > FEW_ROWS || !(1..=FEW_WEIGHTS / cols).contains(&shape[shape.len() - 1]) {
            return None;
        }
        let (norm, program) = match self {
            Self::Map(program) => (None, program.clone()),
            Self::Norm(norm) => {
                let mut program = Program::copy();
                for (input, op) in (1..inputs.len()).zip([Binary::Mul, Binary::Add]) {
                    let operand = program.push(Instr::Input(input));
                    program.push(Instr::Binary(op, operand - 1, operand));
                }
                (Some(*norm), program)
            }
        };
        let operands = inputs[1..].iter().map(|input| input.broadcast(&shape)).collect();
        let formula = Formula { program, own: Some(DType::F32), operands };
        Some((inputs[0].broadcast(&shape), Prologue { norm, formula }))
    }
}
