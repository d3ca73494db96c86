//! Information on types and shapes.

use std::ffi::{CString, c_char};

use ort_sys::{ONNXTensorElementDataType as ElementType, ONNXType, OrtTensorTypeAndShapeInfo};
use tensor_core::{DType, Error};
use tensor_onnx::internal::{code_of, dtype_of};
use tensor_onnx::{Size, ValueType};

use crate::arguments::{Array, ArrayMut, Choice, FromRaw, Lent, Mut, New, Out, Ref};
use crate::entry::entries;
use crate::handle::{Tagged, handles};
use crate::status::{Outcome, c_string};

/// The interface numbers the types up to this one as ONNX does.
const LAST_SHARED_CODE: i32 = ElementType::ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1 as i32;

pub fn element_type(dtype: Option<DType>) -> ElementType {
    match (dtype, dtype.and_then(|dtype| code_of(dtype).ok())) {
        (Some(DType::U2), _) => ElementType::ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2,
        (Some(DType::I2), _) => ElementType::ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2,
        (Some(DType::F8E8M0), _) => ElementType::ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0,
        // SAFETY: the enum has every value in this range.
        (_, Some(code @ 0..=LAST_SHARED_CODE)) => unsafe { std::mem::transmute::<i32, ElementType>(code) },
        _ => ElementType::ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED,
    }
}

pub fn dtype(Choice(code): Choice) -> Outcome<DType> {
    if code <= LAST_SHARED_CODE {
        return Ok(dtype_of(code.into())?);
    }
    let found = DType::ALL.iter().copied().find(|&dtype| element_type(Some(dtype)) as i32 == code);
    Ok(found.ok_or_else(|| Error::DType(format!("{code} is not an element type")))?)
}

#[derive(Clone, Default)]
pub struct TensorInfo {
    dtype: Option<DType>,
    has_shape: bool,
    /// -1 is a size that is not fixed.
    sizes: Vec<i64>,
    /// Each is empty unless its axis has a name.
    names: Vec<CString>,
}

impl TensorInfo {
    pub fn of(dtype: DType, sizes: &[i64]) -> Self {
        Self { dtype: Some(dtype), has_shape: true, sizes: sizes.into(), names: vec![CString::default(); sizes.len()] }
    }
}

#[derive(Clone)]
pub struct SequenceInfo(Box<TypeInfo>);

#[derive(Clone)]
pub struct OptionalInfo(Box<TypeInfo>);

#[derive(Clone)]
pub struct MapInfo {
    key: Option<DType>,
    value: Box<TypeInfo>,
}

#[derive(Clone)]
pub enum TypeInfo {
    Tensor(Tagged<TensorInfo>),
    Sequence(Tagged<SequenceInfo>),
    Optional(Tagged<OptionalInfo>),
    Map(Tagged<MapInfo>),
    Unknown,
}

handles!(
    TypeInfo = OrtTypeInfo,
    TensorInfo = OrtTensorTypeAndShapeInfo,
    SequenceInfo = OrtSequenceTypeInfo,
    OptionalInfo = OrtOptionalTypeInfo,
    MapInfo = OrtMapTypeInfo
);

impl From<&ValueType> for TypeInfo {
    fn from(ty: &ValueType) -> Self {
        let inner = |ty: &ValueType| Box::new(Self::from(ty));
        match ty {
            ValueType::Tensor { dtype, shape } => {
                let axes = shape.iter().flatten();
                let name = |size: &Size| if let Size::Named(name) = size { c_string(name) } else { CString::default() };
                Self::Tensor(Tagged::new(TensorInfo {
                    dtype: *dtype,
                    has_shape: shape.is_some(),
                    sizes: axes.clone().map(|size| size.fixed().map_or(-1, |size| size as i64)).collect(),
                    names: axes.map(name).collect(),
                }))
            }
            ValueType::Sequence(item) => Self::Sequence(Tagged::new(SequenceInfo(inner(item)))),
            ValueType::Optional(held) => Self::Optional(Tagged::new(OptionalInfo(inner(held)))),
            ValueType::Map(key, value) => Self::Map(Tagged::new(MapInfo { key: *key, value: inner(value) })),
            _ => Self::Unknown,
        }
    }
}

impl TypeInfo {
    pub fn kind(&self) -> ONNXType {
        match self {
            Self::Tensor(_) => ONNXType::ONNX_TYPE_TENSOR,
            Self::Sequence(_) => ONNXType::ONNX_TYPE_SEQUENCE,
            Self::Optional(_) => ONNXType::ONNX_TYPE_OPTIONAL,
            Self::Map(_) => ONNXType::ONNX_TYPE_MAP,
            Self::Unknown => ONNXType::ONNX_TYPE_UNKNOWN,
        }
    }
}

