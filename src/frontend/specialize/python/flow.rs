//! Branches and loops, whose paths are joined with all the objects that they have changed.

use std::cell::Cell;

use super::call::without_unset;
use super::memory::heap::CellId;
use super::memory::merge::{Chore, Merge, Merged, Path};
use super::memory::object::{Object, Sort};
use super::memory::template::Template;
use super::{Exit, Flow, Machine, Place, refuse};
use crate::diagnostic::recurse;
use crate::frontend::specialize::control::{as_check, stand_in};
use crate::frontend::specialize::resolve::{Blob, Node};
use crate::ir::{Builder, Built, ProblemKind, Scope, Value};
use crate::kernels::{BinaryOp, DType};

/// The most times that a loop's body is built before its types must have settled.
const MAX_PASSES: usize = 16;

pub(super) type Action<'a, 'r> = dyn FnMut(&mut Machine<'r>) -> Flow<Object> + 'a;

/// A loop to build.
pub(super) struct Repetition<'r> {
    pub node: Option<&'r Node<'r>>,
    /// The most trips, and whether there is a first. A body that finds more to carry may change them.
    pub bounds: Cell<[Value; 2]>,
    /// Whether it runs at all depends on what is unknown.
    pub is_uncertain: bool,
}

impl<'r> Machine<'r> {
    /// `object` as one type, or the question that settles which.
    pub(super) fn known(&mut self, object: &Object) -> Flow<Object> {
        match self.facts.narrow(&mut self.b, object)? {
            Object::Either(either) => {
                // What is likely to fail goes first, so that the rest needs no branch.
                let is_blank = |it: &&(i64, Object)| matches!(it.1, Object::Unset | Object::None);
                let (code, _) = either.options.iter().find(is_blank).unwrap_or(&either.options[0]);
                Err(Exit::Undecided(either.tag, *code))
            }
            Object::Unknown | Object::Unset => Err(Exit::Unknown),
            Object::Refused(problem) => Err(Exit::Problem((*problem).clone())),
            object => Ok(object),
        }
    }

    /// The same, with one type of number too.
    pub(super) fn exactly_known(&mut self, object: &Object) -> Flow<Object> {
        match self.known(object)? {
            Object::Mixed(mixed) => {
                Err(Exit::Undecided(mixed.tag, super::memory::union::code(mixed.types[0])))
            }
            object => Ok(object),
        }
    }

    /// The truth of `condition` on this path.
    pub(super) fn holds(&mut self, condition: Value) -> Flow<bool> {
        let said = self.facts.0.iter().rfind(|fact| fact.0 == condition).map(|fact| fact.2);
        self.b.known_int(condition).map(|it| it != 0).or(said).ok_or(Exit::Undecided(condition, 1))
    }

    /// Does `action` on each side of whatever it needs to know. It must change nothing before it asks.
    pub(super) fn decide(&mut self, action: &mut Action<'_, 'r>) -> Flow<Object> {
        let (site, asked) = (self.b.site, self.asked.len());
        let (tag, code) = match action(self) {
            Err(Exit::Undecided(tag, code)) => (tag, code),
            outcome => return outcome,
        };
        let condition = match self.b.dtype(tag) {
            DType::Bool => tag,
            _ => self.b.with_number(BinaryOp::Eq, tag, code as f64)?,
        };
        let outcome = self.branch(Some(condition), &mut |this, has| {
            this.facts.0.push((tag, code, has));
            this.b.site = site;
            recurse(|| this.decide(action))
        });
        self.asked.truncate(asked);
        outcome
    }

    /// Runs `action` in a block and a region of its own. Gives whether any run gets to its end.
    fn path(&mut self, place: Place, action: &mut Action<'_, 'r>) -> Built<(Path, bool)> {
        let (outer, site) = (std::mem::replace(&mut self.place, place), self.b.site);
        let known = self.facts.0.len();
        self.b.open();
        self.heap.open();
        self.count(8);
        let outcome = if self.place.ended { Err(Exit::Unknown) } else { recurse(|| action(self)) };
        let result = self.settle(outcome);
        let result = if self.is_surely_raising() && matches!(result, Ok(Object::Unknown)) {
            Ok(Object::Unset)
        } else {
            result
        };
        let (region, scope, facts) = (self.heap.close(), Some(self.b.close()), self.facts.clone());
        self.facts.0.truncate(known);
        self.b.site = site;
        let is_reached = !std::mem::replace(&mut self.place, outer).ended;
        Ok((Path { scope, region, facts, result: result?, is_draft: false }, is_reached))
    }

