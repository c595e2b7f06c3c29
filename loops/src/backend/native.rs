//! Executable memory, and the way into it.

use std::sync::LazyLock;

use memmap2::{Mmap, MmapMut};

use super::{Context, Failed, cranelift};
use crate::Target;
use crate::ir::Program;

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
        Target::Simd128 => cranelift::is_available(),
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
                Target::Simd128 => cranelift::assemble(function)?,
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
