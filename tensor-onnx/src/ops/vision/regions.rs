//! Pooling regions of interest to a fixed size. Where the work depends on each region's size, the host does it.

use tensor_core::prelude::*;
use tensor_core::{Dim, Element, TensorType};

use crate::error::{bail, ensure};
use crate::ops::{Entry, op, parallel};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("MaxRoiPool", 1, max_roi_pool), op("RoiAlign", 10, roi_align)];

// Limits on the samples along one side of a bin, which keep a malformed model from running for ever. Where the
// region's size sets their number, only those within the image cost more than a comparison.
const MAX_SAMPLING_RATIO: usize = 256;
const MAX_ADAPTIVE_SAMPLES: usize = 1 << 20;

/// The most samples that a device gathers at once, which take 128 MB.
const MAX_GATHERED: usize = 16 << 20;

/// What a bin reads along one of its sides.
struct Side {
    /// Positions within the image, and their weights.
    taps: Vec<(usize, f64)>,
    /// The samples that the taps stand for. One outside the image has none, and counts as 0.
    samples: usize,
    is_within: bool,
}

impl Side {
    /// Both neighbours of each of `samples` evenly spaced positions.
    fn sampled(start: f32, size: f32, samples: usize, len: usize) -> Self {
        let positions = (0..samples).map(|sample| start + (sample as f32 + 0.5) * size / samples as f32);
        let neighbours = |position: f32| {
            let position = f64::from(position).clamp(0.0, (len - 1) as f64);
            [(position as usize, 1.0 - position.fract()), (position.ceil() as usize, position.fract())]
        };
        let taps: Vec<_> = positions.filter(|at| (-1.0..=len as f32).contains(at)).flat_map(neighbours).collect();
        Self { is_within: samples > 0 && taps.len() == 2 * samples, taps, samples }
    }
}

/// How regions are pooled.
struct Pooling<S> {
    /// The bins down and across.
    counts: [usize; 2],
    /// Gives the sides of the bins along one axis from a region's two ends, their count and the image's size.
    sides: S,
    takes_max: bool,
    /// Whether a region's work is within a few passes over the image, so that it need not watch for a deadline.
    is_bounded: bool,
}

