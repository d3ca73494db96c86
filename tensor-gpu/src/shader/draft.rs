//! A launch whose operands are all bound, and cutting it into dispatches that a driver will let finish.

use std::ops::Range;

use smallvec::SmallVec;
use tensor_core::Result;

use super::recipe::{Item, Recipe, Slot};
use super::template::Template;
use crate::adapter::Abilities;
use crate::runtime::{Binding, Context, Dispatch, MAX_PARAMETER_BYTES};

/// The parameters that every shader starts with, as in `entry.wgsl` and `float.wgsl`.
const COMMON: [&str; 4] = ["first", "groups", "grid", "infinity"];

pub(super) struct Draft {
    pub recipe: Recipe,
    pub words: SmallVec<[u32; 64]>,
    pub bindings: SmallVec<[Binding; 8]>,
    pub ticket: Option<usize>,
}

/// The work of one workgroup of `threads`, each of which goes round its loops `turns` times.
pub(super) fn work(threads: usize, turns: usize) -> u64 {
    (threads as u64).saturating_mul((turns as u64).saturating_add(1))
}

/// The most workgroups that one dispatch may have, if each is so much `work`.
pub(super) fn most_groups(abilities: &Abilities, work: u64) -> usize {
    let side = u64::from(abilities.limits.max_compute_workgroups_per_dimension);
    abilities.budget.div_ceil(work).min(side * side).min(i32::MAX as u64) as usize
}

impl Draft {
    pub fn new(template: &'static Template) -> Self {
        let mut items = Vec::with_capacity(32);
        items.extend((0..).zip(COMMON).map(|(slot, name)| Item::Parameter(name, slot)));
        let words = SmallVec::from_slice(&[0; COMMON.len()]);
        Self { recipe: Recipe { template, items, words: 0 }, words, bindings: SmallVec::new(), ticket: None }
    }

    pub fn word(&mut self, value: usize) -> Slot {
        self.words.push(value as u32);
        (self.words.len() - 1) as Slot
    }

    /// Whether a dispatch can take so many more bindings and words of parameters.
    pub fn has_room(&self, abilities: &Abilities, bindings: usize, words: usize) -> bool {
        self.bindings.len() + bindings <= abilities.bindings() && 4 * (self.words.len() + words) <= MAX_PARAMETER_BYTES
    }

    /// The dispatch of some of the workgroups, each of which is so much `work`.
    pub fn dispatch(&mut self, context: &Context, groups: Range<usize>, work: u64) -> Result<Dispatch> {
        let rows = groups.len().div_ceil(context.abilities.limits.max_compute_workgroups_per_dimension as usize).max(1);
        let grid = [groups.len().div_ceil(rows) as u32, rows as u32, 1];
        self.words[..COMMON.len()].copy_from_slice(&[
            groups.start as u32,
            groups.end as u32,
            grid[0],
            f32::INFINITY.to_bits(),
        ]);
        self.recipe.words = self.words.len();
        Ok(Dispatch {
            pipeline: context.pipeline(&self.recipe)?,
            bindings: self.bindings.clone(),
            parameters: self.words.clone(),
            ticket: self.ticket,
            work: work.saturating_mul(groups.len() as u64),
            grid,
        })
    }
}
