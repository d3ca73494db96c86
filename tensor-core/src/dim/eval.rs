//! Symbolic integers compiled to straight-line code, so that a run works each one out once.

use rustc_hash::FxHashMap;

use super::poly::{Atom, Kind};
use super::{Dim, Repr, Symbol};
use crate::Result;
use crate::error::bail;
use crate::key::Key;

/// A place in a run's table of integers.
pub(crate) type Register = usize;

/// One step of integer arithmetic.
#[derive(Clone, Copy)]
pub(crate) struct Formula {
    function: fn(i64, i64) -> i64,
    operands: [Register; 2],
    result: Register,
}

impl Formula {
    #[inline]
    pub fn run(&self, registers: &mut [i64]) {
        registers[self.result] = (self.function)(registers[self.operands[0]], registers[self.operands[1]]);
    }
}

pub(super) fn div_floor(a: i64, b: i64) -> i64 {
    if b == 0 {
        return 0;
    }
    let rounded_up = a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
    a.saturating_div(b) - i64::from(rounded_up)
}

/// Assigns registers to the integers of one plan.
#[derive(Default)]
pub(crate) struct Calculator {
    /// The registers as a run first finds them: constants, and zeros.
    pub initial: Vec<i64>,
    assigned: FxHashMap<Key, Register>,
    /// Formulas that must run before the registers last asked for are read.
    pub pending: Vec<Formula>,
}

impl Calculator {
    /// The register for the run to put `symbol` in, and whether it is new.
    pub fn bind(&mut self, symbol: &Symbol) -> (Register, bool) {
        if let Some(&register) = self.assigned.get(&symbol.key) {
            return (register, false);
        }
        let register = self.reserve(0);
        self.assigned.insert(symbol.key, register);
        (register, true)
    }

    /// The register that holds `dim` once the pending formulas have run.
    pub fn register(&mut self, dim: &Dim) -> Result<Register> {
        let key = dim.key();
        if let Some(&register) = self.assigned.get(&key) {
            return Ok(register);
        }
        let register = match &dim.0 {
            Repr::Known(value) => self.reserve(*value),
            Repr::Poly(poly) => {
                let mut terms = Vec::new();
                for term in &poly.terms {
                    let mut factors = term.factors.iter().map(|atom| self.atom(atom)).collect::<Result<Vec<_>>>()?;
                    if term.coefficient != 1 || factors.is_empty() {
                        factors.push(self.register(&term.coefficient.into())?);
                    }
                    terms.push(self.fold(i64::saturating_mul, &factors));
                }
                self.fold(i64::saturating_add, &terms)
            }
        };
        self.assigned.insert(key, register);
        Ok(register)
    }

    fn atom(&mut self, atom: &Atom) -> Result<Register> {
        if let Some(&register) = self.assigned.get(&atom.key) {
            return Ok(register);
        }
        let function: fn(i64, i64) -> i64 = match &atom.kind {
            Kind::Symbol(_) => bail!(Argument, "the size {atom} is not that of an axis of any input of the graph"),
            Kind::Div(_) => div_floor,
            Kind::Min(_) => i64::min,
            Kind::Max(_) => i64::max,
            Kind::Broadcast(_) | Kind::Group(_) => |a, b| if a == 1 { b } else { a },
        };
        let operands = atom.kind.operands().iter().map(|dim| self.register(dim)).collect::<Result<Vec<_>>>()?;
        let register = self.fold(function, &operands);
        self.assigned.insert(atom.key, register);
        Ok(register)
    }

    fn fold(&mut self, function: fn(i64, i64) -> i64, operands: &[Register]) -> Register {
        operands[1..].iter().fold(operands[0], |left, &right| {
            let result = self.reserve(0);
            self.pending.push(Formula { function, operands: [left, right], result });
            result
        })
    }

    fn reserve(&mut self, value: i64) -> Register {
        self.initial.push(value);
        self.initial.len() - 1
    }
}
