//! Finds the loops of a user's whose trips are independent.

use netc_kernels::BinaryOp;
use rustc_hash::FxHashMap;

use super::hoist::never_meets;
use super::{Obstacle, Remark};
use crate::ir::{Block, Effect, Function, Instr, Op, Origin, Reduction, Value};
use crate::recurse;

/// The most pairs of accesses that are compared for one loop.
const MAX_PAIRS: usize = 4096;

pub(super) fn mark_independent(function: &mut Function, remarks: &mut Vec<Remark>) {
    let mut body = std::mem::take(&mut function.body);
    mark(function, &mut body, remarks);
    function.body = body;
}

fn mark(function: &Function, block: &mut Block, remarks: &mut Vec<Remark>) {
    for instr in &mut block.instrs {
        instr.blocks.iter_mut().for_each(|inner| recurse(|| mark(function, inner, remarks)));
        if let Op::Loop(mut info) = instr.op
            && info.origin == Origin::User
        {
            let obstacle = test(function, instr).err();
            let both =
                |it| [Remark::Vectors(instr.site, Err(it)), Remark::Threads(instr.site, Err(it))];
            remarks.extend(obstacle.into_iter().flat_map(both));
            info.is_independent = obstacle.is_none();
            instr.op = Op::Loop(info);
        }
    }
}

fn test(f: &Function, repeat: &Instr) -> Result<(), Obstacle> {
    if !f.is_counted(repeat) {
        return Err(Obstacle::EndsEarly);
    }
    reductions(f, repeat).ok_or(Obstacle::CarriesValue)?;
    let (body, counter) = (&repeat.blocks[0], repeat.blocks[0].params[0]);
    let is_shared = |&value: &Value| f.depth(value) < f.depth(counter) && !f.is_constant(value);
    let (mut accesses, mut calls) = (FxHashMap::<Value, Vec<&Instr>>::default(), Vec::new());
    body.walk(&mut |instr| match instr.op {
        Op::Load(_) | Op::Store(_) => accesses.entry(instr.args[0]).or_default().push(instr),
        Op::Call(call) => calls.push((call, &instr.args)),
        _ => {}
    });
    let is_store = |instr: &&&Instr| matches!(instr.op, Op::Store(_));
    let is_written = |pointer: &Value| {
        accesses.get(pointer).is_some_and(|all| all.iter().any(|it| is_store(&it)))
    };
    for (call, args) in calls {
        if call.effect == Effect::Ordered {
            return Err(Obstacle::HasOrder);
        } else if args[..call.handles.into()].iter().any(is_shared) {
            return Err(Obstacle::ChangesObject);
        } else if args.iter().any(|arg| is_shared(arg) && is_written(arg)) {
            return Err(Obstacle::CarriesElements);
        }
    }
    if body.has(|instr| matches!(instr.op, Op::Store(access) if access.is_volatile)) {
        return Err(Obstacle::ChangesObject);
    }
    let shared = accesses.iter().filter(|(pointer, _)| is_shared(pointer));
    let mut pairs = shared.flat_map(|(_, all)| {
        all.iter()
            .filter(is_store)
            .flat_map(move |store| all.iter().map(move |other| (store, other)))
    });
    let are_apart =
        |(a, b): (&&Instr, &&Instr)| trips_are_apart(f, counter, a.address(), b.address());
    match pairs.by_ref().take(MAX_PAIRS).all(are_apart) && pairs.next().is_none() {
        true => Ok(()),
        false => Err(Obstacle::CarriesElements),
    }
}

/// Whether one trip's `a` is never another trip's `b`.
fn trips_are_apart(f: &Function, counter: Value, a: &[Value], b: &[Value]) -> bool {
    let is_fixed = |value: Value| f.depth(value) < f.depth(counter);
    // With another stride, another subscript may name the same element.
    let steady = a[1..].chunks(2).take_while(|axis| is_fixed(axis[1])).count();
    Function::shared_axes(a, b).take(steady).any(|(a, b)| {
        if is_fixed(a) || is_fixed(b) {
            return never_meets(f, &[counter, a, counter], &[counter, b, counter]);
        }
        // Each trip has a band of the axis to itself, as wide as the counter's factor.
        let forms = [f.form(a), f.form(b)];
        let [own, other] =
            forms.each_ref().map(|form| form.filtered(|it| is_fixed(it) || it == counter).terms);
        let [[low, high], [least, most]] = forms
            .each_ref()
            .map(|form| f.bounds(&form.filtered(|it| !is_fixed(it) && it != counter)));
        let factor = forms[0].factor(counter).unsigned_abs();
        own == other
            && factor < 1 << 31
            && high.max(most).saturating_sub(low.min(least)) < factor.into()
    })
}

