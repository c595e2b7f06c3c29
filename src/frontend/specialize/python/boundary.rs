//! Where Python code meets code in which everything is a value: the entry and `.def` functions.

use std::rc::Rc;

use super::call::Arguments;
use super::memory::object::{Kind, Object, Ref, Sort};
use super::values::Frozen;
use super::{Exit, Flow, Machine, Mode, Place, refuse};
use crate::diagnostic::Diagnostic;
use crate::frontend::specialize::code::Code;
use crate::frontend::specialize::resolve::Node;

use crate::frontend::specialize::{self, State, Write};
use crate::ir::{Builder, Built, Value};
use crate::kernels::{BinaryOp, DType};
use crate::ops::value::Val;

/// What an operator of `.def` code has come to.
pub(in super::super) struct Outcome {
    pub val: Val,
    pub reports: Vec<Diagnostic>,
    pub writes: Vec<Write>,
    pub has_ended: bool,
}

/// Whether it is a module, a function or an instance of the library, which writes an argument only if told to.
fn is_of_library(object: &Object) -> bool {
    match (object, object.parts()) {
        (Object::Space(space) | Object::Ref(Ref { sort: Sort::Instance(space), .. }), _)
        | (_, Some((Kind::Function(_, space), _))) => space.library.is_some(),
        _ => false,
    }
}

impl<'r> Machine<'r> {
    /// Does an operator of `.def` code at `place` that needs Python's objects.
    pub fn perform(
        &mut self,
        b: &mut Builder,
        node: &'r Node<'r>,
        inputs: &[Val],
        place: specialize::Place,
    ) -> Built<Outcome> {
        std::mem::swap(&mut self.b, b);
        let (outer, first) = (self.place, self.findings.len());
        self.place = Place {
            branches: outer.branches + u32::from(place.conditional),
            unknown_branches: outer.unknown_branches + u32::from(place.uncertain),
            ..outer
        };
        let net = &super::library::compiled("pass\n").net;
        let module = self.def_module();
        self.frames.push(super::Frame { net, base: 0, module, class: None, callers: None });
        self.order += place.transforms;
        let mut val = Val::Failed;
        let mut work = |this: &mut Self| {
            val = match node.op.name {
                "Enter" => this.enter_program(node, inputs)?,
                _ => this.on_values(node, inputs)?,
            };
            Ok(Object::None)
        };
        // What lasts is made at the top level, where no path parts.
        let done = match node.op.name {
            "Enter" | "Import" | "Class" | "Function" | "Global" => work(self),
            _ if !place.conditional && !place.uncertain && place.transforms == 0 => work(self),
            _ => self.apart("a function that `.def` code calls", &mut work),
        };
        let is_unknown = matches!(done, Err(Exit::Unknown)) && self.findings.len() == first;
        let settled = self.settle(done);
        self.frames.pop();
        self.order -= place.transforms;
        std::mem::swap(&mut self.b, b);
        let has_ended = std::mem::replace(&mut self.place, outer).ended;
        settled?;
        let reports = self.findings[first..].iter_mut().filter_map(|it| it.report.take()).collect();
        let val = if is_unknown && !has_ended { Val::Unknown } else { val };
        Ok(Outcome { val, reports, writes: std::mem::take(&mut self.writes), has_ended })
    }

    fn def_module(&mut self) -> super::memory::object::Space {
        self.modules
            .entry("<def>".into())
            .or_insert_with(|| super::memory::object::Space(Rc::default()))
            .clone()
    }

    /// Runs `action`, which must change no object that there is already, and leaves none.
    pub(super) fn apart(
        &mut self,
        what: &'static str,
        action: &mut super::flow::Action<'_, 'r>,
    ) -> Flow<Object> {
        self.heap.open();
        let around =
            (self.barrier.replace((self.heap.region(), what)), std::mem::take(&mut self.handlers));
        let done = action(self);
        (self.barrier, self.handlers) = around;
        let region = self.heap.close();
        self.heap.retire(region);
        done
    }

