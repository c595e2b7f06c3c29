//! A value that a loop only appends to or writes into.
//!
//! A runtime copies a tensor to change it, so carrying such a value would take quadratic time.
//! Instead each trip sees an empty list, to which each step adds its operands. These entries leave
//! the loop, and are applied at once.

use super::control::Wires;
use super::list::{Column, List};
use super::survey::Chain;
use super::{Held, Writer};
use crate::ir::{Dim, Instr, Op, Subscript};
use crate::onnx::graph::Attribute::Int;
use crate::onnx::graph::{Kind, Trip, Wire};
use crate::onnx::subscript::{Item, place_of_takes, update};
use crate::onnx::wire::concat;

/// Copying this many elements costs about as much as running an operator does.
const SMALL: i64 = 4096;

pub(super) struct Journal<'a, 'g> {
    first: Held<'g>,
    step: &'a Instr,
    empty: List<'g>,
    /// Each trip has as many entries, so they can be scan outputs. Otherwise the loop carries the
    /// latest, and a sequence to which those move whenever they are no longer small.
    is_even: bool,
    /// The loop carries the length.
    is_measured: bool,
}

impl<'a, 'g> Writer<'a, 'g> {
    /// `None` if carrying the value is better.
    pub(super) fn journal(
        &self,
        chain: &Chain<'a>,
        first: &Held<'g>,
        repeat: &Instr,
    ) -> Option<Journal<'a, 'g>> {
        let (g, b, step) = (self.g, self.b, chain.steps[0]);
        let empty = match first {
            Held::List(list) => List::new(list.map(|_, column| column.emptied()).columns),
            Held::Tensor(_) if self.pays_to_put_off(chain, repeat) => {
                let column = |&arg| Column::empty(g, b.dtype(arg), &self.sizes(b.dims(arg)));
                List::new(step.args[1..].iter().map(column).collect())
            }
            _ => return None,
        };
        let Chain { is_even, is_measured, .. } = *chain;
        Some(Journal { first: first.clone(), step, empty, is_even, is_measured })
    }

    /// Whether a tensor may be large, and its writes take about as much memory as it or the trips.
    fn pays_to_put_off(&self, chain: &Chain, repeat: &Instr) -> bool {
        let (b, trip) = (self.b, repeat.blocks[0].params[0]);
        let moves = |position| {
            let position = b.dim_of(position);
            position.evaluated(&|value| (value == trip).then_some(Dim::ZERO)) != position
        };
        let is_light =
            |step: &&Instr| b.is_single(step.args[1]) || step.args[2..].iter().copied().any(moves);
        b.tensor(chain.steps[0].outs[0]).exact_len().is_none_or(|len| len as i64 > SMALL)
            && chain.steps.iter().all(is_light)
    }
}

impl<'g> Journal<'_, 'g> {
    /// What the loop carries: the length, and unless it is even, the latest and the older entries.
    pub fn first(&self) -> Vec<Wire<'g>> {
        let len = match &self.first {
            Held::List(list) if self.is_measured => list.len(),
            _ => self.empty.before,
        };
        let stores = self.buffered().iter().flat_map(|column| {
            let none = column.store();
            [
                none,
                none.giving(
                    "SequenceConstruct",
                    &[],
                    &[],
                    Kind::sequence(none.dtype(), none.rank()),
                ),
            ]
        });
        [len].into_iter().chain(stores).collect()
    }

    pub fn enter(&self, params: &mut Wires<'g>) -> List<'g> {
        List { before: self.take(params)[0], ..self.empty.clone() }
    }

    /// `params` are all of the loop's, and `trip` has the results for those before this value's.
    pub fn leave(&self, added: &List<'g>, params: &[Wire<'g>], trip: &mut Trip<'g>) {
        let (len, stores) = params[trip.carried.len()..].split_first().expect("a length");
        trip.carried.push(if self.is_measured { added.len() } else { *len });
        if self.is_even {
            return trip.scanned.extend(added.columns.iter().map(|column| match column {
                Column::Stacked { only: Some(item), .. } => *item,
                _ => column.rows(),
            }));
        }
        let grown = |(column, stores): (&Column<'g>, &[Wire<'g>])| {
            [concat(&[stores[0], column.rows()], 0), stores[1]]
        };
        let stores: Vec<_> = added.columns.iter().zip(stores.chunks(2)).map(grown).collect();
        let weight = stores.iter().fold(len.g.int(0), |sum, [latest, _]| sum + latest.count());
        trip.carried.extend(len.g.branch(weight.gt(SMALL), |is_heavy| {
            let moved = |(&[latest, older], empty): (&[Wire<'g>; 2], &Column<'g>)| match is_heavy {
                true => [empty.store(), older.like("SequenceInsert", &[latest])],
                false => [latest, older],
            };
            stores.iter().zip(&self.empty.columns).flat_map(moved).collect()
        }));
    }

    pub fn finish(&self, last: &mut Wires<'g>, scanned: &mut Wires<'g>) -> Held<'g> {
        let stores = self.take(last);
        self.apply(&self.empty.map(|at, empty| {
            let (item, rank) = (&empty.store().sizes()[1..], empty.store().rank());
            if let Some(&[latest, older]) = stores[1..].chunks(2).nth(at) {
                let all = older.like("SequenceInsert", &[latest]);
                return Column::of(all.with("ConcatFromSequence", &[], &[("axis", Int(0))], rank));
            }
            // After no trips, a scan output has lost the sizes of its items.
            let all = scanned.next().expect("a scan output for each column");
            let count = if all.rank() == rank { all.size(0) } else { all.size(0) * all.size(1) };
            Column::of(all.reshape(&[&[count], item].concat()))
        }))
    }

    fn buffered(&self) -> &[Column<'g>] {
        if self.is_even { &[] } else { &self.empty.columns }
    }

    fn take(&self, carried: &mut Wires<'g>) -> Vec<Wire<'g>> {
        carried.take(1 + 2 * self.buffered().len()).collect()
    }

    fn apply(&self, entries: &List<'g>) -> Held<'g> {
        let (Held::Tensor(x), Op::Update { items, add }) = (&self.first, &self.step.op) else {
            return Held::List(self.first.clone().list().extend(entries));
        };
        let mut columns = entries.columns.iter().map(|column| column.rows());
        let values = columns.next().expect("the values");
        let written_rank = x.rank() - columns.len();
        let item = |item: &Subscript<()>| match item.is_at() {
            true => Item::Take(columns.next().expect("the positions")),
            false => Item::ALL,
        };
        let items: Vec<_> = items.iter().map(item).collect();
        let values = values.unsqueeze(&Vec::from_iter(1..written_rank + 2 - values.rank()));
        Held::Tensor(update(*x, &items, values.move_axes(0..1, place_of_takes(&items)), *add))
    }
}
