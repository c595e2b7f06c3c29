//! What the grammars' actions call: makes nodes, and checks what a grammar is too coarse for.

use lalrpop_util::{ErrorRecovery, ParseError};
use rustc_hash::{FxHashMap, FxHashSet};

use super::explain::{self, Unexpected};
use super::operators::Pending;
use super::token::Token;
use super::tree::*;
use super::{MAX_ERRORS, MAX_EXPRESSION_DEPTH, Source, literal};
use crate::diagnostic::Diagnostic;

/// Ends a parse that has had too many errors.
pub(super) struct GiveUp;

pub(super) type Failure = ParseError<u32, Token, GiveUp>;

pub(super) struct Builder<'a> {
    pub tree: &'a mut Tree,
    pub source: Source<'a>,
    names: FxHashMap<&'a str, Name>,
    first_expr: usize,
    pub pending: Vec<Pending>,
    /// Literals of 2^63, which fit only once they are negated.
    pub needs_minus: Vec<ExprId>,
    pub unexpected: Vec<Unexpected>,
    /// Each report, with a position in the line that is to blame.
    pub reports: Vec<(u32, Diagnostic)>,
}

impl<'a> Builder<'a> {
    pub fn new(tree: &'a mut Tree, source: Source<'a>) -> Self {
        tree.exprs.reserve((source.text.len() - source.start as usize) / 3);
        Self {
            first_expr: tree.exprs.len(),
            tree,
            source,
            names: FxHashMap::default(),
            pending: Vec::new(),
            needs_minus: Vec::new(),
            unexpected: Vec::new(),
            reports: Vec::new(),
        }
    }

    /// The checks that need the whole file.
    pub fn finish(&mut self, longest_line: usize) {
        for id in std::mem::take(&mut self.needs_minus) {
            let span = self.tree[id].span;
            self.report(
                literal::out_of_range(self.source.slice(span.start, span.end), "int64").at(span),
            );
        }
        // Each level takes a token at least.
        if longest_line > MAX_EXPRESSION_DEPTH {
            for span in self.tree.cut_deep_expressions(self.first_expr, MAX_EXPRESSION_DEPTH) {
                self.report(explain::too_deep(span));
            }
        }
    }

    pub fn report(&mut self, report: Diagnostic) {
        if self.reports.len() < MAX_ERRORS || (report.is_error() && !self.has_failed()) {
            self.reports.push((report.origin.map_or(0, |origin| origin.span.start), report));
        }
    }

    fn has_failed(&self) -> bool {
        self.reports.iter().rev().any(|(_, report)| report.is_error())
    }

    pub fn recover(&mut self, recovery: ErrorRecovery<u32, Token, GiveUp>) -> Result<(), Failure> {
        self.unexpected.extend(Unexpected::from_error(recovery.error));
        match self.unexpected.len() < MAX_ERRORS {
            true => Ok(()),
            false => Err(ParseError::User { error: GiveUp }),
        }
    }

    pub fn ident(&mut self, start: u32, end: u32) -> Ident {
        let text = self.source.slice(start, end);
        let name = self.names.entry(text).or_insert_with(|| text.into()).clone();
        Ident { name, span: self.source.span(start, end) }
    }

    pub fn expr(&mut self, start: u32, kind: ExprKind, end: u32) -> ExprId {
        self.tree.add_expr(Expr { kind, span: self.source.span(start, end) })
    }

    pub fn stmt(&mut self, start: u32, kind: StmtKind, end: u32) -> StmtId {
        self.tree.add_stmt(Stmt { kind, span: self.source.span(start, end) })
    }

    pub fn variable(&mut self, start: u32, end: u32) -> ExprId {
        let name = self.ident(start, end).name;
        self.expr(start, ExprKind::Name(name), end)
    }

    pub fn unary(&mut self, op: UnaryOp, operand: ExprId) -> ExprKind {
        if op == UnaryOp::Minus && self.needs_minus.pop_if(|id| *id == operand).is_some() {
            return self.tree[operand].kind.clone();
        }
        ExprKind::Unary(op, operand)
    }

    pub fn call(&mut self, callee: ExprId, arguments: Vec<Argument>) -> ExprKind {
        self.refuse_repeats(
            arguments.iter().filter_map(|argument| argument.keyword.as_ref()),
            "keyword argument",
        );
        ExprKind::Call { callee, arguments }
    }

    /// `x[t,]` picks the rows that the tuple `t` names, where `x[t]` takes an axis for each.
    pub fn subscript(
        &mut self,
        base: ExprId,
        mut items: Vec<ExprId>,
        trailing_comma: bool,
    ) -> ExprKind {
        if let ([only], true) = (&mut items[..], trailing_comma) {
            let Expr { kind, span } = &mut self.tree.exprs[only.0 as usize];
            match kind {
                ExprKind::Tuple(elements) => *kind = ExprKind::List(std::mem::take(elements)),
                ExprKind::Slice { .. } | ExprKind::Literal(_) | ExprKind::List(_) => {}
                _ => {
                    let tuple = Expr { kind: ExprKind::Tuple(vec![*only]), span: *span };
                    *only = self.tree.add_expr(tuple);
                }
            }
        }
        ExprKind::Subscript(base, items)
    }

