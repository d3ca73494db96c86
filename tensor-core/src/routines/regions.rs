//! Pooling regions of interest to a fixed size. Where the work depends on each region's size, the host does it.

use crate::backend::parallel;
use crate::error::{bail, ensure};
use crate::op::hosted::{HostFunction, call};
use crate::op::shapes::{agree, exactly};
use crate::prelude::*;
use crate::{Dim, Element, Result, TensorType, limits};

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

/// How [`Vision::roi_align`] pools a box: it cuts the box into *bins*, and takes the mean of some samples in each. The
/// options and their defaults are torchvision's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RoiAlign {
    size: [usize; 2],
    scale: f32,
    samples: usize,
    is_aligned: bool,
}

impl RoiAlign {
    /// With so many bins down and across.
    pub fn new(rows: usize, columns: usize) -> Self {
        Self { size: [rows, columns], scale: 1.0, samples: 0, is_aligned: false }
    }

    /// Sets the factor that takes a box's coordinates to the images' pixels.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: scale as f32, ..self }
    }

    /// Sets the samples along each side of a bin. With 0, the default, there is about one for each pixel.
    pub fn samples(self, samples: usize) -> Self {
        Self { samples, ..self }
    }

    /// Sets whether a pixel's centre lies half a unit past its coordinate, as in Detectron2.
    pub fn aligned(self, is_aligned: bool) -> Self {
        Self { is_aligned, ..self }
    }

    /// The [`Side`]s along `axis` for every region at once: indices and weights of shape `[regions, bins, taps]`.
    fn taps(&self, corners: &Expr, axis: usize, len: usize) -> Result<[Expr; 2]> {
        let [start, end] = [1, 3].map(|corner| corners.narrow(1, corner - axis, 1)?.along(0, 4));
        let (start, extent) = (start.clone()?, end?.sub(start)?);
        let (start, extent) = if self.is_aligned { (start - 0.5, extent) } else { (start, extent.maximum(1)?) };
        let counted = |count: usize, axis| Expr::iota(count)?.cast(DType::F32)?.along(axis, 4);
        let (size, last) = (extent.div(self.size[axis])?, len - 1);
        let positions = start
            + counted(self.size[axis], 1)? * &size
            + (counted(self.samples, 2)? + 0.5).mul(size)?.div(self.samples)?;
        let is_within = positions.ge(-1)?.and(positions.le(len))?;
        let positions = is_within.where_(positions.cast(DType::F64)?.clamp(0, last), 0)?;
        let fraction = positions.sub(positions.floor())?;
        let indices = Expr::concat(&[positions.floor()?, positions.ceil()?], 3)?.cast(DType::I64)?;
        let weights = is_within.where_(Expr::concat(&[fraction.rsub(1)?, fraction], 3), 0)?;
        Ok([indices.flatten(2, 3)?, weights.flatten(2, 3)?])
    }

    /// The pooling as one gather, if the samples are fixed in number and few enough to hold.
    fn gathered(&self, [x, corners, images]: &[Expr; 3], takes_max: bool) -> Result<Option<Expr>> {
        let sizes = x.dims()?.iter().chain([&images.dim(0)?]).map(Dim::size).collect::<Result<Vec<_>>>();
        let Ok(&[batch, height, width, channels, regions]) = sizes.as_deref() else { return Ok(None) };
        let factors = [regions, channels, self.size[0], self.size[1], 4 * self.samples * self.samples];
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
        let pooled = if takes_max {
            terms.max([2, 4], false)?
        } else {
            terms.sum([2, 4], false)?.div(self.samples * self.samples)?
        };
        Ok(Some(pooled))
    }
}

/// What a bin takes from the pixels under it.
#[derive(Clone, Copy, PartialEq)]
pub enum Bins {
    /// The mean of its samples.
    Mean,
    /// The largest weighted neighbour of any sample, as ONNX defines it.
    Max,
    /// The largest of the whole pixels that it touches.
    MaxOfPixels,
}

/// `(x [n, height, width, c], corners [k, 4], images [k])` give `[k, rows, columns, c]`.
#[derive(Clone, Copy)]
pub struct Pooling(pub RoiAlign, pub Bins);

/// A type to pool in.
trait Real: Element + bytemuck::Pod + PartialOrd + std::ops::Add<Output = Self> + std::ops::Mul<Output = Self> {
    fn of(number: f64) -> Self;
}

impl Real for f32 {
    fn of(number: f64) -> Self {
        number as Self
    }
}

impl Real for f64 {
    fn of(number: f64) -> Self {
        number
    }
}

impl Pooling {
    /// Pools `[k, 4]` boxes of `[n, c, height, width]` to `[k, c, rows, columns]`, with no gradient.
    pub fn apply<T: Ops>(self, x: &T, boxes: &T, images: &T) -> Result<T> {
        self.apply_as(self, x, boxes, images)
    }

