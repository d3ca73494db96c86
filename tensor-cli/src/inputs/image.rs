//! Fits an image to an input's declared type, and to what the model's metadata says of its pixels.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use tensor_core::ops::Resize;
use tensor_core::prelude::*;
use tensor_onnx::{Size, ValueType};

/// ITU-R BT.601's weights of red, green and blue in brightness.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

/// The values of ONNX's `Image.BitmapPixelFormat`, each with the channels that it takes from red, green, blue and alpha.
const FORMATS: &[(&str, &[i64])] =
    &[("Gray8", &[0]), ("Rgb8", &[0, 1, 2]), ("Bgr8", &[2, 1, 0]), ("Rgba8", &[0, 1, 2, 3]), ("Bgra8", &[2, 1, 0, 3])];

/// The values of ONNX's `Image.NominalPixelRange`, each with its black and its white.
const RANGES: &[(&str, [f32; 2])] = &[
    ("NominalRange_0_255", [0.0, 255.0]),
    ("Normalized_0_1", [0.0, 1.0]),
    ("Normalized_1_1", [-1.0, 1.0]),
    ("NominalRange_16_235", [16.0, 235.0]),
];

type Metadata = HashMap<String, String>;

#[derive(clap::Args)]
pub struct ImageArgs {
    /// Subtract these from an image's channels, after scaling floats to 0..1 and integers to 0..255
    #[arg(long, value_name = "R,G,B", value_delimiter = ',', allow_hyphen_values = true)]
    mean: Vec<f32>,
    /// Then divide its channels by these. With either option, the model's own pixel range is not applied
    #[arg(long, value_name = "R,G,B", value_delimiter = ',')]
    std: Vec<f32>,
}

/// The meaning of the model's entry for `key`, if it has one. ONNX ignores the case of keys and values.
fn stated<T: Copy>(metadata: &Metadata, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
    let Some((_, value)) = metadata.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)) else { return Ok(None) };
    let Some((_, meaning)) = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value)) else {
        bail!("the model's {key} is {value:?}, not one of {:?}", Vec::from_iter(choices.iter().map(|(name, _)| name)));
    };
    Ok(Some(*meaning))
}

/// How an input holds an image.
struct Layout {
    channels: usize,
    /// The height and the width, where they are fixed.
    sizes: [Option<usize>; 2],
    channels_first: bool,
}

impl Layout {
    /// Channels come first, unless only the last size is a count of them. `stated` is the model's own count.
    fn of(shape: &[Option<usize>], stated: Option<usize>) -> Option<Self> {
        let &[.., first, middle, last] = shape else { return None };
        let leading = |channels| Self { channels, sizes: [middle, last], channels_first: true };
        let trailing = |channels| Self { channels, sizes: [first, middle], channels_first: false };
        match (first, last) {
            (Some(channels), _) if first == stated && last != Some(1) => Some(leading(channels)),
            (_, Some(channels)) if last == stated => Some(trailing(channels)),
            (Some(3), _) => Some(leading(3)),
            (_, Some(channels @ (1 | 3))) => Some(trailing(channels)),
            (Some(1), _) => Some(leading(1)),
            (None, _) => Some(leading(stated.unwrap_or(3))),
            _ => None,
        }
    }
}

/// `[height, width, channels]` with values from 0 to 1, as grey, RGB or RGBA.
fn with_channels(pixels: &Tensor, channels: usize) -> Result<Tensor> {
    let white = if pixels.dtype().is_float() { 1.0 } else { pixels.dtype().limits().1.to_f64() };
    let part = |start: usize, count: usize| pixels.narrow(2, start, count)?.cast(DType::F32)?.div(white);
    let colour_count = if pixels.shape()[2] < 3 { 1 } else { 3 };
    let colours = part(0, colour_count)?;
    Ok(match (colour_count, channels) {
        (3, 1) => colours.mul(Tensor::vector(LUMA))?.sum(2, true)?,
        (_, 4) if pixels.shape()[2] > colour_count => {
            Tensor::concat(&[colours.expand([3])?, part(colour_count, 1)?], 2)?
        }
        (_, 4) => colours.expand([3])?.pad([(0, 1)], 1.0)?,
        _ => colours.expand([channels])?,
    })
}

