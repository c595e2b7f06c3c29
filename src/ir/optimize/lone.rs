//! A list that never has more than one item, as the tape of a branch does, becomes that item.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Builder, Built, Graph, Instr, ListOp, Op, Rewrite, Substitution, Value};

/// An arm that pushes nothing must give zeros instead, so past a branch only so few elements pay.
const MAX_ELEMENTS: usize = 64;

pub(super) struct Lone {
    /// By each version of such a list, the value that is pushed.
    items: FxHashMap<Value, Value>,
    substitution: Substitution,
}

/// What is done to the versions of one list.
#[derive(Default)]
struct Uses {
    pushed: Vec<Value>,
    has_branch: bool,
    has_other: bool,
}

impl Lone {
    pub fn find(graph: &Graph, body: &Block) -> Option<Self> {
        // By version, the one that `New` made.
        let (mut firsts, mut uses) = Default::default();
        survey(graph, body, &mut firsts, &mut uses);
        rule_out(&body.results, &firsts, &mut uses);
        let item = |(list, first): (Value, Value)| {
            let Uses { pushed, has_branch, has_other: false } = &uses[&first] else { return None };
            let &[item] = &pushed[..] else { return None };
            let is_small = graph.tensor(item).exact_len().is_some_and(|it| it <= MAX_ELEMENTS);
            (is_small || !has_branch).then_some((list, item))
        };
        let items = FxHashMap::from_iter(firsts.into_iter().filter_map(item));
        (!items.is_empty()).then(|| Self { items, substitution: Substitution::default() })
    }
}

type Firsts = FxHashMap<Value, Value>;

fn survey(graph: &Graph, block: &Block, firsts: &mut Firsts, uses: &mut FxHashMap<Value, Uses>) {
    for instr in &block.instrs {
        for inner in &instr.blocks {
            crate::diagnostic::recurse(|| survey(graph, inner, firsts, uses));
        }
        let first = instr.args.first().and_then(|list| firsts.get(list)).copied();
        match (&instr.op, first) {
            (Op::List(ListOp::New { .. }), _) => {
                firsts.insert(instr.outs[0], instr.outs[0]);
                uses.insert(instr.outs[0], Uses::default());
            }
            (Op::List(ListOp::Push | ListOp::Pop), Some(first)) if !instr.can_fail => {
                firsts.insert(instr.outs[0], first);
                uses.entry(first).or_default().pushed.extend(instr.args.get(1));
            }
            (Op::If, _) => {
                for (at, &out) in instr.outs.iter().enumerate().filter(|it| graph.is_list(*it.1)) {
                    let given = [0, 1].map(|arm| instr.blocks[arm].results[at]);
                    match given.map(|list| firsts.get(&list).copied()) {
                        [Some(first), Some(same)] if first == same => {
                            firsts.insert(out, first);
                            uses.entry(first).or_default().has_branch = true;
                        }
                        _ => rule_out(&given, firsts, uses),
                    }
                }
            }
            _ => {
                rule_out(&instr.args, firsts, uses);
                instr.blocks.iter().for_each(|inner| rule_out(&inner.results, firsts, uses));
            }
        }
    }
}

fn rule_out(values: &[Value], firsts: &Firsts, uses: &mut FxHashMap<Value, Uses>) {
    for first in values.iter().filter_map(|value| firsts.get(value)) {
        uses.entry(*first).or_default().has_other = true;
    }
}

impl Rewrite for Lone {
    fn substitution(&mut self) -> &mut Substitution {
        &mut self.substitution
    }

    fn instr(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        let item = instr.outs.first().and_then(|list| self.items.get(list));
        match (&instr.op, item) {
            (Op::List(ListOp::New { .. }), Some(&item)) => {
                let sizes =
                    Vec::from_iter(b.dims(item).iter().map(|it| it.constant().unwrap_or(0)));
                let shape = Vec::from_iter(sizes.into_iter().map(|size| b.int(size)));
                Ok(vec![b.zeros(b.dtype(item), &shape)?])
            }
            (Op::List(ListOp::Push), Some(_)) => Ok(vec![args[1]]),
            (Op::List(ListOp::Pop), Some(_)) => Ok(vec![args[0]; 2]),
            _ => self.copy(b, instr, args),
        }
    }
}
