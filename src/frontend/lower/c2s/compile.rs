//! Statements and expressions of one function.

use rustc_hash::{FxHashMap, FxHashSet};

use super::function::{Blob, Blobs, Constant, Draft, Form, Function, Step, root};
use super::{Externs, MAX_NAME_BYTES, Script};
use crate::diagnostic::{Diagnostic, SourceMap, Span, plural, recurse};
use crate::frontend::lower::MAX_REPORTS;
use crate::net::MAX_DEPTH;
use crate::syntax::tree::*;

/// What the functions of a file have in common.
#[derive(Clone, Copy)]
pub(super) struct File<'a> {
    pub tree: &'a Tree,
    pub externs: &'a Externs,
    pub sources: &'a SourceMap,
    pub defs: &'a [&'a Def],
    /// Some of its top level did not parse, and may have defined any function.
    pub damaged: bool,
}

pub(super) struct Compiler<'a> {
    pub script: &'a mut Script,
    pub file: File<'a>,
    pub draft: Draft,
    pub reports: &'a mut Vec<Diagnostic>,
    pub variables: FxHashMap<&'a str, Blob>,
    pub survey: Survey<'a>,
    pub counter: usize,
    /// Operands that have been computed and wait for their operator.
    pub waiting: Vec<Blob>,
}

/// What is known of a function before its statements are compiled.
#[derive(Default)]
pub(super) struct Survey<'a> {
    /// Parameters, results, and variables that are assigned whole or by field.
    pub assigned: FxHashSet<&'a str>,
    pub globals: FxHashSet<&'a str>,
    /// A statement did not parse, and may have assigned any variable.
    damaged: bool,
    /// Found when first needed.
    reads_underscore: Option<bool>,
    body: &'a [StmtId],
}

pub(super) fn function<'a>(
    script: &'a mut Script,
    file: File<'a>,
    def: &'a Def,
    reports: &'a mut Vec<Diagnostic>,
) -> Function {
    let names = |ports: &[Param]| ports.iter().map(|port| port.name.name.clone()).collect();
    let mut draft = Draft::new(Function {
        name: def.name.name.clone(),
        span: Some(def.name.span),
        params: names(&def.params),
        results: names(def.named_results()),
        ..Function::default()
    });
    draft.path_bytes = script.path_bytes;
    let mut survey = Survey { body: &def.body, ..Survey::default() };
    survey.scan(file.tree);
    let variables = FxHashMap::default();
    let mut compiler = Compiler {
        script,
        file,
        draft,
        reports,
        variables,
        survey,
        counter: 0,
        waiting: Vec::new(),
    };
    for Param { name: Ident { name, .. }, .. } in def.ports() {
        compiler.survey.globals.remove(&**name);
        compiler.survey.assigned.insert(name);
        compiler.declare(name);
    }
    compiler.block(&def.body);
    let earlier = std::mem::replace(&mut compiler.script.path_bytes, compiler.draft.path_bytes);
    if compiler.draft.path_bytes > MAX_NAME_BYTES {
        let limit = MAX_NAME_BYTES >> 20;
        let error =
            Diagnostic::error(format!("fields go over the limit of {limit} MiB of blob names"));
        compiler.reports.extend((earlier <= MAX_NAME_BYTES).then(|| error.at(def.name.span)));
        compiler.draft.function.failed = true;
    }
    compiler.draft.finish()
}

impl<'a> Compiler<'a> {
    fn block(&mut self, block: &'a [StmtId]) {
        block.iter().for_each(|&statement| self.statement(statement));
    }

    fn statement(&mut self, id: StmtId) {
        let tree = self.file.tree;
        let Stmt { kind, span } = &tree[id];
        match kind {
            StmtKind::Assign { targets, value } => {
                let targets = elements(tree, &targets[0]);
                let outputs: Blobs = targets.iter().map(|&target| self.target(target)).collect();
                self.emit(*value, &outputs);
                self.bind(targets, &outputs);
            }
            StmtKind::AugAssign { target, op, value } => {
                if let ExprKind::Tuple(_) = tree[*target].kind {
                    let message = format!("`{}=` updates one variable at a time", op.symbol());
                    return self.fail(Diagnostic::error(message).at(tree[*target].span));
                }
                let output = [self.target(*target)];
                self.broadcast(arithmetic(*op), &[*target, *value], &output, *span);
                self.bind(&[*target], &output);
            }
            StmtKind::Expr(expr) => self.emit(*expr, &[]),
            StmtKind::If { branches, otherwise } => self.branch(branches, otherwise.as_deref()),
            StmtKind::While { condition, body, .. } => {
                let (flag, span) = (self.fresh(), tree[*condition].span);
                self.draft.push(Form::Constant(Constant::Int(0)), &[], &[flag], span);
                let test = self.subnet(span, |this| this.emit(*condition, &[flag]));
                let body = self.subnet(span, |this| this.block(body));
                self.draft.push(Form::While(Box::new([test, body])), &[flag], &[], span);
            }
            StmtKind::Global { names, .. } => {
                names.iter().for_each(|name| self.declare(&name.name))
            }
            StmtKind::Def(def) => self.fail(
                Diagnostic::error("in Caffe2 script a function cannot be defined inside another")
                    .at(tree[*def].name.span)
                    .help("move it above this function"),
            ),
            _ => self.draft.function.failed = true,
        }
    }

