//! The columns that hold a list whose length is not a constant: one for each hole of its items' template.

use std::rc::Rc;

use super::heap::Heap;
use super::merge::{Merge, Part, Way};
use super::object::{LEVELS, Object, Rows};
use super::template::Template;
use crate::ir::{Builder, Built, Dim, TensorType, Type, Value};
use crate::kernels::DType;
use crate::ops::value::{self, Val};

/// Lists and items that have been given one template.
pub(crate) struct Unified {
    pub item: Rc<Template>,
    /// The types of the holes, with the sizes that all agree on.
    pub types: Vec<Type>,
    pub lists: Vec<Vec<Value>>,
    pub items: Vec<Vec<Value>>,
}

impl Rows {
    pub fn columns(&self) -> value::Rows {
        value::Rows::over(&self.item.types, self.lists.clone())
    }

    pub fn length(&self, b: &mut Builder) -> Built<Value> {
        b.list_length(self.lists[0])
    }

    pub fn emptied(&self, b: &mut Builder) -> Built<Self> {
        let empty = |&list: &Value| b.placeholder(&b.type_of(list).clone());
        Ok(Self { lists: self.lists.iter().map(empty).collect::<Built<_>>()?, ..self.clone() })
    }

    pub fn with(&self, columns: value::Rows) -> Self {
        Self { lists: columns.lists, ..self.clone() }
    }
}

/// The values of an item's holes, as columns take them.
pub(crate) fn packed(b: &Builder, values: &[Value]) -> Val {
    Val::tuple(values.iter().map(|&value| match b.is_list(value) {
        true => Val::Rows(Rc::new(value.into())),
        false => value.into(),
    }))
}

/// Gives `list` and `items`, whose cells nothing else has, one template.
pub(crate) fn unify(
    b: &mut Builder,
    heap: &mut Heap,
    list: Option<&Rc<Rows>>,
    items: &[Object],
) -> Built<Unified> {
    let mut merge = Merge { ways: vec![Way::default()], ..Merge::new(b, heap, &[]) };
    let items = Vec::from_iter(items.iter().map(|item| (0, item.clone())));
    merge.unify(&Vec::from_iter(list.map(|list| (0, list.clone()))), &items)
}

impl Unified {
    /// A list of some of the items.
    pub fn list_of(&self, b: &mut Builder, items: &[Vec<Value>]) -> Built<Vec<Value>> {
        let mut columns = value::Rows::without_items(b, &self.types)?;
        items.iter().try_for_each(|item| columns.push_new(b, &packed(b, item)))?;
        Ok(columns.lists)
    }
}

