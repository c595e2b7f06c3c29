//! Operators whose operands' types are known only as they run.

use super::{Frame, Ran, Services};
use crate::diagnostic::Diagnostic;
use crate::ir::Shared;
use crate::kernels::{Array, DType, Dims, Operand};
use crate::net::proto::OperatorDef;
use crate::runtime::{Output, Plan};

/// The most specialisations that one plan keeps.
const MOST_KEPT: usize = 64;

/// The plan of one operator for operands of some types.
pub(super) struct Specialized {
    operator: Shared<OperatorDef>,
    types: Vec<(DType, Dims)>,
    /// It suits only the values for which it was made.
    by_value: bool,
    plan: Plan,
    frame: Frame,
    registers: Vec<Array<'static>>,
    results: Vec<Output>,
}

pub(super) fn run<'a>(
    kept: &mut Vec<Specialized>,
    operator: &Shared<OperatorDef>,
    operands: &[Operand<'_, 'a>],
    services: &mut Services,
    outputs: &mut Vec<Array<'a>>,
) -> Ran<()> {
    let arrays = || operands.iter().map(Operand::array);
    let suits = |known: &Specialized| {
        let types = known.types.iter().map(|(dtype, shape)| (*dtype, &shape[..]));
        known.operator == *operator
            && types.eq(arrays().map(|array| (array.dtype(), array.shape())))
    };
    if !kept.iter().any(suits) {
        kept.truncate(MOST_KEPT - 1);
        kept.push(specialize(operator, &arrays().cloned().collect::<Vec<_>>())?);
    }
    let known = kept.iter_mut().find(|known| suits(known)).expect("it has just been made");
    let mut inputs: Vec<Array> = std::mem::take(&mut known.registers);
    inputs.extend(arrays().cloned());
    known.registers = known.frame.run(&known.plan, services, inputs, &[], &mut known.results)?;
    outputs.extend(known.results.drain(..).map(|result| match result {
        Output::Tensor(array) => array,
        Output::List(_) => unreachable!("a boxed value is a tensor"),
    }));
    if known.by_value {
        kept.pop();
    }
    Ok(())
}

fn specialize(
    operator: &Shared<OperatorDef>,
    operands: &[Array],
) -> Result<Specialized, Diagnostic> {
    let (mut b, body, by_value) =
        crate::frontend::specialize::specialize_dynamic(operator, operands)?;
    let body = crate::ir::optimize::plain(&mut b, &body, &[])
        .map_err(|problem| Diagnostic::error(&problem.message))?;
    let plan =
        Plan::new(&b, &body.into(), false).map_err(|fault| Diagnostic::error(fault.to_string()))?;
    let types =
        operands.iter().map(|array| (array.dtype(), Dims::from_slice(array.shape()))).collect();
    let (operator, frame) = (operator.clone(), Frame::new(&plan));
    Ok(Specialized {
        operator,
        types,
        by_value,
        plan,
        frame,
        registers: Vec::new(),
        results: Vec::new(),
    })
}
