//! One download, which leaves no file behind unless it is whole and wanted.

use std::env;
use std::error::Error as _;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tensor_core::internal::ensure;
use url::Url;

use crate::{Error, Result};

/// How long a server may stay silent. A mirror may fetch a large file itself before it answers.
const PATIENCE: Duration = Duration::from_secs(300);

/// A file that has arrived. It has no name yet, so it vanishes even if the process is killed.
pub(crate) struct Download<'a> {
    file: File,
    path: &'a Path,
}

/// The folder that the environment's `variable` names, or else `default` in the home folder.
pub(crate) fn home(variable: &str, default: &str) -> Result<PathBuf> {
    let home = env::var_os(variable).map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(default)));
    home.ok_or_else(|| Error::Argument(format!("there is no home folder to keep downloads in: set {variable}")))
}

/// The address of a file under `base`. Each of `parts` is escaped, so it is one step of the path.
pub(crate) fn under<'a>(base: &Url, parts: impl IntoIterator<Item = &'a str>) -> Result<Url> {
    let mut url = base.clone();
    let no_path = |()| Error::Argument(format!("{base} is not a web address"));
    url.path_segments_mut().map_err(no_path)?.pop_if_empty().extend(parts);
    Ok(url)
}

/// A failed request, with the kind of error that a file would give.
fn refusal(error: ureq::Error) -> io::Error {
    match error {
        ureq::Error::Status(code, _) => {
            let kind = match code {
                401 | 403 => ErrorKind::PermissionDenied,
                404 => ErrorKind::NotFound,
                _ => ErrorKind::Other,
            };
            io::Error::new(kind, format!("status code {code}"))
        }
        // Its own text would give the address a second time.
        ureq::Error::Transport(failure) => {
            let causes = [failure.message().map(String::from), failure.source().map(ToString::to_string)];
            let parts = [failure.kind().to_string()].into_iter().chain(causes.into_iter().flatten());
            io::Error::other(Vec::from_iter(parts).join(": "))
        }
    }
}

/// The contents at an address, and their size if the server gives it. A `file:` address is read from the disk.
fn open(url: &Url, token: Option<&str>) -> io::Result<(Box<dyn Read>, Option<u64>)> {
    if let ("file", Ok(local)) = (url.scheme(), url.to_file_path()) {
        return Ok((Box::new(File::open(local)?), None));
    }
    let agent = ureq::builder().timeout_read(PATIENCE).redirect_auth_headers(ureq::RedirectAuthHeaders::SameHost);
    let mut request = agent.build().request_url("GET", url);
    if let Some(token) = token {
        request = request.set("Authorization", &format!("Bearer {}", token.trim()));
    }
    let response = request.call().map_err(refusal)?;
    let size = response.header("Content-Length").and_then(|size| size.parse().ok());
    Ok((response.into_reader(), size))
}

fn progress_bar(path: &Path, size: Option<u64>) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
    let name = path.file_name().unwrap_or_default().to_string_lossy().escape_debug().to_string();
    let bar = size.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style.expect("the template is valid")).with_message(name)
}

impl<'a> Download<'a> {
    /// Fetches at most `limit` bytes, to be kept as `path`.
    pub fn new(url: &Url, token: Option<&str>, limit: u64, path: &'a Path) -> Result<Self> {
        let failed = |cause| Error::io(url.as_str(), cause);
        let (source, size) = open(url, token).map_err(failed)?;
        let folder = path.parent().unwrap_or(path);
        let file = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        let mut file = file.map_err(|cause| Error::io(folder, cause))?;
        let mut source = progress_bar(path, size).wrap_read(source.take(limit.saturating_add(1)));
        let size = io::copy(&mut source, &mut file).map_err(failed)?;
        ensure!(size <= limit, Format, "it is longer than the {limit} bytes expected");
        Ok(Self { file, path })
    }

    /// What `read` makes of the contents, from their start.
    pub fn read<T>(&mut self, read: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T> {
        self.file.rewind().and_then(|()| read(&mut self.file)).map_err(|cause| Error::io(self.path, cause))
    }

    pub fn keep(mut self) -> Result<()> {
        tensor_core::internal::write_file_with(self.path, |out| {
            self.file.rewind()?;
            io::copy(&mut self.file, out).map(drop)
        })
    }
}
