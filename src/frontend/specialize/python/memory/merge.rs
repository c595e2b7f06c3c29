//! Finds what the objects on several paths have in common, and the values that carry the rest.
//!
//! A variable that holds different mutable objects gets a new cell, a mirror, so that the code after
//! it reads and writes one value. `sharing` notes which older object that cell may be.

use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};

use super::heap::{Cell, CellId, Handle, Heap, Region};
use super::object::{Kind, Object, Record, Ref, Rows, Sort};
use super::template::{Fresh, Template, cell_hole, value_hole};
use super::union::{Either, Facts, Mixed, Types, code};
use super::view::{self, Step, are_alike, operands};
use crate::diagnostic::recurse;
use crate::ir::{Builder, Built, Dim, Interval, Problem, Scope, Type, Unwrapped, Value};
use crate::kernels::{self, BinaryOp, DType};
use crate::ops::value::{Num, numpy_promoted};

/// The most types that one variable may have.
const MAX_OPTIONS: usize = 64;

const EXACT_IN_FLOATS: Interval = Interval { low: -(1 << 53), high: 1 << 53 };

/// The end of a branch or of a trip.
#[derive(Default)]
pub(crate) struct Path {
    /// `None` for the way into a loop, which is in the open block.
    pub scope: Option<Scope>,
    pub region: Region,
    pub facts: Facts,
    pub result: Object,
    /// An earlier attempt at a loop's body, which counts only for its types.
    pub is_draft: bool,
}

/// What a path must do before it can be joined.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Chore {
    Freshen(CellId),
    Push(CellId),
    /// Make the list one whose length is not a constant.
    Loosen(CellId),
}

pub(crate) struct Merged {
    pub template: Template,
    /// For each hole, its value on each way, if that has one.
    pub values: Vec<Vec<Option<Value>>>,
    pub chores: Vec<(usize, Chore)>,
}

/// One of the things that are merged: a path, or an item of a list on one.
#[derive(Clone, Default)]
pub(super) struct Way {
    pub path: Option<usize>,
    /// The blocks to open, among [`Merge::scopes`], to get there.
    pub scopes: Vec<usize>,
}

/// An object on one way, which is there only where `guard` holds.
#[derive(Clone)]
pub(super) struct Part {
    pub way: usize,
    pub object: Object,
    pub guard: Option<Value>,
}

/// What a new cell is on one way.
#[derive(Clone, PartialEq)]
pub(super) struct Source {
    pub way: usize,
    pub cell: CellId,
    pub steps: Vec<Step>,
    pub guard: Option<Value>,
}

pub(super) struct Phi {
    pub sources: Vec<Source>,
    pub fresh: Fresh,
}

pub(crate) struct Merge<'m> {
    pub(super) b: &'m mut Builder,
    pub(super) heap: &'m mut Heap,
    pub(super) paths: &'m [Path],
    pub(super) scopes: Vec<Option<Scope>>,
    pub(super) ways: Vec<Way>,
    /// The objects are items of a list, so each value is a hole and each cell a new one.
    pub(super) is_inline: bool,
    /// What differs between the ways is unknown, since only checking goes both.
    pub(super) is_uncertain: bool,
    /// Each number gets a hole, though the ways agree on it.
    pub(super) is_forced: bool,
    pub(super) holes: IndexMap<(Vec<Option<Value>>, usize), Type>,
    pub(super) phis: Vec<Phi>,
    /// The new cells by the first of their sources.
    pub(super) by_source: IndexMap<(usize, CellId), Vec<usize>>,
    pub(super) chores: Vec<(usize, Chore)>,
}

impl<'m> Merge<'m> {
    pub(super) fn new(b: &'m mut Builder, heap: &'m mut Heap, paths: &'m [Path]) -> Self {
        let (scopes, ways, holes, phis, by_source, chores) = Default::default();
        let (is_inline, is_uncertain, is_forced) = Default::default();
        Self {
            b,
            heap,
            paths,
            scopes,
            ways,
            is_inline,
            is_uncertain,
            is_forced,
            holes,
            phis,
            by_source,
            chores,
        }
    }

