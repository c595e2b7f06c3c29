//! Writes out loops that make a few trips.

use crate::ir::{Instr, Op, Origin, Pass, Rewriter, Values};

const MAX_TRIPS: i64 = 8;
/// The most instructions that a loop may become.
const MAX_SIZE: usize = 640;

pub(super) struct Unroll;

impl Pass for Unroll {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        let Op::Loop(info) = instr.op else { return r.copy(self, instr) };
        let (args, body) = (r.all(&instr.args), &instr.blocks[0]);
        let trips = r.b.form(args[1]).minus(&r.b.form(args[0])).and_then(|it| it.as_constant());
        let is_worth_it = |&trips: &i64| match (trips, info.origin) {
            (..=1, _) => true,
            (..=MAX_TRIPS, Origin::User) => {
                unrolled_size(r, instr).is_some_and(|size| size * trips as usize <= MAX_SIZE)
            }
            _ => false,
        };
        let Some(trips) = trips.filter(|_| r.old.is_counted(instr)).filter(is_worth_it) else {
            return r.copy(self, instr);
        };
        (0..trips).fold(args[3..].into(), |carried: Values, trip| {
            let counter = r.b.with(netc_kernels::BinaryOp::Add, args[0], trip);
            r.inline(self, body, &[&[counter], &carried[..]].concat())[1..].into()
        })
    }
}

/// The instructions of a trip once the loops inside are written out too, if they all can be. A call
/// costs so much that nothing would be gained.
fn unrolled_size(r: &Rewriter, repeat: &Instr) -> Option<usize> {
    let (mut pending, mut size) = (vec![(&repeat.blocks[0], 1)], 0);
    while let Some((block, copies)) = pending.pop().filter(|_| size <= MAX_SIZE) {
        for instr in &block.instrs {
            let trips = match instr.op {
                Op::Loop(info) if info.origin == Origin::User => {
                    r.old.trips(instr).filter(|&trips| trips <= MAX_TRIPS as u64)? as usize
                }
                Op::Loop(_) | Op::Call(_) => return None,
                _ => 1,
            };
            size += copies;
            pending.extend(instr.blocks.iter().map(|inner| (inner, copies * trips)));
        }
    }
    Some(size)
}
