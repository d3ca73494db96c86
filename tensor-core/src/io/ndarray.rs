//! Conversions to and from `ndarray`'s arrays.

use ndarray::{Array, ArrayView, Dimension};

use crate::{Element, Error, Result, Tensor};

/// Takes over the array's memory if it is in row-major order with no gaps, and copies it otherwise.
impl<T: Element, D: Dimension> TryFrom<Array<T, D>> for Tensor {
    type Error = Error;

    fn try_from(array: Array<T, D>) -> Result<Self> {
        if !array.is_standard_layout() {
            return array.view().try_into();
        }
        let (shape, len) = (array.shape().to_vec(), array.len());
        let (mut elements, offset) = array.into_raw_vec_and_offset();
        elements.drain(..offset.unwrap_or(0));
        elements.truncate(len);
        Self::from_vec(elements, &shape)
    }
}

impl<T: Element, D: Dimension> TryFrom<ArrayView<'_, T, D>> for Tensor {
    type Error = Error;

    fn try_from(view: ArrayView<'_, T, D>) -> Result<Self> {
        Self::from_vec(view.iter().copied().collect(), view.shape())
    }
}

/// Copies the elements. `T` must be the element type, and `D` must fit the rank.
impl<T: Element, D: Dimension> TryFrom<&Tensor> for Array<T, D> {
    type Error = Error;

    fn try_from(tensor: &Tensor) -> Result<Self> {
        let array = Array::from_shape_vec(tensor.shape(), tensor.to_vec()?).and_then(Array::into_dimensionality);
        array.map_err(|cause| misfit(tensor, cause))
    }
}

/// Borrows the elements of a [`contiguous`](Tensor::contiguous) tensor in host memory.
impl<'a, T: Element, D: Dimension> TryFrom<&'a Tensor> for ArrayView<'a, T, D> {
    type Error = Error;

    fn try_from(tensor: &'a Tensor) -> Result<Self> {
        let view = ArrayView::from_shape(tensor.shape(), tensor.as_slice()?).and_then(ArrayView::into_dimensionality);
        view.map_err(|cause| misfit(tensor, cause))
    }
}

fn misfit(tensor: &Tensor, cause: ndarray::ShapeError) -> Error {
    Error::Shape(format!("the shape {:?} does not fit the array's type: {cause}", tensor.shape()))
}
