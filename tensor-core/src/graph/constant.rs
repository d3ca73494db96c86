//! Values that are fixed when a graph is built, and loaded only when needed.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::error::ensure;
use crate::key::Key;
use crate::storage::SharedBytes;
use crate::tensor::construct::check_bytes;
use crate::{DType, Result, Tensor, TensorType};

/// A tensor, or a way to get one. A graph keeps only this, so weights that a backend has packed need not stay
/// in memory, and can still be loaded again.
#[derive(Clone)]
pub struct Constant(Arc<Inner>);

struct Inner {
    key: Key,
    ty: TensorType,
    source: Source,
}

enum Source {
    Tensor(Tensor),
    Bytes(SharedBytes),
    Loader(Box<dyn Fn() -> Result<Tensor> + Send + Sync>),
}

impl Constant {
    /// Elements as [`Tensor::from_shared`] takes them. They are not touched until they are needed.
    #[doc(hidden)]
    pub fn from_shared(bytes: SharedBytes, dtype: DType, shape: &[usize]) -> Result<Self> {
        check_bytes(bytes.as_ref().len(), dtype, shape)?;
        Ok(Self::new(TensorType::new(dtype, shape), Source::Bytes(bytes)))
    }

    /// A tensor that `load` makes anew each time it is needed.
    #[doc(hidden)]
    pub fn from_loader(
        dtype: DType,
        shape: &[usize],
        load: impl Fn() -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        Self::new(TensorType::new(dtype, shape), Source::Loader(Box::new(load)))
    }

    fn new(ty: TensorType, source: Source) -> Self {
        Self(Arc::new(Inner { key: Key::unique(), ty, source }))
    }

    /// The element type and shape.
    pub fn ty(&self) -> &TensorType {
        &self.0.ty
    }

    /// The value.
    pub fn load(&self) -> Result<Tensor> {
        let ty = self.ty();
        match &self.0.source {
            Source::Tensor(tensor) => Ok(tensor.clone()),
            Source::Bytes(bytes) => {
                let shape = ty.shape.iter().map(crate::Dim::size).collect::<Result<Vec<_>>>()?;
                Tensor::from_shared(bytes.clone(), ty.dtype, &shape)
            }
            Source::Loader(load) => {
                let tensor = load()?;
                let found = TensorType::from(&tensor);
                ensure!(found == *ty, Shape, "a constant declared as {ty} turned out to be {found}");
                Ok(tensor)
            }
        }
    }

    /// The bytes, if loading would have to copy them all.
    pub(crate) fn misaligned_bytes(&self) -> Option<&SharedBytes> {
        match &self.0.source {
            Source::Bytes(bytes) if self.ty().dtype.size() > 1 && !bytes.suits(self.ty().dtype) => Some(bytes),
            _ => None,
        }
    }
}

impl From<Tensor> for Constant {
    fn from(tensor: Tensor) -> Self {
        Self::new((&tensor).into(), Source::Tensor(tensor))
    }
}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.key.hash(state);
    }
}

impl std::fmt::Debug for Constant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.ty())
    }
}
