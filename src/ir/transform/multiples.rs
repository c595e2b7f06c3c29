//! Tangents that are multiples of an earlier one. A batch of directions shares their factors, so a
//! run of elementwise steps costs each direction one product.

use rustc_hash::FxHashMap;

use super::batch_plan::BatchPlan;
use crate::ir::{Builder, Built, Instr, Op, Value};
use crate::kernels::{BinaryOp, UnaryOp};

/// By old value, the old value that it is a multiple of, and the new factor.
#[derive(Default)]
pub(super) struct Multiples(FxHashMap<Value, (Value, Value)>);

impl Multiples {
    /// The result of `instr` as a multiple, if it is one. `args` are its new operands.
    pub fn note(
        &mut self,
        b: &mut Builder,
        plan: &BatchPlan,
        instr: &Instr,
        args: &[Value],
    ) -> Built<Option<(Value, Value)>> {
        use BinaryOp::{Add, Chain, Mul, Sub};
        let is_arithmetic = matches!(instr.op, Op::Unary(_) | Op::Binary(_)) && !instr.can_fail;
        if !is_arithmetic || !plan.has(instr.args[0]) || !b.dtype(args[0]).is_float() {
            return Ok(None);
        }
        let (one, last) = (b.number(b.dtype(args[0]), 1.0), args.len() - 1);
        let [(base, factor), other] = [0, last]
            .map(|at| self.0.get(&instr.args[at]).copied().unwrap_or((instr.args[at], one)));
        let is_finite = b.known_number(args[last]).is_some_and(f64::is_finite);
        let operands = match instr.op {
            Op::Unary(UnaryOp::Neg) => vec![factor],
            Op::Binary(Chain) if !plan.has(instr.args[1]) => vec![factor, args[1]],
            Op::Binary(Mul) if is_finite => vec![factor, args[1]],
            Op::Binary(Add | Sub) if other.0 == base => vec![factor, other.1],
            _ => return Ok(None),
        };
        let multiple = (base, b.trusting(|b| b.emit(instr.op.clone(), &operands))?);
        self.0.insert(instr.outs[0], multiple);
        Ok(Some(multiple))
    }
}