unsafe extern "system" fn TensorTypeAndShape_HasShape(info: *const OrtTensorTypeAndShapeInfo) -> bool {
    // SAFETY: the caller passes null or a handle.
    unsafe { Ref::<TensorInfo>::from_raw(info) }.is_ok_and(|info| info.has_shape)
}

entries! {
    direct: TensorTypeAndShape_HasShape;
    release: ReleaseTypeInfo TypeInfo, ReleaseTensorTypeAndShapeInfo TensorInfo, ReleaseSequenceTypeInfo SequenceInfo,
        ReleaseMapTypeInfo MapInfo;

    fn GetOnnxTypeFromTypeInfo(info: Ref<TypeInfo>, out: Out<ONNXType>) {
        out.set(info.kind())
    }
    fn CastTypeInfoToTensorInfo(info: Ref<TypeInfo>, out: Lent<TensorInfo>) {
        out.set(if let TypeInfo::Tensor(tensor) = &*info { Some(tensor) } else { None })
    }
    fn CastTypeInfoToSequenceTypeInfo(info: Ref<TypeInfo>, out: Lent<SequenceInfo>) {
        out.set(if let TypeInfo::Sequence(sequence) = &*info { Some(sequence) } else { None })
    }
    fn CastTypeInfoToOptionalTypeInfo(info: Ref<TypeInfo>, out: Lent<OptionalInfo>) {
        out.set(if let TypeInfo::Optional(optional) = &*info { Some(optional) } else { None })
    }
    fn CastTypeInfoToMapTypeInfo(info: Ref<TypeInfo>, out: Lent<MapInfo>) {
        out.set(if let TypeInfo::Map(map) = &*info { Some(map) } else { None })
    }
    fn GetSequenceElementType(info: Ref<SequenceInfo>, out: New<TypeInfo>) {
        out.set((*info.0).clone())
    }
    fn GetOptionalContainedTypeInfo(info: Ref<OptionalInfo>, out: New<TypeInfo>) {
        out.set((*info.0).clone())
    }
    fn GetMapKeyType(info: Ref<MapInfo>, out: Out<ElementType>) {
        out.set(element_type(info.key))
    }
    fn GetMapValueType(info: Ref<MapInfo>, out: New<TypeInfo>) {
        out.set((*info.value).clone())
    }

    fn GetTensorElementType(info: Ref<TensorInfo>, out: Out<ElementType>) {
        out.set(element_type(info.dtype))
    }
    fn GetDimensionsCount(info: Ref<TensorInfo>, out: Out<usize>) {
        out.set(info.sizes.len())
    }
    fn GetDimensions(info: Ref<TensorInfo>, out: ArrayMut<i64>, len: usize) {
        out.fill(len, info.sizes.iter().copied())?
    }
    fn GetSymbolicDimensions(info: Ref<TensorInfo>, out: ArrayMut<*const c_char>, len: usize) {
        out.fill(len, info.names.iter().map(|name| name.as_ptr()))?
    }
    /// -1 if a size is not fixed.
    fn GetTensorShapeElementCount(info: Ref<TensorInfo>, out: Out<usize>) {
        let count = info.sizes.iter().try_fold(1usize, |count, &size| count.checked_mul(size.try_into().ok()?));
        out.set(count.unwrap_or(usize::MAX))
    }

    fn CreateTensorTypeAndShapeInfo(out: New<TensorInfo>) {
        out.set(TensorInfo::default())
    }
    fn SetTensorElementType(info: Mut<TensorInfo>, code: Choice) {
        info.dtype = (code.0 != 0).then(|| dtype(code)).transpose()?
    }
    fn SetDimensions(info: Mut<TensorInfo>, sizes: Array<i64>, len: usize) {
        (info.sizes, info.has_shape) = (sizes.of(len)?.into(), true);
        info.names.resize(len, CString::default())
    }
    fn SetSymbolicDimensions(info: Mut<TensorInfo>, names: ArrayMut<*const c_char>, len: usize) {
        let rank = info.sizes.len().max(len);
        info.names = names.given().names(len)?.map(|name| name.map(c_string)).collect::<Outcome<_>>()?;
        info.has_shape = true;
        info.names.resize(rank, CString::default());
        info.sizes.resize(rank, -1)
    }
}
