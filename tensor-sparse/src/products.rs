//! Matrix products. As in NumPy's `matmul`, leading axes broadcast, and a vector is a row on the left and a column on
//! the right. An element that is not stored adds nothing, even against an infinity or a NaN.

use tensor_core::op::{Csr, Op, SparseOp};
use tensor_core::prelude::*;
use tensor_core::{Error, Result};

use crate::pattern::{Pattern, is_in_proportion, product};
use crate::shape::broadcast;
use crate::tensor::sizes;
use crate::{SparseTensor, ensure};

/// The shape of a product, whose operands may be vectors.
fn product_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let fail = |why: String| Error::Shape(format!("cannot multiply {a:?} by {b:?}: {why}"));
    let (a_batch, a_matrix) = a.split_at(a.len().saturating_sub(2));
    let (b_batch, b_matrix) = b.split_at(b.len().saturating_sub(2));
    let ([rows @ .., a_inner], [b_inner, columns @ ..]) = (a_matrix, b_matrix) else {
        return Err(fail("both need at least one axis".into()));
    };
    if a_inner != b_inner {
        return Err(fail(format!("inner sizes {a_inner} and {b_inner} differ")));
    }
    let batch = broadcast(a_batch, b_batch).map_err(|_| fail("the leading axes do not broadcast".into()))?;
    Ok([&batch, rows, columns].concat())
}

/// A stack of matrices as the rows of one, and its leading shape padded to `rank` axes. That is empty for one matrix.
fn stacked<T: Ops>(x: &T, rank: usize) -> Result<(T, Vec<usize>)> {
    let shape = sizes(x)?;
    let (rows, last) = shape.split_at(shape.len() - 1);
    let batch =
        if rows.len() == 1 { Vec::new() } else { [&vec![1; rank + 1 - rows.len()], &rows[..rows.len() - 1]].concat() };
    Ok((x.reshape([rows.iter().product(), last[0]])?, batch))
}

impl<T: Ops> SparseTensor<T> {
    /// `self * dense`. The compressed rows are built once and kept, as are those of the transpose for gradients.
    pub fn matmul(&self, dense: &T) -> Result<T> {
        let shape = product_shape(self.shape(), &sizes(dense)?)?;
        let x = if dense.ndim()? == 1 { dense.unsqueeze(1)? } else { dense.clone() };
        let a = self.with_rank(self.rank().max(2))?.all_sparse()?;
        let full = product_shape(a.shape(), &sizes(&x)?)?;
        let (batch, matrix) = full.split_at(full.len() - 2);
        if a.rank() == 2 && !batch.is_empty() {
            // One matrix serves the whole stack, whose members then lie side by side.
            let wide = x.move_axis(-2, 0)?.reshape([a.shape()[1], batch.iter().product::<usize>() * matrix[1]])?;
            let product = a.matmul(&wide)?.reshape([&matrix[..1], batch, &matrix[1..]].concat())?;
            return product.move_axis(0, -2)?.reshape(shape);
        }
        let a = a.broadcast_to(&[batch, &a.shape()[a.rank() - 2..]].concat())?;
        let (rows, own_batch) = stacked(&x, batch.len())?;
        T::apply(Op::Sparse(SparseOp::SpMM(a.pattern.matrix(&own_batch)?)), &[&a.values, &rows])?.reshape(shape)
    }

    /// `dense * self`.
    pub fn rmatmul(&self, dense: &T) -> Result<T> {
        product_shape(&sizes(dense)?, self.shape())?;
        let (is_vector, other_is_vector) = (self.rank() == 1, dense.ndim()? == 1);
        let a = if is_vector { self.clone() } else { self.t()? };
        let product = a.matmul(&if other_is_vector { dense.clone() } else { dense.t()? })?;
        if is_vector || other_is_vector { Ok(product) } else { product.t() }
    }

