//! Objects with holes for their values and cells: what several paths, or the items of a list, have in common.

use std::rc::Rc;

use super::heap::{Cell, CellId, Handle, Heap, Origin};
use super::object::{Object, Record, Ref, Rows, Sort};
use super::union::{Either, Facts, Mixed};
use super::view::Step;
use crate::diagnostic::recurse;
use crate::ir::{Builder, Built, Type, Value};
use crate::ops::value::Num;

/// Values and cells from this number on are holes.
const FIRST_HOLE: u32 = 1 << 31;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Template {
    pub root: Object,
    /// What differs from before the paths parted.
    pub slots: Vec<(usize, Object)>,
    pub changed: Vec<(CellId, Cell)>,
    /// A cell for each hole that stands for one.
    pub fresh: Vec<Fresh>,
    /// The type of each hole that stands for a value.
    pub types: Vec<Type>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fresh {
    pub sort: Sort,
    pub cell: Cell,
    pub overlaps: Vec<CellId>,
}

pub(super) fn value_hole(at: usize) -> Value {
    Value(FIRST_HOLE + at as u32)
}

pub(super) fn cell_hole(at: usize) -> CellId {
    CellId(FIRST_HOLE + at as u32)
}

pub(crate) fn hole_number(hole: Value) -> usize {
    (hole.0 - FIRST_HOLE) as usize
}

impl Template {
    /// The new cell that `object` stands for, if it is a hole.
    pub fn cell(&self, object: &Ref) -> Option<&Cell> {
        Some(&self.fresh[object.handle.id.0.checked_sub(FIRST_HOLE)? as usize].cell)
    }

    /// Puts `values` and new cells in the holes, makes the changes, and gives the root and those cells.
    pub fn fill(
        &self,
        b: &mut Builder,
        heap: &mut Heap,
        values: &[Value],
    ) -> Built<(Object, Vec<Ref>)> {
        b.spend((self.slots.len() + self.changed.len() + self.fresh.len() + values.len()) / 4)?;
        let cells: Vec<_> =
            self.fresh.iter().map(|it| heap.make(it.sort.clone(), Object::Unset)).collect();
        let mut filling = Filling { b, values, cells: &cells };
        for (at, object) in &self.slots {
            heap.set_slot(*at, filling.object(object)?);
        }
        for (id, cell) in &self.changed {
            *heap.cell_mut(*id) = filling.cell(cell)?;
        }
        for (fresh, made) in self.fresh.iter().zip(&cells) {
            *heap.cell_mut(made.handle.id) = filling.cell(&fresh.cell)?;
            fresh.overlaps.iter().for_each(|&other| heap.link(made.handle.id, filling.id(other)));
        }
        // Whatever overlaps a cell that is ahead must know to catch up.
        for id in cells.iter().map(|made| made.handle.id) {
            for other in Vec::from_iter(heap.overlaps(id)) {
                for (one, other) in [(id, other), (other, id)] {
                    if heap.cell(one).is_ahead && !heap.cell(other).is_stale {
                        heap.cell_mut(other).is_stale = true;
                    }
                }
            }
        }
        Ok((filling.object(&self.root)?, cells))
    }
}

struct Filling<'a> {
    b: &'a mut Builder,
    values: &'a [Value],
    cells: &'a [Ref],
}

impl Filling<'_> {
    fn value(&self, value: Value) -> Value {
        value.0.checked_sub(FIRST_HOLE).map_or(value, |at| self.values[at as usize])
    }

    fn handle(&self, id: CellId) -> Option<&Rc<Handle>> {
        id.0.checked_sub(FIRST_HOLE).map(|at| &self.cells[at as usize].handle)
    }

    fn id(&self, id: CellId) -> CellId {
        self.handle(id).map_or(id, |handle| handle.id)
    }

    fn steps(&self, steps: &[Step]) -> Vec<Step> {
        steps.iter().map(|step| step.map(&mut |value| self.value(value))).collect()
    }

    fn cell(&mut self, cell: &Cell) -> Built<Cell> {
        let origin = |Origin { flag, cell, steps }: &Origin| Origin {
            flag: self.value(*flag),
            cell: self.id(*cell),
            steps: steps.as_deref().map(|steps| self.steps(steps)),
        };
        let mut origins: Vec<_> = cell.origins.iter().map(origin).collect();
        origins.retain(|origin| self.b.known_int(origin.flag) != Some(0));
        Ok(Cell { content: self.object(&cell.content)?, origins, ..*cell })
    }

    fn object(&mut self, object: &Object) -> Built<Object> {
        let filled = match object {
            Object::Number(number) => Num { value: self.value(number.value), ..*number }.into(),
            Object::Tensor(value) => Object::Tensor(self.value(*value)),
            Object::Mixed(mixed) => Object::Mixed(Rc::new(Mixed {
                value: self.value(mixed.value),
                tag: self.value(mixed.tag),
                types: mixed.types.clone(),
            })),
            Object::Record(record) => {
                self.b.spend(record.items.len() / 16)?;
                let items = recurse(|| record.items.iter().map(|it| self.object(it)).collect());
                let items: Built<_> = items;
                Object::Record(Rc::new(Record { kind: record.kind.clone(), items: items? }))
            }
            Object::Ref(Ref { handle, steps, sort }) => Object::Ref(Ref {
                handle: self.handle(handle.id).unwrap_or(handle).clone(),
                steps: self.steps(steps),
                sort: sort.clone(),
            }),
            Object::Either(either) => {
                let options = either.options.iter().map(|(code, it)| Ok((*code, self.object(it)?)));
                let options = options.collect::<Built<_>>()?;
                Object::Either(Rc::new(Either { tag: self.value(either.tag), options }))
            }
            Object::Rows(rows) => Object::Rows(Rc::new(Rows {
                item: rows.item.clone(),
                lists: rows.lists.iter().map(|&list| self.value(list)).collect(),
                changes: rows.changes.map(|count| self.value(count)),
                ..**rows
            })),
            other => return Ok(other.clone()),
        };
        Facts::default().narrow(self.b, &filled)
    }
}
