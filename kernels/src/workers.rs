//! The threads that share a kernel's work.
//!
//! The tasks of a job are dealt out in equal ranges, one to each thread's lane. A thread empties
//! its own lane from the front and then the others from the back. So a task tends to run where it
//! ran last time, and nobody waits for a thread that is slow to wake.

use std::any::Any;
use std::cell::UnsafeCell;
use std::hint::spin_loop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Outcome, Process, Stop};

/// The most threads in one session.
const MAX_THREADS: usize = 1024;
/// How long an idle thread watches for the next job before it sleeps.
const PATIENCE: Duration = Duration::from_micros(500);
/// How often a waiting thread looks before it offers its core to another.
const SPINS: usize = 256;

/// Takes the number of a task and that of the thread which runs it.
type Task<'t> = dyn Fn(usize, usize) + Sync + 't;

/// One session's threads, and what can stop them.
pub struct Workers {
    count: usize,
    /// Whether a job is on, so that one started inside it runs serially.
    busy: AtomicBool,
    team: OnceLock<Team>,
    stop: Option<Arc<Stop>>,
}

impl Workers {
    /// Up to `count` threads, the caller's among them. None starts until a kernel needs it.
    pub fn new(count: usize) -> Self {
        let count = count.clamp(1, MAX_THREADS);
        Self { count, busy: AtomicBool::new(false), team: OnceLock::new(), stop: None }
    }

    pub fn stopped_by(self, stop: Arc<Stop>) -> Self {
        Self { stop: Some(stop), ..self }
    }

    /// The calling thread alone, with the same stop.
    pub(crate) fn alone(&self) -> Self {
        Self { stop: self.stop.clone(), ..Self::new(1) }
    }

    #[inline(always)]
    pub fn is_stopped(&self) -> bool {
        self.stop.as_deref().is_some_and(Stop::is_requested)
    }

    #[inline(always)]
    pub fn heed_stop(&self) -> Outcome<()> {
        self.stop.as_deref().map_or(Ok(()), Stop::heed)
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// Calls `task(0)` to `task(tasks - 1)`, each once, and returns when all have ended.
    /// Once there is a request to stop, it starts no more and fails, so a task may give up too.
    #[inline]
    pub fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) -> Outcome<()> {
        self.run_on(self.count, tasks, &|index, _| task(index))
    }

    /// As [`run`](Self::run), on at most `threads` threads. A task's second argument is below
    /// `threads` and differs between tasks that run at the same time, so it can select scratch
    /// memory.
    pub fn run_on(&self, threads: usize, tasks: usize, task: &Task) -> Outcome<()> {
        let threads = threads.min(self.count).min(tasks);
        if threads < 2 || tasks > Range::MAX || self.busy.swap(true, Acquire) {
            return (0..tasks).try_for_each(|index| {
                task(index, 0);
                self.heed_stop()
            });
        }
        let team = self.team.get_or_init(|| Team::start(self.count, self.stop.clone()));
        let panic = team.run(threads, tasks, task);
        self.busy.store(false, Release);
        if let Some(payload) = panic {
            resume_unwind(payload);
        }
        self.heed_stop()
    }

    /// Tells idle threads to sleep, because a run has ended.
    #[inline]
    pub fn rest(&self) {
        if let Some(team) = self.team.get() {
            team.board.resting.store(true, Relaxed);
        }
    }
}

struct Team {
    board: Arc<Board>,
    /// The thread of lane `i + 1`; lane 0 is the caller's.
    threads: Vec<JoinHandle<()>>,
    /// What `Board::finished` was when the last job ended. Reading that would fetch it from a worker.
    finished: AtomicUsize,
    process: Process,
}

impl Team {
    #[cold]
    fn start(count: usize, stop: Option<Arc<Stop>>) -> Self {
        let lanes = (0..count).map(|_| Lane::default()).collect();
        let board = Arc::new(Board { lanes, stop, ..Board::default() });
        let spawn = |lane| {
            let board = Arc::clone(&board);
            thread::Builder::new().name("netc-worker".into()).spawn(move || board.serve(lane)).ok()
        };
        let threads = (1..count).map_while(spawn).collect();
        Self { board, threads, finished: AtomicUsize::new(0), process: Process::current() }
    }

