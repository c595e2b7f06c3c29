//! A tree as `.def` text that parses back to the same tree, with no needless parentheses.

use std::fmt::Write;

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::operators::Precedence;
use super::tree::*;
use crate::diagnostic::recurse;

/// Statements, each line ending in a newline. A template's own `name$N` gets a name that is free.
pub(crate) fn print(tree: &Tree, block: &Block) -> String {
    with_free_names(tree, &|printer| printer.statements(block))
}

pub(crate) fn print_expression(tree: &Tree, expr: ExprId) -> String {
    with_free_names(tree, &|printer| printer.expr(expr, Precedence::Lambda))
}

/// Prints once to learn the names, and again if some are not valid.
fn with_free_names<'a>(tree: &'a Tree, print: &dyn Fn(&mut Printer<'a>)) -> String {
    let mut printer = Printer {
        tree,
        out: String::new(),
        depth: 0,
        taken: FxHashSet::default(),
        renames: IndexMap::new(),
    };
    print(&mut printer);
    if !printer.renames.is_empty() {
        let mut counts = IndexMap::new();
        for (&name, free) in &mut printer.renames {
            let stem = super::spelling(name);
            let count: &mut usize = counts.entry(stem).or_default();
            while free.is_empty() || printer.taken.contains(free) {
                *free = if *count == 0 { stem.into() } else { format!("{stem}_{count}") };
                *count += 1;
            }
            printer.taken.insert(free.clone());
        }
        printer.out.clear();
        print(&mut printer);
    }
    printer.out
}

struct Printer<'a> {
    tree: &'a Tree,
    out: String,
    depth: usize,
    taken: FxHashSet<String>,
    renames: IndexMap<&'a str, String>,
}

impl<'a> Printer<'a> {
    fn statements(&mut self, block: &[StmtId]) {
        let mut follows_definition = None;
        for &id in block {
            let kind = &self.tree[id].kind;
            let defines =
                matches!(kind, StmtKind::Def(_) | StmtKind::Template(_) | StmtKind::Adjoint(_));
            if follows_definition.replace(defines).is_some_and(|follows| follows || defines) {
                self.put("\n");
            }
            self.indent();
            recurse(|| self.statement(kind));
            if !self.out.ends_with('\n') {
                self.put("\n");
            }
        }
    }

    fn statement(&mut self, kind: &'a StmtKind) {
        match kind {
            StmtKind::Assign { targets, value } => {
                targets.iter().for_each(|&target| _ = self.bare(target).put(" = "));
                self.bare(*value);
            }
            StmtKind::AugAssign { target, op, value } => {
                _ = self.bare(*target).put(" ").put(op.symbol()).put("= ").bare(*value)
            }
            StmtKind::Expr(value) => _ = self.bare(*value),
            StmtKind::If { branches, otherwise } => {
                for (index, (condition, body)) in branches.iter().enumerate() {
                    if index > 0 {
                        self.indent().put("el");
                    }
                    self.put("if ").any(*condition).suite(body);
                }
                otherwise.iter().for_each(|body| self.indent().put("else").suite(body));
            }
            StmtKind::While { condition, body } => self.put("while ").any(*condition).suite(body),
            StmtKind::For { target, iterable, body } => {
                self.put("for ").bare(*target).put(" in ").any(*iterable).suite(body)
            }
            StmtKind::Break => _ = self.put("break"),
            StmtKind::Continue => _ = self.put("continue"),
            StmtKind::Return(None) => _ = self.put("return"),
            StmtKind::Return(Some(value)) => _ = self.put("return ").bare(*value),
            StmtKind::Pass | StmtKind::Error => _ = self.put("pass"),
            StmtKind::Assert { condition, message } => {
                _ = self.put("assert ").any(*condition).optional(", ", *message)
            }
            StmtKind::Global { names, first } => {
                self.put("global ")
                    .list(names, |this, name| this.name(&name.name))
                    .optional(" = ", *first);
            }
            StmtKind::Def(def) => self.put("def ").definition(*def),
            StmtKind::Template(def) => self.put("template ").definition(*def),
            StmtKind::Adjoint(def) => self.put("adjoint ").definition(*def),
            StmtKind::BlockCall { call, body } => self.any(*call).suite(body),
            StmtKind::Import { module, alias } => _ = self.put("import ").aliased(module, alias),
            StmtKind::FromImport { module, names } => {
                self.put("from ").put(&module.name).put(" import ");
                self.list(names, |this, (name, alias)| this.aliased(name, alias));
            }
        }
    }

    fn aliased(&mut self, name: &'a Ident, alias: &'a Option<Ident>) -> &mut Self {
        match alias {
            Some(alias) => self.put(&name.name).put(" as ").name(&alias.name),
            None => self.name(&name.name),
        }
    }

    fn suite(&mut self, body: &[StmtId]) {
        self.put(":\n").depth += 1;
        if body.is_empty() {
            self.indent().put("pass\n");
        }
        self.statements(body);
        self.depth -= 1;
    }

