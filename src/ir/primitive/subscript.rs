//! NumPy's subscripts, to read and to assign.

use smallvec::SmallVec;

use super::selection::{assignable, selection};
use crate::ir::rule::{
    Batch, Batching, Blob, Cost, Derivative, Effect, Form, Gradient, Inference, NetWriter,
    OnnxRule, Primitive, Pullback, Resources, Zeros, onnx_rule, spelled,
};
use crate::ir::shorthand::inverse_order;
use crate::ir::{Builder, Built, Dim, Graph, Instr, Item, Items, Op, Subscript, TensorType, Value};
use crate::kernels::{self, Array, BinaryOp, DType, Operand, Outcome};
use crate::net::proto::Argument;
use crate::onnx;

/// `x, operands of the items...`
pub(super) struct Index<'p>(pub &'p Items);

impl Primitive for Index<'_> {
    fn spelling(&self) -> String {
        spelled("index", self.0.iter().map(spelling))
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let dims = selection(cx, args[0], &Item::unite(self.0, &args[1..]))?;
        Ok(cx.like(args[0], dims))
    }

    fn is_integer(&self, at: usize) -> bool {
        at >= 1 && is_position(self.0, at - 1)
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], _: Resources) -> Outcome<Array<'a>> {
        let (x, rest) = args.split_first_mut().expect("an operand");
        kernels::index(x.take(), &resolved(self.0, rest)?)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        if self.0.iter().any(Subscript::is_take) { cx.made() } else { 0.0 }
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::by(0..1, |cx, b| {
            let (x, operands) = (cx.arg(0), &cx.instr.args[1..]);
            if let Some(inverse) = inverse(b, x, &Item::unite(self.0, operands)) {
                let dx = b.index(cx.dy.value, &inverse)?;
                return cx.adjoints.add(b, x, cx.dy.with(dx));
            }
            let dy = masked(b, cx.dy, operands);
            let items = Item::unite(self.0, &cx.recall_all(b, operands)?);
            cx.adjoints.add_part(b, x, items, dy)
        })
        .with_form(Form::Linear)
    }

    fn batching(&self, args: &[Value]) -> Batching<'_> {
        let items = Item::unite(self.0, &args[1..]);
        let bounds = slice_bounds(&items);
        let whole = Batching::by(move |cx, b, instr| {
            let (x, rank) = (instr.args[0], b.rank(instr.outs[0]));
            let (items, order) = batched_items(cx, b, cx.is_batched(x), &items, rank)?;
            let selected = b.index(cx.get(x), &items)?;
            b.transpose(selected, order)
        });
        whole.sharing(&bounds)
    }

    fn to_net(&self, w: &mut dyn NetWriter, b: &Builder, instr: &Instr) -> Blob {
        let (mut x, items) = (w.tensor(instr.args[0]), Item::unite(self.0, &instr.args[1..]));
        // An error must count the axes as the author's subscript does.
        let borrowed = if instr.can_fail { b.site(instr.site).borrowed_positions } else { 0 };
        let (row, own) = items.split_at(borrowed);
        if !row.is_empty() {
            x = write_index(w, x, row);
        }
        write_index(w, x, own)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::subscript::index(cx.args[0], &Subscript::unite(self.0, &cx.args[1..])))
    }
}

/// `x, value, operands of the items...`: `x` with the value stored there, or added.
pub(super) struct Update<'p> {
    pub items: &'p Items,
    pub add: bool,
}

