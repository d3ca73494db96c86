//! ONNX's `SparseTensorProto`.

use tensor_core::prelude::*;
use tensor_core::{Error, Result};
use tensor_onnx::proto::{SparseTensorProto, TensorProto};

use super::checked_shape;
use crate::pattern::count;
use crate::{SparseTensor, ensure};

impl SparseTensor {
    /// From a message whose indices are coordinates or row-major positions. All its axes are sparse.
    pub fn from_onnx(proto: &SparseTensorProto) -> Result<Self> {
        let values = proto.values.as_ref().ok_or_else(|| Error::Format("a sparse tensor has no values".into()))?;
        let (values, shape) = (values.to_tensor()?, checked_shape(&proto.dims)?);
        let indices = proto.indices.as_ref().map(TensorProto::to_tensor);
        let indices = indices.unwrap_or_else(|| Tensor::zeros(&[0, shape.len()], DType::I64))?;
        if indices.rank() != 1 {
            ensure!(values.rank() == 1, Format, "the values must be a vector, but have shape {:?}", values.shape());
            return Self::from_coo(&indices, &values, &shape);
        }
        let len =
            count(&shape).ok_or_else(|| Error::Format(format!("{shape:?} is too large for row-major positions")))?;
        Self::from_coo(&indices.unsqueeze(1)?, &values, &[len])?.reshape(&shape)
    }

    /// The message for this tensor, with coordinates on every axis.
    pub fn to_onnx(&self, name: &str) -> Result<SparseTensorProto> {
        let x = self.all_sparse()?;
        Ok(SparseTensorProto {
            values: Some(TensorProto::from_tensor(name, x.values())?),
            indices: Some(TensorProto::from_tensor("", &x.indices()?)?),
            dims: x.shape().iter().map(|&size| size as i64).collect(),
        })
    }
}
