//! Which files a job reads.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use crate::formats::{PICTURE_FORMATS, extension, is_hidden, is_picture, is_table};
use crate::terminal::report;

pub enum Data {
    Tables(Vec<PathBuf>),
    Pictures(Vec<PathBuf>),
}

impl Data {
    /// The files that are named, in that order, and those in the folders that are named.
    pub fn find(names: &[PathBuf]) -> Result<Self> {
        let mut files = Vec::new();
        for name in names {
            if name != "-" && name.metadata().with_context(|| name.display().to_string())?.is_dir() {
                files.extend(files_in(name)?);
                continue;
            }
            // Standard input and a shell's pipe have no extension.
            let is_known = is_picture(name) || is_table(name) || ["", "txt", "json"].contains(&&*extension(name));
            ensure!(
                is_known,
                "{} is in none of the formats that are read: tables in CSV, TSV, JSON Lines and Parquet, and pictures in \
                 {PICTURE_FORMATS}",
                name.display()
            );
            files.push(name.clone());
        }
        match (files.iter().find(|file| is_picture(file)), files.iter().find(|file| !is_picture(file))) {
            (Some(picture), Some(table)) => {
                bail!("{} is a picture and {} is not: score each kind alone", picture.display(), table.display())
            }
            (Some(_), None) => Ok(Self::Pictures(files)),
            (None, _) => Ok(Self::Tables(files)),
        }
    }

    pub fn files(&self) -> &[PathBuf] {
        let (Self::Tables(files) | Self::Pictures(files)) = self;
        files
    }
}

/// The pictures in a folder and below it, sorted by name, or if it has none the tables. Hidden files are left out.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| !is_hidden(entry.path())) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            // A link that leads nowhere is one more bad picture.
            Err(error) => files.push(error.path().filter(|path| is_picture(path)).map(PathBuf::from).ok_or(error)?),
        }
    }
    let is_wanted = if files.iter().any(|file| is_picture(file)) { is_picture } else { is_table };
    let (wanted, others): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| is_wanted(file));
    ensure!(!wanted.is_empty(), "{} has no picture and no table", folder.display());
    if let Some(other) = others.first() {
        report(format_args!("note: files of other kinds are left out: {}, such as {}", others.len(), other.display()));
    }
    Ok(wanted)
}
