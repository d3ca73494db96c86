//! The tokens of the textual syntax, and errors that say where they are.

use std::str::FromStr;

use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
}

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text: text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text), at: 0 }
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = &self.text[self.at..];
        let taken = &rest[..rest.iter().take_while(|&&byte| wanted(byte)).count()];
        self.at += taken.len();
        taken
    }

    /// The next byte after any space and comments.
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            self.take_while(|byte| byte.is_ascii_whitespace() || byte == 0x0b);
            match self.text.get(self.at) {
                Some(b'#') => drop(self.take_while(|byte| !matches!(byte, b'\n' | b'\r'))),
                other => return other.copied(),
            }
        }
    }

    /// An error at the next token. Finding its line takes a pass over the text, so looking ahead must not make one.
    pub fn error(&mut self, message: impl std::fmt::Display) -> Error {
        self.peek();
        let before = String::from_utf8_lossy(&self.text[..self.at]);
        let (line, column) = before.split('\n').fold((0, 1), |(line, _), text| (line + 1, text.chars().count() + 1));
        Error::Format(format!("line {line}, column {column}: {message}"))
    }

    pub fn expected(&mut self, what: &str) -> Error {
        let found = match (self.peek(), self.peek_word()) {
            (None, _) => "the end of the text".into(),
            (_, "") => match self.text[self.at..].utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next()) {
                Some(next) => format!("{next:?}"),
                None => "bytes that are not UTF-8 text".into(),
            },
            (_, word) => format!("`{word:.40}`"),
        };
        self.error(format_args!("expected {what}, but found {found}"))
    }

    /// Takes the token if it is next.
    pub fn eat(&mut self, token: &str) -> bool {
        self.peek();
        let is_next = self.text[self.at..].starts_with(token.as_bytes());
        self.at += if is_next { token.len() } else { 0 };
        is_next
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// An identifier, or nothing.
    pub fn word(&mut self) -> &'a str {
        match self.peek() {
            Some(first) if !first.is_ascii_digit() => str::from_utf8(self.take_while(is_word_byte)).unwrap_or_default(),
            _ => "",
        }
    }

    pub fn peek_word(mut self) -> &'a str {
        self.word()
    }

    /// A quoted string, in which a backslash stands for the byte after it.
    pub fn bytes(&mut self) -> Result<Vec<u8>> {
        let (mut start, mut bytes) = (*self, Vec::new());
        if !self.eat("\"") {
            return Err(self.expected("a quoted string"));
        }
        loop {
            bytes.extend(self.take_while(|byte| !matches!(byte, b'"' | b'\\')));
            match self.text[self.at..] {
                [b'\\', escaped, ..] => bytes.push(escaped),
                [b'"', ..] => break,
                _ => return Err(start.error("this string never ends")),
            }
            self.at += 2;
        }
        self.at += 1;
        Ok(bytes)
    }

    pub fn string(&mut self) -> Result<String> {
        let mut start = *self;
        String::from_utf8(self.bytes()?).map_err(|_| start.error("this string is not UTF-8"))
    }

    /// An identifier or a quoted string, if one is next.
    pub fn optional_name(&mut self) -> Result<Option<String>> {
        if self.peek() == Some(b'"') {
            return self.string().map(Some);
        }
        Ok(Some(self.word()).filter(|word| !word.is_empty()).map(String::from))
    }

    pub fn name(&mut self) -> Result<String> {
        self.optional_name()?.ok_or_else(|| self.expected("a name"))
    }

    /// Passes a quoted string, and says whether one was next.
    pub fn skip_string(&mut self) -> bool {
        self.peek() == Some(b'"') && self.bytes().is_ok()
    }

    /// What may be a number.
    pub fn numeral(&mut self) -> &'a str {
        self.peek();
        let text = self.take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'+' | b'-'));
        str::from_utf8(text).unwrap_or_default()
    }

    pub fn number<T: FromStr>(&mut self) -> Result<T> {
        let (mut start, kind) = (*self, std::any::type_name::<T>());
        let text = self.numeral();
        // Rust reads a float that is too large as infinity.
        let overflows = || {
            let wide = text.parse::<f64>().unwrap_or(0.0);
            (wide.is_infinite() || (kind == "f32" && (wide as f32).is_infinite()))
                && text.contains(|c: char| c.is_ascii_digit())
        };
        match text.parse() {
            Ok(value) if !overflows() => Ok(value),
            _ if text.is_empty() => Err(start.expected("a number")),
            _ => Err(start.error(format_args!("`{text:.40}` is not a valid {kind}"))),
        }
    }
}
