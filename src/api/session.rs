//! Running a program: one thread's globals, buffers and limits.

use std::fmt;
use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::calls::{Call, Calls, Input, is_same};
use super::outputs::Outputs;
use super::program::Program;
use crate::diagnostic::{Diagnostic, Error};
use crate::driver::inputs::{self, Bound};
use crate::driver::plans::Compiled;
use crate::driver::results;
use crate::driver::typed::Typed;
use crate::frontend::specialize::Mode;
use crate::ir::Limits;
use crate::kernels::{Array, Dense, Outcome, Prototype, Random, Stop};
use crate::ops::value::{NumType, Strength};
use crate::runtime::{Attempt, Failure, Machine, Output, Settings};
use crate::tensor::{Tensor, TensorView};

/// The inputs from the first that is not as in the last run.
type Others<'n> = SmallVec<[(&'n str, Strength); 8]>;
type Global = (Arc<str>, Tensor);
type Globals = Vec<Global>;

/// Runs a [`Program`], and keeps its globals and its buffers from run to run.
///
/// ```
/// use netc::{CompilationUnit, Program, Tensor};
///
/// let mut unit = CompilationUnit::new();
/// unit.define("count.def", "
/// def count(step: int32) -> (total):
///     global total = 0
///     total += step
///     assert total < 10, 'too many'
/// ")?;
/// let mut session = Program::new(&unit.create_net("count")?)?.session();
/// let four = Tensor::scalar(4);
/// session.run([("step", four.view())])?;
/// assert_eq!(session.run([("step", four.view())])?["total"].item(), Some(8));
///
/// // A run that fails changes nothing.
/// assert!(session.run([("step", four.view())]).is_err());
/// assert_eq!(session.global("total").and_then(Tensor::item), Some(8));
/// # Ok::<(), netc::Error>(())
/// ```
pub struct Session {
    program: Program,
    pub(super) machine: Machine,
    pub(super) globals: Globals,
    calls: Calls,
    /// Empty between runs, and kept for their capacity.
    outputs: Vec<Output>,
    next_globals: Globals,
}

pub(crate) fn default_settings() -> Settings {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
    Settings { threads: *CORES, seed: 0, timeout: None, max_memory: None, profile: false }
}

impl Session {
    pub(crate) fn new(program: Program, machine: Machine) -> Self {
        let (globals, calls, outputs, next_globals) = Default::default();
        Self { program, machine, globals, calls, outputs, next_globals }
    }

    /// Runs the program on inputs given by name, where `m.w` and `m/w` both name a field.
    ///
    /// The first run with new dtypes or shapes plans the net. After an error the session and its
    /// globals are as they were.
    #[inline]
    pub fn run<'n, 'a>(
        &mut self,
        inputs: impl IntoIterator<Item = (&'n str, TensorView<'a>)>,
    ) -> Result<Outputs, Error> {
        let (mut arrays, mut others) = (self.machine.room_for_inputs(), Others::new());
        let expected = self.calls.last().map_or(&[][..], |call| &call.inputs);
        for (name, view) in inputs {
            match expected.get(arrays.len()) {
                Some((own, prototype, strength))
                    if others.is_empty()
                        && is_same(own, name)
                        && match view.1 {
                            None => {
                                *strength == Strength::Stated
                                    && prototype.push_if_suited(&view.0, &mut arrays)
                            }
                            Some(_) => {
                                let (elements, given) = read(&self.program, name, &view);
                                *strength == given
                                    && prototype.push_if_suited(&elements, &mut arrays)
                            }
                        } => {}
                _ => others.push((name, admit(&self.program, name, &view, &mut arrays))),
            }
        }
        if !others.is_empty() || arrays.len() < expected.len() || self.calls.last().is_none() {
            self.prepare(&arrays, &others)?;
        }
        self.run_prepared(arrays)
    }

    fn run_prepared(&mut self, mut inputs: Vec<Array>) -> Result<Outputs, Error> {
        let call = self.calls.last().expect("the run has been prepared");
        call.globals.iter().for_each(|&at| inputs.push(self.globals[at].1.held().clone()));
        self.attempt(Attempt { inputs, prints: 0 })
    }

