//! Statements over numbered variables, in one uniform shape that is easy to rewrite.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use crate::diagnostic::recurse;
use crate::net::signature::Annotation;
use crate::syntax::tree::{BinaryOp, CompareOp, Literal, LogicalOp, UnaryOp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Var(pub u32);

/// How much a variable's name is worth, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Temporary,
    /// A variable of an inlined call.
    Inlined,
    Named,
    /// A parameter, result, dimension or global, which others know by its name.
    Port,
}

#[derive(Clone)]
pub(super) struct Variable {
    pub stem: String,
    pub standing: Standing,
    /// The function that assigns it. A function is numbered after those around it, and 0 has the globals.
    pub scope: u32,
    /// It is a parameter or the like, so it cannot give way to another variable.
    pub is_bound: bool,
    /// The variable that an `adjoint` rule knows as `d` and this one's name.
    pub gradient: Option<Var>,
}

#[derive(Default)]
pub(super) struct Variables(pub Vec<Variable>);

impl Variables {
    pub fn add(&mut self, stem: &str, standing: Standing, scope: u32) -> Var {
        let is_bound = standing == Standing::Port;
        self.0.push(Variable { stem: stem.into(), standing, scope, is_bound, gradient: None });
        Var(self.0.len() as u32 - 1)
    }
}

impl Index<Var> for Variables {
    type Output = Variable;

    fn index(&self, var: Var) -> &Variable {
        &self.0[var.0 as usize]
    }
}

