//! Range analysis: numeric bounds on each integer, and proofs of inequalities between them.

use netc_kernels::{BinaryOp, DType, UnaryOp};

use super::{Definition, Function, Linear, Op, Type, Value};

/// The most steps in the search for one proof.
const FUEL: u32 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    pub low: i64,
    pub high: i64,
}

impl Interval {
    /// That of a uint64 is of its bits, as an int64.
    pub fn of(dtype: DType) -> Self {
        let [low, high] = dtype.limits();
        Self::new(low, high)
            .filter(|_| !dtype.is_float())
            .unwrap_or(Self { low: i64::MIN, high: i64::MAX })
    }

    pub fn new(low: i128, high: i128) -> Option<Self> {
        Some(Self { low: low.try_into().ok()?, high: high.try_into().ok()? })
    }

    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    pub fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    fn wide(self) -> [i128; 2] {
        [self.low.into(), self.high.into()]
    }
}

impl Function {
    pub(crate) fn interval(&self, value: Value) -> Interval {
        self.values[value.index()].interval
    }

    /// The greatest that an integer can be.
    pub fn most(&self, value: Value) -> i64 {
        self.interval(value).high
    }

    /// An integer as a sum, modulo 2⁶⁴.
    pub fn form(&self, value: Value) -> Linear {
        match (self.known(value), &self.values[value.index()].form) {
            (Some(constant), _) => constant.into(),
            (None, Some(form)) => form.0.clone(),
            (None, None) => value.into(),
        }
    }

    /// An integer as a sum in which nothing wraps around.
    pub(crate) fn exact_form(&self, value: Value) -> Linear {
        match self.values[value.index()].form.as_deref() {
            Some((_, false)) => value.into(),
            _ => self.form(value),
        }
    }

    pub(crate) fn bounds(&self, form: &Linear) -> [i128; 2] {
        form.terms.iter().fold([form.constant.into(); 2], |[low, high], &(value, factor)| {
            let [a, b] = self.interval(value).wide().map(|bound| bound * i128::from(factor));
            [low.saturating_add(a.min(b)), high.saturating_add(a.max(b))]
        })
    }

    /// The bounds on the result of a pure instruction, if they are known and nothing wraps around.
    pub(super) fn computed_interval(&self, op: Op, args: &[Value]) -> Option<Interval> {
        use BinaryOp::*;
        let operand = |at: usize| self.interval(args[at]);
        if self.dtype(args[0]).is_float() {
            return None;
        }
        let [a, b] = operand(0).wide();
        let op = match op {
            Op::Cast(_) | Op::Splat(_) => return Some(operand(0)),
            Op::Select => return Some(operand(1).hull(operand(2))),
            Op::Unary(UnaryOp::Neg) => return Interval::new(-b, -a),
            Op::Unary(UnaryOp::Abs) => return Interval::new(0, b.max(-a)),
            Op::Binary(op) => op,
            _ => return None,
        };
        let [c, d] = operand(1).wide();
        match op {
            Add => Interval::new(a + c, b + d),
            Sub => Interval::new(a - d, b - c),
            Mul => {
                let corners = [a * c, a * d, b * c, b * d];
                Interval::new(corners.into_iter().min()?, corners.into_iter().max()?)
            }
            Max => Interval::new(a.max(c), b.max(d)),
            Min => Interval::new(a.min(c), b.min(d)),
            FloorDiv if c > 0 => Interval::new(
                a.div_euclid(c).min(a.div_euclid(d)),
                b.div_euclid(c).max(b.div_euclid(d)),
            ),
            FloorDiv | Div => Interval::new(a.min(-b).min(0), b.max(-a).max(0)),
            // A divisor of zero gives zero.
            Mod if c >= 0 => Interval::new(0, (d - 1).max(0)),
            Shr => Interval::new(a.min(0), b.max(0)),
            And if a >= 0 || c >= 0 => Interval::new(
                0,
                [(a, b), (c, d)].iter().filter(|it| it.0 >= 0).map(|it| it.1).min()?,
            ),
            _ => None,
        }
    }

    /// Whether `a + gap <= b` for two integers, given that no fact is negative.
    pub(crate) fn is_below_by(&self, a: Value, gap: i64, b: Value, facts: &[Linear]) -> bool {
        let ([low, high], [least, most]) = (self.interval(a).wide(), self.interval(b).wide());
        if high + i128::from(gap) <= least {
            return true;
        }
        if low + i128::from(gap) > most || self.ty(a) != Type::INT {
            return false;
        }
        let room = self.exact_form(b).minus(&self.exact_form(a)).and_then(|it| it.shifted(-gap));
        room.is_some_and(|room| self.is_natural(&room, facts))
    }

    /// Whether a sum is never negative, given that no fact is.
    pub(crate) fn is_natural(&self, form: &Linear, facts: &[Linear]) -> bool {
        self.prove(form, facts, &mut { FUEL })
    }

    /// Replaces the value that was defined last by each of its bounds in turn.
    fn prove(&self, form: &Linear, facts: &[Linear], fuel: &mut u32) -> bool {
        let [low, high] = self.bounds(form);
        let (Some(&(last, factor)), ..0, 0.., 1..) = (form.terms.last(), low, high, *fuel) else {
            return low >= 0;
        };
        *fuel -= 1;
        let mut holds = |form: Option<Linear>| form.is_some_and(|it| self.prove(&it, facts, fuel));
        let with =
            |bound: Value, shift: i64| form.replaced(last, &self.exact_form(bound).shifted(shift)?);
        let needs_lower = factor > 0;
        let follows = match self.definition(last) {
            Definition::Between(start, _) if needs_lower => holds(with(start, 0)),
            Definition::Between(_, end) => holds(with(end, -1)),
            Definition::Pure(Op::Binary(op @ (BinaryOp::Max | BinaryOp::Min)), [a, b, _]) => {
                match (op == BinaryOp::Max) == needs_lower {
                    true => holds(with(a, 0)) || holds(with(b, 0)),
                    false => holds(with(a, 0)) && holds(with(b, 0)),
                }
            }
            Definition::Pure(Op::Select, [_, a, b]) => holds(with(a, 0)) && holds(with(b, 0)),
            Definition::Pure(Op::Binary(BinaryOp::Mod), [_, divisor, _]) => {
                !needs_lower && self.interval(divisor).low > 0 && holds(with(divisor, -1))
            }
            _ => false,
        };
        let by_fact = |fact: &Linear| match fact.terms.last() {
            Some(&(value, own)) if value == last && (own > 0) == needs_lower => form
                .plus(factor.checked_div(own)?.checked_neg()?, fact)
                .filter(|_| factor % own == 0),
            _ => None,
        };
        let Interval { low, high } = self.interval(last);
        follows
            || facts.iter().rev().take(16).any(|fact| holds(by_fact(fact)))
            || holds(form.replaced(last, &if needs_lower { low } else { high }.into()))
    }
}
