//! Encoding the few x86-64 instructions that vector loops need.

/// One of the 16 vector registers.
pub(super) type Register = u8;
pub(super) const REGISTERS: usize = 16;
pub(super) const VECTOR_BYTES: usize = 32;

/// The general registers, by their use. The first four are the arguments, in System V's order.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Word {
    Table = 7,
    Count = 6,
    Constants = 2,
    SpillArea = 1,
    /// The array that was last taken from the table.
    Array = 0,
    /// The element at which this turn of the loop starts.
    Position = 8,
    Spare = 9,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Memory {
    pub base: Word,
    /// Adds the position times this many bytes.
    pub scale: Option<u8>,
    pub offset: i32,
}

impl Memory {
    pub fn at(base: Word, offset: usize) -> Self {
        Self { base, scale: None, offset: offset as i32 }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Register(Register),
    Memory(Memory),
}

/// What selects an instruction that has a VEX prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Opcode {
    /// 1 for `0F`, 2 for `0F 38` and 3 for `0F 3A`.
    map: u8,
    /// 0 for none, 1 for `66`, 2 for `F3` and 3 for `F2`.
    prefix: u8,
    byte: u8,
    is_256: bool,
    immediate: Option<u8>,
}

const fn opcode(map: u8, prefix: u8, byte: u8) -> Opcode {
    Opcode { map, prefix, byte, is_256: true, immediate: None }
}

impl Opcode {
    pub const fn with(self, immediate: u8) -> Self {
        Self { immediate: Some(immediate), ..self }
    }

    const fn narrow(self) -> Self {
        Self { is_256: false, ..self }
    }
}

/// An instruction for lanes of 4 bytes, and its like for lanes of 8.
#[derive(Clone, Copy)]
pub(super) struct ByLane(Opcode, Opcode);

impl ByLane {
    pub fn of(self, lane_bytes: usize) -> Opcode {
        if lane_bytes == 4 { self.0 } else { self.1 }
    }
}

const fn floats(byte: u8) -> ByLane {
    ByLane(opcode(1, 0, byte), opcode(1, 1, byte))
}

pub(super) const LOAD: Opcode = opcode(1, 0, 0x10);
pub(super) const STORE: Opcode = opcode(1, 0, 0x11);
pub(super) const STORE_ONE: ByLane =
    ByLane(opcode(1, 2, 0x11).narrow(), opcode(1, 3, 0x11).narrow());
pub(super) const STORE_BYTE: Opcode = opcode(3, 1, 0x14).narrow().with(0);
pub(super) const SPLAT: ByLane = ByLane(opcode(2, 1, 0x18), opcode(2, 1, 0x19));
pub(super) const SPLAT_BYTE: Opcode = opcode(2, 1, 0x78);
pub(super) const WIDEN_BYTES: ByLane = ByLane(opcode(2, 1, 0x31), opcode(2, 1, 0x32));
pub(super) const SIGN_BITS: Opcode = opcode(1, 0, 0x50);

pub(super) const AND: Opcode = opcode(1, 0, 0x54);
pub(super) const OR: Opcode = opcode(1, 0, 0x56);
pub(super) const XOR: Opcode = opcode(1, 0, 0x57);
/// Its immediate holds the register of the mask, in the high half.
pub(super) const BLEND: Opcode = opcode(3, 1, 0x4a);
pub(super) const SHUFFLE_BYTES: Opcode = opcode(2, 1, 0x00);
pub(super) const SWAP_HALVES: Opcode = opcode(3, 1, 0x06).with(1);
pub(super) const PERMUTE: Opcode = opcode(3, 1, 0x04);

pub(super) const SQRT: ByLane = floats(0x51);
pub(super) const ADD: ByLane = floats(0x58);
pub(super) const MUL: ByLane = floats(0x59);
pub(super) const SUB: ByLane = floats(0x5c);
/// This and `MAX` give their second operand if either is NaN.
pub(super) const MIN: ByLane = floats(0x5d);
pub(super) const DIV: ByLane = floats(0x5e);
pub(super) const MAX: ByLane = floats(0x5f);
pub(super) const COMPARE: ByLane = floats(0xc2);
pub(super) const ROUND: ByLane = ByLane(opcode(3, 1, 0x08), opcode(3, 1, 0x09));
/// `first = first * third + second`
pub(super) const FMA_132: Opcode = opcode(2, 1, 0x98);
/// `first = second * first + third`
pub(super) const FMA_213: Opcode = opcode(2, 1, 0xa8);
/// `first = second * third + first`
pub(super) const FMA_231: Opcode = opcode(2, 1, 0xb8);

// The immediates of `COMPARE`. Only the last two hold for NaN.
pub(super) const EQUAL: u8 = 0x00;
pub(super) const LESS: u8 = 0x11;
pub(super) const LESS_OR_EQUAL: u8 = 0x12;
pub(super) const UNORDERED: u8 = 0x03;
pub(super) const NOT_EQUAL: u8 = 0x04;