impl Primitive for Update<'_> {
    fn spelling(&self) -> String {
        spelled(if self.add { "add_at" } else { "update" }, self.items.iter().map(spelling))
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        assignable(cx, args[1], args[0], &Item::unite(self.items, &args[2..]))?;
        Ok(cx.b.tensor(args[0]).clone())
    }

    fn is_integer(&self, at: usize) -> bool {
        at >= 2 && is_position(self.items, at - 2)
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        let mut x = args[0].take();
        kernels::update(
            &mut x,
            &resolved(self.items, &args[2..])?,
            args[1].array(),
            self.add,
            cx.workers,
        )?;
        Ok(x)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        // Index tensors that broadcast may name each element many times.
        let written = cx.b.selection(cx.args[0], &Item::unite(self.items, &cx.args[2..]));
        cx.made()
            + written.map_or(0.0, |dims| TensorType { dtype: cx.result.dtype, dims }.most_bytes())
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::by(0..2, |cx, b| {
            let (x, stored, operands, dy) = (cx.arg(0), cx.arg(1), &cx.instr.args[2..], cx.dy);
            let selection = b.selection(x, &Item::unite(self.items, operands))?;
            let items = Item::unite(self.items, &cx.recall_all(b, operands)?);
            let (zero, taken) = (b.number(b.dtype(x), 0.0), TakenAxes::of(b, &items));
            if cx.adjoints.is_active(stored) {
                let mut part = dy.with(b.index(dy.value, &items)?);
                if !self.add && taken.count > 0 {
                    let last = last_writes(cx, b, x, &items)?;
                    let trailing = selection.len() - taken.first - taken.count;
                    let last = b.expand(last, ((1 << trailing) - 1) << taken.count)?;
                    part = dy.thinned(b.select(last, part.value, zero)?);
                }
                let summed = cx.unbroadcast(b, part.value, &selection, stored)?;
                cx.adjoints.add(b, stored, part.with(summed))?;
            }
            match (cx.adjoints.is_active(x), self.add) {
                (false, _) => Ok(()),
                (true, true) => cx.adjoints.add(b, x, dy),
                (true, false) => {
                    let rest = b.update(dy.value, &items, zero, false)?;
                    let rest = masked(b, dy.thinned(rest), operands);
                    cx.adjoints.add(b, x, rest)
                }
            }
        })
        .with_form(Form::Linear)
    }

    fn batching(&self, args: &[Value]) -> Batching<'_> {
        let items = Item::unite(self.items, &args[2..]);
        let bounds = slice_bounds(&items);
        Batching::by(move |cx, b, instr| batched_update(cx, b, &instr.args, &items, self.add))
            .sharing(&bounds)
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let mut inputs = vec![w.tensor(instr.args[0]), w.number(instr.args[1])];
        inputs.extend(write_items(w, &Item::unite(self.items, &instr.args[2..])));
        w.call(if self.add { "AddIndex" } else { "SetIndex" }, inputs)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| {
            let items = Subscript::unite(self.items, &cx.args[2..]);
            onnx::subscript::update(cx.args[0], &items, cx.args[1], self.add)
        })
    }
}

/// The int64 `[rank, count]` positions of a bool tensor's true elements.
pub(super) struct NonZero;

impl Primitive for NonZero {
    fn spelling(&self) -> String {
        "nonzero".into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        Ok(TensorType::new(DType::Int64, [cx.b.rank(args[0]).into(), Dim::Unknown]))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], _: Resources) -> Outcome<Array<'a>> {
        kernels::nonzero(args[0].array())
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        8.0 * cx.read() * cx.b.rank(cx.args[0]) as f64
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::Zero
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::Looped
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let rows = w.call_on("nonzero", &instr.args);
        w.call("stack", vec![rows])
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| {
            cx.args[0].giving("NonZero", &[], &[], onnx::graph::Kind::new(DType::Int64, 2))
        })
    }
}

/// Each `_` stands for an operand.
fn spelling(item: &Subscript<()>) -> String {
    let bound = |bound: Option<()>| bound.map_or("", |()| "_");
    match *item {
        Subscript::At(()) => "_".into(),
        Subscript::Take(()) => "[_]".into(),
        Subscript::NewAxis => "new".into(),
        Subscript::Slice { start, stop, step: None } => format!("{}:{}", bound(start), bound(stop)),
        Subscript::Slice { start, stop, .. } => format!("{}:{}:_", bound(start), bound(stop)),
    }
}

