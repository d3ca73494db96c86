//! What one op asks for: the size of its result, its working memory and its arithmetic.

use super::scope::bounds;
use super::{bytes_of, check_room, check_size, elements};
use crate::error::ensure;
use crate::op::{Op, Sweep};
use crate::{Dim, Result, TensorType};

/// A kernel keeps tables of where each element of a window lies, of about this many bytes for each.
const BYTES_PER_TAP: u64 = 256;

/// Holds an op, whose shape rule has passed, to the limits if any are in force.
#[inline]
pub(crate) fn check_op(op: &Op, inputs: &[TensorType], outputs: &[TensorType]) -> Result<()> {
    if bounds().is_enforced { outputs.iter().try_for_each(|output| check(op, inputs, output)) } else { Ok(()) }
}

fn check(op: &Op, inputs: &[TensorType], output: &TensorType) -> Result<()> {
    // Tiling and windows pass through views with two axes for each of their input's.
    if output.shape.len() > bounds().rank.saturating_mul(2).saturating_add(2) {
        return super::check_tensor(output);
    }
    check_size(output)?;
    let last = |ty: &TensorType| elements(&ty.shape[ty.shape.len() - 1..]);
    let factors = match (op, inputs) {
        (Op::MatMul | Op::IntMatMul | Op::BlockMatMul(_) | Op::TableMatMul { .. }, [a, ..]) => {
            [elements(&output.shape), last(a)]
        }
        (Op::Conv(conv) | Op::IntConv(conv), [x, w, ..]) => {
            check_windows(x, conv.axes.iter(), elements(&w.shape[2..]))?;
            [elements(&output.shape), elements(&w.shape[1..])]
        }
        (Op::ConvTranspose(_), [x, w]) => [elements(&x.shape), elements(&w.shape[1..])],
        (Op::ConvWeightsGrad { .. }, [_, grad]) => [elements(&grad.shape), elements(&output.shape[1..])],
        (Op::Pool(pool) | Op::PoolGrad(pool), [x, ..]) => {
            let taps = pool.axes.iter().fold(1u64, |taps, axis| taps.saturating_mul(axis.size as u64));
            check_windows(x, pool.axes.iter().map(|axis| &axis.sweep), taps)?;
            [elements(&output.shape), taps]
        }
        (Op::Attention(_) | Op::AttentionWith(..), [q, k, ..]) => {
            [elements(&q.shape).saturating_add(elements(&output.shape)), elements(&k.shape[2..3])]
        }
        (Op::Resample { .. }, [_, indices, _]) => [elements(&output.shape), last(indices)],
        (Op::Sample, [_, indices, _]) => [elements(&output.shape), elements(&indices.shape[1..2])],
        (Op::Recurrent(_), [projected, weights, ..]) => [elements(&projected.shape), elements(&weights.shape[..1])],
        _ => return Ok(()),
    };
    let (work, most) = (factors[0].saturating_mul(factors[1]), bounds().step_work);
    ensure!(work <= most, Limit, "{} needs {work} multiply-adds, over the limit of {most} for one step", op.name());
    Ok(())
}

/// Padding and windows cost a file a few bytes, yet a kernel may write them out.
fn check_windows<'a>(x: &TensorType, sweeps: impl Iterator<Item = &'a Sweep>, taps: u64) -> Result<()> {
    let pad = |size: &Dim| size.known().unwrap_or(0);
    let mut padded = x.clone();
    for (size, sweep) in padded.shape[2..].iter_mut().zip(sweeps) {
        *size = Dim::from(pad(size)) + pad(&sweep.pad_before) + pad(&sweep.pad_after);
    }
    check_size(&padded).map_err(|error| error.at("with its padding"))?;
    let added = bytes_of(&padded).saturating_sub(bytes_of(x));
    check_room(taps.saturating_mul(BYTES_PER_TAP).max(added))
        .map_err(|error| error.at(format!("a window of {taps} elements")))
}
