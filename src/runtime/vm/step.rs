//! What each step does.

use std::mem::take;

use smallvec::SmallVec;

use super::{Ran, Run};
use crate::diagnostic::Diagnostic;
use crate::ir::Hole;
use crate::kernels::{self, Array, Bits, DType, Fault, Outcome, Pool, scalar};
use crate::kernels::{Cause, extents};
use crate::runtime::plan::{Bank, Message, Register, Scalar, Step, Tensor, Typed};

impl Run<'_, '_> {
    /// Does one step, and gives the next.
    pub fn step(&mut self, at: usize) -> Ran<usize> {
        let plan = self.plan;
        let locate = |fault: Fault| plan.error(at, fault);
        match plan.steps[at] {
            Step::Move { to, from } => self.write(to, self.read(from)),
            Step::Unary { run, to, a, .. } | Step::Cast { run, to, a } => {
                self.write(to, run(self.read(a)))
            }
            Step::Binary { op, run, checked, to, a, b } => {
                if checked {
                    scalar::check_integer_operand(op, self.int(b)).map_err(locate)?;
                }
                self.write(to, run(self.read(a), self.read(b)));
            }
            Step::Select { to, condition, a, b } => {
                self.write(to, self.read(if self.read(condition) != 0 { a } else { b }));
            }

            Step::If { condition, otherwise, .. } if self.read(condition) == 0 => {
                return Ok(otherwise as usize);
            }
            Step::If { .. } => {}
            Step::Jump(target) => return Ok(target as usize),
            Step::Enter(number) => return self.enter(number),
            Step::Repeat(number) => return self.repeat(number),

            Step::Size { to, array, axis } => {
                self.write(to, self.array(array).shape()[axis] as Bits)
            }
            Step::Get { to, array, ref index } => {
                let bits = self.array(array).get(index.iter().map(|&at| self.int(at)));
                self.write(to, bits.map_err(locate)?);
            }
            Step::Set { array, ref index, from, add } => {
                self.set(array, index, from, add).map_err(locate)?
            }
            Step::Pack { to, dtype, ref shape, ref elements } => {
                self.pack(to, dtype, shape, elements).map_err(locate)?
            }
            Step::Unpack { to, array, truth } => {
                self.write(to, unpack(self.array(array), truth).map_err(locate)?)
            }

            Step::Swap(bank, a, b) => match bank {
                Bank::Array => self.arrays.swap(a as usize, b as usize),
                Bank::Tape => self.tapes.swap(a as usize, b as usize),
                Bank::List => self.lists.swap(a as usize, b as usize),
                Bank::Prepared => self.weights.swap(a as usize, b as usize),
            },
            Step::Release(bank, number) => match bank {
                Bank::Array => drop(take(&mut self.arrays[number as usize])),
                Bank::Tape => self.tapes[number as usize].clear(),
                Bank::List => self.lists[number as usize].clear(),
                Bank::Prepared => drop(take(&mut self.weights[number as usize])),
            },

            // These may take long.
            Step::Put { array, ref index, from, add } => {
                self.put(array, index, from, add).map_err(locate)?;
                self.heed_stop(at)?;
            }
            Step::Copy { bank, to, from } => {
                self.copy(bank, to as usize, from).map_err(locate)?;
                self.heed_stop(at)?;
            }
            Step::Tape(ref step) => {
                self.tape(step).map_err(locate)?;
                self.heed_stop(at)?;
            }
            Step::List(ref step) => {
                self.list(step).map_err(locate)?;
                self.heed_stop(at)?;
            }
            Step::Call(ref call) => {
                self.call(call, at)?;
                self.heed_stop(at)?;
            }
            Step::Product(ref product) => {
                self.product(product).map_err(locate)?;
                self.heed_stop(at)?;
            }
            Step::Routine(ref call) => {
                self.routine(call, None)?;
                self.heed_stop(at)?;
            }
            Step::Prepare(ref prepare) => {
                self.prepare(prepare);
                self.heed_stop(at)?;
            }
            Step::Print { ref message, every, count } => {
                let skipped = self.read(count);
                self.write(count, (skipped + 1) % Bits::from(every.max(1)));
                if skipped == 0 {
                    let text = self.render(message).map_err(locate)?;
                    (self.services.printer)(&text);
                }
                self.heed_stop(at)?;
            }

            Step::Check { condition, .. } if self.read(condition) != 0 => {}
            Step::Check { ref message, .. } => {
                let error = Diagnostic::error(self.render(message).map_err(locate)?);
                return Err(Box::new(plan.site_of_step(at).locate(error)));
            }
            Step::Fail(ref diagnostic) => return Err(Box::new((**diagnostic).clone())),
        }
        Ok(at + 1)
    }

    #[inline]
    fn set(
        &mut self,
        array: Tensor,
        index: &[Scalar],
        from: Scalar,
        add: Option<fn(Bits, Bits) -> Bits>,
    ) -> Outcome<()> {
        self.unshare(array)?;
        let (array, mut bits) = (&mut self.arrays[array as usize], self.scalars[from as usize]);
        let index = index.iter().map(|&at| self.scalars[at as usize] as i64);
        if let Some(add) = add {
            bits = add(array.get(index.clone())?, bits);
        }
        array.set(index, bits)
    }

