//! One node on its way to the neighbouring opset: what is known of it, and the nodes that take its place.

use tensor_core::prelude::*;

use super::{Step, down, up};
use crate::data::code_of;
use crate::error::{bail, ensure};
use crate::proto::{AttributeProto, NodeProto, TensorProto};
use crate::toolkit::infer::{Fact, Scope, types};
use crate::toolkit::names::rename_in_nodes;
use crate::toolkit::{schema, walk};
use crate::{Error, Result, Size};

pub(super) struct Edit<'a> {
    pub node: NodeProto,
    /// The opset that all that is emitted must be valid in.
    pub opset: i64,
    original: NodeProto,
    scope: Scope<'a>,
    step: &'a mut Step,
    emitted: Vec<NodeProto>,
    is_replaced: bool,
}

impl<'a> Edit<'a> {
    pub fn new(node: NodeProto, scope: Scope<'a>, step: &'a mut Step) -> Self {
        Self { original: node.clone(), node, opset: step.to, scope, step, emitted: Vec::new(), is_replaced: false }
    }

    pub fn apply(mut self) -> Result<Vec<NodeProto>> {
        let op = self.node.op_type().to_owned();
        if self.step.to > self.step.from {
            up::adapt(&mut self, &op)?
        } else {
            down::adapt(&mut self, &op)?
        }
        // An attribute of a function has no value until a call gives one, so only a step that leaves it alone is safe.
        if self.original.attribute.iter().any(|attribute| !attribute.ref_attr_name().is_empty()) {
            ensure!(
                self.node == self.original && self.emitted.is_empty(),
                Unsupported,
                "it needs the value of a function's attribute"
            );
        }
        if !self.is_replaced {
            self.fit()?;
            self.emitted.push(self.node);
        }
        Ok(self.emitted)
    }

    /// Does what the two schemas alone decide.
    fn fit(&mut self) -> Result<()> {
        let (opset, node) = (self.opset, &mut self.node);
        let Some(old) = schema::find(&self.original, self.step.from) else { return Ok(()) };
        let renamed = NodeProto::new(node.op_type(), [], []);
        let Some(new) = schema::find(&renamed, opset) else {
            bail!(Unsupported, "the operator does not exist before opset {}", old.since);
        };
        for (role, names, limits, known) in [
            ("input", &mut node.input, &new.inputs, &old.inputs),
            ("output", &mut node.output, &new.outputs, &old.outputs),
        ] {
            while limits.max().is_some_and(|max| names.len() > max) {
                let name = known.get(names.len() - 1).map_or("?", |parameter| parameter.name);
                ensure!(
                    names.pop().is_some_and(|last| last.is_empty()),
                    Unsupported,
                    "opset {opset} has no {role} {name}"
                );
            }
        }
        for given in std::mem::take(&mut node.attribute) {
            match (new.attribute(given.name()), old.attribute(given.name())) {
                (None, Some(known)) => {
                    let value = |a: &AttributeProto| {
                        let lists = (a.ints.clone(), a.floats.clone(), a.strings.clone());
                        (a.i(), a.f(), a.s().to_vec(), lists, a.ref_attr_name().is_empty())
                    };
                    let is_default = known.default().is_some_and(|default| value(&default) == value(&given));
                    // It was a hint for reusing memory.
                    let is_idle = is_default || known.name == "consumed_inputs";
                    ensure!(
                        is_idle,
                        Unsupported,
                        "opset {opset} has no attribute {}, and it is not at its default",
                        known.name
                    );
                }
                _ => node.attribute.push(given),
            }
        }
        for default in old.attributes.iter().filter_map(|known| known.default()) {
            let changes = new.attribute(default.name()).is_some_and(|known| known.default().as_ref() != Some(&default));
            if changes && walk::attribute(node, default.name()).is_none() {
                node.attribute.push(default);
            }
        }
        Ok(())
    }

    pub fn input(&self, index: usize) -> String {
        walk::input(&self.node, index).into()
    }

    pub fn has_input(&self, index: usize) -> bool {
        !walk::input(&self.node, index).is_empty()
    }