/// Whether that operand of `items` is one integer, and not a tensor of them.
fn is_position(items: &Items, operand: usize) -> bool {
    let mut kinds = SmallVec::<[bool; 16]>::new();
    items.iter().for_each(|item| _ = item.map(|()| kinds.push(!item.is_take())));
    kinds[operand]
}

#[inline]
fn resolved<'s>(
    items: &Items,
    operands: &'s [Operand],
) -> Outcome<SmallVec<[kernels::Item<'s>; 8]>> {
    let mut operands = operands.iter();
    let mut next = |()| operands.next().expect("an operand");
    let mut resolved = SmallVec::new();
    for item in items {
        let bound = |operand: Option<&Operand>| operand.map(Operand::int).transpose();
        resolved.push(match item.map(&mut next) {
            Subscript::At(at) => kernels::Item::At(at.int()?),
            Subscript::Slice { start, stop, step } => kernels::Item::Slice {
                start: bound(start)?,
                stop: bound(stop)?,
                step: bound(step)?.unwrap_or(1),
            },
            Subscript::NewAxis => kernels::Item::NewAxis,
            Subscript::Take(indices) => kernels::Item::Take(indices.array()),
        });
    }
    Ok(resolved)
}

pub(super) fn write_index(w: &mut dyn NetWriter, x: Blob, items: &[Item]) -> Blob {
    let inputs = [vec![x], write_items(w, items)].concat();
    w.call("Index", inputs)
}

fn write_items(w: &mut dyn NetWriter, items: &[Item]) -> Vec<Blob> {
    if items.is_empty() {
        return vec![w.compute("Literal", Vec::new(), vec![Argument::flag("ellipsis")])];
    }
    let item = |item: &Item| match *item {
        Item::At(at) | Item::Take(at) => w.number(at),
        Item::NewAxis => w.none(),
        Item::Slice { start, stop, step } => {
            let bounds = [start, stop, step].map(|bound| match bound {
                Some(bound) => w.number(bound),
                None => w.none(),
            });
            w.call("slice", bounds.into())
        }
    };
    items.iter().map(item).collect()
}

fn slice_bounds(items: &[Item]) -> Vec<Value> {
    let bounds = |item: &Item| match *item {
        Item::Slice { start, stop, step } => [start, stop, step],
        _ => [None; 3],
    };
    items.iter().flat_map(bounds).flatten().collect()
}

/// A subscript that selects what `items` do from every example, and the order of axes that
/// turns what it selects into a batch of examples of `rank` axes.
fn batched_items(
    cx: &dyn Batch,
    b: &mut Builder,
    is_batched: bool,
    items: &[Item],
    rank: usize,
) -> Built<(Vec<Item>, Vec<usize>)> {
    let TakenAxes { first, count, is_split } = TakenAxes::of(b, items);
    let (mut new, mut differs) = (Vec::new(), false);
    for item in items {
        new.push(match *item {
            Item::At(index) | Item::Take(index) if cx.is_batched(index) => {
                differs = true;
                Item::Take(cx.aligned(b, index, count)?)
            }
            _ => item.map(|value| cx.get(value)),
        });
    }
    let mut order: Vec<_> = (0..=rank).collect();
    match (is_batched, differs) {
        (true, true) => {
            let examples = b.emit(Op::Iota, &[cx.count()])?;
            new.insert(0, Item::Take(b.expand(examples, ((1 << count) - 1) << 1)?));
            order[1..=first + count].rotate_left(count);
        }
        (true, false) => {
            new.insert(0, Item::ALL);
            order[..=if is_split { count } else { 0 }].rotate_right(1);
        }
        (false, _) => order[..=first].rotate_right(1),
    }
    Ok((new, order))
}

