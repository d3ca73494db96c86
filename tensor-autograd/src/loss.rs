//! Loss functions. Each gives the mean; [`Loss`] has the options.

use tensor_core::{Error, Result};

use crate::prelude::*;

/// How the losses of the elements are combined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Combine {
    /// Their mean. With class weights, the sum is divided by the total weight of the labels.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// Not at all.
    None,
}

/// The loss functions with options.
///
/// ```
/// use tensor_autograd::{loss::Loss, prelude::*};
///
/// let (logits, labels) = (Var::from(Tensor::zeros(&[2, 4], DType::F32)?), Tensor::vector([3i64, 0]));
/// let loss = Loss::new().ignore_index(0).cross_entropy(&logits, &labels)?;
/// assert_eq!(loss.item::<f32>()?, 4f32.ln());
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Loss {
    combine: Combine,
    weights: Option<Var>,
    ignore_index: i64,
}

impl Default for Loss {
    fn default() -> Self {
        Self { combine: Combine::Mean, weights: None, ignore_index: -100 }
    }
}

impl Loss {
    /// The mean, with no weights, ignoring the label -100.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how the elements' losses are combined.
    pub fn combine(self, combine: Combine) -> Self {
        Self { combine, ..self }
    }

    /// Sets a weight for each class or, in the losses without classes, weights that broadcast to the elements.
    pub fn weights(self, weights: impl Into<Var>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }

    /// Sets the label that adds nothing to the loss.
    pub fn ignore_index(self, ignore_index: i64) -> Self {
        Self { ignore_index, ..self }
    }

    /// The squared error.
    pub fn mse(&self, prediction: &Var, target: impl Into<Var>) -> Result<Var> {
        self.elementwise(prediction, &target.into(), |x, y| (x - y).square())
    }

    /// The absolute error.
    pub fn l1(&self, prediction: &Var, target: impl Into<Var>) -> Result<Var> {
        self.elementwise(prediction, &target.into(), |x, y| (x - y).abs())
    }

    /// Binary cross-entropy of probabilities. As in PyTorch, each logarithm stops at -100.
    pub fn bce(&self, probability: &Var, target: impl Into<Var>) -> Result<Var> {
        // The logarithm is kept from seeing 0, where its slope would turn a zero gradient into NaN.
        let log = |p: Expr| p.eq(0)?.where_(-100, p.eq(0)?.where_(1, &p)?.log()?.maximum(-100));
        self.elementwise(probability, &target.into(), |p, y| (&y * log(p.clone()) + (1.0 - y) * log(1.0 - p)).neg())
    }

    /// Binary cross-entropy of logits.
    pub fn bce_with_logits(&self, logit: &Var, target: impl Into<Var>) -> Result<Var> {
        self.elementwise(logit, &target.into(), |x, y| x.softplus()?.sub(x * y))
    }

    /// The negative log-likelihood of integer labels `[n, ..]` under log-probabilities `[n, classes, ..]`.
    pub fn nll(&self, log_probabilities: &Var, labels: impl Into<Var>) -> Result<Var> {
        let (labels, mut shape) = (labels.into(), log_probabilities.dims()?);
        let axis = usize::from(shape.len() > 1);
        let classes = log_probabilities.dim(axis)?;
        shape.remove(axis);
        if !labels.element_type()?.is_integer() || labels.dims()? != shape {
            return Err(Error::Shape(format!(
                "expected integer labels of shape {shape:?}, but got {}",
                labels.tensor_type()?
            )));
        }
        let labels = labels.cast(DType::I64)?.beside(log_probabilities)?;
        let counts = labels.ne(self.ignore_index)?;
        // A negative label must not count from the end, so it is sent out of range.
        let indices =
            Var::fuse([&counts, &labels], |[counts, label]| counts.where_(label.lt(0)?.where_(i64::MAX, &label), 0))?;
        let picked = log_probabilities.gather(axis, &indices.unsqueeze(axis)?).map_err(|error| match error {
            Error::Index(_) => Error::Index(format!(
                "a label is neither below the {classes} classes nor the ignored {}",
                self.ignore_index
            )),
            other => other,
        })?;
        let weights = match &self.weights {
            Some(weights) if weights.dims()?.as_slice() == [classes.clone()] => {
                counts.where_(weights.index_select(0, &indices), 0)?
            }
            Some(weights) => {
                return Err(Error::Shape(format!("{classes} classes cannot have weights {:?}", weights.dims()?)));
            }
            None => counts.cast(picked.element_type()?)?,
        };
        let losses = Var::fuse([&counts, &picked.squeeze(axis)?, &weights], |[counts, picked, weight]| {
            counts.where_(-(picked * weight), 0)
        })?;
        match self.combine {
            Combine::Mean => losses.sum(.., false)?.div(weights.sum(.., false)),
            _ => self.combined(losses),
        }
    }

    /// Cross-entropy of logits `[n, classes, ..]` with integer labels `[n, ..]`.
    pub fn cross_entropy(&self, logits: &Var, labels: impl Into<Var>) -> Result<Var> {
        self.nll(&logits.log_softmax(usize::from(logits.ndim()? > 1))?, labels)
    }

    fn elementwise(&self, x: &Var, target: &Var, loss: impl FnOnce(Expr, Expr) -> Result<Expr>) -> Result<Var> {
        // Broadcasting `[n, 1]` against `[n]` would be a silent mistake.
        if x.dims()? != target.dims()? {
            return Err(Error::Shape(format!(
                "the prediction {:?} and the target {:?} differ in shape",
                x.dims()?,
                target.dims()?
            )));
        }
        let losses = Var::fuse([x, target], |[x, target]| loss(x, target))?;
        self.combined(self.weights.as_ref().map_or_else(|| Ok(losses.clone()), |weights| losses.mul(weights))?)
    }

    fn combined(&self, losses: Var) -> Result<Var> {
        match self.combine {
            Combine::Mean => losses.mean(.., false),
            Combine::Sum => losses.sum(.., false),
            Combine::None => Ok(losses),
        }
    }
}

macro_rules! with_defaults {
    ($($name:ident),*) => {$(
        #[doc = concat!("[`Loss::", stringify!($name), "`] with the default options.")]
        pub fn $name(prediction: &Var, target: impl Into<Var>) -> Result<Var> {
            Loss::new().$name(prediction, target)
        }
    )*};
}
with_defaults!(mse, l1, bce, bce_with_logits, nll, cross_entropy);
