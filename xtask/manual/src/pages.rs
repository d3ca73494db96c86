//! The Markdown pages, and the code and links in them.
#![cfg_attr(not(test), expect(dead_code, reason = "only this crate's own tests follow links"))]

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

#[derive(Default)]
pub struct Page {
    /// The path from the workspace's root.
    pub name: String,
    pub blocks: Vec<Block>,
    /// The code in running text and tables.
    pub spans: Vec<String>,
    pub links: Vec<String>,
}

pub struct Block {
    pub language: String,
    pub code: String,
    /// The last link before it.
    pub source: String,
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

impl Page {
    fn read(name: String) -> Option<Self> {
        let (text, mut page) = (fs::read_to_string(root().join(&name)).ok()?, Self { name, ..Self::default() });
        let mut events = Parser::new_ext(&text, Options::ENABLE_TABLES);
        while let Some(event) = events.next() {
            match event {
                Event::Code(span) => page.spans.push(span.into_string()),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                    let text = |event| if let Event::Text(text) = event { Some(text.into_string()) } else { None };
                    let (code, source) = (events.by_ref().map_while(text).collect(), page.links.last().cloned());
                    page.blocks.push(Block {
                        language: language.into_string(),
                        code,
                        source: source.unwrap_or_default(),
                    });
                }
                _ => {}
            }
        }
        Some(page)
    }

    /// The file that a link on this page leads to.
    pub fn resolve(&self, link: &str) -> PathBuf {
        match link.split('#').next() {
            Some("") | None => root().join(&self.name),
            Some(path) => root().join(&self.name).with_file_name(path),
        }
    }
}

/// The pages at the root and in `docs`, and the README of each folder.
pub fn all() -> impl Iterator<Item = Page> {
    let names = |folder: &str| {
        let entries = root().join(folder).read_dir().expect("the workspace can be read");
        entries.flatten().map(|entry| entry.file_name().display().to_string())
    };
    let pages = names(".").chain(names("docs").map(|name| format!("docs/{name}"))).filter(|name| name.ends_with(".md"));
    pages.chain(names(".").map(|folder| format!("{folder}/README.md"))).filter_map(Page::read)
}
