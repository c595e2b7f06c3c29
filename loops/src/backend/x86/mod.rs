//! The back end for x86-64 with AVX2 or AVX-512, which Cranelift lacks.
//!
//! `split`, `live` and `allocate` give each value a place, `control` lays out blocks and calls, `integer`,
//! `vector` and `memory` choose instructions, and `encode` turns those into bytes.

mod allocate;
mod control;
mod encode;
mod integer;
mod live;
mod memory;
mod places;
mod split;
mod vector;

use allocate::{Allocation, Class, Place};
use control::Cold;
use encode::{Assembler, Label, Operand, RAX, RDI, RDX, RSI, RSP, Register};
use live::Liveness;
use netc_kernels::Isa;

use super::native::{Assembled, STOP};
use crate::Target;
use crate::ir::{Function, Op};

/// `rax` and `rdx` are left for single instructions, and those that a callee keeps come last.
const GENERAL: [Register; 13] = [1, 6, 7, 8, 9, 10, 11, 3, 5, 12, 13, 14, 15];
const KEPT: [Register; 6] = [3, 5, 12, 13, 14, 15];
/// The vector registers that are left for single instructions. Only a gather needs the third.
const SPARE: [Register; 3] = [0, 1, 2];
/// The same for masks. The first cannot mask an instruction.
const SPARE_MASKS: [Register; 2] = [0, 7];

// The start of a frame.
const CONTEXT: Operand = Operand::at(RSP, 0);
const STOP_FLAG: Operand = Operand::at(RSP, 8);
const ARGUMENTS: Operand = Operand::at(RSP, 16);
const OLD_STACK: Operand = Operand::at(RSP, 24);
const TEMPORARY: Operand = Operand::at(RSP, 64);
const SLOTS: i32 = 128;
/// Room for every register.
const SAVED_BYTES: i32 = 40 * 64;

pub(super) fn is_available(target: Target) -> bool {
    let isa = if target == Target::Avx512 { Isa::Avx512 } else { Isa::Avx2 };
    isa.is_available() && is_x86_feature_detected!("bmi2")
}

struct Emitter<'f> {
    function: &'f Function,
    live: Liveness<'f>,
    allocation: Allocation,
    /// AVX-512, whose masks have registers of their own.
    has_masks: bool,
    has_vectors: bool,
    a: Assembler,
    /// Code that seldom runs, which goes after the rest.
    cold: Vec<Cold<'f>>,
    failed: Label,
    // Where the other parts of the frame start.
    words: i32,
    saved: i32,
    scratch: i32,
}

fn allocate(function: &Function, has_masks: bool) -> (Liveness<'_>, Allocation) {
    let gathers =
        function.body.has(|instr| instr.op.access().is_some_and(|access| access.step == 0));
    let vectors = Vec::from_iter(2 + u8::from(gathers)..if has_masks { 32 } else { 16 });
    let live = Liveness::of(function);
    let allocation =
        Allocation::new(function, &live, [&GENERAL, &vectors, &[1, 2, 3, 4, 5, 6]], has_masks);
    (live, allocation)
}

pub(super) fn assemble(function: &mut Function, has_masks: bool) -> Assembled {
    split::at_loops(function);
    let (live, allocation) = allocate(function, has_masks);
    if allocation.slot_bytes == 0 {
        return emit(function, live, allocation, has_masks);
    }
    split::after_definitions(function, &|value| {
        matches!(allocation.places[value.index()], Some(Place::Slot(_)))
    });
    let (live, allocation) = allocate(function, has_masks);
    emit(function, live, allocation, has_masks)
}

fn emit<'f>(
    function: &'f Function,
    live: Liveness<'f>,
    allocation: Allocation,
    has_masks: bool,
) -> Assembled {
    let body = &function.body;
    let words = SLOTS + allocation.slot_bytes.next_multiple_of(64) as i32;
    let saved = words + (8 * live.words).next_multiple_of(64) as i32;
    let (scratch, mut a) = (saved + SAVED_BYTES, Assembler::default());
    let frame = scratch + live.scratch_bytes as i32 + 64;
    let has_vectors = body.has(|it| {
        matches!(it.op, Op::Store(access) if access.ty.is_vector())
            || it.outs.iter().any(|&out| function.ty(out).is_vector())
    });
    let (failed, cold) = (a.label(), Vec::new());
    let mut emitter = Emitter {
        function,
        live,
        allocation,
        has_masks,
        has_vectors,
        a,
        cold,
        failed,
        words,
        saved,
        scratch,
    };
    emitter.whole(frame);
    Assembled { bytes: emitter.a.finish(), frame: frame as usize }
}

impl Emitter<'_> {
    fn whole(&mut self, frame: i32) {
        const PAGE: i32 = 4096;
        let (body, stack) = (&self.function.body, Operand::Register(RSP));
        KEPT.iter().for_each(|&register| self.a.stack(0x50, register));
        self.move_word(RAX, stack);
        // A guard page must be touched before the pages beyond it.
        for _ in 0..frame / PAGE {
            self.a.arithmetic(true, integer::SUB, stack, PAGE);
            self.store_word(Operand::at(RSP, 0), RAX);
        }
        self.a.arithmetic(true, integer::SUB, stack, frame % PAGE);
        self.a.arithmetic(true, integer::AND, stack, -64);
        for (place, register) in [(OLD_STACK, RAX), (CONTEXT, RDI), (ARGUMENTS, RSI)] {
            self.store_word(place, register);
        }
        self.move_word(RAX, Operand::at(RDI, STOP));
        self.store_word(STOP_FLAG, RAX);
        self.move_word(RDX, Operand::Register(RSI));
        self.read_words(&body.params, Operand::at(RDX, 0));

        self.block(body);
        self.move_word(RDX, ARGUMENTS);
        self.write_words(Operand::at(RDX, 0), &body.results);
        self.a.load_immediate(RAX, 0);
        // A call that has failed leaves its status in `rax`.
        self.a.place(self.failed);
        self.clear_upper_halves();
        self.move_word(RSP, OLD_STACK);
        KEPT.iter().rev().for_each(|&register| self.a.stack(0x58, register));
        self.a.raw(&[0xc3]);
        while let Some(cold) = self.cold.pop() {
            self.cold_code(cold);
        }
    }

    /// They would slow the SSE code of a caller or a callee.
    fn clear_upper_halves(&mut self) {
        if self.has_vectors {
            self.a.raw(&[0xc5, 0xf8, 0x77]);
        }
    }

    fn class(&self, value: crate::Value) -> Class {
        Class::of(self.function.ty(value), self.has_masks)
    }
}
