//! Laying out a kernel's outputs, and holding the kernel to them.

use smallvec::SmallVec;

use super::{check, copy};
use crate::backend::Kernel;
use crate::backend::memory::Memory;
use crate::error::ensure;
use crate::op::{Axes, Op};
use crate::ops::Outputs;
use crate::tensor::layout::Shape;
use crate::{DType, Layout, Result, Tensor};

/// An output that has no memory yet.
pub(crate) struct Outline {
    pub dtype: DType,
    /// Dense in `order`.
    pub layout: Layout,
    /// The axes, outermost first, unless they are row-major.
    pub order: Option<Axes>,
}

impl Outline {
    #[inline]
    pub fn new(dtype: DType, shape: &[usize], order: Option<Axes>) -> Self {
        Self { dtype, layout: Layout::dense(shape, order.as_deref()), order }
    }

    /// A checked output of `op`, as `kernel` lays it out.
    #[inline]
    pub(super) fn of(
        op: &Op,
        kernel: &dyn Kernel,
        inputs: &[&Tensor],
        (dtype, shape): &(DType, Shape),
    ) -> Result<Self> {
        let order = match kernel.order(op, inputs, shape) {
            Some(order) => {
                let is_permutation = order.len() == shape.len() && (0..shape.len()).all(|axis| order.contains(&axis));
                ensure!(
                    is_permutation,
                    Device,
                    "the kernel of {} orders the axes of {shape:?} as {order:?}",
                    op.name()
                );
                Some(order)
            }
            None if matches!(op, Op::Map(_)) => inherited_order(inputs, shape),
            None => None,
        };
        Ok(Self::new(*dtype, shape, order))
    }
}

/// Checks `op` against its inputs, and lays out its outputs as `kernel` likes.
pub(crate) fn outlines(op: &Op, kernel: &dyn Kernel, inputs: &[&Tensor]) -> Result<Outputs<Outline>> {
    check(op, inputs)?.iter().map(|output| Outline::of(op, kernel, inputs, output)).collect()
}

/// The order of the first input that fills `shape`, so that a map keeps, say, channels-last.
#[inline]
fn inherited_order(inputs: &[&Tensor], shape: &[usize]) -> Option<Axes> {
    let is_whole = |input: &&&Tensor| {
        input.shape().iter().eq(shape)
            && input.layout.strides.iter().zip(shape).all(|(&stride, &size)| stride != 0 || size == 1)
    };
    inputs.iter().find(is_whole).filter(|input| !input.layout.is_contiguous()).map(|input| input.layout.order())
}

/// The axes of a shape of `rank` axes, with `axis` moved to the end.
pub(crate) fn innermost(axis: usize, rank: usize) -> Axes {
    (0..rank).filter(|&other| other != axis).chain([axis]).collect()
}

/// Runs a kernel on checked operands, unless there is nothing to compute.
///
/// Other kernels' unsafe code relies on each value having the type and the shape that its op's rule gives. So a kernel
/// that has put another tensor in the place of an output is an error.
#[inline]
pub(crate) fn run(kernel: &dyn Kernel, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
    if outputs.iter().all(Tensor::is_empty) {
        return Ok(());
    }
    let identity = |output: &Tensor| (std::sync::Arc::as_ptr(&output.buffer), output.dtype);
    let mut before = SmallVec::<[_; 1]>::new();
    outputs.iter().for_each(|output| before.push((identity(output), output.layout.clone())));
    kernel.run(op, inputs, outputs)?;
    let is_intact =
        outputs.iter().zip(&before).all(|(output, was)| identity(output) == was.0 && output.layout == was.1);
    ensure!(is_intact, Device, "the kernel of {} replaced its output", op.name());
    Ok(())
}

/// Scatters into `data` itself if nothing else sees it, and else into a copy. The op has been checked.
pub(crate) fn scatter(
    op: &Op,
    kernel: &dyn Kernel,
    data: &mut Tensor,
    [indices, updates]: [&Tensor; 2],
    memory: &mut Memory,
) -> Result<()> {
    if updates.is_empty() {
        return Ok(());
    }
    ensure!(!data.is_empty(), Index, "cannot scatter into the empty shape {:?}", data.shape());
    // A cache has room to grow between its rows.
    let is_writable = data.layout == Layout::contiguous(data.shape())
        || data.buffer.is_extension
            && data.layout.is_injective()
            && kernel.writes(op, &[data, indices, updates], &data.layout);
    if !(data.is_exclusive() && is_writable) {
        *data = copy(data, memory)?;
    }
    let placeholder = updates.with_layout(Layout::contiguous(&[]).broadcast(data.shape()));
    run(kernel, op, &[&placeholder, indices, updates], std::slice::from_mut(data))
}
