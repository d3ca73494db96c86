//! Matrix Market files: what their header says.

mod read;
mod write;

/// Which part of a square matrix a Matrix Market file holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Symmetry {
    /// All of it.
    #[default]
    General,
    /// The diagonal and what lies below it, which is mirrored.
    Symmetric,
    /// What lies below the diagonal, which is mirrored and negated.
    SkewSymmetric,
}

impl Symmetry {
    fn name(self) -> &'static str {
        match self {
            Self::General => "general",
            Self::Symmetric => "symmetric",
            Self::SkewSymmetric => "skew-symmetric",
        }
    }

    /// The first row of a column that a file holds.
    fn first_row(self, column: usize) -> usize {
        match self {
            Self::General => 0,
            Self::Symmetric => column,
            Self::SkewSymmetric => column + 1,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Layout {
    #[default]
    Coordinate,
    Pattern,
    Array,
}

/// How [`SparseTensor::save_matrix_market`](crate::SparseTensor::save_matrix_market) lays a matrix out.
///
/// ```
/// use tensor_core::prelude::*;
/// use tensor_sparse::{MatrixMarket, SparseTensor, Symmetry};
///
/// let text = SparseTensor::eye(2, DType::I32)?.to_matrix_market(MatrixMarket::array().symmetry(Symmetry::Symmetric))?;
/// assert_eq!(text, "%%MatrixMarket matrix array integer symmetric\n2 2\n1\n0\n1\n");
/// assert_eq!(SparseTensor::read_matrix_market(text.as_bytes())?.nnz(), 2);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MatrixMarket {
    layout: Layout,
    symmetry: Symmetry,
}

impl MatrixMarket {
    /// The position and value of each stored entry. This is the default.
    pub fn coordinate() -> Self {
        Self::default()
    }

    /// The position of each stored entry, and no values.
    pub fn pattern() -> Self {
        Self { layout: Layout::Pattern, ..Self::default() }
    }

    /// Every element, column by column.
    pub fn array() -> Self {
        Self { layout: Layout::Array, ..Self::default() }
    }

    /// Leaves out the upper triangle. It is an error if the matrix lacks that symmetry.
    pub fn symmetry(self, symmetry: Symmetry) -> Self {
        Self { symmetry, ..self }
    }
}
