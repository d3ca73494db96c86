//! Spectra, against PyTorch and transformers.

use tensor_core::Result;
use tensor_core::prelude::*;

#[track_caller]
fn assert_near(got: Tensor, shape: &[usize], expected: &[f32]) {
    let values = got.to_vec::<f32>().unwrap();
    assert!(got.shape() == shape && values.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-5), "{got}");
}

#[test]
fn windows_and_frames_are_pytorchs() -> Result<()> {
    assert_near(Tensor::hann_window(5)?, &[5], &[0.0, 0.34549, 0.90451, 0.90451, 0.34549]);
    assert_near(Tensor::blackman_window(5)?, &[5], &[0.0, 0.20077, 0.84923, 0.84923, 0.20077]);
    let (samples, window) = (Tensor::vector([1f32, 2.0, -1.0, 3.0, 0.0, 5.0, 2.0]), Tensor::hamming_window(4)?);
    assert_near(
        samples.stft(&window, 3)?,
        &[2, 3, 2],
        &[1.78, 0.0, 1.08, 0.54, -3.62, 0.0, 6.32, 0.0, -4.76, 1.08, 4.16, 0.0],
    );
    assert!(samples.stft(&window, 0).is_err() && samples.cast(DType::I32)?.stft(&window, 1).is_err());
    Ok(())
}

#[test]
fn mel_filters_are_slaneys() -> Result<()> {
    let expected = [
        0.0, 0.0, 0.0, 12.18333, 0.4487, 0.0, 0.0, 6.88442, 0.34574, 0.0, 2.56248, 2.56392, 0.0, 0.0, 3.41558, 0.0,
        0.0, 2.27705, 0.0, 0.0, 1.13853, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
    ];
    assert_near(Tensor::mel_bank(3, 16, 16_000.0, 300.0..7000.0)?.mul(1e4)?, &[9, 3], &expected);
    Ok(())
}
