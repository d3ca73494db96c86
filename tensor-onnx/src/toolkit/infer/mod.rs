//! Works out the type and shape of every value, by lowering each node as a run would.
//!
//! Where a run would defer a node, [`partial`] and the schema say what is known all the same. A faulty node gives
//! outputs of unknown shape, so the walk goes on and finds every fault.

mod control;
mod partial;
mod rules;
mod symbols;
pub(super) mod types;

use std::collections::{HashMap, HashSet};

use symbols::Symbols;
use tensor_core::{Expr, Limits, internal, limits};

use super::fault::{Fault, place_of};
use super::inline::{Functions, bind_attributes};
use super::schema::{self, Schema};
use super::walk::{self, Opsets};
use crate::data::Weights;
use crate::ir::{canonical, check_expansion, prepare_node};
use crate::lower::lower_alone;
use crate::proto::{FunctionProto, GraphProto, NodeProto, ValueInfoProto};
use crate::{Error, ModelFile, Size, ValueInfo, ValueType};

/// What is known of one value.
#[derive(Clone)]
pub(super) struct Fact {
    pub ty: ValueType,
    /// How it is computed, as far as that is known.
    pub expr: Expr,
}

/// The facts of the values that one graph defines.
#[derive(Default)]
pub(super) struct Facts {
    pub values: HashMap<String, Fact>,
    /// By the positions of the node, and of the subgraph among the node's.
    pub inner: HashMap<(usize, usize), Facts>,
}

/// The facts of a graph and of those around it.
#[derive(Clone, Copy, Default)]
pub(super) struct Scope<'a> {
    facts: Option<&'a Facts>,
    outer: Option<&'a Scope<'a>>,
}

impl<'a> Scope<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        Self { facts: Some(facts), outer: None }
    }

    /// The scope of a subgraph.
    pub fn enter(&'a self, node: usize, subgraph: usize) -> Self {
        Self { facts: self.facts.and_then(|facts| facts.inner.get(&(node, subgraph))), outer: Some(self) }
    }

    pub fn get(&self, name: &str) -> Option<&'a Fact> {
        self.facts?.values.get(name).or_else(|| self.outer?.get(name))
    }
}

/// How much of what a model says of itself is believed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trust {
    /// Declared types and shapes, and the defaults of inputs that a run may override.
    Everything,
    /// Declared types and shapes.
    Declarations,
    /// Only what a run checks. A rewrite that rests on this holds for every run, however stale the declarations.
    Inputs,
}

pub(super) struct Analysis {
    pub facts: Facts,
    pub faults: Vec<(Kind, Fault)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// The specification forbids these types or counts.
    Invalid,
    /// The node fails if a run reaches it.
    Failing,
    /// A declaration differs from what is computed.
    Misdeclared,
}

pub(super) fn analyse(file: &ModelFile, trust: Trust) -> Analysis {
    let (model, empty) = (file.outline(), GraphProto::default());
    let graph = model.graph.as_ref().unwrap_or(&empty);
    let mut analyser = Analyser {
        weights: file.weights.clone(),
        functions: Functions::of(model),
        symbols: Symbols::default(),
        faults: Vec::new(),
        trust,
        variables: if trust == Trust::Everything { HashSet::new() } else { walk::trained_names(model) },
        has_defaults: model.ir_version() >= 4 && trust != Trust::Everything,
        calls: Vec::new(),
        expanded: 0,
        stop: None,
    };
    let graphs = walk::all_nodes(&graph.node).into_iter().flat_map(walk::subgraphs).chain([graph]);
    for value in graphs.flat_map(|graph| graph.input.iter().chain(&graph.output).chain(&graph.value_info)) {
        types::map_shape(&ValueInfo::from(value).ty, &mut |shape| {
            analyser
                .symbols
                .reserved
                .extend(shape.iter().filter(|size| matches!(size, Size::Named(_))).map(Size::to_string));
            None
        });
    }
    let site = Site { opsets: &walk::model_opsets(model), scope: Scope::default(), place: "", depth: 0, loops: 0 };
    // A function that calls itself is a fault of the node that does so, which the walk finds.
    if let Err(error @ Error::Limit(_)) = check_expansion(model) {
        analyser.may_go_on(Err(error), "");
    }
    let facts = Limits::default().enforce(|| analyser.graph(graph, &[], site).0);
    analyser.faults.extend(analyser.stop.map(|fault| (Kind::Failing, fault)));
    Analysis { facts, faults: analyser.faults }
}

