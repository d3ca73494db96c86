//! Decoding image files.

use image::{DynamicImage, ImageDecoder, ImageReader};
use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType};

use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("ImageDecoder", 20, image_decoder)];

/// The shares of red, green and blue in grey by ITU-R BT.601, in 65,536ths.
const LUMA: [i32; 3] = [19595, 38470, 7471];

fn image_decoder(node: &Node) -> Result<Expr> {
    let ty = TensorType::new(DType::U8, [Dim::unknown(), Dim::unknown(), 3.into()]);
    let rgb = node.host([node.input(0)?], ty, |[bytes]| {
        // The specification asks for an empty image if the bytes cannot be decoded.
        let image = decode(&bytes.to_vec()?)?.unwrap_or_default().into_rgb8();
        let shape = [image.height() as usize, image.width() as usize, 3];
        Tensor::from_vec(image.into_raw(), &shape)
    })?;
    let grey =
        (rgb.cast(DType::I32)? * Expr::from(Tensor::vector(LUMA))).sum(2, true)?.add(1 << 15)?.div_trunc(1 << 16)?;
    node.choice("pixel_format", &[("RGB", rgb.clone()), ("BGR", rgb.flip(2)?), ("Grayscale", grey.cast(DType::U8)?)])
}

fn decode(bytes: &[u8]) -> Result<Option<DynamicImage>> {
    hayro_jpeg2000::integration::register_decoding_hook();
    let reader = ImageReader::new(std::io::Cursor::new(bytes)).with_guessed_format();
    let Some(decoder) = reader.ok().and_then(|reader| reader.into_decoder().ok()) else { return Ok(None) };
    tensor_core::limits::check_room(decoder.total_bytes())?;
    Ok(DynamicImage::from_decoder(decoder).ok())
}
