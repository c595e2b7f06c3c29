//! From statements to the Def tree.

use super::code::{
    Change, Counts, Expr, Function, Head, Kind, Parameter, Stmt, Var, Variables, walk,
};
use super::names::{Names, identifier};
use super::operators::field_item;
use crate::diagnostic::{Span, recurse};
use crate::net::signature::{self, Axis, Size, SizeOp};
use crate::syntax::tree::{self, *};

pub(super) fn write(
    tree: &mut Tree,
    functions: &[Function],
    variables: &Variables,
    defined: &mut Vec<String>,
) -> Block {
    let mut names = Names::new(variables, functions, defined);
    defined.extend(functions.iter().map(|function| names.of(function.name)));
    defined.extend(names.aliases.values().cloned());
    let mut items = Block::new();
    for (at, function) in functions.iter().enumerate() {
        names.enter(function);
        let mut writer = Writer { tree, names: &mut names, variables, counts: function.counts() };
        if at == 0 {
            for (name, alias) in writer.names.aliases.clone() {
                let (targets, value) = (vec![writer.name(&alias)], writer.name(&name));
                items.push(writer.add(StmtKind::Assign { targets, value }));
            }
        }
        items.push(writer.function(function));
    }
    items
}

struct Writer<'a, 'v> {
    tree: &'a mut Tree,
    names: &'a mut Names<'v>,
    variables: &'v Variables,
    counts: Counts,
}

fn ident(name: &str) -> Ident {
    Ident { name: name.into(), span: Span::default() }
}

impl Writer<'_, '_> {
    fn add(&mut self, kind: StmtKind) -> StmtId {
        self.tree.add_stmt(tree::Stmt { kind, span: Span::default() })
    }

    fn node(&mut self, kind: ExprKind) -> ExprId {
        self.tree.add_expr(tree::Expr { kind, span: Span::default() })
    }

    fn name(&mut self, name: &str) -> ExprId {
        self.node(ExprKind::Name(name.into()))
    }

    fn var(&mut self, var: Var) -> ExprId {
        let name = self.names.of(var);
        self.name(&name)
    }

    fn function(&mut self, function: &Function) -> StmtId {
        let params = function.params.iter().map(|param| self.parameter(param)).collect();
        let results: Vec<_> =
            function.results.iter().map(|result| self.parameter(result)).collect();
        let leading = function.body.iter().take_while(|stmt| stmt.kind == Kind::First);
        let has_first: rustc_hash::FxHashSet<_> = leading.map(|stmt| stmt.targets[0]).collect();
        let plain = function.globals.iter().filter(|global| !has_first.contains(global));
        let names: Vec<_> = plain.map(|&global| ident(&self.names.of(global))).collect();
        let mut body = Block::from_iter(
            (!names.is_empty()).then(|| self.add(StmtKind::Global { names, first: None })),
        );
        body.extend(self.block(&function.body));
        let results = if results.is_empty() { Results::Unstated } else { Results::Named(results) };
        let def = self.definition(function.name, params, results, body);
        self.add(if function.is_rule { StmtKind::Adjoint(def) } else { StmtKind::Def(def) })
    }

    fn definition(
        &mut self,
        name: Var,
        params: Vec<Param>,
        results: Results,
        body: Block,
    ) -> DefId {
        let name = ident(&self.names.of(name));
        self.tree.add_def(Def {
            name,
            decorators: Vec::new(),
            params,
            results,
            body,
            span: Span::default(),
        })
    }

    fn parameter(&mut self, Parameter { var, annotation, default }: &Parameter) -> Param {
        Param {
            annotation: annotation.as_ref().map(|annotation| self.annotation(annotation)),
            default: default.as_ref().map(|default| self.expr(default)),
            ..Param::plain(ident(&self.names.of(*var)))
        }
    }

