//! Resizing, one axis at a time. Positions are worked out in `f32`, as ONNX Runtime and PyTorch do, so that nearest
//! neighbours agree with theirs. Only a position midway between two elements is found exactly.

use tensor_core::Dim;
use tensor_core::internal::{DimExt, Filter, Taps};
use tensor_core::ops::AxisList;
use tensor_core::prelude::*;

use crate::error::{bail, ensure};
use crate::ops::control::build_branch;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("Resize", 10, resize), op("Upsample", 1, resize)];

/// How a place in the output maps to a position in the input.
#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    HalfPixelForNearest,
    AlignCorners,
    Asymmetric,
    Crop,
}

const MAPPINGS: &[(&str, Mapping)] = &[
    ("half_pixel", Mapping::HalfPixel),
    ("half_pixel_symmetric", Mapping::HalfPixelSymmetric),
    ("pytorch_half_pixel", Mapping::PytorchHalfPixel),
    ("tf_half_pixel_for_nn", Mapping::HalfPixelForNearest),
    ("align_corners", Mapping::AlignCorners),
    ("asymmetric", Mapping::Asymmetric),
    ("tf_crop_and_resize", Mapping::Crop),
];

#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    HalfDown,
    HalfUp,
    Down,
    Up,
    /// Before opset 11: down when enlarging, and up when shrinking.
    Legacy,
}

const ROUNDINGS: &[(&str, Rounding)] = &[
    ("round_prefer_floor", Rounding::HalfDown),
    ("round_prefer_ceil", Rounding::HalfUp),
    ("floor", Rounding::Down),
    ("ceil", Rounding::Up),
];

/// How far from the middle between two elements ONNX Runtime still takes a position for a tie, so that a scale such
/// as 0.3 is not let down by its rounding to `f32`.
const TIE: f64 = 1e-6;

/// The change to one axis.
struct Change {
    axis: usize,
    old: Dim,
    new: Dim,
    /// One `f32`. It need not be `new / old`, since `new` is rounded.
    scale: Expr,
    /// Whether `scale` stands for exactly `new / old`.
    is_ratio: bool,
}

fn number(size: impl Into<Dim>) -> Result<Expr> {
    Expr::from_dim(size, DType::F32)
}

/// One float, rounded down, as a size.
fn size_of(x: &Expr) -> Result<Dim> {
    Ok(x.floor()?.cast(DType::I64)?.to_dims()?.swap_remove(0).max(0))
}

fn scaled(x: &Expr, axis: usize, scale: f64) -> Result<Change> {
    ensure!(scale > 0.0 && scale.is_finite(), Argument, "a scale must be positive, but is {scale}");
    let (old, factor) = (x.dim(axis)?, Expr::from(Tensor::scalar(scale as f32)));
    let new = if scale.fract() == 0.0 { &old * scale as i64 } else { size_of(&(number(&old)? * &factor))? };
    Ok(Change { axis, old, new, scale: factor, is_ratio: false })
}

fn sized(node: &Node, x: &Expr, axes: &[usize], sizes: &[Dim]) -> Result<Vec<Change>> {
    let change = |(&axis, new): (&usize, &Dim)| {
        let old = x.dim(axis)?;
        let scale = if old == *new { number(1)? } else { number(new)?.div(number(&old))? };
        Ok(Change { axis, old, new: new.clone(), scale, is_ratio: true })
    };
    let changes: Vec<Change> = axes.iter().zip(sizes).map(change).collect::<Result<_>>()?;
    let policies = [("stretch", None), ("not_larger", Some(false)), ("not_smaller", Some(true))];
    let Some(covers) = node.choice("keep_aspect_ratio_policy", &policies)? else { return Ok(changes) };
    let scales = Expr::stack(&changes.iter().map(|change| &change.scale).collect::<Vec<_>>(), 0)?;
    let scale = if covers { scales.max(0, false)? } else { scales.min(0, false)? };
    let uniform = |change: Change| {
        Ok(Change {
            new: size_of(&(number(&change.old)? * &scale + 0.5))?,
            scale: scale.clone(),
            is_ratio: false,
            ..change
        })
    };
    changes.into_iter().map(uniform).collect()
}

fn changes(node: &Node, x: &Expr) -> Result<Vec<Change>> {
    let rank = x.ndim()?;
    let axes = node.optional_attr::<Vec<i64>>("axes")?.filter(|axes| !axes.is_empty());
    let axes = axes.unwrap_or_else(|| (0..rank as i64).collect()).resolve_all(rank)?;
    let sizes = node.optional(3).map(Expr::to_dims).transpose()?.unwrap_or_default();
    let scales = match node.opset() {
        _ if !sizes.is_empty() => Vec::new(),
        ..7 => vec![1.0, 1.0, node.attr("height_scale")?, node.attr("width_scale")?],
        7..9 => node.attr("scales")?,
        _ if node.input_count() == 2 => node.floats(1)?,
        _ if node.optional(2).is_some() => node.floats(2)?,
        _ => bail!(Argument, "either scales or sizes is required"),
    };
    let count = sizes.len() + scales.len();
    ensure!(count == axes.len(), Shape, "expected {} scales or sizes, but got {count}", axes.len());
    match sizes.is_empty() {
        true => axes.iter().zip(scales).map(|(&axis, scale)| scaled(x, axis, scale)).collect(),
        false => sized(node, x, &axes, &sizes),
    }
}

