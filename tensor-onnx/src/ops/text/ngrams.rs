//! Counting n-grams.

use std::collections::{BTreeMap, HashMap};

use tensor_core::TensorType;
use tensor_core::prelude::*;

use crate::error::{bail, ensure};
use crate::ops::lookup::positions_in;
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[op("TfIdfVectorizer", 9, vectorise)];

/// For each length that is counted, the output column and the weight of each n-gram of tokens.
type Vocabulary = BTreeMap<usize, HashMap<Vec<i64>, (usize, f32)>>;

fn vocabulary(node: &Node, pool: &[i64], columns: &[usize]) -> Result<Vocabulary> {
    let lengths = node.attr::<usize>("min_gram_length")?..=node.attr("max_gram_length")?;
    let starts: Vec<usize> = node.attr("ngram_counts")?;
    let weights = node.attr_or("weights", vec![1.0; columns.len()])?;
    let (mut vocabulary, mut entries) = (Vocabulary::new(), columns.iter().copied().zip(weights));
    for (length, &start) in (1..).zip(&starts) {
        let grams = pool.get(start..starts.get(length).copied().unwrap_or(pool.len()));
        let Some(grams) = grams.filter(|grams| grams.len().is_multiple_of(length)) else {
            bail!(Argument, "ngram_counts {starts:?} does not cut a pool of {} into whole n-grams", pool.len());
        };
        for gram in grams.chunks(length) {
            let Some(entry) = entries.next() else { bail!(Argument, "ngram_indexes or weights has too few entries") };
            if lengths.contains(&length) {
                vocabulary.entry(length).or_default().insert(gram.into(), entry);
            }
        }
    }
    Ok(vocabulary)
}

/// A column's next value, from its present one and the weight of an n-gram that was found.
type Tally = fn(f32, f32) -> f32;

fn count(vocabulary: &Vocabulary, tally: Tally, skips: usize, tokens: &[i64], counts: &mut [f32]) -> Result<()> {
    let mut gram = Vec::new();
    for (&length, columns) in vocabulary {
        let widest = if length == 1 { 1 } else { skips.min(tokens.len()) + 1 };
        for gap in 1..=widest {
            tensor_core::limits::check()?;
            for window in tokens.windows((length - 1) * gap + 1) {
                gram.clear();
                gram.extend(window.iter().step_by(gap));
                if let Some(&(column, weight)) = columns.get(&gram) {
                    counts[column] = tally(counts[column], weight);
                }
            }
        }
    }
    Ok(())
}

fn vectorise(node: &Node) -> Result<Expr> {
    let pool = match node.optional_attr::<Vec<String>>("pool_strings")?.filter(|words| !words.is_empty()) {
        Some(words) => Tensor::from_strings(words.clone(), &[words.len()])?,
        None => Tensor::vector(node.attr::<Vec<i64>>("pool_int64s")?),
    };
    let columns: Vec<usize> = node.attr("ngram_indexes")?;
    let vocabulary = vocabulary(node, &positions_in(node, &pool.lazy(), &pool)?.value()?.to_vec()?, &columns)?;
    let (width, skips) = (columns.iter().max().map_or(0, |last| last.saturating_add(1)), node.attr("max_skip_count")?);

    let tokens = positions_in(node, node.input(0)?, &pool)?;
    let tokens = tokens.along(0, tokens.ndim()?.max(1))?;
    let rows = tokens.ndim()? - 1;
    ensure!(rows < 2, Shape, "expected [tokens] or [rows, tokens], but got {}", node.input(0)?.ty());
    let ty = TensorType::new(DType::F32, tokens.dims()?[..rows].iter().chain([&width.into()]));
    let modes: [(_, Tally); 3] =
        [("TF", |sum, _| sum + 1.0), ("IDF", |_, weight| weight), ("TFIDF", |sum, weight| sum + weight)];
    let tally = node.choice("mode", &modes)?;
    node.host([&tokens], ty, move |[tokens]| {
        let mut counts = Tensor::zeros(&[&tokens.shape()[..rows], &[width]].concat(), DType::F32)?;
        let targets = counts.raw_mut::<f32>()?.0.chunks_mut(width.max(1));
        for (row, target) in tokens.to_vec::<i64>()?.chunks(tokens.shape()[rows].max(1)).zip(targets) {
            count(&vocabulary, tally, skips, row, target)?;
        }
        Ok(counts)
    })
}
