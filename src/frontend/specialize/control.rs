//! Branches and loops: from mutable blobs to values that meet.

use super::resolve::{Blob, Nested, Node};
use super::{Place, State};
use crate::diagnostic::recurse;
use crate::ir::{Builder, Built, Op, Problem, Scope, TensorType, Type, Value};
use crate::kernels::{BinaryOp, DType, UnaryOp};
use crate::ops::value::{Form, Joining, Val, charge_copies};
use crate::ops::{Trips, opaque, truth};

/// A block that has been built, and what the joined blobs hold at its end.
struct Path {
    scope: Scope,
    vals: Vec<Val>,
    place: Place,
}

impl Path {
    /// Converts the blobs' values to their joined forms, as further results of the block.
    fn finish(mut self, b: &mut Builder, forms: &[Form]) -> Built<Scope> {
        if self.place.ended {
            self.vals.fill(Val::Unset);
        }
        b.reopen(self.scope);
        let results = flatten(b, forms, &self.vals);
        let mut scope = b.close();
        scope.block.results.extend(results?);
        Ok(scope)
    }
}

fn flatten(b: &mut Builder, forms: &[Form], vals: &[Val]) -> Built<Vec<Value>> {
    let mut values = Vec::new();
    forms.iter().zip(vals).try_for_each(|(form, val)| form.flatten(b, val, &mut values))?;
    Ok(values)
}

/// Stands for a value whose type is not known, in a graph that will never run.
pub(super) fn stand_in(b: &mut Builder, dtype: DType) -> Value {
    b.input(Type::Tensor(TensorType::scalar(dtype)))
}

impl<'r> State<'r> {
    /// The bool in `blob`, or `None` if its type is unknown.
    fn condition(&mut self, b: &mut Builder, blob: Blob) -> Built<Option<Value>> {
        Ok(Some(match self.read(b, blob)? {
            val if val.is_opaque() => return Ok(None),
            Val::Boxed(boxed) => b.emit(Op::Unbox, &[boxed])?,
            val @ Val::Num(number) if b.dtype(number.value) == DType::Bool => truth(b, &val)?.value,
            other => {
                return Err(Problem::mistyped(format!(
                    "a condition must be one bool, but this is {}",
                    other.describe(b)
                )));
            }
        }))
    }

    fn joining(&self, node: &Node, blob: Blob) -> Joining {
        let unify =
            node.op.name == "For" || node.def.argument("unify").is_some_and(|unify| unify.i() != 0);
        Joining { unify, track: !unify || self.net.may_be_unset(blob) }
    }

    fn values_of(&self, blobs: &[Blob]) -> Vec<Val> {
        blobs.iter().map(|&blob| self.get(blob).clone()).collect()
    }

    pub(super) fn set_all(&mut self, blobs: &[Blob], vals: impl IntoIterator<Item = Val>) {
        blobs.iter().zip(vals).for_each(|(&blob, val)| self.set(blob, val));
    }

    fn set_joined(&mut self, b: &mut Builder, nested: &Nested, forms: &[Form], values: &[Value]) {
        let mut values = values.iter().copied();
        self.set_all(&nested.written, std::iter::repeat(Val::Unset));
        self.set_all(&nested.joined, forms.iter().map(|form| form.rebuild(b, &mut values)));
    }

    /// Builds a block at `place`. What `build` gives are its first results.
    fn path(
        &mut self,
        b: &mut Builder,
        nested: &Nested,
        place: Place,
        build: impl FnOnce(&mut Self, &mut Builder) -> Built<Vec<Value>>,
    ) -> Built<Path> {
        let (outer, site) = (
            std::mem::replace(&mut self.place, Place { ended: false, recovering: false, ..place }),
            b.site,
        );
        let built = b.scoped(|b| build(self, b));
        let place = std::mem::replace(&mut self.place, outer);
        b.site = site;
        let (mut scope, results) = built?;
        scope.block.results = results;
        let vals = self.values_of(&nested.joined);
        charge_copies(b, &vals)?;
        Ok(Path { scope, vals, place })
    }

    pub(super) fn run_if(
        &mut self,
        b: &mut Builder,
        node: &'r Node<'r>,
        nested: &'r Nested<'r>,
    ) -> Built<()> {
        let condition = self.condition(b, node.inputs[0])?;
        self.branch(b, (node, nested), condition, |state, b, taken| {
            state.run(b, &nested.nets[usize::from(!taken)])
        })
    }

