//! The back end for a netc that is itself WebAssembly. It writes a module over the same memory, which
//! the JavaScript engine compiles.
//!
//! `control` lays out blocks and calls, `arithmetic` and `memory` choose instructions, `values` says
//! how a local holds each type, and `engine` makes and calls the module.

mod arithmetic;
mod control;
mod engine;
mod memory;
mod values;

pub(super) use engine::{Code, can_run};
use values::Locals;
use wasm_encoder::InstructionSink;

use crate::ir::Function;

// The parameters of a function, which are addresses.
const CONTEXT: u32 = 0;
const ARGUMENTS: u32 = 1;
/// For the operands and the results of a call.
const WORDS: u32 = 2;
const SCRATCH: u32 = 3;
const PARAMETERS: u32 = 4;

/// A function that gives zero unless it has failed, and the bytes that it needs at two of its parameters.
struct Assembled {
    body: wasm_encoder::Function,
    words: u32,
    scratch: u32,
}

struct Translator<'f> {
    function: &'f Function,
    bytes: Vec<u8>,
    locals: Locals,
    /// How many more instructions may run before the next look at the clock.
    fuel: u32,
    /// How many loops have been begun.
    loops: usize,
    words: u32,
    /// What the open blocks have taken of the scratch memory, and the most that they ever do.
    scratch_taken: u32,
    scratch: u32,
}

/// Gives nothing if the function is beyond the limits of engines.
fn assemble(function: &Function) -> Option<Assembled> {
    const MAX_BYTES: usize = 7_000_000;
    const MAX_LOCALS: usize = 40_000;
    let mut locals = Locals::new(function);
    let fuel = locals.take(wasm_encoder::ValType::I64);
    let (bytes, loops, words, scratch_taken, scratch) = Default::default();
    let mut t = Translator { function, bytes, locals, fuel, loops, words, scratch_taken, scratch };
    t.refuel();
    t.read_words(ARGUMENTS, &function.body.params);
    t.block(&function.body);
    t.write_words(ARGUMENTS, &function.body.results);
    t.ins().i32_const(0).end();
    (t.bytes.len() <= MAX_BYTES && t.locals.types.len() <= MAX_LOCALS).then(|| {
        let mut body = wasm_encoder::Function::new_with_locals_types(t.locals.types);
        body.raw(t.bytes);
        Assembled { body, words: t.words, scratch: t.scratch }
    })
}

impl Translator<'_> {
    fn ins(&mut self) -> InstructionSink<'_> {
        InstructionSink::new(&mut self.bytes)
    }
}
