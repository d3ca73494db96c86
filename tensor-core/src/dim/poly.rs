//! The normal form of a symbolic integer: a sorted sum of products of atoms.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Dim, MAX_SIZE, Repr, eval};
use crate::Expr;
use crate::key::Key;

/// Past this many terms, or factors in a term, an operand is kept whole, so that no step is exponential.
/// Shapes of real models stay under half of it.
const MAX_PARTS: usize = 16;

/// Past this depth an expression prints as `?`, since shared parts would be repeated without bound.
const MAX_PRINTED_DEPTH: u32 = 6;

type Range = (i64, i64);

/// What to read from a computed tensor.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Probe {
    /// The size of an axis.
    Size(usize),
    /// An integer element, by its row-major position.
    Element(usize),
}

/// A value that a run supplies: through an input's shape, or from `source`.
#[derive(Clone)]
pub(crate) struct Symbol {
    pub key: Key,
    pub name: Option<Arc<str>>,
    pub source: Option<(Expr, Probe)>,
}

pub(super) enum Kind {
    Symbol(Symbol),
    Div([Dim; 2]),
    Min([Dim; 2]),
    Max([Dim; 2]),
    /// Whichever of the sizes is not 1.
    Broadcast(Vec<Dim>),
    /// A polynomial that is not multiplied out.
    Group([Dim; 1]),
}

impl Kind {
    pub fn operands(&self) -> &[Dim] {
        match self {
            Self::Symbol(_) => &[],
            Self::Div(pair) | Self::Min(pair) | Self::Max(pair) => pair,
            Self::Broadcast(sizes) => sizes,
            Self::Group(inner) => inner,
        }
    }
}

pub(super) struct Atom {
    pub kind: Kind,
    pub key: Key,
    range: Range,
    depth: u32,
}

impl Atom {
    #[expect(clippy::new_ret_no_self, reason = "an atom is only ever used inside a Dim")]
    pub fn new(kind: Kind, range: Range) -> Dim {
        if range.0 == range.1 {
            return range.0.into();
        }
        let key = match &kind {
            Kind::Symbol(symbol) => symbol.key,
            other => Key::of((std::mem::discriminant(other), other.operands())),
        };
        let depth = 1 + kind.operands().iter().map(Dim::depth).max().unwrap_or(0);
        Arc::new(Self { kind, key, range, depth }).to_dim()
    }

    pub fn to_dim(self: &Arc<Self>) -> Dim {
        normalise(vec![Term { coefficient: 1, factors: smallvec::smallvec![self.clone()] }])
    }
}

#[derive(Clone)]
pub(super) struct Term {
    pub coefficient: i64,
    /// Sorted by key; empty in the constant term.
    pub factors: SmallVec<[Arc<Atom>; 2]>,
}

impl Term {
    fn keys(&self) -> impl Iterator<Item = Key> {
        self.factors.iter().map(|atom| atom.key)
    }

    fn range(&self) -> Range {
        self.factors.iter().fold((self.coefficient, self.coefficient), |a, atom| {
            let b = atom.range;
            span([(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(x, y)| x.saturating_mul(y)))
        })
    }

    /// The quotient, if `divisor` divides this term exactly.
    fn divided_by(&self, divisor: &Self) -> Option<Self> {
        if self.coefficient.checked_rem(divisor.coefficient)? != 0 {
            return None;
        }
        let mut factors = self.factors.clone();
        for key in divisor.keys() {
            factors.remove(factors.iter().position(|atom| atom.key == key)?);
        }
        Some(Self { coefficient: self.coefficient / divisor.coefficient, factors })
    }
}

pub(super) struct Poly {
    pub terms: Vec<Term>,
    pub key: Key,
    pub range: Range,
    pub depth: u32,
}

fn span(values: [i64; 4]) -> Range {
    values.into_iter().fold((i64::MAX, i64::MIN), |(low, high), value| (low.min(value), high.max(value)))
}

pub(super) fn normalise(mut terms: Vec<Term>) -> Dim {
    terms.sort_by(|a, b| b.keys().cmp(a.keys()));
    terms.dedup_by(|later, kept| {
        let alike = later.keys().eq(kept.keys());
        if alike {
            kept.coefficient = kept.coefficient.saturating_add(later.coefficient);
        }
        alike
    });
    terms.retain(|term| term.coefficient != 0);
    if terms.iter().all(|term| term.factors.is_empty()) {
        return terms.first().map_or(0, |term| term.coefficient).into();
    }
    // A saturated bound means "no bound", and must stay so whatever is added to it.
    let extend = |a: i64, b: i64, open: i64| if a == open || b == open { open } else { a.saturating_add(b) };
    let range =
        terms.iter().map(Term::range).fold((0, 0), |a, b| (extend(a.0, b.0, i64::MIN), extend(a.1, b.1, i64::MAX)));
    let parts: SmallVec<[_; 4]> =
        terms.iter().map(|term| (term.coefficient, term.keys().collect::<SmallVec<[_; 2]>>())).collect();
    let key = Key::of(&parts);
    let depth = terms.iter().flat_map(|term| &term.factors).map(|atom| atom.depth).max().unwrap_or(0);
    Dim(Repr::Poly(Arc::new(Poly { terms, key, range, depth })))
}

impl Dim {
    fn terms(&self) -> Vec<Term> {
        match &self.0 {
            Repr::Known(value) => vec![Term { coefficient: *value, factors: SmallVec::new() }],
            Repr::Poly(poly) => poly.terms.clone(),
        }
    }

