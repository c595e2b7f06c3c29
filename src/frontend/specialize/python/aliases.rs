//! Columns hold copies, so an item can be written only while nothing else holds it.
//!
//! What else may is a frozen cell, an alias in any list, or another list that is lent. Swaps, slices,
//! filters and sorts make no aliases, since they leave no item in one list twice.

use std::rc::Rc;

use super::list::Items;
use super::memory::columns::packed;
use super::memory::heap::{CellId, RegionId};
use super::memory::object::{Kind, LEVELS, Object, Ref, Rows, Sort};
use super::memory::template::Template;
use super::memory::view::{Step, Taken};
use super::{Flow, Machine};
use crate::diagnostic::recurse;
use crate::ir::Value;

/// The trip in progress of the innermost `for`.
pub(super) struct Walk {
    pub position: Value,
    /// The first value that the trip makes.
    pub trip: Value,
    pub loops: u32,
    pub around: RegionId,
    /// The lists that have been given its item.
    pub borrowers: Vec<CellId>,
}

/// An item has been stored over another of its list, which may yet go where that came from.
pub(super) struct HalfSwap {
    before: Rc<Rows>,
    after: Rows,
    length: Value,
    from: Value,
    to: Value,
}

impl Template {
    /// Whether `test` holds for the sort of a cell of an item, at any depth, and for whether that is an alias.
    fn has_cell(&self, test: &dyn Fn(&Sort, bool) -> bool) -> bool {
        self.fresh.iter().any(|fresh| {
            test(&fresh.sort, fresh.cell.is_alias)
                || matches!(&fresh.cell.content, Object::Rows(rows) if recurse(|| rows.item.has_cell(test)))
        })
    }

    pub(super) fn aliased(&self) -> Rc<Self> {
        let mut item = self.clone();
        item.fresh.iter_mut().for_each(|fresh| fresh.cell.is_alias = true);
        Rc::new(item)
    }
}

/// The list whose whole item `object` is, if that list is no item itself.
fn as_item(object: &Object) -> Option<(Ref, &Taken)> {
    let Object::Ref(Ref { handle, steps, .. }) = object else { return None };
    let [Step::Item(taken)] = &steps[..] else { return None };
    let list = Ref { handle: handle.clone(), steps: Vec::new(), sort: Sort::List };
    taken.path.is_empty().then_some((list, taken))
}