    fn definition(&mut self, id: DefId) {
        let def = &self.tree[id];
        self.name(&def.name.name).put("(").list(&def.params, Self::param).put(")");
        match &def.results {
            Results::Unstated => self,
            Results::Typed(annotation) => self.put(" -> ").annotation(annotation),
            Results::Named(results) => self.put(" -> (").list(results, Self::param).put(")"),
        }
        .suite(&def.body);
    }

    fn param(&mut self, param: &'a Param) -> &mut Self {
        self.put(stars(param.splice)).name(&param.name.name);
        match &param.annotation {
            Some(annotation) => {
                self.put(": ").annotation(annotation).optional(" = ", param.default)
            }
            None => self.optional("=", param.default),
        }
    }

    fn annotation(&mut self, annotation: &'a Annotation) -> &mut Self {
        self.put(&annotation.dtype.name);
        if annotation.dims.is_empty() {
            self
        } else {
            // A template's own `_` still means any size.
            let size: for<'p> fn(&'p mut Self, &'a ExprId) -> &'p mut Self =
                |this, &size| match &this.tree[size].kind {
                    ExprKind::Name(name) if super::is_blank(name) => this.put("_"),
                    _ => this.any(size),
                };
            self.put("[").list(&annotation.dims, size).put("]")
        }
    }

    /// Where a tuple needs no parentheses.
    fn bare(&mut self, id: ExprId) -> &mut Self {
        match &self.tree[id].kind {
            ExprKind::Tuple(items) if items.len() > 1 => self.exprs(items),
            _ => self.any(id),
        }
    }

    fn any(&mut self, id: ExprId) -> &mut Self {
        self.at(id, Precedence::Lambda)
    }

    fn at(&mut self, id: ExprId, loosest: Precedence) -> &mut Self {
        self.expr(id, loosest);
        self
    }

    /// In parentheses if it binds less tightly than `loosest`.
    fn expr(&mut self, id: ExprId, loosest: Precedence) {
        let kind = &self.tree[id].kind;
        let (open, close) = if precedence(kind) < loosest { ("(", ")") } else { ("", "") };
        recurse(|| _ = self.put(open).unbracketed(kind).put(close));
    }

    fn unbracketed(&mut self, kind: &'a ExprKind) -> &mut Self {
        let own = precedence(kind);
        match kind {
            ExprKind::Name(name) => self.name(name),
            ExprKind::Literal(literal) => self.literal(literal),
            ExprKind::Format(parts) => self.format(parts),
            ExprKind::Tuple(items) => {
                self.put("(").exprs(items).put(if items.len() == 1 { ",)" } else { ")" })
            }
            ExprKind::List(items) => self.put("[").exprs(items).put("]"),
            ExprKind::Comprehension { element, clauses, is_generator } => {
                self.put(if *is_generator { "(" } else { "[" }).any(*element);
                for clause in clauses {
                    match *clause {
                        Clause::For { target, iterable } => {
                            self.put(" for ").bare(target).put(" in ").at(iterable, Precedence::Or)
                        }
                        Clause::If(condition) => self.put(" if ").at(condition, Precedence::Or),
                    };
                }
                self.put(if *is_generator { ")" } else { "]" })
            }
            ExprKind::Unary(UnaryOp::Not, operand) => self.put("not ").at(*operand, own),
            ExprKind::Unary(op, operand) => self.put(op.symbol()).at(*operand, own),
            ExprKind::Binary(BinaryOp::Pow, left, right) => {
                self.at(*left, own.tighter()).put(" ** ").at(*right, Precedence::Sign)
            }
            ExprKind::Binary(op, left, right) => {
                self.at(*left, own).infix(op.symbol()).at(*right, own.tighter())
            }
            ExprKind::Logical(op, left, right) => {
                self.at(*left, own).infix(op.symbol()).at(*right, own.tighter())
            }
            ExprKind::Compare { first, rest } => {
                let first = self.at(*first, own.tighter());
                rest.iter().fold(first, |this, (op, operand)| {
                    this.infix(op.symbol()).at(*operand, own.tighter())
                })
            }
            ExprKind::Conditional { condition, then, otherwise } => self
                .at(*then, Precedence::Or)
                .put(" if ")
                .at(*condition, Precedence::Or)
                .put(" else ")
                .any(*otherwise),
            ExprKind::Call { callee, arguments } => {
                self.at(*callee, own).put("(").list(arguments, Self::argument).put(")")
            }
            // The dot would be part of the number.
            ExprKind::Field(base, field)
                if matches!(self.tree[*base].kind, ExprKind::Literal(Literal::Int(_))) =>
            {
                self.put("(").any(*base).put(").").put(&field.name)
            }
            // A method call may mean a function, whose name must then stay free.
            ExprKind::Field(base, field) => self.at(*base, own).put(".").name(&field.name),
            ExprKind::Subscript(base, items) => self.at(*base, own).put("[").exprs(items).put("]"),
            ExprKind::Slice { start, stop, step } => {
                self.optional("", *start).put(":").optional("", *stop).optional(":", *step)
            }
            ExprKind::Lambda(def) => {
                let params = &self.tree[*def].params;
                self.put(if params.is_empty() { "lambda" } else { "lambda " })
                    .list(params, Self::param);
                let value = self.tree.lambda_value(*def);
                self.optional(": ", value)
            }
            ExprKind::Error => self.put("..."),
        }
    }

