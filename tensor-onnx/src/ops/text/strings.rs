//! Joining, splitting, filtering and matching strings.

use std::collections::HashSet;

use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType};

use super::pattern::Pattern;
use crate::error::ensure;
use crate::ops::{Entry, multi, op};
use crate::{Node, Result};

pub(in crate::ops) const OPERATORS: &[Entry] = &[
    op("RegexFullMatch", 20, full_match),
    op("StringConcat", 20, concat),
    op("StringNormalizer", 10, normalise),
    multi("StringSplit", 20, split),
];

fn full_match(node: &Node) -> Result<Expr> {
    let (x, pattern) = (node.input(0)?, Pattern::new(&node.attr::<String>("pattern")?)?);
    node.host([x], TensorType::new(DType::Bool, x.dims()?), move |[x]| {
        Tensor::from_vec(x.to_strings()?.iter().map(|text| pattern.matches_all_of(text)).collect(), x.shape())
    })
}

fn concat(node: &Node) -> Result<Expr> {
    let heads = node.input(0)?.expand(node.input(1)?.dims()?)?;
    node.host([&heads, &node.input(1)?.broadcast_to(heads.dims()?)?], heads.tensor_type()?, |[heads, tails]| {
        let joined = heads.to_strings()?.into_iter().zip(tails.to_strings()?).map(|(head, tail)| head + &tail);
        Tensor::from_strings(joined.collect(), heads.shape())
    })
}

/// Cases follow Unicode's default mapping, whatever the `locale`.
fn normalise(node: &Node) -> Result<Expr> {
    type Recase = fn(&str) -> String;
    let actions: [(_, Recase); 3] =
        [("NONE", str::to_owned), ("LOWER", str::to_lowercase), ("UPPER", str::to_uppercase)];
    let recase = node.choice("case_change_action", &actions)?;
    let fold: Recase = if node.attr_or("is_case_sensitive", false)? { str::to_owned } else { str::to_lowercase };
    let stopwords: HashSet<String> =
        node.attr_or("stopwords", Vec::<String>::new())?.iter().map(|word| fold(word)).collect();
    let x = node.input(0)?;
    let rank = x.ndim()?;
    ensure!(rank == 1 || rank == 2, Shape, "expected [words] or [1, words], but got {}", x.ty());
    let words = if rank == 2 { x.squeeze(0)? } else { x.clone() };
    let kept = node.host([&words], TensorType::new(DType::String, [Dim::unknown()]), move |[words]| {
        let words = words.to_strings()?;
        let mut kept: Vec<String> =
            words.iter().filter(|word| !stopwords.contains(&fold(word))).map(|word| recase(word)).collect();
        let len = kept.len().max(1);
        kept.resize(len, String::new());
        Tensor::from_strings(kept, &[len])
    });
    kept?.along(rank - 1, rank)
}

/// Python's `text.split(delimiter, most - 1)`: with no delimiter, any run of white space is one.
fn pieces(text: &str, delimiter: &str, most: usize) -> Vec<String> {
    if !delimiter.is_empty() {
        return text.splitn(most, delimiter).map(String::from).collect();
    }
    let (mut pieces, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let (piece, after) =
            rest.split_once(char::is_whitespace).filter(|_| pieces.len() + 1 < most).unwrap_or((rest, ""));
        pieces.push(piece.to_owned());
        rest = after.trim_start();
    }
    pieces
}

fn split(node: &Node) -> Result<Vec<Expr>> {
    let (x, delimiter) = (node.input(0)?, node.attr_or("delimiter", String::new())?);
    let most = usize::try_from(node.attr_or("maxsplit", -1i64)?).map_or(usize::MAX, |splits| splits.saturating_add(1));
    let pieces_type = TensorType::new(DType::String, x.dims()?.into_iter().chain([Dim::unknown()]));
    let types = vec![pieces_type.into(), TensorType::new(DType::I64, x.dims()?).into()];
    node.host_values(std::slice::from_ref(x), types, move |inputs| {
        let x = inputs[0].as_tensor()?;
        let mut rows: Vec<Vec<String>> = x.to_strings()?.iter().map(|text| pieces(text, &delimiter, most)).collect();
        let counts = Tensor::from_scalars(rows.iter().map(Vec::len), DType::I64, x.shape())?;
        let width = rows.iter().map(Vec::len).max().unwrap_or(0);
        tensor_core::limits::check_tensor(&TensorType::new(DType::String, [rows.len(), width]))?;
        rows.iter_mut().for_each(|row| row.resize(width, String::new()));
        Ok(vec![Tensor::from_strings(rows.concat(), &[x.shape(), &[width]].concat())?.into(), counts.into()])
    })
}
