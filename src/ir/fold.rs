//! Computing a primitive of constants when compiling, for as long as a budget lasts.
//!
//! What the budget cannot pay for, or the memory limit cannot hold, is left to the run.

use super::rule::{Cost, Resources};
use super::{Builder, Built, Op, TensorType, Value};
use crate::kernels::{Dims, Operand, scalar};

/// A folded tensor may have this many more elements than its operands.
const SLACK: usize = 4096;
/// The budget, in bytes that are made or in as much time.
pub(super) const BUDGET: usize = 128 << 20;
/// Each byte of a constant that the graph is given adds this much, so that weights can be prepared.
pub(super) const BUDGET_FOR_A_BYTE: usize = 4;
/// What costs no more is always folded, because axes and shapes must be.
const NEGLIGIBLE: usize = 256;

impl Builder {
    /// The constant that `op` on `args` is.
    pub(super) fn fold(
        &mut self,
        op: &Op,
        args: &[Value],
        result: &TensorType,
    ) -> Built<Option<Value>> {
        let sees_through = !op.is_elementwise() && !op.is_view();
        let known = |&arg: &Value| {
            self.constant(arg).is_some() || (sees_through && self.fill(arg).is_some())
        };
        // No kernel computes with complex numbers, or selects them.
        let computes = matches!(op, Op::Select | Op::Update { add: true, .. });
        if matches!(op, Op::Size(_))
            || computes && result.dtype.is_complex()
            || !args.iter().all(known)
        {
            return Ok(None);
        }
        let rank = result.dims.len();
        let bits = |at: usize| args.get(at).and_then(|&arg| self.bits(arg));
        let single = match (op, bits(0), bits(1)) {
            (Op::Unary(op), Some(x), _) => Some(scalar::unary(*op, result.dtype)(x)),
            (Op::Cast(to), Some(x), _) => Some(scalar::cast(self.dtype(args[0]), *to)(x)),
            (Op::Binary(op), Some(a), Some(b)) => {
                if self.dtype(args[0]).is_int() {
                    scalar::check_integer_operand(*op, b as i64)?;
                }
                Some(scalar::binary(*op, self.dtype(args[0]))(a, b))
            }
            (Op::Reshape | Op::Broadcast, Some(x), _) if result.is_single() => Some(x),
            // A broadcast stays an instruction, so that the rewrites below can see through it.
            (Op::Broadcast, ..) => return Ok(None),
            _ => None,
        };
        if let Some(bits) = single {
            return Ok(Some(self.single(result.dtype, bits, rank)));
        }

        let given: usize = args
            .iter()
            .filter_map(|&arg| self.constant(arg).and(self.tensor(arg).exact_len()))
            .fold(0, usize::saturating_add);
        let grows = result.exact_len().is_some_and(|count| count > given.saturating_add(SLACK));
        if grows && !op.is_view() {
            return Ok(None);
        }
        let Some(cost) = op.as_primitive(|it| it.cost(&Cost { b: self, args, result }) as usize)
        else {
            return Ok(None);
        };
        let made = cost.min(result.most_bytes() as usize);
        match self.folding_budget.checked_sub(cost) {
            Some(left) if self.budget.admits_constant(made) => self.folding_budget = left,
            _ if cost <= NEGLIGIBLE => {}
            _ => return Ok(None),
        }
        let operand = |&arg: &Value| {
            let (source, shape) =
                self.fill(arg).map_or((arg, None), |(source, shape)| (source, Some(shape)));
            let array = self.constant_array(source).expect("a constant")?;
            shape.map_or(Ok(array.clone()), |shape| array.broadcast(&shape)).map(Operand::Owned)
        };
        let mut operands = args.iter().map(operand).collect::<Result<Vec<_>, _>>()?;
        let array = op.eval(&mut operands, Resources::pure(&self.budget.workers()));
        // A kernel that was stopped has found no fault in the program.
        self.heed()?;
        Ok(Some(self.add_array(array?)))
    }

    /// The constant and the shape, if `value` is a small broadcast of a constant.
    fn fill(&self, value: Value) -> Option<(Value, Dims)> {
        let source = self.expr(value).filter(|expr| expr.op == Op::Broadcast)?.args[0];
        let small = self.tensor(value).exact_len()? <= SLACK;
        self.constant(source)
            .filter(|_| small)
            .and(Some((source, self.tensor(value).exact_shape()?)))
    }
}