    fn do_chore(&mut self, chore: Chore) -> Built<()> {
        let done = self.decide(&mut |this| {
            match chore {
                Chore::Freshen(id) => this.freshen(id)?,
                Chore::Push(id) => this.push(id)?,
                Chore::Loosen(id) => this.loosen_cell(id)?,
            }
            Ok(Object::None)
        });
        // The chore must not come up again, whatever has become of it.
        match (done, chore) {
            (Err(Exit::Problem(problem)), Chore::Loosen(id))
                if problem.kind != ProblemKind::Limit =>
            {
                self.heap.cell_mut(id).content = Object::refused(problem)
            }
            (Err(Exit::Unknown), Chore::Loosen(id)) => {
                self.heap.cell_mut(id).content = Object::Unknown
            }
            (done, _) => drop(self.settle(done)?),
        }
        Ok(())
    }

    /// Goes back to the end of a path, to do `chores` there.
    fn amend(&mut self, path: &mut Path, chores: impl Iterator<Item = Chore>) -> Built<()> {
        self.b.reopen(path.scope.take().expect("it has a block"));
        self.heap.reopen(std::mem::take(&mut path.region));
        std::mem::swap(&mut self.facts, &mut path.facts);
        let place = self.place;
        self.place.branches += 1;
        let done = chores.into_iter().try_for_each(|chore| self.do_chore(chore));
        self.place = place;
        std::mem::swap(&mut self.facts, &mut path.facts);
        (path.region, path.scope) = (self.heap.close(), Some(self.b.close()));
        done
    }

    /// Joins `paths` once they have done their chores, or else gives those of the way into a loop.
    fn join(
        &mut self,
        paths: &mut [Path],
        forced: &[usize],
        is_uncertain: bool,
    ) -> Built<Result<Merged, Vec<Chore>>> {
        loop {
            let merged = Merge::paths(&mut self.b, &mut self.heap, paths, forced, is_uncertain)?;
            if merged.chores.is_empty() {
                return Ok(Ok(merged));
            }
            for (at, path) in paths.iter_mut().enumerate() {
                let own = merged.chores.iter().filter(|it| it.0 == at).map(|it| it.1);
                match path.scope {
                    _ if own.clone().next().is_none() => {}
                    Some(_) => self.amend(path, own)?,
                    None => return Ok(Err(own.collect())),
                }
            }
        }
    }

    /// What `arm` gives on each side of `condition`, which is `None` if it is unknown.
    pub(super) fn branch(
        &mut self,
        condition: Option<Value>,
        arm: &mut dyn FnMut(&mut Self, bool) -> Flow<Object>,
    ) -> Flow<Object> {
        if let Some(Ok(taken)) = condition.map(|condition| self.holds(condition)) {
            return recurse(|| arm(self, taken));
        }
        let is_uncertain = condition.is_none();
        let condition = condition.unwrap_or_else(|| stand_in(&mut self.b, DType::Bool));
        let place = Place {
            branches: self.place.branches + 1,
            unknown_branches: self.place.unknown_branches + u32::from(is_uncertain),
            ..self.place
        };
        let mut side = |this: &mut Self, taken: bool| {
            this.facts.learn(&this.b, condition, taken);
            arm(this, taken)
        };
        let (mut then, is_reached) = self.path(place, &mut |this| side(this, true))?;
        if !is_reached {
            self.b.open();
            let arms = [then.scope.take().expect("it has a block"), self.b.close()];
            self.finish_branch(condition, arms)?;
            self.heap.retire(then.region);
            return recurse(|| side(self, false));
        }
        let (otherwise, is_reached) = self.path(place, &mut |this| side(this, false))?;
        let (mut paths, count) = ([then, otherwise], 1 + usize::from(is_reached));
        let Ok(merged) = self.join(&mut paths[..count], &[], is_uncertain)? else {
            unreachable!("each path has a block")
        };
        let [then, otherwise] = [0, 1].map(|way| {
            let scope = paths[way].scope.take().expect("it has a block");
            with_results(&mut self.b, scope, &merged, way)
        });
        let outs = self.finish_branch(condition, [then?, otherwise?])?;
        paths.into_iter().for_each(|path| self.heap.retire(path.region));
        if !is_reached {
            self.facts.learn(&self.b, condition, true);
        }
        Ok(without_unset(merged.template.fill(&mut self.b, &mut self.heap, &outs)?.0))
    }

