//! The IDX files that MNIST and Fashion-MNIST come in.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tensor_core::prelude::*;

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
        tensor_core::io::write_file(&packed, &bytes)?;
    }
    read(flate2::read::GzDecoder::new(std::fs::File::open(&packed)?))
        .with_context(|| format!("cannot read {}", packed.display()))
}

/// Two zero bytes, the type, the rank, a big-endian `u32` for each size, and then the elements.
fn read(mut source: impl Read) -> Result<Tensor> {
    let mut word = || {
        let mut bytes = [0; 4];
        source.read_exact(&mut bytes).context("the file ends within its header").map(|()| bytes)
    };
    let [0, 0, 0x08, rank] = word()? else { bail!("it is not an IDX file of unsigned bytes") };
    let shape = (0..rank).map(|_| Ok(u32::from_be_bytes(word()?) as usize)).collect::<Result<Vec<_>>>()?;
    let (count, mut bytes) = (shape.iter().fold(1u64, |count, &size| count.saturating_mul(size as u64)), Vec::new());
    source.take(count.saturating_add(1)).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 == count, "its header promises the shape {shape:?}, but it has another number of bytes");
    Ok(Tensor::from_vec(bytes, &shape)?)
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

    #[test]
    fn damaged_files_are_named() {
        let cases = [
            (&SMALL[..14], "another number of bytes"),
            (&SMALL[..6], "within its header"),
            (b"<html>", "not an IDX file"),
        ];
        for (bytes, text) in cases {
            assert!(read(bytes).unwrap_err().to_string().contains(text));
        }
    }
}
