//! Decoding image files.

use tensor_core::internal::decode_image;
use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType};

use crate::ops::{Entry, op};
use crate::{Error, Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("ImageDecoder", 20, image_decoder)];

/// The shares of red, green and blue in grey by ITU-R BT.601, in 65,536ths.
const LUMA: [u32; 3] = [19595, 38470, 7471];

fn image_decoder(node: &Node) -> Result<Expr> {
    let formats = [("RGB", (3, false)), ("BGR", (3, true)), ("Grayscale", (1, false))];
    let (channels, is_reversed): (usize, bool) = node.choice("pixel_format", &formats)?;
    let ty = TensorType::new(DType::U8, [Dim::unknown(), Dim::unknown(), channels.into()]);
    let pixels = node.host([node.input(0)?], ty, move |[bytes]| {
        hayro_jpeg2000::integration::register_decoding_hook();
        let bytes = bytes.to_vec()?;
        let image = match decode_image(&bytes, 3) {
            Ok(_) if is_cut_off_jpeg2000(&bytes) => Default::default(),
            Ok((image, _)) if image.color().bytes_per_pixel() == image.color().channel_count() => image,
            Ok((deep, _)) => deep.into_rgb8().into(),
            Err(error @ Error::Limit(_)) => return Err(error),
            // The specification asks for an empty image if the bytes cannot be decoded.
            Err(_) => Default::default(),
        };
        let shape = [image.height() as usize, image.width() as usize, channels];
        let colours = image.as_bytes().chunks_exact(image.color().channel_count().into()).map(rgb);
        let pixels = if channels == 1 { colours.map(grey).collect() } else { Vec::from_iter(colours).into_flattened() };
        Tensor::from_vec(pixels, &shape)
    })?;
    if is_reversed { pixels.flip(2) } else { Ok(pixels) }
}

/// Whether these are JPEG 2000 with no end marker after the last tile's header. Its decoder makes do with what there is.
fn is_cut_off_jpeg2000(bytes: &[u8]) -> bool {
    const SIGNATURES: [&[u8]; 2] = [b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"];
    const TILE: &[u8] = b"\xff\x90\0\x0a";
    const END: &[u8] = b"\xff\xd9";
    let last = |marker: &[u8]| bytes.windows(marker.len()).rposition(|window| window == marker);
    SIGNATURES.iter().any(|signature| bytes.starts_with(signature)) && last(END) <= last(TILE)
}

/// The colour of a pixel that is grey or RGB, either with or without alpha.
fn rgb(pixel: &[u8]) -> [u8; 3] {
    match *pixel {
        [red, green, blue, ..] => [red, green, blue],
        _ => [pixel[0]; 3],
    }
}

fn grey(rgb: [u8; 3]) -> u8 {
    let weighted: u32 = rgb.iter().zip(LUMA).map(|(&channel, share)| u32::from(channel) * share).sum();
    ((weighted + (1 << 15)) >> 16) as u8
}
