//! Reading what a client asks for. A field that would change the answer, and is not served, is refused.

use serde_json::{Value, json};
use tensor_generate::{Prompt, Settings, Tokenizer};

use super::refusal::{Answer, Refusal};

/// OpenAI's own limits.
const MAX_ALTERNATIVES: usize = 20;
const MAX_INPUTS: usize = 2048;
/// Each is searched for at every token.
const MAX_STOPS: usize = 64;

pub struct Request(pub Value);

impl Request {
    /// A field that may be missing or null, read as the `kind` of value that it should be.
    fn field<'a, T>(&'a self, name: &str, kind: &str, read: impl Fn(&'a Value) -> Option<T>) -> Answer<Option<T>> {
        match &self.0[name] {
            Value::Null => Ok(None),
            value => read(value).map(Some).ok_or_else(|| Refusal::bad(format!("{name} must be {kind}"))),
        }
    }

    fn count(&self, name: &str) -> Answer<Option<usize>> {
        self.field(name, "a whole number, 0 or more", |value| value.as_u64()?.try_into().ok())
    }

    pub fn flag(&self, name: &str) -> Answer<bool> {
        Ok(self.field(name, "true or false", Value::as_bool)?.unwrap_or(false))
    }

    pub fn refuse(&self, names: &[&str]) -> Answer<()> {
        let is_idle = |name: &str, value: &Value| match value {
            Value::Number(number) => ["n", "best_of"].contains(&name) && number.as_u64() == Some(1),
            other => [Value::Null, json!(false), json!(""), json!([]), json!({})].contains(other),
        };
        match names.iter().find(|&&name| !is_idle(name, &self.0[name])) {
            Some(name) => Err(Refusal::bad(format!("{name} is not supported"))),
            None => Ok(()),
        }
    }

    /// The folder's `settings`, changed by the request.
    pub fn settings(&self, mut settings: Settings) -> Answer<Settings> {
        self.refuse(&["n", "best_of", "echo", "suffix", "logit_bias", "tools", "functions", "audio"])?;
        let numbers = [
            ("temperature", &mut settings.temperature),
            ("top_p", &mut settings.top_p),
            ("min_p", &mut settings.min_p),
            ("repetition_penalty", &mut settings.repetition_penalty),
            ("presence_penalty", &mut settings.presence_penalty),
            ("frequency_penalty", &mut settings.frequency_penalty),
        ];
        for (name, setting) in numbers {
            *setting = self.field(name, "a number", Value::as_f64)?.map_or(*setting, |number| number as f32);
        }
        settings.top_k = self.count("top_k")?.unwrap_or(settings.top_k);
        settings.max_tokens =
            self.count("max_completion_tokens")?.or(self.count("max_tokens")?).or(settings.max_tokens);
        settings.seed =
            self.field("seed", "a whole number", |seed| seed.as_u64().or(seed.as_i64().map(i64::cast_unsigned)))?;
        settings.ignore_end = self.flag("ignore_eos")?;
        let strings = |value: &Value| {
            let all = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            all.iter()
                .map(|stop| stop.as_str().map(String::from))
                .collect::<Option<Vec<_>>>()
                .filter(|all| all.len() <= MAX_STOPS)
        };
        settings.stop =
            self.field("stop", &format!("a string, or a list of up to {MAX_STOPS}"), strings)?.unwrap_or_default();
        // A chat has a flag and a number, and a completion only the number.
        settings.log_probabilities = match self.0["logprobs"].as_bool() {
            Some(is_wanted) => Some(self.count("top_logprobs")?.unwrap_or(0)).filter(|_| is_wanted),
            None => self.count("logprobs")?,
        };
        if settings.log_probabilities > Some(MAX_ALTERNATIVES) {
            return Err(Refusal::bad(format!(
                "a token can have the log-probabilities of at most {MAX_ALTERNATIVES} others"
            )));
        }
        let schema = |format: &Value| match format["type"].as_str()? {
            "text" => Some(None),
            "json_object" => Some(Some(json!({ "type": "object" }).to_string())),
            "json_schema" => Some(Some(format["json_schema"].get("schema")?.to_string())),
            _ => None,
        };
        settings.schema =
            self.field("response_format", "text, json_object, or json_schema with a schema", schema)?.flatten();
        Ok(settings)
    }

    /// The `messages`, in the chat template.
    pub fn conversation(&self, tokenizer: &Tokenizer) -> Answer<Prompt> {
        let messages = self.field("messages", "a list", Value::as_array)?.into_iter().flatten().map(plain_message);
        let mut variables =
            self.field("chat_template_kwargs", "an object", Value::as_object)?.cloned().unwrap_or_default();
        variables.insert("messages".into(), messages.collect::<Answer<_>>()?);
        Ok(tokenizer.chat_with(&variables.into())?)
    }

    /// A field that is a text or a list of tokens, or a list of those.
    pub fn texts(&self, name: &str, tokenizer: &Tokenizer) -> Answer<Vec<Prompt>> {
        let fault =
            || Refusal::bad(format!("{name} must be a text or its tokens, or a list of up to {MAX_INPUTS} of those"));
        let texts = match &self.0[name] {
            Value::Array(many) if many.first().is_some_and(|first| !first.is_number()) => &many[..],
            one => std::slice::from_ref(one),
        };
        let prompt = |text: &Value| match text {
            Value::String(text) => Ok(tokenizer.text(text)?),
            other => serde_json::from_value(other.clone()).map(Prompt::from_tokens).map_err(|_| fault()),
        };
        if texts.len() > MAX_INPUTS { Err(fault()) } else { texts.iter().map(prompt).collect() }
    }
}

/// A message with one text for its content, as templates expect.
fn plain_message(message: &Value) -> Answer<Value> {
    let content = match &message["content"] {
        Value::String(text) => Some(text.clone()),
        Value::Array(parts) => parts.iter().map(|part| part["text"].as_str()).collect(),
        _ => None,
    };
    match (message["role"].as_str(), content) {
        (Some(role), Some(content)) => {
            Ok(json!({ "role": if role == "developer" { "system" } else { role }, "content": content }))
        }
        _ => Err(Refusal::bad("each message needs a role, and content that is all text")),
    }
}
