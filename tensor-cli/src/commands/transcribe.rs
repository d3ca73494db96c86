//! `tensor transcribe`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use tensor_generate::{Audio, Segment, SpeechSettings, Transcriber};

use crate::language::FolderArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    folder: FolderArgs,
    /// A WAV file, of any rate and length
    audio: PathBuf,
    /// The code of the spoken language, such as de [default: found from the first speech]
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// Write English, whatever is spoken
    #[arg(long)]
    translate: bool,
    /// Give each phrase a line, with its start and end
    #[arg(long)]
    timestamps: bool,
    /// Write subtitles in the SubRip format
    #[arg(long, conflicts_with = "json")]
    srt: bool,
    /// Print one JSON object, with the text, its language, its segments and the time taken
    #[arg(long)]
    json: bool,
    /// Search for the likeliest whole text, keeping this many candidates
    #[arg(long, value_name = "N", default_value_t = 1)]
    beams: usize,
}

/// Hours, minutes, seconds and, after the `point`, milliseconds.
fn clock(seconds: f64, point: char) -> String {
    let (whole, thousandths) = ((seconds * 1e3).round() as u64 / 1000, (seconds * 1e3).round() as u64 % 1000);
    format!("{:02}:{:02}:{:02}{point}{thousandths:03}", whole / 3600, whole / 60 % 60, whole % 60)
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    let audio = Audio::open(&args.audio)?;
    let transcriber = Transcriber::load(&args.folder.open()?, &args.folder.device()?, &args.folder.options())?;
    let mut settings = SpeechSettings::default();
    settings.language = args.language;
    settings.translate = args.translate;
    settings.timestamps = args.timestamps || args.srt;
    settings.beams = args.beams;

    let (began, mut count, mut shown) = (Instant::now(), 0, Ok(()));
    let segments = transcriber.transcribe(&audio, &settings, |&Segment { start, end, ref text, .. }| {
        count += 1;
        let line = text.trim().replace('\n', " ");
        shown = match (args.json, args.srt, args.timestamps) {
            (true, ..) => Ok(()),
            (_, true, _) => writeln!(out, "{count}\n{} --> {}\n{line}\n", clock(start, ','), clock(end, ',')),
            (_, _, true) => writeln!(out, "[{} --> {}] {line}", clock(start, '.'), clock(end, '.')),
            _ => writeln!(out, "{line}"),
        };
    })?;
    shown?;
    if args.json {
        let describe =
            |own: &Segment| json!({ "start": own.start, "end": own.end, "text": own.text, "tokens": own.tokens });
        let object = json!({
            "text": String::from_iter(segments.iter().map(|segment| segment.text.as_str())).trim(),
            "tokens": Vec::from_iter(segments.iter().flat_map(|segment| &segment.tokens)),
            "language": segments.first().map(|segment| &segment.language),
            "segments": Value::from_iter(segments.iter().map(describe)),
            "transcribe_ms": began.elapsed().as_secs_f64() * 1e3,
        });
        writeln!(out, "{object}")?;
    }
    Ok(())
}
