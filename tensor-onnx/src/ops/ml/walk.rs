//! Walking decision trees on the host.
//!
//! Every test becomes one or more *forks* of one form, `column <= threshold`, where a column is a feature or its negation.
//! A step then has no branch to mispredict, and several walks go side by side to hide each other's loads. A block of rows
//! goes through one tree after another, while that tree is in cache.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tensor_core::Device;

use super::forest::{Aggregate, Forest, Place, Test};
use crate::Result;
use crate::error::{bail, ensure};
use crate::ops::parallel;

/// The walks that go side by side.
const WALKS: usize = 8;
/// The rows in a block, and the values of theirs that should stay in L2.
const BLOCK_ROWS: usize = 128;
const BLOCK_VALUES: usize = 16 << 10;

#[derive(Clone, Copy)]
struct Fork {
    threshold: f64,
    column: u32,
    /// The next fork if the test fails, as it does for NaN, and if it passes. A leaf leads to itself.
    next: [u32; 2],
    /// For a leaf, where its weights start.
    weights: u32,
}

pub(super) struct Walker {
    /// The first ones stand for the forest's places, in order.
    forks: Vec<Fork>,
    /// Each tree's first fork, and the fewest steps from there to a leaf.
    trees: Vec<(u32, u32)>,
    /// A feature, and the sign that it is given.
    columns: Vec<(usize, f64)>,
    /// Targets with their weights. Those of a leaf end where the next place's start.
    weights: Vec<(usize, f64)>,
    targets: usize,
    aggregate: Aggregate,
}

/// The forks so far, and the number of each column by its feature and whether it is negated.
struct Builder {
    forks: Vec<Fork>,
    columns: FxHashMap<(usize, bool), u32>,
}

impl Builder {
    /// A fork for `x <= threshold`, or for `-x <= -threshold` if it is `negated`.
    fn fork(&mut self, feature: usize, negated: bool, threshold: f64, next: [u32; 2]) -> Fork {
        let count = self.columns.len() as u32;
        let column = *self.columns.entry((feature, negated)).or_insert(count);
        Fork { threshold: if negated { -threshold } else { threshold }, column, next, weights: 0 }
    }

    /// A fork for `x < threshold`, or `x > threshold`.
    fn strict(&mut self, feature: usize, negated: bool, threshold: f64, next: [u32; 2]) -> Fork {
        let mut fork = self.fork(feature, negated, threshold, next);
        fork.threshold = if fork.threshold == f64::NEG_INFINITY { f64::NAN } else { fork.threshold.next_down() };
        fork
    }

    fn push(&mut self, fork: Fork) -> u32 {
        self.forks.push(fork);
        self.forks.len() as u32 - 1
    }

    /// A binary search for a number among some in order. `next` is for one that is not there, and for one that is.
    fn search(&mut self, feature: usize, values: &[f64], next: [u32; 2]) -> u32 {
        let (lower, rest) = values.split_at(values.len() / 2);
        let Some((&middle, higher)) = rest.split_first() else { return next[0] };
        let (below, above) = (self.search(feature, lower, next), self.search(feature, higher, next));
        let at_least = self.fork(feature, true, middle, [below, next[1]]);
        let at_least = self.push(at_least);
        let at_most = self.fork(feature, false, middle, [above, at_least]);
        self.push(at_most)
    }

    fn split(&mut self, feature: usize, test: &Test, threshold: f64, missing_passes: bool, next: [u32; 2]) -> Fork {
        let (opposite, is_lower_bound) = ([next[1], next[0]], matches!(test, Test::AtLeast | Test::Above));
        let (mut values, is_member) = match test {
            Test::Member(values) => (values.to_vec(), true),
            Test::Equal | Test::Unequal => (vec![threshold], matches!(test, Test::Equal)),
            _ if threshold.is_nan() => (Vec::new(), true),
            // Where NaN is to pass, the opposite test is made, which it fails.
            Test::AtMost | Test::AtLeast if missing_passes => {
                return self.strict(feature, !is_lower_bound, threshold, opposite);
            }
            Test::Below | Test::Above if missing_passes => {
                return self.fork(feature, !is_lower_bound, threshold, opposite);
            }
            Test::AtMost | Test::AtLeast => return self.fork(feature, is_lower_bound, threshold, next),
            Test::Below | Test::Above => return self.strict(feature, is_lower_bound, threshold, next),
        };
        values.retain(|value| !value.is_nan());
        values.sort_by(f64::total_cmp);
        let if_number = self.search(feature, &values, if is_member { next } else { opposite });
        self.fork(feature, false, f64::INFINITY, [next[usize::from(missing_passes || !is_member)], if_number])
    }
}

impl Walker {
    /// The forest's indices must have been checked.
    pub fn new(forest: Forest, aggregate: Aggregate) -> Result<Self> {
        // One more place marks the end of the last one's weights.
        let leaf = |at: usize| Fork { threshold: 0.0, column: 0, next: [at as u32; 2], weights: 0 };
        let mut builder =
            Builder { forks: (0..=forest.places.len()).map(leaf).collect(), columns: FxHashMap::default() };
        let mut weights = Vec::new();
        for (at, place) in forest.places.iter().enumerate() {
            let start = weights.len() as u32;
            match place {
                Place::Leaf(own) => weights.extend_from_slice(own),
                &Place::Split { feature, ref test, threshold, missing_passes, next } => {
                    ensure!(!next.contains(&at), Argument, "a tree has a cycle");
                    builder.forks[at] =
                        builder.split(feature, test, threshold, missing_passes, next.map(|at| at as u32));
                }
            }
            builder.forks[at].weights = start;
        }
        builder.forks[forest.places.len()].weights = weights.len() as u32;
        let Builder { forks, columns: numbers } = builder;
        ensure!(u32::try_from(forks.len().max(weights.len())).is_ok(), Limit, "the trees have over 2^32 nodes");

        let mut columns = vec![(0, 0.0); numbers.len()];
        for ((feature, negated), number) in numbers {
            columns[number as usize] = (feature, if negated { -1.0 } else { 1.0 });
        }
        let depths = least_depths(&forks)?;
        let trees = forest.roots.iter().map(|&root| (root as u32, depths[root])).collect();
        Ok(Self { forks, trees, columns, weights, targets: forest.targets, aggregate })
    }

