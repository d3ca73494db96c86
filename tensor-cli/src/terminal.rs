//! Showing text that came from a file.

/// `text` without control characters, so that a model's names cannot drive the terminal.
pub fn printable(text: impl ToString) -> String {
    text.to_string().replace(char::is_control, " ")
}
