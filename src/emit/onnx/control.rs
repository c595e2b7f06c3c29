//! Branches and loops, and how each value passes through them.
//!
//! A runtime copies a tensor to change it, so a loop that grew a list or filled a tensor row by row
//! would take quadratic time. Instead each trip gives out what it adds, and that is applied once.

use std::vec::IntoIter;

use super::graph::Attribute::Int;
use super::graph::{Kind, Trip, Wire};
use super::list::{Column, List, Table};
use super::subscript::{Item, place_of_takes, update};
use super::survey::{Chain, SMALL};
use super::{Held, Writer};
use crate::ir::{Dim, Instr, ListOp, Op};
use crate::kernels::DType;

type Wires<'g> = IntoIter<Wire<'g>>;

impl<'a, 'g> Writer<'a, 'g> {
    pub(super) fn branch(&mut self, instr: &Instr) -> Vec<Held<'g>> {
        let (g, mut forms) = (self.g, Vec::new());
        let outputs = g.branch(self.wire(instr.args[0]).reshape(&[]), |taken| {
            forms = self.block(&instr.blocks[usize::from(!taken)]);
            forms.iter().flat_map(Held::parts).collect()
        });
        let mut outputs = outputs.into_iter();
        forms.iter().map(|form| form.refilled(&mut outputs)).collect()
    }

    pub(super) fn repeat(&mut self, instr: &Instr) -> Vec<Held<'g>> {
        let (g, body) = (self.g, &instr.blocks[0]);
        let bounds = [0, 1].map(|at| self.wire(instr.args[at]).reshape(&[]));
        let passages: Vec<_> = (1..instr.outs.len()).map(|at| self.passage(instr, at)).collect();
        let is_counted = self.survey.is_used(instr.outs[0]);
        let first = [g.int(0)].into_iter().chain(passages.iter().flat_map(Passage::first));
        let (last, scanned) = g.repeat(bounds, &Vec::from_iter(first), |number, params| {
            self.bind(body.params[0], Held::Tensor(number));
            let mut entering = params[1..].to_vec().into_iter();
            for (passage, &param) in passages.iter().zip(&body.params[1..]) {
                self.bind(param, passage.enter(&mut entering));
            }
            let results = self.block(body);
            let goes_on = results[0].tensor().reshape(&[]);
            let count = if is_counted { number + 1 } else { params[0] };
            let mut trip = Trip { goes_on, carried: vec![count], scanned: Vec::new() };
            for (passage, result) in passages.iter().zip(&results[1..]) {
                passage.leave(result, params, &mut trip);
            }
            trip
        });
        let (trips, mut scanned) = (Held::Tensor(last[0]), scanned.into_iter());
        let mut last = last[1..].to_vec().into_iter();
        let finished = passages.iter().map(|passage| passage.finish(&mut last, &mut scanned));
        [trips].into_iter().chain(finished).collect()
    }

    fn passage(&mut self, repeat: &Instr, at: usize) -> Passage<'a, 'g> {
        let (g, b, first) = (self.g, self.b, self.held(repeat.args[at + 1]));
        let Some(chain) = self.survey.chain(repeat, at) else { return Passage::Carried(first) };
        let step = chain.steps[0];
        let empty = match (&first, &step.op) {
            (Held::List(list), Op::List(ListOp::Clear)) => {
                return Passage::Tabled(Table::new(list));
            }
            (Held::List(list), _) => list.map(|_, column| {
                Column::empty(g, column.store().dtype(), &column.store().sizes()[1..])
            }),
            (Held::Tensor(_), _) if self.pays_to_put_off(&chain, repeat) => {
                let column =
                    |&operand| Column::empty(g, b.dtype(operand), &self.sizes(b.dims(operand)));
                List::new(step.args[1..].iter().map(column).collect())
            }
            _ => return Passage::Carried(first),
        };
        let item = b.tensor(step.args[if step.op == Op::List(ListOp::AddAt) { 2 } else { 1 }]);
        let most = chain.most.constant().filter(|&most| {
            item.exact_len().is_some_and(|len| len.max(1).saturating_mul(most as usize) <= SMALL)
        });
        let outlet = match most {
            _ if chain.is_exact && chain.most != Dim::Unknown => Outlet::Scan,
            Some(most) => Outlet::Padded(most),
            None => Outlet::Sequence,
        };
        // In a gradient, an appended item's position is the length.
        let is_measured =
            chain.is_measured || (step.op == Op::List(ListOp::Push) && empty.columns.len() > 1);
        Passage::Journal(Journal { first, step, empty, outlet, is_measured })
    }

    /// Whether the writes are sure not to take much more memory than the tensor, or the trips, do.
    fn pays_to_put_off(&self, chain: &Chain, repeat: &Instr) -> bool {
        let (b, trip) = (self.b, repeat.blocks[0].params[0]);
        let moves = |position| {
            let position = b.dim_of(position);
            position.evaluated(&|value| (value == trip).then_some(Dim::ZERO)) != position
        };
        let is_light =
            |step: &&Instr| b.is_single(step.args[1]) || step.args[2..].iter().copied().any(moves);
        b.tensor(chain.steps[0].outs[0]).exact_len().is_none_or(|len| len > SMALL)
            && chain.steps.iter().all(is_light)
    }
}

