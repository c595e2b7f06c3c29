//! `raise` and `try`. An exception that no open `try` catches ends the run where it is raised.
//! Any other waits in a variable, and what follows runs only while that is `None`.

use super::call::Arguments;
use super::failure::Finding;
use super::flow::Action;
use super::memory::object::{Object, Space};
use super::{Flow, Machine, Mode, PENDING, raise};
use crate::frontend::specialize::resolve::{Nested, Node};
use crate::ir::{Op, Problem, ProblemKind, Shared, Text, Value};

fn classes_in(classes: &Object) -> Vec<Space> {
    let mut found = Vec::new();
    classes.any(&mut |it| {
        found.extend(if let Object::Space(class) = it { Some(class.clone()) } else { None });
        false
    });
    found
}

impl<'r> Machine<'r> {
    pub(super) fn may_be_raising(&self) -> bool {
        !self.handlers.is_empty() && *self.heap.slot(PENDING) != Object::None
    }

    /// Whether no exception is on its way.
    pub(super) fn is_clear(&mut self) -> Flow<Value> {
        match self.heap.slot(PENDING).clone() {
            Object::Unknown => Ok(self.b.bool(true)),
            pending if self.may_be_raising() => self.is(&pending, &Object::None),
            _ => Ok(self.b.bool(true)),
        }
    }

    pub(super) fn unless_raising(&mut self, action: &mut Action<'_, 'r>) -> Flow<Object> {
        if !self.may_be_raising() {
            return action(self);
        }
        let is_clear = self.is_clear()?;
        self.branch(Some(is_clear), &mut |this, is_clear| {
            if !is_clear {
                return Ok(Object::Unset);
            }
            this.heap.set_slot(PENDING, Object::None);
            action(this)
        })
    }

    fn is_caught(&self, class: &Space) -> bool {
        self.handlers.iter().flatten().any(|caught| class.is_a(caught))
    }

    /// Whether an open `try` catches this exception of Python's own.
    pub(super) fn catches(&mut self, class: &str) -> Flow<bool> {
        Ok(!self.handlers.is_empty()
            && self.library_class("builtins", class).map(|it| self.is_caught(&it))?)
    }

    pub(super) fn catches_class(&self, class: &Object) -> bool {
        matches!(class, Object::Space(class) if self.is_caught(class))
    }

    /// Raises one of Python's own exceptions unless `condition` holds.
    pub(super) fn require(
        &mut self,
        condition: Value,
        class: &'static str,
        message: &str,
    ) -> Flow<()> {
        if self.b.constant(condition).is_none() && !self.catches(class)? {
            return Ok(self.b.check(condition, &format!("{class}: {message}"), &[])?);
        }
        if self.holds(condition)? { Ok(()) } else { raise(class, message) }
    }

    pub(super) fn raise_builtin(&mut self, class: &'static str, message: String) -> Flow<Object> {
        if !self.catches(class)? {
            return self.end_with(Text::literal(&format!("{class}: {message}")), &[]);
        }
        let exception = self.call_builtin(class, vec![Object::Str(message.into())])?;
        self.throw(&exception)
    }

    /// Python's `raise`.
    pub(super) fn throw(&mut self, exception: &Object) -> Flow<Object> {
        if *exception == Object::Unknown {
            self.place.ended = true;
        }
        self.decide(&mut |this| {
            let exception = this.known(exception)?;
            if let Object::Space(_) = exception {
                let made = this.call(&exception, Arguments::default())?;
                return this.throw(&made);
            }
            let class = this.class_of(&exception)?;
            if !class.is_a(&this.library_class("builtins", "BaseException")?) {
                return raise("TypeError", "only an exception can be raised");
            }
            if this.is_caught(&class) {
                return this.unless_raising(&mut |this| {
                    Ok(this.heap.set_slot(PENDING, exception.clone()))
                });
            }
            let message =
                this.call_builtin("_announce", vec![exception]).or_else(|exit| match exit {
                    super::Exit::Unknown => Ok(Object::Str(class.name.clone())),
                    exit => Err(exit),
                })?;
            this.unless_raising(&mut |this| {
                this.decide(&mut |this| {
                    let message = if message == Object::Unknown {
                        Object::Str(class.name.clone())
                    } else {
                        message.clone()
                    };
                    let (text, values) = this.text_of(&message)?;
                    this.end_with(text, &values)
                })
            })
        })
    }

    fn end_with(&mut self, text: Text, values: &[Value]) -> Flow<Object> {
        if self.place.ended {
            return Ok(Object::None);
        }
        let problem = Problem::new(ProblemKind::Value, self.b.preview(&text, values)?);
        let is_proved = self.mode == Mode::Check && self.is_proved(ProblemKind::Value);
        match &mut self.attempt {
            // What is missing here may well be there for Python, as a file's arguments are.
            Some((start, met))
                if (start.branches, start.loops) == (self.place.branches, self.place.loops) =>
            {
                *met = Some(problem.of_kind(ProblemKind::Misuse).at(self.b.site));
            }
            _ if is_proved => {
                let report = Some(self.diagnose(&problem));
                self.findings.push(Finding { report, remedies: Vec::new(), needs_sizes: false });
            }
            _ => {
                let never = self.b.bool(false);
                self.b.emit_all(Op::Check(Shared::new(text)), &[&[never], values].concat())?;
            }
        }
        self.place.ended = true;
        Ok(Object::None)
    }

    /// What `action` gives, and the exception of one of `classes` that it raises instead, or `None`.
    pub(super) fn catching(
        &mut self,
        classes: &Object,
        action: &mut Action<'_, 'r>,
    ) -> Flow<(Object, Object)> {
        self.handlers.push(classes_in(classes));
        let outcome = action(self);
        let result = self.settle(outcome);
        let has_raised = self.is_surely_raising();
        self.handlers.pop();
        let raised = self.heap.set_slot(PENDING, Object::None);
        Ok((if has_raised { Object::None } else { result? }, raised))
    }

    /// Runs the body, and gives the exception that it has raised of one of `classes`, or `None`.
    pub(super) fn try_statement(
        &mut self,
        node: &'r Node<'r>,
        nested: &'r Nested<'r>,
        classes: &[Object],
    ) -> Flow<Object> {
        if node.flag("attempt") {
            return self.attempt(node, nested);
        }
        let caught = Vec::from_iter(classes.iter().flat_map(classes_in));
        self.handlers.push(caught.clone());
        let ran = self.run_part(nested, 0);
        let taken = ran.and_then(|()| {
            self.decide(&mut |this| {
                let pending = this.heap.slot(PENDING).clone();
                if pending == Object::Unknown {
                    return Ok(this.heap.set_slot(PENDING, Object::None));
                }
                let pending = this.known(&pending)?;
                let class = this.class_of(&pending)?;
                let is_taken = pending == Object::None
                    || node.flag("finally")
                    || caught.iter().any(|it| class.is_a(it));
                this.heap.set_slot(PENDING, if is_taken { Object::None } else { pending.clone() });
                Ok(if is_taken { pending } else { Object::None })
            })
        });
        self.handlers.pop();
        self.release(&nested.dropped);
        taken
    }
}
