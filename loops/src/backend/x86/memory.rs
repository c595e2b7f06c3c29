//! Loads and stores.

use netc_kernels::{Core, DType};

use super::encode::{Operand, RAX, RDX, Register, opcode};
use super::places::{LOAD_VECTOR, STORE_VECTOR};
use super::vector::{PERMUTE, XOR, greater};
use super::{Emitter, SPARE, SPARE_MASKS};
use crate::ir::{Access, Instr, Type, Value};

impl Emitter<'_> {
    /// `start` with a subscript added, for which `rdx` may be used.
    pub(super) fn indexed(&mut self, start: Operand, subscript: Value, size: usize) -> Operand {
        let Operand::Memory { base, offset, .. } = start else { unreachable!("it is an address") };
        match self.immediate(subscript).filter(|n| n.unsigned_abs() < 1 << 24) {
            Some(n) => start.plus(n * size as i32),
            None => Operand::Memory {
                base,
                index: Some((self.register(subscript, RDX), size as u8)),
                offset,
            },
        }
    }

    /// The address of an access. It may use `rax`, and the last spare vector, but leaves `rdx` free.
    fn address(&mut self, instr: &Instr, access: Access) -> Operand {
        let (pointer, size) = (instr.args[0], access.stored.size());
        let start = self
            .scratch_address(pointer)
            .unwrap_or_else(|| Operand::at(self.register(pointer, RAX), 0));
        match start.plus(access.offset * size as i32) {
            Operand::Memory { base, offset, .. } if access.step == 0 => Operand::Memory {
                base,
                index: Some((self.register(instr.args[1], SPARE[2]), size as u8)),
                offset,
            },
            start => match self.indexed(start, instr.args[1], size) {
                address @ Operand::Memory { index: Some((RDX, _)), .. }
                    if self.needs_rdx(instr) =>
                {
                    self.a.general(true, &[0x8d], RAX, address);
                    Operand::at(RAX, 0)
                }
                address => address,
            },
        }
    }

    fn needs_rdx(&self, instr: &Instr) -> bool {
        instr.outs.is_empty() && !self.function.dtype(instr.stored()).is_float()
    }

    pub(super) fn store_scalar(&mut self, address: Operand, value: Value) {
        let ty = self.function.ty(value);
        let from = self.register(value, if ty.dtype.is_float() { SPARE[0] } else { RDX });
        match ty.dtype.core() {
            Core::Bool => self.a.general(false, &[0x88], from, address),
            Core::Int32 => self.a.general(false, &[0x89], from, address),
            Core::Int64 | Core::Float32 | Core::Float64 => self.store(ty, address, from),
        }
    }

    pub(super) fn load_element(&mut self, instr: &Instr, access: Access) {
        let (ty, address, mut to) =
            (access.ty, self.address(instr, access), self.target(instr.outs[0]));
        let (is_long, bytes) = (ty.dtype.size() == 8, self.width(ty));
        match (ty.dtype.core(), ty.is_vector(), access.step, instr.mask()) {
            (.., mask) if access.is_packed() => self.load_packed(access, to, address, mask),
            (Core::Bool, false, ..) => self.a.general(false, &[0x0f, 0xb6], to, address),
            (Core::Int32, false, ..) => self.a.general(false, &[0x8b], to, address),
            (Core::Int64 | Core::Float32 | Core::Float64, false, ..) => self.load(ty, to, address),
            (Core::Bool, true, _, mask) => self.load_mask(ty, to, address, mask),
            (_, _, 1, None) => self.load(ty, to, address),
            (_, _, 1, Some(mask)) => match self.mask_for(ty, mask) {
                mask if self.has_masks => self.a.vector(
                    opcode(1, 2, 0x6f).w(is_long).masked(mask, true),
                    bytes,
                    to,
                    0,
                    address,
                ),
                mask => self.a.vector(opcode(2, 1, 0x8c).w(is_long), bytes, to, mask, address),
            },
            (_, _, 0, mask) => {
                // The instruction clears its mask, and its target must not be its index.
                let (gather, mask) = (opcode(2, 1, 0x91).w(is_long), self.mask_to_use_up(ty, mask));
                to = SPARE[0];
                self.a.vector(XOR, 16, to, to, Operand::Register(to));
                match self.has_masks {
                    true => self.a.vector(gather.masked(mask, false), 64, to, 0, address),
                    false => self.a.vector(gather, 32, to, mask, address),
                }
            }
            (_, _, -1, _) if is_long && bytes == 32 => {
                self.a.vector(
                    opcode(3, 1, 0x01).w(true).with(0b0001_1011),
                    32,
                    to,
                    0,
                    address.plus(-24),
                );
            }
            (_, _, step, _) => to = self.load_apart(ty, address, step.into()),
        }
        self.define(instr.outs[0], to);
    }

    pub(super) fn store_element(&mut self, instr: &Instr, access: Access) {
        let (ty, address, value) = (access.ty, self.address(instr, access), instr.stored());
        if access.is_packed() {
            return self.store_packed(access, address, value, instr.mask());
        } else if !ty.is_vector() {
            return self.store_scalar(address, value);
        } else if ty.dtype == DType::Bool {
            return self.store_mask(ty, address, value, instr.mask());
        }
        let (is_long, bytes, from) =
            (ty.dtype.size() == 8, self.width(ty), self.register(value, SPARE[0]));
        match (access.step, instr.mask()) {
            (1, None) => self.store(ty, address, from),
            (1, Some(mask)) => match self.mask_for(ty, mask) {
                mask if self.has_masks => self.a.vector(
                    opcode(1, 2, 0x7f).w(is_long).masked(mask, false),
                    bytes,
                    from,
                    0,
                    address,
                ),
                mask => self.a.vector(opcode(2, 1, 0x8e).w(is_long), bytes, from, mask, address),
            },
            (0, mask) => {
                let mask = self.mask_to_use_up(ty, mask);
                self.a.vector(
                    opcode(2, 1, 0xa1).w(is_long).masked(mask, false),
                    64,
                    from,
                    0,
                    address,
                );
            }
            (step, _) => {
                for Piece { offset, sources } in pieces(ty, step.into()) {
                    let lane =
                        |word: usize| sources.iter().position(|&source| source == Some(word));
                    self.permute(bytes, Operand::Register(from), |word| lane(word).unwrap_or(0));
                    let mut store = STORE_VECTOR;
                    if step > 0 {
                        let on = (0..bytes / 4)
                            .filter(|&word| lane(word).is_some())
                            .fold(0, |on, word| on | 1 << word);
                        let on = self.lanes(8, 8, |_| on);
                        self.load(ty.of(DType::Bool), SPARE_MASKS[1], on);
                        store = store.masked(SPARE_MASKS[1], false);
                    }
                    self.a.vector(store, bytes, SPARE[1], 0, address.plus(offset));
                }
            }
        }
    }

    fn load_packed(&mut self, access: Access, to: Register, address: Operand, mask: Option<Value>) {
        let (ty, is_short, is_signed) =
            (access.ty, u8::from(access.stored.size() == 2), !access.stored.is_unsigned());
        if !ty.is_vector() {
            return self.a.general(
                false,
                &[0x0f, is_short + if is_signed { 0xbe } else { 0xb6 }],
                to,
                address,
            );
        }
        let extend = opcode(2, 1, 2 * is_short + if is_signed { 0x21 } else { 0x31 });
        let extend = mask.map_or(extend, |mask| extend.masked(self.mask_for(ty, mask), true));
        self.a.vector(extend, self.width(ty), to, 0, address);
    }

    fn store_packed(
        &mut self,
        access: Access,
        address: Operand,
        value: Value,
        mask: Option<Value>,
    ) {
        let (ty, size) = (access.ty, access.stored.size());
        if !ty.is_vector() {
            let from = self.register(value, RDX);
            self.a.raw(if size == 2 { &[0x66] } else { &[] });
            return self.a.general(false, &[0x87 + size as u8], from, address);
        }
        let (bytes, from) = (self.width(ty), self.register(value, SPARE[0]));
        if self.has_masks {
            let truncate = opcode(2, 2, if size == 2 { 0x33 } else { 0x31 }).evex();
            let truncate =
                mask.map_or(truncate, |mask| truncate.masked(self.mask_for(ty, mask), false));
            return self.a.vector(truncate, bytes, from, 0, address);
        }
        // Each half brings its elements to its start, and then the halves are joined.
        let (order, mut packed) =
            (self.lanes(bytes, 1, |at| ((at / size * 4 + at % size) % 16) as u64), SPARE[0]);
        self.a.vector(opcode(2, 1, 0x00), bytes, packed, from, order);
        if bytes == 32 {
            self.permute(bytes, Operand::Register(packed), |word| {
                (word / size * 4 + word % size) % 8
            });
            packed = SPARE[1];
        }
        let store = match size * usize::from(ty.lanes) {
            16 => STORE_VECTOR,
            length => opcode(1, 1, 0x7e).w(length == 8),
        };
        self.a.vector(store, 16, packed, 0, address);
    }

    /// A spare register with a copy of a mask, or with all lanes on.
    fn mask_to_use_up(&mut self, ty: Type, mask: Option<Value>) -> Register {
        let from = match mask {
            Some(mask) => Operand::Register(self.mask_for(ty, mask)),
            None => self.lanes(32, 8, |_| u64::MAX),
        };
        let spare = [SPARE[1], SPARE_MASKS[1]][usize::from(self.has_masks)];
        self.load(ty.of(DType::Bool), spare, from);
        spare
    }

    /// Puts the words of `from` into the second spare register, in the order that `source` gives.
    fn permute(&mut self, bytes: usize, from: Operand, source: impl Fn(usize) -> usize) {
        let (order, to) = (self.lanes(bytes, 4, |word| source(word) as u64), SPARE[1]);
        let (op, first, second) =
            if bytes == 16 { (opcode(2, 1, 0x0c), from, order) } else { (PERMUTE, order, from) };
        self.a.vector(LOAD_VECTOR, bytes, to, 0, first);
        self.a.vector(op, bytes, to, to, second);
    }

    /// Loads lanes that are a few elements apart, and gives their register.
    fn load_apart(&mut self, ty: Type, address: Operand, step: i32) -> Register {
        let ([to, other, _], bytes, pieces) = (SPARE, self.width(ty), pieces(ty, step));
        let (first, rest) = pieces.split_first().expect("there is a piece");
        if self.has_masks && !rest.is_empty() {
            self.load(ty, to, address.plus(first.offset));
            for (at, piece) in rest.iter().enumerate() {
                let kept = |word: usize| first.sources[word].filter(|_| at == 0).unwrap_or(word);
                let order = self.lanes(bytes, 4, |word| {
                    piece.sources[word].map_or(kept(word), |it| it + bytes / 4) as u64
                });
                self.load(ty, other, order);
                self.a.vector(
                    opcode(2, 1, 0x7e).evex(),
                    bytes,
                    to,
                    other,
                    address.plus(piece.offset),
                );
            }
            return to;
        }
        for (at, Piece { offset, sources }) in pieces.iter().enumerate() {
            self.permute(bytes, address.plus(*offset), |word| sources[word].unwrap_or(0));
            let taken = sources
                .iter()
                .rev()
                .fold(0u8, |taken, source| taken << 1 | u8::from(source.is_some()));
            match at {
                0 => self.load(ty, to, Operand::Register(other)),
                _ => self.a.vector(
                    opcode(3, 1, 0x02).with(taken),
                    bytes,
                    to,
                    to,
                    Operand::Register(other),
                ),
            }
        }
        to
    }

    fn load_mask(&mut self, ty: Type, to: Register, address: Operand, mask: Option<Value>) {
        if !self.has_masks {
            let zeros = self.lanes(32, 8, |_| 0);
            self.a.vector(
                opcode(2, 1, if ty.lanes == 4 { 0x32 } else { 0x31 }),
                32,
                to,
                0,
                address,
            );
            return self.a.vector(greater(ty.lanes == 4), 32, to, to, zeros);
        }
        let load = match mask {
            Some(mask) => opcode(1, 3, 0x6f).masked(self.mask_for(ty, mask), true),
            None => opcode(1, if ty.lanes == 8 { 3 } else { 0 }, 0x10),
        };
        self.a.vector(load, 16, SPARE[0], 0, address);
        self.a.vector(opcode(2, 1, 0x26).evex(), 16, to, SPARE[0], Operand::Register(SPARE[0]));
    }

    fn store_mask(&mut self, ty: Type, address: Operand, value: Value, mask: Option<Value>) {
        let ones = self.lanes(16, 1, |_| 1);
        if !self.has_masks {
            let from = self.register(value, SPARE[0]);
            self.mask_bits(RDX, from, ty.lanes);
            self.a.vector(opcode(2, 3, 0xf5).w(true), 16, RDX, RDX, ones);
            return self.a.general(ty.lanes == 8, &[0x89], RDX, address);
        }
        let from = self.mask_for(ty, value);
        self.a.vector(opcode(1, 3, 0x6f).masked(from, true), 16, SPARE[0], 0, ones);
        let store = match mask {
            Some(mask) => opcode(1, 3, 0x7f).masked(self.mask_for(ty, mask), false),
            None => opcode(1, if ty.lanes == 8 { 3 } else { 0 }, 0x11),
        };
        self.a.vector(store, 16, SPARE[0], 0, address);
    }
}

/// A vector's worth of memory, in bytes from the first lane, and for each word of the lanes where it is in that.
struct Piece {
    offset: i32,
    sources: Vec<Option<usize>>,
}

/// The pieces that cover lanes which are `step` apart, and reach past neither end.
fn pieces(ty: Type, step: i32) -> Vec<Piece> {
    let (lanes, words) = (i32::from(ty.lanes), ty.dtype.size() as i32 / 4);
    let (first, last) = ((step * (lanes - 1)).min(0), (step * (lanes - 1)).max(0));
    let piece = |number: i32| {
        let start = (first + number * lanes).min(last + 1 - lanes);
        let source = |word: i32| {
            let element = word / words * step;
            ((element - first) / lanes == number)
                .then(|| ((element - start) * words + word % words) as usize)
        };
        Piece { offset: start * 4 * words, sources: (0..lanes * words).map(source).collect() }
    };
    (0..=(last - first) / lanes).map(piece).collect()
}
