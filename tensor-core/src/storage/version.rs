//! Tells the versions of a file apart without reading it.

use std::fs::Metadata;
use std::time::{Duration, SystemTime};

/// What changes when a file does: its length, its times and, where there are such, its device and inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileVersion {
    len: u64,
    inode: [u64; 2],
    modified: Option<SystemTime>,
    /// On Unix the time of the last change of any kind, which no program can set back. Elsewhere, that of its creation.
    changed: Option<SystemTime>,
}

impl FileVersion {
    /// The version that a file with this metadata has.
    pub fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            let since_epoch = Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32);
            ([file.dev(), file.ino()], SystemTime::UNIX_EPOCH.checked_add(since_epoch))
        };
        #[cfg(not(unix))]
        let (inode, changed) = ([0; 2], file.created().ok());
        Self { len: file.len(), inode, modified: file.modified().ok(), changed }
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    /// Whether the file system's clock has moved on since, so that a write from now on is sure to give another version.
    pub fn is_settled(&self) -> bool {
        /// A kernel's clock for files ticks at least every 16 ms. FAT, the coarsest file system, counts in two seconds.
        const FINE_TICK: Duration = Duration::from_millis(20);
        const COARSE_TICK: Duration = Duration::from_secs(2);
        let Some(latest) = (if cfg!(unix) { self.changed } else { self.modified }) else { return false };
        let is_fine = latest.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() != 0);
        latest.elapsed().is_ok_and(|age| age > if is_fine { FINE_TICK } else { COARSE_TICK })
    }
}