struct Analyser<'a> {
    weights: Weights,
    functions: Functions<'a>,
    symbols: Symbols,
    faults: Vec<(Kind, Fault)>,
    trust: Trust,
    /// Initialisers that training changes.
    variables: HashSet<String>,
    /// Whether an initialiser that is also an input counts as an input.
    has_defaults: bool,
    /// The functions being called.
    calls: Vec<&'a FunctionProto>,
    expanded: usize,
    /// The limit that has ended the walk, if one has.
    stop: Option<Fault>,
}

/// Where the walk is.
#[derive(Clone, Copy)]
struct Site<'a> {
    opsets: &'a Opsets<'a>,
    scope: Scope<'a>,
    place: &'a str,
    depth: usize,
    /// The number of loops around it.
    loops: usize,
}

/// A node's outputs, and the facts of its subgraphs by their positions.
type Outcome = (Vec<Fact>, Vec<(usize, Facts)>);

impl<'a> Analyser<'a> {
    fn fault(&mut self, kind: Kind, place: &str, message: String) {
        self.faults.push((kind, Fault { place: if place.is_empty() { "the graph" } else { place }.into(), message }));
    }

    /// Ends the walk, with one fault, the first time that a limit is passed.
    fn may_go_on(&mut self, within_limits: crate::Result<()>, place: &str) -> bool {
        if let (Err(error), None) = (within_limits, &self.stop) {
            self.stop = Some(Fault {
                place: if place.is_empty() { "the graph" } else { place }.into(),
                message: error.to_string(),
            });
        }
        self.stop.is_none()
    }

    fn unknown(&mut self) -> Fact {
        self.symbols.typed(&ValueType::Unknown)
    }

    /// Adds what the model declares of a value to its fact.
    fn declare(&mut self, fact: Fact, value: &ValueInfoProto, place: &str) -> Fact {
        if self.trust == Trust::Inputs {
            return fact;
        }
        let ValueInfo { name, ty } = value.into();
        self.symbols.refined(&fact, &ty).unwrap_or_else(|| {
            self.fault(Kind::Misdeclared, place, format!("{name:?} is declared as {ty}, but is {}", fact.ty));
            fact
        })
    }

    /// The facts of a graph and of its outputs. `given` are the inputs of a subgraph.
    fn graph(&mut self, graph: &GraphProto, given: &[Fact], site: Site) -> (Facts, Vec<Fact>) {
        let mut facts = Facts::default();
        let dense = graph.initializer.iter().map(|tensor| (tensor.name(), self.weights.constant(tensor)));
        let mut stored: Vec<_> = dense.collect();
        for sparse in &graph.sparse_initializer {
            stored.push((
                sparse.values.as_ref().map_or("", |values| values.name()),
                self.weights.sparse_constant(sparse),
            ));
        }
        for (name, constant) in stored {
            let fact = match constant {
                Ok(constant) if self.variables.contains(name) => {
                    self.symbols.computed(Expr::input(constant.ty().clone()))
                }
                Ok(constant) => self.symbols.computed(constant.into()),
                Err(error) => {
                    self.failure(&error, site.place);
                    self.unknown()
                }
            };
            facts.values.insert(name.into(), fact);
        }
        for (index, input) in graph.input.iter().enumerate() {
            let fact = self.input(input, given.get(index), facts.values.remove(input.name()), site);
            facts.values.insert(input.name().into(), fact);
        }

        let mut declared: HashMap<&str, Vec<&ValueInfoProto>> = HashMap::new();
        for value in graph.output.iter().chain(&graph.value_info) {
            match facts.values.remove(value.name()) {
                Some(fact) => drop(facts.values.insert(value.name().into(), self.declare(fact, value, site.place))),
                None => declared.entry(value.name()).or_default().push(value),
            }
        }
        self.nodes(&graph.node, &mut facts, &declared, site);
        let scope = Scope { facts: Some(&facts), outer: Some(&site.scope) };
        let outputs =
            graph.output.iter().map(|output| scope.get(output.name()).cloned().unwrap_or_else(|| self.unknown()));
        let outputs = outputs.collect();
        (facts, outputs)
    }

