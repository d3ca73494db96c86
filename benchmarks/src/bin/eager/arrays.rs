//! The array work around a model, as a user would write it. `xtask/python/bench/arrays.py` has the same workloads.

use anyhow::{Result, ensure};
use benchmarks::time;
use tensor_core::Generator;
use tensor_core::ops::{PadMode, Resize};
use tensor_linalg::prelude::*;

/// Values from 0 up to 1 that look random, and that Python can make too.
fn noise(shape: &[usize], device: &Device) -> Result<Tensor> {
    let value = |at: usize| ((at as f64).sin() * 43758.5453).rem_euclid(1.0) as f32;
    Ok(Tensor::from_vec((0..shape.iter().product()).map(value).collect(), shape)?.to(device)?)
}

/// Fits a frame of 1080p into the 640 by 640 floats that a detector takes.
fn letterbox(picture: &Tensor) -> tensor_core::Result<Tensor> {
    let small = picture.permute([2, 0, 1])?.resize([360, 640], Resize::LINEAR)?;
    let square = small.pad([(140, 140), (0, 0)], 114)?.contiguous()?;
    Tensor::fuse([&square], |[square]| square.cast(DType::F32)?.div(255))
}

/// Whisper's features of 30 seconds of sound.
fn log_mel(samples: &Tensor, window: &Tensor, bank: &Tensor) -> tensor_core::Result<Tensor> {
    let spectra = samples.pad_with([(200, 200)], PadMode::Reflect)?.stft(window, 160)?;
    let (real, imaginary) = (spectra.at(idx![..., 0])?, spectra.at(idx![..., 1])?);
    let power = Tensor::fuse([&real, &imaginary], |[real, imaginary]| &real * &real + &imaginary * &imaginary)?;
    let logs = power.matmul(bank)?.clamp_min(1e-10)?.log10()?;
    logs.maximum(logs.max(.., false)?.sub(8))?.add(4)?.div(4)
}

/// From a YOLO head's `[4 + 80, 8400]` to the boxes, scores and classes that stay.
fn detections(head: &Tensor) -> tensor_core::Result<[Tensor; 3]> {
    let is_likely = head.at(idx![4..])?.max(0, false)?.gt(0.25)?;
    let likely = head.t()?.at(idx![&is_likely])?;
    let (scores, classes) = likely.at(idx![.., 4..])?.max_with_indices(1, false)?;
    let (centres, halves) = (likely.at(idx![.., ..2])?, likely.at(idx![.., 2..4])?.div(2)?);
    let boxes = Tensor::concat(&[centres.sub(&halves)?, centres.add(&halves)?], 1)?;
    let staying = boxes.nms(&scores, Some(&classes), 0.45)?;
    Ok([boxes.at(idx![&staying])?, scores.at(idx![&staying])?, classes.at(idx![&staying])?])
}

/// Draws one of the 50 likeliest tokens.
fn draw(logits: &Tensor, random: &mut Generator) -> tensor_core::Result<i64> {
    let (best, tokens) = logits.topk(50, 0, true)?;
    let shares = best.div(0.8)?.softmax(0)?.cumsum(0)?;
    let place = shares.searchsorted(&random.uniform(&[1], 0.0, 1.0, DType::F32)?, false)?;
    tokens.gather(0, &place.minimum(49)?)?.item()
}

/// How many boxes stay, in every engine.
const DETECTIONS: usize = 691;

pub fn run(cpu: &Device) -> Result<()> {
    let picture = noise(&[1080, 1920, 3], cpu)?.mul(255)?.cast(DType::U8)?;
    time("letterbox", || letterbox(&picture))?;

    let (window, bank) = (Tensor::hann_window(400)?, Tensor::mel_bank(80, 400, 16_000.0, 0.0..8000.0)?);
    let samples = noise(&[480_000], cpu)?.sub(0.5)?;
    time("log_mel", || log_mel(&samples, &window, &bank))?;

    // About a tenth of the anchors pass the threshold, all in four classes.
    let mut head = noise(&[84, 8400], cpu)?;
    head.at_mut(idx![..2])?.mul_assign(640)?;
    head.at_mut(idx![2..4])?.mul_assign(300)?;
    head.at_mut(idx![4..8])?.binary_assign(tensor_core::op::Binary::Pow, 50)?;
    head.at_mut(idx![8..])?.mul_assign(0.1)?;
    let found = detections(&head)?[0].shape()[0];
    ensure!(found == DETECTIONS, "{found} boxes stay, where torchvision keeps {DETECTIONS}");
    time("detector_decoding", || detections(&head))?;

    let (logits, mut random) = (noise(&[151_936], cpu)?.mul(20)?, Generator::new(0));
    time("top_k_sampling", || draw(&logits, &mut random))?;

    let positive_definite = |shape: &[usize]| {
        let x = noise(shape, cpu)?.sub(0.5)?;
        anyhow::Ok(x.matmul(&x.t()?)?.add(Tensor::eye(shape[shape.len() - 1], DType::F32))?)
    };
    let (many, sides) = (noise(&[1024, 16, 16], cpu)?, noise(&[1024, 16, 1], cpu)?);
    time("solve_1024x16x16", || many.solve(&sides))?;
    let (large, columns) = (positive_definite(&[512, 512])?, noise(&[512, 16], cpu)?);
    time("solve_512x512", || large.solve(&columns))?;
    time("inv_512x512", || large.inv())?;
    time("cholesky_512x512", || large.cholesky())?;
    let (tall, symmetric) = (noise(&[1024, 128], cpu)?, positive_definite(&[256, 256])?);
    time("qr_1024x128", || tall.qr(false))?;
    time("svd_1024x128", || tall.svd(false))?;
    time("eigh_256x256", || symmetric.eigh())
}
