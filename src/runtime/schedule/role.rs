//! Which instructions become loops, and of what kind.

use std::ops::Range;

use crate::ir::{Dim, Graph, Instr, Item, Op, Subscript, Value};

/// An axis this short is written out, if the others are too.
pub(in crate::runtime) const MAX_UNROLLED_AXIS: i64 = 8;
/// A product with no more terms is quicker as loops than as a call.
const MAX_LOOPED_TERMS: i64 = 1 << 13;
/// From so many positions on, the kernel adds rows on threads.
const MIN_SCATTERED_ROWS: i64 = 4096;
const MAX_JOINED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::runtime) enum Role {
    /// Its elements are its operand's.
    View,
    /// Each element is computed by itself. That includes a reduction of a few terms.
    Map,
    Reduction,
    Scan,
    /// Of a slice.
    Update,
    Scatter,
    Join,
}

impl Role {
    /// `None` for what is done on scalars, or left to a kernel.
    pub fn of(graph: &Graph, instr: &Instr) -> Option<Self> {
        let x = *instr.args.first()?;
        let is_few = |dims: &mut dyn Iterator<Item = &Dim>| {
            Dim::product(dims)
                .constant()
                .is_some_and(|count| (1..=MAX_UNROLLED_AXIS).contains(&count))
        };
        let is_many =
            |value| Dim::product(graph.dims(value)).constant() >= Some(MIN_SCATTERED_ROWS);
        Some(match &instr.op {
            op if op.is_elementwise() => Self::Map,
            Op::Iota => Self::Map,
            Op::Broadcast | Op::Transpose(_) => Self::View,
            Op::Reshape if !instr.can_fail => {
                split(graph.dims(x), graph.dims(instr.outs[0])).map(|_| Self::View)?
            }
            Op::Index(items) if !items.iter().any(Subscript::is_take) => Self::View,
            Op::Index(items) => {
                reaches_each_position(graph, x, items, &instr.args[1..]).then_some(Self::Map)?
            }
            Op::Update { items, .. } if !items.iter().any(Subscript::is_take) => Self::Update,
            Op::Update { items, add: true } if items.len() == 1 && is_many(instr.args[2]) => {
                return None;
            }
            Op::Update { items, .. } => {
                reaches_each_position(graph, x, items, &instr.args[2..]).then_some(Self::Scatter)?
            }
            Op::Reduce { axes, .. } => {
                let mut reduced = graph
                    .dims(x)
                    .iter()
                    .enumerate()
                    .filter(|it| axes >> it.0 & 1 == 1)
                    .map(|it| it.1);
                if is_few(&mut reduced) { Self::Map } else { Self::Reduction }
            }
            Op::ArgReduce { axis, .. } if is_few(&mut graph.dims(x)[*axis..=*axis].iter()) => {
                Self::Map
            }
            Op::MatMul if is_looped_product(graph, instr) => {
                if is_few(&mut graph.dims(x).last().into_iter()) {
                    Self::Map
                } else {
                    Self::Reduction
                }
            }
            Op::Scan { .. } => Self::Scan,
            Op::Join { .. } if instr.args.len() <= MAX_JOINED => Self::Join,
            _ => return None,
        })
    }
}

/// Whether a `MatMul` has too little to reuse for a kernel to gain anything.
pub(in crate::runtime) fn is_looped_product(graph: &Graph, instr: &Instr) -> bool {
    let (a, b) = (graph.dims(instr.args[0]), graph.dims(instr.args[1]));
    let [m, k, n] = [&a[a.len() - 2], &a[a.len() - 1], &b[b.len() - 1]].map(Dim::constant);
    let terms = Dim::product(graph.dims(instr.outs[0]).iter().chain(a.last())).constant();
    let is_short = |size: Option<i64>| size.is_some_and(|size| size <= MAX_UNROLLED_AXIS);
    let is_thin = m == Some(1) || n == Some(1);
    (m, n) == (Some(1), Some(1))
        || k == Some(1)
        || is_short(k) && is_short(n) && (is_short(m) || k.zip(n).is_some_and(|(k, n)| k * n <= 16))
        || terms.is_some_and(|terms| {
            terms <= if is_thin { MAX_LOOPED_TERMS } else { MAX_LOOPED_TERMS / 8 }
        })
}

/// Whether a loop over what a subscript selects is sure to check each of its positions, as it would
/// not if a slice beside them were empty.
fn reaches_each_position(
    graph: &Graph,
    x: Value,
    items: &[Subscript<()>],
    operands: &[Value],
) -> bool {
    let items = Item::unite(items, operands);
    let mut items = items.iter().filter(|item| **item != Item::NewAxis);
    graph.dims(x).iter().all(|size| match items.next().unwrap_or(&Item::ALL) {
        Item::At(_) | Item::Take(_) => true,
        item => item.is_whole() && size.constant() > Some(0),
    })
}

/// For each axis of `from`, the axes of `to` that it becomes, if a reshape joins none.
pub(in crate::runtime) fn split(from: &[Dim], to: &[Dim]) -> Option<Vec<Range<usize>>> {
    let mut next = 0;
    let run = |size: &Dim| {
        let end = (next..=to.len()).find(|&end| Dim::product(&to[next..end]).is_same(size))?;
        Some(std::mem::replace(&mut next, end)..end)
    };
    from.iter().map(run).collect::<Option<_>>().filter(|_| to[next..].iter().all(Dim::is_one))
}

/// The sizes that the loops of an instruction run over, and a bit for each that it reduces.
pub(super) fn domain(graph: &crate::ir::Builder, instr: &Instr) -> (Vec<Dim>, u32) {
    let (x, out) = (instr.args[0], graph.dims(instr.outs[0]));
    match &instr.op {
        &Op::Reduce { axes, .. } => (graph.dims(x).into(), axes),
        &Op::ArgReduce { axis, .. } | &Op::Scan { axis, .. } => (graph.dims(x).into(), 1 << axis),
        Op::MatMul => (out.iter().chain(graph.dims(x).last()).cloned().collect(), 1 << out.len()),
        Op::Update { items, .. } => {
            let selection = graph.selection(x, &Item::unite(items, &instr.args[2..]));
            (selection.map_or(vec![Dim::Unknown], |dims| dims.into_vec()), 0)
        }
        _ => (out.into(), 0),
    }
}
