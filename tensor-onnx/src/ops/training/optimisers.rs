//! One step of an optimiser, over any number of parameters.

use tensor_core::prelude::*;

use crate::error::ensure;
use crate::ops::{Entry, multi};
use crate::{Node, Result};

pub(in crate::ops) const TRAINING: &[Entry] =
    &[multi("Adagrad", 1, adagrad), multi("Adam", 1, adam), multi("Momentum", 1, momentum)];

/// What a rule knows of one parameter.
struct Step {
    rate: Expr,
    /// The number of earlier steps, as a float.
    count: Expr,
    parameter: Expr,
    /// With the weight decay added.
    gradient: Expr,
    states: Vec<Expr>,
}

/// Applies `rule`, which gives the new parameter and its new states. The node lists all parameters, then all
/// gradients, then all of each kind of state.
fn update<const OUTPUTS: usize>(node: &Node, rule: impl Fn(Step) -> Result<[Expr; OUTPUTS]>) -> Result<Vec<Expr>> {
    let (inputs, kinds) = (node.inputs_from(2)?, OUTPUTS + 1);
    ensure!(
        inputs.len().is_multiple_of(kinds),
        Argument,
        "expected {kinds} tensors for each parameter, but got {}",
        inputs.len()
    );
    let (parameters, decay) = (inputs.len() / kinds, node.attr_or("norm_coefficient", 0.0)?);
    let step = |index: usize| {
        let own: Vec<Expr> = inputs[index..].iter().step_by(parameters).cloned().collect();
        let dtype = own[0].element_type()?;
        let (rate, count) = (node.input(0)?.cast(dtype)?, node.input(1)?.cast(dtype)?);
        rule(Step {
            rate,
            count,
            parameter: own[0].clone(),
            gradient: &own[0] * decay + &own[1],
            states: own[2..].into(),
        })
    };
    let results: Vec<[Expr; OUTPUTS]> = (0..parameters).map(step).collect::<Result<_>>()?;
    Ok((0..OUTPUTS).flat_map(|kind| results.iter().map(move |result| result[kind].clone())).collect())
}

fn adagrad(node: &Node) -> Result<Vec<Expr>> {
    let (decay, epsilon) = (node.attr_or("decay_factor", 0.0)?, node.attr_or("epsilon", 1e-6)?);
    update(node, |Step { rate, count, parameter, gradient, states }| {
        let squares = &states[0] + gradient.square();
        Ok([parameter - rate / (count * decay + 1) * gradient / (squares.sqrt()? + epsilon), squares])
    })
}

fn adam(node: &Node) -> Result<Vec<Expr>> {
    let (alpha, beta) = (node.attr_or("alpha", 0.9f32.into())?, node.attr_or("beta", 0.999f32.into())?);
    let (epsilon, decay) = (node.attr_or("epsilon", 1e-6)?, node.attr_or("norm_coefficient_post", 0.0)?);
    update(node, |Step { rate, count, parameter, gradient, states }| {
        let blend = |old: &Expr, new: &Expr, kept: f64| old * kept + new * (1.0 - kept);
        let (mean, square) = (blend(&states[0], &gradient, alpha), blend(&states[1], &gradient.square()?, beta));
        let seen = |kept: f64| count.scalar_like(kept)?.pow(&count)?.rsub(1);
        let rate = count.gt(0)?.where_(&rate * seen(beta)?.sqrt() / seen(alpha), &rate)?;
        Ok([(parameter - rate * (&mean / (square.sqrt()? + epsilon))) * (1.0 - decay), mean, square])
    })
}

fn momentum(node: &Node) -> Result<Vec<Expr>> {
    let (alpha, beta): (f64, f64) = (node.attr("alpha")?, node.attr("beta")?);
    let looks_ahead = node.choice("mode", &[("standard", false), ("nesterov", true)])?;
    update(node, |Step { rate, count, parameter, gradient, states }| {
        let velocity = &states[0] * alpha + count.gt(0)?.where_(&gradient * beta, &gradient);
        let direction = if looks_ahead { gradient + &velocity * alpha } else { velocity.clone() };
        Ok([parameter - rate * direction, velocity])
    })
}
