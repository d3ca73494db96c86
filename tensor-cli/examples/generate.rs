//! Streams the likeliest continuation of a text from SmolLM2, or from another decoder such as GPT-2.
//!
//! ```sh
//! cargo run --release --example generate -- "The capital of France is"
//! ```

#[path = "decoding/cache.rs"]
mod cache;

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Error, Result, ensure};
use clap::Parser;
use tensor_core::Value;
use tensor_core::prelude::*;
use tensor_hub::Repository;
use tensor_onnx::{Model, ValueInfo};
use tokenizers::Tokenizer;

const REPOSITORY: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const END_TOKENS: [&str; 2] = ["<|endoftext|>", "<|im_end|>"];

/// Continue a text. The first run downloads a model of 540 MB
#[derive(Parser)]
struct Args {
    prompt: String,
    /// The most tokens to add
    #[arg(long, default_value_t = 64)]
    tokens: usize,
    /// A folder with model.onnx and tokenizer.json, to use instead
    #[arg(long)]
    model: Option<PathBuf>,
}

/// The token after `new`, which follow `past` cached ones. Handed over by value, the cache grows in place.
fn step(model: &Model, new: &[u32], past: usize, cache: &mut Vec<Value>) -> Result<u32> {
    let (total, mut old) = (past + new.len(), std::mem::take(cache).into_iter());
    let input = |input: &ValueInfo| match input.name.as_str() {
        "input_ids" => Ok(Tensor::from_scalars(new.iter().copied(), DType::I64, &[1, new.len()])?.into()),
        "attention_mask" => Ok(Tensor::ones(&[1, total], DType::I64)?.into()),
        "position_ids" => Ok(Tensor::from_scalars(past..total, DType::I64, &[1, new.len()])?.into()),
        _ => old.next().map_or_else(|| cache::empty(input).map(Value::from), Ok),
    };
    let inputs: Vec<Value> = model.inputs().iter().map(input).collect::<Result<_>>()?;
    *cache = model.run(model.inputs().iter().map(|input| &input.name).zip(inputs))?.into_values();
    let logits = cache.remove(0).into_tensor()?;
    Ok(logits.select(1, -1)?.argmax(-1, false)?.item::<i64>()?.try_into()?)
}

fn main() -> Result<()> {
    let args = Args::parse();
    let (tokenizer, model) = match &args.model {
        Some(folder) => (folder.join("tokenizer.json"), folder.join("model.onnx")),
        None => {
            let repository = Repository::new(REPOSITORY, "main", None)?;
            (repository.file("tokenizer.json")?, repository.model("onnx/model.onnx")?)
        }
    };
    let tokenizer = Tokenizer::from_file(tokenizer).map_err(Error::msg)?;
    let model = Model::load(model, &tensor_cpu::device())?;
    let prompt = tokenizer.encode(args.prompt.as_str(), false).map_err(Error::msg)?.get_ids().to_vec();
    ensure!(!prompt.is_empty(), "the prompt is empty");

    let (mut cache, mut text, mut count) = (Vec::new(), tokenizer.decode_stream(true), 0);
    let mut token = step(&model, &prompt, 0, &mut cache)?;
    let start = Instant::now();
    print!("{}", args.prompt);
    while count < args.tokens && !END_TOKENS.iter().any(|end| tokenizer.token_to_id(end) == Some(token)) {
        print!("{}", text.step(token).map_err(Error::msg)?.unwrap_or_default());
        std::io::stdout().flush()?;
        token = step(&model, &[token], prompt.len() + count, &mut cache)?;
        count += 1;
    }
    println!();
    eprintln!("{count} tokens, {:.1} per second", count as f64 / start.elapsed().as_secs_f64());
    Ok(())
}
