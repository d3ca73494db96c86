//! From a model's messages to text.

use std::fmt::{Display, LowerExp};
use std::io::{self, Write};

use tensor_core::DType;

use super::cursor::is_word_byte;
use super::{Field, is_float_word, starts_type};
use crate::data::{dtype_of, external_location, name_of};
use crate::proto::attribute_proto::AttributeType;
use crate::proto::tensor_shape_proto::dimension::Value as DimensionValue;
use crate::proto::type_proto::Value as TypeKind;
use crate::proto::*;
use crate::toolkit::schema::{attribute_type_name, filled_fields};
use crate::toolkit::walk::subgraphs;

/// Writes a model in ONNX's textual syntax, which [`parse`](super::parse) reads back to the same computation.
///
/// The syntax has no place for training info, or for the doc strings and metadata of graphs, nodes and values, so
/// these are left out. Nor does it have sparse tensors, which are an error. External data stays a reference.
pub fn print(model: &ModelProto, out: impl Write) -> io::Result<()> {
    let mut printer = Printer { out: io::BufWriter::new(out), depth: 0 };
    printer.model(model)?;
    printer.out.flush()
}

fn unprintable(what: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the textual syntax cannot express {what}"))
}

struct Printer<W> {
    out: W,
    depth: usize,
}

impl<W: Write> Printer<W> {
    fn put(&mut self, text: impl Display) -> io::Result<()> {
        write!(self.out, "{text}")
    }

    fn line(&mut self) -> io::Result<()> {
        write!(self.out, "\n{:1$}", "", 3 * self.depth)
    }

