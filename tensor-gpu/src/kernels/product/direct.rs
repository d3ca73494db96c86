//! Products that tiles would not help: a thread sums each result straight from memory.

use tensor_core::Result;

use super::{Product, Right};
use crate::runtime::{Context, View};
use crate::shader::{Access, Lanes, Launch, template};

/// The most terms that one thread sums.
const MAX_DEPTH: usize = 256;

/// Up to this many multiplications, the launch is all of the cost, and this kernel is the quickest to compile.
const TINY: usize = 1 << 15;

const THREADS: usize = 128;

/// The right operand, if the product is tiny, or is a convolution with no sum over channels, such as a depthwise one.
pub(super) fn suited<'a>(_context: &Context, product: &'a Product) -> Option<&'a View> {
    #[cfg(test)]
    if _context.options.tiling.is_some() {
        return None;
    }
    let (Right::Strided(b), sizes @ [.., depth]) = (&product.b, product.sizes()) else { return None };
    let is_cheap = product.shape.last() == Some(&1) || sizes.into_iter().fold(1, usize::saturating_mul) <= TINY;
    (is_cheap && depth <= MAX_DEPTH && product.prologue.is_none()).then_some(b)
}

pub(super) fn run(context: &Context, product: &Product, b: &View) -> Result<()> {
    let (mut launch, inner) = (Launch::new(context, template!("direct"), &product.shape), &product.roles.inner);
    let results = product.out.order().into_iter().filter(|axis| !inner.contains(axis));
    let last = inner.clone().rfind(|&axis| product.shape[axis] != 1).unwrap_or(inner.start);
    let spaces = &[launch.space("line", inner.start..last), launch.space("tap", [last]), launch.space("all", results)];
    let (all, out) = (&spaces[2..], &product.out);
    let is_level = product.guards.iter().all(|guard| launch.is_level(&guard.strides, all[0]));
    let is_large = launch.len(all[0]) >= 4 * THREADS;
    let lanes = Lanes::four_if(is_level && is_large && launch.access(out, all) == Access::Vector);
    launch.read("a", &product.a, spaces, lanes)?.read("b", b, spaces, lanes)?.guards(&product.guards, spaces);
    for (name, zero) in ["a_zero", "b_zero"].into_iter().zip(product.zeros.iter().flatten()) {
        launch.read(name, zero, all, lanes)?;
    }
    launch.write(out, all, lanes)?.formula("finish", &product.finish, all, lanes)?.alias("T", product.sum_type());
    launch
        .define("LANES", lanes.count())
        .define("QUADS", lanes == Lanes::Four)
        .define("BYTES", product.zeros.is_some());
    let [lines, taps, results] = spaces.map(|space| launch.len(space));
    launch.run(results.div_ceil(THREADS * lanes.count()), THREADS, lines * (taps + 1))
}
