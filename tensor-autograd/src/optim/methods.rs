//! The update rules.

use std::collections::btree_map::Entry;

use tensor_core::prelude::*;
use tensor_core::{Error, Result};

use super::{MASTER, State};

/// Stochastic gradient descent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sgd {
    rate: f64,
    momentum: f64,
    nesterov: bool,
    weight_decay: f64,
}

impl Sgd {
    /// With this learning rate, and no momentum or weight decay.
    pub fn new(rate: f64) -> Self {
        Self { rate, momentum: 0.0, nesterov: false, weight_decay: 0.0 }
    }

    /// Sets the momentum.
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, nesterov: false, ..self }
    }

    /// Sets the momentum, in Nesterov's form.
    pub fn nesterov(self, momentum: f64) -> Self {
        Self { momentum, nesterov: true, ..self }
    }

    /// Adds this multiple of each parameter to its gradient.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }
}

/// Adam and AdamW.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adam {
    rate: f64,
    betas: [f64; 2],
    epsilon: f64,
    weight_decay: f64,
    decoupled: bool,
}

impl Adam {
    /// Adam with this learning rate, betas of 0.9 and 0.999, an epsilon of `1e-8` and no weight decay.
    pub fn new(rate: f64) -> Self {
        Self { rate, betas: [0.9, 0.999], epsilon: 1e-8, weight_decay: 0.0, decoupled: false }
    }

    /// AdamW, whose weight decay shrinks the parameters directly and is 0.01 at first.
    pub fn adamw(rate: f64) -> Self {
        Self { weight_decay: 0.01, decoupled: true, ..Self::new(rate) }
    }

    /// Sets how slowly the averages of the gradient and of its square forget.
    pub fn betas(self, first: f64, second: f64) -> Self {
        Self { betas: [first, second], ..self }
    }

    /// Sets what is added to the divisor.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Sets the weight decay.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }
}

/// An update rule with its settings.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Method {
    /// See [`Sgd`].
    Sgd(Sgd),
    /// See [`Adam`].
    Adam(Adam),
}

impl From<Sgd> for Method {
    fn from(sgd: Sgd) -> Self {
        Self::Sgd(sgd)
    }
}

impl From<Adam> for Method {
    fn from(adam: Adam) -> Self {
        Self::Adam(adam)
    }
}

impl Method {
    /// The rule's name, and those of the tensors that it keeps for each parameter, in alphabetical order.
    #[cfg(feature = "checkpoints")]
    pub(crate) fn description(&self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Sgd(sgd) if sgd.momentum == 0.0 => ("SGD", &[]),
            Self::Sgd(_) => ("SGD with momentum", &["momentum_buffer"]),
            Self::Adam(adam) => (if adam.decoupled { "AdamW" } else { "Adam" }, &["exp_avg", "exp_avg_sq"]),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_valid = match *self {
            Self::Sgd(Sgd { rate, momentum, weight_decay, .. }) => {
                [rate, momentum, weight_decay].iter().all(|value| *value >= 0.0)
            }
            Self::Adam(Adam { rate, betas, epsilon, weight_decay, .. }) => {
                [rate, epsilon, weight_decay].iter().all(|value| *value >= 0.0)
                    && betas.iter().all(|beta| (0.0..1.0).contains(beta))
            }
        };
        if is_valid {
            Ok(())
        } else {
            Err(Error::Argument(format!("settings cannot be negative, nor betas reach 1: {self:?}")))
        }
    }

    /// As [`Method::update`], on copies of some rows of the parameter and of its state, which are then put back.
    pub(super) fn update_rows(
        &self,
        parameter: &mut Tensor,
        rows: &Tensor,
        grad: &Tensor,
        state: &mut State,
        factor: f64,
    ) -> Result<()> {
        let pick = |(name, whole): (&String, &Tensor)| Ok((name.clone(), whole.index_select(0, rows)?));
        let mut part = State { steps: state.steps, tensors: state.tensors.iter().map(pick).collect::<Result<_>>()? };
        let mut picked = parameter.index_select(0, rows)?;
        self.update(&mut picked, grad, &mut part, factor)?;
        for (name, changed) in &part.tensors {
            state.tensor(name, parameter)?.index_assign(0, rows, changed)?;
        }
        parameter.index_assign(0, rows, &picked)
    }

