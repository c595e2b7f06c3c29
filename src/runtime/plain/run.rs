//! One run of the plain path.

use std::mem::take;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{Argument, Code, Single, Source, Step, Steps, Target, kind};
use crate::diagnostic::recurse;
use crate::ir::{ListOp, Op, Site, Subscript};
use crate::kernels::{Array, Bits, DType, Operand, Outcome, scalar};
use crate::runtime::list::List;
use crate::runtime::services::{Effects, Memo, Output, Ran, Services, Shown};

#[derive(Default)]
enum Held<'a> {
    #[default]
    Nothing,
    Bits(Bits),
    Array(Array<'a>),
    List(Box<List<'a>>),
}

struct Run<'r, 'a> {
    slots: Vec<Held<'a>>,
    constants: &'r [Array<'static>],
    sites: &'r [Site],
    services: &'r Services,
    effects: &'r mut Effects,
    memo: &'r mut Memo,
    /// Empty, and kept for its capacity.
    outputs: Vec<Array<'a>>,
    /// That of the current step.
    site: u32,
}

impl Code {
    /// The parameters are `inputs` and then `sizes`. Appends the results.
    pub fn run(
        &self,
        (constants, sites): (&[Array<'static>], &[Site]),
        (services, effects, memo): (&Services, &mut Effects, &mut Memo),
        (inputs, sizes): (&[Array], &[i64]),
        results: &mut Vec<Output>,
    ) -> Ran<()> {
        let slots = std::iter::repeat_with(Held::default).take(self.slots).collect();
        let mut run =
            Run { slots, constants, sites, services, effects, memo, outputs: Vec::new(), site: 0 };
        let given = inputs
            .iter()
            .map(|input| Held::Array(input.clone()))
            .chain(sizes.iter().map(|&size| Held::Bits(size as Bits)));
        let outcome =
            self.body.params.iter().zip(given).try_for_each(|(&param, held)| run.put(param, held));
        run.located(outcome)?;
        run.block(&self.body)?;
        for &result in &self.body.results {
            let output = run.held(result, false).and_then(|held| match held {
                Held::Array(array) => Output::detached(array).map(Output::Tensor),
                Held::List(list) => Output::of_list(&list).inspect(|_| run.memo.lists.give(*list)),
                _ => unreachable!("it has been boxed"),
            });
            results.push(run.located(output)?);
        }
        Ok(())
    }
}

impl<'a> Run<'_, 'a> {
    fn located<T>(&self, outcome: Outcome<T>) -> Ran<T> {
        outcome.map_err(|fault| Box::new(self.sites[self.site as usize].report(fault)))
    }

    fn put(&mut self, target: Target, held: Held<'a>) -> Outcome<()> {
        self.slots[target.slot as usize] = match held {
            Held::Array(array) if target.is_single => Held::Bits(array.first()?),
            held => held,
        };
        Ok(())
    }

    fn empty(&mut self, slots: &[u32]) {
        for &slot in slots {
            if let Held::List(list) = take(&mut self.slots[slot as usize]) {
                self.memo.lists.give(*list);
            }
        }
    }

    /// What an argument holds, for keeps. A single element stays as it is only with `may_be_bits`.
    fn held(
        &mut self,
        Argument { source, single }: Argument,
        may_be_bits: bool,
    ) -> Outcome<Held<'a>> {
        let held = match source {
            Source::Last(slot) => take(&mut self.slots[slot as usize]),
            Source::Bits(bits) => Held::Bits(bits),
            Source::Constant(number) => Held::Array(self.constants[number as usize].clone()),
            Source::Slot(slot) => match &self.slots[slot as usize] {
                Held::Nothing => unreachable!("a value is read after it has died"),
                &Held::Bits(bits) => Held::Bits(bits),
                Held::Array(array) => Held::Array(array.clone()),
                Held::List(list) => {
                    *self.memo.copies.entry(self.site).or_default() += u64::from(list.len() > 0);
                    Held::List(Box::new(self.memo.lists.copy(list)?))
                }
            },
        };
        match (held, single) {
            (Held::Bits(bits), Some(Single { dtype, rank })) if !may_be_bits => {
                Array::scalar(dtype, bits, rank.into()).map(Held::Array)
            }
            (held, _) => Ok(held),
        }
    }

