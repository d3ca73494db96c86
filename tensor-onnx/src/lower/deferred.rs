//! Nodes that are lowered when a run reaches them, for no more of their inputs' properties than they need.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tensor_core::internal::{DeferredOp, ExprExt};
use tensor_core::{Compiler, DType, Dim, Expr, Graph, Plan, Tensor, TensorType, Type, Value};

use super::{PlanCache, Scope};
use crate::ir::NodeDef;
use crate::{Error, Result};

/// Inputs up to this many elements may be axes or sizes, so they are on the host before a node asks for them.
const SMALL: usize = 64;

pub(super) struct Deferred {
    /// One node that could not be lowered, or a region of nodes that wait for types.
    nodes: Vec<Arc<NodeDef>>,
    is_region: bool,
    constants: Vec<(String, Expr)>,
    inputs: Vec<String>,
    outputs: Vec<String>,
    depth: usize,
    needs: Mutex<Needs>,
    plans: PlanCache<Vec<Form>>,
}

/// What lowering has turned out to need, beyond element types and ranks. It only grows.
#[derive(Clone, PartialEq)]
struct Needs {
    sizes: bool,
    /// For each input, whether its elements are needed.
    elements: Vec<bool>,
}

impl Needs {
    /// Asks for more after a failed attempt, by the smallest step that is left: the elements of the inputs that the node
    /// `wanted`, else every input's sizes, else every input's elements. After that nothing changes, and the error stands.
    fn raise(&mut self, wanted: impl Iterator<Item = bool>) {
        let mut asks_for_more = false;
        for (is_needed, is_wanted) in self.elements.iter_mut().zip(wanted) {
            asks_for_more |= is_wanted && !*is_needed;
            *is_needed |= is_wanted;
        }
        match (asks_for_more, self.sizes) {
            (true, _) => {}
            (false, false) => self.sizes = true,
            (false, true) => self.elements.fill(true),
        }
    }
}

/// All that a plan assumes of one input.
#[derive(Clone, PartialEq)]
enum Form {
    Container(Type),
    Rank(DType, usize),
    Shape(TensorType),
    Bytes(TensorType, Vec<u8>),
    Strings(TensorType, Vec<String>),
}

impl Form {
    fn of(value: &Value, sizes: bool, elements: bool) -> Result<Self> {
        let Value::Tensor(tensor) = value else { return Ok(Self::Container(value.ty())) };
        Ok(match (sizes, elements) {
            (_, true) if tensor.dtype() == DType::String => Self::Strings(tensor.into(), tensor.to_strings()?),
            (_, true) => Self::Bytes(tensor.into(), tensor.to_bytes()?),
            (true, false) => Self::Shape(tensor.into()),
            (false, false) => Self::Rank(tensor.dtype(), tensor.rank()),
        })
    }

    /// The plan's input for `value`, and what the nodes see in its place.
    fn bind(&self, value: &Value) -> Result<(Expr, Expr)> {
        let input = match self {
            Self::Rank(dtype, rank) => Expr::input(TensorType::new(*dtype, (0..*rank).map(|_| Dim::symbol("?")))),
            _ => Expr::input(value.ty()),
        };
        let seen = match self {
            // A copy, so that the plan does not keep a run's memory alive.
            Self::Bytes(ty, bytes) => Tensor::from_bytes(bytes, ty.dtype, value.as_tensor()?.shape())?.into(),
            Self::Strings(..) => value.as_tensor()?.clone().into(),
            _ => input.clone(),
        };
        Ok((input, seen))
    }
}

impl Deferred {
    /// The named outputs of one node, which has asked for the elements of the `wanted` values.
    pub fn node(node: &Arc<NodeDef>, scope: &Scope, wanted: &[String]) -> Result<Vec<Expr>> {
        Self::build(vec![node.clone()], false, scope, &node.writes().collect::<Vec<_>>(), wanted)
    }

