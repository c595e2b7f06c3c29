//! Handing registers to a routine.

use super::{Ran, Run, Weights, array};

use crate::kernels::{Arguments, Array, Bits, Packed};
use crate::runtime::plan::{Plan, Prepared, RoutineCall};

struct Registers<'r, 'a> {
    plan: &'r Plan,
    call: &'r RoutineCall,
    scalars: &'r mut [Bits],
    arrays: &'r mut [Array<'a>],
    weights: &'r [Weights],
    tick: Option<&'r dyn Fn(usize)>,
}

impl Run<'_, '_> {
    /// `tick` is told of each member as it ends.
    #[inline(never)]
    pub(super) fn routine(&mut self, call: &RoutineCall, tick: Option<&dyn Fn(usize)>) -> Ran<()> {
        let Self { plan, scalars, arrays, weights, .. } = self;
        let mut registers = Registers { plan, call, scalars, arrays, weights, tick };
        call.group.routine.run(&mut registers, &self.services.workers).map_err(
            |(member, fault)| Box::new(plan.site(call.group.members[member].0).report(fault)),
        )?;
        call.spent.iter().for_each(|&array| arrays[array as usize] = Array::default());
        Ok(())
    }
}

impl Arguments for Registers<'_, '_> {
    #[inline(always)]
    fn array(&self, argument: usize) -> &Array<'_> {
        array(self.plan, self.arrays, self.call.args[argument].number())
    }

    #[inline(always)]
    fn scalar(&self, argument: usize) -> Bits {
        self.scalars[self.call.args[argument].number() as usize]
    }

    #[inline(always)]
    fn packed(&self, argument: usize) -> Option<&Packed> {
        match self.weights[self.call.args[argument].number() as usize].get(self.plan)? {
            Prepared::Matrix(packed) => Some(packed),
            Prepared::Filters(_) => None,
        }
    }

    #[inline(always)]
    fn give_array(&mut self, result: usize, array: Array<'static>) {
        self.arrays[self.call.outs[result].number() as usize] = array;
    }

    #[inline(always)]
    fn give_scalar(&mut self, result: usize, bits: Bits) {
        self.scalars[self.call.outs[result].number() as usize] = bits;
    }

    #[inline(always)]
    fn tick(&self, tag: usize) {
        if let Some(tick) = self.tick {
            tick(tag);
        }
    }
}
