//! Moves an instruction out of the loops in which its operands do not change.
//!
//! Large work leaves a loop that may make no trips only for a branch around it, its *guard*, so
//! that it takes neither time nor memory unless the plain path does it too.

use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Instr, ListOp, Op, TensorType, Type, Value};
use crate::kernels::{BinaryOp, DType};

/// Work on tensors of no more elements costs too little to be worth a guard.
const MOST_UNGUARDED: usize = 1024;

/// Tells whether anything has moved.
pub(super) fn hoist(b: &mut Builder, body: &mut Block) -> bool {
    let mut pass = Hoist {
        depths: vec![0; b.value_count()],
        b,
        open: Vec::new(),
        loops: Vec::new(),
        has_moved: false,
    };
    pass.block(body, Floors { small: 0, large: 0, fallible: 0 });
    pass.has_moved
}

struct Hoist<'b> {
    b: &'b mut Builder,
    /// By value, the depth of the block that defines it.
    depths: Vec<u32>,
    /// What each enclosing block has so far.
    open: Vec<Vec<Instr>>,
    /// The depths of the blocks that hold the enclosing loops, and of their guards.
    loops: Vec<usize>,
    has_moved: bool,
}

/// The least depths to which instructions may move from some point.
#[derive(Clone, Copy)]
struct Floors {
    /// Work on whole tensors stays in its branch, which may be rare or may be guarding its size.
    small: usize,
    /// Nor does it pass a guard, if the tensors may be large.
    large: usize,
    /// From this depth the point is surely reached, and nothing can be observed on the way.
    fallible: usize,
}

impl Hoist<'_> {
    fn block(&mut self, block: &mut Block, mut floors: Floors) {
        let depth = self.open.len();
        self.define(&block.params, depth);
        self.open.push(Vec::with_capacity(block.instrs.len()));
        for mut instr in std::mem::take(&mut block.instrs) {
            let guarded = self.nested(&mut instr, depth, floors);
            let target = self.target(&instr, floors).unwrap_or(depth);
            if instr.can_fail || instr.op.has_effect() || !instr.blocks.is_empty() {
                floors.fallible = floors.fallible.max(target);
            }
            self.has_moved |= target < depth;
            self.define(&instr.outs, target);
            if !guarded.is_empty() {
                instr = self.guard(guarded, instr);
            }
            self.open[target].push(instr);
        }
        block.instrs = self.open.pop().expect("the block is open");
    }

    /// Gives the instructions for the guard of `instr`.
    fn nested(&mut self, instr: &mut Instr, depth: usize, floors: Floors) -> Vec<Instr> {
        let inside = depth + 1;
        if instr.op != Op::Loop {
            let floors = Floors { small: inside, large: inside, fallible: inside };
            instr.blocks.iter_mut().for_each(|arm| recurse(|| self.block(arm, floors)));
            return Vec::new();
        }
        let surely_runs = instr.args[..2].iter().all(|&arg| self.is_positive(arg));
        let body = &mut instr.blocks[0];
        self.loops.push(depth);
        let guarded = if surely_runs {
            recurse(|| self.block(body, floors));
            Vec::new()
        } else {
            self.loops.push(inside);
            self.open.push(Vec::new());
            recurse(|| self.block(body, Floors { large: inside, fallible: inside + 1, ..floors }));
            self.loops.pop();
            self.open.pop().expect("the guard is open")
        };
        self.loops.pop();
        guarded
    }

    fn is_positive(&self, value: Value) -> bool {
        self.b.known_int(value).is_some_and(|n| n > 0)
    }

    /// The branch that runs `instrs` and then the loop, if that makes a trip.
    fn guard(&mut self, mut instrs: Vec<Instr>, mut repeat: Instr) -> Instr {
        let (most, starts, site) = (repeat.args[0], repeat.args[1], repeat.site);
        let (zero, mut condition) = (self.b.int(0), starts);
        let test = |this: &mut Self, op, args: [Value; 2]| {
            let dims = this.b.dims(args[0]).iter().cloned();
            let dims = dims.chain(this.b.dims(args[1]).iter().skip(this.b.rank(args[0])).cloned());
            let out = this.b.local(Type::Tensor(TensorType::new(DType::Bool, dims)));
            let block = this.open.last_mut().expect("a block is open");
            block.push(Instr::new(Op::Binary(op), &args, &[out], site));
            out
        };
        if !self.is_positive(most) {
            condition = test(self, BinaryOp::Gt, [most, zero]);
            if !self.is_positive(starts) {
                condition = test(self, BinaryOp::And, [condition, starts]);
            }
        }
        let mut branch = Instr::new(Op::If, &[condition], &repeat.outs, site);
        for out in &mut repeat.outs {
            *out = self.b.local(self.b.type_of(*out).clone());
        }
        let (last, first) = (repeat.outs.to_vec(), [&[zero], &repeat.args[2..]].concat());
        instrs.push(repeat);
        branch.blocks = vec![
            Block { params: Vec::new(), instrs, results: last },
            Block { params: Vec::new(), instrs: Vec::new(), results: first },
        ];
        branch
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
        let is_small = || {
            instr.args.iter().chain(&instr.outs).all(|&value| match self.b.type_of(value) {
                Type::Tensor(of) => of.exact_len().is_some_and(|count| count <= MOST_UNGUARDED),
                _ => false,
            })
        };
        // An instruction that is not marked as fallible may still owe that to the ones before it.
        let floor = match self.b.proof(&instr.op, &instr.args) {
            Some(true) if !instr.can_fail && is_cheap => 0,
            Some(true) if !instr.can_fail && is_small() => floors.small,
            Some(true) if !instr.can_fail => floors.large,
            _ => floors.fallible,
        };
        self.loops.get(self.loops.partition_point(|&depth| depth < ready.max(floor))).copied()
    }

    fn define(&mut self, values: &[Value], depth: usize) {
        values.iter().for_each(|value| self.depths[value.0 as usize] = depth as u32);
    }
}