impl Change {
    /// The scale, if it is the same on every run.
    fn fixed_scale(&self) -> Option<f32> {
        self.scale.value().and_then(|scale| scale.item()).ok()
    }

    /// Where each place of the output lies in the input. `crop` is the region's start and end, from 0 to 1.
    fn positions(&self, mapping: Mapping, crop: [Expr; 2]) -> Result<Expr> {
        let places = Expr::iota(&self.new)?.cast(DType::F32)?;
        let (last, steps, is_single) = (number(&self.old - 1)?, number((&self.new - 1).max(1))?, self.new.is_less(2));
        let centres = (&places + 0.5) / &self.scale;
        Ok(match mapping {
            Mapping::HalfPixel => centres - 0.5,
            Mapping::HalfPixelSymmetric => {
                let old = number(&self.old)?;
                &old / 2 * (1 - number(&self.new)? / (&self.scale * &old)) + centres - 0.5
            }
            Mapping::PytorchHalfPixel => (centres - 0.5) * number(-is_single + 1),
            Mapping::HalfPixelForNearest => centres,
            Mapping::AlignCorners => places * last / steps,
            Mapping::Asymmetric => places / &self.scale,
            Mapping::Crop => {
                let [start, end] = crop;
                &start * &last + (places + number(is_single)? / 2) * (end - &start) * &last / steps
            }
        })
    }

    /// Each position plus a half, as a numerator and a denominator, if the sizes alone decide it.
    fn exact_positions(&self, mapping: Mapping) -> Result<Option<[Expr; 2]>> {
        let (old, new) = (Expr::from_dim(&self.old, DType::I64)?, Expr::from_dim(&self.new, DType::I64)?);
        let offset = match mapping {
            _ if !self.is_ratio => return Ok(None),
            Mapping::HalfPixel | Mapping::HalfPixelSymmetric => old.clone(),
            Mapping::PytorchHalfPixel => new.gt(1)?.where_(&old, &new)?,
            Mapping::HalfPixelForNearest => old.add(&new)?,
            Mapping::Asymmetric => new.clone(),
            Mapping::AlignCorners | Mapping::Crop => return Ok(None),
        };
        Ok(Some([Expr::iota(&self.new)? * 2 * old + offset, new * 2]))
    }

    fn nearest(&self, positions: &Expr, mapping: Mapping, rounding: Rounding) -> Result<Expr> {
        let below = positions.floor()?;
        let fraction = positions - &below;
        let rounded = match (rounding, self.exact_positions(mapping)?) {
            (Rounding::HalfDown, Some([numerator, denominator])) => (numerator - 1).div_trunc(denominator),
            (Rounding::HalfUp, Some([numerator, denominator])) => numerator.div_trunc(denominator),
            (Rounding::HalfDown, None) => fraction.gt(0.5 + TIE)?.where_(&below + 1, &below),
            (Rounding::HalfUp, None) => fraction.ge(0.5 - TIE)?.where_(&below + 1, &below),
            (Rounding::Down, _) => Ok(below),
            (Rounding::Up, _) => positions.ceil(),
            (Rounding::Legacy, _) => self.scale.lt(1)?.where_(positions.ceil(), positions.floor()),
        };
        rounded?.cast(DType::I64)?.clamp(0, Expr::from_dim(&self.old - 1, DType::I64))
    }

    fn taps(&self, node: &Node, positions: &Expr, filter: Filter) -> Result<Taps<Expr>> {
        let taps = if node.attr_or("antialias", false)? {
            let factor = self.scale.recip()?.maximum(1)?;
            Taps::widened(
                positions,
                filter,
                &factor.cast(positions.element_type()?)?,
                size_of(&factor.ceil()?)?.min(&self.old + 1),
            )?
        } else {
            Taps::new(positions, filter)?
        };
        if node.attr_or("exclude_outside", false)? { taps.within(&self.old) } else { Ok(taps) }
    }

    /// Resamples `x`. Sizes that a run computes mostly leave the batch and channels alone, so those axes are checked.
    fn interpolate(&self, x: &Expr, taps: Taps<Expr>, may_skip: bool) -> Result<Expr> {
        if !may_skip || self.axis > 1 {
            return taps.apply(x, self.axis);
        }
        let resample = |values: &[Expr]| {
            Ok(vec![Taps { indices: values[1].clone(), weights: values[2].clone() }.apply(&values[0], self.axis)?])
        };
        let values = [x.clone(), taps.indices, taps.weights];
        let y = build_branch(&self.scale.eq(1)?, &values, |values| Ok(vec![values[0].clone()]), resample)?;
        let mut shape = x.dims()?;
        shape[self.axis] = self.new.clone();
        y[0].reshape(shape)
    }
}

