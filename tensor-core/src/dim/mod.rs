//! Integers that may be known only when a graph runs: sizes, offsets and the contents of shape tensors.
//!
//! A [`Dim`] is a constant or a polynomial in normal form over symbols and a few other terms. Every
//! simplification is exact, so two that compare equal are equal on every run.

mod eval;
mod poly;
mod substitute;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use eval::{Calculator, Formula, Register};
use poly::{Atom, Kind, Poly};
pub(crate) use poly::{Probe, Symbol};
pub use substitute::DimForm;
pub(crate) use substitute::Substitution;

use crate::key::Key;
use crate::{Error, Expr, Result};

/// A shape, or any short list of [`Dim`]s.
pub type Dims = SmallVec<[Dim; 5]>;

/// The largest size of an axis. It leaves room for sums of sizes to stay within `i64`.
const MAX_SIZE: i64 = 1 << 56;

/// An integer, either known or an expression in values that a run will supply. Arithmetic saturates.
#[derive(Clone)]
pub struct Dim(Repr);

#[derive(Clone)]
enum Repr {
    Known(i64),
    Poly(Arc<Poly>),
}

impl Dim {
    /// A new non-negative size, shown as `name`. It takes its value from the graph input that has it in its
    /// shape, and is equal only to its own clones.
    pub fn symbol(name: &str) -> Self {
        Self::from_symbol(Some(name.into()), None)
    }

    /// As [`Dim::symbol`], for an axis that the caller promises is never empty, which lets more be simplified.
    pub(crate) fn positive_symbol(name: &str) -> Self {
        Atom::new(Kind::Symbol(Symbol { key: Key::unique(), name: Some(name.into()), source: None }), (1, MAX_SIZE))
    }

    /// A new size with no name. In the output type of a custom op, it stands for a data-dependent size.
    pub fn unknown() -> Self {
        Self::from_symbol(None, None)
    }

    /// What `probe` finds in the value of `source`, once that is computed.
    pub(crate) fn measured(source: &Expr, probe: Probe) -> Self {
        Self::from_symbol(None, Some((source.clone(), probe)))
    }

    fn from_symbol(name: Option<Arc<str>>, source: Option<(Expr, Probe)>) -> Self {
        let (key, range) = match &source {
            Some((expr, probe @ Probe::Element(_))) => (Key::of((expr.key(), probe)), (i64::MIN, i64::MAX)),
            Some((expr, probe)) => (Key::of((expr.key(), probe)), (0, MAX_SIZE)),
            None => (Key::unique(), (0, MAX_SIZE)),
        };
        Atom::new(Kind::Symbol(Symbol { key, name, source }), range)
    }

    /// The value, if it is known.
    #[inline]
    pub fn known(&self) -> Option<i64> {
        match self.0 {
            Repr::Known(value) => Some(value),
            Repr::Poly(_) => None,
        }
    }

    /// The value, or [`Error::Unresolved`].
    #[inline]
    pub fn get(&self) -> Result<i64> {
        self.known().ok_or_else(|| Error::Unresolved(format!("the size {self}")))
    }

    /// The value as a size; an error if it is negative or not known.
    #[inline]
    pub fn size(&self) -> Result<usize> {
        usize::try_from(self.get()?).map_err(|_| Error::Shape(format!("{self} is not a valid size")))
    }

    /// Inclusive bounds on the value.
    #[inline]
    pub(crate) fn range(&self) -> (i64, i64) {
        match &self.0 {
            Repr::Known(value) => (*value, *value),
            Repr::Poly(poly) => poly.range,
        }
    }

    /// Whether the two are known to differ on every run.
    #[inline]
    pub fn differs_from(&self, other: &Self) -> bool {
        let (low, high) = (self - other).range();
        low > 0 || high < 0
    }

    /// The quotient, rounded down. Division by zero gives zero.
    #[inline]
    pub fn div_floor(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        match (self.known(), divisor.known()) {
            (Some(a), Some(b)) => eval::div_floor(a, b).into(),
            _ => poly::divide(self, &divisor),
        }
    }

    /// The quotient, rounded up.
    pub fn div_ceil(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        if divisor.range().0 > 0 { (self + &divisor - 1).div_floor(divisor) } else { -(-self).div_floor(divisor) }
    }

    /// The smaller of the two.
    pub fn min(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        if self.at_most(&other) {
            self.clone()
        } else if other.at_most(self) {
            other
        } else {
            let (a, b) = (self.range(), other.range());
            Atom::new(Kind::Min(sorted(self.clone(), other)), (a.0.min(b.0), a.1.min(b.1)))
        }
    }

    /// The larger of the two.
    pub fn max(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        if other.at_most(self) {
            self.clone()
        } else if self.at_most(&other) {
            other
        } else {
            let (a, b) = (self.range(), other.range());
            Atom::new(Kind::Max(sorted(self.clone(), other)), (a.0.max(b.0), a.1.max(b.1)))
        }
    }

