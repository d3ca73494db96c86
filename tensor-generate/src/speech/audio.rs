//! Sound, from a WAV file or from memory, as one channel at the rate that speech models take.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use hound::{SampleFormat, WavReader};
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Async, FixedAsync, Resampler, SincInterpolationParameters};
use tensor_core::internal::ensure;

use crate::{Error, Result};

/// Samples a second.
pub(super) const RATE: usize = 16_000;
/// The rates that a recording may have. A lower one would make a small file into hours of sound.
const RATES: std::ops::RangeInclusive<u32> = 1_000..=768_000;
/// The samples that are resampled at a time.
const CHUNK: usize = 4096;

/// One channel of sound at 16 kHz. An hour of it takes 230 MB.
#[derive(Clone, Debug)]
pub struct Audio {
    pub(super) samples: Vec<f32>,
}

impl Audio {
    /// Reads a WAV file of integers or floats, at any rate. Its channels are mixed.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let failure = |error: hound::Error| Error::Format(format!("cannot read it as a WAV file: {error}"));
        let file = BufReader::new(File::open(path).map_err(|cause| Error::io(path, cause))?);
        let read = || {
            let reader = WavReader::new(file).map_err(failure)?;
            let spec = reader.spec();
            let full_scale = 2f32.powi(i32::from(spec.bits_per_sample) - 1);
            let mut samples: Box<dyn Iterator<Item = hound::Result<f32>>> = match spec.sample_format {
                SampleFormat::Float => Box::new(reader.into_samples()),
                SampleFormat::Int => {
                    Box::new(reader.into_samples().map(|sample| sample.map(|level: i32| level as f32 / full_scale)))
                }
            };
            let mixed = std::iter::from_fn(|| {
                let first = samples.next()?;
                let sum = std::iter::once(first)
                    .chain(samples.by_ref().take(usize::from(spec.channels) - 1))
                    .sum::<hound::Result<f32>>();
                Some(sum.map(|sum| sum / f32::from(spec.channels)).map_err(failure))
            });
            Self::resampled(mixed, spec.sample_rate)
        };
        read().map_err(|error| error.at(path.display().to_string()))
    }

    /// One channel of samples from -1 to 1, with so many in a second.
    pub fn from_samples(samples: &[f32], rate: u32) -> Result<Self> {
        Self::resampled(samples.iter().copied().map(Ok), rate)
    }

    /// Its length.
    pub fn seconds(&self) -> f64 {
        self.samples.len() as f64 / RATE as f64
    }

    fn resampled(samples: impl Iterator<Item = Result<f32>>, rate: u32) -> Result<Self> {
        ensure!(RATES.contains(&rate), Argument, "a rate of {rate} samples a second is not within {RATES:?}");
        let mut samples = samples.map(|sample| {
            ensure!(
                sample.as_ref().is_ok_and(|level| level.is_finite()) || sample.is_err(),
                Format,
                "a sample is not a number"
            );
            sample
        });
        if rate as usize == RATE {
            return Ok(Self { samples: samples.collect::<Result<_>>()? });
        }
        fn failure(error: impl std::fmt::Display) -> Error {
            Error::Argument(format!("cannot resample: {error}"))
        }
        let (ratio, filter) = (RATE as f64 / f64::from(rate), SincInterpolationParameters::default());
        let mut resampler =
            Async::<f32>::new_sinc(ratio, 1.0, &filter, CHUNK, 1, FixedAsync::Input).map_err(failure)?;
        let (delay, mut read, mut out) = (resampler.output_delay(), 0, Vec::new());
        loop {
            let mut chunk = samples.by_ref().take(CHUNK).collect::<Result<Vec<f32>>>()?;
            read += chunk.len();
            let wanted = delay + (read as f64 * ratio).round() as usize;
            // Silence after the end brings out what the filter still holds.
            if chunk.is_empty() && out.len() >= wanted {
                out.truncate(wanted);
                out.drain(..delay);
                return Ok(Self { samples: out });
            }
            chunk.resize(CHUNK, 0.0);
            let chunk = InterleavedSlice::new(&chunk, 1, CHUNK).map_err(failure)?;
            out.extend(resampler.process(&chunk, None).map_err(failure)?.take_data());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tone(hertz: f64, rate: usize) -> Vec<f32> {
        (0..rate / 2).map(|index| (std::f64::consts::TAU * hertz * index as f64 / rate as f64).sin() as f32).collect()
    }

    #[test]
    fn a_tone_keeps_its_pitch_and_time_at_any_rate() -> Result<()> {
        for rate in [8_000, 22_050, 44_100, 48_000] {
            let (got, expected) = (Audio::from_samples(&tone(50.0, rate), rate as u32)?.samples, tone(50.0, RATE));
            assert_eq!(got.len(), expected.len());
            // The delay is whole samples, and one sample of this tone is 0.02.
            assert!((500..7500).all(|at| (got[at] - expected[at]).abs() < 0.05), "{rate}");
        }
        Ok(())
    }

    #[test]
    fn a_tone_above_the_new_rate_does_not_fold_down() -> Result<()> {
        let got = Audio::from_samples(&tone(11_000.0, 44_100), 44_100)?.samples;
        assert!(got[500..7500].iter().all(|sample| sample.abs() < 1e-3));
        Ok(())
    }
}
