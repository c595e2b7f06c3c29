//! What can be iterated over, and the loops of a program.
//!
//! A sequence has a length and items by position. A generator is a function that calls the loop's
//! body, so that it computes each item when Python would.

use std::cell::Cell;

use super::aliases::Walk;
use super::call::Arguments;
use super::failure::{LoopKey, MAX_UNROLLED};
use super::flow::Repetition;
use super::list::{Items, is_plain};
use super::memory::object::{Kind, Object, Ref, Sort};
use super::{Exit, Flow, Machine, raise, refuse};
use crate::frontend::specialize::control::stand_in;
use crate::frontend::specialize::resolve::{Nested, Node};
use crate::ir::{Item, Value};
use crate::kernels::BinaryOp::{Add, And, Eq, Ge, Gt, Lt, Min, Mul, Sub};
use crate::kernels::{DType, UnaryOp, to_usize};

/// Passing over so many letters of a string takes about as long as a step.
pub(super) const LETTERS_IN_A_STEP: usize = 256;

/// A loop over more numbers than this is a loop over a table of them, and not repeated for each.
pub(super) const MAX_REPEATED: usize = 32;

/// A comprehension, or a loop of the library, is repeated for a constant count up to this.
const MAX_SMALL: i64 = 8;

/// The length of a sequence.
pub(super) struct Trips {
    pub count: Value,
    /// Its items may differ in type, so a loop's body must be repeated for each.
    must_unroll: bool,
}

impl<'r> Machine<'r> {
    /// The sequence or the generator that a loop over `iterable` takes its items from. Uses up an iterator.
    pub(super) fn opened(&mut self, iterable: &Object) -> Flow<Object> {
        let iterable = self.known(iterable)?;
        match (&iterable, iterable.parts()) {
            (Object::Ref(Ref { sort: Sort::Array(_, 0), .. }), _) => {
                raise("TypeError", "an array with no axes has no items")
            }
            (Object::Ref(Ref { sort: Sort::Array(..) | Sort::List, .. }), _)
            | (Object::Str(_), _)
            | (_, Some((Kind::Tuple(_) | Kind::Range | Kind::Listing(_), _))) => Ok(iterable),
            (Object::Ref(it @ Ref { sort: Sort::Iterator, .. }), _) => {
                let source = self.content(it)?;
                if let Some((Kind::Spent, _)) = source.parts() {
                    return refuse(
                        "this iterator has been used already",
                        "make a list of it, to go over its items again",
                    );
                }
                self.store(it, Object::record(Kind::Spent, []))?;
                Ok(source)
            }
            _ => {
                let source = self.call_builtin("_iterate", vec![iterable])?;
                self.decide(&mut |this| this.opened(&source))
            }
        }
    }

    /// `iterable` as a sequence that can be gone over at will.
    pub(super) fn collected(&mut self, iterable: &Object) -> Flow<Object> {
        let source = self.decide(&mut |this| this.opened(iterable))?;
        if !source.any(&mut |it| matches!(it.parts(), Some((Kind::Generator, _)))) {
            return Ok(source);
        }
        let iterator = self.make(Sort::Iterator, source);
        self.call_builtin("list", vec![iterator])
    }

    pub(super) fn trips(&mut self, source: &Object) -> Flow<Trips> {
        let source = self.known(source)?;
        let fixed = |this: &mut Self, items: &[Object]| {
            let must_unroll = items.len() <= MAX_REPEATED || !items.iter().all(is_plain);
            Ok(Trips { count: this.b.int(items.len() as i64), must_unroll })
        };
        let looped = |count| Ok(Trips { count, must_unroll: false });
        match (&source, source.parts()) {
            (Object::Str(text), _) => {
                Ok(Trips { count: self.b.int(text.chars().count() as i64), must_unroll: true })
            }
            (Object::Ref(list @ Ref { sort: Sort::List, .. }), _) => match self.items(list)? {
                Items::Known(record) => fixed(self, &record.items),
                Items::Rows(rows) => looped(rows.length(&mut self.b)?),
            },
            (Object::Ref(array @ Ref { sort: Sort::Array(_, 1..), .. }), _) => {
                let x = self.tensor(array)?;
                looped(self.b.size(x, 0)?)
            }
            (Object::Ref(dict @ Ref { sort: Sort::Dict | Sort::Set, .. }), _)
            | (_, Some((Kind::Listing(_), [Object::Ref(dict)]))) => {
                let count = self.entries(dict)?.items.len() / 2;
                Ok(Trips { count: self.b.int(count as i64), must_unroll: true })
            }
            (_, Some((Kind::Tuple(_), items))) => fixed(self, items),
            (_, Some((Kind::Range, [.., count]))) => looped(self.integer(count)?),
            (_, Some((Kind::Enumerate, [inner, _]))) => self.trips(inner),
            (_, Some((Kind::Reversed, [inner, count]))) => {
                Ok(Trips { count: self.integer(count)?, ..self.trips(inner)? })
            }
            (_, Some((Kind::Zip, parts))) => {
                let mut all = Trips { count: self.b.int(0), must_unroll: false };
                for (at, part) in parts.iter().enumerate() {
                    let Trips { count, must_unroll } = self.trips(part)?;
                    all.count =
                        if at == 0 { count } else { self.b.binary(Min, all.count, count)? };
                    all.must_unroll |= must_unroll;
                }
                Ok(all)
            }
            _ => raise("TypeError", format!("{} has no length", self.describe(&source)?)),
        }
    }