    /// Returns the payload of a task that panicked.
    fn run(&self, threads: usize, tasks: usize, task: &Task) -> Option<Box<dyn Any + Send>> {
        let board = &*self.board;
        let threads = threads.min(self.threads.len() + 1);
        if board.resting.load(Relaxed) {
            board.resting.store(false, Relaxed);
        }
        // SAFETY: a thread uses the task only while it holds a claim, and this call outlasts them
        // all.
        let task = unsafe { std::mem::transmute::<&Task, &'static Task<'static>>(task) };

        let bound = |lane: usize| (lane as u64 * tasks as u64).div_ceil(threads as u64);
        for (index, lane) in board.lanes[..threads].iter().enumerate().rev() {
            // SAFETY: the lane is empty and the last job has ended, so nobody holds a claim on it.
            unsafe { *lane.task.get() = Some(task) };
            lane.range.store(Range::new(bound(index), bound(index + 1), threads).0, SeqCst);
            if lane.asleep.load(SeqCst) && lane.asleep.swap(false, SeqCst) {
                self.threads[index - 1].thread().unpark();
            }
        }
        let own: usize = (0..threads).map(|owner| board.work(0, owner)).sum();
        let goal = self.finished.load(Relaxed).wrapping_add(tasks - own);
        while !spin_until(|| board.finished.0.load(Acquire) == goal) {
            thread::yield_now();
        }
        self.finished.store(goal, Relaxed);
        if !board.panicked.load(Relaxed) {
            return None;
        }
        board.panicked.store(false, Relaxed);
        board.panic.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if !self.process.is_current() {
            // The threads are the parent's, and can be neither joined nor detached here.
            return std::mem::forget(std::mem::take(&mut self.threads));
        }
        self.board.closed.store(true, SeqCst);
        self.board.resting.store(true, Relaxed);
        self.threads.iter().for_each(|handle| handle.thread().unpark());
        for handle in self.threads.drain(..) {
            // A worker catches the panics of its tasks, so there is no error to pass on.
            _ = handle.join();
        }
    }
}

/// What the threads of a team share.
#[derive(Default)]
struct Board {
    lanes: Box<[Lane]>,
    stop: Option<Arc<Stop>>,
    /// The tasks that workers have finished, in all jobs so far.
    finished: Apart<AtomicUsize>,
    resting: AtomicBool,
    closed: AtomicBool,
    panicked: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Board {
    /// The life of a worker.
    fn serve(&self, me: usize) {
        let lane = &self.lanes[me];
        let has_work = || !Range(lane.range.load(SeqCst)).is_empty();
        let mut idle_since = None;
        while !self.closed.load(SeqCst) {
            if spin_until(has_work) {
                for owner in (me..Range(lane.range.load(Relaxed)).threads()).chain(0..me) {
                    // Told at once, since looking into another lane is slow.
                    if let count @ 1.. = self.work(me, owner) {
                        self.finished.0.fetch_add(count, Release);
                    }
                }
                idle_since = None;
            } else if !self.resting.load(Relaxed)
                && idle_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE
            {
                thread::yield_now();
            } else {
                // Either the caller sees this flag, or this thread sees the caller's range.
                lane.asleep.store(true, SeqCst);
                if !has_work() {
                    thread::park();
                }
                lane.asleep.store(false, SeqCst);
                idle_since = None;
            }
        }
    }

    /// Runs tasks on thread `me` until the lane of `owner` is empty, and gives their number.
    fn work(&self, me: usize, owner: usize) -> usize {
        let mut finished = 0;
        while let Some((index, task)) = self.lanes[owner].claim(me, owner == me) {
            if !self.stop.as_deref().is_some_and(Stop::is_requested)
                && let Err(payload) = catch_unwind(AssertUnwindSafe(|| task(index, me)))
            {
                *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
                self.panicked.store(true, Relaxed);
            }
            finished += 1;
        }
        finished
    }
}

/// One thread's share of a job, in a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Lane {
    range: AtomicU64,
    task: UnsafeCell<Option<&'static Task<'static>>>,
    asleep: AtomicBool,
}