    pub fn has_output(&self, index: usize) -> bool {
        self.node.output.get(index).is_some_and(|name| !name.is_empty())
    }

    pub fn set_input(&mut self, index: usize, name: String) {
        self.node.input.resize(self.node.input.len().max(index + 1), String::new());
        self.node.input[index] = name;
    }

    pub fn attribute(&self, name: &str) -> Option<&AttributeProto> {
        walk::attribute(&self.node, name)
    }

    pub fn int_or(&self, name: &str, default: i64) -> i64 {
        walk::int_or(&self.node, name, default)
    }

    pub fn float_or(&self, name: &str, default: f32) -> f32 {
        self.attribute(name).map_or(default, AttributeProto::f)
    }

    pub fn text_or(&self, name: &str, default: &str) -> String {
        self.attribute(name).map_or(default.into(), |attribute| String::from_utf8_lossy(attribute.s()).into())
    }

    pub fn take(&mut self, name: &str) -> Option<AttributeProto> {
        let index = self.node.attribute.iter().position(|attribute| attribute.name() == name)?;
        Some(self.node.attribute.remove(index))
    }

    pub fn set(&mut self, name: &str, value: impl Into<AttributeProto>) {
        self.node = std::mem::take(&mut self.node).with_attribute(name, value);
    }

    /// Fails if a string attribute has one of the values that the opset lacks.
    pub fn forbid(&self, name: &str, values: &[&str]) -> Result<()> {
        let value = self.text_or(name, "");
        ensure!(!values.contains(&value.as_str()), Unsupported, "opset {} has no {name} {value:?}", self.opset);
        Ok(())
    }