    fn list<T>(
        &mut self,
        [open, close]: [&str; 2],
        items: impl IntoIterator<Item = T>,
        mut item: impl FnMut(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<()> {
        self.put(open)?;
        for (index, value) in items.into_iter().enumerate() {
            self.out.write_all(if index == 0 { b"" } else { b", " })?;
            item(self, value)?;
        }
        self.put(close)
    }

    fn quoted(&mut self, text: impl AsRef<[u8]>) -> io::Result<()> {
        self.put('"')?;
        for &byte in text.as_ref() {
            self.out.write_all(&[b'\\', byte][usize::from(!matches!(byte, b'"' | b'\\'))..])?;
        }
        self.put('"')
    }

    fn name(&mut self, name: impl AsRef<str>) -> io::Result<()> {
        let name = name.as_ref();
        let is_word = name.bytes().all(is_word_byte) && name.starts_with(|first: char| !first.is_ascii_digit());
        if is_word && !starts_type(name) && !is_float_word(name) { self.put(name) } else { self.quoted(name) }
    }

    fn dotted(&mut self, path: &str) -> io::Result<()> {
        for (index, part) in path.split('.').enumerate() {
            self.put(if index == 0 { "" } else { "." })?;
            self.name(part)?;
        }
        Ok(())
    }

    /// The shortest digits that read back to the same number.
    fn float<T: Copy + Display + LowerExp + Into<f64>>(&mut self, value: T) -> io::Result<()> {
        match value.into() {
            wide if wide.is_nan() => self.put(if wide.is_sign_negative() { "-nan" } else { "nan" }),
            wide if wide == 0.0 || (1e-4..1e9).contains(&wide.abs()) => self.put(value),
            _ => write!(self.out, "{value:e}"),
        }
    }

    fn entries(&mut self, entries: &[StringStringEntryProto]) -> io::Result<()> {
        self.list(["[", "]"], entries, |this, entry| {
            this.quoted(entry.key())?;
            this.put(": ")?;
            this.quoted(entry.value())
        })
    }

    /// A header but for its closing bracket.
    fn header(
        &mut self,
        first: &str,
        opsets: &[OperatorSetIdProto],
        texts: &[(&str, &Option<String>)],
    ) -> io::Result<()> {
        write!(self.out, "<{first}\n   opset_import: ")?;
        self.list(["[", "]"], opsets, |this, import| {
            this.quoted(import.domain())?;
            write!(this.out, " : {}", import.version())
        })?;
        for (key, text) in texts.iter().filter_map(|(key, text)| Some((key, text.as_ref()?))) {
            write!(self.out, ",\n   {key}: ")?;
            self.quoted(text)?;
        }
        Ok(())
    }

    fn model(&mut self, model: &ModelProto) -> io::Result<()> {
        let texts = [
            ("producer_name", &model.producer_name),
            ("producer_version", &model.producer_version),
            ("domain", &model.domain),
            ("doc_string", &model.doc_string),
        ];
        let first = model.ir_version.map(|version| format!("\n   ir_version: {version},"));
        self.header(&first.unwrap_or_default(), &model.opset_import, &texts)?;
        if let Some(version) = model.model_version {
            write!(self.out, ",\n   model_version: {version}")?;
        }
        if !model.metadata_props.is_empty() {
            self.put(",\n   metadata_props: ")?;
            self.entries(&model.metadata_props)?;
        }
        self.put("\n>\n")?;
        self.graph(model.graph.as_ref().ok_or_else(|| unprintable("a model with no graph"))?)?;
        model.functions.iter().try_for_each(|function| self.function(function))?;
        self.put('\n')
    }

    fn function(&mut self, function: &FunctionProto) -> io::Result<()> {
        self.put("\n\n")?;
        let texts =
            [("domain", &function.domain), ("overload", &function.overload), ("doc_string", &function.doc_string)];
        self.header("", &function.opset_import, &texts)?;
        self.put("\n>\n")?;
        self.name(function.name())?;
        let (bare, defaults) = (function.attribute.iter().map(Ok), function.attribute_proto.iter().map(Err));
        if bare.len() + defaults.len() > 0 {
            self.list([" <", ">"], bare.chain(defaults), |this, item| match item {
                Ok(name) => this.name(name),
                Err(default) => this.attribute(default),
            })?;
        }
        self.list([" (", ") => "], &function.input, Self::name)?;
        self.list(["(", ")"], &function.output, Self::name)?;
        self.body(&[], &function.value_info, &function.node)
    }

    fn graph(&mut self, graph: &GraphProto) -> io::Result<()> {
        if let Some(sparse) = graph.sparse_initializer.first() {
            return Err(unprintable(format_args!(
                "the sparse initialiser {:?}",
                sparse.values.as_ref().map_or("", |values| values.name())
            )));
        }
        self.name(graph.name())?;
        self.list([" (", ") => "], &graph.input, Self::value_info)?;
        self.list(["(", ")"], &graph.output, Self::value_info)?;
        self.body(&graph.initializer, &graph.value_info, &graph.node)
    }

    fn body(&mut self, stored: &[TensorProto], declared: &[ValueInfoProto], nodes: &[NodeProto]) -> io::Result<()> {
        let count = stored.len() + declared.len();
        self.depth += 1;
        for index in 0..count {
            self.put(if index == 0 { " <" } else { "," })?;
            self.line()?;
            match stored.get(index) {
                Some(tensor) => self.tensor(tensor, true)?,
                None => self.value_info(&declared[index - stored.len()])?,
            }
        }
        self.put(if count == 0 { " {" } else { "> {" })?;
        nodes.iter().try_for_each(|node| self.node(node))?;
        self.depth -= 1;
        self.line()?;
        self.put('}')
    }

    fn node(&mut self, node: &NodeProto) -> io::Result<()> {
        self.line()?;
        if let Some(name) = &node.name {
            self.list(["[", "] "], [name], Self::name)?;
        }
        self.list(["", " = "], &node.output, Self::name)?;
        if !node.domain().is_empty() {
            self.list(["", "."], [node.domain()], Self::dotted)?;
        }
        self.name(node.op_type())?;
        if !node.overload().is_empty() {
            self.list([":", ""], [node.overload()], Self::name)?;
        }
        let are_last = subgraphs(node).next().is_some();
        if !are_last && !node.attribute.is_empty() {
            self.list([" <", ">"], &node.attribute, Self::attribute)?;
        }
        self.list([" (", ")"], &node.input, Self::name)?;
        if are_last { self.list([" <", ">"], &node.attribute, Self::attribute) } else { Ok(()) }
    }

    fn attribute(&mut self, a: &AttributeProto) -> io::Result<()> {
        let states_no_type = a.r#type.is_none_or(|code| code == AttributeType::Undefined as i32);
        let kind = if states_no_type { filled_fields(a).first().copied() } else { Some(a.r#type()) };
        self.name(a.name())?;
        kind.map_or(Ok(()), |kind| write!(self.out, ": {}", attribute_type_name(kind)))?;
        self.put(" = ")?;
        let brackets = ["[", "]"];
        match (kind.unwrap_or(AttributeType::Undefined), &a.t, &a.g, &a.tp) {
            _ if !a.ref_attr_name().is_empty() => self.list(["@", ""], [a.ref_attr_name()], Self::name),
            (AttributeType::Float, ..) => self.float(a.f()),
            (AttributeType::Int, ..) => self.put(a.i()),
            (AttributeType::String, ..) => self.quoted(a.s()),
            (AttributeType::Tensor, Some(tensor), ..) => self.tensor(tensor, false),
            (AttributeType::Graph, _, Some(graph), _) => self.graph(graph),
            (AttributeType::TypeProto, .., Some(ty)) => self.ty(ty),
            (AttributeType::Floats, ..) => self.list(brackets, a.floats.iter().copied(), Self::float),
            (AttributeType::Ints, ..) => self.list(brackets, &a.ints, Self::put),
            (AttributeType::Strings, ..) => self.list(brackets, &a.strings, Self::quoted),
            (AttributeType::Tensors, ..) => self.list(brackets, &a.tensors, |this, tensor| this.tensor(tensor, false)),
            (AttributeType::Graphs, ..) => self.list(brackets, &a.graphs, Self::graph),
            (AttributeType::TypeProtos, ..) => self.list(brackets, &a.type_protos, Self::ty),
            (AttributeType::SparseTensors, ..) if a.sparse_tensors.is_empty() => self.put("[]"),
            (kind, ..) => {
                Err(unprintable(format_args!("the attribute {:?}, of type {}", a.name(), attribute_type_name(kind))))
            }
        }
    }

    fn value_info(&mut self, value: &ValueInfoProto) -> io::Result<()> {
        if let Some(ty) = value.r#type.as_ref().filter(|ty| ty.value.is_some()) {
            self.list(["", " "], [ty], Self::ty)?;
        }
        self.name(value.name())
    }

    fn element_type(&mut self, code: i32) -> io::Result<()> {
        self.put(dtype_of(code.into()).map_or("undefined".into(), name_of))
    }

    fn tensor_type(&mut self, code: i32, shape: &Option<TensorShapeProto>) -> io::Result<()> {
        self.element_type(code)?;
        match shape {
            None => self.put("[]"),
            Some(shape) if shape.dim.is_empty() => Ok(()),
            Some(shape) => self.list(["[", "]"], &shape.dim, |this, dim| match &dim.value {
                Some(DimensionValue::DimValue(size)) => this.put(size),
                Some(DimensionValue::DimParam(name)) => this.name(name),
                None => this.put('?'),
            }),
        }
    }

    fn ty(&mut self, ty: &TypeProto) -> io::Result<()> {
        match &ty.value {
            Some(TypeKind::TensorType(ty)) => self.tensor_type(ty.elem_type(), &ty.shape),
            Some(TypeKind::SparseTensorType(ty)) => {
                self.list(["sparse_tensor(", ")"], [ty], |this, ty| this.tensor_type(ty.elem_type(), &ty.shape))
            }
            Some(TypeKind::SequenceType(ty)) => self.list(["seq(", ")"], ty.elem_type.as_deref(), Self::ty),
            Some(TypeKind::OptionalType(ty)) => self.list(["optional(", ")"], ty.elem_type.as_deref(), Self::ty),
            Some(TypeKind::MapType(ty)) => {
                self.list(["map(", ", "], [ty.key_type()], Self::element_type)?;
                self.list(["", ")"], ty.value_type.as_deref(), Self::ty)
            }
            Some(TypeKind::OpaqueType(ty)) => {
                let parts = [ty.domain(), ty.name()].into_iter().skip_while(|part| part.is_empty());
                self.list(["opaque(", ")"], parts, Self::dotted)
            }
            None => Ok(()),
        }
    }

    fn tensor(&mut self, tensor: &TensorProto, is_initializer: bool) -> io::Result<()> {
        let refusal = |cause: crate::Error| unprintable(format_args!("tensor {:?}: {cause}", tensor.name()));
        let dtype = dtype_of(tensor.data_type().into()).map_err(refusal)?;
        self.put(name_of(dtype))?;
        if !tensor.dims.is_empty() {
            self.list(["[", "]"], &tensor.dims, Self::put)?;
        }
        if is_initializer || !tensor.name().is_empty() {
            self.list([" ", ""], [tensor.name()], Self::name)?;
        }
        let is_external = external_location(tensor).is_some();
        self.put(if is_initializer || is_external { " = " } else { " " })?;
        if is_external {
            return self.entries(&tensor.external_data);
        }
        let braces = ["{", "}"];
        if let Some(raw) = tensor.raw_data.as_ref().filter(|raw| !raw.is_empty()) {
            // Decoding checks the length, and unpacks the 6-bit types, which have one entry to an element.
            let whole = tensor.to_tensor().map_err(refusal)?;
            return if dtype.bits() == 6 {
                self.list(braces, whole.to_bytes().map_err(refusal)?, Self::put)
            } else {
                self.raw(raw, dtype)
            };
        }
        match Field::of(dtype) {
            Field::Float => self.list(braces, tensor.float_data.iter().copied(), Self::float),
            Field::Double => self.list(braces, tensor.double_data.iter().copied(), Self::float),
            Field::Int32 => self.list(braces, &tensor.int32_data, Self::put),
            Field::Int64 => self.list(braces, &tensor.int64_data, Self::put),
            Field::Uint64 => self.list(braces, &tensor.uint64_data, Self::put),
            Field::String => self.list(braces, &tensor.string_data, Self::quoted),
        }
    }

    fn raw(&mut self, raw: &[u8], dtype: DType) -> io::Result<()> {
        macro_rules! each {
            ($element:ty, $print:ident) => {
                self.list(
                    ["{", "}"],
                    raw.as_chunks().0.iter().map(|bytes| <$element>::from_le_bytes(*bytes)),
                    Self::$print,
                )
            };
        }
        match dtype {
            DType::F32 | DType::Complex64 => each!(f32, float),
            DType::F64 | DType::Complex128 => each!(f64, float),
            DType::I8 => each!(i8, put),
            DType::I16 => each!(i16, put),
            DType::I32 => each!(i32, put),
            DType::I64 => each!(i64, put),
            DType::U16 | DType::F16 | DType::BF16 => each!(u16, put),
            DType::U32 => each!(u32, put),
            DType::U64 => each!(u64, put),
            _ => each!(u8, put),
        }
    }
}
