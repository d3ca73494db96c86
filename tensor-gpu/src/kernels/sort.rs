//! Sorting, and choosing the largest or the smallest.

use tensor_core::op::TopK;
use tensor_core::{DType, Result};

use super::index::gather;
use super::map::copy;
use super::scan::{compare, lanes_of};
use crate::runtime::{Context, View};
use crate::shader::{Lanes, Launch, Space, Template, template};

const THREADS: usize = 256;

/// The turns of a binary search, at most.
const SEARCH_TURNS: usize = 32;

/// The rows of `x` along `axis`, in one order.
struct Sort<'a> {
    context: &'a Context,
    x: &'a View,
    axis: usize,
    descending: bool,
}

impl<'a> Sort<'a> {
    /// The most elements that fit, with their indices, in WebGPU's least workgroup memory.
    fn chunk(&self) -> usize {
        if self.x.dtype.size() <= 4 { 2048 } else { 1024 }
    }

    /// Room for `len` indices of each row.
    fn scratch(&self, len: usize) -> Result<View> {
        let mut shape = self.x.shape.clone();
        shape[self.axis] = len;
        View::scratch(self.context, DType::I64, &shape, Some(&self.x.order()))
    }

    fn launch(
        &self,
        template: &'static Template,
        picked: Option<&View>,
        out: &View,
    ) -> Result<(Launch<'a>, [Space; 2])> {
        let (mut launch, spaces) = lanes_of(self.context, template, self.axis, self.x, out)?;
        if let Some(picked) = picked {
            launch.read("picked", picked, &spaces, Lanes::One)?.define("PICKED", true);
        }
        compare(&mut launch, self.x.dtype).define("DESCENDING", self.descending);
        Ok((launch, spaces))
    }

    /// Sorts each chunk of the `picked` elements, or of all, and writes the indices of its first `kept`, and their `values`.
    fn rank(&self, picked: Option<&View>, kept: usize, out: &View, values: Option<&View>) -> Result<()> {
        let (mut launch, spaces) = self.launch(template!("rank", "order"), picked, out)?;
        if let Some(values) = values {
            launch.write_as("best", values, &spaces, Lanes::One)?.define("VALUES", true);
        }
        let (len, chunk) = (picked.unwrap_or(self.x).shape[self.axis], self.chunk());
        let span = len.next_power_of_two().min(chunk);
        let (runs, levels) = (launch.len(spaces[0]) * len.div_ceil(span), span.ilog2() as usize);
        launch.define("CHUNK", chunk).parameter("len", len).parameter("span", span).parameter("kept", kept);
        launch.run(runs.div_ceil(chunk / span), THREADS, (levels * (levels + 1) / 4 + 2) * chunk / THREADS)
    }

    /// Sorts chunks, and merges them in pairs until one is left.
    fn all(&self, out: &View) -> Result<()> {
        let len = self.x.shape[self.axis];
        let merges = len.div_ceil(self.chunk()).next_power_of_two().ilog2() as usize;
        let buffers = [out.clone(), self.scratch(len)?];
        self.rank(None, self.chunk(), &buffers[merges % 2], None)?;
        for pass in 0..merges {
            let source = (merges - pass) % 2;
            let (mut launch, _) =
                self.launch(template!("merge", "order"), Some(&buffers[source]), &buffers[1 - source])?;
            launch.parameter("span", self.chunk() << pass).run(
                self.x.len().div_ceil(THREADS),
                THREADS,
                SEARCH_TURNS,
            )?;
        }
        Ok(())
    }
}

pub(super) fn argsort(context: &Context, axis: usize, descending: bool, x: &View, out: &View) -> Result<()> {
    Sort { context, x, axis, descending }.all(out)
}

/// A tournament: the best of each chunk go on to the next round, until one chunk holds all that are left.
pub(super) fn top_k(context: &Context, top: &TopK, x: &View, [values, indices]: [&View; 2]) -> Result<()> {
    let (sort, axis) = (Sort { context, x, axis: top.axis, descending: top.largest }, top.axis);
    let (count, chunk, mut len) = (indices.shape[axis], sort.chunk(), x.shape[axis]);
    // A round should at least halve them.
    if len > chunk && count > chunk / 2 {
        let sorted = sort.scratch(len)?;
        sort.all(&sorted)?;
        copy(context, &sorted.narrow(axis, 0, count), indices)?;
        return gather(context, axis, x, indices, values);
    }
    let mut picked = None;
    while len > chunk {
        len = len / chunk * count + count.min(len % chunk);
        let winners = sort.scratch(len)?;
        sort.rank(picked.as_ref(), count, &winners, None)?;
        picked = Some(winners);
    }
    sort.rank(picked.as_ref(), count, indices, Some(values))
}
