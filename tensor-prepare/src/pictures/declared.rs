//! What a model's own file says of the pictures that it takes.

use std::collections::HashMap;

use tensor_core::internal::bail;

use crate::Result;

/// The values of ONNX's `Image.BitmapPixelFormat`, each with the channels that it takes from red, green, blue and alpha.
pub const FORMATS: &[(&str, &[i64])] =
    &[("Gray8", &[0]), ("Rgb8", &[0, 1, 2]), ("Bgr8", &[2, 1, 0]), ("Rgba8", &[0, 1, 2, 3]), ("Bgra8", &[2, 1, 0, 3])];

/// The values of ONNX's `Image.NominalPixelRange`, each with its black and its white.
pub const RANGES: &[(&str, [f32; 2])] = &[
    ("NominalRange_0_255", [0.0, 255.0]),
    ("Normalized_0_1", [0.0, 1.0]),
    ("Normalized_1_1", [-1.0, 1.0]),
    ("NominalRange_16_235", [16.0, 235.0]),
];

/// The meaning of the model's entry for `key`, if it has one. ONNX ignores the case of keys and values.
pub fn stated<T: Copy>(metadata: &HashMap<String, String>, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
    let Some((_, value)) = metadata.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)) else { return Ok(None) };
    let Some((_, meaning)) = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value)) else {
        bail!(
            Format,
            "the model's {key} is {value:?}, not one of {:?}",
            Vec::from_iter(choices.iter().map(|(name, _)| name))
        );
    };
    Ok(Some(*meaning))
}

/// How an input holds an image.
#[derive(Debug)]
pub struct Layout {
    pub channels: usize,
    /// The height and the width, where they are fixed.
    pub sizes: [Option<usize>; 2],
    pub channels_first: bool,
}

impl Layout {
    /// Channels come first, unless only the last size is a count of them. `stated` is the model's own count.
    pub fn of(shape: &[Option<usize>], stated: Option<usize>) -> Option<Self> {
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
