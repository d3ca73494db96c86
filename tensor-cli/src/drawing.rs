//! Draws blocks of text and the arrows between them as SVG. The `layout` crate decides where each goes.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Result, ensure};
use layout::core::base::Orientation;
use layout::core::format::{ClipHandle, RenderBackend};
use layout::core::geometry::{Point, Position};
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;

/// The width of a character of a 12 px monospaced font, and the height of a line.
const CELL: (f64, f64) = (7.25, 16.0);
const PADDING: f64 = 8.0;
const GAP: f64 = 30.0;
const MAX_COLUMNS: usize = 56;

/// The layout puts a point wherever an arrow passes a row. With more than this many it is not refined, which would take
/// over a minute, and with more than the second it is refused.
const MAX_REFINED_POINTS: usize = 3000;
const MAX_POINTS: usize = 200_000;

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
}

fn escape(text: &str) -> String {
    let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.replace(is_forbidden, " ").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Takes only the arrows from the layout's own drawing.
#[derive(Default)]
struct Arrows(Vec<(Vec<(Point, Point)>, bool)>);

impl RenderBackend for Arrows {
    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        _: bool,
        heads: (bool, bool),
        _: &StyleAttr,
        _: Option<String>,
        _: &str,
    ) {
        self.0.push((path.into(), heads.0));
    }

    fn draw_rect(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>, _: Option<ClipHandle>) {}

    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_text(&mut self, _: Point, _: &str, _: &StyleAttr) {}

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}

/// About how many times an arrow passes a row.
fn passing_points(blocks: &[Block]) -> usize {
    let (mut rows, mut points) = (vec![0usize; blocks.len()], 0);
    for (index, block) in blocks.iter().enumerate() {
        rows[index] = block.sources.iter().map(|&source| rows[source] + 1).max().unwrap_or(0);
        points += block.sources.iter().map(|&source| rows[index].saturating_sub(rows[source] + 1)).sum::<usize>();
    }
    points
}

pub fn draw(blocks: &[Block]) -> Result<String> {
    let points = passing_points(blocks);
    ensure!(!blocks.is_empty(), "the graph is empty");
    ensure!(
        points <= MAX_POINTS,
        "the graph has too many long edges to draw: use `tensor simplify` or `tensor extract` first"
    );
    let (mut graph, mut arrows) = (VisualGraph::new(Orientation::TopToBottom), Arrows::default());
    // It would check the whole graph again after each edge.
    graph.dag.set_validate(false);
    let mut handles = Vec::new();
    for block in blocks {
        let lines = block.lines();
        let columns = lines.iter().map(|(_, line)| line.chars().count()).max().unwrap_or(0);
        let size = Point::new(columns as f64 * CELL.0 + 2.0 * PADDING, lines.len() as f64 * CELL.1 + PADDING);
        let mut element = Element::create(ShapeKind::new_box(""), StyleAttr::simple(), Orientation::LeftToRight, size);
        element.pos = Position::new(Point::zero(), size, Point::zero(), Point::splat(GAP));
        handles.push(graph.add_node(element));
    }
    for (block, &to) in blocks.iter().zip(&handles) {
        block.sources.iter().for_each(|&source| graph.add_edge(Arrow::simple(""), handles[source], to));
    }
    let is_rough = points > MAX_REFINED_POINTS;
    graph.do_it(false, is_rough, is_rough, &mut arrows);

    let (mut low, mut high) = (Point::splat(f64::MAX), Point::splat(f64::MIN));
    for (from, to) in graph.iter_nodes().map(|handle| graph.pos(handle).bbox(true)) {
        (low, high) =
            (Point::new(low.x.min(from.x), low.y.min(from.y)), Point::new(high.x.max(to.x), high.y.max(to.y)));
    }
    let (Point { x, y }, Point { x: width, y: height }, mut svg) = (low, high.sub(low), String::new());
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height:.0}" viewBox="{x:.0} {y:.0} {width:.0} {height:.0}" style="background:white">"#
    )?;
    writeln!(
        svg,
        r##"<style>{STYLE}</style><marker id="head" markerWidth="8" markerHeight="7" refX="8" refY="3.5" orient="auto"><path d="M0 0 8 3.5 0 7z" fill="#6b7686"/></marker>"##
    )?;
    for (path, is_reversed) in arrows.0.iter().filter(|(path, _)| path.len() > 1) {
        let point = |point: Point| format!("{:.0} {:.0}", point.x, point.y);
        let rest = Vec::from_iter(path[1..].iter().map(|&(control, end)| format!("{} {}", point(control), point(end))));
        let dashes = if *is_reversed { r#" stroke-dasharray="4" style="marker-end:none""# } else { "" };
        writeln!(
            svg,
            r#"<path class="arrow"{dashes} d="M{}C{} {}"/>"#,
            point(path[0].0),
            point(path[0].1),
            rest.join("S")
        )?;
    }
    for (block, &handle) in blocks.iter().zip(&handles) {
        let (Point { x, y }, size) = (graph.pos(handle).bbox(false).0, graph.pos(handle).size(false));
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
