//! Cutting texts into words or characters, as scikit-learn's vectorisers do.

use tensor_core::prelude::*;
use tensor_core::{Dim, TensorType};

use super::pattern::Pattern;
use crate::error::{bail, ensure};
use crate::ops::{Entry, op};
use crate::{Node, Result};

pub(in crate::ops) const CONTRIB: &[Entry] = &[op("Tokenizer", 1, tokenise)];

/// ASCII's codes for the start and the end of a text.
const MARKS: [&str; 2] = ["\u{2}", "\u{3}"];

enum Rule {
    Characters,
    /// Each pattern splits the pieces that the one before it left.
    Between(Vec<Pattern>),
    Matching(Pattern),
}

/// The byte after the character at `at`.
fn after(text: &str, at: usize) -> usize {
    at + text[at..].chars().next().map_or(1, char::len_utf8)
}

impl Rule {
    fn of(node: &Node) -> Result<Self> {
        let separators = node.attr_or("separators", Vec::<String>::new())?;
        Ok(match (&separators[..], node.attr_or("tokenexp", String::new())?.as_str()) {
            ([], "") => bail!(Argument, "either separators or tokenexp is required"),
            ([], ".") => Self::Characters,
            ([], pattern) => Self::Matching(Pattern::new(pattern)?),
            ([only], _) if only.is_empty() => Self::Characters,
            _ => Self::Between(separators.iter().map(|pattern| Pattern::new(pattern)).collect::<Result<_>>()?),
        })
    }

    /// The tokens that have at least `shortest` characters, which must be 1 or more.
    fn tokens<'a>(&self, text: &'a str, shortest: usize) -> Vec<&'a str> {
        let is_long = |token: &&str| token.chars().nth(shortest - 1).is_some();
        match self {
            Self::Characters => text.split_inclusive(|_| true).collect(),
            Self::Between(separators) => separators.iter().fold(vec![text], |pieces, separator| {
                pieces.into_iter().flat_map(|piece| split(piece, separator)).filter(is_long).collect()
            }),
            Self::Matching(pattern) => {
                let (mut tokens, mut from) = (Vec::new(), 0);
                while let Some(found) = (from < text.len()).then(|| pattern.find(text, from)).flatten() {
                    let token = Some(&text[found.clone()]).filter(is_long);
                    from = if token.is_some() { found.end } else { after(text, found.start) };
                    tokens.extend(token);
                }
                tokens
            }
        }
    }
}

fn split<'a>(text: &'a str, separator: &Pattern) -> Vec<&'a str> {
    let (mut pieces, mut from) = (Vec::new(), 0);
    while from < text.len() {
        let found = separator.find(text, from).unwrap_or(text.len()..text.len());
        pieces.push(&text[from..found.start]);
        from = found.end.max(after(text, found.start));
    }
    pieces
}

fn tokenise(node: &Node) -> Result<Expr> {
    let (x, rule, is_marked) = (node.input(0)?, Rule::of(node)?, node.attr::<bool>("mark")?);
    let (shortest, padding) = (node.attr::<usize>("mincharnum")?, node.attr::<String>("pad_value")?);
    ensure!(shortest > 0, Argument, "mincharnum must be positive");
    let ty = TensorType::new(DType::String, x.dims()?.into_iter().chain([Dim::unknown()]));
    node.host([x], ty, move |[x]| {
        let texts = x.to_strings()?;
        let mut rows = Vec::from_iter(texts.iter().map(|text| rule.tokens(text, shortest)));
        if is_marked && rows.iter().any(|row| !row.is_empty()) {
            rows.iter_mut().for_each(|row| *row = [&MARKS[..1], row, &MARKS[1..]].concat());
        }
        let width = rows.iter().map(Vec::len).max().unwrap_or(0);
        tensor_core::limits::check_tensor(&TensorType::new(DType::String, [rows.len(), width]))?;
        let padded = rows.iter().flat_map(|row| row.iter().copied().chain(std::iter::repeat(&*padding)).take(width));
        Tensor::from_strings(padded.map(String::from).collect(), &[x.shape(), &[width]].concat())
    })
}