    /// A list whose items may be starred: `[a, *b]` is `[a] + [item for item in b]`.
    pub fn list(&mut self, start: u32, items: Vec<(bool, ExprId)>, end: u32) -> ExprKind {
        let mut list = None;
        for run in items.chunk_by(|first, second| !first.0 && !second.0) {
            let piece = match run[0] {
                (true, iterable) => {
                    let [target, element] =
                        [(); 2].map(|()| self.expr(start, ExprKind::Name("item$".into()), end));
                    ExprKind::Comprehension {
                        element,
                        clauses: vec![Clause::For { target, iterable }],
                        is_generator: false,
                    }
                }
                (false, _) => ExprKind::List(run.iter().map(|item| item.1).collect()),
            };
            list = Some(match list {
                Some(before) => ExprKind::Binary(
                    BinaryOp::Add,
                    self.expr(start, before, end),
                    self.expr(start, piece, end),
                ),
                None => piece,
            });
        }
        list.unwrap_or(ExprKind::List(Vec::new()))
    }

    pub fn lambda(&mut self, start: u32, params: Vec<Param>, value: ExprId, end: u32) -> ExprId {
        let span = self.tree[value].span;
        let body = vec![self.stmt(span.start, StmtKind::Return(Some(value)), span.end)];
        let name = self.ident(start, start + "lambda".len() as u32);
        let def = self.def(Def {
            name,
            params,
            results: Results::Unstated,
            body,
            span: self.source.span(start, end),
        });
        self.expr(start, ExprKind::Lambda(def), end)
    }

    pub fn def(&mut self, def: Def) -> DefId {
        let named = |param: &&Param| &*param.name.name != "_";
        self.refuse_repeats(def.params.iter().filter(named).map(|param| &param.name), "parameter");
        self.refuse_repeats(def.named_results().iter().map(|result| &result.name), "result");
        self.tree.add_def(def)
    }

    fn refuse_repeats<'i>(&mut self, idents: impl Iterator<Item = &'i Ident>, what: &str) {
        let mut seen = FxHashSet::default();
        for ident in idents.filter(|ident| !seen.insert(&ident.name)).take(1) {
            self.report(
                Diagnostic::error(format!("the {what} `{}` appears twice", ident.name))
                    .at(ident.span),
            );
        }
    }

    /// `target`, or an error node if it cannot be assigned to.
    pub fn target(&mut self, target: ExprId, may_unpack: bool) -> ExprId {
        let Some(misfit) = self.tree.unassignable(target, may_unpack) else { return target };
        let Expr { kind, span } = &self.tree[misfit];
        let (span, what) = (*span, kind.describe());
        let help = match may_unpack {
            true => "a target is a name, a field, a subscript, or a tuple of those",
            false => "update one name, field or subscript at a time",
        };
        self.report(Diagnostic::error(format!("cannot assign to {what}")).at(span).help(help));
        self.expr(span.start, ExprKind::Error, span.end)
    }

    pub fn assign(&mut self, mut targets: Vec<ExprId>, value: ExprId) -> StmtKind {
        for target in &mut targets {
            *target = self.target(*target, true);
        }
        StmtKind::Assign { targets, value }
    }

    pub fn block_call(&mut self, call: ExprId, body: Block) -> StmtKind {
        let Expr { kind, span } = &self.tree[call];
        let one_line = |first: &StmtId| {
            !self.source.slice(span.end, self.tree[*first].span.start).contains(['\n', '\r'])
        };
        let error = match kind {
            ExprKind::Call { .. } => return StmtKind::BlockCall { call, body },
            ExprKind::Name(_) | ExprKind::Field(..) if body.first().is_some_and(one_line) => explain::annotated_variable(),
            _ => Diagnostic::error(format!("{} cannot be followed by a block", kind.describe()))
                .help("a block follows `if`, `while`, `for`, `def` or the use of a template, as in `repeat(3):`"),
        };
        self.report(error.at(*span));
        StmtKind::Error
    }

    /// `statement`, unless it imports one of Python's array libraries.
    pub fn import(&mut self, module: &Ident, statement: StmtKind) -> StmtKind {
        let Some(error) = explain::python_library(&module.name) else { return statement };
        self.report(error.at(module.span));
        StmtKind::Error
    }
}

pub(super) fn push<T>(mut items: Vec<T>, item: T) -> Vec<T> {
    items.push(item);
    items
}

pub(super) fn join<T>(mut items: Vec<T>, more: Vec<T>) -> Vec<T> {
    items.extend(more);
    items
}

/// Boxed, because the largest value sets the size of every slot of a parser's stack.
pub(super) fn param(
    name: Ident,
    splice: Splice,
    annotation: Option<Box<Annotation>>,
    default: Option<ExprId>,
) -> Box<Param> {
    Box::new(Param { name, splice, annotation: annotation.map(|boxed| *boxed), default })
}

pub(super) fn positional(value: ExprId) -> Argument {
    Argument { keyword: None, splice: Splice::None, value }
}

pub(super) fn unboxed<T>(items: impl IntoIterator<Item = Box<T>>) -> Vec<T> {
    items.into_iter().map(|boxed| *boxed).collect()
}
