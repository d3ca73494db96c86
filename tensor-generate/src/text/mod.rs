//! Between text and tokens.

mod python_json;
mod stream;
mod template;

use serde_json::{Map, Value, json};
use tensor_core::internal::{bail, ensure};

pub(crate) use self::stream::TextStream;
use self::template::Templates;
use crate::config::Config;
use crate::{Error, Folder, Result};

/// Parts the letters of a special token that a message spells. Unicode keeps it for a program's own use.
const BREAK: char = '\u{fdd0}';

/// One turn of a chat.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// Usually `system`, `user` or `assistant`.
    pub role: String,
    /// What is said.
    pub content: String,
}

impl Message {
    /// A message of this role.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into() }
    }
}

/// What a model is to go on from.
#[derive(Clone, Debug, PartialEq)]
pub struct Prompt {
    pub(crate) tokens: Vec<u32>,
    /// Whether what follows is a text of its own, which starts with no space.
    pub(crate) is_question: bool,
}

impl Prompt {
    /// The very tokens that the model reads.
    pub fn from_tokens(tokens: Vec<u32>) -> Self {
        Self { tokens, is_question: false }
    }

    /// Its tokens.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }
}

/// A model's vocabulary, and its chat template.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    templates: Templates,
    /// The variables that a template has for the named special tokens, such as `bos_token`.
    named: Map<String, Value>,
    /// The spellings of all special tokens.
    special: Vec<String>,
    /// The most tokens that the model was made for, if the folder says.
    pub(crate) longest: Option<usize>,
}

fn failure(error: tokenizers::Error) -> Error {
    Error::Format(format!("tokenizer.json: {error}"))
}

impl Tokenizer {
    /// Reads `tokenizer.json` and the files beside it. Any truncation or padding that is stored there is turned off.
    pub fn load(folder: &Folder) -> Result<Self> {
        let text = folder.text("tokenizer.json")?.ok_or_else(|| folder.lacks("tokenizer.json"))?;
        let mut inner = tokenizers::Tokenizer::from_bytes(text).map_err(failure)?;
        inner.with_padding(None).with_truncation(None).map_err(failure)?;
        let (config, mut named) = (folder.json("tokenizer_config.json")?, Map::new());
        for file in [&folder.json("special_tokens_map.json")?, &config] {
            for (key, value) in file.as_object().into_iter().flatten().filter(|(key, _)| key.ends_with("_token")) {
                named.extend(value.as_str().or(value["content"].as_str()).map(|token| (key.clone(), token.into())));
            }
        }
        let added = inner.get_added_tokens_decoder().into_values().filter(|token| token.special);
        let special =
            added.map(|token| token.content).chain(named.values().filter_map(|token| Some(token.as_str()?.into())));
        let special = special.filter(|token: &String| token.chars().nth(1).is_some()).collect();
        let longest = config["model_max_length"].as_u64().and_then(|length| length.try_into().ok());
        Ok(Self { inner, templates: Templates::load(folder, &config)?, named, special, longest })
    }

    /// Whether the folder has a chat template.
    pub fn can_chat(&self) -> bool {
        self.templates.exist()
    }

    /// A text to continue, in which special tokens count as such. It gets a start token if the model uses one, and the text
    /// does not spell it already.
    pub fn text(&self, text: &str) -> Result<Prompt> {
        let mut tokens = self.encode(text, true)?;
        let start = self.named_token("bos_token");
        let spells_start = start.and_then(|start| self.spelling(start)).is_some_and(|start| text.starts_with(&start));
        if spells_start && matches!(tokens[..], [first, second, ..] if first == second && Some(first) == start) {
            tokens.remove(0);
        }
        Ok(Prompt::from_tokens(tokens))
    }

    /// A conversation in the model's chat template, up to where the assistant answers. A message that spells a special token
    /// stays text.
    pub fn chat(&self, messages: &[Message]) -> Result<Prompt> {
        let messages = messages.iter().map(|Message { role, content }| json!({ "role": role, "content": content }));
        self.chat_with(&json!({ "messages": Vec::from_iter(messages) }))
    }

