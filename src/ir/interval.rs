//! The least and the greatest value that an integer can have, whatever the inputs are.

use super::{Builder, Built, Constant, Dim, ListOp, Op, Value};

use crate::kernels::{BinaryOp, DType, UnaryOp};
use crate::tensor::elements;

/// How many instructions back a bound is looked for.
const MAX_STEPS: usize = 5;
/// No tensor or list has more elements.
const SIZES: Interval = Interval { low: 0, high: 1 << 40 };
/// No run lives to make more trips: at one in a nanosecond, these take nine years.
const TRIPS: Interval = Interval { low: 0, high: 1 << 58 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    pub low: i128,
    pub high: i128,
}

/// What an int64 stands for, if it may hold only the low bits of that.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Unwrapped {
    Literal(i128),
    Result(BinaryOp, Value, Value),
}

impl Interval {
    pub const NATURAL: Self = Self { low: 0, high: i64::MAX as i128 };

    /// All of an integer dtype, or of bool.
    pub fn of(dtype: DType) -> Self {
        let [low, high] = dtype.limits();
        Self { low, high }
    }

    /// From `-bound` to `bound`.
    pub const fn around_zero(bound: i128) -> Self {
        Self { low: -bound, high: bound }
    }

    fn spanning(points: impl IntoIterator<Item = i128>) -> Self {
        let each = points.into_iter().map(|n| Self { low: n, high: n });
        each.reduce(Self::union).unwrap_or(Self::around_zero(0))
    }

    fn union(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// The results of `op`, if nothing wraps around.
    fn apply(self, op: BinaryOp, other: Self) -> Option<Self> {
        use BinaryOp::*;
        let corners = |at: fn(i128, i128) -> Option<i128>| {
            let each = [self.low, self.high].map(|x| [other.low, other.high].map(|y| at(x, y)));
            each.into_iter().flatten().collect::<Option<Vec<_>>>().map(Self::spanning)
        };
        let magnitude = self.high.max(-self.low);
        match op {
            Add => corners(i128::checked_add),
            Sub => corners(i128::checked_sub),
            Mul => corners(i128::checked_mul),
            Max => corners(|x, y| Some(x.max(y))),
            Min => corners(|x, y| Some(x.min(y))),
            FloorDiv if other.low > 0 => corners(|x, y| Some(x.div_euclid(y))),
            FloorDiv if other.high < -1 => Some(Self::around_zero(magnitude / 2 + 1)),
            FloorDiv => Some(Self::around_zero(magnitude)),
            Mod if other.low >= 0 => Some(Self { low: 0, high: other.high }),
            Shl if other.is_within(Self { low: 0, high: 63 }) => corners(|x, y| Some(x << y)),
            Shr if other.low >= 0 => corners(|x, y| Some(x >> y.min(63))),
            And => [self, other]
                .into_iter()
                .filter(|it| it.low >= 0)
                .map(|it| it.high)
                .min()
                .map(|high| Self { low: 0, high }),
            Or | Xor if self.low >= 0 && other.low >= 0 => Some(Self {
                low: 0,
                high: (self.high.max(other.high) as u128 + 1).next_power_of_two() as i128 - 1,
            }),
            Pow if magnitude <= 1 => Some(Self::around_zero(1)),
            Pow => {
                let most = magnitude.checked_pow(other.high.max(0).try_into().ok()?)?;
                Some(Self { low: if self.low < 0 { -most } else { 0 }, high: most })
            }
            _ => None,
        }
    }
}

impl Builder {
    /// Where the elements of a bool or integer tensor lie.
    pub fn interval(&self, value: Value) -> Interval {
        self.interval_within(value, MAX_STEPS)
    }

    fn interval_within(&self, value: Value, steps: usize) -> Interval {
        let dtype = self.dtype(value);
        let whole = Interval::of(dtype);
        match self.constant(value) {
            _ if dtype.is_complex() => whole,
            Some(Constant::Single(bits)) => Interval::spanning([dtype.integer(*bits)]),
            Some(Constant::Array(array)) => {
                Interval::spanning(elements(array).map(|bits| dtype.integer(bits)))
            }
            None if let Some(&most) = self.most_trips.get(&value) => {
                Interval { low: 0, high: most.clamp(0, TRIPS.high) }
            }
            None if self.is_count(value) && self.dim_of(value) == Dim::of(value, true) => {
                if self.depends_on_sizes_alone(value) { SIZES } else { TRIPS }
            }
            None => self
                .computed_interval(value, steps)
                .filter(|it| it.is_within(whole))
                .unwrap_or(whole),
        }
    }

    fn computed_interval(&self, value: Value, steps: usize) -> Option<Interval> {
        let (expr, steps) = (self.expr(value)?, steps.checked_sub(1)?);
        let operand = |at: usize| self.interval_within(expr.args[at], steps);
        let negated = |x: Interval| Interval { low: -x.high, high: -x.low };
        match expr.op {
            Op::Cast(_) if !self.dtype(expr.args[0]).is_float() => Some(operand(0)),
            Op::Broadcast | Op::Reshape | Op::Transpose(_) => Some(operand(0)),
            Op::Identity => Some(self.interval_within(expr.args[0], steps + 1)),
            Op::Select => Some(operand(1).union(operand(2))),
            Op::Unary(UnaryOp::Neg) => Some(negated(operand(0))),
            Op::Unary(UnaryOp::Abs) => {
                Some(operand(0)).map(|x| Interval { low: 0, ..x.union(negated(x)) })
            }
            Op::Binary(op) if !op.is_comparison() => operand(0).apply(op, operand(1)),
            Op::Iota => Some(Interval { low: 0, high: operand(0).high.clamp(1, SIZES.high) - 1 }),
            Op::ArgReduce { .. } | Op::List(ListOp::Len) => Some(SIZES),
            _ => None,
        }
    }

