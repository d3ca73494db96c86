//! The options that say how a picture is prepared.

use tensor_core::ops::Resize;
use tensor_prepare::{Fit, PictureSettings};

#[derive(clap::Args)]
pub struct ImageArgs {
    /// The size that a picture is brought to, such as 224 or 480x640 [default: the input's]
    #[arg(long, value_name = "HxW", value_parser = sides)]
    size: Option<[usize; 2]>,
    /// How a picture of another shape gets there [default: stretch, or with --resize crop]
    #[arg(long, value_enum)]
    fit: Option<Fitting>,
    /// Scale a picture for this size first, such as 256, and then take the centre
    #[arg(long, value_name = "HxW", value_parser = sides)]
    resize: Option<[usize; 2]>,
    /// Pillow's filter to scale with [default: bilinear]
    #[arg(long, value_enum)]
    interpolation: Option<Interpolation>,
    /// The grey of a letterbox's bars, from 0 to 255 [default: 114]
    #[arg(long, value_name = "N")]
    fill: Option<u8>,
    /// Subtract these from an image's channels, after scaling floats to 0..1 and integers to 0..255
    #[arg(long, value_name = "R,G,B", value_delimiter = ',', allow_hyphen_values = true)]
    mean: Vec<f32>,
    /// Then divide its channels by these. With either option, the model's own pixel range is not applied
    #[arg(long, value_name = "R,G,B", value_delimiter = ',')]
    std: Vec<f32>,
    /// Put blue first and red last
    #[arg(long)]
    bgr: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Fitting {
    /// Scale each side to its own size
    Stretch,
    /// Keep its shape, and cut out the centre
    Crop,
    /// Keep its shape, and fill the rest
    Letterbox,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Interpolation {
    Bilinear,
    Bicubic,
}

fn sides(text: &str) -> Result<[usize; 2], std::num::ParseIntError> {
    let (height, width) = text.split_once('x').unwrap_or((text, text));
    Ok([height.parse()?, width.parse()?])
}

impl ImageArgs {
    /// `settings`, changed by these.
    pub fn apply(&self, settings: PictureSettings) -> PictureSettings {
        let fit = self.fit.map(|fit| match fit {
            Fitting::Stretch => Fit::Stretch,
            Fitting::Crop => Fit::Crop,
            Fitting::Letterbox => Fit::Letterbox,
        });
        let mut settings = settings.reframed(self.size, fit, self.resize);
        settings.filter = match self.interpolation {
            Some(Interpolation::Bilinear) => Resize::LINEAR.antialias(),
            Some(Interpolation::Bicubic) => Resize::CUBIC.antialias(),
            None => settings.filter,
        };
        settings.fill = self.fill.unwrap_or(settings.fill);
        settings.bgr |= self.bgr;
        for (given, setting) in [(&self.mean, &mut settings.mean), (&self.std, &mut settings.std)] {
            if !given.is_empty() {
                setting.clone_from(given);
            }
        }
        settings
    }
}
