//! Whisper's picture of a window of sound: the logarithm of its power in mel bands.

use tensor_core::internal::ensure;
use tensor_core::ops::PadMode;
use tensor_core::prelude::*;

use super::audio::RATE;
use crate::config::Config;
use crate::{Folder, Result};

/// Powers more than this many factors of ten below the loudest are raised to that.
const DECADES: f64 = 8.0;

#[derive(Debug)]
pub(super) struct Features {
    /// The samples of a window.
    pub samples: usize,
    hop: usize,
    taper: Tensor,
    bank: Tensor,
}

impl Features {
    pub fn load(folder: &Folder, config: &Config) -> Result<Self> {
        let stored = folder.json("preprocessor_config.json")?;
        let size = |key: &str, default: usize| stored[key].as_u64().map_or(default, |size| size as usize);
        let (rate, seconds) = (size("sampling_rate", RATE), size("chunk_length", 30));
        let (frame, hop) = (size("n_fft", 400), size("hop_length", 160));
        ensure!(rate == RATE, Unsupported, "the model takes {rate} samples a second, where Whisper takes {RATE}");
        let is_sound = (1..=600).contains(&seconds) && (1..=RATE).contains(&frame) && (1..=frame).contains(&hop);
        ensure!(is_sound, Format, "windows of {seconds} s cannot have frames of {frame} samples that are {hop} apart");
        let bands = size("feature_size", config.size(&["num_mel_bins"]).unwrap_or(80));
        let bank = Tensor::mel_bank(bands, frame, RATE as f64, 0.0..RATE as f64 / 2.0)?;
        Ok(Self { samples: seconds * RATE, hop, taper: Tensor::hann_window(frame)?, bank })
    }

    /// `[1, bands, frames]`, for up to a window of samples. Silence fills the rest.
    pub fn of(&self, samples: &[f32]) -> Result<Tensor> {
        let window = Tensor::from_slice(samples, &[samples.len()])?.pad([(0, self.samples - samples.len())], 0)?;
        let half = self.taper.len() / 2;
        let spectra = window.pad_with([(half, half)], PadMode::Reflect)?.stft(&self.taper, self.hop)?;
        let power = spectra.narrow(0, 0, self.samples / self.hop)?.square()?.sum(-1, false)?;
        let levels = power.matmul(&self.bank)?.maximum(1e-10)?.log10()?;
        // The last step brings the levels to about -1 to 1.
        levels.maximum(levels.max(.., false)?.sub(DECADES)?)?.add(4.0)?.div(4.0)?.t()?.unsqueeze(0)
    }
}
