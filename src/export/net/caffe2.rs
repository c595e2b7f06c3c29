//! The primitives that one of Caffe2's operators means exactly.

use super::Writer;
use crate::ir::listed_axes;
use crate::ir::rule::{Blob, NetWriter};
use crate::ir::{Dim, Instr, Op, Subscript};
use crate::kernels::{BinaryOp, DType, ReduceOp, UnaryOp};
use crate::net::proto::{Argument, DataType};

impl Writer<'_> {
    /// Gives the first output of the operator, or `None` if there is no such operator.
    pub(super) fn caffe2(&mut self, instr: &Instr) -> Option<Blob> {
        let (b, args, out) = (self.b, &instr.args[..], instr.outs[0]);
        // Arithmetic on sizes stays weak, and so symbolic.
        if instr.op.is_elementwise() && args.iter().all(|&arg| self.is_weak(arg)) {
            return None;
        }
        let int = |name, value: usize| Argument::int(name, value as i64);
        let has_one_shape =
            || !instr.can_fail && args.iter().all(|&arg| b.dims(arg) == b.dims(out));
        let (kind, inputs, arguments): (String, _, _) = match &instr.op {
            Op::Unary(op) => (unary(*op, b.dtype(out))?, args, Vec::new()),
            Op::Binary(op @ (BinaryOp::Max | BinaryOp::Min)) if has_one_shape() => {
                (format!("{op:?}"), args, Vec::new())
            }
            Op::Binary(op) => (binary(*op, b.dtype(out))?, args, Vec::new()),
            Op::Select if has_one_shape() => ("Where".into(), args, Vec::new()),
            Op::Cast(dtype) if dtype.is_core() => {
                ("Cast".into(), args, vec![int("to", DataType::of(*dtype) as usize)])
            }
            Op::Reshape => (
                "Reshape".into(),
                &args[..1],
                vec![Argument::ints("shape", self.new_shape(instr)?)],
            ),
            Op::Broadcast => {
                let shape = args[1..].iter().map(|&size| b.known_int(size)?.try_into().ok());
                let shape: Vec<_> = shape.collect::<Option<_>>().filter(|_| !instr.can_fail)?;
                let (kind, arguments) = self.constant_fill(args[0], &shape)?;
                (kind.into(), &args[..0], arguments)
            }
            Op::Transpose(order) => {
                ("Transpose".into(), args, vec![Argument::sizes("axes", order)])
            }
            Op::Index(items) if matches!(items[..], [Subscript::Take(())]) => {
                ("Gather".into(), args, Vec::new())
            }
            Op::Join { axis, stack } => {
                ("Concat".into(), args, vec![int("axis", *axis), int("add_axis", (*stack).into())])
            }
            Op::Reduce { op, axes: mask @ 1.., keep }
                if *op != ReduceOp::Prod && b.dtype(out) != DType::Bool =>
            {
                (
                    format!("Reduce{op:?}"),
                    args,
                    vec![
                        Argument::sizes("axes", &listed_axes(*mask)),
                        int("keepdims", (*keep).into()),
                    ],
                )
            }
            Op::ArgReduce { largest, axis, keep } => (
                if *largest { "ArgMax" } else { "ArgMin" }.into(),
                args,
                vec![int("axis", *axis), int("keepdims", (*keep).into())],
            ),
            Op::Softmax { log: false } => {
                ("Softmax".into(), args, vec![int("axis", b.rank(out) - 1)])
            }
            Op::MatMul if b.rank(out) == 2 => ("MatMul".into(), args, Vec::new()),
            Op::MatMul => ("BatchMatMul".into(), args, vec![Argument::flag("broadcast")]),
            _ => return None,
        };
        let count = *crate::ops::find(&kind)?.schema.outputs.start();
        let (inputs, outputs): (_, Vec<_>) =
            (self.tensors(inputs), (0..count).map(|_| self.fresh("")).collect());
        self.push(&kind, inputs, outputs.clone(), arguments);
        outputs.into_iter().next()
    }

    /// Here 0 keeps the old size of an axis, and -1 is what the other sizes leave.
    fn new_shape(&self, instr: &Instr) -> Option<Vec<i64>> {
        let (old, new) = (self.b.dims(instr.args[0]), self.b.dims(instr.outs[0]));
        let size = |(axis, dim): (usize, &Dim)| match dim.constant() {
            Some(size @ 1..) => size,
            _ if old.get(axis).is_some_and(|old| old.is_same(dim)) => 0,
            _ => -1,
        };
        let shape: Vec<_> = new.iter().enumerate().map(size).collect();
        // Nothing can be inferred beside a size that may be zero.
        let is_settled = !shape.contains(&-1)
            || (!instr.can_fail && shape.iter().filter(|&&size| size <= 0).count() == 1);
        is_settled.then_some(shape)
    }
}

fn unary(op: UnaryOp, dtype: DType) -> Option<String> {
    use UnaryOp::*;
    match op {
        Neg => Some("Negative".into()),
        Not if dtype == DType::Bool => Some("Not".into()),
        Abs | Relu | Sqrt | Rsqrt | Exp | Log | Sin | Cos | Tanh | Sigmoid | Floor | Ceil => {
            Some(format!("{op:?}"))
        }
        _ => None,
    }
}

fn binary(op: BinaryOp, dtype: DType) -> Option<String> {
    use BinaryOp::*;
    match op {
        And | Or | Xor if dtype != DType::Bool => Some(format!("Bitwise{op:?}")),
        Add | Sub | Mul | Div | Pow | And | Or | Xor => Some(format!("{op:?}")),
        _ => op.is_comparison().then(|| format!("{op:?}").to_uppercase()),
    }
}
