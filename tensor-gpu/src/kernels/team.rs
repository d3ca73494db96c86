//! How the threads of a kernel that works along rows are dealt out; see `team.wgsl`.

use tensor_core::Result;

use crate::runtime::{Context, MAILBOX_GROUPS, View};
use crate::shader::Launch;

/// Below this many rows, a thread for each would leave most of a GPU idle.
const MANY_ROWS: usize = 1024;

/// The most elements that one thread walks alone.
const LONG_ROW: usize = 2048;

/// The most parts of one job. One workgroup joins them, one after another.
const MAX_PARTS: usize = 32;

/// How much of its `len` one workgroup takes, so that some `jobs` fill a large GPU. It is a multiple of `step`.
pub(super) fn share_of(len: usize, jobs: usize, step: usize) -> usize {
    len.div_ceil((MAILBOX_GROUPS / jobs).clamp(1, MAX_PARTS)).next_multiple_of(step)
}

/// The threads that share a row: one, or a whole workgroup.
#[derive(Clone, Copy)]
pub(super) struct Team {
    pub members: usize,
}

impl Team {
    /// For `rows` of `len` elements. Neighbouring threads should read neighbouring elements, so rows that `are_packed`
    /// go to workgroups, and rows that lie across memory to single threads.
    pub fn new(rows: usize, len: usize, are_packed: bool) -> Self {
        let is_shared = len > LONG_ROW || if are_packed { len > 32 } else { rows < MANY_ROWS && len > 128 };
        Self {
            members: if !is_shared {
                1
            } else if len <= 1024 {
                64
            } else {
                256
            },
        }
    }

    /// Whether the closest neighbours in the memory of `x` lie along an axis that `is_along` the rows.
    pub fn is_packed(x: &View, is_along: impl Fn(usize) -> bool) -> bool {
        x.order().into_iter().rfind(|&axis| x.shape[axis] > 1 && x.strides[axis] != 0).is_none_or(is_along)
    }

    /// Runs `jobs`, in each of which the team goes round loops `turns` times in all.
    pub fn run(self, context: &Context, launch: &mut Launch, jobs: usize, turns: usize) -> Result<()> {
        const SINGLES: usize = 64;
        let is_together = self.members > 1;
        launch.define("TOGETHER", is_together).define("SUBGROUPS", is_together && context.abilities.subgroups);
        let turns = turns.div_ceil(self.members) + self.members / 8;
        if is_together {
            launch.run(jobs, self.members, turns)
        } else {
            launch.run(jobs.div_ceil(SINGLES), SINGLES, turns)
        }
    }
}
