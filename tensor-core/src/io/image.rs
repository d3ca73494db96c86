//! Images as `[height, width, channels]` tensors: grey, grey and alpha, RGB or RGBA.

use std::io::Cursor;
use std::path::Path;

use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageFormat, ImageReader, Pixel};

use super::file::{self, malformed};
use crate::error::bail;
use crate::{DType, Element, Error, Result, Tensor};

/// Reads a PNG, JPEG, WebP, GIF, BMP, TIFF or PNM file, turned upright as its EXIF data says. The tensor has the
/// file's own channels and depth: `u8`, `u16` or `f32`.
pub fn load_image(path: impl AsRef<Path>) -> Result<Tensor> {
    file::load(path.as_ref(), |bytes| from_image(&decode(bytes.as_ref())?))
}

fn decode(bytes: &[u8]) -> Result<DynamicImage> {
    let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format().map_err(malformed)?;
    let mut decoder = reader.into_decoder().map_err(malformed)?;
    crate::limits::check_room(decoder.total_bytes())?;
    image::Limits::default().reserve(decoder.total_bytes()).map_err(malformed)?;
    let orientation = decoder.orientation().map_err(malformed)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(malformed)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// Writes a tensor that [`to_image`] takes, in the format that the file's extension names.
pub fn save_image(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let path = path.as_ref();
    let image = to_image(tensor)?;
    let format = ImageFormat::from_path(path).map_err(|cause| Error::Argument(cause.to_string()))?;
    file::save(path, |writer| image.write_to(writer, format).map_err(std::io::Error::other))
}

/// The pixels of an image.
pub fn from_image(image: &DynamicImage) -> Result<Tensor> {
    let color = image.color();
    let dtype = match color.bytes_per_pixel() / color.channel_count() {
        1 => DType::U8,
        2 => DType::U16,
        _ => DType::F32,
    };
    let shape = [image.height() as usize, image.width() as usize, color.channel_count().into()];
    Tensor::from_bytes(image.as_bytes(), dtype, &shape)
}

/// The image of `u8` or `u16` pixels with one to four channels, or of `f32` ones with three or four. A matrix is grey.
pub fn to_image(tensor: &Tensor) -> Result<DynamicImage> {
    Ok(match (tensor.dtype(), tensor.shape()) {
        (DType::U8, [_, _] | [_, _, 1]) => DynamicImage::ImageLuma8(pixels(tensor)?),
        (DType::U8, [_, _, 2]) => DynamicImage::ImageLumaA8(pixels(tensor)?),
        (DType::U8, [_, _, 3]) => DynamicImage::ImageRgb8(pixels(tensor)?),
        (DType::U8, [_, _, 4]) => DynamicImage::ImageRgba8(pixels(tensor)?),
        (DType::U16, [_, _] | [_, _, 1]) => DynamicImage::ImageLuma16(pixels(tensor)?),
        (DType::U16, [_, _, 2]) => DynamicImage::ImageLumaA16(pixels(tensor)?),
        (DType::U16, [_, _, 3]) => DynamicImage::ImageRgb16(pixels(tensor)?),
        (DType::U16, [_, _, 4]) => DynamicImage::ImageRgba16(pixels(tensor)?),
        (DType::F32, [_, _, 3]) => DynamicImage::ImageRgb32F(pixels(tensor)?),
        (DType::F32, [_, _, 4]) => DynamicImage::ImageRgba32F(pixels(tensor)?),
        (dtype, shape) => {
            bail!(Shape, "an image is u8 or u16 [height, width, 1 to 4 channels], but got {dtype}{shape:?}")
        }
    })
}

fn pixels<P: Pixel<Subpixel: Element>>(tensor: &Tensor) -> Result<ImageBuffer<P, Vec<P::Subpixel>>> {
    let (shape, elements) = (tensor.shape(), tensor.to_vec()?);
    let sizes = u32::try_from(shape[1]).ok().zip(u32::try_from(shape[0]).ok());
    let image = sizes.and_then(|(width, height)| ImageBuffer::from_raw(width, height, elements));
    image.ok_or_else(|| Error::Shape(format!("{shape:?} is too large for an image")))
}
