//! `cargo xtask test-ort`: other languages' programs on the stand-in for ONNX Runtime's library.

use std::path::Path;

use anyhow::Result;

use crate::python::script;
use crate::system::packages;
use crate::workspace::{built, cargo, output, run, target, tensor};

const FILES: [&str; 5] =
    ["onnx/model.onnx", "config.json", "special_tokens_map.json", "tokenizer_config.json", "tokenizer.json"];

pub fn main() -> Result<()> {
    packages(&["g++", "valgrind"])?;
    run(&mut cargo("build --quiet --release --package tensor-ort"))?;
    // The files of one repository lie together in the cache, so the last one's folder has them all.
    let mut path = String::new();
    for file in FILES {
        path = output(tensor(false).args(["hub", "fetch", &format!("hf:Xenova/all-MiniLM-L6-v2/{file}")]))?;
    }
    let minilm = Path::new(path.trim_end()).with_file_name("");
    run(script("ort_clients.py")?.arg(built("release/libtensor_ort.so")).arg(minilm).arg(target("ort-clients")))
}
