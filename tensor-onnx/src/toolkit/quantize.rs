//! Dynamic quantisation: weights are stored in 8 bits, and activations are quantised as a run meets them.

use std::collections::{HashMap, HashSet};

use tensor_core::prelude::*;

use super::names::Names;
use super::simplify::store_constants;
use super::walk::{self, attribute, input, int_or, standard_op, subgraphs_mut};
use super::{convert, inline_functions};
use crate::data::Weights;
use crate::error::ensure;
use crate::proto::{AttributeProto, GraphProto, NodeProto, TensorProto};
use crate::{ModelFile, Result};

/// The opset that added DynamicQuantizeLinear.
const MIN_OPSET: i64 = 11;

/// `TensorProto.DataType.FLOAT`.
const FLOAT: i64 = 1;

/// The code of zero in an unsigned weight.
const UNSIGNED_ZERO: u8 = 128;

/// What [`quantize`] changes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QuantizeOptions {
    /// The operators whose weights are quantised: any of `MatMul`, `Gemm`, `Gather` and `Conv`. All by default.
    pub operators: Vec<String>,
    /// Nodes to leave as they are, by name.
    pub excluded: Vec<String>,
    /// Weights with fewer elements stay as they are. The default is 1,024.
    pub min_elements: usize,
    /// Whether a product's weights take 7 bits, and a matrix's are signed, which some runtimes multiply faster. By
    /// default they take 8 and are unsigned. ONNX Runtime's sums saturate on x86 without VNNI if they take 8 and a sign.
    pub reduce_range: bool,
}

const OPERATORS: [&str; 4] = ["MatMul", "Gemm", "Gather", "Conv"];

impl Default for QuantizeOptions {
    fn default() -> Self {
        Self {
            operators: OPERATORS.map(String::from).into(),
            excluded: Vec::new(),
            min_elements: 1024,
            reduce_range: false,
        }
    }
}

/// Stores a model's `f32` weights as 8-bit integers, with a scale for each output channel or embedding, and gives the
/// number of nodes changed. Products become DynamicQuantizeLinear with MatMulInteger or ConvInteger.
///
/// Only weights that a node reads directly count, so [`simplify`](super::simplify) a model that transposes its own.
/// Grouped convolutions stay as they are. A model older than opset 11 is converted first.
pub fn quantize(file: &mut ModelFile, options: &QuantizeOptions) -> Result<usize> {
    for name in &options.operators {
        ensure!(OPERATORS.contains(&name.as_str()), Argument, "cannot quantise {name:?}, only {OPERATORS:?}");
    }
    let mut result = file.clone();
    inline_functions(&mut result)?;
    let nodes = walk::all_nodes(&walk::main_graph(&result)?.node);
    for name in &options.excluded {
        ensure!(nodes.iter().any(|node| node.name() == name), Argument, "the model has no node named {name:?}");
    }
    if walk::model_opsets(result.outline()).get("").is_some_and(|&opset| opset < MIN_OPSET) {
        convert(&mut result, MIN_OPSET)?;
    }
    let (kept, names, weights) =
        (walk::trained_names(result.outline()), Names::of(result.outline()), result.weights.clone());
    let mut quantizer =
        Quantizer { options, names, weights, kept: &kept, stored: Vec::new(), done: HashMap::new(), changed: 0 };
    let graph = walk::main_graph_mut(&mut result);
    quantizer.graph(graph, &HashMap::new())?;
    graph.initializer.append(&mut quantizer.stored);
    if quantizer.changed > 0 {
        *file = result;
    }
    Ok(quantizer.changed)
}

/// A stored tensor, after a name that tells it from its namesakes in other subgraphs.
type Weight<'a> = (String, &'a TensorProto);

struct Quantizer<'a> {
    options: &'a QuantizeOptions,
    names: Names,
    weights: Weights,
    kept: &'a HashSet<String>,
    /// New initialisers of the main graph.
    stored: Vec<TensorProto>,
    /// The names of the codes and the scales, for each weight and way of using it.
    done: HashMap<(String, Usage), [String; 2]>,
    changed: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Usage {
    /// `[k, n]`.
    Matrix,
    /// `[n, k]`.
    Transposed,
    /// Rows to look up.
    Table,
    Filters,
}

/// The nodes of one graph, as they are rewritten.
#[derive(Default)]
struct Output {
    nodes: Vec<NodeProto>,
    /// The codes, scale and zero point of each activation that is quantised already.
    activations: HashMap<String, [String; 3]>,
}

