//! What a tested function runs in: buffers between pages that nothing may touch, and a host.

use std::sync::atomic::AtomicU32;

use netc_kernels::{Bits, DType, Scalar, Stop, for_dtype, scalar};

use crate::{Failed, Host, Task};

// The host's callees.
pub(super) const POSITION: u32 = 0;
/// `condition, any`, where the condition is false.
pub(super) const CHECK: u32 = 1;
/// `n`, an int64.
pub(super) const PRINT: u32 = 2;
/// `pointer, offset` gives that int64, and the second adds one to it.
pub(super) const PEEK: u32 = 3;
pub(super) const BUMP: u32 = 4;
/// Asks the program to stop, and does not fail.
pub(super) const CANCEL: u32 = 5;
/// `n, x` gives `x` and a mixture of both. The place of the dtype of `x` in `DType::CORE` is added.
pub(super) const MIX: u32 = 6;

#[derive(Clone)]
pub(super) enum Argument {
    Scalar(Bits),
    Buffer(DType, Vec<Bits>),
}

pub(super) struct Outcome {
    printed: Vec<u64>,
    /// The results, and then each argument. A failure leaves them open.
    state: Option<Vec<Vec<Bits>>>,
}

impl Outcome {
    pub fn has_failed(&self) -> bool {
        self.state.is_none()
    }

    pub fn difference(expected: &Self, found: &Self) -> Option<String> {
        let (a, b) = match (&expected.state, &found.state) {
            _ if expected.printed != found.printed => {
                return Some(format!("printed {:?}, not {:?}", found.printed, expected.printed));
            }
            (None, None) => return None,
            (None, Some(_)) => return Some("did not fail".into()),
            (Some(_), None) => return Some("failed".into()),
            (Some(a), Some(b)) => (a, b),
        };
        a.iter().zip(b).enumerate().find_map(|(which, (a, b))| {
            let at = a.iter().zip(b).position(|(a, b)| a != b)?;
            let name = which.checked_sub(1).map_or("results".into(), |it| format!("%{it}"));
            Some(format!("{name}[{at}] is {:#x}, not {:#x}", b[at], a[at]))
        })
    }
}

/// Each buffer touches the forbidden page after it if `is_at_end`, and otherwise the one before.
pub(super) fn run(
    arguments: &[Argument],
    results: &[DType],
    threads: usize,
    is_at_end: bool,
    function: impl FnOnce(&mut dyn Host, &mut [u64]) -> Result<(), Failed>,
) -> Outcome {
    let (mut words, mut buffers) = (Vec::new(), Vec::new());
    for argument in arguments {
        let (word, buffer) = match argument {
            Argument::Scalar(bits) => (*bits, None),
            Argument::Buffer(dtype, elements) => {
                let buffer = Buffer::new(*dtype, elements, is_at_end);
                (buffer.start, Some(buffer))
            }
        };
        words.push(word);
        buffers.push(buffer);
    }
    words.resize(words.len().max(results.len()), 0);
    let mut host = Recorder { threads, ..Recorder::default() };
    let state = function(&mut host, &mut words).ok().map(|()| {
        let results = results.iter().zip(words).map(|(&dtype, word)| canonical(dtype, word));
        let buffers = buffers.iter().map(|it| it.as_ref().map_or(Vec::new(), Buffer::elements));
        std::iter::once(results.collect()).chain(buffers).collect()
    });
    Outcome { printed: host.printed, state }
}

/// Any NaN is as good as another.
fn canonical(dtype: DType, bits: Bits) -> Bits {
    let is_nan = f64::from_bits(scalar::cast(dtype, DType::Float64)(bits)).is_nan();
    if is_nan { Bits::MAX } else { bits }
}

/// # Safety
/// There must be such an element.
pub(super) unsafe fn read(pointer: u64, dtype: DType, at: usize) -> Bits {
    let start = std::ptr::with_exposed_provenance::<u8>(pointer as usize);
    // SAFETY: the caller's promise.
    for_dtype!(dtype, T => unsafe { start.cast::<T>().add(at).read() }.to_register())
}

/// # Safety
/// As for [`read`].
pub(super) unsafe fn write(pointer: u64, dtype: DType, at: usize, bits: Bits) {
    let start = std::ptr::with_exposed_provenance_mut::<u8>(pointer as usize);
    // SAFETY: the caller's promise.
    for_dtype!(dtype, T => unsafe { start.cast::<T>().add(at).write(T::from_register(bits)) })
}

