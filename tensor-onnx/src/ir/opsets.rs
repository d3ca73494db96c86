//! Which version of its domain a node means.

use std::collections::HashMap;

use crate::proto::{ModelProto, OperatorSetIdProto};

/// The version of each domain.
pub(crate) type Opsets<'a> = HashMap<&'a str, i64>;

/// The default domain has two names.
pub(crate) fn canonical(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

/// What a list imports. Of several versions of one domain the highest binds, as the specification says.
pub(crate) fn opsets(imports: &[OperatorSetIdProto]) -> Opsets<'_> {
    let mut opsets = Opsets::new();
    for import in imports {
        let version = opsets.entry(canonical(import.domain())).or_insert(import.version());
        *version = import.version().max(*version);
    }
    opsets
}

/// What a model imports. Before IR version 3 a model named no opset, and meant the first.
pub(crate) fn imported_opsets(model: &ModelProto) -> Opsets<'_> {
    let mut opsets = opsets(&model.opset_import);
    if model.ir_version() < 3 {
        opsets.entry("").or_insert(1);
    }
    opsets
}
