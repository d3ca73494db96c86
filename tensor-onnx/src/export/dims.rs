//! Symbolic sizes as arithmetic on `Shape` nodes.

use tensor_core::Dim;
use tensor_core::internal::{DimExt, DimForm};
use tensor_core::prelude::*;

use super::writer::{Attr, Writer};
use crate::Result;
use crate::error::bail;

impl Writer<'_> {
    /// An `i64` vector that holds `dims`.
    pub fn sizes<'a>(&mut self, dims: impl IntoIterator<Item = &'a Dim>) -> Result<String> {
        let dims: Vec<&Dim> = dims.into_iter().collect();
        if let Some(known) = dims.iter().map(|dim| dim.known()).collect::<Option<Vec<i64>>>() {
            return self.ints(known);
        }
        let parts = dims.iter().map(|dim| self.size(dim)).collect::<Result<Vec<_>>>()?;
        Ok(self.node_with("Concat", &parts.iter().map(String::as_str).collect::<Vec<_>>(), [("axis", Attr::Int(0))]))
    }

    /// An `i64` vector of one element.
    pub fn size(&mut self, dim: &Dim) -> Result<String> {
        if let Some(name) = self.dims.get(dim) {
            return Ok(name.clone());
        }
        let name = match dim.form() {
            DimForm::Known(value) => self.ints([value])?,
            DimForm::Symbol => {
                let place =
                    |input: &Expr| Some((input.clone(), input.dims().ok()?.iter().position(|size| size == dim)?));
                let Some((input, axis)) = self.inputs.iter().find_map(place) else {
                    bail!(Argument, "the size {dim} is not that of an axis of any input");
                };
                self.axis_size(&input, axis)?
            }
            DimForm::SizeOf(source, axis) => self.axis_size(&source, axis)?,
            DimForm::ElementOf(source, at) => {
                self.values(&[source.reshape([-1])?.narrow(0, at, 1)?.cast(DType::I64)?])?.remove(0)
            }
            DimForm::Sum(terms) => self.fold(&terms, |writer, a, b| Ok(writer.node("Add", &[a, b])))?,
            DimForm::Product(factors) => self.fold(&factors, |writer, a, b| Ok(writer.node("Mul", &[a, b])))?,
            DimForm::Min(a, b) => self.fold(&[a, b], |writer, a, b| Ok(writer.node("Min", &[a, b])))?,
            DimForm::Max(a, b) => self.fold(&[a, b], |writer, a, b| Ok(writer.node("Max", &[a, b])))?,
            // ONNX's Div truncates, but its Mod has the sign of the divisor.
            DimForm::Div(a, b) => self.fold(&[a, b], |writer, a, b| {
                let rest = writer.node("Mod", &[a, b]);
                let whole = writer.node("Sub", &[a, &rest]);
                Ok(writer.node("Div", &[&whole, b]))
            })?,
            DimForm::Broadcast(sizes) => self.fold(&sizes, |writer, a, b| {
                let one = writer.size(&1.into())?;
                let is_one = writer.node("Equal", &[a, &one]);
                Ok(writer.node("Where", &[&is_one, b, a]))
            })?,
            other => bail!(Unsupported, "the size {other:?} cannot be exported"),
        };
        self.dims.insert(dim.clone(), name.clone());
        Ok(name)
    }

    /// The `i64` vector `0..len`.
    pub fn range(&mut self, len: &Dim) -> Result<String> {
        let (len, zero, one) =
            (self.size(len)?, self.constant(&Tensor::scalar(0i64))?, self.constant(&Tensor::scalar(1i64))?);
        let len = self.node("Squeeze", &[&len]);
        Ok(self.node("Range", &[&zero, &len, &one]))
    }

    fn axis_size(&mut self, source: &Expr, axis: usize) -> Result<String> {
        let source = self.values(std::slice::from_ref(source))?.remove(0);
        Ok(self.node_with(
            "Shape",
            &[&source],
            [("start", Attr::Int(axis as i64)), ("end", Attr::Int(axis as i64 + 1))],
        ))
    }

    fn fold(&mut self, dims: &[Dim], combine: impl Fn(&mut Self, &str, &str) -> Result<String>) -> Result<String> {
        let first = self.size(&dims[0])?;
        dims[1..].iter().try_fold(first, |result, next| {
            let next = self.size(next)?;
            combine(self, &result, &next)
        })
    }
}
