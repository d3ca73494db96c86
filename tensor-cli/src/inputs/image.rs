//! Fits an image to an input's declared type.

use anyhow::{Result, bail, ensure};
use tensor_core::ops::Resize;
use tensor_core::prelude::*;
use tensor_onnx::{Size, ValueType};

/// ITU-R BT.601's weights of red, green and blue in brightness.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

#[derive(clap::Args)]
pub struct ImageArgs {
    /// Subtract these from an image's channels, after scaling floats to 0..1
    #[arg(long, value_name = "R,G,B", value_delimiter = ',', allow_hyphen_values = true, default_value = "0")]
    mean: Vec<f32>,
    /// Then divide its channels by these
    #[arg(long, value_name = "R,G,B", value_delimiter = ',', default_value = "1")]
    std: Vec<f32>,
}

fn fixed(size: &Size) -> Option<usize> {
    if let Size::Fixed(size) = size { Some(*size) } else { None }
}

/// `[height, width, channels]` with values from 0 to 1, as grey or RGB. Transparency is dropped.
fn with_channels(pixels: &Tensor, channels: usize) -> Result<Tensor> {
    let white = if pixels.dtype().is_float() { 1.0 } else { pixels.dtype().limits().1.to_f64() };
    let colours = pixels.narrow(2, 0, if pixels.shape()[2] < 3 { 1 } else { 3 })?.cast(DType::F32)?.div(white)?;
    Ok(match (colours.shape()[2], channels) {
        (3, 1) => colours.mul(Tensor::vector(LUMA))?.sum(2, true)?,
        _ => colours.expand([channels])?,
    })
}

impl ImageArgs {
    /// The pixels in the declared layout, channels first unless the shape ends in 1 or 3, and stretched to any
    /// fixed size. Integer types get values from 0 to 255.
    pub fn fit(&self, pixels: &Tensor, declared: &ValueType) -> Result<Tensor> {
        let (dtype, shape) = match declared {
            ValueType::Tensor { dtype, shape: Some(shape) } => (*dtype, shape.iter().map(fixed).collect()),
            ValueType::Tensor { dtype, shape: None } => (*dtype, vec![None; 4]),
            _ => (None, vec![None; 4]),
        };
        let (channels, sizes, channels_first) = match shape[..] {
            [.., Some(3), height, width] => (3, [height, width], true),
            [.., height, width, Some(channels @ (1 | 3))] => (channels, [height, width], false),
            [.., Some(1), height, width] => (1, [height, width], true),
            [.., None, height, width] => (3, [height, width], true),
            _ => bail!("an image does not fit {declared}"),
        };
        for list in [&self.mean, &self.std] {
            ensure!([1, channels].contains(&list.len()), "{list:?} does not fit an image of {channels} channels");
        }
        let sizes = [0, 1].map(|axis| sizes[axis].unwrap_or(pixels.shape()[axis]));
        let planes = with_channels(&pixels.to(&tensor_cpu::device())?, channels)?.move_axis(2, 0)?;
        let image = planes.resize(sizes, Resize::LINEAR.antialias())?.move_axis(0, 2)?.to(&Device::host())?;

        let dtype = dtype.unwrap_or(DType::F32);
        let scaled = if dtype.is_float() { image } else { image.mul(255)?.round()? };
        let image = scaled.sub(Tensor::vector(self.mean.clone()))?.div(Tensor::vector(self.std.clone()))?;
        let image = if channels_first { image.move_axis(2, 0)? } else { image };
        Ok(image.cast(dtype)?.along(shape.len() - 3, shape.len())?)
    }
}
