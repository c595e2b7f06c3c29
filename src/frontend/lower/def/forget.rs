//! Keeps the variables of a path that has returned from being joined with those of the others.
//!
//! Where such a path meets one that has not returned, it forgets the variables that either has
//! written since they parted. So a variable may have another type at each `return`.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::code::{Arg, Blob, Code, Op};
use crate::diagnostic::{Origin, recurse};

const RETURNED: &str = "returned";

impl Op {
    /// Marks the block that it is in, until [`Code::forget_on_return`] removes it.
    pub fn returned(origin: Origin) -> Self {
        Self::new(RETURNED, &[], &[], origin)
    }
}

impl Code {
    /// A function's operators start at `start`, and its jumps have landed.
    pub fn forget_on_return(&mut self, start: usize, variables: &FxHashSet<Blob>) {
        let mut ops = self.ops.split_off(start);
        block(&mut ops, variables, &mut BTreeSet::new());
        self.ops.extend(ops);
    }
}

/// Adds to `written`, and gives the place of a `return` if each path through `ops` has one.
fn block(
    ops: &mut Vec<Op>,
    variables: &FxHashSet<Blob>,
    written: &mut BTreeSet<Blob>,
) -> Option<Origin> {
    let mut returns = None;
    ops.retain_mut(|op| {
        written.extend(op.outputs.iter().filter(|blob| variables.contains(blob)));
        if op.kind == RETURNED {
            returns = Some(op.origin);
        } else if op.height > 0 {
            returns = recurse(|| nested(op, variables, written)).or(returns);
        }
        op.kind != RETURNED
    });
    returns
}

fn nested(op: &mut Op, variables: &FxHashSet<Blob>, outer: &mut BTreeSet<Blob>) -> Option<Origin> {
    let mut written = op.outputs.iter().copied().filter(|it| variables.contains(it)).collect();
    let nets = op.args.iter_mut().filter_map(|(_, arg)| match arg {
        Arg::Net(ops) => Some((block(ops, variables, &mut written), ops)),
        _ => None,
    });
    let nets: Vec<_> = nets.collect();
    let returns = match nets[..] {
        [(Some(_), _), (second, _)] if op.kind == "If" => second,
        _ => None,
    };
    for (origin, ops) in nets.into_iter().filter(|_| returns.is_none() && !written.is_empty()) {
        let forget = |origin| Op::new("Forget", &[], &Vec::from_iter(written.clone()), origin);
        ops.extend(origin.map(forget));
    }
    if written.len() > outer.len() {
        std::mem::swap(outer, &mut written);
    }
    outer.extend(written);
    returns
}
