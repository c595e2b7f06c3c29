//! The function for one phase: what does not vary, and then loops over turns, vectors and elements.

use std::ops::Range;

use indexmap::IndexSet;

use super::block::{self, Reach, Setting};
use super::phases::{Effect, Phase, VECTORS};
use super::trace::{Id, Instr};
use super::x86::{Assembler, Jump, Memory, VECTOR_BYTES, When, Word};

const CACHE_LINE: usize = 64;

#[derive(Default)]
pub(super) struct Module {
    pub code: Assembler,
    pub constants: IndexSet<[u8; VECTOR_BYTES]>,
    /// The most vectors that a function keeps in the room.
    pub room: usize,
}

/// Memory to fetch during each turn.
#[derive(Clone, Copy)]
pub(super) struct Ahead {
    pub entry: usize,
    /// In bytes, from the position.
    pub distance: usize,
}

/// Code for a turn whose guard failed, to be put after the function.
struct Detour {
    escapes: Vec<Jump>,
    reach: Reach,
    back: usize,
}

struct Function<'f> {
    module: &'f mut Module,
    phase: &'f Phase,
    setting: Setting<'f>,
    detours: Vec<Detour>,
}

impl Module {
    /// Adds a function, and gives its offset. With `may_redo`, no store changes what a load gives.
    pub fn define(&mut self, phase: &Phase, ahead: &[Ahead], may_redo: bool) -> usize {
        let instrs = &*phase.trace.instrs.borrow();
        let constant = |instr: &Instr| {
            let Instr::Constant(bytes) = *instr else { return None };
            Some(Memory::at(Word::Constants, self.constants.insert_full(bytes).0 * VECTOR_BYTES))
        };
        let setting = Setting {
            instrs,
            lane_bytes: phase.trace.lane_bytes,
            first_free: phase.folds.len() as u8 * VECTORS,
            kept: instrs.iter().map(constant).collect(),
            room: 0,
        };
        self.code.align();
        let start = self.code.here();
        Function { module: self, phase, setting, detours: Vec::new() }.emit(ahead, may_redo);
        start
    }
}

impl Function<'_> {
    fn emit(mut self, ahead: &[Ahead], may_redo: bool) {
        let phase = self.phase;
        let keep: Vec<_> = (self.invariants().into_iter().enumerate())
            .map(|(slot, id)| (id, Memory::at(Word::SpillArea, slot * VECTOR_BYTES)))
            .collect();
        self.setting.room = keep.len();
        self.block(Reach::First, &phase.before, &keep);
        keep.into_iter().for_each(|(id, place)| self.setting.kept[id] = Some(place));

        if !phase.turn.is_empty() {
            let (lanes, together) = (VECTOR_BYTES / self.setting.lane_bytes, self.interleaving());
            let groups = (0..VECTORS).step_by(together.into()).map(|at| at..at + together);
            self.module.code.clear(Word::Position);
            self.repeat(usize::from(VECTORS) * lanes, ahead, groups.map(Reach::Vectors));
            self.block(Reach::First, &phase.join_vectors, &[]);
            let vectors = self.repeat(lanes, &[], [Reach::Vectors(0..1)]);
            if may_redo && phase.folds.is_empty() {
                self.end_on_a_vector(lanes, vectors);
            }
            self.block(Reach::First, &phase.join_lanes, &[]);
            self.repeat(1, &[], [Reach::Element]);
            self.block(Reach::First, &phase.after, &[]);
        }
        self.module.code.leave();

        for Detour { escapes, reach, back } in std::mem::take(&mut self.detours) {
            let start = self.module.code.here();
            escapes.into_iter().for_each(|escape| self.module.code.aim(escape, start));
            self.block(reach, &phase.long_way, &[]);
            let jump = self.module.code.jump(When::Always);
            self.module.code.aim(jump, back);
        }
    }

    /// The values that the loops use, that do not vary, and that are not constants.
    fn invariants(&self) -> Vec<Id> {
        let (instrs, mut varies, mut used) = (self.setting.instrs, Vec::<bool>::new(), Vec::new());
        for instr in instrs {
            let own = matches!(instr, Instr::Load(_) | Instr::Accumulator(_))
                || instr.operands().any(|id| varies[id]);
            used.extend(instr.operands().filter(|_| own));
            varies.push(own);
        }
        for effect in self.phase.turn.iter().chain(&self.phase.long_way) {
            let (Effect::Guard(id) | Effect::Store(_, id) | Effect::Assign(_, id)) = *effect;
            used.push(id);
        }
        used.retain(|&id| !varies[id] && self.setting.kept[id].is_none());
        used.sort_unstable();
        used.dedup();
        used
    }

    /// How many vectors can go through a turn together without much spilling.
    fn interleaving(&self) -> u8 {
        let spills = |vectors: Range<u8>| {
            block::emit(
                &mut Assembler::default(),
                &self.setting,
                Reach::Vectors(vectors),
                &self.phase.turn,
                &[],
            )
            .spills
        };
        if spills(0..VECTORS) <= usize::from(VECTORS) { VECTORS } else { VECTORS / 2 }
    }

    /// Sends the last few elements, with some that are done, through the loop at `top` once more.
    fn end_on_a_vector(&mut self, lanes: usize, top: usize) {
        let code = &mut self.module.code;
        code.compare(Word::Position, Word::Count);
        let is_done = code.jump(When::Equal);
        code.compare_with(Word::Position, 0);
        let is_short = code.jump(When::Equal);
        code.add(Word::Position, Word::Count, -(lanes as i32));
        let again = code.jump(When::Always);
        code.aim(again, top);
        [is_done, is_short].into_iter().for_each(|jump| code.aim(jump, code.here()));
    }

    /// Makes turns of `elements` for as long as there are so many left. Gives where a turn starts.
    fn repeat(
        &mut self,
        elements: usize,
        ahead: &[Ahead],
        groups: impl IntoIterator<Item = Reach>,
    ) -> usize {
        let (code, lane) = (&mut self.module.code, self.setting.lane_bytes);
        let entry = code.jump(When::Always);
        code.align();
        let top = code.here();
        for &Ahead { entry, distance } in ahead {
            code.load_word(Word::Array, Memory::at(Word::Table, 8 * entry));
            for line in (0..elements * lane).step_by(CACHE_LINE) {
                code.prefetch(Memory {
                    scale: Some(lane as u8),
                    ..Memory::at(Word::Array, distance + line)
                });
            }
        }
        for reach in groups {
            let escapes = self.block(reach.clone(), &self.phase.turn, &[]);
            let back = self.module.code.here();
            self.detours.extend((!escapes.is_empty()).then_some(Detour { escapes, reach, back }));
        }
        let code = &mut self.module.code;
        code.add(Word::Position, Word::Position, elements as i32);
        code.aim(entry, code.here());
        code.add(Word::Spare, Word::Position, elements as i32);
        code.compare(Word::Spare, Word::Count);
        let again = code.jump(When::AtMost);
        code.aim(again, top);
        top
    }

    fn block(&mut self, reach: Reach, effects: &[Effect], keep: &[(Id, Memory)]) -> Vec<Jump> {
        let emitted = block::emit(&mut self.module.code, &self.setting, reach, effects, keep);
        self.module.room = self.module.room.max(self.setting.room + emitted.spills);
        emitted.escapes
    }
}
