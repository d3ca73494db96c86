//! `tensor predict`.

use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::available_parallelism;

use anyhow::{Context, Result, ensure};
use tensor_core::internal::check_spares;
use tensor_onnx::Model;
use tensor_prepare::{Classes, PictureSettings, Pictures, Source, Texts};

use super::hub;
use crate::backend::BackendArgs;
use crate::inputs::{ImageArgs, named};
use crate::language::read_text;
use crate::predict::{Data, Destination, Job, OnError, Reading, Scorer, TableArgs, feed};
use crate::source::HubArgs;

/// Rows, pictures and texts in a run: enough to spread its fixed cost, and few enough to keep its memory small.
const ROWS: usize = 4096;
const PICTURES: usize = 8;
const TEXTS: usize = 32;

#[derive(clap::Args)]
pub struct Args {
    /// An ONNX file or its folder, or hf:owner/repo[/file] for one on the Hugging Face Hub, or zoo:NAME
    model: PathBuf,
    /// Tables in CSV, TSV, JSON Lines or Parquet, with - for standard input; or pictures; or folders of either
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// The results, as .csv, .tsv, .jsonl, .parquet or .npy [default: CSV on standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Give this output, or any other value of the graph, in place of all the outputs; may be repeated
    #[arg(long = "value", value_name = "NAME")]
    values: Vec<String>,
    /// Give the N likeliest labels and their probabilities [default: 1 for a classifier of texts]
    #[arg(long, value_name = "N")]
    top: Option<NonZero<u16>>,
    /// A file with a label for each class, one on a line [default: those in config.json, or else numbers]
    #[arg(long, value_name = "FILE", requires = "top")]
    labels: Option<PathBuf>,
    /// What a bad row or picture does [default: stop for tables, keep for pictures]
    #[arg(long, value_enum, value_name = "WHAT")]
    on_error: Option<OnError>,
    /// The most rows in one run of the model [default: 4096 rows, fewer if they are wide; 8 pictures; 32 texts]
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZero<usize>>,
    #[command(flatten)]
    hub: HubArgs,
    #[command(flatten)]
    backend: BackendArgs,

    /// Copy this column, such as an id, to the results; may be repeated
    #[arg(long, value_name = "COLUMN", help_heading = "Tables")]
    keep: Vec<String>,
    /// The columns that feed an input, in order [default: the column of its name]; may be repeated
    #[arg(long, value_name = "INPUT=COLUMN,...", value_parser = named::<String>, help_heading = "Tables")]
    input: Vec<(String, String)>,
    /// The column of texts, for a model with a tokenizer.json [default: text]
    #[arg(long, value_name = "COLUMN", conflicts_with = "input", help_heading = "Tables")]
    text: Option<String>,
    /// Cut each text to this many tokens [default: as the model's folder says]
    #[arg(long, value_name = "N", help_heading = "Tables")]
    max_tokens: Option<usize>,
    #[command(flatten, next_help_heading = "Tables")]
    tables: TableArgs,

    #[command(flatten, next_help_heading = "Pictures, by default as the model's folder says")]
    pictures: ImageArgs,
    /// Take nothing from preprocessor_config.json or timm's config.json
    #[arg(long)]
    ignore_config: bool,
}

impl Args {
    fn source(&self) -> Result<Source> {
        let path = match self.model.to_str().and_then(|text| text.strip_prefix("zoo:")) {
            Some(name) => hub::from_zoo(name, &self.hub)?,
            None => self.model.clone(),
        };
        Source::open_with(&path, |folder| self.hub.folder(folder))
    }

    fn pictures(&self, source: &Source) -> Result<Pictures> {
        let is_for_tables = !self.keep.is_empty() || !self.input.is_empty() || self.text.is_some();
        ensure!(!is_for_tables, "--keep, --input and --text name a table's columns, and the data are pictures");
        let settings = match self.ignore_config {
            true => PictureSettings::default(),
            false => PictureSettings::read(source).context("give --ignore-config, and options in its place")?,
        };
        Ok(Pictures::new(source, self.pictures.apply(settings))?)
    }

