//! Pooling regions of interest to a fixed size. Where the work depends on each region's size, the host does it.

use std::ops::Range;

use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType};

use crate::error::{bail, ensure};
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("MaxRoiPool", 1, max_roi_pool), op("RoiAlign", 10, roi_align)];

// Limits on the samples along one side of a bin, which keep a malformed model from running for ever. Where the
// region's size sets their number, only those within the image cost more than a comparison.
const MAX_SAMPLING_RATIO: usize = 256;
const MAX_ADAPTIVE_SAMPLES: usize = 1 << 20;

/// The most samples that a device gathers at once, which take 128 MB.
const MAX_GATHERED: usize = 16 << 20;

/// Pools `[regions, 4]` corners (x, y, x, y) of `images`. For each region, `bins` prepares the rows and then the
/// columns from their two ends, their count and the image's size; `pool` then reduces one bin of one channel.
fn pool_regions<Bin>(
    node: &Node,
    [corners, images]: [&Expr; 2],
    counts: [usize; 2],
    bins: impl Fn([f32; 2], usize, usize) -> Result<Vec<Bin>> + Send + Sync + 'static,
    pool: impl Fn(&[f64], usize, &Bin, &Bin) -> f64 + Send + Sync + 'static,
    compose: impl Fn(&[Expr; 3]) -> Result<Option<Expr>> + Send + Sync + 'static,
) -> Result<Expr> {
    let (x, scale) = (node.input(0)?, node.attr_or("spatial_scale", 1.0f32)?);
    ensure!(x.ndim()? == 4, Shape, "expected [batch, channels, height, width], but got {}", x.ty());
    let corners = (corners.cast(DType::F32)? * scale).reshape([images.dim(0)?, 4.into()])?;
    let ty = TensorType::new(DType::F64, [images.dim(0)?, x.dim(1)?, counts[0].into(), counts[1].into()]);
    let inputs = [&x.cast(DType::F64)?, &corners, &images.cast(DType::I64)?];
    let compute = move |[x, corners, images]: [Tensor; 3]| {
        let (x, corners) = (x.contiguous()?, corners.to_vec::<f32>()?);
        let [batch, channels, height, width] = std::array::from_fn(|axis| x.shape()[axis]);
        let mut y = Tensor::zeros(&[images.len(), channels, counts[0], counts[1]], DType::F64)?;
        if x.is_empty() || y.is_empty() {
            return Ok(y);
        }
        let mut targets = y.raw_mut::<f64>()?.0.iter_mut();
        for (corners, image) in corners.chunks(4).zip(images.to_vec::<i64>()?) {
            ensure!((0..batch as i64).contains(&image), Index, "a region is in image {image} of {batch}");
            tensor_core::limits::check_room(((counts[0] + counts[1]) * size_of::<Bin>()) as u64)?;
            let rows = bins([corners[1], corners[3]], counts[0], height)?;
            let columns = bins([corners[0], corners[2]], counts[1], width)?;
            for plane in x.as_slice::<f64>()?.chunks(height * width).skip(image as usize * channels).take(channels) {
                let cells = rows.iter().flat_map(|row| columns.iter().map(move |column| (row, column)));
                for ((row, column), target) in cells.zip(&mut targets) {
                    tensor_core::limits::check()?;
                    *target = pool(plane, width, row, column);
                }
            }
        }
        Ok(y)
    };
    node.host_or(inputs, ty, compute, compose)?.cast(x.element_type()?)
}

/// The samples along one side of a bin.
struct Samples {
    count: usize,
    /// The index and weight of both neighbours of each sample within the image. The others count as 0.
    taps: Vec<(usize, f64)>,
}

impl Samples {
    fn new(start: f32, size: f32, count: usize, len: usize) -> Self {
        let positions = (0..count).map(|sample| start + (sample as f32 + 0.5) * size / count as f32);
        let neighbours = |position: f32| {
            let position = f64::from(position).clamp(0.0, (len - 1) as f64);
            [(position as usize, 1.0 - position.fract()), (position.ceil() as usize, position.fract())]
        };
        Self { count, taps: positions.filter(|at| (-1.0..=len as f32).contains(at)).flat_map(neighbours).collect() }
    }
}

