//! What becomes of an operator that cannot be done: a failure at its place, a report, or another
//! attempt with more loops unrolled.

use rustc_hash::FxHashSet;

use super::memory::object::Object;
use super::{Exit, Machine, Mode};
use crate::diagnostic::{Diagnostic, Origin, Severity};
use crate::ir::{Built, Op, Problem, ProblemKind, Shared, Value};
use crate::net::proto::OperatorDef;

/// The most times that a net is specialised, each with more loops unrolled.
const MAX_ATTEMPTS: usize = 32;

/// A check ends quietly after so many operators and paths, in all of its attempts. A run finds the rest.
const MAX_CHECKED: usize = 200_000;
/// The most trips of a loop that is unrolled to make something a constant.
pub(super) const MAX_UNROLLED: i64 = 4096;

/// How many values are looked at to find the counters that one comes from.
const MAX_TRACED: usize = 64;

/// A loop, and the program's operator that runs it, which differs for one of the library.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LoopKey {
    pub operator: *const OperatorDef,
    pub origin: Option<Origin>,
    /// Its count would be a constant only if sizes were.
    pub needs_sizes: bool,
}

/// The loops whose bodies are repeated, because what they compute must be a constant.
#[derive(Clone, Default)]
pub(in super::super) struct Unrolled {
    pub(super) loops: FxHashSet<LoopKey>,
    /// Those whose first trip is built apart, because it gives a dict its keys.
    pub(super) peeled: FxHashSet<LoopKey>,
    to_peel: FxHashSet<LoopKey>,
    attempts: usize,
    steps: usize,
}

pub(super) struct Finding {
    pub report: Option<Diagnostic>,
    /// The loops whose unrolling may help.
    pub remedies: Vec<LoopKey>,
    pub needs_sizes: bool,
}

