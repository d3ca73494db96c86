//! `tensor_rs._native`. The Python in `python/` is its only caller, and gives it names, defaults and documentation.
//! `_native.pyi` declares what is here.

mod arrays;
mod calls;
mod devices;
mod errors;
mod files;
mod generation;
mod operations;
mod prepare;
mod session;
mod tensor;
mod toolkit;
mod training;
mod values;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::io::Write;
    use std::process::ExitCode;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::devices::{get_num_threads, set_num_threads};
    #[pymodule_export]
    use crate::files::{fetch, load_tensors, save_tensors};
    #[pymodule_export]
    use crate::generation::{Batch, Embedder, Folder, Generator, Transcriber};
    #[pymodule_export]
    use crate::operations::{create, dense, loss, manual_seed, signatures, sparse};
    #[pymodule_export]
    use crate::prepare::{Classes, Pictures, Source, Texts};
    #[pymodule_export]
    use crate::session::{Flag, Session, available_providers, set_default_seed};
    #[pymodule_export]
    use crate::tensor::{Dense, Sparse, from_array, from_bytes};
    #[pymodule_export]
    use crate::toolkit::{File, export};
    #[pymodule_export]
    use crate::training::{Block, Grads, Graph, Lora, Members, Stepper, is_recording, recomputed, set_recording};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The release of ONNX Runtime that the stand-in follows.
    #[pyfunction]
    fn runtime_version() -> String {
        tensor_bindings::runtime::VERSION.to_string_lossy().into()
    }

    /// Runs the `tensor` command, and says whether it succeeded.
    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<OsString>) -> bool {
        // Only a Rust program's own `main` flushes at its end.
        py.detach(|| tensor_cli::main(arguments) == ExitCode::SUCCESS && std::io::stdout().flush().is_ok())
    }
}