    /// The product of two dense tensors, computed only at the positions that `self` stores (SDDMM). The values of
    /// `self` play no part: to weigh the result by them, [`mul`](Self::mul) it by `self`.
    ///
    /// ```
    /// use tensor_core::prelude::*;
    /// use tensor_sparse::SparseTensor;
    ///
    /// // Attention along the edges of a graph.
    /// let edges = SparseTensor::from_dense(&Tensor::from_slice(&[1.0f32, 1.0, 0.0, 1.0], &[2, 2])?, 2)?;
    /// let nodes = Tensor::ones(&[2, 8], DType::F32)?;
    /// let weights = edges.sampled_matmul(&nodes, &nodes.t()?)?.softmax_stored(1)?;
    /// assert_eq!(weights.values().to_vec::<f32>()?, [0.5, 0.5, 1.0]);
    /// # Ok::<(), tensor_core::Error>(())
    /// ```
    pub fn sampled_matmul(&self, a: &T, b: &T) -> Result<Self> {
        let (left, right) = (sizes(a)?, sizes(b)?);
        let full = product_shape(&left, &right)?;
        let fits = left.len().min(right.len()) >= 2
            && self.shape().ends_with(&full[full.len() - 2..])
            && broadcast(self.shape(), &full).is_ok_and(|both| both == self.shape());
        ensure!(
            fits,
            Shape,
            "cannot sample the product of {left:?} and {right:?} at the entries of {:?}",
            self.shape()
        );
        let (mask, batch) = (self.all_sparse()?, self.rank() - 2);
        let (a, _) = stacked(&a.broadcast_to([&self.shape()[..batch], &left[left.len() - 2..]].concat())?, batch)?;
        let (b, own_batch) = stacked(&b.t()?, batch)?;
        let values = T::apply(Op::Sparse(SparseOp::Sddmm(mask.pattern.matrix(&own_batch)?)), &[&a, &b])?;
        self.with_values(values.reshape(self.values.dims()?)?)
    }

    /// `self * other`, with all axes sparse. It stores every position that some pair of entries reaches, even where
    /// their products cancel.
    pub fn sparse_matmul(&self, other: &Self) -> Result<Self> {
        let shape = product_shape(self.shape(), other.shape())?;
        let (a, b) = (self.all_sparse()?, other.all_sparse()?);
        if let (Some(left), Some(right)) = (a.pattern.rows(), b.pattern.rows())
            && is_in_proportion(right.width(), right.len())
        {
            let (positions, values) = multiply(&a, left.clone(), &b, right.clone())?;
            return Self::new(Pattern::from_rows(positions), values);
        }
        let rank = a.rank().max(b.rank()).max(2);
        let b = if b.rank() == 1 { b.reshape(&[b.shape()[0], 1])? } else { b };
        let (a, b) = (a.with_rank(rank)?, b.with_rank(rank)?);
        let full = product_shape(a.shape(), b.shape())?;
        a.broadcast_to(&[&full[..rank - 1], &a.shape()[rank - 1..]].concat())?
            .renumbered_matmul(&b, &full)?
            .reshape(&shape)
    }

    /// Numbers the rows and columns that are in use, so that neither batches nor vast axes take any room.
    fn renumbered_matmul(&self, other: &Self, shape: &[usize]) -> Result<Self> {
        let (last, device) = (self.rank() - 1, &self.device());
        let [rows, inner] = [self, other].map(|x| x.pattern.project(0..last, device));
        let (rows, inner, columns) = (rows?, inner?, other.pattern.project([last], device)?);
        let offsets = |sizes: Vec<usize>| {
            let ends =
                sizes.into_iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size as i32) + size as i32));
            Tensor::vector([0].into_iter().chain(ends).collect::<Vec<_>>())
        };
        // An entry on the left that meets no row on the right is sent to an extra, empty one.
        let unmatched = inner.pattern.len();
        let mut matches = self.pattern.find_in(&inner.pattern, &(0..last - 1).chain([last]).collect::<Vec<_>>());
        matches.iter_mut().filter(|row| **row < 0).for_each(|row| *row = unmatched as i32);
        let left = Csr::new(&offsets(rows.sizes()), &Tensor::vector(matches), unmatched + 1)?;
        let right = Csr::new(&offsets([inner.sizes(), vec![0]].concat()), columns.targets()?, columns.pattern.len())?;
        let (positions, values) = multiply(self, left, other, right)?;

        let (rows, columns, found) = (rows.pattern.to_list(), columns.pattern.to_list(), positions.columns());
        let mut list = crate::pattern::reserved(positions.len().saturating_mul(shape.len()))?;
        for (row, entries) in rows.chunks(last).zip(positions.rows()) {
            found[entries].iter().for_each(|&column| list.extend(row.iter().chain([&columns[column as usize]])));
        }
        Self::new(Pattern::from_sorted(shape, positions.len(), list)?, values)
    }

    pub(crate) fn all_sparse(&self) -> Result<Self> {
        self.with_sparse_rank(self.rank())
    }
}

fn multiply<T: Ops>(a: &SparseTensor<T>, left: Csr, b: &SparseTensor<T>, right: Csr) -> Result<(Csr, T)> {
    let positions = product(&left, &right, &a.device())?;
    let op = SparseOp::SpGemm([left, right, positions.clone()]);
    Ok((positions, T::apply(Op::Sparse(op), &[&a.values, &b.values])?))
}