    /// What is known of an input as the node first had it.
    fn fact(&self, index: usize) -> Option<&'a Fact> {
        self.scope.get(walk::input(&self.original, index))
    }

    /// How an input is computed, as far as that is known.
    pub fn expr(&self, index: usize) -> Option<&'a Expr> {
        self.fact(index).map(|fact| &fact.expr)
    }

    fn lacks(&self, what: &str, index: usize) -> Error {
        Error::Unsupported(format!(
            "opset {} needs {what} of {:?} to be known",
            self.opset,
            walk::input(&self.original, index)
        ))
    }

    pub fn dtype(&self, index: usize) -> Result<DType> {
        self.fact(index).and_then(|fact| types::dtype(&fact.ty)).ok_or_else(|| self.lacks("the type", index))
    }

    pub fn shape(&self, index: usize) -> Result<&'a [Size]> {
        self.fact(index).and_then(|fact| types::shape(&fact.ty)).ok_or_else(|| self.lacks("the rank", index))
    }

    pub fn rank(&self, index: usize) -> Result<i64> {
        Ok(self.shape(index)?.len() as i64)
    }

    pub fn size(&self, index: usize, axis: usize) -> Result<i64> {
        match self.shape(index)?.get(axis) {
            Some(&Size::Fixed(size)) => Ok(size as i64),
            _ => Err(self.lacks("the shape", index)),
        }
    }

    /// An axis of the first input, counted from the front.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        let rank = self.rank(0)?;
        ensure!((-rank..rank).contains(&axis), Shape, "axis {axis} is out of range for rank {rank}");
        Ok(axis.rem_euclid(rank) as usize)
    }

    /// The elements of a constant input.
    pub fn value(&self, index: usize) -> Result<Tensor> {
        if self.shape(index).is_ok_and(|shape| shape.contains(&Size::Fixed(0))) {
            return Tensor::zeros(&[0], self.dtype(index)?);
        }
        self.fact(index).and_then(|fact| fact.expr.value().ok()).ok_or_else(|| self.lacks("the value", index))
    }

    /// Removes an optional input, which must be a constant, and gives its elements.
    pub fn take_value<T: tensor_core::Element>(&mut self, index: usize) -> Result<Option<Vec<T>>> {
        if !self.has_input(index) {
            return Ok(None);
        }
        let values = self.value(index)?.cast(T::DTYPE)?.to_vec()?;
        self.node.input[index].clear();
        self.step.has_leftovers = true;
        Ok(Some(values))
    }

    /// As [`Edit::take_value`], for an input of one element.
    pub fn take_scalar<T: tensor_core::Element>(&mut self, index: usize) -> Result<Option<T>> {
        let values = self.take_value::<T>(index)?;
        ensure!(values.as_ref().is_none_or(|values| values.len() == 1), Shape, "input {index} must have one element");
        Ok(values.map(|values| values[0]))
    }

    pub fn fresh(&mut self, hint: &str) -> String {
        let stem = self.original.output.iter().find(|name| !name.is_empty()).map_or("", String::as_str);
        self.step.names.fresh(&format!("{stem}_{}", hint.to_ascii_lowercase()))
    }

    /// Adds a node with one output, and gives that output's name.
    pub fn emit(&mut self, op: &str, inputs: &[&str], attributes: &[AttributeProto]) -> String {
        let name = self.fresh(op);
        self.emitted
            .push(NodeProto { attribute: attributes.into(), ..NodeProto::new(op, inputs.iter().copied(), [&*name]) });
        name
    }

    pub fn op(&mut self, op: &str, inputs: &[&str]) -> String {
        self.emit(op, inputs, &[])
    }

    pub fn constant(&mut self, tensor: &Tensor) -> Result<String> {
        Ok(self.emit("Constant", &[], &[AttributeProto::new("value", TensorProto::from_tensor("", tensor)?)]))
    }

    pub fn ints(&mut self, values: &[i64]) -> Result<String> {
        self.constant(&Tensor::vector(values))
    }

    pub fn scalar(&mut self, value: f64, dtype: DType) -> Result<String> {
        self.constant(&Tensor::from_scalars([value], dtype, &[])?)
    }

    pub fn cast(&mut self, x: &str, from: DType, to: DType) -> Result<String> {
        Ok(if from == to {
            x.into()
        } else {
            self.emit("Cast", &[x], &[AttributeProto::new("to", i64::from(code_of(to)?))])
        })
    }

    /// Adds an operator that takes its axes as an attribute or an input, whichever the opset has.
    pub fn along(&mut self, op: &str, x: &str, axes: Vec<i64>) -> Result<String> {
        if schema::find(&NodeProto::new(op, [], []), self.opset)
            .is_some_and(|schema| schema.attribute("axes").is_some())
        {
            return Ok(self.emit(op, &[x], &[AttributeProto::new("axes", axes)]));
        }
        let axes = self.ints(&axes)?;
        Ok(self.op(op, &[x, &axes]))
    }

    /// Turns an attribute that is a list of integers into an input.
    pub fn make_input(&mut self, name: &str, index: usize) -> Result<()> {
        if let Some(list) = self.take(name) {
            let constant = self.ints(&list.ints)?;
            self.set_input(index, constant);
        }
        Ok(())
    }

    /// The reverse of [`Edit::make_input`].
    pub fn make_attribute(&mut self, index: usize, name: &str) -> Result<()> {
        self.take_value::<i64>(index)?.into_iter().for_each(|list| self.set(name, list));
        Ok(())
    }

    /// Adds the node itself now, with a new name for one output, so that more can follow it.
    pub fn commit(&mut self, output: usize) -> Result<String> {
        ensure!(output < self.node.output.len(), Format, "it has no output {output}");
        self.fit()?;
        let (mut node, name) = (self.node.clone(), self.fresh("inner"));
        node.output[output].clone_from(&name);
        self.emitted.push(node);
        Ok(name)
    }

    /// Makes a value that was added stand for one of the node's outputs. The node goes, unless it was committed.
    pub fn give(&mut self, output: usize, value: &str) {
        self.is_replaced = true;
        self.step.is_stale = true;
        if let Some(name) = self.node.output.get(output).filter(|name| !name.is_empty()) {
            rename_in_nodes(&mut self.emitted, &mut |old| (old == value).then(|| name.clone()));
        }
    }

    /// Replaces the node by another operator.
    pub fn becomes(&mut self, op: &str, inputs: &[&str]) {
        let result = self.op(op, inputs);
        self.give(0, &result);
    }
}