impl ImageArgs {
    /// The pixels in the declared layout and type, stretched to any fixed size, and in the model's order and range.
    pub fn fit(&self, pixels: &Tensor, declared: &ValueType, metadata: &Metadata) -> Result<Tensor> {
        let (dtype, shape) = match declared {
            ValueType::Tensor { dtype, shape: Some(shape) } => (*dtype, shape.iter().map(Size::fixed).collect()),
            ValueType::Tensor { dtype, shape: None } => (*dtype, vec![None; 4]),
            _ => (None, vec![None; 4]),
        };
        let (dtype, order) = (dtype.unwrap_or(DType::F32), stated(metadata, "Image.BitmapPixelFormat", FORMATS)?);
        let Some(layout) = Layout::of(&shape, order.map(<[_]>::len)) else { bail!("an image does not fit {declared}") };
        let sizes = [0, 1].map(|axis| layout.sizes[axis].unwrap_or(pixels.shape()[axis]));
        let planes = with_channels(&pixels.to(&tensor_cpu::device())?, layout.channels)?.move_axis(2, 0)?;
        let image = planes.resize(sizes, Resize::LINEAR.antialias())?.move_axis(0, 2)?;

        let mut image = self.normalised(&image, dtype, metadata)?;
        // The metadata speaks for the whole model, which may also take a mask of one channel.
        if let Some(order) = order.filter(|order| order.len() == layout.channels) {
            image = image.index_select(2, &Tensor::vector(order))?;
        }
        let image = if layout.channels_first { image.move_axis(2, 0)? } else { image };
        Ok(converted(&image, dtype)?.along(shape.len() - 3, shape.len())?.to(&Device::default())?)
    }

    /// Takes `[height, width, channels]` from 0 and 1 to the range that the options, the model or the type asks for.
    fn normalised(&self, image: &Tensor, dtype: DType, metadata: &Metadata) -> Result<Tensor> {
        let usual = if dtype.is_float() { [0.0, 1.0] } else { [0.0, 255.0] };
        let [black, white] = match dtype {
            _ if !(self.mean.is_empty() && self.std.is_empty()) => usual,
            // A quantised input spends all its codes on the range, whatever real numbers they stand for.
            DType::I8 => [-128.0, 127.0],
            _ => match stated(metadata, "Image.NominalPixelRange", RANGES)? {
                Some(range @ [_, white]) if dtype.is_float() || white > 1.0 => range,
                _ => usual,
            },
        };
        let channels = image.shape()[2];
        let per_channel = |list: &[f32], default: f32| {
            ensure!(list.len() < 2 || list.len() == channels, "{list:?} does not fit an image of {channels} channels");
            Ok(if list.is_empty() { Tensor::scalar(default) } else { Tensor::vector(list) })
        };
        let scaled = image.mul(white - black)?.add(black)?;
        Ok(scaled.sub(per_channel(&self.mean, 0.0)?)?.div(per_channel(&self.std, 1.0)?)?)
    }
}

/// The image in `dtype`, which must have room for its values.
fn converted(image: &Tensor, dtype: DType) -> Result<Tensor> {
    if dtype.is_float() || image.is_empty() {
        return Ok(image.cast(dtype)?);
    }
    let (image, (least, most)) = (image.round()?, dtype.limits());
    let (low, high) = (image.min(.., false)?.item::<f32>()?, image.max(.., false)?.item::<f32>()?);
    ensure!(
        least.to_f64() <= low.into() && most.to_f64() >= high.into(),
        "the image's values run from {low} to {high}, which {dtype} cannot hold: choose a --mean and --std that fit"
    );
    Ok(image.cast(dtype)?)
}
