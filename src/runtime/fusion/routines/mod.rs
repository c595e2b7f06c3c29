//! Gathers neighbouring instructions on small tensors of fixed shapes into routines.
//!
//! A run stays open while it can. What does not need it is put before it, and writes of its values
//! are put after it, so long as whatever may fail keeps its order.

mod members;

use rustc_hash::FxHashSet;

use super::{Uses, each_block};
use crate::ir::{Block, Builder, Instr, ListOp, Op, Value};
use crate::kernels::RoutineBuilder;
use members::Role;

/// Native code is faster at more steps on single values in a row than this.
const MOST_SCALAR_STEPS: usize = 8;
/// The values of a routine stay in the cache.
const MOST_ELEMENTS: usize = 8 * members::MOST_ELEMENTS;

pub(super) fn gather(b: &Builder, body: &mut Block) {
    let uses = Uses::count(b, body);
    each_block(body, &mut |block| {
        let mut pass = Gathering { b, uses: &uses, done: Vec::new(), run: Run::default() };
        let instrs = std::mem::take(&mut block.instrs).into_iter();
        instrs.take_while(|_| !b.stop().is_requested()).for_each(|instr| pass.visit(instr));
        pass.close();
        block.instrs = pass.done;
    });
}

#[derive(Default)]
struct Run {
    members: Vec<(Role, Instr)>,
    followers: Vec<Instr>,
    /// What the members give, and what the followers do.
    own: FxHashSet<Value>,
    late: FxHashSet<Value>,
    operands: usize,
    elements: usize,
    may_fail: bool,
    follower_may_fail: bool,
}

struct Gathering<'a> {
    b: &'a Builder,
    uses: &'a Uses,
    done: Vec<Instr>,
    run: Run,
}

impl Gathering<'_> {
    fn visit(&mut self, instr: Instr) {
        let (run, can_fail) = (&mut self.run, instr.can_fail || instr.op.has_effect());
        let is_write =
            matches!(instr.op, Op::Update { .. } | Op::List(ListOp::Push | ListOp::AddAt));
        if is_write && !run.members.is_empty() {
            run.follower_may_fail |= instr.can_fail;
            run.late.extend(&instr.outs);
            return run.followers.push(instr);
        }
        if instr.args.iter().any(|arg| run.late.contains(arg)) || can_fail && run.follower_may_fail
        {
            self.close();
        }
        let run = &self.run;
        let is_free =
            !(instr.args.iter().any(|arg| run.own.contains(arg)) || can_fail && run.may_fail);
        let is_light = instr.op.is_view()
            || matches!(
                instr.op,
                Op::Size(_)
                    | Op::Check(_)
                    | Op::List(ListOp::Pop | ListOp::Get | ListOp::Peek | ListOp::Len)
            );
        match members::role(self.b, &instr, &run.own) {
            Some(Role::Scalar) if is_free => self.done.push(instr),
            Some(role) if self.has_room(role, &instr) => self.admit(role, instr),
            None if is_free && is_light => self.done.push(instr),
            _ if run.members.is_empty() => self.done.push(instr),
            _ => {
                // It may yet start a run of its own.
                self.close();
                self.visit(instr);
            }
        }
    }

    fn has_room(&self, role: Role, instr: &Instr) -> bool {
        let run = &self.run;
        let scalars =
            run.members.iter().rev().take_while(|(role, _)| *role == Role::Scalar).count();
        let operands = run.operands + members::operands(self.b, instr);
        RoutineBuilder::has_room(operands)
            && run.elements <= MOST_ELEMENTS
            && (role != Role::Scalar || scalars < MOST_SCALAR_STEPS)
    }

    fn admit(&mut self, role: Role, instr: Instr) {
        let run = &mut self.run;
        run.own.extend(&instr.outs);
        run.operands += members::operands(self.b, &instr);
        run.elements +=
            instr.outs.iter().filter_map(|&out| self.b.tensor(out).exact_len()).sum::<usize>();
        run.may_fail |= instr.can_fail;
        run.members.push((role, instr));
    }

    /// What comes after the last kernel gains nothing from the routine.
    fn close(&mut self) {
        if self.run.members.is_empty() {
            return;
        }
        let Run { members, followers, .. } = std::mem::take(&mut self.run);
        let kept =
            members.iter().rposition(|(role, _)| *role == Role::Kernel).map_or(0, |at| at + 1);
        let mut members: Vec<_> = members.into_iter().map(|(_, instr)| instr).collect();
        if kept > 1 {
            self.done.push(members::routine(self.b, self.uses, &members[..kept]));
            members.drain(..kept);
        }
        self.done.extend(members.into_iter().chain(followers));
    }
}
