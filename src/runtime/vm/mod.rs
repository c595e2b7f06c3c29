//! The interpreter: a plan's registers, and one run from its inputs to its results.

mod call;
mod dispatch;
mod dynamic;
mod list;
mod step;
mod tape;

use std::mem::take;
use std::sync::Arc;

use call::Weights;
pub(super) use tape::Tape;

use super::plan::{Bank, CONSTANT, Plan, Register, Tensor, Typed};
use super::{Input, Output, Settings, Stop};
use crate::diagnostic::Diagnostic;
use crate::kernels::{Array, Bits, Operand, Outcome, Random, Workers};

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
    arrays: Vec<Array<'static>>,
    tapes: Vec<Tape>,
    lists: Vec<Vec<Array<'static>>>,
    weights: Vec<Weights>,
    operands: Vec<Operand<'static, 'static>>,
    outputs: Vec<Array<'static>>,
    dynamic: Vec<dynamic::Specialized>,
    #[cfg(feature = "jit")]
    heat: Vec<super::jit::Heat>,
    /// For each step, once a run has been profiled.
    pub tallies: Vec<Tally>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub nanos: u64,
    pub calls: u64,
    pub copies: u64,
}

/// A run in progress, whose inputs are borrowed for `'a`.
pub(super) struct Run<'r, 'a> {
    pub plan: &'r Plan,
    pub services: &'r mut Services,
    pub scalars: &'r mut [Bits],
    pub arrays: Vec<Array<'a>>,
    pub tapes: &'r mut [Tape],
    lists: Vec<Vec<Array<'a>>>,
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

/// Empties a vector, and keeps its memory for items that differ only in lifetime.
#[inline(always)]
fn recycle<T, U>(mut items: Vec<T>) -> Vec<U> {
    items.clear();
    items.into_iter().map(|_| unreachable!()).collect()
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

    /// Appends the plan's results. After an error the frame is of no more use.
    #[inline]
    pub fn run<'a>(
        &mut self,
        plan: &Plan,
        services: &mut Services,
        inputs: impl Iterator<Item = Input<'a>>,
        results: &mut Vec<Output>,
    ) -> Ran<()> {
        let mut run = Run {
            plan,
            services,
            scalars: &mut self.scalars,
            arrays: take(&mut self.arrays),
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
        // The parameters have the first array registers, in order.
        for (param, input) in plan.params.iter().zip(inputs) {
            match (*param, input) {
                (None, _) => {}
                (Some(Register::Held(..)), Input::Tensor(array)) => run.arrays.push(array),
                (Some(Register::Scalar(to)), Input::Size(size)) => {
                    run.scalars[to as usize] = size as Bits
                }
                (Some(Register::Scalar(to)), Input::Tensor(array)) => {
                    run.scalars[to as usize] =
                        array.first().map_err(|fault| plan.error(0, fault))?;
                }
                (Some(Register::Held(..)), Input::Size(_)) => unreachable!("a size is a scalar"),
            }
        }
        run.arrays.resize_with(plan.banks[Bank::Array as usize], Array::default);
        run.heed_stop(0)?;
        if run.services.settings.profile {
            run.profile(&mut self.tallies)
        } else {
            run.interpret()
        }?;
        for result in &plan.results {
            results.push(run.output(result).map_err(|fault| plan.error(plan.steps.len(), fault))?);
        }
        (self.arrays, self.outputs) = (recycle(run.arrays), recycle(run.outputs));
        self.lists = run.lists.into_iter().map(recycle).collect();
        Ok(())
    }
}

impl<'a> Run<'_, 'a> {
    #[inline(always)]
    pub fn array(&self, tensor: Tensor) -> &Array<'a> {
        array(self.plan, &self.arrays, tensor)
    }

    #[inline(always)]
    pub fn heed_stop(&self, at: usize) -> Ran<()> {
        let Services { stop, settings, .. } = &*self.services;
        if stop.is_requested() {
            Err(self.plan.error(at, stop.take_reason(settings.timeout)))
        } else {
            Ok(())
        }
    }

    /// Empties a register into a result.
    fn output(&mut self, &Typed { register, dtype, rank }: &Typed) -> Outcome<Output> {
        let detach = |array: Array| array.into_contiguous()?.into_owned();
        Ok(match register {
            Register::Scalar(from) => {
                Output::Tensor(Array::scalar(dtype, self.scalars[from as usize], rank)?)
            }
            Register::Held(Bank::Array, from) => {
                Output::Tensor(detach(take(&mut self.arrays[from as usize]))?)
            }
            Register::Held(Bank::List, from) => Output::List(
                self.lists[from as usize].drain(..).map(detach).collect::<Outcome<_>>()?,
            ),
            Register::Held(Bank::Tape, from) => {
                let tape = &mut self.tapes[from as usize];
                let items = tape
                    .items()
                    .iter()
                    .map(|&bits| Array::scalar(dtype, bits, 0))
                    .collect::<Outcome<_>>()?;
                tape.len = 0;
                Output::List(items)
            }
            Register::Held(Bank::Prepared, _) => unreachable!("prepared weights are not a result"),
        })
    }
}

#[inline(always)]
fn array<'s, 'a>(plan: &'s Plan, arrays: &'s [Array<'a>], tensor: Tensor) -> &'s Array<'a> {
    match arrays.get(tensor as usize) {
        Some(array) => array,
        None => &plan.constants[(tensor ^ CONSTANT) as usize],
    }
}
