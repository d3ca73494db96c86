//! Normalisation layers.

use tensor_core::{Dim, Error, Result};

use crate::prelude::*;
use crate::{Buffer, Function, is_recording, module};

fn filled(shape: &[usize], value: f64) -> Result<Var> {
    Tensor::full(shape, value, DType::F32).map(Var::parameter)
}

/// Normalises over the trailing axes.
#[derive(Debug)]
#[non_exhaustive]
pub struct LayerNorm {
    /// The scale, with the shape of those axes.
    pub weight: Var,
    /// The shift.
    pub bias: Option<Var>,
    /// Added to the variance; `1e-5` at first.
    pub epsilon: f64,
}
module!(LayerNorm { weight, bias });

impl LayerNorm {
    /// For trailing axes of `shape`.
    pub fn new(shape: &[usize]) -> Result<Self> {
        Ok(Self { weight: filled(shape, 1.0)?, bias: Some(filled(shape, 0.0)?), epsilon: 1e-5 })
    }
}

impl Layer for LayerNorm {
    fn forward(&self, x: &Var) -> Result<Var> {
        x.layer_norm(self.weight.ndim()?, Some(&self.weight), self.bias.as_ref(), self.epsilon)
    }
}

/// Scales the trailing axes to a mean square of one.
#[derive(Debug)]
#[non_exhaustive]
pub struct RmsNorm {
    /// The scale, with the shape of those axes.
    pub weight: Var,
    /// Added to the mean square; `f32::EPSILON` at first.
    pub epsilon: f64,
}
module!(RmsNorm { weight });

impl RmsNorm {
    /// For trailing axes of `shape`.
    pub fn new(shape: &[usize]) -> Result<Self> {
        Ok(Self { weight: filled(shape, 1.0)?, epsilon: f32::EPSILON.into() })
    }
}

impl Layer for RmsNorm {
    fn forward(&self, x: &Var) -> Result<Var> {
        x.rms_norm(self.weight.ndim()?, Some(&self.weight), self.epsilon)
    }
}

/// Normalises each example of `[n, c, ..]` over groups of neighbouring channels.
#[derive(Debug)]
#[non_exhaustive]
pub struct GroupNorm {
    /// The scale of each channel.
    pub weight: Var,
    /// The shift of each channel.
    pub bias: Var,
    /// Added to the variance; `1e-5` at first.
    pub epsilon: f64,
    groups: usize,
}
module!(GroupNorm { weight, bias });

impl GroupNorm {
    /// For `channels` in so many `groups`.
    pub fn new(groups: usize, channels: usize) -> Result<Self> {
        if groups == 0 || !channels.is_multiple_of(groups) {
            return Err(Error::Argument(format!("{channels} channels do not divide into {groups} groups")));
        }
        Ok(Self { weight: filled(&[channels], 1.0)?, bias: filled(&[channels], 0.0)?, epsilon: 1e-5, groups })
    }
}

impl Layer for GroupNorm {
    fn forward(&self, x: &Var) -> Result<Var> {
        let (shape, channels) = (x.dims()?, self.weight.dim(0)?);
        if shape.len() < 2 || shape[1].differs_from(&channels) {
            return Err(Error::Shape(format!("group normalisation of {channels} channels cannot take {shape:?}")));
        }
        let group_size = channels.div_floor(self.groups) * Dim::product(&shape[2..]);
        let rows = x.reshape_axes(1..shape.len(), [self.groups.into(), group_size])?;
        let normalised = rows.layer_norm(1, None, None, self.epsilon)?.reshape_axes(1..3, &shape[1..])?;
        let [weight, bias] = [&self.weight, &self.bias].map(|values| values.along(1, shape.len()));
        Var::fuse([&normalised, &weight?, &bias?], |[x, weight, bias]| x * weight + bias)
    }
}

/// Normalises each channel of `[n, c, ..]`: in training by the batch's statistics, and else by their running averages.
#[derive(Debug)]
pub struct BatchNorm {
    /// The scale of each channel.
    pub weight: Var,
    /// The shift of each channel.
    pub bias: Var,
    /// The average of the batch means.
    pub running_mean: Buffer,
    /// The average of the unbiased batch variances.
    pub running_var: Buffer,
    /// Added to the variance; `1e-5` at first.
    pub epsilon: f64,
    /// The weight of each new batch in the averages; `0.1` at first.
    pub momentum: f64,
    num_batches_tracked: Buffer,
    training: bool,
}
module!(BatchNorm { weight, bias, running_mean, running_var, num_batches_tracked, training });

