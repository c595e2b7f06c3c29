//! Encoding x86-64 instructions. Operands are in Intel's order.

use rustc_hash::FxHashMap;

pub(super) type Register = u8;

pub(super) const RAX: Register = 0;
pub(super) const RCX: Register = 1;
pub(super) const RDX: Register = 2;
pub(super) const RSP: Register = 4;
pub(super) const RSI: Register = 6;
pub(super) const RDI: Register = 7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operand {
    Register(Register),
    /// The index, which may be a vector, comes with its scale.
    Memory {
        base: Register,
        index: Option<(Register, u8)>,
        offset: i32,
    },
    /// A place among the constants that follow the code.
    Pool(u32),
}

impl Operand {
    pub const fn at(base: Register, offset: i32) -> Self {
        Self::Memory { base, index: None, offset }
    }

    pub fn plus(self, bytes: i32) -> Self {
        match self {
            Self::Memory { base, index, offset } => {
                Self::Memory { base, index, offset: offset + bytes }
            }
            _ => unreachable!("only an address has an offset"),
        }
    }

    /// The index register, and the base or only register.
    fn registers(self) -> [u8; 2] {
        match self {
            Self::Register(register) => [0, register],
            Self::Memory { base, index, .. } => [index.map_or(0, |index| index.0), base],
            Self::Pool(_) => [0, 0],
        }
    }
}

/// A condition on the flags.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct When(pub u8);

impl When {
    pub const NOT_BELOW: Self = Self(3);
    pub const EQUAL: Self = Self(4);
    pub const NOT_EQUAL: Self = Self(5);
    pub const ABOVE: Self = Self(7);
    pub const LESS: Self = Self(12);
    pub const AT_MOST: Self = Self(14);
    pub const GREATER: Self = Self(15);

