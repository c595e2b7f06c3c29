//! What ends a runaway plan: a fixed number of steps, and the limits of the run that waits for it.

use std::sync::Arc;

use super::transform::Thrift;
use super::{Builder, Built, Problem, ProblemKind};
use crate::kernels::Limit;
use crate::kernels::{Fault, Outcome, Stop, Workers, memory};

/// The most steps that one pass may take, discarded attempts included. A step is an operator, an
/// instruction, or as much work.
pub(crate) const MAX_STEPS: usize = 2_000_000;
/// How many steps go by between two looks at the run's limits.
const STEPS_UNWATCHED: usize = 256;

/// About what is held for a value with its instruction, for an operator of the net, and for a step
/// that makes an item of a list. The room in which tables grow is included.
const VALUE_BYTES: usize = 480;
const SITE_BYTES: usize = 600;
const STEP_BYTES: usize = 16;
/// Planning may take this much under any limit, so that a small one is about tensors alone.
const FREE_BYTES: usize = 16 << 20;

/// The limits of a run. By default there are none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Limits {
    pub stop: Arc<Stop>,
    pub memory: Option<usize>,
    /// What derivatives do to stay within the memory.
    pub thrift: Thrift,
}

impl Limits {
    /// Fails if the run is to end, or if planning may not hold `bytes`.
    pub fn heed(&self, bytes: usize) -> Outcome<()> {
        self.stop.heed()?;
        if let Some(limit) = self.memory.filter(|&limit| bytes > limit.max(FREE_BYTES)) {
            return Err(Fault::past(Limit::PlanningMemory { limit }));
        }
        memory::check_room(bytes)
    }
}

pub(super) struct Budget {
    limits: Limits,
    /// The steps of this pass, each counted at its cost.
    spent: usize,
    most: usize,
    /// The steps of all passes, and their number when the limits are next looked at.
    taken: usize,
    next_look: usize,
    /// The bytes of the constants that have been computed.
    folded: usize,
    /// What planning may come to hold before the allocator is next asked for room.
    assured: usize,
    has_run_out: bool,
}

impl Default for Budget {
    fn default() -> Self {
        let (limits, most) = (Limits::default(), MAX_STEPS);
        Self {
            limits,
            spent: 0,
            most,
            taken: 0,
            next_look: 0,
            folded: 0,
            assured: FREE_BYTES,
            has_run_out: false,
        }
    }
}

impl Budget {
    /// Counts steps that the next [`Builder::spend`] answers for.
    pub fn owe(&mut self, steps: usize) {
        self.spent = self.spent.saturating_add(steps);
    }

    fn heed(&mut self, bytes: usize) -> Outcome<()> {
        self.limits.heed(bytes)?;
        if bytes > self.assured {
            // A transform may double and copy the largest tables without taking a step.
            memory::check_allocator(bytes)?;
            self.assured = bytes.saturating_add(bytes / 16);
        }
        Ok(())
    }

    /// Takes the memory for a constant, unless the run is better off computing it and letting go.
    pub fn admits_constant(&mut self, bytes: usize) -> bool {
        let total = self.folded.saturating_add(bytes);
        let fits = self.limits.memory.is_none_or(|limit| total <= limit.max(FREE_BYTES) / 2);
        self.folded = if fits { total } else { self.folded };
        fits
    }

    pub fn workers(&self) -> Workers {
        Workers::new(1).stopped_by(self.limits.stop.clone())
    }
}

impl Builder {
    pub fn set_limits(&mut self, limits: &Limits) {
        self.budget.limits = limits.clone();
    }

    pub fn thrift(&self) -> Thrift {
        self.budget.limits.thrift
    }

    /// For a pass that takes no steps. It may give up on a request, if it then calls [`Self::heed`].
    pub fn stop(&self) -> &Stop {
        &self.budget.limits.stop
    }

    /// Counts steps of work. A failure here ends the whole plan.
    #[inline]
    pub fn spend(&mut self, steps: usize) -> Built<()> {
        let budget = &mut self.budget;
        budget.owe(steps.saturating_mul(self.step_cost));
        budget.taken = budget.taken.saturating_add(steps);
        if budget.spent > budget.most {
            return Err(self.exhausted());
        }
        if budget.taken >= budget.next_look { self.heed() } else { Ok(()) }
    }

    /// Fails if the run is to end, or what has been built is past its memory limit.
    pub fn heed(&mut self) -> Built<()> {
        let tables = self.value_count() * VALUE_BYTES + self.sites.len() * SITE_BYTES;
        let budget = &mut self.budget;
        let bytes = budget.taken.saturating_mul(STEP_BYTES).saturating_add(tables + budget.folded);
        if let Err(fault) = budget.heed(bytes) {
            (budget.next_look, budget.has_run_out) = (0, true);
            return Err(Problem::caused(ProblemKind::Limit, fault.into_cause()));
        }
        budget.next_look = budget.taken.saturating_add(STEPS_UNWATCHED);
        Ok(())
    }

    #[cold]
    fn exhausted(&mut self) -> Problem {
        self.budget.has_run_out = true;
        let message =
            format!("the program is past the limit of {MAX_STEPS} operators after unrolling");
        let help = "those that gradients and built-ins are made of count too, \
                    and so do long lists and strings";
        Problem::new(ProblemKind::Limit, message).help(help)
    }

    /// Whether steps, time or memory have run out, so that another attempt is of no use.
    pub fn has_run_out(&self) -> bool {
        self.budget.has_run_out
    }

    /// Allows for a net, reading whose arguments once takes `steps`.
    pub fn allow_for_reading(&mut self, steps: usize) {
        // An operator in a loop is specialised again until the loop's types settle.
        self.budget.most = MAX_STEPS.saturating_add(steps.saturating_mul(8));
    }

    /// Starts the count of steps afresh, for a pass over a graph that was within the limit.
    pub fn reset_work(&mut self) {
        (self.budget.spent, self.step_cost) = (0, 1);
    }
}
