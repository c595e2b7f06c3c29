//! A function as C11. It only translates: what a call means, and so all that concerns tensors, is
//! for the [`Callees`] to say.
//!
//! Vectors are written in GNU C for AVX2, so a function that has any needs a scalar twin.

mod formula;
mod library;
mod names;
mod operation;
mod statement;
mod syntax;
mod types;
mod vector;

pub use library::{Library, identifiers};
pub use names::Names;
pub use statement::print;
pub use syntax::{CType, Expr, comment, literal, quoted, suffix};

/// A parameter of the function, or an operand or a result of one of its calls.
#[derive(Clone)]
pub struct Term {
    pub expr: Expr,
    pub ty: CType,
    pub known: Option<i64>,
    /// The same integer as a constant expression of the function's parameters, if it is one. It may
    /// use the macros `$MODEL_GREATER`, `$MODEL_LESSER` and `$MODEL_FLOOR_DIV`.
    pub formula: Option<String>,
}

/// A call, whose statements must declare its results or else put other terms in their place.
pub struct Request<'r> {
    pub callee: u32,
    pub operands: &'r [Term],
    pub results: &'r mut [Term],
    /// How many values of the loops around it may hold its first result into a later trip.
    pub carriers: usize,
    /// How many blocks are around it.
    pub depth: usize,
    pub names: &'r mut Names,
}

/// The host's side of a function in C, which returns 0 or the number of an error.
pub trait Callees {
    /// The types of the first results of a call, from that of its first operand. Any others are numbers.
    fn result_types(&self, callee: u32, first: Option<CType>) -> Vec<CType>;

    /// The member of an object that is loaded and stored as this word of it.
    fn member(&self, word: i64) -> (&'static str, CType);

    fn call(&mut self, request: Request) -> Vec<String>;

    /// What to return when a check fails.
    fn failure(&mut self, callee: u32) -> String;

    /// The text of a comment that says where code comes from.
    fn place(&mut self, site: u32) -> Option<String>;
}

impl Term {
    pub fn new(name: impl Into<String>, ty: CType) -> Self {
        Self { expr: Expr::atom(name), ty, known: None, formula: None }
    }

    /// The same bits as another type.
    pub fn to(&self, ty: CType) -> Expr {
        use CType::{Constants, Elements, Number};
        match (self.ty, ty) {
            (from, to) if from == to => self.expr.clone(),
            (Elements(from), Constants(to)) if from == to => self.expr.clone(),
            (Number(_), Number(_)) => self.expr.cast(ty),
            (Number(_), _) if self.known == Some(0) => Expr::atom("NULL"),
            (Number(_), _) | (_, Number(_)) => self.expr.cast("intptr_t").cast(ty),
            _ => self.expr.cast(ty),
        }
    }

    /// The statement that declares it, with a value that will not change.
    pub fn define(&self, value: impl std::fmt::Display) -> String {
        format!("{} = {value};", self.ty.constant(&self.expr.to_string()))
    }
}
