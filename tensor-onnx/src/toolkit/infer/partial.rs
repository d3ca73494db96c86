//! What is known of a node's outputs where core's types cannot say it: the element type of a tensor of unknown rank,
//! the contents of a container, and the rank that a node gives whatever values a run supplies.

use tensor_core::DType;
use tensor_core::internal::DimExt;

use super::Fact;
use super::control::{position, with_axis, without_axis};
use super::symbols::Symbols;
use super::types::{dtype, item, join, map_shape, shape, shapeless};
use crate::data::dtype_of;
use crate::proto::NodeProto;
use crate::toolkit::schema::latest_opset;
use crate::toolkit::walk::{attribute, int_or};
use crate::{Size, ValueType};

/// Far past any real rank. It keeps a declared length from becoming a huge allocation.
const MAX_RANK: usize = 1024;

fn of(dtype: Option<DType>) -> ValueType {
    ValueType::Tensor { dtype, shape: None }
}

fn sequence(item: ValueType) -> ValueType {
    ValueType::Sequence(item.into())
}

/// The same type with another rank, and no size known.
fn ranked(ty: &ValueType, rank: impl Fn(usize) -> Option<usize>) -> ValueType {
    map_shape(ty, &mut |shape| Some(vec![Size::Unknown; rank(shape.len())?]))
}

