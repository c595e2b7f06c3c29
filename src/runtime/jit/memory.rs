//! Elements of arrays and of tapes, each position checked.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::table;
use super::translate::{Bound, FIXED, MUTABLE, Translator, type_of};
use crate::ir::ListOp;
use crate::kernels::DType;
use crate::runtime::plan::{ListStep, Scalar, Step, Tensor};

impl Translator<'_, '_> {
    pub fn array_step(&mut self, at: usize) {
        match self.plan.steps[at] {
            Step::Size { to, array, axis } => {
                let size = self.array_word(array, table::size(axis));
                self.write(to, size);
            }
            Step::Get { to, array, ref index } => {
                let dtype = self.plan.dtype(to);
                let address = self.element(array, dtype, index, at);
                let load = |t: &mut Self| {
                    let value = t.b.ins().load(type_of(dtype), MUTABLE, address, 0);
                    t.write(to, value);
                };
                if !self.recent_reads.contains(&at) {
                    return load(self);
                }
                let [last_address, last_value] =
                    self.last_writes[&array].map(|it| self.b.use_var(it));
                let (other, end) = (self.cold_block(), self.b.create_block());
                let is_recent = self.b.ins().icmp(IntCC::Equal, address, last_address);
                self.require(is_recent, other);
                self.write(to, last_value);
                self.b.ins().jump(end, &[]);
                self.resume(other);
                load(self);
                self.join(end);
            }
            Step::Set { array, ref index, from, add } => {
                let dtype = self.plan.dtype(from);
                let store = |t: &mut Self| {
                    let (address, mut value) = (t.element(array, dtype, index, at), t.read(from));
                    if add.is_some() {
                        let old = t.b.ins().load(type_of(dtype), MUTABLE, address, 0);
                        value = t.sum(old, value);
                    }
                    t.b.ins().store(MUTABLE, value, address, 0);
                    if let Some(&[last_address, last_value]) = t.last_writes.get(&array) {
                        t.b.def_var(last_address, address);
                        t.b.def_var(last_value, value);
                    }
                };
                if self.region.has_stable_arrays {
                    return store(self);
                }
                let is_writable = self.array_word(array, table::WRITABLE);
                self.usually(is_writable, at, store);
            }
            _ => unreachable!("not a step on an element"),
        }
    }

    /// Starts keeping the last write to each array that these steps read, with none yet made.
    pub fn remember_writes(&mut self, reads: Vec<usize>) {
        self.last_writes.clear();
        for &at in &reads {
            let Step::Get { to, array, .. } = self.plan.steps[at] else { unreachable!("a read") };
            let (dtype, nothing) = (self.plan.dtype(to), self.b.ins().iconst(I64, 0));
            let [address, value] = [I64, type_of(dtype)].map(|of| self.b.declare_var(of));
            let any = self.decode(dtype, nothing);
            self.b.def_var(address, nothing);
            self.b.def_var(value, any);
            self.last_writes.insert(array, [address, value]);
        }
        self.recent_reads = reads;
    }

    fn table_offset(&self, array: Tensor) -> usize {
        self.region
            .arrays
            .iter()
            .find(|used| used.tensor == array)
            .expect("the region lists it")
            .offset
    }

    /// A size or a stride, if the code is made for one layout.
    fn known_word(&self, array: Tensor, word: usize) -> Option<u64> {
        Some(
            self.assumed.layout.filter(|_| word >= table::size(0))?
                [self.table_offset(array) + word],
        )
    }

    fn array_word(&mut self, array: Tensor, word: usize) -> Value {
        if let Some(known) = self.known_word(array, word) {
            return self.b.ins().iconst(I64, known as i64);
        }
        let offset = 8 * (self.table_offset(array) + word) as i32;
        let flags = if self.region.has_stable_arrays { FIXED } else { MUTABLE };
        self.b.ins().load(I64, flags, self.table, offset)
    }

    fn element(&mut self, array: Tensor, dtype: DType, index: &[Scalar], at: usize) -> Value {
        let mut address = self.array_word(array, table::DATA);
        for (axis, &scalar) in index.iter().enumerate() {
            let key = (
                scalar,
                self.known_word(array, table::size(axis))
                    .map_or(Bound::Of(array, axis), Bound::Known),
            );
            let known = self
                .checked
                .iter()
                .find(|(checked, _)| *checked == key)
                .map(|&(_, position)| position);
            let position = known.unwrap_or_else(|| {
                let size = self.array_word(array, table::size(axis));
                let position = self.position(scalar, size, at);
                self.checked.extend(self.region.has_stable_arrays.then_some((key, position)));
                position
            });
            let offset = if self.assumed.dense && axis + 1 == index.len() {
                self.b.ins().ishl_imm_u(position, i64::from(dtype.size().ilog2()))
            } else {
                let stride = self.array_word(array, table::stride(axis));
                self.b.ins().imul(position, stride)
            };
            address = self.b.ins().iadd(address, offset);
        }
        address
    }

    fn wide(&mut self, scalar: Scalar) -> Value {
        let value = self.read(scalar);
        self.encode(value)
    }

