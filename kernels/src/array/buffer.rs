//! Reference-counted memory, and the pool that keeps it for reuse.

use std::alloc::{self, Layout};
use std::any::Any;
use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering, fence};

use crate::{DType, Fault, Limit, Outcome, element_count, memory};

/// The most bytes in one tensor.
pub const MAX_BYTES: usize = if usize::BITS > 40 { (1u64 << 40) as usize } else { 1 << 30 };
/// Also the size of a header.
pub(super) const ALIGN: usize = 64;
/// Sizes are rounded up to one of four steps in each doubling.
const CLASSES: usize = 4 * 42;
/// Outside a run, a smaller buffer is not worth the update of a count that all threads share.
const LEAST_COUNTED: usize = 1 << 16;

/// Sits in the cache line before the data.
#[repr(align(64))]
struct Header {
    references: AtomicUsize,
    capacity: usize,
    class: usize,
    /// What it adds to the count of the memory that the process holds.
    counted: usize,
    /// The next free buffer of this class, while in a pool.
    next: *mut Header,
    /// What keeps the data alive, if that is not this allocation.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

pub(super) struct Buffer(NonNull<Header>);

// SAFETY: the count is atomic, and the other fields change only through the last reference.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

/// Keeps a buffer alive, so that its holder decides when and to which pool it goes back.
#[derive(Clone)]
pub struct Lease(pub(super) Buffer);

impl Lease {
    /// Memory for an array of this type, whose elements are not yet written.
    #[inline]
    pub fn new(dtype: DType, shape: &[usize]) -> Outcome<Self> {
        Buffer::new(element_count(dtype, shape)? * dtype.size()).map(Self)
    }

    /// The start of the memory that [`new`](Self::new) has made.
    #[inline]
    pub fn data(&self) -> *mut u8 {
        self.0.data()
    }

    /// Whether dropping it would give the buffer to the active pool.
    #[inline]
    pub fn is_last(&self) -> bool {
        self.0.is_writable()
    }
}

thread_local! {
    static ACTIVE: Cell<*mut Pool> = const { Cell::new(ptr::null_mut()) };
}

/// Whether each buffer is an allocation of just its size, so that a memory checker sees every overrun.
#[inline(always)]
pub(super) fn is_exact() -> bool {
    static IS_ASKED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("NETC_EXACT_BUFFERS").is_some());
    cfg!(test) && *IS_ASKED
}

/// The class that holds `bytes`, and its capacity.
#[inline]
fn size_class(bytes: usize) -> (usize, usize) {
    if is_exact() {
        return (0, bytes);
    }
    let last = bytes.max(ALIGN) - 1;
    let shift = last.ilog2() as usize - 2;
    let step = last >> shift;
    (4 * shift + step - 4, (step + 1) << shift)
}

fn layout(capacity: usize) -> Layout {
    Layout::from_size_align(ALIGN + capacity, ALIGN).expect("the capacity is within MAX_BYTES")
}

