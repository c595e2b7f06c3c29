//! Lowering for code that runs without netc. It knows no address, has one thread, and has loops or
//! [`Routine`](crate::runtime::callee::Routine)s where a plan has kernels. So it shows all the memory that it takes.

mod kernel;
mod routine;

use super::Lowerer;
use super::memory::Source;
use super::view::{Sizes, View};
use crate::ir::{Builder, Constant, Value};
use crate::kernels::{Array, Outcome, Strides};
use crate::loops::{self, Effect, Type, Value as Scalar};
use crate::runtime::callee::{Action, Callee};
use crate::runtime::schedule::Schedule;

pub(in crate::runtime) struct Standalone {
    pub entry: loops::Function,
    pub callees: Vec<Callee>,
    pub params: Vec<Param>,
    /// For each result, which is dense, the callee that allocates it and nothing more, if that runs just once.
    pub homes: Vec<Option<u32>>,
}

pub(in crate::runtime) enum Param {
    /// The bits or the address of one of the graph's.
    Given(Value),
    /// Its size on an axis.
    Size(Value, usize),
    /// The address of these elements, which are contiguous.
    Table(Array<'static>),
}

/// The last of the body's parameters are `symbols`. From `first_global` on, no result shares memory with a parameter.
pub(in crate::runtime) fn lower_standalone(
    g: &Builder,
    schedule: &Schedule,
    symbols: usize,
    first_global: usize,
) -> Outcome<Standalone> {
    let (body, mut b, mut params) = (&schedule.body, loops::Builder::default(), Vec::new());
    let one = b.int(1);
    let mut l = Lowerer { kernel: Lowerer::without_kernels, ..Lowerer::new(g, schedule, b, one) };
    let (inputs, symbols) = body.params.split_at(body.params.len() - symbols);
    for &param in symbols.iter().chain(inputs) {
        let axes = l.parameter(param).unwrap_or(0);
        params.push(Param::Given(param));
        params.extend(
            (0..g.rank(param)).filter(|at| axes >> at & 1 == 1).map(|at| Param::Size(param, at)),
        );
        if symbols.contains(&param) {
            l.named_sizes.insert(g.dim_of(param), l.scalars[&param]);
        }
    }
    let mut reads = body.results.clone();
    body.walk(&mut |instr| {
        reads.extend(instr.blocks.iter().flat_map(|it| &it.results).chain(&instr.args))
    });
    for value in reads {
        if let Some(Constant::Array(array)) =
            g.constant(value).filter(|_| !l.tables.contains_key(&value))
        {
            let (table, strides) = compact(array)?;
            l.tables.insert(value, (l.b.param(Type::INT), strides));
            params.push(Param::Table(table));
        }
    }
    l.block(body, &[]);
    let home = |(at, &result)| l.make_dense(result, at >= first_global);
    let homes = body.results.iter().enumerate().map(home).collect();
    let (passed, words) = l.operands(&body.results, |_| true);
    l.call(Action::Output(passed), Effect::Ordered, 0, &words, &[]);
    Ok(Standalone { entry: l.b.finish(&[]), callees: l.callees, params, homes })
}

/// An array in which what `array` repeats is held once, and the strides that make it `array` again.
fn compact(array: &Array<'static>) -> Outcome<(Array<'static>, Strides)> {
    let mut table = array.clone();
    let repeats = |&axis: &usize| array.strides()[axis] == 0 && array.shape()[axis] > 1;
    (0..array.rank()).filter(repeats).for_each(|axis| table.narrow(axis, 0, 1, 1));
    let row = |axis: usize| table.shape()[axis + 1..].iter().product::<usize>() as isize;
    let strides =
        (0..array.rank()).map(|axis| if repeats(&axis) { 0 } else { row(axis) }).collect();
    Ok((table.into_contiguous()?, strides))
}

impl Lowerer<'_> {
    /// Gives the callee that has allocated just the result, if there is one.
    fn make_dense(&mut self, result: Value, must_own: bool) -> Option<u32> {
        if self.g.is_single(result) || self.g.is_list(result) {
            return None;
        }
        let (mut view, sizes) = (self.view(result), self.sizes(result));
        let is_shared = must_own && !self.memory(view.memory).is_exclusive;
        if is_shared || view.dense_offset(&mut self.b, &sizes).is_none() {
            let old =
                std::mem::replace(&mut view, self.allocate(self.g.dtype(result), &sizes, must_own));
            self.fill_parts(&view, &sizes, &|this, part, index| {
                let old = part.map_or(old.clone(), |part| old.clone().part(&mut this.b, part));
                this.load(&old, index)
            });
            self.define(result, view.clone());
        }
        let offset =
            view.dense_offset(&mut self.b, &sizes).filter(|&it| self.b.known(it) == Some(0));
        let is_on_heap = matches!(self.memory(view.memory).source, Source::Heap(_));
        let (callee, args) =
            self.b.call_that_gave(view.pointer).filter(|_| offset.is_some() && is_on_heap)?;
        let is_new = matches!(self.callees[callee as usize].action, Action::Allocate(dtype, _) if dtype == view.dtype);
        (is_new && args == &sizes[..]).then_some(callee)
    }

    /// As [`Self::fill`], where `element` is also told which part of a complex one it is to give.
    fn fill_parts(
        &mut self,
        target: &View,
        sizes: &Sizes,
        element: &impl Fn(&mut Self, Option<usize>, &[Scalar]) -> Scalar,
    ) {
        let parts: &[_] = if target.dtype.is_complex() { &[Some(0), Some(1)] } else { &[None] };
        for &part in parts {
            let target = part.map_or(target.clone(), |part| target.clone().part(&mut self.b, part));
            self.fill(&target, sizes, &|this, index| element(this, part, index));
        }
    }
}