    /// The most trips of a loop that must be unrolled.
    fn most_trips(&mut self, source: &Object) -> Flow<Option<i64>> {
        let count = self.trips(source)?.count;
        let mut most = self.b.known_int(count);
        if let (None, Some((Kind::Zip | Kind::Enumerate, parts))) =
            (most, self.known(source)?.parts())
        {
            for part in parts.iter().filter(|part| !part.is_scalar()) {
                most = most.into_iter().chain(self.most_trips(part)?).min();
            }
        }
        Ok(most)
    }

    /// The item of a sequence at `position`, which is less than its length.
    pub(super) fn nth(&mut self, source: &Object, position: Value) -> Flow<Object> {
        let source = self.known(source)?;
        Ok(match (&source, source.parts()) {
            (Object::Ref(list @ Ref { sort: Sort::List, .. }), _) => {
                self.list_item(list, position)?
            }
            (Object::Ref(array @ Ref { sort: Sort::Array(..), .. }), _) => {
                let was_trusted = std::mem::replace(
                    &mut self.b.trusted,
                    self.heap.overlaps(array.handle.id).next().is_none(),
                );
                let row = self.select(array, &[Item::At(position)], false);
                self.b.trusted = was_trusted;
                row?
            }
            (Object::Str(text), _)
                if let Some(at @ 0..) = self.b.known_int(position)
                    && let Some(letter) = text.chars().nth(to_usize(at)) =>
            {
                self.b.spend(to_usize(at) / LETTERS_IN_A_STEP)?;
                Object::Str(letter.to_string().into())
            }
            (Object::Str(text), _) => {
                self.b.spend(text.len())?;
                let letters =
                    Vec::from_iter(text.chars().map(|it| Object::Str(it.to_string().into())));
                self.pick(&letters, position, "a string")?
            }
            (_, Some((Kind::Tuple(_), items))) => self.pick(items, position, "a tuple")?,
            (_, Some((&Kind::Listing(parts), [Object::Ref(dict)]))) => {
                let entries = self.entries(dict)?;
                let each = entries.items.chunks(2).map(|pair| match parts {
                    [true, true] => Object::tuple(pair.to_vec()),
                    [_, is_value] => pair[usize::from(is_value)].clone(),
                });
                self.pick(&Vec::from_iter(each), position, "a dict")?
            }
            (_, Some((Kind::Range, [start, _, step, _]))) => {
                let (start, step) = (self.integer(start)?, self.integer(step)?);
                let offset = self.b.binary(Mul, position, step)?;
                Object::weak(self.b.binary(Add, start, offset)?)
            }
            (_, Some((Kind::Enumerate, [inner, start]))) => {
                let (item, start) = (self.nth(inner, position)?, self.integer(start)?);
                Object::tuple([Object::weak(self.b.binary(Add, start, position)?), item])
            }
            (_, Some((Kind::Reversed, [inner, count]))) => {
                let count = self.integer(count)?;
                let last = self.b.with_number(Sub, count, 1)?;
                let position = self.b.binary(Sub, last, position)?;
                self.nth(inner, position)?
            }
            (_, Some((Kind::Zip, parts))) => Object::tuple(
                parts.iter().map(|part| self.nth(part, position)).collect::<Flow<Vec<_>>>()?,
            ),
            _ => return raise("TypeError", format!("{} has no items", self.describe(&source)?)),
        })
    }

