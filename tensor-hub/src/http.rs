//! Requests that wait for a busy server, and downloads that go on from where they broke off.

use std::error::Error as _;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::thread::sleep;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use ureq::Response;
use url::Url;

use crate::{Error, Result, settings};

/// How long a server may stay silent. A mirror may fetch a large file itself before it answers.
const PATIENCE: Duration = Duration::from_secs(300);
/// The pause before the second attempt, which doubles for each one after it.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const RETRIES: u32 = 5;
/// The longest pause that a server may ask for. The Hub counts requests over five minutes.
const MAX_PAUSE: Duration = Duration::from_secs(300);
const MAX_REDIRECTS: usize = 10;

/// The address of a file under `base`. Each of `parts` is escaped, so it is one step of the path.
pub(crate) fn under<'a>(base: &Url, parts: impl IntoIterator<Item = &'a str>) -> Result<Url> {
    let mut url = base.clone();
    let no_path = |()| Error::Argument(format!("{base} is not a web address"));
    url.path_segments_mut().map_err(no_path)?.pop_if_empty().extend(parts);
    Ok(url)
}

/// A refusal, with the kind of error that a file would give.
fn refusal(response: &Response, has_token: bool) -> io::Error {
    let status = response.status();
    let kind = match status {
        401 | 403 => ErrorKind::PermissionDenied,
        404 => ErrorKind::NotFound,
        405 | 501 => ErrorKind::Unsupported,
        _ => ErrorKind::Other,
    };
    let token = if has_token { "a token that may read it" } else { "a token, in HF_TOKEN or from `hf auth login`" };
    let advice = match (response.header("X-Error-Code"), status) {
        (Some("GatedRepo"), _) => format!(": the model is gated. Accept its terms on its page, and give {token}"),
        (Some("RevisionNotFound"), _) => ": there is no such branch, tag or commit".into(),
        (Some("EntryNotFound"), _) => ": there is no such file".into(),
        (Some("RepoNotFound"), _) | (_, 401) => format!(": if it exists, it is private or gated, and needs {token}"),
        (_, 429 | 503) => ": the server is busy, so try again later".into(),
        _ => String::new(),
    };
    io::Error::new(kind, format!("status code {status}{advice}"))
}

/// One address, and the token for its server.
pub(crate) struct Request<'a> {
    pub url: &'a Url,
    pub token: Option<&'a str>,
}

impl Request<'_> {
    /// One exchange, repeated while the server is busy.
    fn send(&self, method: &str, url: &Url, from: u64) -> io::Result<Response> {
        let mut agent = ureq::builder().timeout_read(PATIENCE).redirects(0).try_proxy_from_env(false);
        if let Some(proxy) = settings::proxy(url) {
            agent =
                agent.proxy(ureq::Proxy::new(proxy).map_err(|_| io::Error::other("the proxy's address is invalid"))?);
        }
        let mut request = agent.build().request_url(method, url);
        if let Some(token) = self.token.filter(|_| url.origin() == self.url.origin()) {
            request = request.set("Authorization", &format!("Bearer {token}"));
        }
        if from > 0 {
            request = request.set("Range", &format!("bytes={from}-"));
        }
        let mut attempt = 0;
        loop {
            let response = match request.clone().call() {
                Ok(response) => return Ok(response),
                Err(ureq::Error::Status(_, response)) => response,
                // Its own text would give the address a second time, and might quote the token.
                Err(ureq::Error::Transport(failure)) => {
                    let cause = failure.source().map_or(String::new(), |cause| format!(": {cause}"));
                    return Err(io::Error::other(format!("{}{cause}", failure.kind())));
                }
            };
            let asked =
                response.header("Retry-After").and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
            let pause = asked.unwrap_or(FIRST_PAUSE * (1 << attempt));
            if !matches!(response.status(), 429 | 500 | 502..=504) || attempt == RETRIES || pause > MAX_PAUSE {
                return Err(refusal(&response, self.token.is_some()));
            }
            sleep(pause);
            attempt += 1;
        }
    }

    /// The answer at each redirect, and the last. Another server is asked only if the request may `leave` this one.
    pub fn answers(&self, method: &str, from: u64, leaves: bool) -> io::Result<Vec<Response>> {
        let (mut url, mut answers) = (self.url.clone(), Vec::new());
        while answers.len() <= MAX_REDIRECTS {
            let answer = self.send(method, &url, from)?;
            let next = answer.header("Location").filter(|_| answer.status() / 100 == 3).map(|next| url.join(next));
            answers.push(answer);
            match next.transpose().map_err(io::Error::other)? {
                Some(next) if leaves || next.origin() == self.url.origin() => url = next,
                _ => return Ok(answers),
            }
        }
        Err(io::Error::other("too many redirects"))
    }

    /// The contents from byte `from` on or, if the server cannot do that, from the start. With them come where they
    /// start and how long they are. A `file:` address is read from the disk.
    fn open(&self, from: u64) -> io::Result<(Box<dyn Read>, u64, Option<u64>)> {
        if let ("file", Ok(local)) = (self.url.scheme(), self.url.to_file_path()) {
            return Ok((Box::new(File::open(local)?), 0, None));
        }
        let answer = self.answers("GET", from, true)?.pop().ok_or(ErrorKind::UnexpectedEof)?;
        let (start, size) = (if answer.status() == 206 { from } else { 0 }, answer.header("Content-Length"));
        let size = size.and_then(|size| size.parse().ok());
        Ok((answer.into_reader(), start, size))
    }

    /// Adds to `file` what it lacks of the contents, which may have at most `limit` bytes. `name` labels the progress bar.
    pub fn download(&self, mut file: &File, limit: u64, name: &str) -> Result<()> {
        let (mut longest, mut failures) = (0, 0);
        let mut fetch = || loop {
            let (source, start, size) = self.open(file.metadata()?.len())?;
            file.set_len(start).and_then(|()| file.seek(SeekFrom::Start(start)))?;
            let bar = progress_bar(name, size.map(|size: u64| size.saturating_add(start))).with_position(start);
            let copied =
                io::copy(&mut bar.wrap_read(source.take(limit.saturating_sub(start).saturating_add(1))), &mut file);
            let len = file.metadata()?.len();
            // An attempt that got further than any before it is no failure.
            (longest, failures) = (longest.max(len), if len > longest { 0 } else { failures + 1 });
            match copied {
                _ if len > limit => {
                    return Err(io::Error::other(format!("it is longer than the {limit} bytes expected")));
                }
                Err(cause) if failures < RETRIES && cause.kind() != ErrorKind::StorageFull => sleep(FIRST_PAUSE),
                other => return other.and_then(|_| file.rewind()),
            }
        };
        fetch().map_err(|cause| Error::io(self.url.as_str(), cause))
    }
}

fn progress_bar(name: &str, size: Option<u64>) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
    let bar = size.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style.expect("the template is valid")).with_message(name.escape_debug().to_string())
}