impl<S: Fn([f32; 2], usize, usize) -> Result<Vec<Side>> + Send + Sync + 'static> Pooling<S> {
    /// Pools `[regions, 4]` corners (x, y, x, y) of `images`.
    fn apply(
        self,
        node: &Node,
        [corners, images]: [&Expr; 2],
        compose: impl Fn(&[Expr; 3]) -> Result<Option<Expr>> + Send + Sync + 'static,
    ) -> Result<Expr> {
        let (x, scale) = (node.input(0)?, node.attr_or("spatial_scale", 1.0f32)?);
        ensure!(x.ndim()? == 4, Shape, "expected [batch, channels, height, width], but got {}", x.ty());
        let corners = (corners.cast(DType::F32)? * scale).reshape([images.dim(0)?, 4.into()])?;
        let wide = if x.element_type()?.accumulator() == DType::F32 { DType::F32 } else { DType::F64 };
        let ty = TensorType::new(wide, [images.dim(0)?, self.counts[0].into(), self.counts[1].into(), x.dim(1)?]);
        let inputs = [&x.cast(wide)?.move_axis(1, 3)?, &corners, &images.cast(DType::I64)?];
        let compute = move |inputs: [Tensor; 3]| match wide {
            DType::F32 => self.pool(inputs, |number| number as f32),
            _ => self.pool(inputs, |number| number),
        };
        node.host_or(inputs, ty, compute, compose)?.move_axis(3, 1)?.cast(x.element_type()?)
    }

    /// Both the images and the result are channels-last.
    fn pool<T>(&self, [x, corners, images]: [Tensor; 3], narrow: fn(f64) -> T) -> Result<Tensor>
    where
        T: Element + bytemuck::Pod + PartialOrd + std::ops::Add<Output = T> + std::ops::Mul<Output = T>,
    {
        let (x, corners, images) = (x.contiguous()?, corners.to_vec::<f32>()?, images.to_vec::<i64>()?);
        let ([batch, height, width, channels], [down, across]) =
            (std::array::from_fn(|axis| x.shape()[axis]), self.counts);
        let mut y = Tensor::zeros(&[images.len(), down, across, channels], x.dtype())?;
        if x.is_empty() || y.is_empty() {
            return Ok(y);
        }
        tensor_core::limits::check_room(((down + across) * size_of::<Side>()) as u64)?;
        let (pixels, threads) =
            (x.as_slice::<T>()?, if self.is_bounded { parallel::threads_for(x.device(), y.len()) } else { 1 });
        let regions = y.raw_mut::<T>()?.0.chunks_mut(down * across * channels).zip(corners.chunks(4).zip(images));
        parallel::for_each(x.device(), threads, regions, |(results, (corners, image))| {
            ensure!((0..batch as i64).contains(&image), Index, "a region is in image {image} of {batch}");
            let rows = (self.sides)([corners[1], corners[3]], down, height)?;
            let columns = (self.sides)([corners[0], corners[2]], across, width)?;
            let bins = rows.iter().flat_map(|row| columns.iter().map(move |column| (row, column)));
            for ((row, column), results) in bins.zip(results.chunks_mut(channels)) {
                if self.takes_max && row.is_within && column.is_within {
                    results.fill(narrow(f64::NEG_INFINITY));
                }
                let share = if self.takes_max { 1.0 } else { 1.0 / (row.samples * column.samples) as f64 };
                for &(y, y_weight) in &row.taps {
                    tensor_core::limits::check()?;
                    for &(x, x_weight) in &column.taps {
                        let pixel = &pixels[((image as usize * height + y) * width + x) * channels..][..channels];
                        let weight = narrow(y_weight * x_weight * share);
                        let terms = results.iter_mut().zip(pixel.iter().map(|&value| value * weight));
                        // ONNX takes the largest weighted neighbour, not the largest interpolated value.
                        if self.takes_max {
                            terms.for_each(|(result, term)| *result = if term > *result { term } else { *result });
                        } else {
                            terms.for_each(|(result, term)| *result = *result + term);
                        }
                    }
                }
            }
            Ok(())
        })?;
        Ok(y)
    }
}

fn roi_align(node: &Node) -> Result<Expr> {
    let counts = [node.attr_or("output_height", 1)?, node.attr_or("output_width", 1)?];
    let ratio = usize::try_from(node.attr_or("sampling_ratio", 0i64)?.max(0)).unwrap_or(usize::MAX);
    ensure!(ratio <= MAX_SAMPLING_RATIO, Argument, "sampling_ratio is {ratio}, above {MAX_SAMPLING_RATIO}");
    let takes_max = node.choice("mode", &[("avg", false), ("max", true)])?;
    let shifts = [("half_pixel", true), ("output_half_pixel", false)];
    let is_shifted = node.opset() >= 16 && node.choice("coordinate_transformation_mode", &shifts)?;

    let sides = move |[start, end]: [f32; 2], bins: usize, len: usize| {
        let (start, extent) = if is_shifted { (start - 0.5, end - start) } else { (start, (end - start).max(1.0)) };
        let size = extent / bins as f32;
        let count = if ratio > 0 { ratio } else { size.ceil() as usize };
        ensure!(
            count.saturating_mul(bins) <= MAX_ADAPTIVE_SAMPLES,
            Argument,
            "a region of {extent} pixels is too large"
        );
        Ok((0..bins).map(|bin| Side::sampled(start + bin as f32 * size, size, count, len)).collect())
    };
    let grid = Grid { counts, ratio, is_shifted, takes_max };
    let pooling = Pooling { counts, sides, takes_max, is_bounded: ratio <= 8 };
    pooling.apply(node, [node.input(1)?, node.input(2)?], move |inputs| grid.gathered(inputs))
}

/// The attributes of a RoiAlign.
struct Grid {
    counts: [usize; 2],
    ratio: usize,
    is_shifted: bool,
    takes_max: bool,
}

