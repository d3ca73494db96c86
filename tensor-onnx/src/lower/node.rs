//! What an operator's function sees of the node that it lowers.

use std::cell::RefCell;

use tensor_core::prelude::*;
use tensor_core::{Dim, Dims};

use super::Scope;
use crate::error::{bail, ensure};
use crate::ir::{FromAttribute, GraphDef, NodeDef};
use crate::{Error, Result};

/// One use of an operator: its attributes, and its inputs as expressions.
///
/// An operator's function asks for whatever it needs and passes errors on with `?`. If a rank, a size or a value
/// is not known yet, the error is [`Error::Unresolved`], and the function is called again once a run supplies it.
/// [`Node::dims`] and [`Node::dim`] need no such second call, so prefer them for sizes and offsets.
pub struct Node<'a> {
    def: &'a NodeDef,
    inputs: Vec<Option<Expr>>,
    captured: Vec<Expr>,
    depth: usize,
    wanted: RefCell<Vec<String>>,
    /// Whether to ignore the node's own wish for training mode.
    pub(crate) is_evaluating: bool,
}

impl<'a> Node<'a> {
    pub(super) fn new(def: &'a NodeDef, inputs: Vec<Option<Expr>>, captured: Vec<Expr>, depth: usize) -> Self {
        Self { def, inputs, captured, depth, wanted: RefCell::default(), is_evaluating: false }
    }

    /// The operator's name, without its domain.
    pub fn op_type(&self) -> &str {
        &self.def.op_type
    }

    /// The version of the operator's domain that the model uses.
    pub fn opset(&self) -> i64 {
        self.def.opset
    }

    /// The number of inputs, omitted ones included.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// The number of outputs, omitted ones included. Any more that the function gives are dropped at no cost.
    pub fn output_count(&self) -> usize {
        self.def.outputs.len()
    }

    /// Whether the node names this output.
    pub fn has_output(&self, index: usize) -> bool {
        self.def.outputs.get(index).is_some_and(|name| !name.is_empty())
    }

    /// A required input.
    pub fn input(&self, index: usize) -> Result<&Expr> {
        self.optional(index).ok_or_else(|| Error::Argument(format!("input {index} is required")))
    }

    /// An optional input.
    pub fn optional(&self, index: usize) -> Option<&Expr> {
        self.inputs.get(index)?.as_ref()
    }

    /// The inputs from `first` on, none of which may be omitted.
    pub fn inputs_from(&self, first: usize) -> Result<Vec<Expr>> {
        (first..self.inputs.len()).map(|index| self.input(index).cloned()).collect()
    }

    /// The integers of an input, as sizes or offsets that may be symbolic.
    pub fn dims(&self, index: usize) -> Result<Dims> {
        self.input(index)?.to_dims()
    }

    /// The one integer of an input, which may be symbolic.
    pub fn dim(&self, index: usize) -> Result<Dim> {
        only(index, self.dims(index)?.into_vec())
    }

    /// The contents of an input. Unless it is a constant, the node is lowered anew for each value that it takes.
    pub fn value(&self, index: usize) -> Result<Tensor> {
        let input = self.input(index)?;
        if !input.is_constant() {
            self.wanted.borrow_mut().push(self.def.inputs[index].clone());
        }
        input.value()
    }

    /// The [value](Node::value) of an input, as integers.
    pub fn ints(&self, index: usize) -> Result<Vec<i64>> {
        Ok(self.value(index)?.to_scalars()?.into_iter().map(|value| value.to_i64()).collect())
    }

    /// The [value](Node::value) of an input, as one integer.
    pub fn int(&self, index: usize) -> Result<i64> {
        only(index, self.ints(index)?)
    }

    /// The [value](Node::value) of an input, as floats.
    pub fn floats(&self, index: usize) -> Result<Vec<f64>> {
        Ok(self.value(index)?.to_scalars()?.into_iter().map(|value| value.to_f64()).collect())
    }