fn resize(node: &Node) -> Result<Expr> {
    let cubic = Filter::Cubic { a: node.attr_or("cubic_coeff_a", -0.75)? };
    let modes = [
        ("nearest", None),
        ("linear", Some(Filter::Linear)),
        ("bilinear", Some(Filter::Linear)),
        ("cubic", Some(cubic)),
    ];
    let filter = node.choice("mode", &modes)?;
    let (mapping, rounding) = match node.opset() < 11 || node.op_type() == "Upsample" {
        true => (Mapping::Asymmetric, Rounding::Legacy),
        false => (node.choice("coordinate_transformation_mode", MAPPINGS)?, node.choice("nearest_mode", ROUNDINGS)?),
    };
    let only_repeats = matches!(
        (filter, mapping, rounding),
        (None, Mapping::Asymmetric, Rounding::Down | Rounding::Legacy)
            | (None, Mapping::HalfPixel, Rounding::HalfDown | Rounding::HalfUp)
    );
    let (x, dtype) = (node.input(0)?, node.input(0)?.element_type()?);
    let changes = changes(node, x)?;
    let roi = match node.optional(1).filter(|_| mapping == Mapping::Crop) {
        Some(roi) if roi.dim(0)? != 0 => roi.cast(DType::F32)?.reshape([2, changes.len()])?,
        _ => Expr::from(Tensor::vector([0.0f32, 1.0])).unsqueeze(1)?.broadcast_to([2, changes.len()])?,
    };

    let wide = if dtype.is_float() {
        dtype.accumulator()
    } else if dtype.bits() > 16 {
        DType::F64
    } else {
        DType::F32
    };
    let mut y = if filter.is_some() { x.cast(wide)? } else { x.clone() };
    let mut repeats = vec![1; x.ndim()?];
    // An inner axis costs the most for each element, so it is resized while the tensor is at its smallest.
    let (shrinking, growing): (Vec<_>, Vec<_>) =
        changes.iter().enumerate().partition(|(_, change)| change.fixed_scale().is_none_or(|scale| scale <= 1.0));
    for (index, change) in shrinking.into_iter().chain(growing.into_iter().rev()) {
        let crop = [roi.select(0, 0)?.select(0, index)?, roi.select(0, 1)?.select(0, index)?];
        match change.fixed_scale() {
            Some(1.0) if mapping != Mapping::Crop => continue,
            Some(scale) if only_repeats && scale.fract() == 0.0 && &change.old * scale as i64 == change.new => {
                repeats[change.axis] *= scale as i64;
                continue;
            }
            _ => {}
        }
        let positions = change.positions(mapping, crop)?;
        y = match filter {
            Some(filter) => {
                change.interpolate(&y, change.taps(node, &positions.cast(wide)?, filter)?, mapping != Mapping::Crop)?
            }
            None => y.index_select(change.axis, &change.nearest(&positions, mapping, rounding)?)?,
        };
        if mapping == Mapping::Crop {
            let is_outside =
                positions.lt(0)?.or(positions.gt(number(&change.old - 1)))?.along(change.axis, y.ndim()?)?;
            y = is_outside.where_(
                Expr::from(Tensor::scalar(node.attr_or("extrapolation_value", 0f64)?)).cast(y.element_type()?),
                &y,
            )?;
        }
    }
    let y = repeated(&y, &repeats)?;
    match filter {
        _ if dtype.is_float() => y.cast(dtype),
        None => Ok(y),
        Some(Filter::Linear) if !node.attr_or("antialias", false)? => truncated(&y, dtype),
        Some(_) => y.round()?.cast(dtype),
    }
}

/// Repeats each element so many times along each axis, in one copy.
fn repeated(x: &Expr, counts: &[i64]) -> Result<Expr> {
    let (mut spread, mut sizes) = (x.clone(), x.dims()?);
    for (axis, &count) in counts.iter().enumerate().rev().filter(|(_, count)| **count != 1) {
        let mut shape = spread.dims()?;
        shape.insert(axis + 1, count.into());
        (spread, sizes[axis]) = (spread.unsqueeze(axis + 1)?.broadcast_to(shape)?, &sizes[axis] * count);
    }
    if counts.iter().all(|&count| count == 1) { Ok(spread) } else { spread.reshape_axes(0..spread.ndim()?, sizes) }
}

/// Drops the fractions, as ONNX Runtime does after plain linear interpolation. A whole number that the weighted sums
/// missed by a rounding error is kept, so that a flat area stays flat.
fn truncated(y: &Expr, dtype: DType) -> Result<Expr> {
    let epsilon = if y.element_type()? == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    (y * (1.0 + 4.0 * epsilon)).cast(dtype)
}