    fn annotation(&mut self, annotation: &signature::Annotation) -> Annotation {
        let dim = |axis: &Axis| match axis {
            Axis::Rest => self.node(ExprKind::Literal(Literal::Ellipsis)),
            Axis::Any => self.name("_"),
            Axis::Size(size) => self.size(size),
        };
        let dims = annotation.axes.iter().map(dim).collect();
        Annotation { dtype: ident(annotation.dtype.name()), dims, span: Span::default() }
    }

    fn size(&mut self, size: &Size) -> ExprId {
        let kind = match size {
            Size::Const(size) => ExprKind::Literal(Literal::Int(*size)),
            Size::Name(name) => ExprKind::Name(identifier(name).into()),
            Size::Binary(op, left, right) => {
                let op = match op {
                    SizeOp::Add => BinaryOp::Add,
                    SizeOp::Sub => BinaryOp::Sub,
                    SizeOp::Mul => BinaryOp::Mul,
                    SizeOp::FloorDiv => BinaryOp::FloorDiv,
                };
                ExprKind::Binary(op, self.size(left), self.size(right))
            }
        };
        self.node(kind)
    }

    fn block(&mut self, block: &[Stmt]) -> Block {
        let statement = |stmt| {
            let kind = recurse(|| self.statement(stmt));
            self.add(kind)
        };
        block.iter().map(statement).collect()
    }

    /// `_` for a variable that nothing reads.
    fn target(&mut self, var: Var) -> ExprId {
        if self.is_unread(var) { self.name("_") } else { self.var(var) }
    }

    fn is_unread(&self, var: Var) -> bool {
        self.counts[var].reads == 0 && !self.variables[var].is_bound
    }

    fn statement(&mut self, stmt: &Stmt) -> StmtKind {
        let Stmt { kind, targets, operands, blocks } = stmt;
        match kind {
            Kind::Assign => self.assignment(targets.first().copied(), &operands[0]),
            Kind::Unpack => {
                let (value, items) = (
                    self.expr(&operands[0]),
                    targets.iter().map(|&var| self.target(var)).collect(),
                );
                StmtKind::Assign { targets: vec![self.node(ExprKind::Tuple(items))], value }
            }
            Kind::Change(change) => self.change(change, targets, operands),
            Kind::Assert => StmtKind::Assert {
                condition: self.condition(&operands[0]),
                message: operands.get(1).map(|message| self.expr(message)),
            },
            Kind::If => {
                let (mut branches, mut next) = (Vec::new(), stmt);
                loop {
                    branches.push((self.condition(&next.operands[0]), self.block(&next.blocks[0])));
                    match &next.blocks[1][..] {
                        [only] if only.kind == Kind::If => next = only,
                        [] => return StmtKind::If { branches, otherwise: None },
                        rest => {
                            return StmtKind::If { branches, otherwise: Some(self.block(rest)) };
                        }
                    }
                }
            }
            Kind::Loop | Kind::While => {
                let condition = self.condition(operands.first().unwrap_or(&Expr::bool(true)));
                StmtKind::While { condition, body: self.block(&blocks[0]), otherwise: None }
            }
            Kind::For => StmtKind::For {
                target: self.target(targets[0]),
                iterable: self.expr(&as_it_began(targets[0], &operands[0], &blocks[0])),
                body: self.block(&blocks[0]),
                otherwise: None,
            },
            Kind::Break => StmtKind::Break,
            Kind::Def => {
                let params = targets[1..].iter().map(|&var| self.parameter(&var.into())).collect();
                let body = self.block(&blocks[0]);
                StmtKind::Def(self.definition(targets[0], params, Results::Unstated, body))
            }
            Kind::Return => StmtKind::Return(operands.first().map(|value| self.expr(value))),
            Kind::First => StmtKind::Global {
                names: vec![ident(&self.names.of(targets[0]))],
                first: Some(self.expr(&operands[0])),
            },
        }
    }

