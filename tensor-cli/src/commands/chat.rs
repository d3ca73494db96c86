//! `tensor chat`: each line of standard input is a turn.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use tensor_generate::Message;

use crate::language::{GeneratorArgs, SettingsArgs, check_finish};
use crate::terminal::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: GeneratorArgs,
    /// The system message
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    let generator = args.model.load(&args.model.folder.device()?)?;
    ensure!(generator.tokenizer().can_chat(), "the model has no chat template: use `tensor generate`");
    let opening = Vec::from_iter(args.system.iter().map(|system| Message::new("system", system)));
    let (settings, mut messages, mut batch) =
        (args.settings.apply(generator.settings())?, opening.clone(), generator.batch());
    let is_person = io::stdin().is_terminal();
    if is_person {
        report("Type a message. /clear starts again, and /exit or Ctrl-D ends the chat.");
    }
    loop {
        let mut line = String::new();
        if is_person {
            let _ = write!(io::stderr(), "> ");
        }
        if io::stdin().read_line(&mut line)? == 0 {
            return Ok(());
        }
        match line.trim() {
            "" => {}
            "/exit" => return Ok(()),
            "/clear" => messages.clone_from(&opening),
            question => {
                messages.push(Message::new("user", question));
                let mut shown = Ok(());
                let answer = generator.tokenizer().chat(&messages).and_then(|prompt| {
                    batch.complete(&prompt, &settings, |piece| {
                        shown = write!(out, "{}", piece.text).and_then(|()| out.flush())
                    })
                });
                shown.and_then(|()| writeln!(out))?;
                let outcome = answer
                    .map_err(Into::into)
                    .and_then(|answer| check_finish(answer.finish, &generator).map(|()| answer));
                match outcome {
                    Ok(answer) => messages.push(Message::new("assistant", answer.text)),
                    // A person can go on from before that turn.
                    Err(error) if is_person => {
                        messages.pop();
                        report(format_args!("error: {error:#}"));
                    }
                    Err(error) => return Err(error),
                }
            }
        }
    }
}
