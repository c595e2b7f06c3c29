//! Reading an argument as what a rule needs: a tensor, a size, an axis, a dtype or a string.

use super::value::{Num, NumType, Val};
use crate::diagnostic::plural;
use crate::ir::{Builder, Built, Problem, ProblemKind, Value, check_rank};
use crate::kernels::DType;

/// An argument, with its parameter's name for messages.
#[derive(Clone)]
pub(crate) struct Arg {
    pub name: &'static str,
    pub val: Val,
}

impl Arg {
    pub fn is_none(&self) -> bool {
        matches!(self.val, Val::None)
    }

    /// Another value under the same name.
    pub fn with(&self, val: &Val) -> Self {
        Self { name: self.name, val: val.clone() }
    }

    pub fn expected(&self, b: &Builder, what: &str) -> Problem {
        let demand = format!("must be {what}, but is {}", self.val.describe(b));
        Problem::demand(ProblemKind::Type, self.name, demand)
    }

    pub fn number(&self, b: &mut Builder) -> Built<Num> {
        self.val.number(b)?.ok_or_else(|| self.expected(b, "a tensor or a number"))
    }

    pub fn tensor(&self, b: &mut Builder) -> Built<Value> {
        self.number(b)?.tensor(b)
    }

    /// A float tensor, which is weak for integers.
    pub fn real(&self, b: &mut Builder) -> Built<Num> {
        self.number(b)?.real(b)
    }

    /// A tensor of at least `least` axes.
    pub fn ranked(&self, b: &mut Builder, least: usize) -> Built<Num> {
        let tensor = self.number(b)?;
        if b.rank(tensor.value) < least {
            return Err(
                self.expected(b, &format!("a tensor of at least {}", plural(least, "axis")))
            );
        }
        Ok(tensor)
    }

    /// An integer tensor.
    pub fn indices(&self, b: &mut Builder) -> Built<Value> {
        match self.number(b)?.value {
            value if b.dtype(value).is_int() => b.position(value),
            // An empty list has no dtype of its own.
            value if self.val.items().is_some_and(<[_]>::is_empty) => b.cast(value, DType::Int64),
            _ => Err(self.expected(b, "an integer or a tensor of integers")),
        }
    }

    /// One integer, as an int64 of rank 0.
    pub fn count(&self, b: &mut Builder) -> Built<Value> {
        match self.val {
            Val::Num(Num { value, .. })
                if !b.dtype(value).is_inexact()
                    && b.dims(value).iter().all(|dim| dim.constant().is_none_or(|n| n == 1)) =>
            {
                let single = b.reshape(value, &[])?;
                let single = b.position(single)?;
                b.cast(single, DType::Int64)
            }
            Val::Num(Num { value, .. }) if b.rank(value) == 0 => Err(self
                .expected(b, "an integer")
                .help("`/` gives a float: use `//`, or convert with `int(x)`")),
            _ => Err(self.expected(b, "an integer")),
        }
    }

    /// An integer that is known when compiling.
    pub fn int(&self, b: &mut Builder) -> Built<i64> {
        let value = self.count(b)?;
        b.known_int(value).ok_or_else(|| {
            let kind = if b.depends_on_sizes_alone(value) {
                ProblemKind::NeedsSizes
            } else {
                ProblemKind::Type
            };
            Problem::demand(kind, self.name, "must be known when compiling".into())
                .help("use a constant; to get one from a loop, write `for i in unroll(n)`")
                .needing_constants()
        })
    }

    /// A constant from 0 to `i32::MAX`.
    pub fn natural(&self, b: &mut Builder) -> Built<usize> {
        match self.int(b)? {
            n @ 0..=0x7fff_ffff => Ok(n as usize),
            n => Err(Problem::demand(ProblemKind::Type, self.name, format!("cannot be {n}"))),
        }
    }

    pub fn flag(&self, b: &mut Builder) -> Built<bool> {
        Ok(self.int(b)? != 0)
    }

    /// A constant axis among `rank`; a negative one counts from the end.
    pub fn axis(&self, b: &mut Builder, rank: usize) -> Built<usize> {
        let axis = self.int(b)?;
        if !(-(rank as i64)..rank as i64).contains(&axis) {
            return Err(Problem::no_axis(format!(
                "axis {axis} is out of range for a tensor of {}",
                plural(rank, "axis")
            )));
        }
        Ok(axis.rem_euclid(rank as i64) as usize)
    }

    /// One or several axes, none of them twice, as a mask. `None` means all.
    pub fn axes(&self, b: &mut Builder, rank: usize) -> Built<u32> {
        if self.is_none() {
            return Ok(((1u64 << rank) - 1) as u32);
        }
        Ok(self.distinct_axes(b, rank)?.iter().fold(0, |mask, axis| mask | 1 << axis))
    }

    pub fn distinct_axes(&self, b: &mut Builder, rank: usize) -> Built<Vec<usize>> {
        check_rank(rank)?;
        let mut axes = Vec::new();
        for item in self.each(b)? {
            let axis = item.axis(b, rank)?;
            if axes.contains(&axis) {
                let demand = format!("names axis {axis} twice");
                return Err(Problem::demand(ProblemKind::Type, self.name, demand));
            }
            axes.push(axis);
        }
        Ok(axes)
    }

    /// The items of a sequence or a vector, or else the argument alone.
    pub fn each(&self, b: &mut Builder) -> Built<Vec<Self>> {
        let is_sequence = match &self.val {
            Val::Num(number) => b.rank(number.value) > 0,
            other => other.is_sequence(),
        };
        if !is_sequence {
            return Ok(vec![self.clone()]);
        }
        Ok(super::builtin::fixed_items(b, self)?.iter().map(|item| self.with(item)).collect())
    }

    /// One size or several.
    pub fn shape(&self, b: &mut Builder) -> Built<Vec<Value>> {
        let size = |b: &mut Builder, item: &Self| {
            item.count(b).map_err(|cause| {
                cause.help.iter().fold(item.expected(b, "made of integers"), Problem::help)
            })
        };
        self.each(b)?.iter().map(|item| size(b, item)).collect()
    }

    /// A dtype for what cannot be weak, where `int` and `float` have 32 bits.
    pub fn dtype(&self, b: &Builder) -> Built<Option<DType>> {
        Ok(self.num_type(b)?.map(NumType::settled))
    }

    pub fn num_type(&self, b: &Builder) -> Built<Option<NumType>> {
        match &self.val {
            Val::None => Ok(None),
            Val::DType(dtype) => Ok(Some(*dtype)),
            Val::Str(name) if let Some(named) = NumType::from_name(name) => Ok(Some(named)),
            _ => {
                Err(self.expected(b, "a dtype, such as bool, uint8, int64, float32 or complex128"))
            }
        }
    }

    pub fn text(&self, b: &Builder) -> Built<&str> {
        if let Val::Str(text) = &self.val { Ok(text) } else { Err(self.expected(b, "a string")) }
    }
}
