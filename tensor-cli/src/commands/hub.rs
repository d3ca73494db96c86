//! `tensor hub`, and the models that other commands fetch.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use indicatif::DecimalBytes;
use tensor_core::internal::{check_spares, is_same_file, write_file_with};
use tensor_hub::{Repository, Zoo};
use tensor_onnx::ModelFile;

use crate::source::HubArgs;
use crate::terminal::{printable, report};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the models of a model zoo
    List {
        /// Only those whose name contains this
        filter: Option<String>,
        /// Only those with this tag
        #[arg(long)]
        tag: Option<String>,
        /// Use only the list that was downloaded before
        #[arg(long)]
        offline: bool,
        #[command(flatten)]
        zoo: ZooArgs,
    },
    /// Download a model, or any other file of the Hub, unless it is cached, and print its path
    Fetch {
        /// A name from the list, or hf:owner/repo/file
        name: String,
        /// The opset [default: the newest that the zoo has]
        #[arg(long, value_name = "N")]
        opset: Option<i64>,
        /// Ask where the branch of an hf: model is now, even if it is cached
        #[arg(long, conflicts_with = "offline")]
        update: bool,
        #[command(flatten)]
        hub: HubArgs,
        /// Also write the model here
        #[arg(short, long, value_name = "OUT")]
        output: Option<PathBuf>,
        #[command(flatten)]
        zoo: ZooArgs,
    },
}

#[derive(clap::Args)]
pub struct ZooArgs {
    /// The address or path of the manifest [default: ONNX_HUB_MANIFEST, or else the ONNX Model Zoo's]
    #[arg(long, value_name = "URL")]
    manifest: Option<String>,
    /// What the manifest's paths are relative to [default: its own folder]
    #[arg(long, value_name = "URL")]
    files: Option<String>,
}

impl ZooArgs {
    /// The manifest's path, if it is a file on this machine.
    fn local_manifest(&self) -> Option<PathBuf> {
        self.open().ok()?.local_manifest()
    }

    fn open(&self) -> Result<Zoo> {
        open_zoo(self.manifest.as_deref(), self.files.as_deref())
    }
}

fn open_zoo(manifest: Option<&str>, files: Option<&str>) -> Result<Zoo> {
    Ok(Zoo::new(manifest, files)?.on_stale(|error| report(format_args!("warning: using the cached manifest: {error}"))))
}

/// The repository of `hf:ADDRESS`, and the file's path in it.
fn open_repository<'a>(address: &'a str, args: &HubArgs) -> Result<(Repository, &'a str)> {
    let (name, file) = tensor_hub::split(address)?;
    Ok((Repository::new(name, &args.revision, args.token.as_deref())?.offline(args.offline), file))
}

/// The cached copy of the model `hf:ADDRESS`.
pub fn from_hub(address: &str, args: &HubArgs) -> Result<PathBuf> {
    let (repository, file) = open_repository(address, args)?;
    Ok(repository.model(file)?)
}

/// The folder `hf:owner/repo`, or one inside it.
pub fn folder(address: &str, args: &HubArgs) -> Result<tensor_generate::Folder> {
    let (name, path) = tensor_hub::split_folder(address);
    let repository = Repository::new(name, &args.revision, args.token.as_deref())?.offline(args.offline);
    Ok(tensor_generate::Folder::on_hub(repository, path))
}

/// The cached copy of the model `zoo:NAME`.
pub fn from_zoo(name: &str, args: &HubArgs) -> Result<PathBuf> {
    Ok(open_zoo(None, None)?.offline(args.offline).model(name, None)?)
}

pub fn main(command: Command, out: &mut dyn Write) -> Result<()> {
    match command {
        Command::List { filter, tag, offline, zoo } => {
            let filter = filter.unwrap_or_default().to_lowercase();
            for model in zoo
                .open()?
                .offline(offline)
                .list()?
                .into_iter()
                .filter(|model| model.name.to_lowercase().contains(&filter))
            {
                if tag.as_ref().is_none_or(|tag| model.tags.iter().any(|own| own.eq_ignore_ascii_case(tag))) {
                    let size = model.bytes.map_or("?".into(), |bytes| DecimalBytes(bytes).to_string());
                    let line =
                        format!("{:40} opset {:<2} {size:>10}  {}", model.name, model.opset, model.tags.join(", "));
                    writeln!(out, "{}", printable(line.trim_end()))?;
                }
            }
        }
        Command::Fetch { name, opset, update, hub, output, zoo } => {
            if let Some(path) = &output {
                check_spares(path, zoo.local_manifest().as_slice())?;
            }
            let cached = match name.strip_prefix("hf:") {
                Some(address) => {
                    let (repository, file) = open_repository(address, &hub)?;
                    let fetch =
                        if file.to_lowercase().ends_with(".onnx") { Repository::model } else { Repository::file };
                    fetch(&repository.update(update), file)?
                }
                None => zoo.open()?.offline(hub.offline).model(name.strip_prefix("zoo:").unwrap_or(&name), opset)?,
            };
            if let Some(path) = output.as_ref().filter(|path| !is_same_file(path, &cached)) {
                // A plain copy keeps the checksum, but would leave external data behind.
                match ModelFile::open(&cached).ok().filter(|file| !file.external_files().is_empty()) {
                    Some(file) => file.save(path)?,
                    None => write_file_with(path, |out| io::copy(&mut File::open(&cached)?, out).map(drop))?,
                }
            }
            writeln!(out, "{}", output.unwrap_or(cached).display())?;
        }
    }
    Ok(())
}
