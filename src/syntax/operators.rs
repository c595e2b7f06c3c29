//! Operators: their spelling, their precedence in each dialect, and the grouping of a run of them.
//! The grammars hand over operators one by one, which saves a reduction per level per operand.

use super::Dialect;
use super::builder::Builder;
use super::tree::{
    BinaryOp, CompareOp, ExprId, ExprKind, Literal, LogicalOp, UnaryOp, Unsupported,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Lambda,
    Conditional,
    Or,
    And,
    Not,
    Compare,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Sign,
    Power,
    Postfix,
}

impl Precedence {
    /// The next level up.
    pub fn tighter(self) -> Self {
        use Precedence::*;
        let levels = [
            Conditional,
            Or,
            And,
            Not,
            Compare,
            BitOr,
            BitXor,
            BitAnd,
            Shift,
            Sum,
            Product,
            Sign,
            Power,
        ];
        levels.into_iter().find(|&level| level > self).unwrap_or(Postfix)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Infix {
    Binary(BinaryOp),
    Compare(CompareOp),
    Logical(LogicalOp),
    /// The `as` of a pattern.
    Capture,
}

/// An operator that waits for its right operand.
pub(super) struct Pending {
    start: u32,
    precedence: Precedence,
    operator: Waiting,
}

enum Waiting {
    Prefix(UnaryOp),
    Await,
    Infix(ExprId, Infix),
}

/// Where the operators of one expression begin in [`Builder::pending`].
#[derive(Clone, Copy)]
pub(super) struct Run(u32);

impl Builder<'_> {
    pub fn run(&self) -> Run {
        Run(self.pending.len() as u32)
    }

    /// Without an `op` it is `await`.
    pub fn prefix(&mut self, run: Run, start: u32, op: Option<UnaryOp>, end: u32) -> Run {
        let precedence = op.map_or(Precedence::Postfix, UnaryOp::precedence);
        let is_misplaced = |before: &Pending| match before.operator {
            Waiting::Await => true,
            _ => op == Some(UnaryOp::Not) && before.precedence > precedence,
        };
        if self.source.is_python()
            && self.pending[run.0 as usize..].last().is_some_and(is_misplaced)
        {
            let word = self.source.slice(start, end);
            let message = format!("`{word}` cannot follow this operator");
            let help = "put brackets around it and its operand";
            self.report(self.source.error(start, end, message).help(help));
        }
        let operator = op.map_or(Waiting::Await, Waiting::Prefix);
        self.pending.push(Pending { start, precedence, operator });
        run
    }

    pub fn infix(&mut self, run: Run, (start, left, end): (u32, ExprId, u32), op: Infix) -> Run {
        let dialect = self.source.dialect;
        let precedence = match op {
            Infix::Binary(op) => op.precedence(),
            Infix::Compare(_) => Precedence::Compare,
            Infix::Logical(_) if dialect == Dialect::C2s => Precedence::Or,
            Infix::Logical(op) => op.precedence(),
            Infix::Capture => Precedence::Conditional,
        };
        // Powers group to the right, and Python's comparisons wait to be chained.
        let waits = precedence == Precedence::Power || self.chains(precedence);
        let (start, left) = self.group(run, (start, left, end), |earlier| {
            earlier > precedence || (earlier == precedence && !waits)
        });
        self.pending.push(Pending { start, precedence, operator: Waiting::Infix(left, op) });
        run
    }

    pub fn last_operand(&mut self, run: Run, operand: (u32, ExprId, u32)) -> ExprId {
        self.group(run, operand, |_| true).1
    }

    fn chains(&self, precedence: Precedence) -> bool {
        precedence == Precedence::Compare && self.source.dialect != Dialect::C2s
    }

    /// Applies waiting operators to `right` for as long as they bind tighter than what follows.
    fn group(
        &mut self,
        run: Run,
        (mut start, mut right, end): (u32, ExprId, u32),
        binds: impl Fn(Precedence) -> bool,
    ) -> (u32, ExprId) {
        while let Some(pending) = self.pop_pending(run, &binds) {
            start = pending.start;
            let kind = match pending.operator {
                Waiting::Prefix(op) => self.unary(op, right),
                Waiting::Await => self.suspension(Unsupported::Async, Some(right)),
                Waiting::Infix(value, Infix::Capture) => ExprKind::Named { target: right, value },
                Waiting::Infix(left, Infix::Binary(op)) => ExprKind::Binary(op, left, right),
                Waiting::Infix(left, Infix::Logical(op)) => ExprKind::Logical(op, left, right),
                Waiting::Infix(mut first, Infix::Compare(op)) => {
                    let mut rest = vec![(op, right)];
                    let chained = self.chains(pending.precedence);
                    while let Some(Pending {
                        start: earlier,
                        operator: Waiting::Infix(left, Infix::Compare(op)),
                        ..
                    }) =
                        self.pop_pending(run, |earlier| chained && earlier == Precedence::Compare)
                    {
                        rest.push((op, first));
                        (start, first) = (earlier, left);
                    }
                    rest.reverse();
                    ExprKind::Compare { first, rest }
                }
            };
            right = self.expr(start, kind, end);
        }
        (start, right)
    }

    fn pop_pending(&mut self, run: Run, binds: impl Fn(Precedence) -> bool) -> Option<Pending> {
        let in_run = self.pending.len() > run.0 as usize;
        self.pending.pop_if(|pending| in_run && binds(pending.precedence))
    }
}

impl ExprKind {
    pub(super) fn precedence(&self) -> Precedence {
        match self {
            Self::Lambda(_) => Precedence::Lambda,
            Self::Conditional { .. } => Precedence::Conditional,
            Self::Logical(op, ..) => op.precedence(),
            Self::Compare { .. } => Precedence::Compare,
            Self::Binary(op, ..) => op.precedence(),
            Self::Unary(op, _) => op.precedence(),
            Self::Literal(Literal::Int(..0) | Literal::Int64(..0)) => Precedence::Sign,
            _ => Precedence::Postfix,
        }
    }
}

impl UnaryOp {
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Minus => "-",
            Self::Plus => "+",
            Self::Invert => "~",
            Self::Not => "not",
        }
    }

    pub(super) fn precedence(self) -> Precedence {
        if self == Self::Not { Precedence::Not } else { Precedence::Sign }
    }
}

