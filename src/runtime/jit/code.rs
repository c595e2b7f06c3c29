//! Executable memory, and the way into it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::thread;

use cranelift_codegen::Context;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{AbiParam, InstBuilder, Signature, types};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module};

use super::region::Region;
use super::translate::{Target, Translator};
use super::{Assumptions, Host, interpret};
use crate::kernels::{Bits, Outcome, Stop};
use crate::runtime::Plan;

/// Takes the host, the scalar registers, the table and the stop flag. Gives the step at which it left.
type Entry = unsafe extern "C" fn(*mut Host, *mut Bits, *mut u64, *const u8) -> usize;

pub(super) struct Code {
    entry: Entry,
    _memory: Memory,
}

/// The lock is never contended. It only lets threads share a module that they do not touch.
struct Memory(Mutex<Option<JITModule>>);

/// The code for a loop under some assumptions, for all the sessions of a plan.
#[derive(Default)]
pub(super) struct Version {
    is_begun: AtomicBool,
    /// `None` if this machine has no back end, or denies executable memory.
    code: Arc<OnceLock<Option<Code>>>,
}

impl Version {
    /// Cranelift cannot be interrupted, so it gets a thread of its own for a large loop. A run that
    /// is stopped meanwhile leaves it to finish, for the next.
    pub fn code(
        &self,
        plan: &Plan,
        region: &Region,
        assumed: Assumptions,
        stop: &Stop,
    ) -> Outcome<Option<&Code>> {
        if self.code.get().is_none() && !self.is_begun.swap(true, Relaxed) {
            // A panic must not leave other sessions waiting.
            let settled = Settled(self.code.clone());
            if let Some(draft) = Draft::new(plan, region, assumed) {
                let finish = move || settled.by(draft.finish());
                if region.is_large {
                    // Without a thread, the loop stays interpreted.
                    _ = thread::Builder::new().name("netc-jit".into()).spawn(finish);
                } else {
                    finish();
                }
            }
        }
        loop {
            if let Some(code) = self.code.get() {
                return Ok(code.as_ref());
            }
            stop.heed()?;
            thread::sleep(Stop::POLL);
        }
    }
}

struct Settled(Arc<OnceLock<Option<Code>>>);

impl Settled {
    fn by(self, code: Option<Code>) {
        _ = self.0.set(code);
    }
}

impl Drop for Settled {
    fn drop(&mut self) {
        _ = self.0.set(None);
    }
}

/// Functions in Cranelift's IR, of which the last is the entry.
struct Draft {
    memory: Memory,
    functions: [(FuncId, Context); 2],
}

impl Draft {
    fn new(plan: &Plan, region: &Region, assumed: Assumptions) -> Option<Self> {
        static ISA: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(host_isa);
        let builder = JITBuilder::with_isa(ISA.clone()?, cranelift_module::default_libcall_names());
        let mut memory = Memory(Mutex::new(Some(JITModule::new(builder))));
        let module = memory.0.get_mut().ok()?.as_mut()?;
        let target = Target {
            convention: module.isa().default_call_conv(),
            can_round: module.isa().has_round(),
        };

        // Rare calls go through a function that saves every register, so the loop need not.
        let preserving = write(module, signature(CallConv::PreserveAll, 2, 0), |_, b| {
            let arguments = b.block_params(b.current_block().expect("the entry block")).to_vec();
            let signature = b.import_signature(signature(target.convention, 2, 0));
            let callee = b.ins().iconst(types::I64, interpret as *const () as i64);
            b.ins().call_indirect(signature, callee, &arguments);
            b.ins().return_(&[]);
        })?;
        let main = write(module, signature(target.convention, 4, 1), |module, b| {
            let preserving = module.declare_func_in_func(preserving.0, b.func);
            // Each function is allocated by itself, perhaps further away than a relative call reaches.
            b.func.dfg.ext_funcs[preserving].colocated = false;
            Translator::new(plan, region, target, assumed, preserving, b).function();
        })?;
        Some(Self { memory, functions: [preserving, main] })
    }

    fn finish(self) -> Option<Code> {
        let Self { mut memory, functions } = self;
        let (module, main) = (memory.0.get_mut().ok()?.as_mut()?, functions[1].0);
        for (id, mut context) in functions {
            let defined = module.define_function(id, &mut context);
            debug_assert!(defined.is_ok(), "{defined:?}");
            defined.ok()?;
            let relocations = context.compiled_code()?.buffer.relocs();
            debug_assert!(
                relocations.iter().all(|relocation| relocation.kind == Reloc::Abs8),
                "the code depends on the distance to other code"
            );
        }
        module.finalize_definitions().ok()?;
        // SAFETY: the function has this signature, and lives as long as the module.
        let entry =
            unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(main)) };
        Some(Code { entry, _memory: memory })
    }
}

impl Code {
    /// # Safety
    /// The arguments must belong to a run of the plan and the region that the code was made for.
    pub unsafe fn call(
        &self,
        host: &mut Host,
        scalars: *mut Bits,
        table: *mut u64,
        stop: *const u8,
    ) -> usize {
        // SAFETY: the code checks each position against the table, for which the caller vouches.
        unsafe { (self.entry)(host, scalars, table, stop) }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(module) = self.0.get_mut().ok().and_then(Option::take) {
            // SAFETY: the code runs only while its `Code` is borrowed.
            unsafe { module.free_memory() };
        }
    }
}

fn host_isa() -> Option<OwnedTargetIsa> {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", "speed"),
        ("enable_verifier", if cfg!(test) { "true" } else { "false" }),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("unwind_info", "false"),
    ] {
        flags.set(name, value).expect("a setting of Cranelift's");
    }
    let isa = cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()?;
    (isa.pointer_type() == types::I64).then_some(isa)
}

/// A function from words to words.
pub(super) fn signature(convention: CallConv, params: usize, results: usize) -> Signature {
    let words = |count| vec![AbiParam::new(types::I64); count];
    Signature { params: words(params), returns: words(results), call_conv: convention }
}

fn write(
    module: &mut JITModule,
    signature: Signature,
    body: impl FnOnce(&mut JITModule, &mut FunctionBuilder),
) -> Option<(FuncId, Context)> {
    let id = module.declare_anonymous_function(&signature).ok()?;
    let (mut context, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    context.func.signature = signature;
    let mut b = FunctionBuilder::new(&mut context.func, &mut scratch);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    b.seal_block(entry);
    body(module, &mut b);
    b.seal_all_blocks();
    b.finalize(module.target_config());
    Some((id, context))
}
