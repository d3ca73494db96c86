//! Walking decision trees on the host.
//!
//! A step is one comparison of integers, with no branch to mispredict, and several walks go side by side to hide each
//! other's loads. A block of rows goes through one tree after another, while that tree is in cache.

use tensor_core::Device;
use tensor_core::internal::{for_each, threads_for};

use super::forest::{Aggregate, Forest, Place};
use super::forks::{Forks, least_depths};
use crate::Result;

/// The walks that go side by side.
const WALKS: usize = 8;
/// The rows in a block, and the keys of theirs that should stay in L2.
const BLOCK_ROWS: usize = 128;
const BLOCK_KEYS: usize = 16 << 10;
/// The column that leaves test. Its key is the lowest, so a walk never moves on from one.
const LEAF: u32 = 0;

/// An integer that orders as the number does. NaN is above all others.
fn key_of(number: f64) -> i64 {
    // Adding zero makes a negative zero positive.
    let bits = (number + 0.0).to_bits() as i64;
    if number.is_nan() { i64::MAX } else { bits ^ ((bits >> 63) & i64::MAX) }
}

#[derive(Clone, Copy)]
struct Step {
    /// The highest key that passes. For a leaf it is its weight, if it [is plain](Walker::is_plain), and else its number.
    limit: i64,
    column: u32,
    /// The next step if the key passes. The other follows that.
    next: u32,
}

pub(super) struct Walker {
    steps: Vec<Step>,
    /// Each tree's first step, and the fewest from there to a leaf.
    trees: Vec<(u32, u32)>,
    /// For each column after [`LEAF`], a feature and the sign that it is given.
    columns: Vec<(usize, f64)>,
    /// Whether there is one target, to which each leaf adds one number.
    is_plain: bool,
    /// Otherwise, the targets and the weights of each leaf.
    leaves: Vec<Box<[(usize, f64)]>>,
    targets: usize,
    aggregate: Aggregate,
}

impl Walker {
    /// The forest's indices must have been checked.
    pub fn new(Forest { places, roots, targets }: Forest, aggregate: Aggregate) -> Result<Self> {
        let Forks { forks, columns: numbers } = Forks::new(&places)?;
        let (depths, mut leaves) = (least_depths(&forks)?, Vec::new());
        let is_plain = targets == 1 && matches!(aggregate, Aggregate::Sum | Aggregate::Mean);

        // The roots come first. Each fork then has two steps side by side, which are copies of where it leads.
        let (mut own, mut sources) =
            (Vec::with_capacity(forks.len()), Vec::from_iter(roots.iter().map(|&at| at as u32)));
        for (at, fork) in forks.iter().enumerate() {
            own.push(match places.get(at) {
                Some(Place::Leaf(weights)) if is_plain => {
                    let weight: f64 = weights.iter().map(|(_, weight)| weight).sum();
                    Step { limit: weight.to_bits() as i64, column: LEAF, next: 0 }
                }
                Some(Place::Leaf(weights)) => {
                    leaves.push(weights[..].into());
                    Step { limit: leaves.len() as i64 - 1, column: LEAF, next: 0 }
                }
                _ => {
                    sources.extend([fork.next[1], fork.next[0]]);
                    let limit = if fork.threshold.is_nan() { i64::MIN } else { key_of(fork.threshold) };
                    Step { limit, column: fork.column + 1, next: sources.len() as u32 - 2 }
                }
            });
        }
        let placed = |(source, at): (u32, u32)| match own[source as usize] {
            leaf @ Step { column: LEAF, .. } => Step { next: at, ..leaf },
            fork => fork,
        };
        let steps = sources.into_iter().zip(0..).map(placed).collect();

        let mut columns = vec![(0, 0.0); numbers.len()];
        for ((feature, negated), number) in numbers {
            columns[number as usize] = (feature, if negated { -1.0 } else { 1.0 });
        }
        let trees = (0..).zip(roots.iter().map(|&root| depths[root])).collect();
        Ok(Self { steps, trees, columns, is_plain, leaves, targets, aggregate })
    }

