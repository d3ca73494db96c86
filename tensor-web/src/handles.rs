//! The tensors that JavaScript holds, and reading them back.

use js_sys::{Array, Promise, Uint8Array};
use tensor_autograd::prelude::*;
use tensor_bindings::library::{Shared, shared};
use tensor_bindings::lock;
use tensor_core::{Result, Tensor};
use tensor_sparse::SparseTensor;
use wasm_bindgen::prelude::*;

use crate::{Thrown, backend};

/// A dense tensor.
#[wasm_bindgen]
#[derive(Clone)]
pub struct Dense(pub(crate) Shared<Var>);

/// A sparse tensor.
#[wasm_bindgen]
#[derive(Clone)]
pub struct Sparse(pub(crate) SparseTensor<Var>);

/// Starts `work`, which owns what it reads, so that a handle may be freed while it is pending.
pub fn promise<T: Into<JsValue>>(work: impl Future<Output = Result<T>> + 'static) -> Promise {
    wasm_bindgen_futures::future_to_promise(async { Ok(work.await.map_err(JsError::from)?.into()) })
}

pub fn handle(value: impl Into<Var>) -> JsValue {
    Dense(shared(value.into())).into()
}

impl Dense {
    pub(crate) fn var(&self) -> Var {
        lock(&self.0).clone()
    }

    pub(crate) fn tensor(&self) -> Result<Tensor> {
        lock(&self.0).tensor().cloned()
    }
}

#[wasm_bindgen]
impl Dense {
    /// Another handle to the same tensor, for a call to take over.
    pub fn share(&self) -> Self {
        self.clone()
    }

    /// The sizes.
    pub fn shape(&self) -> Thrown<Vec<usize>> {
        Ok(self.tensor()?.shape().to_vec())
    }

    /// The element type's name.
    pub fn dtype(&self) -> Thrown<String> {
        Ok(self.tensor()?.dtype().name().into())
    }

    /// The backend's name.
    pub fn backend(&self) -> Thrown<String> {
        Ok(backend::name(self.tensor()?.device()).into())
    }

    /// Whether gradients flow back through it.
    #[wasm_bindgen(js_name = requiresGrad)]
    pub fn requires_grad(&self) -> bool {
        lock(&self.0).requires_grad()
    }

    /// A copy on another backend.
    pub fn to(&self, name: &str) -> Thrown<Promise> {
        let (tensor, device) = (self.tensor()?, backend::device(name)?);
        Ok(promise(async move { moved(tensor, &device).await.map(handle) }))
    }

    /// The elements, as a list of strings or as the bytes of the nearest typed array.
    pub fn read(&self) -> Thrown<Promise> {
        let tensor = self.tensor()?;
        Ok(promise(async move {
            let tensor = moved(tensor, &backend::device("wasm")?).await?;
            let tensor = match tensor.dtype() {
                DType::String => return Ok(Array::from_iter(tensor.to_strings()?.iter().map(JsValue::from)).into()),
                DType::I4 | DType::I2 => tensor.cast(DType::I8)?,
                dtype if dtype.is_float() => tensor.cast(dtype.accumulator())?,
                _ => tensor,
            };
            Ok(JsValue::from(Uint8Array::from(&tensor.to_bytes()?[..])))
        }))
    }
}

pub async fn moved(tensor: Tensor, device: &Device) -> Result<Tensor> {
    if tensor.device() == device { Ok(tensor) } else { tensor.to_host().await?.to(device) }
}

#[wasm_bindgen]
impl Sparse {
    /// Another handle to the same tensor, for a call to take over.
    pub fn share(&self) -> Self {
        self.clone()
    }

    /// The sizes.
    pub fn shape(&self) -> Vec<usize> {
        self.0.shape().to_vec()
    }

    /// The element type's name.
    pub fn dtype(&self) -> String {
        self.0.dtype().name().into()
    }

    /// The number of stored entries.
    pub fn nnz(&self) -> usize {
        self.0.nnz()
    }
}
