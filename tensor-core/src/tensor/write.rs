//! Writing into an existing tensor. Once its memory is its own, none of these calls allocates.

use std::sync::Arc;

use bytemuck::Pod;
use smallvec::smallvec;

use crate::backend::dispatch;
use crate::backend::memory::Memory;
use crate::error::ensure;
use crate::op::{Binary, Instr, Op, Program, Unary};
use crate::ops::checks::check_arithmetic;
use crate::ops::subscript::{Write, fitted_value, is_basic};
use crate::ops::{Arg, Argument, Axis, Indexing, Inputs, Subscript, Views};
use crate::{DType, Element, Layout, Result, Tensor};

/// A borrowed part of a tensor, to write to.
///
/// ```
/// use tensor_core::prelude::*;
///
/// let mut x = Tensor::zeros(&[2, 3], DType::I32)?;
/// x.view_mut()?.narrow(1, 1, 2)?.assign(Tensor::vector([7, 8]))?;
/// x.view_mut()?.select(0, -1)?.add_assign(1)?;
/// assert_eq!(x.to_vec::<i32>()?, [0, 7, 8, 1, 8, 9]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Debug)]
pub struct TensorMut<'a> {
    whole: &'a mut Tensor,
    layout: Layout,
}

impl TensorMut<'_> {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// `len` elements of an axis, from `start`.
    pub fn narrow(self, axis: impl Axis, start: usize, len: usize) -> Result<Self> {
        self.viewed(|x| x.narrow(axis, start, len))
    }

    /// Python's `start:end:step` along an axis.
    pub fn slice(self, axis: impl Axis, start: i64, end: i64, step: i64) -> Result<Self> {
        self.viewed(|x| x.slice(axis, start, end, step))
    }

    /// One index of an axis, which is dropped.
    pub fn select(self, axis: impl Axis, index: i64) -> Result<Self> {
        self.viewed(|x| x.select(axis, index))
    }

    /// The view with two axes swapped.
    pub fn transpose(self, a: impl Axis, b: impl Axis) -> Result<Self> {
        self.viewed(|x| x.transpose(a, b))
    }

    fn viewed(mut self, view: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Self> {
        self.layout = view(&self.whole.with_layout(self.layout.clone()))?.layout;
        Ok(self)
    }

    /// Sets each element to the result of `program`, in which [`Instr::Previous`] is its old value.
    /// The inputs broadcast to this view.
    pub fn map_assign(&mut self, program: Program, inputs: &[&Tensor]) -> Result<()> {
        dispatch::map_into(&Op::Map(program), inputs, self.whole, &mut self.layout)
    }

    fn dtype(&self) -> DType {
        self.whole.dtype
    }
}

