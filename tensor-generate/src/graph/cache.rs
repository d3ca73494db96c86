//! What a decoder holds of the tokens that it has read.

use std::sync::Arc;

use tensor_onnx::{Model, Session};

use super::Values;
use crate::Result;

/// What a decoder holds of some sequences.
#[derive(Clone, Debug)]
pub(crate) struct Cache {
    pub(super) session: Session<Arc<Model>>,
    pub(super) lengths: Vec<usize>,
    /// What an encoder gave for one input, which all the sequences share, and the keys and values of that.
    pub(super) encoded: Values,
}

impl Cache {
    /// The tokens of its longest sequence.
    pub fn len(&self) -> usize {
        self.lengths.iter().copied().max().unwrap_or(0)
    }

    /// Cuts a lone sequence back to so many tokens.
    pub fn truncate(&mut self, length: usize) -> Result<()> {
        if length < self.len() {
            self.session.truncate(&[length])?;
            self.lengths = vec![length];
        }
        Ok(())
    }

    /// Keeps these of its sequences, in this order.
    pub fn reorder(&mut self, sequences: &[usize]) -> Result<()> {
        if !sequences.iter().copied().eq(0..self.lengths.len()) {
            self.session.reorder(sequences)?;
            self.lengths = sequences.iter().map(|&sequence| self.lengths[sequence]).collect();
        }
        Ok(())
    }

    pub fn join(&mut self, other: Self) -> Result<()> {
        self.lengths.extend(other.lengths);
        self.session.join(other.session)
    }
}