    /// Fills in a row of targets for each row of `width` features.
    pub fn score(&self, device: &Device, x: &[f64], width: usize, scores: &mut [f64]) -> Result<()> {
        let rows = scores.len() / self.targets;
        let threads = parallel::threads_for(device, rows.saturating_mul(self.trees.len()).saturating_mul(WALKS));
        let most = (BLOCK_VALUES / self.columns.len().max(1)).clamp(WALKS, BLOCK_ROWS);
        let block =
            rows.div_ceil(rows.div_ceil(most).next_multiple_of(threads).max(1)).next_multiple_of(WALKS).max(WALKS);
        let blocks = scores.chunks_mut(block.saturating_mul(self.targets)).enumerate();
        let task = |(index, scores): (usize, &mut [f64])| {
            self.score_block(&x[index * block * width..], width, scores);
            Ok(())
        };
        parallel::for_each(device, threads, blocks, task).map(drop)
    }

    fn score_block(&self, x: &[f64], width: usize, scores: &mut [f64]) {
        let (rows, pitch) = (scores.len() / self.targets, self.columns.len().max(1));
        let mut values = vec![0.0; rows * pitch];
        for (row, values) in values.chunks_mut(pitch).enumerate() {
            let features = self.columns.iter().map(|&(feature, sign)| x[row * width + feature] * sign);
            values.iter_mut().zip(features).for_each(|(value, feature)| *value = feature);
        }
        scores.fill(if matches!(self.aggregate, Aggregate::Min | Aggregate::Max) { f64::NAN } else { 0.0 });

        // Whole sets of rows walk one tree together. A row that is left over walks several trees at once.
        let whole = rows - rows % WALKS;
        for &(root, depth) in &self.trees[..if whole > 0 { self.trees.len() } else { 0 }] {
            for first in (0..whole).step_by(WALKS) {
                let leaves = self.walk([root; WALKS], depth, &values[first * pitch..], pitch);
                (first..).zip(leaves).for_each(|(row, leaf)| self.add(leaf, row, scores));
            }
        }
        for row in whole..rows {
            for trees in self.trees.chunks(WALKS) {
                let roots = std::array::from_fn(|walk| trees[walk.min(trees.len() - 1)].0);
                let leaves = self.walk(roots, trees[0].1, &values[row * pitch..], 0);
                leaves[..trees.len()].iter().for_each(|&leaf| self.add(leaf, row, scores));
            }
        }
        let count = if self.aggregate == Aggregate::Mean { self.trees.len() as f64 } else { 1.0 };
        scores.iter_mut().for_each(|score| *score = if score.is_nan() { 0.0 } else { *score / count });
    }

    /// The leaves that these forks lead to, for rows of `values` that are `pitch` apart. The first `blind` steps are taken
    /// without looking whether all have arrived.
    #[inline(always)]
    fn walk(&self, mut places: [u32; WALKS], blind: u32, values: &[f64], pitch: usize) -> [u32; WALKS] {
        let step = |places: &mut [u32; WALKS]| {
            for (walk, place) in places.iter_mut().enumerate() {
                let fork = &self.forks[*place as usize];
                *place = fork.next[usize::from(values[walk * pitch + fork.column as usize] <= fork.threshold)];
            }
        };
        (0..blind).for_each(|_| step(&mut places));
        while places.iter().fold(false, |any, &place| any | (self.forks[place as usize].next[0] != place)) {
            step(&mut places);
            step(&mut places);
        }
        places
    }

    fn weights_of(&self, leaf: u32) -> Range<usize> {
        self.forks[leaf as usize].weights as usize..self.forks[leaf as usize + 1].weights as usize
    }

    #[inline(always)]
    fn add(&self, leaf: u32, row: usize, scores: &mut [f64]) {
        for &(target, weight) in &self.weights[self.weights_of(leaf)] {
            let score = &mut scores[row * self.targets + target];
            *score = match self.aggregate {
                Aggregate::Mean | Aggregate::Sum => *score + weight,
                Aggregate::Min => score.min(weight),
                Aggregate::Max => score.max(weight),
            };
        }
    }
}

/// The fewest steps from each fork to a leaf. Fails if some walk would never end.
fn least_depths(forks: &[Fork]) -> Result<Vec<u32>> {
    const UNSEEN: u32 = u32::MAX;
    const ON_PATH: u32 = u32::MAX - 1;
    let (mut depths, mut path) = (vec![UNSEEN; forks.len()], Vec::new());
    // Children usually follow their parent, so from the end they are known already.
    for start in (0..forks.len()).rev() {
        path.push(start);
        while let Some(&at) = path.last() {
            let next = forks[at].next.map(|next| next as usize);
            depths[at] = ON_PATH;
            if next[0] == at {
                depths[at] = 0;
            } else if next.iter().any(|&next| depths[next] == ON_PATH) {
                bail!(Argument, "a tree has a cycle");
            } else if let Some(&unseen) = next.iter().find(|&&next| depths[next] == UNSEEN) {
                path.push(unseen);
                continue;
            } else {
                depths[at] = 1 + depths[next[0]].min(depths[next[1]]);
            }
            path.pop();
        }
    }
    Ok(depths)
}