impl BatchNorm {
    /// For this many channels.
    pub fn new(channels: usize) -> Result<Self> {
        Ok(Self {
            weight: filled(&[channels], 1.0)?,
            bias: filled(&[channels], 0.0)?,
            running_mean: Buffer::new(Tensor::zeros(&[channels], DType::F32)?),
            running_var: Buffer::new(Tensor::ones(&[channels], DType::F32)?),
            epsilon: 1e-5,
            momentum: 0.1,
            num_batches_tracked: Buffer::new(Tensor::scalar(0i64)),
            training: true,
        })
    }
}

impl Layer for BatchNorm {
    fn forward(&self, x: &Var) -> Result<Var> {
        let (shape, channels) = (x.dims()?, self.weight.dim(0)?);
        if shape.len() < 2 || shape[1].differs_from(&channels) {
            return Err(Error::Shape(format!("batch normalisation of {channels} channels cannot take {shape:?}")));
        }
        let per_channel = |values: &Var| values.along(1, shape.len());
        let (weight, bias) = (per_channel(&self.weight)?, per_channel(&self.bias)?);
        if !self.training {
            let [mean, variance] =
                [&self.running_mean, &self.running_var].map(|buffer| per_channel(&buffer.get().into()));
            let scale = weight.div(variance?.add(self.epsilon)?.sqrt())?;
            return Var::fuse([x, &scale, &bias.sub(mean?.mul(&scale))?], |[x, scale, shift]| x * scale + shift);
        }
        let traced =
            |_| Error::Argument("batch normalisation cannot be traced in training mode: call `eval` first".into());
        let count = (x.tensor().map_err(traced)?.len() / channels.size()?.max(1)) as f64;
        if count < 2.0 {
            return Err(Error::Shape(format!("training needs more than one value in each channel, but got {shape:?}")));
        }
        let (mean, variance) = moments(&x.detach())?;
        for (buffer, batch, correction) in
            [(&self.running_mean, &mean, 1.0), (&self.running_var, &variance, count / (count - 1.0))]
        {
            let batch = batch.tensor()?.reshape([-1])?;
            buffer
                .lock()
                .update([&batch], |old, [batch]| old * (1.0 - self.momentum) + batch * (self.momentum * correction))?;
        }
        self.num_batches_tracked.lock().add_assign(1)?;
        Var::call(Standardise { mean, variance, epsilon: self.epsilon, count }, &[x, &weight, &bias])
    }
}

fn other_axes(x: &Var) -> Result<Vec<usize>> {
    Ok((0..x.ndim()?).filter(|&axis| axis != 1).collect())
}

/// The mean and the biased variance of each channel.
fn moments(x: &Var) -> Result<(Var, Var)> {
    let (axes, count) = (other_axes(x)?, x.tensor()?.len() / x.dim(1)?.size()?.max(1));
    let mean = x.mean(&axes, true)?;
    let variance = Var::fuse_sum([x, &mean], &axes, |[x, mean]| (x - mean).square())?.div(count)?;
    Ok((mean, variance))
}

/// Batch normalisation of `(x, weight, bias)` in training, with the closed form of its gradient.
struct Standardise {
    mean: Var,
    variance: Var,
    epsilon: f64,
    count: f64,
}

impl Function for Standardise {
    fn forward(&self, inputs: &[Var]) -> Result<Var> {
        let scale = inputs[1].div(self.variance.add(self.epsilon)?.sqrt())?;
        Var::fuse([&inputs[0], &self.mean, &scale, &inputs[2]], |[x, mean, scale, bias]| (x - mean) * scale + bias)
    }

    fn backward(&self, inputs: &[Var], _: &Var, grad: &Var) -> Result<Vec<Option<Var>>> {
        let (x, axes) = (&inputs[0], other_axes(grad)?);
        // A second derivative has to see how the statistics depend on `x`.
        let (mean, variance) = if is_recording() { moments(x)? } else { (self.mean.clone(), self.variance.clone()) };
        let inverse = variance.add(self.epsilon)?.rsqrt()?;
        let of_bias = grad.sum(&axes, true)?;
        let of_weight = Var::fuse_sum([grad, x, &mean], &axes, |[grad, x, mean]| grad * (x - mean))?.mul(&inverse)?;
        let (shift, slope) = (of_bias.div(self.count)?, of_weight.mul(&inverse)?.div(self.count)?);
        let of_x = Var::fuse(
            [grad, x, &mean, &shift, &slope, &inputs[1].mul(&inverse)?],
            |[grad, x, mean, shift, slope, scale]| (grad - shift - (x - mean) * slope) * scale,
        )?;
        Ok(vec![Some(of_x), Some(of_weight), Some(of_bias)])
    }

    fn reads_output(&self) -> bool {
        false
    }
}
