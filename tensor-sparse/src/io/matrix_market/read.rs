//! Reading Matrix Market text. Memory grows with the entries that are there, whatever the header claims.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use num_traits::Num;
use tensor_core::{Element, Error, Limits, Result, Tensor, limits};

use super::{Layout, MatrixMarket, Symmetry};
use crate::pattern::{check_sizes, entry_count};
use crate::{SparseTensor, ensure};

/// The format allows lines of 1,024 characters. Real comments run longer, but not this long.
const MAX_LINE: usize = 1 << 20;
const GZIP: u8 = 0x1f;

impl SparseTensor {
    /// Reads a Matrix Market file; see [`SparseTensor::read_matrix_market`].
    pub fn load_matrix_market(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|cause| Error::io(path, cause))?;
        Self::read_matrix_market(file).map_err(|error| error.at(path.display().to_string()))
    }

    /// Reads a matrix in the coordinate or array format, gzipped or not. Reals give `f64`, integers `i64` and a
    /// pattern `f64` ones. The mirror image of a symmetric one is filled in, repeated entries are summed, and an
    /// array's zeros are not stored. An error names its line.
    pub fn read_matrix_market(reader: impl Read) -> Result<Self> {
        let mut reader = BufReader::new(reader);
        let is_gzip = reader.fill_buf().map_err(unreadable)?.first() == Some(&GZIP);
        let reader: Box<dyn BufRead> =
            if is_gzip { Box::new(BufReader::new(MultiGzDecoder::new(reader))) } else { Box::new(reader) };
        let mut lines = Lines { reader, line: Vec::new(), number: 0 };
        Limits::default().enforce(|| lines.matrix()).map_err(|error| error.at(format!("line {}", lines.number.max(1))))
    }
}

fn unreadable(cause: std::io::Error) -> Error {
    Error::Format(format!("cannot read: {cause}"))
}

/// The start of some text, to quote in an error.
fn excerpt(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}

/// The type of a file's values.
trait Field: Element + Num {
    const KIND: &str;

    fn parse(word: &str) -> Option<Self>;
    fn negated(self) -> Option<Self>;
}

impl Field for f64 {
    const KIND: &str = "a real number";

    fn parse(word: &str) -> Option<Self> {
        // Fortran writes the exponent of a double with a D.
        word.parse().or_else(|_| word.replace(['d', 'D'], "e").parse()).ok()
    }

    fn negated(self) -> Option<Self> {
        Some(-self)
    }
}

macro_rules! integer_fields {
    ($($type:ty: $kind:literal),*) => {$(
        impl Field for $type {
            const KIND: &str = $kind;

            fn parse(word: &str) -> Option<Self> {
                word.parse().ok()
            }

            fn negated(self) -> Option<Self> {
                self.checked_neg()
            }
        }
    )*};
}
integer_fields!(i64: "a 64-bit integer", u64: "an unsigned 64-bit integer");

fn value<V: Field>(word: &str) -> Result<V> {
    V::parse(word).ok_or_else(|| Error::Format(format!("{} is not {}", excerpt(word), V::KIND)))
}

fn size(word: &str) -> Result<usize> {
    word.parse().map_err(|_| Error::Format(format!("{} is not a size", excerpt(word))))
}

/// An index counted from 1, as one counted from 0.
fn index(word: &str, size: usize, what: &str) -> Result<usize> {
    let at: i128 = word.parse().map_err(|_| Error::Format(format!("{} is not a {what} number", excerpt(word))))?;
    ensure!((1..=size as i128).contains(&at), Index, "{what} {at} is out of the range from 1 to {size}");
    Ok(at as usize - 1)
}

/// The words of a line, if it has just `N`.
fn words<'a, const N: usize>(line: &'a str, expected: &str) -> Result<[&'a str; N]> {
    let mut words = line.split_ascii_whitespace();
    let found = [(); N].map(|()| words.next().unwrap_or(""));
    ensure!(
        !found[N - 1].is_empty() && words.next().is_none(),
        Format,
        "expected {expected}, but got {}",
        excerpt(line)
    );
    Ok(found)
}

struct Lines<R> {
    reader: R,
    line: Vec<u8>,
    number: usize,
}

impl<R: BufRead> Lines<R> {
    /// The next line that is not blank, nor a comment if those are skipped. Comments may be in any encoding.
    fn next(&mut self, skips_comments: bool) -> Result<Option<&str>> {
        loop {
            limits::check()?;
            self.line.clear();
            if (&mut self.reader).take(MAX_LINE as u64 + 1).read_until(b'\n', &mut self.line).map_err(unreadable)? == 0
            {
                return Ok(None);
            }
            self.number += 1;
            ensure!(self.line.len() <= MAX_LINE, Format, "the line is longer than the limit of {MAX_LINE} bytes");
            if self.line.trim_ascii_start().first().is_some_and(|&first| !(skips_comments && first == b'%')) {
                let text = str::from_utf8(self.line.trim_ascii());
                return text.map(Some).map_err(|_| Error::Format("the line is not ASCII or UTF-8 text".into()));
            }
        }
    }

