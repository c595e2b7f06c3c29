//! What the grammars' actions call: makes nodes, and checks what a grammar is too coarse for.

mod calls;
mod patterns;
mod scopes;
mod statements;
mod strings;

use lalrpop_util::{ErrorRecovery, ParseError};
use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;

use super::explain::{self, Unexpected};
use super::operators::{Pending, Precedence};
use super::token::Token;
use super::tree::*;
use super::{MAX_ERRORS, MAX_EXPRESSION_DEPTH, Source, literal};
use crate::diagnostic::{Diagnostic, Span};
use patterns::Case;
pub(super) use strings::{Piece, Quoted};

/// Ends a parse that has had too many errors.
pub(super) struct GiveUp;

pub(super) type Failure = ParseError<u32, Token, GiveUp>;

pub(super) struct Builder<'a> {
    pub tree: &'a mut Tree,
    pub source: Source<'a>,
    names: FxHashMap<&'a str, Name>,
    first_expr: usize,
    /// The names of the classes whose bodies are being read, without their first underscores.
    classes: Vec<Name>,
    unseen: Unseen,
    cases: FxHashMap<StmtId, Case>,
    /// The file has something that `scopes` must look at, even if it is not Python.
    has_scoped: bool,
    pub pending: Vec<Pending>,
    /// Literals of 2^63 with `LL`, which fit only once they are negated.
    pub needs_minus: Vec<ExprId>,
    pub unexpected: Vec<Unexpected>,
    /// Each report, with a position in the line that is to blame.
    pub reports: Vec<(u32, Diagnostic)>,
}

/// What the tree leaves out, and what `scopes` still has to check.
#[derive(Default)]
struct Unseen {
    /// Of each `yield` and `await`.
    operands: FxHashMap<ExprId, ExprId>,
    /// Each `yield from`.
    delegations: FxHashSet<ExprId>,
    /// For an unsupported statement, an ordinary one that reads and assigns the same.
    stand_ins: FxHashMap<StmtId, StmtKind>,
    asyncs: FxHashSet<DefId>,
    type_params: FxHashMap<DefId, Vec<Ident>>,
}

impl<'a> Builder<'a> {
    pub fn new(tree: &'a mut Tree, source: Source<'a>) -> Self {
        tree.exprs.reserve((source.text.len() - source.start as usize) / 3);
        Self {
            first_expr: tree.exprs.len(),
            tree,
            source,
            names: FxHashMap::default(),
            classes: Vec::new(),
            unseen: Unseen::default(),
            cases: FxHashMap::default(),
            has_scoped: false,
            pending: Vec::new(),
            needs_minus: Vec::new(),
            unexpected: Vec::new(),
            reports: Vec::new(),
        }
    }

