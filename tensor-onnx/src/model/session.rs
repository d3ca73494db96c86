//! A model with state that lasts from one run to the next.

use std::borrow::Borrow;

use tensor_core::Value;
use tensor_core::prelude::*;

use super::{Model, Outputs};
use crate::error::{bail, ensure};
use crate::{Result, ValueInfo};

/// An output of a model that is one of its inputs on the next run, such as a decoder's cache of keys.
#[derive(Clone, Debug)]
pub struct State {
    input: String,
    output: String,
    batch_axis: usize,
    tokens: Option<(usize, Growth)>,
}

/// Where a run puts a sequence's new tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Growth {
    AfterAll,
    AfterOwn,
}

impl State {
    /// A state of a fixed size, such as a recurrent layer's, with an entry for each sequence along axis 0.
    pub fn new(input: impl Into<String>, output: impl Into<String>) -> Self {
        Self { input: input.into(), output: output.into(), batch_axis: 0, tokens: None }
    }

    /// Sets the axis that counts the sequences.
    pub fn batch_axis(self, batch_axis: usize) -> Self {
        Self { batch_axis, ..self }
    }

    /// Makes it a cache to whose `axis` each run appends its tokens, as `Concat` and `Attention` do. A shorter sequence is
    /// left with a gap, which [`Session::mask`] shows.
    pub fn appends_along(self, axis: usize) -> Self {
        Self { tokens: Some((axis, Growth::AfterAll)), ..self }
    }

    /// Makes it a cache along whose `axis` each run puts a sequence's tokens right after its own last one, as
    /// `GroupQueryAttention` does.
    pub fn fills_along(self, axis: usize) -> Self {
        Self { tokens: Some((axis, Growth::AfterOwn)), ..self }
    }

    /// Zeros of the declared shape, for so many sequences with no tokens.
    fn first(&self, declared: &ValueInfo, sequences: usize) -> Result<Tensor> {
        let size = |(axis, size): (usize, &crate::Size)| match self.tokens {
            Some((tokens, _)) if axis == tokens => Some(0),
            _ if axis == self.batch_axis => Some(sequences),
            _ => size.fixed(),
        };
        let shape = declared.shape().and_then(|shape| shape.iter().enumerate().map(size).collect::<Option<Vec<_>>>());
        let Some((shape, dtype)) = shape.zip(declared.dtype()) else {
            bail!(Argument, "the model leaves the shape of {declared} open: pass its first value to the first run");
        };
        Tensor::zeros(&shape, dtype)
    }

    /// The places that `value` has for tokens, if this is a cache.
    fn places(&self, value: &Tensor, sequences: usize) -> Result<Option<usize>> {
        let (name, shape) = (&self.input, value.shape());
        let fits =
            shape.get(self.batch_axis) == Some(&sequences) && self.tokens.is_none_or(|(axis, _)| axis < shape.len());
        ensure!(fits, Shape, "the state {name:?} is {shape:?}, which does not fit its axes and {sequences} sequences");
        Ok(self.tokens.map(|(axis, _)| shape[axis]))
    }
}

/// Runs a model again and again on a batch of sequences, and passes its [`State`]s from each run to the next.
///
/// A cache grows in place, and stays on the model's device. A clone is a copy of the state, to continue in another way;
/// it costs nothing until one of the two runs. `M` is a [`Model`], a reference to one or an `Arc` of one.
///
/// ```no_run
/// use tensor_onnx::{Session, State, prelude::*};
///
/// let model = Model::load("decoder.onnx", &tensor_cpu::device())?;
/// let cache = ["key", "value"].map(|kind| State::new(format!("past.{kind}"), format!("present.{kind}")).appends_along(2));
/// let mut session = Session::new(&model, cache, 1)?;
/// let outputs = session.run([("input_ids", Tensor::from_slice(&[464i64, 3139], &[1, 2])?)])?;
/// assert_eq!(session.lengths(), [2]);
/// session.truncate(&[1])?;
/// # Ok::<(), tensor_onnx::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Session<M> {
    model: M,
    states: Vec<State>,
    /// One for each state, `None` before its first run.
    values: Vec<Option<Tensor>>,
    /// For each sequence and each place of the caches, whether it holds one of the sequence's tokens.
    held: Vec<Vec<bool>>,
    /// Whether a run has taken the values and not given them back.
    is_lost: bool,
}