    /// The terms, or a single one standing for the whole if there are more than `limit` parts.
    fn terms_within(&self, limit: usize) -> Vec<Term> {
        let terms = self.terms();
        if terms.len() <= limit && terms.iter().all(|term| term.factors.len() <= MAX_PARTS) {
            terms
        } else {
            Atom::new(Kind::Group([self.clone()]), self.range()).terms()
        }
    }

    pub(super) fn as_atom(&self) -> Option<&Kind> {
        let Repr::Poly(poly) = &self.0 else { return None };
        match poly.terms.as_slice() {
            [Term { coefficient: 1, factors }] if factors.len() == 1 => Some(&factors[0].kind),
            _ => None,
        }
    }
}

pub(super) fn add(a: &Dim, b: &Dim) -> Dim {
    normalise([a.terms_within(MAX_PARTS), b.terms_within(MAX_PARTS)].concat())
}

pub(super) fn subtract(a: &Dim, b: &Dim) -> Dim {
    if a == b { 0.into() } else { add(a, &-b) }
}

pub(super) fn multiply(a: &Dim, b: &Dim) -> Dim {
    let limit = if a.known().is_some() || b.known().is_some() { usize::MAX } else { MAX_PARTS.isqrt() };
    let (a, b) = (a.terms_within(limit), b.terms_within(limit));
    let product = |x: &Term, y: &Term| {
        let mut factors: SmallVec<_> = x.factors.iter().chain(&y.factors).cloned().collect();
        factors.sort_unstable_by_key(|atom: &Arc<Atom>| atom.key);
        Term { coefficient: x.coefficient.saturating_mul(y.coefficient), factors }
    };
    normalise(a.iter().flat_map(|x| b.iter().map(|y| product(x, y))).collect())
}

/// Floor division. A symbolic divisor cancels as if it were not zero, where the result has no meaning anyway.
pub(super) fn divide(dividend: &Dim, divisor: &Dim) -> Dim {
    if *divisor == 0 {
        return 0.into();
    }
    if dividend == divisor {
        return 1.into();
    }
    let (mut whole, mut rest) = (Vec::new(), Vec::new());
    let by = divisor.terms();
    for term in dividend.terms() {
        match (term.divided_by(&by[0]).filter(|_| by.len() == 1), divisor.known()) {
            (Some(quotient), _) => whole.push(quotient),
            (None, Some(by @ 1..)) if term.factors.is_empty() => {
                whole.push(Term { coefficient: term.coefficient.div_euclid(by), ..term.clone() });
                rest.push(Term { coefficient: term.coefficient.rem_euclid(by), ..term });
            }
            (None, _) => rest.push(term),
        }
    }
    let rest = normalise(rest);
    let (a, b) = (rest.range(), divisor.range());
    let range = if rest == 0 {
        (0, 0)
    } else if b.0 > 0 || b.1 < 0 {
        span([(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(x, y)| eval::div_floor(x, y)))
    } else if a.0 >= 0 && b.0 >= 0 {
        (0, a.1)
    } else {
        (i64::MIN, i64::MAX)
    };
    normalise(whole) + Atom::new(Kind::Div([rest, divisor.clone()]), range)
}

/// The size that two unknown sizes broadcast to, on the runs where they do.
pub(super) fn broadcast(a: &Dim, b: &Dim) -> Dim {
    if a == b {
        return a.clone();
    }
    let members = |dim: &Dim| match dim.as_atom() {
        Some(Kind::Broadcast(sizes)) if sizes.len() <= MAX_PARTS => sizes.clone(),
        _ => vec![dim.clone()],
    };
    let all = [members(a), members(b)].concat();
    // Beside a size n, max(n, 0) is n, and min(n, c) for c > 1 is 1 only when n is: neither adds anything.
    let is_implied = |size: &Dim| {
        let clamps = |[x, y]: &[Dim; 2], bound: fn(i64) -> bool| {
            [(x, y), (y, x)].iter().any(|(n, c)| all.contains(n) && c.known().is_some_and(bound))
        };
        match size.as_atom() {
            Some(Kind::Min(pair)) => clamps(pair, |c| c > 1),
            Some(Kind::Max(pair)) => clamps(pair, |c| c == 0),
            _ => false,
        }
    };
    let mut sizes: Vec<Dim> = all.iter().filter(|size| !is_implied(size)).cloned().collect();
    sizes.sort_unstable_by_key(Dim::key);
    sizes.dedup();
    if sizes.len() == 1 { sizes.remove(0) } else { Atom::new(Kind::Broadcast(sizes), (0, MAX_SIZE)) }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = match &self.kind {
            Kind::Symbol(Symbol { name: Some(name), .. }) => return f.write_str(name),
            Kind::Symbol(symbol) => return write!(f, "?{}", symbol.key.serial() % 10_000),
            Kind::Div(_) => "div",
            Kind::Min(_) => "min",
            Kind::Max(_) => "max",
            Kind::Broadcast(_) => "broadcast",
            Kind::Group(_) => "",
        };
        let operands: Vec<String> = self.kind.operands().iter().map(Dim::to_string).collect();
        write!(f, "{function}({})", operands.join(", "))
    }
}

impl fmt::Display for Poly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.depth > MAX_PRINTED_DEPTH {
            return f.write_str("?");
        }
        for (index, term) in self.terms.iter().enumerate() {
            f.write_str(match (index, term.coefficient < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            let scale = term.coefficient.unsigned_abs();
            let scale = (scale != 1 || term.factors.is_empty()).then(|| scale.to_string());
            let parts: Vec<String> = scale.into_iter().chain(term.factors.iter().map(ToString::to_string)).collect();
            f.write_str(&parts.join("*"))?;
        }
        Ok(())
    }
}