    fn branch(
        &mut self,
        b: &mut Builder,
        (node, nested): (&Node, &Nested),
        condition: Option<Value>,
        mut arm: impl FnMut(&mut Self, &mut Builder, bool) -> Built<()>,
    ) -> Built<()> {
        if let Some(taken) = condition.and_then(|condition| b.known_int(condition)) {
            return recurse(|| arm(self, b, taken != 0));
        }
        b.spend(nested.written.len() / 16)?;
        let before = self.values_of(&nested.written);
        let place = Place {
            conditional: true,
            uncertain: self.place.uncertain || condition.is_none(),
            ..self.place
        };
        let then =
            self.path(b, nested, place, |state, b| arm(state, b, true).map(|()| Vec::new()))?;
        self.set_all(&nested.written, before);
        let otherwise =
            self.path(b, nested, place, |state, b| arm(state, b, false).map(|()| Vec::new()))?;
        let mut forms = Vec::new();
        for (at, &blob) in nested.joined.iter().enumerate() {
            let [left, right] = [&then, &otherwise].map(|path| {
                Form::of(b, if path.place.ended { &Val::Failed } else { &path.vals[at] })
            });
            let mut form = if condition.is_none() && !alike(b, &left, &right) {
                Form::UNKNOWN
            } else {
                left.join(b, right, self.joining(node, blob))
            };
            form.generalize(b, false);
            forms.push(form);
        }
        if then.place.ended && otherwise.place.ended {
            self.place.ended = true;
            self.place.recovering |= then.place.recovering || otherwise.place.recovering;
        }
        let arms = [then.finish(b, &forms)?, otherwise.finish(b, &forms)?];
        let condition = condition.unwrap_or_else(|| stand_in(b, DType::Bool));
        let outs = if as_check(b, condition, &arms)? {
            Default::default()
        } else {
            b.finish_branch(condition, arms)
        };
        self.set_joined(b, nested, &forms, &outs);
        Ok(())
    }

    pub(super) fn run_while(
        &mut self,
        b: &mut Builder,
        node: &'r Node<'r>,
        nested: &'r Nested<'r>,
    ) -> Built<()> {
        let site = b.site;
        let test = |state: &mut Self, b: &mut Builder| {
            state.run(b, &nested.nets[1])?;
            b.site = site;
            let condition =
                if state.place.ended { None } else { state.condition(b, node.inputs[0])? };
            Ok(condition.unwrap_or_else(|| {
                if state.place.ended { b.bool(false) } else { stand_in(b, DType::Bool) }
            }))
        };
        let first = recurse(|| test(self, b))?;
        if self.place.ended && !self.place.recovering {
            return Ok(());
        }
        let endless = b.int(i64::MAX);
        self.repeat(b, (node, nested), [endless, first], false, |state, b, _| {
            state.run(b, &nested.nets[0])?;
            test(state, b)
        })
    }

    pub(super) fn run_for(
        &mut self,
        b: &mut Builder,
        node: &'r Node<'r>,
        nested: &'r Nested<'r>,
    ) -> Built<()> {
        let (mut iterable, site) = (self.read(b, node.inputs[0])?, b.site);
        if iterable.is_object() {
            iterable = self.on_objects(b, node, &[iterable])?;
        }
        let unknown = opaque([&iterable].into_iter()).filter(|_| iterable.items().is_none());
        let trips = if unknown.is_some() {
            Trips { count: stand_in(b, DType::Int64), unrolled: None }
        } else {
            Trips::of(b, &iterable)?
        };
        // Gives whether the loop goes on.
        let goes_on = |state: &mut Self, b: &mut Builder| match node
            .inputs
            .get(1)
            .filter(|_| !state.place.ended)
        {
            Some(&stop) => {
                state.condition(b, stop)?.map(|stop| b.unary(UnaryOp::Not, stop)).transpose()
            }
            None => Ok(Some(b.bool(true))),
        };
        let trip = |state: &mut Self, b: &mut Builder, position: Value| {
            b.site = site;
            let item = unknown.clone().map_or_else(|| Trips::item(b, &iterable, position), Ok)?;
            state.set(node.outputs[0], item);
            state.label(b, node);
            state.run(b, &nested.nets[0])?;
            b.site = site;
            Ok(())
        };
        let Some(most) = trips.unrolled else {
            let always = b.bool(true);
            return self.repeat(
                b,
                (node, nested),
                [trips.count, always],
                unknown.is_some(),
                |state, b, position| {
                    trip(state, b, position)?;
                    Ok(goes_on(state, b)?.unwrap_or_else(|| stand_in(b, DType::Bool)))
                },
            );
        };
        b.spend(most)?;
        let outer = self.place.in_optional_loop;
        for at in 0..most {
            let (position, running) =
                (b.int(at as i64), if at == 0 { Some(b.bool(true)) } else { goes_on(self, b)? });
            let remains = b.binary(BinaryOp::Lt, position, trips.count)?;
            let runs =
                running.map(|running| b.binary(BinaryOp::And, running, remains)).transpose()?;
            self.place.in_optional_loop |= runs.is_none_or(|runs| b.constant(runs).is_none());
            self.branch(b, (node, nested), runs, |state, b, taken| {
                if taken { trip(state, b, position) } else { Ok(()) }
            })?;
        }
        self.place.in_optional_loop = outer;
        Ok(())
    }

