//! The operations on lists, as built-ins and generic operators.

use super::Writer;
use crate::ir::rule::{Blob, NetWriter};
use crate::ir::{Dim, ListOp, Value};

impl Writer<'_> {
    pub(super) fn list(&mut self, op: &ListOp, args: &[Value], out: Value) -> Blob {
        let (name, inputs) = match op {
            ListOp::New { dtype, known } => {
                let mut sizes = args.iter();
                let size = |&known: &bool| match known.then(|| sizes.next()).flatten() {
                    Some(&size) => self.number(size),
                    None => self.none(),
                };
                let shape = known.iter().map(size).collect();
                let (shape, dtype) = (self.call("List", shape), self.dtype_unless_default(*dtype));
                return self.call_with("empty_list", vec![shape], &[("dtype", dtype)]);
            }
            ListOp::Push => ("Append", self.tensors(args)),
            ListOp::Get => ("Index", self.numbers(args)),
            ListOp::Set => {
                ("SetIndex", vec![self.tensor(args[0]), self.tensor(args[2]), self.number(args[1])])
            }
            ListOp::Len => {
                self.weak.insert(out);
                ("len", self.tensors(args))
            }
            ListOp::Join { axis, stack } => {
                // These sizes are sure to be inferred again, so an empty list gives the same.
                let is_plain = |dim: &Dim| dim.all_values(&|size| self.symbols.contains(&size));
                if self.b.dims(args[0]).iter().all(is_plain) {
                    let list = self.tensor(args[0]);
                    return self.join(list, *axis, *stack);
                }
                (
                    "join_list",
                    [self.tensors(args), vec![self.int(*axis), self.bool(*stack)]].concat(),
                )
            }
            ListOp::Sizes(axis) => ("item_sizes", vec![self.tensor(args[0]), self.int(*axis)]),
            ListOp::Insert | ListOp::Peek | ListOp::AddAt => {
                let name = match op {
                    ListOp::Insert => "insert_item",
                    ListOp::Peek => "sparse_item",
                    _ => "sparse_add_at",
                };
                (name, vec![self.tensor(args[0]), self.number(args[1]), self.tensor(args[2])])
            }
            ListOp::Remove => ("remove_item", self.numbers(args)),
            ListOp::Clear => ("sparse_clear", self.numbers(args)),
            ListOp::Add => ("sparse_add", self.tensors(args)),
            ListOp::Pop => unreachable!("it has two results"),
        };
        self.call(name, inputs)
    }
}
