//! Holds the Markdown pages to the code.
//!
//! | Snippet | Test |
//! |---|---|
//! | `rust` | A doctest of this crate, or of the crate whose README it is in |
//! | `rust,ignore` or `wgsl` | Its lines stand in the file that the last link before it leads to |
//! | `sh`, and commands in running text | [`check_commands`], in the tests of `tensor` and `xtask` |
//! | `js` | `tensor-web/tests/snippets.test.js` checks its types |
//! | `python` | `tensor-python/tests/test_manual.py` checks its types |

mod commands;
mod pages;

pub use commands::check_commands;

macro_rules! doctested {
    ($($module:ident $path:literal)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../../", $path))]
            mod $module {}
        )*

        #[cfg(test)]
        const DOCTESTED: &[&str] = &[$($path),*];
    };
}

doctested! {
    readme "README.md"
    backends "docs/backends.md"
    cpu "docs/cpu.md"
    generation "docs/generation.md"
    gpu "docs/gpu.md"
    limits "docs/limits.md"
    migrating "docs/migrating.md"
    models "docs/models.md"
    sparse "docs/sparse.md"
    tensors "docs/tensors.md"
    toolkit "docs/toolkit.md"
    training "docs/training.md"
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::DOCTESTED;
    use crate::pages::{self, Block};

    fn lines(text: &str) -> Vec<&str> {
        text.lines().map(str::trim).filter(|line| !line.is_empty()).collect()
    }

    #[test]
    fn every_snippet_is_of_a_kind_that_is_tested() {
        for page in pages::all() {
            for Block { language, code, source } in &page.blocks {
                match language.as_str() {
                    "rust" | "rust,no_run" => assert!(
                        DOCTESTED.contains(&page.name.as_str()) || page.name.starts_with("tensor-"),
                        "add {} to the doctests",
                        page.name
                    ),
                    "rust,ignore" | "wgsl" => {
                        let source = fs::read_to_string(page.resolve(source)).unwrap_or_default();
                        let (whole, part) = (lines(&source), lines(code));
                        let is_excerpt = whole.windows(part.len()).any(|window| window == part);
                        assert!(is_excerpt, "{}: this is not in the file linked before it:\n{code}", page.name);
                    }
                    "sh" | "js" | "python" | "text" | "toml" => {}
                    other => panic!("{}: nothing tests a block of {other:?}", page.name),
                }
            }
        }
    }

    #[test]
    fn every_relative_link_leads_to_a_file() {
        for page in pages::all() {
            for link in page.links.iter().filter(|link| !link.contains("://")) {
                assert!(page.resolve(link).exists(), "{}: {link} is missing", page.name);
            }
        }
    }
}
