//! Tree ensembles: reading their two encodings, and what is done with their scores.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use tensor_core::prelude::*;

use super::attributes::{any_of, rows};
use super::forest::{Aggregate, Forest, Place, Test};
use super::scores::{Transform, both_sides, class_labels, classified};
use crate::error::{bail, ensure};
use crate::ir::Attribute;
use crate::ops::{Entry, multi, op};
use crate::{Error, FromAttribute, Node, Result};

pub(in crate::ops) const ML: &[Entry] = &[
    op("TreeEnsemble", 5, ensemble),
    multi("TreeEnsembleClassifier", 1, classifier),
    op("TreeEnsembleRegressor", 1, regressor),
];

/// In the order of their numbers in `TreeEnsemble`, as are [`AGGREGATES`].
const TESTS: [(&str, Test); 6] = [
    ("BRANCH_LEQ", Test::AtMost),
    ("BRANCH_LT", Test::Below),
    ("BRANCH_GTE", Test::AtLeast),
    ("BRANCH_GT", Test::Above),
    ("BRANCH_EQ", Test::Equal),
    ("BRANCH_NEQ", Test::Unequal),
];
const AGGREGATES: [(&str, Aggregate); 4] =
    [("AVERAGE", Aggregate::Mean), ("SUM", Aggregate::Sum), ("MIN", Aggregate::Min), ("MAX", Aggregate::Max)];

/// A node's place in [`TESTS`], or `None` for a leaf.
struct Mode(Option<u8>);

impl FromAttribute for Mode {
    fn from_attribute(attribute: &Attribute) -> Result<Self> {
        let name: &[u8] = if let Attribute::String(name) = attribute { name } else { b"" };
        match TESTS.iter().position(|(own, _)| own.as_bytes() == name) {
            None if name != b"LEAF" => {
                bail!(Argument, "{:?} is not a mode of a node", String::from_attribute(attribute)?)
            }
            found => Ok(Self(found.map(|test| test as u8))),
        }
    }
}

fn sized<T>(name: &str, values: Vec<T>, len: usize) -> Result<Vec<T>> {
    ensure!(values.len() == len, Argument, "{name} must have {len} entries, but has {}", values.len());
    Ok(values)
}

/// A list attribute of `len` entries.
fn column<T: FromAttribute>(node: &Node, name: &str, len: usize) -> Result<Vec<T>> {
    sized(name, node.attr_or(name, Vec::new())?, len)
}

fn numbers(tensor: Option<Tensor>) -> Result<Vec<f64>> {
    tensor.map_or(Ok(Vec::new()), |tensor| tensor.cast(DType::F64)?.to_vec())
}

/// A list of floats that may also be given as a tensor, for its precision.
fn floats(node: &Node, name: &str) -> Result<Vec<f64>> {
    numbers(any_of(node, &[&format!("{name}_as_tensor"), name])?)
}

/// The splits that `test_of` finds among `thresholds.len()` nodes. The others are leaves with no weights yet.
fn places(
    node: &Node,
    thresholds: &[f64],
    mut test_of: impl FnMut(usize) -> Result<Option<Test>>,
    link: impl Fn(usize, usize, i64) -> Option<usize>,
) -> Result<Vec<Place>> {
    let len = thresholds.len();
    let features: Vec<i64> = column(node, "nodes_featureids", len)?;
    let ids: [Vec<i64>; 2] = [column(node, "nodes_falsenodeids", len)?, column(node, "nodes_truenodeids", len)?];
    let missing = node.attr_or("nodes_missing_value_tracks_true", Vec::new())?;
    let mut place = |at: usize| {
        let Some(test) = test_of(at)? else { return Ok(Place::Leaf(SmallVec::new())) };
        let next = [0, 1].map(|side| link(at, side, ids[side][at]).unwrap_or(usize::MAX));
        let feature = features[at].try_into().unwrap_or(usize::MAX);
        Ok(Place::Split {
            feature,
            test,
            threshold: thresholds[at],
            missing_passes: missing.get(at) == Some(&true),
            next,
        })
    };
    let mut places = Vec::with_capacity(len);
    (0..len).try_for_each(|at| place(at).map(|place| places.push(place)))?;
    Ok(places)
}

/// The encoding before opset 5, in which leaves are nodes, and the weights' attributes start with `prefix`.
fn by_node_ids(node: &Node, prefix: &str, targets: usize) -> Result<Forest> {
    let thresholds = floats(node, "nodes_values")?;
    let len = thresholds.len();
    let (trees, ids): (Vec<i64>, Vec<i64>) = (column(node, "nodes_treeids", len)?, column(node, "nodes_nodeids", len)?);
    let (mut roots, mut starts) = (Vec::new(), FxHashMap::default());
    for (at, &tree) in trees.iter().enumerate() {
        starts.entry(tree).or_insert_with(|| {
            roots.push(at);
            at
        });
    }
    // Nodes are nearly always listed in the order of their ids, which saves a table of them all.
    let all =
        LazyCell::new(|| trees.iter().copied().zip(ids.iter().copied()).zip(0..).collect::<FxHashMap<_, usize>>());
    let position = |tree: i64, id: i64| {
        let guess = starts.get(&tree)?.wrapping_add(id as usize);
        if trees.get(guess) == Some(&tree) && ids[guess] == id { Some(guess) } else { all.get(&(tree, id)).copied() }
    };
    let modes: Vec<Mode> = column(node, "nodes_modes", len)?;
    let test_of = |at: usize| Ok(modes[at].0.map(|test| TESTS[usize::from(test)].1.clone()));
    let mut places = places(node, &thresholds, test_of, |at, _, id| position(trees[at], id))?;

    let weights = floats(node, &format!("{prefix}_weights"))?;
    let part = |name: &str| column::<i64>(node, &format!("{prefix}_{name}"), weights.len());
    let owners = part("treeids")?.into_iter().zip(part("nodeids")?);
    for ((owner, target), &weight) in owners.zip(part("ids")?).zip(&weights) {
        let Some(at) = position(owner.0, owner.1) else {
            bail!(Argument, "a weight is for the missing node {owner:?}")
        };
        // With one target ONNX Runtime reads only a leaf's first weight, and skl2onnx relies on that.
        if let Place::Leaf(own) = &mut places[at]
            && (targets != 1 || own.is_empty())
        {
            own.push((target.try_into().unwrap_or(usize::MAX), weight));
        }
    }
    Ok(Forest { places, roots, targets })
}