/// The types of the first few outputs.
pub(super) fn types(node: &NodeProto, opset: i64, inputs: &[Option<Fact>], symbols: &mut Symbols) -> Vec<ValueType> {
    if latest_opset(node.domain()).is_none() {
        return Vec::new();
    }
    let fact = |index: usize| inputs.get(index).and_then(Option::as_ref);
    let ty = |index: usize| fact(index).map_or(&ValueType::Unknown, |fact| &fact.ty);
    let named_type = |name: &str| dtype_of(int_or(node, name, 0)).ok();
    let length = |index: usize| match shape(ty(index)) {
        Some(&[Size::Fixed(length)]) if length <= MAX_RANK => Some(length),
        _ => None,
    };
    let x = ty(0);
    let first = match node.op_type() {
        "Identity" => x.clone(),
        "Gradient" => return (0..inputs.len()).map(|index| ty(index).clone()).collect(),

        "CastLike" => ValueType::Tensor { dtype: dtype(ty(1)), shape: shape(x).map(Vec::from) },
        "Cast" | "BitCast" => of(named_type("to")),
        "QuantizeLinear" => of(dtype(ty(2)).or(named_type("output_dtype")).or(fact(2).is_none().then_some(DType::U8))),
        "DequantizeLinear" => of(named_type("output_dtype").or(dtype(ty(1)))),
        "Bernoulli" | "EyeLike" | "RandomNormalLike" | "RandomUniformLike" => of(named_type("dtype").or(dtype(x))),
        "ConstantOfShape" => {
            let value = attribute(node, "value").and_then(|value| value.t.as_deref());
            of(value.map_or(Some(DType::F32), |value| dtype_of(value.data_type().into()).ok()))
        }

        "Shape" => ValueType::tensor(DType::I64, [Size::Unknown]),
        "Size" => ValueType::tensor(DType::I64, []),
        "Flatten" => ValueType::Tensor { dtype: dtype(x), shape: Some(vec![Size::Unknown; 2]) },
        "NonZero" => ValueType::tensor(DType::I64, [Size::Unknown, Size::Unknown]),
        "Range" => ValueType::Tensor { dtype: dtype(x), shape: Some(vec![Size::Unknown]) },
        "Reshape" => {
            // A size that may be 0 or -1 stands for another.
            let dims = fact(1).filter(|_| length(1).is_some()).and_then(|fact| fact.expr.to_dims().ok());
            let size = |dim| if tensor_core::Dim::range(dim).0 > 0 { symbols.size(dim) } else { Size::Unknown };
            ValueType::Tensor { dtype: dtype(x), shape: dims.as_ref().map(|dims| dims.iter().map(size).collect()) }
        }
        "Unsqueeze" => ranked(x, |rank| Some(rank + length(1)?)),
        "Squeeze" => ranked(x, |rank| rank.checked_sub(length(1).filter(|&count| count > 0)?)),
        "Slice" | "Pad" | "Resize" | "Upsample" | "Tile" | "CenterCropPad" => ranked(x, Some),
        "DFT" => map_shape(x, &mut |shape| {
            let (is_onesided, signal) = (int_or(node, "onesided", 0) != 0, shape.split_last()?.1);
            let size = |size: &Size| if is_onesided || fact(1).is_some() { Size::Unknown } else { size.clone() };
            let parts = if is_onesided && int_or(node, "inverse", 0) != 0 { 1 } else { 2 };
            Some(signal.iter().map(size).chain([Size::Fixed(parts)]).collect())
        }),
        "STFT" => map_shape(x, &mut |signal| {
            let bins = match shape(ty(2)) {
                Some(&[Size::Fixed(frame)]) if int_or(node, "onesided", 1) != 0 => Size::Fixed(frame / 2 + 1),
                Some(&[Size::Fixed(frame)]) => Size::Fixed(frame),
                _ => Size::Unknown,
            };
            Some(vec![signal.first()?.clone(), Size::Unknown, bins, Size::Fixed(2)])
        }),
        "CumSum" | "CumProd" | "LogCumSumExp" | "Trilu" => x.clone(),
        "Dropout" => {
            let mask = Some(DType::Bool).filter(|_| opset >= 10);
            return vec![x.clone(), ValueType::Tensor { dtype: mask, shape: shape(x).map(Vec::from) }];
        }
        op if op.starts_with("Reduce") => {
            let is_whole = length(1) == Some(0);
            match int_or(node, "keepdims", 1) {
                0 if is_whole => {
                    ranked(x, |rank| Some(if int_or(node, "noop_with_empty_axes", 0) == 0 { 0 } else { rank }))
                }
                0 => ranked(x, |rank| rank.checked_sub(length(1)?)),
                _ => map_shape(x, &mut |shape| {
                    Some(
                        shape
                            .iter()
                            .map(|size| if *size == Size::Fixed(1) { size.clone() } else { Size::Unknown })
                            .collect(),
                    )
                }),
            }
        }

        "SequenceEmpty" => sequence(of(named_type("dtype").or(Some(DType::F32)))),
        "SequenceConstruct" => sequence(
            (1..inputs.len()).try_fold(x.clone(), |all, index| join(&all, ty(index))).unwrap_or(ValueType::Unknown),
        ),
        "SequenceInsert" => sequence(join(&item(x), ty(1)).unwrap_or(ValueType::Unknown)),
        "SequenceErase" => x.clone(),
        "SequenceAt" => item(x),
        "SplitToSequence" => {
            let axis = int_or(node, "axis", 0);
            let (rest, whole) = without_axis(x, axis);
            let parts = fact(1).and_then(|fact| fact.expr.value().ok());
            let each = match (parts.and_then(|parts| Some((parts.rank(), parts.to_scalars().ok()?))), whole) {
                (Some((0, each)), Size::Fixed(whole)) => {
                    usize::try_from(each[0].to_i64()).ok().filter(|&each| whole.checked_rem(each) == Some(0))
                }
                (Some((1, all)), _) if all.windows(2).all(|pair| pair[0].to_i64() == pair[1].to_i64()) => {
                    all.first().and_then(|each| each.to_i64().try_into().ok())
                }
                _ => fact(1).is_none().then_some(1),
            };
            let drops_axis = fact(1).is_none() && int_or(node, "keepdims", 1) == 0;
            sequence(if drops_axis { rest } else { with_axis(&rest, axis, &each.map_or(Size::Unknown, Size::Fixed)) })
        }
        "ConcatFromSequence" => {
            let axis = int_or(node, "axis", 0);
            let stacks = int_or(node, "new_axis", 0) != 0;
            let item = item(x);
            let has_axis = shape(&item).is_some_and(|shape| position(axis, shape.len()).is_some());
            match stacks {
                true => with_axis(&item, axis, &Size::Unknown),
                false if has_axis => with_axis(&without_axis(&item, axis).0, axis, &Size::Unknown),
                false => shapeless(&item),
            }
        }
        "Optional" => {
            let stated = attribute(node, "type").and_then(|ty| ty.tp.as_deref()).filter(|_| fact(0).is_none());
            ValueType::Optional(stated.map_or_else(|| x.clone(), ValueType::from).into())
        }
        "OptionalGetElement" => {
            if matches!(x, ValueType::Optional(_)) {
                item(x)
            } else {
                x.clone()
            }
        }
        "ZipMap" => {
            let key = if attribute(node, "classlabels_strings").is_some() { DType::String } else { DType::I64 };
            sequence(ValueType::Map(Some(key), ValueType::tensor(DType::F32, []).into()))
        }
        _ => return Vec::new(),
    };
    vec![first]
}
