//! Turns any net into typed SSA, given what its inputs are. The only driver of type inference.

mod code;
mod control;
mod dynamic;
mod effects;
mod explain;
mod flow;
mod incremental;
mod objects;
mod prelude;
mod python;
mod resolve;
mod segment;
mod step;
#[cfg(test)]
pub(crate) mod tests;
mod transforms;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use dynamic::specialize_dynamic;
pub(crate) use incremental::specialize_part;
use prelude::prelude;
#[cfg(feature = "cli")]
pub(crate) use python::catalog;
use python::{Machine, Unrolled};
use resolve::{Blob, Resolved};
pub(crate) use segment::{Progress, check_segment};

use crate::diagnostic::{Diagnostic, Origin};

use crate::ir::{Block, Builder, Built, Problem, ProblemKind, Value};
use crate::net::Net;
use crate::net::proto::OperatorDef;
use crate::ops::value::Val;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Reports what is proved wrong, and goes on to find more.
    Check,
    /// Turns each problem into a failure where it stands, which a run may never reach.
    Run,
}

pub(crate) struct Output {
    pub blob: String,
    pub name: String,
    /// Otherwise it may end without a value, as a global may.
    pub required: bool,
    /// Otherwise it is rounded as a result is.
    pub stays_weak: bool,
}

pub(crate) struct Specialized {
    /// The caller sets its parameters and results.
    pub body: Block,
    pub outputs: Vec<Val>,
    pub reports: Vec<Diagnostic>,
    /// A limit was passed, so `body` is of no use.
    pub fatal: bool,
    /// Exact sizes would settle something that these did not.
    pub needs_sizes: bool,
    /// Empty unless this was a check with a builder that keeps labels.
    pub writes: Vec<Write>,
}

/// What an operator left in a blob: an output, or a blob that a branch or a loop joins.
pub(crate) struct Write {
    /// Only to tell the net's operators apart.
    pub operator: *const OperatorDef,
    pub blob: String,
    pub val: Val,
    /// It is a variable of Python code that the operator reads, or a parameter of its function.
    pub is_read: bool,
}

/// The blobs of a net that is well formed.
pub(crate) struct Usage {
    /// Those that may be read before they are written, in order of first mention.
    pub free: Vec<String>,
    pub written: FxHashSet<String>,
}

/// Checks that netc has each operator, with the right numbers of inputs and outputs.
pub(crate) fn verify(net: &Net) -> Result<Usage, Vec<Diagnostic>> {
    Ok(Resolved::new(net, &[])?.usage())
}

/// `inputs` are the first values of blobs; every other blob starts without one.
pub(crate) fn specialize(
    b: &mut Builder,
    net: &Net,
    inputs: Vec<(String, Val)>,
    outputs: &[Output],
    mode: Mode,
) -> Specialized {
    let failed = |reports| Specialized {
        body: Block::default(),
        outputs: vec![Val::Failed; outputs.len()],
        reports,
        fatal: true,
        needs_sizes: false,
        writes: Vec::new(),
    };
    let blobs: Vec<_> = outputs.iter().map(|output| output.blob.as_str()).collect();
    let resolved = match Resolved::new(net, &blobs) {
        Ok(resolved) => resolved,
        Err(reports) => return failed(reports),
    };
    b.allow_for_reading(resolved.reading);
    let attempt = |b: &mut Builder, unrolled| {
        let mut state = State { unrolled, ..State::new(&resolved, Some(mode)) };
        let built = b.scoped(|b| {
            for (name, val) in &inputs {
                if let Some(blob) = resolved.blob(name) {
                    state.set(blob, val.map(&mut |number| number.held(b).map(Val::from))?);
                }
            }
            state.run(b, &resolved.nodes)?;
            outputs.iter().map(|output| state.output(b, output)).collect::<Built<Vec<_>>>()
        });
        (state, built)
    };
    let (mut state, mut built) = attempt(b, Unrolled::default());
    // What is refused in a loop of Python code may be a constant once the loop is unrolled.
    let next = |state: &State| state.machine.as_ref().and_then(|machine| machine.next_attempt());
    let mut unrolled = next(&state).filter(|_| built.is_ok());
    while let Some(more) = unrolled.take() {
        b.reset_work();
        let (again, outcome) = attempt(b, more);
        if outcome.is_ok() {
            unrolled = next(&again);
            if again.reports.len() < state.reports.len() || again.reports.is_empty() {
                (state, built) = (again, outcome);
            }
        }
    }
    if let Some(machine) = &state.machine {
        state.reports.retain(|report| !machine.might_cure(report));
    }
    match built {
        Ok((scope, outputs)) => {
            let mut seen = FxHashSet::default();
            // A faulty function is one mistake, however often it is inlined.
            state.reports.retain(|report| {
                report.origin.is_none_or(|origin| seen.insert((origin.span, report.is_error())))
            });
            Specialized {
                body: scope.block,
                outputs,
                reports: state.reports,
                fatal: false,
                needs_sizes: state.needs_sizes,
                writes: state.writes,
            }
        }
        Err(limit) => failed(vec![state.explain(b, &limit, None)]),
    }
}

