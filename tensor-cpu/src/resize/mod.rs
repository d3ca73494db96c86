//! Kernels that give a tensor's axes other sizes.

mod pad;
mod resample;

pub(crate) use self::pad::{handles as handles_pad, pad};
pub(crate) use self::resample::resample;
