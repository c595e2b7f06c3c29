//! Building branches and loops again, without the values that need not pass through them.

use super::range::count_to;
use super::rebuild::Rebuild;
use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Built, Dim, Instr, Op, Rewrite, Scope, TensorType, Type, Value};
use crate::kernels::{DType, UnaryOp};

impl Rebuild {
    pub fn branch(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        condition: Value,
    ) -> Built<Vec<Value>> {
        if let Some(taken) = b.known_int(condition) {
            return recurse(|| self.inline(b, &instr.blocks[usize::from(taken == 0)], &[]));
        }
        let (mut then, if_true) = self.arm(b, &instr.blocks[0], condition, true)?;
        let (mut otherwise, if_false) = self.arm(b, &instr.blocks[1], condition, false)?;
        b.site = instr.site;
        let is_idle = then.block.instrs.is_empty() && otherwise.block.instrs.is_empty();
        let mut outs = Vec::new();
        for (&x, &y) in if_true.iter().zip(&if_false) {
            let out = without_branch(b, condition, x, y, is_idle)?;
            if out.is_none() {
                then.block.results.push(x);
                otherwise.block.results.push(y);
            }
            outs.push(out);
        }
        let mut joined = b.finish_branch(condition, [then, otherwise]).into_iter();
        Ok(outs.into_iter().filter_map(|out| out.or_else(|| joined.next())).collect())
    }

    fn arm(
        &mut self,
        b: &mut Builder,
        block: &Block,
        condition: Value,
        taken: bool,
    ) -> Built<(Scope, Vec<Value>)> {
        self.locally(|this| {
            this.learn(b, condition, taken);
            b.scoped(|b| this.inline(b, block, &[]))
        })
    }

    pub fn repetition(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        args: &[Value],
    ) -> Built<Vec<Value>> {
        let (most, starts, first) = (args[0], args[1], &args[2..]);
        let body = &instr.blocks[0];
        if b.known_int(most).is_some_and(|most| most <= 0) || b.known_int(starts) == Some(0) {
            return Ok([&[b.int(0)], first].concat());
        }
        if let Some(outs) = self.unrolled(b, instr, args)? {
            return Ok(outs);
        }
        let params = &body.params[1..];
        let carried: Vec<_> =
            (0..first.len()).filter(|&at| !self.unchanged.contains(params[at])).collect();
        let (scope, types) = loop {
            let type_of = |&at: &usize| {
                let varies = |axis| self.varying.contains(&(params[at], axis));
                b.type_of(first[at])
                    .map_dims(|axis, dim| if varies(axis) { Dim::Unknown } else { dim.clone() })
            };
            let types: Vec<_> = carried.iter().map(type_of).collect();
            let (mut scope, results) = b.scoped(|b| {
                let mut inputs = [&[b.trip_param()], first].concat();
                count_to(b, inputs[0], most);
                for (&at, of) in carried.iter().zip(&types) {
                    let param = b.param(of.clone());
                    inputs[at + 1] =
                        if is_exit_flag(b, body, at, first[at]) { first[at] } else { param };
                }
                self.depth += 1;
                let results = self.locally(|this| this.inline(b, body, &inputs));
                self.depth -= 1;
                results
            })?;
            let mut has_settled = true;
            for (&at, of) in carried.iter().zip(&types) {
                for (axis, dim) in
                    of.element().iter().flat_map(|tensor| tensor.dims.iter().enumerate())
                {
                    if *dim != Dim::Unknown && *dim != b.dims(results[at + 1])[axis] {
                        has_settled = false;
                        self.varying.insert((params[at], axis));
                    }
                }
            }
            if has_settled {
                scope.block.results.push(results[0]);
                scope.block.results.extend(carried.iter().map(|&at| results[at + 1]));
                break (scope, types);
            }
        };
        b.site = instr.site;
        let is_counted =
            [starts, scope.block.results[0]].iter().all(|&go| b.known_int(go) == Some(1));
        let operands: Vec<_> =
            [most, starts].into_iter().chain(carried.iter().map(|&at| first[at])).collect();
        let runs = [most, starts].iter().all(|&arg| b.known_int(arg).is_some_and(|n| n > 0));
        let results = scope.block.results.clone();
        let mut last = b.finish_loop(&operands, scope, types);
        for (out, &result) in last.iter_mut().zip(&results).skip(1) {
            if runs && b.constant(result).is_some() && b.type_of(result) == b.type_of(*out) {
                *out = result;
            }
        }
        let is_exact = is_counted && b.rank(most) == 0 && b.dim_of(most).is_natural();
        let mut outs = [&[if is_exact { most } else { last[0] }], first].concat();
        carried.iter().zip(&last[1..]).for_each(|(&at, &value)| outs[at + 1] = value);
        Ok(outs)
    }
}

/// Whether the loop ends as soon as a carried value differs from its `first`, as with `break`.
fn is_exit_flag(b: &Builder, body: &Block, at: usize, first: Value) -> bool {
    let (goes_on, next) = (body.results[0], body.results[at + 1]);
    match b.known_int(first) {
        Some(1) => goes_on == next,
        Some(0) => b
            .expr(goes_on)
            .is_some_and(|not| not.op == Op::Unary(UnaryOp::Not) && not.args[0] == next),
        _ => false,
    }
}

/// `x if condition else y`, if that needs no branch. `is_idle` says that both arms are empty.
fn without_branch(
    b: &mut Builder,
    condition: Value,
    x: Value,
    y: Value,
    is_idle: bool,
) -> Built<Option<Value>> {
    if x == y {
        return Ok(Some(x));
    }
    let flag = Type::Tensor(TensorType::scalar(DType::Bool));
    if *b.type_of(condition) != flag || !b.is_single(x) || !b.is_single(y) {
        return Ok(None);
    }
    let truth = |value, taken| if value == condition { Some(taken) } else { b.known_int(value) };
    match (*b.type_of(x) == flag, truth(x, 1), truth(y, 0)) {
        (true, Some(if_true), Some(if_false)) if if_true == if_false => {
            Ok(Some(b.bool(if_true == 1)))
        }
        (true, Some(1), Some(0)) => Ok(Some(condition)),
        (true, Some(0), Some(1)) => b.unary(UnaryOp::Not, condition).map(Some),
        _ if is_idle => b.emit(Op::Select, &[condition, x, y]).map(Some),
        _ => Ok(None),
    }
}
