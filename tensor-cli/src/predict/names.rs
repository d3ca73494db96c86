//! Matching the names of columns and categories as people spell them.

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
    keys: Vec<String>,
}

impl Names {
    pub fn new(all: Vec<String>) -> Self {
        Self { keys: all.iter().map(|name| key(name)).collect(), all }
    }

    /// The column that is spelled so, or else nearly so. It is an error if two are.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        let places = |list: &[String], name: &str| Vec::from_iter((0..list.len()).filter(|&place| list[place] == name));
        let exact = Some(places(&self.all, name)).filter(|places| !places.is_empty());
        match exact.unwrap_or_else(|| places(&self.keys, &key(name)))[..] {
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