    /// Each `elif` is an `If` in the `else_net` of the one before.
    fn branch(&mut self, branches: &'a [(ExprId, Block)], otherwise: Option<&'a [StmtId]>) {
        let [(condition, body), rest @ ..] = branches else {
            return self.block(otherwise.unwrap_or(&[]));
        };
        let (flag, span) = (self.value(*condition), self.file.tree[*condition].span);
        self.draft.read(flag, span);
        let then = self.subnet(span, |this| this.block(body));
        let has_else = !rest.is_empty() || otherwise.is_some();
        let otherwise = has_else.then(|| self.subnet(span, |this| this.branch(rest, otherwise)));
        self.draft.push(Form::If(Box::new((then, otherwise))), &[flag], &[], span);
    }

    fn subnet(&mut self, span: Span, fill: impl FnOnce(&mut Self)) -> Vec<Step> {
        if self.draft.depth >= MAX_DEPTH {
            self.exceed(too_deep().at(span));
            self.survey.damaged = true;
            return Vec::new();
        }
        let start = self.draft.open_net();
        recurse(|| fill(self));
        self.draft.close_net(start)
    }

    fn target(&mut self, target: ExprId) -> Blob {
        let Expr { kind, span } = &self.file.tree[target];
        match kind {
            ExprKind::Name(name) if &**name == "_" => self.fresh(),
            ExprKind::Name(name) => self.named(name),
            ExprKind::Field(..) | ExprKind::Error => self.value(target),
            _ => {
                let help = match kind {
                    ExprKind::Subscript(..) => {
                        "to change rows, write `x = ScatterAssign(x, i, rows)`"
                    }
                    _ => "a target is a name or a field",
                };
                self.fail(
                    Diagnostic::error(format!("cannot assign to {}", kind.describe()))
                        .at(*span)
                        .help(help),
                );
                self.fresh()
            }
        }
    }

    fn bind(&mut self, targets: &[ExprId], blobs: &[Blob]) {
        for (&target, &blob) in targets.iter().zip(blobs) {
            if let ExprKind::Name(name) = &self.file.tree[target].kind {
                self.variables.insert(name, blob);
            }
        }
    }

    fn declare(&mut self, name: &'a Name) {
        let blob = self.named(name);
        self.variables.insert(name, blob);
    }

    /// The blob that has this name here.
    pub fn named(&mut self, name: &Name) -> Blob {
        self.draft
            .blob(name, !self.survey.globals.is_empty() && self.survey.globals.contains(root(name)))
    }

    pub fn fresh(&mut self) -> Blob {
        let names = &mut self.script.temporaries;
        while names.len() <= self.counter {
            names.push(format!("$t{}", names.len()).into());
        }
        self.counter += 1;
        self.draft.blob(&names[self.counter - 1], false)
    }

    /// The blob that holds `expr`, after any operators that compute it.
    pub fn value(&mut self, expr: ExprId) -> Blob {
        let Expr { kind, span } = &self.file.tree[expr];
        match kind {
            ExprKind::Name(name) => match self.variables.get(&**name) {
                Some(&blob) => blob,
                None => self.undefined(name, *span),
            },
            ExprKind::Field(module, field) => {
                let module = recurse(|| self.value(*module));
                self.draft.field(module, &["/", &field.name].concat())
            }
            _ => {
                let temporary = self.fresh();
                recurse(|| self.emit(expr, &[temporary]));
                temporary
            }
        }
    }

    pub fn values(&mut self, exprs: &[ExprId]) -> Blobs {
        let start = self.waiting.len();
        for &expr in exprs {
            let blob = self.value(expr);
            self.waiting.push(blob);
        }
        self.waiting.drain(start..).collect()
    }

