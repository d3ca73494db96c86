//! What running the ONNX conformance suite through the JavaScript API needs besides that API.

use js_sys::Array;
use tensor_core::Value;
use tensor_onnx::cases::Tolerance;
use tensor_onnx::proto::{MapProto, Message, OptionalProto, SequenceProto, TensorProto};
use wasm_bindgen::prelude::*;

use crate::Thrown;
use crate::model::{from_js, to_js};

/// `[name, value]` from a message that holds a value of the declared type `ty`.
#[wasm_bindgen(js_name = decodeValue)]
pub fn decode_value(bytes: &[u8], ty: &str) -> Thrown<Array> {
    let (name, value): (JsValue, Value) = match ty.split('<').next() {
        Some("sequence") => SequenceProto::decode(bytes).map(|m| (m.name().into(), m.to_value())),
        Some("map") => MapProto::decode(bytes).map(|m| (m.name().into(), m.to_value())),
        Some("optional") => OptionalProto::decode(bytes).map(|m| (m.name().into(), m.to_value())),
        _ => TensorProto::decode(bytes).map(|m| (m.name().into(), m.to_tensor().map(Value::from))),
    }
    .map_err(JsError::from)
    .and_then(|(name, value)| Ok((name, value?)))?;
    Ok(Array::of2(&name, &to_js(value)?))
}

/// Throws the first difference. With `norm`, that is the limit on the relative error of a whole tensor.
#[wasm_bindgen(js_name = compareValues)]
pub async fn compare_values(got: JsValue, expected: JsValue, rtol: f64, atol: f64, norm: Option<f64>) -> Thrown<()> {
    let tolerance = norm.map_or(Tolerance::Elementwise { rtol, atol }, Tolerance::Norm);
    Ok(tolerance.compare(&from_js(got)?.to_host().await?, &from_js(expected)?)?)
}
