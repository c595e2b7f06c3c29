//! Lists. One of known length holds its items; any other holds copies of them, in columns.
//!
//! A mutable item of the latter is a view of the list for as long as the list is not rearranged, and
//! then a copy that cannot be written.

use std::ops::Range;
use std::rc::Rc;

use super::iterate::MAX_REPEATED;
use super::memory::columns::{packed, unify};
use super::memory::heap::CellId;
use super::memory::object::{Kind, LEVELS, Object, Record, Ref, Rows, Sort};
use super::memory::union::Either;
use super::memory::view::{Step, Taken};
use super::{Exit, Flow, Machine, raise};
use crate::diagnostic::recurse;
use crate::ir::{Op, Problem, Value};
use crate::kernels::BinaryOp::{Add, And, Eq, Max, Min};
use crate::ops::value;

/// A run chooses among so many items that differ, or that something else holds, by branches.
const MAX_CHOICES: usize = 64;

/// How deep the objects in a list of unknown length may be.
const MAX_DEPTH: usize = 32;

/// What a list holds.
pub(super) enum Items {
    Known(Rc<Record>),
    Rows(Rc<Rows>),
}

fn items_mut(content: &mut Object) -> &mut Vec<Object> {
    let Object::Record(record) = content else { unreachable!("its length is known") };
    &mut Rc::make_mut(record).items
}

/// Whether it is made of numbers alone, so that columns hold it as well as anything.
pub(super) fn is_plain(object: &Object) -> bool {
    object.is_scalar() || object.as_tuple().is_some_and(|items| items.iter().all(is_plain))
}

