//! Finds the layers that an adapter can go on, and the names that they have in PyTorch.

use std::collections::HashMap;
use std::ops::Range;

use tensor_core::DType;
use wildmatch::WildMatch;

use crate::data::dtype_of;
use crate::error::{bail, ensure};
use crate::proto::{GraphProto, NodeProto, TensorProto};
use crate::toolkit::walk::{attribute, input, int_or, main_graph, reads, standard_op};
use crate::{ModelFile, Result};

/// How many names of layers an error shows.
const SHOWN_NAMES: usize = 8;

#[derive(Clone, Debug)]
pub(super) struct Layer {
    /// The module's path in PyTorch, as far as the file tells it.
    pub name: String,
    /// The place of its node in the graph.
    pub node: usize,
    /// The type of its input and output.
    pub dtype: DType,
    pub inputs: usize,
    /// Its own among the node's `all_outputs` features. A node may compute several layers side by side.
    pub outputs: Range<usize>,
    pub all_outputs: usize,
    /// The window, if it is a convolution.
    pub window: Option<Vec<usize>>,
    /// The weights, if they are floats that nothing else reads.
    pub own_weights: Option<OwnWeights>,
}

#[derive(Clone, Debug)]
pub(super) struct OwnWeights {
    pub name: String,
    /// Whether they are stored as `[inputs, outputs]`.
    pub has_inputs_first: bool,
}

impl Layer {
    /// The names and shapes of the adapter's `A` and `B`.
    pub fn parameters(&self, rank: usize) -> [(String, Vec<usize>); 2] {
        let window = self.window.clone().unwrap_or_default();
        let a = [rank, self.inputs].into_iter().chain(window.iter().copied()).collect();
        let b = [self.outputs.len(), rank].into_iter().chain(window.iter().map(|_| 1)).collect();
        let [a_name, b_name] = self.parameter_names();
        [(a_name, a), (b_name, b)]
    }

    pub fn parameter_names(&self) -> [String; 2] {
        ["A", "B"].map(|letter| format!("base_model.model.{}.lora_{letter}.weight", self.name))
    }
}

/// The layers that the patterns choose, in the graph's order.
pub(super) fn chosen(file: &ModelFile, patterns: &[&str]) -> Result<Vec<Layer>> {
    let graph = main_graph(file)?;
    let all = Finder::new(graph, file.outline().producer_name() == "onnxruntime-genai").layers();
    let matches = |pattern: &str, layer: &Layer| {
        let (node, matcher) = (&graph.node[layer.node], WildMatch::new(pattern));
        layer.name.strip_suffix(pattern).is_some_and(|start| start.ends_with('.'))
            || [&layer.name, node.name(), input(node, 1)].iter().any(|name| matcher.matches(name))
    };
    ensure!(!patterns.is_empty(), Argument, "name at least one layer to adapt");
    if let Some(idle) = patterns.iter().find(|pattern| !all.iter().any(|layer| matches(pattern, layer))) {
        let shown = Vec::from_iter(all.iter().take(SHOWN_NAMES).map(|layer| &layer.name));
        bail!(
            Argument,
            "{idle:?} matches none of the {} layers that can be adapted, which begin with {shown:?}",
            all.len()
        );
    }
    Ok(all.into_iter().filter(|layer| patterns.iter().any(|pattern| matches(pattern, layer))).collect())
}

/// The stored tensor that a node's weights come from, and what is done to it on the way.
struct Origin<'a> {
    stored: &'a TensorProto,
    dtype: DType,
    is_transposed: bool,
    /// Whether it can be changed in place: it is of floats, and serves this node alone.
    is_own: bool,
}

struct Finder<'a> {
    graph: &'a GraphProto,
    stored: HashMap<&'a str, &'a TensorProto>,
    writers: HashMap<&'a str, &'a NodeProto>,
    readers: HashMap<&'a str, Vec<&'a NodeProto>>,
    /// Whether ONNX Runtime's model builder wrote the file, which has names of its own.
    is_built: bool,
}

impl<'a> Finder<'a> {
    fn new(graph: &'a GraphProto, is_built: bool) -> Self {
        let mut readers: HashMap<&str, Vec<&NodeProto>> = HashMap::new();
        for node in &graph.node {
            reads(node).into_iter().for_each(|name| readers.entry(name).or_default().push(node));
        }
        let stored = graph.initializer.iter().map(|tensor| (tensor.name(), tensor)).collect();
        let writers = graph.node.iter().flat_map(|node| node.output.iter().map(move |name| (name.as_str(), node)));
        Self { graph, stored, writers: writers.collect(), readers, is_built }
    }

    fn layers(&self) -> Vec<Layer> {
        let whole = (0..self.graph.node.len()).filter_map(|node| self.layer(node));
        let mut layers = Vec::from_iter(whole.flat_map(|layer| self.parts(layer)));
        // A module that is called twice has one adapter. Two others that got one name must not share theirs.
        let mut weights: HashMap<String, &str> = HashMap::new();
        for layer in &mut layers {
            let own = input(&self.graph.node[layer.node], 1);
            if *weights.entry(layer.name.clone()).or_insert(own) != own {
                layer.name = format!("{}_{}", layer.name, layer.node);
            }
        }
        layers
    }

