//! Loads, stores and the frame.

use cranelift_codegen::ir::types::{I8X16, I32, I32X4, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData};
use netc_kernels::{Core, DType};

use super::Translator;
use super::values::{VECTOR_BYTES, register_type, share};
use crate::ir::{Access, Instr, Type, Value};

/// It never faults, but may be unaligned.
pub(super) const ACCESS: MemFlagsData = MemFlagsData::new().with_notrap();

/// For a vector that is narrower in memory than in a register: vectors of integers of its size.
fn narrow(ty: Type) -> Option<clif::Type> {
    let is_narrow = ty.is_vector() && ty.bytes() < VECTOR_BYTES;
    is_narrow.then(|| integer(ty))?.by((VECTOR_BYTES / ty.bytes()) as u32)
}

/// The integer that takes as much memory.
fn integer(ty: Type) -> clif::Type {
    clif::Type::int_with_byte_size(ty.bytes() as u16).expect("its size is a power of two")
}

impl Translator<'_> {
    /// A register and an offset from it.
    fn address(&mut self, instr: &Instr, access: Access) -> (clif::Value, i32) {
        debug_assert!(!access.ty.is_vector() || access.step == 1 && !access.is_masked);
        let (pointer, subscript, size) = (instr.args[0], instr.args[1], access.stored.size());
        let (mut base, mut elements) = (self.get(pointer), i64::from(access.offset));
        if let Some(known) = self.function.known(subscript) {
            elements = elements.wrapping_add(known);
        } else if let Some(&older) = self.addresses.get(&(pointer, subscript, size)) {
            base = older;
        } else {
            let index = self.get(subscript);
            let bytes = self.c.ins().ishl_imm_u(index, i64::from(size.ilog2()));
            base = self.c.ins().iadd(base, bytes);
            self.addresses.insert((pointer, subscript, size), base);
        }
        let bytes = elements.wrapping_mul(size as i64);
        match i32::try_from(bytes) {
            Ok(offset) => (base, offset),
            Err(_) => (self.c.ins().iadd_imm_s(base, bytes), 0),
        }
    }

    pub(super) fn load(&mut self, instr: &Instr, access: Access) -> clif::Value {
        let ((base, offset), ty) = (self.address(instr, access), access.ty);
        if access.is_packed() {
            return self.load_packed(access, base, offset);
        }
        let Some(narrow) = narrow(ty) else {
            return self.c.ins().load(register_type(ty), ACCESS, base, offset);
        };
        let bits = self.c.ins().load(narrow.lane_type(), ACCESS, base, offset);
        let packed = self.c.ins().splat(narrow, bits);
        let packed = self.negate_bools(packed, ty);
        self.spread(packed, ty, register_type(ty))
    }

    pub(super) fn store(&mut self, instr: &Instr, access: Access) {
        let (base, offset) = self.address(instr, access);
        let mut stored = self.get(instr.stored());
        let ty = access.ty.of(access.stored);
        if let Some(narrow) = narrow(ty) {
            let vector = self.negate_bools(stored, ty);
            let packed = self.squeeze(vector, ty, narrow);
            stored = self.c.ins().extractlane(packed, 0);
        } else if access.is_packed() {
            stored = self.c.ins().ireduce(integer(ty), stored);
        }
        self.c.ins().store(ACCESS, stored, base, offset);
    }

    fn load_packed(&mut self, access: Access, base: clif::Value, offset: i32) -> clif::Value {
        let (ty, is_unsigned) = (access.ty.of(access.stored), access.stored.is_unsigned());
        let bits = self.c.ins().load(integer(ty), ACCESS, base, offset);
        let Some(narrow) = narrow(ty) else {
            return if is_unsigned {
                self.c.ins().uextend(I32, bits)
            } else {
                self.c.ins().sextend(I32, bits)
            };
        };
        // Each lane repeats its element, so there is one at its top.
        let packed = self.c.ins().splat(narrow, bits);
        let (repeated, spare) = (self.spread(packed, ty, I32X4), 32 - 8 * ty.dtype.size() as i64);
        if is_unsigned {
            self.c.ins().ushr_imm_u(repeated, spare)
        } else {
            self.c.ins().sshr_imm_u(repeated, spare)
        }
    }

    /// Turns the bytes of bools into those of a mask, and back.
    fn negate_bools(&mut self, vector: clif::Value, ty: Type) -> clif::Value {
        if ty.dtype != DType::Bool {
            return vector;
        }
        let bytes = self.view(vector, I8X16);
        self.c.ins().ineg(bytes)
    }

    /// A lane whose number is not a constant.
    pub(super) fn lane_at(
        &mut self,
        vector: clif::Value,
        ty: Type,
        lane: clif::Value,
    ) -> clif::Value {
        let start = self.words(VECTOR_BYTES / 8);
        self.c.ins().store(ACCESS, vector, start, 0);
        let lane = self.c.ins().band_imm_u(lane, i64::from(ty.lanes - 1));
        let bytes = self.c.ins().ishl_imm_u(lane, i64::from(share(ty).ilog2()));
        let address = self.c.ins().iadd(start, bytes);
        let element = self.c.ins().load(register_type(Type::scalar(ty.dtype)), ACCESS, address, 0);
        if ty.dtype == DType::Bool { self.c.ins().band_imm_u(element, 1) } else { element }
    }

    pub(super) fn take_scratch(&mut self, bytes: u32) -> clif::Value {
        let start = self.scratch_bytes.next_multiple_of(if bytes < 16 { 8 } else { 16 });
        self.scratch_bytes = start + bytes;
        self.in_frame(self.scratch, start, self.scratch_bytes)
    }

    /// The address of so many words, which last until the next call of this.
    pub(super) fn words(&mut self, count: usize) -> clif::Value {
        self.in_frame(self.words, 0, 8 * count as u32)
    }

    fn in_frame(&mut self, slot: clif::StackSlot, start: u32, end: u32) -> clif::Value {
        let size = &mut self.c.func.sized_stack_slots[slot].size;
        *size = end.max(*size);
        self.c.ins().stack_addr(I64, slot, start as i32)
    }

    pub(super) fn read_words(&mut self, values: &[Value], words: clif::Value) {
        for (at, &value) in values.iter().enumerate() {
            let ty = register_type(self.function.ty(value));
            let register = self.c.ins().load(ty, ACCESS, words, 8 * at as i32);
            self.define(&[value], &[register]);
        }
    }

    pub(super) fn write_words(&mut self, words: clif::Value, values: &[Value]) {
        for (at, &value) in values.iter().enumerate() {
            let register = self.get(value);
            self.write_word(words, at, register, self.function.dtype(value));
        }
    }

    /// Stores a scalar as `Bits`.
    pub(super) fn write_word(
        &mut self,
        words: clif::Value,
        at: usize,
        scalar: clif::Value,
        dtype: DType,
    ) {
        let word = match dtype.core() {
            Core::Bool => self.c.ins().uextend(I64, scalar),
            Core::Int32 => self.c.ins().sextend(I64, scalar),
            Core::Float32 => {
                let bits = self.view(scalar, I32);
                self.c.ins().uextend(I64, bits)
            }
            Core::Int64 | Core::Float64 => scalar,
        };
        self.c.ins().store(ACCESS, word, words, 8 * at as i32);
    }
}