impl IndexMut<Var> for Variables {
    fn index_mut(&mut self, var: Var) -> &mut Variable {
        &mut self.0[var.0 as usize]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Expr {
    Var(Var),
    Literal(Literal),
    /// A built-in, an operator, a dtype or a constant such as `inf`.
    Predefined(String),
    Node(Head, Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Head {
    /// The callee, then the arguments, of which the last have the `keywords`.
    Call {
        keywords: Vec<String>,
        has_effect: bool,
    },
    Unary(UnaryOp),
    Binary(BinaryOp),
    Compare(CompareOp),
    Logical(LogicalOp),
    /// The condition, then the two sides.
    Conditional,
    /// Needs no spelling where a condition is expected.
    Truth,
    Tuple,
    List,
    Field(String),
    Subscript,
    Slice,
    Format {
        pieces: Vec<String>,
        specs: Vec<String>,
    },
}

impl Head {
    /// How many of the first operands are sure to be evaluated.
    pub fn eager(&self) -> usize {
        if matches!(self, Self::Logical(_) | Self::Conditional) { 1 } else { usize::MAX }
    }
}

impl Expr {
    pub const NONE: Self = Self::Literal(Literal::None);

    pub fn int(value: i64) -> Self {
        Self::Literal(Literal::Int(value))
    }

    pub fn bool(value: bool) -> Self {
        Self::Literal(Literal::Bool(value))
    }

    pub fn text(value: &str) -> Self {
        Self::Literal(Literal::Str(value.into()))
    }

    pub fn float(value: f64) -> Self {
        match value {
            _ if value.is_nan() => Self::Predefined("nan".into()),
            _ if value.is_sign_negative() => {
                Self::Node(Head::Unary(UnaryOp::Minus), vec![Self::float(-value)])
            }
            f64::INFINITY => Self::Predefined("inf".into()),
            _ => Self::Literal(Literal::Float(value)),
        }
    }

    pub fn call(name: &str, arguments: Vec<Self>) -> Self {
        Self::Predefined(name.into()).called(arguments, Vec::new(), false)
    }

    pub fn called(
        self,
        positional: Vec<Self>,
        named: Vec<(String, Self)>,
        has_effect: bool,
    ) -> Self {
        let (keywords, named): (_, Vec<_>) = named.into_iter().unzip();
        let operands = [self].into_iter().chain(positional).chain(named).collect();
        Self::Node(Head::Call { keywords, has_effect }, operands)
    }

    /// `not self`, for a condition.
    pub fn negated(self) -> Self {
        match self {
            Self::Node(Head::Unary(UnaryOp::Not), operands) => Self::Node(Head::Truth, operands),
            other => Self::Node(Head::Unary(UnaryOp::Not), vec![other]),
        }
    }

    pub fn as_var(&self) -> Option<Var> {
        if let Self::Var(var) = self { Some(*var) } else { None }
    }

    pub fn operands(&self) -> &[Self] {
        if let Self::Node(_, operands) = self { operands } else { &[] }
    }

    pub fn is_call_of(&self, name: &str) -> bool {
        matches!(self, Self::Node(Head::Call { .. }, operands)
            if matches!(&operands[0], Self::Predefined(callee) if callee == name))
    }

    pub fn any(&self, test: &mut dyn FnMut(&Self) -> bool) -> bool {
        test(self) || self.operands().iter().any(|operand| operand.any(test))
    }

    pub fn each_var(&self, visit: &mut dyn FnMut(Var)) {
        match self {
            Self::Var(var) => visit(*var),
            _ => self.operands().iter().for_each(|operand| operand.each_var(visit)),
        }
    }

    /// Visits the leaves, then the nodes above them.
    pub fn change(&mut self, visit: &mut dyn FnMut(&mut Self)) {
        if let Self::Node(_, operands) = self {
            operands.iter_mut().for_each(|operand| operand.change(visit));
        }
        visit(self);
    }

    pub fn has_effect(&self) -> bool {
        self.any(&mut |expr| matches!(expr, Self::Node(Head::Call { has_effect: true, .. }, _)))
    }

    /// Whether evaluating it can neither fail nor do anything.
    pub fn is_inert(&self) -> bool {
        match self {
            Self::Node(Head::Tuple | Head::List, items) => items.iter().all(Self::is_inert),
            Self::Node(Head::Unary(UnaryOp::Minus), _) => self.is_constant(),
            Self::Node(..) => self.is_call_of(UNASSIGNED),
            _ => true,
        }
    }

    pub fn is_constant(&self) -> bool {
        match self {
            Self::Literal(_) | Self::Predefined(_) => true,
            Self::Node(Head::Unary(UnaryOp::Minus), operands) => operands[0].is_constant(),
            _ => false,
        }
    }

    /// Roughly how many names and operators it has.
    pub fn weight(&self) -> usize {
        1 + self.operands().iter().map(Self::weight).sum::<usize>()
    }

    pub fn depth(&self) -> usize {
        1 + self.operands().iter().map(Self::depth).max().unwrap_or(0)
    }
}

/// The built-in that leaves a variable without a value.
pub(super) const UNASSIGNED: &str = "unassigned";

pub(super) type Block = Vec<Stmt>;

/// It evaluates its operands, then writes its targets, then runs its blocks.
#[derive(Clone, Debug)]
pub(super) struct Stmt {
    pub kind: Kind,
    pub targets: Vec<Var>,
    pub operands: Vec<Expr>,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    /// To one target or to none.
    Assign,
    Unpack,
    /// Changes its first target, which it therefore reads.
    Change(Change),
    /// The condition, and perhaps a message.
    Assert,
    If,
    /// `while True`
    Loop,
    /// The last pass makes these of loops.
    While,
    For,
    Break,
    /// The function, then its parameters. Its block ends in `Return`.
    Def,
    Return,
    /// `global target = operand`
    First,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Change {
    Field(String),
    /// The value, then the items of the subscript.
    Index(Option<BinaryOp>),
    Append,
    Insert,
    /// The second target gets the item.
    Pop,
}

impl Stmt {
    pub fn new(kind: Kind, targets: Vec<Var>, operands: Vec<Expr>) -> Self {
        Self { kind, targets, operands, blocks: Vec::new() }
    }

    pub fn assign(target: Var, value: Expr) -> Self {
        Self::new(Kind::Assign, vec![target], vec![value])
    }

    pub fn copy(target: Var, source: Var) -> Self {
        Self::assign(target, Expr::Var(source))
    }

    pub fn branch(condition: Expr, then: Block, otherwise: Block) -> Self {
        Self { blocks: vec![then, otherwise], ..Self::new(Kind::If, Vec::new(), vec![condition]) }
    }

    pub fn leave() -> Self {
        Self::new(Kind::Break, Vec::new(), Vec::new())
    }

    pub fn break_if(condition: Expr) -> Self {
        Self::branch(condition, vec![Self::leave()], Vec::new())
    }

    pub fn as_assignment(&self) -> Option<(Var, &Expr)> {
        (self.kind == Kind::Assign).then(|| Some((*self.targets.first()?, &self.operands[0])))?
    }

    pub fn as_copy(&self) -> Option<(Var, Var)> {
        self.as_assignment().and_then(|(target, value)| Some((target, value.as_var()?)))
    }

    /// The condition, if this is `if condition: break`.
    pub fn as_break(&self) -> Option<&Expr> {
        let breaks = matches!(&self.blocks[..], [then, otherwise]
            if otherwise.is_empty() && matches!(&then[..], [only] if only.kind == Kind::Break));
        breaks.then(|| &self.operands[0])
    }

    /// What it reads outside its blocks.
    pub fn each_read(&self, visit: &mut dyn FnMut(Var)) {
        if matches!(self.kind, Kind::Change(_) | Kind::First) {
            visit(self.targets[0]);
        }
        self.operands.iter().for_each(|operand| operand.each_var(visit));
    }
}

pub(super) fn walk<'a>(block: &'a [Stmt], visit: &mut dyn FnMut(&'a Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.blocks.iter().for_each(|inner| recurse(|| walk(inner, visit)));
    }
}

/// Visits each block after those inside it.
pub(super) fn each_block(block: &mut Block, visit: &mut dyn FnMut(&mut Block)) {
    for stmt in block.iter_mut() {
        stmt.blocks.iter_mut().for_each(|inner| recurse(|| each_block(inner, visit)));
    }
    visit(block);
}

pub(super) fn rename(block: &mut Block, new: &dyn Fn(Var) -> Var) {
    each_block(block, &mut |block| {
        for stmt in block {
            stmt.targets.iter_mut().for_each(|target| *target = new(*target));
            for operand in &mut stmt.operands {
                operand.change(&mut |expr| {
                    if let Expr::Var(var) = expr {
                        *var = new(*var);
                    }
                });
            }
        }
    });
}

/// A function at the top level.
pub(super) struct Function {
    pub name: Var,
    pub is_rule: bool,
    pub params: Vec<Parameter>,
    pub results: Vec<Parameter>,
    /// Have values from the start, as the dimensions do, but are not listed as parameters.
    pub implicit: Vec<Var>,
    pub globals: Vec<Var>,
    /// Are read when it ends.
    pub kept: Vec<Var>,
    pub body: Block,
}

pub(super) struct Parameter {
    pub var: Var,
    pub annotation: Option<Annotation>,
    pub default: Option<Expr>,
}

impl From<Var> for Parameter {
    fn from(var: Var) -> Self {
        Self { var, annotation: None, default: None }
    }
}

impl Function {
    pub fn new(name: Var, params: &[Var], body: Block) -> Self {
        let params = params.iter().map(|&var| var.into()).collect();
        let (results, implicit, globals, kept) = Default::default();
        Self { name, is_rule: false, params, results, implicit, globals, kept, body }
    }

    /// The variables that have values before the body runs.
    pub fn given(&self) -> impl Iterator<Item = Var> {
        let results = self.results.iter().filter(|_| self.is_rule);
        let listed = self.params.iter().chain(results).map(|param| param.var);
        listed.chain(self.implicit.iter().chain(&self.globals).copied())
    }

    /// How often each variable is read and written.
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        self.given().for_each(|var| counts[var].writes += 1);
        self.kept.iter().for_each(|&var| counts[var].reads += 1);
        walk(&self.body, &mut |stmt| {
            stmt.each_read(&mut |var| counts[var].reads += 1);
            stmt.targets.iter().for_each(|&var| counts[var].writes += 1);
        });
        counts
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Count {
    pub reads: u32,
    pub writes: u32,
}

#[derive(Default)]
pub(super) struct Counts(FxHashMap<Var, Count>);

impl Index<Var> for Counts {
    type Output = Count;

    fn index(&self, var: Var) -> &Count {
        self.0.get(&var).unwrap_or(&Count { reads: 0, writes: 0 })
    }
}

impl IndexMut<Var> for Counts {
    fn index_mut(&mut self, var: Var) -> &mut Count {
        self.0.entry(var).or_default()
    }
}