    fn layer(&self, index: usize) -> Option<Layer> {
        let node = &self.graph.node[index];
        let origin = self.origin(input(node, 1))?;
        let sizes: Vec<usize> = origin.stored.dims.iter().map(|&size| size.try_into().ok()).collect::<Option<_>>()?;
        let own = |has_inputs_first| {
            origin.is_own.then(|| OwnWeights { name: origin.stored.name().into(), has_inputs_first })
        };
        let size = |name| usize::try_from(int_or(node, name, -1)).ok();
        let is_plain_gemm =
            int_or(node, "transA", 0) == 0 && attribute(node, "alpha").is_none_or(|alpha| alpha.f() == 1.0);
        let (inputs, outputs, window, dtype, own_weights) = match (node.op_type(), &sizes[..]) {
            ("MatMul" | "Gemm", &[rows, cols]) if !standard_op(node).is_empty() && is_plain_gemm => {
                let has_inputs_first = origin.is_transposed == (int_or(node, "transB", 0) != 0);
                let (inputs, outputs) = if has_inputs_first { (rows, cols) } else { (cols, rows) };
                (inputs, outputs, None, origin.dtype, own(has_inputs_first))
            }
            ("Conv", [outputs, inputs, window @ ..]) if int_or(node, "group", 1) == 1 && !origin.is_transposed => {
                (*inputs, *outputs, Some(window.to_vec()), origin.dtype, own(false))
            }
            ("MatMulNBits" | "MatMulBnb4", _) => {
                (size("K")?, size("N")?, None, self.origin(input(node, 2))?.dtype, None)
            }
            _ => return None,
        };
        let name = self.name(node, origin.stored);
        let layer =
            Layer { name, node: index, dtype, inputs, outputs: 0..outputs, all_outputs: outputs, window, own_weights };
        (dtype.is_float() && !node.output.is_empty()).then_some(layer)
    }

    fn origin(&self, mut name: &'a str) -> Option<Origin<'a>> {
        let (mut dtype, mut is_transposed, mut is_own) = (None, false, true);
        // A graph with a cycle has no end to this walk.
        for _ in 0..=self.graph.node.len() {
            is_own &= self.readers.get(name).is_some_and(|readers| readers.len() == 1);
            if let Some(&stored) = self.stored.get(name) {
                let own_type = dtype_of(stored.data_type().into()).ok()?;
                let is_own = is_own && own_type.is_float() && own_type.bits() >= 16;
                return Some(Origin { stored, dtype: dtype.unwrap_or(own_type), is_transposed, is_own });
            }
            let writer = self.writers.get(name)?;
            match standard_op(writer) {
                "Identity" => {}
                "Transpose" => is_transposed ^= attribute(writer, "perm").is_none_or(|order| !order.ints.is_sorted()),
                "Cast" => dtype = dtype.or(dtype_of(int_or(writer, "to", 0)).ok()),
                "DequantizeLinear" => {
                    dtype = dtype.or(dtype_of(self.stored.get(input(writer, 1))?.data_type().into()).ok());
                    is_own = false;
                }
                _ => return None,
            }
            name = input(writer, 0);
        }
        None
    }

    /// Exporters keep a module's path in different places: in the node's notes, in its name, or in that of its weights.
    fn name(&self, node: &NodeProto, weights: &TensorProto) -> String {
        // Such as "['', 'fc', 'fc.0', 'linear']": the modules from the outside in, and last the call.
        let scopes = node.metadata_props.iter().find(|note| note.key() == "pkg.torch.onnx.name_scopes");
        let from_scopes = scopes.and_then(|note| note.value().rsplit('\'').nth(3)).map(String::from);
        let from_node =
            node.name().strip_prefix('/').and_then(|path| path.rsplit_once('/')).map(|(path, _)| dotted(path));
        let from_weights = weights.name().strip_suffix(".weight").map(String::from);
        let known = [from_scopes, from_node, from_weights].into_iter().flatten().find(|name| !name.is_empty());
        let name = known.unwrap_or_else(|| weights.name().into());
        if self.is_built { name.replace(".attn.", ".self_attn.") } else { name }
    }

    /// The layer or, if the builder has joined three projections into it, those.
    fn parts(&self, layer: Layer) -> Vec<Layer> {
        let heads = || {
            let reader = |name: &str| self.readers.get(name)?.first().copied();
            let mut next = reader(&self.graph.node[layer.node].output[0])?;
            if next.op_type() == "Add" {
                next = reader(next.output.first()?)?;
            }
            let count = |name| usize::try_from(int_or(next, name, 0)).ok().filter(|&count| count > 0);
            count("num_heads").zip(count("kv_num_heads"))
        };
        let Some((stem, (heads, shared))) = layer.name.strip_suffix("qkv_proj").filter(|_| self.is_built).zip(heads())
        else {
            return vec![layer];
        };
        let size = layer.all_outputs / heads.saturating_add(shared.saturating_mul(2));
        let ends = [0, heads * size, (heads + shared) * size, layer.all_outputs];
        let part = |(index, name)| Layer {
            name: format!("{stem}{name}"),
            outputs: ends[index]..ends[index + 1],
            ..layer.clone()
        };
        ["q_proj", "k_proj", "v_proj"].into_iter().enumerate().map(part).collect()
    }
}

/// `layer1/layer1.0/conv1` as `layer1.0.conv1`. An item of a list is named after the list too.
fn dotted(path: &str) -> String {
    let parts = Vec::from_iter(path.split('/'));
    let is_repeated =
        |index: usize| parts.get(index + 1).is_some_and(|next| next.starts_with(&format!("{}.", parts[index])));
    Vec::from_iter((0..parts.len()).filter(|&index| !is_repeated(index)).map(|index| parts[index])).join(".")
}
