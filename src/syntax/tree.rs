//! The Def tree, which all dialects share. Nodes live in an arena, so dropping one never recurses.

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
    /// A value of `.def` may be an object, so any method may change what it is called on.
    pub has_objects: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Ident {
    pub name: Name,
    pub span: Span,
}

/// A function, a `lambda` (whose body is one `return`), a class, a template or an adjoint rule.
/// The body of an `async def`, or of a function with a `yield`, is one `Unsupported`.
#[derive(Clone, Debug)]
pub(crate) struct Def {
    pub name: Ident,
    /// From top to bottom.
    pub decorators: Vec<ExprId>,
    pub params: Vec<Param>,
    pub results: Results,
    pub body: Block,
    /// From its keyword on. The span of its statement has the decorators too.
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
    /// Whatever follows `->` in a Python file.
    Hinted(ExprId),
}

#[derive(Clone, Debug)]
pub(crate) struct Param {
    pub name: Ident,
    pub splice: Splice,
    pub passing: Passing,
    pub annotation: Option<Annotation>,
    /// What a Python file has in place of an annotation.
    pub hint: Option<ExprId>,
    pub default: Option<ExprId>,
}

/// How a parameter can be given its argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passing {
    /// It stands before a `/`.
    ByPosition,
    EitherWay,
    /// It stands after a `*` or a `*rest`.
    ByKeyword,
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
    /// `target: hint = value`
    AnnAssign {
        target: ExprId,
        hint: ExprId,
        value: Option<ExprId>,
    },
    /// Names, fields and subscripts: the tuples among the targets are flattened.
    Delete(Vec<ExprId>),
    Expr(ExprId),
    /// The `if` and each `elif`, then the `else`.
    If {
        branches: Vec<(ExprId, Block)>,
        otherwise: Option<Block>,
    },
    While {
        condition: ExprId,
        body: Block,
        otherwise: Option<Block>,
    },
    For {
        target: ExprId,
        iterable: ExprId,
        body: Block,
        otherwise: Option<Block>,
    },
    Try {
        body: Block,
        handlers: Vec<Handler>,
        otherwise: Option<Block>,
        finally: Option<Block>,
    },
    /// Each manager, with the target after its `as`.
    With {
        items: Vec<(ExprId, Option<ExprId>)>,
        body: Block,
    },
    /// `raise exception from cause`
    Raise {
        exception: Option<ExprId>,
        cause: Option<ExprId>,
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
    Nonlocal(Vec<Ident>),
    Def(DefId),
    /// `def` has no parameters.
    Class {
        def: DefId,
        bases: Vec<Argument>,
    },
    Template(DefId),
    Adjoint(DefId),
    /// `repeat(3):` and its block. Template expansion leaves none.
    BlockCall {
        call: ExprId,
        body: Block,
    },
    /// `import a.b as alias`. `import a, b` is two statements.
    Import {
        module: Ident,
        alias: Option<Ident>,
    },
    /// `from ..a.b import name as alias, ...`. `module` has its dots, and the one name may be `*`.
    FromImport {
        module: Ident,
        names: Vec<(Ident, Option<Ident>)>,
    },
    /// Valid Python that netc has no meaning for, with the names that it may assign.
    Unsupported {
        what: Unsupported,
        binds: Vec<Ident>,
    },
    /// What could not be parsed. It has been reported.
    Error,
}

/// `except classes as name:`
#[derive(Clone, Debug)]
pub(crate) struct Handler {
    pub classes: Option<ExprId>,
    pub name: Option<Ident>,
    pub body: Block,
    pub span: Span,
}

/// A construct that parses, and is refused if the entry reaches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unsupported {
    Async,
    Bytes,
    /// `except*`
    ExceptionGroup,
    /// An integer literal from `2**127` on.
    LongInteger,
    Match,
    /// A string with half of a UTF-16 pair, as in `"\ud800"`.
    Surrogate,
    /// `type X = ...`
    TypeAlias,
    /// A use of the `T` of `def f[T](x)`.
    TypeParameter,
    Yield,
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
    Set(Vec<ExprId>),
    /// An entry without a key is `**value`.
    Dict(Vec<(Option<ExprId>, ExprId)>),
    /// `*value`, as an item of a tuple, a list, a set or a subscript, also among targets.
    Starred(ExprId),
    /// `target := value`, where `target` is a name.
    Named {
        target: ExprId,
        value: ExprId,
    },
    Comprehension {
        element: ExprId,
        clauses: Vec<Clause>,
        makes: Collection,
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
    /// `x[a, b:c]` has two items. `x[a,]` and `x[*a]` have one, a tuple; but `.def` drops the comma
    /// after a literal, a list or a slice, and reads `x[(a, b),]` as `x[[a, b]]`.
    Subscript(ExprId, Vec<ExprId>),
    /// Only as an item of a subscript, or of the tuple in `x[a:b,]`.
    Slice {
        start: Option<ExprId>,
        stop: Option<ExprId>,
        step: Option<ExprId>,
    },
    Lambda(DefId),
    Unsupported(Unsupported),
    /// What could not be parsed. It has been reported.
    Error,
}

/// What a comprehension makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Collection {
    List,
    Generator,
    Set,
    /// Its element is a tuple of the key and the value.
    Dict,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Literal {
    /// Without a suffix. In `.def` the parser folds `-9223372036854775808` into one literal.
    Int(i64),
    /// Past int64.
    Huge(i128),
    Float(f64),
    /// `2j`
    Imaginary(f64),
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
    /// `{value!r:spec}`. The parser spells out `{value=}` as a text and a value.
    Value {
        value: ExprId,
        conversion: Option<char>,
        spec: Vec<FormatPart>,
    },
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
