//! Makes finished code say where it is, for a profiler that samples.

use crate::ir::{Block, Instr, Op, Values};
use crate::recurse;

pub(super) fn mark_sites(block: &mut Block) {
    let mut last = None;
    for mut instr in std::mem::take(&mut block.instrs) {
        if last.replace(instr.site) != Some(instr.site) {
            let (args, outs, blocks) = (Values::new(), Values::new(), Vec::new());
            block.instrs.push(Instr { op: Op::Mark, args, outs, blocks, site: instr.site });
        }
        last = last.filter(|_| instr.blocks.is_empty() && !matches!(instr.op, Op::Parallel { .. }));
        instr.blocks.iter_mut().for_each(|inner| recurse(|| mark_sites(inner)));
        block.instrs.push(instr);
    }
}
