//! How much memory the process may use. An allocator grants more than that, and the process is then
//! killed for touching it.

#[cfg(all(target_os = "linux", not(miri)))]
mod cgroup;

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Fault, Outcome};
use crate::Limit;

/// The bytes in the buffers of all threads.
static HELD: AtomicUsize = AtomicUsize::new(0);
/// What the system allowed when it was last asked. It is not asked for as little as this.
static ALLOWED: AtomicUsize = AtomicUsize::new(16 << 20);

pub(crate) fn hold(bytes: usize) {
    HELD.fetch_add(bytes, Relaxed);
}

pub(crate) fn release(bytes: usize) {
    HELD.fetch_sub(bytes, Relaxed);
}

/// Fails unless there is room for `bytes` beside the buffers.
pub fn check_room(bytes: usize) -> Outcome<()> {
    let needed = HELD.load(Relaxed).saturating_add(bytes);
    if needed <= ALLOWED.load(Relaxed) {
        return Ok(());
    }
    let total = usize::try_from(total()).unwrap_or(usize::MAX);
    // The rest is for code, stacks, nets and the allocator.
    let allowed = total - total / 16;
    ALLOWED.store(allowed, Relaxed);
    if needed <= allowed {
        return Ok(());
    }
    Err(Fault::past(Limit::ProcessMemory { needed, allowed }))
}

/// The bytes that the process may use, as they were when this was first asked.
pub fn capacity() -> usize {
    static CAPACITY: LazyLock<u64> = LazyLock::new(total);
    usize::try_from(*CAPACITY).unwrap_or(usize::MAX)
}

/// Fails unless the allocator would grant `bytes`, for a caller that would be aborted otherwise.
/// How much of a limited address space the allocator has mapped is known only to itself.
pub fn check_allocator(bytes: usize) -> Outcome<()> {
    if address_space() < u64::MAX {
        let mut trial = Vec::<u8>::new();
        trial.try_reserve_exact(bytes).map_err(|_| Fault::out_of_memory(bytes))?;
        std::hint::black_box(trial);
    }
    Ok(())
}

/// The least of what the machine has, and what the process's cgroups and resource limits allow.
#[cfg(all(target_os = "linux", not(miri)))]
fn total() -> u64 {
    // SAFETY: the structure is plain numbers, and the call only fills it.
    let info = unsafe {
        let mut info: libc::sysinfo = std::mem::zeroed();
        (libc::sysinfo(&mut info) == 0).then_some(info)
    };
    let [memory, swap] = info.map_or([u64::MAX; 2], |it| {
        [it.totalram, it.totalswap].map(|units| wide(units).saturating_mul(it.mem_unit.into()))
    });
    cgroup::limit("/proc/self".as_ref(), memory, swap).min(address_space())
}

/// What the resource limits allow the process to map.
#[cfg(all(target_os = "linux", not(miri)))]
fn address_space() -> u64 {
    let [data, all] = [libc::RLIMIT_DATA, libc::RLIMIT_AS].map(|resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the call only fills the structure, which it leaves alone if it fails.
        unsafe { libc::getrlimit(resource, &mut limit) };
        if limit.rlim_cur == libc::RLIM_INFINITY { u64::MAX } else { wide(limit.rlim_cur) }
    });
    data.min(all)
}

/// The width of C's integers depends on the target.
#[cfg(all(target_os = "linux", not(miri)))]
fn wide(number: impl Into<u64>) -> u64 {
    number.into()
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn total() -> u64 {
    address_space()
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn address_space() -> u64 {
    u64::MAX
}
