//! From a picture to the input of a model.

mod declared;
mod frame;
mod settings;

use std::collections::HashMap;
use std::path::Path;

use tensor_core::internal::{bail, ensure};
use tensor_core::io::load_image;
use tensor_core::prelude::*;
use tensor_onnx::{Size, ValueType};

use self::declared::{FORMATS, Layout, RANGES, stated};
pub use self::settings::{Fit, PictureSettings};
use crate::{Result, Source};

/// ITU-R BT.601's weights of red, green and blue in brightness.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

/// Prepares pictures for one input of a model, in its layout and type.
#[derive(Debug)]
pub struct Pictures {
    input: String,
    settings: PictureSettings,
    dtype: DType,
    rank: usize,
    layout: Layout,
    /// The channels that the input takes from red, green, blue and alpha, if they are not in that order.
    order: Option<&'static [i64]>,
    /// The values of black and of white, before the mean and the deviation.
    range: [f32; 2],
}

impl Pictures {
    /// For a model with one input.
    pub fn new(source: &Source, settings: PictureSettings) -> Result<Self> {
        let inputs = source.inputs()?;
        let [input] = &inputs[..] else {
            let names = Vec::from_iter(inputs.iter().map(|input| &input.name));
            bail!(Argument, "a picture fills one input, and the model has {names:?}");
        };
        Self::for_input(&input.name, &input.ty, &source.metadata(), settings)
    }

    /// For any one input of a model that has this metadata.
    #[doc(hidden)]
    pub fn for_input(
        name: &str,
        declared: &ValueType,
        metadata: &HashMap<String, String>,
        settings: PictureSettings,
    ) -> Result<Self> {
        let (dtype, shape) = match declared {
            ValueType::Tensor { dtype, shape: Some(shape) } => (*dtype, shape.iter().map(Size::fixed).collect()),
            ValueType::Tensor { dtype, shape: None } => (*dtype, vec![None; 4]),
            _ => (None, vec![None; 4]),
        };
        let (dtype, order) = (dtype.unwrap_or(DType::F32), stated(metadata, "Image.BitmapPixelFormat", FORMATS)?);
        let Some(mut layout) = Layout::of(&shape, order.map(<[_]>::len)) else {
            bail!(Shape, "an image does not fit {declared}");
        };
        if let Some(size) = settings.size {
            let fits = layout.sizes.iter().zip(size).all(|(fixed, side)| fixed.is_none_or(|fixed| fixed == side));
            ensure!(fits, Shape, "a picture of {} by {} does not fit {declared}", size[0], size[1]);
            layout.sizes = size.map(Some);
        }
        let mut sides = settings.resize.into_iter().chain(settings.size).flatten();
        ensure!(sides.all(|side| side > 0), Argument, "a picture cannot be given a side of 0");
        let channels = layout.channels;
        for list in [&settings.mean, &settings.std] {
            let fits = list.len() < 2 || list.len() == channels;
            ensure!(fits, Shape, "{list:?} does not fit an image of {channels} channels");
        }
        ensure!(!settings.std.contains(&0.0), Argument, "cannot divide by the deviations {:?}", settings.std);

        let usual = if dtype.is_float() { [0.0, 1.0] } else { [0.0, 255.0] };
        let range = match dtype {
            _ if !(settings.mean.is_empty() && settings.std.is_empty()) => usual,
            // A quantised input spends all its codes on the range, whatever real numbers they stand for.
            DType::I8 => [-128.0, 127.0],
            _ => match stated(metadata, "Image.NominalPixelRange", RANGES)? {
                Some(range @ [_, white]) if dtype.is_float() || white > 1.0 => range,
                _ => usual,
            },
        };
        // The metadata speaks for the whole model, which may also take a mask of one channel.
        let order = settings.bgr.then_some(&[2, 1, 0][..]).or(order).filter(|order| order.len() == channels);
        Ok(Self { input: name.into(), settings, dtype, rank: shape.len(), layout, order, range })
    }

