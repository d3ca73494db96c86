//! The operators: a file for each family, with a table and a function for each operator.

mod activation;
mod arithmetic;
mod cast;
mod constant;
mod contrib;
mod control;
mod conv;
mod cumulative;
mod determinant;
mod gather;
mod gradient;
mod layout;
mod left_out;
mod llm;
mod lookup;
mod matmul;
#[cfg(feature = "ml")]
mod ml;
mod named_activation;
mod norm;
mod optional;
mod pool;
mod quant;
mod random;
mod recurrent;
mod reduce;
mod retired;
mod scan;
mod scatter;
mod sequence;
#[cfg(feature = "signal")]
mod signal;
mod slice;
mod table;
#[cfg(feature = "text")]
mod text;
mod training;
mod vision;

pub(crate) use left_out::why_left_out;
pub(crate) use llm::grouped_query::grouped_query_attention;
pub use random::set_default_seed;
use table::{Entry, multi, op};
pub(crate) use table::{Lowering, find, implied_opset};
pub use table::{Operator, operators};

#[cfg(feature = "ml")]
const ML: &str = "ai.onnx.ml";
const MICROSOFT: &str = "com.microsoft";

/// A table that only the feature `rare` brings in.
const fn rare(table: &'static [Entry]) -> &'static [Entry] {
    if cfg!(feature = "rare") { table } else { &[] }
}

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
    ("", llm::linear::OPERATORS),
    ("", llm::rotary::OPERATORS),
    ("", llm::state::OPERATORS),
    #[cfg(feature = "gguf")]
    ("", quant::gguf::OPERATORS),
    ("", quant::linear::OPERATORS),
    ("", quant::packing::OPERATORS),
    ("", quant::products::OPERATORS),
    ("", random::OPERATORS),
    ("ai.onnx.preview.training", gradient::TRAINING),
    ("ai.onnx.preview", llm::attention::PREVIEW),
    ("", retired::OPERATORS),
    (MICROSOFT, rare(contrib::arrays::CONTRIB)),
    (MICROSOFT, rare(contrib::channels_last::CONTRIB)),
    (MICROSOFT, rare(contrib::gates::CONTRIB)),
    (MICROSOFT, rare(contrib::hashing::CONTRIB)),
    (MICROSOFT, contrib::layers::CONTRIB),
    (MICROSOFT, rare(contrib::positions::CONTRIB)),
    (MICROSOFT, rare(contrib::sequences::CONTRIB)),
    (MICROSOFT, rare(conv::CONTRIB)),
    (MICROSOFT, rare(determinant::CONTRIB)),
    (MICROSOFT, rare(llm::block_sparse::CONTRIB)),
    (MICROSOFT, rare(llm::linear::CONTRIB)),
    (MICROSOFT, rare(llm::mixture::CONTRIB)),
    (MICROSOFT, rare(llm::state::CONTRIB)),
    (MICROSOFT, recurrent::CONTRIB),
    #[cfg(feature = "text")]
    (MICROSOFT, text::tokens::CONTRIB),
    (MICROSOFT, rare(vision::sampling::CONTRIB)),
    (MICROSOFT, contrib::norm::CONTRIB),
    (MICROSOFT, llm::grouped_query::CONTRIB),
    (MICROSOFT, llm::multi_head::CONTRIB),
    (MICROSOFT, llm::rotary::CONTRIB),
    (MICROSOFT, quant::blocked::CONTRIB),
    (MICROSOFT, quant::fused::CONTRIB),
    (MICROSOFT, quant::linear::CONTRIB),
    (MICROSOFT, quant::products::CONTRIB),
    ("", determinant::OPERATORS),
    ("", lookup::OPERATORS),
    ("", recurrent::OPERATORS),
    #[cfg(feature = "signal")]
    ("", signal::fourier::OPERATORS),
    #[cfg(feature = "signal")]
    ("", signal::windows::OPERATORS),
    #[cfg(feature = "text")]
    ("", text::ngrams::OPERATORS),
    #[cfg(feature = "text")]
    ("", text::strings::OPERATORS),
    ("", training::loss::OPERATORS),
    ("", vision::boxes::OPERATORS),
    ("", vision::placement::OPERATORS),
    ("", vision::regions::OPERATORS),
    ("", vision::resize::OPERATORS),
    ("", vision::sampling::OPERATORS),
    #[cfg(feature = "image")]
    ("", vision::decode::OPERATORS),
    #[cfg(feature = "ml")]
    (ML, ml::features::ML),
    #[cfg(feature = "ml")]
    (ML, ml::linear::ML),
    #[cfg(feature = "ml")]
    (ML, ml::maps::ML),
    #[cfg(feature = "ml")]
    (ML, ml::svm::ML),
    #[cfg(feature = "ml")]
    (ML, ml::trees::ML),
    ("ai.onnx.preview.training", training::optimisers::TRAINING),
];
