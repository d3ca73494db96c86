//! A scalar program and its operands, as a function that any kernel can call.

use smallvec::SmallVec;
use tensor_core::op::{Instr, Program};
use tensor_core::{DType, Result};

use super::expression::{binary, cast, from_slot, quad, register, unary};
use super::recipe::Slot;
use crate::runtime::View;

#[derive(Clone)]
pub(crate) struct Formula {
    pub program: Program,
    /// The type of the kernel's own value, if that is input 0. The operands are the other inputs.
    pub own: Option<DType>,
    pub operands: Vec<View>,
}

impl Formula {
    /// The formula that gives the kernel's own value.
    pub fn identity(own: DType) -> Self {
        Self { program: Program::copy(), own: Some(own), operands: Vec::new() }
    }

    /// The formula that gives the elements of `view`.
    pub fn copy(view: &View) -> Self {
        Self { program: Program::copy(), own: None, operands: vec![view.clone()] }
    }

    /// The same program over other views of its operands.
    pub fn viewed(&self, change: impl Fn(&View) -> View) -> Self {
        Self { program: self.program.clone(), own: self.own, operands: self.operands.iter().map(change).collect() }
    }

    /// The type of the result.
    pub fn result(&self) -> Result<DType> {
        self.types().map(|types| types[types.len() - 1])
    }

    /// The type of each register.
    pub fn types(&self) -> Result<SmallVec<[DType; 64]>> {
        let inputs = self.own.into_iter().chain(self.operands.iter().map(|operand| operand.dtype));
        self.program.types(&inputs.collect::<SmallVec<[DType; 8]>>())
    }
}

/// What decides the source of a [`Formula`].
#[derive(Clone, PartialEq, Hash)]
pub(super) struct Steps {
    pub name: &'static str,
    /// Each with its type. A constant holds its slot and not its value, so a new learning rate compiles nothing.
    pub instrs: Vec<(Instr, DType)>,
    pub own: Option<DType>,
    pub spaces: usize,
    pub is_quad: bool,
}

/// Slots are integers, so no step holds a NaN.
impl Eq for Steps {}

impl Steps {
    /// `fn name(index in each space.., own value?)`, of one element or four.
    pub fn source(&self) -> String {
        let (name, last) = (self.name, self.instrs.len() - 1);
        let indices: Vec<String> = (0..self.spaces).map(|space| format!("i{space}")).collect();
        let (outer, inner) = (indices[..indices.len() - 1].join(", "), &indices[indices.len() - 1]);
        let load = |operand: &str| format!("{operand}_load({operand}_start({outer}), {inner})");

        let (mut loads, mut parameters, mut loaded, mut body) =
            (String::new(), String::new(), Vec::new(), String::new());
        for (at, &(instr, dtype)) in self.instrs.iter().enumerate() {
            let (of, r) = (|register: usize| self.instrs[register].1, |register: usize| format!("r{register}"));
            let value = match instr {
                Instr::Input(_) | Instr::Previous(_) => {
                    let source = match instr {
                        Instr::Input(0) if self.own.is_some() => "own".into(),
                        Instr::Input(input) => load(&format!("{name}{}", input - usize::from(self.own.is_some()))),
                        _ => load("y"),
                    };
                    loads += &format!("    let r{at} = {source};\n");
                    parameters += &format!("r{at}: {}, ", register(dtype));
                    loaded.push(at);
                    continue;
                }
                Instr::Const(_, slot) => from_slot(dtype, slot.to_i64() as Slot),
                Instr::Unary(op, a) => unary(op, of(a), &r(a)),
                Instr::Binary(op, a, b) => binary(op, of(a), &r(a), &r(b)),
                Instr::Select(condition, a, b) => format!("select(r{b}, r{a}, r{condition})"),
                Instr::Cast(_, a) => cast(of(a), dtype, &r(a)),
            };
            body += &format!("    let r{at} = {value};\n");
        }

        let result = self.instrs[last].1;
        let ty = |dtype| if self.is_quad { quad(dtype) } else { register(dtype).into() };
        let one = |lane: &str| {
            format!("{name}_one({})", loaded.iter().map(|at| format!("r{at}{lane}, ")).collect::<String>())
        };
        let value = match self.is_quad {
            true => format!("{}({})", quad(result), ["[0]", "[1]", "[2]", "[3]"].map(one).join(", ")),
            false => one(""),
        };
        let own = self.own.map_or(String::new(), |dtype| format!(", own: {}", ty(dtype)));
        format!(
            "fn {name}_one({parameters}) -> {} {{\n{body}    return r{last};\n}}\n\
             fn {name}({}: u32{own}) -> {} {{\n{loads}    return {value};\n}}\n",
            register(result),
            indices.join(": u32, "),
            ty(result),
        )
    }
}