    /// The items of a sequence whose length must be known when compiling.
    pub(super) fn fixed_items(&mut self, source: &Object) -> Flow<Vec<Object>> {
        let count = self.trips(source)?.count;
        let Some(count) = self.b.known_int(count) else {
            let message = "the length of this must be known when compiling";
            return self.needs_constant(count, message, "unpack it into names, or pass it whole");
        };
        self.first_items(source, to_usize(count))
    }

    fn first_items(&mut self, source: &Object, count: usize) -> Flow<Vec<Object>> {
        self.b.spend(count)?;
        let mut item = |at: usize| {
            let at = self.b.int(at as i64);
            self.nth(source, at)
        };
        (0..count).map(&mut item).collect()
    }

    pub(super) fn unpack(&mut self, node: &Node, iterable: &Object) -> Flow<Object> {
        let (wanted, starred) =
            (node.outputs.len(), node.def.argument("starred").map(|it| it.i() as usize));
        if let Some(items) =
            iterable.as_tuple().filter(|it| it.len() == wanted && starred.is_none())
        {
            return Ok(Object::tuple(items.to_vec()));
        }
        let source = match starred {
            Some(_) => self.call_builtin("list", vec![iterable.clone()])?,
            None => self.collected(iterable)?,
        };
        self.decide(&mut |this| {
            let count = this.trips(&source)?.count;
            let (op, least) =
                if starred.is_some() { (Ge, wanted.saturating_sub(1)) } else { (Eq, wanted) };
            let fits = this.b.with_number(op, count, least as f64)?;
            let found =
                this.b.known_int(count).map_or("this number of".into(), |count| count.to_string());
            this.require(
                fits,
                "ValueError",
                &format!("cannot unpack {found} values into {wanted} targets"),
            )?;
            let Some(starred) = starred.filter(|&at| at < wanted) else {
                return this.first_items(&source, wanted).map(Object::tuple);
            };
            let (mut items, after) =
                (this.first_items(&source, starred)?, (wanted - starred - 1) as i64);
            let ends = (-after..0).map(|at| {
                let at = this.int(at);
                this.item(&source, &at)
            });
            let ends = ends.collect::<Flow<Vec<_>>>()?;
            let bounds = [
                this.int(starred as i64),
                if after > 0 { this.int(-after) } else { Object::None },
                Object::None,
            ];
            items.push(this.item(&source, &Object::record(Kind::Slice, bounds))?);
            Ok(Object::tuple(items.into_iter().chain(ends)))
        })
    }

    pub(super) fn loop_key(&self, node: &Node, needs_sizes: bool) -> LoopKey {
        LoopKey { operator: node.def, origin: self.b.graph.site(self.b.site).origin, needs_sizes }
    }

    fn rolled(
        &mut self,
        key: Option<LoopKey>,
        plan: &Repetition<'r>,
        body: &mut dyn FnMut(&mut Self, Value) -> Flow<Value>,
    ) -> Flow<Object> {
        self.open_loops.push(key);
        let built = match self.repeat(plan, body) {
            // While the loop is open, unrolling it is the remedy.
            Err(Exit::Problem(problem)) if problem.needs_constants && key.is_some() => {
                self.settle(Err(problem.into())).map_err(Exit::from).and(Err(Exit::Unknown))
            }
            built => built,
        };
        self.open_loops.pop();
        built.map(|()| Object::None)
    }

    /// Whether a loop goes on, if its own condition is `go`.
    fn goes_on(&mut self, go: Option<Value>) -> Flow<Option<Value>> {
        let is_clear = self.is_clear()?;
        Ok(go.map(|go| self.b.binary(And, go, is_clear)).transpose()?)
    }

