//! `bindgen WASM FOLDER` writes a module's JavaScript glue and types. It builds in a fraction of the time of
//! `wasm-bindgen-cli`, and cannot differ from the `wasm-bindgen` crate in version.

mod likeness;
mod order;

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let [_, wasm, folder] = &Vec::from_iter(std::env::args_os())[..] else { bail!("usage: bindgen WASM FOLDER") };
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    bindgen.input_path(wasm).out_name("tensor").web(true)?.typescript(true).omit_default_module_path(true);
    bindgen.remove_name_section(true).remove_producers_section(true).generate(folder)?;
    let module = Path::new(folder).join("tensor_bg.wasm");
    Ok(fs::write(&module, order::sorted(&fs::read(&module)?)?)?)
}