    /// What prepares the texts, if the model takes tokens and the table does not have them already.
    fn texts(&self, source: &Source, model: &Model) -> Result<Option<Arc<Texts>>> {
        if !self.input.is_empty() || !model.inputs().iter().any(|input| input.name.ends_with("input_ids")) {
            return Ok(None);
        }
        Ok(Some(self.max_tokens.into_iter().try_fold(Texts::new(source)?, Texts::max_tokens)?.into()))
    }

    /// The columns that the user has chosen for each input. `--text` also serves a model that takes the strings themselves.
    fn chosen_columns(&self, model: &Model) -> Result<Vec<(String, Vec<String>)>> {
        let Some(column) = &self.text else {
            let list = |columns: &str| columns.split(',').map(String::from).collect();
            return Ok(self.input.iter().map(|(input, columns)| (input.clone(), list(columns))).collect());
        };
        let takes_text = matches!(model.inputs(), [input] if input.dtype() == Some(tensor_core::DType::String));
        ensure!(takes_text, "--text needs a model that takes input_ids, or one input of strings");
        Ok(vec![(model.inputs()[0].name.clone(), vec![column.clone()])])
    }

    fn reading(&self, source: &Source, texts: Option<&Arc<Texts>>) -> Result<Reading> {
        let texts = texts.filter(|_| self.values.is_empty());
        let classifies = texts.is_some_and(|texts| texts.output().ends_with("logits"));
        let Some(count) = self.top.map(|count| count.get().into()).or(classifies.then_some(1)) else {
            return Ok(texts.map_or(Reading::Outputs, |texts| Reading::Embedding(texts.clone())));
        };
        let mut classes = Classes::new(source)?;
        if let Some(path) = &self.labels {
            classes = classes.labels(read_text(path)?.trim_end().lines().map(|label| label.trim().into()).collect());
        }
        Ok(Reading::Top(classes, count))
    }
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<()> {
    let destination = Destination::new(args.output.as_deref(), !args.keep.is_empty())?;
    let (data, source) = (Data::find(&args.data)?, args.source()?);
    if let Some(path) = &args.output {
        for inputs in [data.files(), &source.file().source_files(), args.labels.as_slice()] {
            check_spares(path, inputs)?;
        }
    }
    let model = Model::new(source.file(), &args.backend.device()?, &args.backend.options().precompile(false))?;
    let fixed_batch = feed::fixed_batch(&model)?;
    let batch_size = |usual: usize| fixed_batch.or(args.batch_size.map(NonZero::get)).unwrap_or(usual);
    let threads = args.backend.threads.map_or_else(|| available_parallelism().map_or(1, NonZero::get), usize::from);

    let (work, reading, usual_on_error) = match data {
        Data::Pictures(files) => {
            let work = feed::pictures(files, args.pictures(&source)?, batch_size(PICTURES), threads);
            (work, args.reading(&source, None)?, OnError::Keep)
        }
        Data::Tables(files) => {
            let texts = args.texts(&source, &model)?;
            let reading = args.reading(&source, texts.as_ref())?;
            let tables = feed::Tables { files, options: args.tables.clone(), keep: args.keep.clone(), threads };
            let work = match texts {
                Some(texts) => tables.texts(args.text.as_deref().unwrap_or("text"), texts, batch_size(TEXTS))?,
                None => tables
                    .columns(&model, source.file(), &args.chosen_columns(&model)?, |most| batch_size(most.min(ROWS)))?,
            };
            (work, reading, OnError::Stop)
        }
    };
    let scorer = Scorer::new(model, source.file(), fixed_batch, &args.values, reading);
    Job::new(work, scorer, args.on_error.unwrap_or(usual_on_error)).write(&destination, out)
}