/// The encoding of `TreeEnsemble`, in which splits and leaves are listed apart.
fn by_position(node: &Node) -> Result<Forest> {
    let thresholds = numbers(Some(node.attr("nodes_splits")?))?;
    let len = thresholds.len();
    let modes = sized("nodes_modes", numbers(Some(node.attr("nodes_modes")?))?, len)?;
    let members = numbers(node.optional_attr("membership_values")?)?;
    let mut sets = members.split(|value| value.is_nan());
    let test_of = |at: usize| match (modes[at] as usize).cmp(&TESTS.len()) {
        std::cmp::Ordering::Less => Ok(Some(TESTS[modes[at] as usize].1.clone())),
        std::cmp::Ordering::Equal => Ok(Some(Test::Member(sets.next().unwrap_or_default().into()))),
        std::cmp::Ordering::Greater => bail!(Argument, "{} is not a mode of a node", modes[at]),
    };
    let is_leaf: [Vec<bool>; 2] = [column(node, "nodes_falseleafs", len)?, column(node, "nodes_trueleafs", len)?];
    let link = |at: usize, side: usize, id: i64| match usize::try_from(id).ok()? {
        id if is_leaf[side][at] => id.checked_add(len),
        id => (id < len).then_some(id),
    };
    let mut places = places(node, &thresholds, test_of, link)?;
    let weights = numbers(Some(node.attr("leaf_weights")?))?;
    let leaves = column::<usize>(node, "leaf_targetids", weights.len())?.into_iter().zip(weights);
    places.extend(leaves.map(|leaf| Place::Leaf(smallvec![leaf])));
    Ok(Forest { places, roots: node.attr("tree_roots")?, targets: node.attr_or("n_targets", 1)? })
}

/// The meaning of an attribute that numbers `choices`.
fn numbered<T: Copy>(node: &Node, name: &str, default: usize, choices: &[(&str, T)]) -> Result<T> {
    let number = node.attr_or(name, default)?;
    let chosen = choices.get(number).map(|(_, meaning)| *meaning);
    chosen.ok_or_else(|| Error::Argument(format!("{name} must be below {}, but is {number}", choices.len())))
}

fn ensemble(node: &Node) -> Result<Expr> {
    let aggregate = numbered(node, "aggregate_function", 1, &AGGREGATES)?;
    let scores = by_position(node)?.scores(node, &rows(node, DType::F64)?, aggregate)?;
    numbered(node, "post_transform", 0, &Transform::ALL)?.apply(&scores)?.cast(node.input(0)?.element_type()?)
}

fn with_base(scores: Expr, base: &[f64]) -> Result<Expr> {
    if base.is_empty() { Ok(scores) } else { scores.add(Expr::from(Tensor::vector(base))) }
}

fn regressor(node: &Node) -> Result<Expr> {
    let aggregate = node.choice("aggregate_function", &[&AGGREGATES[1..], &AGGREGATES[..1]].concat())?;
    let forest = by_node_ids(node, "target", node.attr_or("n_targets", 1)?)?;
    let scores = with_base(forest.scores(node, &rows(node, DType::F64)?, aggregate)?, &floats(node, "base_values")?)?;
    Transform::of(node)?.apply(&scores)?.cast(DType::F32)
}

fn classifier(node: &Node) -> Result<Vec<Expr>> {
    let (classes, base) = (class_labels(node)?.len(), floats(node, "base_values")?);
    let scores = by_node_ids(node, "class", classes)?.scores(node, &rows(node, DType::F64)?, Aggregate::Sum)?;
    let scored: FxHashSet<usize> = node.attr_or("class_ids", Vec::new())?.into_iter().collect();
    let scores = if classes == 2 && scored.len() == 1 {
        // The one score speaks for the second class. It is a probability if no weight is negative, else a margin.
        let score = with_base(scores.sum(1, true)?, &base[base.len().saturating_sub(1)..])?;
        let is_probability = matches!(Transform::of(node)?, Transform::None | Transform::Probit)
            && floats(node, "class_weights")?.iter().all(|&weight| weight >= 0.0);
        if is_probability { Expr::concat(&[1 - &score, score], 1)? } else { both_sides(&score)? }
    } else {
        with_base(scores, &base)?
    };
    classified(node, &scores, &scores)
}