impl Machine<'_> {
    pub(super) fn new_list(&mut self, items: impl IntoIterator<Item = Object>) -> Object {
        self.make(Sort::List, Object::record(Kind::List, items))
    }

    pub(super) fn items(&mut self, list: &Ref) -> Flow<Items> {
        match self.content(list)? {
            Object::Rows(rows) => Ok(Items::Rows(rows)),
            Object::Record(record) if record.kind == Kind::List => Ok(Items::Known(record)),
            _ => raise("TypeError", "this is not a list"),
        }
    }

    /// The place of `at` among `count` items, if it is a constant.
    pub(super) fn fixed_position(
        &self,
        at: Value,
        count: usize,
        what: &str,
    ) -> Flow<Option<usize>> {
        match self.b.known_int(at) {
            Some(at) if !(-(count as i64)..count as i64).contains(&at) => raise(
                "IndexError",
                format!("index {at} is out of range for {what} of length {count}"),
            ),
            None if count == 0 => raise("IndexError", format!("{what} of length 0 has no items")),
            at => Ok(at.map(|at| at.rem_euclid(count as i64) as usize)),
        }
    }

    pub(super) fn list_item(&mut self, list: &Ref, at: Value) -> Flow<Object> {
        let rows = match self.items(list)? {
            Items::Rows(rows) => rows,
            Items::Known(record) => {
                let is_known = self.b.constant(at).is_some() || record.items.iter().all(is_plain);
                if !is_known {
                    self.wish_constant(at, MAX_REPEATED as i64);
                }
                if is_known || !self.is_worth_loosening(list, &record.items) {
                    return self.pick(&record.items, at, "a list");
                }
                drop(record);
                self.loosen(list)?
            }
        };
        let copy = rows.columns().get(&mut self.b, at)?.values();
        let (item, cells) = self.copy_of(&rows.item, &copy)?;
        if cells.is_empty() {
            return Ok(item);
        }
        let length = rows.length(&mut self.b)?;
        let (at, token) = (self.b.position_from_start(at, length)?, self.item_token.clone());
        let (item_template, changes) = (rows.item.clone(), rows.changes);
        let taken = Taken {
            at,
            path: Vec::new(),
            sort: Sort::List,
            level: 0,
            changes,
            item: item_template,
            copy,
            token,
        };
        Ok(self.as_parts(&item, list, &taken))
    }

    /// The item that `at` names, which a run may choose.
    pub(super) fn pick(&mut self, items: &[Object], at: Value, what: &str) -> Flow<Object> {
        if let Some(at) = self.fixed_position(at, items.len(), what)? {
            return Ok(items[at].clone());
        }
        if items.iter().all(is_plain) {
            let unified = unify(&mut self.b, &mut self.heap, None, items)?;
            let reads = unified.items.concat();
            let lists = self.b.before_loops(&reads, |b| unified.list_of(b, &unified.items))?;
            let values = value::Rows::over(&unified.types, lists).get(&mut self.b, at)?.values();
            return Ok(unified.item.fill(&mut self.b, &mut self.heap, &values)?.0);
        }
        if items.len() > MAX_CHOICES {
            let message = format!(
                "a run can choose among at most {MAX_CHOICES} objects that differ or are shared"
            );
            return self.needs_constant(at, &message, "keep their numbers in one array");
        }
        let count = self.b.int(items.len() as i64);
        let position = self.b.list_position(at, count)?;
        self.choose(0..items.len(), position, &mut |_, at| Ok(items[at].clone()))
    }

    /// Does `action` for the one of `places` that a run has as `position`.
    fn choose(
        &mut self,
        places: Range<usize>,
        position: Value,
        action: &mut dyn FnMut(&mut Self, usize) -> Flow<Object>,
    ) -> Flow<Object> {
        if places.len() == 1 {
            return action(self, places.start);
        }
        let middle = places.start.midpoint(places.end);
        let is_low = self.b.with_number(crate::kernels::BinaryOp::Lt, position, middle as f64)?;
        self.branch(Some(is_low), &mut |this, is_low| {
            this.choose(
                if is_low { places.start..middle } else { middle..places.end },
                position,
                action,
            )
        })
    }

    /// Whether the items are all alike, and only the list has them.
    fn is_worth_loosening(&mut self, list: &Ref, items: &[Object]) -> bool {
        self.heap.sweep();
        let sort =
            |item: &Object| if let Object::Ref(it) = item { Some(it.sort.clone()) } else { None };
        let is_alike =
            items.iter().all(|item| sort(item).is_some() && sort(item) == sort(&items[0]));
        let is_data = |item: &Object| matches!(sort(item), Some(Sort::Array(..) | Sort::List));
        let is_own = list.steps.is_empty() && items.iter().all(|item| self.is_sole(item, true));
        items.len() > MAX_CHOICES || is_alike && is_own && items.iter().all(is_data)
    }

    /// Whether nothing else refers to what is mutable in `object`, or with `deeply` to what that holds.
    fn is_sole(&self, object: &Object, deeply: bool) -> bool {
        let all = |items: &[Object]| items.iter().all(|it| recurse(|| self.is_sole(it, deeply)));
        let is_mutable = |it: &Object| {
            it.any(&mut |it| matches!(it, Object::Ref(it) if !self.heap.identity(it.handle.id).is_atom))
        };
        match object {
            _ if !is_mutable(object) => true,
            Object::Record(record) => Rc::strong_count(record) == 1 && all(&record.items),
            Object::Either(either) => {
                Rc::strong_count(either) == 1
                    && either.options.iter().all(|it| self.is_sole(&it.1, deeply))
            }
            Object::Ref(it) => {
                let (id, cell) = (it.handle.id, self.heap.cell(it.handle.id));
                Rc::strong_count(&it.handle) == 1
                    && it.split_at_item().0.is_none()
                    && cell.frozen.is_none()
                    && !self.heap.overlaps(id).any(|other| self.heap.is_alive(other))
                    && (!deeply || cell.content.parts().is_none_or(|it| all(it.1)))
            }
            _ => true,
        }
    }

    /// A copy of `object` for columns to take. Whatever else has a part of it must not write that.
    ///
    /// `is_shared` is set if something else has a part. `is_inside` says that something has the whole.
    fn stow(
        &mut self,
        object: &Object,
        is_shared: &mut bool,
        (depth, is_inside): (usize, bool),
    ) -> Flow<Object> {
        if depth > MAX_DEPTH {
            let message = "a list whose length is not a constant cannot hold objects that refer to one another";
            return Err(Problem::misuse(message)
                .help("refer to them by position")
                .needing_constants()
                .into());
        }
        let is_sole = !is_inside && self.is_sole(object, false);
        let inner = (depth + 1, !is_sole);
        *is_shared |= !is_sole;
        self.b.spend(1)?;
        Ok(match object {
            Object::Record(record) => {
                let items = record.items.iter().map(|it| self.stow(it, is_shared, inner));
                Object::record(record.kind.clone(), items.collect::<Flow<Vec<_>>>()?)
            }
            Object::Either(either) => match self.facts.narrow(&mut self.b, object)? {
                Object::Either(_)
                    if !object
                        .any(&mut |it| matches!(it, Object::Ref(it) if !it.steps.is_empty())) =>
                {
                    let options = either
                        .options
                        .iter()
                        .map(|(code, it)| Ok((*code, self.stow(it, is_shared, inner)?)));
                    Object::Either(Rc::new(Either {
                        tag: either.tag,
                        options: options.collect::<Flow<_>>()?,
                    }))
                }
                _ => self.known(object).and_then(|it| self.stow(&it, is_shared, inner))?,
            },
            Object::Ref(it) if !self.heap.identity(it.handle.id).is_atom => {
                let content = match it.sort {
                    Sort::Array(..) => Object::Tensor(self.tensor(it)?),
                    _ => match self.load(it)? {
                        Object::Record(record) => {
                            let items =
                                record.items.iter().map(|it| self.stow(it, is_shared, inner));
                            Object::record(record.kind.clone(), items.collect::<Flow<Vec<_>>>()?)
                        }
                        other => self.stow(&other, is_shared, inner)?,
                    },
                };
                let is_alias =
                    it.split_at_item().0.is_some() || self.heap.cell(it.handle.id).frozen.is_some();
                if !is_sole {
                    self.freeze(it);
                }
                let is_disordered = !self.is_ordered(it);
                let copy = self.heap.make(it.sort.clone(), content);
                let cell = self.heap.cell_mut(copy.handle.id);
                (cell.is_disordered, cell.is_alias) = (is_disordered, is_alias);
                Object::Ref(copy)
            }
            Object::Rows(rows) => {
                *is_shared |= rows.is_shared;
                // Only a list that is no item is searched for those that are lent.
                let item = if rows.is_lent { rows.item.aliased() } else { rows.item.clone() };
                Object::Rows(Rc::new(Rows { item, is_lent: false, ..Rows::clone(rows) }))
            }
            Object::Unknown | Object::Refused(_) => self.known(object)?,
            other => other.clone(),
        })
    }

    fn freeze(&mut self, object: &Ref) {
        let (id, site) = (object.handle.id, self.b.site);
        if object.split_at_item().0.is_some() {
            return self.expose(id, false);
        }
        for id in Vec::from_iter(self.heap.overlaps(id).chain([id])) {
            if self.heap.cell(id).frozen.is_none() {
                self.heap.cell_mut(id).frozen = Some(site);
            }
        }
    }

    fn stowed(&mut self, items: &[Object], mut is_shared: bool) -> Flow<(Vec<Object>, bool)> {
        self.heap.sweep();
        let copies = items.iter().map(|item| self.stow(item, &mut is_shared, (0, false)));
        Ok((copies.collect::<Flow<_>>()?, is_shared))
    }

    fn rows_of(&mut self, items: &[Object]) -> Flow<Rows> {
        let (items, is_shared) = self.stowed(items, false)?;
        let unified = unify(&mut self.b, &mut self.heap, None, &items)?;
        refuse_unlike(&unified.item.root)?;
        let lists = unified.list_of(&mut self.b, &unified.items)?;
        Ok(Rows {
            item: unified.item,
            lists,
            changes: [self.b.int(0); LEVELS],
            is_shared,
            is_lent: false,
        })
    }

    /// Puts the items of a list, of which it has some, in columns.
    fn loosen(&mut self, list: &Ref) -> Flow<Rc<Rows>> {
        let rows = match self.items(list)? {
            Items::Rows(rows) => return Ok(rows),
            Items::Known(record) => Rc::new(self.rows_of(&record.items)?),
        };
        // It means what it did, so this is no write.
        match list.steps.is_empty() && self.heap.overlaps(list.handle.id).next().is_none() {
            true => self.heap.cell_mut(list.handle.id).content = Object::Rows(rows.clone()),
            false => self.store(list, Object::Rows(rows.clone()))?,
        }
        Ok(rows)
    }

    pub(super) fn loosen_cell(&mut self, id: CellId) -> Flow<()> {
        let content = self.facts.narrow(&mut self.b, &self.heap.cell(id).content)?;
        if let Some((Kind::List, items @ [_, ..])) = content.parts() {
            self.heap.cell_mut(id).content = Object::Rows(Rc::new(self.rows_of(items)?));
        }
        Ok(())
    }

    /// `rows` in a form that suits `item` too, and the values of that.
    fn admit(&mut self, rows: &Rc<Rows>, item: &Object) -> Flow<(Rows, value::Val)> {
        let (items, is_shared) = self.stowed(std::slice::from_ref(item), rows.is_shared)?;
        self.admit_copy(rows, &items, is_shared)
    }

    pub(super) fn admit_copy(
        &mut self,
        rows: &Rc<Rows>,
        item: &[Object],
        is_shared: bool,
    ) -> Flow<(Rows, value::Val)> {
        let mut unified = unify(&mut self.b, &mut self.heap, Some(rows), item)?;
        refuse_unlike(&unified.item.root)?;
        let item = if unified.item == rows.item { rows.item.clone() } else { unified.item };
        let rows = Rows { item, lists: unified.lists.remove(0), is_shared, ..**rows };
        Ok((rows, packed(&self.b, &unified.items[0])))
    }

    /// Stores `rows` with new `columns`, and counts a change at `level`.
    pub(super) fn put(
        &mut self,
        list: &Ref,
        rows: &Rows,
        columns: value::Rows,
        level: Option<usize>,
    ) -> Flow<()> {
        let mut rows = rows.with(columns);
        if let Some(level) = level {
            rows.changes[level] = self.b.with_number(Add, rows.changes[level], 1)?;
        }
        // Putting one of its own items in it has made it shared.
        rows.is_shared |= matches!(&self.heap.cell(list.handle.id).content, Object::Rows(now) if now.is_shared && list.steps.is_empty());
        self.store(list, Object::Rows(Rc::new(rows)))
    }

    pub(super) fn append(&mut self, list: &Ref, item: &Object) -> Flow<()> {
        if self.is_new_to(list, item) && self.lend(list, item)? {
            return Ok(());
        }
        let Items::Rows(rows) = self.items(list)? else {
            return self.change(list, |content| items_mut(content).push(item.clone()));
        };
        let (rows, values) = self.admit(&rows, item)?;
        let mut columns = rows.columns();
        columns.push(&mut self.b, &values)?;
        self.put(list, &rows, columns, None)
    }

    /// The place of `at` in a list of known length. If only a run can tell, the list gets columns.
    fn place_in(&mut self, list: &Ref, at: Value) -> Flow<Result<usize, Rc<Rows>>> {
        if let Items::Known(record) = self.items(list)?
            && let Some(at) = self.fixed_position(at, record.items.len(), "a list")?
        {
            return Ok(Ok(at));
        }
        self.loosen(list).map(Err)
    }

    pub(super) fn set_list_item(&mut self, list: &Ref, at: Value, item: &Object) -> Flow<()> {
        if let Object::Ref(new) = item
            && let (Some((from, taken)), []) = new.split_at_item()
            && let Items::Rows(rows) = self.items(list)?
        {
            // `xs[i] += 1` stores what it has read.
            let length = rows.length(&mut self.b)?;
            let position = self.b.position_from_start(at, length)?;
            // An index that may be negative has had a length added, which a run must find unchanged.
            let is_here = taken.at == position
                || self.b.expr(taken.at).is_some_and(|it| match (&it.op, &it.args[..]) {
                    (Op::Select, &[.., last]) => {
                        last == at
                            && self
                                .b
                                .expr(position)
                                .is_some_and(|other| other.args[0] == it.args[0])
                    }
                    (Op::Binary(Add), args) => {
                        args.contains(&at) && self.b.known_int(at).is_some_and(|at| at < 0)
                    }
                    _ => false,
                });
            if is_here
                && taken.path.is_empty()
                && from.is_same(list)
                && taken.changes[0] == rows.changes[0]
            {
                let is_same = self.b.binary(Eq, taken.at, position)?;
                return Ok(self.b.check(is_same, &format!("{MOVED}; {TAKE_AGAIN}"), &[])?);
            }
        }
        if let Items::Known(record) = self.items(list)?
            && self.b.constant(at).is_none()
            && !record.items.iter().all(is_plain)
            && !self.is_worth_loosening(list, &record.items)
        {
            let (places, count) = (0..record.items.len(), self.b.int(record.items.len() as i64));
            let position = self.b.list_position(at, count)?;
            let mut set = |this: &mut Self, at: usize| {
                this.change(list, |content| {
                    std::mem::replace(&mut items_mut(content)[at], item.clone())
                })
                .map(|_| Object::None)
            };
            return self.choose(places, position, &mut set).map(drop);
        }
        let rows = match self.place_in(list, at)? {
            Ok(at) => return self.change(list, |content| items_mut(content)[at] = item.clone()),
            Err(rows) => rows,
        };
        if self.move_within(list, &rows, at, item)? {
            return Ok(());
        }
        let (rows, values) = self.admit(&rows, item)?;
        let mut columns = rows.columns();
        columns.set(&mut self.b, at, &values)?;
        self.put(list, &rows, columns, Some(0))
    }

    pub(super) fn insert(&mut self, list: &Ref, at: Value, item: &Object) -> Flow<()> {
        let length = self.list_length(list)?;
        let at = self.b.position_from_start(at, length)?;
        let at = self.b.with_number(Max, at, 0)?;
        let at = if self.b.known_int(length) == Some(0) {
            length
        } else {
            self.b.binary(Min, at, length)?
        };
        if let (Items::Known(_), Some(at)) = (self.items(list)?, self.b.known_int(at)) {
            return self
                .change(list, |content| items_mut(content).insert(at as usize, item.clone()));
        }
        let rows = self.loosen(list)?;
        let (rows, values) = self.admit(&rows, item)?;
        let mut columns = rows.columns();
        columns.insert(&mut self.b, at, &values)?;
        self.put(list, &rows, columns, Some(0))
    }

    pub(super) fn pop(&mut self, list: &Ref, at: Value) -> Flow<Object> {
        let rows = match self.place_in(list, at)? {
            Ok(at) => return self.change(list, |content| items_mut(content).remove(at)),
            Err(rows) => rows,
        };
        let mut columns = rows.columns();
        let values = if self.b.known_int(at) == Some(-1) {
            columns.pop(&mut self.b)?
        } else {
            let (item, length) = (columns.get(&mut self.b, at)?, rows.length(&mut self.b)?);
            let at = self.b.position_from_start(at, length)?;
            columns.remove(&mut self.b, at)?;
            item
        };
        self.put(list, &rows, columns, Some(0))?;
        self.heap.sweep();
        if Rc::strong_count(&self.item_token) > 1 || self.is_held(list, &rows, None)? {
            return Ok(self.copy_of(&rows.item, &values.values())?.0);
        }
        Ok(rows.item.fill(&mut self.b, &mut self.heap, &values.values())?.0)
    }

    /// Gives `list` the items of `other`, which nothing else has.
    pub(super) fn take_items(&mut self, list: &Ref, other: &Ref) -> Flow<()> {
        let (old, new) = (self.items(list)?, self.items(other)?);
        let Items::Rows(old) = old else {
            let content = self.content(other)?;
            return self.store(list, content);
        };
        // It keeps its counts, by which the items that were taken of it know that it has changed.
        let mut rows = match new {
            Items::Known(record) if record.items.is_empty() => old.emptied(&mut self.b)?,
            _ => Rows { changes: old.changes, ..Rows::clone(&*self.loosen(other)?) },
        };
        // Those items must not be read once the list no longer tells that others hold them.
        if old.is_shared && (old.item != rows.item || old.is_lent && !rows.is_lent) {
            for count in &mut rows.changes[1..] {
                *count = self.b.with_number(Add, *count, 1)?;
            }
        }
        self.put(list, &rows, rows.columns(), Some(0))
    }

    pub(super) fn list_length(&mut self, list: &Ref) -> Flow<Value> {
        Ok(match self.items(list)? {
            Items::Known(record) => self.b.int(record.items.len() as i64),
            Items::Rows(rows) => rows.length(&mut self.b)?,
        })
    }

    /// An item with these `values`, which cannot be written, and its cells.
    fn copy_of(
        &mut self,
        item: &super::memory::template::Template,
        values: &[Value],
    ) -> Flow<(Object, Vec<Ref>)> {
        let (object, cells) = item.fill(&mut self.b, &mut self.heap, values)?;
        cells.iter().for_each(|it| self.heap.cell_mut(it.handle.id).frozen = Some(self.b.site));
        Ok((object, cells))
    }

    /// `object`, which is at `place` in a copy of an item, with views of `list` for its cells.
    fn as_parts(&self, object: &Object, list: &Ref, place: &Taken) -> Object {
        let has_cells = |it: &Object| it.any(&mut |it| matches!(it, Object::Ref(_)));
        match object {
            Object::Ref(it)
                if place.level + 1 < LEVELS && !self.heap.identity(it.handle.id).is_atom =>
            {
                let taken =
                    Taken { sort: it.sort.clone(), level: place.level + 1, ..place.clone() };
                let steps = [&list.steps[..], &[Step::Item(Rc::new(taken))]].concat();
                Object::Ref(Ref { handle: list.handle.clone(), steps, sort: it.sort.clone() })
            }
            Object::Record(record) if has_cells(object) => {
                let part = |(at, item)| self.as_parts(item, list, &place.further(at));
                Object::record(record.kind.clone(), record.items.iter().enumerate().map(part))
            }
            Object::Either(either)
                if either.options.iter().filter(|it| has_cells(&it.1)).count() == 1 =>
            {
                let options =
                    either.options.iter().map(|(code, it)| (*code, self.as_parts(it, list, place)));
                Object::Either(Rc::new(Either { tag: either.tag, options: options.collect() }))
            }
            other => other.clone(),
        }
    }

    /// The cell at `path` in a copy of an item.
    fn cell_at(&self, object: &Object, path: &[usize], sort: &Sort) -> Option<Ref> {
        match (object, path) {
            (Object::Either(either), _) => {
                either.options.iter().find_map(|it| self.cell_at(&it.1, path, sort))
            }
            (Object::Ref(it), []) => (it.sort == *sort).then(|| it.clone()),
            (Object::Ref(it), [_, rest @ ..]) => {
                self.cell_at(&self.heap.cell(it.handle.id).content, rest, sort)
            }
            (Object::Record(record), [at, rest @ ..]) => {
                self.cell_at(record.items.get(*at)?, rest, sort)
            }
            _ => None,
        }
    }

    /// Whether `list` has had no change at `levels` since the item was taken.
    fn is_unchanged(&mut self, rows: &Rows, taken: &Taken, levels: Range<usize>) -> Flow<Value> {
        let mut all = self.b.bool(true);
        for level in levels.filter(|&level| rows.changes[level] != taken.changes[level]) {
            let is_same = self.b.binary(Eq, rows.changes[level], taken.changes[level])?;
            all = self.b.binary(And, all, is_same)?;
        }
        Ok(all)
    }

    /// A copy of the whole item as it is now, and the cell that `taken` names in it. `None` if it may have moved.
    fn item_now(&mut self, rows: &Rows, taken: &Taken) -> Flow<Option<(Object, Ref, Vec<Value>)>> {
        let is_in_place = self.is_unchanged(rows, taken, 0..taken.level)?;
        if !self.holds(is_in_place)? {
            return Ok(None);
        }
        let values = self.b.trusting(|b| rows.columns().get(b, taken.at))?.values();
        let (item, _) = self.copy_of(&rows.item, &values)?;
        Ok(self.cell_at(&item, &taken.path, &taken.sort).map(|cell| (item, cell, values)))
    }

    pub(super) fn load_item(&mut self, list: &Ref, taken: &Taken) -> Flow<Object> {
        let Items::Rows(rows) = self.items(list)? else { return moved() };
        if let Some((_, cell, copy)) = self.item_now(&rows, taken)? {
            let place =
                Taken { changes: rows.changes, item: rows.item.clone(), copy, ..taken.further(0) };
            return Ok(self.as_parts(&self.heap.cell(cell.handle.id).content, list, &place));
        }
        let is_as_it_was = self.is_unchanged(&rows, taken, taken.level..LEVELS)?;
        if self.b.check(is_as_it_was, &format!("{MOVED}; {TAKE_AGAIN}"), &[]).is_err() {
            return moved();
        }
        let (item, _) = self.copy_of(&taken.item, &taken.copy)?;
        let cell = self.cell_at(&item, &taken.path, &taken.sort).ok_or(Exit::Unknown)?;
        Ok(self.heap.cell(cell.handle.id).content.clone())
    }

    pub(super) fn store_item(&mut self, list: &Ref, taken: &Taken, content: &Object) -> Flow<()> {
        let Items::Rows(rows) = self.items(list)? else { return moved() };
        if self.is_held(list, &rows, Some(&taken.sort))? {
            let message = "cannot change an item of this list: its length is not a constant, and something else may hold the item too";
            return Err(Problem::misuse(message)
                .help("put a `.copy()` of each item in the list")
                .needing_constants()
                .into());
        }
        let Some((item, cell, _)) = self.item_now(&rows, taken)? else { return moved() };
        // The parts that it has kept are where they were.
        let (mut is_shared, old) = (rows.is_shared, self.heap.cell(cell.handle.id).content.clone());
        let mut own = |this: &mut Self, new: &Object, at: usize| match (
            new,
            old.parts().and_then(|it| it.1.get(at)),
        ) {
            (_, Some(old)) if this.is_part(new, list, &rows, &taken.further(0).further(at)) => {
                Ok(old.clone())
            }
            _ => this.stow(new, &mut is_shared, (0, false)),
        };
        self.heap.cell_mut(cell.handle.id).content = match content {
            Object::Record(record) => {
                let items = record.items.iter().enumerate().map(|(at, new)| own(self, new, at));
                Object::record(record.kind.clone(), items.collect::<Flow<Vec<_>>>()?)
            }
            other => own(self, other, usize::MAX)?,
        };
        let (rows, values) = self.admit_copy(&rows, &[item], is_shared)?;
        // These frozen copies would count as holders.
        drop((cell, old));
        let mut columns = rows.columns();
        self.b.trusting(|b| columns.set(b, taken.at, &values))?;
        self.put(list, &rows, columns, Some(taken.level))
    }

    /// Whether `object` is the part of `list` at `place`.
    fn is_part(&self, object: &Object, list: &Ref, rows: &Rows, place: &Taken) -> bool {
        let Object::Ref(object) = object else { return false };
        let (Some((from, taken)), []) = object.split_at_item() else { return false };
        from.is_same(list)
            && (taken.at, &taken.path) == (place.at, &place.path)
            && taken.changes[..taken.level] == rows.changes[..taken.level]
    }
}

impl Taken {
    fn further(&self, at: usize) -> Self {
        Self { path: [&self.path[..], &[at]].concat(), ..self.clone() }
    }
}

const MOVED: &str = "this was taken from a list whose length is not a constant, and the list has been rearranged since";
const TAKE_AGAIN: &str = "take it from the list again, or take a `.copy()`";

fn moved<T>() -> Flow<T> {
    Err(Problem::misuse(MOVED).help(TAKE_AGAIN).needing_constants().into())
}

fn refuse_unlike(item: &Object) -> Flow<()> {
    if let Object::Refused(problem) = item { Err(Problem::clone(problem).into()) } else { Ok(()) }
}
