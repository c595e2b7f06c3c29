//! Taking turns at a file with other processes.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;

use same_file::Handle;

use super::resolve;
use super::temporary::Temporary;

/// The sole right to update a file, until it is dropped or the process ends.
///
/// The file itself may not exist yet, and is replaced by each update. So what is locked is
/// `.NAME.lock` beside it, which the holder removes before letting go.
pub(crate) struct Lock {
    _held: Temporary,
}

impl Lock {
    /// `None` if another holds it.
    pub fn try_take(path: &Path) -> io::Result<Option<Self>> {
        let (target, mut name) = (resolve(path), OsString::from("."));
        name.extend([target.file_name().unwrap_or_default(), ".lock".as_ref()]);
        let path = target.with_file_name(name);
        let held = Temporary::new(|| {
            let file = File::options().append(true).create(true).open(&path);
            // Another user's can still be locked.
            let file = file.or_else(|cause| File::open(&path).map_err(|_| cause))?;
            file.try_lock()?;
            // Its last holder may have removed it since it was opened.
            let ours = Handle::from_file(file.try_clone()?)?;
            match Handle::from_path(&path) {
                Ok(named) if named == ours => Ok((file, path)),
                Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause),
                _ => Err(TryLockError::WouldBlock.into()),
            }
        });
        match held {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => Ok(None),
            held => held.map(|_held| Some(Self { _held })),
        }
    }
}
