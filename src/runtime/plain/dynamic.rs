//! Operators whose operands' types are known only as they run.

use super::Code;
use crate::diagnostic::Diagnostic;
use crate::ir::{Shared, Site};
use crate::kernels::{Array, DType, Dims, Operand};
use crate::net::proto::OperatorDef;
use crate::runtime::services::{Effects, Memo, Output, Ran, Services};
use crate::runtime::weights::Constants;

/// The most specialisations that one plan keeps.
const MOST_KEPT: usize = 64;

/// The code of one operator for operands of some types.
pub(in crate::runtime) struct Specialized {
    operator: Shared<OperatorDef>,
    types: Vec<(DType, Dims)>,
    /// It suits only the values for which it was made.
    by_value: bool,
    code: Code,
    constants: Vec<Array<'static>>,
    sites: Vec<Site>,
    memo: Memo,
}

pub(in crate::runtime) fn run<'a>(
    kept: &mut Vec<Specialized>,
    operator: &Shared<OperatorDef>,
    operands: &[Operand<'_, 'a>],
    (services, effects): (&Services, &mut Effects),
    outputs: &mut Vec<Array<'a>>,
) -> Ran<()> {
    let arrays = Vec::from_iter(operands.iter().map(|operand| operand.array().clone()));
    let suits = |known: &Specialized| {
        let types = known.types.iter().map(|(dtype, shape)| (*dtype, &shape[..]));
        known.operator == *operator
            && types.eq(arrays.iter().map(|array| (array.dtype(), array.shape())))
    };
    if !kept.iter().any(suits) {
        kept.truncate(MOST_KEPT - 1);
        kept.push(specialize(operator, &arrays)?);
    }
    let (known, mut results) =
        (kept.iter_mut().find(|known| suits(known)).expect("it has just been made"), Vec::new());
    known.code.run(
        (&known.constants, &known.sites),
        (services, effects, &mut known.memo),
        (&arrays, &[]),
        &mut results,
    )?;
    outputs.extend(results.into_iter().map(|result| match result {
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
    let body =
        crate::ir::optimize::plain(&mut b, &body, &[]).map_err(|problem| problem.diagnostic())?;
    let mut constants = Constants::default();
    let code = Code::new(&b, &body, &mut constants)
        .map_err(|fault| Diagnostic::caused(&fault.into_cause()))?;
    let types =
        operands.iter().map(|array| (array.dtype(), Dims::from_slice(array.shape()))).collect();
    let (operator, constants, sites) =
        (operator.clone(), constants.own.into_values().collect(), b.graph.sites);
    Ok(Specialized { operator, types, by_value, code, constants, sites, memo: Memo::default() })
}
