//! Calls of the operations in `tensor-bindings`. Each family goes through one function, which keeps the glue small.

use js_sys::{Array, Uint8Array};
use tensor_autograd::manual_seed;
use tensor_bindings::library::{self, Argument, Arguments};
use tensor_core::{Result, Scalar};
use wasm_bindgen::convert::TryFromJsValue;
use wasm_bindgen::prelude::*;

use crate::handles::{Dense, Sparse, handle};
use crate::{Thrown, backend};

/// JavaScript's `Number.MAX_SAFE_INTEGER`.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// It takes over the handles in `value`, so JavaScript passes copies.
fn argument(value: JsValue) -> Argument {
    if let Some(x) = value.as_f64() {
        // JavaScript has one kind of number, so a whole one is an integer. Only a float has a negative zero.
        let is_whole = x.fract() == 0.0 && x.abs() <= MAX_SAFE_INTEGER && x.to_bits() != (-0f64).to_bits();
        Argument::Number(if is_whole { Scalar::Int(x as i64) } else { Scalar::Float(x) })
    } else if value.is_undefined() || value.is_null() {
        Argument::Absent
    } else if let Some(flag) = value.as_bool() {
        Argument::Number(Scalar::Bool(flag))
    } else if let Some(text) = value.as_string() {
        Argument::Text(text)
    } else if value.is_bigint() {
        let unsigned = |value| u64::try_from(value).map_or(Argument::Other, |number| Argument::Number(number.into()));
        i64::try_from(value).map_or_else(unsigned, |number| Argument::Number(number.into()))
    } else if let Some(list) = value.dyn_ref::<Array>() {
        Argument::List(list.iter().map(argument).collect())
    } else if let Some(bytes) = value.dyn_ref::<Uint8Array>() {
        Argument::Bytes(bytes.to_vec())
    } else {
        let sparse = |value| Sparse::try_from_js_value(value).map_or(Argument::Other, |held| Argument::Sparse(held.0));
        Dense::try_from_js_value(value).map_or_else(sparse, |dense| Argument::Dense(dense.var()))
    }
}

fn result(value: Argument) -> JsValue {
    match value {
        Argument::Dense(var) => handle(var),
        Argument::Sparse(sparse) => Sparse(sparse).into(),
        Argument::List(items) => Array::from_iter(items.into_iter().map(result)).into(),
        _ => JsValue::UNDEFINED,
    }
}

/// Runs `body` on the arguments of the operation `name`.
pub fn call<R>(name: &str, values: Vec<JsValue>, body: impl FnOnce(&mut Arguments) -> Result<R>) -> Thrown<R> {
    Ok(Arguments::with(name, values.into_iter().map(argument).collect(), body)?)
}

/// Applies an operation to the tensor, or the list of them, that is the first argument.
#[wasm_bindgen]
pub fn dense(name: &str, values: Vec<JsValue>) -> Thrown<JsValue> {
    call(name, values, |args| library::dense(name, args).map(result))
}

/// Makes a sparse tensor, or applies an operation to the one that is the first argument.
#[wasm_bindgen]
pub fn sparse(name: &str, values: Vec<JsValue>) -> Thrown<JsValue> {
    call(name, values, |args| library::sparse(name, args).map(result))
}

/// Makes a tensor. The arguments start with its backend and its element type.
#[wasm_bindgen]
pub fn create(name: &str, values: Vec<JsValue>) -> Thrown<JsValue> {
    call(name, values, |args| {
        library::create(name, &backend::device(&args.take::<String>("the backend")?)?, args).map(handle)
    })
}

/// A loss, of a prediction and a target.
#[wasm_bindgen]
pub fn loss(name: &str, values: Vec<JsValue>) -> Thrown<JsValue> {
    call(name, values, |args| library::loss(name, args).map(handle))
}

/// Restarts the stream of random numbers.
#[wasm_bindgen]
pub fn seed(values: Vec<JsValue>) -> Thrown<()> {
    call("seed", values, |args| args.take::<i64>("the seed").map(|seed| manual_seed(seed as u64)))
}
