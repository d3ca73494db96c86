//! Writing Matrix Market text.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use tensor_core::internal::write_file;
use tensor_core::op::Unary;
use tensor_core::prelude::*;
use tensor_core::{Error, Result, Scalar};

use super::{Layout, MatrixMarket, Symmetry};
use crate::{SparseTensor, ensure};

impl SparseTensor {
    /// Writes a Matrix Market file atomically, gzipped if its name ends in `.gz`.
    pub fn save_matrix_market(&self, path: impl AsRef<Path>, options: MatrixMarket) -> Result<()> {
        let (path, text) = (path.as_ref(), self.to_matrix_market(options)?);
        if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
            return write_file(path, text.as_bytes());
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        let packed = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish());
        write_file(path, &packed.map_err(|cause| Error::io(path, cause))?)
    }

    /// The text of a Matrix Market file. Floats are written as reals that read back exactly, and the other types as
    /// integers.
    pub fn to_matrix_market(&self, MatrixMarket { layout, symmetry }: MatrixMarket) -> Result<String> {
        let &[height, width] = self.shape() else {
            return Err(Error::Shape(format!("a Matrix Market file holds a matrix, not {:?}", self.shape())));
        };
        let mut x = self.to(&Device::default())?.all_sparse()?;
        if layout == Layout::Pattern {
            x = x.map_stored(|values| values.full_like(1))?;
        }
        let values = x.values().to_scalars()?;
        x.check_symmetry(symmetry, &values)?;
        let field = match x.dtype() {
            _ if layout == Layout::Pattern => "pattern",
            DType::U64 => "unsigned-integer",
            dtype if dtype.is_float() => "real",
            _ => "integer",
        };
        let format = if layout == Layout::Array { "array" } else { "coordinate" };
        let mut text = format!("%%MatrixMarket matrix {format} {field} {}\n{height} {width}", symmetry.name());
        if layout == Layout::Array {
            let dense = x.t()?.to_dense()?.to_scalars()?;
            for (column, values) in dense.chunks(height.max(1)).enumerate() {
                values[symmetry.first_row(column)..].iter().for_each(|&value| push_value(&mut text, '\n', value));
            }
            return Ok(text + "\n");
        }
        let is_written = |index: &[usize]| index[0] >= symmetry.first_row(index[1]);
        text += &format!(" {}", x.pattern.map(is_written).into_iter().filter(|&is_written| is_written).count());
        x.pattern.each(|entry, index| {
            if is_written(index) {
                let _ = write!(text, "\n{} {}", index[0] + 1, index[1] + 1);
                if layout == Layout::Coordinate {
                    push_value(&mut text, ' ', values[entry]);
                }
            }
        });
        Ok(text + "\n")
    }

    fn check_symmetry(&self, symmetry: Symmetry, values: &[Scalar]) -> Result<()> {
        if symmetry == Symmetry::General {
            return Ok(());
        }
        let (name, shape) = (symmetry.name(), self.shape());
        ensure!(shape[0] == shape[1], Argument, "a {name} matrix must be square, but this is {shape:?}");
        let (mirrors, mut fault) = (self.pattern.find_in(&self.pattern, &[1, 0]), None);
        self.pattern.each(|entry, index| {
            let own = values[entry];
            let fits = usize::try_from(mirrors[entry]).map_or(!own.to_bool(), |mirror| {
                let expected = if symmetry == Symmetry::Symmetric { own } else { Unary::Neg.eval(own) };
                let both_are_nan = own.to_f64().is_nan() && values[mirror].to_f64().is_nan();
                values[mirror] == expected || both_are_nan && (mirror != entry || symmetry == Symmetry::Symmetric)
            });
            fault = fault.or((!fits).then(|| [index[0], index[1]]));
        });
        fault.map_or(Ok(()), |index| Err(Error::Argument(format!("the matrix is not {name} at {index:?}"))))
    }
}

fn push_value(text: &mut String, separator: char, value: Scalar) {
    // Writing to a string cannot fail.
    let _ = match value {
        Scalar::Float(value) => write!(text, "{separator}{value:?}"),
        Scalar::Bool(value) => write!(text, "{separator}{}", u8::from(value)),
        integer => write!(text, "{separator}{integer}"),
    };
}
