//! A web server on this machine, whose answers a test decides.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    headers: Vec<String>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut pairs = self.headers.iter().filter_map(|line| line.split_once(": "));
        pairs.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}

#[derive(Default)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    /// How many bytes more are announced than are sent.
    pub missing: usize,
    /// Whether the connection then stays open.
    pub stalls: bool,
}

impl Answer {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, body: body.into(), ..Self::default() }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

pub struct Server {
    pub address: String,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn new(mut answer: impl FnMut(&Request) -> Answer + Send + 'static) -> Self {
        let (listener, log) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let server = Self { address: format!("http://{}", listener.local_addr().unwrap()), log: log.clone() };
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let mut lines =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let first = lines.next().unwrap_or_default();
                let [method, path] = [0, 1].map(|word| first.split(' ').nth(word).unwrap_or_default().into());
                let request = Request { method, path, headers: lines.collect() };
                let Answer { status, headers, body, missing, stalls } = answer(&request);
                let headers = String::from_iter(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
                let size = body.len() + missing;
                let head =
                    format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {size}\r\n{headers}\r\n");
                let body = if request.method == "HEAD" { &[] } else { &body[..] };
                log.lock().unwrap().push(request);
                // The client may hang up once it has the headers.
                let _ = stream.write_all(&[head.as_bytes(), body].concat());
                if stalls {
                    let _ = stream.read(&mut [0]);
                }
            }
        });
        server
    }

    /// A plain web server. A file named `cut_short` ends early, and one named `stalled` never ends.
    pub fn of_files(files: Vec<(&'static str, Vec<u8>)>) -> Self {
        Self::new(move |request| match files.iter().find(|(path, _)| *path == request.path) {
            Some((path, body)) => {
                let stalls = path.ends_with("stalled");
                Answer {
                    stalls,
                    missing: usize::from(stalls || path.ends_with("cut_short")),
                    ..Answer::new(200, body.clone())
                }
            }
            None => Answer::new(404, ""),
        })
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().clone()
    }
}