/// Large tensors are several times faster to fill, and faster to read, in huge pages.
#[cfg(all(target_os = "linux", not(miri)))]
#[inline(never)]
fn advise_huge_pages(data: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    // Only pages that the tensor covers, so that it takes no more memory.
    let skipped = data.addr().wrapping_neg() % HUGE_PAGE;
    let length = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range is within the allocation, and the advice leaves its contents alone.
        unsafe { libc::madvise(data.add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn advise_huge_pages(_: *mut u8, _: usize) {}

impl Buffer {
    /// Room for `bytes`, which is at most `MAX_BYTES`, from the active pool if there is one.
    #[inline(always)]
    pub fn new(bytes: usize) -> Outcome<Self> {
        let (class, capacity) = size_class(bytes);
        // SAFETY: `Pool::enter` holds the pool exclusively for as long as it is active.
        if let Some(pool) = unsafe { ACTIVE.get().as_mut() } {
            pool.charge(capacity)?;
            if let Some(header) = NonNull::new(pool.free[class]) {
                // SAFETY: the pool alone refers to a free buffer, whose count is still one.
                pool.free[class] = unsafe { header.as_ref().next };
                pool.idle -= capacity;
                return Ok(Self(header));
            }
        }
        Self::from_system(bytes)
    }

    #[cold]
    fn from_system(bytes: usize) -> Outcome<Self> {
        // SAFETY: as in `new`.
        let pool = unsafe { ACTIVE.get().as_mut() };
        let counted = if pool.is_some() || bytes >= LEAST_COUNTED { ALIGN + bytes } else { 0 };
        if let Some(pool) = pool
            && (pool.live + pool.idle > pool.limit || memory::check_room(counted).is_err())
        {
            pool.trim();
        }
        if counted > 0 {
            memory::check_room(counted).inspect_err(|_| Pool::refuse(counted))?;
        }
        Self::allocate(size_class(bytes), counted, None)
            .inspect(|new| advise_huge_pages(new.data(), bytes))
    }

    /// A read-only buffer that only keeps `owner` alive.
    pub fn owning(owner: Box<dyn Any + Send + Sync>) -> Outcome<Self> {
        Self::allocate((0, 0), 0, Some(owner))
    }

    #[inline(never)]
    fn allocate(
        (class, capacity): (usize, usize),
        counted: usize,
        owner: Option<Box<dyn Any + Send + Sync>>,
    ) -> Outcome<Self> {
        // SAFETY: the layout is never empty.
        let header = NonNull::new(unsafe { alloc::alloc(layout(capacity)) }.cast::<Header>())
            .ok_or_else(|| Fault::out_of_memory(capacity))?;
        if counted > 0 {
            memory::hold(counted);
        }
        let (references, next) = (AtomicUsize::new(1), ptr::null_mut());
        // SAFETY: the allocation starts with room for a header, suitably aligned.
        unsafe { header.write(Header { references, capacity, class, counted, next, owner }) };
        Ok(Self(header))
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the header lives as long as any reference to the buffer.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn data(&self) -> *mut u8 {
        self.0.as_ptr().cast::<u8>().wrapping_add(ALIGN)
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.header().capacity
    }

    #[inline]
    pub fn is_writable(&self) -> bool {
        self.header().references.load(Ordering::Acquire) == 1 && self.header().owner.is_none()
    }

    #[inline]
    pub fn is_same(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Clone for Buffer {
    #[inline]
    fn clone(&self) -> Self {
        self.header().references.fetch_add(1, Ordering::Relaxed);
        Self(self.0)
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        let references = &self.header().references;
        // Most buffers have one owner, which need not pay for an atomic update.
        if references.load(Ordering::Acquire) != 1 {
            if references.fetch_sub(1, Ordering::Release) != 1 {
                return;
            }
            fence(Ordering::Acquire);
            references.store(1, Ordering::Relaxed);
        }
        // SAFETY: this was the last reference, and `Pool::enter` holds the pool exclusively.
        unsafe {
            let header = self.0.as_ptr();
            match ACTIVE.get().as_mut() {
                Some(pool) if (*header).owner.is_none() && !is_exact() => {
                    pool.live = pool.live.saturating_sub((*header).capacity);
                    pool.idle += (*header).capacity;
                    (*header).next = std::mem::replace(&mut pool.free[(*header).class], header);
                }
                _ => free(header),
            }
        }
    }
}

/// # Safety
/// Nothing else may refer to `header`.
#[inline(never)]
unsafe fn free(header: *mut Header) {
    // SAFETY: the header came from `Buffer::allocate`, with this layout.
    unsafe {
        let Header { capacity, counted, .. } = header.read();
        alloc::dealloc(header.cast(), layout(capacity));
        if counted > 0 {
            memory::release(counted);
        }
    }
}

/// Free buffers by size. While a pool is entered, the thread's arrays come from it and go back to it.
pub struct Pool {
    free: Box<[*mut Header; CLASSES]>,
    /// Bytes handed out since the pool was entered and not yet returned.
    live: usize,
    idle: usize,
    limit: usize,
    /// The bytes that were last refused since it was entered.
    refused: Option<usize>,
}

// SAFETY: a pool alone refers to its free buffers.
unsafe impl Send for Pool {}

impl Default for Pool {
    fn default() -> Self {
        Self {
            free: Box::new([ptr::null_mut(); CLASSES]),
            live: 0,
            idle: 0,
            limit: usize::MAX,
            refused: None,
        }
    }
}

impl Pool {
    /// Runs `work` with this pool active, allowing it `limit` bytes at a time.
    #[inline]
    pub fn enter<R>(&mut self, limit: usize, work: impl FnOnce() -> R) -> R {
        struct Leave(*mut Pool);
        impl Drop for Leave {
            fn drop(&mut self) {
                ACTIVE.set(self.0);
            }
        }
        (self.live, self.limit, self.refused) = (0, limit, None);
        let _leave = Leave(ACTIVE.replace(self));
        work()
    }

    /// What the active pool may still hand out.
    pub fn room() -> usize {
        // SAFETY: `enter` holds the pool exclusively for as long as it is active.
        unsafe { ACTIVE.get().as_ref() }.map_or(usize::MAX, |pool| pool.limit - pool.live)
    }

    /// Counts memory that is not an array's against the active pool's limit.
    pub fn reserve(bytes: usize) -> Outcome<()> {
        // SAFETY: `enter` holds the pool exclusively for as long as it is active.
        let Some(pool) = (unsafe { ACTIVE.get().as_mut() }) else {
            return memory::check_room(bytes);
        };
        pool.charge(bytes)?;
        // It doubles a list or a text, whose old half is not among the buffers.
        let whole = bytes.saturating_mul(2);
        memory::check_room(whole).or_else(|_| {
            pool.trim();
            memory::check_room(whole).inspect_err(|_| pool.refused = Some(bytes))
        })
    }

    /// As [`reserve`](Self::reserve), for memory that is soon freed.
    pub fn check_room(bytes: usize) -> Outcome<()> {
        Self::reserve(bytes)?;
        // SAFETY: as in `reserve`.
        if let Some(pool) = unsafe { ACTIVE.get().as_mut() } {
            pool.live -= bytes;
        }
        Ok(())
    }

    #[inline]
    fn charge(&mut self, bytes: usize) -> Outcome<()> {
        if bytes > self.limit - self.live {
            return Err(self.exhausted(bytes));
        }
        self.live += bytes;
        Ok(())
    }

    #[cold]
    fn exhausted(&mut self, bytes: usize) -> Fault {
        self.refused = Some(bytes);
        Fault::past(Limit::RunMemory { limit: self.limit, live: self.live, needed: bytes })
    }

    fn refuse(bytes: usize) {
        // SAFETY: `enter` holds the pool exclusively for as long as it is active.
        if let Some(pool) = unsafe { ACTIVE.get().as_mut() } {
            pool.refused = Some(bytes);
        }
    }

    /// The size of the request for which there was no room, if that is how the last work ended.
    pub fn refused(&self) -> Option<usize> {
        self.refused
    }

    /// Gives every free buffer back to the system.
    fn trim(&mut self) {
        for list in self.free.iter_mut() {
            while !list.is_null() {
                // SAFETY: the pool alone refers to a free buffer.
                unsafe { free(std::mem::replace(list, (**list).next)) };
            }
        }
        self.idle = 0;
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.trim();
    }
}