    /// An operator on copies of its operands. One that changes the first gives that.
    fn on_values(&mut self, node: &'r Node<'r>, inputs: &[Val]) -> Flow<Val> {
        let mut objects =
            inputs.iter().map(|it| self.thawed(it, true)).collect::<Flow<Vec<_>>>()?;
        let classes = node.flag("catches").then(|| objects.pop()).flatten();
        let (first, method) = (objects.first().cloned().unwrap_or_default(), node.text("method"));
        if !method.is_empty() {
            objects[0] = self.decide(&mut |this| this.attribute(&first, method))?;
        }
        let mut raised = Object::None;
        let result = match node.op.name {
            "Call" if let Some(classes) = &classes => {
                let result;
                (result, raised) =
                    self.catching(classes, &mut |this| this.apply(node, objects.clone()))?;
                result
            }
            "For" | "list" => self.call_builtin("list", objects.clone())?,
            "len" => self.call_builtin("len", objects.clone())?,
            name @ ("shape" | "ndim" | "size") => {
                self.decide(&mut |this| this.attribute(&first, name))?
            }
            _ => self.apply(node, objects.clone())?,
        };
        let is_for_effect = result == Object::None || is_of_library(&first);
        if node.op.name == "Call" && is_for_effect {
            for (object, before) in objects.iter().zip(inputs).skip(1) {
                if object.as_array().is_some() && self.value_of(object)?.values() != before.values()
                {
                    return refuse(
                        "this call changes an argument, but `.def` code gives it a copy",
                        "make the function return it, and assign the result",
                    );
                }
            }
        }
        match node.op.name {
            "SetIndex" | "SetField" | "Delete" => self.as_value(&first),
            "Call" => {
                let mut vals = vec![self.as_value(&result)?];
                if classes.is_some() {
                    let is_clear = self.is(&raised, &Object::None)?;
                    let has_raised =
                        Val::weak(self.b.unary(crate::kernels::UnaryOp::Not, is_clear)?);
                    vals[0] =
                        Val::tuple([vals[0].clone(), has_raised, self.exception_value(&raised)?]);
                }
                if node.outputs.len() == 2 {
                    vals.push(self.as_value(&first)?);
                }
                Ok(Val::tuple(vals))
            }
            _ => self.as_value(&result),
        }
    }

    /// `object` as one value, whichever type it has.
    pub(super) fn as_value(&mut self, object: &Object) -> Flow<Val> {
        match self.value_of(object) {
            Err(Exit::Undecided(..)) => {}
            val => return val,
        }
        // Numbers promote where paths meet in `.def`, so they can here.
        let promoted = |this: &mut Self, object: &Object, depth| this.promoted_value(object, depth);
        promoted(self, object, 0).or_else(|exit| match exit {
            Exit::Undecided(..) => refuse(
                "the type of this depends on the path that a run takes",
                "give it one type on every path",
            ),
            exit => Err(exit),
        })
    }

    pub(super) fn promoted_value(&mut self, object: &Object, depth: usize) -> Flow<Val> {
        match self.facts.narrow(&mut self.b, object)? {
            Object::Mixed(mixed) if mixed.is_plain(&self.b) => Ok(mixed.value.into()),
            object => self.value_by(&object, depth, &mut Self::promoted_value),
        }
    }

    /// The entry's result, and then each argument if it has been written.
    fn enter_program(&mut self, node: &Node, inputs: &[Val]) -> Flow<Val> {
        let module = self.imported(node.text("module"))?;
        let function = self.decide(&mut |this| this.attribute(&module, node.text("name")))?;
        let objects = inputs.iter().map(|it| self.thawed(it, true)).collect::<Flow<Vec<_>>>()?;
        let (mut arguments, mut is_positional) = (Arguments::default(), true);
        for (object, passing) in objects.iter().zip(node.texts("passing")) {
            let name = passing.trim_start_matches('*');
            is_positional &= *object != Object::Unset && name == passing;
            if let Object::Ref(it) = object {
                self.heap.identity_mut(it.handle.id).name = Some(name.into());
            }
            arguments.extend(
                (*object != Object::Unset)
                    .then(|| (if is_positional { "" } else { name }, object.clone())),
            );
        }
        let result = self.call(&function, arguments)?;
        let mut vals = vec![self.result(&result, 0)?];
        for (object, before) in objects.iter().zip(inputs) {
            let after =
                if let Object::Ref(_) = object { self.result(object, 0)? } else { Val::Unset };
            let (mut old, mut new) = (before.values(), after.values());
            [&mut old, &mut new].into_iter().for_each(|values| values.sort_unstable());
            vals.push(if old == new || after.is_opaque() { Val::Unset } else { after });
        }
        Ok(Val::tuple(vals))
    }

