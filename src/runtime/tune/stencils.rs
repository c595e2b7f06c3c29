//! Slices that are added to one tensor in turn, as in the gradient of a stencil, become a stencil: one
//! pass over the *core* that they all cover, and the thin rest of each by itself. Every element gets
//! the same sums in the same order.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Uses;
use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Built, Instr, Item, Op, Rewrite, Substitution, Value};
use crate::kernels::BinaryOp;

const PARTS: Range<usize> = 3..28;
/// An element beside the core may be done without vectors, and so costs as much as so many in it.
const EDGE_COST: i64 = 12;
/// Smaller tensors are not worth the code.
const MIN_CORE: i64 = 256;
/// A part is computed again where it is read, from operands at most so many steps back.
const MAX_INLINED: u32 = 3;

/// The positions on each axis.
type Region = Vec<Range<i64>>;

#[derive(Clone)]
struct Part {
    value: Value,
    region: Region,
    add: bool,
}

#[derive(Default)]
pub(super) struct Stencils {
    /// By the result of the last update, the tensor before the first, and the parts.
    chains: FxHashMap<Value, (Value, Vec<Part>)>,
    /// The results of the other updates.
    absorbed: FxHashSet<Value>,
    substitution: Substitution,
}

impl Stencils {
    pub fn find(b: &Builder, body: &Block) -> Option<Self> {
        let mut found = Self::default();
        found.survey(b, &Uses::count(b, body), body);
        (!found.chains.is_empty()).then_some(found)
    }

    fn survey(&mut self, b: &Builder, uses: &Uses, block: &Block) {
        let mut open = FxHashMap::<Value, (Vec<Value>, Vec<Part>)>::default();
        for instr in &block.instrs {
            instr.blocks.iter().for_each(|inner| recurse(|| self.survey(b, uses, inner)));
            let Some(part) = part(b, instr) else { continue };
            let before = instr.args[0];
            let follows = part.add && uses.of(before) == 1;
            let (mut versions, mut parts) =
                follows.then(|| open.remove(&before)).flatten().unwrap_or_default();
            versions.push(before);
            parts.push(part);
            open.insert(instr.outs[0], (versions, parts));
        }
        for (last, (versions, parts)) in open.into_iter().filter(|it| pays(&it.1.1)) {
            self.absorbed.extend(&versions[1..]);
            self.chains.insert(last, (versions[0], parts));
        }
    }
}

impl Rewrite for Stencils {
    fn substitution(&mut self) -> &mut Substitution {
        &mut self.substitution
    }

    fn instr(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        let out = instr.outs.first();
        if out.is_some_and(|out| self.absorbed.contains(out)) {
            return Ok(vec![args[0]]);
        }
        let Some((first, parts)) = out.and_then(|out| self.chains.get(out)) else {
            return self.copy(b, instr, args);
        };
        let renamed =
            |part: &Part| Part { value: self.substitution.get(part.value), ..part.clone() };
        let (x, parts) = (self.substitution.get(*first), Vec::from_iter(parts.iter().map(renamed)));
        Ok(vec![b.trusting(|b| gather(b, x, &parts))?])
    }
}

fn gather(b: &mut Builder, mut x: Value, parts: &[Part]) -> Built<Value> {
    let core = core(parts);
    let items = slices(b, &core);
    let mut sum = b.index(x, &items)?;
    for part in parts {
        let term = piece(b, part, &core)?;
        sum = if part.add { b.binary(BinaryOp::Add, sum, term)? } else { term };
    }
    x = b.update(x, &items, sum, false)?;
    for part in parts {
        for edge in edges(&part.region, &core) {
            let (items, term) = (slices(b, &edge), piece(b, part, &edge)?);
            x = b.update(x, &items, term, part.add)?;
        }
    }
    Ok(x)
}

