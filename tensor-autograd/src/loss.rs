//! Loss functions. Each gives the mean; [`Loss`] has the options. Of 16-bit floats, a loss is `f32`.

use tensor_core::internal::{require, with_classes};
use tensor_core::{Error, Result};

use crate::Function;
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
    smoothing: f64,
}

impl Default for Loss {
    fn default() -> Self {
        Self { combine: Combine::Mean, weights: None, ignore_index: -100, smoothing: 0.0 }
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

    /// Sets the share of each label, from 0 to 1, that the losses with classes spread evenly over all of them.
    pub fn label_smoothing(self, smoothing: f64) -> Self {
        Self { smoothing, ..self }
    }

    /// The squared error.
    pub fn mse(&self, prediction: &Var, target: impl Into<Var>) -> Result<Var> {
        self.elementwise(prediction, &target.into(), |x, y| (x - y).square())
    }

    /// The absolute error.
    pub fn l1(&self, prediction: &Var, target: impl Into<Var>) -> Result<Var> {
        self.elementwise(prediction, &target.into(), |x, y| (x - y).abs())
    }

    /// Binary cross-entropy of probabilities, which must be from 0 to 1. As in PyTorch, each logarithm stops at -100,
    /// and the gradient is finite at the extremes.
    pub fn bce(&self, probability: &Var, target: impl Into<Var>) -> Result<Var> {
        let [probability, target] = paired(probability, &target.into())?;
        let is_probability = |x: Expr| x.ge(0)?.and(x.le(1));
        let are_valid = Var::fuse([&probability, &target], |[p, y]| is_probability(p)?.and(is_probability(y)))?;
        require(&are_valid, "binary cross-entropy needs probabilities and targets from 0 to 1")?;
        self.weighted(Var::call(BinaryCrossEntropy, &[&probability, &target])?)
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
        let indices = counts.where_(&labels, 0)?;
        let pick = |indices: &Var| log_probabilities.gather(axis, &indices.unsqueeze(axis)?);
        let picked = widened(&with_classes(&indices, classes.clone(), "label", pick)?)?;
        let weights = match &self.weights {
            Some(weights) if weights.dims()?.as_slice() == [classes.clone()] => {
                counts.where_(widened(weights)?.index_select(0, &indices), 0)?
            }
            Some(weights) => {
                return Err(Error::Shape(format!("{classes} classes cannot have weights {:?}", weights.dims()?)));
            }
            None => counts.cast(picked.element_type()?)?,
        };
        let losses = Var::fuse([&counts, &picked.squeeze(axis)?, &weights], |[counts, picked, weight]| {
            counts.where_(-(picked * weight), 0)
        })?;
        let losses = if self.smoothing == 0.0 { losses } else { self.smoothed(&losses, log_probabilities, &counts)? };
        match self.combine {
            Combine::Mean => losses.sum(.., false)?.div(weights.sum(.., false)),
            _ => self.combined(losses),
        }
    }

    /// Mixes the labels' `losses` with the mean loss of all classes, wherever a label `counts`.
    fn smoothed(&self, losses: &Var, log_probabilities: &Var, counts: &Var) -> Result<Var> {
        let (share, rank) = (self.smoothing, log_probabilities.ndim()?);
        if !(0.0..=1.0).contains(&share) {
            return Err(Error::Argument(format!("label smoothing must be from 0 to 1, but is {share}")));
        }
        let (axis, mut all) = (usize::from(rank > 1), widened(log_probabilities)?);
        if let Some(weights) = &self.weights {
            all = all.mul(widened(weights)?.along(axis, rank))?;
        }
        Var::fuse([counts, losses, &all.mean(axis, false)?], |[counts, own, mean]| {
            counts.where_(own * (1.0 - share) - mean * share, 0)
        })
    }

    /// Cross-entropy of logits `[n, classes, ..]` with integer labels `[n, ..]`.
    pub fn cross_entropy(&self, logits: &Var, labels: impl Into<Var>) -> Result<Var> {
        self.nll(&widened(logits)?.log_softmax(usize::from(logits.ndim()? > 1))?, labels)
    }

    fn elementwise(&self, x: &Var, target: &Var, loss: impl FnOnce(Expr, Expr) -> Result<Expr>) -> Result<Var> {
        self.weighted(Var::fuse(paired(x, target)?.each_ref(), |[x, target]| loss(x, target))?)
    }

    fn weighted(&self, losses: Var) -> Result<Var> {
        self.combined(self.weights.as_ref().map_or_else(|| Ok(losses.clone()), |weights| losses.mul(widened(weights)))?)
    }

    fn combined(&self, losses: Var) -> Result<Var> {
        match self.combine {
            Combine::Mean => losses.mean(.., false),
            Combine::Sum => losses.sum(.., false),
            Combine::None => Ok(losses),
        }
    }
}

/// `x` in `f32` if it is a narrower float, whose range a sum or a square soon leaves.
fn widened(x: &Var) -> Result<Var> {
    x.cast(x.element_type()?.accumulator())
}

/// A prediction and its target, ready to compare element by element.
fn paired(x: &Var, target: &Var) -> Result<[Var; 2]> {
    let (shape, target_shape) = (x.dims()?, target.dims()?);
    // Broadcasting `[n, 1]` against `[n]` would be a silent mistake.
    if shape != target_shape {
        return Err(Error::Shape(format!("the prediction {shape:?} and the target {target_shape:?} differ in shape")));
    }
    Ok([widened(x)?, widened(target)?])
}

/// The loss of `(probability, target)`. Its slope is not that of the bounded logarithms, which is 0 where a prediction is
/// most wrong.
struct BinaryCrossEntropy;

/// The logarithms of `p` and of `1 - p`, each at least -100.
fn bounded_logs(p: &Expr) -> Result<[Expr; 2]> {
    Ok([p.log()?.maximum(-100)?, p.neg()?.log1p()?.maximum(-100)?])
}

impl Function for BinaryCrossEntropy {
    fn forward(&self, inputs: &[Var]) -> Result<Var> {
        Var::fuse([&inputs[0], &inputs[1]], |[p, y]| bounded_logs(&p).map(|[yes, no]| (&y - 1.0) * no - y * yes))
    }

    fn backward(&self, inputs: &[Var], _: &Var, grad: &Var) -> Result<Vec<Option<Var>>> {
        /// PyTorch's least divisor.
        const EPSILON: f64 = 1e-12;
        let of_probability = Var::fuse([grad, &inputs[0], &inputs[1]], |[grad, p, y]| {
            grad * (&p - y) / ((1.0 - &p) * &p).maximum(EPSILON)
        })?;
        let of_target =
            || Var::fuse([grad, &inputs[0]], |[grad, p]| bounded_logs(&p).map(|[yes, no]| grad * (no - yes)));
        Ok(vec![Some(of_probability), inputs[1].requires_grad().then(of_target).transpose()?])
    }

    fn reads_output(&self) -> bool {
        false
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
