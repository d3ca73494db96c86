//! Validation: the structure of a model here, its nodes and stored data in the files beside, and then its types.

mod data;
mod node;

use std::collections::{HashMap, HashSet};

use super::fault::{Fault, place_of};
use super::infer::{Trust, analyse};
use super::inline::Functions;
use super::schema;
use super::walk::{self, Opsets};
use crate::ModelFile;
use crate::data::Weights;
use crate::proto::{FunctionProto, GraphProto, ModelProto, NodeProto};

/// Everything that is wrong with a model: its structure, names and order, each node against its operator's schema,
/// and conflicts of type or shape. A valid model gives an empty list.
///
/// ```
/// use tensor_onnx::toolkit;
///
/// let text = r#"<ir_version: 8, opset_import: ["" : 18]>
///     g (float[2] x, int64[2] i) => (float[2] y) { a = Relu <beta = 1> (x)  y = Add (a, i) }"#;
/// let faults = toolkit::check(&toolkit::parse(text)?.into());
/// assert_eq!(faults.len(), 2);
/// assert_eq!(faults[0].to_string(), r#"node "a" (Relu): the operator has no attribute "beta" in opset 18"#);
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub fn check(file: &ModelFile) -> Vec<Fault> {
    let model = file.outline();
    let mut checker = Checker {
        ir_version: model.ir_version(),
        weights: file.weights.clone(),
        functions: Functions::of(model),
        faults: Vec::new(),
    };
    checker.model(model);
    let mut faults = checker.faults;
    // A malformed node fails to lower as well, which would say the same again.
    let blamed: HashSet<String> = faults.iter().map(|fault| fault.place.clone()).collect();
    let conflicts = analyse(file, Trust::Everything).faults.into_iter().map(|(_, fault)| fault);
    faults.extend(conflicts.filter(|fault| {
        !blamed.contains(&fault.place) || (fault.place == GRAPH && !fault.message.starts_with("tensor "))
    }));
    let mut seen = HashSet::new();
    faults.retain(|fault| seen.insert(fault.clone()));
    faults
}

const MODEL: &str = "the model";
const GRAPH: &str = "the graph";

struct Checker<'a> {
    ir_version: i64,
    weights: Weights,
    functions: Functions<'a>,
    faults: Vec<Fault>,
}

/// Records a fault unless the condition holds.
macro_rules! require {
    ($checker:ident, $place:expr, $condition:expr, $($text:tt)+) => {
        if !$condition {
            $checker.fault($place, format!($($text)+));
        }
    };
}
use require;

/// The names that are defined so far, in a graph and around it.
#[derive(Default)]
struct Defined<'a> {
    own: HashSet<&'a str>,
    outer: Option<&'a Defined<'a>>,
}

impl Defined<'_> {
    fn contains(&self, name: &str) -> bool {
        self.own.contains(name) || self.outer.is_some_and(|outer| outer.contains(name))
    }
}

/// What surrounds a list of nodes.
#[derive(Clone, Copy)]
struct Site<'a> {
    opsets: &'a Opsets<'a>,
    function: Option<&'a FunctionProto>,
    /// Empty for the main graph.
    place: &'a str,
}

fn repeated<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    names.into_iter().filter(|name| !seen.insert(*name)).collect()
}

