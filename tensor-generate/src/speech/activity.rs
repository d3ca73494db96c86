//! Telling sound from silence, which in a real recording is a quiet, steady hiss. Whisper makes up words for that.

use std::ops::Range;

use super::audio::RATE;

/// The samples whose loudness is measured together: 50 ms. That of white noise then varies by under a tenth.
const FRAME: usize = RATE / 20;
/// A frame is sound if it is this many times as loud as the quietest tenth of the recording.
const ABOVE_FLOOR: f32 = 1.5;
/// A frame this quiet, 70 dB below full scale, is always silence. One this loud, 34 dB below, is always sound.
const QUIET: f32 = 3e-4;
const LOUD: f32 = 0.02;

/// Whether each frame of a recording has sound.
pub(super) struct Activity(Vec<bool>);

/// The standard deviation, which ignores a microphone's constant offset.
fn loudness(frame: &[f32]) -> f32 {
    let mean = frame.iter().sum::<f32>() / frame.len() as f32;
    (frame.iter().map(|sample| (sample - mean).powi(2)).sum::<f32>() / frame.len() as f32).sqrt()
}

impl Activity {
    pub fn of(samples: &[f32]) -> Self {
        let levels = Vec::from_iter(samples.chunks(FRAME).map(loudness));
        let mut sorted = levels.clone();
        sorted.sort_by(f32::total_cmp);
        let threshold = sorted.get(levels.len() / 10).map_or(QUIET, |floor| (floor * ABOVE_FLOOR).clamp(QUIET, LOUD));
        Self(levels.into_iter().map(|level| level > threshold).collect())
    }

    /// These samples without the silence at either end, or `None` if they are all silence.
    pub fn trim(&self, samples: Range<usize>) -> Option<Range<usize>> {
        let mut frames = (samples.start / FRAME..samples.end.div_ceil(FRAME)).filter(|&frame| self.0[frame]);
        let first = frames.next()?;
        let last = frames.next_back().unwrap_or(first);
        Some(samples.start.max(first * FRAME)..samples.end.min((last + 1) * FRAME)).filter(|sound| !sound.is_empty())
    }
}