    /// The position below `size` that an index names; a negative one counts from the end.
    fn position(&mut self, scalar: Scalar, size: Value, at: usize) -> Value {
        let index = self.wide(scalar);
        let checked = |t: &mut Self, position| {
            let is_inside = t.b.ins().icmp(IntCC::UnsignedLessThan, position, size);
            t.guard(is_inside, at);
            position
        };
        let from_end = |t: &mut Self| {
            let position = t.b.ins().iadd(index, size);
            checked(t, position)
        };
        match self.constant(scalar) {
            Some(..0) => return from_end(self),
            Some(_) => return checked(self, index),
            None if self.open.iter().any(|looped| looped.trip == scalar) => {
                return checked(self, index);
            }
            None if self.assumed.forward && self.may_assume() => {
                let is_inside = self.b.ins().icmp(IntCC::UnsignedLessThan, index, size);
                self.assume(is_inside, at);
                return index;
            }
            None => {}
        }
        let (outside, end) = (self.cold_block(), self.b.create_block());
        let position = self.b.append_block_param(end, I64);
        let is_inside = self.b.ins().icmp(IntCC::UnsignedLessThan, index, size);
        self.b.ins().brif(is_inside, end, &[index.into()], outside, &[]);
        self.resume(outside);
        let wrapped = from_end(self);
        self.b.set_cold_block(self.b.current_block().expect("a block is open"));
        self.b.ins().jump(end, &[wrapped.into()]);
        self.resume(end);
        position
    }

    pub fn tape_step(&mut self, step: &ListStep, at: usize) {
        let &ListStep { list: tape, dtype, position, operand, to, .. } = step;
        let cursor = self.tape_word(tape, table::CURSOR);
        if step.op == ListOp::Push {
            return self.push(step, cursor, at);
        }
        let start = self.tape_word(tape, table::START);
        let bytes = self.b.ins().isub(cursor, start);
        let len = self.b.ins().ushr_imm_u(bytes, 3);
        let slot = |t: &mut Self, position| {
            let offset = t.b.ins().ishl_imm_u(position, 3);
            t.b.ins().iadd(start, offset)
        };
        let fetch = |t: &mut Self, address| {
            let item = t.load_bits(dtype, MUTABLE, address, 0);
            t.write(to, item);
        };
        match step.op {
            ListOp::Len => self.write(to, len),
            ListOp::Pop => {
                let has_item = self.b.ins().icmp(IntCC::NotEqual, cursor, start);
                self.guard(has_item, at);
                let last = self.b.ins().iadd_imm_s(cursor, -8);
                self.set_cursor(tape, last);
                fetch(self, last);
            }
            ListOp::Get | ListOp::Set => {
                let position = self.position(position, len, at);
                let address = slot(self, position);
                if step.op == ListOp::Get {
                    return fetch(self, address);
                }
                let item = self.read(operand);
                self.store_item(item, address);
            }
            _ => {
                let position = self.wide(position);
                let is_present = self.b.ins().icmp(IntCC::UnsignedLessThan, position, len);
                let address = slot(self, position);
                self.usually(is_present, at, |t| match step.op {
                    ListOp::Peek => fetch(t, address),
                    ListOp::Clear => {
                        let zero = t.b.ins().iconst(I64, 0);
                        t.store_item(zero, address);
                    }
                    ListOp::AddAt => {
                        let (old, item) =
                            (t.load_bits(dtype, MUTABLE, address, 0), t.read(operand));
                        let sum = t.sum(old, item);
                        t.store_item(sum, address);
                    }
                    _ => unreachable!("the interpreter does {:?}", step.op),
                });
            }
        }
    }

    /// The rare path only makes room. If it used the item too, Cranelift would compute that, and
    /// all that leads to it, on each path and once more for every later use.
    fn push(&mut self, step: &ListStep, cursor: Value, at: usize) {
        let (full, ready) = (self.cold_block(), self.b.create_block());
        let (slot, end) =
            (self.b.append_block_param(ready, I64), self.tape_word(step.list, table::END));
        let is_full = self.b.ins().icmp(IntCC::Equal, cursor, end);
        self.b.ins().brif(is_full, full, &[], ready, &[cursor.into()]);
        self.resume(full);
        self.call_host(at, true);
        let moved = self.tape_word(step.list, table::CURSOR);
        self.b.ins().jump(ready, &[moved.into()]);
        self.resume(ready);
        let (item, next) = (self.read(step.operand), self.b.ins().iadd_imm_s(slot, 8));
        self.store_item(item, slot);
        self.set_cursor(step.list, next);
    }

    pub fn clear_tape(&mut self, tape: u32) {
        let start = self.tape_word(tape, table::START);
        self.set_cursor(tape, start);
    }

    fn store_item(&mut self, item: Value, address: Value) {
        // Nothing reads the other half of a float32's word.
        let is_narrow = self.value_type(item) == F32 && cfg!(target_endian = "little");
        let bits = if is_narrow { item } else { self.encode(item) };
        self.b.ins().store(MUTABLE, bits, address, 0);
    }

    fn tape_offset(&self, tape: u32, word: usize) -> i32 {
        let number = self.region.tapes.get_index_of(&tape).expect("the region lists it");
        8 * (table::HEADER_WORDS + table::TAPE_WORDS * number + word) as i32
    }

    fn tape_word(&mut self, tape: u32, word: usize) -> Value {
        let offset = self.tape_offset(tape, word);
        self.b.ins().load(I64, MUTABLE, self.table, offset)
    }

    fn set_cursor(&mut self, tape: u32, cursor: Value) {
        let offset = self.tape_offset(tape, table::CURSOR);
        self.b.ins().store(MUTABLE, cursor, self.table, offset);
    }
}
