//! Going from step to step with a clock.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use super::{Ran, Run};
use crate::runtime::plan::Step;

#[derive(Clone, Default)]
pub(in crate::runtime) struct Tally {
    pub nanos: u64,
    pub calls: u64,
    pub copies: u64,
    /// Those of a routine's members, whose time is not counted here as well.
    pub members: Vec<Tally>,
}

impl Run<'_, '_> {
    #[inline(never)]
    pub(super) fn profile(&mut self, tallies: &mut Vec<Tally>) -> Ran<()> {
        tallies.resize(self.plan.steps.len(), Tally::default());
        let (mut next, start) = (0, Cell::new(Instant::now()));
        let count = |tally: &mut Tally| {
            let end = Instant::now();
            tally.nanos += (end - start.replace(end)).as_nanos() as u64;
            tally.calls += 1;
        };
        while let Some(tally) = tallies.get_mut(next) {
            if let Step::Routine(call) = &self.plan.steps[next] {
                tally.members.resize(call.group.members.len(), Tally::default());
                let members = RefCell::new(&mut tally.members);
                self.routine(call, Some(&|member| count(&mut members.borrow_mut()[member])))?;
                self.heed_stop(next)?;
                next += 1;
            } else {
                next = self.step(next)?;
            }
            count(tally);
            tally.copies += std::mem::take(&mut self.copies);
        }
        Ok(())
    }
}