    /// Takes step number `state.steps`, counted from 1, with the learning rate scaled by `factor`.
    pub(super) fn update(&self, parameter: &mut Tensor, grad: &Tensor, state: &mut State, factor: f64) -> Result<()> {
        let (dtype, wide) = (parameter.dtype(), parameter.dtype().accumulator());
        if dtype == wide {
            return self.apply_rule(parameter, grad, state, factor);
        }
        // Wherever the master does not round to the parameter, it is new or the program has set the parameter since.
        let master = state.tensor(MASTER, parameter)?;
        let mut master = master.cast(dtype)?.eq(&*parameter)?.where_(&*master, parameter.cast(wide))?;
        self.apply_rule(&mut master, &grad.cast(wide)?, state, factor)?;
        parameter.assign(master.cast(dtype))?;
        state.tensors.insert(MASTER.into(), master);
        Ok(())
    }

    fn apply_rule(&self, parameter: &mut Tensor, grad: &Tensor, state: &mut State, factor: f64) -> Result<()> {
        match *self {
            Self::Sgd(Sgd { rate, momentum, nesterov, weight_decay }) => {
                let rate = rate * factor;
                if momentum == 0.0 {
                    return parameter.update([grad], |p, [g]| &p - decayed(g, &p, weight_decay) * rate);
                }
                let velocity = state.tensor("momentum_buffer", parameter)?;
                velocity.update([grad, parameter], |v, [g, p]| v * momentum + decayed(g, &p, weight_decay))?;
                parameter.update([grad, velocity], |p, [g, v]| {
                    &p - if nesterov { decayed(g, &p, weight_decay) + v * momentum } else { v } * rate
                })
            }
            Self::Adam(Adam { rate, betas: [first, second], epsilon, weight_decay, decoupled }) => {
                let (rate, steps) = (rate * factor, state.steps as f64);
                let (coupled, kept) = if decoupled { (0.0, 1.0 - rate * weight_decay) } else { (weight_decay, 1.0) };
                let mean = state.tensor("exp_avg", parameter)?;
                mean.update([grad, parameter], |m, [g, p]| m * first + decayed(g, &p, coupled) * (1.0 - first))?;
                let mean = mean.clone();
                let square = state.tensor("exp_avg_sq", parameter)?;
                square.update([grad, parameter], |v, [g, p]| {
                    v * second + Expr::from(decayed(g, &p, coupled).square()) * (1.0 - second)
                })?;
                // Both bias corrections are folded into the step size and epsilon.
                let correction = (1.0 - second.powf(steps)).sqrt();
                let size = rate * correction / (1.0 - first.powf(steps));
                parameter.update([&mean, square], |p, [m, v]| {
                    let p = if kept == 1.0 { p } else { p * kept };
                    p - m * size / (Expr::from(v.sqrt()) + epsilon * correction)
                })
            }
        }
    }
}

fn decayed(grad: Expr, parameter: &Expr, weight_decay: f64) -> Expr {
    if weight_decay == 0.0 { grad } else { grad + parameter * weight_decay }
}

impl State {
    /// The tensor called `name`, which starts as zeros laid out like `parameter`, in `f32` at least.
    fn tensor(&mut self, name: &str, parameter: &Tensor) -> Result<&mut Tensor> {
        let tensor = match self.tensors.entry(name.to_owned()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let mut zeros = parameter.cast(parameter.dtype().accumulator())?;
                zeros.assign(0)?;
                entry.insert(zeros)
            }
        };
        if tensor.device() != parameter.device() {
            *tensor = tensor.to(parameter.device())?;
        }
        Ok(tensor)
    }
}
