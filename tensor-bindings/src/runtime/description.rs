//! What a session says about its model.

use tensor_core::{DType, Type};
use tensor_onnx::internal::name_of;
use tensor_onnx::{Model, ModelFile, Size, ValueInfo, ValueType};

/// A model's inputs, outputs and notes.
pub struct Description {
    /// The inputs that a run must give.
    pub inputs: Vec<ValueInfo>,
    /// The inputs that have an initialiser.
    pub overridable: Vec<ValueInfo>,
    /// The outputs.
    pub outputs: Vec<ValueInfo>,
    /// The notes.
    pub metadata: Metadata,
}

/// ONNX Runtime's `ModelMetadata`.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Metadata {
    pub producer_name: String,
    pub graph_name: String,
    pub domain: String,
    pub description: String,
    pub graph_description: String,
    pub version: i64,
    pub custom: Vec<(String, String)>,
}

impl Description {
    pub(super) fn new(file: &ModelFile, model: &Model) -> Self {
        let proto = file.outline();
        let graph = proto.graph.as_ref();
        let metadata = Metadata {
            producer_name: proto.producer_name().into(),
            graph_name: graph.map_or("", |graph| graph.name()).into(),
            domain: proto.domain().into(),
            description: proto.doc_string().into(),
            graph_description: graph.map_or("", |graph| graph.doc_string()).into(),
            // This is how ONNX Runtime says that there is none.
            version: proto.model_version.unwrap_or(i64::MAX),
            custom: proto.metadata_props.iter().map(|entry| (entry.key().into(), entry.value().into())).collect(),
        };
        // Before version 4, every initialiser had to be listed as an input.
        let overridable = if proto.ir_version() < 4 { Vec::new() } else { model.overridable_inputs().to_vec() };
        Self { inputs: model.inputs().to_vec(), overridable, outputs: outputs(model), metadata }
    }
}

/// The outputs as declared or, where the type or the rank is left open, as the graph gives them.
fn outputs(model: &Model) -> Vec<ValueInfo> {
    let mut outputs = model.outputs().to_vec();
    let is_open = |output: &&mut ValueInfo| {
        matches!(
            output.ty,
            ValueType::Unknown | ValueType::Tensor { dtype: None, .. } | ValueType::Tensor { shape: None, .. }
        )
    };
    let open = Vec::from_iter(outputs.iter_mut().filter(is_open));
    let names = Vec::from_iter(open.iter().map(|output| output.name.as_str()));
    let Some(Ok(graph)) = (!names.is_empty()).then(|| model.graph(&[], &names)) else { return outputs };
    let declared = model.inputs().iter().flat_map(|input| input.shape().unwrap_or_default());
    for (output, value) in open.into_iter().zip(graph.outputs()) {
        let Type::Tensor(ty) = value.ty() else { continue };
        let sizes = ty.shape.iter().map(|size| match size.known() {
            Some(size) => Size::Fixed(size as usize),
            None => {
                let named = Size::Named(size.to_string());
                if declared.clone().any(|known| *known == named) { named } else { Size::Unknown }
            }
        });
        output.ty = ValueType::tensor(ty.dtype, sizes);
    }
    outputs
}

/// A type as ONNX Runtime spells it, such as `seq(map(int64,tensor(float)))`.
pub fn type_name(ty: &ValueType) -> String {
    let element = |dtype: &Option<DType>| dtype.map_or("undefined".into(), name_of);
    match ty {
        ValueType::Tensor { dtype, .. } => format!("tensor({})", element(dtype)),
        ValueType::Sequence(item) => format!("seq({})", type_name(item)),
        ValueType::Optional(inner) => format!("optional({})", type_name(inner)),
        ValueType::Map(key, value) => format!("map({},{})", element(key), type_name(value)),
        _ => "tensor(undefined)".into(),
    }
}