    /// Joins `paths`. The numbers in the `forced` slots are taken to vary.
    pub fn paths(
        b: &mut Builder,
        heap: &mut Heap,
        paths: &mut [Path],
        forced: &[usize],
        is_uncertain: bool,
    ) -> Built<Merged> {
        heap.sweep();
        let scopes = paths.iter_mut().map(|path| path.scope.take()).collect();
        let ways = (0..paths.len()).map(|at| Way { path: Some(at), scopes: vec![at] }).collect();
        let mut merge = Merge { scopes, ways, is_uncertain, ..Merge::new(b, heap, paths) };
        let merged = merge.state(forced);
        let scopes = merge.scopes;
        paths.iter_mut().zip(scopes).for_each(|(path, scope)| path.scope = scope);
        merged
    }

    fn state(&mut self, forced: &[usize]) -> Built<Merged> {
        let (paths, mut template) = (self.paths, Template::default());
        let each = |get: &dyn Fn(&Path) -> Object| {
            let part = |(way, path)| Part { way, object: get(path), guard: None };
            Vec::from_iter(paths.iter().enumerate().map(part))
        };
        let written = paths.iter().flat_map(|path| path.region.slots.keys());
        let mut slots = Vec::from_iter(written.chain(forced).copied());
        slots.sort_unstable();
        slots.dedup();
        self.b.spend(slots.len() / 16)?;
        for at in slots {
            let before = self.heap.slot(at).clone();
            self.is_forced = before.is_scalar() && forced.binary_search(&at).is_ok();
            let object =
                self.object(each(&|path| path.region.slots.get(&at).unwrap_or(&before).clone()))?;
            template.slots.extend((object != before).then_some((at, object)));
        }
        self.is_forced = false;
        template.root = self.object(each(&|path| path.result.clone()))?;

        let mut cells = Vec::from_iter(paths.iter().flat_map(|it| it.region.cells.keys().copied()));
        cells.retain(|&id| self.heap.is_alive(id) || self.heap.overlaps(id).next().is_some());
        cells.sort_unstable();
        cells.dedup();
        for id in cells {
            let whole = |way| Source { way, cell: id, steps: Vec::new(), guard: None };
            let sources = Vec::from_iter((0..paths.len()).map(whole));
            let mut cell = self.common(&sources)?;
            cell.origins.clone_from(&self.heap.cell(id).origins);
            self.join_marks(id, &mut cell);
            template.changed.extend((cell != *self.heap.cell(id)).then_some((id, cell)));
        }
        self.trace_sharing()?;
        Ok(self.finish(template))
    }

    pub(super) fn finish(&mut self, mut template: Template) -> Merged {
        template.fresh = self.phis.drain(..).map(|phi| phi.fresh).collect();
        let values;
        (values, template.types) = self.holes.drain(..).map(|((each, _), of)| (each, of)).unzip();
        Merged { template, values, chores: std::mem::take(&mut self.chores) }
    }

    /// Builds at the end of a way.
    pub(super) fn on<T>(
        &mut self,
        way: usize,
        build: impl FnOnce(&mut Builder, &mut Heap) -> Built<T>,
    ) -> Built<T> {
        let mut opened = self.ways[way].scopes.clone();
        opened.retain(|&at| self.scopes[at].take().map(|scope| self.b.reopen(scope)).is_some());
        let built = build(self.b, self.heap);
        opened.into_iter().rev().for_each(|at| self.scopes[at] = Some(self.b.close()));
        built
    }

    /// A cell as a way leaves it.
    pub(super) fn cell(&self, way: usize, id: CellId) -> &Cell {
        let changed = self.ways[way].path.and_then(|at| self.paths[at].region.cells.get(&id));
        changed.unwrap_or_else(|| self.heap.cell(id))
    }

