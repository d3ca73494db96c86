//! ONNX models, and the values that go in and out of them.

use std::rc::Rc;

use js_sys::{Array, Map, Promise};
use tensor_core::{Error, MapKey, Result, Value};
use tensor_onnx::{Model, ModelFile, Options, Size, ValueInfo};
use wasm_bindgen::convert::TryFromJsValue;
use wasm_bindgen::prelude::*;

use crate::handles::{Dense, handle, promise};
use crate::{Thrown, backend};

/// A model that is parsed, and may still lack its external data.
#[wasm_bindgen]
pub struct Parsed(ModelFile);

/// A compiled model.
#[wasm_bindgen]
pub struct Compiled(Rc<Model>);

#[wasm_bindgen]
impl Parsed {
    /// Parses a file.
    #[wasm_bindgen(constructor)]
    pub fn new(bytes: Vec<u8>) -> Thrown<Self> {
        Ok(Self(ModelFile::from_bytes(bytes)?))
    }

    /// The files that the model names.
    #[wasm_bindgen(js_name = externalFiles)]
    pub fn external_files(&self) -> Vec<String> {
        self.0.external_files()
    }

    /// Hands one of those over.
    pub fn supply(&mut self, location: &str, bytes: Vec<u8>) {
        self.0 = self.0.clone().with_external_data(location, bytes);
    }

    /// Compiles the model for a backend.
    pub fn compile(&self, backend: &str) -> Thrown<Compiled> {
        Ok(Compiled(Rc::new(Model::new(&self.0, &backend::device(backend)?, &Options::default())?)))
    }
}

#[wasm_bindgen]
impl Compiled {
    /// `[name, type, dtype, shape]` for each input that a run must give.
    pub fn inputs(&self) -> Vec<Array> {
        self.0.inputs().iter().map(describe).collect()
    }

    /// The same for each output.
    pub fn outputs(&self) -> Vec<Array> {
        self.0.outputs().iter().map(describe).collect()
    }

    /// `[key, value]` for each of the model's notes.
    pub fn metadata(&self) -> Vec<Array> {
        self.0.metadata().iter().map(|(key, value)| Array::of2(&key.into(), &value.into())).collect()
    }

    /// The list of outputs. The run starts only after this returns, so inputs that are disposed of at once are its own.
    pub fn run(&self, names: Vec<String>, values: Vec<JsValue>) -> Thrown<Promise> {
        let named = |(name, value): (String, JsValue)| match from_js(value) {
            Ok(value) => Ok((name, value)),
            Err(error) => Err(error.at(format!("input {name:?}"))),
        };
        let (inputs, model) = (names.into_iter().zip(values).map(named).collect::<Result<Vec<_>>>()?, self.0.clone());
        Ok(promise(async move { to_js(Value::Sequence(model.run_async(inputs).await?.into_values().into())) }))
    }
}

fn describe(info: &ValueInfo) -> Array {
    let size = |size: &Size| match size {
        Size::Fixed(size) => JsValue::from(*size),
        Size::Named(name) => name.into(),
        _ => JsValue::NULL,
    };
    let shape = info.shape().map(|shape| Array::from_iter(shape.iter().map(size)));
    Array::of4(
        &(&info.name).into(),
        &info.ty.to_string().into(),
        &info.dtype().map(|dtype| dtype.name()).into(),
        &shape.into(),
    )
}

/// It takes over the handles in `value`.
pub fn from_js(value: JsValue) -> Result<Value> {
    if value.is_null() {
        Ok(Value::Optional(None))
    } else if let Some(items) = value.dyn_ref::<Array>() {
        items.iter().map(from_js).collect::<Result<_>>().map(Value::Sequence)
    } else if let Some(map) = value.dyn_ref::<Map>() {
        let mut entries = Vec::new();
        map.for_each(&mut |item, key| entries.push(key_of(key).and_then(|key| Ok((key, from_js(item)?)))));
        entries.into_iter().collect::<Result<_>>().map(Value::Map)
    } else {
        let refusal = |_| Error::Argument("it must be a Tensor, an array or a Map of them, or null".into());
        Dense::try_from_js_value(value).map_err(refusal)?.tensor().map(Value::Tensor)
    }
}

fn key_of(key: JsValue) -> Result<MapKey> {
    let refusal = |_| Error::Argument("the key of a map must be a string or a bigint".into());
    key.as_string().map_or_else(|| i64::try_from(key).map(MapKey::Int).map_err(refusal), |key| Ok(MapKey::String(key)))
}

pub fn to_js(value: Value) -> Result<JsValue> {
    Ok(match value {
        Value::Sequence(items) => items.into_iter().map(to_js).collect::<Result<Array>>()?.into(),
        Value::Map(entries) => {
            let map = Map::new();
            for (key, item) in entries {
                let key = match key {
                    MapKey::Int(number) => JsValue::from(number),
                    MapKey::String(text) => text.into(),
                };
                map.set(&key, &to_js(item)?);
            }
            map.into()
        }
        Value::Optional(inner) => inner.map_or(Ok(JsValue::NULL), |inner| to_js(*inner))?,
        other => {
            // What core worked out for itself is on its scalar backend, where later ops would be slow.
            let tensor = other.into_tensor()?;
            let is_on_host = tensor.device().uses_host_memory();
            handle(if is_on_host { tensor.to(&backend::device("wasm")?)? } else { tensor })
        }
    })
}
