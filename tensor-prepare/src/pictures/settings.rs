//! How a picture is prepared, and what transformers' and timm's files say of that.

use serde_json::Value;
use tensor_core::internal::{bail, ensure};
use tensor_core::ops::Resize;

use crate::{Result, Source};

/// How a picture of another shape is brought to a size.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Fit {
    /// Each side is scaled to its own size.
    Stretch,
    /// It keeps its shape and covers the size. The centre is cut out.
    Crop,
    /// It keeps its shape and lies within the size. The rest is filled.
    Letterbox,
}

/// How a picture is prepared: it is scaled, put in the centre of a frame, and normalised.
///
/// By default it is stretched to the input's size, and its values are in the range that the model's metadata gives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PictureSettings {
    /// How it is scaled.
    pub fit: Fit,
    /// The height and width that it is scaled for, if those are not the frame's.
    pub resize: Option<[usize; 2]>,
    /// The frame's height and width. By default they are the input's where it fixes them, and else the scaled picture's.
    pub size: Option<[usize; 2]>,
    /// The interpolation. The default is Pillow's bilinear one.
    pub filter: Resize,
    /// The grey, from 0 to 255, of the frame where the picture does not cover it. The default is YOLO's 114.
    pub fill: u8,
    /// What is subtracted from red, green and blue, which run from 0 to 1 for a float input and else from 0 to 255. One
    /// number serves them all. With this or `std`, the range in the model's metadata is not applied.
    pub mean: Vec<f32>,
    /// What they are then divided by.
    pub std: Vec<f32>,
    /// Whether blue comes first and red last.
    pub bgr: bool,
    /// The most that the longer side is scaled to.
    pub(super) longest: Option<usize>,
    /// Whether a crop that falls between two pixels starts at the even one, as torchvision's does, or at the first.
    pub(super) crops_at_even: bool,
}

impl Default for PictureSettings {
    fn default() -> Self {
        Self {
            fit: Fit::Stretch,
            resize: None,
            size: None,
            filter: Resize::LINEAR.antialias(),
            fill: 114,
            mean: Vec::new(),
            std: Vec::new(),
            bgr: false,
            longest: None,
            crops_at_even: true,
        }
    }
}

/// The kinds of processor that read a `size` of one number as the shorter side. For the others it is both sides.
const BY_SHORTER_SIDE: [&str; 7] = ["Bit", "CLIP", "ConvNext", "Detr", "MobileNet", "MobileViT", "Yolos"];

/// Keys of `preprocessor_config.json` for steps that are not done here.
const OTHER_STEPS: [&str; 7] = [
    "do_thumbnail",
    "do_align_long_axis",
    "include_top",
    "keep_aspect_ratio",
    "pad_size",
    "rescale_offset",
    "size_divisor",
];

/// From this size on, ConvNeXt's processor stretches a picture and does not crop it.
const UNCROPPED_SIZE: usize = 384;

