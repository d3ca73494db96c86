//! Rewrites that take the same steps in an order that leaves less work.

use rustc_hash::FxHashMap;

use crate::key::Key;
use crate::op::{Conv, Op, Pool, PoolKind, Sweep};
use crate::prelude::*;
use crate::{Graph, Result, Uses};

pub(crate) fn run(graph: &Graph) -> Result<Graph> {
    // Each concatenation so far, by its axis and its parts.
    let mut joined = FxHashMap::<(usize, Vec<Key>), Expr>::default();
    graph.rewrite(|expr, uses| match expr.op() {
        _ if expr.is_constant() => Ok(None),
        Op::Pool(pool) => pool_first(pool, &expr.inputs()[0], uses).transpose(),
        // A list that grows by a part at a time, as in a dense block, is the last list and that part. Each list then
        // lies at the start of the next, and nothing is copied.
        &Op::Concat { axis } => {
            let (parts, keys) = (expr.inputs(), Vec::from_iter(expr.inputs().iter().map(Expr::key)));
            let earlier = joined.get(&(axis, keys[..keys.len() - 1].to_vec()));
            let nested = earlier.map(|earlier| Expr::concat(&[earlier, &parts[parts.len() - 1]], axis)).transpose()?;
            joined.insert((axis, keys), nested.clone().unwrap_or_else(|| expr.clone()));
            Ok(nested)
        }
        _ => Ok(None),
    })
}

/// Takes a mean before the pointwise convolution that gives `x`, which then has fewer pixels to work on.
fn pool_first(pool: &Pool, x: &Expr, uses: &Uses) -> Option<Result<Expr>> {
    let (Op::Conv(conv @ Conv { axes, .. }), [images, weights]) = (x.op(), x.inputs()) else { return None };
    let is_pointwise =
        weights.shape()[2..].iter().all(|size| *size == 1) && axes.iter().all(|axis| *axis == Sweep::new(1, 0));
    let shrinks = pool.axes.iter().any(|axis| axis.sweep.stride > 1);
    // A narrow type would round the means, which the convolution may magnify.
    let is_wide = x.element_type().is_ok_and(|dtype| dtype == dtype.accumulator());
    let commutes = matches!(pool.kind, PoolKind::Mean { .. }) && is_pointwise && is_wide;
    (commutes && shrinks && uses.is_single(x))
        .then(|| Expr::apply(Op::Conv(conv.clone()), &[&images.pool(pool)?, weights]))
}
