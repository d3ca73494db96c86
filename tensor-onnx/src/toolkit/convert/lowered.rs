//! An operator that an opset lacks, written out as the ops that a run would lower it to. That serves as its function body.

use std::collections::{BTreeMap, HashMap};

use tensor_core::Device;

use super::{Step, converted};
use crate::error::bail;
use crate::proto::{GraphProto, ModelProto, NodeProto};
use crate::toolkit::infer::Scope;
use crate::toolkit::names::rename;
use crate::toolkit::walk;
use crate::{Model, Options, Result, ValueType, export};

/// Nodes of the opset that `step` goes to, which give the outputs of `node` from its inputs.
pub(super) fn body(node: &NodeProto, scope: Scope, step: &mut Step) -> Result<Vec<NodeProto>> {
    let (mut alone, mut inputs) = (GraphProto::new("body").with_node(node.clone()), Vec::new());
    for name in walk::reads(node) {
        let Some(fact) = scope.get(name) else { bail!(Unsupported, "the type of {name:?} is unknown") };
        let is_small = matches!(&fact.ty, ValueType::Tensor { shape: Some(shape), .. } if shape.len() < 2);
        if inputs.contains(&name) || walk::stored_names(&alone).any(|stored| stored == name) {
            continue;
        }
        // Axes and sizes must be known to the lowering. Weights need not be, and so are not copied.
        if is_small && fact.expr.is_constant() && !fact.expr.ty().as_tensor()?.dtype.is_float() {
            alone = alone.with_initializer(name, &fact.expr.value()?)?;
        } else {
            alone = alone.with_input(name, &fact.ty);
            inputs.push(name);
        }
    }
    let outputs = Vec::from_iter(node.output.iter().map(String::as_str).filter(|name| !name.is_empty()));
    let alone = outputs.iter().fold(alone, |graph, name| graph.with_output(name, &ValueType::Unknown));
    let options = Options::default().precompile(false);
    let model = Model::new(&ModelProto::new(alone, step.from).into(), &Device::host(), &options)?;
    let exported = export(&model.graph(&[], &outputs)?, &inputs, &outputs, &BTreeMap::new())?;
    let mut graph = converted(exported, step.to, false)?.read_whole()?.graph.unwrap_or_default();

    let own = walk::defined_names(&graph).filter(|name| !inputs.contains(name) && !outputs.contains(name));
    let stem = outputs.first().unwrap_or(&"");
    let own: HashMap<String, String> =
        own.map(|name| (name.into(), step.names.fresh(&format!("{stem}_{name}")))).collect();
    rename(&mut graph, &mut |name| own.get(name).cloned());
    let constant = |tensor: crate::proto::TensorProto| {
        NodeProto::new("Constant", [], [tensor.name()]).with_attribute("value", tensor)
    };
    let unnamed = graph.node.into_iter().map(|node| NodeProto { name: None, ..node });
    Ok(graph.initializer.into_iter().map(constant).chain(unnamed).collect())
}
