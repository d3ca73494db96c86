//! What a backward pass gives.

use std::collections::{BTreeMap, BTreeSet};

use tensor_core::prelude::*;
use tensor_core::{Error, Result};

use super::Var;
use super::rows::{Slices, added_to, coalesce};
use crate::Module;

/// The gradient of each parameter that a value depends on.
#[derive(Clone, Debug, Default)]
pub struct Gradients {
    pub(super) values: BTreeMap<u64, Var>,
    /// For a sparse gradient, the rows that its values belong to.
    rows: BTreeMap<u64, Vec<i64>>,
}

/// The gradient of one parameter, to read or to replace.
#[derive(Clone, Debug)]
pub struct Gradient {
    /// If it is [sparse](Gradients::rows), the rows of the parameter that it has, in ascending order.
    pub rows: Option<Vec<i64>>,
    /// The values, with the parameter's type and shape or, if it is sparse, with those rows alone.
    pub values: Tensor,
}

impl Gradient {
    fn check_fits(&self, parameter: &Tensor) -> Result<()> {
        let mut shape = parameter.shape().to_vec();
        if let Some(rows) = &self.rows {
            let count = shape.first().map_or(0, |&count| count as i64);
            let is_ascending = rows.is_sorted_by(|a, b| a < b);
            if shape.is_empty() || !is_ascending || rows.iter().any(|row| !(0..count).contains(row)) {
                return Err(Error::Index(format!("the rows of a gradient must ascend, and lie within 0..{count}")));
            }
            shape[0] = rows.len();
        }
        let (dtype, found) = (parameter.dtype(), &self.values);
        if (found.dtype(), found.shape()) != (dtype, &shape[..]) {
            return Err(Error::Shape(format!(
                "expected a gradient {dtype}{shape:?}, but got {}",
                found.tensor_type()?
            )));
        }
        Ok(())
    }
}

pub(super) type Visitor<'a> = dyn FnMut(&str, &mut Gradient) -> Result<()> + 'a;

/// Each trained parameter by its id, with the first of its names.
pub(super) fn by_id(module: &(impl Module + ?Sized)) -> BTreeMap<u64, (String, &Var)> {
    let parameters = module.parameters().into_iter().rev();
    parameters.filter_map(|(name, parameter)| Some((parameter.node.as_ref()?.id, (name, parameter)))).collect()
}

impl Gradients {
    /// The gradient of a parameter; `None` if it is zero because the parameter was not used, or if it is sparse:
    /// see [`Gradients::rows`].
    pub fn get(&self, parameter: &Var) -> Option<&Tensor> {
        self.var(parameter)?.tensor().ok()
    }

    /// As [`Gradients::get`], to compute on after [`Backward::differentiable`](crate::Backward::differentiable).
    pub fn var(&self, parameter: &Var) -> Option<&Var> {
        let id = parameter.node.as_ref()?.id;
        self.values.get(&id).filter(|_| !self.rows.contains_key(&id))
    }

    /// The gradient of a parameter that was used only through [`Var::sparse_lookup`]: the rows that were read, in
    /// ascending order, and the gradient of each.
    pub fn rows(&self, parameter: &Var) -> Option<(&[i64], &Tensor)> {
        let id = parameter.node.as_ref()?.id;
        Some((self.rows.get(&id)?, self.values.get(&id)?.tensor().ok()?))
    }

    /// Gives a parameter this gradient, in place of any that it has.
    pub fn set(&mut self, parameter: &Var, gradient: Gradient) -> Result<()> {
        let Some(node) = parameter.node.as_ref().filter(|node| node.parents.is_empty()) else {
            return Err(Error::Argument("only a parameter that is trained can be given a gradient".into()));
        };
        gradient.check_fits(parameter.tensor()?)?;
        self.values.insert(node.id, gradient.values.to(parameter.tensor()?.device())?.into());
        match gradient.rows {
            Some(rows) => self.rows.insert(node.id, rows),
            None => self.rows.remove(&node.id),
        };
        Ok(())
    }

