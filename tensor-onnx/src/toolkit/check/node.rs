//! One node against its operator's schema: counts of inputs and outputs, and attributes.

use super::{Checker, Defined, Site, repeated, require};
use crate::ir::canonical;
use crate::proto::attribute_proto::AttributeType;
use crate::proto::{AttributeProto, NodeProto};
use crate::toolkit::schema::{self, Parameters, Schema, attribute_type_name, filled_fields};
use crate::toolkit::walk::{attribute, standard_op};

impl Checker<'_> {
    pub(super) fn node(&mut self, node: &NodeProto, defined: &Defined, site: Site) {
        let (place, domain) = (site.place, canonical(node.domain()));
        require!(self, place, !node.op_type().is_empty(), "it names no operator");
        require!(self, place, node.input.len() + node.output.len() > 0, "it has no inputs and no outputs");
        for name in repeated(node.attribute.iter().map(|attribute| attribute.name())) {
            self.fault(place, format!("the attribute {name:?} is repeated"));
        }
        node.attribute.iter().for_each(|attribute| self.attribute(attribute, defined, site));

        let Some(&opset) = site.opsets.get(domain) else {
            return self.fault(place, format!("no opset of its domain {domain:?} is imported"));
        };
        match (schema::find(node, opset), schema::history(node).first(), self.functions.called_by(node)) {
            (Some(schema), ..) if schema.is_deprecated => {
                self.fault(place, format!("the operator is deprecated since opset {}", schema.since));
            }
            (Some(schema), ..) => self.against(schema, node, opset, place),
            (None, _, Some(function)) => {
                let (takes, gives) = (function.input.len(), function.output.len());
                let fits = node.input.len() <= takes && node.output.len() <= gives;
                require!(self, place, fits, "the function has only {takes} inputs and {gives} outputs");
            }
            // ONNX Runtime has a few operators in the default domain that ONNX lacks, or got only later.
            (None, _, None) if crate::ops::find(domain, node.op_type(), opset).is_some() => {}
            (None, Some(first), None) => {
                self.fault(place, format!("the operator needs opset {}, but {opset} is imported", first.since));
            }
            (None, None, None) => {
                let is_custom = schema::latest_opset(domain).is_none() || node.op_type().is_empty();
                require!(self, place, is_custom, "there is no such operator in the domain {domain:?}");
            }
        }
    }

    fn against(&mut self, schema: &Schema, node: &NodeProto, opset: i64, place: &str) {
        self.count("input", &schema.inputs, &node.input, place);
        self.count("output", &schema.outputs, &node.output, place);
        if standard_op(node) == "BatchNormalization" {
            let (count, all) = (node.output.len(), schema.outputs.max().unwrap_or(1));
            require!(self, place, count <= 1 || count >= all, "it must have 1 or {all} outputs, but has {count}");
        }
        for given in &node.attribute {
            let (name, kind) = (given.name(), given.r#type());
            let Some(expected) = schema.attribute(name) else {
                // Names that start with two underscores are left to implementations.
                require!(
                    self,
                    place,
                    name.starts_with("__"),
                    "the operator has no attribute {name:?} in opset {opset}"
                );
                continue;
            };
            let (wanted, found) = (attribute_type_name(expected.kind), attribute_type_name(kind));
            require!(
                self,
                place,
                kind == expected.kind,
                "the attribute {name:?} must be of type {wanted}, but is {found}"
            );
        }
        for name in schema.attributes.iter().filter(|known| known.is_required()).map(|known| known.name) {
            require!(self, place, attribute(node, name).is_some(), "the attribute {name:?} is required");
        }
    }

    fn count(&mut self, role: &str, parameters: &Parameters, names: &[String], place: &str) {
        let (count, min) = (names.len(), parameters.min);
        require!(self, place, count >= min, "it has {count} {role}s, but needs at least {min}");
        if let Some(max) = parameters.max() {
            require!(self, place, count <= max, "it has {count} {role}s, but may have at most {max}");
        }
        for (index, name) in names.iter().enumerate() {
            if let Some(parameter) = parameters.get(index).filter(|parameter| parameter.is_required()) {
                require!(self, place, !name.is_empty(), "its {role} {} is required, but has no name", parameter.name);
            }
        }
    }

    pub(super) fn attribute(&mut self, attribute: &AttributeProto, defined: &Defined, site: Site) {
        let (place, name, kind, filled) = (site.place, attribute.name(), attribute.r#type(), filled_fields(attribute));
        require!(self, place, !name.is_empty(), "an attribute has no name");
        require!(self, place, attribute.r#type.is_some() || self.ir_version < 2, "the attribute {name:?} has no type");
        for field in filled.iter().filter(|&&field| field != kind && attribute.r#type.is_some()) {
            let (stated, held) = (attribute_type_name(kind), attribute_type_name(*field));
            self.fault(place, format!("the attribute {name:?} is of type {stated}, but holds {held}"));
        }
        match attribute.ref_attr_name() {
            "" => {
                use AttributeType::{Graph, SparseTensor, Tensor, TypeProto};
                let is_message = matches!(kind, Tensor | Graph | SparseTensor | TypeProto);
                require!(self, place, !is_message || !filled.is_empty(), "the attribute {name:?} has no value");
            }
            target => {
                let is_declared = site.function.is_some_and(|function| {
                    function.attribute.iter().any(|known| known == target)
                        || function.attribute_proto.iter().any(|known| known.name() == target)
                });
                require!(
                    self,
                    place,
                    is_declared,
                    "the attribute {name:?} refers to {target:?}, which no function around it has"
                );
                require!(self, place, filled.is_empty(), "the attribute {name:?} has both a value and a reference");
            }
        }
        attribute.t.as_deref().into_iter().chain(&attribute.tensors).for_each(|tensor| self.tensor(tensor, place));
        let sparse = attribute.sparse_tensor.as_deref().into_iter().chain(&attribute.sparse_tensors);
        sparse.for_each(|sparse| self.sparse(sparse, place));
        attribute.g.as_deref().into_iter().chain(&attribute.graphs).for_each(|graph| self.graph(graph, defined, site));
    }
}
