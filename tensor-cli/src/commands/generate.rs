//! `tensor generate`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tensor_generate::{Finish, Piece, Prompt, Token, Tokenizer};

use crate::language::{GeneratorArgs, SettingsArgs, check_finish, read_text};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: GeneratorArgs,
    /// The question, or the text to continue [default: standard input]. Several are generated in one batch
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Vec<String>,
    /// The system message before the question
    #[arg(long, value_name = "TEXT", conflicts_with = "raw")]
    system: Option<String>,
    /// A whole conversation: a JSON list of messages, or an object with `messages` and the chat template's other variables
    #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt", "system", "raw"])]
    messages: Option<PathBuf>,
    /// Continue the text itself, with no chat template
    #[arg(long)]
    raw: bool,
    /// Print what the model would read, as JSON, and do not load it
    #[arg(long)]
    show_prompt: bool,
    /// Print a JSON object for each prompt, with the text, its tokens and the times
    #[arg(long)]
    json: bool,
    /// Add to that each token's log-probability, and this many of the likeliest in its place
    #[arg(long, value_name = "N", requires = "json")]
    logprobs: Option<usize>,
    #[command(flatten)]
    settings: SettingsArgs,
}

/// What is to be continued or answered.
enum Request {
    Text(String),
    Chat(Value),
}

impl Request {
    fn prompt(&self, tokenizer: &Tokenizer) -> Result<Prompt> {
        Ok(match self {
            Self::Text(text) => tokenizer.text(text)?,
            Self::Chat(variables) => tokenizer.chat_with(variables)?,
        })
    }
}

impl Args {
    fn requests(&self, tokenizer: &Tokenizer) -> Result<Vec<Request>> {
        if let Some(path) = &self.messages {
            let given: Value = serde_json::from_str(&read_text(path)?).with_context(|| path.display().to_string())?;
            return Ok(vec![Request::Chat(if given.is_array() { json!({ "messages": given }) } else { given })]);
        }
        let texts = if self.prompt.is_empty() { vec![io::read_to_string(io::stdin())?] } else { self.prompt.clone() };
        let request = |text: String| {
            if self.raw || (!tokenizer.can_chat() && self.system.is_none()) {
                return Request::Text(text);
            }
            let system = self.system.iter().map(|system| json!({ "role": "system", "content": system }));
            Request::Chat(
                json!({ "messages": Vec::from_iter(system.chain([json!({ "role": "user", "content": text })])) }),
            )
        };
        Ok(texts.into_iter().map(request).collect())
    }
}

/// One text so far, and when its first and its latest piece came.
#[derive(Clone, Default)]
struct Progress {
    whole: Piece,
    first: Option<Duration>,
    latest: Duration,
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    if args.show_prompt {
        return show_prompts(&args, out);
    }
    let generator = args.model.load(&args.model.folder.device()?)?;
    let (requests, mut settings) = (args.requests(generator.tokenizer())?, args.settings.apply(generator.settings())?);
    settings.log_probabilities = args.logprobs;

    let (start, mut batch) = (Instant::now(), generator.batch());
    let prompts = requests.iter().map(|request| request.prompt(generator.tokenizer())).collect::<Result<Vec<_>>>()?;
    let ids = prompts.iter().map(|prompt| batch.add(prompt, &settings)).collect::<Result<Vec<_>, _>>()?;
    let (mut texts, is_streamed) = (vec![Progress::default(); ids.len()], !args.json && ids.len() == 1);
    while !batch.is_empty() {
        for (id, piece) in batch.step() {
            let (piece, text) = (piece?, &mut texts[ids.iter().position(|own| *own == id).unwrap_or_default()]);
            if is_streamed {
                write!(out, "{}", piece.text).and_then(|()| out.flush())?;
            }
            text.whole.extend(piece);
            text.latest = start.elapsed();
            text.first.get_or_insert(text.latest);
        }
    }
    for (prompt, text) in prompts.iter().zip(&texts) {
        match args.json {
            true => writeln!(out, "{}", describe(prompt, text, args.logprobs.is_some()))?,
            false => writeln!(out, "{}", if is_streamed { "" } else { &text.whole.text })?,
        }
    }
    texts.iter().try_for_each(|text| check_finish(text.whole.finish, &generator))
}

fn describe(prompt: &Prompt, Progress { whole, first, latest }: &Progress, has_probabilities: bool) -> Value {
    let (first, milliseconds) = (first.unwrap_or_default(), |time: Duration| time.as_secs_f64() * 1e3);
    let mut object = json!({
        "text": whole.text,
        "tokens": Vec::from_iter(whole.tokens.iter().map(|token| token.id)),
        "finish": match whole.finish {
            Some(Finish::End) => "end",
            Some(Finish::Stop) => "stop",
            Some(Finish::ContextFull) => "context_full",
            _ => "length",
        },
        "prompt_tokens": prompt.tokens().len(),
        "prefill_ms": milliseconds(first),
        "decode_ms": milliseconds(*latest - first),
    });
    if has_probabilities {
        let describe = |token: &Token| json!({ "logprob": token.log_probability, "top": token.alternatives });
        object["logprobs"] = whole.tokens.iter().map(describe).collect();
    }
    object
}

fn show_prompts(args: &Args, out: &mut dyn Write) -> Result<()> {
    let tokenizer = Tokenizer::load(&args.model.folder.open()?)?;
    for request in args.requests(&tokenizer)? {
        let text = match &request {
            Request::Text(text) => text.clone(),
            Request::Chat(variables) => tokenizer.render(variables)?,
        };
        writeln!(out, "{}", json!({ "text": text, "tokens": request.prompt(&tokenizer)?.tokens() }))?;
    }
    Ok(())
}
