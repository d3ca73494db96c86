//! Decision trees with every test as one or more *forks* of one form, `column <= threshold`, where a *column* is a feature
//! or its negation.

use rustc_hash::FxHashMap;

use super::forest::{Place, Test};
use crate::Result;
use crate::error::{bail, ensure};

#[derive(Clone, Copy)]
pub(super) struct Fork {
    pub threshold: f64,
    pub column: u32,
    /// The next fork if the test fails, as it does for NaN, and if it passes. A leaf leads to itself.
    pub next: [u32; 2],
}

pub(super) struct Forks {
    /// The first ones stand for the forest's places, in order.
    pub forks: Vec<Fork>,
    /// The number of each column, by its feature and whether it is negated.
    pub columns: FxHashMap<(usize, bool), u32>,
}

impl Forks {
    /// The places' indices must have been checked.
    pub fn new(places: &[Place]) -> Result<Self> {
        let leaf = |at: usize| Fork { threshold: 0.0, column: 0, next: [at as u32; 2] };
        let mut this = Self { forks: (0..places.len()).map(leaf).collect(), columns: FxHashMap::default() };
        for (at, place) in places.iter().enumerate() {
            let &Place::Split { feature, ref test, threshold, missing_passes, next } = place else { continue };
            ensure!(!next.contains(&at), Argument, "a tree has a cycle");
            this.forks[at] = this.split(feature, test, threshold, missing_passes, next.map(|at| at as u32));
        }
        ensure!(this.forks.len() < 1 << 30, Limit, "the trees have over 2^30 nodes");
        Ok(this)
    }

    /// A fork for `x <= threshold`, or for `-x <= -threshold` if it is `negated`.
    fn fork(&mut self, feature: usize, negated: bool, threshold: f64, next: [u32; 2]) -> Fork {
        let count = self.columns.len() as u32;
        let column = *self.columns.entry((feature, negated)).or_insert(count);
        Fork { threshold: if negated { -threshold } else { threshold }, column, next }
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

/// The fewest steps from each fork to a leaf. Fails if some walk would never end.
pub(super) fn least_depths(forks: &[Fork]) -> Result<Vec<u32>> {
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
