//! Undoes what a person would not have written, in a graph that is to become source.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnostic::recurse;
use crate::ir::optimize::remove_dead;
use crate::ir::{Block, Builder, Dim, Instr, Item, ListOp, Op, Subscript, Substitution, Value};
use crate::kernels::BinaryOp;

/// Drops what is left only because it could fail. A product may now have a vector as an operand.
/// Gives the counters of the loops that now count down.
pub(crate) fn polish(b: &mut Builder, body: &mut Block, symbols: &[Value]) -> FxHashSet<Value> {
    let symbols = symbols.iter().map(|&symbol| (b.dim_of(symbol), symbol)).collect();
    let mut polisher =
        Polisher { b, symbols, same: Substitution::default(), backward: FxHashSet::default() };
    polisher.block(body);
    let backward = polisher.backward;
    remove_dead(b, body);
    // A list's name passes forward and back, along all that carries the list.
    let mut links = Vec::new();
    body.walk(&mut |instr| link_lists(b, instr, &mut links));
    for &(one, other) in links.iter().rev().chain(&links) {
        b.pass_labels(&[one, other], &[other, one], "");
    }
    backward
}

struct Polisher<'b> {
    b: &'b Builder,
    symbols: FxHashMap<Dim, Value>,
    same: Substitution,
    backward: FxHashSet<Value>,
}

impl Polisher<'_> {
    fn block(&mut self, block: &mut Block) {
        for instr in &mut block.instrs {
            instr.can_fail = false;
            instr.args = self.same.all(&instr.args).into();
            instr.blocks.iter_mut().for_each(|inner| recurse(|| self.block(inner)));
            if instr.op == Op::Loop {
                self.count_down(instr);
            } else if let Some(older) = self.older(instr) {
                self.same.bind(&instr.outs, &[older]);
            } else if let Some(operands) = self.vector_product(instr) {
                (instr.op, instr.args) = (Op::MatMul, self.same.all(&operands).into());
            }
        }
        block.results = self.same.all(&block.results);
    }

    /// A simpler value that equals the result of `instr`.
    fn older(&self, instr: &Instr) -> Option<Value> {
        let (b, out) = (self.b, *instr.outs.first()?);
        match &instr.op {
            Op::Binary(_) if b.rank(out) == 0 && b.dtype(out).is_int() => {
                self.symbols.get(&b.dim_of(out)).copied()
            }
            Op::Index(_) if self.only_drops_axes(instr) => {
                let source =
                    self.reshaped(instr.args[0]).filter(|&source| b.dims(source) == b.dims(out));
                source.map(|source| self.same.get(source))
            }
            _ => None,
        }
    }

    fn reshaped(&self, value: Value) -> Option<Value> {
        let only_reshapes = |op: &Op| match op {
            Op::Index(items) => {
                items.iter().all(|item| item.is_whole() || *item == Subscript::NewAxis)
            }
            _ => *op == Op::Reshape,
        };
        self.b.expr(value).filter(|expr| only_reshapes(&expr.op)).map(|expr| expr.args[0])
    }

    fn only_drops_axes(&self, instr: &Instr) -> bool {
        let Op::Index(items) = &instr.op else { return false };
        let mut pairs =
            Item::unite(items, &instr.args[1..]).into_iter().zip(self.b.dims(instr.args[0]));
        items.len() <= self.b.rank(instr.args[0]) && pairs.all(|(item, size)| {
            item.is_whole()
                || matches!(item, Item::At(at) if size.is_one() && self.b.known_int(at) == Some(0))
        })
    }

    /// The operands, if `instr` takes the vector or the number out of a product of vectors made matrices.
    fn vector_product(&self, instr: &Instr) -> Option<[Value; 2]> {
        let (b, Op::Index(items)) = (self.b, &instr.op) else { return None };
        let product = b.expr(instr.args[0]).filter(|expr| {
            expr.op == Op::MatMul && b.rank(instr.args[0]) == 2 && self.only_drops_axes(instr)
        })?;
        let operand = |side: usize| match items.get(side) {
            Some(item) if item.is_at() => {
                self.reshaped(product.args[side]).filter(|&vector| b.rank(vector) == 1)
            }
            _ => Some(product.args[side]),
        };
        Some([operand(0)?, operand(1)?])
    }

    /// Makes `last - counter` the counter, if the loop has no other use for the old one.
    fn count_down(&mut self, instr: &mut Instr) {
        let (b, body) = (self.b, &mut instr.blocks[0]);
        let (counter, mut uses) = (body.params[0], 0);
        body.walk(&mut |instr| {
            uses += instr
                .args
                .iter()
                .chain(instr.blocks.iter().flat_map(|block| &block.results))
                .filter(|&&it| it == counter)
                .count()
        });
        let counts_down = |step: &Instr| {
            step.op == Op::Binary(BinaryOp::Sub)
                && step.args[1] == counter
                && b.dim_of(step.args[0]).plus(&Dim::ONE).is_same(&b.dim_of(instr.args[0]))
        };
        let is_plain = [instr.args[1], body.results[0]]
            .iter()
            .all(|&condition| b.known_int(condition) == Some(1));
        if let Some(at) = body
            .instrs
            .iter()
            .position(counts_down)
            .filter(|_| is_plain && uses == 1 && !body.results.contains(&counter))
        {
            body.params[0] = body.instrs.remove(at).outs[0];
            self.backward.insert(body.params[0]);
        }
    }
}

/// Labels a tape after its items, and notes which values are the same list.
fn link_lists(b: &mut Builder, instr: &Instr, links: &mut Vec<(Value, Value)>) {
    let mut link = |b: &Builder, ones: &[Value], others: &[Value]| {
        links.extend(
            ones.iter().copied().zip(others.iter().copied()).filter(|(one, _)| b.is_list(*one)),
        );
    };
    match (&instr.op, &instr.blocks[..]) {
        (Op::List(ListOp::Push), _) => {
            let label = b.label(instr.args[1]).map_or("tape".into(), |item| format!("{item}_tape"));
            b.set_label(instr.outs[0], label.into());
            link(b, &instr.args, &instr.outs);
        }
        (Op::List(ListOp::Pop | ListOp::Insert | ListOp::Remove), _) => {
            link(b, &instr.args, &instr.outs)
        }
        (Op::Loop, [body]) => [&instr.args[1..], &body.params, &body.results]
            .iter()
            .for_each(|values| link(b, values, &instr.outs)),
        (_, arms) => arms.iter().for_each(|arm| link(b, &arm.results, &instr.outs)),
    }
}
