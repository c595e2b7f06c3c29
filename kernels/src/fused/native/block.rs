//! Machine code for a list of effects, with registers given out on the way.
//!
//! Several vectors go through each instruction in turn, so that the processor has work to do while
//! one waits for its operands.

use std::ops::Range;

use super::phases::Effect;
use super::trace::{Id, Instr, Instrs, Stream};
use super::x86::{
    self, Assembler, Jump, Memory, Place, REGISTERS, Register, VECTOR_BYTES, When, Word,
};

/// What the blocks of one function share.
pub(super) struct Setting<'s> {
    pub instrs: &'s Instrs,
    pub lane_bytes: usize,
    /// The registers before this one are accumulators.
    pub first_free: Register,
    /// Where each constant is, and each value that was computed before the loops.
    pub kept: Vec<Option<Memory>>,
    /// The vectors of the room that those take.
    pub room: usize,
}

/// Which elements the streams give and take.
#[derive(Clone)]
pub(super) enum Reach {
    /// These vectors from the position on.
    Vectors(Range<u8>),
    /// The one at the position.
    Element,
    First,
}

pub(super) struct Emitted {
    /// The jumps that failed guards take.
    pub escapes: Vec<Jump>,
    /// The vectors of the room that it needs, besides those of the setting.
    pub spills: usize,
}

#[derive(Clone, Copy)]
enum Task {
    Compute(Id),
    Do(Effect),
    Keep(Id, Memory),
}

/// One instruction's result for one vector.
#[derive(Clone, Copy, Default)]
struct Value {
    register: Option<Register>,
    memory: Option<Memory>,
    last_use: usize,
}

struct Block<'b> {
    code: &'b mut Assembler,
    setting: &'b Setting<'b>,
    reach: Reach,
    vectors: Range<u8>,
    values: Vec<Value>,
    holders: [Option<usize>; REGISTERS],
    /// A bit for each register that the current instruction reads.
    locked: u32,
    now: usize,
    vector: u8,
    /// The entry of the table that `Word::Array` holds.
    array: Option<usize>,
    emitted: Emitted,
}

/// Emits `effects`, after storing each of `keep` in its place.
pub(super) fn emit(
    code: &mut Assembler,
    setting: &Setting,
    reach: Reach,
    effects: &[Effect],
    keep: &[(Id, Memory)],
) -> Emitted {
    let vectors = if let Reach::Vectors(vectors) = &reach { vectors.clone() } else { 0..1 };
    let mut block = Block {
        code,
        setting,
        values: vec![Value::default(); setting.instrs.len() * usize::from(vectors.end)],
        reach,
        vectors,
        holders: [None; REGISTERS],
        locked: 0,
        now: 0,
        vector: 0,
        array: None,
        emitted: Emitted { escapes: Vec::new(), spills: 0 },
    };
    let tasks = schedule(setting, effects, keep);
    block.for_each(&tasks, |block, task| {
        let now = block.now;
        task.reads(block.setting.instrs).for_each(|id| block.value(id).last_use = now);
    });
    block.for_each(&tasks, Block::task);
    block.emitted
}

/// The instructions that are needed, in order. Guards come as early as they can, and writes last.
fn schedule(setting: &Setting, effects: &[Effect], keep: &[(Id, Memory)]) -> Vec<Task> {
    let kept = keep.iter().map(|&(id, place)| Task::Keep(id, place));
    let (mut early, late): (Vec<_>, Vec<_>) = kept
        .chain(effects.iter().copied().map(Task::Do))
        .partition(|task| matches!(task, Task::Keep(..) | Task::Do(Effect::Guard(_))));
    let mut is_needed = vec![false; setting.instrs.len()];
    early
        .iter()
        .chain(&late)
        .flat_map(|task| task.reads(setting.instrs))
        .for_each(|id| is_needed[id] = true);
    for id in (0..is_needed.len()).rev() {
        if setting.kept[id].is_some() || matches!(setting.instrs[id], Instr::Accumulator(_)) {
            is_needed[id] = false;
        } else if is_needed[id] {
            setting.instrs[id].operands().for_each(|operand| is_needed[operand] = true);
        }
    }
    let mut tasks = Vec::new();
    for id in (0..is_needed.len()).filter(|&id| is_needed[id]) {
        tasks.push(Task::Compute(id));
        tasks
            .extend(early.extract_if(.., |task| task.reads(setting.instrs).all(|read| read <= id)));
    }
    [tasks, early, late].concat()
}