    /// Some outputs of `nodes`, which read only `scope` and each other.
    pub fn region(nodes: Vec<Arc<NodeDef>>, scope: &Scope, outputs: &[&str]) -> Result<Vec<Expr>> {
        Self::build(nodes, true, scope, outputs, &[])
    }

    fn build(
        nodes: Vec<Arc<NodeDef>>,
        is_region: bool,
        scope: &Scope,
        outputs: &[&str],
        wanted: &[String],
    ) -> Result<Vec<Expr>> {
        let mut seen = HashSet::new();
        let read = nodes.iter().flat_map(|node| node.reads()).filter(|name| seen.insert(*name));
        let read = read.filter_map(|name| Some((name.to_owned(), scope.get(name).ok()?.clone())));
        let (constants, variables): (Vec<_>, Vec<_>) = read.partition(|(_, value)| value.is_constant());
        let (inputs, operands): (Vec<String>, Vec<Expr>) = variables.into_iter().unzip();
        // Sizes that cannot vary cost no more plans, and let a backend choose by them.
        let is_fixed = |x: &Expr| x.ty().as_tensor().is_ok_and(|ty| ty.shape.iter().all(|dim| dim.known().is_some()));
        let sizes = operands.iter().all(is_fixed);
        let needs = Needs { sizes, elements: inputs.iter().map(|name| wanted.contains(name)).collect() };
        let deferred = Self {
            nodes,
            is_region,
            constants,
            inputs,
            outputs: outputs.iter().map(|&name| name.into()).collect(),
            depth: scope.depth + usize::from(is_region),
            needs: Mutex::new(needs),
            plans: PlanCache::new(),
        };
        Expr::deferred(deferred, &operands, vec![Type::Unknown; outputs.len()])
    }

    fn needs(&self) -> MutexGuard<'_, Needs> {
        self.needs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The graph for inputs of these forms. If they tell too little, it says so and raises `needs`.
    fn lower(&self, forms: &[Form], values: &[Value], needs: &mut Needs) -> Result<Graph> {
        let constants = self.constants.iter().map(|(name, value)| (name.as_str(), value.clone()));
        let mut scope = Scope { values: constants.collect(), depth: self.depth, is_evaluating: false };
        let mut inputs = Vec::new();
        for ((name, form), value) in self.inputs.iter().zip(forms).zip(values) {
            let (input, seen) = form.bind(value)?;
            inputs.push(input);
            scope.define(name, seen);
        }
        let outputs: Vec<&str> = self.outputs.iter().map(String::as_str).collect();
        if self.is_region {
            return Graph::new(inputs, scope.lower(&self.nodes, &outputs)?);
        }
        let Err(unresolved) = scope.lower_node(&self.nodes[0])? else {
            return Graph::new(inputs, scope.lower(&[], &outputs)?);
        };
        needs.raise(self.inputs.iter().map(|name| unresolved.wanted.contains(name)));
        Err(unresolved.error)
    }
}

impl DeferredOp for Deferred {
    fn name(&self) -> &str {
        if self.is_region { "Region" } else { &self.nodes[0].op_type }
    }

    fn plan(&self, values: &[Value], compiler: &Compiler) -> Result<Arc<Plan>> {
        let mut needs = self.needs().clone();
        loop {
            let forms =
                values.iter().zip(&needs.elements).map(|(value, &elements)| Form::of(value, needs.sizes, elements));
            let (forms, before) = (forms.collect::<Result<Vec<_>>>()?, needs.clone());
            match self.plans.get_or_compile(&forms, || compiler.compile(&self.lower(&forms, values, &mut needs)?)) {
                Err(_) if needs != before => *self.needs() = needs.clone(),
                // The run names the node itself.
                Err(Error::At { place, cause }) if !self.is_region && place == self.nodes[0].label => {
                    return Err(*cause);
                }
                result => return result,
            }
        }
    }

    fn reads(&self, input: usize, value: &Value) -> bool {
        !self.is_region && (self.needs().elements[input] || value.as_tensor().is_ok_and(|tensor| tensor.len() <= SMALL))
    }
}