impl<M: Borrow<Model>> Session<M> {
    /// A session of so many sequences. Each state starts as zeros, with no tokens.
    pub fn new(model: M, states: impl IntoIterator<Item = State>, sequences: usize) -> Result<Self> {
        let states: Vec<State> = states.into_iter().collect();
        for (index, State { input, output, batch_axis, tokens }) in states.iter().enumerate() {
            let has = |infos: &[ValueInfo], name: &str| infos.iter().any(|info| info.name == name);
            ensure!(has(model.borrow().inputs(), input), Argument, "the model has no input {input:?}");
            ensure!(has(model.borrow().outputs(), output), Argument, "the model has no output {output:?}");
            let is_repeated = states[..index].iter().any(|other| other.input == *input || other.output == *output);
            ensure!(!is_repeated, Argument, "{input:?} or {output:?} is in two states");
            let is_distinct = tokens.is_none_or(|(axis, _)| axis != *batch_axis);
            ensure!(is_distinct, Argument, "axis {batch_axis} of {input:?} cannot count both sequences and tokens");
        }
        let growths: Vec<Growth> = states.iter().filter_map(|state| Some(state.tokens?.1)).collect();
        ensure!(growths.windows(2).all(|pair| pair[0] == pair[1]), Argument, "the caches must all append, or all fill");
        Ok(Self { model, values: vec![None; states.len()], states, held: vec![Vec::new(); sequences], is_lost: false })
    }

    /// Runs the model on its other inputs, and gives its other outputs. An input that names a state replaces it.
    ///
    /// All the tokens that the run adds count as each sequence's; [`Session::truncate`] takes padding off again. A run that
    /// fails has used the state up, and the session then gives errors until [`Session::clear`].
    pub fn run(&mut self, inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>) -> Result<Outputs> {
        let inputs = self.with_states(inputs)?;
        let outputs = self.model.borrow().run(inputs)?;
        self.keep_states(outputs)
    }

    /// As [`Session::run`], without blocking the thread while a device works.
    pub async fn run_async(
        &mut self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
    ) -> Result<Outputs> {
        let inputs = self.with_states(inputs)?;
        let outputs = self.model.borrow().run_async(inputs).await?;
        self.keep_states(outputs)
    }

    /// How many tokens the caches hold of each sequence.
    pub fn lengths(&self) -> Vec<usize> {
        self.held.iter().map(|places| places.iter().filter(|&&is_held| is_held).count()).collect()
    }

    /// The attention mask for a run that adds so many `new` tokens: `[sequences, places + new]` of `i64`, with 1 at each
    /// place that will then hold a token.
    pub fn mask(&self, new: usize) -> Result<Tensor> {
        let held = self.held_after(new);
        let shape = [held.len(), self.places() + new];
        Tensor::from_vec(held.into_iter().flatten().map(i64::from).collect(), &shape)
    }

    /// Keeps only so many of the first tokens of each sequence. It moves no data. A state of a fixed size cannot go back.
    pub fn truncate(&mut self, lengths: &[usize]) -> Result<()> {
        self.check_is_whole()?;
        let old = self.lengths();
        let fits = lengths.len() == old.len() && lengths.iter().zip(&old).all(|(new, old)| new <= old);
        ensure!(fits, Argument, "cannot cut sequences of {old:?} tokens to {lengths:?}");
        if let Some(fixed) = self.states.iter().find(|state| state.tokens.is_none() && lengths != old) {
            bail!(Argument, "the state {:?} has no axis of tokens to cut: go back to a clone instead", fixed.input);
        }
        for (places, &length) in self.held.iter_mut().zip(lengths) {
            places.iter_mut().filter(|is_held| **is_held).skip(length).for_each(|is_held| *is_held = false);
        }
        self.drop_unused_places()
    }

    /// Makes the batch these of its sequences, in this order. One may be named twice, as in beam search, or not at all.
    pub fn reorder(&mut self, sequences: &[usize]) -> Result<()> {
        self.check_is_whole()?;
        let count = self.held.len();
        ensure!(
            sequences.iter().all(|&index| index < count),
            Index,
            "{sequences:?} are not all among {count} sequences"
        );
        let indices = Tensor::from_scalars(sequences.iter().copied(), DType::I64, &[sequences.len()])?;
        let pick = |(state, value): (&State, &Option<Tensor>)| {
            value.as_ref().map(|value| value.index_select(state.batch_axis, &indices)).transpose()
        };
        self.values = self.states.iter().zip(&self.values).map(pick).collect::<Result<_>>()?;
        self.held = sequences.iter().map(|&index| self.held[index].clone()).collect();
        self.drop_unused_places()
    }

