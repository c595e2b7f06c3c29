//! The calls that are given tensors.

use smallvec::SmallVec;

use super::Host;
use super::object::{Content, Object};
use super::words::Words;
use crate::ir::{Epilogue, ListOp, Op};
use crate::kernels::{
    self, Array, ConvExtras, DType, Extras, Operand, Outcome, Packed, PreparedConv, Workers, scalar,
};
use crate::runtime::callee::{Action, Passed};
use crate::runtime::services::{Output, Ran, Shown};
use crate::runtime::weights::Prepared;

#[allow(
    unsafe_op_in_unsafe_fn,
    reason = "each function reads words that must be passed as it is told"
)]
impl Host<'_> {
    /// # Safety
    /// The words must be those of the action.
    #[inline(never)]
    pub(super) unsafe fn instruction(
        &mut self,
        site: u32,
        action: &Action,
        words: &mut [u64],
    ) -> Ran<()> {
        let (shared, mut given) = (self.shared, Words(words));
        let locate = |fault| Box::new(shared.sites[site as usize].report(fault));
        let (op, operands, results) = match action {
            Action::Instruction { op, operands, results } => (op, operands, &results[..]),
            Action::Misfit(op, operands) => (op, operands, &[][..]),
            Action::PrepareOnce(op, operands, layout) => {
                if layout.prepared.get().is_none() {
                    let prepared = prepare(op, operands, given, &shared.services.workers);
                    prepared.into_iter().for_each(|prepared| _ = layout.prepared.set(prepared));
                }
                words[0] = self.own.heap.add(Content::Shared(layout.clone()));
                return shared.services.stop.heed().map_err(locate);
            }
            _ => unreachable!("it is given no tensors"),
        };
        let mut outputs = std::mem::take(&mut self.own.outputs);
        match op {
            Op::Print { .. } | Op::Check(_) | Op::Fail(_) => self.say(site, op, operands, given)?,
            Op::List(op) => outputs.extend(self.list(op, operands, given).map_err(locate)?),
            Op::Box => outputs.push(given.kept(operands[0], shared.borrowed).map_err(locate)?),
            Op::Product(op, epilogue) => outputs.push(
                product(op, *epilogue, operands, given, &shared.services.workers)
                    .map_err(locate)?,
            ),
            Op::Accumulate => {
                outputs.push(accumulate(operands, given, &shared.services.workers).map_err(locate)?)
            }
            Op::Prepare(_) => {
                let prepared = prepare(op, operands, given, &shared.services.workers);
                words[0] = self.own.heap.add(prepared.map_or(Content::Nothing, Content::Prepared));
            }
            _ => {
                let operands = operands.iter().map(|&passed| given.operand(passed));
                let mut operands =
                    operands.collect::<Outcome<SmallVec<[_; 4]>>>().map_err(locate)?;
                let effects = self.whole.as_mut().map(|whole| &mut *whole.effects);
                shared.services.apply(
                    op,
                    &mut operands,
                    (effects, self.memo),
                    &shared.sites[site as usize],
                    &mut outputs,
                )?;
            }
        }
        assert!(!matches!(action, Action::Misfit(..)), "{op:?} takes sizes that its check refuses");
        let (is_lasting, mut words) = (matches!(op, Op::List(_) | Op::Box), words);
        let given = results
            .iter()
            .zip(outputs.drain(..))
            .try_for_each(|(&passed, array)| self.give(passed, array, is_lasting, &mut words));
        self.own.outputs = outputs;
        given.and_then(|()| shared.services.stop.heed()).map_err(locate)
    }

    /// # Safety
    /// The words must be passed as `results` say.
    #[inline]
    pub(super) unsafe fn output(&mut self, results: &[Passed], mut given: Words) -> Outcome<()> {
        let outputs = &mut *self.whole.as_mut().expect("the whole run has the results").results;
        for &passed in results {
            match passed {
                Passed::Single(dtype, rank) => {
                    outputs.push(Output::Tensor(Array::scalar(dtype, given.next(), rank)?))
                }
                Passed::Object
                    if let Some(Content::List(_)) =
                        Object::seen(given.0[0]).map(|it| &it.content) =>
                {
                    outputs.push(Object::at(given.next()).with_list(|list| Output::of_list(list))?);
                }
                _ => outputs.push(Output::Tensor(Output::detached(
                    given.kept(passed, self.shared.borrowed)?,
                )?)),
            }
        }
        Ok(())
    }

    unsafe fn say(&mut self, site: u32, op: &Op, operands: &[Passed], mut given: Words) -> Ran<()> {
        // Holes are filled in order.
        let mut hole = |at: usize| match operands[at] {
            Passed::Object
                if let Some(Content::List(_)) = Object::seen(given.0[0]).map(|it| &it.content) =>
            {
                let object = Object::at(given.next());
                object.with_list(|_| ());
                let Content::List(list) = &object.content else { unreachable!("it is a list") };
                Ok(Shown::List(list))
            }
            passed => Ok(Shown::Array(given.operand(passed)?.take())),
        };
        let effects = self.whole.as_mut().map(|whole| &mut *whole.effects);
        self.shared.services.say(
            op,
            &mut hole,
            (effects, self.memo),
            (site, &self.shared.sites[site as usize]),
        )
    }

    unsafe fn list(
        &mut self,
        op: &ListOp,
        operands: &[Passed],
        mut given: Words,
    ) -> Outcome<Option<Array<'static>>> {
        let handle = given.next();
        if *op == ListOp::Add {
            return Object::at(given.next())
                .with_list(|other| Object::at(handle).with_list(|list| list.add(other)))
                .map(|()| None);
        }
        let index = if op.has_position() { given.next() as i64 } else { 0 };
        let item = if op.has_item() {
            given.kept(operands[operands.len() - 1], [&[]; 2])?
        } else {
            Array::default()
        };
        Object::at(handle).with_list(|list| match op {
            _ if op.changes() => list.change(op, index, item),
            ListOp::Get => {
                list.straighten(index).and_then(|()| list.read(op, index, item)).map(Some)
            }
            _ => list.read(op, index, item).map(Some),
        })
    }
}