    fn finish_branch(&mut self, condition: Value, arms: [Scope; 2]) -> Built<Vec<Value>> {
        let is_empty = |arm: &Scope| arm.block.instrs.is_empty() && arm.block.results.is_empty();
        let site = self.b.site;
        let is_done = arms.iter().all(is_empty) || as_check(&mut self.b, condition, &arms)?;
        self.b.site = site;
        Ok(if is_done { Vec::new() } else { self.b.finish_branch(condition, arms).into_vec() })
    }

    /// Builds a loop's body until what it carries settles. `body` gets the trip, and gives whether to go on.
    pub(super) fn repeat(
        &mut self,
        plan: &Repetition<'r>,
        body: &mut dyn FnMut(&mut Self, Value) -> Flow<Value>,
    ) -> Flow<()> {
        let &Repetition { node, is_uncertain, .. } = plan;
        let joined = node.and_then(|node| node.nested.as_ref()).map_or(&[][..], |it| &it.joined);
        let forced = Vec::from_iter(joined.iter().map(|&blob| self.slot(blob)));
        let place = Place {
            loops: self.place.loops + 1,
            unknown_loops: self.place.unknown_loops + u32::from(is_uncertain),
            ..self.place
        };
        let marks = (self.findings.len(), self.writes.len(), self.list_loops.len());
        let (mut paths, mut used, mut go) = (Vec::new(), None::<Template>, None);
        for pass in 0.. {
            if paths.is_empty() {
                paths.push(Path {
                    facts: self.facts.clone(),
                    result: Object::None,
                    ..Path::default()
                });
                paths.extend(self.foresee(node));
            }
            let joined = self.join(&mut paths, &forced, is_uncertain)?;
            let merged = match joined {
                Ok(merged) if used.as_ref() == Some(&merged.template) => {
                    return self.finish_loop(plan, paths, &merged, go);
                }
                Ok(_) if pass >= MAX_PASSES => break,
                Ok(merged) => merged,
                Err(chores) => {
                    paths.drain(..).for_each(|path| self.heap.retire(path.region));
                    used = None;
                    chores.into_iter().try_for_each(|chore| self.do_chore(chore))?;
                    continue;
                }
            };
            let has_new_keys = |(id, cell): &(CellId, super::memory::heap::Cell)| {
                self.heap.identity(*id).sort == Sort::Dict
                    && matches!(cell.content, Object::Either(_))
            };
            if let Some(node) = node.filter(|_| merged.template.changed.iter().any(has_new_keys)) {
                self.wish_peeled(self.loop_key(node, false));
            }
            // Only the last attempt sees the true types, so only what it finds counts.
            self.findings.truncate(marks.0);
            self.writes.truncate(marks.1);
            self.list_loops.truncate(marks.2);
            paths[1..].iter_mut().for_each(|path| path.is_draft = true);
            let outer = std::mem::take(&mut self.freshened);
            go = None;
            let (path, is_reached) = self.path(place, &mut |this| {
                let position = this.b.trip_param();
                this.b.limit_trips(position, plan.bounds.get()[0]);
                let params =
                    Vec::from_iter(merged.template.types.iter().map(|of| this.b.param(of.clone())));
                merged.template.fill(&mut this.b, &mut this.heap, &params)?;
                go = Some(body(this, position)?);
                Ok(Object::None)
            })?;
            let mut early = std::mem::replace(&mut self.freshened, outer);
            paths.push(Path { result: Object::None, ..path });
            if !is_reached {
                return self.finish_loop(plan, paths, &merged, None);
            }
            go = go.or_else(|| Some(stand_in(&mut self.b, DType::Bool)));
            used = Some(merged.template);
            // A mirror that was behind before the loop catches up once, and not on each trip.
            early.retain(|&id| self.heap.is_visible(id) && self.heap.cell(id).is_stale);
            if !early.is_empty() {
                paths.drain(..).for_each(|path| self.heap.retire(path.region));
                used = None;
                early.into_iter().try_for_each(|id| self.do_chore(Chore::Freshen(id)))?;
            }
        }
        paths.into_iter().for_each(|path| self.heap.retire(path.region));
        let help = "keep its state in arrays, or in lists whose items are alike";
        refuse("this loop builds a structure that is deeper or of another type on each trip", help)
            .map_err(|exit| match exit {
                Exit::Problem(problem) => problem.needing_constants().into(),
                other => other,
            })
    }