/// How each value that a loop carries is reduced, if that is all that happens to it.
pub(super) fn reductions(f: &Function, repeat: &Instr) -> Option<Vec<Reduction>> {
    let body = &repeat.blocks[0];
    let totals = body.params[1..].iter().copied().zip(0..).collect();
    let mut chains = Chains { f, totals, ops: vec![None; repeat.outs.len()] };
    if !repeat.outs.is_empty() {
        chains.block(body)?;
    }
    let reduction = |(at, &result): (usize, &Value)| {
        let op = chains.ops[at].filter(|_| chains.total(result) == Some(at))?;
        Some(Reduction { op, dtype: f.dtype(result) })
    };
    body.results[1..].iter().enumerate().map(reduction).collect()
}

struct Chains<'f> {
    f: &'f Function,
    /// The values that are running totals, and of which carried value.
    totals: FxHashMap<Value, usize>,
    ops: Vec<Option<Op>>,
}

impl Chains<'_> {
    fn total(&self, value: Value) -> Option<usize> {
        self.totals.get(&value).copied()
    }

    fn block(&mut self, block: &Block) -> Option<()> {
        recurse(|| block.instrs.iter().try_for_each(|instr| self.instr(instr)))
    }

    /// `out` is one of two values, which must both be totals or both not be.
    fn join(&mut self, out: Value, a: Value, b: Value) -> Option<()> {
        self.totals.extend(self.total(a).map(|total| (out, total)));
        (self.total(a) == self.total(b)).then_some(())
    }

    fn instr(&mut self, instr: &Instr) -> Option<()> {
        use BinaryOp::*;
        let args = &instr.args[..];
        let mut totals =
            args.iter().enumerate().filter_map(|(at, &arg)| Some((at, self.total(arg)?)));
        let (first, second) = (totals.next(), totals.next());
        let op = match (instr.op, first.map(|it| it.0)) {
            (Op::If { .. }, None) => {
                let [a, b] = [&instr.blocks[0], &instr.blocks[1]];
                self.block(a).and(self.block(b))?;
                let results = a.results.iter().zip(&b.results);
                return instr
                    .outs
                    .iter()
                    .zip(results)
                    .try_for_each(|(&out, (&a, &b))| self.join(out, a, b));
            }
            (Op::Loop(_), None | Some(3..)) => {
                let body = &instr.blocks[0];
                body.params[1..]
                    .iter()
                    .zip(&args[3..])
                    .try_for_each(|(&param, &a)| self.join(param, a, a))?;
                self.block(body).filter(|()| self.total(body.results[0]).is_none())?;
                let ends = args[3..].iter().zip(&body.results[1..]);
                return instr
                    .outs
                    .iter()
                    .zip(ends)
                    .try_for_each(|(&out, (&a, &b))| self.join(out, a, b));
            }
            (_, None) => return Some(()),
            (Op::Select, Some(1..)) => return self.join(instr.outs[0], args[1], args[2]),
            (Op::Binary(Sub), Some(0)) | (Op::Fma, Some(2)) => Op::Binary(Add),
            (Op::Binary(Add | Max | Min | And | Or | Xor), _)
            | (Op::Lesser | Op::Greater, Some(1)) => instr.op,
            // In another order, a product of floats may overflow.
            (Op::Binary(Mul), _) if !self.f.dtype(args[0]).is_float() => instr.op,
            _ => return None,
        };
        let total = first.filter(|_| second.is_none())?.1;
        self.totals.insert(instr.outs[0], total);
        (*self.ops[total].get_or_insert(op) == op).then_some(())
    }
}
