//! Which objects calls have changed while another ran without the GIL. That one would undo the change
//! with its own copy, so it starts again.

use std::collections::BTreeMap;
use std::sync::Mutex;

use pyo3::prelude::*;

use crate::program::locked;

/// Locked only under the GIL, so never at a fork.
static LOG: Mutex<Log> = Mutex::new(Log { time: 0, watches: 0, changes: BTreeMap::new() });

struct Log {
    time: u64,
    watches: usize,
    /// By the address of an object, when a call has last finished changing it.
    changes: BTreeMap<usize, u64>,
}

/// Begins before a call reads its objects.
pub struct Watch(u64);

impl Watch {
    pub fn begin() -> Self {
        let mut log = locked(&LOG);
        log.watches += 1;
        Self(log.time)
    }

    /// Does `change`, unless another call has changed one of the `objects` since the watch began.
    pub fn unless_changed<'a, 'py: 'a, R>(
        &self,
        objects: impl Iterator<Item = &'a Bound<'py, PyAny>>,
        change: impl FnOnce() -> R,
    ) -> Option<R> {
        let addresses = Vec::from_iter(objects.map(|it| it.as_ptr().addr()));
        let mut log = locked(&LOG);
        if addresses.iter().any(|it| log.changes.get(it).is_some_and(|&time| time > self.0)) {
            return None;
        }
        // Other threads can run during the change too.
        log.changes.extend(addresses.iter().map(|&it| (it, u64::MAX)));
        drop(log);
        let _changing = Changing(addresses);
        Some(change())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut log = locked(&LOG);
        log.watches -= 1;
        if log.watches == 0 {
            log.changes.clear();
        }
    }
}

struct Changing(Vec<usize>);

impl Drop for Changing {
    fn drop(&mut self) {
        let log = &mut *locked(&LOG);
        log.time += 1;
        log.changes.extend(self.0.iter().map(|&it| (it, log.time)));
    }
}