    /// A path that writes the arrays which the loop wrote when it was last built, which saves a pass.
    fn foresee(&mut self, node: Option<&'r Node<'r>>) -> Option<Path> {
        let blobs = self.written_arrays.get(&std::ptr::from_ref(node?))?;
        let cells = Vec::from_iter(blobs.iter().filter_map(|&blob| self.array_cell(blob)));
        self.b.open();
        self.heap.open();
        for id in cells {
            if let Object::Tensor(x) = self.heap.cell(id).content {
                self.heap.cell_mut(id).content =
                    Object::Tensor(self.b.local(self.b.type_of(x).clone()));
            }
        }
        let (region, scope) = (self.heap.close(), Some(self.b.close()));
        Some(Path {
            scope,
            region,
            facts: self.facts.clone(),
            result: Object::None,
            is_draft: true,
        })
    }

    fn array_cell(&self, blob: Blob) -> Option<CellId> {
        self.heap.slot(self.slot(blob)).as_array().map(|array| array.handle.id)
    }

    /// The last of `paths` is the body. Without `go`, no run gets to its end.
    fn finish_loop(
        &mut self,
        plan: &Repetition<'r>,
        mut paths: Vec<Path>,
        merged: &Merged,
        go: Option<Value>,
    ) -> Flow<()> {
        let (last, template, [trips, first]) =
            (paths.len() - 1, &merged.template, plan.bounds.get());
        let scope = paths[last].scope.take().expect("it has a block");
        let mut body =
            with_results(&mut self.b, scope, merged, if go.is_some() { last } else { usize::MAX })?;
        let (ends, starts) = (body.block.results.clone(), values_on(&mut self.b, merged, 0)?);
        body.block.results.insert(0, go.unwrap_or_else(|| self.b.bool(false)));
        let args = [&[trips, first], &starts[..]].concat();
        let mut outs = self.b.finish_loop(&args, body, template.types.clone())[1..].to_vec();
        let has_trips = self.b.with_number(BinaryOp::Gt, trips, 0)?;
        let has_run = self.b.binary(BinaryOp::And, first, has_trips)?;
        // What each trip leaves the same, as most do a tag, is known without carrying it.
        for ((out, end), start) in outs.iter_mut().zip(ends).zip(starts) {
            if self.b.bits(end).is_some()
                && self.b.rank(end) == 0
                && !self.b.dtype(end).is_inexact()
            {
                *out = self.b.select(has_run, end, start)?;
            }
        }
        paths.into_iter().for_each(|path| self.heap.retire(path.region));
        self.note_changes(plan.node, template);
        template.fill(&mut self.b, &mut self.heap, &outs)?;
        self.place.ended |= go.is_none() && self.b.known_int(has_run) == Some(1);
        Ok(())
    }

    fn note_changes(&mut self, node: Option<&'r Node<'r>>, template: &Template) {
        let cells =
            template.changed.iter().map(|it| &it.1).chain(template.fresh.iter().map(|it| &it.cell));
        if cells
            .into_iter()
            .any(|cell| matches!(cell.content, Object::Rows(_) | Object::Refused(_)))
        {
            self.list_loops.extend(self.open_loops.last().copied().flatten());
        }
        let Some((node, nested)) = node.and_then(|node| Some((node, node.nested.as_ref()?))) else {
            return;
        };
        let is_written = |id: CellId| {
            matches!(self.heap.identity(id).sort, Sort::Array(..))
                && template
                    .changed
                    .iter()
                    .any(|it| it.0 == id && it.1.content != self.heap.cell(id).content)
        };
        let blobs =
            nested.exposed.iter().filter(|&&blob| self.array_cell(blob).is_some_and(is_written));
        let blobs = blobs.copied().collect();
        self.written_arrays.insert(node, blobs);
    }
}

/// What one way puts in the holes.
fn values_on(b: &mut Builder, merged: &Merged, way: usize) -> Built<Vec<Value>> {
    let each = merged.values.iter().zip(&merged.template.types);
    each.map(|(values, of)| {
        values.get(way).copied().flatten().map_or_else(|| b.placeholder(of), Ok)
    })
    .collect()
}

fn with_results(b: &mut Builder, scope: Scope, merged: &Merged, way: usize) -> Built<Scope> {
    b.reopen(scope);
    let results = values_on(b, merged, way);
    let mut scope = b.close();
    scope.block.results = results?;
    Ok(scope)
}