    fn array(&mut self, argument: Argument) -> Outcome<Array<'a>> {
        let Held::Array(array) = self.held(argument, false)? else {
            unreachable!("it is a tensor")
        };
        Ok(array)
    }

    #[inline]
    fn bits(&mut self, argument: Argument) -> Outcome<Bits> {
        match argument.source {
            Source::Bits(bits) => Ok(bits),
            Source::Slot(slot) if let Held::Bits(bits) = self.slots[slot as usize] => Ok(bits),
            _ => self.array(argument)?.first(),
        }
    }

    fn list(slots: &'_ [Held<'a>], argument: Argument) -> Option<usize> {
        let (Source::Slot(slot) | Source::Last(slot)) = argument.source else { return None };
        matches!(slots[slot as usize], Held::List(_)).then_some(slot as usize)
    }

    /// Moves values to their targets, all at once.
    fn transfer(&mut self, targets: &[Target], sources: &[Argument], dead: &[u32]) -> Ran<()> {
        let held = targets
            .iter()
            .zip(sources)
            .map(|(target, &source)| self.held(source, target.is_single));
        let held: Outcome<SmallVec<[Held; 4]>> = held.collect();
        self.empty(dead);
        let outcome = held.and_then(|held| {
            targets.iter().zip(held).try_for_each(|(&target, held)| self.put(target, held))
        });
        self.located(outcome)
    }

    fn block(&mut self, block: &Steps) -> Ran<()> {
        self.empty(&block.unread);
        for step in &block.steps {
            self.site = step.site.0;
            if self.services.settings.profile {
                self.services.mark.store(self.site, Relaxed);
            }
            match step.op {
                Op::If => recurse(|| self.branch(step))?,
                Op::Loop => recurse(|| self.repeat(step))?,
                _ => self.step(step)?,
            }
            self.empty(&step.dead);
        }
        Ok(())
    }

    fn truth(&mut self, condition: Argument) -> Ran<bool> {
        let bits = self.bits(condition);
        self.located(bits).map(|bits| bits != 0)
    }

    fn branch(&mut self, step: &Step) -> Ran<()> {
        let arm = &step.blocks[usize::from(!self.truth(step.args[0])?)];
        self.block(arm)?;
        self.transfer(&step.outs, &arm.results, &arm.dead)
    }

    fn repeat(&mut self, step: &Step) -> Ran<()> {
        let (body, most) = (&step.blocks[0], self.bits(step.args[0]));
        let (most, mut goes_on, mut trips) =
            (self.located(most)? as i64, self.truth(step.args[1])?, 0);
        self.transfer(&body.params[1..], &step.args[2..], &[])?;
        while goes_on && trips < most {
            self.slots[body.params[0].slot as usize] = Held::Bits(trips as Bits);
            self.block(body)?;
            (self.site, trips) = (step.site.0, trips + 1);
            goes_on = self.truth(body.results[0])?;
            self.transfer(&body.params[1..], &body.results[1..], &body.dead)?;
            self.located(self.services.stop.heed())?;
        }
        self.slots[step.outs[0].slot as usize] = Held::Bits(trips as Bits);
        for (out, param) in step.outs.iter().zip(&body.params).skip(1) {
            self.slots.swap(out.slot as usize, param.slot as usize);
        }
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Ran<()> {
        match &step.op {
            Op::Check(_) if self.truth(step.args[0])? => Ok(()),
            Op::Print { .. } | Op::Check(_) | Op::Fail(_) => self.say(step),
            Op::List(op) => {
                let outcome =
                    self.change_or_read(op, step).and_then(|()| self.services.stop.heed());
                self.located(outcome)
            }
            _ => match self.on_scalars(step) {
                Ok(false) => self.call(step),
                outcome => self.located(outcome).map(drop),
            },
        }
    }

    fn say(&mut self, step: &Step) -> Ran<()> {
        let holes = &step.args[usize::from(matches!(step.op, Op::Check(_)))..];
        let (slots, constants) = (&self.slots, self.constants);
        let mut hole = |at: usize| {
            let single = |bits| {
                holes[at]
                    .single
                    .map(|it| Array::scalar(it.dtype, bits, it.rank.into()))
                    .expect("it is single")
            };
            Ok(match holes[at].source {
                Source::Bits(bits) => Shown::Array(single(bits)?),
                Source::Constant(number) => Shown::Array(constants[number as usize].clone()),
                Source::Slot(slot) | Source::Last(slot) => match &slots[slot as usize] {
                    Held::Nothing => unreachable!("a value is read after it has died"),
                    &Held::Bits(bits) => Shown::Array(single(bits)?),
                    Held::Array(array) => Shown::Array(array.clone()),
                    Held::List(list) => Shown::List(list),
                },
            })
        };
        let site = (self.site, &self.sites[self.site as usize]);
        self.services.say(&step.op, &mut hole, (Some(self.effects), self.memo), site)?;
        self.finish_reading(&step.args);
        self.located(self.services.stop.heed())
    }

    /// Empties the slots of last uses that have only been looked at.
    fn finish_reading(&mut self, args: &[Argument]) {
        for argument in args {
            if let Source::Last(slot) = argument.source {
                self.empty(&[slot]);
            }
        }
    }

    /// Does arithmetic and subscripts of single elements without making arrays, and tells whether it was such.
    fn on_scalars(&mut self, step: &Step) -> Outcome<bool> {
        let (args, out) = (&step.args[..], step.outs[0]);
        if args.iter().skip(1).any(|arg| arg.single.is_none()) {
            return Ok(false);
        }
        let dtype = args.first().and_then(|first| first.single).map(|single| single.dtype);
        let bits = match (&step.op, dtype) {
            (&Op::Unary(op), Some(dtype)) => scalar::unary(op, dtype)(self.bits(args[0])?),
            (&Op::Cast(to), Some(dtype)) => scalar::cast(dtype, to)(self.bits(args[0])?),
            (Op::Select, Some(_)) => self
                .bits(args[0])
                .and_then(|holds| self.bits(args[if holds != 0 { 1 } else { 2 }]))?,
            (&Op::Binary(op), Some(dtype)) => {
                let right = self.bits(args[1])?;
                if dtype.is_int() {
                    scalar::check_integer_operand(op, right as i64)?;
                }
                scalar::binary(op, dtype)(self.bits(args[0])?, right)
            }
            (Op::Index(items), None) if out.is_single && items.iter().all(Subscript::is_at) => {
                let x = self.array(args[0])?;
                let mut index = self.positions(&args[1..])?;
                index.resize(x.rank(), 0);
                x.get(index.into_iter())?
            }
            _ => return Ok(false),
        };
        self.slots[out.slot as usize] = Held::Bits(bits);
        Ok(true)
    }

    fn positions(&mut self, args: &[Argument]) -> Outcome<SmallVec<[i64; 4]>> {
        args.iter().map(|&arg| self.bits(arg).map(|bits| bits as i64)).collect()
    }

    fn call(&mut self, step: &Step) -> Ran<()> {
        let operand = |(at, &arg): (usize, &Argument)| match step.op.is_integer(at) {
            true => self.bits(arg).map(Operand::Scalar),
            false => self.array(arg).map(Operand::Owned),
        };
        let mut operands: Outcome<SmallVec<[Operand; 4]>> =
            step.args.iter().enumerate().map(operand).collect();
        if let (Op::Update { .. }, Ok([Operand::Owned(x), others @ ..])) =
            (&step.op, operands.as_deref_mut())
        {
            let outcome = self.unshare(x, others);
            self.located(outcome)?;
        }
        let (mut operands, mut outputs, site) =
            (self.located(operands)?, take(&mut self.outputs), &self.sites[self.site as usize]);
        self.services.apply(
            &step.op,
            &mut operands,
            (Some(self.effects), self.memo),
            site,
            &mut outputs,
        )?;
        let outcome = step
            .outs
            .iter()
            .zip(outputs.drain(..))
            .try_for_each(|(&out, array)| self.put(out, Held::Array(array)));
        self.outputs = outputs;
        self.located(outcome.and_then(|()| self.services.stop.heed()))
    }

    /// Copies the other views of an array that is to be written, if those are smaller than it is.
    fn unshare(&mut self, array: &Array, operands: &mut [Operand<'_, 'a>]) -> Outcome<()> {
        // Looking through very many slots would cost more than the copy.
        if array.is_writable() || array.is_broadcast() || self.slots.len() > array.len().max(256) {
            return Ok(());
        }
        let views = self
            .slots
            .iter_mut()
            .filter_map(|held| if let Held::Array(view) = held { Some(view) } else { None });
        let given = operands
            .iter_mut()
            .filter_map(|it| if let Operand::Owned(view) = it { Some(view) } else { None });
        let views: SmallVec<[_; 4]> =
            SmallVec::from_iter(views.chain(given).filter(|view| view.shares_buffer(array)));
        if views.iter().map(|view| view.len()).sum::<usize>() < array.len() {
            views.into_iter().try_for_each(|view| view.copied().map(|copy| *view = copy))?;
        }
        *self.memo.copies.entry(self.site).or_default() += u64::from(!array.is_writable());
        Ok(())
    }

    fn change_or_read(&mut self, op: &ListOp, step: &Step) -> Outcome<()> {
        if let ListOp::New { dtype, known } = op {
            let list = self.memo.lists.take(kind(*dtype, known.len()));
            return self.put(step.outs[0], Held::List(Box::new(list)));
        }
        let (args, mut outs) = (&step.args[..], step.outs.iter());
        let index = if op.has_position() { self.bits(args[1])? as i64 } else { 0 };
        let operand = if op.has_item() {
            self.array(args[args.len() - 1])?
        } else {
            Array::empty(DType::Bool, 1)
        };
        let result = if op.changes() {
            // A sum is formed in the list that dies, if only one does.
            let changed =
                usize::from(*op == ListOp::Add && matches!(args[0].source, Source::Slot(_)));
            let Held::List(mut list) = self.held(args[changed], false)? else {
                unreachable!("it is a list")
            };
            let result =
                match args.get(1 - changed).and_then(|&other| Self::list(&self.slots, other)) {
                    Some(other) if let Held::List(other) = &self.slots[other] => {
                        list.add(other).map(|()| None)
                    }
                    _ => list.change(op, index, operand),
                };
            self.finish_reading(args);
            self.put(*outs.next().expect("the list"), Held::List(list))?;
            result?
        } else {
            let Some(Held::List(list)) = Self::list(&self.slots, args[0]).map(|at| &self.slots[at])
            else {
                unreachable!("it is a list")
            };
            let result = list.read(op, index, operand)?;
            self.finish_reading(args);
            Some(result)
        };
        outs.zip(result).try_for_each(|(&out, array)| self.put(out, Held::Array(array)))
    }
}