    pub fn opposite(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// An instruction with a VEX or an EVEX prefix.
#[derive(Clone, Copy, Debug)]
pub(super) struct Opcode {
    /// 1 for `0F`, 2 for `0F 38` and 3 for `0F 3A`.
    map: u8,
    /// 0 for none, 1 for `66`, 2 for `F3` and 3 for `F2`.
    prefix: u8,
    byte: u8,
    /// The W bit under VEX, and under EVEX.
    w: [bool; 2],
    is_evex: bool,
    /// The mask register, and whether lanes that are off become zero.
    mask: (Register, bool),
    immediate: Option<u8>,
}

pub(super) const fn opcode(map: u8, prefix: u8, byte: u8) -> Opcode {
    Opcode { map, prefix, byte, w: [false; 2], is_evex: false, mask: (0, false), immediate: None }
}

impl Opcode {
    /// For elements of 8 bytes, where only EVEX says so.
    pub const fn long(self, is_long: bool) -> Self {
        Self { w: [false, is_long], ..self }
    }

    pub const fn w(self, w: bool) -> Self {
        Self { w: [w; 2], ..self }
    }

    pub const fn evex(self) -> Self {
        Self { is_evex: true, ..self }
    }

    pub const fn masked(self, mask: Register, zeroes: bool) -> Self {
        Self { mask: (mask, zeroes), is_evex: true, ..self }
    }

    pub const fn with(self, immediate: u8) -> Self {
        Self { immediate: Some(immediate), ..self }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Label(u32);

#[derive(Default)]
pub(super) struct Assembler {
    bytes: Vec<u8>,
    labels: Vec<u32>,
    /// Where each jump ends.
    jumps: Vec<(usize, Label)>,
    pool: Vec<u8>,
    constants: FxHashMap<Vec<u8>, u32>,
    /// Where each offset into the pool is, and where its instruction ends.
    references: Vec<(usize, usize)>,
}

impl Assembler {
    pub fn finish(mut self) -> Vec<u8> {
        let pool = self.bytes.len().next_multiple_of(64);
        self.bytes.resize(pool, 0xcc);
        let mut patch = |at: usize, by: usize, from: usize| {
            let place: &mut [u8; 4] = (&mut self.bytes[at..at + 4]).try_into().expect("four bytes");
            *place = (i32::from_le_bytes(*place) + by as i32 - from as i32).to_le_bytes();
        };
        self.jumps
            .iter()
            .for_each(|&(end, label)| patch(end - 4, self.labels[label.0 as usize] as usize, end));
        self.references.iter().for_each(|&(at, end)| patch(at, pool, end));
        self.bytes.extend(self.pool);
        self.bytes
    }

    /// Its length is a power of two.
    pub fn constant(&mut self, bytes: Vec<u8>) -> Operand {
        Operand::Pool(*self.constants.entry(bytes).or_insert_with_key(|bytes| {
            self.pool.resize(self.pool.len().next_multiple_of(bytes.len()), 0);
            self.pool.extend(bytes);
            (self.pool.len() - bytes.len()) as u32
        }))
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() as u32 - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0 as usize] = self.bytes.len() as u32;
    }

    pub fn jump(&mut self, when: Option<When>, label: Label) {
        match when {
            None => self.bytes.push(0xe9),
            Some(When(code)) => self.bytes.extend([0x0f, 0x80 | code]),
        }
        self.bytes.extend([0; 4]);
        self.jumps.push((self.bytes.len(), label));
    }

    /// Pads with as few instructions that do nothing as possible.
    pub fn align(&mut self) {
        while let gap @ 1.. = self.bytes.len().wrapping_neg() % 32 {
            let nop: &[u8] = if gap < 8 { &[0x90] } else { &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0] };
            self.bytes.extend(std::iter::repeat_n(0x66, (gap - nop.len()).min(3)));
            self.bytes.extend(nop);
        }
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    /// `push` or `pop`, by its first opcode.
    pub fn stack(&mut self, byte: u8, register: Register) {
        self.bytes.extend((register > 7).then_some(0x41));
        self.bytes.push(byte | register & 7);
    }

    /// Leaves the flags as they are.
    pub fn load_immediate(&mut self, to: Register, value: u64) {
        match (u32::try_from(value), i32::try_from(value as i64)) {
            (Ok(small), _) => {
                self.general_with(false, &[0xc7], 0, Operand::Register(to), &small.to_le_bytes())
            }
            (_, Ok(small)) => {
                self.general_with(true, &[0xc7], 0, Operand::Register(to), &small.to_le_bytes())
            }
            _ => {
                self.bytes.extend([0x48 | to >> 3, 0xb8 | to & 7]);
                self.bytes.extend(value.to_le_bytes());
            }
        }
    }

    /// An instruction on general registers. `first` may be an extension of the opcode instead.
    pub fn general(&mut self, is_wide: bool, op: &[u8], first: u8, second: Operand) {
        self.general_with(is_wide, op, first, second, &[]);
    }

    pub fn general_with(
        &mut self,
        is_wide: bool,
        op: &[u8],
        first: u8,
        second: Operand,
        immediate: &[u8],
    ) {
        let [index, base] = second.registers();
        let rex = u8::from(is_wide) << 3 | first >> 3 << 2 | index >> 3 << 1 | base >> 3;
        // Without the prefix, the byte registers from 4 on are others.
        self.bytes.extend((rex != 0 || op == [0x88]).then_some(0x40 | rex));
        self.bytes.extend(op);
        self.operands(first, second, immediate);
    }

    /// One of the eight operations of `81 /n` with a constant.
    pub fn arithmetic(&mut self, is_wide: bool, operation: u8, first: Operand, immediate: i32) {
        match i8::try_from(immediate) {
            Ok(small) => self.general_with(is_wide, &[0x83], operation, first, &[small as u8]),
            Err(_) => {
                self.general_with(is_wide, &[0x81], operation, first, &immediate.to_le_bytes())
            }
        }
    }

    /// An instruction on vectors of so many bytes. One with two operands has 0 for `second`.
    pub fn vector(
        &mut self,
        op: Opcode,
        bytes: usize,
        first: Register,
        second: Register,
        third: Operand,
    ) {
        let ([index, base], length) = (third.registers(), (bytes / 32) as u8);
        let bit = |register: Register, bit: u8| !register >> bit & 1;
        let tail = |w: bool| u8::from(w) << 7 | (!second & 15) << 3 | op.prefix;
        if op.is_evex || bytes == 64 || (first | second | index | base) > 15 {
            let extension =
                if let Operand::Register(last) = third { bit(last, 4) } else { bit(index, 3) };
            let high = bit(first, 3) << 7 | extension << 6 | bit(base, 3) << 5 | bit(first, 4) << 4;
            let last =
                u8::from(op.mask.1) << 7 | length << 5 | bit(second | index, 4) << 3 | op.mask.0;
            self.bytes.extend([0x62, high | op.map, tail(op.w[1]) | 4, last, op.byte]);
            // A short offset would be scaled by a size that depends on the instruction.
            return self.operands_with(first, third, op.immediate.as_slice(), false);
        }
        if op.map == 1 && (index | base) < 8 && !op.w[0] {
            self.bytes.extend([0xc5, bit(first, 3) << 7 | tail(false) | length << 2]);
        } else {
            let high = bit(first, 3) << 7 | bit(index, 3) << 6 | bit(base, 3) << 5;
            self.bytes.extend([0xc4, high | op.map, tail(op.w[0]) | length << 2]);
        }
        self.bytes.push(op.byte);
        self.operands(first, third, op.immediate.as_slice());
    }

    fn operands(&mut self, first: u8, last: Operand, immediate: &[u8]) {
        self.operands_with(first, last, immediate, true);
    }

    fn operands_with(&mut self, first: u8, last: Operand, immediate: &[u8], may_be_short: bool) {
        let first = (first & 7) << 3;
        match last {
            Operand::Register(last) => self.bytes.push(0xc0 | first | last & 7),
            Operand::Pool(offset) => {
                self.bytes.push(first | 5);
                self.references.push((self.bytes.len(), self.bytes.len() + 4 + immediate.len()));
                self.bytes.extend(offset.to_le_bytes());
            }
            Operand::Memory { base, index, offset } => {
                let (mode, length) = match offset {
                    0 if base & 7 != 5 => (0, 0),
                    -128..128 if may_be_short || offset == 0 => (0x40, 1),
                    _ => (0x80, 4),
                };
                match index.or((base & 7 == RSP).then_some((RSP, 1))) {
                    None => self.bytes.push(mode | first | base & 7),
                    Some((index, scale)) => {
                        self.bytes.extend([
                            mode | first | 4,
                            (scale.ilog2() as u8) << 6 | (index & 7) << 3 | base & 7,
                        ]);
                    }
                }
                self.bytes.extend(&offset.to_le_bytes()[..length]);
            }
        }
        self.bytes.extend(immediate);
    }
}