    /// As [`Tokenizer::chat`], from an object of the template's variables: `messages`, and perhaps `tools` or others.
    pub fn chat_with(&self, variables: &Value) -> Result<Prompt> {
        let text = self.render(&self.defused(variables))?;
        let mut parts = text.split(BREAK);
        let mut tokens = self.encode(parts.next().unwrap_or_default(), false)?;
        // Some tokenizers put a space before a text. So a later part is encoded behind a line break, which is then dropped.
        let anchor = self.encode("\n", false)?;
        for part in parts {
            match self.encode(&format!("\n{part}"), false)?.strip_prefix(&anchor[..]) {
                Some(own) => tokens.extend(own),
                None => tokens.extend(self.encode(part, false)?),
            }
        }
        Ok(Prompt { tokens, is_question: true })
    }

    /// The text that the chat template makes of such variables.
    pub fn render(&self, variables: &Value) -> Result<String> {
        let Some(given) = variables.as_object().filter(|given| given.get("messages").is_some_and(Value::is_array))
        else {
            bail!(Argument, "a chat needs a list of messages");
        };
        ensure!(given["messages"] != json!([]), Argument, "a chat needs at least one message");
        let mut all = self.named.clone();
        all.extend(
            [("add_generation_prompt", true.into()), ("tools", Value::Null), ("documents", Value::Null)]
                .map(|(name, value)| (name.into(), value)),
        );
        all.extend(given.clone());
        self.templates.render(&all)
    }

    /// The text of some tokens, without the special ones.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.inner.decode(tokens, true).map_err(failure)
    }

    /// How the vocabulary spells a token.
    pub fn spelling(&self, token: u32) -> Option<String> {
        self.inner.id_to_token(token)
    }

    pub(crate) fn token(&self, spelling: &str) -> Option<u32> {
        self.inner.token_to_id(spelling)
    }

    /// The most tokens that the folder's encoder reads.
    #[doc(hidden)]
    pub fn most_tokens(&self, folder: &Folder) -> Result<usize> {
        Ok(Config::read(folder)?.context().min(self.longest.unwrap_or(usize::MAX)))
    }

    /// Cuts each later text to `most` tokens, among which the special ones at its ends stay.
    #[doc(hidden)]
    pub fn truncate(&mut self, most: usize) -> Result<()> {
        let special = self.encode("", true)?.len();
        ensure!(most > special, Argument, "{most} tokens leave no room for a text beside its {special} special ones");
        let truncation = tokenizers::TruncationParams { max_length: most, ..Default::default() };
        self.inner.with_truncation(Some(truncation)).map(drop).map_err(failure)
    }

    #[doc(hidden)]
    pub fn named_token(&self, name: &str) -> Option<u32> {
        self.token(self.named.get(name)?.as_str()?)
    }

    #[doc(hidden)]
    pub fn encode(&self, text: &str, adds_special: bool) -> Result<Vec<u32>> {
        Ok(self.inner.encode_fast(text, adds_special).map_err(failure)?.get_ids().to_vec())
    }

    pub(crate) fn has_same_tokens(&self, other: &Self) -> bool {
        self.inner.get_vocab(false) == other.inner.get_vocab(false)
    }

    /// What `tokenizer.json` holds.
    #[cfg(feature = "schema")]
    pub(crate) fn to_json(&self) -> Result<Value> {
        serde_json::to_value(&self.inner).map_err(|error| failure(error.into()))
    }

    /// `value` with a [`BREAK`] in each special token that one of its strings spells.
    fn defused(&self, value: &Value) -> Value {
        let defuse = |text: &String| {
            let mut text = text.clone();
            for token in &self.special {
                // Two spellings may overlap, and one pass finds only the first.
                while text.contains(token.as_str()) && !token.contains(BREAK) {
                    let (first, rest) = token.split_at(token.chars().next().map_or(0, char::len_utf8));
                    text = text.replace(token.as_str(), &format!("{first}{BREAK}{rest}"));
                }
            }
            text
        };
        match value {
            Value::String(text) => defuse(text).into(),
            Value::Array(items) => items.iter().map(|item| self.defused(item)).collect(),
            Value::Object(entries) => entries.iter().map(|(key, item)| (defuse(key), self.defused(item))).collect(),
            other => other.clone(),
        }
    }
}

impl std::fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tokenizer").field("named", &self.named).finish_non_exhaustive()
    }
}
