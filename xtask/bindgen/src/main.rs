//! `bindgen WASM FOLDER` writes a module's JavaScript glue and types. It builds in a fraction of the time of
//! `wasm-bindgen-cli`, and cannot differ from the `wasm-bindgen` crate in version.

mod likeness;
mod order;
mod relaxed;

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let [_, wasm, folder] = &Vec::from_iter(std::env::args_os())[..] else { bail!("usage: bindgen WASM FOLDER") };
    // A profiler wants the functions' names.
    let keeps_names = std::env::var_os("TENSOR_WASM_NAMES").is_some();
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    bindgen.input_path(wasm).out_name("tensor").web(true)?.typescript(true).omit_default_module_path(true);
    bindgen.remove_name_section(!keeps_names).remove_producers_section(true).generate(folder)?;
    let module = Path::new(folder).join("tensor_bg.wasm");
    let sorted = order::sorted(&fs::read(&module)?)?;
    Ok(fs::write(&module, relaxed::prepared(&sorted)?)?)
}
