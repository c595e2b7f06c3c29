//! Register bytecode with jumps, made from typed SSA. Nothing here runs it.
//!
//! A value of one element has a scalar register to itself. Other registers are owned by one block at
//! a time and are handed on at a value's last use, so that a write finds its array unshared.

mod control;
mod instruction;
mod quick;
mod reads;
mod registers;
mod step;
pub(super) mod weights;

use std::sync::Arc;

pub(super) use quick::Quick;
use registers::Planner;
pub(super) use step::{
    Argument, Bank, CONSTANT, Call, ListStep, Loop, Message, Prepare, Product, Register,
    RoutineCall, Scalar, Step, Tensor, Typed,
};

use crate::diagnostic::Diagnostic;
use crate::ir::{Builder, Site, SiteId, Tuned};
use crate::kernels::Fault;
use crate::kernels::{Array, Bits, DType, Outcome, Packed, PreparedConv, Prototype};

#[derive(Default)]
pub(crate) struct Plan {
    pub(super) steps: Vec<Step>,
    /// A shorter way to do each step, or most cases of it.
    pub(super) quick: Vec<Quick>,
    pub(super) loops: Vec<Loop>,
    /// Parameter `i` comes in array register `i`. These are the ones that go on to a scalar register.
    pub(super) scalar_params: Vec<(usize, Scalar)>,
    pub(super) results: Vec<Typed>,
    /// For each result, the layout that it has if it is a single element.
    pub(super) singles: Vec<Prototype>,
    pub(super) scalars: Vec<ScalarRegister>,
    /// The number of registers in each bank.
    pub(super) banks: [usize; 4],
    pub(super) constants: Vec<Array<'static>>,
    pub(super) prepared: Vec<Arc<weights::Layout>>,
    #[cfg(feature = "jit")]
    pub(super) policy: crate::kernels::Policy,
    /// For each loop.
    #[cfg(feature = "jit")]
    pub(super) compiled: Vec<super::jit::Compiled>,
    /// Where each step came from.
    pub(super) origins: Vec<SiteId>,
    pub(super) sites: Vec<Site>,
}

#[derive(Clone, Copy)]
pub(super) struct ScalarRegister {
    pub dtype: DType,
    pub constant: Option<Bits>,
}

pub(super) enum Prepared {
    Matrix(Packed),
    Filters(Box<PreparedConv>),
}

impl Plan {
    /// `native` lets hot loops be compiled. Fails only on a request to stop.
    #[cfg_attr(not(feature = "jit"), allow(unused_variables))]
    pub fn new(b: &Builder, body: &Tuned, native: bool) -> Outcome<Self> {
        let mut plan = Planner::new(b, b.stop()).body(body)?;
        plan.quick = (0..plan.steps.len()).map(|at| Quick::of(&plan, at)).collect();
        plan.sites = b.sites.clone();
        plan.singles =
            plan.results.iter().map(|it| Prototype::new(it.dtype, &vec![1; it.rank])).collect();
        #[cfg(feature = "jit")]
        {
            plan.policy =
                if native { crate::kernels::Policy::chosen() } else { Default::default() };
            plan.compiled.resize_with(plan.loops.len(), Default::default);
        }
        Ok(plan)
    }

    pub(super) fn dtype(&self, scalar: Scalar) -> DType {
        self.scalars[scalar as usize].dtype
    }

    #[inline(always)]
    pub(super) fn constant(&self, tensor: Tensor) -> &Array<'static> {
        &self.constants[(tensor ^ CONSTANT) as usize]
    }

    pub(super) fn site(&self, id: SiteId) -> &Site {
        &self.sites[id.0 as usize]
    }

    /// An error at a step, or just past the last one.
    #[cold]
    pub(super) fn error(&self, at: usize, fault: Fault) -> Box<Diagnostic> {
        Box::new(self.site_of_step(at).report(fault))
    }

    pub(super) fn site_of_step(&self, at: usize) -> &Site {
        self.site(self.origins.get(at).or(self.origins.last()).copied().unwrap_or_default())
    }
}