impl Merge<'_> {
    /// Merges lists of different lengths.
    pub(super) fn rows(&mut self, parts: &[Part]) -> Built<Object> {
        let (mut lists, mut items) = (Vec::new(), Vec::new());
        for Part { way, object, .. } in parts {
            match object {
                Object::Rows(rows) => lists.push((*way, rows.clone())),
                _ => items
                    .extend(object.parts().iter().flat_map(|it| it.1).map(|it| (*way, it.clone()))),
            }
        }
        if items.iter().any(|(_, item)| item.any(&mut |it| matches!(it, Object::Unknown))) {
            return Ok(Object::Unknown);
        }
        let unified = self.unify(&lists, &items)?;
        let (mut converted, mut rest) = (unified.lists.iter(), &unified.items[..]);
        let (mut each, mut is_shared, mut is_lent) = (Vec::new(), false, false);
        for Part { way, object, .. } in parts {
            each.push(match object {
                Object::Rows(rows) => {
                    is_shared |= rows.is_shared;
                    is_lent |= rows.is_lent;
                    (*way, [converted.next().expect("a list"), &rows.changes[..]].concat())
                }
                _ => {
                    let count = object.parts().map_or(0, |it| it.1.len());
                    let own = rest.split_off(..count).expect("its items");
                    let lists = self.on(*way, |b, _| unified.list_of(b, own))?;
                    (*way, [lists, vec![self.b.int(0); LEVELS]].concat())
                }
            });
        }
        let column = |at| self.hole(&Vec::from_iter(each.iter().map(|it| (it.0, it.1[at]))));
        let mut lists = Vec::from_iter((0..each[0].1.len()).map(column));
        let changes = lists.split_off(lists.len() - LEVELS).try_into().expect("the counts");
        Ok(Object::Rows(Rc::new(Rows { item: unified.item, lists, changes, is_shared, is_lent })))
    }

    fn unify(&mut self, lists: &[(usize, Rc<Rows>)], items: &[(usize, Object)]) -> Built<Unified> {
        // An item of each list is read in a block of its own, which converts the list if need be.
        let (mut ways, mut parts) = (Vec::new(), Vec::new());
        for (way, rows) in lists {
            let (scope, object) = self.on(*way, |b, heap| {
                b.scoped(|b| {
                    let at = b.trip_param();
                    let values = b.trusting(|b| rows.columns().get(b, at))?.values();
                    Ok(rows.item.fill(b, heap, &values)?.0)
                })
            })?;
            let scopes = [&self.ways[*way].scopes[..], &[self.scopes.len()]].concat();
            self.scopes.push(Some(scope));
            parts.push(Part { way: ways.len(), object, guard: None });
            ways.push(Way { scopes, ..self.ways[*way] });
        }
        for (way, object) in items {
            parts.push(Part { way: ways.len(), object: object.clone(), guard: None });
            ways.push(self.ways[*way].clone());
        }
        let scopes = std::mem::take(&mut self.scopes);
        let mut inner =
            Merge { scopes, ways, is_inline: true, ..Merge::new(self.b, self.heap, self.paths) };
        let unified = inner.items(parts, lists);
        self.scopes = inner.scopes;
        unified
    }

    fn items(&mut self, parts: Vec<Part>, lists: &[(usize, Rc<Rows>)]) -> Built<Unified> {
        let root = self.object(parts)?;
        let mut merged = self.finish(Template { root, ..Template::default() });
        // Something must count the items.
        if merged.template.types.is_empty() {
            merged.template.types.push(Type::Tensor(TensorType::scalar(DType::Bool)));
            merged.values.push(vec![None; self.ways.len()]);
        }
        let types = merged.template.types.clone();
        merged.template.types.iter_mut().for_each(|of| *of = of.map_dims(|_, _| Dim::Unknown));
        let (item, mut rows) = (Rc::new(merged.template), Vec::new());
        for way in 0..self.ways.len() {
            let value = |b: &mut Builder, (each, of): (&Vec<Option<Value>>, &Type)| {
                each[way].map_or_else(|| b.placeholder(of), Ok)
            };
            let values =
                |b: &mut Builder| merged.values.iter().zip(&types).map(|it| value(b, it)).collect();
            rows.push(self.on(way, |b, _| -> Built<Vec<_>> { values(b) })?);
        }
        let items = rows.split_off(lists.len());
        for (way, ((_, list), values)) in lists.iter().zip(&mut rows).enumerate() {
            *values = match list.item == item {
                true => list.lists.clone(),
                false => self.converted(way, list, &types, values)?,
            };
        }
        Ok(Unified { item, types, lists: rows, items })
    }

    /// Makes the block of a way, which has an item of `list` as `values`, a loop that collects those.
    fn converted(
        &mut self,
        way: usize,
        list: &Rows,
        types: &[Type],
        values: &[Value],
    ) -> Built<Vec<Value>> {
        let at = self.ways[way].scopes.pop().expect("it has a block");
        let body = self.scopes[at].take().expect("the block is closed");
        self.on(way, |b, _| {
            let (empty, count) = (value::Rows::without_items(b, types)?.lists, list.length(b)?);
            let carried = Vec::from_iter(empty.iter().map(|&it| b.type_of(it).clone()));
            b.reopen(body);
            let mut columns =
                value::Rows::over(types, carried.iter().map(|of| b.param(of.clone())).collect());
            let pushed = columns.push_new(b, &packed(b, values));
            let (mut body, always) = (b.close(), b.bool(true));
            pushed?;
            body.block.results = [vec![always], columns.lists].concat();
            Ok(b.finish_loop(&[vec![count, always], empty].concat(), body, carried)[1..].to_vec())
        })
    }
}
