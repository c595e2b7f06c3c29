//! How registers hold values, and constants.
//!
//! A bool is a byte that is 0 or 1. A vector always takes 16 bytes, which its lanes share evenly, and
//! each lane repeats its element to fill its share. A lane of a mask is all ones or all zeros. So
//! one mask serves two float64 and two float32 alike, and no lane holds a stray number.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64, I8, I8X16, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{self as clif, Endianness, InstBuilder, MemFlagsData};
use netc_kernels::{Bits, Core, DType};
use rustc_hash::FxHashMap;

use super::{Registers, Translator};
use crate::ir::{Definition, Type, Value};

pub(super) const VECTOR_BYTES: usize = 16;

/// The jump into a loop, and the constants that have been put before it.
pub(super) struct Preheader(pub clif::Inst, pub FxHashMap<Value, clif::Value>);

pub(super) fn register_type(ty: Type) -> clif::Type {
    let element = match ty.dtype.core() {
        Core::Bool if ty.is_vector() => return if ty.lanes == 2 { I64X2 } else { I32X4 },
        Core::Bool => I8,
        Core::Int32 => I32,
        Core::Int64 => I64,
        Core::Float32 => F32,
        Core::Float64 => F64,
    };
    assert!(ty.bytes() <= VECTOR_BYTES && ty.lanes <= 4, "{ty} fits no register");
    let count = if ty.is_vector() { VECTOR_BYTES / ty.dtype.size() } else { 1 };
    element.by(count as u32).expect("the count is a power of two")
}

/// The bytes that each lane of a vector has.
pub(super) fn share(ty: Type) -> usize {
    VECTOR_BYTES / usize::from(ty.lanes)
}

impl Translator<'_> {
    pub(super) fn define(&mut self, values: &[Value], registers: &[clif::Value]) {
        for (value, &register) in values.iter().zip(registers) {
            self.registers[value.index()] = Some(register);
        }
    }

    pub(super) fn all(&mut self, values: &[Value]) -> Registers {
        values.iter().map(|&value| self.get(value)).collect()
    }

    pub(super) fn get(&mut self, value: Value) -> clif::Value {
        if !self.function.is_constant(value) {
            return self.registers[value.index()].expect("it is defined before it is read");
        }
        // A small integer becomes part of the instruction that reads it.
        let is_small = !self.function.ty(value).is_vector()
            && self.function.known(value).is_some_and(|number| number.unsigned_abs() < 1 << 16);
        let Some(Preheader(jump, mut hoisted)) = self.preheader.take_if(|_| !is_small) else {
            return self.constant(value);
        };
        let register = *hoisted.entry(value).or_insert_with(|| {
            let here = self.c.position();
            self.c.goto_inst(jump);
            let register = self.constant(value);
            self.c.set_position(here);
            register
        });
        self.preheader = Some(Preheader(jump, hoisted));
        register
    }

    fn constant(&mut self, value: Value) -> clif::Value {
        let (function, ty) = (self.function, self.function.ty(value));
        let bits = |lane: usize| match function.definition(value) {
            Definition::Ramp(step) => step.wrapping_mul(lane as i64) as Bits,
            _ => function.bits(value).expect("it is a constant"),
        };
        if ty.is_vector() {
            let bytes: [u8; VECTOR_BYTES] = std::array::from_fn(|at| {
                let byte = bits(at / share(ty)).to_le_bytes()[at % ty.dtype.size()];
                if ty.dtype == DType::Bool { byte.wrapping_neg() } else { byte }
            });
            let handle = self.c.func.dfg.constants.insert(bytes[..].into());
            return self.c.ins().vconst(register_type(ty), handle);
        }
        match ty.dtype.core() {
            Core::Bool | Core::Int64 => self.c.ins().iconst(register_type(ty), bits(0) as i64),
            Core::Int32 => self.c.ins().iconst(I32, i64::from(bits(0) as u32)),
            Core::Float32 => self.c.ins().f32const(Ieee32::with_bits(bits(0) as u32)),
            Core::Float64 => self.c.ins().f64const(Ieee64::with_bits(bits(0))),
        }
    }

    pub(super) fn int(&mut self, number: i64) -> clif::Value {
        self.c.ins().iconst(I64, number)
    }

    pub(super) fn type_of(&self, register: clif::Value) -> clif::Type {
        self.c.func.dfg.value_type(register)
    }

    /// The same bits.
    pub(super) fn view(&mut self, register: clif::Value, ty: clif::Type) -> clif::Value {
        if self.type_of(register) == ty {
            return register;
        }
        self.c.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), register)
    }

    /// A vector of type `ty`, each of whose bytes is the one of `vector` that `source` names.
    pub(super) fn shuffle(
        &mut self,
        vector: clif::Value,
        ty: clif::Type,
        source: impl Fn(usize) -> usize,
    ) -> clif::Value {
        let sources: [u8; VECTOR_BYTES] = std::array::from_fn(|at| source(at) as u8);
        let (sources, bytes) =
            (self.c.func.dfg.immediates.push(sources[..].into()), self.view(vector, I8X16));
        let shuffled = self.c.ins().shuffle(bytes, bytes, sources);
        self.view(shuffled, ty)
    }

    /// Gives a share to each of the elements that lie side by side at the start of `packed`.
    pub(super) fn spread(&mut self, packed: clif::Value, ty: Type, to: clif::Type) -> clif::Value {
        let size = ty.dtype.size();
        self.shuffle(packed, to, |at| at / share(ty) * size + at % size)
    }

    /// The inverse of [`Self::spread`].
    pub(super) fn squeeze(&mut self, vector: clif::Value, ty: Type, to: clif::Type) -> clif::Value {
        let size = ty.dtype.size();
        self.shuffle(vector, to, |at| (at / size * share(ty) + at % size) % VECTOR_BYTES)
    }

    pub(super) fn lane(&mut self, vector: clif::Value, ty: Type, lane: u16) -> clif::Value {
        let copies = register_type(ty).lane_count() as u16 / ty.lanes;
        let element = self.c.ins().extractlane(vector, (lane * copies) as u8);
        if ty.dtype != DType::Bool {
            return element;
        }
        let byte = self.c.ins().ireduce(I8, element);
        self.c.ins().band_imm_u(byte, 1)
    }

    /// A vector of these scalars. If there is only one, every lane gets it.
    pub(super) fn pack(&mut self, scalars: &[clif::Value], ty: Type) -> clif::Value {
        let whole = register_type(ty);
        let element = |&scalar: &clif::Value| {
            if ty.dtype != DType::Bool {
                return scalar;
            }
            let wide = self.c.ins().uextend(whole.lane_type(), scalar);
            self.c.ins().ineg(wide)
        };
        let elements: Registers = scalars.iter().map(element).collect();
        let count = whole.lane_count() as usize;
        let (copies, first) = (count / elements.len(), self.c.ins().splat(whole, elements[0]));
        (copies..count).fold(first, |vector, at| {
            self.c.ins().insertlane(vector, elements[at / copies], at as u8)
        })
    }
}
