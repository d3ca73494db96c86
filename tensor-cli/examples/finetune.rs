//! Fine-tunes all-MiniLM-L6-v2, straight from its ONNX file, to classify sentences, and saves it as ONNX again.
//!
//! ```sh
//! cargo run --release --example finetune -- negative.txt positive.txt --output classifier.onnx
//! ```

#[path = "training/progress.rs"]
mod progress;

use std::path::PathBuf;

use anyhow::{Context, Error, Result, ensure};
use clap::Parser;
use tensor_autograd::nn::{GraphModule, Linear};
use tensor_autograd::optim::{Adam, Optimizer, Schedule};
use tensor_autograd::prelude::*;
use tensor_autograd::{loss, module, no_grad, shuffled_batches, trace};
use tensor_core::{Dim, TensorType};
use tensor_hub::Repository;
use tensor_onnx::{Model, ModelFile, Options};
use tokenizers::{Tokenizer, TruncationParams};

const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
const FEATURES: usize = 384;
const MAX_TOKENS: usize = 256;
const BATCH: usize = 32;

/// One sentence in this many is held out.
const HELD_OUT: usize = 10;

/// Train a sentence classifier. The first run downloads a model of 90 MB
#[derive(Parser)]
struct Args {
    /// For each class, a UTF-8 file with one sentence on each line
    #[arg(required = true, num_args = 2..)]
    classes: Vec<PathBuf>,
    /// The weights to train, by their own or their nodes' names, such as '/encoder/layer.5/*'
    #[arg(long, default_value = "*")]
    train: Vec<String>,
    #[arg(long, default_value_t = 1)]
    epochs: u64,
    #[arg(long, default_value = "classifier.onnx")]
    output: PathBuf,
    #[arg(long, default_value = "loss.svg")]
    plot: PathBuf,
    /// Write every batch and its loss as JSON, so that the run can be repeated elsewhere
    #[arg(long)]
    log: Option<PathBuf>,
}

struct Classifier {
    encoder: GraphModule,
    head: Linear,
}
module!(Classifier { encoder, head });

impl Classifier {
    fn logits(&self, ids: &Var, mask: &Var) -> tensor_core::Result<Var> {
        let states = self.encoder.run(&[ids, mask, &ids.full_like(0)?])?.remove(0);
        let weights = mask.cast(DType::F32)?.unsqueeze(2)?;
        self.head.forward(&states.mul(&weights)?.sum(1, false)?.div(weights.sum(1, false))?)
    }
}

/// A sentence's tokens and its class.
type Example = (Vec<u32>, i64);

/// The token ids, the attention mask and the labels.
fn tensors(batch: &[Example]) -> Result<(Var, Var, Tensor)> {
    let shape = [batch.len(), batch.iter().map(|(tokens, _)| tokens.len()).max().unwrap_or(0)];
    let ids = Tensor::from_fn(&shape, |at| batch[at[0]].0.get(at[1]).map_or(0, |&id| i64::from(id)))?;
    let mask = Tensor::from_fn(&shape, |at| i64::from(at[1] < batch[at[0]].0.len()))?;
    Ok((ids.into(), mask.into(), Tensor::from_fn(&shape[..1], |at| batch[at[0]].1)?))
}

/// The training and the held-out examples, each sorted by length so that batches need little padding.
fn read(classes: &[PathBuf], tokenizer: &Tokenizer) -> Result<[Vec<Example>; 2]> {
    let mut all = Vec::new();
    for (class, path) in (0..).zip(classes) {
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        ensure!(lines.len() >= HELD_OUT, "{} has fewer than {HELD_OUT} sentences", path.display());
        all.extend(
            tokenizer
                .encode_batch(lines, true)
                .map_err(Error::msg)?
                .iter()
                .map(|line| (line.get_ids().to_vec(), class)),
        );
    }
    let mut parts = [Vec::new(), Vec::new()];
    for index in shuffled_batches(all.len(), 1, 0)? {
        let index = index.item::<i64>()? as usize;
        parts[usize::from(index.is_multiple_of(HELD_OUT))].push(all[index].clone());
    }
    parts.iter_mut().for_each(|part| part.sort_by_key(|(tokens, _)| tokens.len()));
    Ok(parts)
}

