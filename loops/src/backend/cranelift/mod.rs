//! The back end for AArch64, and for x86-64 without AVX2. It translates to Cranelift's IR.
//!
//! `control` lays out blocks and calls, `arithmetic` and `memory` choose instructions, `values` says
//! how a register holds each type, and `machine` turns the result into bytes.

mod arithmetic;
mod control;
mod machine;
mod memory;
mod values;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self as clif, InstBuilder, StackSlotData, StackSlotKind};
use cranelift_codegen::isa::TargetIsa;
pub(super) use machine::flush_instruction_cache;
use memory::ACCESS;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use values::Preheader;

use super::native::{Assembled, STOP};
use crate::ir::{Function, Value};

type Registers = SmallVec<[clif::Value; 4]>;

pub(super) fn is_available() -> bool {
    machine::isa().is_some()
}

/// Gives nothing if the function is beyond Cranelift's limits.
pub(super) fn assemble(function: &Function) -> Option<Assembled> {
    /// A larger function is interpreted, since Cranelift would take seconds and cannot be stopped.
    const MAX_SIZE: usize = 100_000;
    let isa = machine::isa().filter(|_| function.body.size() <= MAX_SIZE)?;
    let mut translated = clif::Function::new();
    translated.signature = machine::signature(machine::convention(isa), 2, 1);
    Translator::new(function, isa, &mut translated).whole();
    machine::compile(isa, translated)
}

struct Translator<'f> {
    function: &'f Function,
    isa: &'static dyn TargetIsa,
    c: FuncCursor<'f>,
    /// For each value that has been defined. Constants have none.
    registers: Vec<Option<clif::Value>>,
    /// That of the innermost loop, unless this code runs more seldom than the loop starts.
    preheader: Option<Preheader>,
    /// What this block has worked out from a pointer, a subscript and the size of an element.
    addresses: FxHashMap<(Value, Value, usize), clif::Value>,
    is_cold: bool,
    /// How many loops have been begun.
    loops: usize,

    context: clif::Value,
    arguments: clif::Value,
    stop_flag: clif::Value,
    /// Takes the status, and returns it.
    failed: clif::Block,
    /// The signature of the ways out.
    way_out: clif::SigRef,
    /// For the operands and the results of a call.
    words: clif::StackSlot,
    scratch: clif::StackSlot,
    /// What the open blocks have taken of `scratch`.
    scratch_bytes: u32,
}

impl<'f> Translator<'f> {
    fn new(
        function: &'f Function,
        isa: &'static dyn TargetIsa,
        translated: &'f mut clif::Function,
    ) -> Self {
        let way_out =
            translated.import_signature(machine::signature(machine::convention(isa), 4, 1));
        let [words, scratch] = [(); 2].map(|()| {
            translated.create_sized_stack_slot(StackSlotData::new(
                StackSlotKind::ExplicitSlot,
                0,
                4,
            ))
        });
        let [entry, failed] = [(); 2].map(|()| translated.dfg.make_block());
        let [context, arguments] = [(); 2].map(|()| translated.dfg.append_block_param(entry, I64));
        let mut c = FuncCursor::new(translated);
        c.insert_block(entry);
        let stop_flag = c.ins().load(I64, ACCESS, context, STOP);
        Self {
            function,
            isa,
            c,
            registers: vec![None; function.values.len()],
            preheader: None,
            addresses: FxHashMap::default(),
            is_cold: false,
            loops: 0,
            context,
            arguments,
            stop_flag,
            failed,
            way_out,
            words,
            scratch,
            scratch_bytes: 0,
        }
    }

    fn whole(mut self) {
        let body = &self.function.body;
        self.read_words(&body.params, self.arguments);
        self.block(body);
        self.write_words(self.arguments, &body.results);
        let success = self.int(0);
        self.c.ins().return_(&[success]);

        let status = self.c.func.dfg.append_block_param(self.failed, I64);
        self.enter_cold(self.failed);
        self.c.ins().return_(&[status]);
    }
}
