//! Running a routine on each matrix of a batch, on the device's threads.

use faer::MatRef;
use tensor_core::internal::{for_each, threads_for};
use tensor_core::prelude::*;
use tensor_core::{Element, Result, limits};

use crate::routine::Routine;
use crate::{orthogonal, triangular};

/// A task has about this many multiply-adds, which take some tens of microseconds.
const TASK_WORK: usize = 1 << 18;
/// What even the smallest matrix costs, in the same unit.
const MIN_WORK: usize = 1 << 10;
/// A routine works in up to so many times the memory of its operands and its result.
const WORKING_COPIES: usize = 4;

/// A type to compute in.
pub(crate) trait Real: Element + bytemuck::Pod + faer::traits::RealField + Into<f64> {
    /// The largest power of 2 whose reciprocal keeps all its precision.
    const MAX_EXPONENT: f64;

    fn of(number: f64) -> Self;
}

impl Real for f32 {
    const MAX_EXPONENT: f64 = 126.0;

    fn of(number: f64) -> Self {
        number as Self
    }
}

impl Real for f64 {
    const MAX_EXPONENT: f64 = 1022.0;

    fn of(number: f64) -> Self {
        number
    }
}

/// Writes the parts of the result for a matrix and a right-hand side, which is empty for a routine that takes none.
type Kernel<T> = fn(Routine, MatRef<T>, MatRef<T>, &mut [T]) -> Result<()>;

/// The output of `routine`, which has `shape`.
pub(crate) fn compute(routine: Routine, inputs: &[Tensor], shape: &[usize]) -> Result<Tensor> {
    let mut output = Tensor::zeros(shape, inputs[0].dtype())?;
    match output.dtype() {
        _ if output.is_empty() => {}
        DType::F32 => fill::<f32>(routine, inputs, &mut output)?,
        _ => fill::<f64>(routine, inputs, &mut output)?,
    }
    Ok(output)
}

/// Matrices that each lie column by column, as faer reads them fastest.
struct Matrices<'a, T> {
    elements: &'a [T],
    rows: usize,
    columns: usize,
}

impl<'a, T: Element> Matrices<'a, T> {
    /// Those whose transposes a contiguous tensor holds.
    fn of(transposed: &'a Tensor) -> Result<Self> {
        let (rows, columns) = (transposed.dim(-1)?.size()?, transposed.dim(-2)?.size()?);
        Ok(Self { elements: transposed.as_slice()?, rows, columns })
    }

    fn size(&self) -> usize {
        self.rows * self.columns
    }

    fn get(&self, index: usize) -> MatRef<'a, T> {
        MatRef::from_column_major_slice(&self.elements[index * self.size()..][..self.size()], self.rows, self.columns)
    }
}

fn fill<T: Real>(routine: Routine, inputs: &[Tensor], output: &mut Tensor) -> Result<()> {
    let kernel: Kernel<T> = if routine.is_orthogonal() { orthogonal::compute } else { triangular::compute };
    let transposed: Vec<Tensor> = inputs.iter().map(|input| input.t()?.contiguous()).collect::<Result<_>>()?;
    let a = Matrices::<T>::of(&transposed[0])?;
    let b = transposed.get(1).map_or(Ok(Matrices { elements: &[], rows: 0, columns: 0 }), Matrices::of)?;
    let (device, len) = (inputs[0].device(), output.dim(-1)?.size()?);
    let (count, elements) = (output.len() / len, a.size() + b.size() + len);

    let work = elements.saturating_mul(a.rows.min(a.columns)).max(MIN_WORK);
    let threads = threads_for(device, count.saturating_mul(work) / 16).min(count);
    limits::check_room((elements as u64).saturating_mul((threads * WORKING_COPIES * size_of::<T>()) as u64))?;
    let per_task = TASK_WORK.div_ceil(work);
    let tasks = output.as_mut_slice::<T>()?.chunks_mut(per_task * len).zip((0..).step_by(per_task));
    let task = |(results, first): (&mut [T], usize)| {
        results.chunks_mut(len).zip(first..).try_for_each(|(result, index)| {
            let outcome = kernel(routine, a.get(index), b.get(index), result);
            outcome.map_err(|error| if count > 1 { error.at(format!("matrix {index} of {count}")) } else { error })
        })
    };
    for_each(device, threads, tasks, task).map(drop)
}
