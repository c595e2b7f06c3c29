//! Running a net for Python: without the GIL, with its prints, and until Ctrl-C.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use netc::{CancelHandle, ErrorKind, Outputs, Session, TensorView};
use netc_kernels::Process;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::failure::{failure, failure_after};
use crate::interrupt;
use crate::net::Net;

/// A net with its limits, and a session for each thread that is running it.
#[pyclass(frozen, module = "netc._native")]
pub struct Program {
    pub program: netc::Program,
    threads: Option<usize>,
    timeout: Option<Duration>,
    memory_limit: Option<usize>,
    seed: Option<u64>,
    /// It has globals or a seed, and so one session, for which threads take turns.
    is_stateful: bool,
    /// Locked only under the GIL, so never at a fork.
    #[allow(clippy::vec_box, reason = "a runner is large, and each call moves one twice")]
    idle: Mutex<Vec<Box<Runner>>>,
}

struct Runner {
    session: Session,
    cancel: CancelHandle,
    prints: Arc<Prints>,
    /// The one whose entropy it has.
    process: Process,
}

#[derive(Default)]
struct Prints {
    /// How many the run has come to, and how many of them an earlier attempt has made.
    reached: AtomicUsize,
    made: AtomicUsize,
    /// What `sys.stdout` has raised.
    error: Mutex<Option<PyErr>>,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Goes back among the idle ones, even after a panic.
struct Lent<'p>(&'p Program, Option<Box<Runner>>);

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        locked(&self.0.idle).extend(self.1.take());
    }
}

impl Program {
    /// Runs the net, and leaves out the first prints, which earlier attempts have `made`. It adds its own.
    /// A result that `is_kept` no longer belongs to the session.
    pub fn run(
        &self,
        py: Python<'_>,
        inputs: &[(&str, TensorView)],
        made: &mut usize,
        is_kept: fn(&netc::Tensor) -> bool,
    ) -> PyResult<Outputs> {
        let mut lent = Lent(self, Some(self.runner(py)?));
        let Runner { session, cancel, prints, .. } = &mut **lent.1.as_mut().expect("it is lent");
        loop {
            prints.reached.store(0, Relaxed);
            prints.made.store(*made, Relaxed);
            let outcome = interrupt::cancelling(cancel, || {
                // One that came before would otherwise wait for the end of the run.
                py.check_signals().map(|()| py.detach(|| session.run(inputs.iter().cloned())))
            })?;
            let reached = prints.reached.load(Relaxed);
            if reached > 0
                && let Some(error) = locked(&prints.error).take()
            {
                return Err(error);
            }
            *made = reached.max(*made);
            match outcome {
                Ok(outputs) => {
                    if outputs.iter().any(|(_, tensor)| is_kept(tensor)) {
                        session.release_results();
                    }
                    return Ok(outputs);
                }
                // A handler may let the program go on. The run has changed nothing, and starts again.
                Err(error) if error.kind() == ErrorKind::Cancelled => {
                    py.check_signals()
                        .inspect_err(|raised| _ = raised.add_note(py, error.to_string()))?;
                }
                Err(error) => return Err(failure_after(&error, *made)),
            }
        }
    }

    fn runner(&self, py: Python<'_>) -> PyResult<Box<Runner>> {
        loop {
            let idle = locked(&self.idle).pop();
            match idle {
                Some(runner) if self.seed.is_some() || runner.process.is_current() => {
                    return Ok(runner);
                }
                Some(mut runner) => {
                    runner.session.set_seed(entropy());
                    runner.process = Process::current();
                    return Ok(runner);
                }
                None if self.is_stateful => {
                    py.detach(|| std::thread::sleep(Duration::from_micros(200)));
                    py.check_signals()?;
                }
                None => return Ok(self.new_runner()),
            }
        }
    }

    fn new_runner(&self) -> Box<Runner> {
        let (mut session, prints) = (self.program.session(), Arc::<Prints>::default());
        self.threads.inspect(|&threads| session.set_threads(threads));
        session.set_timeout(self.timeout);
        session.set_memory_limit(self.memory_limit);
        session.set_seed(self.seed.unwrap_or_else(entropy));
        let (shared, cancel) = (prints.clone(), session.cancel_handle());
        session.set_printer(move |text| {
            if shared.reached.fetch_add(1, Relaxed) >= shared.made.load(Relaxed)
                && let Some(Err(error)) = Python::try_attach(|py| print(py, text))
            {
                *locked(&shared.error) = Some(error);
                cancel.cancel();
            }
        });
        Box::new(Runner {
            cancel: session.cancel_handle(),
            session,
            prints,
            process: Process::current(),
        })
    }
}

fn print(py: Python<'_>, text: &str) -> PyResult<()> {
    let stdout = py.import("sys")?.getattr("stdout")?;
    if stdout.is_none() { Ok(()) } else { stdout.call_method1("write", (text,)).map(drop) }
}

/// Differs from call to call, and between the children of one process.
fn entropy() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one(std::process::id())
}

#[pymethods]
impl Program {
    #[new]
    fn new(
        net: &Net,
        threads: Option<usize>,
        timeout: Option<f64>,
        memory_limit: Option<usize>,
        seed: Option<u64>,
    ) -> PyResult<Self> {
        let timeout = timeout.map(Duration::try_from_secs_f64).transpose();
        let timeout =
            timeout.map_err(|cause| PyValueError::new_err(format!("timeout: {cause}")))?;
        let program = netc::Program::new(&net.0).map_err(failure)?;
        let is_stateful = seed.is_some() || program.global_names().next().is_some();
        let idle = Mutex::default();
        let made = Self { program, threads, timeout, memory_limit, seed, is_stateful, idle };
        locked(&made.idle).push(made.new_runner());
        Ok(made)
    }

    fn input_names(&self) -> Vec<&str> {
        self.program.input_names().collect()
    }

    fn output_names(&self) -> Vec<&str> {
        self.program.output_names().collect()
    }

    fn written_input(&self, output: &str) -> Option<&str> {
        self.program.written_input(output)
    }

    fn signature(&self) -> String {
        self.program.signature()
    }

    /// Replaces a session, which is the only one if it has any state.
    fn reset(&self, py: Python<'_>) -> PyResult<()> {
        drop((self.runner(py)?, Lent(self, Some(self.new_runner()))));
        Ok(())
    }
}
