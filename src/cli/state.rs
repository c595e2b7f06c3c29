//! `--state`: a session that goes on from one process to the next.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::arguments::Running;
use super::console::Console;
use super::values::Named;
use crate::api::Session;
use crate::diagnostic::Error;
use crate::kernels::{DType, Outcome, Random};
use crate::tensor::disk::{self, Lock, Replacement};
use crate::tensor::{Tensor, load_with_note, prepare_save};

/// The longest wait between two tries for the lock.
const MAX_PAUSE: Duration = Duration::from_millis(50);

/// What a state file holds beside the globals, as JSON in its note. Each field needs a default,
/// for files from before it, and a file whose facts are all defaults has no note.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Facts {
    draws: Draws,
    /// The globals that are weak, and for each whether it is long.
    weak: BTreeMap<String, bool>,
}

/// Where the random draws started, and where they have got to.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Draws {
    seed: u64,
    xoshiro256: [u64; 4],
}

impl Draws {
    fn new(seed: u64) -> Self {
        Self { seed, xoshiro256: Random::new(seed).state() }
    }
}

impl Default for Draws {
    fn default() -> Self {
        Self::new(0)
    }
}

/// A state file that has been read, and that no other process can use until this is dropped.
pub(super) struct State<'a> {
    path: &'a Path,
    seed: u64,
    _lock: Lock,
}

impl<'a> State<'a> {
    /// Waits for its turn at the file, and makes `session` go on from it.
    pub fn restore(
        path: &'a Path,
        session: &mut Session,
        inputs: &[(String, Tensor)],
        options: &Running,
        console: &Console,
    ) -> Result<Self, Error> {
        let _lock = lock(path, options.timeout, console)?;
        let exists = path.try_exists().map_err(|cause| disk::cannot_read(path, cause))?;
        let (globals, note) = if exists { load_with_note(path)? } else { Default::default() };
        // Format 1 kept weak integers as int32, which would wrap, and had no note to say so.
        let is_narrowed =
            note.is_none() && globals.iter().any(|(_, it)| it.dtype() == DType::Int32);
        let narrowed = if is_narrowed { session.weak_globals(inputs) } else { Vec::new() };
        let facts = note.map_or(Ok(Facts::default()), |note| serde_json::from_str(&note));
        let damaged = |cause: &dyn std::fmt::Display| {
            disk::cannot_read(path, format!("it is damaged, or needs a newer netc ({cause})"))
        };
        let Facts { mut draws, weak } = facts.map_err(|cause| damaged(&cause))?;
        for (name, mut value) in globals {
            if let Some(&is_long) = weak.get(&name) {
                if value.dtype() != DType::Bool
                    && (value.dtype().part().size() < 8 || value.dtype().is_unsigned())
                {
                    return Err(damaged(&format!("the weak global `{name}` is {}", value.dtype())));
                }
                value = value.weakened(is_long);
            } else if let Some(ints) = value.as_slice::<i32>()
                && narrowed.iter().any(|it| **it == *name)
            {
                let wide = ints.iter().copied().map(i64::from).collect();
                value = Tensor::new(value.shape(), wide)?.weakened(false);
            }
            session.set_global(&name, value).map_err(|_| {
                let cause = format!("it holds `{name}`, which is no global of this net");
                disk::cannot_read(path, cause)
            })?;
        }
        // The same command line must go on drawing, so only another seed starts again.
        if let Some(seed) = options.seed.filter(|&seed| seed != draws.seed) {
            draws = Draws::new(seed);
        }
        *session.draws() = Random::from_state(draws.xoshiro256)
            .ok_or_else(|| damaged(&"the generator's state is all zeros"))?;
        Ok(Self { path, seed: draws.seed, _lock })
    }

    /// The file as `session` leaves it. Commit it while this lives.
    pub fn updated(&self, session: &mut Session) -> Result<Replacement, Error> {
        let draws = Draws { seed: self.seed, xoshiro256: session.draws().state() };
        let weak = session.globals().filter_map(|(name, it)| Some((name.into(), it.weakness()?)));
        let facts = Facts { draws, weak: weak.collect() };
        let note = (facts != Facts::default())
            .then(|| serde_json::to_string(&facts).expect("the facts are plain data"));
        let held =
            |(name, it): (&str, &Tensor)| Ok((name.into(), Tensor::from_array(it.held().clone())?));
        let globals =
            session.globals().map(held).collect::<Outcome<Named>>().map_err(Error::message)?;
        prepare_save(self.path, &globals, note.as_deref())
    }
}

fn lock(path: &Path, timeout: Option<Duration>, console: &Console) -> Result<Lock, Error> {
    let (start, mut pause) = (Instant::now(), Duration::from_millis(1));
    loop {
        if let Some(lock) = Lock::try_take(path).map_err(|cause| disk::cannot_write(path, cause))? {
            return Ok(lock);
        }
        if timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
            return Err(Error::message(format!(
                "timed out waiting for `{}`, which another run is using",
                path.display()
            )));
        }
        console.working("waiting for another run to finish with the state");
        std::thread::sleep(pause);
        pause = MAX_PAUSE.min(2 * pause);
    }
}
