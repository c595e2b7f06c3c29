//! The loop that goes from step to step.

use super::{Ran, Run};
use crate::kernels::{Array, Bits, Element};
use crate::runtime::plan::{Quick, Scalar, Step};

impl Run<'_, '_> {
    /// Runs the plan, leaving to [`Run::step`] whatever is rare or goes wrong.
    pub(super) fn interpret(&mut self) -> Ran<()> {
        let (code, mut next) = (&self.plan.quick[..], 0);
        while let Some(quick) = code.get(next) {
            let at = next;
            next += 1;
            match *quick {
                Quick::Move([to, from]) => self.write(to, self.read(from)),
                Quick::Select([to, condition, a, b]) => {
                    self.write(to, self.read(if self.read(condition) != 0 { a } else { b }));
                }
                Quick::AddInt64(registers) => self.apply(registers, i64::wrapping_add),
                Quick::SubInt64(registers) => self.apply(registers, i64::wrapping_sub),
                Quick::MulInt64(registers) => self.apply(registers, i64::wrapping_mul),
                Quick::AddInt32(registers) => self.apply(registers, i32::wrapping_add),
                Quick::SubInt32(registers) => self.apply(registers, i32::wrapping_sub),
                Quick::MulInt32(registers) => self.apply(registers, i32::wrapping_mul),
                Quick::AddFloat32(registers) => self.apply(registers, |a: f32, b| a + b),
                Quick::SubFloat32(registers) => self.apply(registers, |a: f32, b| a - b),
                Quick::MulFloat32(registers) => self.apply(registers, |a: f32, b| a * b),
                Quick::AddFloat64(registers) => self.apply(registers, |a: f64, b| a + b),
                Quick::SubFloat64(registers) => self.apply(registers, |a: f64, b| a - b),
                Quick::MulFloat64(registers) => self.apply(registers, |a: f64, b| a * b),
                Quick::And(registers) => self.apply(registers, |a: i64, b| a & b),
                Quick::ShiftRight([to, a], count) => self.write(to, (self.int(a) >> count) as Bits),
                Quick::Compare(registers, mask) => drop(self.compare(registers, mask)),
                Quick::CompareAndBranch(registers, mask, otherwise) => {
                    next =
                        if self.compare(registers, mask) { next + 1 } else { otherwise as usize };
                }
                Quick::If(condition, otherwise) if self.read(condition) == 0 => {
                    next = otherwise as usize
                }
                Quick::If(..) => {}
                Quick::Jump(target) => next = target as usize,
                Quick::Repeat(number) => next = self.repeat(number)?,
                Quick::Check(condition) if self.read(condition) != 0 => {}
                Quick::GetVector(to, array, position)
                    if let Ok(bits) = self.array(array).get([self.int(position)].into_iter()) =>
                {
                    self.write(to, bits);
                }
                Quick::GetMatrix(to, array, [row, column])
                    if let Ok(bits) =
                        self.array(array).get([self.int(row), self.int(column)].into_iter()) =>
                {
                    self.write(to, bits);
                }
                Quick::Push(tape, from) => {
                    let bits = self.read(from);
                    self.tapes[tape as usize]
                        .push(bits)
                        .map_err(|fault| self.plan.error(at, fault))?;
                }
                Quick::Pop(to, tape) if let Some(bits) = self.tapes[tape as usize].last() => {
                    self.tapes[tape as usize].end -= 1;
                    self.write(to, bits);
                }
                Quick::ReleaseArray(array) => self.arrays[array as usize] = Array::default(),
                Quick::Routine if let Step::Routine(call) = &self.plan.steps[at] => {
                    self.routine(call, None)?;
                    self.heed_stop(at)?;
                }
                _ => next = self.step(at)?,
            }
        }
        Ok(())
    }

    /// Starts a loop, and gives the next step.
    pub(super) fn enter(&mut self, number: u32) -> Ran<usize> {
        let looped = &self.plan.loops[number as usize];
        self.write(looped.trip, 0);
        match self.read(looped.first) != 0 && self.int(looped.limit) > 0 {
            true => self.start_trip(number),
            false => Ok(looped.exit as usize),
        }
    }

    /// Ends a trip, and gives the next step.
    #[inline(always)]
    pub(super) fn repeat(&mut self, number: u32) -> Ran<usize> {
        let looped = &self.plan.loops[number as usize];
        let trip = self.int(looped.trip) + 1;
        self.write(looped.trip, trip as Bits);
        if self.read(looped.again) == 0 || trip >= self.int(looped.limit) {
            return Ok(looped.exit as usize);
        }
        self.heed_stop(looped.exit as usize - 1)?;
        self.start_trip(number)
    }

    #[inline(always)]
    fn start_trip(&mut self, number: u32) -> Ran<usize> {
        #[cfg(feature = "jit")]
        match &mut self.heat[number as usize].countdown {
            0 => return crate::runtime::jit::run_loop(self, number as usize),
            countdown => *countdown -= 1,
        }
        Ok(self.plan.loops[number as usize].head as usize)
    }

    #[inline(always)]
    pub(super) fn read(&self, scalar: Scalar) -> Bits {
        self.scalars[scalar as usize]
    }

    #[inline(always)]
    pub(super) fn int(&self, scalar: Scalar) -> i64 {
        self.read(scalar) as i64
    }

    #[inline(always)]
    pub(super) fn write(&mut self, scalar: Scalar, bits: Bits) {
        self.scalars[scalar as usize] = bits;
    }

    #[inline(always)]
    fn apply<T: Element>(&mut self, [to, a, b]: [Scalar; 3], op: impl Fn(T, T) -> T) {
        self.write(
            to,
            op(T::from_register(self.read(a)), T::from_register(self.read(b))).to_register(),
        );
    }

    #[inline(always)]
    fn compare(&mut self, [to, a, b]: [Scalar; 3], mask: u8) -> bool {
        let holds = mask >> (self.int(a).cmp(&self.int(b)) as i8 + 1) & 1;
        self.write(to, holds.into());
        holds != 0
    }
}