impl Task {
    fn reads(self, instrs: &Instrs) -> impl Iterator<Item = Id> + Clone + use<> {
        match self {
            Self::Compute(id) => instrs[id].operands(),
            Self::Keep(id, _)
            | Self::Do(Effect::Guard(id) | Effect::Store(_, id) | Effect::Assign(_, id)) => {
                Instr::Unary(x86::LOAD, id).operands()
            }
        }
    }
}

impl Block<'_> {
    fn for_each(&mut self, tasks: &[Task], mut visit: impl FnMut(&mut Self, Task)) {
        self.now = 0;
        for &task in tasks {
            for vector in self.vectors.clone() {
                (self.now, self.vector) = (self.now + 1, vector);
                visit(self, task);
            }
        }
    }

    fn task(&mut self, task: Task) {
        self.locked = 0;
        for id in task.reads(self.setting.instrs) {
            if let Place::Register(register) = self.place(id) {
                self.locked |= 1 << register;
            }
        }
        match task {
            Task::Compute(id) => {
                let (register, number) = (self.compute(self.setting.instrs[id]), self.number(id));
                self.hold(register, number);
            }
            Task::Keep(id, place) => {
                let from = self.register(id);
                self.code.vector(x86::STORE, from, None, Place::Memory(place));
            }
            Task::Do(Effect::Guard(id)) => {
                let mask = Place::Register(self.register(id));
                self.code.vector(x86::SIGN_BITS, Word::Spare as u8, None, mask);
                self.code.compare_with(Word::Spare, 0xff);
                self.emitted.escapes.push(self.code.jump(When::NotEqual));
            }
            Task::Do(Effect::Store(stream, id)) => {
                let (from, to, lane) =
                    (self.register(id), self.address(stream), self.setting.lane_bytes);
                let op = match (&self.reach, stream.is_bytes) {
                    (Reach::Vectors(_), false) => x86::STORE,
                    (Reach::Vectors(_), true) => x86::STORE_ONE.of(VECTOR_BYTES / lane),
                    (_, false) => x86::STORE_ONE.of(lane),
                    (_, true) => x86::STORE_BYTE,
                };
                self.code.vector(op, from, None, to);
            }
            Task::Do(Effect::Assign(first, id)) => {
                let from = self.place(id);
                self.code.vector(x86::LOAD, first + self.vector, None, from);
            }
        }
    }

    fn compute(&mut self, instr: Instr) -> Register {
        let (op, second, third) = match instr {
            Instr::Splat(stream) | Instr::Load(stream) => {
                let (is_splat, lane) = (matches!(instr, Instr::Splat(_)), self.setting.lane_bytes);
                debug_assert_eq!(is_splat, matches!(self.reach, Reach::First));
                let op = match (&self.reach, stream.is_bytes) {
                    (Reach::Vectors(_), false) => x86::LOAD,
                    (Reach::Vectors(_), true) => x86::WIDEN_BYTES.of(lane),
                    (_, false) => x86::SPLAT.of(lane),
                    (_, true) => x86::SPLAT_BYTE,
                };
                (op, None, self.address(stream))
            }
            Instr::Unary(op, a) => (op, None, self.place(a)),
            Instr::Symmetric(op, a, b) if !self.is_held(a) => {
                (op, Some(self.register(b)), self.place(a))
            }
            Instr::Binary(op, a, b) | Instr::Symmetric(op, a, b) => {
                (op, Some(self.register(a)), self.place(b))
            }
            Instr::Blend([mask, yes, no]) => (
                x86::BLEND.with(self.register(mask) << 4),
                Some(self.register(no)),
                self.place(yes),
            ),
            Instr::Shift(direction, count, a) => {
                let (from, to) = (Place::Register(self.register(a)), self.result());
                self.code.vector(x86::SHIFT.with(count), direction, Some(to), from);
                return to;
            }
            Instr::Fma(operands) => return self.fma(operands),
            Instr::Constant(_) | Instr::Accumulator(_) => unreachable!("these are in place"),
        };
        let to = self.result();
        self.code.vector(op, to, second, third);
        to
    }

    /// The result replaces an operand: one that is finished with, or else a copy.
    fn fma(&mut self, operands: [Id; 3]) -> Register {
        let now = self.now;
        let spent = (0..3).find_map(|at| match *self.value(operands[at]) {
            Value { register: Some(register), last_use, .. } if last_use == now => {
                Some((at, register))
            }
            _ => None,
        });
        let (replaced, to) = spent.unwrap_or_else(|| {
            let at = (0..3).find(|&at| !self.is_held(operands[at])).unwrap_or(2);
            let (from, to) = (self.place(operands[at]), self.vacant());
            self.code.vector(x86::LOAD, to, None, from);
            (at, to)
        });
        let [a, b, c] = operands;
        let factor = if replaced == 0 { b } else { a };
        let (op, second, third) = match replaced {
            2 if self.is_held(a) => (x86::FMA_231, a, b),
            2 => (x86::FMA_231, b, a),
            _ if self.is_held(factor) => (x86::FMA_213, factor, c),
            _ => (x86::FMA_132, c, factor),
        };
        let (second, third) = (self.register(second), self.place(third));
        self.code.vector(op, to, Some(second), third);
        to
    }

    fn address(&mut self, Stream { entry, is_bytes }: Stream) -> Place {
        if self.array.replace(entry) != Some(entry) {
            self.code.load_word(Word::Array, Memory::at(Word::Table, 8 * entry));
        }
        let lane = self.setting.lane_bytes;
        let size = if is_bytes { 1 } else { lane };
        let offset = usize::from(self.vector) * VECTOR_BYTES / lane * size;
        let scale = (!matches!(self.reach, Reach::First)).then_some(size as u8);
        Place::Memory(Memory { scale, ..Memory::at(Word::Array, offset) })
    }

    /// All vectors share what is kept.
    fn number(&self, id: Id) -> usize {
        let vector = if self.setting.kept[id].is_some() { 0 } else { self.vector };
        usize::from(vector) * self.setting.instrs.len() + id
    }

    fn value(&mut self, id: Id) -> &mut Value {
        let number = self.number(id);
        let value = &mut self.values[number];
        value.memory = value.memory.or(self.setting.kept[id]);
        value
    }

    fn place(&mut self, id: Id) -> Place {
        if let Instr::Accumulator(first) = self.setting.instrs[id] {
            return Place::Register(first + self.vector);
        }
        let Value { register, memory, .. } = *self.value(id);
        register.map_or_else(|| Place::Memory(memory.expect("it was spilled")), Place::Register)
    }

    fn is_held(&mut self, id: Id) -> bool {
        matches!(self.place(id), Place::Register(_))
    }

    /// Brings an operand into a register, where it stays for this instruction.
    fn register(&mut self, id: Id) -> Register {
        let from = self.place(id);
        if let Place::Register(register) = from {
            return register;
        }
        let (to, number) = (self.vacant(), self.number(id));
        self.code.vector(x86::LOAD, to, None, from);
        self.hold(to, number);
        to
    }

    fn hold(&mut self, register: Register, number: usize) {
        if let Some(old) = self.holders[usize::from(register)].replace(number) {
            self.values[old].register = None;
        }
        self.values[number].register = Some(register);
    }

    /// A register for the current instruction's result, which may be an operand's.
    fn result(&mut self) -> Register {
        let is_spent = |&register: &Register| {
            self.holders[usize::from(register)]
                .is_some_and(|it| self.values[it].last_use == self.now)
        };
        (self.setting.first_free..REGISTERS as u8).find(is_spent).unwrap_or_else(|| self.vacant())
    }

    /// Empties and locks the register whose content is cheapest to lose.
    fn vacant(&mut self) -> Register {
        let worth = |&register: &Register| {
            let value = self.holders[usize::from(register)].map(|it| self.values[it]);
            value.filter(|it| it.last_use >= self.now).map(|it| (it.memory.is_none(), !it.last_use))
        };
        let registers = self.setting.first_free..REGISTERS as u8;
        let unlocked = registers.filter(|register| self.locked >> register & 1 == 0);
        let register = unlocked.min_by_key(worth).expect("an instruction has few operands");
        if let Some(old) = self.holders[usize::from(register)].take() {
            let old = &mut self.values[old];
            if old.last_use >= self.now && old.memory.is_none() {
                let place = Memory::at(
                    Word::SpillArea,
                    (self.setting.room + self.emitted.spills) * VECTOR_BYTES,
                );
                self.code.vector(x86::STORE, register, None, Place::Memory(place));
                (old.memory, self.emitted.spills) = (Some(place), self.emitted.spills + 1);
            }
            old.register = None;
        }
        self.locked |= 1 << register;
        register
    }
}
