//! What all of a session's plans share, and the instructions that every way of running leaves to it.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::list::{List, Spares};
use crate::diagnostic::Diagnostic;
use crate::ir::rule::Resources;
use crate::ir::{Op, Site, Text};
use crate::kernels::{
    Array, Cause, DType, Fault, Operand, Outcome, Pool, Random, Stop, Workers, extents,
};

/// The result of a step.
pub(super) type Ran<T> = Result<T, Box<Diagnostic>>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub threads: usize,
    pub seed: u64,
    pub timeout: Option<Duration>,
    pub max_memory: Option<usize>,
    /// Sample where runs spend their time.
    pub profile: bool,
}

/// The arrays are contiguous.
pub(crate) enum Output {
    Tensor(Array<'static>),
    List(Vec<Array<'static>>),
}

impl Output {
    #[inline]
    pub(super) fn detached(array: Array) -> Outcome<Array<'static>> {
        array.into_contiguous()?.into_owned()
    }

    pub(super) fn of_list(list: &List) -> Outcome<Self> {
        let mut items = Vec::new();
        super::list::reserve(&mut items, list.len(), Array::overhead(0))?;
        (0..list.len()).try_for_each(|at| {
            list.item(at).and_then(Self::detached).map(|item| items.push(item))
        })?;
        Ok(Self::List(items))
    }
}

/// What any thread may use.
pub(super) struct Services {
    pub settings: Settings,
    pub workers: Workers,
    pub stop: Arc<Stop>,
    /// The site that a profiled run has reached.
    pub mark: Arc<AtomicU32>,
}

/// What only the thread that called may use, in the order of the program.
pub(super) struct Effects {
    pub random: Random,
    pub printer: Box<dyn FnMut(&str) + Send>,
    /// The prints that this run has come to, and how many of them an earlier attempt has made.
    pub prints: u64,
    pub made: u64,
}

/// What one plan keeps from run to run, whichever way it runs.
#[derive(Default)]
pub(super) struct Memo {
    pub lists: Spares,
    pub dynamic: Vec<super::plain::Specialized>,
    /// By site, the runs of a print since the last that wrote.
    skipped: FxHashMap<u32, u32>,
    /// By site, how often an update has had to copy first.
    pub copies: FxHashMap<u32, u64>,
}

/// What a hole of a text shows.
pub(super) enum Shown<'s, 'a> {
    Array(Array<'a>),
    List(&'s List<'a>),
}

impl Services {
    /// Does a primitive, or another instruction on tensors alone, and appends its results.
    pub fn apply<'a>(
        &self,
        op: &Op,
        operands: &mut [Operand<'_, 'a>],
        (effects, memo): (Option<&mut Effects>, &mut Memo),
        site: &Site,
        outputs: &mut Vec<Array<'a>>,
    ) -> Ran<()> {
        let output = match op {
            Op::Dynamic(operator) => {
                let effects = effects.expect("it may have any");
                let located = |error: Box<Diagnostic>| {
                    if error.origin.is_some() { error } else { Box::new(site.locate(*error)) }
                };
                return super::plain::run_dynamic(
                    &mut memo.dynamic,
                    operator,
                    operands,
                    (self, effects),
                    outputs,
                )
                .map_err(located);
            }
            Op::Host(host) => {
                return host.run(operands, outputs).map_err(|fault| Box::new(site.report(fault)));
            }
            Op::Box => Ok(operands[0].take()),
            Op::Unbox => match operands[0].take() {
                truth if truth.dtype() == DType::Bool && truth.len() == 1 => Ok(truth),
                other => Err(Fault::new(Cause::Condition(other.dtype(), extents(other.shape())))),
            },
            _ => op.eval(
                operands,
                Resources { workers: &self.workers, random: effects.map(|it| &mut it.random) },
            ),
        };
        outputs.push(output.map_err(|fault| Box::new(site.report(fault)))?);
        Ok(())
    }

    /// Does a `Print`, or gives the error of a `Check` that has failed or of a `Fail`.
    pub fn say<'s, 'a: 's>(
        &self,
        op: &Op,
        hole: &mut dyn FnMut(usize) -> Outcome<Shown<'s, 'a>>,
        (effects, memo): (Option<&mut Effects>, &mut Memo),
        (number, site): (u32, &Site),
    ) -> Ran<()> {
        let mut render =
            |text| self.render(text, hole).map_err(|fault| Box::new(site.report(fault)));
        match op {
            Op::Print { text, every } => {
                let skipped = memo.skipped.entry(number).or_default();
                let is_due = std::mem::replace(skipped, (*skipped + 1) % (*every).max(1)) == 0;
                let effects = effects.expect("a print keeps its order");
                if is_due && effects.prints >= effects.made {
                    (effects.printer)(&render(text)?);
                }
                effects.prints += 1;
                Ok(())
            }
            Op::Check(text) => Err(Box::new(site.locate(Diagnostic::error(render(text)?)))),
            Op::Fail(diagnostic) => Err(Box::new((**diagnostic).clone())),
            _ => unreachable!("{op:?} has no text"),
        }
    }

    fn render<'s, 'a: 's>(
        &self,
        text: &Text,
        shown: &mut dyn FnMut(usize) -> Outcome<Shown<'s, 'a>>,
    ) -> Outcome<String> {
        text.render(|at, hole| match shown(at)? {
            Shown::Array(array) => hole.fill(&array),
            // The text of a list can be far larger than the list, so the limits hold for it too.
            Shown::List(list) => {
                let mut text = String::from("[");
                for at in 0..list.len() {
                    let parts = [if at > 0 { ", " } else { "" }, &hole.fill(&list.item(at)?)?];
                    let more = parts[0].len() + parts[1].len() + 1;
                    self.stop.heed()?;
                    Pool::check_room(text.len() + more)?;
                    text.try_reserve(more).map_err(|_| Fault::out_of_memory(text.len() + more))?;
                    text.extend(parts);
                }
                Ok(text + "]")
            }
        })
    }
}
