//! Printing a tensor's elements, aligned and elided as NumPy does.

use std::fmt;

use crate::prelude::*;
use crate::{Result, Scalar};

// NumPy's defaults for `threshold`, `edgeitems`, `linewidth` and `precision`.
const MAX_UNELIDED: usize = 1000;
const EDGE_ITEMS: usize = 3;
const LINE_WIDTH: usize = 75;
const MAX_DIGITS: usize = 8;

/// Prints the elements. Past 1,000 of them only the ends of each axis show, unless the format is `{:#}`. A
/// precision, as in `{:.3}`, sets the digits after the point.
///
/// ```
/// let x = tensor_core::Tensor::from_slice(&[1.0f32, -2.5, 30.0, 0.125], &[2, 2])?;
/// assert_eq!(format!("{x}"), "[[ 1.    -2.5  ]\n [30.     0.125]]");
/// assert_eq!(format!("{x:.1}"), "[[ 1.0 -2.5]\n [30.0  0.1]]");
/// # Ok::<(), tensor_core::Error>(())
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("[]");
        }
        let elides = self.len() > MAX_UNELIDED && !f.alternate();
        let elided: Vec<bool> = self.shape().iter().map(|&size| elides && size > 2 * EDGE_ITEMS).collect();
        match ends(self, &elided).and_then(|shown| Ok((cells(&shown, f.precision())?, shown))) {
            Ok((cells, shown)) => write_block(f, &cells, shown.shape(), &elided, 0),
            Err(error) => write!(f, "<{self:?}: {error}>"),
        }
    }
}

/// The elements that show.
fn ends(tensor: &Tensor, elided: &[bool]) -> Result<Tensor> {
    (0..elided.len()).filter(|&axis| elided[axis]).try_fold(tensor.clone(), |x, axis| {
        let tail = x.narrow(axis, x.shape()[axis] - EDGE_ITEMS, EDGE_ITEMS)?;
        Tensor::concat(&[x.narrow(axis, 0, EDGE_ITEMS)?, tail], axis)
    })
}

/// The text of each element. Numbers all get the same width.
fn cells(tensor: &Tensor, precision: Option<usize>) -> Result<Vec<String>> {
    let texts: Vec<String> = match tensor.dtype() {
        DType::String => return Ok(tensor.to_strings()?.iter().map(|text| format!("{text:?}")).collect()),
        dtype @ (DType::Complex64 | DType::Complex128) => {
            let part = if dtype == DType::Complex64 { DType::F32 } else { DType::F64 };
            let parts = float_cells(&tensor.contiguous()?.unsqueeze(-1)?.bitcast(part)?, precision)?;
            let sign = |text: &str| if text.trim().starts_with('-') { "" } else { "+" };
            parts.chunks(2).map(|pair| format!("{}{}{}j", pair[0].trim(), sign(&pair[1]), pair[1].trim())).collect()
        }
        dtype if dtype.is_float() => float_cells(tensor, precision)?,
        _ => tensor.to_scalars()?.iter().map(Scalar::to_string).collect(),
    };
    let width = texts.iter().map(String::len).max().unwrap_or(0);
    Ok(texts.into_iter().map(|text| format!("{text:>width$}")).collect())
}

/// Floats, padded on the right so that their points line up once they are right-aligned.
fn float_cells(tensor: &Tensor, precision: Option<usize>) -> Result<Vec<String>> {
    let values: Vec<f64> = tensor.to_scalars()?.into_iter().map(Scalar::to_f64).collect();
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let sizes = || finite().map(f64::abs).filter(|&size| size > 0.0);
    let (least, most) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    // NumPy's rule. With a precision, the caller has said which digits matter.
    let scientific = most >= 1e8 || precision.is_none() && (least < 1e-4 || most / least > 1e3);
    let text = |value: f64, digits: usize| match scientific {
        true => format!("{value:.digits$e}"),
        false => format!("{value:.digits$}"),
    };
    let reads_back = |value: f64, digits: usize| {
        text(value, digits).parse().is_ok_and(|read| Scalar::Float(read).cast(tensor.dtype()).to_f64() == value)
    };
    let needed = |value: f64| {
        let longest = text(value, MAX_DIGITS).parse::<f64>();
        (0..MAX_DIGITS).find(|&n| reads_back(value, n) || text(value, n).parse() == longest).unwrap_or(MAX_DIGITS)
    };
    let digits = precision.unwrap_or_else(|| finite().map(needed).max().unwrap_or(0));
    let cell = |&value: &f64| {
        if !value.is_finite() {
            return value.to_string().to_lowercase();
        }
        let own = if scientific || precision.is_some() { digits } else { needed(value) };
        let (text, point) = (text(value, own), if own == 0 && precision.is_none() { "." } else { "" });
        match text.split_once('e').map(|(mantissa, exponent)| (mantissa, exponent.parse::<i32>().unwrap_or(0))) {
            Some((mantissa, exponent)) => format!("{mantissa}{point}e{exponent:+03}"),
            None => format!("{text}{point}{}", " ".repeat(digits - own)),
        }
    };
    Ok(values.iter().map(cell).collect())
}

/// Writes the cells of `shape`, which starts at axis `depth` of the tensor, in nested brackets.
fn write_block(
    f: &mut fmt::Formatter<'_>,
    cells: &[String],
    shape: &[usize],
    elided: &[bool],
    depth: usize,
) -> fmt::Result {
    let [size, inner @ ..] = shape else { return f.write_str(&cells[0]) };
    let mut items: Vec<Option<&[String]>> = cells.chunks(cells.len() / size).map(Some).collect();
    if elided[depth] {
        items.insert(EDGE_ITEMS, None);
    }
    let indent = depth + 1;
    let mut column = indent;
    f.write_str("[")?;
    for (position, item) in items.into_iter().enumerate() {
        let width = item.map_or("...".len(), |cells| cells[0].chars().count());
        if position > 0 && inner.is_empty() && column + 1 + width + indent <= LINE_WIDTH {
            f.write_str(" ")?;
            column += 1;
        } else if position > 0 {
            write!(f, "{}{}", "\n".repeat(inner.len().max(1)), " ".repeat(indent))?;
            column = indent;
        }
        column += width;
        match item {
            Some(cells) => write_block(f, cells, inner, elided, depth + 1)?,
            None => f.write_str("...")?,
        }
    }
    f.write_str("]")
}
