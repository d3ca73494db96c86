//! Stored tensors and declared types.

use super::{Checker, require};
use crate::data::{dtype_of, external_location};
use crate::proto::type_proto::Value as TypeKind;
use crate::proto::{SparseTensorProto, TensorProto, TypeProto, ValueInfoProto};
use crate::toolkit::schema::ir_version_of_type;

impl Checker<'_> {
    fn element_type(&mut self, code: i32, name: &str, place: &str) {
        let version = self.ir_version;
        match dtype_of(code.into()) {
            Ok(dtype) => {
                let needed = ir_version_of_type(dtype);
                require!(
                    self,
                    place,
                    !(1..needed).contains(&version),
                    "{name:?} is {dtype}, which needs IR version {needed}, not {version}"
                );
            }
            Err(error) => require!(self, place, code == 0, "{name:?}: {error}"),
        }
    }

    /// The inputs and outputs of the main graph must be `complete`.
    pub(super) fn declaration(&mut self, value: &ValueInfoProto, complete: bool, place: &str) {
        self.declared_type(value.r#type.as_ref(), value.name(), complete, place);
    }

    fn declared_type(&mut self, ty: Option<&TypeProto>, name: &str, complete: bool, place: &str) {
        let tensor = |code: i32, has_shape: bool| match (code, has_shape) {
            (0, _) => Some("element type"),
            (_, false) => Some("shape"),
            _ => None,
        };
        let contents = |inner: &Option<Box<TypeProto>>| inner.is_none().then_some("type for its contents");
        let (code, inner, missing) = match ty.and_then(|ty| ty.value.as_ref()) {
            Some(TypeKind::TensorType(ty)) => (ty.elem_type(), None, tensor(ty.elem_type(), ty.shape.is_some())),
            Some(TypeKind::SparseTensorType(ty)) => (ty.elem_type(), None, tensor(ty.elem_type(), ty.shape.is_some())),
            Some(TypeKind::SequenceType(ty)) => (0, ty.elem_type.as_deref(), contents(&ty.elem_type)),
            Some(TypeKind::OptionalType(ty)) => (0, ty.elem_type.as_deref(), contents(&ty.elem_type)),
            Some(TypeKind::MapType(ty)) => {
                (ty.key_type(), ty.value_type.as_deref(), tensor(ty.key_type(), true).or(contents(&ty.value_type)))
            }
            Some(TypeKind::OpaqueType(ty)) => (0, None, ty.name().is_empty().then_some("name for its opaque type")),
            None => (0, None, Some("type")),
        };
        if let Some(part) = missing.filter(|_| complete) {
            self.fault(place, format!("{name:?} is declared with no {part}"));
        }
        self.element_type(code, name, place);
        if inner.is_some() {
            self.declared_type(inner, name, false, place);
        }
    }

    pub(super) fn tensor(&mut self, tensor: &TensorProto, place: &str) {
        let name = tensor.name();
        let lengths = [
            tensor.raw_data.as_ref().map_or(0, |raw| raw.len()),
            tensor.float_data.len(),
            tensor.double_data.len(),
            tensor.int32_data.len(),
            tensor.int64_data.len(),
            tensor.uint64_data.len(),
            tensor.string_data.len(),
            usize::from(external_location(tensor).is_some()),
        ];
        let places = lengths.iter().filter(|&&length| length > 0).count();
        require!(self, place, places <= 1, "tensor {name:?} has its elements in {places} places");
        match self.weights.counted_constant(tensor) {
            Ok(_) => self.element_type(tensor.data_type(), name, place),
            Err(error) => require!(self, place, tensor.segment.is_some(), "{error}"),
        }
    }

    pub(super) fn sparse(&mut self, sparse: &SparseTensorProto, place: &str) {
        let (name, before) = (sparse.values.as_ref().map_or("", |values| values.name()), self.faults.len());
        sparse.values.iter().chain(&sparse.indices).for_each(|part| self.tensor(part, place));
        if self.faults.len() > before {
            return;
        }
        let is_solid = !sparse.dims.is_empty() && sparse.dims.iter().all(|&size| size > 0);
        require!(self, place, is_solid, "sparse tensor {name:?} cannot have the shape {:?}", sparse.dims);
        if let Err(error) = self.weights.sparse_constant(sparse) {
            return self.fault(place, format!("tensor {name:?}: {error}"));
        }
        let Some(indices) = &sparse.indices else { return };
        let width = indices.dims.get(1).map_or(1, |&width| width.max(1) as usize);
        let values = self.weights.constant(indices).and_then(|indices| indices.load()?.to_vec::<i64>());
        let ascends = values.is_ok_and(|values| values.chunks(width).is_sorted_by(|a, b| a < b));
        require!(self, place, ascends, "the indices of sparse tensor {name:?} must be int64, and in ascending order");
    }
}
