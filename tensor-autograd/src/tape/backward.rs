//! The backward pass. Nodes are visited newest first, so each has its whole gradient by the time it is reached.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smallvec::SmallVec;
use tensor_core::grad::InputGradients;
use tensor_core::op::{Op, View};
use tensor_core::prelude::*;
use tensor_core::{Error, Result};

use super::gradients::by_id;
use super::node::{Method, Node, Record};
use super::recompute::{Repeated, Saved};
use super::{Gradient, Gradients, Var, recording, rows};
use crate::Module;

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

/// What is told of each parameter, by its id, whose gradient is complete.
type Hook<'a> = dyn FnMut(u64, &mut Gradients) -> Result<()> + 'a;

/// For each parameter that `root` depends on, the id of the oldest node that reads it, and its own. Once the pass is
/// beyond that node, the parameter's gradient is complete. They are in ascending order.
fn oldest_readers(root: &Node) -> Vec<(u64, u64)> {
    let (mut readers, mut seen, mut stack) = (BTreeMap::<u64, u64>::new(), BTreeSet::new(), vec![root]);
    if root.parents.is_empty() {
        readers.insert(root.id, root.id);
    }
    while let Some(node) = stack.pop() {
        for parent in node.parents.iter().flatten() {
            if parent.parents.is_empty() {
                readers.entry(parent.id).and_modify(|oldest| *oldest = node.id.min(*oldest)).or_insert(node.id);
            } else if seen.insert(parent.id) {
                stack.push(parent);
            }
        }
    }
    let mut pairs = Vec::from_iter(readers.into_iter().map(|(parameter, reader)| (reader, parameter)));
    pairs.sort_unstable();
    pairs
}

impl Var {
    /// The gradients of this single number with respect to the parameters that it depends on. Activations are
    /// freed as the pass goes.
    pub fn backward(&self) -> Result<Gradients> {
        self.backward_with(Backward::default())
    }

    /// As [`Var::backward`], with options.
    pub fn backward_with(&self, options: Backward) -> Result<Gradients> {
        self.walk_back(options, None)
    }

    /// As [`Var::backward_with`], and lends each gradient of `module` to `hook` as soon as it is complete, as
    /// [`Gradients::visit`] does. So the last layers' can be on their way to other machines while the first are computed.
    pub fn backward_with_hook(
        &self,
        options: Backward,
        module: &(impl Module + ?Sized),
        mut hook: impl FnMut(&str, &mut Gradient) -> Result<()>,
    ) -> Result<Gradients> {
        if options.differentiable {
            return Err(Error::Argument("a backward pass with a hook cannot be differentiable".into()));
        }
        let parameters = by_id(module);
        let mut lend = |id, gradients: &mut Gradients| match parameters.get(&id) {
            Some((name, parameter)) => gradients.lend(name, parameter, &mut hook),
            None => Ok(()),
        };
        self.walk_back(options, Some(&mut lend))
    }

    fn walk_back(&self, options: Backward, mut hook: Option<&mut Hook>) -> Result<Gradients> {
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
        let mut repeated = Repeated::default();
        let mut unfinished = if hook.is_some() { oldest_readers(root) } else { Vec::new() };
        recording(options.differentiable, || {
            loop {
                let next = pending.last_key_value().map(|(&id, _)| id);
                while let Some((_, id)) = unfinished.pop_if(|(reader, _)| Some(*reader) > next) {
                    leaves.values.extend(pending.remove(&id).map(|(_, grad)| (id, grad)));
                    lookups.remove(&id).map_or(Ok(()), |parts| leaves.add_rows(id, parts))?;
                    hook.as_mut().map_or(Ok(()), |hook| hook(id, &mut leaves))?;
                }
                let Some(next) = next else { break };
                let Some((id, (node, grad))) = pending.remove_entry(&next) else { continue };
                if node.parents.is_empty() {
                    leaves.values.insert(id, grad);
                    continue;
                }
                let record = node.record(options.retain)?;
                if let (Method::Lookup { rows, shape }, [Some(table)]) = (&record.method, node.parents.as_slice())
                    && !options.differentiable
                {
                    lookups.entry(table.id).or_default().push(rows::slices(rows, shape, &grad)?);
                    continue;
                }
                if !options.differentiable && add_to_slice(&node, &record, &grad, &mut pending)? {
                    continue;
                }
                let parts = input_gradients(&node, &record.method, &repeated.complete(&node, &record)?, &grad)?;
                for (parent, part) in node.parents.iter().zip(parts) {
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

fn input_gradients(
    node: &Arc<Node>,
    method: &Method,
    (inputs, outputs): &Saved,
    grad: &Var,
) -> Result<InputGradients<Var>> {
    let restore = |tensor: &Option<Tensor>, node: Option<&Arc<Node>>| {
        Some(Var { node: node.cloned(), ..tensor.as_ref()?.into() })
    };
    let inputs = inputs.iter().zip(&node.parents).map(|(tensor, parent)| restore(tensor, parent.as_ref()));
    // The node is the first output's. Any others are not floats.
    let own = |(index, tensor)| restore(tensor, (index == 0).then_some(node));
    let outputs: SmallVec<[_; 1]> = outputs.iter().enumerate().map(own).collect();
    let function = match method {
        Method::Rule(rule) => return rule.apply(&inputs.collect::<SmallVec<[_; 3]>>(), &outputs, grad),
        Method::Custom(function) => function,
        Method::Narrow(weights) => return Ok([Some(grad.matmul_narrow(&weights.t()?)?)].into_iter().collect()),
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
