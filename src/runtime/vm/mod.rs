//! The interpreter: a plan's registers, and one run from its inputs to its results.

mod call;
mod dispatch;
mod dynamic;
mod list;
mod profile;
mod routine;
mod step;
mod tape;

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use call::Weights;
use profile::Tally;
pub(super) use tape::Tape;

use super::plan::{Bank, Plan, Register, Tensor, Typed};
use super::{Output, Settings};
use crate::diagnostic::Diagnostic;
use crate::kernels::{Array, Bits, Operand, Outcome, Prototype, Random, Stop, Workers};

/// The result of a step.
pub(super) type Ran<T> = Result<T, Box<Diagnostic>>;

/// What all of a session's plans share.
pub(super) struct Services {
    pub settings: Settings,
    pub workers: Workers,
    pub random: Random,
    pub printer: Box<dyn FnMut(&str) + Send>,
    pub stop: Arc<Stop>,
}

/// One plan's registers between runs, when all but the scalars are empty and keep their capacity.
#[derive(Default)]
pub(super) struct Frame {
    scalars: Vec<Bits>,
    tapes: Vec<Tape>,
    lists: Vec<VecDeque<Array<'static>>>,
    weights: Vec<Weights>,
    operands: Vec<Operand<'static, 'static>>,
    outputs: Vec<Array<'static>>,
    dynamic: Vec<dynamic::Specialized>,
    #[cfg(feature = "jit")]
    heat: Vec<super::jit::Heat>,
    /// For each step, once a run has been profiled.
    pub tallies: Vec<Tally>,
}

/// A run in progress, whose inputs are borrowed for `'a`.
pub(super) struct Run<'r, 'a> {
    pub plan: &'r Plan,
    pub services: &'r mut Services,
    pub scalars: &'r mut [Bits],
    pub arrays: Vec<Array<'a>>,
    pub tapes: &'r mut [Tape],
    lists: Vec<VecDeque<Array<'a>>>,
    weights: &'r mut [Weights],
    /// Room for a kernel's operands and results.
    operands: &'r mut Vec<Operand<'static, 'static>>,
    outputs: Vec<Array<'a>>,
    dynamic: &'r mut Vec<dynamic::Specialized>,
    #[cfg(feature = "jit")]
    pub heat: &'r mut [super::jit::Heat],
    /// The copies that updates have had to make.
    copies: u64,
}

impl Frame {
    pub fn new(plan: &Plan) -> Self {
        fn empty<T: Default>(plan: &Plan, bank: Bank) -> Vec<T> {
            std::iter::repeat_with(T::default).take(plan.banks[bank as usize]).collect()
        }
        Self {
            scalars: plan.scalars.iter().map(|register| register.constant.unwrap_or(0)).collect(),
            tapes: empty(plan, Bank::Tape),
            lists: empty(plan, Bank::List),
            weights: empty(plan, Bank::Prepared),
            #[cfg(feature = "jit")]
            heat: plan
                .loops
                .iter()
                .map(|looped| super::jit::Heat::new(plan.policy, looped))
                .collect(),
            ..Self::default()
        }
    }

    /// Appends the plan's results, and gives back the memory of `inputs`. After an error the frame is of no more use.
    #[inline]
    pub fn run<'a>(
        &mut self,
        plan: &Plan,
        services: &mut Services,
        inputs: Vec<Array<'a>>,
        sizes: &[i64],
        results: &mut Vec<Output>,
    ) -> Ran<Vec<Array<'static>>> {
        let mut run = Run {
            plan,
            services,
            scalars: &mut self.scalars,
            arrays: inputs,
            tapes: &mut self.tapes,
            lists: take(&mut self.lists),
            weights: &mut self.weights,
            operands: &mut self.operands,
            outputs: take(&mut self.outputs),
            dynamic: &mut self.dynamic,
            #[cfg(feature = "jit")]
            heat: &mut self.heat,
            copies: 0,
        };
        for &(param, to) in &plan.scalar_params {
            run.scalars[to as usize] = match run.arrays.get(param) {
                Some(array) => array.first().map_err(|fault| plan.error(0, fault))?,
                None => sizes[param - run.arrays.len()] as Bits,
            };
        }
        while run.arrays.len() < plan.banks[Bank::Array as usize] {
            run.arrays.push(Array::default());
        }
        run.heed_stop(0)?;
        if run.services.settings.profile {
            run.profile(&mut self.tallies)
        } else {
            run.interpret()
        }?;
        for (result, single) in plan.results.iter().zip(&plan.singles) {
            run.output(result, single, results)
                .map_err(|fault| plan.error(plan.steps.len(), fault))?;
        }
        self.outputs = Array::recycle(run.outputs);
        if !run.lists.is_empty() {
            self.lists =
                run.lists.into_iter().map(|list| Array::recycle(list.into()).into()).collect();
        }
        let registers = Array::recycle(run.arrays);
        if let Some(limit) = services.settings.max_memory {
            self.shed_lists(limit);
        }
        Ok(registers)
    }

    /// A run is charged only for the room that it adds to lists, so that must not pile up.
    fn shed_lists(&mut self, limit: usize) {
        let tapes = self.tapes.iter().map(|tape| size_of_val(&tape.slots[..]));
        let lists = self.lists.iter().map(|list| list.capacity() * size_of::<Array>());
        if tapes.chain(lists).sum::<usize>() > limit {
            self.tapes.fill_with(Tape::default);
            self.lists.fill_with(VecDeque::new);
        }
    }
}

impl<'a> Run<'_, 'a> {
    #[inline(always)]
    pub fn array(&self, tensor: Tensor) -> &Array<'a> {
        array(self.plan, &self.arrays, tensor)
    }

    #[inline(always)]
    pub fn heed_stop(&self, at: usize) -> Ran<()> {
        self.services.stop.heed().map_err(|fault| self.plan.error(at, fault))
    }

    /// Empties a register into a result.
    #[inline(always)]
    fn output(
        &mut self,
        &Typed { register, dtype, .. }: &Typed,
        single: &Prototype,
        results: &mut Vec<Output>,
    ) -> Outcome<()> {
        let detach = |array: Array| array.into_contiguous()?.into_owned();
        results.push(match register {
            Register::Scalar(from) => Output::Tensor(single.single(self.scalars[from as usize])?),
            Register::Held(Bank::Array, from) => {
                Output::Tensor(detach(take(&mut self.arrays[from as usize]))?)
            }
            Register::Held(Bank::List, from) => Output::List(
                self.lists[from as usize].drain(..).map(detach).collect::<Outcome<_>>()?,
            ),
            Register::Held(Bank::Tape, from) => {
                let tape = &mut self.tapes[from as usize];
                let mut items = Vec::new();
                list::reserve(&mut items, tape.len(), Array::overhead(0))?;
                for &bits in tape.items() {
                    items.push(Array::scalar(dtype, bits, 0)?);
                }
                tape.clear();
                Output::List(items)
            }
            Register::Held(Bank::Prepared, _) => unreachable!("prepared weights are not a result"),
        });
        Ok(())
    }
}

#[inline(always)]
fn array<'s, 'a>(plan: &'s Plan, arrays: &'s [Array<'a>], tensor: Tensor) -> &'s Array<'a> {
    match arrays.get(tensor as usize) {
        Some(array) => array,
        None => plan.constant(tensor),
    }
}