    fn matrix(&mut self) -> Result<SparseTensor> {
        const BANNER: &str = "\"%%MatrixMarket matrix FORMAT FIELD SYMMETRY\"";
        let line = self.next(false)?.unwrap_or("").trim_start_matches('\u{feff}').to_owned();
        ensure!(!line.contains('\r'), Format, "the lines end in a lone carriage return, not in LF or CRLF");
        if let Some(error) = tensor_core::internal::wrong_file(line.as_bytes()).filter(|_| !line.is_empty()) {
            return Err(error);
        }
        let [banner, object, format, field, symmetry] = words(&line, BANNER)?.map(str::to_ascii_lowercase);
        let is_banner = banner.starts_with('%') && banner.trim_start_matches('%') == "matrixmarket";
        ensure!(is_banner && object == "matrix", Format, "expected {BANNER}, but got {}", excerpt(&line));
        let unknown = |word: &str, known: &str| Err(Error::Format(format!("{} is not {known}", excerpt(word))));
        let symmetry = match symmetry.as_str() {
            "general" => Symmetry::General,
            "symmetric" | "hermitian" => Symmetry::Symmetric,
            "skew-symmetric" => Symmetry::SkewSymmetric,
            other => return unknown(other, "general, symmetric or skew-symmetric"),
        };
        let layout = match (format.as_str(), field.as_str()) {
            ("coordinate", "pattern") => Layout::Pattern,
            ("array", "pattern") => return Err(Error::Format("an array cannot be a pattern".into())),
            ("coordinate", _) => Layout::Coordinate,
            ("array", _) => Layout::Array,
            (other, _) => return unknown(other, "coordinate or array"),
        };
        let header = MatrixMarket { layout, symmetry };
        match field.as_str() {
            "real" | "double" | "pattern" => self.body::<f64>(header),
            "integer" => self.body::<i64>(header),
            "unsigned-integer" => self.body::<u64>(header),
            "complex" => Err(Error::Unsupported("complex matrices are not supported".into())),
            other => unknown(other, "real, integer or pattern"),
        }
    }

    /// The numbers of rows, columns and lines to come.
    fn sizes(&mut self, MatrixMarket { layout, symmetry }: MatrixMarket) -> Result<(usize, usize, u128)> {
        let line = self.next(true)?.ok_or_else(|| Error::Format("the file ends before the line of sizes".into()))?;
        let [height, width, count] = match layout {
            Layout::Array => {
                words(line, "the numbers of rows and columns").map(|[height, width]| [height, width, "0"])?
            }
            _ => words(line, "the numbers of rows, columns and entries")?,
        };
        let (height, width, count) = (size(height)?, size(width)?, entry_count(&[size(count)?])?);
        check_sizes(&[height, width])?;
        let fits = symmetry == Symmetry::General || height == width;
        ensure!(fits, Format, "a {} matrix must be square, but this is {height} x {width}", symmetry.name());
        let (m, n) = (height as u128, width as u128);
        let count = match (layout, symmetry) {
            (Layout::Array, Symmetry::General) => m * n,
            (Layout::Array, Symmetry::Symmetric) => (m * n + n) / 2,
            (Layout::Array, Symmetry::SkewSymmetric) => (m * n - n) / 2,
            _ => count as u128,
        };
        Ok((height, width, count))
    }

    fn body<V: Field>(&mut self, header: MatrixMarket) -> Result<SparseTensor> {
        let ((height, width, count), MatrixMarket { layout, symmetry }) = (self.sizes(header)?, header);
        let (mut rows, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::<V>::new());
        let (mut next, mut is_lower) = ([symmetry.first_row(0), 0], None);
        for done in 0..count {
            let ended = || Error::Format(format!("the file ends after {done} of the {count} entries that it declares"));
            let line = self.next(true)?.ok_or_else(ended)?;
            let position = |row, column| Ok::<_, Error>([index(row, height, "row")?, index(column, width, "column")?]);
            let ([row, column], value) = match layout {
                Layout::Coordinate => {
                    let [row, column, word] = words(line, "a row, a column and a value")?;
                    (position(row, column)?, value(word)?)
                }
                Layout::Pattern => {
                    let [row, column] = words(line, "a row and a column")?;
                    (position(row, column)?, V::one())
                }
                Layout::Array => {
                    let ([word], [row, column]) = (words(line, "one value")?, next);
                    next =
                        if row + 1 < height { [row + 1, column] } else { [symmetry.first_row(column + 1), column + 1] };
                    match value(word)? {
                        zero if V::is_zero(&zero) => continue,
                        value => ([row, column], value),
                    }
                }
            };
            // A gzipped file may hold a thousand times its size.
            if rows.len() + 2 > rows.capacity() {
                limits::check_room(2 * size_of_val(rows.as_slice()) as u64)?;
            }
            let mut push = |row: usize, column: usize, value: V| {
                rows.push(row as i64);
                columns.push(column as i64);
                values.push(value);
            };
            push(row, column, value);
            if row == column {
                let fits = symmetry != Symmetry::SkewSymmetric || value.is_zero();
                ensure!(fits, Format, "the diagonal of a skew-symmetric matrix must be zero");
            } else if symmetry != Symmetry::General {
                // Mirroring a file that lists both triangles would silently double it.
                let fits = *is_lower.get_or_insert(row > column) == (row > column);
                ensure!(fits, Format, "a {} file lists one triangle, but this has entries in both", symmetry.name());
                let mirrored = if symmetry == Symmetry::Symmetric { Some(value) } else { value.negated() };
                push(
                    column,
                    row,
                    mirrored.ok_or_else(|| Error::Format(format!("the negated value is not {}", V::KIND)))?,
                );
            }
        }
        ensure!(self.next(true)?.is_none(), Format, "there are more than the {count} entries that the file declares");
        SparseTensor::from_triplets(
            &Tensor::vector(rows),
            &Tensor::vector(columns),
            &Tensor::vector(values),
            [height, width],
        )
    }
}
