//! From texts to batches of tokens, and from an encoder's output to embeddings.

use tensor_core::internal::{bail, ensure};
use tensor_core::prelude::*;
use tensor_generate::Tokenizer;
use tensor_generate::internal::{Pooling, token_input, unit_length};
use tensor_onnx::ValueInfo;

use crate::{Result, Source};

/// About what one more run costs, in tokens. A text joins a batch only if the others then need no more padding than this.
const RUN_COST: usize = 16;

/// The output of a model that pools by itself.
const POOLED: &str = "sentence_embedding";

/// Prepares texts for one encoder, whose folder has a `tokenizer.json`.
///
/// ```
/// use tensor_onnx::{Options, prelude::*};
/// use tensor_prepare::{Result, Source, Texts};
///
/// fn embed(sentences: &[&str]) -> Result<Vec<Vec<f32>>> {
///     let source = Source::open("all-MiniLM-L6-v2")?;
///     let model = Model::new(source.file(), &tensor_cpu::device(), &Options::default())?;
///     let (texts, mut vectors) = (Texts::new(&source)?, vec![Vec::new(); sentences.len()]);
///     for batch in texts.batches(sentences, 32)? {
///         let outputs = model.run(batch.inputs)?;
///         let embeddings = texts.embeddings(outputs.tensor(texts.output())?, &batch.lengths)?;
///         for (place, row) in (0..).zip(batch.rows) {
///             vectors[row] = embeddings.select(0, place)?.to_vec()?;
///         }
///     }
///     Ok(vectors)
/// }
/// ```
#[derive(Debug)]
pub struct Texts {
    tokenizer: Tokenizer,
    inputs: Vec<ValueInfo>,
    /// The number of tokens that the model takes, if it takes no other.
    fixed_length: Option<usize>,
    /// What sentence-transformers puts before each text.
    prompt: String,
    lowers_case: bool,
    output: String,
    /// The error is kept until embeddings are asked for, since tokens can be made all the same.
    pooling: Result<Pooling>,
    normalises: bool,
}

/// Some texts of like length, as a model takes them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TextBatch {
    /// The place of each text among those that were given.
    pub rows: Vec<usize>,
    /// The number of tokens of each, without padding.
    pub lengths: Vec<usize>,
    /// The model's inputs, by name.
    pub inputs: Vec<(String, Tensor)>,
}

impl Texts {
    /// Reads the tokenizer, and any files of sentence-transformers. A text is cut to the length that those give, or else
    /// to the most that the model reads.
    pub fn new(source: &Source) -> Result<Self> {
        let (folder, inputs, outputs) = (&source.folder, source.inputs()?, source.output_names());
        let Some(ids) = inputs.iter().find(|input| input.name.ends_with("input_ids")) else {
            bail!(Argument, "the model takes no tokens: it has no input named input_ids");
        };
        let fixed_length = ids.shape().and_then(|shape| shape.get(1)?.fixed());
        let Some(output) = outputs.iter().find(|name| **name == POOLED).or(outputs.first()) else {
            bail!(Format, "the model has no output");
        };
        let (stored, prompts) =
            (folder.json("sentence_bert_config.json")?, folder.json("config_sentence_transformers.json")?);
        let prompt = prompts["default_prompt_name"].as_str().and_then(|name| prompts["prompts"][name].as_str());
        let modules = folder.json("modules.json")?;
        let kinds = modules.as_array().into_iter().flatten();
        let kinds = Vec::from_iter(kinds.filter_map(|module| module["type"].as_str()?.rsplit('.').next()));

        let tokenizer = Tokenizer::load(folder)?;
        let own_length = stored["max_seq_length"].as_u64().and_then(|length| length.try_into().ok());
        let most_tokens = tokenizer.most_tokens(folder)?.min(own_length.unwrap_or(usize::MAX));
        let texts = Self {
            tokenizer,
            fixed_length,
            prompt: prompt.unwrap_or_default().into(),
            lowers_case: stored["do_lower_case"] == true,
            output: output.to_string(),
            pooling: if *output == POOLED {
                Ok(Pooling::Mean)
            } else {
                check_modules(&kinds).and(Pooling::read(folder))
            },
            normalises: kinds.is_empty() || kinds.contains(&"Normalize"),
            inputs,
        };
        texts.max_tokens(most_tokens)
    }

