//! The nodes and initialisers written so far, and the names of their values.

use std::collections::{BTreeMap, HashMap, HashSet};

use tensor_core::op::Op;
use tensor_core::prelude::*;
use tensor_core::{Dim, ExprId, Graph};

use crate::Result;
use crate::data::code_of;
use crate::error::ensure;
use crate::proto::attribute_proto::AttributeType;
use crate::proto::{AttributeProto, NodeProto, TensorProto};

pub(super) struct Writer<'a> {
    pub nodes: Vec<NodeProto>,
    pub initializers: Vec<TensorProto>,
    pub inputs: &'a [Expr],
    pub dims: HashMap<Dim, String>,
    values: HashMap<ExprId, String>,
    /// The large constants so far, so that a weight which is used twice is stored once.
    stored: Vec<(Tensor, String)>,
    weights: &'a BTreeMap<String, Tensor>,
    taken: HashSet<String>,
}

/// An attribute's value.
pub(super) enum Attr<'a> {
    Int(i64),
    Ints(Vec<i64>),
    Float(f64),
    Text(&'a str),
}

impl<'a> Writer<'a> {
    pub fn new(
        graph: &'a Graph,
        inputs: &[&str],
        outputs: &[&str],
        weights: &'a BTreeMap<String, Tensor>,
    ) -> Result<Self> {
        let mut taken = HashSet::new();
        for &name in inputs.iter().chain(outputs) {
            ensure!(
                !name.is_empty() && taken.insert(name.to_owned()),
                Argument,
                "the name {name:?} is empty or given twice"
            );
        }
        let values = graph.inputs().iter().zip(inputs).map(|(input, &name)| (input.id(), name.to_owned())).collect();
        let (nodes, initializers, dims, stored) = Default::default();
        Ok(Self { nodes, initializers, inputs: graph.inputs(), dims, values, stored, weights, taken })
    }

    /// Writes all that `exprs` need, and gives their names.
    pub fn values(&mut self, exprs: &[Expr]) -> Result<Vec<String>> {
        let graph = super::decomposed(&Graph::new(self.inputs.to_vec(), exprs.to_vec())?)?;
        for expr in graph.ops().iter().filter(|expr| !expr.is_constant()) {
            if !self.values.contains_key(&expr.id()) {
                let inputs = expr.inputs().iter().map(|input| self.value(input)).collect::<Result<Vec<_>>>()?;
                let name = self.op(expr, &inputs.iter().map(String::as_str).collect::<Vec<_>>())?;
                self.values.insert(expr.id(), name);
            }
        }
        graph.outputs().iter().map(|output| self.value(output)).collect()
    }

    /// The name of a constant, or of a value that has been written.
    pub fn value(&mut self, expr: &Expr) -> Result<String> {
        if let Some(name) = self.values.get(&expr.id()) {
            return Ok(name.clone());
        }
        let name = match (expr.op(), expr.inputs()) {
            // Stored as it is, a broadcast would take the memory of its whole shape.
            (Op::View(tensor_core::op::View::Broadcast(_)), [source]) => {
                let source = self.value(source)?;
                self.op(expr, &[&source])?
            }
            _ => self.constant(&expr.value()?)?,
        };
        self.values.insert(expr.id(), name.clone());
        Ok(name)
    }

    pub fn constant(&mut self, tensor: &Tensor) -> Result<String> {
        let is_same = |other: &Tensor| {
            other.shares_memory(tensor) && other.layout() == tensor.layout() && other.dtype() == tensor.dtype()
        };
        if let Some((_, name)) = self.stored.iter().find(|(other, _)| is_same(other)) {
            return Ok(name.clone());
        }
        let weight = self.weights.iter().find(|(_, weight)| weight.shares_memory(tensor));
        let name = self.fresh(weight.map_or("constant", |(name, _)| name));
        self.initializers.push(TensorProto::from_tensor(&name, tensor)?);
        self.stored.extend(weight.map(|_| (tensor.clone(), name.clone())));
        Ok(name)
    }

    pub fn ints(&mut self, values: impl IntoIterator<Item = i64>) -> Result<String> {
        self.constant(&Tensor::vector(values.into_iter().collect::<Vec<_>>()))
    }

    /// Adds a node with one output, and gives that output's name.
    pub fn node(&mut self, op_type: &str, inputs: &[&str]) -> String {
        self.node_with(op_type, inputs, [])
    }

    pub fn node_with<const N: usize>(
        &mut self,
        op_type: &str,
        inputs: &[&str],
        attributes: [(&str, Attr); N],
    ) -> String {
        let output = self.fresh(op_type);
        self.named(op_type, inputs, &output).attribute = attributes.into_iter().map(attribute).collect();
        output
    }

    pub fn named(&mut self, op_type: &str, inputs: &[&str], output: &str) -> &mut NodeProto {
        self.nodes.push(NodeProto {
            name: Some(output.into()),
            op_type: Some(op_type.into()),
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: vec![output.into()],
            ..NodeProto::default()
        });
        let last = self.nodes.len() - 1;
        &mut self.nodes[last]
    }

    pub fn cast(&mut self, value: &str, dtype: DType) -> Result<String> {
        Ok(self.node_with("Cast", &[value], [("to", Attr::Int(code_of(dtype)?.into()))]))
    }

    /// `stem`, with a number added if it is taken.
    pub fn fresh(&mut self, stem: &str) -> String {
        let numbered = (self.taken.len()..).map(|number| format!("{stem}_{number}"));
        let name =
            [stem.to_owned()].into_iter().chain(numbered).find(|name| !self.taken.contains(name)).unwrap_or_default();
        self.taken.insert(name.clone());
        name
    }
}

pub(super) fn attribute((name, value): (&str, Attr)) -> AttributeProto {
    let typed = |kind: AttributeType| AttributeProto {
        name: Some(name.into()),
        r#type: Some(kind.into()),
        ..AttributeProto::default()
    };
    match value {
        Attr::Int(value) => AttributeProto { i: Some(value), ..typed(AttributeType::Int) },
        Attr::Ints(ints) => AttributeProto { ints, ..typed(AttributeType::Ints) },
        Attr::Float(value) => AttributeProto { f: Some(value as f32), ..typed(AttributeType::Float) },
        Attr::Text(text) => AttributeProto { s: Some(text.to_owned().into()), ..typed(AttributeType::String) },
    }
}
