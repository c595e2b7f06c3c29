//! Cranelift's settings for this processor, and the step from its IR to bytes that can run.

use std::sync::{LazyLock, OnceLock};

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, Signature};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CodegenError, Context};
use memmap2::{Mmap, MmapMut};
use wasmtime_internal_jit_icache_coherence::{clear_cache, pipeline_flush_mt};

use crate::backend::native::Assembled;

pub(super) fn isa() -> Option<&'static dyn TargetIsa> {
    static ISA: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
        let mut flags = settings::builder();
        for (name, value) in [
            // The passes have done the work. An optimiser would also merge volatile loads.
            ("opt_level", "none"),
            ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            ("unwind_info", "false"),
        ] {
            flags.set(name, value).expect("it is a setting of Cranelift's");
        }
        let isa = cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()?;
        // Other processors may lack vectors, and before SSE4.1 Cranelift calls a library by name.
        let is_known = cfg!(any(target_arch = "aarch64", target_arch = "x86_64"));
        let has_words = cfg!(all(target_endian = "little", target_pointer_width = "64"));
        (is_known && has_words && isa.has_round()).then_some(isa)
    });
    ISA.as_deref()
}

/// The convention that native code has with Rust.
pub(super) fn convention(isa: &dyn TargetIsa) -> CallConv {
    if cfg!(target_arch = "x86_64") { CallConv::SystemV } else { isa.default_call_conv() }
}

/// That of a function from words to words.
pub(super) fn signature(call_conv: CallConv, params: usize, results: usize) -> Signature {
    let words = |count| vec![AbiParam::new(I64); count];
    Signature { params: words(params), returns: words(results), call_conv }
}

pub(super) fn compile(isa: &dyn TargetIsa, function: Function) -> Option<Assembled> {
    /// Cranelift's own frames are large when it is built without optimisation.
    const STACK: usize = if cfg!(debug_assertions) { 1 << 20 } else { 256 << 10 };
    let mut context = Context::for_function(function);
    let outcome = stacker::maybe_grow(STACK, 4 * STACK, || {
        context.compile(isa, &mut ControlPlane::default()).map(drop).map_err(|error| error.inner)
    });
    debug_assert!(
        matches!(
            outcome,
            Ok(()) | Err(CodegenError::ImplLimitExceeded | CodegenError::CodeTooLarge)
        ),
        "{outcome:?} in {}",
        context.func
    );
    let buffer = &context.compiled_code()?.buffer;
    debug_assert!(buffer.relocs().is_empty(), "the code depends on its address");
    let frame = buffer.frame_layout()?.frame_to_fp_offset as usize;
    buffer.relocs().is_empty().then(|| Assembled { bytes: buffer.data().to_vec(), frame })
}

/// The address and the signature of a function that keeps every register. It takes the operands of a
/// way out and then its address, and drops the status.
///
/// A plain call, however rare, would make the loop around it keep its floats in memory.
pub(super) fn preserving_call() -> Option<(usize, Signature)> {
    let own = || signature(CallConv::PreserveAll, 5, 0);
    static CODE: OnceLock<Option<Mmap>> = OnceLock::new();
    let code = CODE.get_or_init(|| {
        let (isa, mut function) = (isa()?, Function::new());
        function.signature = own();
        let way_out = function.import_signature(signature(convention(isa), 4, 1));
        let entry = function.dfg.make_block();
        let [operands @ .., callee] = [(); 5].map(|()| function.dfg.append_block_param(entry, I64));
        let mut c = FuncCursor::new(&mut function);
        c.insert_block(entry);
        c.ins().call_indirect(way_out, callee, &operands);
        c.ins().return_(&[]);

        let bytes = compile(isa, function)?.bytes;
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(&bytes);
        let memory = memory.make_exec().ok()?;
        flush_instruction_cache(&memory).map(|()| memory)
    });
    code.as_ref().map(|code| (code.as_ptr().expose_provenance(), own()))
}

/// Lets any thread run code that has just been written.
pub(in crate::backend) fn flush_instruction_cache(code: &[u8]) -> Option<()> {
    // SAFETY: the range is mapped, and the flush that other threads need comes next.
    unsafe { clear_cache(code.as_ptr().cast(), code.len()) }.ok()?;
    pipeline_flush_mt().ok()
}
