//! Ops that stand for several others, which a backend runs as one kernel.

use std::sync::Arc;

use super::{Op, Program};
use crate::Result;
use crate::error::bail;

/// One op, the *core*, with a map before it, after it, or both.
///
/// The inputs of [`Op::Fused`] are the prologue's, then the core's, then the epilogue's. Each part takes the result of the
/// one before it as its input 0, which is therefore not among them. [`Op::parts`] deals them out.
#[derive(Clone, Debug, Hash)]
#[non_exhaustive]
pub struct Fused {
    /// The map that gives the core its input 0.
    pub prologue: Option<Stage>,
    /// An op with one output that a backend can have a kernel for: neither a map, a scatter nor fused itself.
    pub core: Op,
    /// How many of the fused op's inputs the core takes.
    pub operands: usize,
    /// The map that follows the core. It keeps the shape of the core's result.
    pub epilogue: Option<Stage>,
    /// How the core may compute its sums.
    pub precision: Precision,
}

/// The prologue or the epilogue of a [`Fused`] op.
#[derive(Clone, Debug, Hash)]
pub struct Stage {
    /// What it computes.
    pub program: Program,
    /// How many of the fused op's inputs it takes.
    pub operands: usize,
}

/// How a product or a convolution may compute its sums. A kernel may always be more exact than it is asked to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// As sums of the very products that define it, in any order.
    Direct,
    /// By any method whose errors are near the element type's rounding, such as Winograd's.
    Full,
    /// As `Full`, or with operands rounded to a narrower type on a device that was opened for that.
    #[default]
    Any,
}

impl Fused {
    /// `core`, alone as yet, on so many inputs.
    pub fn new(core: Op, operands: usize) -> Self {
        Self { prologue: None, core, operands, epilogue: None, precision: Precision::Any }
    }

    /// Has `program`, on so many inputs, compute what was the core's input 0.
    pub fn after(self, program: Program, operands: usize) -> Self {
        let own = self.operands.saturating_sub(usize::from(self.prologue.is_none()));
        Self { prologue: Some(Stage { program, operands }), operands: own, ..self }
    }

    /// Has `program` follow the core, on its result and so many more inputs.
    pub fn then(self, program: Program, operands: usize) -> Self {
        Self { epilogue: Some(Stage { program, operands }), ..self }
    }

    /// Sets how the core may compute its sums.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// How many inputs it takes in all.
    pub fn input_count(&self) -> usize {
        let stages = self.prologue.iter().chain(&self.epilogue);
        stages.fold(self.operands, |count, stage| count.saturating_add(stage.operands))
    }

    /// Each part with its share of `inputs`.
    pub fn parts<'a, T>(&'a self, inputs: &'a [T]) -> Result<Parts<'a, T>> {
        if inputs.len() != self.input_count() {
            bail!(Argument, "{} takes {} inputs, but got {}", self.name(), self.input_count(), inputs.len());
        }
        let (before, rest) = inputs.split_at(self.prologue.as_ref().map_or(0, |stage| stage.operands));
        let (operands, after) = rest.split_at(self.operands);
        Ok(Parts {
            prologue: self.prologue.as_ref().map(|stage| (&stage.program, before)),
            core: &self.core,
            operands,
            epilogue: self.epilogue.as_ref().map(|stage| (&stage.program, after)),
            precision: self.precision,
        })
    }

    pub(super) fn name(&self) -> String {
        let (before, after) = (self.prologue.as_ref().map(|_| "Map+"), self.epilogue.as_ref().map(|_| "+Map"));
        format!("{}{}{}", before.unwrap_or_default(), self.core.name(), after.unwrap_or_default())
    }
}

impl From<Fused> for Op {
    fn from(fused: Fused) -> Self {
        Self::Fused(Arc::new(fused))
    }
}

/// An op taken apart, with its inputs or anything that there is one of for each input.
#[derive(Debug)]
#[non_exhaustive]
pub struct Parts<'a, T> {
    /// The map before the core, and its inputs.
    pub prologue: Option<(&'a Program, &'a [T])>,
    /// The op itself, if it is not fused.
    pub core: &'a Op,
    /// The core's inputs, but for the prologue's result.
    pub operands: &'a [T],
    /// The map after the core, and its inputs but for the core's result.
    pub epilogue: Option<(&'a Program, &'a [T])>,
    /// How the core may compute its sums.
    pub precision: Precision,
}

impl Op {
    /// The parts of a [`Fused`] op. Any other op is a core alone, so one piece of code can serve both.
    #[inline]
    pub fn parts<'a, T>(&'a self, inputs: &'a [T]) -> Result<Parts<'a, T>> {
        match self {
            Self::Fused(fused) => fused.parts(inputs),
            core => Ok(Parts { prologue: None, core, operands: inputs, epilogue: None, precision: Precision::Any }),
        }
    }

    /// The core of a [`Fused`] op, and any other op itself.
    #[inline]
    pub fn core(&self) -> &Self {
        if let Self::Fused(fused) = self { &fused.core } else { self }
    }
}

/// The layers of an [`Op::Chain`], each with its inputs but the first, which the layer before gives it.
/// Input 0 of the chain is that of the first layer.
pub fn chain_layers<'a, T>(chain: &'a [Fused], inputs: &'a [T]) -> Result<SmallLayers<'a, T>> {
    let mut rest = inputs.get(1..);
    let mut deal = |layer: &'a Fused| {
        let (own, later) = rest?.split_at_checked(layer.input_count().checked_sub(1)?)?;
        rest = Some(later);
        Some((layer, own))
    };
    match chain.iter().map(&mut deal).collect::<Option<SmallLayers<T>>>() {
        Some(layers) if !layers.is_empty() && rest.is_some_and(<[T]>::is_empty) => Ok(layers),
        _ => bail!(Argument, "a chain of {} layers cannot take {} inputs", chain.len(), inputs.len()),
    }
}

type SmallLayers<'a, T> = smallvec::SmallVec<[(&'a Fused, &'a [T]); 3]>;
