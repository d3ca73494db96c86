//! Finds the data set's files, and downloads those that are missing.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use tensor_core::Tensor;

use crate::idx::read;

/// Reads `name` or `name.gz` in `folder`. If neither is there, it first downloads the second from under `url`.
pub fn load(folder: &Path, name: &str, url: &str) -> Result<Tensor> {
    let (plain, packed) = (folder.join(name), folder.join(format!("{name}.gz")));
    if plain.exists() {
        return read(std::fs::File::open(&plain)?).with_context(|| format!("cannot read {}", plain.display()));
    }
    if !packed.exists() {
        let (address, mut bytes) = (format!("{}/{name}.gz", url.trim_end_matches('/')), Vec::new());
        eprintln!("Downloading {address}");
        ureq::get(&address).call()?.into_reader().read_to_end(&mut bytes)?;
        read(flate2::read::GzDecoder::new(bytes.as_slice())).with_context(|| format!("cannot read {address}"))?;
        std::fs::create_dir_all(folder)?;
        tensor_core::internal::write_file(&packed, &bytes)?;
    }
    read(flate2::read::GzDecoder::new(std::fs::File::open(&packed)?))
        .with_context(|| format!("cannot read {}", packed.display()))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const SMALL: &[u8] = &[0, 0, 8, 2, 0, 0, 0, 1, 0, 0, 0, 3, 7, 8, 9];

    #[test]
    fn a_missing_file_is_downloaded_once() -> Result<()> {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        packed.write_all(SMALL)?;
        let (packed, listener) = (packed.finish()?, std::net::TcpListener::bind("127.0.0.1:0")?);
        let url = format!("http://{}", listener.local_addr()?);
        let server = std::thread::spawn(move || {
            let mut stream = listener.accept()?.0;
            std::io::BufRead::lines(std::io::BufReader::new(&stream))
                .find(|line| line.as_ref().is_ok_and(String::is_empty));
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", packed.len())?;
            stream.write_all(&packed)
        });
        let folder = tempfile::tempdir()?;
        for _ in 0..2 {
            let tensor = load(folder.path(), "small", &url)?;
            assert_eq!((tensor.shape(), tensor.to_vec::<u8>()?), (&[1, 3][..], vec![7, 8, 9]));
        }
        Ok(server.join().unwrap()?)
    }
}