fn roi_align(node: &Node) -> Result<Expr> {
    let counts = [node.attr_or("output_height", 1)?, node.attr_or("output_width", 1)?];
    let ratio = usize::try_from(node.attr_or("sampling_ratio", 0i64)?.max(0)).unwrap_or(usize::MAX);
    ensure!(ratio <= MAX_SAMPLING_RATIO, Argument, "sampling_ratio is {ratio}, above {MAX_SAMPLING_RATIO}");
    let takes_max = node.choice("mode", &[("avg", false), ("max", true)])?;
    let shifts = [("half_pixel", true), ("output_half_pixel", false)];
    let is_shifted = node.opset() >= 16 && node.choice("coordinate_transformation_mode", &shifts)?;

    let bins = move |[start, end]: [f32; 2], bins: usize, len: usize| {
        let (start, extent) = if is_shifted { (start - 0.5, end - start) } else { (start, (end - start).max(1.0)) };
        let size = extent / bins as f32;
        let count = if ratio > 0 { ratio } else { size.ceil() as usize };
        ensure!(
            count.saturating_mul(bins) <= MAX_ADAPTIVE_SAMPLES,
            Argument,
            "a region of {extent} pixels is too large"
        );
        Ok((0..bins).map(|bin| Samples::new(start + bin as f32 * size, size, count, len)).collect())
    };
    let pool = move |plane: &[f64], width: usize, row: &Samples, column: &Samples| {
        let across =
            |&(y, down): &(usize, f64)| column.taps.iter().map(move |(x, right)| plane[y * width + x] * down * right);
        let (terms, count) = (row.taps.iter().flat_map(across), (row.count * column.count).max(1));
        if !takes_max {
            return terms.sum::<f64>() / count as f64;
        }
        // ONNX takes the largest weighted neighbour, not the largest interpolated value.
        let is_within = row.taps.len() * column.taps.len() == 4 * count;
        terms.fold(if is_within { f64::NEG_INFINITY } else { 0.0 }, f64::max)
    };
    let grid = Grid { counts, ratio, is_shifted, takes_max };
    pool_regions(node, [node.input(1)?, node.input(2)?], counts, bins, pool, move |inputs| grid.gathered(inputs))
}

/// The attributes of a RoiAlign.
struct Grid {
    counts: [usize; 2],
    ratio: usize,
    is_shifted: bool,
    takes_max: bool,
}

impl Grid {
    /// [`Samples`] along `axis` for every region at once: indices and weights of shape `[regions, bins, taps]`.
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
        let Ok(&[batch, channels, height, width, regions]) = sizes.as_deref() else { return Ok(None) };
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
        let terms = x.move_axis(1, 3)?.flatten(0, 2)?.index_select(0, &pixels)?.mul(down)?.mul(across)?;
        let pooled = if self.takes_max {
            terms.max([2, 4], false)?
        } else {
            terms.sum([2, 4], false)?.div(self.ratio * self.ratio)?
        };
        pooled.move_axis(3, 1).map(Some)
    }
}

fn max_roi_pool(node: &Node) -> Result<Expr> {
    let (regions, counts) = (node.input(1)?, node.attr::<Vec<usize>>("pooled_shape")?);
    let &[rows, columns] = counts.as_slice() else {
        bail!(Argument, "pooled_shape must have 2 entries, but is {counts:?}")
    };
    let bins = |[start, end]: [f32; 2], bins: usize, len: usize| {
        let (start, size) = (start.round(), (end.round() - start.round() + 1.0).max(1.0) / bins as f32);
        let edge = |offset: f32| ((start + offset) as usize).min(len);
        Ok((0..bins).map(|bin| edge((bin as f32 * size).floor())..edge(((bin + 1) as f32 * size).ceil())).collect())
    };
    let pool = |plane: &[f64], width: usize, rows: &Range<usize>, columns: &Range<usize>| {
        rows.clone().flat_map(|y| columns.clone().map(move |x| plane[y * width + x])).reduce(f64::max).unwrap_or(0.0)
    };
    pool_regions(node, [&regions.narrow(1, 1, 4)?, &regions.select(1, 0)?], [rows, columns], bins, pool, |_| Ok(None))
}