    /// The name of the input.
    pub fn input(&self) -> &str {
        &self.input
    }

    /// Reads a file, turns it upright as its EXIF data says, and prepares it on `device`.
    pub fn load(&self, path: impl AsRef<Path>, device: &Device) -> Result<Tensor> {
        self.prepare(&load_image(path)?.to(device)?)
    }

    /// A batch of one picture, from `[height, width, channels]` pixels: grey or RGB, with or without alpha. Integers
    /// run from 0 to their type's largest value, and floats from 0 to 1.
    pub fn prepare(&self, pixels: &Tensor) -> Result<Tensor> {
        let (dtype, shape) = (pixels.dtype(), pixels.shape());
        ensure!(
            matches!(shape, [_, _, 1..=4]) && !pixels.is_empty(),
            Shape,
            "a picture is [height, width, 1 to 4 channels], not {shape:?}"
        );
        let is_pixel = dtype.is_float() || matches!(dtype, DType::U8 | DType::U16);
        ensure!(is_pixel, DType, "a picture has u8, u16 or floats, not {dtype}");
        let white = if dtype.is_float() { 1.0 } else { dtype.limits().1.to_f64() };
        let planes = planes(pixels, white, self.layout.channels)?;
        let mut image = self.normalised(&self.settings.framed(&planes, white, self.layout.sizes)?, white)?;
        if let Some(order) = self.order {
            image = image.index_select(0, &Tensor::vector(order))?;
        }
        let image = if self.layout.channels_first { image } else { image.move_axis(0, 2)? };
        converted(&image, self.dtype)?.along(self.rank - 3, self.rank)
    }

    /// Takes planes from 0 and `white` to the input's range, less the mean and over the deviation.
    fn normalised(&self, planes: &Tensor, white: f64) -> Result<Tensor> {
        let per_channel = |list: &[f32], default: f32| {
            if list.is_empty() { Ok(Tensor::scalar(default)) } else { Tensor::vector(list).along(0, 3) }
        };
        let [low, high] = self.range;
        let scaled = planes.div(white)?.mul(high - low)?.add(low)?;
        scaled.sub(per_channel(&self.settings.mean, 0.0)?)?.div(per_channel(&self.settings.std, 1.0)?)
    }
}

/// `[channels, height, width]` of `f32`, as grey, RGB or RGBA.
fn planes(pixels: &Tensor, white: f64, channels: usize) -> Result<Tensor> {
    let part = |start: usize, count: usize| pixels.narrow(2, start, count)?.cast(DType::F32);
    let colour_count = if pixels.shape()[2] < 3 { 1 } else { 3 };
    let colours = part(0, colour_count)?;
    let pixels = match (colour_count, channels) {
        (3, 1) => colours.mul(Tensor::vector(LUMA))?.sum(2, true)?,
        (_, 4) if pixels.shape()[2] > colour_count => {
            Tensor::concat(&[colours.expand([3])?, part(colour_count, 1)?], 2)?
        }
        (_, 4) => colours.expand([3])?.pad([(0, 1)], white)?,
        _ => colours.expand([channels])?,
    };
    pixels.move_axis(2, 0)
}

/// The image in `dtype`, which must have room for its values.
fn converted(image: &Tensor, dtype: DType) -> Result<Tensor> {
    if dtype.is_float() || image.is_empty() {
        return image.cast(dtype);
    }
    let (image, (least, most)) = (image.round()?, dtype.limits());
    let (low, high) = (image.min(.., false)?.item::<f32>()?, image.max(.., false)?.item::<f32>()?);
    ensure!(
        least.to_f64() <= low.into() && most.to_f64() >= high.into(),
        Argument,
        "the image's values run from {low} to {high}, which {dtype} cannot hold: choose a mean and a deviation that fit"
    );
    image.cast(dtype)
}
