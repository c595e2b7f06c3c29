//! Finds the [`Op::Exact`] checks that must run.
//!
//! One need not if only the low bits of its result are ever read, or if that merely counts.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Builder, Built, Instr, Interval, Op, Value};
use crate::kernels::{BinaryOp, DType, UnaryOp};

/// A number of bits that stands for all of them, however many there are.
const ALL: u32 = 65;
/// A count that starts within this, and moves by steps within the next, takes decades to overflow.
const START: Interval = Interval::around_zero(1 << 62);
const STEP: Interval = Interval::around_zero(4);

#[derive(Default)]
pub(super) struct Overflows(FxHashSet<Value>);

impl Overflows {
    pub fn find(b: &Builder, body: &Block) -> Self {
        let mut checks = Vec::new();
        body.walk(&mut |instr| checks.extend(matches!(instr.op, Op::Exact(_)).then_some(instr)));
        if checks.is_empty() {
            return Self::default();
        }
        let (bits, counts) = (demanded_bits(b, body), counts(b, body));
        let mut named = FxHashMap::default();
        body.walk(&mut |instr| {
            named.extend((instr.op == Op::Identity).then(|| (instr.outs[0], instr.args[0])))
        });
        checks.retain(|check| {
            let result = check.args[2];
            let wrapped = named.get(&result).and_then(|&wrapped| b.expr(wrapped));
            let is_its_own = wrapped.is_some_and(|expr| expr.args[..] == check.args[..2]);
            bits.get(&result) == Some(&ALL) && !(is_its_own && counts.contains(&result))
        });
        Self(checks.iter().map(|check| check.outs[0]).collect())
    }

    /// What takes the place of `check`, whose operands are now `args`.
    pub fn lower(
        &self,
        b: &mut Builder,
        check: &Instr,
        op: BinaryOp,
        args: &[Value],
    ) -> Built<Value> {
        let fits = if self.0.contains(&check.outs[0]) {
            b.fits(op, args[0], args[1])?
        } else {
            b.bool(true)
        };
        // Under `vmap` there is one for each example.
        let shape = b.shape(args[2])?;
        b.broadcast(fits, &shape)
    }
}

/// Each value that `instr` passes on as it is, and the value that it becomes.
fn copies(instr: &Instr) -> Vec<(Value, Value)> {
    let pairs =
        |from: &[Value], to: &[Value]| Vec::from_iter(from.iter().copied().zip(to.iter().copied()));
    let (args, outs) = (&instr.args[..], &instr.outs[..]);
    match instr.op {
        Op::If => instr.blocks.iter().flat_map(|arm| pairs(&arm.results, outs)).collect(),
        Op::Loop => {
            let Block { params, results, .. } = &instr.blocks[0];
            let each = [&args[2..], &results[1..]]
                .map(|from| [pairs(from, &params[1..]), pairs(from, &outs[1..])]);
            each.concat().concat()
        }
        Op::Select => vec![(args[1], outs[0]), (args[2], outs[0])],
        Op::Identity | Op::Broadcast => vec![(args[0], outs[0])],
        _ => Vec::new(),
    }
}

/// How the bits that are read of a result tell those of an operand: so many more, up to a limit.
#[derive(Clone, Copy)]
struct Demand {
    operand: Value,
    shift: u32,
    most: u32,
}

