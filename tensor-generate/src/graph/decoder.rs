//! Loading a decoder, finding out what it can do, and running it.

use std::sync::{Arc, OnceLock};

use tensor_core::internal::{bail, ensure};
use tensor_core::prelude::*;
use tensor_onnx::{Model, Session, State};

use super::cache::Cache;
use super::states::{self, present_name};
use super::step::{Role, Step, find, role};
use super::{Encoder, Values, fitted, rewrite};
use crate::choice::scores::shortlist;
use crate::config::Config;
use crate::{Folder, Options, Result};

/// The tokens of a prompt that one run reads. More would take memory and gain no speed.
const CHUNK: usize = 512;

#[derive(Debug)]
pub(crate) struct Decoder {
    model: Arc<Model>,
    embeddings: Option<Encoder>,
    /// One for each of the model's inputs, which is `None` for a state.
    roles: Vec<Option<Role>>,
    states: Vec<State>,
    logits: String,
    /// How many of the states grow with the tokens.
    growing: usize,
    /// Whether one scale quantises all the tokens of a run, so that each changes the others' results.
    mixes_tokens: bool,
    mixes_sequences: OnceLock<bool>,
}

/// The scores of each token to come next: `[sequences, positions, vocabulary]`.
#[derive(Clone)]
pub(crate) struct Logits {
    values: Vec<f32>,
    pub positions: usize,
    pub vocabulary: usize,
}

impl Logits {
    pub fn row(&mut self, sequence: usize, position: usize) -> &mut [f32] {
        &mut self.values[(sequence * self.positions + position) * self.vocabulary..][..self.vocabulary]
    }
}

impl Decoder {
    pub fn load(folder: &Folder, config: &Config, device: &Device, options: &Options) -> Result<Self> {
        let stems: &[&str] =
            if config.has_encoder() { &["decoder_model_merged"] } else { &["model", "decoder_model_merged"] };
        let mut file = folder.model(config.file("decoder"), stems)?;
        let graph = file.outline_mut().graph.get_or_insert_default();
        let Some(position) = graph.output.iter().position(|output| config.usual_name(output.name()) == "logits") else {
            bail!(Unsupported, "the model has no output named logits, so it does not generate text");
        };
        let is_stored = |name: &str| graph.initializer.iter().any(|tensor| tensor.name() == name);
        let inputs = graph.input.iter().map(|input| input.name()).filter(|name| !is_stored(name));
        let (known, unexplained): (Vec<String>, Vec<String>) =
            inputs.map(String::from).partition(|name| role(config.usual_name(name)).is_some());
        let links = states::link(graph, &unexplained, position, config)?;
        ensure!(
            !links.is_empty(),
            Unsupported,
            "the model has no cache of keys: export it with a task that ends on -with-past"
        );

        let has = |wanted: Role| known.iter().any(|name| role(config.usual_name(name)) == Some(wanted));
        if !has(Role::KeptCount) {
            rewrite::keep_last(graph, position);
        }
        let growing = Vec::from_iter(links.iter().filter(|link| link.token_axis.is_some()));
        if options.half_cache {
            growing.iter().try_for_each(|link| rewrite::halve(graph, link))?;
        }
        let fills = rewrite::uses(graph, &|operator| operator == "GroupQueryAttention");
        let state = |link: &states::Link| {
            let state = State::new(&link.input, &link.output).batch_axis(link.batch_axis);
            match link.token_axis {
                Some(axis) if fills => state.fills_along(axis),
                Some(axis) => state.appends_along(axis),
                None => state,
            }
        };
        let mixes_tokens = rewrite::uses(graph, &|operator| operator.starts_with("DynamicQuantize"));
        let logits = graph.output[position].name().to_owned();
        // The first run has an empty cache, which the declared shapes do not foresee.
        let model = Model::new(&file, device, &rewrite::with_operators(options.model.clone().precompile(false)))?;
        let embeddings = || Encoder::new(&folder.model(config.file("embedding"), &["embed_tokens"])?, device, options);
        Ok(Self {
            embeddings: has(Role::Embeddings).then(embeddings).transpose()?,
            roles: model.inputs().iter().map(|input| role(config.usual_name(&input.name))).collect(),
            model: Arc::new(model),
            states: links.iter().map(state).collect(),
            growing: growing.len(),
            mixes_sequences: OnceLock::new(),
            logits,
            mixes_tokens,
        })
    }

    /// The cache of one sequence with no tokens, given what an encoder gave for it, if there is one.
    pub fn start(&self, encoded: Values) -> Result<Cache> {
        Ok(Cache { session: Session::new(self.model.clone(), self.states.clone(), 1)?, lengths: vec![0], encoded })
    }

    /// Compiles the graph of an encoder's decoder and packs its weights, by two runs on zeros. A graph that does not declare
    /// their shape is left to its first real run, which also reports any fault.
    #[cfg(feature = "speech")]
    pub fn warm_up(&self) {
        let encoded = self.model.inputs().iter().zip(&self.roles).filter(|(_, role)| **role == Some(Role::Encoded));
        let encoded = encoded.filter_map(|(input, _)| Some((String::new(), super::zeros(input, |_| 1).ok()?)));
        let _ = self
            .start(encoded.collect())
            .and_then(|mut cache| (0..2).try_for_each(|_| self.run(&mut cache, &[0], 1).map(drop)));
    }