    fn apply_as<T: Ops>(self, function: impl HostFunction, x: &T, boxes: &T, images: &T) -> Result<T> {
        let (ty, numbers) = (x.tensor_type()?, images.element_type()?);
        ensure!(ty.shape.len() == 4, Shape, "expected [batch, channels, height, width], but got {ty}");
        ensure!(numbers.is_integer(), DType, "the images of the boxes must be integers, but are {numbers}");
        let samples = self.0.samples;
        ensure!(samples <= MAX_SAMPLING_RATIO, Argument, "the sampling ratio is {samples}, above {MAX_SAMPLING_RATIO}");
        let wide = if ty.dtype.accumulator() == DType::F32 { DType::F32 } else { DType::F64 };
        let corners = boxes.cast(DType::F32)?.mul(self.0.scale)?;
        let pooled = call(function, &[&x.cast(wide)?.move_axis(1, 3)?, &corners, &images.cast(DType::I64)?])?;
        pooled.move_axis(3, 1)?.cast(ty.dtype)
    }

    /// The sides of the bins along an axis of `len` pixels, for a region with these two ends.
    fn sides(self, axis: usize, [start, end]: [f32; 2], len: usize) -> Result<Vec<Side>> {
        let Self(how, kind) = self;
        let bins = how.size[axis];
        if kind == Bins::MaxOfPixels {
            let (start, size) = (start.round(), (end.round() - start.round() + 1.0).max(1.0) / bins as f32);
            let edge = |offset: f32| ((start + offset) as usize).min(len);
            let side = |bin: usize| {
                let inside = edge((bin as f32 * size).floor())..edge(((bin + 1) as f32 * size).ceil());
                Side {
                    samples: inside.len(),
                    is_within: !inside.is_empty(),
                    taps: inside.map(|at| (at, 1.0)).collect(),
                }
            };
            return Ok((0..bins).map(side).collect());
        }
        let (start, extent) = if how.is_aligned { (start - 0.5, end - start) } else { (start, (end - start).max(1.0)) };
        let size = extent / bins as f32;
        let count = if how.samples > 0 { how.samples } else { size.ceil() as usize };
        let is_small = count.saturating_mul(bins) <= MAX_ADAPTIVE_SAMPLES;
        ensure!(is_small, Argument, "a region of {extent} pixels is too large");
        Ok((0..bins).map(|bin| Side::sampled(start + bin as f32 * size, size, count, len)).collect())
    }

    /// Calls `visit` for each line of pixels that a bin of a region reads from images of `shape`. It gets the bin's offset,
    /// whether this is the first line of a bin that lies within the image, and the offset and weight of each pixel.
    fn for_each_line(
        self,
        shape: &[usize],
        corners: &[f32],
        image: i64,
        mut visit: impl FnMut(usize, bool, &[(usize, f64)]),
    ) -> Result<()> {
        let [batch, height, width, channels] = std::array::from_fn(|axis| shape[axis]);
        ensure!((0..batch as i64).contains(&image), Index, "a region is in image {image} of {batch}");
        limits::check_room(((self.0.size[0] + self.0.size[1]) * size_of::<Side>()) as u64)?;
        let rows = self.sides(0, [corners[1], corners[3]], height)?;
        let columns = self.sides(1, [corners[0], corners[2]], width)?;
        let bins = rows.iter().flat_map(|row| columns.iter().map(move |column| (row, column)));
        let mut line = Vec::new();
        for (bin, (row, column)) in bins.enumerate() {
            let share = if self.1 == Bins::Mean { 1.0 / (row.samples * column.samples) as f64 } else { 1.0 };
            let mut is_fresh = row.is_within && column.is_within;
            for &(y, y_weight) in &row.taps {
                limits::check()?;
                let first = (image as usize * height + y) * width;
                line.clear();
                line.extend(column.taps.iter().map(|&(x, weight)| ((first + x) * channels, y_weight * weight * share)));
                visit(bin * channels, std::mem::take(&mut is_fresh), &line);
            }
        }
        Ok(())
    }