    #[inline(always)]
    fn attempt(&mut self, attempt: Attempt) -> Result<Outputs, Error> {
        let call = self.calls.last().expect("the run has been prepared");
        let explain =
            |failure, limits: &Limits| explain(&self.program, &self.globals, call, failure, limits);
        if let Err(failure) =
            self.machine.run(&call.compiled.plan, attempt, &call.sizes, &mut self.outputs, explain)
        {
            return self.recover(*failure);
        }
        if call.compiled.results.is_broken || call.compiled.globals.is_broken {
            let cause = call.compiled.reports.iter().find(|report| report.is_error()).cloned();
            let cause = cause.unwrap_or_else(|| Diagnostic::error("a result was never computed"));
            return Err(self.program.interface().error(vec![cause]));
        }
        let Compiled { results, globals, .. } = &*call.compiled;
        // The commonest outcome is put together where it is returned.
        if let (Some(names), [Output::Tensor(_)]) = (&results.names, &self.outputs[..])
            && globals.slots.is_empty()
            && self.globals.is_empty()
        {
            let tensor = results::tensor(self.outputs.pop()).map_err(Error::message)?;
            return Ok(Outputs { names: names.clone(), tensors: SmallVec::from_buf([tensor]) });
        }
        let outputs = collect(&call.compiled, &mut self.outputs, &mut self.next_globals);
        if outputs.is_ok() && !(self.globals.is_empty() && self.next_globals.is_empty()) {
            self.commit_globals();
        }
        outputs.map_err(Error::message)
    }

    /// Runs again with shorter tapes if those may be to blame. Later runs on such inputs keep them.
    #[cold]
    #[inline(never)]
    fn recover(&mut self, failure: Failure) -> Result<Outputs, Error> {
        let (attempt, thrift) = match failure {
            Failure::Error(error) => return Err(self.program.interface().error(vec![error])),
            Failure::Retry(attempt, thrift) => (attempt, thrift),
        };
        let call = self.calls.last_mut().expect("the run has been prepared");
        let is_profiled = self.machine.settings().profile;
        let planned = self.machine.plan(|limits| {
            let (bound, _) = bind(&self.program, &self.globals, &call.inputs)?;
            self.program.plan(&bound, is_profiled, &Limits { thrift, ..limits.clone() })
        })?;
        (call.compiled, call.sizes) =
            planned.map_err(|errors| self.program.interface().error(errors))?;
        self.attempt(attempt)
    }

    /// Finds or plans a run on `arrays`, of which the last are the `others`.
    #[inline(never)]
    fn prepare(&mut self, arrays: &[Array], others: &[(&str, Strength)]) -> Result<(), Error> {
        if self.calls.recall(arrays, others) {
            return Ok(());
        }
        let input = |((name, strength), array): ((&str, Strength), &Array)| {
            (name.into(), Prototype::new(array.dtype(), array.shape()), strength)
        };
        let inputs: Vec<Input> =
            self.calls.labels(arrays.len(), others).zip(arrays).map(input).collect();
        let is_profiled = self.machine.settings().profile;
        let planned = self.machine.plan(|limits| {
            let (bound, globals) = bind(&self.program, &self.globals, &inputs)?;
            Ok((self.program.plan(&bound, is_profiled, limits)?, globals))
        })?;
        let ((compiled, sizes), globals) =
            planned.map_err(|errors| self.program.interface().error(errors))?;
        self.calls.remember(arrays, Call { inputs, globals, sizes, compiled });
        Ok(())
    }

    fn commit_globals(&mut self) {
        let alike = |((a, x), (b, y)): (&Global, &Global)| {
            let of = |it: &Tensor| (it.held().dtype(), it.weakness());
            a == b && of(x) == of(y) && x.shape() == y.shape()
        };
        if self.globals.len() != self.next_globals.len()
            || !self.globals.iter().zip(&self.next_globals).all(alike)
        {
            self.calls.clear();
        }
        std::mem::swap(&mut self.globals, &mut self.next_globals);
        self.next_globals.clear();
    }

