//! The plain scalar backend: slow, short, and the reference for every other.

mod index;
mod map;
mod matmul;
mod reduce;
mod strings;

use std::sync::{Arc, LazyLock};

pub(crate) use strings::with_strings;

use crate::backend::{Backend, Kernel, Operand};
use crate::composite::host_op;
use crate::error::bail;
use crate::op::Op;
use crate::{DType, Layout, Result, Scalar, Tensor};

/// The backend of [`Device::host`](crate::Device::host). It has the five primitives, running sums and sorting,
/// for every element type, and reaches all other ops through their decompositions.
#[derive(Clone, Copy, Debug)]
pub struct Host;

impl Backend for Host {
    fn name(&self) -> &str {
        "host"
    }

    fn kernel(&self, op: &Op, _: &[Operand]) -> Result<Option<Arc<dyn Kernel>>> {
        static KERNEL: LazyLock<Arc<dyn Kernel>> = LazyLock::new(|| Arc::new(HostKernel));
        Ok(matches!(op, host_op!()).then(|| KERNEL.clone()))
    }
}

pub(crate) struct HostKernel;

impl Kernel for HostKernel {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let dtype = outputs[0].dtype();
        let (bytes, layout) = outputs[0].raw_mut::<u8>()?;
        let out = &mut CellsMut { bytes, dtype, layout };
        match (op, inputs) {
            (Op::Map(program), _) => map::map(program, inputs, out),
            (Op::Reduce { op, axes }, [x]) => reduce::reduce(*op, axes, x, out),
            (Op::MatMul, [a, b]) => matmul::matmul(a, b, out),
            (Op::Gather { axis }, [data, indices]) => index::gather(*axis, data, indices, out),
            (Op::Scatter { axis, combine }, [_, indices, updates]) => {
                index::scatter(*axis, *combine, indices, updates, out)
            }
            (Op::CumSum { axis }, [x]) => reduce::cumsum(*axis, x, out),
            (Op::ArgSort { axis, descending }, [x]) => reduce::argsort(*axis, *descending, x, out),
            _ => bail!(Unsupported, "the host has no kernel for {}", op.name()),
        }
    }
}

/// The bits of one element of any type.
type Bits = u128;

/// A buffer, read one element at a time.
#[derive(Clone, Copy)]
pub(crate) struct Cells<'a> {
    bytes: &'a [u8],
    dtype: DType,
}

impl<'a> Cells<'a> {
    pub fn of(tensor: &'a Tensor) -> Result<Self> {
        Ok(Self { bytes: tensor.raw()?, dtype: tensor.dtype() })
    }

    fn bits(&self, position: usize) -> Bits {
        let size = self.dtype.size();
        let mut cell = [0; size_of::<Bits>()];
        cell[..size].copy_from_slice(&self.bytes[position * size..][..size]);
        Bits::from_le_bytes(cell)
    }

    pub fn scalar(&self, position: usize) -> Scalar {
        Scalar::from_bits(self.dtype, self.bits(position) as u64)
    }
}

/// An output, written one element at a time.
struct CellsMut<'a> {
    bytes: &'a mut [u8],
    dtype: DType,
    layout: &'a Layout,
}

impl CellsMut<'_> {
    fn read(&self) -> Cells<'_> {
        Cells { bytes: self.bytes, dtype: self.dtype }
    }

    fn set_bits(&mut self, position: usize, bits: Bits) {
        let size = self.dtype.size();
        self.bytes[position * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }

    fn set(&mut self, position: usize, value: Scalar) {
        self.set_bits(position, value.to_bits(self.dtype).into());
    }
}

/// `layout` at index 0 of `axes`: the start of each lane that runs along them.
fn lane_starts(layout: &Layout, axes: &[usize]) -> Layout {
    let mut starts = layout.clone();
    axes.iter().for_each(|&axis| starts.shape[axis] = 1);
    starts
}

/// The position `index` steps along `axis` from `start`.
fn step(layout: &Layout, axis: usize, start: usize, index: usize) -> usize {
    start.wrapping_add_signed(index as isize * layout.strides()[axis])
}
