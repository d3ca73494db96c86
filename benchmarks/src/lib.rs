//! What the benchmark programs share. Each prints one JSON object for each workload that it times.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;

// The same as in `xtask/python/bench/timing.py`.
const BUDGET: Duration = Duration::from_millis(300);
const MIN_SAMPLES: usize = 5;

/// Shorter calls are timed in batches, so that reading the clock does not count.
const MIN_SAMPLE: Duration = Duration::from_micros(50);

/// The sides of the square tensors of the `eager` suite: dispatch, the cache and memory set their times.
pub const EAGER_SIZES: [usize; 3] = [4, 128, 2048];

/// The milliseconds since `start`.
pub fn since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// The value that a share `q` of `values` lie below.
pub fn quantile(mut values: Vec<f64>, q: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * q) as usize).min(values.len() - 1)]
}

/// The median milliseconds of a warm call.
pub fn median_ms<T>(mut call: impl FnMut() -> Result<T>) -> Result<f64> {
    black_box(call()?);
    let (mut samples, mut batch, begun) = (Vec::new(), 1, Instant::now());
    while samples.len() < MIN_SAMPLES || begun.elapsed() < BUDGET {
        let start = Instant::now();
        for _ in 0..batch {
            black_box(call()?);
        }
        if start.elapsed() < MIN_SAMPLE { batch *= 2 } else { samples.push(since(start) / f64::from(batch)) }
    }
    Ok(quantile(samples, 0.5))
}

/// Prints a workload's time.
pub fn report(name: &str, median_ms: f64) {
    println!("{}", serde_json::json!({ "name": name, "median_ms": median_ms }));
}

/// Times a call and prints the result.
pub fn time<T, E: Into<anyhow::Error>>(name: &str, mut call: impl FnMut() -> Result<T, E>) -> Result<()> {
    report(name, median_ms(|| call().map_err(Into::into))?);
    Ok(())
}

/// Times a model that began to load at `start`, and prints the result.
pub fn time_model<T>(start: Instant, mut run: impl FnMut() -> Result<T>) -> Result<()> {
    run()?;
    let first = since(start);
    println!("{}", serde_json::json!({ "first_result_ms": first, "median_ms": median_ms(run)? }));
    Ok(())
}

/// `count` values from -1 to 1.
pub fn wave(count: usize) -> Vec<f32> {
    (0..count).map(|at| (at as f32 * 0.7).sin()).collect()
}
