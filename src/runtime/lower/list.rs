//! Lists. Generated code reads and writes the items of a flat one itself.

use super::Lowerer;
use super::view::{Sizes, View};
use crate::ir::{Instr, ListOp, Op, Value};
use crate::kernels::{BinaryOp, Cause, DType};
use crate::loops::{Effect, Value as Scalar};
use crate::runtime::callee::{Action, CAPACITY, LENGTH, Passed, START};
use crate::runtime::list::Kind;
use crate::runtime::reads::Place;

/// A flat list.
struct Row {
    handle: Scalar,
    dtype: DType,
    /// The positions within an item.
    positions: Vec<Sizes>,
    sizes: Sizes,
    /// Something around may change it.
    is_volatile: bool,
    /// Its slots, if a loop streams it.
    start: Option<Scalar>,
}

impl Lowerer<'_> {
    pub(super) fn list(&mut self, op: &ListOp, instr: &Instr) {
        let (mut args, outs) = (instr.args.clone(), &instr.outs[..]);
        if let ListOp::New { .. } = op {
            let handle = self.call(
                Action::NewList(self.lists[&outs[0]].clone()),
                Effect::Reads,
                0,
                &[],
                &[DType::Int64],
            )[0];
            let list = self.object(handle, true);
            return self.define(outs[0], list);
        }
        if *op == ListOp::Add && self.dying.get(&args[0]) != Some(&1) {
            args.swap(0, 1);
        }
        let list = if op.changes() { self.claim(args[0], &[]) } else { self.view(args[0]) };
        let (kind, rest) = (self.lists[&args[0]].clone(), &outs[usize::from(op.changes())..]);
        if !self.in_row(op, &kind, &list, &args, rest) {
            let (mut words, mut operands) = (vec![list.pointer], vec![Passed::Object]);
            for (at, &arg) in args.iter().enumerate().skip(1) {
                operands.push(match at == 1 && op.has_position() {
                    true => {
                        words.push(self.integer(arg));
                        Passed::Integer
                    }
                    false => self.operand(arg, true, &mut words),
                });
            }
            let effect =
                if op.changes() && kind.flat.is_some() { Effect::Writes } else { Effect::Reads };
            let action = |results| Action::Instruction {
                op: Op::List(op.clone()),
                operands: operands.into(),
                results,
            };
            self.call_for(rest, (effect, 1, false), &words, action);
        }
        if op.changes() {
            self.define(outs[0], list);
        } else if kind.flat.is_none() && self.replaced.contains(&outs[0]) {
            self.let_go(args[0], args[1]);
        }
    }

    /// Makes a list give up an item that is about to be replaced, which can then be updated in place.
    fn let_go(&mut self, list: Value, index: Value) {
        let (memory, depth) = (self.view(list).memory, self.depth);
        let is_own =
            self.memory(memory).owner == Some(depth) && self.memory(memory).users.len() == 1;
        if is_own && self.reads.count(list, self.place + 1..Place::MAX) == 1 {
            let (view, dtype) = (self.claim_list(list, true), self.g.dtype(list));
            let words = [view.pointer, self.integer(index), self.b.constant(dtype, 0)];
            let operands =
                [Passed::Object, Passed::Integer, Passed::Single(dtype, self.g.rank(list))].into();
            let action =
                Action::Instruction { op: Op::List(ListOp::Set), operands, results: [].into() };
            self.call(action, Effect::Reads, 1, &words, &[]);
            self.define(list, view);
        }
    }

    /// Tells whether the operation needs no call. `outs` are its results but for the list.
    fn in_row(
        &mut self,
        op: &ListOp,
        kind: &Kind,
        list: &View,
        args: &[Value],
        outs: &[Value],
    ) -> bool {
        use BinaryOp::*;
        let Some(shape) = &kind.flat else { return false };
        if matches!(
            op,
            ListOp::Insert
                | ListOp::Remove
                | ListOp::Clear
                | ListOp::Add
                | ListOp::Join { .. }
                | ListOp::Sizes(_)
        ) {
            return false;
        }
        let sizes: Sizes = shape.iter().map(|&size| self.b.int(size as i64)).collect();
        let stream = self.streams.get(&args[0]).copied();
        let is_volatile = stream.is_none() && (op.changes() || self.memory(list.memory).is_pinned);
        let row = Row {
            handle: list.pointer,
            dtype: kind.dtype,
            positions: self.positions(&sizes),
            sizes,
            is_volatile,
            start: stream.map(|it| it[0]),
        };
        // In a stream, it stands for the position of the item.
        let length = stream.map_or_else(|| self.field(&row, LENGTH), |it| it[1]);
        if stream.is_none() {
            self.b.assume(length, 0, 1 << 48);
        }
        let zero = self.b.int(0);
        let index = if op.has_position() { self.integer(args[1]) } else { zero };
        let item = Vec::from_iter(
            row.positions
                .iter()
                .filter(|_| op.has_item())
                .map(|at| self.element(args[args.len() - 1], at)),
        );
        let is_inside = |this: &mut Self| {
            let sides = [this.b.binary(Le, zero, index), this.b.binary(Lt, index, length)];
            this.b.and(sides[0], sides[1])
        };
        let read = match op {
            ListOp::Len => vec![length],
            ListOp::Push if stream.is_some() => {
                self.write_item(&row, length, &item);
                return true;
            }
            ListOp::Pop if stream.is_some() => self.read_item(&row, length),
            ListOp::Push => {
                let capacity = self.field(&row, CAPACITY);
                let is_full = self.b.binary(Le, capacity, length);
                let args = [row.handle, self.b.int(1)];
                self.seldom(is_full, || Action::Grow, &args);
                self.write_item(&row, length, &item);
                self.set_length(&row, length, 1);
                return true;
            }
            ListOp::Pop => {
                let has_items = self.b.with(Gt, length, 0);
                self.require(has_items, || Action::Fault(Cause::EmptyList));
                let last = self.set_length(&row, length, -1);
                self.read_item(&row, last)
            }
            ListOp::Get | ListOp::Set => {
                let callee = self.callee(Action::ListIndex);
                let position = self.b.position(callee, index, length);
                if *op == ListOp::Set {
                    self.write_item(&row, position, &item);
                    return true;
                }
                self.read_item(&row, position)
            }
            ListOp::Peek => {
                let is_there = is_inside(self);
                self.branch(is_there, false, |this, is_there| {
                    if is_there { this.read_item(&row, index) } else { item.clone() }
                })
            }
            _ => {
                let is_there = is_inside(self);
                let is_absent = self.b.not(is_there);
                self.seldom(is_absent, || Action::Lengthen, &[row.handle, index]);
                let (op, old) =
                    (if row.dtype == DType::Bool { Or } else { Add }, self.read_item(&row, index));
                let sums = Vec::from_iter(
                    old.into_iter().zip(item).map(|(old, new)| self.b.binary(op, old, new)),
                );
                self.write_item(&row, index, &sums);
                return true;
            }
        };
        match self.g.is_single(outs[0]) {
            true => _ = self.scalars.insert(outs[0], read[0]),
            false => self.define_elements(outs[0], &row.sizes, read),
        }
        true
    }

    /// Defines a small tensor by its elements, in row-major order.
    pub(super) fn define_elements(
        &mut self,
        value: Value,
        sizes: &[Scalar],
        elements: impl IntoIterator<Item = Scalar>,
    ) {
        let view = self.allocate(self.g.dtype(value), sizes, true);
        for (index, element) in self.positions(sizes).iter().zip(elements) {
            let address = self.address(&view, index);
            self.b.store(&address, element);
        }
        self.set_sizes(value, sizes);
        self.define(value, view);
    }

    pub(super) fn seldom(
        &mut self,
        condition: Scalar,
        action: impl Fn() -> Action,
        args: &[Scalar],
    ) {
        self.branch(condition, true, |this, holds| {
            if holds {
                // What it changes is read again, as that is volatile.
                this.call(action(), Effect::Reads, 1, args, &[]);
            }
            Vec::new()
        });
    }

    fn read(&mut self, row: &Row, dtype: DType, address: &[Scalar]) -> Scalar {
        if row.is_volatile {
            self.b.load_volatile(dtype, address)
        } else {
            self.b.load(dtype, address)
        }
    }

    fn field(&mut self, row: &Row, field: i64) -> Scalar {
        let address = [row.handle, self.b.int(field), self.b.int(1)];
        self.read(row, DType::Int64, &address)
    }

    fn set_length(&mut self, row: &Row, length: Scalar, change: i64) -> Scalar {
        let (address, length) = (
            [row.handle, self.b.int(LENGTH), self.b.int(1)],
            self.b.with(BinaryOp::Add, length, change),
        );
        self.b.store_volatile(&address, length);
        length
    }

    /// The dtype in which a slot holds an element, and the address of each slot of an item.
    fn slots(&mut self, row: &Row, position: Scalar) -> (DType, Vec<[Scalar; 3]>) {
        let (dtype, start) = (
            if row.dtype.is_float() { row.dtype } else { DType::Int64 },
            row.start.unwrap_or_else(|| self.field(row, START)),
        );
        let (first, stride) = (
            self.b.with(BinaryOp::Mul, position, row.positions.len() as i64),
            self.b.int(8 / dtype.size() as i64),
        );
        (
            dtype,
            (0..row.positions.len())
                .map(|at| [start, self.b.with(BinaryOp::Add, first, at as i64), stride])
                .collect(),
        )
    }

    fn read_item(&mut self, row: &Row, position: Scalar) -> Vec<Scalar> {
        let (dtype, slots) = self.slots(row, position);
        let element = |slot: &[Scalar; 3]| {
            let held = self.read(row, dtype, slot);
            self.b.cast(held, row.dtype)
        };
        slots.iter().map(element).collect()
    }

    fn write_item(&mut self, row: &Row, position: Scalar, elements: &[Scalar]) {
        let (dtype, slots) = self.slots(row, position);
        for (slot, &element) in slots.iter().zip(elements) {
            let held = self.b.cast(element, dtype);
            if row.is_volatile {
                self.b.store_volatile(slot, held)
            } else {
                self.b.store(slot, held)
            }
        }
    }
}
