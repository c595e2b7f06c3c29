//! Replacing a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::temporary::Temporary;
use super::{cannot_write, resolve};
use crate::diagnostic::Error;

/// Replaces the file at `path` with all that `write` writes, or leaves it as it was.
pub(crate) fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<(), Error> {
    Replacement::new(path, write)?.commit()
}

/// A file's new contents, complete and on the disk beside it. Dropping this leaves the old ones.
#[must_use]
pub(crate) struct Replacement {
    /// What messages call the file.
    path: PathBuf,
    /// With the file that it will become.
    pending: Option<(Temporary, PathBuf)>,
}

impl Replacement {
    pub fn new(
        path: &Path,
        write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> Result<Self, Error> {
        let fill = |file: &File| {
            let mut writer = BufWriter::new(file);
            write(&mut writer).and_then(|()| writer.flush())
        };
        let prepare = || {
            let old = match fs::metadata(path) {
                // A pipe or a device has no contents to keep, and must stay what it is.
                Ok(old) if !old.is_file() => return fill(&File::create(path)?).map(|()| None),
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
                old => old.ok(),
            };
            let target = resolve(path);
            let temporary = Temporary::new(|| create_beside(&target))?;
            if let Some(old) = old {
                temporary.file.set_permissions(old.permissions())?;
            }
            fill(&temporary.file)?;
            // Or a power cut could leave the name with no contents. Some disks are found full only now.
            temporary.file.sync_all()?;
            Ok(Some((temporary, target)))
        };
        let pending = prepare().map_err(|cause| cannot_write(path, cause))?;
        Ok(Self { path: path.into(), pending })
    }

    pub fn commit(self) -> Result<(), Error> {
        let Some((temporary, target)) = self.pending else { return Ok(()) };
        temporary.rename(&target).map_err(|cause| cannot_write(&self.path, cause))
    }

    /// Also waits until the disk has the new name, for a file that cannot be made again.
    pub fn commit_durably(self) -> Result<(), Error> {
        let folder =
            self.pending.as_ref().and_then(|(_, target)| File::open(target.parent()?).ok());
        self.commit()?;
        // Not every system can, and the file has been replaced either way.
        folder.inspect(|folder| _ = folder.sync_all());
        Ok(())
    }
}

fn create_beside(target: &Path) -> io::Result<(File, PathBuf)> {
    // `create_new` gives the permissions of any new file; tempfile's own would be private.
    let made = tempfile::Builder::new()
        .prefix(".netc-")
        .make_in(target.parent().unwrap_or(target), |path| File::create_new(path))?;
    made.keep().map_err(|failure| failure.error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_or_dropped_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        write_atomically(&path, |out| out.write_all(b"old")).unwrap();
        let full = |out: &mut BufWriter<&File>| {
            out.write_all(&[0; 100_000])?;
            Err(io::ErrorKind::StorageFull.into())
        };
        assert!(write_atomically(&path, full).is_err());
        drop(Replacement::new(&path, |out| out.write_all(b"new")).unwrap());
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

        let plain = File::create(folder.path().join("plain")).unwrap();
        assert_eq!(path.metadata().unwrap().permissions(), plain.metadata().unwrap().permissions());
    }
}