impl Machine<'_> {
    /// Whether something else may hold an object in `list` of this sort, or of any.
    pub(super) fn is_held(&mut self, list: &Ref, rows: &Rows, sort: Option<&Sort>) -> Flow<bool> {
        let root = list.handle.id;
        let (is_shared, is_lent) = match &self.heap.cell(root).content {
            Object::Rows(outer) => (outer.is_shared, outer.is_lent),
            _ => (false, false),
        };
        if !is_shared && !rows.is_shared {
            return Ok(false);
        }
        self.heap.sweep();
        self.b.spend(self.heap.ids().len() / 256)?;
        let is_kin = |other: &Sort| match (sort, other) {
            (None, _) | (Some(Sort::Array(..)), Sort::Array(..)) => true,
            (Some(sort), _) => sort == other,
        };
        Ok(self.heap.ids().filter(|&id| self.heap.is_visible(id)).any(|id| {
            let (cell, is_alive) = (self.heap.cell(id), self.heap.is_alive(id));
            let has_items = |other: &Rows| {
                let has_all = is_lent && other.is_lent && is_alive && id != root;
                other.item.has_cell(&|sort, is_alias| (is_alias || has_all) && is_kin(sort))
            };
            is_alive && cell.frozen.is_some() && is_kin(&self.heap.identity(id).sort)
                || matches!(&cell.content, Object::Rows(other) if has_items(other))
        }))
    }

    /// Whether `item` is the one that this trip has of its list, and `list` can have it no other way.
    pub(super) fn is_new_to(&mut self, list: &Ref, item: &Object) -> bool {
        let (Some(walk), Some((source, taken))) = (&mut self.walk, as_item(item)) else {
            return false;
        };
        let id = list.handle.id;
        let is_new = walk.loops == self.place.loops
            && taken.at == walk.position
            && taken.changes[0] < walk.trip
            && [id, source.handle.id].iter().all(|&it| self.heap.identity(it).born <= walk.around)
            && matches!(self.heap.cell_in(walk.around, id).content.parts(), Some((Kind::List, [])))
            && !walk.borrowers.contains(&id);
        walk.borrowers.extend(is_new.then_some(id));
        is_new
    }

    /// Appends `item`, which `list` does not have yet. False if it is no item of a list in columns.
    pub(super) fn lend(&mut self, list: &Ref, item: &Object) -> Flow<bool> {
        let Some((source, taken)) = as_item(item) else { return Ok(false) };
        let id = list.handle.id;
        if !list.steps.is_empty() || id == source.handle.id || self.heap.overlaps(id).count() > 0 {
            return Ok(false);
        }
        let Items::Rows(lender) = self.items(&source)? else { return Ok(false) };
        if taken.changes[0] != lender.changes[0]
            || self.heap.cell(source.handle.id).frozen.is_some()
        {
            return Ok(false);
        }
        let rows = match self.items(list)? {
            Items::Rows(rows) => rows,
            Items::Known(record) if record.items.is_empty() => {
                Rc::new(Rows { changes: [self.b.int(0); LEVELS], ..lender.emptied(&mut self.b)? })
            }
            Items::Known(_) => return Ok(false),
        };
        let values = self.b.trusting(|b| lender.columns().get(b, taken.at))?.values();
        let (copy, _) = lender.item.fill(&mut self.b, &mut self.heap, &values)?;
        let (rows, values) = self.admit_copy(&rows, &[copy], true)?;
        let mut columns = rows.columns();
        columns.push(&mut self.b, &values)?;
        self.expose(source.handle.id, true);
        self.put(list, &Rows { is_lent: true, ..rows }, columns, None).map(|()| true)
    }

    /// Notes that something else is given an item of the list `id`, which is a list if `is_lent`.
    pub(super) fn expose(&mut self, id: CellId, is_lent: bool) {
        for id in Vec::from_iter(self.heap.overlaps(id).chain([id])) {
            if let Object::Rows(rows) = &self.heap.cell(id).content
                && (!rows.is_shared || is_lent && !rows.is_lent)
            {
                let is_lent = is_lent || rows.is_lent;
                let rows = Rows { is_shared: true, is_lent, ..Rows::clone(rows) };
                self.heap.cell_mut(id).content = Object::Rows(Rc::new(rows));
            }
        }
    }

    /// Stores one of the list's own items at `at`. False if `item` is anything else.
    pub(super) fn move_within(
        &mut self,
        list: &Ref,
        rows: &Rc<Rows>,
        at: Value,
        item: &Object,
    ) -> Flow<bool> {
        let Some((_, taken)) = as_item(item).filter(|it| it.0.is_same(list)) else {
            return Ok(false);
        };
        let (mut columns, first) = (rows.columns(), self.half_swap.take());
        if let Some(HalfSwap { before, after, length, from, to }) = first
            && after == **rows
            && (taken.at, taken.changes, &taken.item) == (to, before.changes, &before.item)
            && self.b.position_from_start(at, length)? == from
        {
            let values = packed(&self.b, &taken.copy);
            columns.set(&mut self.b, at, &values)?;
            let rows = Rows { item: before.item.clone(), ..after };
            return self.put(list, &rows, columns, Some(0)).map(|()| true);
        }
        if taken.changes != rows.changes || taken.item != rows.item {
            return Ok(false);
        }
        let length = rows.length(&mut self.b)?;
        let (to, values) = (self.b.position_from_start(at, length)?, packed(&self.b, &taken.copy));
        columns.set(&mut self.b, at, &values)?;
        let twice = Rows { item: rows.item.aliased(), is_shared: true, ..Rows::clone(rows) };
        self.put(list, &twice, columns, Some(0))?;
        if let Object::Rows(after) = &self.heap.cell(list.handle.id).content {
            let (before, after) = (rows.clone(), Rows::clone(after));
            self.half_swap = Some(HalfSwap { before, after, length, from: taken.at, to });
        }
        Ok(true)
    }
}