impl Grid {
    /// The [`Side`]s along `axis` for every region at once: indices and weights of shape `[regions, bins, taps]`.
    fn taps(&self, corners: &Expr, axis: usize, len: usize) -> Result<[Expr; 2]> {
        let [start, end] = [1, 3].map(|corner| corners.narrow(1, corner - axis, 1)?.along(0, 4));
        let (start, extent) = (start.clone()?, end?.sub(start)?);
        let (start, extent) = if self.is_shifted { (start - 0.5, extent) } else { (start, extent.maximum(1)?) };
        let counted = |count: usize, axis| Expr::iota(count)?.cast(DType::F32)?.along(axis, 4);
        let (size, last) = (extent.div(self.counts[axis])?, len - 1);
        let positions = start
            + counted(self.counts[axis], 1)? * &size
            + (counted(self.ratio, 2)? + 0.5).mul(size)?.div(self.ratio)?;
        let is_within = positions.ge(-1)?.and(positions.le(len))?;
        let positions = is_within.where_(positions.cast(DType::F64)?.clamp(0, last), 0)?;
        let fraction = positions.sub(positions.floor())?;
        let indices = Expr::concat(&[positions.floor()?, positions.ceil()?], 3)?.cast(DType::I64)?;
        let weights = is_within.where_(Expr::concat(&[fraction.rsub(1)?, fraction], 3), 0)?;
        Ok([indices.flatten(2, 3)?, weights.flatten(2, 3)?])
    }

    /// The pooling as one gather, if the samples are fixed in number and few enough to hold.
    fn gathered(&self, [x, corners, images]: &[Expr; 3]) -> Result<Option<Expr>> {
        let sizes = x.dims()?.iter().chain([&images.dim(0)?]).map(Dim::size).collect::<Result<Vec<_>>>();
        let Ok(&[batch, height, width, channels, regions]) = sizes.as_deref() else { return Ok(None) };
        let factors = [regions, channels, self.counts[0], self.counts[1], 4 * self.ratio * self.ratio];
        if batch * height * width == 0
            || !(1..=MAX_GATHERED).contains(&factors.into_iter().fold(1, usize::saturating_mul))
        {
            return Ok(None);
        }
        // The axes are the region, the bin and the tap down, the bin and the tap across, and the channel.
        let [rows, down] = self.taps(corners, 0, height)?.map(|taps| taps.along(0, 6));
        let [columns, across] = self.taps(corners, 1, width)?.map(|taps| taps.unsqueeze(1)?.unsqueeze(1)?.unsqueeze(5));
        let images = images.lt(0)?.or(images.ge(batch))?.where_(batch, images)?.along(0, 6)?;
        let pixels = images.mul(height)?.add(rows)?.mul(width)?.add(columns)?.squeeze(5)?;
        let terms = x.flatten(0, 2)?.index_select(0, &pixels)?.mul(down?.mul(across)?.cast(x.element_type()?))?;
        let pooled = if self.takes_max {
            terms.max([2, 4], false)?
        } else {
            terms.sum([2, 4], false)?.div(self.ratio * self.ratio)?
        };
        Ok(Some(pooled))
    }
}

fn max_roi_pool(node: &Node) -> Result<Expr> {
    let (regions, counts) = (node.input(1)?, node.attr::<Vec<usize>>("pooled_shape")?);
    let &[rows, columns] = counts.as_slice() else {
        bail!(Argument, "pooled_shape must have 2 entries, but is {counts:?}")
    };
    let sides = |[start, end]: [f32; 2], bins: usize, len: usize| {
        let (start, size) = (start.round(), (end.round() - start.round() + 1.0).max(1.0) / bins as f32);
        let edge = |offset: f32| ((start + offset) as usize).min(len);
        let side = |bin: usize| {
            let inside = edge((bin as f32 * size).floor())..edge(((bin + 1) as f32 * size).ceil());
            Side { samples: inside.len(), is_within: !inside.is_empty(), taps: inside.map(|at| (at, 1.0)).collect() }
        };
        Ok((0..bins).map(side).collect())
    };
    let pooling = Pooling { counts: [rows, columns], sides, takes_max: true, is_bounded: true };
    pooling.apply(node, [&regions.narrow(1, 1, 4)?, &regions.select(1, 0)?], |_| Ok(None))
}
