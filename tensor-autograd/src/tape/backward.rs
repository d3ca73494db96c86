//! The backward pass. Nodes are visited newest first, so each has its whole gradient by the time it is reached.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};

use smallvec::SmallVec;
use tensor_core::grad::InputGradients;
use tensor_core::op::{Op, View};
use tensor_core::prelude::*;
use tensor_core::{Error, Result};

use super::node::{Method, Node, Record};
use super::{Gradients, Var, recording, rows};

/// Options for [`Var::backward_with`].
#[derive(Clone, Debug, Default)]
pub struct Backward {
    seed: Option<Var>,
    retain: bool,
    differentiable: bool,
}

impl Backward {
    /// Starts from this gradient of the output, which then may have any shape.
    pub fn seed(self, seed: impl Into<Var>) -> Self {
        Self { seed: Some(seed.into()), ..self }
    }

    /// Keeps the saved activations, so that another backward pass can follow. PyTorch's `retain_graph`.
    pub fn retain(self) -> Self {
        Self { retain: true, ..self }
    }

    /// Also records the backward pass, so that [`Gradients::var`] can be differentiated. PyTorch's `create_graph`.
    pub fn differentiable(self) -> Self {
        Self { retain: true, differentiable: true, ..self }
    }
}

/// The gradients found so far of the nodes that are yet to be visited, by id.
type Pending = BTreeMap<u64, (Arc<Node>, Var)>;

impl Var {
    /// The gradients of this single number with respect to the parameters that it depends on. Activations are
    /// freed as the pass goes.
    pub fn backward(&self) -> Result<Gradients> {
        self.backward_with(Backward::default())
    }

    /// As [`Var::backward`], with options.
    pub fn backward_with(&self, options: Backward) -> Result<Gradients> {
        let Some(root) = &self.node else {
            return Err(Error::Argument("the value depends on no parameter, or was computed under `no_grad`".into()));
        };
        let ty = self.tensor_type()?;
        let seed = match options.seed {
            Some(seed) if seed.tensor_type()? == ty => seed,
            Some(seed) => return Err(Error::Shape(format!("the seed {} does not fit {ty}", seed.tensor_type()?))),
            None if self.tensor()?.len() == 1 => self.full_like(1)?,
            None => return Err(Error::Shape(format!("`backward` needs a single number or a seed, but got {ty}"))),
        };
        let (mut pending, mut leaves) = (Pending::from([(root.id, (root.clone(), seed))]), Gradients::default());
        let mut lookups: BTreeMap<u64, Vec<rows::Slices>> = BTreeMap::new();
        recording(options.differentiable, || {
            while let Some((id, (node, grad))) = pending.pop_last() {
                if node.parents.is_empty() {
                    leaves.values.insert(id, grad);
                    continue;
                }
                let mut slot = node.record.lock().unwrap_or_else(PoisonError::into_inner);
                let record = if options.retain { slot.clone() } else { slot.take() };
                drop(slot);
                let record = record.ok_or_else(|| {
                    Error::Argument(
                        "an earlier backward pass freed part of this computation: use `Backward::retain`".into(),
                    )
                })?;
                if let (Method::Lookup { rows, shape }, [Some(table)]) = (&record.method, node.parents.as_slice())
                    && !options.differentiable
                {
                    lookups.entry(table.id).or_default().push(rows::slices(rows, shape, &grad)?);
                    continue;
                }
                if !options.differentiable && add_to_slice(&node, &record, &grad, &mut pending)? {
                    continue;
                }
                for (parent, part) in node.parents.iter().zip(input_gradients(&node, &record, &grad)?) {
                    let Some((parent, part)) = parent.as_ref().zip(part) else { continue };
                    let total = match pending.remove(&parent.id) {
                        Some((_, total)) => total.add(part)?,
                        None => part,
                    };
                    pending.insert(parent.id, (parent.clone(), total));
                }
            }
            lookups.into_iter().try_for_each(|(id, parts)| leaves.add_rows(id, parts))?;
            Ok(leaves)
        })
    }
}

fn input_gradients(node: &Arc<Node>, record: &Record, grad: &Var) -> Result<InputGradients<Var>> {
    let restore = |tensor: &Option<Tensor>, node: Option<&Arc<Node>>| {
        Some(Var { node: node.cloned(), ..tensor.as_ref()?.into() })
    };
    let inputs = record.inputs.iter().zip(&node.parents).map(|(tensor, parent)| restore(tensor, parent.as_ref()));
    // The node is the first output's. Any others are not floats.
    let own = |(index, tensor)| restore(tensor, (index == 0).then_some(node));
    let outputs: SmallVec<[_; 1]> = record.outputs.iter().enumerate().map(own).collect();
    let function = match &record.method {
        Method::Rule(rule) => return rule.apply(&inputs.collect::<SmallVec<[_; 3]>>(), &outputs, grad),
        Method::Custom(function) => function,
        Method::Lookup { rows, shape } => {
            let dense = rows::added_to(&grad.scalar_like(0)?.broadcast_to(shape)?, &rows::slices(rows, shape, grad)?)?;
            return Ok([Some(dense)].into_iter().collect());
        }
    };
    let inputs: Vec<Var> = inputs.flatten().collect();
    let parts = function.backward(&inputs, outputs.iter().flatten().next().unwrap_or(grad), grad)?;
    if parts.len() != inputs.len() {
        return Err(Error::Argument(format!("a function of {} inputs gave {} gradients", inputs.len(), parts.len())));
    }
    for (input, part) in inputs.iter().zip(&parts) {
        let (expected, found) = (input.tensor_type()?, part.as_ref().unwrap_or(input).tensor_type()?);
        if expected != found {
            return Err(Error::Shape(format!("a function gave a gradient {found} for an input {expected}")));
        }
    }
    Ok(parts.into())
}

/// Adds the gradient of a slice straight to its part of a total, if there is one yet. Otherwise a loop over the steps
/// of a sequence would take time quadratic in their number.
fn add_to_slice(node: &Node, record: &Record, grad: &Var, pending: &mut Pending) -> Result<bool> {
    if let (Method::Rule(rule), [Some(parent)]) = (&record.method, node.parents.as_slice())
        && let Op::View(View::Slice { axis, start, len, step }) = rule.op()
        && *step == 1
        && let Some((_, total)) = pending.get_mut(&parent.id)
    {
        total.own_tensor()?.view_mut()?.narrow(*axis, start.size()?, len.size()?)?.add_assign(grad.tensor()?)?;
        return Ok(true);
    }
    Ok(false)
}
