//! Chat templates, in the dialect of Jinja that transformers sets up.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{AutoEscape, Environment, ErrorKind};
use serde_json::{Map, Value};
use tensor_core::internal::bail;

use super::python_json::to_json;
use crate::{Error, Folder, Result};

/// The instructions that a template may run, in about a second. One of 10,000 messages needs under a tenth of this.
const FUEL: u64 = 20_000_000;

/// A folder's templates, by name.
pub(super) struct Templates(Vec<(String, String)>);

impl Templates {
    /// A file of its own counts before the tokenizer's `config`.
    pub fn load(folder: &Folder, config: &Value) -> Result<Self> {
        let stored = match folder.text("chat_template.jinja")? {
            Some(text) => text.into(),
            None if config["chat_template"].is_null() => folder.json("chat_template.json")?["chat_template"].clone(),
            None => config["chat_template"].clone(),
        };
        let named = |entry: &Value| Some((entry["name"].as_str()?.into(), entry["template"].as_str()?.into()));
        Ok(Self(match stored {
            Value::String(only) => vec![("default".into(), only)],
            Value::Array(entries) => entries.iter().filter_map(named).collect(),
            _ => Vec::new(),
        }))
    }

    pub fn exist(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn render(&self, variables: &Map<String, Value>) -> Result<String> {
        let find = |name: &str| self.0.iter().find(|(own, _)| own == name);
        let has_tools = variables.get("tools").is_some_and(|tools| !tools.is_null());
        let Some((_, source)) = find("tool_use").filter(|_| has_tools).or_else(|| find("default")) else {
            bail!(Argument, "the model has no chat template, so it can only continue a text");
        };
        let rendered = environment()
            .and_then(|jinja| jinja.render_named_str("chat template", &without_marks(source), Serde(variables)));
        rendered.map_err(|error| Error::Argument(error.to_string()))
    }
}

fn environment() -> std::result::Result<Environment<'static>, minijinja::Error> {
    let refusal = |text: String| minijinja::Error::new(ErrorKind::InvalidOperation, text);
    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.set_fuel(Some(FUEL));
    jinja.add_filter("tojson", to_json);
    jinja.add_filter("indent", indent);
    jinja.add_function("raise_exception", move |text: String| Err::<(), _>(refusal(text)));
    jinja.add_function("strftime_now", move |format: String| {
        jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now()).map_err(|error| refusal(error.to_string()))
    });
    Ok(jinja)
}

/// Jinja's own, which keeps a last line break.
fn indent(
    text: &str,
    width: Option<u8>,
    first: Option<bool>,
    options: Kwargs,
) -> std::result::Result<String, minijinja::Error> {
    let margin = " ".repeat(width.or(options.get("width")?).unwrap_or(4).into());
    let (first, blank) =
        (first.or(options.get("first")?) == Some(true), options.get::<Option<bool>>("blank")? == Some(true));
    let is_indented = |index: usize, line: &str| if index == 0 { first } else { blank || !line.is_empty() };
    let line = |(index, line)| format!("{}{line}", if is_indented(index, line) { &margin } else { "" });
    Ok(Vec::from_iter(format!("{text}\n").lines().enumerate().map(line)).join("\n"))
}

/// The source with each `generation` block, which only marks the assistant's words for training, as a plain one.
fn without_marks(source: &str) -> String {
    let mut tags = source.split("{%");
    let first = tags.next().unwrap_or_default().to_owned();
    tags.fold(first, |text, tag| {
        let inside = tag.split_once("%}").map_or("", |(inside, _)| inside.trim_matches(['-', '+', ' ']));
        match inside {
            "generation" => text + "{%" + &tag.replacen(inside, "if true", 1),
            "endgeneration" => text + "{%" + &tag.replacen(inside, "endif", 1),
            _ => text + "{%" + tag,
        }
    })
}