    /// Lends each gradient of a module to `visit`, which may change it, in the order of [`Module::parameters`]. Tied
    /// parameters come once, under their first name. On an error, the gradient at fault is dropped.
    ///
    /// ```
    /// use tensor_autograd::{nn::Linear, prelude::*};
    ///
    /// let layer = Linear::new(2, 1)?;
    /// let mut gradients = layer.forward(&Tensor::ones(&[4, 2], DType::F32)?.into())?.sum(.., false)?.backward()?;
    /// gradients.visit(&layer, |_name, gradient| gradient.values.div_assign(4.0))?;
    /// # Ok::<(), tensor_core::Error>(())
    /// ```
    pub fn visit(
        &mut self,
        module: &(impl Module + ?Sized),
        mut visit: impl FnMut(&str, &mut Gradient) -> Result<()>,
    ) -> Result<()> {
        let mut seen = BTreeSet::new();
        let trained = module.parameters().into_iter().filter(|(_, parameter)| parameter.requires_grad());
        let mut distinct = trained.filter(|(_, parameter)| seen.insert(parameter.id));
        distinct.try_for_each(|(name, parameter)| self.lend(&name, parameter, &mut visit))
    }

    /// Takes a parameter's gradient out, so that `visit` can write to it in place, and puts it back.
    pub(super) fn lend(&mut self, name: &str, parameter: &Var, visit: &mut Visitor) -> Result<()> {
        let Some((id, values)) = parameter.node.as_ref().and_then(|node| self.values.remove_entry(&node.id)) else {
            return Ok(());
        };
        let mut gradient = Gradient { rows: self.rows.remove(&id), values: values.tensor()?.clone() };
        drop(values);
        visit(name, &mut gradient)?;
        self.set(parameter, gradient).map_err(|error| error.at(format!("parameter {name:?}")))
    }

    /// Adds slices to a gradient, which stays dense if it is.
    pub(super) fn add_rows(&mut self, id: u64, mut parts: Vec<Slices>) -> Result<()> {
        let total = match (self.rows.remove(&id), self.values.remove(&id)) {
            (None, Some(dense)) => added_to(&dense, &coalesce(&parts)?)?,
            (rows, values) => {
                parts.extend(rows.zip(values));
                let (rows, values) = coalesce(&parts)?;
                self.rows.insert(id, rows);
                values
            }
        };
        self.values.insert(id, total);
        Ok(())
    }

    /// Adds the gradients of another pass, as when a batch is run in parts.
    pub fn accumulate(&mut self, mut other: Self) -> Result<()> {
        for (id, part) in other.values {
            if let Some(rows) = other.rows.remove(&id) {
                self.add_rows(id, vec![(rows, part)])?;
                continue;
            }
            match self.values.get_mut(&id) {
                Some(total) if self.rows.contains_key(&id) => {
                    *total = added_to(&part, &(self.rows.remove(&id).unwrap_or_default(), total.clone()))?;
                }
                Some(total) if total.requires_grad() || part.requires_grad() => *total = total.add(part)?,
                Some(total) => total.own_tensor()?.add_assign(part.tensor()?)?,
                None => drop(self.values.insert(id, part)),
            }
        }
        Ok(())
    }

    /// The Euclidean norm of all the gradients together.
    pub fn norm(&self) -> Result<f64> {
        let mut squares = Vec::new();
        for grad in self.values.values() {
            let grad = grad.tensor()?;
            squares.push(grad.cast(grad.dtype().accumulator())?.square()?.sum(.., false)?.to_scalars()?[0].to_f64());
        }
        // Sorted, the sum does not depend on the order in which the parameters were made.
        squares.sort_by(f64::total_cmp);
        Ok(squares.iter().sum::<f64>().sqrt())
    }

    /// Scales the gradients down, if need be, to a [`Gradients::norm`] of `limit`. Gives the norm that they had.
    pub fn clip_norm(&mut self, limit: f64) -> Result<f64> {
        /// PyTorch's guard against dividing by zero.
        const EPSILON: f64 = 1e-6;
        check_limit(limit)?;
        let norm = self.norm()?;
        if norm + EPSILON > limit {
            self.change(|grad| grad.mul_assign(limit / (norm + EPSILON)))?;
        }
        Ok(norm)
    }

    /// Clamps every element to the range from `-limit` to `limit`.
    pub fn clip_value(&mut self, limit: f64) -> Result<()> {
        check_limit(limit)?;
        self.change(|grad| grad.update([], |grad, []| grad.clamp(-limit, limit)))
    }

    fn change(&mut self, change: impl Fn(&mut Tensor) -> Result<()>) -> Result<()> {
        self.values.values_mut().try_for_each(|grad| {
            grad.node = None;
            change(grad.own_tensor()?)
        })
    }
}

fn check_limit(limit: f64) -> Result<()> {
    if limit >= 0.0 { Ok(()) } else { Err(Error::Argument(format!("cannot clip gradients to {limit}"))) }
}
