//! What each operator means in a function that follows Python's rules.

use std::rc::Rc;

use super::call::Arguments;
use super::memory::object::{Kind, Object, Ref, Sort};
use super::{Exit, Flow, Frame, Machine, Mode, Write, arithmetic, raise};
use crate::frontend::specialize::resolve::{Blob, Nested, Nesting, Node, Resolved, site};
use crate::ir::{Problem, Site, Value};
use crate::kernels::{BinaryOp, DType, UnaryOp};
use crate::net::proto::OperatorDef;

/// Empty for a temporary.
fn variable_name<'r>(net: &'r Resolved<'r>, blob: Blob) -> &'r str {
    net.name(blob).split('$').next().unwrap_or_default()
}

impl<'r> Machine<'r> {
    pub(super) fn run(&mut self, nodes: &'r [Node<'r>]) -> Flow<()> {
        self.unless_raising(&mut |this| this.run_on(nodes).map(|()| Object::None)).map(drop)
    }

    fn run_on(&mut self, nodes: &'r [Node<'r>]) -> Flow<()> {
        for (at, node) in nodes.iter().enumerate() {
            self.count(1);
            if self.place.ended {
                break;
            }
            if !self.is_in_library() {
                let Frame { net, callers, .. } = self.frame();
                let site =
                    Site { callers: callers.clone(), ..site(net.net, node.op.name, node.def) };
                self.b.enter_site(site);
            }
            let here = self.b.site;
            self.b.spend(1 + node.reading as usize)?;
            let outcome = self.step(node);
            self.b.site = here;
            // A check goes on after the program's own operator, and not within the library.
            if self.mode == Mode::Check
                && self.is_in_library()
                && matches!(outcome, Err(Exit::Problem(_)))
            {
                return outcome.map(drop);
            }
            let result = self.settle(outcome)?;
            if self.may_be_raising() {
                let mut rest = |this: &mut Self| {
                    this.assign(node, result.clone());
                    this.run_on(&nodes[at + 1..]).map(|()| Object::None)
                };
                return self.unless_raising(&mut rest).map(drop);
            }
            self.assign(node, result);
        }
        Ok(())
    }

    /// Gives each output its part of `result`, and lets go of the blobs that nothing reads any more.
    fn assign(&mut self, node: &Node, result: Object) {
        match &node.outputs[..] {
            _ if node.op.name == "For" => {}
            &[only] if node.op.name != "Unpack" => self.set(node, only, result),
            several => {
                for (at, &blob) in several.iter().enumerate() {
                    let part = result.as_tuple().and_then(|parts| parts.get(at));
                    self.set(node, blob, part.unwrap_or(&result).clone());
                }
            }
        }
        self.release(&node.dying);
    }

    pub(super) fn release(&mut self, blobs: &[Blob]) {
        for &blob in blobs {
            if *self.heap.slot(self.slot(blob)) != Object::Unset {
                self.heap.set_slot(self.slot(blob), Object::Unset);
            }
        }
    }

    pub(super) fn set(&mut self, node: &Node, blob: Blob, object: Object) {
        if !self.is_in_library() {
            self.describe_write(node, blob, &object);
        }
        self.heap.set_slot(self.slot(blob), object);
    }

    /// Notes the author's name for `object`, and for an editor its type.
    fn describe_write(&mut self, node: &Node, blob: Blob, object: &Object) {
        let name = variable_name(self.frame().net, blob);
        if let (Object::Ref(it), false) = (object, name.is_empty()) {
            self.heap.identity_mut(it.handle.id).name.get_or_insert_with(|| name.into());
        }
        match object {
            Object::Number(number)
                if self.mode == Mode::Run
                    && name.starts_with(char::is_alphabetic)
                    && self.b.keeps_labels() =>
            {
                self.b.set_label(number.value, name.into());
            }
            _ => self.watch(node.def, blob, object, false),
        }
    }

    /// Notes for an editor what an operator has in `blob`.
    pub(super) fn watch(
        &mut self,
        operator: &OperatorDef,
        blob: Blob,
        object: &Object,
        is_read: bool,
    ) {
        if self.mode == Mode::Check && self.b.keeps_labels() && !self.is_in_library() {
            let (val, blob) = (self.glimpse(object), self.frame().net.name(blob).into());
            self.writes.push(Write { operator, blob, val, is_read });
        }
    }

    /// What is in `blob`, which must have been assigned. At its last use it is taken out.
    pub(super) fn read(&mut self, blob: Blob, is_last: bool) -> Flow<Object> {
        let (slot, net) = (self.slot(blob), self.frame().net);
        let object = match is_last {
            true => self.heap.set_slot(slot, Object::Unset),
            false => self.heap.slot(slot).clone(),
        };
        self.assigned(object, || {
            let name = variable_name(net, blob);
            ("UnboundLocalError", format!("`{name}` has no value here: nothing has assigned it"))
        })
    }

    /// `object`, on the paths where it is set. The others end with an error.
    pub(super) fn assigned(
        &mut self,
        object: Object,
        error: impl Fn() -> (&'static str, String),
    ) -> Flow<Object> {
        if !matches!(object, Object::Unset | Object::Either(_)) {
            return Ok(object);
        }
        match self.facts.narrow(&mut self.b, &object)? {
            Object::Unset => raise(error().0, error().1),
            Object::Either(ref either)
                if let Some((code, _)) = either.options.iter().find(|it| it.1 == Object::Unset) =>
            {
                let (is_set, (class, message)) =
                    (self.b.with_number(BinaryOp::Ne, either.tag, *code as f64)?, error());
                self.b.check(is_set, &format!("{class}: {message}").replace("{}", "{ }"), &[])?;
                self.facts.0.push((either.tag, *code, false));
                Ok(self.facts.narrow(&mut self.b, &object)?)
            }
            _ => Ok(object),
        }
    }

    /// The bool in `blob`, or `None` if it is unknown.
    pub(super) fn condition(&mut self, blob: Blob) -> Flow<Option<Value>> {
        let mut value = None;
        self.heap.slot(self.slot(blob)).any(&mut |it| {
            value = match it {
                Object::Number(number) => Some(number.value),
                Object::Mixed(mixed) => Some(mixed.value),
                _ => None,
            };
            value.is_some()
        });
        let value = value.filter(|&value| self.b.rank(value) == 0);
        Ok(value.map(|value| self.b.cast(value, DType::Bool)).transpose()?)
    }

    /// Runs one of the sub-nets of a branch or a loop.
    pub(super) fn run_part(&mut self, nested: &'r Nested<'r>, which: usize) -> Flow<()> {
        let site = self.b.site;
        let ran = self.run(&nested.nets[which]);
        self.b.site = site;
        ran
    }

    fn step(&mut self, node: &'r Node<'r>) -> Flow<Object> {
        match (node.nested.as_deref(), node.op.name) {
            (Some(nested), _) if nested.kind == Nesting::If => {
                let condition = self.condition(node.inputs[0])?;
                return self.branch(condition, &mut |this, taken| {
                    this.run_part(nested, usize::from(!taken))?;
                    this.release(&nested.dropped);
                    Ok(Object::None)
                });
            }
            (Some(nested), _) if nested.kind == Nesting::While => {
                return self.while_loop(node, nested);
            }
            (Some(nested), _) if nested.kind == Nesting::For => return self.for_loop(node, nested),
            (_, "Forget") => return Ok(Object::Unset),
            (_, "Class") => {
                let members =
                    node.inputs.iter().map(|&blob| self.heap.slot(self.slot(blob)).clone());
                return self.apply(node, members.collect());
            }
            _ => {}
        }
        let mut inputs = Vec::with_capacity(node.inputs.len());
        for (at, &blob) in node.inputs.iter().enumerate() {
            let is_last = node.last_reads.contains(&blob) && !node.inputs[at + 1..].contains(&blob);
            inputs.push(self.read(blob, is_last && node.nested.is_none())?);
            self.watch(node.def, blob, &inputs[at], true);
        }
        match node.nested.as_deref() {
            Some(nested) if nested.kind == Nesting::Try => {
                self.try_statement(node, nested, &inputs)
            }
            _ => self.apply(node, inputs),
        }
    }

    /// An operator without sub-nets. It is given its inputs, so that it can tell if nothing else has them.
    pub(super) fn apply(&mut self, node: &'r Node<'r>, mut inputs: Vec<Object>) -> Flow<Object> {
        match node.op.name {
            "Copy" => return Ok(inputs.remove(0)),
            "Tuple" => return Ok(Object::tuple(inputs)),
            "List" => return Ok(self.new_list(inputs)),
            "slice" if inputs.len() == 3 => return Ok(Object::record(Kind::Slice, inputs)),
            "Cell" => return Ok(self.make(Sort::Variable, inputs.pop().unwrap_or_default())),
            "Function" => return self.function(node, inputs),
            "Call" => return self.call_operator(node, inputs),
            "Unpack" => return self.unpack(node, &inputs[0]),
            "Format" => return self.format(node, inputs),
            "Raise" if let [exception] = &inputs[..] => return self.throw(exception),
            "Class" if let [bases, members @ ..] = &inputs[..] => {
                let members = node.texts("members").map(Rc::from).zip(members.iter().cloned());
                return self.define_class(node.text("name"), bases, members.collect());
            }
            _ => {}
        }
        let outcome = self.decide(&mut |this| this.inspect(node, &inputs));
        if let (Err(Exit::Unknown), "SetIndex" | "SetField" | "Delete" | "Append") =
            (&outcome, node.op.name)
        {
            self.forget(&inputs[0]);
        }
        outcome
    }

    /// An operator that needs to know what its inputs are.
    fn inspect(&mut self, node: &'r Node<'r>, inputs: &[Object]) -> Flow<Object> {
        let key = |items: &[Object]| {
            if let [only] = items { only.clone() } else { Object::tuple(items.to_vec()) }
        };
        let name = node.text("name");
        match (node.op.name, inputs) {
            ("Literal", []) => self.literal(node),
            ("Refuse", []) => {
                Err(Problem::misuse(node.text("message")).maybe_help(node.text("help")).into())
            }
            ("Global", []) => self.global(node.text("module"), name),
            ("SetGlobal", value) => {
                let Frame { module, class, .. } = self.frame().clone();
                self.set_member(
                    &class.unwrap_or(module),
                    name,
                    value.first().cloned().unwrap_or_default(),
                )
            }
            ("Import", []) => self.import(node),
            ("GetCell", [Object::Ref(cell)]) => {
                let content = self.load(cell)?;
                self.assigned(content, || {
                    ("NameError", format!("`{name}` has no value here: nothing has assigned it"))
                })
            }
            ("SetCell", [Object::Ref(cell), value @ ..]) => {
                self.load(cell)?;
                self.store(cell, value.first().cloned().unwrap_or_default()).map(|()| Object::None)
            }
            ("GetField", [object]) => match self.attribute(object, name) {
                Err(Exit::Raise(_, message)) if node.flag("imports") => {
                    raise("ImportError", message)
                }
                found => found,
            },
            ("SetField", [object, value]) => self.set_attribute(object, name, value),
            ("Delete", [object]) => self.set_field(object, name, &Object::Unset),
            ("Delete", [object, items @ ..]) => {
                self.call_special(object, "__delitem__", vec![key(items)])
            }
            ("Index", [object, items @ ..]) => self.item(object, &key(items)),
            ("SetIndex", [object, value, items @ ..]) => self.set_item(object, &key(items), value),
            ("Append", [list, item]) => {
                let Object::Ref(held) = self.known(list)? else {
                    return raise("TypeError", "this is not a list");
                };
                self.append(&held, item).map(|()| list.clone())
            }
            ("Truth", [object]) => {
                let truth = self.truth(object)?;
                Ok(Object::weak(if node.flag("negate") {
                    self.b.unary(UnaryOp::Not, truth)?
                } else {
                    truth
                }))
            }
            ("IsNone", [object]) => self.is(object, &Object::None).map(Object::weak),
            ("Is", [left, right]) => self.is(left, right).map(Object::weak),
            ("Contains", [container, item]) => self.contains(container, item),
            (name, operands) if let Some(operator) = arithmetic::operator(name, operands.len()) => {
                self.operate(operator, operands, node.flag("in_place"))
            }
            (name, _) => {
                Err(Problem::misuse(format!("a Python function cannot have this `{name}`")).into())
            }
        }
    }

    fn call_operator(&mut self, node: &Node, mut inputs: Vec<Object>) -> Flow<Object> {
        let (callee, mut passing) = (inputs.remove(0), node.texts("passing"));
        let mut given =
            Vec::from_iter(inputs.into_iter().map(|it| (passing.next().unwrap_or(""), it)));
        if given.iter().all(|it| !it.0.starts_with('*')) {
            return self.call(&callee, Arguments::from_iter(given));
        }
        for (_, object) in given.iter_mut().filter(|it| it.0 == "*") {
            *object = self.collected(object)?;
        }
        for (_, object) in given.iter_mut().filter(|it| it.0 == "**") {
            if let Object::Ref(Ref { sort: Sort::Instance(_), .. }) = object {
                *object = self.call_builtin("_keywords_of", vec![object.clone()])?;
            }
        }
        self.decide(&mut |this| {
            let mut arguments = Arguments::default();
            for (passing, object) in &given {
                match *passing {
                    "*" => arguments.positional.extend(this.fixed_items(object)?),
                    "**" => arguments.keywords.extend(this.keywords_in(object)?),
                    _ => arguments.extend([(*passing, object.clone())]),
                }
            }
            this.call(&callee, arguments)
        })
    }
}