impl<'g> Held<'g> {
    fn parts(&self) -> Vec<Wire<'g>> {
        match self {
            Self::Tensor(tensor) => vec![*tensor],
            Self::Table(table) => vec![table.rows, table.end, table.holes],
            Self::List(list) => {
                let parts = list.columns.iter().flat_map(|column| match *column {
                    Column::Stacked { rows, len, .. } => vec![rows, len],
                    Column::Sequence(all) => vec![all],
                });
                parts.chain([list.before]).collect()
            }
        }
    }

    /// The same form, with the next of `parts` in place of its own.
    fn refilled(&self, parts: &mut Wires<'g>) -> Self {
        let mut next = || parts.next().expect("a wire for each part");
        match self {
            Self::Tensor(_) => Self::Tensor(next()),
            Self::Table(_) => Self::Table(Table { rows: next(), end: next(), holes: next() }),
            Self::List(list) => {
                let list = list.map(|_, column| match column {
                    Column::Stacked { .. } => {
                        Column::Stacked { rows: next(), len: next(), only: None }
                    }
                    Column::Sequence(_) => Column::Sequence(next()),
                });
                Self::List(List { before: next(), ..list })
            }
        }
    }
}

/// How one value passes through a loop.
enum Passage<'a, 'g> {
    Carried(Held<'g>),
    /// A gradient that is carried as a table.
    Tabled(Table<'g>),
    Journal(Journal<'a, 'g>),
}

/// A value that the loop only appends to or writes into. Each trip sees an empty list instead, to
/// which each step adds its operands.
struct Journal<'a, 'g> {
    first: Held<'g>,
    step: &'a Instr,
    empty: List<'g>,
    outlet: Outlet,
    /// The loop carries the length.
    is_measured: bool,
}

/// How a trip's entries leave the loop.
#[derive(Clone, Copy, PartialEq)]
enum Outlet {
    /// Every trip has as many.
    Scan,
    /// They are few and small, so each trip gives this many, and says which are real.
    Padded(i64),
    /// The loop carries a sequence of each trip's, if it has any.
    Sequence,
}

impl<'g> Passage<'_, 'g> {
    fn first(&self) -> Vec<Wire<'g>> {
        match self {
            Self::Carried(first) => first.parts(),
            Self::Tabled(table) => Held::Table(*table).parts(),
            Self::Journal(journal) => journal.first_carried(),
        }
    }

    fn enter(&self, params: &mut Wires<'g>) -> Held<'g> {
        match self {
            Self::Carried(first) => first.refilled(params),
            Self::Tabled(table) => Held::Table(*table).refilled(params),
            Self::Journal(journal) => {
                let (before, _) = journal.take_carried(params);
                Held::List(List { before, ..journal.empty.clone() })
            }
        }
    }

    /// `params` are all of the loop's, and `trip` has the results for those before this value's.
    fn leave(&self, result: &Held<'g>, params: &[Wire<'g>], trip: &mut Trip<'g>) {
        match (self, result) {
            (Self::Journal(journal), Held::List(added)) => journal.give_out(added, params, trip),
            _ => trip.carried.extend(result.parts()),
        }
    }

    fn finish(&self, last: &mut Wires<'g>, scanned: &mut Wires<'g>) -> Held<'g> {
        match self {
            Self::Journal(journal) => journal.apply(&journal.collect(last, scanned)),
            _ => match (self, self.enter(last)) {
                (Self::Tabled(_), Held::Table(table)) => Held::List(table.list()),
                (_, held) => held,
            },
        }
    }
}