    /// `object` as a result, whose type may be one of several.
    fn result(&mut self, object: &Object, depth: usize) -> Flow<Val> {
        let data = self.as_result(object);
        let (tag, code) = match data.and_then(|it| self.value_by(&it, depth, &mut Self::result)) {
            Err(Exit::Undecided(tag, code)) => (tag, code),
            Ok(Val::Num(number)) => return Ok(self.stated(number)?.into()),
            Ok(Val::Module(fields)) => {
                return match self.frozen_kind(&fields) {
                    Some(Frozen::Record(Kind::Tuple(_))) => {
                        Ok(Val::tuple(fields.values().cloned()))
                    }
                    Some(Frozen::Instance(_) | Frozen::Entries(..)) => Ok(Val::Module(fields)),
                    _ if depth > 0 && object.parts().is_none_or(|it| it.0 != &Kind::Generator) => {
                        Ok(Val::None)
                    }
                    _ => refuse(
                        format!("a result must be data, but this is {}", self.describe(object)?),
                        "return numbers, arrays, or containers of them",
                    ),
                };
            }
            val => return val,
        };
        let has = if self.b.dtype(tag) == DType::Bool {
            tag
        } else {
            self.b.with_number(BinaryOp::Eq, tag, code as f64)?
        };
        let mut options = Vec::new();
        for (holds, condition) in
            [(true, has), (false, self.b.unary(crate::kernels::UnaryOp::Not, has)?)]
        {
            options.push(self.result_if(object, depth, (tag, code, holds), condition)?);
        }
        // A net that is written out has one type for each result.
        if self.b.keeps_labels() && self.mode == Mode::Run {
            if let Object::Mixed(mixed) = self.facts.narrow(&mut self.b, object)? {
                let arms = self.b.constant_arms(mixed.tag);
                let taken = |(condition, codes): (Value, [i64; 2])| {
                    Some(codes[usize::from(!self.facts.truth(&self.b, condition)?)])
                };
                let Some(code) = arms.and_then(taken) else { return Ok(mixed.value.into()) };
                self.facts.0.push((mixed.tag, code, true));
                return self.result(object, depth);
            }
            let weight = |it: &(Val, Value)| {
                it.0.values()
                    .iter()
                    .map(|&x| 1 + self.b.tensor(x).exact_len().map_or(2, |n| n.min(1)))
                    .sum::<usize>()
            };
            let has_code = weight(&options[0]) > weight(&options[1]);
            let (val, holds) = options.swap_remove(usize::from(!has_code));
            // The results after this one may rely on the check.
            self.facts.0.push((tag, code, has_code));
            self.b.has_narrowed_result = true;
            self.b.check(
                holds,
                "on this run the result has another type than the one that the net was written for",
                &[],
            )?;
            return Ok(val);
        }
        Ok(Val::OneOf(
            options.into_iter().map(|(val, holds)| Val::Maybe(Rc::new(val), holds)).collect(),
        ))
    }

    /// The result where `fact` holds, as `condition` tells, with that.
    fn result_if(
        &mut self,
        object: &Object,
        depth: usize,
        fact: (Value, i64, bool),
        condition: Value,
    ) -> Flow<(Val, Value)> {
        let known = self.facts.0.len();
        self.facts.0.push(fact);
        self.heap.open();
        self.b.open();
        let val = self.result(object, depth);
        let (mut scope, region) = (self.b.close(), self.heap.close());
        self.heap.retire(region);
        self.facts.0.truncate(known);
        let val = val?;
        scope.block.results = val.all_values();
        let types = Vec::from_iter(
            scope
                .block
                .results
                .iter()
                .map(|&it| self.b.type_of(it).map_dims(|_, dim| self.b.visible_dim(dim))),
        );
        let (mut other, blanks) = self
            .b
            .scoped(|b| types.iter().map(|of| b.placeholder(of)).collect::<Built<Vec<_>>>())?;
        other.block.results = blanks;
        let mut outs = self.b.finish_branch(condition, [scope, other]).into_iter();
        Ok((val.map_all(&mut |_| outs.next().expect("a result for each value")), condition))
    }

    /// Python's numbers come out at 64 bits.
    fn stated(&mut self, number: crate::ops::value::Num) -> Flow<Value> {
        self.converted(number, self.b.dtype(number.value))
    }

    /// Calls a function of a `.def` file, on copies. A method changes its object.
    pub(super) fn call_def(
        &mut self,
        code: &'r Code<'r>,
        arguments: &[Object],
        captured: &[Object],
    ) -> Flow<Object> {
        let vals = arguments
            .iter()
            .chain(captured)
            .map(|it| self.value_of(it))
            .collect::<Flow<Vec<_>>>()?;
        let place = specialize::Place {
            conditional: self.place.branches + self.place.loops > 0,
            uncertain: self.place.unknown_branches + self.place.unknown_loops > 0,
            ..Default::default()
        };
        self.enter_def(code)?;
        // Its operators go on after an exception, so none may wait.
        let handlers = std::mem::take(&mut self.handlers);
        let (mut b, mode) = (std::mem::take(&mut self.b), self.mode);
        let lent = Box::new(std::mem::replace(self, Self::new(mode, Default::default())));
        let (machine, called) = State::call(&mut b, code, vals, (mode, place), lent);
        (*self, self.b) = (*machine, b);
        self.handlers = handlers;
        self.calls.pop();
        let called = called?;
        self.place.ended |= called.has_ended;
        self.writes.extend(called.writes);
        let finding = |report| super::failure::Finding {
            report: Some(report),
            remedies: Vec::new(),
            needs_sizes: called.needs_sizes,
        };
        self.findings.extend(called.reports.into_iter().map(finding));
        if let (Some(Object::Ref(own)), Some(val)) = (arguments.first(), &called.receiver)
            && let Object::Ref(changed) = self.thawed(val, true)?
            && changed.sort == own.sort
            && val.all_values() != self.value_of(&arguments[0])?.all_values()
        {
            let content = self.load(&changed)?;
            self.store(own, content)?;
        }
        self.thawed(&called.result, true)
    }

    fn enter_def(&mut self, code: &Code) -> Flow<()> {
        if self.calls.len() > 200 {
            let message =
                format!("`{}` calls itself, and no constant ends the recursion", code.name);
            return Err(crate::ir::Problem::new(crate::ir::ProblemKind::Limit, message).into());
        }
        self.calls.push((usize::MAX, self.place, 0));
        Ok(())
    }
}
