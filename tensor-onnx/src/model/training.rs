//! Handing a model over to be trained.

use std::collections::HashMap;

use tensor_core::internal::{TrainableParts, Weight};
use tensor_core::{Dim, Expr, TrainableGraph};
use wildmatch::WildMatch;

use super::Model;
use crate::Result;
use crate::error::ensure;
use crate::ir::NodeDef;

/// A frozen initialiser up to this many elements stays a constant, since a node may need it as sizes or scales.
const SMALL: i64 = 64;

/// Whether a float input of a node is a setting or a statistic rather than something learnt.
fn is_setting(node: &NodeDef, input: usize) -> bool {
    match node.op_type.as_str() {
        "BatchNormalization" => input >= 3,
        "Resize" | "Upsample" | "QuantizeLinear" | "DequantizeLinear" | "Clip" | "Pad" | "Dropout" => input >= 1,
        _ => false,
    }
}

/// The name of the next value of a node's input, if that is a running statistic which the node updates.
fn next_value(node: &NodeDef, input: usize) -> Option<&str> {
    let is_statistic = node.op_type == "BatchNormalization" && matches!(input, 3 | 4);
    is_statistic.then(|| node.outputs.get(input - 2))?.map(String::as_str).filter(|name| !name.is_empty())
}

impl Model {
    /// The model as a graph to train, which `tensor_autograd::nn::GraphModule` runs.
    ///
    /// A float initialiser is trained if one of `patterns` matches its name or that of a node that reads it, with `*`
    /// standing for any text; the others are frozen. Scalars, running statistics and settings such as Resize's scales
    /// are trained only if named exactly. It is an error if a pattern matches nothing.
    ///
    /// The graph takes [`Model::inputs`], and gives `outputs`, which may be any values of the main graph.
    pub fn trainable(&self, patterns: &[&str], outputs: &[&str]) -> Result<TrainableGraph> {
        let nodes = self.graph.needed(outputs).0;
        let mut readers: HashMap<&str, Vec<(&NodeDef, usize)>> = HashMap::new();
        for node in &nodes {
            for (input, name) in node.inputs.iter().chain(&node.captures).enumerate() {
                readers.entry(name).or_default().push((node, input));
            }
        }
        let mut matchers: Vec<(&str, WildMatch, bool)> =
            patterns.iter().map(|&text| (text, WildMatch::new(text), false)).collect();
        let (mut weights, mut with_statistics) = (Vec::new(), outputs.to_vec());
        for (name, constant) in self.initializers().iter().filter(|(_, constant)| constant.ty().dtype.is_float()) {
            let Some(readers) = readers.get(name.as_str()) else { continue };
            let is_learnt =
                !constant.ty().shape.is_empty() && !readers.iter().any(|&(node, input)| is_setting(node, input));
            let mut is_trained = false;
            for (text, matcher, is_used) in &mut matchers {
                let is_match = matcher.matches(name) || readers.iter().any(|(node, _)| matcher.matches(&node.name));
                if text == name || (is_learnt && is_match) {
                    (is_trained, *is_used) = (true, true);
                }
            }
            let next = readers.iter().find_map(|&(node, input)| next_value(node, input)).filter(|_| !is_trained);
            with_statistics.extend(next);
            let is_statistic = next.is_some();
            if is_trained || is_statistic || Dim::product(&constant.ty().shape).get()? > SMALL {
                weights.push(Weight { name: name.clone(), value: constant.load()?, is_trained, is_statistic });
            }
        }
        let idle: Vec<&str> = matchers.iter().filter(|(.., is_used)| !is_used).map(|(text, ..)| *text).collect();
        ensure!(idle.is_empty(), Argument, "no weight that the outputs depend on matches {idle:?}");
        self.with_weights(weights, &with_statistics, outputs)
    }

    /// The model with these initialisers alone as its weights. In training it gives the values named `in_training`.
    pub(crate) fn with_weights(
        &self,
        weights: Vec<Weight>,
        in_training: &[&str],
        outputs: &[&str],
    ) -> Result<TrainableGraph> {
        let names: Vec<&str> = weights.iter().map(|weight| weight.name.as_str()).collect();
        let inputs = self.inputs_with(&names)?;
        let graph = self.limits.enforce(|| self.lower(inputs.clone(), in_training, false))?;
        let evaluation = self.limits.enforce(|| self.lower(inputs, outputs, true))?;
        let is_same = graph.outputs().iter().map(Expr::id).eq(evaluation.outputs().iter().map(Expr::id));
        Ok(TrainableParts { graph, evaluation: (!is_same).then_some(evaluation), weights }.into())
    }
}
