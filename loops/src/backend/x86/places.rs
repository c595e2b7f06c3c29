//! Getting values from their places into registers, and back.

use netc_kernels::{Core, DType};
use rustc_hash::FxHashMap;

use super::allocate::{Class, Place};
use super::encode::{Opcode, Operand, RAX, RDX, RSP, Register, opcode};
use super::{Emitter, SLOTS, SPARE, SPARE_MASKS};
use crate::ir::{Definition, Type, Value};

const MOVE_VECTOR: Opcode = opcode(1, 0, 0x28);
pub(super) const LOAD_VECTOR: Opcode = opcode(1, 0, 0x10);
pub(super) const STORE_VECTOR: Opcode = opcode(1, 0, 0x11);

/// The prefix that makes an instruction for floats work on this type.
pub(super) fn floats(ty: Type, byte: u8) -> Opcode {
    let is_long = ty.dtype.size() == 8;
    opcode(1, u8::from(is_long) + if ty.is_vector() { 0 } else { 2 }, byte).long(is_long)
}

impl Emitter<'_> {
    /// The bytes of the register for a type of the vector class. Without registers for masks, a mask fills one.
    pub(super) fn width(&self, ty: Type) -> usize {
        if ty.dtype == DType::Bool { 32 } else { ty.bytes().max(16) }
    }

    fn operand_at(place: Place) -> Operand {
        match place {
            Place::Register(_, register) => Operand::Register(register),
            Place::Slot(slot) => Operand::at(RSP, SLOTS + slot as i32),
        }
    }

    pub(super) fn scratch_address(&self, value: Value) -> Option<Operand> {
        self.live.scratch.get(&value).map(|&offset| Operand::at(RSP, self.scratch + offset as i32))
    }

    /// A register's worth of lanes of `size` bytes.
    pub(super) fn lanes(
        &mut self,
        bytes: usize,
        size: usize,
        lane: impl Fn(usize) -> u64,
    ) -> Operand {
        self.a.constant(
            (0..bytes / size)
                .flat_map(|at| lane(at).to_le_bytes().into_iter().take(size))
                .collect(),
        )
    }

    /// Where an instruction can read `value`. The address of scratch memory goes through `rdx`.
    pub(super) fn operand(&mut self, value: Value) -> Operand {
        if let Some(place) = self.allocation.places[value.index()] {
            return Self::operand_at(place);
        }
        let ty = self.function.ty(value);
        match (self.function.definition(value), self.class(value)) {
            (Definition::Constant(bits), Class::General) => self.lanes(8, 8, |_| bits),
            (Definition::Constant(bits), Class::Mask) => {
                self.lanes(8, 8, |_| bits * ((1 << ty.lanes) - 1))
            }
            (Definition::Constant(bits), _) if ty.dtype == DType::Bool => {
                self.lanes(32, 8, |_| bits.wrapping_neg())
            }
            (Definition::Constant(bits), _) => {
                self.lanes(self.width(ty), ty.dtype.size(), |_| bits)
            }
            (Definition::Ramp(step), _) => self
                .lanes(self.width(ty), ty.dtype.size(), |at| step.wrapping_mul(at as i64) as u64),
            _ => Operand::Register(self.register(value, RDX)),
        }
    }

    pub(super) fn immediate(&self, value: Value) -> Option<i32> {
        self.function.known(value).and_then(|n| n.try_into().ok())
    }

    pub(super) fn own_register(&self, value: Value) -> Option<Register> {
        if let Some(Place::Register(_, register)) = self.allocation.places[value.index()] {
            Some(register)
        } else {
            None
        }
    }

    /// A register with `value` in it, which is `spare` if it has none. Leaves the flags as they are.
    pub(super) fn register(&mut self, value: Value, spare: Register) -> Register {
        self.own_register(value).unwrap_or_else(|| {
            self.fetch(spare, value);
            spare
        })
    }

    pub(super) fn fetch(&mut self, to: Register, value: Value) {
        match (self.function.bits(value), self.scratch_address(value)) {
            (Some(bits), _) if self.class(value) == Class::General => {
                self.a.load_immediate(to, bits)
            }
            (_, Some(address)) => self.a.general(true, &[0x8d], to, address),
            _ => {
                let from = self.operand(value);
                self.load(self.function.ty(value), to, from);
            }
        }
    }

    /// The register in which to compute `value`, before [`Self::define`].
    pub(super) fn target(&self, value: Value) -> Register {
        self.own_register(value).unwrap_or(0)
    }

    pub(super) fn define(&mut self, value: Value, from: Register) {
        let place = self.allocation.places[value.index()].expect("a result has a place");
        self.put(self.function.ty(value), place, from);
    }

    fn put(&mut self, ty: Type, place: Place, from: Register) {
        match place {
            Place::Register(_, to) => self.load(ty, to, Operand::Register(from)),
            Place::Slot(_) => self.store(ty, Self::operand_at(place), from),
        }
    }

    pub(super) fn move_word(&mut self, to: Register, from: Operand) {
        self.load(Type::INT, to, from);
    }

    pub(super) fn store_word(&mut self, to: Operand, from: Register) {
        self.store(Type::INT, to, from);
    }

    /// From a register or a slot.
    pub(super) fn load(&mut self, ty: Type, to: Register, from: Operand) {
        match (Class::of(ty, self.has_masks), from) {
            _ if from == Operand::Register(to) => {}
            (Class::General, _) => self.a.general(true, &[0x8b], to, from),
            (Class::Mask, _) => self.a.vector(opcode(1, 0, 0x90), 16, to, 0, from),
            (Class::Vector, Operand::Register(_)) => {
                self.a.vector(MOVE_VECTOR, self.width(ty), to, 0, from)
            }
            (Class::Vector, _) if ty.is_vector() => {
                self.a.vector(LOAD_VECTOR, self.width(ty), to, 0, from)
            }
            (Class::Vector, _) => self.a.vector(floats(ty, 0x10), 16, to, 0, from),
        }
    }

    pub(super) fn store(&mut self, ty: Type, to: Operand, from: Register) {
        match Class::of(ty, self.has_masks) {
            Class::General => self.a.general(true, &[0x89], from, to),
            Class::Mask => self.a.vector(opcode(1, 0, 0x91), 16, from, 0, to),
            Class::Vector if ty.is_vector() => {
                self.a.vector(STORE_VECTOR, self.width(ty), from, 0, to)
            }
            Class::Vector => self.a.vector(floats(ty, 0x11), 16, from, 0, to),
        }
    }

    /// Stores scalars as `Bits`, through `rax`.
    pub(super) fn write_words(&mut self, start: Operand, values: &[Value]) {
        for (at, &value) in values.iter().enumerate() {
            let (to, from) = (start.plus(8 * at as i32), self.register(value, 0));
            match self.function.dtype(value).core() {
                Core::Int32 => self.a.general(true, &[0x63], RAX, Operand::Register(from)),
                Core::Float32 => {
                    self.a.vector(opcode(1, 1, 0x7e), 16, from, 0, Operand::Register(RAX))
                }
                Core::Bool | Core::Int64 | Core::Float64 => {
                    self.store(self.function.ty(value), to, from);
                    continue;
                }
            }
            self.store_word(to, RAX);
        }
    }

    pub(super) fn read_words(&mut self, values: &[Value], start: Operand) {
        for (at, &value) in values.iter().enumerate() {
            let to = self.target(value);
            self.load(self.function.ty(value), to, start.plus(8 * at as i32));
            self.define(value, to);
        }
    }

    /// Whether [`Self::transfer`] has anything to do.
    pub(super) fn needs_moves(&self, targets: &[Value], sources: &[Value]) -> bool {
        let place = |value: &Value| self.allocation.places[value.index()];
        targets.iter().zip(sources).any(|(to, from)| place(to) != place(from))
    }

    /// Moves each source to its target, all at once. Leaves the flags as they are.
    pub(super) fn transfer(&mut self, targets: &[Value], sources: &[Value]) {
        let place = |value: &Value| self.allocation.places[value.index()];
        let (mut moves, mut constants, mut readers) =
            (Vec::new(), Vec::new(), FxHashMap::<Place, u32>::default());
        for (target, source) in targets.iter().zip(sources) {
            match (place(target), place(source)) {
                (Some(to), Some(from)) if to != from => {
                    *readers.entry(from).or_default() += 1;
                    moves.push((to, from, self.function.ty(*target)));
                }
                (Some(_), None) => constants.push((*target, *source)),
                _ => {}
            }
        }
        let mut pending =
            FxHashMap::from_iter(moves.iter().map(|&(to, from, ty)| (to, (from, ty))));
        // First the chains that end in a place which nothing reads. What is left are cycles.
        for is_cycle in [false, true] {
            for &(first, _, ty) in &moves {
                if !pending.contains_key(&first)
                    || !is_cycle && readers.get(&first).is_some_and(|&count| count > 0)
                {
                    continue;
                }
                let class = Class::of(ty, self.has_masks);
                // A slot may pass between values of several types, so what it holds is the last reader's.
                let (held, held_ty) = match is_cycle {
                    true => {
                        let ty = pending.values().find(|it| it.0 == first).map_or(ty, |it| it.1);
                        let class = Class::of(ty, self.has_masks);
                        (
                            Place::Register(class, [RDX, SPARE[1], SPARE_MASKS[1]][class as usize]),
                            ty,
                        )
                    }
                    false => (Place::Register(class, 0), ty),
                };
                if is_cycle {
                    self.copy(held_ty, held, first);
                }
                let mut to = first;
                while let Some((from, ty)) = pending.remove(&to) {
                    self.copy(ty, to, if from == first { held } else { from });
                    let count = readers.entry(from).and_modify(|count| *count -= 1).or_default();
                    to = if *count == 0 { from } else { to };
                }
            }
        }
        for (target, source) in constants {
            let to = self.target(target);
            self.fetch(to, source);
            self.define(target, to);
        }
    }

    fn copy(&mut self, ty: Type, to: Place, from: Place) {
        match (to, from) {
            (_, Place::Register(_, from)) => self.put(ty, to, from),
            (Place::Register(_, to), _) => self.load(ty, to, Self::operand_at(from)),
            _ => {
                self.load(ty, 0, Self::operand_at(from));
                self.put(ty, to, 0);
            }
        }
    }
}