    #[inline(never)]
    fn put(&mut self, array: Tensor, index: &[Scalar], from: Tensor, add: bool) -> Outcome<()> {
        self.unshare(array)?;
        let index = index.iter().map(|&at| self.scalars[at as usize] as i64);
        match self.arrays.get_disjoint_mut([array as usize, from as usize]) {
            Ok([array, value]) => kernels::put(array, index, value, add),
            Err(_) => {
                kernels::put(&mut self.arrays[array as usize], index, self.plan.constant(from), add)
            }
        }
    }

    /// Makes the array in a register writable.
    #[inline(always)]
    pub fn unshare(&mut self, array: Tensor) -> Outcome<()> {
        if self.arrays[array as usize].is_writable() {
            Ok(())
        } else {
            self.copy_for_writing(array as usize)
        }
    }

    /// Copies the array, or else the other registers' views of it if those are smaller.
    #[inline(never)]
    fn copy_for_writing(&mut self, target: usize) -> Outcome<()> {
        let (before, [array, after @ ..]) = self.arrays.split_at_mut(target) else {
            unreachable!()
        };
        let views = before.iter().chain(&*after).filter(|view| view.shares_buffer(array));
        // Looking through very many registers would cost more than the copy.
        let is_worth_a_look =
            before.len() + after.len() < array.len().max(256) && !array.is_broadcast();
        if is_worth_a_look && views.map(Array::len).sum::<usize>() < array.len() {
            for view in before.iter_mut().chain(after).filter(|view| view.shares_buffer(array)) {
                *view = view.copied()?;
            }
        }
        // The first write to a filled array only gives it memory.
        self.copies += u64::from(!array.is_writable() && !array.is_broadcast());
        array.make_writable()?;
        self.services.stop.heed()
    }

    #[inline(never)]
    fn pack(
        &mut self,
        to: Tensor,
        dtype: DType,
        shape: &[usize],
        elements: &[Scalar],
    ) -> Outcome<()> {
        self.arrays[to as usize] = if let [element] = *elements {
            Array::scalar(dtype, self.read(element), shape.len())?
        } else if elements.len() <= 64 {
            let values: SmallVec<[Bits; 64]> =
                elements.iter().map(|&element| self.read(element)).collect();
            kernels::from_bits(dtype, shape, &values)?
        } else {
            let mut array = Array::zeros(dtype, &[elements.len()])?;
            for (at, &element) in elements.iter().enumerate() {
                array.set([at as i64].into_iter(), self.read(element))?;
            }
            array.reshaped(shape)?
        };
        Ok(())
    }

    #[inline(never)]
    fn copy(&mut self, bank: Bank, to: usize, from: u32) -> Outcome<()> {
        match bank {
            Bank::Array => self.arrays[to] = self.array(from).clone(),
            Bank::Tape => {
                let [to, from] =
                    self.tapes.get_disjoint_mut([to, from as usize]).expect("two registers");
                to.lengthen(from.len())?.copy_from_slice(from.items());
                self.copies += u64::from(from.len() > 0);
            }
            Bank::List => {
                let [to, from] =
                    self.lists.get_disjoint_mut([to, from as usize]).expect("two registers");
                super::list::make_room(
                    to,
                    from.len(),
                    Array::overhead(from.front().map_or(0, Array::rank)),
                )?;
                to.extend(from.iter().cloned());
                self.copies += u64::from(!from.is_empty());
            }
            // A product does without prepared weights.
            Bank::Prepared => {}
        }
        Ok(())
    }

    #[inline(never)]
    fn render(&self, message: &Message) -> Outcome<String> {
        message.text.render(|at, hole: &Hole| {
            let Typed { register, dtype, rank } = message.holes[at];
            let single = |&bits: &Bits| hole.fill(&Array::scalar(dtype, bits, rank)?);
            match register {
                Register::Scalar(scalar) => single(&self.read(scalar)),
                Register::Held(Bank::Tape, tape) => {
                    self.listing(&mut self.tapes[tape as usize].items().iter().map(single))
                }
                Register::Held(Bank::List, list) => {
                    self.listing(&mut self.lists[list as usize].iter().map(|item| hole.fill(item)))
                }
                Register::Held(_, array) => hole.fill(self.array(array)),
            }
        })
    }

    /// The text of a list can be far larger than the list, so the limits hold for it too.
    fn listing(&self, items: &mut dyn Iterator<Item = Outcome<String>>) -> Outcome<String> {
        let mut text = String::from("[");
        for (at, item) in items.enumerate() {
            let parts = [if at > 0 { ", " } else { "" }, &item?];
            let more = parts[0].len() + parts[1].len() + 1;
            self.services.stop.heed()?;
            Pool::check_room(text.len() + more)?;
            text.try_reserve(more).map_err(|_| Fault::out_of_memory(text.len() + more))?;
            text.extend(parts);
        }
        Ok(text + "]")
    }
}

fn unpack(array: &Array, truth: bool) -> Outcome<Bits> {
    if truth && (array.dtype() != DType::Bool || array.len() != 1) {
        return Err(Fault::new(Cause::Condition(array.dtype(), extents(array.shape()))));
    }
    array.first()
}