impl Quantizer<'_> {
    fn graph(&mut self, graph: &mut GraphProto, outer: &HashMap<&str, Weight>) -> Result<()> {
        store_constants(graph);
        let (own, mut visible) = (std::mem::take(&mut graph.initializer), outer.clone());
        graph.input.iter().for_each(|input| drop(visible.remove(input.name())));
        for tensor in own.iter().filter(|tensor| !self.kept.contains(tensor.name())) {
            visible.insert(tensor.name(), (self.names.fresh(&format!("{}_quantized", tensor.name())), tensor));
        }
        let mut output = Output::default();
        for mut node in std::mem::take(&mut graph.node) {
            subgraphs_mut(&mut node).try_for_each(|inner| self.graph(inner, &visible))?;
            let usage = self
                .usage(&node)
                .and_then(|usage| Some((usage, visible.get(input(&node, usize::from(usage != Usage::Table)))?)));
            match usage.filter(|&(usage, (_, tensor))| self.suits(tensor, usage)) {
                Some((usage, weight)) => self.rewrite(&node, usage, weight, &mut output)?,
                None => output.nodes.push(node),
            }
        }
        graph.node = output.nodes;
        // Older exporters list every weight as an input. One that nothing reads any more is no longer either.
        let outputs = graph.output.iter().map(|output| output.name());
        let read: HashSet<&str> = graph.node.iter().flat_map(walk::reads).chain(outputs).collect();
        let is_replaced = |name: &str| {
            let id = visible.get(name).map(|(id, _)| id.clone());
            let usages = [Usage::Matrix, Usage::Transposed, Usage::Table, Usage::Filters];
            !read.contains(name)
                && id.is_some_and(|id| usages.iter().any(|&usage| self.done.contains_key(&(id.clone(), usage))))
        };
        let replaced: HashSet<String> =
            own.iter().map(|tensor| tensor.name()).filter(|name| is_replaced(name)).map(String::from).collect();
        graph.input.retain(|input| !replaced.contains(input.name()));
        graph.value_info.retain(|value| !replaced.contains(value.name()));
        graph.initializer = own.into_iter().filter(|tensor| !replaced.contains(tensor.name())).collect();
        Ok(())
    }

    fn usage(&self, node: &NodeProto) -> Option<Usage> {
        let op = standard_op(node);
        let is_wanted = self.options.operators.iter().any(|name| name == op)
            && !self.options.excluded.iter().any(|name| name == node.name());
        match op {
            _ if !is_wanted || node.output.len() != 1 => None,
            "Gather" => (int_or(node, "axis", 0) == 0).then_some(Usage::Table),
            "Conv" => (int_or(node, "group", 1) == 1).then_some(Usage::Filters),
            _ if int_or(node, "transA", 0) != 0 => None,
            _ => Some(if int_or(node, "transB", 0) == 0 { Usage::Matrix } else { Usage::Transposed }),
        }
    }

    fn suits(&self, tensor: &TensorProto, usage: Usage) -> bool {
        let count = tensor.dims.iter().try_fold(1usize, |count, &size| count.checked_mul(size.try_into().ok()?));
        let has_rank = if usage == Usage::Filters { tensor.dims.len() > 2 } else { tensor.dims.len() == 2 };
        i64::from(tensor.data_type()) == FLOAT
            && has_rank
            && count.is_some_and(|count| count >= self.options.min_elements.max(1))
    }

    fn store(&mut self, stem: &str, tensor: &Tensor) -> Result<String> {
        let name = self.names.fresh(stem);
        self.stored.push(TensorProto::from_tensor(&name, tensor)?);
        Ok(name)
    }

    /// Whether a weight's codes are unsigned. Runtimes have ConvInteger only for such, and for a matrix see
    /// [`QuantizeOptions::reduce_range`].
    fn is_unsigned(&self, usage: Usage) -> bool {
        match usage {
            Usage::Matrix | Usage::Transposed => !self.options.reduce_range,
            Usage::Table => false,
            Usage::Filters => true,
        }
    }

    /// The names of a weight's codes and scales.
    fn quantized(&mut self, (id, proto): &Weight, usage: Usage) -> Result<[String; 2]> {
        if let Some(names) = self.done.get(&(id.clone(), usage)) {
            return Ok(names.clone());
        }
        let tensor = self.weights.constant(proto)?.load()?;
        let (values, shape) = (tensor.as_slice::<f32>()?, tensor.shape());
        ensure!(
            values.iter().all(|value| value.is_finite()),
            Argument,
            "the weight {:?} has an infinity or a NaN",
            proto.name()
        );
        let (rows, columns) = (shape[0], values.len() / shape[0]);
        let channel = |at: usize| if usage == Usage::Matrix { at % columns } else { at / columns };
        let mut scales = vec![f32::MIN_POSITIVE; if usage == Usage::Matrix { columns } else { rows }];
        let limit = if self.options.reduce_range && usage != Usage::Table { 63.0 } else { 127.0 };
        values
            .iter()
            .enumerate()
            .for_each(|(at, value)| scales[channel(at)] = scales[channel(at)].max(value.abs() / limit));
        let code = |at: usize| (values[at] / scales[channel(at)]).round_ties_even().clamp(-limit, limit) as i8;
        let all = 0..values.len();
        let (codes, stored_shape): (Vec<i8>, _) = match usage {
            Usage::Transposed => (all.map(|at| code(at % rows * columns + at / rows)).collect(), &[columns, rows][..]),
            _ => (all.map(code).collect(), shape),
        };
        let codes = if self.is_unsigned(usage) {
            let unsigned = codes.into_iter().map(|code| UNSIGNED_ZERO.wrapping_add_signed(code));
            Tensor::from_vec(unsigned.collect(), stored_shape)?
        } else {
            Tensor::from_vec(codes, stored_shape)?
        };
        let trailing = match usage {
            Usage::Matrix | Usage::Transposed => 0,
            Usage::Table => 1,
            Usage::Filters => shape.len() - 2,
        };
        let scales = Tensor::from_slice(&scales, &[vec![scales.len()], vec![1; trailing]].concat())?;
        let names = [
            self.store(&format!("{}_codes", proto.name()), &codes)?,
            self.store(&format!("{}_scales", proto.name()), &scales)?,
        ];
        self.done.insert((id.clone(), usage), names.clone());
        Ok(names)
    }

    fn rewrite(&mut self, node: &NodeProto, usage: Usage, weight: &Weight, output: &mut Output) -> Result<()> {
        let ([codes, scales], y) = (self.quantized(weight, usage)?, &node.output[0]);
        let is_unsigned = self.is_unsigned(usage);
        let factor = |name: &str| attribute(node, name).map(AttributeProto::f).filter(|&factor| factor != 1.0);
        let mut constant = |name: &str, tensor: Option<Tensor>| {
            tensor.map(|tensor| self.store(&format!("{y}_{name}"), &tensor)).transpose()
        };
        let (alpha, beta) = (
            constant("alpha", factor("alpha").map(Tensor::scalar))?,
            constant("beta", factor("beta").map(Tensor::scalar))?,
        );
        let is_conv = usage == Usage::Filters;
        let offset = constant("weight_zero", is_unsigned.then(|| Tensor::scalar(UNSIGNED_ZERO)))?;
        let column = [vec![-1i64], vec![1; weight.1.dims.len() - 2]].concat();
        let column = constant("bias_shape", (is_conv && !input(node, 2).is_empty()).then(|| Tensor::vector(column)))?;

        let x = input(node, 0);
        if usage != Usage::Table && !output.activations.contains_key(x) {
            let parts = ["codes", "scale", "zero"].map(|part| self.names.fresh(&format!("{x}_{part}")));
            output.nodes.push(NodeProto::new("DynamicQuantizeLinear", [x], parts.iter().map(String::as_str)));
            output.activations.insert(x.into(), parts);
        }
        let first = output.nodes.len();
        let mut emit = |op: &str, inputs: &[&str], attributes: &[AttributeProto]| {
            let name = self.names.fresh(&format!("{y}_{}", op.to_ascii_lowercase()));
            output.nodes.push(NodeProto {
                attribute: attributes.into(),
                ..NodeProto::new(op, inputs.iter().copied(), [&*name])
            });
            name
        };
        let (integers, mut scale) = match (usage, output.activations.get(x)) {
            (Usage::Table, _) | (_, None) => {
                (emit("Gather", &[&codes, input(node, 1)], &[]), emit("Gather", &[&scales, input(node, 1)], &[]))
            }
            (_, Some([x, scale, zero])) => {
                let operands: Vec<&str> = [x, &codes, zero].into_iter().chain(&offset).map(String::as_str).collect();
                let product = match is_conv {
                    true => emit("ConvInteger", &operands, &node.attribute),
                    false => emit("MatMulInteger", &operands, &[]),
                };
                (product, emit("Mul", &[scale, &scales], &[]))
            }
        };
        alpha.into_iter().for_each(|alpha| scale = emit("Mul", &[&scale, &alpha], &[]));
        let floats = emit("Cast", &[&integers], &[AttributeProto::new("to", FLOAT)]);
        let result = emit("Mul", &[&floats, &scale], &[]);
        if !input(node, 2).is_empty() {
            let mut bias = input(node, 2).to_owned();
            beta.into_iter().for_each(|beta| bias = emit("Mul", &[&bias, &beta], &[]));
            column.into_iter().for_each(|column| bias = emit("Reshape", &[&bias, &column], &[]));
            emit("Add", &[&result, &bias], &[]);
        }
        output.nodes[first].name.clone_from(&node.name);
        output.nodes.last_mut().into_iter().for_each(|last| last.output.clone_from(&node.output));
        self.changed += 1;
        Ok(())
    }
}
