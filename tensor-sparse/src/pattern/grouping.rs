//! Putting a list of indices in order, and bringing equal ones together.

use std::sync::{Arc, OnceLock};

use tensor_core::op::{Csr, Op, SparseOp};
use tensor_core::prelude::*;
use tensor_core::{Error, Result};

use super::{Derived, Pattern, check_sizes, compresses, count, entry_count, sort_rows};
use crate::tensor::{as_rows, pick};

/// The distinct indices of a list, and which items of the list have each.
pub(crate) struct Grouping {
    pub pattern: Arc<Pattern>,
    pub(super) order: Order,
    targets: OnceLock<Tensor>,
}

pub(super) enum Order {
    /// The list was distinct and in order.
    Same,
    /// The `i32` item of each entry.
    Moved(Tensor),
    /// A row for each entry, whose columns are its items, in their old order.
    Merged(Csr),
}

impl Order {
    /// From the items in order, and where each entry's start if some are equal.
    pub fn new(items: Tensor, starts: Option<Tensor>) -> Result<Self> {
        Ok(match starts {
            Some(starts) => Self::Merged(Csr::new(&starts, &items, items.len())?),
            None if items.as_slice::<i32>()?.is_sorted() => Self::Same,
            None => Self::Moved(items),
        })
    }
}

/// The error for the first item whose index is outside `shape`, if there is one.
pub(super) fn check_range(shape: &[usize], len: usize, at: &dyn Fn(usize, usize) -> i64) -> Result<()> {
    let is_outside = |item: &usize| shape.iter().enumerate().any(|(axis, &size)| at(*item, axis) as u64 >= size as u64);
    (0..len).find(is_outside).map_or(Ok(()), |item| {
        let index: Vec<i64> = (0..shape.len()).map(|axis| at(item, axis)).collect();
        Err(Error::Index(format!("the index {index:?} is out of range for {shape:?}")).at(format!("entry {item}")))
    })
}

impl Grouping {
    /// Groups `len` items. `at` gives an item's index on an axis, which is checked.
    pub fn new(
        shape: &[usize],
        len: usize,
        at: impl Fn(usize, usize) -> i64 + Sync + Copy,
        device: &Device,
    ) -> Result<Self> {
        check_sizes(shape)?;
        let (pattern, order) = match compresses(shape, entry_count(&[len])?) {
            true => sort_rows::sort([shape[0], shape[1]], len, at, device)?,
            false => sort(shape, len, &at)?,
        };
        Ok(Self { pattern, order, targets: OnceLock::new() })
    }

    /// Groups `len` indices that lie one after another.
    pub fn of_list(shape: &[usize], len: usize, list: &[usize], device: &Device) -> Result<Self> {
        Self::new(shape, len, move |item, axis| list[item * shape.len() + axis] as i64, device)
    }

    /// For each entry, the sum of its items' values. That of bools is "any".
    pub fn sum<T: Ops>(&self, values: &T) -> Result<T> {
        match &self.order {
            Order::Same => Ok(values.clone()),
            Order::Moved(items) => pick(values, items),
            Order::Merged(_) if values.element_type()? == DType::Bool => {
                self.sum(&values.cast(DType::I32)?)?.cast(DType::Bool)
            }
            Order::Merged(members) => as_rows(values, |rows| {
                let ones = rows.scalar_like(1)?.broadcast_to([members.len()])?;
                T::apply(Op::Sparse(SparseOp::SpMM(members.clone())), &[&ones, &rows])
            }),
        }
    }

    /// How many items each entry has.
    pub fn sizes(&self) -> Vec<usize> {
        match &self.order {
            Order::Merged(members) => members.rows().map(|items| items.len()).collect(),
            _ => vec![1; self.pattern.len()],
        }
    }

    /// The `i32` entry of each item.
    pub fn targets(&self) -> Result<&Tensor> {
        if let Some(targets) = self.targets.get() {
            return Ok(targets);
        }
        let mut targets: Vec<i32> = (0..self.pattern.len() as i32).collect();
        match &self.order {
            Order::Same => {}
            Order::Moved(items) => {
                items.as_slice::<i32>()?.iter().zip(0..).for_each(|(&item, entry)| targets[item as usize] = entry)
            }
            Order::Merged(members) => {
                targets.resize(members.len(), 0);
                let items = members.columns();
                for (range, entry) in members.rows().zip(0..) {
                    items[range].iter().for_each(|&item| targets[item as usize] = entry);
                }
            }
        }
        Ok(self.targets.get_or_init(|| Tensor::vector(targets)))
    }
}

impl Pattern {
    /// Groups the entries by their indices on some axes, in the order given. `None` is a new axis of size 1.
    pub fn project(
        &self,
        axes: impl IntoIterator<Item: Into<Option<usize>>>,
        device: &Device,
    ) -> Result<Arc<Grouping>> {
        let axes: Vec<Option<usize>> = axes.into_iter().map(Into::into).collect();
        self.derived(Derived::Projection(axes.clone()), || {
            let shape: Vec<usize> = axes.iter().map(|axis| axis.map_or(1, |axis| self.shape[axis])).collect();
            let mut list = Vec::with_capacity(self.len() * axes.len());
            self.each(|_, index| list.extend(axes.iter().map(|axis| axis.map_or(0, |axis| index[axis]))));
            Grouping::of_list(&shape, self.len(), &list, device)
        })
    }
}

/// The sort for any shape. It compares positions where those fit a word, and else whole indices.
fn sort(shape: &[usize], len: usize, at: &dyn Fn(usize, usize) -> i64) -> Result<(Arc<Pattern>, Order)> {
    check_range(shape, len, at)?;
    let index = |item: i32| (0..shape.len()).map(move |axis| at(item as usize, axis) as usize);
    let keyed = (0..=shape.len()).rfind(|&axes| count(&shape[..axes]).is_some()).unwrap_or(0);
    let key = |item: i32| index(item).zip(&shape[..keyed]).fold(0usize, |key, (at, &size)| key * size + at);
    let mut items: Vec<(usize, i32)> = (0..len as i32).map(|item| (key(item), item)).collect();
    let compare = |a: &(usize, i32), b: &(usize, i32)| {
        a.0.cmp(&b.0).then_with(|| index(a.1).skip(keyed).cmp(index(b.1).skip(keyed)))
    };
    if keyed == shape.len() {
        items.sort_unstable()
    } else {
        items.sort_by(compare)
    }
    let (mut starts, mut list) = (vec![0], Vec::new());
    for group in items.chunk_by(|a, b| compare(a, b).is_eq()) {
        list.extend(index(group[0].1));
        starts.push(starts[starts.len() - 1] + group.len() as i32);
    }
    let (distinct, items) = (starts.len() - 1, items.into_iter().map(|(_, item)| item).collect::<Vec<_>>());
    let order = Order::new(Tensor::vector(items), (distinct < len).then(|| Tensor::vector(starts)))?;
    Ok((Pattern::from_sorted(shape, distinct, list)?, order))
}
