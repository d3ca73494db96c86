//! Sparse stored tensors, which become dense when loaded.

use tensor_core::Constant;
use tensor_core::internal::ConstantExt;
use tensor_core::prelude::*;

use super::tensor::shape_of;
use super::{Weights, zero};
use crate::Result;
use crate::error::{bail, ensure};
use crate::proto::SparseTensorProto;

/// Row-major positions, from indices that are positions already or are rows of coordinates.
fn positions(indices: &Tensor, shape: &[usize], count: usize) -> Result<Vec<i64>> {
    let sizes = match *indices.shape() {
        [_] => &[count],
        [_, rank] if rank == shape.len() && rank > 0 => shape,
        _ => bail!(Format, "sparse indices of shape {:?} do not fit the shape {shape:?}", indices.shape()),
    };
    let position = |index: &[i64]| {
        let is_inside = index.iter().zip(sizes).all(|(&at, &size)| (0..size as i64).contains(&at));
        ensure!(is_inside, Format, "the sparse index {index:?} lies outside the shape {shape:?}");
        Ok(index.iter().zip(sizes).fold(0, |position, (&at, &size)| position * size as i64 + at))
    };
    indices.cast(DType::I64)?.to_vec::<i64>()?.chunks(sizes.len()).map(position).collect()
}

impl Weights {
    pub fn sparse_constant(&mut self, proto: &SparseTensorProto) -> Result<Constant> {
        let Some(values) = &proto.values else { bail!(Format, "a sparse tensor has no values") };
        let (values, (shape, count)) = (self.constant(values)?, shape_of(&proto.dims)?);
        let positions = match &proto.indices {
            Some(indices) => positions(&self.constant(indices)?.load()?, &shape, count)?,
            None => Vec::new(),
        };
        let (ty, indexed) = (values.ty().clone(), positions.len());
        ensure!(ty.shape[..] == [indexed as i64], Format, "a sparse tensor has {indexed} indices for the values {ty}");
        tensor_core::limits::check_tensor(&tensor_core::TensorType::new(ty.dtype, &shape))?;
        let positions = Tensor::vector(positions);
        Ok(Constant::from_loader(ty.dtype, &shape.clone(), None, move || {
            zero(ty.dtype)?.broadcast_to([count])?.scatter(0, &positions, &values.load()?)?.reshape(&shape)
        }))
    }
}