    /// Whether the way can still do it.
    pub(super) fn require(&mut self, way: usize, chore: Chore) -> bool {
        let path = self.ways[way].path.filter(|&at| !self.is_inline && !self.paths[at].is_draft);
        self.chores.extend(path.map(|at| (at, chore)));
        path.is_some()
    }

    /// What stands for the value that each of some ways has.
    pub(super) fn hole(&mut self, values: &[(usize, Value)]) -> Value {
        let (first, is_own) = (values[0].1, self.is_inline || self.is_forced);
        if !is_own && values.iter().all(|it| it.1 == first) && self.b.is_visible(first) {
            return first;
        }
        let of = self.b.type_of(first).map_dims(|axis, dim| {
            let agrees = values.iter().all(|it| self.b.dims(it.1)[axis] == *dim);
            if agrees { self.b.visible_dim(dim) } else { Dim::Unknown }
        });
        let mut each = vec![None; self.ways.len()];
        values.iter().for_each(|&(way, value)| each[way] = Some(value));
        // Values that are equal on every way stay one value.
        let own = if is_own { self.holes.len() + 1 } else { 0 };
        value_hole(self.holes.insert_full((each, own), of).0)
    }

    pub(super) fn object(&mut self, given: Vec<Part>) -> Built<Object> {
        self.b.spend(1 + given.len() / 4)?;
        let first = &given[0].object;
        let is_same = |part: &Part| match (&part.object, first) {
            (Object::Record(ours), Object::Record(theirs)) => Rc::ptr_eq(ours, theirs),
            _ => false,
        };
        // No two paths can make the same record, so it is older than they are.
        if !self.is_inline && given.len() > 1 && given.iter().all(is_same) {
            return Ok(first.clone());
        }
        let is_lost = self.is_uncertain
            && !matches!(first, Object::Tensor(_))
            && !given.iter().all(|part| self.look_alike(&part.object, first));
        if is_lost {
            let mut is_container =
                |it: &Object| matches!(it, Object::Ref(it) if !matches!(it.sort, Sort::Array(..)));
            self.heap.has_lost_track |= given.iter().any(|part| part.object.any(&mut is_container));
            return Ok(Object::Unknown);
        }

        // Each option of each way joins those that are like it. `tags` has its old and its new code.
        let (mut groups, mut tags) = (Vec::<Vec<Part>>::new(), Vec::new());
        for Part { way, object, guard } in given {
            let facts = self.ways[way].path.map(|at| &self.paths[at].facts);
            let object = match (facts, &object) {
                (Some(facts), Object::Either(_) | Object::Mixed(_)) => {
                    self.on(way, |b, _| facts.narrow(b, &object))?
                }
                // A constant of 64 bits, as a hash starts with, can then vary.
                (_, &Object::Number(number))
                    if let Some(&Unwrapped::Literal(exact)) =
                        self.b.unwrapped.get(&number.value)
                        && let Ok(bits) = u64::try_from(exact) =>
                {
                    let bits = self.b.int(bits as i64);
                    Num { value: self.b.cast(bits, DType::UInt64)?, ..number }.into()
                }
                _ => object,
            };
            let (tag, options) = match object {
                Object::Either(either) => (Some(either.tag), either.options.clone()),
                other => (None, vec![(0, other)]),
            };
            let mut codes = Vec::new();
            for (old, object) in options {
                if matches!(object, Object::Unknown) {
                    return Ok(object);
                }
                let has_code = |b: &mut Builder, _: &mut Heap| {
                    let Some(tag) = tag else { return Ok(guard) };
                    let has = b.with_number(BinaryOp::Eq, tag, old as f64)?;
                    guard.map_or(Ok(has), |outer| b.binary(BinaryOp::And, outer, has)).map(Some)
                };
                let guard = self.on(way, has_code)?;
                let fits = |group: &Vec<Part>| {
                    group[group.len() - 1].way != way && self.go_together(&group[0].object, &object)
                };
                let is_best = |group: &Vec<Part>| {
                    fits(group) && self.is_inexact(&group[0].object) == self.is_inexact(&object)
                };
                let at = groups
                    .iter()
                    .position(is_best)
                    .or_else(|| groups.iter().position(fits))
                    .unwrap_or(groups.len());
                groups.resize_with(groups.len().max(at + 1), Vec::new);
                groups[at].push(Part { way, object, guard });
                codes.push((old, at as i64));
            }
            tags.push((way, tag, codes));
            if groups.len() > MAX_OPTIONS {
                let message =
                    format!("this has over {MAX_OPTIONS} types, by the path that a run takes");
                return Ok(Object::refused(Problem::misuse(message).needing_constants()));
            }
        }
        if let [_] = groups[..] {
            return recurse(|| self.alike(groups.remove(0)));
        }
        let mut values = Vec::new();
        for (way, tag, codes) in tags {
            values.push((way, self.on(way, |b, _| recoded(b, tag, &codes))?));
        }
        let tag = self.hole(&values);
        let options = groups
            .into_iter()
            .zip(0..)
            .map(|(group, code)| Ok((code, recurse(|| self.alike(group))?)));
        Ok(Object::Either(Rc::new(Either { tag, options: options.collect::<Built<_>>()? })))
    }

