//! Files that must not outlast their use, even if a signal ends the process.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

/// Locked while one is made or goes, so that it always agrees with the disk.
static EXISTING: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn existing() -> MutexGuard<'static, Vec<PathBuf>> {
    EXISTING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For the end of the process: removes every temporary file, and lets no thread make another.
pub(crate) fn remove_temporaries() {
    let paths = existing();
    paths.iter().for_each(|path| _ = fs::remove_file(path));
    std::mem::forget(paths);
}

/// An open file that is removed when this is dropped.
pub(super) struct Temporary {
    pub file: fs::File,
    /// `None` once it has been renamed.
    path: Option<PathBuf>,
}

impl Temporary {
    pub fn new(make: impl FnOnce() -> io::Result<(fs::File, PathBuf)>) -> io::Result<Self> {
        let mut paths = existing();
        let (file, path) = make()?;
        paths.push(path.clone());
        Ok(Self { file, path: Some(path) })
    }

    /// Makes it last, as `target`.
    pub fn rename(mut self, target: &Path) -> io::Result<()> {
        self.end(|path| fs::rename(path, target))
    }

    fn end(&mut self, how: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let mut paths = existing();
        how(path)?;
        paths.retain(|other| other != path);
        self.path = None;
        Ok(())
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        _ = self.end(|path| fs::remove_file(path));
    }
}