impl Machine<'_> {
    /// What the next attempt should unroll, if one is worth making.
    pub fn next_attempt(&self) -> Option<Unrolled> {
        let (mut next, before) = (self.unrolled.clone(), self.unrolled.loops.len());
        next.attempts += 1;
        next.loops
            .extend(self.findings.iter().flat_map(|it| &it.remedies).filter(|it| !it.needs_sizes));
        next.peeled.clone_from(&next.to_peel);
        let has_news = next.loops.len() > before || next.peeled.len() > self.unrolled.peeled.len();
        (has_news && next.attempts < MAX_ATTEMPTS && !self.has_checked_enough()).then_some(next)
    }

    /// Whether an attempt that a check has no time left for might not have this report.
    pub fn might_cure(&self, report: &Diagnostic) -> bool {
        self.has_checked_enough() && report.origin.is_some_and(|it| self.curable.contains(&it))
    }

    /// Asks for another attempt in which a loop is peeled.
    pub(super) fn wish_peeled(&mut self, key: LoopKey) {
        self.unrolled.to_peel.insert(key);
    }

    fn has_checked_enough(&self) -> bool {
        self.mode == Mode::Check && self.unrolled.steps > MAX_CHECKED
    }

    /// Counts work, and ends the path of a check that has done enough.
    pub(super) fn count(&mut self, steps: usize) {
        self.unrolled.steps += steps;
        self.place.ended |= self.has_checked_enough();
    }

    pub fn needs_sizes(&self) -> bool {
        self.findings.iter().any(|finding| finding.needs_sizes)
    }

    pub(super) fn diagnose(&self, problem: &Problem) -> Diagnostic {
        let site = self.b.graph.site(problem.site.unwrap_or(self.b.site));
        let mut report = site.locate(Diagnostic::error(&problem.message));
        for (other, label) in &problem.related {
            if let Some(origin) = self.b.graph.site(*other).origin {
                report = report.related(origin.span, label);
            }
        }
        problem.help.iter().fold(report, Diagnostic::help)
    }

    /// Deals with whatever an operator has met. Only a limit is an error here.
    pub(super) fn settle(&mut self, outcome: Result<Object, Exit>) -> Built<Object> {
        match outcome {
            Ok(object) => return Ok(object),
            Err(Exit::Problem(limit)) if limit.kind == ProblemKind::Limit => return Err(limit),
            Err(Exit::Unknown) => {}
            Err(_) if self.place.ended => {}
            Err(Exit::Problem(problem)) => self.fail(problem)?,
            Err(Exit::Raise(class, message)) => {
                let raised = self.raise_builtin(class, message);
                return self.settle(raised);
            }
            Err(Exit::Undecided(..)) => unreachable!("each operator is decided"),
        }
        Ok(Object::Unknown)
    }

    fn fail(&mut self, problem: Problem) -> Built<()> {
        let (place, needs_sizes) = (self.place, problem.kind == ProblemKind::NeedsSizes);
        let needs_constants = problem.needs_constants || needs_sizes;
        let is_refusal = problem.kind == ProblemKind::Misuse || needs_constants;
        let mut remedies = Vec::new();
        if needs_constants {
            let innermost = self.open_loops.iter().rev().flatten().next();
            remedies = innermost.map_or_else(|| self.list_loops.clone(), |&key| vec![key]);
        }
        let needs_sizes = needs_sizes || remedies.iter().any(|key| key.needs_sizes);
        let mut report = Some(self.diagnose(&problem));
        let is_certain = place.unknown_branches + place.unknown_loops == 0;
        let is_proved = self.is_proved(problem.kind);
        match (&mut self.attempt, self.mode) {
            // It matters only if something uses what the statement gives.
            (Some((start, met)), _)
                if is_refusal && (start.branches, start.loops) == (place.branches, place.loops) =>
            {
                (*met, report, self.place.ended) = (Some(problem.at(self.b.site)), None, true);
            }
            (_, Mode::Run) => {
                let error = report.clone().expect("it has just been made");
                self.b.emit_all(Op::Fail(Shared::new(error)), &[])?;
                self.place.ended = true;
            }
            _ if needs_sizes || !is_certain && needs_constants => report = None,
            _ if is_refusal && place.unknown_branches > 0 => {
                let is_reported = !self.is_in_library();
                report = report
                    .filter(|_| is_reported)
                    .map(|it| Diagnostic { severity: Severity::Warning, ..it });
            }
            // A check goes on, to find the other refusals and mistakes.
            _ if is_refusal || is_proved => {}
            _ => (report, self.place.ended) = (None, true),
        }
        if remedies.iter().any(|key| !self.unrolled.loops.contains(key)) {
            self.curable.extend(report.as_ref().and_then(|it| it.origin));
        }
        self.findings.push(Finding { report, remedies, needs_sizes });
        Ok(())
    }

    /// Whether every run that is not trivial would meet a problem here.
    pub(super) fn is_proved(&self, kind: ProblemKind) -> bool {
        let place = self.place;
        !self.heap.has_lost_track
            && place.branches + place.unknown_loops == 0
            && (place.loops == 0 || kind == ProblemKind::Type)
    }

    /// Asks for another attempt in which `value` is a constant, if unrolling loops of up to `most` trips makes it one.
    pub(super) fn wish_constant(&mut self, value: Value, most: i64) {
        let (mut pending, mut remedies) = (vec![value], Vec::new());
        for _ in 0..MAX_TRACED {
            let Some(value) = pending.pop() else {
                return self.findings.push(Finding { report: None, remedies, needs_sizes: false });
            };
            match (self.counters.iter().find(|it| it.0 == value), self.b.expr(value)) {
                _ if self.b.constant(value).is_some() => {}
                (Some(&(_, key, trips)), _) if trips <= most => remedies.push(key),
                (None, Some(expr)) => pending.extend(&expr.args),
                _ => return,
            }
        }
    }

    /// The refusal of something that must be known when compiling, and depends on `value`.
    pub(super) fn needs_constant<T>(
        &self,
        value: Value,
        message: &str,
        help: &str,
    ) -> super::Flow<T> {
        let by_sizes = self.b.depends_on_sizes_alone(value);
        let kind = if by_sizes { ProblemKind::NeedsSizes } else { ProblemKind::Misuse };
        Err(Problem::new(kind, message).help(help).needing_constants().into())
    }
}
