//! A tree as text that parses back to the same tree, with no needless parentheses. What is
//! unsupported or was not parsed is `...` or `pass`.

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
            let defines = matches!(
                kind,
                StmtKind::Def(_)
                    | StmtKind::Class { .. }
                    | StmtKind::Template(_)
                    | StmtKind::Adjoint(_)
            );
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
            StmtKind::AnnAssign { target, hint, value } => {
                self.any(*target).put(": ").any(*hint);
                value.iter().for_each(|&value| _ = self.put(" = ").bare(value));
            }
            StmtKind::Delete(targets) if targets.is_empty() => _ = self.put("del ()"),
            StmtKind::Delete(targets) => _ = self.put("del ").exprs(targets),
            StmtKind::Expr(value) => _ = self.bare(*value),
            StmtKind::If { branches, otherwise } => {
                for (index, (condition, body)) in branches.iter().enumerate() {
                    if index > 0 {
                        self.indent().put("el");
                    }
                    self.put("if ").any(*condition).suite(body);
                }
                self.clause("else", otherwise);
            }
            StmtKind::While { condition, body, otherwise } => {
                self.put("while ").any(*condition).suite(body);
                self.clause("else", otherwise);
            }
            StmtKind::For { target, iterable, body, otherwise } => {
                self.put("for ").bare(*target).put(" in ").any(*iterable).suite(body);
                self.clause("else", otherwise);
            }
            StmtKind::Try { body, handlers, otherwise, finally } => {
                self.put("try").suite(body);
                for Handler { classes, name, body, .. } in handlers {
                    self.indent().put("except").optional(" ", *classes);
                    name.iter().for_each(|name| _ = self.put(" as ").name(&name.name));
                    self.suite(body);
                }
                self.clause("else", otherwise);
                self.clause("finally", finally);
            }
            StmtKind::With { items, body } => {
                // A tuple alone would be read as the items.
                let is_tuple = matches!(items[..], [(only, None)] if matches!(self.tree[only].kind, ExprKind::Tuple(_)));
                self.put(if is_tuple { "with (" } else { "with " })
                    .list(items, |this, item| this.any(item.0).optional(" as ", item.1))
                    .put(if is_tuple { ")" } else { "" })
                    .suite(body);
            }
            StmtKind::Raise { exception, cause } => {
                _ = self.put("raise").optional(" ", *exception).optional(" from ", *cause)
            }
            StmtKind::Break => _ = self.put("break"),
            StmtKind::Continue => _ = self.put("continue"),
            StmtKind::Return(None) => _ = self.put("return"),
            StmtKind::Return(Some(value)) => _ = self.put("return ").bare(*value),
            StmtKind::Pass | StmtKind::Unsupported { .. } | StmtKind::Error => _ = self.put("pass"),
            StmtKind::Assert { condition, message } => {
                _ = self.put("assert ").any(*condition).optional(", ", *message)
            }
            StmtKind::Global { names, first } => {
                self.put("global ")
                    .list(names, |this, name| this.name(&name.name))
                    .optional(" = ", *first);
            }
            StmtKind::Nonlocal(names) => {
                _ = self.put("nonlocal ").list(names, |this, name| this.name(&name.name))
            }
            StmtKind::Def(def) => self.decorators(*def).put("def ").definition(*def),
            StmtKind::Class { def, bases } => {
                let Def { name, body, .. } = &self.tree[*def];
                self.decorators(*def).put("class ").name(&name.name);
                if !bases.is_empty() {
                    self.put("(").list(bases, Self::argument).put(")");
                }
                self.suite(body);
            }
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

    fn clause(&mut self, keyword: &str, body: &Option<Block>) {
        body.iter().for_each(|body| self.indent().put(keyword).suite(body));
    }

    fn decorators(&mut self, def: DefId) -> &mut Self {
        let decorators = &self.tree[def].decorators;
        decorators.iter().fold(self, |this, &it| this.put("@").any(it).put("\n").indent())
    }

    fn definition(&mut self, id: DefId) {
        let def = &self.tree[id];
        self.name(&def.name.name).put("(").params(&def.params).put(")");
        match &def.results {
            Results::Unstated => self,
            Results::Typed(annotation) => self.put(" -> ").annotation(annotation),
            Results::Hinted(hint) => self.put(" -> ").any(*hint),
            Results::Named(results) => self.put(" -> (").list(results, Self::param).put(")"),
        }
        .suite(&def.body);
    }

    fn params(&mut self, params: &'a [Param]) -> &mut Self {
        let mut has_star = false;
        for (at, param) in params.iter().enumerate() {
            self.put(if at == 0 { "" } else { ", " });
            has_star |= param.splice != Splice::None;
            if param.passing == Passing::ByKeyword && !std::mem::replace(&mut has_star, true) {
                self.put("*, ");
            }
            let is_positional =
                |at| params.get(at).is_some_and(|it: &Param| it.passing == Passing::ByPosition);
            self.param(param).put(if is_positional(at) && !is_positional(at + 1) {
                ", /"
            } else {
                ""
            });
        }
        self
    }

    fn param(&mut self, param: &'a Param) -> &mut Self {
        self.put(stars(param.splice)).name(&param.name.name);
        match &param.annotation {
            Some(annotation) => {
                self.put(": ").annotation(annotation).optional(" = ", param.default)
            }
            None if param.hint.is_some() => {
                self.optional(": ", param.hint).optional(" = ", param.default)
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
        let (open, close) = if kind.precedence() < loosest { ("(", ")") } else { ("", "") };
        recurse(|| _ = self.put(open).unbracketed(kind).put(close));
    }

    fn unbracketed(&mut self, kind: &'a ExprKind) -> &mut Self {
        let own = kind.precedence();
        match kind {
            ExprKind::Name(name) => self.name(name),
            ExprKind::Literal(literal) => self.literal(literal),
            ExprKind::Format(parts) => self.put("f\"").format(parts, false).put("\""),
            ExprKind::Tuple(items) => {
                self.put("(").exprs(items).put(if items.len() == 1 { ",)" } else { ")" })
            }
            ExprKind::List(items) => self.put("[").exprs(items).put("]"),
            ExprKind::Set(items) => self.put("{").exprs(items).put("}"),
            ExprKind::Dict(entries) => {
                self.put("{").list(entries, |this, &(key, value)| this.entry(key, value)).put("}")
            }
            ExprKind::Starred(value) => self.put("*").at(*value, Precedence::BitOr),
            ExprKind::Named { target, value } => {
                self.put("(").any(*target).put(" := ").any(*value).put(")")
            }
            ExprKind::Comprehension { element, clauses, makes } => {
                let (open, close) = match makes {
                    Collection::List => ("[", "]"),
                    Collection::Generator => ("(", ")"),
                    Collection::Set | Collection::Dict => ("{", "}"),
                };
                match (makes, &self.tree[*element].kind) {
                    (Collection::Dict, ExprKind::Tuple(pair)) if let [key, value] = pair[..] => {
                        self.put(open).entry(Some(key), value)
                    }
                    _ => self.put(open).any(*element),
                };
                for clause in clauses {
                    match *clause {
                        Clause::For { target, iterable } => {
                            self.put(" for ").bare(target).put(" in ").at(iterable, Precedence::Or)
                        }
                        Clause::If(condition) => self.put(" if ").at(condition, Precedence::Or),
                    };
                }
                self.put(close)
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
                if matches!(
                    self.tree[*base].kind,
                    ExprKind::Literal(Literal::Int(_) | Literal::Huge(_))
                ) =>
            {
                self.put("(").any(*base).put(").").put(&field.name)
            }
            // A method call may mean a function, whose name must then stay free.
            ExprKind::Field(base, field) => self.at(*base, own).put(".").name(&field.name),
            ExprKind::Subscript(base, items)
                if let [only] = items[..]
                    && let ExprKind::Tuple(inner) = &self.tree[only].kind
                    && let [item] = inner[..]
                    && let ExprKind::Slice { .. } | ExprKind::Starred(_) = self.tree[item].kind =>
            {
                self.at(*base, own).put("[").any(item).put(",]")
            }
            ExprKind::Subscript(base, items) => self.at(*base, own).put("[").exprs(items).put("]"),
            ExprKind::Slice { start, stop, step } => {
                self.optional("", *start).put(":").optional("", *stop).optional(":", *step)
            }
            ExprKind::Lambda(def) => {
                let params = &self.tree[*def].params;
                self.put(if params.is_empty() { "lambda" } else { "lambda " }).params(params);
                let value = self.tree.lambda_value(*def);
                self.optional(": ", value)
            }
            ExprKind::Unsupported(_) | ExprKind::Error => self.put("..."),
        }
    }

    fn entry(&mut self, key: Option<ExprId>, value: ExprId) -> &mut Self {
        match key {
            Some(key) => self.any(key).put(": ").any(value),
            None => self.put("**").at(value, Precedence::BitOr),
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
            Literal::Huge(value) => self.put(&value.to_string()),
            Literal::Float(value) => self.real(*value),
            Literal::Imaginary(value) => self.real(*value).put("j"),
            Literal::Int64(value) => self.put(&format!("{value}LL")),
            Literal::Float32(value) => self.put(&format!("{value:?}f")),
            Literal::Bool(value) => self.put(if *value { "True" } else { "False" }),
            Literal::Str(text) => self.put("\"").escaped(text).put("\""),
            Literal::None => self.put("None"),
            Literal::Ellipsis => self.put("..."),
        }
    }

    fn real(&mut self, value: f64) -> &mut Self {
        if value == f64::INFINITY { self.put("1e999") } else { self.put(&format!("{value:?}")) }
    }

    fn format(&mut self, parts: &'a [FormatPart], is_spec: bool) -> &mut Self {
        for part in parts {
            match part {
                FormatPart::Text(text) => {
                    let (open, close) = if is_spec { ("\\x7b", "\\x7d") } else { ("{{", "}}") };
                    let start = self.out.len();
                    let escaped = self.escaped(text).out.split_off(start);
                    self.put(&escaped.replace('{', open).replace('}', close))
                }
                FormatPart::Value { value, conversion, spec } => {
                    // A lambda's colon would start the spec, also after an `else`.
                    let is_lambda = self.ends_in_lambda(*value);
                    let loosest = if is_lambda { Precedence::Or } else { Precedence::Conditional };
                    let start = self.put("{").out.len();
                    if self.at(*value, loosest).out[start..].starts_with('{') {
                        self.out.insert(start, ' ');
                    }
                    self.out.extend(conversion.iter().flat_map(|&letter| ['!', letter]));
                    self.put(if spec.is_empty() { "" } else { ":" }).format(spec, true).put("}")
                }
            };
        }
        self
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

pub(crate) fn stars(splice: Splice) -> &'static str {
    match splice {
        Splice::None => "",
        Splice::Positional => "*",
        Splice::Keywords => "**",
    }
}
