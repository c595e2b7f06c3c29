//! Removes forward jumps, which is what `break`, `continue` and `return` are at first.
//!
//! What follows an `If` with a branch that always leaves moves into the other branch. Otherwise a
//! flag says that no jump has been taken, and guards what follows.

use super::code::{Arg, Blob, Code, Label, Op, height, leaves};
use crate::diagnostic::{Origin, recurse};

/// How many times what follows a jump is nested, before guards stand in a row instead.
const MAX_NESTINGS: usize = 12;
/// Code with more levels than this is not nested further.
const MAX_NESTED_HEIGHT: u16 = 32;

impl Code {
    /// Makes the jumps to `label`, in the operators from `start` on, land after the last one.
    /// With `are_returns`, the side of a guard that a jump takes is marked as one that has returned.
    pub fn land(&mut self, start: usize, label: Label, are_returns: bool) {
        let Some(first) = self.ops[start..].iter().position(|op| op.jump == Some(label)) else {
            return;
        };
        let ops = self.ops.split_off(start + first);
        let origin = ops[0].origin;
        let mut landing =
            Landing { label, are_returns, running: self.temporary(), is_guarded: false };
        let ops = landing.block(ops, false, 0);
        if landing.is_guarded {
            self.ops.push(Op::flag(landing.running, true, origin));
        }
        self.ops.extend(ops);
    }
}

struct Landing {
    label: Label,
    are_returns: bool,
    running: Blob,
    is_guarded: bool,
}

impl Landing {
    /// `signal` says that a guard after this block needs to know of a jump.
    fn block(&mut self, mut ops: Vec<Op>, signal: bool, nestings: usize) -> Vec<Op> {
        let Some(at) = ops.iter().position(|op| op.jump == Some(self.label)) else { return ops };
        let mut rest = ops.split_off(at + 1);
        let op = ops.remove(at);
        let origin = op.origin;
        if op.leaves || rest.is_empty() {
            self.jumping(op, Vec::new(), signal, nestings, &mut ops);
        } else if nestings >= MAX_NESTINGS || height(&rest) > MAX_NESTED_HEIGHT {
            self.jumping(op, Vec::new(), true, nestings, &mut ops);
            self.guards_in_a_row(rest, signal, nestings, &mut ops);
        } else if op.args.iter().any(|(_, arg)| matches!(arg, Arg::Net(ops) if leaves(ops))) {
            self.jumping(op, rest, signal, nestings + 1, &mut ops);
        } else {
            self.jumping(op, Vec::new(), true, nestings, &mut ops);
            rest = recurse(|| self.block(rest, signal, nestings + 1));
            ops.push(self.guard(rest, origin));
        }
        ops
    }

    /// Rewrites a jump, or an `If` with one inside. `rest` joins the branch that does not leave.
    fn jumping(&mut self, op: Op, rest: Vec<Op>, signal: bool, nestings: usize, out: &mut Vec<Op>) {
        let mut branches = op.args.into_iter().map(|(_, arg)| arg);
        let (Some(Arg::Net(mut then)), Some(Arg::Net(mut otherwise))) =
            (branches.next(), branches.next())
        else {
            out.extend(signal.then(|| Op::flag(self.running, false, op.origin)));
            return;
        };
        if leaves(&then) { &mut otherwise } else { &mut then }.extend(rest);
        let [then, otherwise] =
            [then, otherwise].map(|ops| recurse(|| self.block(ops, signal, nestings)));
        out.push(Op::branch(op.inputs[0], then, otherwise, op.origin));
    }

    /// Guards each segment of `ops` that ends in a possible jump.
    fn guards_in_a_row(&mut self, ops: Vec<Op>, signal: bool, nestings: usize, out: &mut Vec<Op>) {
        let mut segment = Vec::new();
        let mut ops = ops.into_iter().peekable();
        while let Some(op) = ops.next() {
            let (origin, is_last) = (op.origin, ops.peek().is_none());
            let jumps = op.jump == Some(self.label);
            if jumps {
                self.jumping(op, Vec::new(), signal || !is_last, nestings, &mut segment);
            } else {
                segment.push(op);
            }
            if jumps || is_last {
                out.push(self.guard(std::mem::take(&mut segment), origin));
            }
        }
    }

    fn guard(&mut self, ops: Vec<Op>, origin: Origin) -> Op {
        self.is_guarded = true;
        let otherwise = self.are_returns.then(|| Op::returned(origin));
        Op::branch(self.running, ops, Vec::from_iter(otherwise), origin)
    }
}