/// The walk over one net.
struct State<'r> {
    net: &'r Resolved<'r>,
    /// `None` in the prelude, whose problems are its caller's.
    mode: Option<Mode>,
    blobs: Vec<Val>,
    /// The last operator that wrote each blob.
    writers: Vec<Option<Origin>>,
    /// The annotation that first described a value.
    declared: FxHashMap<Value, Origin>,
    place: Place,
    reports: Vec<Diagnostic>,
    /// How many problems there have been, reported or not.
    failures: usize,
    needs_sizes: bool,
    writes: Vec<Write>,
    /// The most transforms that have been open at once since the outermost one began.
    deepest_transform: u32,
    /// What follows Python's rules, once something needs them, and the loops that it is to unroll.
    machine: Option<Box<Machine<'r>>>,
    unrolled: Unrolled,
}

/// What is known about whether the current operator runs.
#[derive(Clone, Copy, Default)]
struct Place {
    conditional: bool,
    in_optional_loop: bool,
    /// Under a condition of unknown type, which may turn out to be a constant that rules this out.
    uncertain: bool,
    /// No run gets past an earlier operator of this block.
    ended: bool,
    /// That operator was reported, and the walk goes on only to find other mistakes.
    recovering: bool,
    /// How many loops, and how many transforms, are around it.
    loops: u32,
    transforms: u32,
}

impl<'r> State<'r> {
    fn new(net: &'r Resolved<'r>, mode: Option<Mode>) -> Self {
        Self {
            net,
            mode,
            blobs: vec![Val::Unset; net.names.len()],
            writers: vec![None; net.names.len()],
            declared: FxHashMap::default(),
            place: Place::default(),
            reports: Vec::new(),
            failures: 0,
            needs_sizes: false,
            writes: Vec::new(),
            deepest_transform: 0,
            machine: None,
            unrolled: Unrolled::default(),
        }
    }

    /// Each level of loops or transforms can multiply the work, so deeper than anyone nests them the
    /// limit comes sooner. A transform works on what those inside it made, so the whole nest counts.
    fn step_cost(&self) -> usize {
        let by_loops = if self.place.loops > 20 { 4 } else { 1 };
        let by_transforms = match self.deepest_transform {
            ..=8 => 1,
            9..=24 => 2,
            _ => 32,
        };
        by_transforms.max(by_loops)
    }

    fn get(&self, blob: Blob) -> &Val {
        &self.blobs[blob.0 as usize]
    }

    fn set(&mut self, blob: Blob, val: Val) {
        self.blobs[blob.0 as usize] = val;
    }

    /// The value of a blob, which must have one.
    fn read(&mut self, b: &mut Builder, blob: Blob) -> Built<Val> {
        let unset = |name: String| format!("`{name}` has no value here: nothing has assigned it");
        match self.get(blob).clone() {
            Val::Unset if self.place.ended || self.has_errors() => Ok(Val::Failed),
            Val::Unset => Err(Problem::new(ProblemKind::Value, unset(self.author_name(b, blob)))),
            Val::Maybe(val, is_set) => {
                b.check(is_set, &unset(self.author_name(b, blob)).replace("{}", "{ }"), &[])?;
                self.set(blob, Val::clone(&val));
                self.read(b, blob)
            }
            Val::Conflict(why) => {
                self.set(blob, Val::Failed);
                let problem =
                    Problem::mistyped(format!("`{}` is {why}", self.author_name(b, blob)));
                Err(problem.help(match why.involves_none() {
                    true => {
                        "a variable keeps its kind and rank: in place of `None`, \
                             use a value that cannot occur, such as -1 or `inf`"
                    }
                    false => {
                        "where paths meet, after an `if` or round a loop, \
                              a variable must be of one kind and rank"
                    }
                }))
            }
            val => Ok(val),
        }
    }

    fn has_errors(&self) -> bool {
        self.mode == Some(Mode::Check) && self.reports.iter().rev().any(Diagnostic::is_error)
    }

    fn output(&mut self, b: &mut Builder, output: &Output) -> Built<Val> {
        let blob = self.net.blob(&output.blob).expect("outputs are resolved");
        b.enter_site(crate::ir::Site {
            operator: "result",
            origin: self.writers[blob.0 as usize],
            ..Default::default()
        });
        let settle = |b: &mut Builder, val: &Val| {
            let is_iterable = matches!(val, Val::Iterable(_));
            let val = if is_iterable { crate::ops::collect(b, val)? } else { val.clone() };
            let val = val.packed(b)?;
            if output.stays_weak { Ok(val) } else { val.settled(b) }
        };
        let val = match self.get(blob).clone() {
            _ if self.place.ended => Ok(Val::Failed),
            Val::Unset if !output.required => Ok(Val::Unset),
            Val::Maybe(val, is_set) if !output.required => {
                settle(b, &val).map(|val| Val::Maybe(val.into(), is_set))
            }
            Val::Unset => Err(Problem::new(
                ProblemKind::Value,
                format!("the result `{}` is never assigned", output.name),
            )),
            _ => self.read(b, blob).and_then(|val| {
                match val.find(&mut |part| matches!(part, Val::Conflict(_))) {
                    Some(Val::Conflict(why)) => {
                        Err(Problem::mistyped(format!("a part of `{}` is {why}", output.name)))
                    }
                    _ => settle(b, &val),
                }
            }),
        };
        val.or_else(|problem| self.fail(b, problem, None))
    }
}
