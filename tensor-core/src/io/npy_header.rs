//! The header of a `.npy` file: a Python dictionary that gives the array's type, order and shape.

use std::io::{self, Read, Write};

use super::file::malformed;
use crate::error::{bail, ensure};
use crate::{Error, Result};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit.
const MAX_BYTES: u32 = 10_000;

/// NumPy pads the header so that the elements start at a multiple of this.
const ALIGNMENT: usize = 64;

pub(super) struct Header {
    /// The byte order, the kind and the size, such as `<f4`.
    pub code: String,
    pub is_fortran: bool,
    pub shape: Vec<usize>,
}

impl Header {
    /// Reads up to the first element. Also gives the number of bytes read.
    pub fn read(reader: &mut impl Read) -> Result<(Self, u64)> {
        let mut take = |len: usize| {
            let mut bytes = Vec::new();
            reader.take(len as u64).read_to_end(&mut bytes).map_err(malformed)?;
            ensure!(bytes.len() == len, Format, "this is not a .npy file, or it is cut off");
            Ok(bytes)
        };
        let length_bytes = match take(8)?.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some([major, _]) => bail!(Format, "version {major} of the .npy format is unknown"),
            _ => bail!(Format, "this is not a .npy file"),
        };
        let len = take(length_bytes)?.iter().rev().fold(0, |len, &byte| len << 8 | u32::from(byte));
        ensure!(len <= MAX_BYTES, Format, "the header has {len} bytes, over the limit of {MAX_BYTES}");
        let header = Cursor(&String::from_utf8_lossy(&take(len as usize)?)).header()?;
        Ok((header, 8 + length_bytes as u64 + u64::from(len)))
    }

    pub fn write(&self, writer: &mut impl Write) -> io::Result<()> {
        let sizes: String = self.shape.iter().map(|size| format!("{size}, ")).collect();
        let sizes = sizes.trim_end_matches(if self.shape.len() == 1 { &[' '][..] } else { &[' ', ','] });
        let order = if self.is_fortran { "True" } else { "False" };
        let text = format!("{{'descr': '{}', 'fortran_order': {order}, 'shape': ({sizes}), }}", self.code);
        // The version and the length take two bytes each, and the text ends with a line break.
        let before = MAGIC.len() + 4;
        let len = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
        let stored_len = u16::try_from(len).map_err(|_| io::Error::other("the tensor has too many axes for NumPy"))?;
        writer.write_all(&[MAGIC, &[1, 0], &stored_len.to_le_bytes()].concat())?;
        writeln!(writer, "{text:0$}", len - 1)
    }
}

/// What is left of the header's text.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn header(&mut self) -> Result<Header> {
        let (mut code, mut is_fortran, mut shape) = (None, None, None);
        self.list("{", "}", |this| {
            let key = this.string()?;
            this.expect(":")?;
            match key {
                "descr" if this.eat("[") => bail!(Unsupported, "an array of records is not a tensor"),
                "descr" => code = Some(this.string()?.to_owned()),
                "fortran_order" if this.eat("True") => is_fortran = Some(true),
                "fortran_order" => is_fortran = Some(this.expect("False").map(|()| false)?),
                "shape" => shape = Some(this.list("(", ")", Self::size)?),
                _ => bail!(Format, "the header is malformed: it has the key {key:?}"),
            }
            Ok(())
        })?;
        match (code, is_fortran, shape) {
            (Some(code), Some(is_fortran), Some(shape)) => Ok(Header { code, is_fortran, shape }),
            _ => bail!(Format, "the header is malformed: it needs descr, fortran_order and shape"),
        }
    }

    /// Items between brackets, with commas between them and perhaps after the last.
    fn list<T>(&mut self, open: &str, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }

    /// Python 2 may put a `u` before a string.
    fn string(&mut self) -> Result<&'a str> {
        self.eat("u");
        let quote = ["'", "\""].into_iter().find(|quote| self.eat(quote));
        let (text, rest) = quote.and_then(|quote| self.0.split_once(quote)).ok_or_else(|| self.lacks("a string"))?;
        self.0 = rest;
        Ok(text)
    }

    /// Python 2 may put an `L` after a number.
    fn size(&mut self) -> Result<usize> {
        let text = self.0.trim_start();
        let rest = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let size = text[..text.len() - rest.len()].parse().map_err(|_| self.lacks("a size"))?;
        self.0 = rest.strip_prefix(['L', 'l']).unwrap_or(rest);
        Ok(size)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.lacks(token)) }
    }

    fn lacks(&self, what: &str) -> Error {
        let found: String = self.0.trim().chars().take(30).collect();
        Error::Format(format!("the header is malformed: expected {what} at {found:?}"))
    }
}