/// For each value, how many of its low bits are read.
fn demanded_bits(b: &Builder, body: &Block) -> FxHashMap<Value, u32> {
    let mut operands: FxHashMap<Value, Vec<Demand>> = FxHashMap::default();
    let mut whole = body.results.clone();
    body.walk(&mut |instr| {
        use BinaryOp::*;
        let args = &instr.args[..];
        let same = |operand| Demand { operand, shift: 0, most: ALL };
        let is_int64 = instr.op.is_elementwise() && b.dtype(args[0]) == DType::Int64;
        let known = || b.known_int(args[1]).and_then(|n| u64::try_from(n).ok());
        let exponent = || known().filter(|n| n.is_power_of_two()).map(u64::ilog2);
        let masked = |operand, mask| match b.interval(mask) {
            Interval { low: 0.., high } => {
                Demand { most: 128 - high.leading_zeros(), ..same(operand) }
            }
            _ => same(operand),
        };
        for (from, to) in copies(instr) {
            operands.entry(to).or_default().push(same(from));
        }
        let (demands, read_whole) = match instr.op {
            Op::Exact(_) | Op::Identity => (vec![], &[][..]),
            Op::If | Op::Select => (vec![], &args[..1]),
            Op::Loop => (vec![], &args[..2]),
            Op::Broadcast => (vec![], &args[1..]),
            Op::Custom => {
                whole.extend(instr.blocks.iter().flat_map(|block| &block.results));
                (vec![], args)
            }
            _ if !is_int64 => (vec![], args),
            Op::Unary(UnaryOp::Neg | UnaryOp::Not) | Op::Binary(Add | Sub | Mul | Or | Xor) => {
                (args.iter().copied().map(same).collect(), &[][..])
            }
            Op::Cast(DType::UInt64) => (vec![Demand { most: 64, ..same(args[0]) }], &[][..]),
            Op::Binary(Shl | Pow) => (vec![same(args[0])], &args[1..]),
            Op::Binary(And) => (vec![masked(args[0], args[1]), masked(args[1], args[0])], &[][..]),
            Op::Binary(Mod) if let Some(most) = exponent() => {
                (vec![Demand { most, ..same(args[0]) }], &[][..])
            }
            Op::Binary(FloorDiv) if let Some(shift) = exponent() => {
                (vec![Demand { shift, ..same(args[0]) }], &[][..])
            }
            Op::Binary(Shr) if let Some(shift @ ..64) = known() => {
                (vec![Demand { shift: shift as u32, ..same(args[0]) }], &[][..])
            }
            _ => (vec![], args),
        };
        whole.extend(read_whole);
        if !demands.is_empty() {
            operands.entry(instr.outs[0]).or_default().extend(demands);
        }
    });
    let (mut bits, mut pending) =
        (FxHashMap::default(), Vec::from_iter(whole.iter().map(|&it| (it, ALL))));
    while let Some((value, wanted)) = pending.pop() {
        let known = bits.entry(value).or_insert(0);
        if wanted > *known {
            *known = wanted;
            let demands = operands.get(&value).into_iter().flatten();
            pending.extend(demands.map(|it| (it.operand, it.most.min(wanted + it.shift))));
        }
    }
    bits
}

/// The values that come from modest ones by small steps alone.
fn counts(b: &Builder, body: &Block) -> FxHashSet<Value> {
    let is_int64 = |value| {
        b.type_of(value).element().is_some_and(|of| of.dtype == DType::Int64) && !b.is_list(value)
    };
    let mut flows = Vec::new();
    body.walk(&mut |instr| {
        flows.extend(copies(instr).into_iter().filter(|&(_, to)| is_int64(to)));
        let &[x, y] = &instr.args[..] else { return };
        match instr.op {
            Op::Binary(op) if op.is_comparison() || !is_int64(x) => {}
            Op::Binary(BinaryOp::Max | BinaryOp::Min) => {
                flows.extend([x, y].map(|from| (from, instr.outs[0])))
            }
            Op::Binary(BinaryOp::Add | BinaryOp::Sub) => {
                let stepped = [(x, y), (y, x)]
                    .into_iter()
                    .find(|&(_, step)| b.interval(step).is_within(STEP));
                flows.extend(stepped.map(|(from, _)| (from, instr.outs[0])));
            }
            _ => {}
        }
    });
    let mut counts: FxHashSet<Value> = flows.iter().map(|&(_, to)| to).collect();
    let mut users: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    flows.into_iter().for_each(|(from, to)| users.entry(from).or_default().push(to));
    let is_large = |value: &Value| !counts.contains(value) && !b.interval(*value).is_within(START);
    let mut pending: Vec<_> = users.keys().copied().filter(is_large).collect();
    while let Some(value) = pending.pop() {
        pending.extend(users.get(&value).into_iter().flatten().filter(|&user| counts.remove(user)));
    }
    counts
}