    /// Whether two objects have one type whichever way a check of unknown types goes.
    fn look_alike(&self, ours: &Object, theirs: &Object) -> bool {
        match (ours, theirs) {
            (Object::Number(ours), Object::Number(theirs)) => ours == theirs,
            (Object::Record(ours), Object::Record(theirs)) => {
                ours.kind == theirs.kind
                    && (ours.items.len() == theirs.items.len() || ours.kind == Kind::Fields)
            }
            (Object::Ref(ours), Object::Ref(theirs)) => {
                ours.handle == theirs.handle && ours.steps == theirs.steps
            }
            _ => ours == theirs,
        }
    }

    /// The cell that an object must keep, because a mirror could not stand for it.
    fn anchor(&self, object: &Ref) -> Option<Option<CellId>> {
        let id = object.handle.id;
        let is_item =
            object.steps.iter().any(|step| matches!(step, Step::Item(_) | Step::ReadOnly));
        (is_item || self.heap.identity(id).is_atom).then(|| self.heap.is_visible(id).then_some(id))
    }

    fn is_inexact(&self, object: &Object) -> bool {
        match object {
            Object::Number(number) => self.b.dtype(number.value).is_inexact(),
            Object::Mixed(mixed) => self.b.dtype(mixed.value).is_inexact(),
            _ => false,
        }
    }

    /// Whether it is a computed integer that a float may not hold. One that a loop carries or a list holds is checked instead.
    fn is_wide(&self, object: &Object) -> bool {
        let &Object::Number(Num { value, .. }) = object else { return false };
        let is_computed = self.b.expr(value).is_some() || self.b.bits(value).is_some();
        !self.is_inline
            && self.b.dtype(value) == DType::Int64
            && is_computed
            && !self.b.interval(value).is_within(EXACT_IN_FLOATS)
    }

