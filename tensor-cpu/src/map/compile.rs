//! Turns a scalar program into steps over tiles, and gives each value a slot of scratch memory.

use smallvec::SmallVec;
use tensor_core::internal::InstrExt;
use tensor_core::op::{Binary, Instr, Reg};
use tensor_core::{DType, Scalar};

use super::functions::{ARITHMETIC, BY_DEFINITION, by_definition, choose};
use super::idioms::{self, Idiom};
use super::loops::{Function, Signature};
use crate::simd::{Isa, Strided};

/// A program, ready to run on tiles. Its operands are its inputs and then its output.
pub(crate) struct Code {
    /// Each step makes the value with its own index.
    pub(super) steps: SmallVec<[Step; 6]>,
    /// The value to store.
    pub(super) result: usize,
    pub(super) slots: usize,
    /// The element size of each operand.
    pub(super) sizes: SmallVec<[u8; 16]>,
    /// In eighths of a cycle per element.
    pub(super) cost: usize,
    /// The result for each byte, if it is [tabulated](Code::tabulated).
    pub(super) table: Option<Box<[u8; 256]>>,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub action: Action,
    pub dtype: DType,
    pub slot: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Load(usize),
    Constant(u64),
    /// Unused operands repeat the first.
    Apply(Function, Signature, [usize; 3]),
    /// The entry of the code's table for each byte of the step before.
    LookUp,
}

