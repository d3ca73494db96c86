//! One download, which leaves no file behind unless it is whole and wanted.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use url::Url;

/// How long a server may stay silent. A mirror may fetch a large file itself before it answers.
const PATIENCE: Duration = Duration::from_secs(300);

/// A file that has arrived. It has no name yet, so it vanishes even if the process is killed.
pub(super) struct Download<'a> {
    file: File,
    path: &'a Path,
}

impl<'a> Download<'a> {
    /// Fetches at most `limit` bytes, to be kept as `path`. A `file:` address is read from the disk.
    pub fn new(url: &Url, token: Option<&str>, limit: u64, path: &'a Path) -> Result<Self> {
        let (source, size): (Box<dyn Read>, Option<u64>) = match url.to_file_path() {
            Ok(local) if url.scheme() == "file" => (Box::new(File::open(local)?), None),
            _ => {
                let agent =
                    ureq::builder().timeout_read(PATIENCE).redirect_auth_headers(ureq::RedirectAuthHeaders::SameHost);
                let mut request = agent.build().request_url("GET", url);
                if let Some(token) = token {
                    request = request.set("Authorization", &format!("Bearer {}", token.trim()));
                }
                let response = request.call()?;
                let size = response.header("Content-Length").and_then(|size| size.parse().ok());
                (response.into_reader(), size)
            }
        };
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().escape_debug().to_string();
        let bar = size.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style).with_message(name);
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::tempfile_in(folder)?;
        let size = io::copy(&mut bar.wrap_read(source.take(limit.saturating_add(1))), &mut file)?;
        ensure!(size <= limit, "it is longer than the {limit} bytes expected");
        Ok(Self { file, path })
    }

    pub fn contents(&mut self) -> io::Result<&mut File> {
        self.file.rewind().map(|()| &mut self.file)
    }

    pub fn keep(mut self) -> Result<()> {
        Ok(tensor_core::io::write_file_with(self.path, |out| io::copy(self.contents()?, out).map(drop))?)
    }
}
