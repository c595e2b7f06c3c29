//! How locals hold values, and constants.
//!
//! A bool is an `i32` that is 0 or 1. The lanes of a vector share its 16 bytes evenly, and each repeats
//! its element to fill its share. A lane of a mask is all ones or all zeros.

use netc_kernels::{Bits, Core, DType};
use rustc_hash::FxHashMap;
use wasm_encoder::ValType;

use super::{PARAMETERS, Translator};
use crate::ir::{Definition, Function, Type, Value};

pub(super) const VECTOR_BYTES: usize = 16;

/// What can be put on the stack, any number of times.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Whole(Value),
    Lane(Value, u16),
}

/// An engine's first compiler takes time for each local at each branch, so dead ones are used again.
pub(super) struct Locals {
    pub types: Vec<ValType>,
    free: FxHashMap<ValType, Vec<u32>>,
    /// For each value: its local, and how many blocks were open at its definition.
    homes: Vec<(u32, usize)>,
    unread: Vec<u32>,
    /// For each open block: its locals that are dead once its current instruction has ended.
    dying: Vec<Vec<u32>>,
}

fn local_type(ty: Type) -> ValType {
    match ty.dtype.core() {
        _ if ty.is_vector() => ValType::V128,
        Core::Bool | Core::Int32 => ValType::I32,
        Core::Int64 => ValType::I64,
        Core::Float32 => ValType::F32,
        Core::Float64 => ValType::F64,
    }
}

/// The bytes that each lane of a vector has.
pub(super) fn share(ty: Type) -> usize {
    VECTOR_BYTES / usize::from(ty.lanes)
}

impl Locals {
    pub fn new(function: &Function) -> Self {
        let (homes, unread) = (vec![(0, 0); function.values.len()], function.uses());
        Self { types: Vec::new(), free: FxHashMap::default(), homes, unread, dying: vec![vec![]] }
    }

    pub fn take(&mut self, ty: ValType) -> u32 {
        self.free.entry(ty).or_default().pop().unwrap_or_else(|| {
            self.types.push(ty);
            PARAMETERS + self.types.len() as u32 - 1
        })
    }

    pub fn of(&self, value: Value) -> u32 {
        self.homes[value.index()].0
    }

    /// Gives `value` a local that its last read does not release.
    pub fn pin(&mut self, value: Value, local: u32) {
        self.homes[value.index()] = (local, usize::MAX);
    }

    /// Gives `value` a local until its last read.
    pub fn lend(&mut self, value: Value, local: u32) {
        let depth = self.dying.len() - 1;
        self.homes[value.index()] = (local, depth);
        self.dying[depth].extend((self.unread[value.index()] == 0).then_some(local));
    }

    pub fn open_block(&mut self) {
        self.dying.push(Vec::new());
    }

    pub fn close_block(&mut self) {
        self.sweep();
        self.dying.pop();
    }

    /// Ends an instruction.
    pub fn sweep(&mut self) {
        while let Some(local) = self.dying.last_mut().and_then(Vec::pop) {
            self.release(local);
        }
    }

    pub fn release(&mut self, local: u32) {
        self.free.entry(self.types[(local - PARAMETERS) as usize]).or_default().push(local);
    }
}