    fn go_together(&self, ours: &Object, theirs: &Object) -> bool {
        let is_list = |it: &Object| {
            matches!(it, Object::Rows(_)) || matches!(it.parts(), Some((Kind::List, _)))
        };
        match (ours, theirs) {
            _ if ours.is_scalar() || theirs.is_scalar() => {
                let would_round = |one, other| self.is_wide(one) && self.is_inexact(other);
                ours.is_scalar()
                    && theirs.is_scalar()
                    && !would_round(ours, theirs)
                    && !would_round(theirs, ours)
            }
            _ if is_list(ours) => is_list(theirs),
            (Object::Record(ours), Object::Record(theirs)) => {
                let has_order =
                    |keys: &IndexSet<_, _>, other: &IndexSet<_, _>| keys.iter().eq(other);
                ours.kind == theirs.kind
                    && (ours.items.len() == theirs.items.len() || ours.kind == Kind::Fields)
                    && !matches!((&ours.kind, &theirs.kind), (Kind::Entries(a), Kind::Entries(c)) if !has_order(a, c))
            }
            (Object::Ref(ours), Object::Ref(theirs)) => {
                let anchor = self.anchor(ours);
                ours.sort == theirs.sort
                    && anchor == self.anchor(theirs)
                    && (anchor.is_none()
                        || are_alike(self.b, &ours.steps, &theirs.steps)
                            && self.heap.identity(ours.handle.id).sort
                                == self.heap.identity(theirs.handle.id).sort)
            }
            (&Object::Tensor(ours), &Object::Tensor(theirs)) => {
                (self.b.dtype(ours), self.b.rank(ours))
                    == (self.b.dtype(theirs), self.b.rank(theirs))
            }
            (Object::Refused(_), Object::Refused(_)) => true,
            _ => ours == theirs,
        }
    }

    /// Merges objects that go together.
    fn alike(&mut self, parts: Vec<Part>) -> Built<Object> {
        let first = parts[0].object.clone();
        Ok(match &first {
            Object::Number(_) | Object::Mixed(_) => self.scalars(&parts)?,
            Object::Tensor(_) => {
                let value = |it: &Part| {
                    if let Object::Tensor(x) = it.object { Some((it.way, x)) } else { None }
                };
                Object::Tensor(self.hole(&Vec::from_iter(parts.iter().filter_map(value))))
            }
            _ if needs_rows(parts.iter().map(|part| &part.object)) => self.rows(&parts)?,
            Object::Record(record) => {
                let most = parts.iter().filter_map(|it| Some(it.object.parts()?.1.len())).max();
                let item = |at: usize| {
                    let part = |part: &Part| {
                        let object = part.object.parts().and_then(|it| it.1.get(at)).cloned();
                        Part { object: object.unwrap_or_default(), ..*part }
                    };
                    self.object(parts.iter().map(part).collect())
                };
                let items = (0..most.unwrap_or(0)).map(item).collect::<Built<_>>()?;
                Object::Record(Rc::new(Record { kind: record.kind.clone(), items }))
            }
            Object::Ref(first) => self.refs(first, &parts)?,
            Object::Space(class) if !self.heap.is_open(class.born) => made_on_a_path(),
            _ => first,
        })
    }

    fn scalars(&mut self, parts: &[Part]) -> Built<Object> {
        let (mut types, mut values) = (Types::new(), Vec::new());
        for part in parts {
            let (value, own) = match &part.object {
                Object::Mixed(mixed) => (mixed.value, mixed.types.clone()),
                Object::Number(number) => (number.value, Types::from_slice(&[number.of(self.b)])),
                _ => unreachable!("they are scalars"),
            };
            types.extend(own);
            types.sort_by_key(|&of| code(of));
            types.dedup();
            values.push((part.way, value));
        }
        if let [only] = types[..] {
            return Ok(Num { value: self.hole(&values), strength: only.strength }.into());
        }
        let is_held = |carrier: DType, value: Value| match self.b.dtype(value) {
            own if own.is_int() && carrier == DType::Int64 => true,
            own if numpy_promoted(own, carrier) == carrier => true,
            own => self
                .b
                .bits(value)
                .filter(|_| own.kind() <= carrier.kind() && !carrier.is_complex())
                .is_some_and(|bits| {
                    kernels::scalar::cast(carrier, own)(kernels::scalar::cast(own, carrier)(bits))
                        == bits
                }),
        };
        let highest = types.iter().map(|of| of.kind()).max();
        let stated = types.iter().filter(|of| !of.is_weak()).map(|of| of.dtype);
        let mut carriers =
            stated.chain([DType::Bool, DType::Int64, DType::Float64, DType::Complex128]);
        let suits = |&carrier: &DType| {
            Some(carrier.kind()) >= highest && values.iter().all(|it| is_held(carrier, it.1))
        };
        let carrier = carriers.find(suits).expect("the last holds all");
        let mut tags = Vec::new();
        for (part, (way, value)) in parts.iter().zip(&mut values) {
            *value = self.on(*way, |b, _| held_as(b, *value, carrier))?;
            tags.push((
                *way,
                match &part.object {
                    Object::Number(number) => self.b.int(code(number.of(self.b))),
                    Object::Mixed(mixed) => mixed.tag,
                    _ => unreachable!("they are scalars"),
                },
            ));
        }
        Ok(Object::Mixed(Rc::new(Mixed {
            value: self.hole(&values),
            tag: self.hole(&tags),
            types,
        })))
    }

