//! The filters as they were before their transform, which only a tile with an [outlier](super::outliers) needs.
//!
//! Most layers never meet one, and these would add up to two thirds to their memory. So constant filters are dropped, and
//! loaded again if one comes.

use std::sync::{Mutex, OnceLock, PoisonError};

use tensor_core::op::Conv;
use tensor_core::{Error, Result, Tensor};

use crate::conv::RawFilter;
use crate::gemm::Packed;
use crate::layout::View;
use crate::runtime::{Machine, Reader, Saved, Writer};

type Load = dyn Fn() -> Result<Tensor> + Send + Sync;

pub(super) enum Originals {
    Held(Packed),
    /// As they come from a store, until they are told where to load from.
    Unknown,
    Dropped {
        conv: Conv,
        /// Locked while it loads, so that the threads that meet outliers together load once.
        load: Mutex<Box<Load>>,
        loaded: OnceLock<Packed>,
    },
}

impl Originals {
    pub fn dropped(conv: &Conv, load: impl Fn() -> Result<Tensor> + Send + Sync + 'static) -> Self {
        Self::Dropped { conv: conv.clone(), load: Mutex::new(Box::new(load)), loaded: OnceLock::new() }
    }

    /// The filters as one matrix, with a segment for each tap.
    pub fn get(&self, machine: &Machine) -> Result<&Packed> {
        let (conv, load, loaded) = match self {
            Self::Held(packed) => return Ok(packed),
            Self::Unknown => return Err(Error::Device("the filters of a convolution were lost".into())),
            Self::Dropped { conv, load, loaded } => (conv, load, loaded),
        };
        let load = load.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(packed) = loaded.get() {
            return Ok(packed);
        }
        let weights = load()?;
        let raw = RawFilter::new(conv, View::input(&weights)?, false);
        // SAFETY: the source describes just the weights, whose view is of a whole tensor.
        let packed = raw.as_matrices(|source| unsafe { Packed::new(machine, source, true) })?;
        Ok(loaded.get_or_init(|| packed))
    }
}

impl Saved for Originals {
    fn write(&self, _: &mut Writer) -> std::io::Result<()> {
        Ok(())
    }

    fn read(_: &mut Reader) -> Option<Self> {
        Some(Self::Unknown)
    }
}
