//! Computing a primitive of constants when compiling, for as long as a budget lasts.
//!
//! What the budget cannot pay for, or the memory limit cannot hold, is left to the run.

use super::{Builder, Built, Constant, Item, Op, TensorType, Value, eval};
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
        if matches!(op, Op::StopGradient | Op::Unbox | Op::Size(_)) || !args.iter().all(known) {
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
        let cost = self.cost(op, args, result);
        let made = cost.min(bytes(result) as usize);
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
        let array = eval(op, &mut operands, &self.budget.workers());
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

    /// Roughly the bytes that `op` makes, and as many as could be made in the time that it takes.
    fn cost(&self, op: &Op, args: &[Value], result: &TensorType) -> usize {
        let (x, made) = (self.tensor(args[0]), bytes(result));
        let read = || args.iter().map(|&arg| bytes(self.tensor(arg))).sum::<f64>();
        let last_size = || x.dims.last().and_then(|dim| dim.constant()).unwrap_or(1) as f64;
        let is_dense =
            || matches!(self.constant(args[0]), Some(Constant::Array(x)) if x.is_contiguous());
        let work = match op {
            Op::Reshape if !is_dense() => made,
            op if op.is_view() => return 0,
            Op::Index(_) | Op::Iota | Op::Join { .. } => made,
            op if op.is_elementwise() => made,
            Op::NonZero => 8.0 * read() * x.dims.len() as f64,
            Op::ArgSort | Op::TopK | Op::SearchSorted { .. } => 8.0 * read(),
            Op::MatMul if x.dtype.is_float() => made * (1.0 + last_size() / 256.0),
            Op::MatMul | Op::Solve | Op::Cholesky => made * (1.0 + last_size() / 16.0),
            // Index tensors that broadcast may name each element many times.
            Op::Update { items, .. } => {
                let selection = self.selection(args[0], &Item::unite(items, &args[2..]));
                made + selection.map_or(0.0, |dims| bytes(&TensorType { dtype: x.dtype, dims }))
            }
            Op::Conv { window, .. }
            | Op::ConvInputGradient { window, .. }
            | Op::ConvWeightGradient { window, .. }
            | Op::Pool { window, .. }
            | Op::PoolScatter { window, .. }
            | Op::PoolGather(window) => {
                // Windows are seldom on constants, so a loose bound will do.
                let spans = [&window.kernel, &window.dilations, &window.pads].into_iter().flatten();
                (read() + made) * made * spans.map(|&span| span.max(1) as f64).product::<f64>()
            }
            _ => made + read(),
        };
        work as usize
    }
}

/// An empty axis counts as one, since a kernel may still walk the others.
fn bytes(tensor: &TensorType) -> f64 {
    let sizes = tensor.dims.iter().map(|dim| dim.constant().unwrap_or(1).max(1) as f64);
    sizes.product::<f64>() * tensor.dtype.size() as f64
}
