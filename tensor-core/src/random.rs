//! Seeded random tensors.

use rand::distr::Open01;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::error::{bail, ensure};
use crate::tensor::layout::element_count;
use crate::{DType, Result, Scalar, Tensor};

/// A way to draw a random tensor whose shape or distribution another tensor gives.
pub type Draw = dyn Fn(&mut Generator, &Tensor) -> Result<Tensor> + Send + Sync;

/// A source of random tensors, on the host. A seed gives the same values on every platform and in every release.
/// It is not meant for secrets.
///
/// ```
/// use tensor_core::{DType, Generator};
///
/// let mut generator = Generator::new(7);
/// let saved = generator.state();
/// let noise = generator.normal(&[2, 3], 0.0, 1.0, DType::F32)?;
/// let again = Generator::from_state(saved).normal(&[2, 3], 0.0, 1.0, DType::F32)?;
/// assert_eq!(noise.to_vec::<f32>()?, again.to_vec::<f32>()?);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Generator {
    seed: u64,
    stream: ChaCha8Rng,
}

impl Generator {
    /// The generator for a seed.
    pub fn new(seed: u64) -> Self {
        Self { seed, stream: ChaCha8Rng::seed_from_u64(seed) }
    }

    /// The seed, and how far the stream has been read: all that [`Generator::from_state`] needs to continue.
    pub fn state(&self) -> [u64; 2] {
        [self.seed, self.stream.get_word_pos() as u64]
    }

    /// Continues from a [`Generator::state`].
    pub fn from_state([seed, position]: [u64; 2]) -> Self {
        let mut generator = Self::new(seed);
        generator.stream.set_word_pos(position.into());
        generator
    }

    /// Floats from `low` up to but not including `high`.
    pub fn uniform(&mut self, shape: &[usize], low: f64, high: f64, dtype: DType) -> Result<Tensor> {
        ensure!(low <= high && (high - low).is_finite(), Argument, "cannot draw from {low} up to {high}");
        self.floats(shape, dtype, |stream| {
            let value = low + (high - low) * stream.random::<f64>();
            // Rounding to a narrow type can reach the excluded end.
            if Scalar::Float(value).cast(dtype).to_f64() < high { value } else { low }
        })
    }

    /// Floats from a normal distribution.
    pub fn normal(&mut self, shape: &[usize], mean: f64, std: f64, dtype: DType) -> Result<Tensor> {
        check_normal(mean, std)?;
        self.floats(shape, dtype, |stream| mean + std * stream.sample::<f64, _>(StandardNormal))
    }

    /// Floats from the part of a normal distribution that lies within `bounds`, either of which may be infinite.
    pub fn truncated_normal(
        &mut self,
        shape: &[usize],
        mean: f64,
        std: f64,
        bounds: std::ops::RangeInclusive<f64>,
        dtype: DType,
    ) -> Result<Tensor> {
        check_normal(mean, std)?;
        let (low, high) = bounds.into_inner();
        let (from, to) = ((low - mean) / std, (high - mean) / std);
        ensure!(
            from < to && std > 0.0,
            Argument,
            "a normal of mean {mean} and std {std} has no part in {low}..={high}"
        );
        self.floats(shape, dtype, |stream| (mean + std * standard_within(stream, from, to)).clamp(low, high))
    }

    /// Integers from `low` up to but not including `high`.
    pub fn integers(&mut self, shape: &[usize], low: i64, high: i64, dtype: DType) -> Result<Tensor> {
        ensure!(low < high, Argument, "there is no integer from {low} up to {high}");
        let (least, most) = dtype.limits();
        let fits = dtype.is_integer() && least.to_i128() <= low.into() && i128::from(high - 1) <= most.to_i128();
        ensure!(fits, DType, "{dtype} does not hold the integers from {low} up to {high}");
        Tensor::from_scalars((0..element_count(shape)?).map(|_| self.stream.random_range(low..high)), dtype, shape)
    }

    /// Bools, each true with the given probability.
    pub fn bernoulli(&mut self, shape: &[usize], probability: f64) -> Result<Tensor> {
        ensure!((0.0..=1.0).contains(&probability), Argument, "{probability} is not a probability");
        let values = (0..element_count(shape)?).map(|_| self.stream.random::<f64>() < probability);
        Tensor::from_scalars(values, DType::Bool, shape)
    }

