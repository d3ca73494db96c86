//! Constructors for the messages of a model.

use tensor_core::{DType, Tensor};

use super::schema::ir_version_of_opset;
use crate::data::code_of;
use crate::ir::canonical;
use crate::proto::attribute_proto::AttributeType;
use crate::proto::tensor_shape_proto::Dimension;
use crate::proto::tensor_shape_proto::dimension::Value as DimensionValue;
use crate::proto::type_proto::Value as TypeKind;
use crate::proto::*;
use crate::{Result, Size, ValueType};

impl ModelProto {
    /// A model with this opset of the default domain, and the IR version that goes with it.
    pub fn new(graph: GraphProto, opset: i64) -> Self {
        // Before version 4, every initialiser also had to be an input.
        let ir_version = Some(ir_version_of_opset(opset).max(4));
        Self { graph: Some(graph), ir_version, ..Self::default() }.with_opset("", opset)
    }

    /// Imports a domain, or changes its version without touching any node.
    pub fn with_opset(mut self, domain: &str, version: i64) -> Self {
        self.opset_import.retain(|import| canonical(import.domain()) != canonical(domain));
        self.opset_import.push(OperatorSetIdProto { domain: Some(domain.into()), version: Some(version) });
        self
    }
}

impl GraphProto {
    /// An empty graph.
    ///
    /// ```
    /// use tensor_core::{DType, Tensor};
    /// use tensor_onnx::proto::{GraphProto, ModelProto, NodeProto};
    /// use tensor_onnx::{Size, ValueType, toolkit};
    ///
    /// let rows = ValueType::tensor(DType::F32, [Size::from("batch"), Size::from(2)]);
    /// let graph = GraphProto::new("leaky")
    ///     .with_input("x", &rows)
    ///     .with_initializer("bias", &Tensor::vector([1f32, 2.0]))?
    ///     .with_node(NodeProto::new("Add", ["x", "bias"], ["sum"]))
    ///     .with_node(NodeProto::new("LeakyRelu", ["sum"], ["y"]).with_attribute("alpha", 0.1))
    ///     .with_output("y", &rows);
    /// assert!(toolkit::check(&ModelProto::new(graph, 18).into()).is_empty());
    /// # Ok::<(), tensor_core::Error>(())
    /// ```
    pub fn new(name: &str) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    /// Adds an input.
    pub fn with_input(mut self, name: &str, ty: &ValueType) -> Self {
        self.input.push(ValueInfoProto::new(name, ty));
        self
    }

    /// Adds an output. [`infer_shapes`](crate::toolkit::infer_shapes) can fill in a [`ValueType::Unknown`] later.
    pub fn with_output(mut self, name: &str, ty: &ValueType) -> Self {
        self.output.push(ValueInfoProto::new(name, ty));
        self
    }

    /// Adds a stored tensor.
    pub fn with_initializer(mut self, name: &str, tensor: &Tensor) -> Result<Self> {
        self.initializer.push(TensorProto::from_tensor(name, tensor)?);
        Ok(self)
    }

    /// Adds a node, after those whose outputs it reads.
    pub fn with_node(mut self, node: NodeProto) -> Self {
        self.node.push(node);
        self
    }
}

impl NodeProto {
    /// A node of the default domain. An empty name omits an optional input or output.
    pub fn new<'a>(
        op_type: &str,
        inputs: impl IntoIterator<Item = &'a str>,
        outputs: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let (input, output) =
            (inputs.into_iter().map(Into::into).collect(), outputs.into_iter().map(Into::into).collect());
        Self { op_type: Some(op_type.into()), input, output, ..Self::default() }
    }

    /// Names the node.
    pub fn with_name(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Takes the operator from another domain.
    pub fn with_domain(self, domain: &str) -> Self {
        Self { domain: Some(domain.into()), ..self }
    }

    /// Sets an attribute; see [`AttributeProto::new`].
    pub fn with_attribute(mut self, name: &str, value: impl Into<AttributeProto>) -> Self {
        self.attribute.retain(|attribute| attribute.name() != name);
        self.attribute.push(AttributeProto::new(name, value));
        self
    }
}

impl AttributeProto {
    /// An attribute from an `i64`, `f32`, `&str` or a `Vec` of one of them, or a tensor's, graph's or type's message.
    pub fn new(name: &str, value: impl Into<Self>) -> Self {
        Self { name: Some(name.into()), ..value.into() }
    }
}

macro_rules! attributes {
    ($($value:ident: $rust:ty => $kind:ident, $field:ident = $stored:expr;)*) => {$(
        impl From<$rust> for AttributeProto {
            fn from($value: $rust) -> Self {
                Self { r#type: Some(AttributeType::$kind.into()), $field: $stored, ..Self::default() }
            }
        }
    )*};
}

attributes! {
    value: i64 => Int, i = Some(value);
    value: f32 => Float, f = Some(value);
    value: &str => String, s = Some(value.to_owned().into());
    value: TensorProto => Tensor, t = Some(Box::new(value));
    value: GraphProto => Graph, g = Some(Box::new(value));
    value: TypeProto => TypeProto, tp = Some(Box::new(value));
    values: Vec<i64> => Ints, ints = values;
    values: Vec<f32> => Floats, floats = values;
    values: Vec<&str> => Strings, strings = values.into_iter().map(|text| text.to_owned().into()).collect();
}

impl ValueInfoProto {
    /// The declaration of a value.
    pub fn new(name: &str, ty: &ValueType) -> Self {
        Self { name: Some(name.into()), r#type: (*ty != ValueType::Unknown).then(|| ty.into()), ..Self::default() }
    }
}

impl From<usize> for Size {
    fn from(size: usize) -> Self {
        Self::Fixed(size)
    }
}

impl From<&str> for Size {
    fn from(name: &str) -> Self {
        Self::Named(name.into())
    }
}

impl From<&ValueType> for TypeProto {
    fn from(ty: &ValueType) -> Self {
        let code = |dtype: &Option<DType>| code_of((*dtype)?).ok();
        let inner = |ty: &ValueType| (*ty != ValueType::Unknown).then(|| Box::new(ty.into()));
        let dimension = |size: &Size| Dimension {
            value: match size {
                Size::Fixed(size) => Some(DimensionValue::DimValue(*size as i64)),
                Size::Named(name) => Some(DimensionValue::DimParam(name.clone())),
                Size::Unknown => None,
            },
            denotation: None,
        };
        let value = match ty {
            ValueType::Tensor { dtype, shape } => {
                let shape = shape.as_ref().map(|shape| TensorShapeProto { dim: shape.iter().map(dimension).collect() });
                Some(TypeKind::TensorType(type_proto::Tensor { elem_type: code(dtype), shape }))
            }
            ValueType::Sequence(item) => {
                Some(TypeKind::SequenceType(Box::new(type_proto::Sequence { elem_type: inner(item) })))
            }
            ValueType::Optional(item) => {
                Some(TypeKind::OptionalType(Box::new(type_proto::Optional { elem_type: inner(item) })))
            }
            ValueType::Map(key, item) => {
                Some(TypeKind::MapType(Box::new(type_proto::Map { key_type: code(key), value_type: inner(item) })))
            }
            ValueType::Unknown => None,
        };
        Self { value, denotation: None }
    }
}