/// The next operand, which is one float.
///
/// # Safety
/// It must be passed so.
unsafe fn number(passed: Passed, given: &mut Words) -> f64 {
    let Passed::Single(dtype, _) = passed else { unreachable!("a scale is one float") };
    f64::from_bits(scalar::cast(dtype, DType::Float64)(given.next()))
}

/// # Safety
/// The words must be passed as `operands` say.
#[allow(unsafe_op_in_unsafe_fn, reason = "each operand is read so")]
unsafe fn product(
    op: &Op,
    epilogue: Epilogue,
    operands: &[Passed],
    mut given: Words,
    workers: &Workers,
) -> Outcome<Array<'static>> {
    let (a, b, mut rest) =
        (given.operand(operands[0])?, given.operand(operands[1])?, operands[2..].iter().copied());
    let mut next = |is_there: bool| is_there.then(|| rest.next().expect("an operand"));
    let prepared = match next(epilogue.prepared)
        .and_then(|_| Object::seen(given.next()))
        .map(|it| &it.content)
    {
        Some(Content::Prepared(prepared)) => Some(prepared),
        Some(Content::Shared(layout)) => layout.prepared.get(),
        _ => None,
    };
    let scale = next(epilogue.scale).map(|passed| number(passed, &mut given));
    let bias = next(epilogue.bias).map(|passed| given.operand(passed)).transpose()?;
    let addend = next(epilogue.addend).map(|passed| given.operand(passed)).transpose()?;
    let (bias, addend, relu) =
        (bias.as_ref().map(Operand::array), addend.as_ref().map(Operand::array), epilogue.relu);
    if let Op::Conv { window, groups } = op {
        let prepared =
            if let Some(Prepared::Filters(filters)) = prepared { Some(&**filters) } else { None };
        return kernels::conv(
            a.array(),
            b.array(),
            window,
            *groups,
            ConvExtras { prepared, bias, addend, relu },
            workers,
        );
    }
    let packed = if let Some(Prepared::Matrix(packed)) = prepared { Some(packed) } else { None };
    kernels::matmul(a.array(), b.array(), Extras { packed, scale, addend, relu }, workers)
}

/// # Safety
/// As for [`product`].
#[allow(unsafe_op_in_unsafe_fn, reason = "each operand is read so")]
unsafe fn accumulate(
    operands: &[Passed],
    mut given: Words,
    workers: &Workers,
) -> Outcome<Array<'static>> {
    let (mut c, a, b) = (
        given.operand(operands[0])?.take(),
        given.operand(operands[1])?,
        given.operand(operands[2])?,
    );
    kernels::matmul_into(&mut c, a.array(), b.array(), number(operands[3], &mut given), workers)?;
    Ok(c)
}

/// Never fails, since the product may never run. If it does, it reports what is wrong.
///
/// # Safety
/// As for [`product`].
unsafe fn prepare(
    op: &Op,
    operands: &[Passed],
    mut given: Words,
    workers: &Workers,
) -> Option<Prepared> {
    // SAFETY: the caller's promise.
    let (weights, rows) = (unsafe { given.operand(operands[0]) }.ok()?, given.next() as i64);
    match op {
        Op::Prepare(product) if let Op::Conv { window, groups } = &**product => {
            PreparedConv::new(weights.array(), window, *groups, workers)
                .ok()
                .map(|filters| Prepared::Filters(filters.into()))
        }
        _ if Packed::pays(rows.max(0) as usize, weights.array()) => {
            Packed::new(weights.array(), workers).ok().map(Prepared::Matrix)
        }
        _ => None,
    }
}