    fn refs(&mut self, first: &Ref, parts: &[Part]) -> Built<Object> {
        let source = |part: &Part| {
            let Object::Ref(Ref { handle, steps, .. }) = &part.object else { return None };
            let guard = part.guard.filter(|_| !steps.is_empty());
            Some(Source { way: part.way, cell: handle.id, steps: steps.clone(), guard })
        };
        let mut sources = Vec::from_iter(parts.iter().filter_map(source));
        let (id, is_anchored) = (first.handle.id, self.anchor(first).is_some());
        let is_atom = self.heap.identity(id).is_atom;
        let is_kept = self.heap.is_visible(id)
            && (is_atom || !self.is_inline)
            && sources.iter().all(|it| it.cell == id && are_alike(self.b, &it.steps, &first.steps));
        let is_young_class =
            matches!(&first.sort, Sort::Instance(class) if !self.heap.is_open(class.born));
        if is_young_class || is_atom && !is_kept {
            return Ok(made_on_a_path());
        }
        let (mut steps, mut sort) = (Vec::new(), first.sort.clone());
        if is_kept || is_anchored {
            let views = sources.iter_mut().map(|it| (it.way, std::mem::take(&mut it.steps)));
            steps = self.steps(&Vec::from_iter(views));
            sources.iter_mut().for_each(|source| source.guard = None);
            sort = self.heap.identity(id).sort.clone();
        }
        let handle = match is_kept {
            true => first.handle.clone(),
            false => Handle::loose(cell_hole(self.phi(sort, sources)?)),
        };
        Ok(Object::Ref(Ref { handle, steps, sort: first.sort.clone() }))
    }

    /// Merges views that are alike.
    pub(super) fn steps(&mut self, views: &[(usize, Vec<Step>)]) -> Vec<Step> {
        let each = Vec::from_iter(views.iter().map(|(way, steps)| (*way, operands(steps))));
        let mut count = 0..;
        let mut next = |_| {
            let at = count.next().expect("it is endless");
            self.hole(&Vec::from_iter(each.iter().map(|(way, values)| (*way, values[at]))))
        };
        views[0].1.iter().map(|step| step.map(&mut next)).collect()
    }

    /// The number of the new cell for `sources`.
    pub(super) fn phi(&mut self, sort: Sort, sources: Vec<Source>) -> Built<usize> {
        let others = self.by_source.entry((sources[0].way, sources[0].cell)).or_default();
        if let Some(&at) = others.iter().find(|&&at| self.phis[at].sources == sources) {
            return Ok(at);
        }
        let at = self.phis.len();
        others.push(at);
        let fresh = Fresh { sort, cell: Cell::default(), overlaps: Vec::new() };
        self.phis.push(Phi { sources: sources.clone(), fresh });
        for &Source { way, cell, .. } in &sources {
            if self.cell(way, cell).is_stale {
                self.require(way, Chore::Freshen(cell));
            }
        }
        self.phis[at].fresh.cell = recurse(|| self.common(&sources))?;
        Ok(at)
    }

