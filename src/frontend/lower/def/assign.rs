//! Assignment to variables, fields and subscripts, and the methods that change a list.

use rustc_hash::FxHashSet;

use super::code::{Arg, Blob};
use super::comprehension::Made;
use super::expr::attribute;
use super::frame::Slot;
use super::lowerer::Lowerer;
use super::part::Part;
use super::scope::Scope;
use super::sharing::Share;
use super::value::{Given, Value};
use crate::diagnostic::{Diagnostic, Span, plural, recurse};
use crate::syntax::spelling;
use crate::syntax::tree::*;

/// A variable, or a part of one whose subscripts have been evaluated.
pub(super) struct Place {
    variable: usize,
    /// The variable's span, then each step's, which covers the steps before it.
    span: Span,
    steps: Vec<(Step, Span)>,
}

enum Step {
    Field(Name),
    Index(Vec<Blob>),
}

impl Lowerer<'_> {
    pub fn assignment(&mut self, targets: &[ExprId], expr: ExprId) {
        let span = self.tree[expr].span;
        targets.iter().for_each(|target| self.keep_iterated(*target));
        let only = if let [target] = targets { Some(&self.tree[*target]) } else { None };
        let wanted = match only.map(|target| &target.kind) {
            Some(ExprKind::Tuple(items) | ExprKind::List(items)) => Some(items.len()),
            _ => None,
        };
        let mut value = match self.library.idle.contains(&span) {
            true => self.dropped(expr),
            false => self.expr_for(expr, wanted),
        };
        let share = self.held_share(expr);
        if let Some(Expr { kind: ExprKind::Name(name), span }) = only {
            self.assign_name(name, value, *span);
        } else {
            if wanted.is_some() || targets.len() > 1 {
                value = self.shield(&value, targets, span);
            }
            targets.iter().for_each(|target| self.assign(*target, &value, span));
        }
        targets.iter().for_each(|target| self.note_targets(*target, share.clone(), false));
    }

    /// Copies the variables in `value` that assigning to `targets` will change.
    fn shield(&mut self, value: &Value, targets: &[ExprId], span: Span) -> Value {
        let written = self.written_by(Scope::written_by(self.tree, &[], targets, &[]), span);
        let written: FxHashSet<_> =
            written.into_iter().map(|index| self.frame().variables[index].blob).collect();
        self.map_blobs(value, span, &mut |this, blob| match written.contains(&blob) {
            true => this.compute("Copy", &[blob], span),
            false => blob,
        })
    }

    /// This function's variables that are named in `scope`.
    pub fn written_by(&mut self, scope: Scope, span: Span) -> Vec<usize> {
        self.spend(0, scope.size, span);
        self.spend_text(scope.variables.keys().map(|name| name.len()).sum(), span);
        scope.variables.keys().filter_map(|name| self.frame().find(name)).collect()
    }

    /// Assigns a value that nothing else uses, so the operator that made it can write the variable.
    pub fn assign_name(&mut self, name: &Name, value: Value, span: Span) {
        self.spend_text(name.len(), span);
        let (member, is_python) = (self.member_variable(name, span), self.frame().is_python);
        let own = if is_python { self.local(name) } else { self.frame().find(name) };
        let index = member
            .or(own)
            .filter(|&index| !is_python || !self.frame().variables[index].usage.is_cell);
        let Some(index) = index else {
            return if is_python {
                self.bind_name(name, Some(&value), span)
            };
        };
        let target = self.frame().variables[index].blob;
        match value {
            Value::Blob(blob) if self.code.redirect(blob, target) => {
                self.written_as(index, self.made(&value), span);
            }
            _ => self.store(index, &value, span),
        }
        self.watch_variable(name, span);
    }

    pub fn store(&mut self, index: usize, value: &Value, span: Span) {
        if self.frame().is_python {
            return self.store_shared(index, value, span);
        }
        let variable = &self.frame().variables[index];
        let (blob, is_global) = (variable.blob, variable.usage.is_global || variable.usage.is_cell);
        let known =
            (!is_global && Self::is_worth_knowing(value)).then(|| self.snapshot(value, span));
        if is_global || value.is_data() {
            self.write(blob, value, span);
        }
        match known {
            Some(known) => {
                self.note_made(blob, Made::Other, self.frame().conditions > 0);
                self.frame_mut().set(index, Slot::Set(known));
            }
            None => self.written_as(index, self.made(value), span),
        }
    }

    /// Notes that an operator has written the variable's blob.
    pub fn written(&mut self, index: usize, span: Span) {
        self.written_as(index, Made::Other, span);
    }

    fn written_as(&mut self, index: usize, made: Made, span: Span) {
        let variable = &self.frame().variables[index];
        let (name, blob, usage) = (variable.name.clone(), variable.blob, variable.usage);
        self.note_made(blob, made, self.frame().conditions > 0);
        self.side_effects += usize::from(usage.is_global || usage.is_volatile);
        if usage.is_global {
            self.check_global_write(&name, span);
            self.changed_by_constants.extend(self.is_at_top_level.then_some(name));
        }
        self.frame_mut().set(index, Slot::Set(Value::Blob(blob)));
    }

    pub fn check_global_write(&mut self, name: &str, span: Span) {
        if let Some((transform, place)) = self.transform {
            let message = format!("the global `{name}` cannot be written under `{transform}`");
            let error = Diagnostic::error(message).at(span).related(place, "transformed here");
            self.report(error.help("return the value, and assign the global outside"));
        }
    }

    /// `span` is the value's.
    pub fn assign(&mut self, target: ExprId, value: &Value, span: Span) {
        let Expr { kind, span: target_span } = &self.tree[target];
        match kind {
            ExprKind::Name(name) if self.frame().is_python => {
                self.bind_name(name, Some(value), *target_span);
                self.watch(value, *target_span);
            }
            ExprKind::Tuple(targets) | ExprKind::List(targets)
                if let Some(at) = targets
                    .iter()
                    .position(|it| matches!(self.tree[*it].kind, ExprKind::Starred(_))) =>
            {
                self.assign_starred(targets, at, value, span);
            }
            ExprKind::Name(name) => {
                self.spend_name(name, *target_span);
                if let Some(index) =
                    self.member_variable(name, *target_span).or_else(|| self.frame().find(name))
                {
                    self.store(index, value, *target_span);
                    self.watch(value, *target_span);
                }
            }
            ExprKind::Tuple(targets) | ExprKind::List(targets) => {
                let items = self.unpack(value, targets.len(), span);
                for (target, item) in targets.iter().zip(&items) {
                    recurse(|| self.assign(*target, item, span));
                }
            }
            _ => {
                let value = if self.library.is_dynamic {
                    self.reified(value, span)
                } else {
                    self.operand(value, span)
                };
                if self.frame().is_python {
                    self.store_part(target, value);
                } else if let Some(place) = self.place(target) {
                    self.set(&place, value);
                }
            }
        }
    }

    pub fn unpack(&mut self, value: &Value, count: usize, span: Span) -> Vec<Value> {
        let failure = match (value, value.items()) {
            (_, Some(items)) if items.len() == count => return items.to_vec(),
            (_, Some(items)) => {
                let (found, wanted) = (plural(items.len(), "value"), plural(count, "target"));
                self.error(span, format!("cannot unpack {found} into {wanted}"))
            }
            (Value::Blob(_) | Value::Range(_), _) => {
                let (whole, items) = (self.operand(value, span), self.code.temporaries(count));
                self.emit(self.op("Unpack", &[whole], &items, span));
                return items.into_iter().map(Value::Blob).collect();
            }
            (Value::Const(_), _) if self.frame().is_python => {
                let whole = Value::Blob(self.operand(value, span));
                return self.unpack(&whole, count, span);
            }
            (Value::Unknown, _) => Value::Unknown,
            _ => {
                let (found, wanted) = (value.describe(), plural(count, "target"));
                self.error(span, format!("cannot unpack {found} into {wanted}"))
            }
        };
        vec![failure; count]
    }

    pub fn delete(&mut self, target: ExprId) {
        let Expr { kind, span } = &self.tree[target];
        match kind {
            ExprKind::Name(name) if self.frame().is_python => self.bind_name(name, None, *span),
            _ if self.frame().is_python => drop(self.delete_part(target)),
            ExprKind::Name(name) => {
                let own = self
                    .frame()
                    .find(name)
                    .filter(|&it| !self.frame().variables[it].usage.is_global);
                own.into_iter().for_each(|index| self.frame_mut().set(index, Slot::Unset));
            }
            ExprKind::Field(whole, _) | ExprKind::Subscript(whole, _) => {
                let rest = self.delete_part(target);
                self.assign(*whole, &Value::Blob(rest), *span);
            }
            _ => {}
        }
    }

    /// `target op= value`
    pub fn update(&mut self, target: ExprId, op: BinaryOp, value: ExprId, span: Span) {
        if self.frame().is_python {
            return self.update_shared(target, op, value, span);
        }
        let Expr { kind, span: target_span } = &self.tree[target];
        if let ExprKind::Name(name) = kind {
            let old = (self.name(name, *target_span), *target_span);
            let new = self.binary(op, old, value, span);
            self.assign_name(name, new, *target_span);
            // A warning cannot wait for the types, and these updates are mostly of counters.
            let counts = matches!(self.tree[value].kind, ExprKind::Literal(Literal::Int(_)))
                || matches!(op, BinaryOp::FloorDiv | BinaryOp::Mod | BinaryOp::Shl | BinaryOp::Shr);
            let call = self.sharing.call;
            self.sharing.call = call.filter(|_| !counts);
            self.note_write((target, None), true, Share::Nothing, *target_span);
            self.sharing.call = call;
            return;
        }
        let Some(place) = self.place(target) else { return drop(self.expr(value)) };
        if let Some(probe) = self.sharing.probe_at_next() {
            let old = self.load(&place, place.steps.len())[place.steps.len()];
            self.emit(self.op("Shares", &[old], &[probe], span));
        }
        self.note_write((target, None), true, Share::Nothing, *target_span);
        let (Some((Step::Index(items), _)), BinaryOp::Add | BinaryOp::Sub) =
            (place.steps.last().filter(|_| !self.library.is_dynamic), op)
        else {
            let old = Value::Blob(self.load(&place, place.steps.len())[place.steps.len()]);
            let new = self.binary(op, (old, *target_span), value, span);
            let new = self.operand(&new, span);
            return self.set(&place, new);
        };
        let (depth, side_effects) = (place.steps.len() - 1, self.side_effects);
        let chain = self.load(&place, depth);
        let inputs = [&[chain[depth], self.expr_operand(value)], &items[..]].concat();
        let mut add = self.op("AddIndex", &inputs, &[], span);
        if op == BinaryOp::Sub {
            add = add.with("subtract", Arg::Int(1));
        }
        let sum = self.produce(add);
        if self.side_effects == side_effects
            || chain[0] == self.frame().variables[place.variable].blob
        {
            return self.write_back(&place, &chain[..depth], sum);
        }
        // The right side may have changed the variable, and only these elements are replaced.
        let part = self.compute("Index", &[&[sum], &items[..]].concat(), span);
        self.set(&place, part);
    }

    pub fn place(&mut self, target: ExprId) -> Option<Place> {
        let Some((name, span)) = self.tree.root(target) else {
            if !matches!(self.tree[target].kind, ExprKind::Error) {
                self.error(self.tree[target].span, "only a part of a variable can be assigned to");
            }
            return None;
        };
        let variable = self.frame().find(name);
        if variable.is_none() && !matches!(self.name(name, span), Value::Unknown) {
            let name = spelling(name);
            let error = Diagnostic::error(format!("`{name}` is not a variable of this function"));
            self.report(error.at(span).help(format!("to change a global, add `global {name}`")));
        }
        let (mut nodes, mut node) = (Vec::new(), &self.tree[target]);
        while let ExprKind::Field(base, _) | ExprKind::Subscript(base, _) = node.kind {
            nodes.push(node);
            node = &self.tree[base];
        }
        let steps = nodes.into_iter().rev().filter_map(|node| Some((self.step(node)?, node.span)));
        let steps: Vec<_> = steps.collect();
        let parts = Part::path(self.tree, target);
        for ((step, span), part) in steps.iter().zip(parts).take(steps.len().saturating_sub(1)) {
            if let (Step::Index(items), Part::Item | Part::Region) = (step, part) {
                self.refuse_copy(items, *span);
            }
        }
        Some(Place { variable: variable?, span, steps })
    }

    /// In NumPy, a write to a part of `x[mask]` changes only a copy.
    fn refuse_copy(&mut self, items: &[Blob], span: Span) {
        let base = self.operand(&Value::NONE, span);
        let shares = self.op("Shares", &[&[base], items].concat(), &[], span);
        let copies = self.produce(shares.with("copies", Arg::Int(1)));
        let message =
            "a mask or a list of positions selects a copy, so a write to a part of it is lost";
        self.refuse_if(&[copies], message, "use one subscript, as in `x[mask, 1] = 0`", span);
    }

    fn step(&mut self, node: &Expr) -> Option<Step> {
        match &node.kind {
            ExprKind::Field(_, Ident { name, span }) => {
                if attribute(name).is_some()
                    && !(self.library.is_dynamic && matches!(&**name, "shape" | "ndim" | "size"))
                {
                    let message =
                        format!("`{name}` is an attribute of tensors, so it cannot be written");
                    let help = "no field is called `shape`, `ndim`, `size`, `dtype` or `T`";
                    self.report(Diagnostic::error(message).at(*span).help(help));
                }
                Some(Step::Field(name.clone()))
            }
            ExprKind::Subscript(_, items) => {
                Some(Step::Index(items.iter().map(|item| self.expr_operand(*item)).collect()))
            }
            _ => None,
        }
    }

    /// The variable's value, then the value after each of the first `depth` steps.
    fn load(&mut self, place: &Place, depth: usize) -> Vec<Blob> {
        let mut whole = self.read(self.current, place.variable, place.span);
        if whole.is_data() && !matches!(whole, Value::Blob(_)) {
            self.frame_mut().blur(place.variable);
            whole = self.read(self.current, place.variable, place.span);
        }
        self.watch(&whole, place.span);
        let mut chain = vec![self.operand(&whole, place.span)];
        for (at, (step, span)) in place.steps[..depth].iter().enumerate() {
            chain.push(match step {
                Step::Field(name) => self.get_field(chain[at], name, *span),
                Step::Index(items) => self.compute("Index", &[&chain[at..], items].concat(), *span),
            });
        }
        chain
    }

    pub fn load_whole(&mut self, place: &Place) -> Blob {
        self.load(place, place.steps.len())[place.steps.len()]
    }

    pub fn set(&mut self, place: &Place, value: Blob) {
        let chain = self.load(place, place.steps.len().saturating_sub(1));
        self.write_back(place, &chain[..place.steps.len()], value);
    }

    /// Puts `value`, a new temporary unless `chain` has a part, in the last part in `chain`, that
    /// in the one before it, and so on up to the variable.
    fn write_back(&mut self, place: &Place, chain: &[Blob], mut value: Blob) {
        for (&whole, (step, span)) in chain.iter().zip(&place.steps).rev() {
            value = match step {
                Step::Field(name) => self.set_field(whole, name, value, *span),
                Step::Index(items) => {
                    self.compute("SetIndex", &[&[whole, value], &items[..]].concat(), *span)
                }
            };
        }
        match self.code.redirect(value, self.frame().variables[place.variable].blob) {
            true => self.written(place.variable, place.span),
            false => self.store(place.variable, &Value::Blob(value), place.span),
        }
    }

    /// `list.append(item)`, `list.extend(items)`, `list.insert(index, item)` or `list.pop()`.
    pub fn change_list(
        &mut self,
        list: ExprId,
        method: &str,
        arguments: &[Argument],
        span: Span,
    ) -> Value {
        let (place, detached) = match self.tree.root(list) {
            Some(_) => (self.place(list), Value::Unknown),
            None => (None, self.expr(list)),
        };
        let Some(given) = self.arguments(arguments) else { return Value::Unknown };
        match (method, &given[..]) {
            (_, [.., last]) if last.is_starred => return self.unknown_length(last.span),
            ("insert", [first, _]) if first.is_starred => return self.unknown_length(first.span),
            ("insert", [_, Given { keyword: None, .. }]) | ("pop", []) => {}
            ("insert", _) => return self.error(span, "`insert` takes an index and an item"),
            (_, [Given { keyword: None, .. }]) => {}
            ("pop", _) => return self.error(span, "`pop` takes nothing, or an index"),
            _ => {
                return self.error(span, format!("`{method}` takes 1 argument, without a keyword"));
            }
        }
        if let (Some((name, span)), "pop") = (self.tree.root(list), method) {
            self.note_read(name, span);
        }
        let stored = given
            .last()
            .filter(|_| matches!(method, "append" | "insert"))
            .map(|item| item.share.clone());
        self.note_write((list, Some(Part::Length)), false, stored.unwrap_or_default(), span);
        if let (Some(place), "append", Some(item)) = (&place, method, given.last())
            && place.steps.is_empty()
            && self.append_function(place.variable, &item.value, span)
        {
            return Value::NONE;
        }
        let mut chain = match &place {
            Some(place) => self.load(place, place.steps.len()),
            None => vec![self.operand(&detached, self.tree[list].span)],
        };
        let old = chain.remove(chain.len() - 1);
        let mut inputs = vec![old];
        inputs.extend(given.iter().map(|given| self.operand(&given.value, given.span)));
        let (new, result) = match method {
            "append" => (self.compute("Append", &inputs, span), Value::NONE),
            "insert" => (self.compute("Insert", &inputs, span), Value::NONE),
            "extend" => (self.extend(old, inputs[1], span), Value::NONE),
            _ => {
                let [new, item] = [(); 2].map(|()| self.code.temporary());
                self.emit(self.op("Pop", &inputs, &[new, item], span));
                (new, Value::Blob(item))
            }
        };
        if let Some(place) = place {
            self.write_back(&place, &chain, new);
        }
        result
    }

    /// Appends when compiling, if the variable holds a known list and a function is involved.
    pub fn append_function(&mut self, variable: usize, item: &Value, span: Span) -> bool {
        match &self.frame().variables[variable].slot {
            Slot::Set(Value::Sequence(list))
                if list.is_list && !(list.is_data && item.is_data()) =>
            {
                let items = list.items.iter().chain([item]).cloned().collect();
                let longer = self.sequence(items, true, span);
                self.store(variable, &longer, span);
                true
            }
            _ => false,
        }
    }

    pub fn extend(&mut self, list: Blob, items: Blob, span: Span) -> Blob {
        let (longer, item) = (self.compute("Copy", &[list], span), self.code.temporary());
        let append = self.op("Append", &[longer, item], &[longer], span);
        self.emit(self.op("For", &[items], &[item], span).with("loop_net", Arg::Net(vec![append])));
        longer
    }
}