// SAFETY: `task` is written only between jobs, and read only under a claim on `range`.
unsafe impl Sync for Lane {}

impl Lane {
    /// Takes one task for thread `me`, which may have come late and find a job that is not for it.
    fn claim(&self, me: usize, front: bool) -> Option<(usize, &'static Task<'static>)> {
        let shrink = |bits| {
            let range = Range(bits);
            let shrunk = if front { bits + 1 } else { bits.wrapping_sub(1 << Range::BITS) };
            (!range.is_empty() && me < range.threads()).then_some(shrunk)
        };
        let range = Range(self.range.fetch_update(Acquire, Relaxed, shrink).ok()?);
        let index = if front { range.start() } else { range.end() - 1 };
        // SAFETY: the job cannot end, and so no other can begin, until this task is reported
        // finished.
        unsafe { *self.task.get() }.map(|task| (index, task))
    }
}

/// The unclaimed tasks of a lane and the number of threads in their job, in one atomic word.
#[derive(Clone, Copy)]
struct Range(u64);

impl Range {
    const BITS: u32 = 26;
    const MAX: usize = (1 << Self::BITS) - 1;

    fn new(start: u64, end: u64, threads: usize) -> Self {
        Self(start | end << Self::BITS | (threads as u64) << (2 * Self::BITS))
    }

    fn start(self) -> usize {
        self.0 as usize & Self::MAX
    }

    fn end(self) -> usize {
        (self.0 >> Self::BITS) as usize & Self::MAX
    }

    fn threads(self) -> usize {
        (self.0 >> (2 * Self::BITS)) as usize
    }

    fn is_empty(self) -> bool {
        self.start() == self.end()
    }
}

/// Shares its cache line with nothing.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

/// Whether `ready` came true within a few microseconds.
fn spin_until(ready: impl Fn() -> bool) -> bool {
    for _ in 0..SPINS {
        if ready() {
            return true;
        }
        spin_loop();
    }
    false
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn each_task_runs_once_and_has_its_thread_number_to_itself() {
        let (workers, mut rng) = (Workers::new(4), fastrand::Rng::with_seed(1));
        for _ in 0..2000 {
            let (threads, tasks) = (rng.usize(1..6), rng.usize(0..12));
            let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
            let taken: Vec<_> = (0..threads).map(|_| AtomicBool::new(false)).collect();
            workers
                .run_on(threads, tasks, &|index, thread| {
                    assert!(!taken[thread].swap(true, SeqCst));
                    workers.run(3, &|_| _ = runs[index].fetch_add(1, Relaxed)).unwrap();
                    taken[thread].store(false, SeqCst);
                })
                .unwrap();
            assert!(runs.iter().all(|count| count.load(Relaxed) == 3));
            if rng.bool() {
                workers.rest();
            }
        }
    }

    #[test]
    fn threads_start_late_wake_from_rest_and_pass_on_a_panic() {
        let (workers, barrier) = (Workers::new(3), Barrier::new(3));
        workers.run(1, &|_| {}).unwrap();
        assert!(workers.team.get().is_none());
        for culprit in 0..4 {
            let task = |index| {
                barrier.wait();
                if index == culprit {
                    resume_unwind(Box::new(index));
                }
            };
            let caught = catch_unwind(AssertUnwindSafe(|| workers.run(3, &task))).err();
            let blamed = caught.map(|payload| *payload.downcast::<usize>().unwrap());
            assert_eq!(blamed, (culprit < 3).then_some(culprit));
            workers.rest();
            thread::sleep(Duration::from_millis(2));
        }
    }
}