    pub(super) fn while_loop(
        &mut self,
        node: &'r Node<'r>,
        nested: &'r Nested<'r>,
    ) -> Flow<Object> {
        let test = |this: &mut Self| {
            this.run_part(nested, 1)?;
            let go = this.condition(node.inputs[0])?;
            let go = if this.place.ended || this.is_surely_raising() {
                Some(this.b.bool(false))
            } else {
                this.goes_on(go)?
            };
            this.release(&nested.dropped);
            Ok::<_, Exit>(go)
        };
        let (key, mut first) = (self.loop_key(node, false), test(self)?);
        let is_sure =
            |this: &Self, go: Option<Value>| go.and_then(|go| this.b.known_int(go)) == Some(1);
        let is_unrolled = self.unrolled.loops.contains(&key)
            || self.is_in_library() && &*self.frame().module.name == "builtins";
        // The library parses strings in loops, which constants end.
        for _ in 0..if is_unrolled { MAX_UNROLLED } else { 0 } {
            if !is_sure(self, first) {
                break;
            }
            self.run_part(nested, 0)?;
            first = test(self)?;
        }
        if first.and_then(|go| self.b.known_int(go)) == Some(0) {
            return Ok(Object::None);
        }
        let is_peeled = self.unrolled.peeled.contains(&key);
        let key = is_sure(self, first).then_some(key).filter(|_| !is_unrolled);
        let rest = |this: &mut Self, first: Option<Value>| {
            let bounds =
                [this.b.int(i64::MAX), first.unwrap_or_else(|| stand_in(&mut this.b, DType::Bool))];
            let plan = Repetition {
                node: Some(node),
                bounds: Cell::new(bounds),
                is_uncertain: first.is_none(),
            };
            this.rolled(key, &plan, &mut |this, _| {
                this.run_part(nested, 0)?;
                Ok(test(this)?.unwrap_or_else(|| stand_in(&mut this.b, DType::Bool)))
            })
        };
        if !is_peeled {
            return rest(self, first);
        }
        self.branch(first, &mut |this, runs| {
            if !runs {
                return Ok(Object::None);
            }
            this.run_part(nested, 0)?;
            test(this).and_then(|go| rest(this, go))
        })
    }

    pub(super) fn is_surely_raising(&mut self) -> bool {
        self.may_be_raising() && self.is_clear().is_ok_and(|it| self.b.known_int(it) == Some(0))
    }

    /// Runs the body of a `For`, and gives whether the loop goes on.
    fn trip(&mut self, node: &'r Node<'r>, item: Object) -> Flow<Option<Value>> {
        let nested = node.nested.as_deref().expect("it is a loop");
        self.set(node, node.outputs[0], item);
        self.run_part(nested, 0)?;
        let go = match node.inputs.get(1) {
            Some(&stop) => {
                self.condition(stop)?.map(|stop| self.b.unary(UnaryOp::Not, stop)).transpose()?
            }
            None => Some(self.b.bool(true)),
        };
        self.release(&nested.dropped);
        self.goes_on(go)
    }

    fn trip_at(
        &mut self,
        node: &'r Node<'r>,
        source: &Object,
        position: Value,
    ) -> Flow<Option<Value>> {
        let item = self.decide(&mut |this| this.nth(source, position));
        let item = self.settle(item)?;
        self.trip(node, item)
    }

    /// A generator gives an item to the loop with this number.
    pub(super) fn consume(&mut self, at: usize, mut arguments: Arguments) -> Flow<Object> {
        let Some((frame, node)) = self.consumers.get(at).cloned() else {
            return Err(Exit::Unknown);
        };
        self.frames.push(frame);
        let go = self.trip(node, arguments.positional.pop().unwrap_or_default());
        self.frames.pop();
        Ok(Object::weak(self.b.unary(UnaryOp::Not, go?.ok_or(Exit::Unknown)?)?))
    }

    pub(super) fn for_loop(&mut self, node: &'r Node<'r>, _: &'r Nested<'r>) -> Flow<Object> {
        let iterable = self.read(node.inputs[0], false)?;
        let source = self.decide(&mut |this| this.opened(&iterable));
        let source = self.settle(source)?;
        self.decide(&mut |this| match this
            .known(&source)
            .and_then(|source| this.loop_over(node, &source))
        {
            Err(Exit::Unknown) if !this.place.ended && this.mode == super::Mode::Check => {
                let bounds = Cell::new([stand_in(&mut this.b, DType::Int64), this.b.bool(true)]);
                this.rolled(
                    None,
                    &Repetition { node: Some(node), bounds, is_uncertain: true },
                    &mut |this, _| {
                        Ok(this
                            .trip(node, Object::Unknown)?
                            .unwrap_or_else(|| stand_in(&mut this.b, DType::Bool)))
                    },
                )
            }
            outcome => outcome,
        })
    }

