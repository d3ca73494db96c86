//! Spelling a generated text as OpenAI's objects.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use serde_json::{Value, json};
use tensor_generate::{Finish, Piece, Token, Tokenizer};

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Chat,
    Completion,
}

/// What all the objects of one reply share.
pub struct Reply {
    route: Route,
    is_streamed: bool,
    head: Value,
    prompt_tokens: usize,
    new_tokens: usize,
    reused: usize,
}

impl Reply {
    pub fn new(route: Route, is_streamed: bool, model: &str, prompt_tokens: usize) -> Self {
        let (prefix, object) = match route {
            Route::Chat if is_streamed => ("chatcmpl", "chat.completion.chunk"),
            Route::Chat => ("chatcmpl", "chat.completion"),
            Route::Completion => ("cmpl", "text_completion"),
        };
        let created = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let id = format!("{prefix}-{:016x}", RandomState::new().hash_one(created));
        let head = json!({ "id": id, "object": object, "created": created, "model": model, "choices": [] });
        Self { route, is_streamed, head, prompt_tokens, new_tokens: 0, reused: 0 }
    }

    /// The object for the next piece, or for the whole text.
    pub fn object(&mut self, piece: &Piece, tokenizer: &Tokenizer) -> Value {
        let finish =
            piece.finish.map(|finish| if matches!(finish, Finish::End | Finish::Stop) { "stop" } else { "length" });
        let mut choice =
            json!({ "index": 0, "finish_reason": finish, "logprobs": self.probabilities(&piece.tokens, tokenizer) });
        match (self.route, self.is_streamed) {
            (Route::Completion, _) => choice["text"] = json!(piece.text),
            (Route::Chat, false) => choice["message"] = json!({ "role": "assistant", "content": piece.text }),
            (Route::Chat, true) if self.new_tokens == 0 => {
                choice["delta"] = json!({ "role": "assistant", "content": piece.text })
            }
            (Route::Chat, true) => choice["delta"] = json!({ "content": piece.text }),
        }
        self.new_tokens += piece.tokens.len();
        self.reused += piece.reused;
        let mut object = if self.is_streamed { self.head.clone() } else { self.usage() };
        object["choices"] = json!([choice]);
        object
    }

    /// An object with the counts so far, and no text.
    pub fn usage(&self) -> Value {
        let mut object = self.head.clone();
        object["usage"] = json!({
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.new_tokens,
            "total_tokens": self.prompt_tokens + self.new_tokens,
            "prompt_tokens_details": { "cached_tokens": self.reused },
        });
        object
    }

    fn probabilities(&self, tokens: &[Token], tokenizer: &Tokenizer) -> Value {
        let text = |id: u32| {
            tokenizer
                .decode(&[id])
                .ok()
                .filter(|text| !text.is_empty())
                .or_else(|| tokenizer.spelling(id))
                .unwrap_or_default()
        };
        let entry =
            |id: u32, probability: Option<f32>| json!({ "token": text(id), "logprob": probability, "bytes": null });
        let for_chat = |token: &Token| {
            let mut own = entry(token.id, token.log_probability);
            own["top_logprobs"] =
                token.alternatives.iter().map(|&(id, probability)| entry(id, Some(probability))).collect();
            own
        };
        let by_text = |token: &Token| {
            Value::from_iter(token.alternatives.iter().rev().map(|&(id, probability)| (text(id), probability)))
        };
        match self.route {
            _ if tokens.iter().all(|token| token.log_probability.is_none()) => Value::Null,
            Route::Chat => json!({ "content": Value::from_iter(tokens.iter().map(for_chat)) }),
            Route::Completion => json!({
                "tokens": Value::from_iter(tokens.iter().map(|token| text(token.id))),
                "token_logprobs": Value::from_iter(tokens.iter().map(|token| token.log_probability)),
                "top_logprobs": Value::from_iter(tokens.iter().map(by_text)),
            }),
        }
    }
}