impl BinaryOp {
    const TABLE: [(Self, &'static str, Precedence); 13] = [
        (Self::Add, "+", Precedence::Sum),
        (Self::Sub, "-", Precedence::Sum),
        (Self::Mul, "*", Precedence::Product),
        (Self::Div, "/", Precedence::Product),
        (Self::FloorDiv, "//", Precedence::Product),
        (Self::Mod, "%", Precedence::Product),
        (Self::Pow, "**", Precedence::Power),
        (Self::MatMul, "@", Precedence::Product),
        (Self::BitAnd, "&", Precedence::BitAnd),
        (Self::BitOr, "|", Precedence::BitOr),
        (Self::BitXor, "^", Precedence::BitXor),
        (Self::Shl, "<<", Precedence::Shift),
        (Self::Shr, ">>", Precedence::Shift),
    ];

    pub(crate) fn symbol(self) -> &'static str {
        Self::TABLE[self as usize].1
    }

    pub(super) fn precedence(self) -> Precedence {
        Self::TABLE[self as usize].2
    }

    pub(super) fn of_symbol(symbol: &str) -> Option<Self> {
        Self::TABLE.iter().find(|row| row.1 == symbol).map(|row| row.0)
    }

    /// The operator of `+=` and its like.
    pub(super) fn of_update(update: &str) -> Self {
        Self::of_symbol(update.trim_end_matches('=')).expect("the lexer knows only these updates")
    }
}

impl CompareOp {
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
            Self::Eq => "==",
            Self::Ne => "!=",
            Self::Is => "is",
            Self::IsNot => "is not",
            Self::In => "in",
            Self::NotIn => "not in",
        }
    }
}

impl LogicalOp {
    pub(crate) fn symbol(self) -> &'static str {
        if self == Self::And { "and" } else { "or" }
    }

    pub(super) fn precedence(self) -> Precedence {
        if self == Self::And { Precedence::And } else { Precedence::Or }
    }
}
