//! Chooses how each product treats memory: weights that do not change are laid out once, and a sum
//! whose other term is not needed again is formed in that term's place.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Uses;
use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Dim, Epilogue, Instr, Op, Type, Value};
use crate::runtime::schedule::is_looped_product;

/// Stands for a number of rows that is not known where the weights are laid out.
const MANY_ROWS: i64 = 64;
/// A product of so few rows gains little from packing, and needs this many trips to earn that back.
const FEW_ROWS: i64 = 8;
const FEWEST_TRIPS: i64 = 16;
/// A model with more bytes of constant matrices keeps no second, packed copy of them. They come
/// from memory for each product anyway, and the kernel packs them on the way.
const MAX_PACKED_BYTES: usize = 128 << 20;

pub(super) fn prepare(b: &mut Builder, body: &mut Block) {
    let (unread, homes) = (Uses::count(b, body), vec![Home::default(); b.value_count()]);
    let packs_constants = constant_matrix_bytes(b, body) <= MAX_PACKED_BYTES;
    Prepare { b, unread, homes, packs_constants, open: Vec::new(), loops: Vec::new() }
        .block(body, true);
}

/// The size of the constants that are right operands of matrix products.
fn constant_matrix_bytes(b: &Builder, body: &Block) -> usize {
    let (mut seen, mut total) = (FxHashSet::default(), 0usize);
    body.walk(&mut |instr| {
        let op = if let Op::Product(op, _) = &instr.op { &**op } else { &instr.op };
        if let (Op::MatMul, &[_, weights, ..]) = (op, &instr.args[..])
            && b.constant(weights).is_some()
            && seen.insert(weights)
            && let Some(shape) = b.tensor(weights).exact_shape()
        {
            total = total.saturating_add(shape.iter().product::<usize>() * b.dtype(weights).size());
        }
    });
    total
}

#[derive(Clone, Copy, Default)]
struct Home {
    /// That of the block which defines the value. Zero if no block does.
    depth: u32,
    /// It is likely to be the only name for its memory.
    is_owner: bool,
}

#[derive(Default)]
struct Frame {
    instrs: Vec<Instr>,
    prepared: FxHashMap<(Op, Value, Value), Value>,
}

struct Prepare<'b> {
    b: &'b mut Builder,
    /// The reads that are still to come.
    unread: Uses,
    homes: Vec<Home>,
    packs_constants: bool,
    open: Vec<Frame>,
    /// The depth of the block that holds each enclosing loop, and the most trips that it makes.
    loops: Vec<(u32, i64)>,
}

