//! Executable memory, the way into it, and the ways out that native code calls.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use memmap2::{Mmap, MmapMut};
use netc_kernels::{Bits, DType, scalar};

use super::{Context, Failed, cranelift};
use crate::Target;
use crate::ir::{Function, Instr, Loop, Op, Program};

/// The convention that native code has with Rust: System V's on x86-64, even on Windows.
macro_rules! convention {
    ($($(#[$meta:meta])* $visibility:vis unsafe fn $name:ident $params:tt -> $result:ty $body:block)*) => {$(
        #[cfg(target_arch = "x86_64")]
        $(#[$meta])* $visibility unsafe extern "sysv64" fn $name $params -> $result $body
        #[cfg(not(target_arch = "x86_64"))]
        $(#[$meta])* $visibility unsafe extern "C" fn $name $params -> $result $body
    )*};
}

/// Gives zero unless it has failed.
#[cfg(target_arch = "x86_64")]
type Entry = unsafe extern "sysv64" fn(*mut Context, *mut u64) -> u64;
#[cfg(not(target_arch = "x86_64"))]
type Entry = unsafe extern "C" fn(*mut Context, *mut u64) -> u64;

/// The places of the first two fields of a context.
pub(super) const STOP: i32 = 0;
pub(super) const MARK: i32 = 8;

/// The stack that the host may need below a frame.
const HOST_STACK: usize = 192 << 10;
/// A smaller frame fits on any thread's stack.
const SMALL_FRAME: usize = 16 << 10;

/// A function's bytes, which may lie anywhere that is aligned to 64, and the size of its frame.
pub(super) struct Assembled {
    pub bytes: Vec<u8>,
    pub frame: usize,
}

pub(super) struct Code {
    memory: Mmap,
    /// Where each function starts, and the size of its frame.
    functions: Vec<(usize, usize)>,
}

pub(super) fn can_run(target: Target) -> bool {
    static MAY_EXECUTE: LazyLock<bool> =
        LazyLock::new(|| MmapMut::map_anon(1).and_then(MmapMut::make_exec).is_ok());
    let has_back_end = match target {
        Target::Cranelift => cranelift::is_available(),
        #[cfg(target_arch = "x86_64")]
        _ => super::x86::is_available(target),
        #[cfg(not(target_arch = "x86_64"))]
        _ => false,
    };
    has_back_end && *MAY_EXECUTE
}

impl Code {
    pub fn new(program: &mut Program) -> Option<Self> {
        let (mut bytes, mut functions, target) = (Vec::new(), Vec::new(), program.target);
        for function in &mut program.functions {
            let assembled = match target {
                Target::Cranelift => cranelift::assemble(function)?,
                #[cfg(target_arch = "x86_64")]
                Target::Avx2 | Target::Avx512 => {
                    super::x86::assemble(function, target == Target::Avx512)
                }
                _ => return None,
            };
            bytes.resize(bytes.len().next_multiple_of(64), 0);
            functions.push((bytes.len(), assembled.frame));
            bytes.extend(assembled.bytes);
        }
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(&bytes);
        let memory = memory.make_exec().ok()?;
        cranelift::flush_instruction_cache(&memory)?;
        Some(Self { memory, functions })
    }

    /// # Safety
    /// As for [`Executable::run`](super::Executable::run).
    #[inline]
    pub unsafe fn call(
        &self,
        function: usize,
        context: &mut Context,
        words: &mut [u64],
    ) -> Result<(), Failed> {
        let (start, frame) = self.functions[function];
        // SAFETY: a function of this signature starts there, and the caller vouches for its accesses.
        let mut run = || unsafe {
            std::mem::transmute::<*const u8, Entry>(self.memory.as_ptr().add(start))(
                context,
                words.as_mut_ptr(),
            )
        };
        let status = match frame < SMALL_FRAME {
            true => run(),
            false => stacker::maybe_grow(frame + HOST_STACK, frame + 4 * HOST_STACK, run),
        };
        if status == 0 { Ok(()) } else { Err(Failed) }
    }
}

/// The function of Rust's that does an instruction with the host, and the two numbers that it is given.
/// Its signature is that of [`call_host`].
pub(super) fn way_out(instr: &Instr) -> (usize, [u64; 2]) {
    let count = instr.args.len().max(instr.outs.len()) as u64;
    match instr.op {
        Op::Call(crate::Call { callee, .. }) | Op::Position(callee) => {
            (call_host as *const () as usize, [callee.into(), count])
        }
        Op::Check { callee, .. } => (call_host as *const () as usize, [callee.into(), count - 1]),
        Op::Parallel { function, grain } => {
            let pair = |low: u32, high: u64| u64::from(low) | high << 32;
            (
                parallel as *const () as usize,
                [pair(function, grain.into()), pair(instr.site, count)],
            )
        }
        Op::Loop(_) => (give_up as *const () as usize, [instr.site.into(), 0]),
        op => unreachable!("{op} needs no host"),
    }
}

/// As [`way_out`], for arithmetic that has no instruction. It never fails.
pub(super) fn library(op: Op, dtype: DType) -> (usize, [u64; 2]) {
    match op {
        Op::Unary(op) => {
            (apply as *const () as usize, [scalar::unary(op, dtype) as usize as u64, 1])
        }
        Op::Binary(op) => {
            (apply as *const () as usize, [scalar::binary(op, dtype) as usize as u64, 2])
        }
        _ => unreachable!("{op} has an instruction"),
    }
}

/// How a loop looks for a request to stop.
pub(super) enum Poll {
    Never,
    EachTrip,
    /// When these bits of the counter are zero.
    Now(i32),
}

impl Poll {
    pub fn of(function: &Function, repeat: &Instr, is_innermost: bool) -> Self {
        /// So many trips of an innermost loop take milliseconds at most.
        const TRIPS: i64 = 1 << 16;
        let Op::Loop(Loop { step, .. }) = repeat.op else { unreachable!("it is a loop") };
        let span =
            function.most(repeat.args[1]).saturating_sub(function.interval(repeat.args[0]).low);
        match () {
            () if !is_innermost || function.known(repeat.args[1]) == Some(i64::MAX) => {
                Self::EachTrip
            }
            () if span / i64::from(step) <= TRIPS => Self::Never,
            () => Self::Now((TRIPS - i64::from(step)) as i32),
        }
    }
}

/// # Safety
/// `context` is that of the running function.
unsafe fn guarded(
    context: *mut Context,
    work: impl FnOnce(&mut Context) -> Result<(), Failed>,
) -> u64 {
    // SAFETY: native code leaves the context alone until this returns.
    let context = unsafe { &mut *context };
    match catch_unwind(AssertUnwindSafe(|| work(context))) {
        Ok(outcome) => outcome.is_err().into(),
        Err(payload) => {
            context.panic = Some(payload);
            1
        }
    }
}

convention! {
    unsafe fn call_host(context: *mut Context, words: *mut u64, callee: u64, count: u64) -> u64 {
        // SAFETY: native code passes its context, and so many words of its frame.
        unsafe {
            let words = std::slice::from_raw_parts_mut(words, count as usize);
            guarded(context, |context| context.host.call(callee as u32, words))
        }
    }

    unsafe fn parallel(context: *mut Context, words: *mut u64, first: u64, second: u64) -> u64 {
        let (function, grain, site) = (first as u32 as usize, (first >> 32) as i64, second as u32);
        // SAFETY: as in `call_host`.
        unsafe {
            let words = std::slice::from_raw_parts_mut(words, (second >> 32) as usize);
            guarded(context, |context| context.parallel(function, grain, site, words))
        }
    }

    unsafe fn give_up(context: *mut Context, _words: *mut u64, site: u64, _count: u64) -> u64 {
        // SAFETY: as in `call_host`.
        unsafe { guarded(context, |context| Err(context.host.give_up(site as u32))) }
    }

    unsafe fn apply(_context: *mut Context, words: *mut u64, run: u64, count: u64) -> u64 {
        // SAFETY: `library` has paired the function with the number of its operands, which are in `words`.
        unsafe {
            *words = match count {
                1 => std::mem::transmute::<usize, fn(Bits) -> Bits>(run as usize)(*words),
                _ => std::mem::transmute::<usize, fn(Bits, Bits) -> Bits>(run as usize)(*words, *words.add(1)),
            };
        }
        0
    }
}