/// It is a multiple of any processor's page.
const ROOM: usize = 1 << 20;

#[cfg(unix)]
fn new_room() -> u64 {
    const GUARD: usize = 64 << 10;
    // SAFETY: the mapping is new, and the room lies within it.
    unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        let all = libc::mmap(std::ptr::null_mut(), ROOM + 2 * GUARD, 0, flags, -1, 0);
        assert_ne!(all, libc::MAP_FAILED);
        let room = all.byte_add(GUARD);
        assert_eq!(libc::mprotect(room, ROOM, libc::PROT_READ | libc::PROT_WRITE), 0);
        room.expose_provenance() as u64
    }
}

/// WebAssembly has no forbidden pages.
#[cfg(not(unix))]
fn new_room() -> u64 {
    vec![0u64; ROOM / 8].leak().as_mut_ptr().expose_provenance() as u64
}

thread_local! {
    /// The starts of rooms that are not in use. Mapping them afresh would be most of a test's time.
    static ROOMS: std::cell::RefCell<Vec<u64>> = const { std::cell::RefCell::new(Vec::new()) };
}

struct Buffer {
    room: u64,
    start: u64,
    dtype: DType,
    count: usize,
}

impl Buffer {
    fn new(dtype: DType, elements: &[Bits], is_at_end: bool) -> Self {
        let room = ROOMS.with_borrow_mut(Vec::pop).unwrap_or_else(new_room);
        let spare = ROOM.checked_sub(elements.len() * dtype.size()).expect("it fits");
        let start = room + if is_at_end { spare as u64 } else { 0 };
        for (at, &bits) in elements.iter().enumerate() {
            // SAFETY: it fits.
            unsafe { write(start, dtype, at, bits) };
        }
        Self { room, start, dtype, count: elements.len() }
    }

    fn elements(&self) -> Vec<Bits> {
        // SAFETY: there are so many.
        let element = |at| canonical(self.dtype, unsafe { read(self.start, self.dtype, at) });
        (0..self.count).map(element).collect()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        ROOMS.with_borrow_mut(|rooms| rooms.push(self.room));
    }
}

#[derive(Default)]
struct Recorder {
    stop: Stop,
    mark: AtomicU32,
    threads: usize,
    has_shared: bool,
    printed: Vec<u64>,
}

impl Host for Recorder {
    fn call(&mut self, callee: u32, words: &mut [u64]) -> Result<(), Failed> {
        match callee {
            POSITION => {
                let (index, size) = (words[0] as i64, words[1] as i64);
                assert!(!(-size..size).contains(&index), "{index} is on an axis of {size}");
                return Err(Failed);
            }
            CHECK => {
                assert_eq!(words[0], 0, "the check holds");
                return Err(Failed);
            }
            CANCEL => self.stop.cancel(),
            PRINT => self.printed.push(words[0]),
            // SAFETY: a draft passes an element of one of its buffers.
            PEEK | BUMP => unsafe {
                let (pointer, at) = (words[0], words[1] as usize);
                words[0] = read(pointer, DType::Int64, at);
                if callee == BUMP {
                    write(pointer, DType::Int64, at, words[0].wrapping_add(1));
                }
            },
            _ => {
                let x = canonical(DType::CORE[(callee - MIX) as usize], words[1]);
                (words[0], words[1]) = (words[1], words[0].wrapping_mul(3) ^ x);
            }
        }
        Ok(())
    }

    fn stop(&self) -> &Stop {
        &self.stop
    }

    fn give_up(&mut self, _: u32) -> Failed {
        assert!(self.stop.is_requested());
        Failed
    }

    fn mark(&self) -> &AtomicU32 {
        &self.mark
    }

    fn threads(&self) -> usize {
        self.threads
    }

    /// Tasks run backward, which shows a dependence between them every time. Threads are slow to
    /// start, so only the first loop gets a second one.
    fn share(&mut self, _: u32, _: usize, tasks: usize, task: &Task) -> Result<(), Failed> {
        let run = |tasks: std::ops::Range<usize>| {
            tasks.rev().try_for_each(|at| task(at, &mut Self { threads: 1, ..Self::default() }))
        };
        if std::mem::replace(&mut self.has_shared, true) {
            return run(0..tasks);
        }
        std::thread::scope(|scope| {
            let other = scope.spawn(|| run(0..tasks / 2));
            run(tasks / 2..tasks).and(other.join().unwrap())
        })
    }
}
