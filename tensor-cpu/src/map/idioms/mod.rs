//! Runs of instructions that models are full of, each done by one loop.

mod activations;
mod quantised;

use tensor_core::DType;
use tensor_core::op::{Binary, Instr, Reg};

use super::loops::Function;

/// A loop that stands for an instruction and the ones leading up to it.
#[derive(Clone, Copy)]
pub(super) struct Idiom {
    pub function: Function,
    /// Unused operands repeat the first.
    pub operands: [Reg; 3],
    pub constants: [f32; 5],
    pub result: DType,
}

impl Idiom {
    fn new(function: Function, operands: &[Reg], constants: &[f32], result: DType) -> Self {
        let mut idiom = Self { function, operands: [operands[0]; 3], constants: [0.0; 5], result };
        idiom.operands[..operands.len()].copy_from_slice(operands);
        idiom.constants[..constants.len()].copy_from_slice(constants);
        idiom
    }
}

/// Each register of a program: its instruction and its type.
struct Registers(Vec<(Instr, DType)>);

impl Registers {
    fn instr(&self, reg: Reg) -> Instr {
        self.0[reg].0
    }

    fn dtype(&self, reg: Reg) -> DType {
        self.0[reg].1
    }

    /// The operands, if `reg` is `op` of two `f32`s.
    fn binary(&self, reg: Reg, op: Binary) -> Option<(Reg, Reg)> {
        let Instr::Binary(own, a, b) = self.instr(reg) else { return None };
        (own == op && self.dtype(a) == DType::F32 && self.dtype(b) == DType::F32).then_some((a, b))
    }

    /// The value, if `reg` is a constant `f32` other than NaN.
    fn constant(&self, reg: Reg) -> Option<f32> {
        let Instr::Const(DType::F32, value) = self.instr(reg) else { return None };
        Some(value.to_f64() as f32).filter(|value| !value.is_nan())
    }

    /// The other operand and the constant, if `reg` is `op`, which commutes, with a constant.
    fn with_constant(&self, reg: Reg, op: Binary) -> Option<(Reg, f32)> {
        let (a, b) = self.binary(reg, op)?;
        self.constant(b).map(|value| (a, value)).or_else(|| Some((b, self.constant(a)?)))
    }
}

/// The idiom, if any, that ends at each instruction. Register `cut` is read from input 0.
pub(super) fn find_all(instrs: &[Instr], inputs: &dyn Fn(usize) -> DType, cut: Option<Reg>) -> Vec<Option<Idiom>> {
    /// An operand, and two ops with a constant each.
    const SHORTEST: usize = 5;
    if instrs.len() < SHORTEST {
        return Vec::new();
    }
    let mut registers = Registers(Vec::with_capacity(instrs.len()));
    for (reg, &instr) in instrs.iter().enumerate() {
        let instr = if Some(reg) == cut { Instr::Input(0) } else { instr };
        let dtype = match instr {
            Instr::Input(index) => inputs(index),
            Instr::Previous(dtype) | Instr::Const(dtype, _) | Instr::Cast(dtype, _) => dtype,
            Instr::Unary(op, a) => op.result(registers.dtype(a)).unwrap_or(registers.dtype(a)),
            Instr::Binary(op, ..) if op.is_comparison() => DType::Bool,
            Instr::Binary(_, a, _) | Instr::Select(_, a, _) => registers.dtype(a),
        };
        registers.0.push((instr, dtype));
    }
    (0..instrs.len())
        .map(|reg| quantised::find(&registers, reg).or_else(|| activations::find(&registers, reg)))
        .collect()
}
