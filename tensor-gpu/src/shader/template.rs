//! WGSL with three directives, and picking out the declarations that a shader uses.
//!
//! `#if NAME` (or `!NAME`), with an optional `#else`, tests whether a definition is other than 0. `#for i NAME` repeats
//! its lines, with `$i` as the count; the unrolled code keeps a tile in registers on every compiler. Both close with
//! `#end`.

use rustc_hash::FxHashMap;

/// The text of a kernel, which defines `fn run(group: u32, thread: u32)`.
pub(crate) struct Template {
    pub name: &'static str,
    pub files: &'static [&'static str],
}

/// A [`Template`] of WGSL files beside the calling one. The first gives it its name.
macro_rules! template {
    ($name:literal $(, $more:literal)*) => {
        &$crate::shader::Template {
            name: $name,
            files: &[include_str!(concat!($name, ".wgsl")) $(, include_str!(concat!($more, ".wgsl")))*],
        }
    };
}

pub(crate) use template;

/// Carries out the directives and drops the comments.
pub(super) fn expand(text: &str, value: &dyn Fn(&str) -> usize) -> String {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    expand_lines(&lines, value)
}

fn expand_lines(mut lines: &[&str], value: &dyn Fn(&str) -> usize) -> String {
    let mut out = String::new();
    while let [line, rest @ ..] = lines {
        let Some(directive) = line.trim_start().strip_prefix('#') else {
            out.extend([line, "\n"]);
            lines = rest;
            continue;
        };
        let (middle, end) = closers(rest);
        match directive.split(' ').collect::<Vec<_>>()[..] {
            ["if", condition] => {
                let holds = (value(condition.trim_start_matches('!')) != 0) != condition.starts_with('!');
                out += &expand_lines(if holds { &rest[..middle] } else { &rest[end.min(middle + 1)..end] }, value);
            }
            ["for", counter, count] => {
                let (body, mark) = (expand_lines(&rest[..end], value), format!("${counter}"));
                let count = count.parse().unwrap_or_else(|_| value(count));
                out.extend((0..count).map(|index: usize| body.replace(&mark, &index.to_string())));
            }
            _ => unreachable!("a template has the stray directive {line}"),
        }
        lines = &rest[end + 1..];
    }
    out
}

/// Where the block that `lines` start in has its `#else`, or else its `#end`, and where it has its `#end`.
fn closers(lines: &[&str]) -> (usize, usize) {
    let (mut depth, mut middle) = (0, None);
    for (at, line) in lines.iter().enumerate() {
        match line.trim_start() {
            "#end" if depth == 0 => return (middle.unwrap_or(at), at),
            "#end" => depth -= 1,
            "#else" if depth == 0 => middle = Some(at),
            line => depth += usize::from(line.starts_with("#if") || line.starts_with("#for")),
        }
    }
    unreachable!("a template lacks an #end")
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The name that a line declares at module scope.
fn declared(line: &str) -> Option<&str> {
    match line.split([' ', '<', '(']).next()? {
        "fn" | "const" | "alias" | "struct" => words(line).nth(1),
        "var" | "@group" => words(line.split(':').next()?).next_back(),
        "@compute" => Some("main"),
        _ => None,
    }
}

/// The declarations that `main` reaches, after the extensions that they need. Each starts a line, and no other line
/// starts like one.
pub(super) fn reachable(source: &str) -> String {
    let (mut starts, mut at) = (Vec::new(), 0);
    for line in source.split_inclusive('\n') {
        starts.extend(declared(line).map(|name| (name, at)));
        at += line.len();
    }
    let ends = starts.iter().skip(1).map(|&(_, start)| start).chain([source.len()]);
    let mut unused: FxHashMap<&str, &str> =
        starts.iter().zip(ends).map(|(&(name, start), end)| (name, &source[start..end])).collect();
    unused.extend([
        ("f16", "enable f16;\n"),
        ("f64", "enable wgpu_f64;\n"),
        ("coopMultiplyAdd", "enable wgpu_cooperative_matrix;\n"),
    ]);
    let (mut used, mut next) = (Vec::from_iter(unused.remove("main")), 0);
    while let Some(&text) = used.get(next) {
        used.extend(words(text).filter_map(|word| unused.remove(word)));
        next += 1;
    }
    used.sort_by_key(|text| !text.starts_with("enable"));
    used.concat()
}
