//! Einstein summation, as a chain of matrix products from left to right.

use crate::error::{bail, ensure};
use crate::op::Reduction;
use crate::prelude::*;
use crate::{Dim, Result};

/// The name of an axis. The order is that of an output that the equation leaves out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// One of the axes that `...` stands for, as a negative number that counts from their end.
    Dot(isize),
    Letter(char),
}

/// The labels in `text`, with `dots(letters)` axes for an ellipsis.
fn labels(text: &str, dots: impl FnOnce(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) = text.split_once("...").unwrap_or((text, ""));
    if let Some(stray) = before.chars().chain(after.chars()).find(|letter| !letter.is_ascii_alphabetic()) {
        bail!(Argument, "{stray:?} cannot name an axis in {text:?}");
    }
    let dots = if text.contains("...") { dots(before.len() + after.len()) } else { 0 };
    let dots = (-(dots as isize)..0).map(Label::Dot);
    Ok(before.chars().map(Label::Letter).chain(dots).chain(after.chars().map(Label::Letter)).collect())
}

/// A tensor with a distinct label for each axis.
struct Term<T> {
    x: T,
    labels: Vec<Label>,
}

impl<T: Ops> Term<T> {
    fn new(text: &str, x: &T) -> Result<Self> {
        let rank = x.ndim()?;
        let mut term = Self { x: x.clone(), labels: labels(text, |letters| rank.saturating_sub(letters))? };
        ensure!(term.labels.len() == rank, Shape, "{text:?} does not fit {}", x.tensor_type()?);
        // A repeated label takes the diagonal.
        for axis in (0..rank).rev() {
            if let Some(first) = term.axis(term.labels[axis]).filter(|&first| first < axis) {
                let is_square = !term.x.dim(first)?.differs_from(&term.x.dim(axis)?);
                ensure!(
                    is_square,
                    Shape,
                    "{text:?} repeats a label for axes of different sizes in {}",
                    x.tensor_type()?
                );
                term.x = term.x.gather(axis, &term.x.indices_along(first)?)?.squeeze(axis)?;
                term.labels.remove(axis);
            }
        }
        Ok(term)
    }

    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    /// The tensor with its axes in the order of `labels`, which lists them all.
    fn arranged(&self, labels: &[Label]) -> Result<T> {
        self.x.permute(labels.iter().filter_map(|&label| self.axis(label)).collect::<Vec<_>>())
    }

    /// Sums over the axes that are not needed.
    fn reduced(self, is_needed: impl Fn(&Label) -> bool) -> Result<Self> {
        let axes: Vec<usize> = (0..self.labels.len()).filter(|&axis| !is_needed(&self.labels[axis])).collect();
        Ok(Self {
            x: self.x.reduce(Reduction::Sum, axes, false)?,
            labels: self.labels.into_iter().filter(is_needed).collect(),
        })
    }

    /// The product, summed over all but the `needed` axes.
    fn times(self, other: Self, needed: &[Label]) -> Result<Self> {
        let a = self.reduced(|label| needed.contains(label) || other.labels.contains(label))?;
        let b = other.reduced(|label| needed.contains(label) || a.labels.contains(label))?;
        let (shared, rows): (Vec<Label>, Vec<Label>) = a.labels.iter().partition(|label| b.labels.contains(label));
        let (batch, inner): (Vec<Label>, Vec<Label>) = shared.iter().partition(|label| needed.contains(label));
        let columns: Vec<Label> = b.labels.iter().copied().filter(|label| !shared.contains(label)).collect();

        let left = a.arranged(&[&batch[..], &rows, &inner].concat())?;
        let right = b.arranged(&[&batch[..], &columns, &inner].concat())?;
        let (left_sizes, right_sizes, start) = (left.dims()?, right.dims()?, batch.len());
        let (row_sizes, left_inner) = left_sizes[start..].split_at(rows.len());
        let (column_sizes, right_inner) = right_sizes[start..].split_at(columns.len());
        let matrix = |x: T, outer: &[Dim], other_inner: &[Dim]| {
            let x = x.expand(other_inner)?;
            let inner = Dim::product(&x.dims()?[start + outer.len()..]);
            x.reshape_axes(start..x.ndim()?, [Dim::product(outer), inner])
        };
        let (left, right) = (matrix(left, row_sizes, right_inner)?, matrix(right, column_sizes, left_inner)?.t()?);
        let product = if inner.is_empty() { left.mul(right)? } else { left.matmul(&right)? };
        let x = product.reshape_axes(start..start + 2, row_sizes.iter().chain(column_sizes))?;
        Ok(Self { x, labels: [batch, rows, columns].concat() })
    }
}

pub(super) fn einsum<T: Ops>(equation: &str, inputs: &[&T]) -> Result<T> {
    let equation: String = equation.split_whitespace().collect();
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    let texts: Vec<&str> = left.split(',').collect();
    ensure!(texts.len() == inputs.len(), Argument, "{equation:?} does not have {} operands", inputs.len());
    let dtype = inputs[0].element_type()?;
    for input in inputs {
        let other = input.element_type()?;
        ensure!(other == dtype, DType, "the operands of {equation:?} are of two types, {dtype} and {other}");
    }
    let term = |(text, x): (&&str, &&T)| Term::new(text, &x.cast(dtype.accumulator())?);
    let mut terms: Vec<Term<T>> = texts.iter().zip(inputs).map(term).collect::<Result<_>>()?;

    let mut all: Vec<Label> = terms.iter().flat_map(|term| term.labels.clone()).collect();
    all.sort_unstable();
    all.dedup();
    let output = match right {
        Some(text) => labels(text, |_| all.iter().filter(|label| matches!(label, Label::Dot(_))).count())?,
        None => {
            let is_kept = |label: &Label| !matches!(label, Label::Letter(letter) if left.matches(*letter).count() > 1);
            all.iter().copied().filter(is_kept).collect()
        }
    };
    let fits = all.iter().filter(|label| output.contains(label)).count() == output.len();
    ensure!(fits, Argument, "the output of {equation:?} repeats a label, or has one that no operand has");

    let mut product = terms.remove(0);
    while !terms.is_empty() {
        let next = terms.remove(0);
        let needed: Vec<Label> = terms.iter().flat_map(|term| &term.labels).chain(&output).copied().collect();
        product = product.times(next, &needed)?;
    }
    product.reduced(|label| output.contains(label))?.arranged(&output)?.cast(dtype)
}