    /// The checks that need the whole file. `is_lexed` says that the lexer has found no fault.
    pub fn finish(&mut self, items: &Block, longest_line: usize, is_lexed: bool) {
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
        if self.has_scoped || self.source.is_python() {
            let is_whole = is_lexed && self.unexpected.is_empty() && !self.has_failed();
            self.check_scopes(items, is_whole);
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

    fn refuse(&mut self, span: Span, message: impl Into<String>) {
        self.report(Diagnostic::error(message).at(span));
    }

    /// A name as it is written. Python takes `ﬁ` and `fi` for the same.
    pub fn word(&mut self, start: u32, end: u32) -> Ident {
        let (text, is_python) = (self.source.slice(start, end), self.source.is_python());
        let name = self.names.entry(text).or_insert_with(|| match is_python && !text.is_ascii() {
            true => text.nfkc().collect::<String>().into(),
            false => text.into(),
        });
        Ident { name: name.clone(), span: self.source.span(start, end) }
    }

    pub fn ident(&mut self, start: u32, end: u32) -> Ident {
        let word = self.word(start, end);
        self.private(word)
    }

    /// Within `class A`, `__x` means `_A__x`.
    #[inline]
    pub fn private(&self, mut ident: Ident) -> Ident {
        if let Some(class) = self.classes.last()
            && !class.is_empty()
            && ident.name.starts_with("__")
            && !ident.name.ends_with("__")
            && !ident.name.contains('.')
        {
            ident.name = format!("_{class}{}", ident.name).into();
        }
        ident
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
        match &self.tree[operand].kind {
            _ if op != UnaryOp::Minus || self.source.is_python() => ExprKind::Unary(op, operand),
            ExprKind::Literal(Literal::Huge(huge)) if *huge == 1 << 63 => {
                // No reader of the arena may take it for a number that is too large.
                let least = ExprKind::Literal(Literal::Int(i64::MIN));
                self.tree.exprs[operand.0 as usize].kind = least.clone();
                least
            }
            kind if self.needs_minus.pop_if(|id| *id == operand).is_some() => kind.clone(),
            _ => ExprKind::Unary(op, operand),
        }
    }

    /// A `yield` or an `await`, which must be the next node.
    pub fn suspension(&mut self, what: Unsupported, operand: Option<ExprId>) -> ExprKind {
        self.has_scoped = true;
        let id = ExprId(self.tree.exprs.len() as u32);
        self.unseen.operands.extend(operand.map(|operand| (id, operand)));
        ExprKind::Unsupported(what)
    }

    pub fn yield_from(&mut self, operand: ExprId) -> ExprKind {
        self.unseen.delegations.insert(ExprId(self.tree.exprs.len() as u32));
        self.suspension(Unsupported::Yield, Some(operand))
    }

    /// `x[t,]` picks the rows that the tuple `t` names, where `x[t]` takes an axis for each.
    pub fn subscript(&mut self, base: ExprId, mut items: Vec<ExprId>, comma: bool) -> ExprKind {
        if let [only] = &mut items[..] {
            let Expr { kind, span } = &mut self.tree.exprs[only.0 as usize];
            let is_def = !self.source.is_python();
            match kind {
                _ if !comma && !matches!(kind, ExprKind::Starred(_)) => {}
                ExprKind::Tuple(rows) if is_def => *kind = ExprKind::List(std::mem::take(rows)),
                ExprKind::Slice { .. } | ExprKind::Literal(_) | ExprKind::List(_) if is_def => {}
                _ => {
                    let tuple = Expr { kind: ExprKind::Tuple(vec![*only]), span: *span };
                    *only = self.tree.add_expr(tuple);
                }
            }
        }
        ExprKind::Subscript(base, items)
    }

    /// What follows the `*` or the `**` of an item. With any brackets, it begins at `start`.
    pub fn unpacked(&mut self, start: u32, value: ExprId) -> ExprId {
        let Expr { kind, span } = &self.tree[value];
        if self.source.is_python() && span.start == start && kind.precedence() < Precedence::BitOr {
            self.refuse(*span, "this needs brackets to be unpacked");
        }
        value
    }

    /// An item that stands alone, and so must have no star.
    pub fn lone(&mut self, item: ExprId) -> ExprId {
        let Expr { kind: ExprKind::Starred(_), span } = self.tree[item] else { return item };
        let error = Diagnostic::error("`*` unpacks only into a call, a tuple, a list or a set");
        self.report(error.at(span).help("for a tuple, put a comma after it"));
        self.expr(span.start, ExprKind::Error, span.end)
    }

    /// An `async for` has a condition that awaits, which makes `scopes` refuse its comprehension.
    pub fn for_clause(&mut self, is_async: bool, target: ExprId, iterable: ExprId) -> Vec<Clause> {
        let mut clauses = vec![Clause::For { target, iterable }];
        if is_async {
            let (wait, span) = (self.suspension(Unsupported::Async, None), self.tree[target].span);
            clauses.push(Clause::If(self.expr(span.start, wait, span.end)));
        }
        clauses
    }

    pub fn named(&mut self, start: u32, name: Ident, value: ExprId, end: u32) -> ExprId {
        self.has_scoped = true;
        let target = self.expr(start, ExprKind::Name(name.name), name.span.end);
        self.expr(start, ExprKind::Named { target, value }, end)
    }

    /// `target`, or an error node if it cannot be assigned to.
    pub fn target(&mut self, target: ExprId, may_unpack: bool) -> ExprId {
        let Some(misfit) = self.tree.unassignable(target, may_unpack) else { return target };
        let Expr { kind, span } = &self.tree[misfit];
        let error = match (kind, may_unpack) {
            (ExprKind::Starred(_), true) => Diagnostic::error("only one target can have a `*`"),
            _ => Diagnostic::error(format!("cannot assign to {}", kind.describe())).help(
                match may_unpack {
                    true => "a target is a name, a field, a subscript, or a tuple of those",
                    false => "update one name, field or subscript at a time",
                },
            ),
        };
        let span = *span;
        self.report(error.at(span));
        self.expr(span.start, ExprKind::Error, span.end)
    }

    fn refuse_repeats<'i>(&mut self, idents: impl Iterator<Item = &'i Ident>, what: &str) {
        let mut seen = FxHashSet::default();
        for ident in idents.filter(|ident| !seen.insert(&ident.name)).take(1) {
            self.refuse(ident.span, format!("the {what} `{}` appears twice", ident.name));
        }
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

pub(super) fn positional(value: ExprId) -> Argument {
    Argument { keyword: None, splice: Splice::None, value }
}

/// The grammars box large values, since the largest sets the size of every slot of a parser's stack.
pub(super) fn unboxed<T>(items: impl IntoIterator<Item = Box<T>>) -> Vec<T> {
    items.into_iter().map(|boxed| *boxed).collect()
}
