//! Ways to look at an expression whose maps are not yet fused, and so do one thing each.

use crate::op::{Binary, Instr, Op, Reg, Unary, View};
use crate::{Dim, Expr, Scalar};

/// An operand of a scalar instruction.
#[derive(Clone, Copy)]
pub(super) enum Term<'a> {
    Tensor(&'a Expr),
    Number(Scalar),
}

impl<'a> Term<'a> {
    pub fn tensor(self) -> Option<&'a Expr> {
        match self {
            Self::Tensor(expr) => Some(expr),
            Self::Number(_) => None,
        }
    }

    pub fn number(self) -> Option<f64> {
        match self {
            Self::Tensor(_) => None,
            Self::Number(value) => Some(value.to_f64()),
        }
    }
}

impl Expr {
    /// The shape; empty if this is no tensor.
    pub(super) fn shape(&self) -> &[Dim] {
        self.ty().as_tensor().map_or(&[], |ty| &ty.shape)
    }

    /// The last instruction of a map.
    fn instr(&self) -> Option<Instr> {
        let Op::Map(program) = self.op() else { return None };
        program.instrs().last().copied()
    }

    /// A register of a map, if it is just an input or a constant.
    fn term(&self, register: Reg) -> Option<Term<'_>> {
        let Op::Map(program) = self.op() else { return None };
        match program.instrs()[register] {
            Instr::Input(index) => Some(Term::Tensor(&self.inputs()[index])),
            Instr::Const(_, value) => Some(Term::Number(value)),
            _ => None,
        }
    }

    pub(super) fn as_unary(&self, wanted: Unary) -> Option<&Expr> {
        match self.instr()? {
            Instr::Unary(op, a) if op == wanted => self.term(a)?.tensor(),
            _ => None,
        }
    }

    pub(super) fn as_cast(&self) -> Option<&Expr> {
        let Instr::Cast(_, a) = self.instr()? else { return None };
        self.term(a)?.tensor()
    }

    pub(super) fn as_binary(&self, wanted: Binary) -> Option<[Term<'_>; 2]> {
        match self.instr()? {
            Instr::Binary(op, a, b) if op == wanted => Some([self.term(a)?, self.term(b)?]),
            _ => None,
        }
    }

    /// The operands of a function that commutes, in both orders, where both are tensors.
    pub(super) fn as_commuted(&self, wanted: Binary) -> impl Iterator<Item = (&Expr, &Expr)> {
        let pair = self.as_binary(wanted).and_then(|[a, b]| a.tensor().zip(b.tensor()));
        pair.into_iter().flat_map(|(a, b)| [(a, b), (b, a)])
    }

    /// The tensor and the number, in either order, of a function that commutes.
    pub(super) fn as_with_number(&self, wanted: Binary) -> Option<(&Expr, f64)> {
        let [a, b] = self.as_binary(wanted)?;
        a.tensor().zip(b.number()).or(b.tensor().zip(a.number()))
    }

    pub(super) fn as_select(&self) -> Option<[Term<'_>; 3]> {
        let Instr::Select(condition, a, b) = self.instr()? else { return None };
        Some([self.term(condition)?, self.term(a)?, self.term(b)?])
    }

    pub(super) fn as_view(&self) -> Option<(&View, &Expr)> {
        let Op::View(view) = self.op() else { return None };
        Some((view, &self.inputs()[0]))
    }

    /// What is left when the multiplications and divisions by numbers are taken off, and their product.
    pub(super) fn unscaled(&self) -> (&Expr, f64) {
        let (mut core, mut factor) = (self, 1.0);
        loop {
            let divided = core.as_binary(Binary::Div).and_then(|[a, b]| a.tensor().zip(b.number().map(f64::recip)));
            match core.as_with_number(Binary::Mul).or(divided) {
                Some((inner, by)) => (core, factor) = (inner, factor * by),
                None => return (core, factor),
            }
        }
    }

    /// The value of a real constant that has one element.
    pub(super) fn as_number(&self) -> Option<Scalar> {
        let is_single = self.is_constant() && self.shape().iter().all(|size| *size == 1);
        is_single.then(|| self.value().ok()?.to_scalars().ok()?.pop())?
    }
}