    fn argument(&mut self, argument: &'a Argument) -> &mut Self {
        if let Some(keyword) = &argument.keyword {
            self.put(&keyword.name).put("=");
        }
        self.put(stars(argument.splice)).any(argument.value)
    }

    fn literal(&mut self, literal: &Literal) -> &mut Self {
        match literal {
            Literal::Int(value) => self.put(&value.to_string()),
            Literal::Float(value) => self.put(&format!("{value:?}")),
            Literal::Int64(value) => self.put(&format!("{value}LL")),
            Literal::Float32(value) => self.put(&format!("{value:?}f")),
            Literal::Bool(value) => self.put(if *value { "True" } else { "False" }),
            Literal::Str(text) => self.put("\"").escaped(text).put("\""),
            Literal::None => self.put("None"),
            Literal::Ellipsis => self.put("..."),
        }
    }

    fn format(&mut self, parts: &'a [FormatPart]) -> &mut Self {
        self.put("f\"");
        for part in parts {
            match part {
                FormatPart::Text(text) => self.escaped(&text.replace('{', "{{").replace('}', "}}")),
                FormatPart::Value { value, spec } => {
                    // A lambda's colon would start the spec, also after an `else`.
                    let conditional =
                        precedence(&self.tree[*value].kind) == Precedence::Conditional;
                    let loosest = if conditional && !self.ends_in_lambda(*value) {
                        Precedence::Conditional
                    } else {
                        Precedence::Or
                    };
                    self.put("{")
                        .at(*value, loosest)
                        .put(if spec.is_empty() { "" } else { ":" })
                        .put(spec)
                        .put("}")
                }
            };
        }
        self.put("\"")
    }

    fn ends_in_lambda(&self, mut id: ExprId) -> bool {
        while let ExprKind::Conditional { otherwise, .. } = self.tree[id].kind {
            id = otherwise;
        }
        matches!(self.tree[id].kind, ExprKind::Lambda(_))
    }

    fn escaped(&mut self, text: &str) -> &mut Self {
        for character in text.chars() {
            match character {
                '"' | '\\' | '\n' | '\r' | '\t' => self.out.extend(character.escape_default()),
                _ if character.is_control() => {
                    _ = write!(self.out, "\\x{:02x}", u32::from(character))
                }
                _ => self.out.push(character),
            }
        }
        self
    }

    fn name(&mut self, name: &'a str) -> &mut Self {
        if name.contains('$') {
            self.out.push_str(self.renames.entry(name).or_default());
            return self;
        }
        if !self.taken.contains(name) {
            self.taken.insert(name.into());
        }
        self.put(name)
    }

    fn optional(&mut self, before: &str, expr: Option<ExprId>) -> &mut Self {
        if let Some(expr) = expr { self.put(before).any(expr) } else { self }
    }

    fn exprs(&mut self, items: &'a [ExprId]) -> &mut Self {
        self.list(items, |this, &item| this.any(item))
    }

    fn list<T>(
        &mut self,
        items: &'a [T],
        print: for<'p> fn(&'p mut Self, &'a T) -> &'p mut Self,
    ) -> &mut Self {
        for (index, item) in items.iter().enumerate() {
            print(self.put(if index == 0 { "" } else { ", " }), item);
        }
        self
    }

    fn infix(&mut self, symbol: &str) -> &mut Self {
        self.put(" ").put(symbol).put(" ")
    }

    fn indent(&mut self) -> &mut Self {
        self.put(&"    ".repeat(self.depth))
    }

    fn put(&mut self, text: &str) -> &mut Self {
        self.out.push_str(text);
        self
    }
}

fn precedence(kind: &ExprKind) -> Precedence {
    match kind {
        ExprKind::Lambda(_) => Precedence::Lambda,
        ExprKind::Conditional { .. } => Precedence::Conditional,
        ExprKind::Logical(op, ..) => op.precedence(),
        ExprKind::Compare { .. } => Precedence::Compare,
        ExprKind::Binary(op, ..) => op.precedence(),
        ExprKind::Unary(op, _) => op.precedence(),
        ExprKind::Literal(Literal::Int(..0) | Literal::Int64(..0)) => Precedence::Sign,
        _ => Precedence::Postfix,
    }
}

pub(crate) fn stars(splice: Splice) -> &'static str {
    match splice {
        Splice::None => "",
        Splice::Positional => "*",
        Splice::Keywords => "**",
    }
}
