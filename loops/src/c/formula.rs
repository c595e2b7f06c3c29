//! Integers as constant expressions of the parameters, from which a header can tell how much memory a run takes.

use netc_kernels::{BinaryOp, UnaryOp};
use rustc_hash::FxHashMap;

use super::Term;
use crate::ir::{Definition, Function, Op, Value};
use crate::recurse;

/// What values share is written out each time, so the text could grow exponentially.
const MAX_LENGTH: usize = 1000;

pub(super) struct Formulas<'f> {
    f: &'f Function,
    known: FxHashMap<Value, Option<String>>,
}

impl<'f> Formulas<'f> {
    pub fn new(f: &'f Function, params: &[Term]) -> Self {
        let known = f.body.params.iter().zip(params).map(|(&it, term)| (it, term.formula.clone()));
        Self { f, known: known.collect() }
    }

    /// It needs no parentheses around it.
    pub fn get(&mut self, value: Value) -> Option<String> {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        let formula = recurse(|| self.make(value)).filter(|text| text.len() <= MAX_LENGTH);
        self.known.entry(value).or_insert(formula).clone()
    }

    fn make(&mut self, value: Value) -> Option<String> {
        use BinaryOp::*;
        if let Some(n) = self.f.known(value) {
            return (n > i64::MIN).then(|| if n < 0 { format!("({n})") } else { n.to_string() });
        }
        let Definition::Pure(op, args) = self.f.definition(value) else { return None };
        let (a, b, divides) =
            (self.get(args[0])?, self.get(args[1])?, self.f.interval(args[1]).low > 0);
        let infix = |operator| Some(format!("({a} {operator} {b})"));
        match op {
            _ if self.f.dtype(value).is_float() => None,
            Op::Binary(Add) => infix("+"),
            Op::Binary(Sub) => infix("-"),
            Op::Binary(Mul) => infix("*"),
            Op::Binary(And) => infix("&"),
            Op::Binary(Or) => infix("|"),
            Op::Binary(Eq) => infix("=="),
            Op::Binary(Ne) => infix("!="),
            Op::Binary(Lt) => infix("<"),
            Op::Binary(Le) => infix("<="),
            Op::Binary(Shr) if matches!(self.f.known(args[1]), Some(0..31)) => infix(">>"),
            Op::Binary(FloorDiv) if divides && self.f.interval(args[0]).low >= 0 => infix("/"),
            Op::Binary(FloorDiv) if divides => Some(format!("$MODEL_FLOOR_DIV({a}, {b})")),
            Op::Binary(Max) => Some(format!("$MODEL_GREATER({a}, {b})")),
            Op::Binary(Min) => Some(format!("$MODEL_LESSER({a}, {b})")),
            Op::Unary(UnaryOp::Abs) => Some(format!("$MODEL_GREATER({a}, -{a})")),
            Op::Unary(UnaryOp::Not) if !self.f.dtype(value).is_int() => Some(format!("(!{a})")),
            Op::Cast(to) if to.size() > self.f.dtype(args[0]).size() => Some(a),
            Op::Select => Some(format!("({a} ? {b} : {})", self.get(args[2])?)),
            _ => None,
        }
    }
}
