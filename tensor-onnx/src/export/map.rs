//! Scalar programs as element-wise nodes.

use tensor_core::op::{Binary, Instr, Program, Unary};
use tensor_core::prelude::*;

use super::writer::{Attr, Writer};
use crate::Result;
use crate::error::bail;

impl Writer<'_> {
    pub fn map(&mut self, expr: &Expr, program: &Program, inputs: &[&str]) -> Result<String> {
        let types = program.types(&expr.inputs().iter().map(Expr::element_type).collect::<Result<Vec<_>>>()?)?;
        let instrs = program.instrs();
        let is_relu = |instr: &Instr| matches!(*instr, Instr::Binary(Binary::Max, a, b) if types[a].is_float() && instrs[b] == Instr::Const(types[a], 0f64.into()));
        let mut names: Vec<String> = Vec::new();
        for (reg, &instr) in instrs.iter().enumerate() {
            let is_read =
                |later: &Instr| later.operands().take(if is_relu(later) { 1 } else { 3 }).any(|read| read == reg);
            names.push(match instr {
                Instr::Input(index) => inputs[index].into(),
                Instr::Const(..) if reg + 1 < instrs.len() && !instrs.iter().any(is_read) => String::new(),
                Instr::Const(dtype, value) => self.constant(&Tensor::full(&[], value, dtype)?)?,
                Instr::Cast(dtype, a) => self.cast(&names[a], dtype)?,
                Instr::Unary(op, a) => self.unary(op, &names[a], types[a])?,
                Instr::Binary(_, a, _) if is_relu(&instr) => self.node("Relu", &[&names[a]]),
                Instr::Binary(op, a, b) => self.binary(op, [&names[a], &names[b]], types[a])?,
                Instr::Select(condition, a, b) => self.node("Where", &[&names[condition], &names[a], &names[b]]),
                Instr::Previous(_) => bail!(Unsupported, "an in-place map cannot be exported"),
            });
        }
        let result = names.pop().unwrap_or_default();
        // An input that the program does not read still widens the result.
        if (0..inputs.len()).all(|index| instrs.contains(&Instr::Input(index))) {
            Ok(result)
        } else {
            self.expand(&result, &expr.dims()?)
        }
    }

    fn unary(&mut self, op: Unary, x: &str, dtype: DType) -> Result<String> {
        Ok(match op {
            Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc if !dtype.is_float() => x.into(),
            Unary::Not if dtype != DType::Bool => self.node("BitwiseNot", &[x]),
            Unary::IsNan => self.node("IsNaN", &[x]),
            Unary::GeluTanh => self.node_with("Gelu", &[x], [("approximate", Attr::Text("tanh"))]),
            Unary::Silu => {
                let gate = self.node("Sigmoid", &[x]);
                self.node("Mul", &[x, &gate])
            }
            Unary::Trunc => {
                let (sign, size) = (self.node("Sign", &[x]), self.node("Abs", &[x]));
                let whole = self.node("Floor", &[&size]);
                self.node("Mul", &[&sign, &whole])
            }
            // e^x - 1 = tanh(x / 2) (e^x + 1), in which nothing cancels near 0.
            Unary::Expm1 => {
                let (one, half) =
                    (self.constant(&Tensor::ones(&[], dtype)?)?, self.constant(&Tensor::full(&[], 0.5, dtype)?)?);
                let (power, halved) = (self.node("Exp", &[x]), self.node("Mul", &[x, &half]));
                let (sum, tanh) = (self.node("Add", &[&power, &one]), self.node("Tanh", &[&halved]));
                self.node("Mul", &[&tanh, &sum])
            }
            // The logarithm of the rounded sum, scaled by how much of x the rounding kept.
            Unary::Log1p => {
                let one = self.constant(&Tensor::ones(&[], dtype)?)?;
                let sum = self.node("Add", &[x, &one]);
                let (log, kept) = (self.node("Log", &[&sum]), self.node("Sub", &[&sum, &one]));
                let (ratio, is_exact) = (self.node("Div", &[x, &kept]), self.node("Equal", &[x, &kept]));
                let (scaled, is_lost) = (self.node("Mul", &[&log, &ratio]), self.node("Equal", &[&sum, &one]));
                let usual = self.node("Where", &[&is_exact, &log, &scaled]);
                self.node("Where", &[&is_lost, x, &usual])
            }
            // ONNX has only the natural logarithm. In `f64` the quotient rounds to the exact result, where there is one.
            Unary::Log2 | Unary::Log10 => {
                let base: f64 = if op == Unary::Log2 { 2.0 } else { 10.0 };
                let (wide, divisor) = (self.cast(x, DType::F64)?, self.constant(&Tensor::scalar(base.ln()))?);
                let natural = self.node("Log", &[&wide]);
                let quotient = self.node("Div", &[&natural, &divisor]);
                self.cast(&quotient, dtype)?
            }
            // The others have ONNX's names.
            _ => self.node(&format!("{op:?}"), &[x]),
        })
    }

    fn binary(&mut self, op: Binary, [a, b]: [&str; 2], dtype: DType) -> Result<String> {
        let name = match op {
            Binary::Min if dtype == DType::Bool => "And".into(),
            Binary::Max if dtype == DType::Bool => "Or".into(),
            Binary::And | Binary::Or | Binary::Xor if dtype != DType::Bool => format!("Bitwise{op:?}"),
            Binary::Eq => "Equal".into(),
            Binary::Lt => "Less".into(),
            Binary::Le => "LessOrEqual".into(),
            Binary::Ne => {
                let is_equal = self.node("Equal", &[a, b]);
                return Ok(self.node("Not", &[&is_equal]));
            }
            Binary::Rem => return Ok(self.node_with("Mod", &[a, b], [("fmod", Attr::Int(1))])),
            Binary::Mod if dtype.is_float() => {
                let quotient = self.node("Div", &[a, b]);
                let whole = self.node("Floor", &[&quotient]);
                let multiple = self.node("Mul", &[&whole, b]);
                return Ok(self.node("Sub", &[a, &multiple]));
            }
            Binary::Shl | Binary::Shr if dtype.is_unsigned() => {
                let direction = if op == Binary::Shl { "LEFT" } else { "RIGHT" };
                return Ok(self.node_with("BitShift", &[a, b], [("direction", Attr::Text(direction))]));
            }
            Binary::Shl | Binary::Shr | Binary::Atan2 => {
                bail!(Unsupported, "ONNX has no operator for {op:?} of {dtype}")
            }
            _ => format!("{op:?}"),
        };
        Ok(self.node(&name, &[a, b]))
    }
}
