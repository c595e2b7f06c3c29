//! Finds the lists whose items all have one small shape, and so can lie in a row.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Graph, ListOp, Op, Value};
use crate::kernels::Dims;
use crate::runtime::list::Kind;

const MAX_WIDTH: usize = 36;

/// The kind of each list. Lists that flow into each other have the same.
pub(super) fn kinds(graph: &Graph, body: &Block) -> FxHashMap<Value, Kind> {
    let (mut neighbours, mut stored) =
        (FxHashMap::<Value, Vec<Value>>::default(), FxHashMap::default());
    body.walk(&mut |instr| {
        let mut link = |a: &[Value], b: &[Value]| {
            for (&a, &b) in a.iter().zip(b).filter(|it| graph.is_list(*it.0)) {
                neighbours.entry(a).or_default().push(b);
                neighbours.entry(b).or_default().push(a);
            }
        };
        match &instr.op {
            Op::If => instr.blocks.iter().for_each(|arm| link(&instr.outs, &arm.results)),
            Op::Loop => {
                let body = &instr.blocks[0];
                [&instr.args[1..], &body.params, &body.results]
                    .into_iter()
                    .for_each(|others| link(&instr.outs, others));
            }
            Op::List(ListOp::New { .. }) => link(&instr.outs, &instr.outs),
            Op::List(op) => {
                let lists = instr.args.iter().filter(|_| op.changes());
                lists
                    .filter(|&&list| graph.is_list(list))
                    .for_each(|&list| link(&instr.outs[..1], &[list]));
                if op.has_item() && !matches!(op, ListOp::Join { .. }) {
                    let shape = graph.tensor(instr.args[instr.args.len() - 1]).exact_shape();
                    stored.entry(instr.args[0]).or_insert_with(Vec::new).push(shape);
                }
            }
            _ => {}
        }
    });
    let mut kinds = FxHashMap::default();
    while let Some(&first) = neighbours.keys().next() {
        let (mut pending, mut class) = (vec![first], Vec::new());
        while let Some(list) = pending.pop() {
            neighbours.remove(&list).into_iter().for_each(|next| {
                class.push(list);
                pending.extend(next);
            });
        }
        neighbours.shrink_to(4 * neighbours.len());
        let mut shapes = class.iter().filter_map(|list| stored.get(list)).flatten();
        let shape = shapes.next().map_or((graph.rank(first) == 0).then(Dims::new), Clone::clone);
        let is_small = |shape: &Dims| {
            shape
                .iter()
                .try_fold(1, |count: usize, &size| count.checked_mul(size))
                .is_some_and(|count| (1..=MAX_WIDTH).contains(&count))
        };
        let flat = shape.filter(|shape| {
            !graph.dtype(first).is_complex()
                && is_small(shape)
                && shapes.all(|other| other.as_ref() == Some(shape))
        });
        kinds.extend(class.into_iter().map(|list| {
            (list, Kind { dtype: graph.dtype(first), rank: graph.rank(first), flat: flat.clone() })
        }));
    }
    kinds
}