    /// The [value](Node::value) of an input, as one float.
    pub fn float(&self, index: usize) -> Result<f64> {
        only(index, self.floats(index)?)
    }

    /// An optional attribute.
    pub fn optional_attr<T: FromAttribute>(&self, name: &str) -> Result<Option<T>> {
        let found = self.def.attributes.iter().find(|(key, _)| key == name);
        found
            .map(|(_, value)| T::from_attribute(value).map_err(|error| error.at(format!("attribute {name}"))))
            .transpose()
    }

    /// A required attribute.
    pub fn attr<T: FromAttribute>(&self, name: &str) -> Result<T> {
        self.optional_attr(name)?.ok_or_else(|| Error::Argument(format!("the attribute {name} is required")))
    }

    /// An attribute, or its default.
    pub fn attr_or<T: FromAttribute>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.optional_attr(name)?.unwrap_or(default))
    }

    /// The meaning of a string attribute that must be one of `choices`. The first is the default.
    pub fn choice<T: Clone>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let text: Option<String> = self.optional_attr(name)?;
        match choices.iter().find(|(choice, _)| text.as_ref().is_none_or(|text| text == choice)) {
            Some((_, meaning)) => Ok(meaning.clone()),
            None => {
                let names: Vec<&str> = choices.iter().map(|(choice, _)| *choice).collect();
                bail!(Argument, "the attribute {name} must be one of {names:?}, but is {:?}", text.unwrap_or_default())
            }
        }
    }

    /// Integers that were an attribute in early opsets, and are an input in later ones.
    pub(crate) fn ints_or_attr(&self, index: usize, name: &str) -> Result<Option<Vec<i64>>> {
        if self.optional(index).is_some() { self.ints(index).map(Some) } else { self.optional_attr(name) }
    }

    /// As [`Node::ints_or_attr`], for integers that may be symbolic.
    pub(crate) fn dims_or_attr(&self, index: usize, name: &str) -> Result<Option<Dims>> {
        match self.optional(index) {
            Some(input) => input.to_dims().map(Some),
            None => Ok(self.optional_attr::<Vec<i64>>(name)?.map(|values| values.into_iter().map(Dim::from).collect())),
        }
    }

    /// The values that the node's subgraphs read from around it.
    pub(crate) fn captured(&self) -> &[Expr] {
        &self.captured
    }

    /// Lowers one of the node's subgraphs, with `captured` standing for [`Node::captured`].
    pub(crate) fn call(&self, graph: &GraphDef, inputs: &[Expr], captured: &[Expr]) -> Result<Vec<Expr>> {
        let mut scope = Scope::new(graph, self.depth);
        scope.is_evaluating = self.is_evaluating;
        // Early models list a graph's initialisers among its inputs.
        let (given, rest) = graph.inputs.split_at(inputs.len().min(graph.inputs.len()));
        let fits = given.len() == inputs.len() && rest.iter().all(|input| scope.get(&input.name).is_ok());
        ensure!(fits, Argument, "the subgraph takes {} inputs, but is given {}", graph.inputs.len(), inputs.len());
        for name in &graph.captures {
            if let Ok(index) = self.def.captures.binary_search(name) {
                scope.define(name, captured[index].clone());
            }
        }
        given.iter().zip(inputs).for_each(|(input, value)| scope.define(&input.name, value.clone()));
        let outputs: Vec<&str> = graph.outputs.iter().map(|output| output.name.as_str()).collect();
        scope.lower(&graph.needed(&outputs).0, &outputs)
    }

    pub(super) fn wanted(self) -> Vec<String> {
        self.wanted.into_inner()
    }
}

fn only<T>(index: usize, mut values: Vec<T>) -> Result<T> {
    ensure!(values.len() == 1, Shape, "input {index} must have one element, but has {}", values.len());
    Ok(values.swap_remove(0))
}
