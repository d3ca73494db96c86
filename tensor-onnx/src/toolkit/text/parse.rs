//! From text to a model's messages.

use super::cursor::Cursor;
use super::{Field, element_code, is_float_word, starts_type};
use crate::Result;
use crate::data::{EXTERNAL, dtype_of};
use crate::proto::attribute_proto::AttributeType;
use crate::proto::tensor_shape_proto::Dimension;
use crate::proto::tensor_shape_proto::dimension::Value as DimensionValue;
use crate::proto::type_proto::Value as TypeKind;
use crate::proto::*;
use crate::toolkit::schema::{attribute_type_name, attribute_type_named};

/// How deeply graphs and types may nest. A graph takes three of the 100 levels that protobuf readers allow.
const MAX_DEPTH: usize = 30;

/// Reads a model in ONNX's textual syntax. An error gives the line and column. The model is not checked.
pub fn parse(text: impl AsRef<[u8]>) -> Result<ModelProto> {
    Parser { cursor: Cursor::new(text.as_ref()), depth: 0 }.model()
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    depth: usize,
}

impl Parser<'_> {
    /// Items separated by commas, up to `close`.
    fn until<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.cursor.eat(close) {
            items.push(item(self)?);
            if !self.cursor.eat(",") {
                return if self.cursor.eat(close) {
                    Ok(items)
                } else {
                    Err(self.cursor.expected(&format!("`,` or `{close}`")))
                };
            }
        }
        Ok(items)
    }

    fn list<T>(&mut self, [open, close]: [&str; 2], item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.cursor.expect(open)?;
        self.until(close, item)
    }

    /// A list in angle brackets, which may be left out.
    fn angled<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.cursor.eat("<") { self.until(">", item) } else { Ok(Vec::new()) }
    }

    fn nested<T>(&mut self, part: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(self.cursor.error(format_args!("graphs or types nest over {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let result = part(self);
        self.depth -= 1;
        result
    }

    /// The `key: value` pairs before a model or a function. `entry` says whether it knows the key.
    fn header(&mut self, mut entry: impl FnMut(&mut Self, &str) -> Result<bool>) -> Result<()> {
        let entries = self.angled(|this| {
            let (mut start, key) = (this.cursor, this.cursor.name()?);
            this.cursor.expect(":")?;
            if entry(this, &key)? {
                Ok(())
            } else {
                Err(start.error(format_args!("{key:?} is not a key of this header")))
            }
        });
        entries.map(drop)
    }

    fn model(&mut self) -> Result<ModelProto> {
        let mut model = ModelProto::default();
        self.header(|this, key| {
            match key {
                "ir_version" => model.ir_version = Some(this.cursor.number()?),
                "model_version" => model.model_version = Some(this.cursor.number()?),
                "producer_name" => model.producer_name = Some(this.cursor.string()?),
                "producer_version" => model.producer_version = Some(this.cursor.string()?),
                "domain" => model.domain = Some(this.cursor.string()?),
                "doc_string" => model.doc_string = Some(this.cursor.string()?),
                "opset_import" => model.opset_import = this.opsets()?,
                "metadata_props" => model.metadata_props = this.entries()?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        model.graph = Some(self.graph()?);
        while self.cursor.peek().is_some() {
            model.functions.push(self.function()?);
        }
        Ok(model)
    }

    fn key(&mut self) -> Result<Option<String>> {
        let key = self.cursor.string()?;
        self.cursor.expect(":").map(|()| Some(key))
    }

    fn opsets(&mut self) -> Result<Vec<OperatorSetIdProto>> {
        self.list(["[", "]"], |this| {
            Ok(OperatorSetIdProto { domain: this.key()?, version: Some(this.cursor.number()?) })
        })
    }

    fn entries(&mut self) -> Result<Vec<StringStringEntryProto>> {
        self.list(["[", "]"], |this| {
            Ok(StringStringEntryProto { key: this.key()?, value: Some(this.cursor.string()?) })
        })
    }

    fn function(&mut self) -> Result<FunctionProto> {
        let mut function = FunctionProto::default();
        self.header(|this, key| {
            match key {
                "domain" => function.domain = Some(this.cursor.string()?),
                "overload" => function.overload = Some(this.cursor.string()?),
                "doc_string" => function.doc_string = Some(this.cursor.string()?),
                "opset_import" => function.opset_import = this.opsets()?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        function.name = Some(self.cursor.name()?);
        self.angled(|this| {
            let name = this.cursor.name()?;
            match this.cursor.peek() {
                Some(b':' | b'=') => function.attribute_proto.push(this.attribute_named(name)?),
                _ => function.attribute.push(name),
            }
            Ok(())
        })?;
        let inputs = self.list(["(", ")"], Self::value_info)?;
        self.cursor.expect("=>")?;
        let outputs = self.list(["(", ")"], Self::value_info)?;
        [function.input, function.output] =
            [&inputs, &outputs].map(|list| list.iter().map(|value| value.name().into()).collect());
        function.value_info = inputs.into_iter().chain(outputs).filter(|value| value.r#type.is_some()).collect();
        function.value_info.extend(self.angled(Self::value_info)?);
        function.node = self.nodes()?;
        Ok(function)
    }

    fn graph(&mut self) -> Result<GraphProto> {
        self.nested(|this| {
            let mut graph = GraphProto::new(&this.cursor.name()?);
            // Says whether the value has elements, which makes it an initialiser.
            let mut value = |this: &mut Self| {
                let (start, value) = (this.cursor, this.value_info()?);
                let is_stored = this.cursor.eat("=");
                if is_stored {
                    graph.initializer.push(this.tensor(value.name(), value.r#type.as_ref(), start)?);
                }
                Ok((value, is_stored))
            };
            graph.input = this.list(["(", ")"], &mut value)?.into_iter().map(|(value, _)| value).collect();
            this.cursor.expect("=>")?;
            graph.output = this.list(["(", ")"], Self::value_info)?;
            let rest = this.angled(&mut value)?;
            graph.value_info =
                rest.into_iter().filter_map(|(value, is_stored)| (!is_stored).then_some(value)).collect();
            graph.node = this.nodes()?;
            Ok(graph)
        })
    }

    fn nodes(&mut self) -> Result<Vec<NodeProto>> {
        self.cursor.expect("{")?;
        let mut nodes = Vec::new();
        while !self.cursor.eat("}") {
            if self.cursor.peek().is_none() {
                return Err(self.cursor.expected("a node or `}`"));
            }
            nodes.push(self.node()?);
        }
        Ok(nodes)
    }

    /// The name of an input or output, which is empty if only a comma marks its place.
    fn operand(&mut self) -> Result<String> {
        if self.cursor.peek() == Some(b',') { Ok(String::new()) } else { self.cursor.name() }
    }

    fn dotted(&mut self) -> Result<Vec<String>> {
        let mut parts = vec![self.cursor.name()?];
        while self.cursor.eat(".") {
            parts.push(self.cursor.name()?);
        }
        Ok(parts)
    }

    fn node(&mut self) -> Result<NodeProto> {
        let mut node = NodeProto::default();
        if self.cursor.eat("[") {
            node.name = Some(self.cursor.optional_name()?.unwrap_or_default());
            self.cursor.expect("]")?;
        }
        node.output = self.until("=", Self::operand)?;
        let mut path = self.dotted()?;
        (node.op_type, node.domain) = (path.pop(), Some(path.join(".")));
        if self.cursor.eat(":") {
            node.overload = Some(self.cursor.name()?);
        }
        let attribute = |this: &mut Self| this.cursor.name().and_then(|name| this.attribute_named(name));
        node.attribute = self.angled(attribute)?;
        node.input = self.list(["(", ")"], Self::operand)?;
        node.attribute.extend(self.angled(attribute)?);
        Ok(node)
    }

    fn attribute_named(&mut self, name: String) -> Result<AttributeProto> {
        let mut stated = None;
        if self.cursor.eat(":") {
            stated = attribute_type_named(self.cursor.peek_word());
            stated.ok_or_else(|| self.cursor.expected("an attribute type"))?;
            self.cursor.word();
        }
        self.cursor.expect("=")?;
        let mut start = self.cursor;
        let value = if self.cursor.eat("@") {
            // In a message, an empty name means that there is no reference.
            let referent = Some(self.cursor.name()?).filter(|referent| !referent.is_empty());
            let referent = referent.ok_or_else(|| start.error("a reference needs the name of an attribute"))?;
            AttributeProto {
                ref_attr_name: Some(referent),
                r#type: stated.map(Into::into),
                ..AttributeProto::default()
            }
        } else if self.cursor.eat("[") {
            self.attribute_list(stated, start)?
        } else {
            self.attribute_value(stated == Some(AttributeType::Float))?
        };
        if let Some(stated) = stated.filter(|&stated| stated != value.r#type()) {
            let [stated, found] = [stated, value.r#type()].map(attribute_type_name);
            return Err(
                start.error(format_args!("the attribute {name:?} is of type {stated}, but its value is {found}"))
            );
        }
        Ok(AttributeProto { name: Some(name), ..value })
    }

    fn attribute_list(&mut self, stated: Option<AttributeType>, mut start: Cursor) -> Result<AttributeProto> {
        let mut list = AttributeProto::default();
        let items = self.until("]", |this| {
            let item = this.attribute_value(stated == Some(AttributeType::Floats) || !list.floats.is_empty())?;
            let kind = match item.r#type() {
                AttributeType::Float => AttributeType::Floats,
                AttributeType::Int => AttributeType::Ints,
                AttributeType::String => AttributeType::Strings,
                AttributeType::Tensor => AttributeType::Tensors,
                AttributeType::Graph => AttributeType::Graphs,
                // The syntax has no sparse tensors, so only a type is left.
                _ => AttributeType::TypeProtos,
            };
            list.floats.extend(item.f);
            list.ints.extend(item.i);
            list.strings.extend(item.s);
            list.tensors.extend(item.t.map(|tensor| *tensor));
            list.graphs.extend(item.g.map(|graph| *graph));
            list.type_protos.extend(item.tp.map(|ty| *ty));
            Ok(kind)
        })?;
        if items.iter().any(|&kind| kind != items[0]) {
            return Err(start.error("the items of this list are of different types"));
        }
        let is_list = |kind: &AttributeType| attribute_type_name(*kind).ends_with('s');
        let kind = items.first().copied().or(stated.filter(is_list));
        list.set_type(kind.ok_or_else(|| start.error("an empty list needs a list type, as in `axes: ints = []`"))?);
        Ok(list)
    }

    fn attribute_value(&mut self, is_float: bool) -> Result<AttributeProto> {
        let (start, mut ahead, word) = (self.cursor, self.cursor, self.cursor.peek_word());
        if starts_type(word) {
            let ty = self.ty()?;
            let name = self.cursor.optional_name()?;
            let has_elements =
                self.cursor.eat("=") || name.is_some() || matches!(self.cursor.peek(), Some(b'{' | b'['));
            return Ok(if has_elements {
                self.tensor(&name.unwrap_or_default(), Some(&ty), start)?.into()
            } else {
                ty.into()
            });
        }
        let is_name = ahead.skip_string() || !ahead.word().is_empty();
        if is_name && (ahead.eat("(") || !(word.is_empty() || is_float_word(word))) {
            return Ok(self.graph()?.into());
        }
        if self.cursor.peek() == Some(b'"') {
            return Ok(AttributeProto { s: Some(self.cursor.bytes()?.into()), ..AttributeProto::from("") });
        }
        let is_whole = { start }.numeral().bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        Ok(if is_whole && !is_float {
            self.cursor.number::<i64>()?.into()
        } else {
            self.cursor.number::<f32>()?.into()
        })
    }

    fn value_info(&mut self) -> Result<ValueInfoProto> {
        let mut ahead = self.cursor;
        // A value may be named like a type.
        let has_type = starts_type(ahead.word()) && !matches!(ahead.peek(), Some(b',' | b')' | b'>'));
        let r#type = has_type.then(|| self.ty()).transpose()?;
        Ok(ValueInfoProto { name: Some(self.cursor.name()?), r#type, ..ValueInfoProto::default() })
    }

    fn element_type(&mut self) -> Result<Option<i32>> {
        let code = element_code(self.cursor.peek_word()).ok_or_else(|| self.cursor.expected("a type"))?;
        self.cursor.word();
        Ok((code != 0).then_some(code))
    }

    /// No brackets mean a scalar, and empty ones an unknown rank.
    fn shape(&mut self) -> Result<Option<TensorShapeProto>> {
        let mut ahead = self.cursor;
        let is_external_data = ahead.eat("[") && ahead.skip_string() && ahead.eat(":");
        if is_external_data || !self.cursor.eat("[") {
            return Ok(Some(TensorShapeProto::default()));
        }
        let dim = self.until("]", |this| {
            let value = match this.cursor.optional_name()? {
                Some(name) => Some(DimensionValue::DimParam(name)),
                None if this.cursor.eat("?") => None,
                None => Some(DimensionValue::DimValue(this.cursor.number()?)),
            };
            Ok(Dimension { value, denotation: None })
        })?;
        Ok((!dim.is_empty()).then_some(TensorShapeProto { dim }))
    }

    fn ty(&mut self) -> Result<TypeProto> {
        let word = self.cursor.peek_word();
        if !starts_type(word) || element_code(word).is_some() {
            let ty = type_proto::Tensor { elem_type: self.element_type()?, shape: self.shape()? };
            return Ok(TypeProto { value: Some(TypeKind::TensorType(ty)), denotation: None });
        }
        self.cursor.word();
        self.cursor.expect("(")?;
        let inner = |this: &mut Self| {
            (this.cursor.peek() != Some(b')')).then(|| this.nested(Self::ty).map(Box::new)).transpose()
        };
        let part = |this: &mut Self| {
            (this.cursor.peek() != Some(b')')).then(|| this.dotted().map(|parts| parts.join("."))).transpose()
        };
        let kind = match word {
            "seq" => TypeKind::SequenceType(Box::new(type_proto::Sequence { elem_type: inner(self)? })),
            "optional" => TypeKind::OptionalType(Box::new(type_proto::Optional { elem_type: inner(self)? })),
            "map" => {
                let key_type = self.element_type()?;
                self.cursor.expect(",")?;
                TypeKind::MapType(Box::new(type_proto::Map { key_type, value_type: inner(self)? }))
            }
            "opaque" => TypeKind::OpaqueType(match (part(self)?, self.cursor.eat(",")) {
                (domain, true) => type_proto::Opaque { domain, name: part(self)? },
                (name, false) => type_proto::Opaque { domain: None, name },
            }),
            _ => TypeKind::SparseTensorType(type_proto::SparseTensor {
                elem_type: self.element_type()?,
                shape: self.shape()?,
            }),
        };
        self.cursor.expect(")")?;
        Ok(TypeProto { value: Some(kind), denotation: None })
    }

    /// The elements of a tensor whose type was read from `start`.
    fn tensor(&mut self, name: &str, ty: Option<&TypeProto>, mut start: Cursor) -> Result<TensorProto> {
        let fixed = || {
            let Some(TypeKind::TensorType(ty)) = &ty?.value else { return None };
            let size =
                |dim: &Dimension| if let Some(DimensionValue::DimValue(size)) = dim.value { Some(size) } else { None };
            Some((
                ty.elem_type(),
                dtype_of(ty.elem_type().into()).ok()?,
                ty.shape.as_ref()?.dim.iter().map(size).collect::<Option<_>>()?,
            ))
        };
        let (code, dtype, dims) =
            fixed().ok_or_else(|| start.error("a stored tensor needs an element type and a shape of numbers"))?;
        let mut tensor = TensorProto { name: Some(name.into()), data_type: Some(code), dims, ..TensorProto::default() };
        if self.cursor.peek() == Some(b'[') {
            return Ok(TensorProto { data_location: Some(EXTERNAL), external_data: self.entries()?, ..tensor });
        }
        let braces = ["{", "}"];
        match Field::of(dtype) {
            Field::Float => tensor.float_data = self.list(braces, |this| this.cursor.number())?,
            Field::Double => tensor.double_data = self.list(braces, |this| this.cursor.number())?,
            Field::Int32 => tensor.int32_data = self.list(braces, |this| this.cursor.number())?,
            Field::Int64 => tensor.int64_data = self.list(braces, |this| this.cursor.number())?,
            Field::Uint64 => tensor.uint64_data = self.list(braces, |this| this.cursor.number())?,
            Field::String => tensor.string_data = self.list(braces, |this| Ok(this.cursor.bytes()?.into()))?,
        }
        Ok(tensor)
    }
}
