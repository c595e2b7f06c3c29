//! The functions of Rust's that generated code calls, and when it looks for a request to stop.

use std::panic::{AssertUnwindSafe, catch_unwind};

use netc_kernels::{Bits, DType, scalar};

use super::{Context, Failed};
use crate::ir::{Function, Instr, Loop, Op};

/// The convention that native code has with Rust: System V's on x86-64, even on Windows.
macro_rules! convention {
    ($($(#[$meta:meta])* $visibility:vis unsafe fn $name:ident $params:tt -> $result:ty $body:block)*) => {$(
        #[cfg(target_arch = "x86_64")]
        $(#[$meta])* $visibility unsafe extern "sysv64" fn $name $params -> $result $body
        #[cfg(not(target_arch = "x86_64"))]
        $(#[$meta])* $visibility unsafe extern "C" fn $name $params -> $result $body
    )*};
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
