//! Converting a model from `f32` to `f16`.
//!
//! Each value keeps its name as `f32`, and gains a twin of `f16`. A node reads and writes whichever suits it, a Cast makes
//! the other, and the casts that nothing needs are dropped.

use std::collections::{HashMap, HashSet};

use tensor_core::prelude::*;

use super::infer::{Scope, Trust, analyse, types};
use super::names::Names;
use super::simplify::{settle_constants, store_constants};
use super::walk::{self, standard_op, subgraphs_mut};
use super::{convert, inline_functions, schema};
use crate::data::{Weights, code_of, dtype_of};
use crate::error::ensure;
use crate::proto::{GraphProto, NodeProto, TensorProto};
use crate::{ModelFile, Result, ValueType};

/// The opset from which Cast names its type by a number.
const MIN_OPSET: i64 = 6;

const LARGEST: f32 = 65_504.0;
/// The smallest `f16` that has all its digits.
const SMALLEST: f32 = 1.0 / 16_384.0;
/// A constant with fewer elements is exact for the nodes that stay `f32`, since keeping both forms costs little.
const SMALL: usize = 4096;

/// Operators whose results may be too large for `f16`, or need more digits, such as positions and sizes.
const WIDENING: &str = "Cast Cosh CumProd CumSum DFT Det Exp Pow Range Reciprocal ReduceL1 ReduceL2 ReduceProd ReduceSum \
                        ReduceSumSquare STFT Sinh";
/// Operators whose results fit again, whatever their inputs.
const BOUNDING: &str = "Attention Cos Div Erf GroupNormalization InstanceNormalization LayerNormalization LpNormalization \
                        RMSNormalization Sigmoid Sin Softmax Tanh";
/// Operators that take coordinates or scales, or whose results' types are not just their inputs'.
const KEPT: &str = "AffineGrid Bernoulli BitCast CastLike DequantizeLinear DynamicQuantizeLinear EyeLike GridSample MaxRoiPool \
                    Multinomial QLinearConv QLinearMatMul QuantizeLinear RandomNormalLike RandomUniformLike RoiAlign";

fn is_in(list: &str, node: &NodeProto) -> bool {
    list.split(' ').any(|name| name == standard_op(node))
}

/// Converts a model's `f32` weights and arithmetic to `f16`, and gives the number of nodes that it converted.
///
/// The inputs and outputs stay `f32`. So do the nodes named in `excluded`, those that could overflow, such as sums, squares
/// and masks, and those that go on with such a value until a norm, a softmax or a product with weights.
pub fn convert_to_f16(file: &mut ModelFile, excluded: &[&str]) -> Result<usize> {
    let mut result = file.clone();
    inline_functions(&mut result)?;
    let nodes = walk::all_nodes(&walk::main_graph(&result)?.node);
    for name in excluded {
        ensure!(nodes.iter().any(|node| node.name() == *name), Argument, "the model has no node named {name:?}");
    }
    ensure!(walk::trained_names(result.outline()).is_empty(), Unsupported, "a model that trains itself stays f32");
    let opset = walk::model_opsets(result.outline()).get("").copied().unwrap_or(0);
    if opset < MIN_OPSET {
        convert(&mut result, MIN_OPSET)?;
    }
    settle_constants(walk::main_graph_mut(&mut result));
    store_all_constants(walk::main_graph_mut(&mut result));
    let (facts, names) = (analyse(&result, Trust::Declarations).facts, Names::of(result.outline()));
    let mut halver =
        Halver { names, weights: result.weights.clone(), opset: opset.max(MIN_OPSET), excluded, changed: 0 };
    let model = result.outline_mut();
    *model = std::mem::take(model).with_ir_version_4();
    let graph = walk::main_graph_mut(&mut result);
    halver.graph(graph, Scope::new(&facts), HashMap::new())?;
    walk::prune_all(graph, &HashSet::new());
    *file = result;
    Ok(halver.changed)
}

fn store_all_constants(graph: &mut GraphProto) {
    graph.node.iter_mut().flat_map(subgraphs_mut).for_each(store_all_constants);
    store_constants(graph);
}

/// What is known of a value of `f32`.
#[derive(Clone)]
struct Float {
    twin: String,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A converted node gives it.
    Half,
    /// A constant with two axes or more.
    Weight,
    /// It may take either type.
    Fitting,
    /// `f16` may not hold it.
    Wide,
    /// A constant that `f16` does not hold.
    Unfit,
}

struct Halver<'a> {
    names: Names,
    weights: Weights,
    opset: i64,
    excluded: &'a [&'a str],
    changed: usize,
}

fn cast(from: &str, to: &str, dtype: DType) -> Result<NodeProto> {
    Ok(NodeProto::new("Cast", [from], [to]).with_attribute("to", i64::from(code_of(dtype)?)))
}

fn dtype_in(scope: Scope, name: &str) -> Option<DType> {
    scope.get(name).filter(|fact| matches!(fact.ty, ValueType::Tensor { .. })).and_then(|fact| types::dtype(&fact.ty))
}

