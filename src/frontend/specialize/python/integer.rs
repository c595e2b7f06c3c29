//! Arithmetic on Python's own numbers, which is exact for integers and raises where NumPy's warns.
//!
//! An integer is an int64, or after a mask of 64 bits a uint64.

use super::memory::object::Object;
use super::{Flow, Machine, raise};
use crate::frontend::lower::def::exact_arithmetic;
use crate::ir::{Interval, Unwrapped, Value};
use crate::kernels::BinaryOp::{self, And, Eq, Ge, Gt, Lt, Ne, Or};
use crate::kernels::{DType, UnaryOp};
use crate::ops::value::{Num, Val};
use crate::ops::{long_literal, signed_if_read_whole};

impl Machine<'_> {
    /// The value of a constant bool or integer.
    pub(super) fn exact(&self, value: Value) -> Option<i128> {
        match (self.b.unwrapped.get(&value), self.b.dtype(value)) {
            (Some(&Unwrapped::Literal(exact)), _) => Some(exact),
            (_, dtype) => {
                self.b.bits(value).filter(|_| !dtype.is_inexact()).map(|bits| dtype.integer(bits))
            }
        }
    }

    fn exact_number(&mut self, exact: i128) -> Flow<Num> {
        Ok(Num::weak(match i64::try_from(exact) {
            Ok(small) => self.b.int(small),
            Err(_) => long_literal(&mut self.b, exact)?,
        }))
    }

    /// One of Python's integers as an int64. Past that, only its low bits may be used.
    pub(super) fn signed(&mut self, number: Num) -> Flow<Num> {
        if !number.is_weak() || self.b.dtype(number.value) != DType::UInt64 {
            return Ok(number);
        }
        let bits = self.b.cast(number.value, DType::Int64)?;
        Ok(Num::weak(signed_if_read_whole(&mut self.b, bits)?))
    }

    /// Python's `operator.index`, as an int64.
    pub(super) fn integer(&mut self, object: &Object) -> Flow<Value> {
        let object = self.known(object)?;
        let number = match &object {
            Object::Number(number) => self.signed(*number)?,
            Object::Mixed(mixed)
                if mixed.is_plain(&self.b)
                    && mixed.types.iter().all(|of| !of.dtype.is_inexact()) =>
            {
                mixed.value.into()
            }
            Object::Mixed(_) => {
                return self.exactly_known(&object).and_then(|it| self.integer(&it));
            }
            Object::Ref(array)
                if matches!(array.sort, super::memory::object::Sort::Array(_, 0)) =>
            {
                self.tensor(array)?.into()
            }
            _ => {
                let value = self.find_attribute(&object, "_int_")?;
                let Some(value) = value else {
                    return raise(
                        "TypeError",
                        format!("an integer is needed here, not {}", self.describe(&object)?),
                    );
                };
                return self.integer(&value);
            }
        };
        if self.b.dtype(number.value).is_inexact() {
            return raise(
                "TypeError",
                "an integer is needed here, not a float; `/` gives one, so use `//`, or `int(x)`",
            );
        }
        Ok(self.b.cast(number.value, DType::Int64)?)
    }

    pub(super) fn python_arithmetic(&mut self, name: &'static str, numbers: &[Num]) -> Flow<Num> {
        let mut numbers = numbers.to_vec();
        let are_bools = numbers.iter().all(|it| self.b.dtype(it.value) == DType::Bool);
        if !(are_bools && name.starts_with("bitwise")) {
            numbers
                .iter_mut()
                .try_for_each(|it| it.counted(&mut self.b).map(|counted| *it = counted))?;
        }
        let exact = Vec::from_iter(numbers.iter().map(|it| self.exact(it.value)));
        let folded = match (name, &exact[..]) {
            _ if are_bools => None,
            ("negative", [Some(x)]) => x.checked_neg(),
            (_, &[Some(x), Some(y)]) => exact_arithmetic(name, x, y),
            _ => None,
        };
        if let Some(folded) = folded {
            return self.exact_number(folded);
        }
        if let [x, y] = numbers[..] {
            self.check_operands(name, x, y)?;
            if let Some(result) = self.on_unsigned(name, [x, y])? {
                return Ok(result);
            }
        }
        let are_integers = numbers.iter().all(|it| self.b.dtype(it.value).is_int());
        let is_fraction =
            name == "power" && are_integers && !self.is_natural(numbers[1].value) && {
                let is_negative = self.b.with_number(Lt, numbers[1].value, 0)?;
                self.holds(is_negative)?
            };
        for number in &mut numbers {
            let is_unsigned = self.b.dtype(number.value) == DType::UInt64;
            *number = match is_fraction || is_unsigned && (!are_integers || name == "divide") {
                true => Num::weak(self.converted(*number, DType::Float64)?),
                false => self.signed(*number)?,
            };
        }
        let result =
            self.builtin(name, numbers.iter().copied().map(Val::from).collect(), &[])?.numbers()[0];
        if let ("power", [x, y], DType::Float64) = (name, &numbers[..], self.b.dtype(result.value))
        {
            self.check_power([x.value, y.value], result.value)?;
        }
        Ok(Num::weak(result.value))
    }

    fn is_natural(&self, value: Value) -> bool {
        self.b.interval(value).is_within(Interval::NATURAL)
    }

    fn check_operands(&mut self, name: &str, x: Num, y: Num) -> Flow<()> {
        let are_integers = [x, y].iter().all(|it| self.b.dtype(it.value).is_int());
        match name {
            _ if self.exact(y.value).is_some_and(|it| it > 0) => Ok(()),
            // The built-in has a check of its own, which nothing can catch.
            "floor_divide" | "mod"
                if are_integers
                    && self.b.constant(y.value).is_none()
                    && !self.catches("ZeroDivisionError")? =>
            {
                Ok(())
            }
            "divide" | "floor_divide" | "mod" => {
                let is_divisor = self.b.with_number(Ne, y.value, 0)?;
                self.require(is_divisor, "ZeroDivisionError", "division by zero")
            }
            "left_shift" | "right_shift" if are_integers && !self.is_natural(y.value) => {
                let is_count = self.b.with_number(Ge, y.value, 0)?;
                self.require(is_count, "ValueError", "negative shift count")
            }
            "power" if ![x, y].iter().any(|it| self.b.dtype(it.value).is_complex()) => {
                let (is_base, is_natural) =
                    (self.b.with_number(Ne, x.value, 0)?, self.b.with_number(Lt, y.value, 0)?);
                let is_natural = self.b.unary(UnaryOp::Not, is_natural)?;
                let holds = self.b.binary(Or, is_base, is_natural)?;
                self.require(holds, "ZeroDivisionError", "0 cannot be raised to a negative power")
            }
            _ => Ok(()),
        }
    }

    /// Python's power of floats is complex where NumPy's is NaN, and raises where that overflows.
    fn check_power(&mut self, [x, y]: [Value; 2], result: Value) -> Flow<()> {
        let known = self.b.known_number(y);
        if self.b.dtype(y).is_float() && known.is_none_or(|y| y.fract() != 0.0) {
            let (is_negative, whole) =
                (self.b.with_number(Lt, x, 0)?, self.b.unary(UnaryOp::Floor, y)?);
            let has_fraction = self.b.binary(Gt, y, whole)?;
            let is_complex = self.b.binary(And, is_negative, has_fraction)?;
            let is_real = self.b.unary(UnaryOp::Not, is_complex)?;
            self.b.check(
                is_real,
                "a fractional power of a negative number is complex; write `complex(x) ** y`",
                &[],
            )?;
        }
        if known.is_some_and(|y| (0.0..=1.0).contains(&y)) {
            return Ok(());
        }
        let mut holds = self.b.bool(false);
        for (value, op) in [(result, Ne), (x, Eq), (y, Eq)] {
            if self.b.dtype(value).is_float() {
                let size = self.b.unary(UnaryOp::Abs, value)?;
                let is_fine = self.b.with_number(op, size, f64::INFINITY)?;
                holds = self.b.binary(Or, holds, is_fine)?;
            }
        }
        self.require(holds, "OverflowError", "the power is too large for a float")
    }

    /// An operator whose result is found in uint64, as those of a hash or of a generator are.
    fn on_unsigned(&mut self, name: &'static str, pair: [Num; 2]) -> Flow<Option<Num>> {
        if pair.iter().any(|it| !self.b.dtype(it.value).is_int()) {
            return Ok(None);
        }
        let exact = pair.map(|it| self.exact(it.value));
        let is_wide = |at: usize| {
            self.b.dtype(pair[at].value) == DType::UInt64
                || exact[at].is_some_and(|it| (1 << 63..1 << 64).contains(&it))
        };
        let fits = [0, 1].map(|at| {
            is_wide(at)
                || exact[at].is_none_or(|it| it >> 63 == 0) && self.is_natural(pair[at].value)
        });
        let (has_wide, is_modulus) =
            (is_wide(0) || is_wide(1), name == "mod" && exact[1] == Some(1 << 64));
        let is_closed = match name {
            // With a small mask, the result is small too.
            "bitwise_and" => has_wide && [0, 1].iter().all(|&at| is_wide(at) || !fits[at]),
            "right_shift" => is_wide(0),
            "bitwise_or" | "bitwise_xor" | "less" | "less_equal" | "greater" | "greater_equal"
            | "equal" | "not_equal" => has_wide && fits == [true; 2],
            "floor_divide" | "mod" => {
                self.b.dtype(pair[0].value) == DType::UInt64 && (fits[1] || exact[1].is_none())
            }
            _ => false,
        };
        if !is_closed && !is_modulus {
            return Ok(None);
        }
        if matches!(name, "floor_divide" | "mod") && !fits[1] && !is_modulus {
            let is_natural = self.b.with_number(BinaryOp::Ge, pair[1].value, 0)?;
            self.b.check(
                is_natural,
                "an integer past 63 bits cannot be divided by a negative one",
                &[],
            )?;
        }
        let mut bits = Vec::new();
        for (number, exact) in pair.into_iter().zip(exact) {
            let value = exact.map_or(number.value, |exact| self.b.int(exact as i64));
            bits.push(Val::from(self.b.cast(value, DType::UInt64)?));
        }
        let value = if is_modulus {
            bits[0].values()[0]
        } else {
            self.builtin(name, bits, &[])?.values()[0]
        };
        Ok(Some(Num::weak(value)))
    }
}
