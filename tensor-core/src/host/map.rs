//! The scalar program, interpreted at each position.

use smallvec::SmallVec;

use super::{Bits, Cells, CellsMut};
use crate::op::{Instr, Program};
use crate::{DType, Result, Scalar, Tensor};

pub(super) fn map(program: &Program, inputs: &[&Tensor], out: &mut CellsMut) -> Result<()> {
    let types = program.types(&inputs.iter().map(|input| input.dtype()).collect::<SmallVec<[DType; 4]>>())?;
    let mut readers = SmallVec::<[_; 4]>::new();
    for input in inputs {
        let cells = Cells::of(input)?;
        readers.push(input.layout().broadcast(out.layout.shape()).positions().map(move |at| cells.bits(at)));
    }
    // Registers hold bits, so every step rounds to its type and a plain copy keeps even a NaN's payload.
    let mut registers = SmallVec::<[Bits; 16]>::from_elem(0, types.len());
    for position in out.layout.positions() {
        let elements: SmallVec<[Bits; 4]> = readers.iter_mut().flat_map(Iterator::next).collect();
        for (index, &instr) in program.instrs().iter().enumerate() {
            let get = |register: usize| Scalar::from_bits(types[register], registers[register] as u64);
            let encode = |value: Scalar| Bits::from(value.to_bits(types[index]));
            registers[index] = match instr {
                Instr::Input(input) => elements[input],
                Instr::Previous(_) => out.read().bits(position),
                Instr::Const(_, value) => encode(value),
                Instr::Unary(op, a) => encode(op.eval(get(a))),
                Instr::Binary(op, a, b) => encode(op.eval(get(a), get(b))),
                Instr::Select(condition, a, b) => registers[if get(condition).to_bool() { a } else { b }],
                Instr::Cast(_, a) => encode(get(a)),
            };
        }
        out.set_bits(position, registers[types.len() - 1]);
    }
    Ok(())
}