    /// The globals that a first run on `inputs` would leave weak.
    #[cfg(feature = "cli")]
    pub(crate) fn weak_globals(&mut self, inputs: &[(String, Tensor)]) -> Vec<Arc<str>> {
        let (program, interface) = (&self.program, self.program.interface());
        let first_run = self.machine.plan(|limits| {
            let bound = inputs::bind_tensors(interface, inputs.iter().map(|(k, it)| (&**k, it)))?;
            let given = inputs::exact_types(&program.complete(bound)?);
            Ok::<_, Vec<Diagnostic>>(Typed::within(limits, interface, &given, Mode::Run)?)
        });
        first_run.ok().and_then(Result::ok).map_or_else(Vec::new, |it| it.globals.weak_names())
    }

    /// The globals that are set, flattened as results are.
    pub fn globals(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.globals.iter().map(|(name, tensor)| (&**name, tensor))
    }

    /// The value of a global, or of a field `m/w` of one, if it is set.
    pub fn global(&self, name: &str) -> Option<&Tensor> {
        let target = self.program.interface().find(name)?;
        self.globals().find(|(it, _)| *it == target.name).map(|(_, tensor)| tensor)
    }

    /// Gives a global, or a field of one, the value that the next run starts from.
    pub fn set_global(&mut self, name: &str, value: Tensor) -> Result<(), Error> {
        let interface = self.program.interface();
        let Some(target) = interface.find(name).filter(|target| interface.is_global(target.port))
        else {
            let error = Diagnostic::error(format!("there is no global called `{name}`"));
            return Err(error
                .suggest(name, interface.signature.globals.iter().map(|port| &*port.name))
                .into());
        };
        let within = |inner: &str, outer: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'))
        };
        if interface.signature.checked {
            self.globals
                .retain(|(old, _)| !within(old, &target.name) && !within(&target.name, old));
        }
        // A global that has been saved must go on as it was.
        let value = value.unwidened();
        let (elements, NumType { strength, .. }) = interface.reads(name, &value);
        let value =
            strength.given_to(Tensor::from_array(elements.clone()).map_err(Error::message)?);
        match self.globals.iter_mut().find(|(old, _)| **old == target.name) {
            Some((_, old)) => *old = value,
            None => self.globals.push((target.name.into(), value)),
        }
        self.calls.clear();
        Ok(())
    }

    /// Leaves every global unset, as in a new session.
    pub fn clear_globals(&mut self) {
        self.globals.clear();
        self.calls.clear();
    }

    /// The most threads that a run uses, the caller's included. At first, one for each core.
    pub fn set_threads(&mut self, threads: usize) {
        self.configure(|settings| settings.threads = threads.max(1));
    }

    /// Starts the random draws again from `seed`, which is 0 at first.
    pub fn set_seed(&mut self, seed: u64) {
        self.configure(|settings| settings.seed = seed);
        self.machine.reseed();
    }

    /// Makes a run that takes longer fail, with the line that it had reached. Planning counts.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.configure(|settings| settings.timeout = timeout);
    }

    /// Makes a run that needs more `bytes` for its tensors, or for its planning, fail. One whose
    /// derivatives have tapes first starts again with checkpoints, and repeats no print.
    pub fn set_memory_limit(&mut self, bytes: Option<usize>) {
        self.configure(|settings| settings.max_memory = bytes);
    }

    /// Sends what the program prints to `sink`, line ends included. At first, prints are dropped.
    pub fn set_printer(&mut self, sink: impl FnMut(&str) + Send + 'static) {
        self.machine.set_printer(Box::new(sink));
    }

    /// Gives up the buffers of the results so far, which later runs would use again once they are
    /// dropped. [`Tensor::as_mut_slice`] then copies only a result that shares its elements.
    pub fn release_results(&mut self) {
        self.machine.release_results();
    }

    /// A way for another thread to end this session's run.
    pub fn cancel_handle(&self) -> CancelHandle {
        CancelHandle(self.machine.stop_flag())
    }

    pub(crate) fn configure(&mut self, change: impl FnOnce(&mut Settings)) {
        let mut settings = self.machine.settings().clone();
        change(&mut settings);
        let old = self.machine.settings();
        if (settings.profile, settings.max_memory) != (old.profile, old.max_memory) {
            self.calls.clear();
        }
        self.machine.configure(settings);
    }

    pub(crate) fn draws(&mut self) -> &mut Random {
        self.machine.draws()
    }

    /// What has been sampled since the last call, all in runs on inputs like the last.
    #[cfg(feature = "cli")]
    pub(crate) fn take_profile(&mut self) -> Vec<crate::runtime::ProfileEntry> {
        let plan = self.calls.last().map(|call| &call.compiled.plan);
        plan.map_or_else(Vec::new, |plan| self.machine.take_profile(plan))
    }
}

