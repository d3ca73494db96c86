//! Puts adapters into a model: as nodes beside their layers, or into the layers' weights.

use std::collections::{BTreeMap, BTreeSet};

use tensor_core::prelude::*;

use super::State;
use super::layers::Layer;
use crate::data::code_of;
use crate::error::ensure;
use crate::proto::{NodeProto, TensorProto};
use crate::toolkit::names::Names;
use crate::toolkit::walk::{main_graph, main_graph_mut, model_opsets};
use crate::{ModelFile, Result};

/// From these on, operators broadcast, and an initialiser need not be an input.
const FIRST_OPSET: i64 = 7;
const FIRST_IR_VERSION: i64 = 4;

/// New nodes and initialisers, under names that the model does not have.
pub(super) struct Additions {
    names: Names,
    pub nodes: Vec<NodeProto>,
    stored: Vec<TensorProto>,
}

impl Additions {
    pub fn new(file: &ModelFile) -> Self {
        Self { names: Names::of(file.outline()), nodes: Vec::new(), stored: Vec::new() }
    }

    /// Adds a node, and gives the name of its output.
    pub fn node(&mut self, op: &str, inputs: &[&str], finish: impl FnOnce(NodeProto) -> NodeProto) -> String {
        let output = self.names.fresh(&format!("lora/{op}"));
        self.nodes.push(finish(NodeProto::new(op, inputs.iter().copied(), [output.as_str()]).with_name(&output)));
        output
    }

    pub fn constant(&mut self, value: &Tensor) -> Result<String> {
        let name = self.names.fresh("lora/constant");
        self.stored.push(TensorProto::from_tensor(&name, value)?);
        Ok(name)
    }

    /// Makes the nodes the whole of the model's, and adds the initialisers to its own.
    pub fn finish(self, file: &mut ModelFile) {
        let version = &mut file.outline_mut().ir_version;
        *version = (*version).max(Some(FIRST_IR_VERSION));
        let graph = main_graph_mut(file);
        graph.node = self.nodes;
        graph.initializer.extend(self.stored);
    }

    fn cast(&mut self, value: String, from: DType, to: DType) -> Result<String> {
        let code = i64::from(code_of(to)?);
        Ok(if from == to { value } else { self.node("Cast", &[&value], |node| node.with_attribute("to", code)) })
    }

    /// `scale * x Aᵀ Bᵀ` for the layer that `node` computes, in that layer's type.
    fn branch(&mut self, node: &NodeProto, layer: &Layer, rank: usize, scale: f64) -> Result<String> {
        let ([a, mut b], same) = (layer.parameter_names(), |node| node);
        if layer.outputs.len() < layer.all_outputs {
            let mut zeros = |rows| self.constant(&Tensor::zeros(&[rows, rank], DType::F32)?);
            let (before, after) = (zeros(layer.outputs.start)?, zeros(layer.all_outputs - layer.outputs.end)?);
            b = self.node("Concat", &[&before, &b, &after], |node| node.with_attribute("axis", 0));
        }
        let (x, factor) =
            (self.cast(node.input[0].clone(), layer.dtype, DType::F32)?, self.constant(&Tensor::scalar(scale as f32))?);
        let change = if layer.window.is_some() {
            let narrow = self.node("Conv", &[&x, &a], |own| NodeProto { attribute: node.attribute.clone(), ..own });
            let scaled = self.node("Mul", &[&narrow, &factor], same);
            self.node("Conv", &[&scaled, &b], same)
        } else {
            let [a, b] =
                [a, b].map(|matrix| self.node("Transpose", &[&matrix], |node| node.with_attribute("perm", vec![1, 0])));
            let narrow = self.node("MatMul", &[&x, &a], same);
            let scaled = self.node("Mul", &[&narrow, &factor], same);
            self.node("MatMul", &[&scaled, &b], same)
        };
        self.cast(change, DType::F32, layer.dtype)
    }
}

/// Adds each layer's adapter to its node's output. The adapters become initialisers under their own names.
pub(super) fn add_branches(file: &mut ModelFile, layers: &[&Layer], state: &State, scale: f64) -> Result<()> {
    if layers.is_empty() {
        return Ok(());
    }
    let opset = model_opsets(file.outline()).get("").copied().unwrap_or(0);
    ensure!(
        opset >= FIRST_OPSET,
        Unsupported,
        "adapters need opset {FIRST_OPSET}: convert the model from {opset} first"
    );
    let mut new = Additions::new(file);
    for name in BTreeSet::from_iter(layers.iter().flat_map(|layer| layer.parameter_names())) {
        ensure!(!new.names.contains(&name), Argument, "the model has the adapter {name:?} already");
        new.stored.push(TensorProto::from_tensor(&name, &state[&name])?);
    }
    let mut by_node: BTreeMap<usize, Vec<&Layer>> = BTreeMap::new();
    layers.iter().for_each(|layer| by_node.entry(layer.node).or_default().push(layer));
    for (index, node) in main_graph(file)?.node.iter().enumerate() {
        new.nodes.push(node.clone());
        for layer in by_node.get(&index).into_iter().flatten() {
            // The sum takes over the name that the rest of the graph reads.
            let (earlier, last) = (new.names.fresh("lora/base"), new.nodes.len() - 1);
            new.nodes[last].output[0] = earlier.clone();
            let change = new.branch(node, layer, state[&layer.parameter_names()[0]].shape()[0], scale)?;
            new.node("Add", &[&earlier, &change], |sum| NodeProto { output: vec![node.output[0].clone()], ..sum });
        }
    }
    new.finish(file);
    Ok(())
}

/// Adds a layer's adapter to its own weights.
pub(super) fn merge(file: &mut ModelFile, layer: &Layer, state: &State, scale: f64) -> Result<()> {
    let stored = main_graph(file)?.initializer.iter();
    let Some((own, stored)) =
        layer.own_weights.as_ref().and_then(|own| Some((own, stored.clone().find(|x| x.name() == own.name)?)))
    else {
        return Ok(());
    };
    let [a, b] = layer.parameter_names().map(|name| &state[&name]);
    let change = b.flatten(1, -1)?.matmul(&a.flatten(1, -1)?)?.mul(scale)?;
    let change = change.pad([(layer.outputs.start, layer.all_outputs - layer.outputs.end), (0, 0)], 0)?;
    let weights = file.weights.clone().constant(stored)?.load()?;
    let change = if own.has_inputs_first { change.t()? } else { change.reshape(weights.shape())? };
    let wide = weights.dtype().accumulator();
    file.set_initializers(&[(own.name.clone(), weights.cast(wide)?.add(change.cast(wide))?)].into())
}
