//! Loads, stores and the frame.

use netc_kernels::{Core, DType};
use wasm_encoder::{MemArg, MemArgTarget};

use super::values::{Operand, VECTOR_BYTES, share};
use super::{SCRATCH, Translator, WORDS};
use crate::ir::{Access, Instr, Value};

/// So many bytes past an address, which need not be aligned.
const fn past(offset: usize) -> MemArg {
    MemArg { offset: offset as u64, align: 0, target: MemArgTarget::Memory(0), ordering: None }
}

impl Translator<'_> {
    /// The parts of an address may be negative, so the instruction's own offset is of no use.
    fn address(&mut self, instr: &Instr, access: Access) {
        debug_assert!(!access.ty.is_vector() || access.step == 1 && !access.is_masked);
        let (subscript, shift) = (instr.args[1], access.stored.size().ilog2() as i32);
        let mut elements = access.offset;
        self.get(instr.args[0]).ins().i32_wrap_i64();
        match self.function.known(subscript) {
            Some(known) => elements = elements.wrapping_add(known as i32),
            None => {
                _ = self.get(subscript).ins().i32_wrap_i64().i32_const(shift).i32_shl().i32_add()
            }
        }
        if elements != 0 {
            self.ins().i32_const(elements << shift).i32_add();
        }
    }

    fn load_scalar(&mut self, dtype: DType, at: MemArg) {
        let mut ins = self.ins();
        match (dtype, dtype.size()) {
            (DType::Int8, _) => ins.i32_load8_s(at),
            (DType::Int16, _) => ins.i32_load16_s(at),
            (DType::Float32, _) => ins.f32_load(at),
            (DType::Float64, _) => ins.f64_load(at),
            (_, 1) => ins.i32_load8_u(at),
            (_, 2) => ins.i32_load16_u(at),
            (_, 4) => ins.i32_load(at),
            _ => ins.i64_load(at),
        };
    }

    pub(super) fn load(&mut self, instr: &Instr, access: Access) {
        self.address(instr, access);
        let (ty, at) = (access.ty.of(access.stored), past(0));
        if !ty.is_vector() {
            return self.load_scalar(ty.dtype, at);
        }
        let mut ins = self.ins();
        match ty.bytes() {
            2 => ins.v128_load16_splat(at),
            4 => ins.v128_load32_zero(at),
            8 => ins.v128_load64_zero(at),
            _ => ins.v128_load(at),
        };
        if ty.dtype == DType::Bool {
            ins.i8x16_neg();
        }
        if ty.bytes() < VECTOR_BYTES {
            self.spread(ty);
        }
        if access.is_packed() {
            // Each lane repeats its element, so there is one at its top.
            let mut ins = self.ins();
            ins.i32_const(32 - 8 * ty.dtype.size() as i32);
            if ty.dtype.is_unsigned() {
                ins.i32x4_shr_u()
            } else {
                ins.i32x4_shr_s()
            };
        }
    }

    pub(super) fn store(&mut self, instr: &Instr, access: Access) {
        self.address(instr, access);
        let (ty, at) = (access.ty.of(access.stored), past(0));
        self.get(instr.stored());
        if ty.is_vector() && ty.dtype == DType::Bool {
            self.ins().i8x16_neg();
        }
        if ty.is_vector() && ty.bytes() < VECTOR_BYTES {
            self.squeeze(ty);
        }
        let mut ins = self.ins();
        match (ty.is_vector(), ty.bytes(), ty.dtype) {
            (true, 2, _) => ins.v128_store16_lane(at, 0),
            (true, 4, _) => ins.v128_store32_lane(at, 0),
            (true, 8, _) => ins.v128_store64_lane(at, 0),
            (true, ..) => ins.v128_store(at),
            (false, _, DType::Float32) => ins.f32_store(at),
            (false, _, DType::Float64) => ins.f64_store(at),
            (false, 1, _) => ins.i32_store8(at),
            (false, 2, _) => ins.i32_store16(at),
            (false, 4, _) => ins.i32_store(at),
            (false, ..) => ins.i64_store(at),
        };
    }

    /// A lane whose number is not a constant.
    pub(super) fn lane_at(&mut self, vector: Value, lane: Value) {
        let ty = self.function.ty(vector);
        self.words = self.words.max(VECTOR_BYTES as u32);
        self.ins().local_get(WORDS);
        self.get(vector).ins().v128_store(past(0)).local_get(WORDS);
        self.get(lane).ins().i32_wrap_i64().i32_const(i32::from(ty.lanes) - 1).i32_and();
        self.ins().i32_const(share(ty) as i32).i32_mul().i32_add();
        self.load_scalar(ty.dtype, past(0));
        if ty.dtype == DType::Bool {
            self.ins().i32_const(1).i32_and();
        }
    }

    pub(super) fn take_scratch(&mut self, bytes: u32) {
        let start = self.scratch_taken.next_multiple_of(if bytes < 16 { 8 } else { 16 });
        self.scratch_taken = start + bytes;
        self.scratch = self.scratch.max(self.scratch_taken);
        self.ins().local_get(SCRATCH).i32_const(start as i32).i32_add().i64_extend_i32_u();
    }

    /// The offset of a word past the parameter `base`.
    fn word(&mut self, base: u32, at: usize) -> MemArg {
        if base == WORDS {
            self.words = self.words.max(8 * (at as u32 + 1));
        }
        self.ins().local_get(base);
        past(8 * at)
    }

    pub(super) fn read_word(&mut self, base: u32, at: usize, dtype: DType) {
        let at = self.word(base, at);
        self.load_scalar(dtype, at);
    }

    pub(super) fn read_words(&mut self, base: u32, values: &[Value]) {
        for (at, &value) in values.iter().enumerate() {
            self.read_word(base, at, self.function.dtype(value));
            self.define(value);
        }
    }

    /// Stores a scalar as `Bits`.
    pub(super) fn write_word(&mut self, base: u32, at: usize, scalar: Operand, dtype: DType) {
        let at = self.word(base, at);
        let mut ins = self.push(scalar).ins();
        match dtype.core() {
            Core::Bool | Core::Int32 => ins.i64_extend_i32_s().i64_store(at),
            Core::Float32 => ins.i32_reinterpret_f32().i64_extend_i32_u().i64_store(at),
            Core::Int64 => ins.i64_store(at),
            Core::Float64 => ins.f64_store(at),
        };
    }

    pub(super) fn write_words(&mut self, base: u32, values: &[Value]) {
        for (at, &value) in values.iter().enumerate() {
            self.write_word(base, at, Operand::Whole(value), self.function.dtype(value));
        }
    }
}
