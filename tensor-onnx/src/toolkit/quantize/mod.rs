//! Storing a model's weights in fewer bits. This file chooses the weights, and the others write the nodes that read them.

mod blocks;
mod calibrated;
mod calibration;
mod dynamic;
mod readers;

use std::collections::{HashMap, HashSet};

use tensor_core::prelude::*;

pub use self::calibration::Calibration;
use self::readers::{Aliases, Reader, Usage};
use super::fault::{Fault, place_of};
use super::names::Names;
use super::simplify::store_constants;
use super::walk::{self, attribute, input, subgraphs_mut};
use super::{convert, inline_functions};
use crate::data::{Weights, code_of, dtype_of};
use crate::error::ensure;
use crate::proto::{AttributeProto, GraphProto, NodeProto, TensorProto};
use crate::{ModelFile, Result};

/// The opsets that added DynamicQuantizeLinear, and a scale for each channel to DequantizeLinear.
const DYNAMIC_OPSET: i64 = 11;
const CALIBRATED_OPSET: i64 = 13;

/// What [`quantize`] changes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QuantizeOptions {
    /// The operators whose weights are quantised: any of `MatMul`, `Gemm`, `Gather` and `Conv`. All by default.
    pub operators: Vec<String>,
    /// Nodes to leave as they are, by name.
    pub excluded: Vec<String>,
    /// Weights with fewer elements stay as they are, but for those of calibrated convolutions. The default is 1,024.
    pub min_elements: usize,
    /// Whether a product's weights take 7 bits, and a matrix's are signed, which some runtimes multiply faster. By
    /// default they take 8 and are unsigned. ONNX Runtime's sums saturate on x86 without VNNI if they take 8 and a sign.
    pub reduce_range: bool,
    /// 8, the default, or 4. With 4, matrices become ONNX Runtime's `MatMulNBits`, and activations stay floats.
    pub bits: usize,
    /// With this, activations have fixed scales, in pairs of QuantizeLinear and DequantizeLinear.
    pub calibration: Option<Calibration>,
}

const OPERATORS: [&str; 4] = ["MatMul", "Gemm", "Gather", "Conv"];

impl Default for QuantizeOptions {
    fn default() -> Self {
        Self {
            operators: OPERATORS.map(String::from).into(),
            excluded: Vec::new(),
            min_elements: 1024,
            reduce_range: false,
            bits: 8,
            calibration: None,
        }
    }
}

/// Stores a model's `f32` and `f16` weights as integers, and gives the number of nodes changed. By default they take 8
/// bits, with a scale for each output channel or embedding, and products become DynamicQuantizeLinear with MatMulInteger or
/// ConvInteger.
///
/// A weight is changed only if every node that reads it can take the same codes, so the model never grows. A node may read
/// it through Transpose and Identity. A model of too old an opset is converted first.
pub fn quantize(file: &mut ModelFile, options: &QuantizeOptions) -> Result<usize> {
    quantize_noting(file, options).map(|(changed, _)| changed)
}