    /// Builds a loop's body until the carried blobs' types settle. `body` gives whether to go on.
    /// With `may_unroll`, a blob whose type changes becomes unknown.
    fn repeat(
        &mut self,
        b: &mut Builder,
        (node, nested): (&Node, &Nested),
        [trips, first]: [Value; 2],
        may_unroll: bool,
        mut body: impl FnMut(&mut Self, &mut Builder, Value) -> Built<Value>,
    ) -> Built<()> {
        let surely_runs =
            b.known_int(first) == Some(1) && b.known_int(trips).is_some_and(|trips| trips > 0);
        let place = Place {
            conditional: true,
            in_optional_loop: self.place.in_optional_loop || !surely_runs,
            loops: self.place.loops + 1,
            ..self.place
        };
        let (before, reports, needs_sizes) =
            (self.values_of(&nested.joined), self.reports.len(), self.needs_sizes);
        charge_copies(b, &before)?;
        for val in before.iter().filter(|val| val.any(&|part| matches!(part, Val::Arena(_)))) {
            b.note_change(&val.values());
        }
        let loosened = |b: &Builder, mut form: Form| {
            form.generalize(b, true);
            form
        };
        let mut forms: Vec<_> = before.iter().map(|val| loosened(b, Form::of(b, val))).collect();
        let writes = self.writes.len();
        let path = loop {
            // Only the last attempt sees the true types, so only its reports count.
            self.reports.truncate(reports);
            self.writes.truncate(writes);
            self.needs_sizes = needs_sizes;
            b.spend(nested.written.len() / 16)?;
            let path = self.path(b, nested, place, |state, b| {
                let position = b.trip_param();
                b.limit_trips(position, trips);
                let params: Vec<_> =
                    forms.iter().flat_map(Form::types).map(|of| b.param(of)).collect();
                state.set_joined(b, nested, &forms, &params);
                state.label(b, node);
                Ok(vec![body(state, b, position)?])
            })?;
            let widen = |((form, val), &blob): ((&Form, &Val), &Blob)| match Form::of(b, val) {
                _ if path.place.ended => form.clone(),
                next if may_unroll && !alike(b, form, &next) => Form::UNKNOWN,
                next => loosened(b, form.clone().join(b, next, self.joining(node, blob))),
            };
            let next: Vec<_> =
                forms.iter().zip(&path.vals).zip(&nested.joined).map(widen).collect();
            if next == forms {
                break path;
            }
            forms = next;
        };
        let (reported, ended) = (path.place.recovering, path.place.ended);
        let (scope, args) =
            (path.finish(b, &forms)?, [vec![trips, first], flatten(b, &forms, &before)?].concat());
        let outs = b.finish_loop(&args, scope, forms.iter().flat_map(Form::types).collect());
        self.set_joined(b, nested, &forms, &outs[1..]);
        if reported {
            self.set_all(&nested.written, std::iter::repeat(Val::Failed));
        }
        self.place.ended |= ended && surely_runs;
        self.place.recovering |= reported && surely_runs;
        Ok(())
    }
}

/// Whether two forms are the same but for their particular values, or one is of no value at all.
fn alike(b: &Builder, left: &Form, right: &Form) -> bool {
    let mut pair = [left.clone(), right.clone()];
    pair.iter_mut().for_each(|form| form.generalize(b, true));
    let absent = [Val::Unset, Val::Failed].map(|val| Form::of(b, &val));
    pair[0] == pair[1] || pair.iter().any(|form| absent.contains(form))
}

/// Emits one `Check` for a branch that does nothing but fail an assertion.
pub(super) fn as_check(b: &mut Builder, condition: Value, arms: &[Scope; 2]) -> Built<bool> {
    let (check, fails_if_true) = match (&arms[0].block.instrs[..], &arms[1].block.instrs[..]) {
        ([check], []) => (check, true),
        ([], [check]) => (check, false),
        _ => return Ok(false),
    };
    if !matches!(check.op, Op::Check(_))
        || b.known_int(check.args[0]) != Some(0)
        || !arms[0].block.results.is_empty()
    {
        return Ok(false);
    }
    let holds = if fails_if_true { b.unary(UnaryOp::Not, condition)? } else { condition };
    b.site = check.site;
    b.emit_all(check.op.clone(), &[&[holds], &check.args[1..]].concat()).map(|_| true)
}
