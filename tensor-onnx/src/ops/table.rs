//! The entries of the operator table, and finding the one for a node.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use tensor_core::Expr;

use super::FAMILIES;
use crate::{Node, Result};

/// The newest opset of the default domain whose meaning is known.
const LATEST_OPSET: i64 = 29;

type CustomLowering = Arc<dyn Fn(&Node) -> Result<Vec<Expr>> + Send + Sync>;

/// The function that builds an operator's outputs.
#[derive(Clone)]
pub(crate) enum Lowering {
    One(fn(&Node) -> Result<Expr>),
    Many(fn(&Node) -> Result<Vec<Expr>>),
    Custom(CustomLowering),
}

impl Lowering {
    pub fn apply(&self, node: &Node) -> Result<Vec<Expr>> {
        match self {
            Self::One(lower) => Ok(vec![lower(node)?]),
            Self::Many(lower) => lower(node),
            Self::Custom(lower) => lower(node),
        }
    }
}

/// An operator, over a range of opsets.
#[derive(Clone)]
pub struct Operator {
    domain: Cow<'static, str>,
    name: Cow<'static, str>,
    first: i64,
    last: Option<i64>,
    lowering: Lowering,
}

/// An operator with one output, from opset `first` on. Its family's line in [`FAMILIES`] gives its domain.
pub(super) const fn op(name: &'static str, first: i64, lower: fn(&Node) -> Result<Expr>) -> Entry {
    Entry { name, first, last: None, function: Function::One(lower) }
}

/// As [`op`], with any number of outputs.
pub(super) const fn multi(name: &'static str, first: i64, lower: fn(&Node) -> Result<Vec<Expr>>) -> Entry {
    Entry { name, first, last: None, function: Function::Many(lower) }
}

/// One line of a family's table.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    name: &'static str,
    first: i64,
    last: Option<i64>,
    function: Function,
}

#[derive(Clone, Copy)]
enum Function {
    One(fn(&Node) -> Result<Expr>),
    Many(fn(&Node) -> Result<Vec<Expr>>),
}

impl Entry {
    /// Ends the range of opsets at `last`.
    pub const fn until(self, last: i64) -> Self {
        Self { last: Some(last), ..self }
    }

    fn in_domain(&self, domain: &'static str) -> Operator {
        let lowering = match self.function {
            Function::One(lower) => Lowering::One(lower),
            Function::Many(lower) => Lowering::Many(lower),
        };
        let last = self.last.or(domain.is_empty().then_some(LATEST_OPSET));
        Operator { domain: domain.into(), name: self.name.into(), first: self.first, last, lowering }
    }
}

impl Operator {
    pub(crate) fn custom(domain: &str, name: &str, lower: CustomLowering) -> Self {
        let (domain, name) = (domain.to_owned().into(), name.to_owned().into());
        Self { domain, name, first: 0, last: None, lowering: Lowering::Custom(lower) }
    }

    /// The domain; empty for the default one.
    pub fn domain(&self) -> &str {
        &self.domain
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The first opset, and the last if there is one.
    pub fn opsets(&self) -> (i64, Option<i64>) {
        (self.first, self.last)
    }

    pub(crate) fn matches(&self, domain: &str, name: &str, opset: i64) -> bool {
        self.domain == domain && self.name == name && self.first <= opset && self.last.is_none_or(|last| opset <= last)
    }

    pub(crate) fn lowering(&self) -> Lowering {
        self.lowering.clone()
    }
}

impl std::fmt::Debug for Operator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Operator").field(&self.domain).field(&self.name).field(&self.opsets()).finish()
    }
}

/// The built-in operators. One whose meaning changed may appear once for each range of opsets.
pub fn operators() -> &'static [Operator] {
    static ALL: LazyLock<Vec<Operator>> = LazyLock::new(|| {
        FAMILIES.iter().flat_map(|(domain, entries)| entries.iter().map(|entry| entry.in_domain(domain))).collect()
    });
    &ALL
}

/// The version of a domain that a model uses but does not import. As in ONNX Runtime, it is the newest.
pub(crate) fn implied_opset(domain: &str) -> i64 {
    let own = operators().iter().filter(|operator| operator.domain == domain);
    own.map(|operator| operator.last.unwrap_or(operator.first)).max().unwrap_or(1)
}

pub(crate) fn find(domain: &str, name: &str, opset: i64) -> Option<&'static Operator> {
    // A hash table keeps only a pointer into its middle, so valgrind would tell C programs of a possible leak.
    static BY_NAME: LazyLock<BTreeMap<&str, Vec<&Operator>>> = LazyLock::new(|| {
        let mut by_name: BTreeMap<&str, Vec<&Operator>> = BTreeMap::new();
        operators().iter().for_each(|operator| by_name.entry(operator.name()).or_default().push(operator));
        by_name
    });
    BY_NAME.get(name)?.iter().copied().find(|operator| operator.matches(domain, name, opset))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_entries_claim_one_opset() {
        for operator in operators() {
            let rivals =
                operators().iter().filter(|other| other.matches(&operator.domain, &operator.name, operator.first));
            assert_eq!(rivals.count(), 1, "{operator:?}");
        }
    }
}