    /// Cuts each text to this many tokens instead.
    pub fn max_tokens(mut self, most: usize) -> Result<Self> {
        self.tokenizer.truncate(most.min(self.fixed_length.unwrap_or(most)))?;
        Ok(self)
    }

    /// Sorts the texts by their number of tokens, and pads them into batches of at most `batch_size`.
    pub fn batches(&self, texts: &[impl AsRef<str>], batch_size: usize) -> Result<Vec<TextBatch>> {
        ensure!(batch_size > 0, Argument, "a batch needs room for at least one text");
        let tokens = texts.iter().map(|text| self.tokens(text.as_ref())).collect::<Result<Vec<_>>>()?;
        let mut order = Vec::from_iter(0..texts.len());
        order.sort_by_key(|&row| tokens[row].len());
        // Without a mask, padding would change a text's result.
        let takes_mask = self.inputs.iter().any(|input| input.name.ends_with("attention_mask"));
        let most_padding = if takes_mask { RUN_COST } else { 0 };
        let length = |row: usize| self.fixed_length.unwrap_or(tokens[row].len());
        let (mut batches, mut rest) = (Vec::new(), &order[..]);
        while !rest.is_empty() {
            let joins = |&next: &usize| next * (length(rest[next]) - length(rest[next - 1])) <= most_padding;
            let count = 1 + (1..batch_size.min(rest.len())).take_while(joins).count();
            batches.push(self.batch(&rest[..count], &tokens)?);
            rest = &rest[count..];
        }
        Ok(batches)
    }

    fn tokens(&self, text: &str) -> Result<Vec<u32>> {
        let text = format!("{}{text}", self.prompt);
        self.tokenizer.encode(&if self.lowers_case { text.to_lowercase() } else { text }, true)
    }

    fn batch(&self, rows: &[usize], tokens: &[Vec<u32>]) -> Result<TextBatch> {
        let lengths = Vec::from_iter(rows.iter().map(|&row| tokens[row].len()));
        let shape = [rows.len(), self.fixed_length.or(lengths.last().copied()).unwrap_or_default()];
        let padding = self.tokenizer.named_token("pad_token").unwrap_or_default();
        let ids = Tensor::from_fn(&shape, |at| i64::from(*tokens[rows[at[0]]].get(at[1]).unwrap_or(&padding)))?;
        let mask = Tensor::from_fn(&shape, |at| i64::from(at[1] < lengths[at[0]]))?;
        let inputs = self.inputs.iter().map(|input| Ok((input.name.clone(), token_input(input, &ids, &mask)?)));
        Ok(TextBatch { rows: rows.into(), lengths, inputs: inputs.collect::<Result<_>>()? })
    }

    /// The name of the output that [`Texts::embeddings`] takes: `sentence_embedding`, or else the first.
    pub fn output(&self) -> &str {
        &self.output
    }

    /// A vector for each text of a batch, pooled as the folder's `1_Pooling/config.json` says, or else by the mean. Each has
    /// length 1, unless the folder has a `modules.json` with no `Normalize` in it.
    pub fn embeddings(&self, output: &Tensor, lengths: &[usize]) -> Result<Tensor> {
        let (shape, count, pooling) = (output.shape(), lengths.len(), self.pooling.clone()?);
        let fits = matches!(shape, [rows, _] | [rows, _, _] if *rows == count);
        ensure!(fits, Shape, "{shape:?} is not a vector for each of {count} texts, or for each of their tokens");
        let vector = |(row, &length): (i64, &usize)| {
            let own = output.select(0, row)?;
            ensure!(length > 0, Argument, "the text is empty");
            pooling.apply(&if own.rank() == 2 { own.narrow(0, 0, length)? } else { own })
        };
        let vectors = Tensor::stack(&(0..).zip(lengths).map(vector).collect::<Result<Vec<_>>>()?, 0)?;
        if self.normalises { unit_length(&vectors) } else { Ok(vectors) }
    }
}

/// Fails if sentence-transformers would do more than the model's file and the pooling do.
fn check_modules(kinds: &[&str]) -> Result<()> {
    match kinds.iter().find(|kind| !["Transformer", "Pooling", "Normalize"].contains(kind)) {
        Some(kind) => {
            bail!(Unsupported, "the model lacks the {kind} of modules.json: export it with the output {POOLED}")
        }
        None => Ok(()),
    }
}