pub(super) const INTEGER_ADD: ByLane = ByLane(opcode(1, 1, 0xfe), opcode(1, 1, 0xd4));
pub(super) const INTEGER_SUB: ByLane = ByLane(opcode(1, 1, 0xfa), opcode(1, 1, 0xfb));
pub(super) const INTEGER_EQUAL: ByLane = ByLane(opcode(1, 1, 0x76), opcode(2, 1, 0x29));
pub(super) const INTEGER_GREATER: ByLane = ByLane(opcode(1, 1, 0x66), opcode(2, 1, 0x37));
// These four have lanes of 4 bytes.
pub(super) const INTEGER_MUL: Opcode = opcode(2, 1, 0x40);
pub(super) const INTEGER_TO_FLOAT: Opcode = opcode(1, 0, 0x5b);
/// Takes `LEFT` or `RIGHT` in place of its first operand.
pub(super) const SHIFT: Opcode = opcode(1, 1, 0x72);
pub(super) const LEFT: u8 = 6;
pub(super) const RIGHT: u8 = 4;
pub(super) const RIGHT_UNSIGNED: u8 = 2;

#[derive(Clone, Copy)]
pub(super) enum When {
    Always,
    Equal,
    NotEqual,
    /// Unsigned.
    AtMost,
}

/// A jump whose target is still to be given.
#[must_use]
pub(super) struct Jump(usize);

#[derive(Default)]
pub(super) struct Assembler {
    pub bytes: Vec<u8>,
}

impl Assembler {
    /// The operands are in Intel's order. An instruction with two has no `second`.
    pub fn vector(&mut self, op: Opcode, first: u8, second: Option<Register>, third: Place) {
        let [x, b] = extensions(third);
        let tail = (!second.unwrap_or(0) & 15) << 3 | u8::from(op.is_256) << 2 | op.prefix;
        if (op.map, x, b) == (1, 0, 0) {
            self.bytes.extend([0xc5, (!first >> 3 & 1) << 7 | tail]);
        } else {
            let inverted = !(first >> 3 << 2 | x << 1 | b) & 7;
            self.bytes.extend([0xc4, inverted << 5 | op.map, tail]);
        }
        self.bytes.push(op.byte);
        self.operands(first, third);
        self.bytes.extend(op.immediate);
    }

    pub fn load_word(&mut self, to: Word, from: Memory) {
        self.word(&[0x8b], to as u8, Place::Memory(from));
    }

    pub fn clear(&mut self, word: Word) {
        self.word(&[0x33], word as u8, Place::Register(word as u8));
    }

    pub fn add(&mut self, to: Word, from: Word, amount: i32) {
        self.word(
            &[0x8d],
            to as u8,
            Place::Memory(Memory { base: from, scale: None, offset: amount }),
        );
    }

    pub fn compare(&mut self, left: Word, right: Word) {
        self.word(&[0x3b], left as u8, Place::Register(right as u8));
    }

    pub fn compare_with(&mut self, left: Word, right: i32) {
        self.word(&[0x81], 7, Place::Register(left as u8));
        self.bytes.extend(right.to_le_bytes());
    }

    pub fn prefetch(&mut self, line: Memory) {
        self.word(&[0x0f, 0x18], 1, Place::Memory(line));
    }

    /// Clears the upper halves, which would slow the caller's SSE code, and returns.
    pub fn leave(&mut self) {
        self.bytes.extend([0xc5, 0xf8, 0x77, 0xc3]);
    }

    pub fn jump(&mut self, when: When) -> Jump {
        self.bytes.extend(match when {
            When::Always => &[0xe9][..],
            When::Equal => &[0x0f, 0x84],
            When::NotEqual => &[0x0f, 0x85],
            When::AtMost => &[0x0f, 0x86],
        });
        self.bytes.extend([0; 4]);
        Jump(self.here())
    }

    pub fn aim(&mut self, Jump(end): Jump, target: usize) {
        self.bytes[end - 4..end].copy_from_slice(&(target as i32 - end as i32).to_le_bytes());
    }

    pub fn here(&self) -> usize {
        self.bytes.len()
    }

    /// Pads with traps, so nothing may fall through to here.
    pub fn align(&mut self) {
        self.bytes.resize(self.here().next_multiple_of(VECTOR_BYTES), 0xcc);
    }

    fn word(&mut self, op: &[u8], first: u8, second: Place) {
        let [x, b] = extensions(second);
        self.bytes.push(0x48 | first >> 3 << 2 | x << 1 | b);
        self.bytes.extend(op);
        self.operands(first, second);
    }

    /// No base is `rsp` or `rbp`, which would need forms of their own.
    fn operands(&mut self, first: u8, last: Place) {
        let first = (first & 7) << 3;
        let Memory { base, scale, offset } = match last {
            Place::Register(last) => return self.bytes.push(0xc0 | first | last & 7),
            Place::Memory(memory) => memory,
        };
        let (mode, length) = if i8::try_from(offset).is_ok() { (0x40, 1) } else { (0x80, 4) };
        match scale {
            None => self.bytes.push(mode | first | base as u8 & 7),
            Some(scale) => self.bytes.extend([
                mode | first | 4,
                (scale.ilog2() as u8) << 6 | (Word::Position as u8 & 7) << 3 | base as u8 & 7,
            ]),
        }
        self.bytes.extend(&offset.to_le_bytes()[..length]);
    }
}

/// The high bits of the index register, and of the base or only register.
fn extensions(place: Place) -> [u8; 2] {
    match place {
        Place::Register(register) => [0, register >> 3],
        Place::Memory(Memory { base, scale, .. }) => {
            [scale.map_or(0, |_| Word::Position as u8 >> 3), base as u8 >> 3]
        }
    }
}