/// As [`quantize`], and also gives the nodes whose large weights stay as they are, each with the reason.
#[doc(hidden)]
pub fn quantize_noting(file: &mut ModelFile, options: &QuantizeOptions) -> Result<(usize, Vec<Fault>)> {
    for name in &options.operators {
        ensure!(OPERATORS.contains(&name.as_str()), Argument, "cannot quantise {name:?}, only {OPERATORS:?}");
    }
    ensure!(matches!(options.bits, 4 | 8), Argument, "weights can take 4 or 8 bits, not {}", options.bits);
    ensure!(options.bits == 8 || options.calibration.is_none(), Argument, "4-bit weights need no calibration");
    let mut result = file.clone();
    inline_functions(&mut result)?;
    let nodes = walk::all_nodes(&walk::main_graph(&result)?.node);
    for name in &options.excluded {
        ensure!(nodes.iter().any(|node| node.name() == name), Argument, "the model has no node named {name:?}");
    }
    let least = if options.calibration.is_some() { CALIBRATED_OPSET } else { DYNAMIC_OPSET };
    if walk::model_opsets(result.outline()).get("").is_some_and(|&opset| opset < least) {
        convert(&mut result, least)?;
    }
    let (kept, names, weights) =
        (walk::trained_names(result.outline()), Names::of(result.outline()), result.weights.clone());
    let mut quantizer = Quantizer {
        options,
        writer: Writer { names, nodes: Vec::new(), stored: Vec::new() },
        weights,
        kept: &kept,
        rewritten: HashSet::new(),
        skipped: Vec::new(),
        changed: 0,
    };
    let graph = walk::main_graph_mut(&mut result);
    quantizer.graph(graph)?;
    if let Some(calibration) = &options.calibration {
        calibrated::quantise_activations(graph, calibration, &quantizer.rewritten, &mut quantizer.writer)?;
    }
    let is_microsoft = |node: &&NodeProto| node.domain() == blocks::DOMAIN;
    let needs_import = walk::all_nodes(&graph.node).iter().any(is_microsoft);
    if quantizer.changed > 0 {
        let model = result.outline_mut();
        *model = std::mem::take(model).with_ir_version_4();
        if needs_import {
            *model = std::mem::take(model).with_opset(blocks::DOMAIN, 1);
        }
        *file = result;
    }
    Ok((quantizer.changed, quantizer.skipped))
}

/// The nodes and initialisers that are being added to a graph.
struct Writer {
    names: Names,
    nodes: Vec<NodeProto>,
    stored: Vec<TensorProto>,
}

impl Writer {
    fn store(&mut self, stem: &str, tensor: &Tensor) -> Result<String> {
        let name = self.names.fresh(stem);
        self.stored.push(TensorProto::from_tensor(&name, tensor)?);
        Ok(name)
    }

    /// Adds a node with one output, which is named after its first input.
    fn emit(&mut self, op: &str, inputs: &[&str], attributes: &[AttributeProto]) -> String {
        let name = self.names.fresh(&format!("{:.60}_{}", inputs[0], op.to_ascii_lowercase()));
        self.nodes
            .push(NodeProto { attribute: attributes.into(), ..NodeProto::new(op, inputs.iter().copied(), [&*name]) });
        name
    }

    fn cast(&mut self, x: &str, from: DType, to: DType) -> Result<String> {
        let target = AttributeProto::new("to", i64::from(code_of(to)?));
        Ok(if from == to { x.into() } else { self.emit("Cast", &[x], &[target]) })
    }

    /// Multiplies by one of a Gemm's two factors.
    fn scale(&mut self, x: String, node: &NodeProto, factor: &str, dtype: DType) -> Result<String> {
        let Some(value) = attribute(node, factor).map(AttributeProto::f).filter(|&value| value != 1.0) else {
            return Ok(x);
        };
        let value = self.store(&format!("{x}_{factor}"), &Tensor::scalar(value).cast(dtype)?)?;
        Ok(self.emit("Mul", &[&x, &value], &[]))
    }

    /// Does to a product what is left of its Gemm or Conv, whose weights have this `rank`.
    fn finish(&mut self, product: String, node: &NodeProto, dtype: DType, rank: usize) -> Result<()> {
        let y = self.scale(product, node, "alpha", dtype)?;
        if !input(node, 2).is_empty() {
            let mut bias = self.scale(input(node, 2).into(), node, "beta", dtype)?;
            if rank > 2 {
                let column = self.store("bias_shape", &Tensor::vector([vec![-1i64], vec![1; rank - 2]].concat()))?;
                bias = self.emit("Reshape", &[&bias, &column], &[]);
            }
            self.emit("Add", &[&y, &bias], &[]);
        }
        Ok(())
    }
}

/// A weight in its new form: the names of its parts.
enum Stored {
    Dynamic(dynamic::Codes),
    Blocks(blocks::Codes),
    Calibrated(calibrated::Codes),
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Dynamic,
    Blocks,
    Calibrated,
}

struct Quantizer<'a> {
    options: &'a QuantizeOptions,
    writer: Writer,
    weights: Weights,
    kept: &'a HashSet<String>,
    /// The outputs of the nodes that were given calibrated weights.
    rewritten: HashSet<String>,
    skipped: Vec<Fault>,
    changed: usize,
}