    fn input(&mut self, input: &ValueInfoProto, given: Option<&Fact>, stored: Option<Fact>, site: Site) -> Fact {
        let declared = ValueInfo::from(input).ty;
        if let Some(fact) = given {
            // Exporters declare the shapes of a body's inputs loosely, and no run checks them.
            let agreed = self.symbols.refined(fact, &declared).filter(|_| self.trust != Trust::Inputs);
            return agreed.unwrap_or_else(|| {
                self.declare(fact.clone(), &ValueInfoProto::new(input.name(), &types::shapeless(&declared)), site.place)
            });
        }
        if let Some(fact) = stored {
            let fact = self.declare(fact, input, site.place);
            let is_fixed =
                types::shape(&declared).is_none_or(|shape| shape.iter().all(|size| matches!(size, Size::Fixed(_))));
            if site.depth > 0 || (is_fixed && !self.has_defaults) {
                return fact;
            }
        }
        // A run checks neither that axes of one name are equal, nor the shapes in a container.
        let is_tensor = matches!(declared, ValueType::Tensor { .. });
        let unnamed = |size: &Size| if matches!(size, Size::Named(_)) { Size::Unknown } else { size.clone() };
        // In a sequence, a name stands for another size in each item.
        let ty = match self.trust == Trust::Inputs || matches!(declared, ValueType::Sequence(_)) {
            true => types::map_shape(&declared, &mut |shape| {
                (is_tensor || self.trust != Trust::Inputs).then(|| shape.iter().map(unnamed).collect())
            }),
            false => declared,
        };
        self.symbols.typed(&ty)
    }

    fn nodes(
        &mut self,
        nodes: &[NodeProto],
        facts: &mut Facts,
        declared: &HashMap<&str, Vec<&ValueInfoProto>>,
        site: Site,
    ) {
        for (index, node) in nodes.iter().enumerate() {
            let place = &place_of(site.place, node);
            let scope = Scope { facts: Some(facts), outer: Some(&site.scope) };
            let (outputs, inner) = self.node(node, Site { scope, place, depth: site.depth + 1, ..site });
            facts.inner.extend(inner.into_iter().map(|(position, inner)| ((index, position), inner)));
            for (name, fact) in node.output.iter().zip(outputs).filter(|(name, _)| !name.is_empty()) {
                let declarations = declared.get(name.as_str()).into_iter().flatten();
                facts
                    .values
                    .insert(name.clone(), declarations.fold(fact, |fact, value| self.declare(fact, value, place)));
            }
        }
    }

    fn node(&mut self, node: &NodeProto, site: Site) -> Outcome {
        let input =
            |name: &String| (!name.is_empty()).then(|| site.scope.get(name).cloned().unwrap_or_else(|| self.unknown()));
        let inputs: Vec<Option<Fact>> = node.input.iter().map(input).collect();
        let opset = site.opsets.get(canonical(node.domain())).copied().unwrap_or(1);
        let (schema, mut bound) = (schema::find(node, opset), HashMap::new());
        let types = inputs.iter().map(|input| input.as_ref().map(|fact| &fact.ty));
        let mut is_valid = schema.is_none_or(|schema| self.bind(schema, true, types, &mut bound, site.place));
        if let Some(rule) = rules::broken(node, opset, &inputs).filter(|_| is_valid) {
            self.fault(Kind::Invalid, site.place, rule);
            is_valid = false;
        }

        let (mut outputs, inner) = match self.functions.called_by(node) {
            _ if !self.may_go_on(internal::check_nesting(site.depth - 1).and(limits::check()), site.place) => {
                Outcome::default()
            }
            Some(function) => (self.call(function, node, &inputs, site), Vec::new()),
            None if walk::subgraphs(node).next().is_some() => self.control(node, opset, &inputs, site),
            None if walk::is_gradient(node) => Outcome::default(),
            None => (self.lower(node, opset, &inputs, is_valid.then_some(site.place)), Vec::new()),
        };
        outputs.resize_with(node.output.len(), || self.unknown());

        let is_settled = |fact: &Fact| types::shape(&fact.ty).is_some();
        if !outputs.iter().all(is_settled) {
            for (output, ty) in outputs.iter_mut().zip(partial::types(node, opset, &inputs, &mut self.symbols)) {
                *output = self.symbols.refined(output, &ty).unwrap_or_else(|| output.clone());
            }
        }
        let Some(schema) = schema else { return (outputs, inner) };
        for (index, output) in outputs.iter_mut().enumerate().filter(|(_, output)| !is_settled(output)) {
            let Some(parameter) = schema.outputs.get(index) else { break };
            let only = || parameter.only_dtype().map(|dtype| ValueType::Tensor { dtype: Some(dtype), shape: None });
            let ty = bound.get(parameter.variable).cloned().or_else(only).unwrap_or(ValueType::Unknown);
            *output = self.symbols.refined(output, &ty).unwrap_or_else(|| output.clone());
        }
        if is_valid {
            let named = node.output.iter().zip(&outputs).map(|(name, fact)| (!name.is_empty()).then_some(&fact.ty));
            self.bind(schema, false, named, &mut bound, site.place);
        }
        (outputs, inner)
    }

