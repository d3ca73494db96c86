//! Putting other integers in the place of symbols, and taking an expression apart.

use rustc_hash::FxHashMap;

use super::poly::{Atom, Kind};
use super::{Dim, Repr, Symbol};
use crate::key::Key;

/// Values for some symbols, and for what has been worked out from them.
#[derive(Default)]
pub(crate) struct Substitution(FxHashMap<Key, Dim>);

impl Substitution {
    pub fn bind(&mut self, symbol: &Symbol, value: Dim) {
        self.0.insert(symbol.key, value);
    }

    /// Makes `formal` stand for `actual` if it is a new symbol. False if the two cannot be equal.
    pub fn unify(&mut self, formal: &Dim, actual: &Dim) -> bool {
        match formal.as_symbol() {
            Some(symbol) => !self.0.entry(symbol.key).or_insert_with(|| actual.clone()).differs_from(actual),
            None => !formal.differs_from(actual),
        }
    }

    /// `dim` with the bound symbols replaced.
    pub fn apply(&mut self, dim: &Dim) -> Dim {
        let Repr::Poly(poly) = &dim.0 else { return dim.clone() };
        poly.terms.iter().fold(0.into(), |sum: Dim, term| {
            sum + term.factors.iter().fold(Dim::from(term.coefficient), |product, atom| product * self.atom(atom))
        })
    }

    fn atom(&mut self, atom: &std::sync::Arc<Atom>) -> Dim {
        if let Some(value) = self.0.get(&atom.key) {
            return value.clone();
        }
        let mut operands =
            atom.kind.operands().iter().map(|operand| self.apply(operand)).collect::<Vec<_>>().into_iter();
        let value = match (&atom.kind, operands.next()) {
            (Kind::Div(_), Some(first)) => operands.fold(first, |a, b| a.div_floor(b)),
            (Kind::Min(_), Some(first)) => operands.fold(first, |a, b| a.min(b)),
            (Kind::Max(_), Some(first)) => operands.fold(first, |a, b| a.max(b)),
            (_, Some(first)) => operands.fold(first, |a, b| a.broadcast(&b).unwrap_or(a)),
            (_, None) => return atom.to_dim(),
        };
        self.0.insert(atom.key, value.clone());
        value
    }
}

/// The outermost operation of a [`Dim`], for code that writes one out in another form.
#[derive(Debug)]
#[non_exhaustive]
pub enum DimForm {
    /// A constant.
    Known(i64),
    /// A bare symbol, which the shape of a graph's input gives its value.
    Symbol,
    /// The size of an axis of a computed tensor.
    SizeOf(crate::Expr, usize),
    /// An element of a computed tensor, by its row-major position.
    ElementOf(crate::Expr, usize),
    /// The sum of these.
    Sum(Vec<Dim>),
    /// The product of these.
    Product(Vec<Dim>),
    /// See [`Dim::div_floor`].
    Div(Dim, Dim),
    /// The smaller.
    Min(Dim, Dim),
    /// The larger.
    Max(Dim, Dim),
    /// Whichever of these is not 1, or else 1.
    Broadcast(Vec<Dim>),
}

impl Dim {
    /// Takes the expression apart by one level.
    pub(crate) fn form(&self) -> DimForm {
        let poly = match &self.0 {
            Repr::Known(value) => return DimForm::Known(*value),
            Repr::Poly(poly) => poly,
        };
        let factors = |term: &super::poly::Term| {
            let coefficient = (term.coefficient != 1).then(|| term.coefficient.into());
            term.factors.iter().map(|atom| atom.to_dim()).chain(coefficient).collect::<Vec<Dim>>()
        };
        match (self.as_atom(), poly.terms.as_slice()) {
            (Some(Kind::Symbol(symbol)), _) => match symbol.source.clone() {
                Some((source, super::Probe::Size(axis))) => DimForm::SizeOf(source, axis),
                Some((source, super::Probe::Element(at))) => DimForm::ElementOf(source, at),
                None => DimForm::Symbol,
            },
            (Some(Kind::Div([a, b])), _) => DimForm::Div(a.clone(), b.clone()),
            (Some(Kind::Min([a, b])), _) => DimForm::Min(a.clone(), b.clone()),
            (Some(Kind::Max([a, b])), _) => DimForm::Max(a.clone(), b.clone()),
            (Some(Kind::Broadcast(sizes)), _) => DimForm::Broadcast(sizes.clone()),
            (Some(Kind::Group([inner])), _) => inner.form(),
            (None, [term]) => DimForm::Product(factors(term)),
            (None, terms) => {
                DimForm::Sum(terms.iter().map(|term| super::poly::normalise(vec![term.clone()])).collect())
            }
        }
    }
}