impl Quantizer<'_> {
    /// Quantises a graph's own initialisers, and those of the graphs within it.
    fn graph(&mut self, graph: &mut GraphProto) -> Result<()> {
        graph.node.iter_mut().flat_map(subgraphs_mut).try_for_each(|inner| self.graph(inner))?;
        store_constants(graph);
        let is_weight = |tensor: &&TensorProto| {
            let is_float = matches!(dtype_of(tensor.data_type().into()), Ok(DType::F32 | DType::F16));
            is_float
                && tensor.dims.len() >= 2
                && tensor.dims.iter().all(|&size| size > 0)
                && !self.kept.contains(tensor.name())
        };
        let weights = Vec::from_iter(graph.initializer.iter().filter(is_weight));
        let aliases = Aliases::of(weights.iter().copied());
        let (readers, mut stored) = (aliases.readers(graph), HashMap::new());
        for weight in weights {
            let Some(readers) = readers.get(weight.name()) else { continue };
            let is_large = weight.dims.iter().fold(1i64, |count, &size| count.saturating_mul(size)) as u64
                >= self.options.min_elements as u64;
            match self.method(readers, weight) {
                // One convolution in floats would break up a run of quantised ones.
                Ok(method) if is_large || (method == Method::Calibrated && weight.dims.len() > 2) => {
                    stored.insert(weight.name().to_owned(), self.store(weight, readers, method, graph)?);
                }
                Err(fault) if is_large && readers.iter().any(|reader| self.is_wanted(reader.node)) => {
                    self.skipped.push(fault)
                }
                _ => {}
            }
        }
        self.rewrite(graph, &aliases, &stored)?;
        // Older exporters list every weight as an input.
        graph.input.retain(|input| !stored.contains_key(input.name()));
        graph.initializer.append(&mut self.writer.stored);
        if !stored.is_empty() {
            walk::prune_all(graph, self.kept);
        }
        Ok(())
    }

    fn is_wanted(&self, node: &NodeProto) -> bool {
        self.options.operators.iter().any(|name| name == walk::standard_op(node))
            && !self.options.excluded.iter().any(|name| name == node.name())
    }

    /// The one way in which all the readers of a weight can take it, or else the reader that stands in the way.
    fn method(&self, readers: &[Reader], weight: &TensorProto) -> Result<Method, Fault> {
        let (name, mut methods) = (weight.name(), Vec::new());
        for Reader { node, usage } in readers {
            let fault = |message: String| Fault { place: place_of("", node), message };
            let Some(usage) = usage.filter(|_| self.is_wanted(node)) else {
                return Err(fault(format!("it needs {name:?} as floats, and storing both forms would grow the model")));
            };
            if readers[0].usage.is_some_and(|first| first.channel_axis() != usage.channel_axis()) {
                return Err(fault(format!("it reads {name:?} along another axis than its other readers do")));
            }
            let is_calibrated = dtype_of(weight.data_type().into()).is_ok_and(|dtype| dtype == DType::F32)
                && self
                    .options
                    .calibration
                    .as_ref()
                    .is_some_and(|calibration| calibration.range(input(node, 0)).is_some());
            methods.push(match usage {
                Usage::Table => Method::Dynamic,
                _ if is_calibrated => Method::Calibrated,
                Usage::Filters if self.options.bits == 4 => {
                    return Err(fault("there is no convolution of 4-bit weights".into()));
                }
                Usage::Filters if walk::int_or(node, "group", 1) != 1 => {
                    return Err(fault("a grouped convolution is quantised only with calibration".into()));
                }
                _ if self.options.bits == 4 => Method::Blocks,
                _ => Method::Dynamic,
            });
        }
        // A table that is also a matrix has one set of 8-bit codes for both.
        Ok(if methods.iter().all(|&method| method == methods[0]) { methods[0] } else { Method::Dynamic })
    }

    fn store(
        &mut self,
        weight: &TensorProto,
        readers: &[Reader],
        method: Method,
        graph: &GraphProto,
    ) -> Result<Stored> {
        let (name, tensor) = (weight.name(), self.weights.constant(weight)?.load()?);
        let usages = Vec::from_iter(readers.iter().filter_map(|reader| reader.usage));
        let channels = Channels::of(&tensor, usages[0].channel_axis())?;
        ensure!(
            channels.values.iter().all(|value| value.is_finite()),
            Argument,
            "the weight {name:?} has an infinity or a NaN"
        );
        let writer = &mut self.writer;
        Ok(match (method, &self.options.calibration) {
            (Method::Calibrated, Some(calibration)) => {
                let biases = readers
                    .iter()
                    .filter_map(|reader| graph.initializer.iter().find(|bias| bias.name() == input(reader.node, 2)));
                let biases = biases.map(|bias| Ok((bias.name().into(), self.weights.constant(bias)?.load()?)));
                Stored::Calibrated(calibrated::Codes::new(
                    writer,
                    name,
                    &channels,
                    readers,
                    calibration,
                    biases.collect::<Result<_>>()?,
                    self.options.reduce_range,
                )?)
            }
            (Method::Blocks, _) => Stored::Blocks(blocks::Codes::new(writer, name, &channels)?),
            _ => Stored::Dynamic(dynamic::Codes::new(writer, name, &channels, &usages, self.options.reduce_range)?),
        })
    }

    fn rewrite(&mut self, graph: &mut GraphProto, aliases: &Aliases, stored: &HashMap<String, Stored>) -> Result<()> {
        let (mut aliases, mut activations, mut nodes) = (aliases.clone(), HashMap::new(), Vec::new());
        for mut node in std::mem::take(&mut graph.node) {
            for inner in subgraphs_mut(&mut node) {
                self.rewrite(inner, &aliases.within(inner), stored)?;
            }
            aliases.follow(&node);
            let Some((usage, codes)) = aliases.usage(&node).and_then(|(usage, name)| Some((usage, stored.get(name)?)))
            else {
                nodes.push(node);
                continue;
            };
            let writer = &mut self.writer;
            match codes {
                Stored::Dynamic(codes) => codes.read(writer, &node, usage, &mut activations)?,
                Stored::Blocks(codes) => codes.read(writer, &node)?,
                Stored::Calibrated(codes) => {
                    codes.read(writer, &node, usage);
                    self.rewritten.extend(node.output.clone());
                }
            }
            if let Some(last) = writer.nodes.last_mut() {
                (last.name, last.output) = (node.name, node.output);
            }
            nodes.append(&mut writer.nodes);
            self.changed += 1;
        }
        graph.node = nodes;
        Ok(())
    }
}

