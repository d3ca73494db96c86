//! Activation functions that another operator's attributes name.

use tensor_core::prelude::*;

use crate::Result;
use crate::error::bail;

type Formula = fn(&Expr, f64, f64) -> Result<Expr>;

/// Each function's name, the defaults of its alpha and beta if it takes them, and its formula.
const FUNCTIONS: &[(&str, &[f64], Formula)] = &[
    ("Affine", &[1.0, 0.0], |x, alpha, beta| x.mul(alpha)?.add(beta)),
    ("Celu", &[1.0], |x, alpha, _| elu(&(x / alpha), 1.0)?.mul(alpha)),
    ("Elu", &[1.0], |x, alpha, _| elu(x, alpha)),
    ("HardSigmoid", &[0.2, 0.5], |x, alpha, beta| (x * alpha + beta).relu()?.minimum(1)),
    ("HardSwish", &[], |x, _, _| x.mul((x * (1.0 / 6.0) + 0.5).relu()?.minimum(1))),
    ("LeakyRelu", &[0.01], |x, alpha, _| x.leaky_relu(alpha)),
    ("ParametricSoftplus", &[1.0, 1.0], |x, alpha, beta| (x * beta).softplus()?.mul(alpha)),
    ("Relu", &[], |x, _, _| x.relu()),
    ("ScaledTanh", &[1.0, 1.0], |x, alpha, beta| (x * beta).tanh()?.mul(alpha)),
    ("Selu", &[1.673_263_2, 1.050_701], |x, alpha, gamma| elu(x, alpha)?.mul(gamma)),
    ("Sigmoid", &[], |x, _, _| x.sigmoid()),
    ("Softplus", &[], |x, _, _| x.softplus()),
    ("Softsign", &[], |x, _, _| x.div(x.abs()? + 1)),
    ("Tanh", &[], |x, _, _| x.tanh()),
    ("ThresholdedRelu", &[1.0], |x, alpha, _| x.gt(alpha)?.where_(x, 0)),
];

fn elu(x: &Expr, alpha: f64) -> Result<Expr> {
    x.lt(0)?.where_(x.minimum(0)?.expm1()? * alpha, x)
}

/// A function with its parameters.
pub(super) struct Activation {
    formula: Formula,
    alpha: f64,
    beta: f64,
}

impl Activation {
    /// The function of this name. It takes the next of `alphas` and of `betas` only if it has such a parameter.
    pub fn named(
        name: &str,
        alphas: &mut dyn Iterator<Item = f64>,
        betas: &mut dyn Iterator<Item = f64>,
    ) -> Result<Self> {
        let Some(&(_, defaults, formula)) = FUNCTIONS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name))
        else {
            bail!(Argument, "{name:?} is not an activation function");
        };
        let alpha = defaults.first().map_or(0.0, |&default| alphas.next().unwrap_or(default));
        let beta = defaults.get(1).map_or(0.0, |&default| betas.next().unwrap_or(default));
        Ok(Self { formula, alpha, beta })
    }

    pub fn apply(&self, x: &Expr) -> Result<Expr> {
        (self.formula)(x, self.alpha, self.beta)
    }
}