fn number(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

/// A list of numbers, or one number.
fn numbers(value: &Value) -> Vec<f32> {
    let all = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    all.iter().filter_map(|number| Some(number.as_f64()? as f32)).collect()
}

/// A height and a width, as an object, as the end of a list, or as one number.
fn sides(value: &Value) -> Option<[usize; 2]> {
    match value.as_array().map(Vec::as_slice) {
        Some([.., height, width]) => Some([number(height)?, number(width)?]),
        _ if value.is_object() => Some([number(&value["height"])?, number(&value["width"])?]),
        _ => number(value).map(|side| [side; 2]),
    }
}

/// The size of which `size` is the given share.
fn enlarged(size: [usize; 2], share: f64) -> [usize; 2] {
    size.map(|side| (side as f64 / share) as usize)
}

/// One of Pillow's filters, by its number or its name.
fn filter(stored: &Value) -> Result<Resize> {
    match (stored.as_u64(), stored.as_str()) {
        (Some(3), _) | (_, Some("bicubic")) => Ok(Resize::CUBIC.antialias()),
        (Some(2), _) | (_, Some("bilinear")) | (None, None) => Ok(Resize::LINEAR.antialias()),
        _ => bail!(Unsupported, "its filter {stored} is neither bilinear nor bicubic"),
    }
}

impl PictureSettings {
    /// What the folder's `preprocessor_config.json` says, or else timm's `config.json`. With neither, the defaults.
    pub fn read(source: &Source) -> Result<Self> {
        let processor = source.folder.json("preprocessor_config.json")?;
        if processor.is_object() {
            return Self::of_transformers(&processor).map_err(|error| error.at("preprocessor_config.json"));
        }
        let config = source.folder.json("config.json")?;
        let timm = config.get("pretrained_cfg").unwrap_or(&config);
        match sides(&timm["input_size"]).filter(|_| timm["mean"].is_array()) {
            Some(size) => Self::of_timm(timm, size).map_err(|error| error.at("config.json")),
            None => Ok(Self::default()),
        }
    }

    /// Replaces those of the three that are given. Any earlier `resize` was meant for the earlier frame, and goes. A new
    /// one with no `fit` is for a crop.
    pub fn reframed(self, size: Option<[usize; 2]>, fit: Option<Fit>, resize: Option<[usize; 2]>) -> Self {
        if (size, fit, resize) == (None, None, None) {
            return self;
        }
        let fit = fit.or(resize.map(|_| Fit::Crop)).unwrap_or(self.fit);
        Self { size: size.or(self.size).or(self.resize), fit, resize, longest: None, ..self }
    }

    fn of_timm(stored: &Value, size: [usize; 2]) -> Result<Self> {
        let fit = match stored["crop_mode"].as_str().unwrap_or("center") {
            "center" => Fit::Crop,
            "squash" => Fit::Stretch,
            "border" => Fit::Letterbox,
            other => bail!(Unsupported, "its crop_mode {other:?} is unknown"),
        };
        let mean = numbers(&stored["mean"]);
        Ok(Self {
            fit,
            resize: Some(enlarged(size, stored["crop_pct"].as_f64().unwrap_or(0.875))),
            size: Some(size),
            filter: filter(&stored["interpolation"])?,
            fill: (255.0 * mean.iter().sum::<f32>() / mean.len() as f32).round() as u8,
            std: numbers(&stored["std"]),
            mean,
            ..Self::default()
        })
    }

    fn of_transformers(stored: &Value) -> Result<Self> {
        let is_set = |key: &str| !stored[key].is_null() && stored[key] != false;
        if let Some(key) = OTHER_STEPS.into_iter().find(|key| is_set(key)) {
            bail!(Unsupported, "tensor has no step for its {key}");
        }
        let is_on = |key: &str| stored[key] != false;
        // A factor other than 1/255 becomes a part of the mean and the deviation.
        let white =
            if is_on("do_rescale") { stored["rescale_factor"].as_f64().map_or(1.0, |by| by * 255.0) } else { 255.0 };
        let per_channel = |key: &str, default: f32| {
            let given = Some(numbers(&stored[key])).filter(|given| is_on("do_normalize") && !given.is_empty());
            given.unwrap_or(vec![default]).into_iter().map(|number| number / white as f32).collect()
        };
        let mut settings = Self {
            size: sides(&stored["crop_size"]).filter(|_| is_on("do_center_crop")),
            filter: filter(&stored["resample"])?,
            fill: 0,
            mean: per_channel("image_mean", 0.0),
            std: per_channel("image_std", 1.0),
            bgr: is_set("do_flip_channel_order"),
            crops_at_even: false,
            ..Self::default()
        };
        if is_on("do_resize") {
            settings.read_scaling(stored)?;
        } else {
            ensure!(settings.size.is_none(), Unsupported, "it crops a picture without resizing it");
        }
        Ok(settings)
    }

    fn read_scaling(&mut self, stored: &Value) -> Result<()> {
        let size = &stored["size"];
        let kind = stored["image_processor_type"].as_str().or(stored["feature_extractor_type"].as_str());
        let is_shorter_side = BY_SHORTER_SIDE.iter().any(|name| kind.is_some_and(|kind| kind.contains(name)));
        let shorter = number(&size["shortest_edge"]).or(number(size).filter(|_| is_shorter_side));
        (self.fit, self.resize) = match (shorter, stored["crop_pct"].as_f64()) {
            (Some(side), Some(_)) if side >= UNCROPPED_SIZE => (Fit::Stretch, Some([side; 2])),
            (Some(side), Some(share)) => {
                self.size = Some([side; 2]);
                (Fit::Crop, Some(enlarged([side; 2], share)))
            }
            (Some(side), None) => (Fit::Crop, Some([side; 2])),
            (None, None) if sides(size).is_some() => (Fit::Stretch, sides(size)),
            _ => bail!(Unsupported, "tensor cannot tell how it scales a picture to the size {size}"),
        };
        self.longest = number(&size["longest_edge"]).or(number(&stored["max_size"]));
        Ok(())
    }
}