    #[cold]
    fn undefined(&mut self, name: &'a Name, span: Span) -> Blob {
        self.draft.function.failed = true;
        if !self.survey.damaged && self.may_report() {
            let error = Diagnostic::error(format!("`{name}` is not defined")).at(span);
            self.fail(match &**name {
                "return" | "pass" | "break" | "continue" | "None" => {
                    error.note(format!("Caffe2 script has no `{name}`"))
                }
                _ if self.survey.assigned.contains(&**name) => {
                    error.note("it is read here before anything assigns it")
                }
                _ if self.script.functions.contains_key(name) => {
                    error.help("a function can only be called")
                }
                _ => error.suggest(name, self.variables.keys().copied().chain(["True", "False"])),
            });
        }
        // Later reads stay quiet.
        self.declare(name);
        self.named(name)
    }

    /// Appends the operators that put `expr` into `outputs`.
    fn emit(&mut self, expr: ExprId, outputs: &[Blob]) {
        let Expr { kind, span } = &self.file.tree[expr];
        let span = *span;
        match kind {
            ExprKind::Name(_) | ExprKind::Field(..) => {
                let input = self.value(expr);
                self.single(Form::Plain("Copy", Box::default()), &[input], outputs, span);
            }
            ExprKind::Literal(literal) => {
                let constant = self.constant(literal, span);
                self.single(Form::Constant(constant), &[], outputs, span);
            }
            ExprKind::Unary(op, operand) => {
                let name = if *op == UnaryOp::Not { "Not" } else { "Negative" };
                self.broadcast(name, &[*operand], outputs, span);
            }
            ExprKind::Binary(op, left, right) => {
                self.broadcast(arithmetic(*op), &[*left, *right], outputs, span)
            }
            ExprKind::Logical(op, left, right) => {
                let name = if *op == LogicalOp::And { "And" } else { "Or" };
                self.broadcast(name, &[*left, *right], outputs, span);
            }
            ExprKind::Compare { first, rest } => {
                let (op, second) = rest[0];
                self.broadcast(comparison(op), &[*first, second], outputs, span);
            }
            ExprKind::Conditional { condition, then, otherwise } => {
                self.broadcast("Conditional", &[*condition, *then, *otherwise], outputs, span);
            }
            ExprKind::Subscript(base, items) => self.subscript(*base, items[0], outputs, span),
            ExprKind::Call { callee, arguments } => self.call(*callee, arguments, outputs, span),
            _ => self.draft.function.failed = true,
        }
    }

    fn broadcast(&mut self, name: &'static str, operands: &[ExprId], outputs: &[Blob], span: Span) {
        let inputs = self.values(operands);
        self.single(Form::Broadcast(name), &inputs, outputs, span);
    }

    /// Appends an operator that has one output.
    pub fn single(&mut self, form: Form, inputs: &[Blob], outputs: &[Blob], span: Span) {
        self.require_one(outputs, span);
        self.draft.push(form, inputs, outputs, span);
    }

    pub fn require_one(&mut self, outputs: &[Blob], span: Span) {
        match outputs.len() {
            1 => {}
            // `pass` is reported as undefined, and that is enough.
            0 if self.reports.last().and_then(|last| last.origin) == Some(span.into()) => {}
            0 => self.fail(
                Diagnostic::error("this value is not used")
                    .at(span)
                    .help("assign it to a variable"),
            ),
            count => {
                let message =
                    format!("this is one value, but it is assigned to {}", plural(count, "target"));
                self.fail(Diagnostic::error(message).at(span));
            }
        }
    }

    fn constant(&mut self, literal: &Literal, span: Span) -> Constant {
        match *literal {
            Literal::Int(value) => Constant::Int(value.try_into().unwrap_or_else(|_| {
                let text = self.file.sources.snippet(span);
                let error = Diagnostic::error(format!("`{text}` is out of the range of int32"));
                self.fail(error.at(span).help(format!("write `{text}LL` for an int64")));
                0
            })),
            Literal::Int64(value) => Constant::Long(value),
            Literal::Float(value) => Constant::Float(value as f32),
            Literal::Float32(value) => Constant::Float(value),
            _ => Constant::Bool(*literal == Literal::Bool(true)),
        }
    }

