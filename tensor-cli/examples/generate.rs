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
use tensor_core::prelude::*;
use tensor_hub::Repository;
use tensor_onnx::{Model, Session, State};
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

/// A session that feeds each output after the logits back into the input of the cache at the same place.
fn session(model: &Model) -> Result<Session<&Model>> {
    let pasts = model.inputs().iter().filter(|input| input.name.starts_with("past"));
    let presents = model.outputs().iter().skip(1);
    let caches = pasts.zip(presents).map(|(past, present)| State::new(&past.name, &present.name).appends_along(2));
    Ok(Session::new(model, caches, 1)?)
}

/// The token after the session's own and the `new` ones.
fn step(model: &Model, session: &mut Session<&Model>, new: &[u32]) -> Result<u32> {
    let (past, shape) = (session.lengths()[0], [1, new.len()]);
    let mut inputs = Vec::new();
    for input in model.inputs() {
        let value = match input.name.as_str() {
            "input_ids" => Tensor::from_scalars(new.iter().copied(), DType::I64, &shape)?,
            "attention_mask" => session.mask(new.len())?,
            "position_ids" => Tensor::from_scalars(past..past + new.len(), DType::I64, &shape)?,
            _ if past == 0 => cache::empty(input)?,
            _ => continue,
        };
        inputs.push((&input.name, value));
    }
    let outputs = session.run(inputs)?;
    Ok(outputs.tensor("logits")?.select(1, -1)?.argmax(-1, false)?.item::<i64>()?.try_into()?)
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

    let (mut session, mut text, mut count) = (session(&model)?, tokenizer.decode_stream(true), 0);
    let mut token = step(&model, &mut session, &prompt)?;
    let start = Instant::now();
    print!("{}", args.prompt);
    while count < args.tokens && !END_TOKENS.iter().any(|end| tokenizer.token_to_id(end) == Some(token)) {
        print!("{}", text.step(token).map_err(Error::msg)?.unwrap_or_default());
        std::io::stdout().flush()?;
        token = step(&model, &mut session, &[token])?;
        count += 1;
    }
    println!();
    eprintln!("{count} tokens, {:.1} per second", count as f64 / start.elapsed().as_secs_f64());
    Ok(())
}
