//! Matching the names of columns and categories as people spell them.

use std::collections::HashMap;

use anyhow::{Result, bail};
use unicode_normalization::UnicodeNormalization;

/// The most names that a message lists.
const MOST_LISTED: usize = 20;

/// A text without what its readers would not count as a difference: case, the encoding of its accents, and any spaces,
/// quotes or full stop around it.
pub fn folded(text: &str) -> String {
    let text = if text.is_ascii() { text.to_ascii_lowercase() } else { String::from_iter(text.nfkc()).to_lowercase() };
    let is_around = |letter: char| letter.is_whitespace() || letter.is_control() || letter == '"';
    text.trim_matches(is_around).trim_end_matches('.').into()
}

/// A column's name, folded. Converters put `_` for whatever cannot be in an identifier, so this does too.
pub fn key(name: &str) -> String {
    folded(name).replace(|letter: char| !letter.is_alphanumeric(), "_").trim_matches('_').into()
}

pub fn listed(names: &[String]) -> String {
    let shown = Vec::from_iter(names.iter().take(MOST_LISTED).map(|name| format!("{name:?}"))).join(", ");
    if names.len() > MOST_LISTED { format!("{shown} and {} more", names.len() - MOST_LISTED) } else { shown }
}

/// The names of a table's columns.
pub struct Names {
    pub all: Vec<String>,
    /// The places of the names that have each [`key`].
    by_key: HashMap<String, Vec<usize>>,
}

impl Names {
    pub fn new(all: Vec<String>) -> Self {
        let mut by_key: HashMap<_, Vec<_>> = HashMap::new();
        all.iter().enumerate().for_each(|(place, name)| by_key.entry(key(name)).or_default().push(place));
        Self { all, by_key }
    }

    /// The columns that are spelled nearly so.
    pub fn like(&self, name: &str) -> &[usize] {
        self.by_key.get(&key(name)).map_or(&[], Vec::as_slice)
    }

    /// The column that is spelled so, or else nearly so. It is an error if two are.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        let like = self.like(name);
        let exact = Vec::from_iter(like.iter().copied().filter(|&place| self.all[place] == name));
        match *if exact.is_empty() { like } else { &exact } {
            [] => Ok(None),
            [place] => Ok(Some(place)),
            [first, second, ..] => bail!("columns {} and {} could both be {name:?}: rename one", first + 1, second + 1),
        }
    }

    pub fn place(&self, name: &str) -> Result<usize> {
        match self.find(name)? {
            Some(place) => Ok(place),
            None => bail!("there is no column {name:?}, only {}", listed(&self.all)),
        }
    }
}