fn batched_update(
    cx: &dyn Batch,
    b: &mut Builder,
    old: &[Value],
    items: &[Item],
    add: bool,
) -> Built<Value> {
    let rank = b.selection(old[0], items)?.len();
    let (items, order) = batched_items(cx, b, true, items, rank)?;
    let mut stored = cx.aligned(b, old[1], rank.max(b.rank(old[1])))?;
    if b.rank(old[1]) > rank {
        let (mut shape, batch) = (b.shape(stored)?, usize::from(cx.is_batched(old[1])));
        shape.drain(batch..shape.len() - rank);
        stored = b.reshape(stored, &shape)?;
    }
    if !order.is_sorted() {
        stored = b.with_rank(stored, rank + 1)?;
        stored = b.transpose(stored, inverse_order(&order))?;
    }
    let x = cx.batched(b, old[0])?;
    b.update(x, &items, stored, add)
}

/// The axes of `x[items]` that its integer tensors make.
#[derive(Clone, Copy)]
pub(in crate::ir) struct TakenAxes {
    pub first: usize,
    pub count: usize,
    /// A slice stands between two indices, so these axes come first.
    is_split: bool,
}

impl TakenAxes {
    pub fn of(graph: &Graph, items: &[Item]) -> Self {
        let is_index = |item: &Item| item.is_at() || item.is_take();
        let first = items.iter().position(is_index).unwrap_or(0);
        let is_split = items[first..].iter().skip_while(|item| is_index(item)).any(is_index);
        let ranks = items
            .iter()
            .map(|item| if let Item::Take(indices) = item { graph.rank(*indices) } else { 0 });
        Self { first: if is_split { 0 } else { first }, count: ranks.max().unwrap_or(0), is_split }
    }
}

/// For each position that the integer tensors of `items` name, whether none names it later.
fn last_writes(cx: &mut Pullback, b: &mut Builder, x: Value, items: &[Item]) -> Built<Value> {
    let mut offsets = b.int(0);
    for (axis, item) in items.iter().filter(|item| **item != Item::NewAxis).enumerate() {
        if let Item::Take(indices) = *item {
            let (size, indices) = (cx.adjoints.size(b, x, axis)?, b.cast(indices, DType::Int64)?);
            let size = b.with_number(BinaryOp::Max, size, 1)?;
            let positions = b.binary(BinaryOp::Mod, indices, size)?;
            offsets = b.binary(BinaryOp::Mul, offsets, size)?;
            offsets = b.binary(BinaryOp::Add, offsets, positions)?;
        }
    }
    cx.compute(b, "keys: last_occurrences(keys)", &[offsets])
}

/// A bool mask among the `operands` of a subscript selects as `where` does.
fn masked(b: &Builder, gradient: Gradient, operands: &[Value]) -> Gradient {
    let is_from_mask = |&positions: &Value| {
        let row = b.expr(positions).filter(|row| matches!(row.op, Op::Index(_)));
        row.and_then(|row| b.expr(row.args[0])).is_some_and(|all| all.op == Op::NonZero)
    };
    let zeros = if operands.iter().any(is_from_mask) { Zeros::Unselected } else { gradient.zeros };
    Gradient { zeros, ..gradient }
}

/// The subscript that undoes `items`, if they only flip axes, or add or drop some of size 1.
fn inverse(b: &mut Builder, x: Value, items: &[Item]) -> Option<Vec<Item>> {
    let first = b.int(0);
    let mut dims = b.dims(x).iter();
    let undo = |&item: &Item| match item {
        Item::NewAxis => Some(Item::At(first)),
        Item::At(_) => dims.next()?.is_one().then_some(Item::NewAxis),
        Item::Slice { start: None, stop: None, step } => {
            dims.next();
            step.is_none_or(|step| matches!(b.known_int(step), Some(1 | -1))).then_some(item)
        }
        _ => None,
    };
    items.iter().map(undo).collect()
}
