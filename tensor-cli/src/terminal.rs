//! Showing text that came from a file.

use std::fmt::Display;
use std::io::{self, Write};

/// `text` on one line and without control characters, so that a model's names cannot drive the terminal.
pub fn printable(text: impl ToString) -> String {
    text.to_string().replace(char::is_control, " ")
}

/// Writes a line to standard error. If nobody is listening, the command goes on.
pub fn report(line: impl Display) {
    let _ = writeln!(Escaping(io::stderr().lock()), "{line}");
}

/// Passes text on with each control character but line breaks and tabs spelled as in JSON, such as `\u001b`.
pub struct Escaping<W>(pub W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        let mut start = 0;
        for (at, control) in text.char_indices().filter(|&(_, letter)| letter.is_control() && !"\n\t".contains(letter))
        {
            write!(self.0, "{}\\u{:04x}", &text[start..at], u32::from(control))?;
            start = at + control.len_utf8();
        }
        self.0.write_all(text[start..].as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
