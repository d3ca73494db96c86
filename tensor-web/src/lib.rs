//! The WebAssembly half of the `tensor-web` npm package. The TypeScript in `js/` is its only caller, and gives it
//! types, defaults and documentation. So an operation is a name and a list of arguments, which keeps the binary small.

mod backend;
#[cfg(feature = "cases")]
mod cases;
mod handles;
mod model;
mod operations;
mod training;

use wasm_bindgen::prelude::*;

/// What a call from JavaScript gives. An error is thrown there as an `Error`, with its whole message.
type Thrown<T> = Result<T, JsError>;

/// Has a panic, which would be a bare trap, throw its message.
#[wasm_bindgen(start)]
fn start() {
    std::panic::set_hook(Box::new(|panic| wasm_bindgen::throw_str(&format!("a fault in tensor-web: {panic}"))));
}