fn accuracy(net: &Classifier, examples: &[Example]) -> Result<f64> {
    let mut correct = 0;
    for batch in examples.chunks(BATCH) {
        let (ids, mask, labels) = tensors(batch)?;
        let guesses = no_grad(|| net.logits(&ids, &mask))?.tensor()?.argmax(1, false)?;
        correct += guesses.eq(labels)?.cast(DType::I64)?.sum(.., false)?.item::<i64>()?;
    }
    Ok(100.0 * correct as f64 / examples.len() as f64)
}

fn main() -> Result<()> {
    let (args, device) = (Args::parse(), tensor_cpu::device());
    let files = Repository::new(REPOSITORY, "main", None)?;
    let mut tokenizer = Tokenizer::from_file(files.file("tokenizer.json")?).map_err(Error::msg)?;
    let truncation = TruncationParams { max_length: MAX_TOKENS, ..Default::default() };
    tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(Error::msg)?;
    let [train, held_out] = read(&args.classes, &tokenizer)?;

    let model =
        Model::new(&ModelFile::open(files.model("onnx/model.onnx")?)?, &device, &Options::default().precompile(false))?;
    let patterns: Vec<&str> = args.train.iter().map(String::as_str).collect();
    let encoder = GraphModule::new(model.trainable(&patterns, &["last_hidden_state"])?, &device)?;
    let mut net = Classifier { encoder, head: Linear::new(FEATURES, args.classes.len())? };
    // A head of zeros does not disturb the encoder before it has learnt something.
    net.head.parameters_mut().into_iter().try_for_each(|(_, parameter)| parameter.tensor_mut()?.assign(0))?;

    let batches: Vec<&[Example]> = train.chunks(BATCH).collect();
    let decay = Schedule::Linear { from: 1.0, to: 0.0, steps: batches.len() as u64 * args.epochs };
    let mut adamw = Optimizer::new(Adam::adamw(5e-5)).group("head.*", Adam::adamw(1e-3)).schedule(decay);
    let (mut losses, mut seen) = (Vec::new(), Vec::new());
    for epoch in 1..=args.epochs {
        let bar = progress::bar(format!("epoch {epoch}"), batches.len())?;
        for index in shuffled_batches(batches.len(), 1, epoch)? {
            let batch = batches[index.item::<i64>()? as usize];
            let (ids, mask, labels) = tensors(batch)?;
            let loss = loss::cross_entropy(&net.logits(&ids, &mask)?, labels)?;
            adamw.step(&mut net, &loss.backward()?)?;
            losses.push(loss.item::<f32>()?);
            seen.push(batch);
            bar.set_message(format!("loss {:.3}", losses[losses.len() - 1]));
            bar.inc(1);
        }
        bar.finish_and_clear();
        println!(
            "epoch {epoch}: {:.2}% of the held-out sentences right ({:.1?})",
            accuracy(&net, &held_out)?,
            bar.elapsed()
        );
        progress::plot(&args.plot, &losses)?;
    }

    let tokens = TensorType::new(DType::I64, [Dim::symbol("batch"), Dim::symbol("length")]);
    let graph = trace(&[tokens.clone(), tokens], |inputs| Ok(vec![net.logits(&inputs[0], &inputs[1])?]))?;
    tensor_onnx::export(&graph, &["input_ids", "attention_mask"], &["logits"], &net.state_dict()?)?
        .save(&args.output)?;
    if let Some(path) = &args.log {
        let log = serde_json::json!({ "batches": seen, "losses": losses, "held_out": held_out });
        tensor_core::internal::write_file(path, &serde_json::to_vec(&log)?)?;
    }
    Ok(())
}