    /// Whether a run after the first may read several tokens. A merged graph was traced with one, and may lack its causal mask.
    pub fn reads_many(&self) -> bool {
        !self.roles.contains(&Some(Role::HasRun))
    }

    /// Whether a cache can be cut back.
    pub fn rewinds(&self) -> bool {
        self.growing == self.states.len()
    }

    /// Whether a run can check guessed tokens, and give just what it would one token at a time.
    pub fn checks_guesses(&self) -> bool {
        self.reads_many() && self.rewinds() && !self.mixes_tokens
    }

    /// Whether sequences of different lengths give together what each gives alone. That rests on how the graph counts
    /// positions, so it is tried once.
    pub fn batches(&self) -> bool {
        !self.mixes_tokens && !*self.mixes_sequences.get_or_init(|| self.is_changed_by_padding().unwrap_or(true))
    }

    fn is_changed_by_padding(&self) -> Result<bool> {
        /// Above the rounding of 16-bit floats, and far below what a wrong position does.
        const TOLERANCE: f32 = 5e-3;
        let (mut short, mut long) = (self.start(Vec::new())?, self.start(Vec::new())?);
        self.run(&mut short, &[5, 6, 7], 1)?;
        self.run(&mut long, &Vec::from_iter((0..24).map(|index| 3 + index % 7)), 1)?;
        let mut alone = self.run(&mut short.clone(), &[8], 1)?;
        short.join(long)?;
        let mut together = self.run(&mut short, &[8, 9], 1)?;
        let (alone, together) = (alone.row(0, 0), together.row(0, 0));
        let (low, high) =
            alone.iter().fold((f32::MAX, f32::MIN), |(low, high), &score| (low.min(score), high.max(score)));
        Ok(!alone.iter().zip(together).all(|(a, b)| a == b || (a - *b).abs() <= TOLERANCE * (high - low)))
    }

    /// Reads the first of these tokens of a lone sequence, as many as one run should, and gives the last logits.
    pub fn read_some(&self, cache: &mut Cache, tokens: &[u32]) -> Result<Logits> {
        let most = match (self.reads_many(), cache.len()) {
            (true, _) => CHUNK,
            (false, 0) => tokens.len(),
            (false, _) => 1,
        };
        // Even chunks leave no short one at the end.
        self.run(cache, &tokens[..tokens.len().div_ceil(tokens.len().div_ceil(most))], 1)
    }

    /// Reads the `tokens` after those that a lone sequence's cache has, of which there must be some.
    pub fn read(&self, cache: &mut Cache, tokens: &[u32]) -> Result<Logits> {
        loop {
            let logits = self.read_some(cache, &tokens[cache.len()..])?;
            if cache.len() == tokens.len() {
                return Ok(logits);
            }
        }
    }

    /// Adds as many `tokens` to each sequence, and gives the logits of up to `kept` of the last.
    pub fn run(&self, cache: &mut Cache, tokens: &[u32], kept: usize) -> Result<Logits> {
        self.run_for_best(cache, tokens, kept, None)
    }

    /// As [`Decoder::run`], for a caller that needs only the `best` so many scores of each row. The others may be `-inf`.
    pub fn run_for_best(&self, cache: &mut Cache, tokens: &[u32], kept: usize, best: Option<usize>) -> Result<Logits> {
        let (sequences, is_first) = (cache.lengths.len(), cache.len() == 0);
        let embedded = self.embeddings.as_ref().map(|graph| graph.read(tokens, sequences)).transpose()?;
        let step = Step { cache, tokens, kept, embedded: embedded.unwrap_or_default(), has_places: self.growing > 0 };
        let fed = self.model.inputs().iter().zip(&self.roles).filter_map(|(input, role)| Some((input, (*role)?)));
        let inputs = fed.clone().map(|(input, role)| Ok((&input.name, fitted(input, step.value(input, role)?)?)));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let mut outputs = cache.session.run(inputs)?;
        cache.lengths.iter_mut().for_each(|length| *length += tokens.len() / sequences);
        for name in fed.filter(|(_, role)| is_first && *role == Role::Cross).map(|(input, _)| present_name(&input.name))
        {
            if find(&cache.encoded, &name).is_none() {
                // Each later run reads it head by head.
                let value = outputs.take(&name)?.into_tensor()?.contiguous()?;
                cache.encoded.push((name, value));
            }
        }
        let logits = outputs.take(&self.logits)?.into_tensor()?;
        let logits = if logits.rank() == 2 { logits.unsqueeze(1)? } else { logits };
        let (&[rows, all @ (1..), vocabulary @ (1..)], shape) = (logits.shape(), logits.shape()) else {
            bail!(Shape, "the logits are {:?}, and not [sequences, positions, tokens]", logits.shape());
        };
        ensure!(rows == sequences, Shape, "the logits of {sequences} sequences are {shape:?}");
        let positions = kept.min(all);
        let scores = logits.narrow(1, all - positions, positions)?.cast(DType::F32)?;
        let values = match best.filter(|_| !scores.device().uses_host_memory()) {
            Some(count) => shortlist(&scores, count)?,
            None => scores.to_vec()?,
        };
        Ok(Logits { values, positions, vocabulary })
    }
}