impl Translator<'_> {
    pub(super) fn new_local(&mut self, value: Value) -> u32 {
        self.locals.take(local_type(self.function.ty(value)))
    }

    /// Takes `value` from the stack.
    pub(super) fn define(&mut self, value: Value) {
        let local = self.new_local(value);
        self.locals.lend(value, local);
        self.ins().local_set(local);
    }

    /// Counts one of the reads of each.
    pub(super) fn have_read(&mut self, values: &[Value]) {
        for &value in values.iter().filter(|&&it| !self.function.is_constant(it)) {
            let (locals, at) = (&mut self.locals, value.index());
            locals.unread[at] -= 1;
            if let (0, Some(dying)) = (locals.unread[at], locals.dying.get_mut(locals.homes[at].1))
            {
                dying.push(locals.homes[at].0);
            }
        }
    }

    pub(super) fn get(&mut self, value: Value) -> &mut Self {
        if self.function.is_constant(value) {
            self.constant(value);
        } else {
            let local = self.locals.of(value);
            self.ins().local_get(local);
        }
        self
    }

    pub(super) fn push(&mut self, operand: Operand) -> &mut Self {
        let (vector, lane) = match operand {
            Operand::Whole(value) => return self.get(value),
            Operand::Lane(vector, lane) => (vector, lane),
        };
        let ty = self.function.ty(vector);
        let (long, short) = (lane as u8, (lane * 4 / ty.lanes) as u8);
        let mut ins = self.get(vector).ins();
        match ty.dtype.core() {
            Core::Bool => ins.i32x4_extract_lane(short).i32_const(1).i32_and(),
            Core::Int32 => ins.i32x4_extract_lane(short),
            Core::Int64 => ins.i64x2_extract_lane(long),
            Core::Float32 => ins.f32x4_extract_lane(short),
            Core::Float64 => ins.f64x2_extract_lane(long),
        };
        self
    }

    fn constant(&mut self, value: Value) {
        let (function, ty) = (self.function, self.function.ty(value));
        let bits = |lane: usize| match function.definition(value) {
            Definition::Ramp(step) => step.wrapping_mul(lane as i64) as Bits,
            _ => function.bits(value).expect("it is a constant"),
        };
        let byte = |at: usize| {
            let byte = bits(at / share(ty)).to_le_bytes()[at % ty.dtype.size()];
            if ty.dtype == DType::Bool { byte.wrapping_neg() } else { byte }
        };
        let mut ins = self.ins();
        match local_type(ty) {
            ValType::I32 => ins.i32_const(bits(0) as i32),
            ValType::I64 => ins.i64_const(bits(0) as i64),
            ValType::F32 => ins.f32_const(wasm_encoder::Ieee32::new(bits(0) as u32)),
            ValType::F64 => ins.f64_const(wasm_encoder::Ieee64::new(bits(0))),
            _ => ins.v128_const(i128::from_le_bytes(std::array::from_fn(byte))),
        };
    }

    /// Gives each byte of the vector on the stack the one that `source` names.
    pub(super) fn shuffle(&mut self, source: impl Fn(usize) -> usize) -> &mut Self {
        self.ins().v128_const(0).i8x16_shuffle(std::array::from_fn(|at| source(at) as u8));
        self
    }

    /// Gives a share to each of the elements that lie side by side at the start of the vector.
    pub(super) fn spread(&mut self, ty: Type) -> &mut Self {
        let size = ty.dtype.size();
        self.shuffle(|at| at / share(ty) * size + at % size)
    }

    /// The inverse of [`Self::spread`].
    pub(super) fn squeeze(&mut self, ty: Type) -> &mut Self {
        let size = ty.dtype.size();
        self.shuffle(|at| (at / size * share(ty) + at % size) % VECTOR_BYTES)
    }

    /// A vector of `count` scalars, which `push` gives in turn. If there is only one, every lane gets it.
    pub(super) fn pack(&mut self, ty: Type, count: u16, push: impl Fn(&mut Self, u16)) {
        for lane in 0..count {
            push(self, lane);
            let mut ins = self.ins();
            if ty.dtype == DType::Bool {
                ins.i32_const(-1).i32_mul();
            }
            match (ty.dtype.core(), lane as u8) {
                (Core::Bool | Core::Int32, 0) => ins.i32x4_splat(),
                (Core::Bool | Core::Int32, at) => ins.i32x4_replace_lane(at),
                (Core::Int64, 0) => ins.i64x2_splat(),
                (Core::Int64, at) => ins.i64x2_replace_lane(at),
                (Core::Float32, 0) => ins.f32x4_splat(),
                (Core::Float32, at) => ins.f32x4_replace_lane(at),
                (Core::Float64, 0) => ins.f64x2_splat(),
                (Core::Float64, at) => ins.f64x2_replace_lane(at),
            };
        }
        if count == 2 && ty.dtype.size() < 8 {
            self.spread(ty.of(DType::Int32));
        }
    }
}
