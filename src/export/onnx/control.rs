//! Branches and loops, and how each value passes through them.

use super::journal::Journal;
use super::list::{Column, List, Table};
use super::{Held, Writer};
use crate::ir::{Instr, ListOp, Op};
use crate::onnx::graph::{Trip, Wire};

pub(super) type Wires<'g> = std::vec::IntoIter<Wire<'g>>;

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
            let mut entering = Vec::from(&params[1..]).into_iter();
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
        let (mut last, mut scanned) = (last.into_iter(), scanned.into_iter());
        let trips = Held::Tensor(last.next().expect("the count"));
        let finished = passages.iter().map(|passage| passage.finish(&mut last, &mut scanned));
        [trips].into_iter().chain(finished).collect()
    }

    fn passage(&mut self, repeat: &Instr, at: usize) -> Passage<'a, 'g> {
        let first = self.held(repeat.args[at + 1]);
        match (self.survey.chain(repeat, at), first) {
            (Some(chain), Held::List(list)) if chain.steps[0].op == Op::List(ListOp::Clear) => {
                Passage::Tabled(Table::new(&list))
            }
            (Some(chain), first) if let Some(journal) = self.journal(&chain, &first, repeat) => {
                if let Held::Tensor(tensor) = first {
                    self.originals.insert(repeat.blocks[0].params[at], tensor);
                }
                Passage::Journal(journal)
            }
            (_, first) => Passage::Carried(first),
        }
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

impl<'g> Passage<'_, 'g> {
    fn first(&self) -> Vec<Wire<'g>> {
        match self {
            Self::Carried(first) => first.parts(),
            Self::Tabled(table) => Held::Table(*table).parts(),
            Self::Journal(journal) => journal.first(),
        }
    }

    fn enter(&self, params: &mut Wires<'g>) -> Held<'g> {
        match self {
            Self::Carried(first) => first.refilled(params),
            Self::Tabled(table) => Held::Table(*table).refilled(params),
            Self::Journal(journal) => Held::List(journal.enter(params)),
        }
    }

    /// `params` are all of the loop's, and `trip` has the results for those before this value's.
    fn leave(&self, result: &Held<'g>, params: &[Wire<'g>], trip: &mut Trip<'g>) {
        match (self, result) {
            (Self::Journal(journal), Held::List(added)) => journal.leave(added, params, trip),
            _ => trip.carried.extend(result.parts()),
        }
    }

    fn finish(&self, last: &mut Wires<'g>, scanned: &mut Wires<'g>) -> Held<'g> {
        match self {
            Self::Journal(journal) => journal.finish(last, scanned),
            _ => match (self, self.enter(last)) {
                (Self::Tabled(_), Held::Table(table)) => Held::List(table.list()),
                (_, held) => held,
            },
        }
    }
}