/// The in-place forms that tensors and their mutable views share.
macro_rules! assignments {
    ($($(#[$doc:meta])* $name:ident $op:ident;)*) => {
        /// Sets the elements to a scalar, or to a tensor that broadcasts to them.
        pub fn assign(&mut self, value: impl Arg<Tensor>) -> Result<()> {
            self.combine(None, value.argument()?)
        }

        /// Replaces each element by `op` of it and `other`, with the rules of [`Binary`] for integers.
        pub fn binary_assign(&mut self, op: Binary, other: impl Arg<Tensor>) -> Result<()> {
            self.combine(Some(op), other.argument()?)
        }

        /// Replaces each element by `op` of it.
        pub fn unary_assign(&mut self, op: Unary) -> Result<()> {
            self.map_assign([Instr::Previous(self.dtype()), Instr::Unary(op, 0)].into_iter().collect(), &[])
        }

        $(
            $(#[$doc])*
            pub fn $name(&mut self, other: impl Arg<Tensor>) -> Result<()> {
                let other = other.argument()?;
                check_arithmetic(Binary::$op, self.dtype(), &other)?;
                self.combine(Some(Binary::$op), other)
            }
        )*

        fn combine(&mut self, op: Option<Binary>, other: Argument<Tensor>) -> Result<()> {
            let (mut program, mut inputs): (_, Inputs<Tensor>) = (Program::default(), smallvec![]);
            let operand = program.push(other.instr(self.dtype(), &mut inputs)?);
            if let Some(op) = op {
                let previous = program.push(Instr::Previous(self.dtype()));
                program.push(Instr::Binary(op, previous, operand));
            }
            self.map_assign(program, &inputs)
        }
    };
}

macro_rules! with_assignments {
    ($($owner:ty),*) => {$(
        impl $owner {
            assignments! {
                /// Adds `other` in place.
                add_assign Add;
                /// Subtracts `other` in place.
                sub_assign Sub;
                /// Multiplies by `other` in place.
                mul_assign Mul;
                /// Divides floats by `other` in place.
                div_assign Div;
            }
        }
    )*};
}
with_assignments!(Tensor, TensorMut<'_>);

impl Tensor {
    /// A view of the whole tensor to narrow down and write to. The memory is copied first if it is shared.
    ///
    /// Like every write, it is an error on the result of a view method such as `narrow` while the tensor that it came
    /// from exists, since that tensor would not change. A `clone` of the view is a value of its own, and can be written.
    #[inline]
    pub fn view_mut(&mut self) -> Result<TensorMut<'_>> {
        self.check_write_is_seen()?;
        ensure!(self.dtype != DType::String, DType, "a string tensor cannot be written in place");
        if !self.is_exclusive() {
            *self = dispatch::eager_single(&Op::Map(Program::copy()), &[self])?;
        }
        Ok(TensorMut { layout: self.layout.clone(), whole: self })
    }

    /// The part that a key of [`idx!`](crate::idx) with no tensor in it picks, to write to, as in
    /// `x.at_mut(idx![0])?.add_assign(1)`.
    pub fn at_mut(&mut self, key: impl AsRef<[Subscript<Self>]>) -> Result<TensorMut<'_>> {
        ensure!(is_basic(key.as_ref()), Argument, "a key with a tensor in it gives no view: write with `assign_at`");
        self.view_mut()?.viewed(|x| x.at(key))
    }

    /// NumPy's `x[key] = value`, for a key that [`idx!`](crate::idx) writes. Of repeated indices the last wins.
    pub fn assign_at(&mut self, key: impl AsRef<[Subscript<Self>]>, value: impl Arg<Self>) -> Result<()> {
        self.assign_through(key.as_ref(), value.argument()?)
    }

    fn assign_through(&mut self, key: &[Subscript<Self>], value: Argument<Self>) -> Result<()> {
        self.check_write_is_seen()?;
        if is_basic(key) {
            let value = fitted_value(self, value)?;
            return self.at_mut(key)?.assign(value);
        }
        match Write::new(self, key, value)? {
            Write::Fill { mask, value } => {
                let program = [Instr::Input(0), Instr::Input(1), Instr::Previous(self.dtype), Instr::Select(0, 1, 2)];
                self.map_assign(program.into_iter().collect(), &[&mask, &value])
            }
            Write::Scatter { positions, values } => {
                // The tensor itself becomes a vector meanwhile, since a second view of its memory would force a copy.
                let shape = self.layout.shape.clone();
                *self = self.reshape([self.len()])?.clone();
                let outcome = self.index_assign(0, &positions, &values);
                *self = self.reshape(shape)?.clone();
                outcome
            }
        }
    }

    /// Refuses a write that was meant for the tensor that this is a view of, and would go to a copy.
    #[inline]
    pub(crate) fn check_write_is_seen(&mut self) -> Result<()> {
        ensure!(
            !*self.is_new_view.get_mut() || Arc::strong_count(&self.buffer) == 1,
            Argument,
            "a write to this view would not change the tensor that it came from: write through \
             `x.view_mut()?.narrow(..)` and the like, or to a `clone()` of the view for a value of its own"
        );
        Ok(())
    }

    /// See [`TensorMut::map_assign`].
    #[inline]
    pub fn map_assign(&mut self, program: Program, inputs: &[&Tensor]) -> Result<()> {
        self.view_mut()?.map_assign(program, inputs)
    }

    /// Sets the element at `index`. A flipped tensor counts as a value of its own here, as it is in PyTorch.
    pub fn set<T: Element>(&mut self, index: &[usize], value: T) -> Result<()> {
        self.expect::<T>()?;
        *self.is_new_view.get_mut() &= self.layout.strides().iter().all(|&stride| stride >= 0);
        let mut view = self.view_mut()?;
        view.layout = Layout { offset: view.layout.position(index)?, ..Layout::contiguous(&[]) };
        view.combine(None, Argument::Scalar(value.into()))
    }

    /// Replaces slice `indices[i]` along an axis by slice `i` of `updates`. No other element is touched, unless the
    /// memory is shared or not row-major, and so has to be copied first. After an error, some may have been replaced.
    pub fn index_assign(&mut self, axis: impl Axis, indices: &Self, updates: &Self) -> Result<()> {
        self.check_write_is_seen()?;
        let axis = axis.resolve(self.rank())?;
        let (op, indices) = (Op::Scatter { axis, combine: None }, indices.along(axis, self.rank())?);
        dispatch::scatter_into(&op, self, [&indices, updates])
    }

    /// The elements in row-major order, to write. They are copied first if they are shared or out of order.
    pub fn as_mut_slice<T: Element + Pod>(&mut self) -> Result<&mut [T]> {
        self.expect::<T>()?;
        self.check_write_is_seen()?;
        if !self.layout.is_contiguous() || !self.is_exclusive() {
            *self = dispatch::copy(self, &mut Memory::new(&self.device))?;
        }
        self.raw_mut().map(|(elements, layout)| &mut elements[layout.extent()])
    }

    /// Runs `op` with `out` as its output, which must have the result's type and shape.
    pub fn apply_into(op: &Op, inputs: &[&Self], out: &mut Self) -> Result<()> {
        out.check_write_is_seen()?;
        dispatch::eager_into(op, inputs, out)
    }

    /// Writes `op` of this tensor and `other` to `out`.
    pub fn binary_into(&self, op: Binary, other: impl Arg<Self>, out: &mut Self) -> Result<()> {
        let other = other.argument()?;
        let mut inputs: Inputs<Self> = smallvec![self];
        let program = [Instr::Input(0), other.instr(self.dtype, &mut inputs)?, Instr::Binary(op, 0, 1)];
        Self::apply_into(&Op::Map(program.into_iter().collect()), &inputs, out)
    }

    /// Writes the product of this tensor and `other`, both of rank 2 or more, to `out`.
    pub fn matmul_into(&self, other: &Self, out: &mut Self) -> Result<()> {
        Self::apply_into(&Op::MatMul, &[self, other], out)
    }
}
