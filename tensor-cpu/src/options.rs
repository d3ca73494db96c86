//! How a CPU device is set up.

use std::path::PathBuf;
use std::time::Duration;

use tensor_core::{Device, Error, Result};

use crate::backend::{Broken, Cpu};
use crate::runtime::Machine;
use crate::simd::Isa;
use crate::store::Store;
use crate::units::{Finding, Units};

/// Beyond this many threads, a request is taken for a mistake and capped.
const MAX_THREADS: usize = 1024;

/// Several times the cost of waking a sleeping thread, and longer than the usual serial stretch between a model's kernels.
const DEFAULT_SPIN: Duration = Duration::from_micros(500);

/// The variable that caps the instruction set where the options do not.
const ISA_VARIABLE: &str = "TENSOR_CPU_ISA";

/// The variables that name a store and give its limit, in GB, where the options do not.
const STORE_VARIABLE: &str = "TENSOR_STORE";
const LIMIT_VARIABLE: &str = "TENSOR_STORE_GB";

/// Room for a language model of eight billion 4-bit weights, and as much again for others.
const DEFAULT_STORE_GB: f64 = 10.0;

/// The arithmetic of a device's matrix products, convolutions and attention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Operands keep all their digits.
    #[default]
    F32,
    /// Where it saves time or memory, operands are rounded to `bf16`, which has 8 significant bits. Sums, and all other
    /// ops, stay in `f32`. Outputs usually move by less than 2%.
    Bf16,
}

/// The settings of a CPU device.
///
/// ```
/// use std::time::Duration;
///
/// let cpu = tensor_cpu::Options::default().threads(2).spin(Duration::ZERO).open()?;
/// assert_eq!(cpu.threads(), 2);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Options {
    threads: usize,
    instruction_set: Option<String>,
    precision: Precision,
    spin: Duration,
    store: Option<PathBuf>,
    store_limit: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: 0,
            instruction_set: None,
            precision: Precision::F32,
            spin: DEFAULT_SPIN,
            store: None,
            store_limit: None,
        }
    }
}

impl Options {
    /// Sets the number of threads, the caller's among them. The default, 0, is one for each core that the process may use.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Uses no instruction set beyond this one: `portable`, `avx2` or `avx512`, and no matrix unit. The default is the
    /// value of the environment variable `TENSOR_CPU_ISA`, or else the best that the processor has.
    pub fn instruction_set(self, name: impl Into<String>) -> Self {
        Self { instruction_set: Some(name.into()), ..self }
    }

    /// Sets the arithmetic of products, in models and in training alike. The default is [`Precision::F32`].
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Sets how long an idle thread watches for more work before it sleeps. The default is half a millisecond. Less saves
    /// processor time between runs, and makes a run of many small steps slower.
    pub fn spin(self, spin: Duration) -> Self {
        Self { spin, ..self }
    }

    /// Keeps the weights of this device's models in `folder`, in the form that kernels read. All processes that use the
    /// folder share one copy in memory, and a model that is there already starts at once. The default is the value of the
    /// environment variable `TENSOR_STORE`, or else no store.
    pub fn store(self, folder: impl Into<PathBuf>) -> Self {
        Self { store: Some(folder.into()), ..self }
    }

    /// Sets the bytes that the [store](Options::store) may take on disk. What was used longest ago makes room for the new.
    /// The default is the number of GB in the environment variable `TENSOR_STORE_GB`, or else 10 GB.
    pub fn store_limit(self, bytes: u64) -> Self {
        Self { store_limit: Some(bytes), ..self }
    }

    /// A new device, with threads of its own that end when the last tensor or model on it is dropped.
    /// The first that a program opens also computes for [unplaced](Device) tensors, in `f32`, and so stays.
    pub fn open(&self) -> Result<Device> {
        let threads = match self.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads.min(MAX_THREADS),
        };
        let (isa, units, _) = self.instructions()?;
        let cpu = Cpu::new(Machine::new(isa, units, threads, self.spin), self.open_store()?);
        let device = Device::new(cpu.clone());
        device.serve_unplaced();
        Ok(match self.precision {
            Precision::F32 => device,
            Precision::Bf16 => Device::new(cpu.in_bf16()),
        })
    }

    /// As [`Options::open`], leaving an error for the device's first op to give.
    pub(crate) fn open_or_defer(&self) -> Device {
        self.open().unwrap_or_else(|error| Device::new(Broken(error)))
    }

    fn open_store(&self) -> Result<Option<Store>> {
        if cfg!(target_family = "wasm") {
            return self.store.as_ref().map_or(Ok(None), |_| Err(Error::Unsupported("a store in WebAssembly".into())));
        }
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let Some(folder) = self.store.clone().or_else(|| variable(STORE_VARIABLE).map(PathBuf::from)) else {
            return Ok(None);
        };
        let limit = match (self.store_limit, variable(LIMIT_VARIABLE)) {
            (Some(bytes), _) => bytes,
            (None, None) => (DEFAULT_STORE_GB * 1e9) as u64,
            (None, Some(text)) => match text.to_string_lossy().trim().parse::<f64>() {
                Ok(gigabytes) if gigabytes >= 0.0 => (gigabytes * 1e9) as u64,
                _ => return Err(Error::Argument(format!("{text:?} in {LIMIT_VARIABLE} is not a number of GB"))),
            },
        };
        Store::open(&folder, limit).map(Some)
    }

    /// The instruction set, the units that are used with it, and all those that were found.
    pub(crate) fn instructions(&self) -> Result<(Isa, Units, Vec<Finding>)> {
        let from_environment = || std::env::var_os(ISA_VARIABLE).map(|name| name.to_string_lossy().into_owned());
        let cap = self.instruction_set.clone().or_else(from_environment).filter(|name| !name.is_empty());
        let is_capped = cap.is_some();
        let isa = Isa::best(cap.as_deref()).ok_or_else(|| {
            let (name, source) =
                (cap.unwrap_or_default(), if self.instruction_set.is_some() { "the options" } else { ISA_VARIABLE });
            Error::Argument(format!("{name:?} in {source} is not an instruction set: choose portable, avx2 or avx512"))
        })?;
        let (units, found) = Units::find(isa, is_capped);
        Ok((isa, units, found))
    }
}
