//! Regular expressions as RE2 reads and matches them, which is what ONNX and ONNX Runtime specify.

use std::ops::Range;

use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input, MatchKind};

use crate::{Error, Result};

pub(super) struct Pattern {
    /// Finds where the first match starts.
    first: Regex,
    /// From a given start, finds the longest match, and not that of the first alternative.
    longest: Regex,
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let text = translated(pattern);
        let build = |kind| {
            Regex::builder().configure(Regex::config().match_kind(kind)).build(&text).map_err(|cause| {
                let cause = cause.syntax_error().map_or_else(|| cause.to_string(), ToString::to_string);
                Error::Argument(format!("cannot read the regular expression {pattern:?}: {cause}"))
            })
        };
        Ok(Self { first: build(MatchKind::LeftmostFirst)?, longest: build(MatchKind::All)? })
    }

    fn end_of_match_at(&self, text: &str, start: usize) -> Option<usize> {
        Some(self.longest.search_half(&Input::new(text).range(start..).anchored(Anchored::Yes))?.offset())
    }

    pub fn matches_all_of(&self, text: &str) -> bool {
        self.end_of_match_at(text, 0) == Some(text.len())
    }

    /// The longest of the matches that start first, from byte `from` on.
    pub fn find(&self, text: &str, from: usize) -> Option<Range<usize>> {
        let start = self.first.find(Input::new(text).range(from..))?.start();
        Some(start..self.end_of_match_at(text, start)?)
    }
}

/// Spells out what the `regex` crates would read otherwise. Above all, RE2's `\d`, `\s`, `\w` and `\b` know only ASCII.
fn translated(pattern: &str) -> String {
    let (mut text, mut rest) = (String::new(), pattern.chars());
    let literal = |character: char| format!(r"\x{{{:x}}}", u32::from(character));
    // Where the members of the class that is open start.
    let mut class = None;
    while let Some(character) = rest.next() {
        let piece = match (character, class) {
            ('\\', _) => match rest.next() {
                Some('d') => "[0-9]".into(),
                Some('D') => "[^0-9]".into(),
                Some('s') => r"[\t\n\f\r ]".into(),
                Some('S') => r"[^\t\n\f\r ]".into(),
                Some('w') => "[0-9A-Za-z_]".into(),
                Some('W') => "[^0-9A-Za-z_]".into(),
                Some(edge @ ('b' | 'B')) => format!(r"(?-u:\{edge})"),
                Some('Q') => {
                    let (quoted, after) = rest.as_str().split_once(r"\E").unwrap_or((rest.as_str(), ""));
                    rest = after.chars();
                    quoted.chars().map(literal).collect()
                }
                Some(mark) if mark.is_ascii_punctuation() => literal(mark),
                other => String::from_iter(['\\'].into_iter().chain(other)),
            },
            ('[', None) => {
                class = Some(text.len() + 1 + usize::from(rest.as_str().starts_with('^')));
                "[".into()
            }
            ('[', Some(_)) => match rest.as_str().strip_prefix(':').and_then(|name| name.split_once(":]")) {
                Some((name, after)) => {
                    rest = after.chars();
                    format!("[:{name}:]")
                }
                None => literal('['),
            },
            (']', Some(start)) if text.len() > start => {
                class = None;
                "]".into()
            }
            // Within a class these are operations on sets there, and plain characters in RE2.
            ('&' | '~', Some(_)) => literal(character),
            _ => character.into(),
        };
        text.push_str(&piece);
    }
    text
}