    fn subscript(&mut self, base: ExprId, item: ExprId, outputs: &[Blob], span: Span) {
        let tree = self.file.tree;
        let ExprKind::Slice { start, stop, .. } = tree[item].kind else {
            let inputs = self.values(&[base, item]);
            return self.operator("Gather", &inputs, &[], outputs, span);
        };
        if let Some(stop) = stop
            && let ExprKind::Unary(UnaryOp::Minus, one) = tree[stop].kind
            && let ExprKind::Literal(Literal::Int(1) | Literal::Int64(1)) = tree[one].kind
            && self.reports.len() < MAX_REPORTS
        {
            let warning =
                Diagnostic::warning("this slice keeps the last element").at(tree[stop].span);
            let warning =
                warning.note("in Caffe2 script `-1` is the end, so `x[:-1]` is all of `x`");
            self.reports
                .push(warning.help("write `-2` to drop the last element, or leave the end out"));
        }
        let mark = self.waiting.len();
        for (bound, default) in [(Some(base), 0), (start, 0), (stop, -1)] {
            let blob = bound.map(|bound| self.value(bound)).unwrap_or_else(|| {
                let blob = self.fresh();
                self.draft.push(Form::Constant(Constant::Int(default)), &[], &[blob], span);
                blob
            });
            self.waiting.push(blob);
        }
        let inputs: Blobs = self.waiting.drain(mark..).collect();
        self.operator("Slice", &inputs, &[], outputs, span);
    }

    pub fn fail(&mut self, error: Diagnostic) {
        self.draft.function.failed = true;
        if self.may_report() {
            self.reports.push(error);
        }
    }

    /// Reports a limit, unless the function has already failed.
    pub fn exceed(&mut self, error: Diagnostic) {
        if !self.draft.function.failed {
            self.fail(error);
        }
    }

    /// Looking for a near miss is slow, and nobody reads this many errors.
    pub fn may_report(&self) -> bool {
        self.reports.iter().filter(|report| report.is_error()).nth(MAX_REPORTS - 1).is_none()
    }
}

impl<'a> Survey<'a> {
    fn scan(&mut self, tree: &'a Tree) {
        let variable_of = |target| tree.root(target).map(|(name, _)| &**name);
        for_each_statement(tree, self.body, &mut |statement| match statement {
            StmtKind::Assign { targets, .. } => {
                self.assigned.extend(
                    elements(tree, &targets[0]).iter().filter_map(|&target| variable_of(target)),
                );
            }
            StmtKind::AugAssign { target, .. } => self.assigned.extend(variable_of(*target)),
            StmtKind::Global { names, .. } => {
                self.globals.extend(names.iter().map(|name| &*name.name))
            }
            StmtKind::Error => self.damaged = true,
            _ => {}
        });
    }

    /// Whether the function ever reads back a value that it assigned to `_`.
    pub fn reads_underscore(&mut self, tree: &Tree) -> bool {
        *self.reads_underscore.get_or_insert_with(|| {
            let mut pending = Vec::new();
            for_each_statement(tree, self.body, &mut |statement| match statement {
                StmtKind::Assign { value, .. } | StmtKind::Expr(value) => pending.push(*value),
                StmtKind::AugAssign { target, value, .. } => pending.extend([*target, *value]),
                StmtKind::If { branches, .. } => {
                    pending.extend(branches.iter().map(|branch| branch.0))
                }
                StmtKind::While { condition, .. } => pending.push(*condition),
                _ => {}
            });
            while let Some(expr) = pending.pop() {
                if matches!(&tree[expr].kind, ExprKind::Name(name) if &**name == "_") {
                    return true;
                }
                tree.for_each_child(expr, &mut |child| pending.push(child));
            }
            false
        })
    }
}

fn for_each_statement<'a>(tree: &'a Tree, block: &[StmtId], visit: &mut dyn FnMut(&'a StmtKind)) {
    for &id in block {
        visit(&tree[id].kind);
        tree[id].kind.blocks().for_each(|block| recurse(|| for_each_statement(tree, block, visit)));
    }
}

fn elements<'a>(tree: &'a Tree, target: &'a ExprId) -> &'a [ExprId] {
    match &tree[*target].kind {
        ExprKind::Tuple(items) => items,
        _ => std::slice::from_ref(target),
    }
}

pub(super) fn too_deep() -> Diagnostic {
    Diagnostic::error(format!("branches and loops are nested deeper than the limit of {MAX_DEPTH}"))
        .note("each `elif` is one level deeper, and the levels of an inlined function count")
}

fn arithmetic(op: BinaryOp) -> &'static str {
    match op {
        BinaryOp::Add => "Add",
        BinaryOp::Sub => "Sub",
        BinaryOp::Mul => "Mul",
        BinaryOp::Div => "Div",
        _ => unreachable!("the grammar of Caffe2 script has no {op:?}"),
    }
}

fn comparison(op: CompareOp) -> &'static str {
    match op {
        CompareOp::Lt => "LT",
        CompareOp::Le => "LE",
        CompareOp::Gt => "GT",
        CompareOp::Ge => "GE",
        CompareOp::Eq => "EQ",
        CompareOp::Ne => "NE",
        _ => unreachable!("the grammar of Caffe2 script has no {op:?}"),
    }
}
