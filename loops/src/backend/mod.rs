//! The ways to run a program. They only translate, and all call the same host.

#[cfg(all(feature = "jit", not(target_family = "wasm")))]
mod cranelift;
mod interpret;
#[cfg(all(feature = "jit", not(target_family = "wasm")))]
mod native;
mod parallel;
#[cfg(all(test, any(unix, target_family = "wasm")))]
mod tests;
#[cfg(all(feature = "jit", target_family = "wasm"))]
mod wasm;
#[cfg(feature = "jit")]
mod ways_out;
#[cfg(all(feature = "jit", target_arch = "x86_64"))]
mod x86;

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

use netc_kernels::Stop;
#[cfg(all(feature = "jit", target_family = "wasm"))]
use wasm as native;

use crate::Target;
use crate::ir::{Program, Reduction};

/// The host knows why.
#[derive(Debug)]
pub struct Failed;

/// Takes its number, and the host of the thread that runs it.
pub type Task<'t> = dyn Fn(usize, &mut dyn Host) -> Result<(), Failed> + Sync + 't;

/// What a program calls for all that it does not do itself.
pub trait Host {
    /// `words` starts with the operands, as `Bits`, and has room for the results in their place.
    fn call(&mut self, callee: u32, words: &mut [u64]) -> Result<(), Failed>;

    fn stop(&self) -> &Stop;

    /// The loop at this site has seen a request to stop.
    fn give_up(&mut self, site: u32) -> Failed;

    /// Where profiled code puts each site that it reaches.
    fn mark(&self) -> &AtomicU32;

    fn threads(&self) -> usize;

    /// Runs each of the tasks once, on at most so many threads, for the loop at this site.
    fn share(&mut self, site: u32, threads: usize, tasks: usize, task: &Task)
    -> Result<(), Failed>;
}

pub struct Executable {
    code: Code,
    /// For each function.
    reductions: Vec<Vec<Reduction>>,
    words: usize,
}

enum Code {
    Interpreted(Vec<interpret::Routine>),
    #[cfg(feature = "jit")]
    Native(native::Code),
}

/// What running code is given. Native code knows the first two fields.
#[repr(C)]
struct Context<'c> {
    stop: *const u8,
    mark: *const AtomicU32,
    host: &'c mut dyn Host,
    executable: &'c Executable,
    /// From a print sink, say. It cannot unwind through native frames.
    panic: Option<Box<dyn Any + Send>>,
}

impl Context<'_> {
    #[inline]
    fn is_stopped(&self) -> bool {
        // SAFETY: it is the flag of the host's `Stop`, which is an atomic.
        let flag = unsafe { &*self.stop.cast::<AtomicU8>() };
        flag.load(Relaxed) != 0 || cfg!(target_family = "wasm") && self.host.stop().is_requested()
    }
}

pub(crate) fn can_run(target: Target) -> bool {
    #[cfg(feature = "jit")]
    return target == Target::Interpreter || native::can_run(target);
    #[cfg(not(feature = "jit"))]
    return target == Target::Interpreter;
}

impl Executable {
    /// What cannot be given native code after all is interpreted.
    pub fn new(program: Program) -> Self {
        let reductions =
            program.functions.iter().map(|function| function.reductions.clone()).collect();
        let entry = &program.functions[0].body;
        let words = entry.params.len().max(entry.results.len());
        #[cfg(feature = "jit")]
        let mut program = program;
        #[cfg(feature = "jit")]
        if let Some(code) = native::Code::new(&mut program) {
            return Self { code: Code::Native(code), reductions, words };
        }
        let routines = program.functions.iter().map(interpret::Routine::new).collect();
        Self { code: Code::Interpreted(routines), reductions, words }
    }

    /// How many words [`run`](Self::run) needs.
    pub fn words(&self) -> usize {
        self.words
    }

    /// Runs the entry on the first of `words`, and puts its results in their place.
    ///
    /// # Safety
    /// The arguments and the host must give the program memory for every access that it makes.
    #[inline]
    pub unsafe fn run(&self, host: &mut dyn Host, words: &mut [u64]) -> Result<(), Failed> {
        assert!(words.len() >= self.words);
        // SAFETY: the caller's promise.
        unsafe { self.call(0, host, words) }
    }

    /// As [`run`](Self::run), for any function. `words` must have room for its results.
    #[inline]
    unsafe fn call(
        &self,
        function: usize,
        host: &mut dyn Host,
        words: &mut [u64],
    ) -> Result<(), Failed> {
        let (stop, mark) = (host.stop().flag(), host.mark() as *const _);
        let mut context = Context { stop, mark, host, executable: self, panic: None };
        // SAFETY: the caller's promise.
        let outcome = unsafe {
            match &self.code {
                Code::Interpreted(routines) => routines[function].run(&mut context, words),
                #[cfg(feature = "jit")]
                Code::Native(code) => code.call(function, &mut context, words),
            }
        };
        context.panic.map_or(outcome, |payload| std::panic::resume_unwind(payload))
    }
}