/// Adds an input to `arrays`.
#[inline(never)]
fn admit<'a>(
    program: &Program,
    name: &str,
    view: &TensorView<'a>,
    arrays: &mut Vec<Array<'a>>,
) -> Strength {
    let (elements, strength) = read(program, name, view);
    arrays.push(elements.to_array());
    strength
}

/// The elements that `program` gets of the input `name`.
fn read<'a>(program: &Program, name: &str, view: &TensorView<'a>) -> (Dense<'a>, Strength) {
    let Some(loose) = view.1 else { return (view.0.clone(), Strength::Stated) };
    let (elements, of) = program.interface().reads(name, loose);
    (Dense::of(elements), of.strength)
}

/// The inputs, the globals that they do not override, and the constants; and which globals.
fn bind<'a>(
    program: &'a Program,
    globals: &'a Globals,
    inputs: &'a [Input],
) -> Result<(Vec<Bound<'a>>, Vec<usize>), Vec<Diagnostic>> {
    let interface = program.interface();
    let types = inputs.iter().map(|&(ref name, ref prototype, strength)| {
        (&**name, NumType { dtype: prototype.dtype(), strength }, prototype.shape())
    });
    let mut bound = inputs::bind(interface, types)?;
    let kept = inputs::bind_tensors(interface, globals.iter().map(|(name, it)| (&**name, it)))?;
    let given: FxHashSet<usize> = bound.iter().map(|input| input.port).collect();
    let kept = kept.into_iter().enumerate().filter(|(_, global)| !given.contains(&global.port));
    let (positions, mut kept): (Vec<_>, Vec<_>) = kept.unzip();
    bound.append(&mut kept);
    Ok((program.complete(bound)?, positions))
}

/// A kernel knows only its operands. With exact sizes the specialiser may say more of the same
/// place, in the author's names.
#[cold]
fn explain(
    program: &Program,
    globals: &Globals,
    call: &Call,
    failure: Diagnostic,
    limits: &Limits,
) -> Diagnostic {
    let richer = || {
        let may_help = !call.compiled.is_exact && !limits.stop.is_requested();
        let origin = failure.origin.filter(|_| may_help)?;
        let (bound, _) = bind(program, globals, &call.inputs).ok()?;
        let given = inputs::exact_types(&bound);
        let exact = Typed::within(limits, program.interface(), &given, Mode::Run).ok()?;
        exact.reports.into_iter().find(|report| report.is_error() && report.origin == Some(origin))
    };
    richer().unwrap_or(failure)
}

/// Names what a run left in `outputs`.
#[inline]
fn collect(
    compiled: &Compiled,
    outputs: &mut Vec<Output>,
    globals: &mut Globals,
) -> Outcome<Outputs> {
    let mut outputs = outputs.drain(..);
    let results = if let Some(names) = &compiled.results.names {
        let mut tensors = SmallVec::with_capacity(names.len());
        for _ in 0..names.len() {
            tensors.push(results::tensor(outputs.next())?);
        }
        Outputs { names: names.clone(), tensors }
    } else {
        let mut named = Vec::new();
        compiled.results.collect(&mut outputs, &mut named)?;
        let (names, tensors): (Vec<_>, _) = named.into_iter().unzip();
        Outputs { names: names.into(), tensors }
    };
    globals.clear();
    compiled.globals.collect(&mut outputs, globals)?;
    Ok(results)
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("program", &self.program).finish_non_exhaustive()
    }
}

/// Ends a [`Session`]'s run from any thread.
#[derive(Clone)]
pub struct CancelHandle(Arc<Stop>);

impl CancelHandle {
    /// Makes the run in progress, or else the next one, fail with the line that it had reached.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

impl fmt::Debug for CancelHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelHandle").finish_non_exhaustive()
    }
}
