//! A list of values that is cheap to clone, and to change while a clone of it lives.

use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use crate::Value;

/// The most children of a node. A change copies up to this many on each level of the tree.
const WIDTH: usize = 16;

/// The items of a [`Value::Sequence`].
///
/// Clones share their items, so cloning takes constant time, and reading, inserting or removing an item anywhere takes
/// logarithmic time. A loop that hands a sequence to each of its turns therefore does not copy it.
///
/// ```
/// use tensor_core::{Sequence, Tensor};
///
/// let one = Sequence::from(vec![Tensor::scalar(1i64).into()]);
/// let mut two = one.clone();
/// two.push(Tensor::scalar(2i64).into());
/// assert_eq!((one.len(), two[1].as_tensor()?.item::<i64>()?), (1, 2));
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Sequence {
    len: usize,
    root: Arc<Node>,
}

/// A node of a B-tree. Nodes are split when full and dropped when empty, but never merged.
#[derive(Clone)]
enum Node {
    Items(Vec<Value>),
    Parts(Vec<Sequence>),
}

/// Which of `parts` holds position `index`, and the position within it. The end belongs to the last part.
fn locate(parts: &[Sequence], mut index: usize) -> (usize, usize) {
    let mut part = 0;
    while part + 1 < parts.len() && index >= parts[part].len {
        index -= parts[part].len;
        part += 1;
    }
    (part, index)
}

impl Sequence {
    fn of(node: Node) -> Self {
        let len = match &node {
            Node::Items(items) => items.len(),
            Node::Parts(parts) => parts.iter().map(Self::len).sum(),
        };
        Self { len, root: Arc::new(node) }
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The item at `index`, if there is one.
    pub fn get(&self, index: usize) -> Option<&Value> {
        match &*self.root {
            Node::Items(items) => items.get(index),
            Node::Parts(parts) => {
                let (part, within) = locate(parts, index);
                parts[part].get(within)
            }
        }
    }

    /// The items, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Value> + ExactSizeIterator + Clone {
        (0..self.len).map(|index| &self[index])
    }

    /// Adds an item at the end.
    pub fn push(&mut self, item: Value) {
        self.insert(self.len, item);
    }

    /// Adds an item before position `index`. Like [`Vec::insert`], it panics if that is past the end.
    pub fn insert(&mut self, index: usize, item: Value) {
        assert!(index <= self.len, "cannot insert at {index} in a sequence of {}", self.len);
        if let Some(second_half) = self.insert_or_split(index, item) {
            *self = Self::of(Node::Parts(vec![self.clone(), second_half]));
        }
    }

    /// Inserts an item. If the node is then too wide, it gives up its second half.
    fn insert_or_split(&mut self, index: usize, item: Value) -> Option<Self> {
        let overflow = match Arc::make_mut(&mut self.root) {
            Node::Items(items) => {
                items.insert(index, item);
                (items.len() > WIDTH).then(|| Node::Items(items.split_off(WIDTH / 2)))
            }
            Node::Parts(parts) => {
                let (part, within) = locate(parts, index);
                if let Some(second_half) = parts[part].insert_or_split(within, item) {
                    parts.insert(part + 1, second_half);
                }
                (parts.len() > WIDTH).then(|| Node::Parts(parts.split_off(WIDTH / 2)))
            }
        };
        let second_half = overflow.map(Self::of);
        self.len = self.len + 1 - second_half.as_ref().map_or(0, Self::len);
        second_half
    }

    /// Takes out the item at `index`. Like [`Vec::remove`], it panics if there is none.
    pub fn remove(&mut self, index: usize) -> Value {
        assert!(index < self.len, "there is no item {index} in a sequence of {}", self.len);
        self.len -= 1;
        match Arc::make_mut(&mut self.root) {
            Node::Items(items) => items.remove(index),
            Node::Parts(parts) => {
                let (part, within) = locate(parts, index);
                let item = parts[part].remove(within);
                parts.retain(|part| !part.is_empty());
                if let [only] = &parts[..] {
                    *self = only.clone();
                }
                item
            }
        }
    }

    /// Calls `visit` on each item in order, after parting it from any clone of the sequence.
    pub(crate) fn visit_mut<'a>(&'a mut self, visit: &mut impl FnMut(&'a mut Value)) {
        match Arc::make_mut(&mut self.root) {
            Node::Items(items) => items.iter_mut().for_each(visit),
            Node::Parts(parts) => parts.iter_mut().for_each(|part| part.visit_mut(visit)),
        }
    }
}

impl Default for Sequence {
    fn default() -> Self {
        Self::of(Node::Items(Vec::new()))
    }
}

impl Index<usize> for Sequence {
    type Output = Value;

    fn index(&self, index: usize) -> &Value {
        self.get(index).unwrap_or_else(|| panic!("there is no item {index} in a sequence of {}", self.len))
    }
}

impl FromIterator<Value> for Sequence {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        let mut sequence = Self::default();
        items.into_iter().for_each(|item| sequence.push(item));
        sequence
    }
}

impl From<Vec<Value>> for Sequence {
    fn from(items: Vec<Value>) -> Self {
        Self::from_iter(items)
    }
}

impl From<Sequence> for Vec<Value> {
    fn from(sequence: Sequence) -> Self {
        sequence.iter().cloned().collect()
    }
}

impl IntoIterator for Sequence {
    type Item = Value;
    type IntoIter = std::vec::IntoIter<Value>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from(self).into_iter()
    }
}

impl<'a> IntoIterator for &'a Sequence {
    type Item = &'a Value;
    type IntoIter = std::vec::IntoIter<&'a Value>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from_iter(self.iter()).into_iter()
    }
}

impl fmt::Debug for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tensor;

    fn number(item: &Value) -> i64 {
        item.as_tensor().unwrap().item().unwrap()
    }

    #[test]
    fn changes_anywhere_agree_with_a_vector_and_leave_clones_alone() {
        let (mut sequence, mut expected, mut snapshots) = (Sequence::default(), Vec::new(), Vec::new());
        for step in 0..6000usize {
            let place = step * step / 7;
            // It grows to three levels, shrinks to nothing, and grows again.
            if step < 2000 || expected.is_empty() || step > 5000 {
                let index = place % (expected.len() + 1);
                sequence.insert(index, Tensor::scalar(step as i64).into());
                expected.insert(index, step as i64);
            } else {
                let index = place % expected.len();
                assert_eq!(number(&sequence.remove(index)), expected.remove(index));
            }
            if step % 333 == 0 {
                snapshots.push((sequence.clone(), expected.clone()));
            }
        }
        for (sequence, expected) in snapshots {
            assert_eq!(Vec::from_iter(sequence.iter().map(number)), expected);
            assert!(sequence.get(expected.len()).is_none());
        }
    }

    #[test]
    fn a_change_to_a_clone_copies_only_one_node_of_items() {
        let original = Sequence::from_iter((0..5000i64).map(|item| Tensor::scalar(item).into()));
        let mut longer = original.clone();
        longer.push(original[0].clone());
        let copied = original.iter().zip(longer.iter()).filter(|(a, b)| !std::ptr::eq(*a, *b)).count();
        assert!(copied <= WIDTH, "{copied} items were copied");
    }
}