    /// Notes that `trip` counts the trips of a loop that makes `most` at most.
    pub fn limit_trips(&mut self, trip: Value, most: Value) {
        self.most_trips.insert(trip, self.interval(most).high - 1);
    }

    /// Whether the intervals prove that `x op y` is within int64.
    pub fn always_fits(&self, op: BinaryOp, x: Value, y: Value) -> bool {
        let results = self.interval(x).apply(op, self.interval(y));
        results.is_some_and(|results| results.is_within(Interval::of(DType::Int64)))
    }

    /// Whether `x op y` is within int64, from primitives that every back end has.
    pub fn fits(&mut self, op: BinaryOp, x: Value, y: Value) -> Built<Value> {
        use BinaryOp::*;
        let Interval { low, high } = Interval::of(DType::Int64);
        let known = |value| self.known_int(value).map(i128::from);
        // With one constant, the other operand has a range in which the result fits.
        let (other, bounds) = match (op, known(x), known(y)) {
            _ if self.always_fits(op, x, y) => (x, Some([low, high])),
            (Add, _, Some(n)) => (x, Some([low - n, high - n])),
            (Add, Some(n), _) => (y, Some([low - n, high - n])),
            (Sub, _, Some(n)) => (x, Some([low + n, high + n])),
            (Sub, Some(n), _) => (y, Some([n - low, n - high])),
            (Mul, _, Some(n)) => (x, Some([low / n, high / n])),
            (Mul, Some(n), _) => (y, Some([low / n, high / n])),
            _ => (x, None),
        };
        if let Some(bounds) = bounds {
            let (allowed, given) = (Interval::spanning(bounds), self.interval(other));
            let mut holds = self.bool(true);
            for (test, bound, is_needed) in [
                (Ge, allowed.low, given.low < allowed.low),
                (Le, allowed.high, given.high > allowed.high),
            ] {
                if is_needed {
                    let bound = self.int(bound as i64);
                    let side = self.binary(test, other, bound)?;
                    holds = self.binary(And, holds, side)?;
                }
            }
            return Ok(holds);
        }
        let result = self.binary(op, x, y)?;
        match op {
            // The sign of the result is one that these operands cannot give.
            Add | Sub => {
                let first = self.binary(Xor, x, result)?;
                let second = self.binary(Xor, y, if op == Add { result } else { x })?;
                let both = self.binary(And, first, second)?;
                self.with_number(Ge, both, 0)
            }
            Shl => self.binary(Shr, result, y).and_then(|back| self.binary(Eq, back, x)),
            // Wrapping moves a result by 2**64 at least, which floats cannot miss.
            _ => {
                let [x, y, result] = [x, y, result].map(|n| self.cast(n, DType::Float64));
                let nearly = self.binary(if op == FloorDiv { Div } else { op }, x?, y?)?;
                let error = self.binary(Sub, nearly, result?)?;
                let error = self.unary(UnaryOp::Abs, error)?;
                self.with_number(Lt, error, (1u64 << 62) as f64)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{TensorType, Type};
    use crate::kernels::BinaryOp::*;

    /// `fits` as constants fold it, and as it is for operands of which nothing is known.
    #[test]
    fn a_result_fits_if_it_is_the_true_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut number = || match random.u8(..3) {
            0 => random.i64(..) >> random.u32(..64),
            1 => (1i64 << random.u32(..64)).wrapping_add(random.i64(-1..=1)),
            _ => random.i64(-3..70),
        };
        for _ in 0..2000 {
            let (x, y) = (number(), number());
            let count = u32::try_from(y).ok();
            let cases = [
                (Add, Some(x.checked_add(y).is_some())),
                (Sub, Some(x.checked_sub(y).is_some())),
                (Mul, Some(x.checked_mul(y).is_some())),
                (FloorDiv, (y != 0).then(|| x.checked_div(y).is_some())),
                (Pow, count.map(|y| x.checked_pow(y).is_some())),
                (Shl, count.map(|y| x == 0 || (y < 64 && x << y >> y == x))),
            ];
            for (op, wanted) in cases.into_iter().filter_map(|(op, it)| Some((op, it?))) {
                for is_known in [[true, true], [true, false], [false, true], [false, false]] {
                    assert_eq!(
                        evaluate(op, [x, y], is_known),
                        wanted,
                        "{x} {op:?} {y}, {is_known:?}"
                    );
                }
            }
        }
    }

    fn evaluate(op: BinaryOp, numbers: [i64; 2], is_known: [bool; 2]) -> bool {
        use crate::ir::{Rewrite, Substitution};
        let mut b = Builder::default();
        let constants = numbers.map(|n| b.int(n));
        let inputs = [(); 2].map(|()| b.input(Type::Tensor(TensorType::scalar(DType::Int64))));
        let [x, y] = [0, 1].map(|at| if is_known[at] { constants[at] } else { inputs[at] });
        let (mut scope, fits) = b.scoped(|b| b.fits(op, x, y)).unwrap();
        (scope.block.params, scope.block.results) = (inputs.into(), vec![fits]);
        let folded = b.scoped(|b| Substitution::default().inline(b, &scope.block, &constants));
        b.known_int(folded.unwrap().1[0]).unwrap() == 1
    }
}
