//! The filter `tojson`, spaced as Python's `json.dumps` spaces it. A model has learnt its tools in that very spelling.

use minijinja::value::Kwargs;
use minijinja::{Error, ErrorKind};
use serde_json::Value;

/// No template indents further, and a hostile one could ask for gigabytes.
const MAX_INDENT: usize = 64;

struct Style {
    indent: Option<usize>,
    between_items: String,
    after_keys: String,
    sorts_keys: bool,
}

pub(super) fn to_json(value: &minijinja::Value, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<usize>>("indent")?.map(|indent| indent.min(MAX_INDENT));
    let (between_items, after_keys) = match options.get::<Option<Vec<String>>>("separators")?.as_deref() {
        Some([items, keys]) => (items.clone(), keys.clone()),
        _ => (if indent.is_some() { "," } else { ", " }.into(), ": ".into()),
    };
    let is_set = |name: &str| options.get::<Option<bool>>(name).map(Option::unwrap_or_default);
    let (style, is_ascii) =
        (Style { indent, between_items, after_keys, sorts_keys: is_set("sort_keys")? }, is_set("ensure_ascii")?);
    options.assert_all_used()?;
    let value =
        serde_json::to_value(value).map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
    let text = style.spell(&value, 0);
    let escaped = |unit: u16| if unit < 0x80 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
    Ok(if is_ascii { text.encode_utf16().map(escaped).collect() } else { text })
}

impl Style {
    fn spell(&self, value: &Value, depth: usize) -> String {
        let (open, items, close) = match value {
            Value::Array(items) => ('[', Vec::from_iter(items.iter().map(|item| self.spell(item, depth + 1))), ']'),
            Value::Object(entries) => {
                let mut entries = Vec::from_iter(entries);
                if self.sorts_keys {
                    entries.sort_by_key(|(key, _)| *key);
                }
                let entry = |(key, item): (&String, _)| {
                    format!("{}{}{}", Value::from(key.as_str()), self.after_keys, self.spell(item, depth + 1))
                };
                ('{', entries.into_iter().map(entry).collect(), '}')
            }
            single => return single.to_string(),
        };
        let indent = self.indent.filter(|_| !items.is_empty());
        let line = |depth: usize| indent.map_or(String::new(), |indent| format!("\n{}", " ".repeat(indent * depth)));
        let items = items.join(&format!("{}{}", self.between_items, line(depth + 1)));
        format!("{open}{}{items}{}{close}", line(depth + 1), line(depth))
    }
}