    /// What `sources` hold.
    fn common(&mut self, sources: &[Source]) -> Built<Cell> {
        let (mut cell, mut parts) = (Cell::default(), Vec::new());
        for Source { way, cell: id, steps, guard } in sources {
            let own = self.cell(*way, *id);
            cell.frozen = cell.frozen.or(own.frozen);
            cell.is_alias |= own.is_alias;
            cell.is_disordered |= own.is_disordered;
            let object = match own.content.clone() {
                Object::Tensor(x) if !steps.is_empty() => {
                    let keeps_order = |step: &Step| match step {
                        Step::Index(items) => {
                            items.iter().rev().skip(1).all(|it| it.is_at())
                                && !items.iter().any(|it| {
                                    matches!(it, crate::ir::Item::Slice { step: Some(_), .. })
                                })
                        }
                        other => matches!(other, Step::Reshape(_)),
                    };
                    cell.is_disordered |= !steps.iter().all(keeps_order);
                    Object::Tensor(self.on(*way, |b, _| guarded_read(b, x, steps, *guard))?)
                }
                content => content,
            };
            parts.push(Part { way: *way, object, guard: *guard });
        }
        if needs_rows(parts.iter().map(|part| &part.object)) {
            let mut must_wait = false;
            for (part, source) in parts.iter().zip(sources) {
                let heap = &*self.heap;
                if part.object.any(
                    &mut |it| matches!(it, Object::Ref(it) if !heap.identity(it.handle.id).is_atom),
                ) {
                    must_wait |= self.require(part.way, Chore::Loosen(source.cell));
                }
            }
            if must_wait {
                return Ok(cell);
            }
        }
        Ok(Cell { content: self.object(parts)?, ..cell })
    }
}

/// Whether they are lists of different lengths.
fn needs_rows<'o>(objects: impl Iterator<Item = &'o Object>) -> bool {
    let mut lengths = objects.filter_map(|object| match object {
        Object::Rows(rows) => Some(Err::<usize, &Rows>(rows)),
        other => other.parts().filter(|it| *it.0 == Kind::List).map(|it| Ok(it.1.len())),
    });
    lengths
        .next()
        .is_some_and(|first| first.is_err() || lengths.any(|other| other.ok() != first.ok()))
}

fn made_on_a_path() -> Object {
    Object::refused(
        Problem::misuse("a class cannot be used after the branch or the loop that defines it")
            .help("define it at the top level of the file"),
    )
}

/// The new tag for one with the first of each of `codes`.
fn recoded(b: &mut Builder, tag: Option<Value>, codes: &[(i64, i64)]) -> Built<Value> {
    let Some(tag) = tag else { return Ok(b.int(codes[0].1)) };
    codes.iter().filter(|(old, new)| old != new).try_fold(tag, |rest, &(old, new)| {
        let (has, new) = (b.with_number(BinaryOp::Eq, tag, old as f64)?, b.int(new));
        b.select(has, new, rest)
    })
}

fn held_as(b: &mut Builder, value: Value, carrier: DType) -> Built<Value> {
    let (own, held) = (b.dtype(value), b.cast(value, carrier)?);
    if own.is_int() && own.size() == 8 && carrier.is_inexact() {
        let again = b.cast(held, own)?;
        let is_exact = b.binary(BinaryOp::Eq, again, value)?;
        let text = "the integer {} shares a variable with floats, and is too large for one; make it a float";
        b.check(is_exact, text, &[value])?;
    }
    Ok(held)
}

/// Where `guard` does not hold, the operands of `steps` mean nothing.
fn guarded_read(b: &mut Builder, x: Value, steps: &[Step], guard: Option<Value>) -> Built<Value> {
    let Some(guard) = guard else { return view::read(b, x, steps) };
    let (_, sample) = b.scoped(|b| view::read(b, x, steps))?;
    let of = b.type_of(sample).map_dims(|_, dim| b.visible_dim(dim));
    let read = b.branch(guard, &mut |b, holds| {
        Ok(vec![if holds { view::read(b, x, steps)? } else { b.placeholder(&of)? }])
    })?;
    Ok(read[0])
}