/// What `instr` stores or adds, if that is a tensor of floats that fills a slice with constant bounds.
fn part(b: &Builder, instr: &Instr) -> Option<Part> {
    let Op::Update { ref items, add } = instr.op else { return None };
    let (shape, value) = (b.tensor(instr.args[0]).exact_shape()?, instr.args[1]);
    let mut items = Item::unite(items, &instr.args[2..]);
    items.resize(items.len().max(shape.len()), Item::ALL);
    let range = |(item, &size): (&Item, &usize)| {
        let (&Item::Slice { start, stop, step: None }, size) = (item, size as i64) else {
            return None;
        };
        let bound = |given: Option<Value>, absent| {
            let at = given.map_or(Some(absent), |at| b.known_int(at))?;
            Some(if at < 0 { at + size } else { at }.clamp(0, size))
        };
        Some(bound(start, 0)?..bound(stop, size)?)
    };
    let region: Region = items.iter().zip(&shape).map(range).collect::<Option<_>>()?;
    let sizes = b.dims(value).iter().map(|dim| dim.constant());
    let fills = sizes.eq(region.iter().map(|range| Some(range.end - range.start)));
    let suits = fills && items.len() == shape.len() && !instr.can_fail && b.dtype(value).is_float();
    suits.then_some(Part { value, region, add })
}

fn pays(parts: &[Part]) -> bool {
    let core = core(parts);
    if !PARTS.contains(&parts.len()) || count(&core) < MIN_CORE {
        return false;
    }
    let rest: i64 = parts.iter().map(|part| count(&part.region) - count(&core)).sum();
    rest.saturating_mul(EDGE_COST) < count(&core).saturating_mul(parts.len() as i64 - 1)
}

fn count(region: &Region) -> i64 {
    region.iter().fold(1, |count, range| count.saturating_mul((range.end - range.start).max(0)))
}

fn core(parts: &[Part]) -> Region {
    parts.iter().fold(parts[0].region.clone(), |core, part| {
        let pairs = core.iter().zip(&part.region);
        pairs.map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect()
    })
}

/// Regions that make up what `region` has beside `core`.
fn edges(region: &Region, core: &Region) -> Vec<Region> {
    let mut edges = Vec::new();
    for (axis, (own, inner)) in region.iter().zip(core).enumerate() {
        for side in [own.start..inner.start, inner.end..own.end] {
            let edge =
                || [&core[..axis], std::slice::from_ref(&side), &region[axis + 1..]].concat();
            edges.extend((!side.is_empty()).then(edge));
        }
    }
    edges
}

fn slices(b: &mut Builder, region: &[Range<i64>]) -> Vec<Item> {
    region.iter().map(|range| Item::range(b.int(range.start), b.int(range.end))).collect()
}

/// The elements of a part that go to `region`.
fn piece(b: &mut Builder, part: &Part, region: &Region) -> Built<Value> {
    let pairs = region.iter().zip(&part.region);
    let own = Vec::from_iter(pairs.map(|(to, all)| to.start - all.start..to.end - all.start));
    let items = slices(b, &own);
    sliced(b, part.value, &items, MAX_INLINED)
}

/// `value[items]`, with cheap arithmetic done on the slices, so that `value` need not be stored.
fn sliced(b: &mut Builder, value: Value, items: &[Item], steps: u32) -> Built<Value> {
    use {crate::kernels::UnaryOp::Neg, BinaryOp::*};
    let is_cheap = |op: &Op| matches!(op, Op::Unary(Neg) | Op::Binary(Add | Sub | Mul | Chain));
    let is_alike = |arg: &Value| b.rank(*arg) == 0 || b.dims(*arg) == b.dims(value);
    let source = b.expr(value).filter(|it| is_cheap(&it.op) && it.args.iter().all(is_alike));
    // What an outer block has computed is in memory anyway.
    let is_local = b.is_local(value);
    let Some(source) = source.filter(|_| steps > 0 && is_local) else {
        return b.index(value, items);
    };
    let operand =
        |&arg: &Value| if b.rank(arg) == 0 { Ok(arg) } else { sliced(b, arg, items, steps - 1) };
    let args = source.args.iter().map(operand).collect::<Built<Vec<_>>>()?;
    b.emit(source.op.clone(), &args)
}
