//! Prepares constants for kernels, once for a compiler or, with a store, once for the whole machine.

use std::any::{Any, type_name};
use std::hash::Hash;
use std::io;
use std::sync::Arc;

use tensor_core::backend::ConstantOperand;
use tensor_core::internal::{SharedBytes, TensorExt};
use tensor_core::op::Axes;
use tensor_core::prelude::*;
use tensor_core::{Dim, Result};

use super::Cpu;
use crate::runtime::{Machine, Reader, Saved, Writer};
use crate::store::{Reads, Store, hash};

/// A smaller constant stays in the process: its files would take more time to open than it takes to prepare.
const MIN_STORED_BYTES: usize = 32 << 10;

/// All that may change the bytes of an entry, beside the weights and the kernel's own format.
const BUILD: [&str; 3] = [env!("CARGO_PKG_VERSION"), env!("SOURCE_HASH"), std::env::consts::ARCH];

impl Cpu {
    /// The kernel's form of `constants`, which `pack` makes from their values. `format` is all else that it depends on.
    pub(super) fn prepared<T: Saved + Any + Send + Sync>(
        &self,
        constants: &[ConstantOperand],
        format: impl Hash,
        pack: impl FnOnce(&[Tensor]) -> Result<T>,
    ) -> Result<Arc<T>> {
        self.prepared_then(constants, format, pack, |_| {})
    }

    /// As [`Cpu::prepared`]. `finish` adds to the form what a file cannot hold.
    pub(super) fn prepared_then<T: Saved + Any + Send + Sync>(
        &self,
        constants: &[ConstantOperand],
        format: impl Hash,
        pack: impl FnOnce(&[Tensor]) -> Result<T>,
        finish: impl FnOnce(&mut T),
    ) -> Result<Arc<T>> {
        let Machine { isa, units, is_bf16, .. } = self.machine;
        let format = hash((isa.name(), units, is_bf16, type_name::<T>(), format));
        let identities = Vec::from_iter(constants.iter().map(ConstantOperand::identity));
        constants[0].made_once((format, identities), || {
            let pack = || pack(&constants.iter().map(ConstantOperand::load).collect::<Result<Vec<_>>>()?);
            let mut form = match self.entry(constants, format)? {
                None => pack()?,
                Some((store, name)) => match store.get(&self.machine, name, Reads::All) {
                    Some(form) => form,
                    None => self.shared(store, name, pack()?, Reads::All),
                },
            };
            finish(&mut form);
            Ok(form)
        })
    }

    /// A large constant that no kernel packs, from the store.
    pub(super) fn unpacked(&self, constant: ConstantOperand) -> Result<Option<Tensor>> {
        let Some((store, name)) = self.entry(&[constant], hash("unpacked"))? else { return Ok(None) };
        if let Some(Unpacked(tensor)) = store.get(&self.machine, name, Reads::Some) {
            return Ok(Some(tensor));
        }
        let tensor = constant.load()?;
        // Stored, a broadcast would take the room of all its elements. Narrow types are not used in place.
        let repeats = tensor.shape().iter().zip(tensor.layout().strides()).any(|(&size, &step)| size > 1 && step == 0);
        if repeats || tensor.dtype() == DType::Bool || tensor.dtype().bits() < 8 {
            return Ok(Some(tensor));
        }
        Ok(Some(self.shared(store, name, Unpacked(tensor), Reads::Some).0))
    }

    /// The store, and the name there of this form of the constants, if it belongs in one.
    fn entry(&self, constants: &[ConstantOperand], format: u128) -> Result<Option<(&Store, u128)>> {
        let Some(store) = self.store() else { return Ok(None) };
        let ty = constants[0].ty()?;
        if Dim::product(&ty.shape).size()?.saturating_mul(ty.dtype.size()) < MIN_STORED_BYTES {
            return Ok(None);
        }
        let print = |constant: &ConstantOperand| constant.fingerprint(&|bytes| store.digest(&self.machine, bytes));
        let prints: Option<Vec<_>> = constants.iter().map(print).collect::<Result<_>>()?;
        Ok(prints.map(|prints| (store, hash((BUILD, format, prints)))))
    }

    /// Trades this process's `own` value for the store's copy, which may be another process's. If the store cannot take it,
    /// as when it is full or read-only, the process keeps its own.
    fn shared<T: Saved>(&self, store: &Store, name: u128, own: T, reads: Reads) -> T {
        let _ = store.put(&self.machine, name, &own);
        store.get(&self.machine, name, reads).unwrap_or(own)
    }
}

/// A tensor, saved with its axes in the order that they have in memory.
struct Unpacked(Tensor);

impl Saved for Unpacked {
    fn write(&self, to: &mut Writer) -> io::Result<()> {
        let order = self.0.layout().order();
        let dense = self.0.permute(&order[..]).and_then(|turned| turned.contiguous()).map_err(io::Error::other)?;
        order.write(to)?;
        dense.shape().to_vec().write(to)?;
        dense.dtype().write(to)?;
        to.array(dense.dense_bytes().map_err(io::Error::other)?)
    }

    fn read(from: &mut Reader) -> Option<Self> {
        let (order, shape, dtype) = (Axes::read(from)?, Axes::read(from)?, DType::read(from)?);
        let bytes: SharedBytes = from.array()?;
        let mut back: Axes = (0..order.len()).collect();
        back.sort_by_key(|&place| order[place]);
        Tensor::from_shared(bytes, dtype, &shape).and_then(|dense| dense.permute(&back[..])).ok().map(Self)
    }
}
