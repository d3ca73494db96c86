//! What a backend is told of an op's inputs when it chooses a kernel.

use std::any::{Any, TypeId};
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use rustc_hash::FxHashMap;

use super::Device;
use crate::error::ensure;
use crate::key::Key;
use crate::limits::{self, Charge};
use crate::storage::StoredBytes;
use crate::{DType, Dim, Expr, Result, Tensor, TensorType};

/// One input of an op.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    /// The element type.
    pub dtype: DType,
    shape: Shape<'a>,
    /// The value, when a plan is being built and the input is the same on every run.
    pub constant: Option<ConstantOperand<'a>>,
}

#[derive(Clone, Copy)]
enum Shape<'a> {
    Known(&'a [usize]),
    Symbolic(&'a [Dim]),
}

impl<'a> Operand<'a> {
    pub(crate) fn with_constant(self, constant: Option<ConstantOperand<'a>>) -> Self {
        Self { constant, ..self }
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        match self.shape {
            Shape::Known(shape) => shape.len(),
            Shape::Symbolic(shape) => shape.len(),
        }
    }

    /// The size of an axis, if it exists and is the same on every run.
    #[inline]
    pub fn size(&self, axis: usize) -> Option<usize> {
        match self.shape {
            Shape::Known(shape) => shape.get(axis).copied(),
            Shape::Symbolic(shape) => shape.get(axis)?.known()?.try_into().ok(),
        }
    }
}

impl std::fmt::Debug for Operand<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if self.constant.is_some() { "constant " } else { "" };
        match self.shape {
            Shape::Known(shape) => write!(f, "{kind}{}{shape:?}", self.dtype),
            Shape::Symbolic(shape) => write!(f, "{kind}{}{shape:?}", self.dtype),
        }
    }
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    #[inline]
    fn from(tensor: &'a Tensor) -> Self {
        Self { dtype: tensor.dtype(), shape: Shape::Known(tensor.shape()), constant: None }
    }
}

impl<'a> From<&'a TensorType> for Operand<'a> {
    fn from(ty: &'a TensorType) -> Self {
        Self { dtype: ty.dtype, shape: Shape::Symbolic(&ty.shape), constant: None }
    }
}

/// A constant input, which is loaded only if asked for.
#[derive(Clone, Copy)]
pub struct ConstantOperand<'a> {
    pub(crate) expr: &'a Expr,
    pub(crate) cache: &'a ConstantCache,
}

fn evaluate(constant: &Expr, folding: &Device) -> Result<Tensor> {
    checked(constant.evaluate_constant(folding)?, constant, folding)
}

/// Kernels read a constant's value unchecked, and it may come from another backend.
fn checked(value: Tensor, constant: &Expr, folding: &Device) -> Result<Tensor> {
    let (found, wanted) = (TensorType::from(&value), constant.ty().as_tensor()?);
    let fits = found == *wanted && !value.buffer.is_foreign();
    ensure!(fits, Device, "{folding:?} gave {found} for a constant {wanted} in host memory");
    Ok(value)
}

impl ConstantOperand<'_> {
    /// The value, in host memory and with any strides.
    pub fn load(&self) -> Result<Tensor> {
        /// The elements from which a constant counts as a weight.
        const LARGE: usize = 1 << 16;
        let value = evaluate(self.expr, &self.cache.folding)?;
        self.cache.was_loaded.fetch_or(value.len() >= LARGE, Ordering::Relaxed);
        Ok(value)
    }

    /// The value, for a kernel that reads it as it is: the backend's [mapped](super::Backend::mapped) copy if it has one.
    pub(crate) fn mapped_or_loaded(self, device: &Device) -> Result<Tensor> {
        match device.backend().mapped(self)? {
            Some(value) => checked(value, self.expr, device),
            None => self.load(),
        }
    }

    /// What [loads](ConstantOperand::load) the value later, for a kernel that needs it only for rare inputs.
    pub fn loader(&self) -> impl Fn() -> Result<Tensor> + Send + Sync + use<> {
        let (expr, folding) = (self.expr.clone(), self.cache.folding.clone());
        move || evaluate(&expr, &folding)
    }

    /// The value as `pack` turns it into a kernel's own format. The result is shared with every kernel, in any
    /// plan of the same compiler, that asks for this constant with the same type and `format`.
    pub fn packed<T: Any + Send + Sync>(
        &self,
        format: impl Hash,
        pack: impl FnOnce(&Tensor) -> Result<T>,
    ) -> Result<Arc<T>> {
        self.cached(format, limits::bytes_of(self.ty()?), || pack(&self.load()?))
    }

    /// As [`ConstantOperand::packed`], which counts the constant's own size against a memory budget, for a form that is
    /// counted as it is allocated: one made of tensors, or that holds a [`Charge`].
    pub fn prepared<T: Any + Send + Sync>(
        &self,
        format: impl Hash,
        prepare: impl FnOnce(&Tensor) -> Result<T>,
    ) -> Result<Arc<T>> {
        self.made_once(format, || prepare(&self.load()?))
    }

    /// As [`ConstantOperand::prepared`], for a form that may be had without loading the value.
    #[doc(hidden)]
    pub fn made_once<T: Any + Send + Sync>(
        &self,
        format: impl Hash,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        self.cached(format, 0, make)
    }

    fn cached<T: Any + Send + Sync>(
        &self,
        format: impl Hash,
        bytes: u64,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = Key::of((self.expr.key(), TypeId::of::<T>(), format));
        let entries = || self.cache.entries.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(packed) = entries().get(&key).and_then(|(any, _)| any.upgrade()?.downcast().ok()) {
            return Ok(packed);
        }
        crate::trace::span!(DEBUG, "pack", constant = %self.expr.ty(), form = std::any::type_name::<T>());
        let charge = limits::charge(bytes)?;
        let packed = Arc::new(make()?);
        entries().insert(key, (Arc::downgrade(&packed) as Weak<dyn Any + Send + Sync>, charge));
        Ok(packed)
    }

    /// What tells this constant from others. Put it in the `format` of a packing that also reads this one.
    pub fn identity(&self) -> impl Hash + use<> {
        self.expr.key()
    }

    /// As [`ConstantOperand::identity`], from the `digest` of its contents, and so the same in every process. A few
    /// constants have none.
    #[doc(hidden)]
    pub fn fingerprint(&self, digest: &dyn Fn(&StoredBytes) -> Result<u128>) -> Result<Option<impl Hash + use<>>> {
        self.expr.fingerprint(digest)
    }

    /// The element type and the shape.
    #[doc(hidden)]
    pub fn ty(&self) -> Result<&TensorType> {
        self.expr.ty().as_tensor()
    }
}

/// The prepared forms of constants that some plan still uses.
pub(crate) struct ConstantCache {
    /// The device, in host memory, that constants are computed on.
    pub folding: Device,
    /// Whether weights have been loaded.
    was_loaded: AtomicBool,
    entries: Mutex<FxHashMap<Key, Entry>>,
}

type Entry = (Weak<dyn Any + Send + Sync>, Charge);

impl ConstantCache {
    pub fn new(folding: Device) -> Self {
        Self { folding, was_loaded: AtomicBool::new(false), entries: Mutex::default() }
    }

    pub fn take_was_loaded(&self) -> bool {
        self.was_loaded.swap(false, Ordering::Relaxed)
    }

    pub fn forget_unused(&self) {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner).retain(|_, (entry, _)| entry.strong_count() > 0);
    }
}
