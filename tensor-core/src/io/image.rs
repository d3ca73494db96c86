//! Images as `[height, width, channels]` tensors: grey, grey and alpha, RGB or RGBA.

use std::io::Cursor;
use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageFormat, ImageReader, Pixel};

use super::file::{self, malformed};
use crate::error::{bail, ensure};
use crate::ops::Views;
use crate::{DType, Element, Error, Result, Tensor};

/// The most that a file may decode to. A few kilobytes can describe gigabytes of pixels.
const MAX_BYTES: u64 = 512 << 20;

/// Reads a PNG, JPEG, WebP, GIF, BMP, TIFF or PNM file, turned upright as its EXIF data says. The tensor has the
/// file's own channels and depth: `u8`, `u16` or `f32`. A file that ends before its picture does is an error.
pub fn load_image(path: impl AsRef<Path>) -> Result<Tensor> {
    file::load(path.as_ref(), |bytes| {
        let (image, orientation) = decode_image(bytes.as_ref(), 1)?;
        let stored = from_image(&image)?;
        drop(image);
        upright(stored, orientation)
    })
}

fn upright(stored: Tensor, orientation: Orientation) -> Result<Tensor> {
    let (is_transposed, flipped): (bool, &[usize]) = match orientation {
        Orientation::NoTransforms => return Ok(stored),
        Orientation::FlipVertical => (false, &[0]),
        Orientation::FlipHorizontal => (false, &[1]),
        Orientation::Rotate180 => (false, &[0, 1]),
        Orientation::Rotate90FlipH => (true, &[]),
        Orientation::Rotate270 => (true, &[0]),
        Orientation::Rotate90 => (true, &[1]),
        Orientation::Rotate270FlipH => (true, &[0, 1]),
    };
    let turned = if is_transposed { stored.transpose(0, 1)? } else { stored };
    flipped.iter().try_fold(turned, |pixels, &axis| pixels.flip(axis))?.contiguous()
}

/// The picture in a file as it is stored, and how to turn it upright. The caller will hold `pixel_bytes` for each pixel,
/// or what the file does if that is more; a picture too large for that is an [`Error::Limit`].
pub fn decode_image(bytes: &[u8], pixel_bytes: u64) -> Result<(DynamicImage, Orientation)> {
    let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format().map_err(malformed)?;
    // The decoders of the other formats above notice for themselves, but JPEG's fills what is missing with grey.
    let is_cut_off = reader.format() == Some(ImageFormat::Jpeg) && !reaches_jpeg_end(bytes);
    ensure!(!is_cut_off, Format, "the JPEG is cut off: it has no end marker");
    let mut decoder = reader.into_decoder().map_err(malformed)?;
    let (width, height) = decoder.dimensions();
    let needed = decoder.total_bytes().max((u64::from(width) * u64::from(height)).saturating_mul(pixel_bytes));
    crate::limits::check_room(needed)?;
    ensure!(
        needed <= MAX_BYTES,
        Limit,
        "a picture of {width} by {height} is over the limit of {} MiB",
        MAX_BYTES >> 20
    );
    let orientation = decoder.orientation().map_err(malformed)?;
    Ok((DynamicImage::from_decoder(decoder).map_err(malformed)?, orientation))
}

/// Whether a JPEG gets as far as its end marker. Segments are stepped over, since a thumbnail in one has its own.
fn reaches_jpeg_end(mut rest: &[u8]) -> bool {
    const END: u8 = 0xd9;
    loop {
        let skipped = match *rest {
            [] => return false,
            [0xff, END, ..] => return true,
            // These markers start a segment, with its length. The others stand alone, or escape a byte of a scan.
            [0xff, 0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
            _ => 1,
        };
        rest = rest.get(skipped..).unwrap_or_default();
    }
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
