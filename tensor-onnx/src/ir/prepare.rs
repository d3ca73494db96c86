//! Turns a model's messages into a [`GraphDef`].

use std::collections::BTreeSet;
use std::sync::Arc;

use tensor_core::internal::check_nesting;
use tensor_core::limits;

use super::{Attribute, GraphDef, Implementation, NodeDef, Opsets, ValueInfo, ValueType, canonical, imported_opsets};
use crate::data::Weights;
use crate::error::{bail, ensure};
use crate::ops::{self, Operator};
use crate::proto::attribute_proto::AttributeType;
use crate::proto::{AttributeProto, FunctionProto, GraphProto, NodeProto};
use crate::{ModelFile, Result};

/// The most of a call's name that goes into the name of each node that it expands to.
const MAX_CALLER: usize = 200;

/// The model's main graph, with `custom` operators taking precedence over all others.
pub(crate) fn prepare(file: &ModelFile, custom: &[Operator]) -> Result<GraphDef> {
    let model = file.outline();
    let Some(graph) = &model.graph else { bail!(Format, "the model has no graph") };
    let version = model.ir_version();
    let names_opsets = version < 3 || !model.opset_import.is_empty();
    ensure!(names_opsets, Format, "a model of IR version {version} must import an opset: was its download cut off?");
    super::check_expansion(model)?;
    let functions = super::expansion::functions(model);
    let mut preparer = Preparer { weights: file.weights.clone(), custom, functions, unsupported: BTreeSet::new() };
    let opsets = imported_opsets(model);
    let graph =
        preparer.graph(graph, &Frame { opsets: &opsets, arguments: &[], omitted: &[], caller: None, depth: 0 })?;

    let (unsupported, reasons): (Vec<_>, BTreeSet<_>) = preparer.unsupported.into_iter().unzip();
    let advice = String::from_iter(reasons.into_iter().flatten().map(|reason| format!("; {reason}")));
    ensure!(
        unsupported.is_empty(),
        Unsupported,
        "the model uses unsupported operators: {}{advice}",
        unsupported.join(", ")
    );
    if let Some(name) = graph.captures.first() {
        let reader = graph.nodes.iter().find(|node| node.reads().any(|read| read == name));
        bail!(Format, "{} needs {name:?}, which nothing defines", reader.map_or("an output", |node| &node.label));
    }
    Ok(graph)
}

/// One node that has no subgraph, on its own. `None` if its operator is unsupported.
#[cfg(feature = "toolkit")]
pub(crate) fn prepare_node(proto: &NodeProto, opset: i64, weights: &Weights) -> Result<Option<NodeDef>> {
    let (functions, unsupported) = Default::default();
    let opsets = Opsets::from([(canonical(proto.domain()), opset)]);
    Preparer { weights: weights.clone(), custom: &[], functions, unsupported }
        .node(proto, &Frame { opsets: &opsets, arguments: &[], omitted: &[], caller: None, depth: 0 })
}

/// What the model, or the call of a function, fixes for the nodes within it.
#[derive(Clone, Copy)]
struct Frame<'a> {
    opsets: &'a Opsets<'a>,
    /// The call's attributes, then the function's defaults.
    arguments: &'a [(String, Attribute)],
    /// The function's inputs that the call leaves out.
    omitted: &'a [&'a String],
    /// The name of the calling node.
    caller: Option<&'a str>,
    depth: usize,
}

struct Preparer<'a> {
    weights: Weights,
    custom: &'a [Operator],
    functions: super::expansion::Functions<'a>,
    unsupported: BTreeSet<(String, Option<&'static str>)>,
}

