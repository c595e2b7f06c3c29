//! The Def tree, which both dialects share. Nodes live in an arena, so dropping one never recurses.

use std::ops::Index;
use std::sync::Arc;

use crate::diagnostic::Span;

pub(crate) type Name = Arc<str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ExprId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StmtId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DefId(pub u32);

pub(crate) type Block = Vec<StmtId>;

/// The nodes of every file of a compilation unit. A file is the [`Block`] of its top level.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tree {
    pub exprs: Vec<Expr>,
    pub stmts: Vec<Stmt>,
    pub defs: Vec<Def>,
}

#[derive(Clone, Debug)]
pub(crate) struct Ident {
    pub name: Name,
    pub span: Span,
}

/// A function, a `lambda` (whose body is one `return`), a template or an adjoint rule.
#[derive(Clone, Debug)]
pub(crate) struct Def {
    pub name: Ident,
    pub params: Vec<Param>,
    pub results: Results,
    pub body: Block,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) enum Results {
    /// No `->`.
    Unstated,
    /// `-> float32[N]`
    Typed(Annotation),
    /// `-> (x, y: int32)`
    Named(Vec<Param>),
}

#[derive(Clone, Debug)]
pub(crate) struct Param {
    pub name: Ident,
    pub splice: Splice,
    pub annotation: Option<Annotation>,
    pub default: Option<ExprId>,
}

/// The stars before a parameter or an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Splice {
    None,
    Positional,
    Keywords,
}

/// `float32[N, 3 * D]`, `int32` (no dims), or Caffe2's `float(N, D)`.
#[derive(Clone, Debug)]
pub(crate) struct Annotation {
    pub dtype: Ident,
    /// Ordinary expressions, with `_` as a name and `...` as [`Literal::Ellipsis`].
    pub dims: Vec<ExprId>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) enum StmtKind {
    /// `a = b = value`. `a, b = value` has one target, a tuple.
    Assign {
        targets: Vec<ExprId>,
        value: ExprId,
    },
    AugAssign {
        target: ExprId,
        op: BinaryOp,
        value: ExprId,
    },
    Expr(ExprId),
    /// The `if` and each `elif`, then the `else`.
    If {
        branches: Vec<(ExprId, Block)>,
        otherwise: Option<Block>,
    },
    While {
        condition: ExprId,
        body: Block,
    },
    For {
        target: ExprId,
        iterable: ExprId,
        body: Block,
    },
    Break,
    Continue,
    Return(Option<ExprId>),
    Pass,
    Assert {
        condition: ExprId,
        message: Option<ExprId>,
    },
    /// `global a, b`, or `global a = first`.
    Global {
        names: Vec<Ident>,
        first: Option<ExprId>,
    },
    Def(DefId),
    Template(DefId),
    Adjoint(DefId),
    /// `repeat(3):` and its block. Template expansion leaves none.
    BlockCall {
        call: ExprId,
        body: Block,
    },
    /// `import module as alias`
    Import {
        module: Ident,
        alias: Option<Ident>,
    },
    /// `from module import name as alias, ...`
    FromImport {
        module: Ident,
        names: Vec<(Ident, Option<Ident>)>,
    },
    /// What could not be parsed. It has been reported.
    Error,
}

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) enum ExprKind {
    Name(Name),
    Literal(Literal),
    Format(Vec<FormatPart>),
    Tuple(Vec<ExprId>),
    List(Vec<ExprId>),
    Comprehension {
        element: ExprId,
        clauses: Vec<Clause>,
        /// It is in round brackets.
        is_generator: bool,
    },
    Unary(UnaryOp, ExprId),
    Binary(BinaryOp, ExprId, ExprId),
    /// `a < b <= c`. Caffe2 script does not chain, so there each node has one comparison.
    Compare {
        first: ExprId,
        rest: Vec<(CompareOp, ExprId)>,
    },
    Logical(LogicalOp, ExprId, ExprId),
    Conditional {
        condition: ExprId,
        then: ExprId,
        otherwise: ExprId,
    },
    /// A method call is a call whose callee is a `Field`.
    Call {
        callee: ExprId,
        arguments: Vec<Argument>,
    },
    Field(ExprId, Ident),
    /// `x[a, b:c]` has two items.
    Subscript(ExprId, Vec<ExprId>),
    /// Only as an item of a subscript.
    Slice {
        start: Option<ExprId>,
        stop: Option<ExprId>,
        step: Option<ExprId>,
    },
    Lambda(DefId),
    /// What could not be parsed. It has been reported.
    Error,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Literal {
    /// Without a suffix. In `.def` the parser folds `-9223372036854775808` into one literal.
    Int(i64),
    Float(f64),
    /// `6LL`
    Int64(i64),
    /// `3f`
    Float32(f32),
    Bool(bool),
    Str(Name),
    None,
    Ellipsis,
}

/// A piece of an f-string.
#[derive(Clone, Debug)]
pub(crate) enum FormatPart {
    Text(String),
    Value { value: ExprId, spec: String },
}

#[derive(Clone, Debug)]
pub(crate) enum Clause {
    For { target: ExprId, iterable: ExprId },
    If(ExprId),
}

#[derive(Clone, Debug)]
pub(crate) struct Argument {
    pub keyword: Option<Ident>,
    pub splice: Splice,
    pub value: ExprId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnaryOp {
    Minus,
    Plus,
    Invert,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    Mod,
    Pow,
    MatMul,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CompareOp {
    Lt,
    Le,
    Gt,
    Ge,
    Eq,
    Ne,
    Is,
    IsNot,
    In,
    NotIn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogicalOp {
    And,
    Or,
}

macro_rules! arena {
    ($add:ident, $id:ident, $node:ty, $field:ident) => {
        impl Tree {
            pub fn $add(&mut self, node: $node) -> $id {
                self.$field.push(node);
                $id(self.$field.len() as u32 - 1)
            }
        }

        impl Index<$id> for Tree {
            type Output = $node;

            fn index(&self, id: $id) -> &$node {
                &self.$field[id.0 as usize]
            }
        }
    };
}

arena!(add_expr, ExprId, Expr, exprs);
arena!(add_stmt, StmtId, Stmt, stmts);
arena!(add_def, DefId, Def, defs);