    /// The `i64` numbers `0..len` in random order.
    pub fn permutation(&mut self, len: usize) -> Result<Tensor> {
        let mut order = Tensor::from_scalars(0..len, DType::I64, &[len])?;
        order.raw_mut::<i64>()?.0[..len].shuffle(&mut self.stream);
        Ok(order)
    }

    /// For each row of `weights`, `count` `i64` indices into its last axis, drawn in proportion to the weights.
    /// Without `replacement`, none is drawn twice.
    pub fn multinomial(&mut self, weights: &Tensor, count: usize, replacement: bool) -> Result<Tensor> {
        let [rows @ .., classes @ 1..=usize::MAX] = weights.shape() else {
            bail!(Shape, "weights of shape {:?} have nothing to draw", weights.shape());
        };
        let values: Vec<f64> = weights.to_scalars()?.into_iter().map(Scalar::to_f64).collect();
        let mut drawn = Tensor::zeros(&[rows, &[count]].concat(), DType::I64)?;
        for (row, out) in values.chunks(*classes).zip(drawn.raw_mut::<i64>()?.0.chunks_exact_mut(count.max(1))) {
            if let Some(weight) = row.iter().find(|weight| !(weight.is_finite() && **weight >= 0.0)) {
                bail!(Argument, "weights must be finite and not negative, but one is {weight}");
            }
            let (possible, needed) = (row.iter().filter(|weight| **weight > 0.0).count(), count.max(1));
            let is_enough = possible >= if replacement { 1 } else { needed };
            ensure!(is_enough, Argument, "cannot draw {count} from a row with {possible} positive weights");
            if replacement { self.draw_with_replacement(row, out) } else { self.draw_distinct(row, out) }
        }
        Ok(drawn)
    }

    fn draw_with_replacement(&mut self, weights: &[f64], out: &mut [i64]) {
        // Scaling by the largest keeps the total finite.
        let (peak, mut total) = (weights.iter().copied().fold(0.0, f64::max), 0.0);
        let running = |weight: &f64| {
            total += weight / peak;
            total
        };
        let sums: Vec<f64> = weights.iter().map(running).collect();
        out.fill_with(|| {
            let target = total * self.stream.sample::<f64, _>(Open01);
            sums.partition_point(|&sum| sum < target) as i64
        });
    }

    /// Efraimidis and Spirakis' method: each index waits an exponential time, and the first to arrive win.
    fn draw_distinct(&mut self, weights: &[f64], out: &mut [i64]) {
        let mut log_wait = |weight: f64| libm::log(-libm::log(self.stream.sample(Open01))) - libm::log(weight);
        let mut arrivals: Vec<(f64, i64)> = weights.iter().map(|&weight| log_wait(weight)).zip(0..).collect();
        arrivals.sort_by(|a, b| a.0.total_cmp(&b.0));
        out.iter_mut().zip(arrivals).for_each(|(slot, (_, index))| *slot = index);
    }

    fn floats(
        &mut self,
        shape: &[usize],
        dtype: DType,
        mut draw: impl FnMut(&mut ChaCha8Rng) -> f64,
    ) -> Result<Tensor> {
        ensure!(dtype.is_float(), DType, "this distribution gives floats, not {dtype}");
        Tensor::from_scalars((0..element_count(shape)?).map(|_| draw(&mut self.stream)), dtype, shape)
    }
}

fn check_normal(mean: f64, std: f64) -> Result<()> {
    ensure!(mean.is_finite() && std.is_finite() && std >= 0.0, Argument, "no normal has mean {mean} and std {std}");
    Ok(())
}

/// A standard normal value within `from..to`, by Robert's rejection method (1995). The proposal suits the interval,
/// so a good share is accepted even far out in a tail.
fn standard_within(stream: &mut ChaCha8Rng, from: f64, to: f64) -> f64 {
    if to <= 0.0 {
        return -standard_within(stream, -to, -from);
    }
    let peak = from.max(0.0);
    let rate = peak / 2.0 + libm::hypot(peak / 2.0, 1.0);
    loop {
        let (value, log_acceptance) = if (to - from) * rate < 2.0 {
            let value = from + (to - from) * stream.random::<f64>();
            (value, (peak - value) * (peak / 2.0 + value / 2.0))
        } else if from < 0.0 {
            (stream.sample(StandardNormal), 0.0)
        } else {
            let value = from - libm::log(stream.sample(Open01)) / rate;
            (value, -(value - rate) * (value - rate) / 2.0)
        };
        if (from..=to).contains(&value) && libm::log(stream.sample(Open01)) <= log_acceptance {
            return value;
        }
    }
}