impl Checker<'_> {
    fn fault(&mut self, place: &str, message: String) {
        self.faults.push(Fault { place: if place.is_empty() { GRAPH } else { place }.into(), message });
    }

    fn model(&mut self, model: &ModelProto) {
        let (version, newest) = (self.ir_version, schema::ir_version_of_opset(i64::MAX));
        require!(self, MODEL, (1..=newest).contains(&version), "its IR version is {version}, not one of 1 to {newest}");
        let imports = model.opset_import.len();
        require!(self, MODEL, version < 3 || imports > 0, "it imports no opset");
        require!(self, MODEL, !(1..3).contains(&version) || imports == 0, "IR version {version} cannot import opsets");
        for import in &model.opset_import {
            let (domain, version) = (import.domain(), import.version());
            let newest = schema::latest_opset(domain).unwrap_or(i32::MAX.into());
            require!(
                self,
                MODEL,
                version <= newest,
                "it imports opset {version} of {domain:?}, and the newest is {newest}"
            );
        }
        for key in repeated(model.metadata_props.iter().map(|entry| entry.key())) {
            self.fault(MODEL, format!("the metadata key {key:?} is repeated"));
        }
        let opsets = walk::imported_opsets(model);
        match &model.graph {
            Some(graph) => self.graph(graph, &Defined::default(), Site { opsets: &opsets, function: None, place: "" }),
            None => self.fault(MODEL, "it has no graph".into()),
        }
        model.functions.iter().for_each(|function| self.function(function, &opsets));
        self.cycles(model);
    }

    fn graph(&mut self, graph: &GraphProto, outer: &Defined, site: Site) {
        let place = site.place;
        require!(self, place, !graph.name().is_empty(), "a graph must have a name");
        for value in graph.input.iter().chain(&graph.output) {
            require!(self, place, !value.name().is_empty(), "an input or output has no name");
            self.declaration(value, place.is_empty(), place);
        }
        graph.value_info.iter().for_each(|value| self.declaration(value, false, place));
        for name in repeated(graph.input.iter().map(|input| input.name())) {
            self.fault(place, format!("two inputs are named {name:?}"));
        }
        for name in repeated(walk::stored_names(graph)) {
            self.fault(place, format!("two initialisers are named {name:?}"));
        }
        let mut defined = Defined { own: graph.input.iter().map(|input| input.name()).collect(), outer: Some(outer) };
        for name in walk::stored_names(graph) {
            require!(self, place, !name.is_empty(), "an initialiser has no name");
            let is_input = !defined.own.insert(name);
            let version = self.ir_version;
            require!(
                self,
                place,
                is_input || !(1..4).contains(&version),
                "IR version {version} needs the initialiser {name:?} to be an input"
            );
        }
        graph.initializer.iter().for_each(|tensor| self.tensor(tensor, place));
        graph.sparse_initializer.iter().for_each(|sparse| self.sparse(sparse, place));
        self.nodes(&graph.node, &mut defined, site);
        for name in graph.output.iter().map(|output| output.name()).filter(|name| !name.is_empty()) {
            require!(self, place, defined.own.contains(name), "nothing in the graph defines its output {name:?}");
        }
    }

    fn nodes<'a>(&mut self, nodes: &'a [NodeProto], defined: &mut Defined<'a>, site: Site) {
        let computed: HashSet<&String> = nodes.iter().flat_map(|node| &node.output).collect();
        for node in nodes {
            let place = &place_of(site.place, node);
            for name in node.input.iter().filter(|name| !name.is_empty() && !defined.contains(name)) {
                let cause = if computed.contains(name) {
                    "before it is computed: the nodes are out of order"
                } else {
                    "but nothing defines it"
                };
                self.fault(place, format!("it reads {name:?}, {cause}"));
            }
            self.node(node, defined, Site { place, ..site });
            for name in node.output.iter().filter(|name| !name.is_empty()) {
                require!(self, place, !defined.contains(name), "it defines {name:?}, which is defined already");
                defined.own.insert(name);
            }
        }
    }

    fn function(&mut self, function: &FunctionProto, model_opsets: &Opsets) {
        let place = &format!("function {:?}", function.name());
        require!(self, place, !function.name().is_empty(), "a function must have a name");
        require!(self, place, function.domain.is_some(), "a function must have a domain");
        let is_only = self.functions.named(function).is_some_and(|known| std::ptr::eq(known, function));
        require!(self, place, is_only, "another function has the same domain, name and overload");
        let defaults = function.attribute_proto.iter().map(|attribute| attribute.name());
        let lists: [(&str, Vec<&str>); 3] = [
            ("input", function.input.iter().map(String::as_str).collect()),
            ("output", function.output.iter().map(String::as_str).collect()),
            ("attribute", function.attribute.iter().map(String::as_str).chain(defaults).collect()),
        ];
        for (role, names) in lists {
            repeated(names).into_iter().for_each(|name| self.fault(place, format!("the {role} {name:?} is repeated")));
        }
        let opsets = walk::opsets(&function.opset_import);
        let site = Site { opsets: &opsets, function: Some(function), place };
        let mut defined = Defined { own: function.input.iter().map(String::as_str).collect(), outer: None };
        self.nodes(&function.node, &mut defined, site);
        function
            .attribute_proto
            .iter()
            .for_each(|default| self.attribute(default, &defined, Site { function: None, ..site }));
        for name in &function.output {
            require!(self, place, defined.contains(name), "nothing in the function defines its output {name:?}");
        }
        for node in &function.node {
            let domain = crate::ir::canonical(node.domain());
            if let Some((&own, &model)) = opsets.get(domain).zip(model_opsets.get(domain)) {
                let [a, b] = [own, model].map(|opset| schema::find(node, opset).map(|schema| schema.since));
                require!(
                    self,
                    &place_of(place, node),
                    a == b,
                    "the function's opset {own} and the model's {model} differ on it"
                );
            }
        }
    }

    /// Sets aside each function whose callees are all set aside. What remains is in a cycle, or calls into one.
    fn cycles(&mut self, model: &ModelProto) {
        let positions: HashMap<_, usize> = model.functions.iter().map(std::ptr::from_ref).zip(0..).collect();
        let (mut callers, mut open) = (vec![Vec::new(); positions.len()], vec![0usize; positions.len()]);
        for (caller, function) in model.functions.iter().enumerate() {
            for callee in walk::all_nodes(&function.node).into_iter().filter_map(|node| self.functions.called_by(node))
            {
                callers[positions[&std::ptr::from_ref(callee)]].push(caller);
                open[caller] += 1;
            }
        }
        let mut ready: Vec<usize> = (0..open.len()).filter(|&index| open[index] == 0).collect();
        while let Some(callee) = ready.pop() {
            for &caller in &callers[callee] {
                open[caller] -= 1;
                ready.extend((open[caller] == 0).then_some(caller));
            }
        }
        for (function, open) in model.functions.iter().zip(open) {
            require!(self, &format!("function {:?}", function.name()), open == 0, "its calls go round in a circle");
        }
    }
}
