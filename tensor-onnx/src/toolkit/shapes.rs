//! Writing inferred types and shapes into a model, and fixing its named sizes.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::fault::{Fault, refuse};
use super::infer::types::{map_shape, merge};
use super::infer::{Kind, Scope, Trust, analyse};
use super::walk::{main_graph, main_graph_mut, subgraphs_mut};
use crate::error::ensure;
use crate::proto::type_proto::Value as TypeKind;
use crate::proto::{GraphProto, TypeProto, ValueInfoProto};
use crate::{Error, ModelFile, Result, Size, ValueInfo, ValueType};

/// Declares the type and shape of every value that a node gives, in subgraphs too.
///
/// A size is a number, a formula in the inputs' named sizes, or `unk__N` if it depends on data. Declarations that
/// conflict with what is computed are replaced, and returned. Nodes that cannot run make an error.
///
/// ```
/// use tensor_onnx::{ModelFile, ValueInfo, toolkit};
///
/// let text = r#"<ir_version: 8, opset_import: ["" : 18]> g (float[n, 3] x) => (y) { y = Concat <axis = 0> (x, x) }"#;
/// let mut file = ModelFile::from(toolkit::parse(text)?);
/// toolkit::infer_shapes(&mut file)?;
/// let output = ValueInfo::from(&file.proto().graph.as_ref().unwrap().output[0]);
/// assert_eq!(output.to_string(), "y: f32[2*n, 3]");
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub fn infer_shapes(file: &mut ModelFile) -> Result<Vec<Fault>> {
    main_graph(file)?;
    let analysis = analyse(file, Trust::Everything);
    let of_kind =
        |wanted| analysis.faults.iter().filter(move |(kind, _)| *kind == wanted).map(|(_, fault)| fault.clone());
    refuse(&of_kind(Kind::Failing).collect::<Vec<_>>(), Error::Shape)?;
    annotate(main_graph_mut(file), Scope::new(&analysis.facts), true);
    Ok(of_kind(Kind::Misdeclared).collect())
}

/// Updates a graph's declarations from its facts. With `adds`, values that have none get one.
pub(super) fn annotate(graph: &mut GraphProto, scope: Scope, adds: bool) {
    let declared: HashSet<&str> = graph.output.iter().chain(&graph.value_info).map(|value| value.name()).collect();
    let is_new = |name: &&String| {
        adds && !declared.contains(name.as_str()) && scope.get(name).is_some_and(|fact| fact.ty != ValueType::Unknown)
    };
    let new = graph.node.iter().flat_map(|node| &node.output).filter(is_new);
    let new: Vec<_> = new.map(|name| ValueInfoProto::new(name, &ValueType::Unknown)).collect();
    graph.value_info.extend(new);
    graph.output.iter_mut().chain(&mut graph.value_info).for_each(|value| update(value, scope));
    for (index, node) in graph.node.iter_mut().enumerate() {
        for (position, inner) in subgraphs_mut(node).enumerate() {
            let scope = scope.enter(index, position);
            inner.input.iter_mut().for_each(|value| update(value, scope));
            annotate(inner, scope, adds);
        }
    }
}

fn update(value: &mut ValueInfoProto, scope: Scope) {
    if let Some(fact) = scope.get(value.name()) {
        let declared = ValueInfo::from(&*value).ty;
        redeclare(value, &merge(&declared, &fact.ty).unwrap_or_else(|| fact.ty.clone()));
    }
}

/// Changes a declared type, and keeps its denotations.
fn redeclare(value: &mut ValueInfoProto, ty: &ValueType) {
    if ValueInfo::from(&*value).ty == *ty {
        return;
    }
    let (old, mut new) = (value.r#type.take().unwrap_or_default(), TypeProto::from(ty));
    if let (Some(TypeKind::TensorType(old)), Some(TypeKind::TensorType(new))) = (old.value, &mut new.value) {
        let pairs = old
            .shape
            .into_iter()
            .flat_map(|shape| shape.dim)
            .zip(new.shape.iter_mut().flat_map(|shape| &mut shape.dim));
        pairs.for_each(|(old, new)| new.denotation = old.denotation);
    }
    value.r#type = Some(TypeProto { denotation: old.denotation, ..new });
}

/// Replaces named sizes by numbers wherever the model declares them. Each name must be one of an input's.
pub fn fix_sizes(file: &mut ModelFile, sizes: &[(&str, usize)]) -> Result<()> {
    let mut names = BTreeSet::new();
    for input in &main_graph(file)?.input {
        map_shape(&ValueInfo::from(input).ty, &mut |shape| {
            names.extend(shape.iter().filter(|size| matches!(size, Size::Named(_))).map(Size::to_string));
            None
        });
    }
    for &(name, size) in sizes {
        ensure!(names.contains(name), Argument, "no input has a size named {name:?}; the names are {names:?}");
        ensure!(i64::try_from(size).is_ok(), Argument, "{size} is too large for the size {name:?}");
    }
    substitute(main_graph_mut(file), &sizes.iter().copied().collect());
    Ok(())
}

fn substitute(graph: &mut GraphProto, sizes: &HashMap<&str, usize>) {
    let size = |size: &Size| match size {
        Size::Named(name) => sizes.get(name.as_str()).map_or_else(|| size.clone(), |&fixed| fixed.into()),
        _ => size.clone(),
    };
    for value in graph.input.iter_mut().chain(&mut graph.output).chain(&mut graph.value_info) {
        let ty = map_shape(&ValueInfo::from(&*value).ty, &mut |shape| Some(shape.iter().map(size).collect()));
        redeclare(value, &ty);
    }
    graph.node.iter_mut().flat_map(subgraphs_mut).for_each(|inner| substitute(inner, sizes));
}
