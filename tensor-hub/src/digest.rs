//! The hashes that name and check files.

use std::fs::File;
use std::io::{self, Read, Seek};

use ring::digest::{Algorithm, Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

/// The hexadecimal digits of a SHA-1, such as a commit's, and of a SHA-256.
pub(crate) const SHA1_DIGITS: usize = 40;
pub(crate) const SHA256_DIGITS: usize = 64;

pub(crate) fn is_hash(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn hash(algorithm: &'static Algorithm, mut source: impl Read) -> io::Result<String> {
    let (mut hash, mut buffer) = (Context::new(algorithm), vec![0; 1 << 16]);
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()),
            count => hash.update(&buffer[..count]),
        }
    }
}

pub(crate) fn sha256(source: impl Read) -> io::Result<String> {
    hash(&SHA256, source)
}

/// Whether a file has this hash. The Hub gives a large file's SHA-256 and a small one's name in Git, and some mirrors
/// give a plain SHA-1.
pub(crate) fn has_hash(mut file: &File, expected: &str) -> io::Result<bool> {
    file.rewind()?;
    if expected.len() == SHA256_DIGITS {
        return Ok(sha256(file)? == expected);
    }
    for header in [format!("blob {}\0", file.metadata()?.len()), String::new()] {
        if hash(&SHA1_FOR_LEGACY_USE_ONLY, header.as_bytes().chain(file))? == expected {
            return Ok(true);
        }
        file.rewind()?;
    }
    Ok(false)
}
