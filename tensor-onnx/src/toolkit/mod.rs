//! Inspects, repairs and converts ONNX models. Only a [`Calibration`] needs a backend.
//!
//! ```
//! use tensor_onnx::{ModelFile, toolkit};
//!
//! let mut file = ModelFile::from(toolkit::parse(
//!     r#"<ir_version: 7, opset_import: ["" : 11]>
//!     total (float[n, 3] x) => (float[n] y) { y = ReduceSum <axes = [1], keepdims = 0> (x) }"#,
//! )?);
//! assert!(toolkit::check(&file).is_empty());
//! toolkit::convert(&mut file, 18)?;
//! assert_eq!(file.proto().graph.as_ref().unwrap().node[1].input.len(), 2);
//! # Ok::<(), tensor_core::Error>(())
//! ```
//!
//! A function that edits a model leaves it as it was if it fails. To make one from nothing, start from
//! [`GraphProto::new`](crate::proto::GraphProto::new).

mod build;
mod check;
mod compose;
mod convert;
mod cost;
mod fault;
mod forced;
mod halve;
mod infer;
mod inline;
mod lora;
mod names;
mod quantize;
mod schema;
mod shapes;
mod simplify;
mod text;
mod walk;

pub use check::check;
pub use compose::{add_prefix, extract, merge};
pub use convert::convert;
pub use cost::{Cost, cost};
pub use fault::Fault;
#[doc(hidden)]
pub use forced::forced_sizes;
pub use halve::convert_to_f16;
pub use inline::inline_functions;
pub use lora::{Lora, LoraOptions};
#[doc(hidden)]
pub use quantize::quantize_noting;
pub use quantize::{Calibration, QuantizeOptions, quantize};
pub use shapes::{fix_sizes, infer_shapes};
pub use simplify::simplify;
#[doc(hidden)]
pub use simplify::simplify_noting;
pub use text::{parse, print};
