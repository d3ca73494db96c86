//! The command lines that the pages show, against the parsers that take them.

use clap::Command;
use clap::error::ErrorKind;

use crate::pages;

/// Checks each command line of `program`, such as `cargo xtask`. One in a block of `sh` must parse. One in running text
/// may be a synopsis, so only its subcommands and long options must exist.
///
/// # Panics
/// If one is wrong, or there is none.
pub fn check_commands(program: &str, mut parser: Command) {
    // This hands global options down to the subcommands.
    parser.build();
    let (prefix, mut count) = (format!("{program} "), 0);
    for page in pages::all() {
        for block in page.blocks.iter().filter(|block| block.language == "sh") {
            let script = block.code.replace("\\\n", " ").replace("cargo run --bin tensor --", "tensor");
            for line in script.lines().filter_map(|line| line.strip_prefix(&prefix)) {
                let words = shlex::split(line).unwrap_or_else(|| panic!("{}: a quote is open in {line}", page.name));
                let own = words.into_iter().take_while(|word| !matches!(word.as_str(), ">" | "|" | "&&"));
                if let Err(error) = parser.clone().no_binary_name(true).try_get_matches_from(own) {
                    assert!(error.kind() == ErrorKind::DisplayHelp, "{}: {prefix}{line}\n{error}", page.name);
                }
                count += 1;
            }
        }
        for synopsis in page.spans.iter().filter_map(|span| span.strip_prefix(&prefix)) {
            if let Some(word) = unknown_word(synopsis, &parser) {
                panic!("{}: `{prefix}{synopsis}` has the unknown {word}", page.name);
            }
        }
    }
    assert!(count > 0, "no page shows {program}");
}

fn unknown_word<'a>(synopsis: &'a str, mut command: &Command) -> Option<&'a str> {
    synopsis.split([' ', '[', ']', '=']).filter(|word| !matches!(*word, "help" | "--help")).find(|word| {
        match word.strip_prefix("--") {
            // A command with trailing arguments hands them to another program.
            Some(long) => {
                !command.get_arguments().any(|arg| arg.get_long() == Some(long) || arg.is_trailing_var_arg_set())
            }
            None if command.has_subcommands() && word.starts_with(char::is_lowercase) => {
                command.find_subcommand(word).map(|inner| command = inner).is_none()
            }
            None => false,
        }
    })
}