impl Preparer<'_> {
    fn graph(&mut self, proto: &GraphProto, frame: &Frame) -> Result<GraphDef> {
        let mut initializers = Vec::new();
        for tensor in &proto.initializer {
            initializers.push((tensor.name().into(), self.weights.constant(tensor)?));
        }
        for sparse in &proto.sparse_initializer {
            let name = sparse.values.as_ref().map_or("", |values| values.name());
            let constant =
                self.weights.sparse_constant(sparse).map_err(|error| error.at(format!("tensor {name:?}")))?;
            initializers.push((name.into(), constant));
        }
        let [inputs, outputs] = [&proto.input, &proto.output].map(|list| list.iter().map(ValueInfo::from).collect());
        GraphDef::new(inputs, outputs, initializers, &self.nodes(&proto.node, frame)?)
    }

    fn nodes(&mut self, protos: &[NodeProto], frame: &Frame) -> Result<Vec<Arc<NodeDef>>> {
        check_nesting(frame.depth)?;
        let inner = Frame { depth: frame.depth + 1, ..*frame };
        let mut nodes = Vec::with_capacity(protos.len());
        for proto in protos {
            limits::check()?;
            nodes.extend(self.node(proto, &inner)?.map(Arc::new));
        }
        Ok(nodes)
    }

    /// `None` if the operator is unsupported, which is reported once all such are known.
    fn node(&mut self, proto: &NodeProto, frame: &Frame) -> Result<Option<NodeDef>> {
        let (domain, op_type) = (canonical(proto.domain()), proto.op_type());
        let opset = frame.opsets.get(domain).copied().unwrap_or_else(|| ops::implied_opset(domain));
        let name = proto.name.iter().chain(&proto.output).find(|name| !name.is_empty()).map_or("", String::as_str);
        let name = frame.caller.map_or_else(|| name.to_owned(), |caller| format!("{caller:.MAX_CALLER$}/{name}"));
        let qualified = if domain.is_empty() { op_type.to_owned() } else { format!("{domain}.{op_type}") };
        let label: Arc<str> = format!("node {name:?} ({qualified}, opset {opset})").into();

        let mut attributes = Vec::with_capacity(proto.attribute.len());
        for attribute in &proto.attribute {
            let value = self.attribute(attribute, frame).map_err(|error| error.at(label.clone()))?;
            attributes.extend(value.map(|value| (attribute.name().to_owned(), value)));
        }
        let given = |name: &String| if frame.omitted.contains(&name) { String::new() } else { name.clone() };
        let inputs: Vec<String> = proto.input.iter().map(given).collect();

        let custom = self.custom.iter().rev().find(|operator| operator.matches(domain, op_type, opset));
        let function = self.functions.get(&(domain, op_type, proto.overload())).copied();
        let implementation = match (custom, function, ops::find(domain, op_type, opset)) {
            (Some(operator), ..) | (None, None, Some(operator)) => Implementation::Operator(operator.lowering()),
            (None, Some(function), _) => {
                let frame = Frame { caller: Some(&name), ..*frame };
                Implementation::Function(self.call(function, &inputs, &attributes, &frame)?)
            }
            (None, None, None) => {
                self.unsupported.insert((format!("{qualified} (opset {opset})"), ops::why_left_out(domain, op_type)));
                return Ok(None);
            }
        };
        let mut node = NodeDef {
            name: proto.name().into(),
            label,
            op_type: op_type.into(),
            opset,
            implementation,
            inputs,
            outputs: proto.output.clone(),
            captures: Vec::new(),
            attributes,
        };
        let captures: BTreeSet<&String> = node.graphs().into_iter().flat_map(|graph| &graph.captures).collect();
        node.captures = captures.into_iter().cloned().collect();
        Ok(Some(node))
    }

    /// The body of a function for one call. It takes only the inputs that the call gives.
    fn call(
        &mut self,
        function: &FunctionProto,
        inputs: &[String],
        attributes: &[(String, Attribute)],
        frame: &Frame,
    ) -> Result<GraphDef> {
        let (name, takes) = (function.name(), function.input.len());
        ensure!(
            inputs.len() <= takes,
            Format,
            "the function {name} takes {takes} inputs, but is given {}",
            inputs.len()
        );
        let mut opsets = frame.opsets.clone();
        opsets.extend(super::opsets(&function.opset_import));
        let mut arguments = attributes.to_vec();
        for default in &function.attribute_proto {
            arguments.extend(self.attribute(default, frame)?.map(|value| (default.name().to_owned(), value)));
        }
        let is_given = |index: usize| inputs.get(index).is_some_and(|name| !name.is_empty());
        let formals =
            |given: bool| function.input.iter().enumerate().filter(move |(index, _)| is_given(*index) == given);
        let omitted: Vec<&String> = formals(false).map(|(_, name)| name).collect();
        let nodes =
            self.nodes(&function.node, &Frame { opsets: &opsets, arguments: &arguments, omitted: &omitted, ..*frame })?;
        let untyped = |name: &String| ValueInfo { name: name.clone(), ty: ValueType::Unknown };
        let inputs = formals(true).map(|(_, name)| untyped(name)).collect();
        GraphDef::new(inputs, function.output.iter().map(untyped).collect(), Vec::new(), &nodes)
    }

    /// `None` if it refers to an attribute that the call of the function leaves out.
    fn attribute(&mut self, proto: &AttributeProto, frame: &Frame) -> Result<Option<Attribute>> {
        if !proto.ref_attr_name().is_empty() {
            return Ok(frame
                .arguments
                .iter()
                .find(|(name, _)| name == proto.ref_attr_name())
                .map(|(_, value)| value.clone()));
        }
        // Which field is set decides, since early models give no type, and proto3 writers leave out zeros.
        let kind = proto.r#type();
        let is = |wanted: AttributeType, is_set: bool| kind == wanted || (kind == AttributeType::Undefined && is_set);
        Ok(Some(if let Some(tensor) = &proto.t {
            Attribute::Tensor(self.weights.constant(tensor)?)
        } else if let Some(sparse) = &proto.sparse_tensor {
            Attribute::Tensor(self.weights.sparse_constant(sparse)?)
        } else if let Some(graph) = &proto.g {
            Attribute::Graph(Arc::new(self.graph(graph, frame)?))
        } else if let Some(ty) = &proto.tp {
            Attribute::Type(ValueType::from(&**ty))
        } else if is(AttributeType::Float, proto.f.is_some()) {
            Attribute::Float(proto.f())
        } else if is(AttributeType::Int, proto.i.is_some()) {
            Attribute::Int(proto.i())
        } else if is(AttributeType::String, proto.s.is_some()) {
            Attribute::String(proto.s.clone().unwrap_or_default())
        } else if !proto.floats.is_empty() {
            Attribute::Floats(proto.floats.as_slice().into())
        } else if !proto.ints.is_empty() {
            Attribute::Ints(proto.ints.as_slice().into())
        } else if !proto.strings.is_empty() {
            Attribute::Strings(proto.strings.as_slice().into())
        } else {
            self.list(proto, frame)?
        }))
    }

    fn list(&mut self, proto: &AttributeProto, frame: &Frame) -> Result<Attribute> {
        let mut items: Vec<Attribute> = proto.type_protos.iter().map(|ty| Attribute::Type(ty.into())).collect();
        for tensor in &proto.tensors {
            items.push(Attribute::Tensor(self.weights.constant(tensor)?));
        }
        for sparse in &proto.sparse_tensors {
            items.push(Attribute::Tensor(self.weights.sparse_constant(sparse)?));
        }
        for graph in &proto.graphs {
            items.push(Attribute::Graph(Arc::new(self.graph(graph, frame)?)));
        }
        Ok(Attribute::List(items.into()))
    }
}