impl<'g> Journal<'_, 'g> {
    /// The length, and then a sequence for each column if the outlet needs those.
    fn first_carried(&self) -> Vec<Wire<'g>> {
        let len = match &self.first {
            Held::List(list) if self.is_measured => list.len(),
            _ => self.empty.before.g.int(0),
        };
        let chunks = self.sequenced().iter().map(|column| {
            let none = column.store();
            none.giving("SequenceConstruct", &[], &[], Kind::sequence(none.dtype(), none.rank()))
        });
        [len].into_iter().chain(chunks).collect()
    }

    fn sequenced(&self) -> &[Column<'g>] {
        if self.outlet == Outlet::Sequence { &self.empty.columns } else { &[] }
    }

    fn take_carried(&self, carried: &mut Wires<'g>) -> (Wire<'g>, Vec<Wire<'g>>) {
        (carried.next().expect("a length"), carried.take(self.sequenced().len()).collect())
    }

    fn give_out(&self, added: &List<'g>, params: &[Wire<'g>], trip: &mut Trip<'g>) {
        let (g, count) = (added.before.g, added.items().len());
        let (len, chunks) = params[trip.carried.len()..].split_first().expect("a length");
        trip.carried.push(if self.is_measured { *len + count } else { *len });
        let columns = added.columns.iter();
        match self.outlet {
            Outlet::Scan => trip.scanned.extend(columns.map(|column| match column {
                Column::Stacked { only: Some(item), .. } => *item,
                _ => column.rows(),
            })),
            Outlet::Padded(most) => {
                let padded =
                    |column: &Column<'g>| column.rows().pad(0, &[], &[g.int(most) - count], 0);
                trip.scanned
                    .extend([g.int(most).iota().lt(count)].into_iter().chain(columns.map(padded)));
            }
            Outlet::Sequence => trip.carried.extend(g.branch(count.gt(0), |has_any| {
                let longer = |(column, &all): (&Column<'g>, &Wire<'g>)| match has_any {
                    true => all.like("SequenceInsert", &[column.rows()]),
                    false => all,
                };
                columns.clone().zip(chunks).map(longer).collect()
            })),
        }
    }

    /// The entries of all the trips.
    fn collect(&self, last: &mut Wires<'g>, scanned: &mut Wires<'g>) -> List<'g> {
        let (_, chunks) = self.take_carried(last);
        let mut next = || scanned.next().expect("a scan output for each column");
        let is_real = matches!(self.outlet, Outlet::Padded(_)).then(|| next().flatten());
        self.empty.map(|at, empty| {
            let (item, rank) = (&empty.store().sizes()[1..], empty.store().rank());
            if let Some(chunks) = chunks.get(at) {
                return Column::of(chunks.with(
                    "ConcatFromSequence",
                    &[],
                    &[("axis", Int(0))],
                    rank,
                ));
            }
            // After no trips, a scan output has lost the sizes of its items.
            let all = next();
            let count = if all.rank() == rank { all.size(0) } else { all.size(0) * all.size(1) };
            let rows = all.reshape(&[&[count], item].concat());
            Column::of(is_real.map_or(rows, |is_real| rows.compress(is_real)))
        })
    }

    fn apply(&self, entries: &List<'g>) -> Held<'g> {
        match (&self.first, &self.step.op) {
            (Held::List(list), _) => Held::List(list.extend(entries)),
            (first, Op::Update { items, add }) => {
                let (x, mut columns) = (first.tensor(), entries.columns.iter().map(|it| it.rows()));
                let values = columns.next().expect("the values");
                let item = |item: &crate::ir::Subscript<()>| match item.is_at() {
                    true => Item::Take(columns.next().expect("positions").cast(DType::Int64)),
                    false => Item::ALL,
                };
                let items: Vec<_> = items.iter().map(item).collect();
                let added = x.rank() + 2 - entries.columns.len() - values.rank();
                let values = values.unsqueeze(&Vec::from_iter(1..=added));
                Held::Tensor(update(
                    x,
                    &items,
                    values.move_axes(0..1, place_of_takes(&items)),
                    *add,
                ))
            }
            _ => unreachable!("only a list has other steps"),
        }
    }
}
