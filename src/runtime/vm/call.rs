//! Handing registers to kernels.

use std::mem::take;

use super::{Ran, Run, Services, array};
use crate::diagnostic::Diagnostic;
use crate::ir::Op;
use crate::ir::rule::Resources;
use crate::kernels::{
    self, Array, Bits, ConvExtras, DType, Extras, Operand, Outcome, Packed, PreparedConv,
};
use crate::runtime::plan::{Argument, Call, Plan, Prepare, Prepared, Product, Register};

/// The content of a register for prepared weights.
#[derive(Default)]
pub(super) enum Weights {
    #[default]
    Unprepared,
    Own(Prepared),
    /// The plan keeps them, at this position.
    Kept(usize),
}

impl Weights {
    #[inline(always)]
    pub fn get<'s>(&'s self, plan: &'s Plan) -> Option<&'s Prepared> {
        match self {
            Self::Unprepared => None,
            Self::Own(prepared) => Some(prepared),
            Self::Kept(at) => plan.prepared[*at].prepared.get(),
        }
    }
}

impl<'a> Run<'_, 'a> {
    #[inline(never)]
    pub(super) fn call(&mut self, call: &Call, at: usize) -> Ran<()> {
        let plan = self.plan;
        let locate = |fault| plan.error(at, fault);
        if let (Op::Update { .. } | Op::Accumulate, Some(&Argument::Move(target))) =
            (&call.op, call.args.first())
        {
            self.unshare(target).map_err(locate)?;
        }
        let mut operands: Vec<Operand<'_, 'a>> = recycle(take(self.operands));
        operands.extend(call.args.iter().map(|argument| match *argument {
            Argument::Move(from) => Operand::Owned(take(&mut self.arrays[from as usize])),
            Argument::Scalar(from) => Operand::Scalar(self.scalars[from as usize]),
            Argument::Borrow(_) => Operand::Scalar(0),
        }));
        for (operand, argument) in operands.iter_mut().zip(&call.args) {
            if let Argument::Borrow(from) = *argument {
                *operand = Operand::Borrowed(array(plan, &self.arrays, from));
            }
        }

        let (outputs, services) = (&mut self.outputs, &mut *self.services);
        match &call.op {
            Op::Fused(group) => {
                outputs.resize_with(call.outs.len(), Array::default);
                group.kernel.run(&mut operands, outputs, &services.workers).map_err(
                    |(node, fault)| Box::new(plan.site(group.sites[node]).report(fault)),
                )?;
            }
            Op::Dynamic(operator) => {
                let located = |error: Box<Diagnostic>| match error.origin {
                    Some(_) => error,
                    None => Box::new(plan.site(plan.origins[at]).locate(*error)),
                };
                super::dynamic::run(self.dynamic, operator, &operands, services, outputs)
                    .map_err(located)?;
            }
            Op::Host(host) => host.run(&operands, outputs).map_err(locate)?,

            Op::Accumulate => outputs.push(accumulate(&mut operands, services).map_err(locate)?),
            op => {
                let resources =
                    Resources { workers: &services.workers, random: Some(&mut services.random) };
                outputs.push(op.eval(&mut operands, resources).map_err(locate)?);
            }
        }
        *self.operands = recycle(operands);

        for (output, &out) in self.outputs.iter_mut().zip(&call.outs) {
            match out {
                Register::Scalar(to) => {
                    self.scalars[to as usize] = output.first().map_err(locate)?
                }
                Register::Held(_, to) => std::mem::swap(&mut self.arrays[to as usize], output),
            }
        }
        self.outputs.clear();
        Ok(())
    }

    #[inline(never)]
    pub(super) fn product(&mut self, product: &Product) -> Outcome<()> {
        let (a, b, workers) =
            (self.array(product.a), self.array(product.b), &self.services.workers);
        let (bias, addend) =
            (product.bias.map(|at| self.array(at)), product.addend.map(|at| self.array(at)));
        let prepared = product.prepared.and_then(|at| self.weights[at as usize].get(self.plan));
        let relu = product.relu;
        self.arrays[product.to as usize] = if let Op::Conv { window, groups } = &product.op {
            assert!(product.scale.is_none(), "a convolution has no scale");
            let prepared = if let Some(Prepared::Filters(filters)) = prepared {
                Some(&**filters)
            } else {
                None
            };
            kernels::conv(
                a,
                b,
                window,
                *groups,
                ConvExtras { prepared, bias, addend, relu },
                workers,
            )?
        } else {
            assert!(bias.is_none() || addend.is_none(), "a matrix product has one addend");
            let packed =
                if let Some(Prepared::Matrix(packed)) = prepared { Some(packed) } else { None };
            let scale = product.scale.map(|scale| number(self.plan.dtype(scale), self.read(scale)));
            kernels::matmul(a, b, Extras { packed, scale, addend: addend.or(bias), relu }, workers)?
        };
        Ok(())
    }

    /// Never fails, since the product may never run. If it does, it reports what is wrong.
    #[inline(never)]
    pub(super) fn prepare(&mut self, prepare: &Prepare) {
        let (weights, workers) = (self.array(prepare.weights), &self.services.workers);
        let rows = prepare.rows.map_or(1, |rows| self.int(rows).max(0) as usize);
        if prepare.op == Op::MatMul && !Packed::pays(rows, weights) {
            return;
        }
        let make = || match &prepare.op {
            Op::Conv { window, groups } => PreparedConv::new(weights, window, *groups, workers)
                .map(|filters| Prepared::Filters(filters.into())),
            _ => Packed::new(weights, workers).map(Prepared::Matrix),
        };
        self.weights[prepare.to as usize] = match prepare.kept {
            None => make().map_or(Weights::Unprepared, Weights::Own),
            Some(at) => {
                let kept = &self.plan.prepared[at].prepared;
                if kept.get().is_none()
                    && let Ok(prepared) = make()
                {
                    kept.get_or_init(|| prepared);
                }
                Weights::Kept(at)
            }
        };
    }
}

/// Empties a vector, and keeps its memory for items that differ only in lifetime.
#[inline(always)]
fn recycle<T, U>(mut items: Vec<T>) -> Vec<U> {
    items.clear();
    items.into_iter().map(|_| unreachable!()).collect()
}

fn number(dtype: DType, bits: Bits) -> f64 {
    f64::from_bits(kernels::scalar::cast(dtype, DType::Float64)(bits))
}

fn accumulate<'a>(operands: &mut [Operand<'_, 'a>], services: &Services) -> Outcome<Array<'a>> {
    let [c, a, b, Operand::Scalar(scale)] = operands else { unreachable!("a scale is one float") };
    let mut c = c.take();
    let scale = number(c.dtype(), *scale);
    kernels::matmul_into(&mut c, a.array(), b.array(), scale, &services.workers)?;
    Ok(c)
}