    fn pool<T: Real>(self, [x, corners, images]: &[Tensor; 3]) -> Result<Tensor> {
        let (x, corners, images) = (x.contiguous()?, corners.to_vec::<f32>()?, images.to_vec::<i64>()?);
        let (channels, [down, across], takes_max) = (x.shape()[3], self.0.size, self.1 != Bins::Mean);
        let mut y = Tensor::zeros(&[images.len(), down, across, channels], x.dtype())?;
        if x.is_empty() || y.is_empty() {
            return Ok(y);
        }
        // Such a region's work is within a few passes over the image, so it need not watch for a deadline.
        let threads = if self.0.samples <= 8 { parallel::threads_for(x.device(), y.len()) } else { 1 };
        let pixels = x.as_slice::<T>()?;
        let regions = y.raw_mut::<T>()?.0.chunks_mut(down * across * channels).zip(corners.chunks(4).zip(images));
        parallel::for_each(x.device(), threads, regions, |(region, (corners, image))| {
            self.for_each_line(x.shape(), corners, image, |bin, starts_within, line| {
                let results = &mut region[bin..][..channels];
                if takes_max && starts_within {
                    results.fill(T::of(f64::NEG_INFINITY));
                }
                for &(pixel, weight) in line {
                    let weight = T::of(weight);
                    let terms = results.iter_mut().zip(pixels[pixel..].iter().map(|&value| value * weight));
                    if takes_max {
                        terms.for_each(|(result, term)| *result = if term > *result { term } else { *result });
                    } else {
                        terms.for_each(|(result, term)| *result = *result + term);
                    }
                }
            })
        })?;
        Ok(y)
    }

    /// The reverse of taking means: gives each pixel its share of the gradient of each bin that read it.
    fn spread<T: Real>(self, [x, corners, images, grad]: &[Tensor; 4]) -> Result<Tensor> {
        let (corners, images, grad) = (corners.to_vec::<f32>()?, images.to_vec::<i64>()?, grad.contiguous()?);
        let (mut total, channels) = (Tensor::zeros(x.shape(), x.dtype())?, x.shape()[3]);
        if x.is_empty() || grad.is_empty() {
            return Ok(total);
        }
        let (pixels, regions) = (total.as_mut_slice::<T>()?, grad.as_slice::<T>()?.chunks(grad.len() / images.len()));
        for (region, (corners, image)) in regions.zip(corners.chunks(4).zip(images)) {
            self.for_each_line(x.shape(), corners, image, |bin, _, line| {
                for &(pixel, weight) in line {
                    let shares = pixels[pixel..].iter_mut().zip(&region[bin..][..channels]);
                    shares.for_each(|(sum, &grad)| *sum = *sum + grad * T::of(weight));
                }
            })?;
        }
        Ok(total)
    }
}

impl HostFunction for Pooling {
    fn name(&self) -> &str {
        if self.1 == Bins::MaxOfPixels { "MaxRoiPool" } else { "RoiAlign" }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let ([x, boxes, images], [down, across]) = (exactly(self.name(), inputs)?, self.0.size);
        match &images.shape[..] {
            [count] if agree(&boxes.shape, &[count.clone(), 4.into()]) => {
                Ok(vec![TensorType::new(x.dtype, [count, &down.into(), &across.into(), &x.shape[3]])])
            }
            _ => bail!(Shape, "expected [k, 4] boxes and their [k] images, but got {boxes} and {images}"),
        }
    }

    fn compute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let inputs = exactly(self.name(), inputs)?;
        Ok(vec![if inputs[0].dtype() == DType::F32 { self.pool::<f32>(inputs) } else { self.pool::<f64>(inputs) }?])
    }

    fn compose(&self, inputs: &[Expr]) -> Result<Option<Expr>> {
        if self.1 == Bins::MaxOfPixels {
            return Ok(None);
        }
        self.0.gathered(exactly(self.name(), inputs)?, self.1 == Bins::Max)
    }
}

/// A pooling of means, with its gradient. It is a type of its own so that a program which only runs models leaves that out.
struct Means(Pooling);

impl HostFunction for Means {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        self.0.infer(inputs)
    }

    fn compute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.0.compute(inputs)
    }

    fn compose(&self, inputs: &[Expr]) -> Result<Option<Expr>> {
        self.0.compose(inputs)
    }

    fn gradients(&self, inputs: &[Expr], _: &Expr, grad: &Expr) -> Result<Vec<Expr>> {
        Ok(vec![call(Spread(self.0), &[&inputs[0], &inputs[1], &inputs[2], grad])?])
    }
}

/// The inputs of [`Means`] and the gradient of its output give the gradient of its images.
struct Spread(Pooling);

impl HostFunction for Spread {
    fn name(&self) -> &str {
        "RoiAlignGrad"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(inputs[..1].to_vec())
    }

    fn compute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (Self(pooling), inputs) = (self, exactly(self.name(), inputs)?);
        Ok(vec![if inputs[0].dtype() == DType::F32 {
            pooling.spread::<f32>(inputs)
        } else {
            pooling.spread::<f64>(inputs)
        }?])
    }
}

pub(crate) fn roi_align<T: Ops>(x: &T, boxes: &T, images: &T, how: RoiAlign) -> Result<T> {
    let pooling = Pooling(how, Bins::Mean);
    pooling.apply_as(Means(pooling), x, boxes, images)
}
