//! Spectra of sound: Fourier transforms, their windows, and mel filters.

pub(crate) mod fourier;
mod frames;
pub(crate) mod methods;
pub(crate) mod shapes;

use self::shapes::{BLACKMAN, HAMMING, HANN, cosine_sum, triangles};
use crate::Result;
use crate::error::ensure;
use crate::prelude::*;

/// Slaney's mel scale rises in a line to this many mels at this many hertz, and then by 27 for each factor of 6.4.
const KNEE_MELS: f64 = 15.0;
const KNEE_HERTZ: f64 = 1000.0;

fn growth_per_mel() -> f64 {
    6.4f64.ln() / 27.0
}

fn to_mels(hertz: f64) -> f64 {
    if hertz < KNEE_HERTZ {
        hertz / KNEE_HERTZ * KNEE_MELS
    } else {
        KNEE_MELS + (hertz / KNEE_HERTZ).ln() / growth_per_mel()
    }
}

fn to_hertz(mels: f64) -> f64 {
    if mels < KNEE_MELS {
        mels / KNEE_MELS * KNEE_HERTZ
    } else {
        KNEE_HERTZ * ((mels - KNEE_MELS) * growth_per_mel()).exp()
    }
}

fn periodic_window(len: usize, amplitudes: &[f64]) -> Result<Tensor> {
    // A lone sample is left as it is, as in PyTorch and SciPy.
    if len <= 1 {
        return Tensor::ones(&[len], DType::F32);
    }
    cosine_sum::<Tensor>(len.into(), len.into(), amplitudes)?.cast(DType::F32)
}

/// These need the feature `signal`.
impl Tensor {
    /// [`Fourier::stft`], for code that has not imported that trait.
    pub fn stft(&self, window: &Tensor, hop: usize) -> Result<Tensor> {
        Fourier::stft(self, &window.to(self.device())?, hop)
    }

    /// A periodic Hann window, of `f32`.
    pub fn hann_window(len: usize) -> Result<Tensor> {
        periodic_window(len, HANN)
    }

    /// A periodic Hamming window, of `f32`.
    pub fn hamming_window(len: usize) -> Result<Tensor> {
        periodic_window(len, HAMMING)
    }

    /// A periodic Blackman window, of `f32`.
    pub fn blackman_window(len: usize) -> Result<Tensor> {
        periodic_window(len, BLACKMAN)
    }

    /// The `f32` matrix `[frame / 2 + 1, bands]` that takes the power spectrum of a frame of so many samples to bands of
    /// equal area, evenly spaced on Slaney's mel scale within a range of `hertz`. It is librosa's, and Whisper's.
    pub fn mel_bank(bands: usize, frame: usize, sample_rate: f64, hertz: std::ops::Range<f64>) -> Result<Tensor> {
        ensure!(frame > 0 && sample_rate > 0.0, Argument, "a frame of {frame} at {sample_rate} Hz has no spectrum");
        ensure!(0.0 <= hertz.start && hertz.start < hertz.end, Argument, "{hertz:?} is not a range of frequencies");
        let mels = Tensor::iota(bands.saturating_add(2))?.to_vec::<i64>()?;
        let (low, step) = (to_mels(hertz.start), (to_mels(hertz.end) - to_mels(hertz.start)) / (bands as f64 + 1.0));
        let edges = Tensor::vector(Vec::from_iter(mels.into_iter().map(|index| to_hertz(low + step * index as f64))));
        let bins = Tensor::iota(frame / 2 + 1)?.cast(DType::F64)?.mul(sample_rate / frame as f64)?;
        let widths = edges.narrow(0, 2, bands)?.sub(edges.narrow(0, 0, bands)?)?;
        triangles(&bins, &edges)?.mul(2.0)?.div(widths)?.cast(DType::F32)
    }
}