/// A weight with its output channels, or its embeddings, as rows.
struct Channels {
    values: Vec<f32>,
    /// The shape, with the channels first.
    shape: Vec<usize>,
    /// The type that it was stored in.
    dtype: DType,
}

impl Channels {
    fn of(tensor: &Tensor, axis: usize) -> Result<Self> {
        let rows = tensor.move_axis(axis, 0)?;
        Ok(Self { values: rows.cast(DType::F32)?.to_vec()?, shape: rows.shape().into(), dtype: tensor.dtype() })
    }

    fn rows(&self) -> std::slice::Chunks<'_, f32> {
        self.values.chunks(self.values.len() / self.shape[0])
    }

    /// Signed codes, and each channel's scale. `reach` gives the size of a channel that is to take the code `limit`.
    fn symmetric(&self, limit: f32, reach: impl Fn(&[f32]) -> f32) -> (Vec<i8>, Vec<f32>) {
        let scales = Vec::from_iter(self.rows().map(|row| (reach(row) / limit).max(f32::MIN_POSITIVE)));
        let codes = self.rows().zip(&scales).flat_map(|(row, scale)| row.iter().map(move |value| value / scale));
        (codes.map(|steps| steps.round_ties_even().clamp(-limit, limit) as i8).collect(), scales)
    }
}

fn largest(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |largest, value| largest.max(value.abs()))
}