    /// The value, raised to `low` and then lowered to `high`.
    pub fn clamp(&self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// 1 if this is less than `other`, else 0.
    pub(crate) fn is_less(&self, other: impl Into<Self>) -> Self {
        (other.into() - self).clamp(0, 1)
    }

    /// 1 if this equals `other`, else 0.
    pub(crate) fn is_equal(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        Self::from(1) - self.is_less(&other) - other.is_less(self)
    }

    /// `yes` if this is 1, and `no` if it is 0.
    pub(crate) fn select(&self, yes: impl Into<Self>, no: impl Into<Self>) -> Self {
        self * yes.into() + (Self::from(1) - self) * no.into()
    }

    /// The size that two axes broadcast to, or `None` if they are known not to.
    pub fn broadcast(&self, other: &Self) -> Option<Self> {
        match (self.known(), other.known()) {
            (Some(1), _) => Some(other.clone()),
            (_, Some(1)) => Some(self.clone()),
            (Some(a), Some(b)) => (a == b).then(|| self.clone()),
            (Some(_), None) => Some(self.clone()),
            (None, Some(_)) => Some(other.clone()),
            (None, None) => Some(poly::broadcast(self, other)),
        }
    }

    /// The product of `dims`; 1 if there are none.
    pub fn product<'a>(dims: impl IntoIterator<Item = &'a Self>) -> Self {
        dims.into_iter().fold(1.into(), |product, dim| product * dim)
    }

    /// Whether this depends on a symbol that one of `others` also depends on.
    pub(crate) fn shares_symbol(&self, others: &[Self]) -> bool {
        let mine = symbols([self]);
        symbols(others).iter().any(|symbol| mine.iter().any(|own| own.key == symbol.key))
    }

    /// The symbol that this is, if it is a bare one.
    pub(crate) fn as_symbol(&self) -> Option<&Symbol> {
        match self.as_atom()? {
            Kind::Symbol(symbol) => Some(symbol),
            _ => None,
        }
    }

    /// How deeply the expression nests. Whoever builds on it without end must cut it off.
    pub(crate) fn depth(&self) -> u32 {
        match &self.0 {
            Repr::Known(_) => 0,
            Repr::Poly(poly) => poly.depth,
        }
    }

    fn at_most(&self, other: &Self) -> bool {
        self.range().1 <= other.range().0
            || matches!(self.as_atom(), Some(Kind::Min(pair)) if pair.contains(other))
            || matches!(other.as_atom(), Some(Kind::Max(pair)) if pair.contains(self))
            || (self.known().is_none() && other.known().is_none() && (self - other).range().1 <= 0)
    }

    fn key(&self) -> Key {
        match &self.0 {
            Repr::Known(value) => Key::of(value),
            Repr::Poly(poly) => poly.key,
        }
    }
}

/// The distinct symbols that `dims` depend on.
pub(crate) fn symbols<'a>(dims: impl IntoIterator<Item = &'a Dim>) -> Vec<&'a Symbol> {
    let mut found = Vec::new();
    let mut seen = rustc_hash::FxHashSet::default();
    let mut pending: Vec<&Dim> = dims.into_iter().filter(|dim| dim.known().is_none()).collect();
    while let Some(dim) = pending.pop() {
        let Repr::Poly(poly) = &dim.0 else { continue };
        for atom in poly.terms.iter().flat_map(|term| &term.factors).filter(|atom| seen.insert(atom.key)) {
            match &atom.kind {
                Kind::Symbol(symbol) => found.push(symbol),
                other => pending.extend(other.operands()),
            }
        }
    }
    found
}

fn sorted(a: Dim, b: Dim) -> [Dim; 2] {
    if a.key() <= b.key() { [a, b] } else { [b, a] }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Dim {
            #[inline]
            fn from(value: $integer) -> Self {
                Self(Repr::Known(i64::try_from(value).unwrap_or(i64::MAX)))
            }
        }

        impl From<&$integer> for Dim {
            #[inline]
            fn from(value: &$integer) -> Self {
                (*value).into()
            }
        }
    )*};
}
from_integers!(i64, i32, isize, usize);

impl From<&Dim> for Dim {
    #[inline]
    fn from(dim: &Dim) -> Self {
        dim.clone()
    }
}

macro_rules! arithmetic {
    ($($name:ident $method:ident $known:ident $symbolic:expr;)*) => {$(
        impl<T: Into<Dim>> $name<T> for &Dim {
            type Output = Dim;

            #[inline]
            fn $method(self, other: T) -> Dim {
                let other = other.into();
                match (self.known(), other.known()) {
                    (Some(a), Some(b)) => a.$known(b).into(),
                    _ => $symbolic(self, &other),
                }
            }
        }

        impl<T: Into<Dim>> $name<T> for Dim {
            type Output = Dim;

            #[inline]
            fn $method(self, other: T) -> Dim {
                (&self).$method(other)
            }
        }
    )*};
}
arithmetic! {
    Add add saturating_add poly::add;
    Sub sub saturating_sub poly::subtract;
    Mul mul saturating_mul poly::multiply;
}

impl Neg for &Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        self * -1
    }
}

impl Neg for Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        self * -1
    }
}

/// Equal when the two are known to be equal on every run.
impl PartialEq for Dim {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Repr::Known(a), Repr::Known(b)) => a == b,
            (Repr::Poly(a), Repr::Poly(b)) => a.key == b.key,
            _ => false,
        }
    }
}

impl Eq for Dim {}

impl PartialEq<i64> for Dim {
    #[inline]
    fn eq(&self, other: &i64) -> bool {
        self.known() == Some(*other)
    }
}

impl Hash for Dim {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Repr::Known(value) => (false, value).hash(state),
            Repr::Poly(poly) => (true, poly.key).hash(state),
        }
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Known(value) => write!(f, "{value}"),
            Repr::Poly(poly) => poly.fmt(f),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