    fn loop_over(&mut self, node: &'r Node<'r>, source: &Object) -> Flow<Object> {
        if let Some((Kind::Generator, [function, first])) = source.parts() {
            let consumer = Object::record(Kind::Consumer(self.consumers.len()), []);
            self.consumers.push((self.frame().clone(), node));
            let ran = self.call(function, vec![first.clone(), consumer].into());
            self.consumers.pop();
            return self.settle(ran).map_err(Exit::from);
        }
        let Trips { count, must_unroll } = self.trips(source)?;
        let (most, key) = (self.most_trips(source)?, self.loop_key(node, false));
        let is_small = most.is_some_and(|most| {
            most <= 1 || most <= MAX_SMALL && (self.is_in_library() || node.flag("small"))
        });
        if most.is_some() && (must_unroll || is_small || self.unrolled.loops.contains(&key)) {
            return self.unrolled_loop(node, source);
        }
        let is_peeled = self.unrolled.peeled.contains(&key);
        let key = match most {
            Some(most) => (most <= MAX_UNROLLED).then_some(key),
            None => self.b.depends_on_sizes_alone(count).then(|| self.loop_key(node, true)),
        };
        let (start, always) = (self.b.int(0), self.b.bool(true));
        if !is_peeled {
            return self.rolled_over(node, source, key, (0, count, always));
        }
        let has_first = self.b.with_number(Gt, count, 0)?;
        self.branch(Some(has_first), &mut |this, runs| {
            if !runs {
                return Ok(Object::None);
            }
            let go = this.trip_at(node, source, start)?.filter(|_| !this.place.ended);
            let (go, count) = go.zip(this.count_now(source)?).ok_or(Exit::Unknown)?;
            this.rolled_over(node, source, key, (1, count, go))
        })
    }

    /// A loop over the items from `first` on, of `count`, that runs if `go` holds.
    fn rolled_over(
        &mut self,
        node: &'r Node<'r>,
        source: &Object,
        key: Option<LoopKey>,
        (first, count, go): (i64, Value, Value),
    ) -> Flow<Object> {
        let first = self.b.int(first);
        let (trips, has_first) =
            (self.b.binary(Sub, count, first)?, self.b.binary(Gt, count, first)?);
        let has_first = self.b.binary(And, go, has_first)?;
        let plan =
            Repetition { node: Some(node), bounds: Cell::new([trips, go]), is_uncertain: false };
        let (has_lists, around) = (source.any(&mut |it| it.is_list()), self.heap.region());
        self.rolled(key, &plan, &mut |this, trip| {
            let (position, outer) = (this.b.binary(Add, first, trip)?, this.counters.len());
            this.counters
                .extend(key.zip(this.b.known_int(count)).map(|(key, trips)| (trip, key, trips)));
            let (loops, borrowers) = (this.place.loops, Vec::new());
            let walk = this.walk.replace(Walk { position, trip, loops, around, borrowers });
            let go = this.trip_at(node, source, position);
            this.walk = walk;
            this.counters.truncate(outer);
            let go = go?.unwrap_or_else(|| stand_in(&mut this.b, DType::Bool));
            let now = if has_lists { this.count_now(source)?.unwrap_or(count) } else { count };
            if now == count {
                return Ok(go);
            }
            // The loop sees what is appended on the way.
            plan.bounds.set([this.b.int(i64::MAX), has_first]);
            let next = this.b.with_number(Add, position, 1)?;
            let remains = this.b.binary(Lt, next, now)?;
            Ok(this.b.binary(And, go, remains)?)
        })
    }

    fn count_now(&mut self, source: &Object) -> Flow<Option<Value>> {
        let count = self.decide(&mut |this| Ok(Object::weak(this.trips(source)?.count)));
        Ok(if let Object::Number(count) = self.settle(count)? { Some(count.value) } else { None })
    }

    fn unrolled_loop(&mut self, node: &'r Node<'r>, source: &Object) -> Flow<Object> {
        let mut go = Some(self.b.bool(true));
        for at in 0.. {
            let Some(count) = self.count_now(source)?.filter(|_| !self.place.ended) else { break };
            let most = match self.most_trips(source) {
                Ok(Some(most)) => most,
                // It has changed the length of its list on only some paths.
                Ok(None) if let Some(go) = go => {
                    return self.rolled_over(node, source, None, (at, count, go));
                }
                _ => {
                    return self.needs_constant(
                        count,
                        "this loop changes the length of its list on only some paths",
                        "loop with `while` and a position",
                    );
                }
            };
            if at >= most || go.and_then(|go| self.b.known_int(go)) == Some(0) {
                break;
            }
            let position = self.b.int(at);
            let remains = self.b.binary(Lt, position, count)?;
            let runs = go.map(|go| self.b.binary(And, go, remains)).transpose()?;
            let ran = self.branch(runs, &mut |this, runs| {
                let go = if runs {
                    this.trip_at(node, source, position)?
                } else {
                    Some(this.b.bool(false))
                };
                Ok(go.map_or(Object::Unknown, Object::weak))
            })?;
            go = match ran {
                Object::Number(_) if node.inputs.len() == 1 => Some(self.is_clear()?),
                Object::Number(go) => Some(go.value),
                _ => None,
            };
        }
        Ok(Object::None)
    }
}
