//! The functions of one matrix, or of a pair, and the shapes of their results.
//!
//! A routine has one output, so that it has one gradient: a vector for each matrix, which holds the result's *parts* one
//! after another, each column by column.

use tensor_core::internal::{HostFunction, bail, call, ensure};
use tensor_core::prelude::*;
use tensor_core::{Dim, Result, TensorType};

use crate::{batch, gradients};

/// Which vectors a decomposition gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Vectors {
    None,
    /// As many as the shorter side.
    Thin,
    /// A whole basis.
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Routine {
    /// `(a, b)` give `x`.
    Solve,
    Inverse,
    Determinant,
    /// The sign of the determinant, and the logarithm of its magnitude.
    LogDeterminant,
    /// The slope of the determinant in each element.
    Cofactors,
    Cholesky,
    /// `q` and `r`.
    Qr(Vectors),
    /// The singular values, and then `u` and `v`.
    Svd(Vectors),
    /// The eigenvalues, and then the eigenvectors.
    Eigh(Vectors),
    /// `(a, b)` give `x`. Singular values up to this share of the largest count as 0.
    LeastSquares(f64),
    /// With the same cut-off.
    PseudoInverse(f64),
}

/// The rows and the columns of a matrix.
pub(crate) type Sides = [Dim; 2];

fn sides(ty: &TensorType) -> Result<Sides> {
    match &ty.shape[..] {
        [.., rows, columns] => Ok([rows.clone(), columns.clone()]),
        _ => bail!(Shape, "expected a matrix or a batch of them, but got {ty}"),
    }
}

impl Routine {
    /// Whether it works by rotations and reflections, on a matrix of any shape but for `eigh`.
    pub fn is_orthogonal(self) -> bool {
        matches!(self, Self::Qr(_) | Self::Svd(_) | Self::Eigh(_) | Self::LeastSquares(_) | Self::PseudoInverse(_))
    }

    /// The sides of each part of the result.
    fn parts(self, inputs: &[TensorType]) -> Result<Vec<Sides>> {
        let ([m, n], one) = (sides(&inputs[0])?, || Dim::from(1));
        let is_square = !m.differs_from(&n) || self.is_orthogonal() && !matches!(self, Self::Eigh(_));
        ensure!(is_square, Shape, "{} needs square matrices, but got {}", self.name(), inputs[0]);
        let k = Dim::min(&m, &n);
        Ok(match self {
            Self::Solve | Self::LeastSquares(_) => {
                let [rows, columns] = sides(&inputs[1])?;
                ensure!(!rows.differs_from(&m), Shape, "a matrix of {m} rows cannot give a right-hand side of {rows}");
                vec![[n, columns]]
            }
            Self::Inverse | Self::Cofactors | Self::Cholesky | Self::PseudoInverse(_) => vec![[n, m]],
            Self::Determinant => vec![[one(), one()]],
            Self::LogDeterminant => vec![[one(), one()]; 2],
            Self::Qr(Vectors::Full) => vec![[m.clone(), m.clone()], [m, n]],
            Self::Qr(_) => vec![[m, k.clone()], [k, n]],
            Self::Svd(Vectors::None) | Self::Eigh(Vectors::None) => vec![[one(), k]],
            Self::Svd(Vectors::Thin) => vec![[one(), k.clone()], [m, k.clone()], [n, k]],
            Self::Svd(Vectors::Full) => vec![[one(), k], [m.clone(), m], [n.clone(), n]],
            Self::Eigh(_) => vec![[one(), k], [m, n]],
        })
    }

    /// The `N` parts of the result, as batches of matrices. The inputs are floats of one type and of one batch shape.
    pub fn apply<T: Ops, const N: usize>(self, inputs: &[&T]) -> Result<[T; N]> {
        let dtype = inputs[0].element_type()?;
        ensure!(dtype.is_float(), DType, "{} needs floats, but got {dtype}: cast it first", self.name());
        let widened = |input: &&T| {
            let own = input.element_type()?;
            ensure!(own == dtype, DType, "{} needs operands of one type, but got {dtype} and {own}", self.name());
            input.cast(dtype.accumulator())
        };
        let widened: Vec<T> = inputs.iter().map(widened).collect::<Result<_>>()?;
        self.unpack(inputs, &call(self, &Vec::from_iter(&widened))?.cast(dtype)?)
    }

    /// The parts of an output for these inputs, or those of its gradient.
    pub fn unpack<T: Ops, const N: usize>(self, inputs: &[&T], packed: &T) -> Result<[T; N]> {
        let parts = self.parts(&inputs.iter().map(|input| input.tensor_type()).collect::<Result<Vec<_>>>()?)?;
        let (axis, vectors) = (packed.axis(-1)?, packed.split(-1, parts.iter().map(Dim::product))?);
        // A clone is a value of its own, which may be written to though it shares its memory with the other parts.
        let matrix = |(vector, [rows, columns]): (&T, Sides)| {
            Ok(vector.reshape_axes(axis..axis + 1, [columns, rows])?.t()?.clone())
        };
        let matrices: Vec<T> = vectors.iter().zip(parts).map(matrix).collect::<Result<_>>()?;
        let Ok(matrices) = matrices.try_into() else { bail!(Argument, "{} does not have {N} results", self.name()) };
        Ok(matrices)
    }
}

impl HostFunction for Routine {
    fn name(&self) -> &str {
        match self {
            Self::Solve => "solve",
            Self::Inverse => "inv",
            Self::Determinant | Self::Cofactors => "det",
            Self::LogDeterminant => "slogdet",
            Self::Cholesky => "cholesky",
            Self::Qr(Vectors::Full) => "a complete qr",
            Self::Qr(_) => "qr",
            Self::Svd(Vectors::Full) => "a full svd",
            Self::Svd(_) => "svd",
            Self::Eigh(_) => "eigh",
            Self::LeastSquares(_) => "lstsq",
            Self::PseudoInverse(_) => "pinv",
        }
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let len = self.parts(inputs)?.iter().fold(Dim::from(0), |len, sides| len + Dim::product(sides));
        let batch = &inputs[0].shape[..inputs[0].shape.len() - 2];
        Ok(vec![TensorType::new(inputs[0].dtype, batch.iter().chain([&len]))])
    }

    fn compute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let output = self.infer(&Vec::from_iter(inputs.iter().map(TensorType::from)))?.swap_remove(0);
        let shape: Vec<usize> = output.shape.iter().map(Dim::size).collect::<Result<_>>()?;
        Ok(vec![batch::compute(*self, inputs, &shape)?])
    }

    fn gradients(&self, inputs: &[Expr], output: &Expr, grad: &Expr) -> Result<Vec<Expr>> {
        gradients::of(*self, &Vec::from_iter(inputs), output, grad)
    }
}
