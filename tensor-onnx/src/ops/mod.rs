//! The operators: a file for each family, with a table and a function for each operator.

mod activation;
mod arithmetic;
mod cast;
mod constant;
mod contrib;
mod control;
mod conv;
mod cumulative;
mod gather;
mod gradient;
mod layout;
mod llm;
mod matmul;
mod named_activation;
mod norm;
mod optional;
mod pool;
mod quant;
mod random;
mod reduce;
mod scan;
mod scatter;
mod sequence;
mod slice;
mod table;

use table::{Entry, multi, op};
pub(crate) use table::{Lowering, find};
pub use table::{Operator, operators};

const MICROSOFT: &str = "com.microsoft";

/// Each family's domain and table.
const FAMILIES: &[(&str, &[Entry])] = &[
    ("", activation::OPERATORS),
    ("", arithmetic::OPERATORS),
    ("", cast::OPERATORS),
    ("", constant::OPERATORS),
    ("", control::OPERATORS),
    ("", conv::OPERATORS),
    ("", cumulative::OPERATORS),
    ("", gather::OPERATORS),
    ("", layout::OPERATORS),
    ("", matmul::OPERATORS),
    ("", norm::OPERATORS),
    ("", optional::OPERATORS),
    ("", pool::OPERATORS),
    ("", reduce::OPERATORS),
    ("", scan::OPERATORS),
    ("", scatter::OPERATORS),
    ("", sequence::OPERATORS),
    ("", slice::OPERATORS),
    ("", contrib::norm::OPERATORS),
    ("", llm::attention::OPERATORS),
    ("", llm::experts::OPERATORS),
    ("", llm::rotary::OPERATORS),
    ("", llm::state::OPERATORS),
    ("", quant::gguf::OPERATORS),
    ("", quant::linear::OPERATORS),
    ("", quant::packing::OPERATORS),
    ("", quant::products::OPERATORS),
    ("", random::OPERATORS),
    ("ai.onnx.preview.training", gradient::TRAINING),
    ("ai.onnx.preview", llm::attention::PREVIEW),
    (MICROSOFT, contrib::layers::CONTRIB),
    (MICROSOFT, contrib::norm::CONTRIB),
    (MICROSOFT, llm::grouped_query::CONTRIB),
    (MICROSOFT, llm::multi_head::CONTRIB),
    (MICROSOFT, llm::rotary::CONTRIB),
    (MICROSOFT, quant::blocked::CONTRIB),
    (MICROSOFT, quant::fused::CONTRIB),
    (MICROSOFT, quant::linear::CONTRIB),
    (MICROSOFT, quant::products::CONTRIB),
];
