//! Every operation against its dense equivalent on each device, and its gradients against finite differences.

mod arithmetic;
#[cfg(all(feature = "matrix-market", feature = "npz", feature = "onnx"))]
mod files;
mod gpu;
mod harness;
mod large;
mod layout;

/// The text of the error that a call must give.
fn refusal<T>(result: tensor_core::Result<T>) -> String {
    result.err().expect("the call should fail").to_string()
}