/// The type that values of `dtype` are computed in.
fn computed(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

/// The type to go through, with the same result, for an instruction on integers that has no loop for their own.
fn detour(signature: &Signature) -> Option<DType> {
    use DType::{Bool, I8, I16, I32, I64, U8, U16, U32, U64};
    match (signature.instr, signature.operand) {
        (Instr::Cast(..), I8 | U8 | I16 | U16 | Bool) | (Instr::Unary(..) | Instr::Binary(..), I8 | U8 | I16 | U16) => {
            Some(I32)
        }
        // Integers wrap, so only their low bits reach a narrower type.
        (Instr::Cast(I8 | U8 | I16 | U16, _), I64 | U64) => Some(I32),
        (Instr::Cast(..) | Instr::Unary(..) | Instr::Binary(..), U32) | (Instr::Unary(..), I32) => Some(I64),
        _ => None,
    }
}

/// The exponent, if it is a constant that a few multiplications reach accurately, and else 0.
fn small_power(exponent: Instr) -> usize {
    match exponent {
        Instr::Const(dtype, Scalar::Float(power @ (2.0 | 3.0 | 4.0))) if dtype.bits() >= 16 => power as usize,
        _ => 0,
    }
}

/// Which instructions the last one depends on, not looking behind register `cut`.
pub(super) fn live(instrs: &[Instr], cut: Option<Reg>, idioms: &[Option<Idiom>]) -> SmallVec<[bool; 64]> {
    let mut live: SmallVec<[bool; 64]> = SmallVec::from_elem(false, instrs.len());
    live[instrs.len() - 1] = true;
    for (reg, instr) in instrs.iter().enumerate().rev() {
        match idioms.get(reg) {
            _ if !live[reg] || Some(reg) == cut => {}
            Some(Some(idiom)) => idiom.operands.into_iter().for_each(|read| live[read] = true),
            _ => instr.operands().for_each(|read| live[read] = true),
        }
    }
    live
}

impl Code {
    /// Whether values of this type can be moved and computed with.
    pub fn handles(dtype: DType) -> bool {
        matches!(dtype.size(), 1..=8)
    }

    /// Compiles a program that has been checked against inputs of these types, which [`Code::handles`]. With a `cut`,
    /// that register is read from input 0 instead of being computed.
    ///
    /// An input may be held as `f32` where the program expects a 16-bit float, and then `output` may differ too.
    pub fn new(
        instrs: &[Instr],
        inputs: impl Fn(usize) -> DType,
        count: usize,
        output: DType,
        cut: Option<Reg>,
    ) -> Self {
        let sizes = (0..count).map(&inputs).chain([output]).map(|dtype| dtype.size() as u8).collect();
        let mut code = Self { steps: SmallVec::new(), result: 0, slots: 0, sizes, cost: 2, table: None };
        let mut values: SmallVec<[usize; 16]> = SmallVec::new();
        let idioms = idioms::find_all(instrs, &inputs, cut);
        for (reg, (&instr, live)) in instrs.iter().zip(live(instrs, cut, &idioms)).enumerate() {
            if let (true, Some(&Some(Idiom { function, operands, constants, result }))) = (live, idioms.get(reg)) {
                let signature = Signature { instr, operand: result, result, constants };
                let from = operands.map(|read| values[read]);
                code.cost += 2 * ARITHMETIC;
                values.push(code.push(Action::Apply(function, signature, from), result));
                continue;
            }
            let value = match if Some(reg) == cut { Instr::Input(0) } else { instr } {
                _ if !live => 0,
                Instr::Input(index) => code.push(Action::Load(index), inputs(index)),
                Instr::Previous(_) => code.push(Action::Load(count), output),
                Instr::Const(dtype, value) => {
                    code.push(Action::Constant(value.to_bits(computed(dtype))), computed(dtype))
                }
                Instr::Cast(dtype, a) => code.cast(values[a], dtype),
                Instr::Binary(Binary::Pow, a, b) if small_power(instrs[b]) > 0 => {
                    let base = code.widen(values[a]);
                    (1..small_power(instrs[b]))
                        .fold(base, |power, _| code.apply(Instr::Binary(Binary::Mul, power, base)))
                }
                instr => {
                    let instr = instr.renamed(|read| {
                        values[read] = code.widen(values[read]);
                        values[read]
                    });
                    code.apply(instr)
                }
            };
            values.push(value);
        }
        code.result = code.cast(values[instrs.len() - 1], output);
        code.assign_slots();
        code
    }

    /// The same program as a table, if it makes a byte from one byte alone and takes longer than looking that up.
    pub fn tabulated(self, isa: Isa) -> Self {
        const LOOKUP: usize = 4 * ARITHMETIC;
        let mut loads = self.steps.iter().filter(|step| matches!(step.action, Action::Load(_)));
        let (Some(&load), None, result) = (loads.next(), loads.next(), self.steps[self.result].dtype) else {
            return self;
        };
        if !matches!(load.dtype, DType::U8 | DType::I8) || result.size() != 1 || self.cost <= LOOKUP {
            return self;
        }
        // The bytes are replaced in place, which serves a program that reads its output too.
        let mut table = Box::new(std::array::from_fn(|byte| byte as u8));
        let operands = vec![Strided::rows(table.as_mut_ptr(), 0); self.sizes.len()];
        // SAFETY: the one operand that is loaded and the output are the very same row of bytes.
        unsafe { self.run(isa, &operands, 1, table.len()) };
        let steps =
            smallvec::smallvec![Step { slot: 0, ..load }, Step { action: Action::LookUp, dtype: result, slot: 1 }];
        Self { steps, result: 1, slots: 2, sizes: self.sizes, cost: LOOKUP, table: Some(table) }
    }

    /// Whether all that the program does is copy this operand.
    pub(super) fn copied_operand(&self) -> Option<usize> {
        match self.steps[self.result].action {
            Action::Load(operand) => Some(operand),
            _ => None,
        }
    }

    fn push(&mut self, action: Action, dtype: DType) -> usize {
        self.steps.push(Step { action, dtype, slot: 0 });
        self.steps.len() - 1
    }

    fn widen(&mut self, value: usize) -> usize {
        let dtype = self.steps[value].dtype;
        if computed(dtype) == dtype { value } else { self.apply(Instr::Cast(DType::F32, value)) }
    }

    fn cast(&mut self, value: usize, to: DType) -> usize {
        if self.steps[value].dtype == to {
            return value;
        }
        // 16-bit floats come and go by way of `f32`.
        let mut value = self.widen(value);
        for to in [computed(to), to] {
            if self.steps[value].dtype != to {
                value = self.apply(Instr::Cast(to, value));
            }
        }
        value
    }

    /// Appends an instruction whose registers are values.
    fn apply(&mut self, instr: Instr) -> usize {
        let dtype = |value: usize| self.steps[value].dtype;
        let (from, result) = match instr {
            Instr::Unary(op, a) => ([a; 3], op.result(dtype(a)).unwrap_or(dtype(a))),
            Instr::Binary(op, a, b) => ([a, b, a], if op.is_comparison() { DType::Bool } else { dtype(a) }),
            Instr::Select(condition, a, b) => ([condition, a, b], dtype(a)),
            Instr::Cast(to, a) => ([a; 3], to),
            Instr::Input(_) | Instr::Previous(_) | Instr::Const(..) => unreachable!("these are loads"),
        };
        let signature = Signature::new(instr, dtype(from[0]), result);
        let (function, cost) = match (choose(&signature), detour(&signature)) {
            (Some(own), _) => own,
            (None, None) => (by_definition as Function, BY_DEFINITION),
            (None, Some(wider)) => {
                let instr = instr.renamed(|read| self.cast(read, wider));
                let value = if let Instr::Cast(_, value) = instr { value } else { self.apply(instr) };
                return self.cast(value, result);
            }
        };
        self.cost += cost;
        self.push(Action::Apply(function, signature, from), result)
    }

    /// Reuses the slots of computed values once they are dead. Loads and constants keep theirs, since one that does
    /// not change is filled only once.
    fn assign_slots(&mut self) {
        let mut last_use: SmallVec<[usize; 16]> = SmallVec::from_elem(0, self.steps.len());
        for (index, step) in self.steps.iter().enumerate() {
            if let Action::Apply(.., from) = step.action {
                from.into_iter().for_each(|value| last_use[value] = index);
            }
        }
        let mut free: SmallVec<[usize; 16]> = SmallVec::new();
        for index in 0..self.steps.len() {
            let action = self.steps[index].action;
            let reused = if matches!(action, Action::Apply(..)) { free.pop() } else { None };
            self.steps[index].slot = reused.unwrap_or(self.slots);
            self.slots += usize::from(reused.is_none());
            if let Action::Apply(.., from) = action {
                for value in from {
                    if last_use[value] == index && matches!(self.steps[value].action, Action::Apply(..)) {
                        free.push(self.steps[value].slot);
                        last_use[value] = usize::MAX;
                    }
                }
            }
        }
    }
}
