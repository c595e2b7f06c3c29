//! A mask that selects, computes and stores back or sums is a `select` over the whole tensor.

use rustc_hash::FxHashMap;

use super::softmax;
use crate::ir::{Builder, Built, Instr, Op, Rewrite, Subscript, Substitution, Value};
use crate::kernels::{BinaryOp, DType, ReduceOp};

/// Also spells softmax out. What is then no longer needed is left for the removal of dead code.
#[derive(Default)]
pub(super) struct Masks {
    substitution: Substitution,
    /// By a vector of selected elements, the mask and a whole tensor from which it selects them.
    selections: FxHashMap<Value, (Value, Value)>,
}

impl Rewrite for Masks {
    fn substitution(&mut self) -> &mut Substitution {
        &mut self.substitution
    }

    fn instr(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        let result = match &instr.op {
            &Op::Softmax { log } => Some(softmax::spelled_out(b, args[0], log)?),
            Op::Size(1) if let Some(mask) = nonzero_of(b, args[0]) => {
                let ones = b.cast(mask, DType::Int64)?;
                Some(sum(b, ones)?)
            }
            Op::Index(items) if let Some(mask) = mask_of(b, args[0], items, &args[1..]) => {
                Some(self.select(b, instr, args, (mask, args[0]))?)
            }
            Op::Update { items, add }
                if let Some(mask) = mask_of(b, args[0], items, &args[2..])
                    && let Some(mut new) = self.whole(b, args[1], mask) =>
            {
                if *add {
                    let op = if b.dtype(new) == DType::Bool { BinaryOp::Or } else { BinaryOp::Add };
                    new = b.binary(op, args[0], new)?;
                }
                Some(b.select(mask, new, args[0])?)
            }
            Op::Reduce { op: ReduceOp::Sum, axes: 1, keep: false }
                if let Some(&(mask, whole)) = self.selections.get(&args[0]) =>
            {
                let zero = b.number(b.dtype(whole), 0.0);
                let terms = b.select(mask, whole, zero)?;
                Some(sum(b, terms)?)
            }
            op if op.is_elementwise() => self.elementwise(b, instr, args)?,
            _ => None,
        };
        result.map_or_else(|| self.copy(b, instr, args), |result| Ok(vec![result]))
    }
}

impl Masks {
    /// The instruction as it is, which is now known not to fail.
    fn select(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        args: &[Value],
        from: (Value, Value),
    ) -> Built<Value> {
        let selected = b.re_emit(&Instr { can_fail: false, ..instr.clone() }, args)?[0];
        self.selections.insert(selected, from);
        Ok(selected)
    }

    /// What stands for `value` where the mask holds.
    fn whole(&self, b: &Builder, value: Value, mask: Value) -> Option<Value> {
        let selected = self.selections.get(&value).filter(|it| it.0 == mask && b.is_visible(it.1));
        selected.map(|it| it.1).or((b.rank(value) == 0).then_some(value))
    }

    fn elementwise(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        args: &[Value],
    ) -> Built<Option<Value>> {
        // An element that is not selected must not be what fails.
        let may_fail = matches!(instr.op, Op::Binary(op) if op.can_fault_on_integers())
            && b.dtype(args[0]).is_int()
            && b.known_int(args[1]).is_none_or(|n| n <= 0);
        let Some(&(mask, _)) =
            args.iter().find_map(|arg| self.selections.get(arg)).filter(|_| !may_fail)
        else {
            return Ok(None);
        };
        let Some(wholes) =
            args.iter().map(|&arg| self.whole(b, arg, mask)).collect::<Option<Vec<_>>>()
        else {
            return Ok(None);
        };
        let whole = b.emit(instr.op.clone(), &wholes)?;
        self.select(b, instr, args, (mask, whole)).map(Some)
    }
}

fn sum(b: &mut Builder, x: Value) -> Built<Value> {
    b.reduce(ReduceOp::Sum, x, ((1u64 << b.rank(x)) - 1) as u32, false)
}

fn nonzero_of(b: &Builder, positions: Value) -> Option<Value> {
    b.expr(positions).filter(|expr| expr.op == Op::NonZero).map(|expr| expr.args[0])
}

/// The mask, if a subscript is one that has the shape of `x`.
fn mask_of(b: &Builder, x: Value, items: &[Subscript<()>], operands: &[Value]) -> Option<Value> {
    let row = |(axis, &operand): (usize, &Value)| {
        let row = b.expr(operand).filter(
            |row| matches!(&row.op, Op::Index(items) if items[..] == [Subscript::At(())]),
        )?;
        nonzero_of(b, row.args[0]).filter(|_| b.known_int(row.args[1]) == Some(axis as i64))
    };
    let mut masks = operands.iter().enumerate().map(row);
    let mask = masks.next().flatten().filter(|&mask| masks.all(|other| other == Some(mask)))?;
    let is_alike =
        b.rank(mask) == b.rank(x) && b.dims(mask).iter().zip(b.dims(x)).all(|(a, b)| a.is_same(b));
    (is_alike && items.len() == b.rank(x) && items.iter().all(Subscript::is_take)).then_some(mask)
}