    fn assignment(&mut self, target: Option<Var>, value: &Expr) -> StmtKind {
        match (target, value) {
            (
                Some(var),
                Expr::Node(
                    Head::Binary(
                        op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div),
                    ),
                    sides,
                ),
            ) if sides[0] == Expr::Var(var) => {
                StmtKind::AugAssign { target: self.var(var), op: *op, value: self.expr(&sides[1]) }
            }
            (Some(var), _) => {
                let value = self.expr(value);
                StmtKind::Assign { targets: vec![self.target(var)], value }
            }
            (None, _) => StmtKind::Expr(self.expr(&self.as_print(value))),
        }
    }

    /// `print(...)` for a `Print` of a text.
    fn as_print(&self, call: &Expr) -> Expr {
        match call.operands() {
            [_, Expr::Node(Head::Format { pieces, specs }, values)] if call.is_call_of("Print") => {
                let mut pieces = pieces.clone();
                let ends_line = pieces
                    .last_mut()
                    .is_some_and(|last| last.ends_with('\n') && last.pop().is_some());
                let text = match (&values[..], &pieces[..]) {
                    ([only], [before, after])
                        if before.is_empty() && after.is_empty() && specs[0].is_empty() =>
                    {
                        only.clone()
                    }
                    _ => Expr::Node(Head::Format { pieces, specs: specs.clone() }, values.clone()),
                };
                let end = (!ends_line).then(|| ("end".into(), Expr::text("")));
                Expr::Predefined("print".into()).called(vec![text], end.into_iter().collect(), true)
            }
            _ => call.clone(),
        }
    }

    fn change(&mut self, change: &Change, targets: &[Var], operands: &[Expr]) -> StmtKind {
        let whole = Expr::Var(targets[0]);
        let method = |name: &str| {
            Expr::Node(Head::Field(name.into()), vec![whole.clone()]).called(
                operands.to_vec(),
                Vec::new(),
                true,
            )
        };
        let (part, op) = match change {
            Change::Append => return StmtKind::Expr(self.expr(&method("append"))),
            Change::Insert => return StmtKind::Expr(self.expr(&method("insert"))),
            Change::Pop => {
                return self.assignment(
                    Some(targets[1]).filter(|&item| !self.is_unread(item)),
                    &method("pop"),
                );
            }
            Change::Field(name) => match field_item(name) {
                Some(item) => (Expr::Node(Head::Subscript, vec![whole, item]), None),
                None => (Expr::Node(Head::Field(name.clone()), vec![whole]), None),
            },
            Change::Index(op) => {
                (Expr::Node(Head::Subscript, [&[whole], &operands[1..]].concat()), *op)
            }
        };
        let (op, value) = match (op, &operands[0]) {
            (Some(BinaryOp::Add), Expr::Node(Head::Unary(UnaryOp::Minus), negated)) => {
                (Some(BinaryOp::Sub), &negated[0])
            }
            unchanged => unchanged,
        };
        let (value, target) = (self.expr(value), self.expr(&part));
        match op {
            Some(op) => StmtKind::AugAssign { target, op, value },
            None => StmtKind::Assign { targets: vec![target], value },
        }
    }

    /// Where only the truth of `expr` matters.
    fn condition(&mut self, expr: &Expr) -> ExprId {
        match expr {
            Expr::Node(Head::Truth, operands) => self.condition(&operands[0]),
            Expr::Node(Head::Logical(op), sides) => {
                let kind =
                    ExprKind::Logical(*op, self.condition(&sides[0]), self.condition(&sides[1]));
                self.node(kind)
            }
            _ => self.expr(expr),
        }
    }

    fn all(&mut self, exprs: &[Expr]) -> Vec<ExprId> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn expr(&mut self, expr: &Expr) -> ExprId {
        let (head, operands) = match expr {
            Expr::Var(var) => return self.var(*var),
            Expr::Literal(literal) => return self.node(ExprKind::Literal(literal.clone())),
            Expr::Predefined(name) => return self.name(&self.names.predefined(name)),
            Expr::Node(head, operands) => (head, operands),
        };
        let kind = match head {
            Head::Call { keywords, .. } => {
                let (callee, values) = (self.expr(&operands[0]), self.all(&operands[1..]));
                let names = std::iter::repeat_n(None, values.len() - keywords.len());
                let names =
                    names.chain(keywords.iter().map(|keyword| Some(ident(&identifier(keyword)))));
                let arguments = names.zip(values).map(|(keyword, value)| Argument {
                    keyword,
                    splice: Splice::None,
                    value,
                });
                ExprKind::Call { callee, arguments: arguments.collect() }
            }
            Head::Unary(UnaryOp::Not) => {
                ExprKind::Unary(UnaryOp::Not, self.condition(&operands[0]))
            }
            Head::Unary(op) => ExprKind::Unary(*op, self.expr(&operands[0])),
            Head::Binary(op) => {
                ExprKind::Binary(*op, self.expr(&operands[0]), self.expr(&operands[1]))
            }
            Head::Compare(op) => ExprKind::Compare {
                first: self.expr(&operands[0]),
                rest: vec![(*op, self.expr(&operands[1]))],
            },
            Head::Logical(op) => {
                ExprKind::Logical(*op, self.expr(&operands[0]), self.expr(&operands[1]))
            }
            Head::Conditional => ExprKind::Conditional {
                condition: self.condition(&operands[0]),
                then: self.expr(&operands[1]),
                otherwise: self.expr(&operands[2]),
            },
            Head::Truth => return self.expr(&Expr::call("Truth", operands.clone())),
            Head::Slice => return self.expr(&Expr::call("slice", operands.clone())),
            Head::Tuple => ExprKind::Tuple(self.all(operands)),
            Head::List => ExprKind::List(self.all(operands)),
            Head::Field(name) => ExprKind::Field(self.expr(&operands[0]), ident(name)),
            Head::Subscript => ExprKind::Subscript(
                self.expr(&operands[0]),
                operands[1..].iter().map(|item| self.item(item)).collect(),
            ),
            Head::Format { pieces, .. } if operands.is_empty() => {
                ExprKind::Literal(Literal::Str(pieces[0].as_str().into()))
            }
            Head::Format { pieces, specs } => {
                let mut parts = vec![FormatPart::Text(pieces[0].clone())];
                for ((value, spec), piece) in operands.iter().zip(specs).zip(&pieces[1..]) {
                    let spec =
                        Vec::from_iter((!spec.is_empty()).then(|| FormatPart::Text(spec.clone())));
                    parts.extend([
                        FormatPart::Value { value: self.expr(value), conversion: None, spec },
                        FormatPart::Text(piece.clone()),
                    ]);
                }
                ExprKind::Format(parts)
            }
        };
        self.node(kind)
    }

    fn item(&mut self, item: &Expr) -> ExprId {
        let Expr::Node(Head::Slice, bounds) = item else { return self.expr(item) };
        let [start, stop, step] =
            [0, 1, 2].map(|at| (bounds[at] != Expr::NONE).then(|| self.expr(&bounds[at])));
        self.node(ExprKind::Slice { start, stop, step })
    }
}

/// `For` goes over copies of the items that it began with. A `for` sees its `body` change a list,
/// and may refuse a write to its `item`.
fn as_it_began(item: Var, iterable: &Expr, body: &[Stmt]) -> Expr {
    let (mut pending, mut is_changed) = (vec![iterable], false);
    walk(body, &mut |stmt| is_changed |= stmt.targets.contains(&item));
    is_changed &= !iterable.is_call_of("range") && !iterable.is_call_of("unroll");
    while let Some(expr) = pending.pop() {
        match expr {
            Expr::Var(var) => walk(body, &mut |stmt| is_changed |= stmt.targets.contains(var)),
            Expr::Node(Head::Field(_) | Head::Subscript, operands) => pending.push(&operands[0]),
            _ if ["enumerate", "zip", "reversed"].iter().any(|name| expr.is_call_of(name)) => {
                pending.extend(expr.operands());
            }
            _ => {}
        }
    }
    let copy = || Expr::Node(Head::Field("copy".into()), vec![iterable.clone()]);
    if is_changed { copy().called(Vec::new(), Vec::new(), false) } else { iterable.clone() }
}
