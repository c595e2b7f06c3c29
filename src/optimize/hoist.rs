//! Moves an instruction out of the loops in which its operands do not change.

use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Instr, ListOp, Op, Value};

/// Tells whether anything has moved.
pub(super) fn hoist(b: &Builder, body: &mut Block) -> bool {
    let mut pass = Hoist {
        b,
        depths: vec![0; b.value_count()],
        open: Vec::new(),
        loops: Vec::new(),
        has_moved: false,
    };
    pass.block(body, Floors { costly: 0, fallible: 0 });
    pass.has_moved
}

struct Hoist<'b> {
    b: &'b Builder,
    /// By value, the depth of the block that defines it.
    depths: Vec<u32>,
    /// What each enclosing block has so far.
    open: Vec<Vec<Instr>>,
    /// The depths of the blocks that hold the enclosing loops.
    loops: Vec<usize>,
    has_moved: bool,
}

/// The least depths to which instructions may move from some point.
#[derive(Clone, Copy)]
struct Floors {
    /// Work on whole tensors stays in its branch, which may be rare or may be guarding its size.
    costly: usize,
    /// From this depth the point is surely reached, and nothing can be observed on the way.
    fallible: usize,
}

impl Hoist<'_> {
    fn block(&mut self, block: &mut Block, mut floors: Floors) {
        let depth = self.open.len();
        self.define(&block.params, depth);
        self.open.push(Vec::with_capacity(block.instrs.len()));
        for mut instr in std::mem::take(&mut block.instrs) {
            self.nested(&mut instr, depth, floors);
            let target = self.target(&instr, floors).unwrap_or(depth);
            if instr.can_fail || instr.op.has_effect() || !instr.blocks.is_empty() {
                floors.fallible = floors.fallible.max(target);
            }
            self.has_moved |= target < depth;
            self.define(&instr.outs, target);
            self.open[target].push(instr);
        }
        block.instrs = self.open.pop().expect("the block is open");
    }

    fn nested(&mut self, instr: &mut Instr, depth: usize, floors: Floors) {
        if instr.op != Op::Loop {
            let floors = Floors { costly: depth + 1, fallible: depth + 1 };
            return instr.blocks.iter_mut().for_each(|arm| recurse(|| self.block(arm, floors)));
        }
        let surely_runs =
            instr.args[..2].iter().all(|&arg| self.b.known_int(arg).is_some_and(|n| n > 0));
        let fallible = if surely_runs { floors.fallible } else { depth + 1 };
        self.loops.push(depth);
        recurse(|| self.block(&mut instr.blocks[0], Floors { fallible, ..floors }));
        self.loops.pop();
    }

    /// The depth of the outermost loop that `instr` may leave.
    fn target(&self, instr: &Instr, floors: Floors) -> Option<usize> {
        let ready =
            instr.args.iter().map(|arg| self.depths[arg.0 as usize] as usize).max().unwrap_or(0);
        // A new list that is shared between trips would be copied by each one's first push.
        let stays = instr.op.has_effect()
            || !instr.blocks.is_empty()
            || matches!(instr.op, Op::List(ListOp::New { .. }));
        if stays || ready > *self.loops.last()? {
            return None;
        }
        let is_cheap = instr.op.is_view()
            || instr.args.iter().chain(&instr.outs).all(|&value| self.b.is_single(value));
        // An instruction that is not marked as fallible may still owe that to the ones before it.
        let floor = match self.b.proof(&instr.op, &instr.args) {
            Some(true) if !instr.can_fail && is_cheap => 0,
            Some(true) if !instr.can_fail => floors.costly,
            _ => floors.fallible,
        };
        self.loops.get(self.loops.partition_point(|&depth| depth < ready.max(floor))).copied()
    }

    fn define(&mut self, values: &[Value], depth: usize) {
        values.iter().for_each(|value| self.depths[value.0 as usize] = depth as u32);
    }
}
