//! Ranks sentences by how close their meaning is to a query's, with all-MiniLM-L6-v2.
//!
//! ```sh
//! cargo run --release --example rank -- "How do I bake bread?" "Knead the dough." "The train is late."
//! ```

use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Error, Result};
use tensor_core::prelude::*;
use tensor_hub::Repository;
use tensor_onnx::Model;
use tokenizers::{Encoding, PaddingParams, Tokenizer, TruncationParams};

const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";

/// The length at which the model's authors cut their inputs.
const MAX_TOKENS: usize = 256;

/// Bounds the memory that a long list takes.
const BATCH: usize = 32;

const USAGE: &str = "usage: rank QUERY SENTENCE...
Ranks sentences by their similarity to a query. The first run downloads a model of 90 MB.";

struct Embedder {
    tokenizer: Tokenizer,
    model: Model,
}

impl Embedder {
    fn new(mut tokenizer: Tokenizer, model: Model) -> Result<Self> {
        let truncation = TruncationParams { max_length: MAX_TOKENS, ..Default::default() };
        tokenizer.with_padding(Some(PaddingParams::default())).with_truncation(Some(truncation)).map_err(Error::msg)?;
        Ok(Self { tokenizer, model })
    }

    fn download() -> Result<Self> {
        let files = Repository::new(REPOSITORY, "main", None)?;
        let tokenizer = fs::read_to_string(files.file("tokenizer.json")?)?.parse::<Tokenizer>().map_err(Error::msg)?;
        Self::new(tokenizer, Model::load(files.model("onnx/model.onnx")?, &tensor_cpu::device())?)
    }

    /// One vector of length 1 for each sentence.
    fn embed(&self, sentences: &[&str]) -> Result<Tensor> {
        let encodings = self.tokenizer.encode_batch(sentences.to_vec(), true).map_err(Error::msg)?;
        let matrix = |field: fn(&Encoding) -> &[u32]| {
            let values = encodings.iter().flat_map(field).map(|&value| i64::from(value)).collect();
            Tensor::from_vec(values, &[encodings.len(), encodings[0].len()])
        };
        let mask = matrix(Encoding::get_attention_mask)?;
        let outputs = self.model.run([
            ("input_ids", matrix(Encoding::get_ids)?),
            ("token_type_ids", matrix(Encoding::get_type_ids)?),
            ("attention_mask", mask.clone()),
        ])?;
        // The mean over each sentence's own tokens, leaving out the padding.
        let weights = mask.cast(DType::F32)?.unsqueeze(-1)?;
        let mean = outputs.tensor("last_hidden_state")?.mul(&weights)?.sum(1, false)?.div(weights.sum(1, false))?;
        Ok(mean.div(mean.norm(2.0, -1, true))?)
    }

    /// The cosine similarity of each sentence to the query.
    fn scores(&self, query: &str, sentences: &[&str]) -> Result<Vec<f32>> {
        let query = self.embed(&[query])?.squeeze(0)?;
        let batches = sentences.chunks(BATCH).map(|batch| Ok(self.embed(batch)?.matmul(&query)?.to_vec::<f32>()?));
        Ok(batches.collect::<Result<Vec<_>>>()?.concat())
    }
}

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let Some((query, sentences @ [_, ..])) = arguments.split_first() else {
        eprintln!("{USAGE}");
        return Ok(ExitCode::from(2));
    };
    let sentences: Vec<&str> = sentences.iter().map(String::as_str).collect();
    let mut ranked: Vec<(f32, &str)> =
        Embedder::download()?.scores(query, &sentences)?.into_iter().zip(sentences).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (score, sentence) in ranked {
        println!("{score:6.3}  {sentence}");
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "downloads the model; `cargo xtask ci` runs it"]
    fn scores_match_pytorch_alone_and_in_a_padded_batch() -> Result<()> {
        let (embedder, query) = (Embedder::download()?, "How do I bake bread?");
        let long = embedder.tokenizer.encode("Let it rise. ".repeat(200), true).map_err(Error::msg)?;
        assert_eq!(long.len(), MAX_TOKENS);
        let sentences = ["Knead the dough, then put it in a hot oven.", "The train is late.", ""];
        // From sentence-transformers/all-MiniLM-L6-v2 in PyTorch, one sentence at a time.
        let expected = [0.619377, 0.01255, 0.01561];
        let together = embedder.scores(query, &sentences)?;
        for ((sentence, together), expected) in sentences.into_iter().zip(together).zip(expected) {
            let alone = embedder.scores(query, &[sentence])?[0];
            assert!((alone - together).abs() < 1e-5, "{alone} alone, but {together} in a batch");
            assert!((alone - expected).abs() < 1e-4, "{alone}, expected {expected}");
        }
        Ok(())
    }
}