    /// Fills in a row of targets for each row of `width` features.
    pub fn score(&self, device: &Device, x: &[f64], width: usize, scores: &mut [f64]) -> Result<()> {
        let rows = scores.len() / self.targets;
        let threads = threads_for(device, rows.saturating_mul(self.trees.len()).saturating_mul(WALKS));
        let most = (BLOCK_KEYS / self.columns.len().max(1)).clamp(WALKS, BLOCK_ROWS);
        let block =
            rows.div_ceil(rows.div_ceil(most).next_multiple_of(threads).max(1)).next_multiple_of(WALKS).max(WALKS);
        let blocks = scores.chunks_mut(block.saturating_mul(self.targets)).enumerate();
        let task = |(index, scores): (usize, &mut [f64])| {
            self.score_block(&x[index * block * width..], width, scores);
            Ok(())
        };
        for_each(device, threads, blocks, task).map(drop)
    }

    fn score_block(&self, x: &[f64], width: usize, scores: &mut [f64]) {
        // For each set of rows, each column's keys.
        let (rows, pitch) = (scores.len() / self.targets, self.columns.len() + 1);
        let mut keys = vec![[i64::MIN; WALKS]; rows.div_ceil(WALKS) * pitch];
        for row in 0..rows {
            for (keys, &(feature, sign)) in keys[row / WALKS * pitch + 1..].iter_mut().zip(&self.columns) {
                keys[row % WALKS] = key_of(x[row * width + feature] * sign);
            }
        }
        scores.fill(if matches!(self.aggregate, Aggregate::Min | Aggregate::Max) { f64::NAN } else { 0.0 });

        // Whole sets of rows walk one tree together. A row that is left over walks several trees at once.
        let (whole, rest) = scores.split_at_mut((rows - rows % WALKS) * self.targets);
        for &(root, depth) in &self.trees[..if whole.is_empty() { 0 } else { self.trees.len() }] {
            for (keys, scores) in keys.chunks_exact(pitch).zip(whole.chunks_exact_mut(WALKS * self.targets)) {
                let leaves = self.walk([root; WALKS], depth, keys, |walk| walk);
                if self.is_plain {
                    scores.iter_mut().zip(leaves).for_each(|(score, leaf)| *score += f64::from_bits(leaf as u64));
                } else {
                    scores.chunks_exact_mut(self.targets).zip(leaves).for_each(|(scores, leaf)| self.add(leaf, scores));
                }
            }
        }
        for (row, scores) in rest.chunks_exact_mut(self.targets).enumerate() {
            for trees in self.trees.chunks(WALKS) {
                let roots = std::array::from_fn(|walk| trees[walk.min(trees.len() - 1)].0);
                let leaves = self.walk(roots, trees[0].1, &keys[keys.len() - pitch..], |_| row % WALKS);
                leaves[..trees.len()].iter().for_each(|&leaf| self.add(leaf, scores));
            }
        }
        let count = if self.aggregate == Aggregate::Mean { self.trees.len() as f64 } else { 1.0 };
        scores.iter_mut().for_each(|score| *score = if score.is_nan() { 0.0 } else { *score / count });
    }

    /// What the leaves that these steps lead to hold, for the row of `keys` that `row_of` gives each walk. The first `blind`
    /// steps are taken without looking whether all have arrived.
    #[inline(always)]
    fn walk(
        &self,
        mut places: [u32; WALKS],
        mut blind: u32,
        keys: &[[i64; WALKS]],
        row_of: impl Fn(usize) -> usize,
    ) -> [i64; WALKS] {
        let steps = &self.steps[..];
        loop {
            for _ in 0..blind {
                for (walk, place) in places.iter_mut().enumerate() {
                    let step = &steps[*place as usize];
                    *place = step.next + u32::from(keys[step.column as usize][row_of(walk)] > step.limit);
                }
            }
            let (mut columns, mut held) = (LEAF, [0; WALKS]);
            for (held, &place) in held.iter_mut().zip(&places) {
                (*held, columns) = (steps[place as usize].limit, columns | steps[place as usize].column);
            }
            if columns == LEAF {
                return held;
            }
            blind = 2;
        }
    }

    #[inline(always)]
    fn add(&self, leaf: i64, scores: &mut [f64]) {
        if self.is_plain {
            return scores[0] += f64::from_bits(leaf as u64);
        }
        for &(target, weight) in &self.leaves[leaf as usize] {
            scores[target] = match self.aggregate {
                Aggregate::Mean | Aggregate::Sum => scores[target] + weight,
                Aggregate::Min => scores[target].min(weight),
                Aggregate::Max => scores[target].max(weight),
            };
        }
    }
}
