//! Draws blocks of text and the arrows between them as SVG.

mod layout;

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Result, ensure};

use layout::{Arrow, Point};

/// The width of a character of a 12 px monospaced font, and the height of a line.
const CELL: (f64, f64) = (7.25, 16.0);
const PADDING: f64 = 8.0;
const MAX_COLUMNS: usize = 56;

const STYLE: &str = "text{font:12px monospace;fill:#1c2330;white-space:pre}.title{font-weight:bold}.detail{fill:#5a6474}\
    .result{fill:#14609e}rect{stroke:#8792a3}.arrow{fill:none;stroke:#6b7686;marker-end:url(#head)}";

#[derive(Clone, Copy)]
pub enum Role {
    Input,
    Output,
    Weighted,
    Plain,
}

pub struct Block {
    pub role: Role,
    pub title: String,
    pub tooltip: String,
    pub details: Vec<String>,
    pub results: Vec<String>,
    /// The blocks that point to this one.
    pub sources: BTreeSet<usize>,
}

impl Block {
    /// Each line, cut to fit, with its class.
    fn lines(&self) -> Vec<(&'static str, String)> {
        let cut = |text: &String| match text.char_indices().nth(MAX_COLUMNS) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text.clone(),
        };
        let groups =
            [("title", std::slice::from_ref(&self.title)), ("detail", &self.details), ("result", &self.results)];
        groups.into_iter().flat_map(|(class, lines)| lines.iter().map(move |line| (class, cut(line)))).collect()
    }

    fn size(&self) -> Point {
        let lines = self.lines();
        let columns = lines.iter().map(|(_, line)| line.chars().count()).max().unwrap_or(0);
        Point { x: columns as f64 * CELL.0 + 2.0 * PADDING, y: lines.len() as f64 * CELL.1 + PADDING }
    }
}

fn escape(text: &str) -> String {
    let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.replace(is_forbidden, " ").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// An arrow runs straight down through each row, and curves in the gaps between them.
fn draw_arrow(svg: &mut String, Arrow { path, is_reversed }: &Arrow) -> std::fmt::Result {
    let dashes = if *is_reversed { r#" stroke-dasharray="4" style="marker-end:none""# } else { "" };
    write!(svg, r#"<path class="arrow"{dashes} d="M{:.0} {:.0}"#, path[0].x, path[0].y)?;
    for [from, to] in path[1..].as_chunks::<2>().0 {
        let middle = from.y.midpoint(to.y);
        write!(svg, "V{:.0}C{:.0} {middle:.0} {x:.0} {middle:.0} {x:.0} {:.0}", from.y, from.x, to.y, x = to.x)?;
    }
    writeln!(svg, r#""/>"#)
}

pub fn draw(blocks: &[Block]) -> Result<String> {
    ensure!(!blocks.is_empty(), "the graph is empty");
    let sizes = Vec::from_iter(blocks.iter().map(Block::size));
    let sources = Vec::from_iter(blocks.iter().map(|block| Vec::from_iter(block.sources.iter().copied())));
    let layout = layout::lay_out(&sizes, &sources)?;
    let (Point { x: width, y: height }, mut svg) = (layout.size, String::new());
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}" style="background:white">"#
    )?;
    writeln!(
        svg,
        r##"<style>{STYLE}</style><marker id="head" markerWidth="8" markerHeight="7" refX="8" refY="3.5" orient="auto"><path d="M0 0 8 3.5 0 7z" fill="#6b7686"/></marker>"##
    )?;
    layout.arrows.iter().try_for_each(|arrow| draw_arrow(&mut svg, arrow))?;
    for ((block, size), Point { x, y }) in blocks.iter().zip(sizes).zip(layout.corners) {
        let fill = match block.role {
            Role::Input => "#dff2e1",
            Role::Output => "#fde8d4",
            Role::Weighted => "#dfeafa",
            Role::Plain => "#f4f5f7",
        };
        write!(svg, r#"<g transform="translate({x:.0} {y:.0})"><title>{}</title>"#, escape(&block.tooltip))?;
        write!(svg, r#"<rect width="{:.0}" height="{:.0}" rx="5" fill="{fill}"/>"#, size.x, size.y)?;
        for (row, (class, line)) in (1..).zip(block.lines()) {
            write!(
                svg,
                r#"<text class="{class}" x="{PADDING}" y="{}">{}</text>"#,
                f64::from(row) * CELL.1,
                escape(&line)
            )?;
        }
        writeln!(svg, "</g>")?;
    }
    Ok(svg + "</svg>\n")
}