impl Prepare<'_> {
    fn block(&mut self, block: &mut Block, is_outermost: bool) {
        self.open.push(Frame::default());
        self.define(&block.params, !is_outermost);
        for mut instr in std::mem::take(&mut block.instrs) {
            let is_loop = instr.op == Op::Loop;
            let most_trips = || self.b.known_int(instr.args[0]).unwrap_or(i64::MAX);
            self.loops.extend(is_loop.then(|| (self.open.len() as u32, most_trips())));
            instr.blocks.iter_mut().for_each(|block| recurse(|| self.block(block, false)));
            self.loops.pop_if(|_| is_loop);
            for arg in &instr.args {
                self.unread.0[arg.0 as usize] -= 1;
            }
            let product = match &instr.op {
                Op::MatMul if is_looped_product(self.b, &instr) => None,
                Op::MatMul | Op::Conv { .. } => Some((instr.op.clone(), Epilogue::default())),
                Op::Product(op, epilogue) => Some((Op::clone(op), *epilogue)),
                _ => None,
            };
            if let Some((op, epilogue)) = product {
                self.choose(&mut instr, op, epilogue);
            }
            self.define(&instr.outs, !instr.op.is_view() && !matches!(instr.op, Op::List(_)));
            self.open.last_mut().expect("the block is open").instrs.push(instr);
        }
        block.instrs = self.open.pop().expect("the block is open").instrs;
    }

    fn define(&mut self, values: &[Value], is_owner: bool) {
        let home = Home { depth: self.open.len() as u32, is_owner };
        values.iter().for_each(|value| self.homes[value.0 as usize] = home);
    }

    fn home(&self, value: Value) -> Home {
        self.homes[value.0 as usize]
    }

    fn choose(&mut self, instr: &mut Instr, op: Op, epilogue: Epilogue) {
        let [x, weights] = [instr.args[0], instr.args[1]];
        if let Some(prepared) = self.prepared(instr, &op) {
            instr.args.insert(2, prepared);
            instr.op = Op::Product(Box::new(op), Epilogue { prepared: true, ..epilogue });
        } else if let (Op::MatMul, Epilogue { addend: true, relu: false, .. }, Some(&sum)) =
            (op, epilogue, instr.args.last())
        {
            let home = self.home(sum);
            let dies = self.unread.of(sum) == 0
                && home.depth as usize == self.open.len()
                && sum != x
                && sum != weights;
            if dies
                && home.is_owner
                && !self.b.is_single(sum)
                && self.b.type_of(sum) == self.b.type_of(instr.outs[0])
            {
                let scale = if epilogue.scale {
                    instr.args[2]
                } else {
                    self.b.number(self.b.dtype(sum), 1.0)
                };
                (instr.op, instr.args) = (Op::Accumulate, [sum, x, weights, scale].into());
            }
        }
    }

    /// The right operand of a product, laid out where that is done least often.
    fn prepared(&mut self, instr: &Instr, op: &Op) -> Option<Value> {
        let (b, [x, weights]) = (&*self.b, [instr.args[0], instr.args[1]]);
        // Laying out the filters of a convolution checks them, and must not be what fails.
        let suits = if *op == Op::MatMul {
            b.rank(weights) == 2 && (self.packs_constants || b.constant(weights).is_none())
        } else {
            self.filters_suit(op, weights)
        };
        if !suits || !b.dtype(weights).is_float() || b.is_single(weights) {
            return None;
        }
        let (depth, trips) = match self.home(weights).depth {
            0 => (1, i64::MAX),
            ready => {
                let inner = &self.loops[self.loops.partition_point(|&(depth, _)| depth < ready)..];
                (
                    inner.first()?.0,
                    inner.iter().fold(1i64, |all, &(_, trips)| all.saturating_mul(trips)),
                )
            }
        };
        let rows = if *op == Op::MatMul {
            Dim::product(&b.dims(x)[..b.rank(x) - 1])
        } else {
            Dim::Unknown
        };
        if trips < FEWEST_TRIPS && rows.constant().is_some_and(|rows| rows <= FEW_ROWS) {
            return None;
        }
        // A constant is laid out once for all runs, so no size of one run may decide how.
        let is_at_hand = |&size: &Value| {
            b.constant(weights).is_none() && (1..=depth).contains(&self.home(size).depth)
        };
        let rows = rows
            .as_value()
            .filter(is_at_hand)
            .unwrap_or_else(|| self.b.int(rows.constant().unwrap_or(MANY_ROWS)));
        let Frame { instrs, prepared } = &mut self.open[depth as usize - 1];
        Some(*prepared.entry((op.clone(), weights, rows)).or_insert_with(|| {
            let out = self.b.local(Type::Prepared);
            instrs.push(Instr::new(
                Op::Prepare(Box::new(op.clone())),
                &[weights, rows],
                &[out],
                instr.site,
            ));
            out
        }))
    }

    fn filters_suit(&self, op: &Op, weights: Value) -> bool {
        let (Op::Conv { window, groups }, Some(shape)) = (op, self.b.tensor(weights).exact_shape())
        else {
            return false;
        };
        shape.get(2..) == Some(&window.kernel[..]) && shape[0].is_multiple_of(*groups)
    }
}