    /// Adds the sequences of another session, with the same states, after its own. Both must have run.
    pub fn join(&mut self, mut other: Self) -> Result<()> {
        let names = |session: &Self| Vec::from_iter(session.states.iter().map(|state| state.input.clone()));
        ensure!(names(self) == names(&other), Argument, "the sessions have different states");
        let has_run = |session: &Self| !session.is_lost && session.values.iter().all(Option::is_some);
        ensure!(has_run(self) && has_run(&other), Argument, "a session can be joined only after a run that succeeded");
        let (places, fills) = (self.places().max(other.places()), self.fills());
        // The padding goes where the next run will not put its tokens behind it.
        let padding = |own: usize| if fills { (0, places - own) } else { (places - own, 0) };
        self.is_lost = true;
        for ((state, own), others) in self.states.iter().zip(&mut self.values).zip(&mut other.values) {
            let padded = |value: Tensor| match state.tokens {
                Some((axis, _)) if value.shape()[axis] < places => {
                    let widths =
                        (axis..value.rank()).map(|at| if at == axis { padding(value.shape()[axis]) } else { (0, 0) });
                    value.pad(widths, 0)
                }
                _ => Ok(value),
            };
            let parts = own.take().into_iter().chain(others.take()).map(padded).collect::<Result<Vec<_>>>()?;
            *own = Some(Tensor::concat(&parts, state.batch_axis)?);
        }
        self.held.append(&mut other.held);
        for held in &mut self.held {
            let (before, after) = padding(held.len());
            *held = [&vec![false; before][..], held, &vec![false; after]].concat();
        }
        self.is_lost = false;
        Ok(())
    }

    /// Starts every sequence again.
    pub fn clear(&mut self) {
        self.values.fill(None);
        self.held.fill(Vec::new());
        self.is_lost = false;
    }

    fn check_is_whole(&self) -> Result<()> {
        ensure!(!self.is_lost, Argument, "the session lost its state in a run that failed: clear it");
        Ok(())
    }

    /// The size of the caches' axes of tokens.
    fn places(&self) -> usize {
        self.held.first().map_or(0, Vec::len)
    }

    fn fills(&self) -> bool {
        self.states.iter().any(|state| matches!(state.tokens, Some((_, Growth::AfterOwn))))
    }

    /// What [`Session::held`] will be once each sequence has so many `new` tokens.
    fn held_after(&self, new: usize) -> Vec<Vec<bool>> {
        let fills = self.fills();
        let grown = |places: &Vec<bool>| {
            let added = std::iter::repeat_n(true, new);
            let old = places.iter().copied();
            if fills { added.chain(old).collect() } else { old.chain(added).collect() }
        };
        self.held.iter().map(grown).collect()
    }

    /// Cuts the caches to the stretch of places that any sequence holds.
    fn drop_unused_places(&mut self) -> Result<()> {
        let ends = self.held.iter().filter_map(|places| places.iter().rposition(|&is_held| is_held));
        let used = ends.max().map_or(0, |last| last + 1);
        let starts = self.held.iter().filter_map(|places| places.iter().position(|&is_held| is_held));
        let first = starts.min().unwrap_or(0);
        self.held.iter_mut().for_each(|places| *places = places[first..used].to_vec());
        for (state, value) in self.states.iter().zip(&mut self.values) {
            if let (Some((axis, _)), Some(cache)) = (state.tokens, value) {
                *cache = cache.narrow(axis, first, used - first)?;
            }
        }
        Ok(())
    }

    /// The caller's inputs, and the states that are not among them.
    fn with_states(
        &mut self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
    ) -> Result<Vec<(String, Value)>> {
        self.check_is_whole()?;
        let mut inputs: Vec<(String, Value)> =
            inputs.into_iter().map(|(name, x)| (name.as_ref().into(), x.into())).collect();
        let given = inputs.len();
        let is_given =
            |inputs: &[(String, Value)], state: &State| inputs[..given].iter().any(|(name, _)| *name == state.input);
        for (state, value) in self.states.iter().zip(&mut self.values).filter(|(_, value)| value.is_none()) {
            let declared = self.model.borrow().inputs().iter().find(|input| input.name == state.input);
            let declared = declared.filter(|_| !is_given(&inputs, state));
            *value = declared.map(|declared| state.first(declared, self.held.len())).transpose()?;
        }
        // The run must be each cache's only owner, to write behind it.
        self.is_lost = true;
        for (state, value) in self.states.iter().zip(&mut self.values) {
            let own = value.take().filter(|_| !is_given(&inputs, state));
            inputs.extend(own.map(|value| (state.input.clone(), value.into())));
        }
        Ok(inputs)
    }

    fn keep_states(&mut self, mut outputs: Outputs) -> Result<Outputs> {
        let mut grown = None;
        for (state, value) in self.states.iter().zip(&mut self.values) {
            let next = value.insert(outputs.take(&state.output)?.into_tensor()?);
            let Some(places) = state.places(next, self.held.len())? else { continue };
            let others = *grown.get_or_insert(places);
            ensure!(places == others, Shape, "{:?} holds {places} tokens, but another cache {others}", state.output);
        }
        let (old, new) = (self.places(), grown.unwrap_or(0));
        ensure!(new >= old, Shape, "the caches went from {old} tokens to {new}: make them states of a fixed size");
        (self.held, self.is_lost) = (self.held_after(new - old), false);
        Ok(outputs)
    }
}
