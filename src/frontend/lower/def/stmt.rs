//! Blocks and the statements that have no file of their own.

use super::code::{Blob, Op, leaves};
use super::fold;
use super::frame::{Outcome, Path};
use super::lowerer::Lowerer;
use super::scope::method_call;
use super::value::Value;
use crate::diagnostic::{Diagnostic, Span, recurse};
use crate::net::MAX_DEPTH;
use crate::syntax::tree::*;

/// The most branches of one `if` that nest. A longer chain is several, which jump past the rest.
const MAX_NESTED_BRANCHES: usize = MAX_DEPTH / 4;

/// A branch with a run-time condition.
struct Arm {
    /// Computes `condition`, once the branches before it have been passed over.
    test: Vec<Op>,
    condition: Blob,
    body: Vec<Op>,
    span: Span,
}

impl Lowerer<'_> {
    pub fn block(&mut self, block: &[StmtId]) {
        for stmt in block {
            if self.is_halted || !self.frame().is_reachable {
                break;
            }
            recurse(|| self.statement(&self.tree[*stmt]));
        }
    }

    fn statement(&mut self, &Stmt { ref kind, span }: &Stmt) {
        self.spend(0, 1, span);
        match kind {
            StmtKind::Assign { targets, value } => self.assignment(targets, *value),
            StmtKind::AugAssign { target, op, value } => self.update(*target, *op, *value, span),
            StmtKind::Expr(expr) => self.expression_statement(*expr, span),
            StmtKind::If { branches, otherwise } => {
                self.if_statement(branches, otherwise.as_deref().unwrap_or_default());
            }
            StmtKind::While { condition, body, otherwise } => {
                self.loop_or_else(otherwise, span, |this, broke| {
                    this.while_loop(*condition, body, broke)
                });
            }
            StmtKind::For { target, iterable, body, otherwise } => {
                self.loop_or_else(otherwise, span, |this, broke| {
                    this.for_loop(*target, *iterable, body, broke)
                });
            }
            StmtKind::AnnAssign { target, hint, value } => {
                self.annotated_assignment(*target, *hint, *value)
            }
            StmtKind::Delete(targets) => targets.iter().for_each(|target| self.delete(*target)),
            StmtKind::Try { body, handlers, otherwise, finally } => {
                self.try_statement(body, handlers, [otherwise, finally], span)
            }
            StmtKind::With { items, body } => self.with_statement(items, body),
            StmtKind::Raise { exception, .. } => self.raise_statement(*exception, span),
            StmtKind::Break => self.leave_trip(true, span),
            StmtKind::Continue => self.leave_trip(false, span),
            StmtKind::Return(value) => self.return_statement(*value, span),
            StmtKind::Assert { condition, message } => self.assert(*condition, *message, span),
            StmtKind::Global { .. } if self.frame().is_python => {}
            StmtKind::Global { names, first } => self.global_statement(names, *first, span),
            StmtKind::Def(def) => {
                let (decorators, name) = (self.decorators(*def), &self.tree[*def].name);
                let mut function = self.closure(*def);
                if !decorators.is_empty()
                    && !self.frame().classes.is_empty()
                    && decorators.iter().any(|it| it.0.is_data())
                {
                    function = Value::Blob(self.member_value(&function, name.span));
                }
                let function = self.decorated(decorators, function);
                self.assign_name(&name.name, function, name.span);
            }
            StmtKind::Class { def, bases } if self.frame().is_python => {
                let (class, name) =
                    (self.class(*def, bases, &mut |_, _| {}), &self.tree[*def].name);
                self.assign_name(&name.name, class, name.span);
            }
            StmtKind::Import { .. } | StmtKind::FromImport { .. } if self.frame().is_python => {
                self.import_statement(kind, span)
            }
            StmtKind::Class { .. }
            | StmtKind::Template(_)
            | StmtKind::Adjoint(_)
            | StmtKind::Import { .. }
            | StmtKind::FromImport { .. } => {
                self.error(span, "this statement must be at the top level of its file");
            }
            StmtKind::BlockCall { call, .. } => {
                self.error(self.tree[*call].span, "only a template can take a block");
            }
            StmtKind::Pass | StmtKind::Nonlocal(_) => {}
            StmtKind::Error => self.pass_broken(span),
            StmtKind::Unsupported { what, binds } => {
                let unknown = self.unsupported(*what, span);
                binds.iter().for_each(|it| self.assign_name(&it.name, unknown.clone(), it.span));
                if matches!(what, Unsupported::Async | Unsupported::Yield)
                    && self.frame().is_function
                {
                    self.give_value(unknown, span);
                }
            }
        }
    }

    pub fn unsupported(&mut self, what: Unsupported, span: Span) -> Value {
        let help = match what {
            Unsupported::Async => {
                "make it an ordinary function, or call the numeric part on its own"
            }
            Unsupported::Bytes => "use an array of `uint8`",
            Unsupported::ExceptionGroup => "use `except`",
            Unsupported::LongInteger => "use a float",
            Unsupported::Match => "use `if` and `elif`",
            Unsupported::Surrogate => "write the character itself",
            Unsupported::TypeAlias | Unsupported::TypeParameter => {
                "use it only in hints, which are ignored"
            }
            Unsupported::Yield => "return a list, or a generator expression",
        };
        self.report(
            Diagnostic::error(format!("{} is not supported", what.describe())).at(span).help(help),
        )
    }

    fn expression_statement(&mut self, expr: ExprId, span: Span) {
        if self.frame().is_python {
            return drop(self.expr(expr));
        }
        let Some((place, "sort", arguments)) = method_call(self.tree, expr) else {
            return drop(self.dropped(expr));
        };
        if self.tree.root(place).is_none_or(|(name, _)| self.is_import(name)) {
            return drop(self.dropped(expr));
        }
        let place = self.sources.snippet(self.tree[place].span);
        let place = if place.len() > 40 || place.contains('\n') { "x" } else { place };
        let arguments = if arguments.is_empty() { "" } else { "..." };
        let error = Diagnostic::error("`sort` does not work in place, and its result is dropped");
        self.report(error.at(span).help(format!("write `{place} = {place}.sort({arguments})`")));
    }

    fn if_statement(&mut self, branches: &[(ExprId, Block)], otherwise: &[StmtId]) {
        let (mut arms, mut outcomes) = (Vec::<Arm>::new(), Vec::<Outcome>::new());
        let mark = self.frame().mark();
        let (mut test, mut last, mut ends) = (Vec::new(), otherwise, Vec::new());
        for (condition, body) in branches {
            let span = self.tree[*condition].span;
            let (ops, truth) = self.capture(|this| {
                let truth = this.condition(*condition);
                fold::truth(&truth).ok_or_else(|| this.operand(&truth, span))
            });
            test.extend(ops);
            match truth {
                Ok(false) => {}
                Ok(true) => {
                    last = body;
                    break;
                }
                Err(condition) => {
                    let tested = self.frame().mark();
                    let parted = self.sharing.here;
                    let body = self.conditional_block(body);
                    ends.extend(std::mem::replace(&mut self.sharing.here, parted));
                    let path = Path { span, label: "it has no value when this is true" };
                    outcomes.extend(self.frame().outcome(mark, path));
                    self.frame_mut().undo(tested);
                    arms.push(Arm { test: std::mem::take(&mut test), condition, body, span });
                }
            }
        }
        let (Some(&Arm { span: first, .. }), Some(&Arm { span, .. })) = (arms.first(), arms.last())
        else {
            self.code.ops.extend(test);
            return self.block(last);
        };
        test.extend(self.conditional_block(last));
        self.sharing.meet(ends);
        let path = Path { span, label: "it has no value when this is false" };
        outcomes.extend(self.frame().outcome(mark, path));
        self.frame_mut().join(mark, &outcomes, first);
        self.chain(arms, test);
    }

    fn conditional_block(&mut self, block: &[StmtId]) -> Vec<Op> {
        self.frame_mut().conditions += 1;
        let (ops, ()) = self.capture(|this| this.block(block));
        self.frame_mut().conditions -= 1;
        ops
    }

    fn chain(&mut self, arms: Vec<Arm>, otherwise: Vec<Op>) {
        let (start, end) = (self.code.ops.len(), self.code.label());
        let mut arms = arms.into_iter();
        while arms.len() > MAX_NESTED_BRANCHES {
            let mut part: Vec<_> = arms.by_ref().take(MAX_NESTED_BRANCHES).collect();
            for arm in part.iter_mut().filter(|arm| !leaves(&arm.body)) {
                arm.body.push(Op::jump(end, self.origin(arm.span)));
            }
            self.nest(part, Vec::new());
        }
        self.nest(arms.collect(), otherwise);
        self.code.land(start, end, false);
    }

    fn nest(&mut self, arms: Vec<Arm>, mut rest: Vec<Op>) {
        for Arm { test, condition, body, span } in arms.into_iter().rev() {
            (rest, ()) = self.capture(|this| {
                this.code.ops = test;
                this.emit(Op::branch(condition, body, rest, this.origin(span)));
            });
        }
        self.code.ops.extend(rest);
    }

    fn assert(&mut self, condition: ExprId, message: Option<ExprId>, span: Span) {
        let is_python = self.frame().is_python;
        if matches!(&self.tree[condition].kind, ExprKind::Tuple(items) if !items.is_empty())
            && !is_python
        {
            let error = Diagnostic::error("this asserts a tuple, which is always true").at(span);
            self.report(error.help("write `assert condition, \"message\"` without the brackets"));
        }
        let raise = |this: &mut Self| {
            if is_python {
                let message = Vec::from_iter(message.map(|message| this.expr(message)));
                let exception = this.call_library("AssertionError", &message, span);
                return this.throw(&exception, span);
            }
            let text = Vec::from_iter(message.map(|message| this.message(message)));
            this.emit(Op { leaves: true, ..this.op("Raise", &text, &[], span) });
            this.frame_mut().is_reachable = false;
            this.sharing.here = None;
        };
        let truth = self.condition(condition);
        match fold::truth(&truth) {
            Some(true) => {}
            Some(false) => raise(self),
            None => {
                let holds = self.operand(&truth, span);
                let [(then, ()), (otherwise, ())] = self.both_ways(span, |_| (), raise);
                self.emit(Op::branch(holds, then, otherwise, self.origin(span)));
            }
        }
    }

    fn global_statement(&mut self, names: &[Ident], first: Option<ExprId>, span: Span) {
        let scope = self.frame().scope.clone();
        for name in names {
            self.spend_name(&name.name, span);
            if scope.variables.get(&name.name).is_some_and(|usage| usage.is_parameter) {
                self.error(name.span, format!("`{}` is both a parameter and a global", name.name));
            }
            let Some(first) = first else { continue };
            let index = self.variable(&name.name, name.span);
            self.unless_set(self.frame().variables[index].blob, span, |this| {
                let value = this.expr(first);
                this.store(index, &value, span);
            });
        }
    }
}
