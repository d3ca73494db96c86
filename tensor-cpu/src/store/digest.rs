//! Hashes of contents, and the notes that save hashing a file twice.

use std::collections::HashMap;
use std::hash::Hash;
use std::io::Read;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::SystemTime;

use siphasher::sip128::{Hasher128, SipHasher13};
use tensor_core::Result;
use tensor_core::internal::{FileVersion, StoredBytes};

use super::folder::{Folder, Kind, note_name};
use crate::runtime::Machine;

/// The bytes that one task hashes. They fit a small L2.
const CHUNK: u64 = 256 << 10;

pub(crate) fn hash(value: impl Hash) -> u128 {
    let mut hasher = SipHasher13::new();
    value.hash(&mut hasher);
    hasher.finish128().as_u128()
}

/// The hash of the hashes of the chunks, which threads share out.
pub(super) fn digest_of(machine: &Machine, bytes: &StoredBytes) -> Result<u128> {
    let chunks = Vec::from_iter((0..bytes.size().div_ceil(CHUNK)).map(|_| OnceLock::new()));
    // A byte takes about a cycle.
    machine.parallel_for(chunks.len(), bytes.size().try_into().unwrap_or(usize::MAX), &|index| {
        let start = index as u64 * CHUNK;
        let mut chunk = vec![0; CHUNK.min(bytes.size() - start) as usize];
        chunks[index].get_or_init(|| bytes.read_at(start, &mut chunk).map(|()| hash(&chunk)));
    });
    Ok(hash(chunks.into_iter().filter_map(OnceLock::into_inner).collect::<Result<Vec<u128>>>()?))
}

/// The digests of files that this process knows.
#[derive(Default)]
pub(super) struct Digests(Mutex<HashMap<FileVersion, u128>>);

/// A note's contents: the digest, and a hash by which a damaged note is told.
fn note(version: FileVersion, digest: u128) -> Vec<u8> {
    [digest, hash((version, digest))].map(u128::to_le_bytes).concat()
}

fn read_note(folder: &Folder, version: FileVersion) -> Option<u128> {
    let (mut file, mut contents) = (folder.read(note_name(version), Kind::Note)?, [0; 2 * size_of::<u128>()]);
    file.read_exact(&mut contents).ok()?;
    // A note's time is that of the last use, of itself and of its entry. An entry's own time must not change.
    let _ = file.set_modified(SystemTime::now());
    Some(u128::from_le_bytes(*contents.first_chunk()?)).filter(|&digest| note(version, digest) == contents)
}

impl Digests {
    /// The digest of a file, which `compute` gives if no process has noted it.
    pub fn of_file(
        &self,
        folder: &Folder,
        version: FileVersion,
        compute: impl FnOnce() -> Result<u128>,
    ) -> Result<u128> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&digest) = known().get(&version) {
            return Ok(digest);
        }
        let digest = match read_note(folder, version) {
            Some(digest) => digest,
            None if version.is_settled() => compute().inspect(|&digest| self.remember(folder, version, digest))?,
            // The file could still change and keep its version, so its digest serves only this once.
            None => return compute(),
        };
        known().insert(version, digest);
        Ok(digest)
    }

    /// Notes a digest for other processes.
    pub fn remember(&self, folder: &Folder, version: FileVersion, digest: u128) {
        let _ = folder.write_note(note_name(version), &note(version, digest));
    }
}