    /// Checks the types of a node's inputs or outputs against its schema, and binds the schema's type variables.
    fn bind<'t>(
        &mut self,
        schema: &Schema,
        are_inputs: bool,
        types: impl Iterator<Item = Option<&'t ValueType>>,
        bound: &mut HashMap<&'static str, ValueType>,
        place: &str,
    ) -> bool {
        let (role, parameters) = if are_inputs { ("input", &schema.inputs) } else { ("output", &schema.outputs) };
        let before = self.faults.len();
        for (index, ty) in types.enumerate() {
            let Some((parameter, ty)) = parameters.get(index).zip(ty) else { continue };
            let (name, since) = (parameter.name, schema.since);
            if !parameter.admits(ty) {
                self.fault(
                    Kind::Invalid,
                    place,
                    format!("{role} {name} cannot be {ty} in version {since} of the operator"),
                );
            } else if !parameter.variable.is_empty() && schema::spell(ty).is_some() {
                let first = bound.entry(parameter.variable).or_insert_with(|| types::shapeless(ty));
                if types::merge(first, ty).is_none() {
                    self.fault(
                        Kind::Invalid,
                        place,
                        format!("{role} {name} is {ty}, but must match an earlier {first}"),
                    );
                }
            }
        }
        self.faults.len() == before
    }

    fn failure(&mut self, error: &Error, place: &str) {
        if !matches!(error.root(), Error::Unresolved(_) | Error::Unsupported(_)) {
            self.fault(Kind::Failing, place, error.to_string());
        }
    }

    /// The outputs, or none if lowering cannot tell. A failure is a fault only if there is a place to `blame`.
    fn lower(&mut self, node: &NodeProto, opset: i64, inputs: &[Option<Fact>], blame: Option<&str>) -> Vec<Fact> {
        let exprs = inputs.iter().map(|input| input.as_ref().map(|fact| fact.expr.clone())).collect();
        let prepared = prepare_node(node, opset, &self.weights);
        match prepared.and_then(|def| def.map_or(Ok(Vec::new()), |def| lower_alone(&def, exprs))) {
            Ok(outputs) => {
                outputs.into_iter().take(node.output.len()).map(|expr| self.symbols.computed(expr)).collect()
            }
            Err(error) => {
                blame.into_iter().for_each(|place| self.failure(&error, place));
                Vec::new()
            }
        }
    }

    fn call(
        &mut self,
        function: &'a FunctionProto,
        node: &NodeProto,
        inputs: &[Option<Fact>],
        site: Site,
    ) -> Vec<Fact> {
        if self.calls.iter().any(|outer| std::ptr::eq(*outer, function)) {
            self.fault(Kind::Invalid, site.place, "the function calls itself".into());
            return Vec::new();
        }
        let (mut body, mut facts, mut omitted) = (function.node.clone(), Facts::default(), HashSet::new());
        for (index, name) in function.input.iter().enumerate() {
            match inputs.get(index).and_then(Option::as_ref) {
                Some(fact) => drop(facts.values.insert(name.clone(), fact.clone())),
                None => drop(omitted.insert(name.as_str())),
            }
        }
        super::names::rename_in_nodes(&mut body, &mut |name| omitted.contains(name).then(String::new));
        bind_attributes(&mut body, node, function);
        self.expanded += walk::all_nodes(&body).len();
        if !self.may_go_on(internal::check_expansion(self.expanded), site.place) {
            return Vec::new();
        }
        let mut opsets = site.opsets.clone();
        opsets.extend(walk::opsets(&function.opset_import));
        self.calls.push(function);
        self.nodes(&body, &mut facts, &HashMap::new(), Site { opsets: &opsets, scope: Scope::default(), ..site });
        self.calls.pop();
        function.output.iter().map(|name| facts.values.get(name).cloned().unwrap_or_else(|| self.unknown())).collect()
    }
}
