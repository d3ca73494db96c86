//! Tests on the machine's adapter, which fail if it has none. Expected values come from `Host`.

mod cache;
mod decoding;
mod drivers;
mod errors;
mod limits;
mod products;
mod runs;
mod series;
mod sharing;
mod variants;

use tensor_core::kit::Kit;
use tensor_core::prelude::*;
use tensor_core::{Generator, Result};

use crate::adapter::Abilities;
use crate::{Gpu, Options};

/// A name, and what it computes on a device.
type Case = (&'static str, fn(&Device) -> Result<Tensor>);

fn options() -> Options {
    Options::default().cache(None).tune(false)
}

fn open(options: Options) -> Gpu {
    Gpu::open(&options).unwrap()
}

/// The machine's adapter, taken for one with other abilities.
fn altered(options: Options, change: impl FnOnce(Abilities) -> Abilities) -> Gpu {
    let gpu = open(options.clone());
    let (device, abilities) = (gpu.wgpu_device().clone(), change(gpu.context.abilities.clone()));
    Gpu::with_abilities(device.clone(), device.queue(), abilities, &options).unwrap()
}

/// Numbers from -1 to 1 that depend only on the shape.
fn noise(shape: &[usize], device: &Device) -> Result<Tensor> {
    let seed = shape.iter().fold(1, |seed, &size| seed * 1009 + size as u64);
    Generator::new(seed).uniform(shape, -1.0, 1.0, DType::F32)?.to(device)
}

/// The largest difference, as a part of the largest expected element.
fn error(got: &Tensor, expected: &Tensor) -> f64 {
    assert_eq!((got.dtype(), got.shape()), (expected.dtype(), expected.shape()));
    let [got, expected] = [got, expected].map(|tensor| tensor.to_scalars().unwrap().into_iter().map(|x| x.to_f64()));
    let largest = expected.clone().map(f64::abs).fold(0.0, f64::max);
    got.zip(expected).map(|(a, b)| (a - b).abs() / largest).max_by(f64::total_cmp).unwrap()
}

/// Runs each case on `Host` and on every one of `gpus`, none of which may fall back.
fn agree(cases: &[Case], gpus: &[Gpu], tolerance: f64) {
    for (name, case) in cases {
        let expected = case(&Device::host()).unwrap();
        for (index, gpu) in gpus.iter().enumerate() {
            let got = case(gpu.device()).unwrap_or_else(|error| panic!("{name} on GPU {index}: {error}"));
            let (error, allowed) = (error(&got, &expected), if got.dtype().is_float() { tolerance } else { 0.0 });
            assert!(error <= allowed, "{name} on GPU {index} is off by {error:e}");
            assert_eq!(gpu.stats().host_ops, 0, "{name}");
        }
    }
}

#[test]
fn passes_the_backend_kit() {
    tensor_core::kit::check(open(options()).device());
}

#[test]
fn rows_need_no_subgroups() {
    let gpu = open(options().portable(true));
    assert_eq!(Kit::default().filter("softmax").run(gpu.device()), [""; 0]);
}
