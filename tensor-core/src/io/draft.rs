//! The new contents of a file, which take its place only once they are whole.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::file::{folder_of, follow_links, links_from};
use crate::{Error, Result};

/// A file that has been written and synced, and that vanishes unless it is committed.
pub struct Draft {
    /// The path as the caller gave it, for errors.
    path: PathBuf,
    /// `None` if the path is a stream, which has the contents already.
    pending: Option<Pending>,
}

struct Pending {
    file: File,
    /// `None` where the system has files without a name, which not even a kill leaves behind.
    name: Option<TempPath>,
    /// The file to replace, past any links.
    target: PathBuf,
}

impl Draft {
    /// Writes what is to replace `path` or, if that is a link, the file that it leads to.
    ///
    /// It gets the owner and permissions of the old file. A new file is open to no more users than each of `sources`.
    pub fn write(
        path: &Path,
        sources: &[PathBuf],
        write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> Result<Self> {
        let fill = |file: &File| {
            let mut writer = BufWriter::new(file);
            write(&mut writer).and_then(|()| writer.flush())
        };
        let prepare = || {
            if is_stream(path) {
                return fill(&File::options().append(true).open(path)?).map(|()| None);
            }
            let pending = Pending::create(follow_links(path), sources)?;
            fill(&pending.file)?;
            pending.file.sync_all().map(|()| Some(pending))
        };
        Ok(Self { pending: prepare().map_err(|cause| failure(path, cause))?, path: path.into() })
    }

    /// Makes the contents appear under `other` too, which must not exist.
    pub fn duplicate(&self, other: &Path) -> Result<()> {
        let duplicate = || {
            let pending = self.pending.as_ref().ok_or(io::ErrorKind::Unsupported)?;
            // Not every file system has hard links.
            pending.link(other).or_else(|_| fs::copy(pending.path(), other).and_then(|_| sync(other)))
        };
        duplicate().map_err(|cause| Error::io(other, cause))
    }

    /// Puts the contents in the file's place, for good.
    pub fn commit(self) -> Result<()> {
        self.rename()?.sync()
    }

    /// The quick half of [`Draft::commit`]. When several files are renamed before any is synced, a kill has next to no
    /// time to fall between them.
    pub fn rename(self) -> Result<Renamed> {
        let Some(pending) = self.pending else { return Ok(Renamed::default()) };
        let target = pending.target.clone();
        let old = if cfg!(unix) { File::open(&target).ok() } else { None };
        pending.rename().map_err(|cause| Error::io(self.path, cause))?;
        Ok(Renamed { target: Some(target), _old: old })
    }
}

/// A file whose new name may not have reached the disk yet.
#[derive(Default)]
#[must_use]
pub struct Renamed {
    target: Option<PathBuf>,
    /// While it is open, the system puts off freeing the replaced file, which takes long for a large one.
    _old: Option<File>,
}

impl Renamed {
    /// Makes the name survive a loss of power.
    pub fn sync(self) -> Result<()> {
        self.target.as_ref().map_or(Ok(()), |target| sync_folder_of(target).map_err(|cause| Error::io(target, cause)))
    }
}

/// The writer's own error if that is the cause, as when a file that it copies from has changed.
fn failure(path: &Path, cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| Error::io(path, cause))
}

/// A device, a pipe, or an open descriptor such as /dev/stdout. It has nothing to keep whole, and must not be replaced.
fn is_stream(path: &Path) -> bool {
    let is_descriptor = |link: PathBuf| folder_of(&link).canonicalize().is_ok_and(|folder| folder.starts_with("/proc"));
    path.metadata().is_ok_and(|old| !old.is_file() || links_from(path).any(is_descriptor))
}

impl Pending {
    fn create(target: PathBuf, sources: &[PathBuf]) -> io::Result<Self> {
        let old = match target.metadata() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        // A rename asks only the folder for permission, so the file's own are looked at here.
        let is_refused = |cause: io::Error| cause.kind() == io::ErrorKind::PermissionDenied;
        if let Some(old) = &old
            && (old.permissions().readonly() || File::options().write(true).open(&target).is_err_and(is_refused))
        {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
        }
        let mut options = File::options();
        restrict(options.write(true), sources.iter().chain([&target]).filter_map(|path| path.metadata().ok()));
        let folder = folder_of(&target);
        let (file, name) = match create_unnamed(folder, options.clone()) {
            Some(file) => (file, None),
            None => {
                let named = tempfile::Builder::new().make_in(folder, |name| options.create_new(true).open(name))?;
                let (file, name) = named.into_parts();
                (file, Some(name))
            }
        };
        if let Some(old) = old {
            inherit(&file, &old);
        }
        Ok(Self { file, name, target })
    }

    /// A path by which the draft can be opened.
    fn path(&self) -> PathBuf {
        match &self.name {
            #[cfg(target_os = "linux")]
            None => format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.file)).into(),
            name => name.as_deref().map(PathBuf::from).unwrap_or_default(),
        }
    }

    /// Gives the draft a name that nothing has yet.
    #[cfg(target_os = "linux")]
    fn link(&self, name: &Path) -> io::Result<()> {
        use rustix::fs::{AtFlags, CWD, linkat};
        Ok(linkat(CWD, self.path(), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    #[cfg(not(target_os = "linux"))]
    fn link(&self, name: &Path) -> io::Result<()> {
        fs::hard_link(self.path(), name)
    }

    fn rename(mut self) -> io::Result<()> {
        let name = match self.name.take() {
            Some(name) => name,
            None => tempfile::Builder::new().make_in(folder_of(&self.target), |name| self.link(name))?.into_temp_path(),
        };
        let Self { file, target, .. } = self;
        drop(file);
        Ok(name.persist(&target)?)
    }
}

/// A file with no name, if the folder's file system has such files and they can be given a name later.
#[cfg(target_os = "linux")]
fn create_unnamed(folder: &Path, mut options: OpenOptions) -> Option<File> {
    use std::os::unix::fs::OpenOptionsExt;
    options.custom_flags(rustix::fs::OFlags::TMPFILE.bits().cast_signed());
    options.open(folder).ok().filter(|_| Path::new("/proc/self/fd").exists())
}

#[cfg(not(target_os = "linux"))]
fn create_unnamed(_folder: &Path, _options: OpenOptions) -> Option<File> {
    None
}

/// Withholds from the group and from others what any of `models` withholds from them.
#[cfg(unix)]
fn restrict(options: &mut OpenOptions, models: impl Iterator<Item = Metadata>) {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
    options.mode(models.fold(0o666, |mode, model| mode & (model.mode() | 0o600)));
}

#[cfg(not(unix))]
fn restrict(_options: &mut OpenOptions, _models: impl Iterator<Item = Metadata>) {}

/// Only a privileged user may give a file away, and not every file system has owners or permissions.
fn inherit(file: &File, old: &Metadata) {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
    }
    let _ = file.set_permissions(old.permissions());
}

fn sync(path: &Path) -> io::Result<()> {
    File::options().write(true).open(path)?.sync_all()
}

/// It is no error if the folder cannot be opened, or its file system cannot sync one.
fn sync_folder_of(path: &Path) -> io::Result<()> {
    match File::open(folder_of(path)).map(|folder| folder.sync_all()) {
        Ok(Err(cause)) if !matches!(cause.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => {
            Err(cause)
        }
        _ => Ok(()),
    }
}
