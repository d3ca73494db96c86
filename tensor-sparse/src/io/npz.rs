//! The `.npz` files of `scipy.sparse.save_npz`.

use std::collections::BTreeMap;
use std::path::Path;

use tensor_core::io::{load_npz, save_npz};
use tensor_core::prelude::*;
use tensor_core::{Error, Result};

use super::checked_shape;
use crate::convert::{checked_offsets, expand};
use crate::ensure;
use crate::tensor::pick;
use crate::{Compressed, SparseTensor};

impl SparseTensor {
    /// Reads a file in any format that SciPy saves: CSR, CSC, COO of any rank, BSR or DIA. All axes are sparse.
    pub fn load_npz(path: impl AsRef<Path>) -> Result<Self> {
        let arrays = Arrays(load_npz(&path)?);
        tensor_core::Limits::default()
            .enforce(|| arrays.read())
            .map_err(|error| error.at(path.as_ref().display().to_string()))
    }

    /// Writes a file that `scipy.sparse.load_npz` reads: as CSR for a matrix, unless nearly all its rows are empty,
    /// and otherwise as COO. Dense axes become sparse, and floats narrower than `f32`, which SciPy lacks, are widened.
    pub fn save_npz(&self, path: impl AsRef<Path>) -> Result<()> {
        ensure!(self.rank() > 0, Shape, "SciPy has no sparse arrays of rank 0");
        let x = self.all_sparse()?.cast(self.dtype().accumulator())?;
        let (format, mut arrays) = match x.pattern.rows().map(|csr| csr.tensors().map(Tensor::clone)) {
            Some([offsets, columns]) => ("csr", vec![("indptr", offsets), ("indices", columns)]),
            None if x.rank() == 2 => {
                let indices = x.indices()?;
                ("coo", vec![("row", indices.select(1, 0)?), ("col", indices.select(1, 1)?)])
            }
            None => ("coo", vec![("coords", x.indices()?.t()?)]),
        };
        arrays.extend([
            ("format", Tensor::from_strings(vec![format.into()], &[])?),
            ("shape", Tensor::from_dims(x.shape())?),
            ("data", x.values().clone()),
            ("_is_array", Tensor::scalar(true)),
        ]);
        save_npz(path, arrays.iter().map(|(name, array)| (name, array)))
    }
}

struct Arrays(BTreeMap<String, Tensor>);

impl Arrays {
    fn get(&self, name: &str) -> Result<&Tensor> {
        self.0.get(name).ok_or_else(|| Error::Format(format!("this is not a SciPy sparse array: it lacks {name:?}")))
    }

    fn integers(&self, name: &str) -> Result<Vec<i64>> {
        let array = self.get(name)?;
        let fits = array.rank() == 1 && array.dtype().is_integer();
        ensure!(fits, Format, "{name:?} must be a vector of integers, but is {}", array.tensor_type()?);
        array.cast(DType::I64)?.to_vec()
    }

    fn compressed(&self) -> Result<Compressed> {
        Ok(Compressed {
            offsets: self.get("indptr")?.clone(),
            indices: self.get("indices")?.clone(),
            values: self.get("data")?.clone(),
        })
    }

    fn read(&self) -> Result<SparseTensor> {
        let format = self.get("format")?.to_strings()?.concat();
        let (shape, data) = (checked_shape(&self.integers("shape")?)?, self.get("data")?);
        let rank = match format.as_str() {
            "bsr" => 3,
            "dia" => 2,
            _ => 1,
        };
        ensure!(data.rank() == rank, Format, "the data of {format:?} must have rank {rank}, not {:?}", data.shape());
        match (format.as_str(), shape.as_slice()) {
            ("coo", _) if self.0.contains_key("coords") => {
                SparseTensor::from_coo(&self.get("coords")?.t()?, data, &shape)
            }
            ("coo", &[m, n]) => SparseTensor::from_triplets(self.get("row")?, self.get("col")?, data, [m, n]),
            ("csr", &[n]) => SparseTensor::from_csr(&self.compressed()?, [1, n])?.reshape(&[n]),
            ("csr", &[m, n]) => SparseTensor::from_csr(&self.compressed()?, [m, n]),
            ("csc", &[m, n]) => SparseTensor::from_csc(&self.compressed()?, [m, n]),
            ("bsr", &[m, n]) => blocks(&self.compressed()?, [m, n]),
            ("dia", &[m, n]) => diagonals(&self.integers("offsets")?, data, [m, n]),
            _ => Err(Error::Format(format!("SciPy has no format {format:?} for the shape {shape:?}"))),
        }
    }
}

fn blocks(matrix: &Compressed, [m, n]: [usize; 2]) -> Result<SparseTensor> {
    let (height, width) = (matrix.values.shape()[1], matrix.values.shape()[2]);
    let fits = m.checked_rem(height) == Some(0) && n.checked_rem(width) == Some(0);
    ensure!(fits, Format, "blocks of {height} x {width} do not tile {m} x {n}");
    let rows = expand(&checked_offsets(matrix, m / height)?);
    let tiles = SparseTensor::from_triplets(&rows, &matrix.indices, &matrix.values, [m / height, n / width])?;
    tiles.all_sparse()?.permute([0, 2, 1, 3])?.reshape(&[m, n])
}

/// `data[d, column]` lies in row `column - offsets[d]`, if there is one. As in SciPy, zeros are padding.
fn diagonals(offsets: &[i64], data: &Tensor, [m, n]: [usize; 2]) -> Result<SparseTensor> {
    let (count, len) = (data.shape()[0], data.shape()[1]);
    ensure!(count == offsets.len(), Format, "there are {} offsets for {count} diagonals", offsets.len());
    let (mut rows, mut columns, mut sources) = (Vec::new(), Vec::new(), Vec::new());
    for (diagonal, &offset) in offsets.iter().enumerate() {
        for column in 0..len.min(n) as i64 {
            if let Some(row) = column.checked_sub(offset).filter(|row| (0..m as i64).contains(row)) {
                rows.push(row);
                columns.push(column);
                sources.push((diagonal * len) as i64 + column);
            }
        }
    }
    let values = pick(&data.reshape([data.len()])?, &Tensor::vector(sources))?;
    SparseTensor::from_triplets(&Tensor::vector(rows), &Tensor::vector(columns), &values, [m, n])?.drop_zeros()
}