impl Halver<'_> {
    fn float(&mut self, name: &str, kind: Kind) -> Float {
        Float { twin: self.names.fresh(&format!("{name}_f16")), kind }
    }

    fn graph(&mut self, graph: &mut GraphProto, scope: Scope, mut floats: HashMap<String, Float>) -> Result<()> {
        walk::defined_names(graph).for_each(|name| drop(floats.remove(name)));
        let nodes = std::mem::take(&mut graph.node);
        self.constants(graph, &mut floats)?;
        for name in
            graph.input.iter().map(|input| input.name()).filter(|name| dtype_in(scope, name) == Some(DType::F32))
        {
            let float = self.float(name, Kind::Fitting);
            graph.node.push(cast(name, &float.twin, DType::F16)?);
            floats.insert(name.into(), float);
        }
        for (index, mut node) in nodes.into_iter().enumerate() {
            for (position, inner) in subgraphs_mut(&mut node).enumerate() {
                self.graph(inner, scope.enter(index, position), floats.clone())?;
            }
            let (halved, kind) = self.plan(&node, scope, &floats);
            halved.into_iter().for_each(|index| node.input[index] = floats[&node.input[index]].twin.clone());
            let mut casts = Vec::new();
            for name in node.output.iter_mut().filter(|name| dtype_in(scope, name) == Some(DType::F32)) {
                let float = floats.entry(name.clone()).insert_entry(self.float(name, kind));
                let twin = &float.get().twin;
                casts.push(match kind {
                    Kind::Half => cast(twin, &std::mem::replace(name, twin.clone()), DType::F32)?,
                    _ => cast(name, twin, DType::F16)?,
                });
            }
            self.changed += usize::from(kind == Kind::Half);
            graph.node.extend([node].into_iter().chain(casts));
        }
        Ok(())
    }

    fn constants(&mut self, graph: &mut GraphProto, floats: &mut HashMap<String, Float>) -> Result<()> {
        for stored in std::mem::take(&mut graph.initializer) {
            if dtype_of(stored.data_type().into()).ok() != Some(DType::F32) {
                graph.initializer.push(stored);
                continue;
            }
            let (name, tensor) = (stored.name(), self.weights.constant(&stored)?.load()?);
            let sizes = tensor.as_slice::<f32>()?.iter().map(|value| value.abs());
            let peak = sizes.filter(|size| size.is_finite()).fold(0.0, f32::max);
            let fits = peak <= LARGEST && (peak == 0.0 || peak >= SMALLEST);
            let is_weight = tensor.rank() >= 2 && tensor.len() > 1;
            let float = self.float(
                name,
                if !fits {
                    Kind::Unfit
                } else if is_weight {
                    Kind::Weight
                } else {
                    Kind::Fitting
                },
            );
            // Older exporters list every weight as an input.
            graph.input.retain(|input| input.name() != name);
            if fits {
                graph.initializer.push(TensorProto::from_tensor(&float.twin, &tensor.cast(DType::F16)?)?);
            }
            if fits && tensor.len() >= SMALL {
                graph.node.push(cast(&float.twin, name, DType::F32)?);
            } else {
                graph.initializer.push(stored.clone());
            }
            floats.insert(name.into(), float);
        }
        Ok(())
    }

    /// The inputs that a node takes as `f16`, and the kind of its results.
    fn plan(&self, node: &NodeProto, scope: Scope, floats: &HashMap<String, Float>) -> (Vec<usize>, Kind) {
        let has = |kind: Kind| node.input.iter().any(|name| floats.get(name).is_some_and(|float| float.kind == kind));
        let multiplies = is_in("Conv ConvTranspose GRU Gemm LSTM MatMul RNN", node)
            && has(Kind::Weight)
            && has_many_terms(node, scope);
        let is_square = standard_op(node) == "Mul" && walk::input(node, 0) == walk::input(node, 1);
        let narrows = standard_op(node) == "Cast"
            && matches!(dtype_in(scope, walk::input(node, 0)), Some(DType::Bool | DType::U8 | DType::I8));
        let is_wide =
            (is_in(WIDENING, node) && !narrows) || is_square || has(Kind::Unfit) || (has(Kind::Wide) && !multiplies);
        if is_wide {
            // Only a quotient of activations is taken for a norm's. One of sizes or positions needs its digits.
            let is_bounded = is_in(BOUNDING, node) && (standard_op(node) != "Div" || has(Kind::Half));
            return (Vec::new(), if is_bounded { Kind::Fitting } else { Kind::Wide });
        }
        let is_wanted =
            (has(Kind::Half) || has(Kind::Weight)) && !is_in(KEPT, node) && !self.excluded.contains(&node.name());
        match self.halved_inputs(node, scope, floats).filter(|inputs| is_wanted && !inputs.is_empty()) {
            Some(inputs) => (inputs, Kind::Half),
            None => (Vec::new(), Kind::Fitting),
        }
    }

    /// The inputs that become `f16`, if the schema then makes each result that was `f32` so too.
    fn halved_inputs(&self, node: &NodeProto, scope: Scope, floats: &HashMap<String, Float>) -> Option<Vec<usize>> {
        let schema = schema::find(node, self.opset).filter(|_| walk::subgraphs(node).next().is_none())?;
        let (half, mut inputs, mut variables) =
            (ValueType::Tensor { dtype: Some(DType::F16), shape: None }, Vec::new(), Vec::new());
        for (index, name) in node.input.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let parameter = schema.inputs.get(index)?;
            if dtype_in(scope, name)? == DType::F32 && parameter.admits(&half) && parameter.name != "roi" {
                floats.get(name)?;
                inputs.push(index);
                variables.push(parameter.variable);
            }
        }
        for (index, name) in node.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            if dtype_in(scope, name)? == DType::F32 && !variables.contains(&schema.outputs.get(index)?.variable) {
                return None;
            }
        }
        Some(inputs)
    }
}

/// Whether a product sums more than one term. With one, as of positions and frequencies, it is no layer.
fn has_many_terms(node: &NodeProto, scope: Scope) -> bool {
    let depth = scope.get(walk::input(node, 0)).and_then(|fact| types::shape(&fact.ty)?.last());
    standard_op(node) != "MatMul" || depth != Some(&crate::Size::Fixed(1))
}
