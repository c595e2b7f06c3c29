//! Runs a program of the loop IR, and answers its calls.
//!
//! Lowering vouches for every handle and address that comes here: each is of live memory, and threads
//! change only the objects that they have made.

mod kernel;
mod object;
mod words;

use std::sync::atomic::AtomicU32;
use std::sync::{Mutex, PoisonError};

use object::{Content, Heap, Object};
use words::Words;

use super::callee::{Action, BORROWED, Callee};
use super::list::position;
use super::services::{Effects, Memo, Output, Ran, Services};
use crate::diagnostic::Diagnostic;
use crate::ir::Site;
use crate::kernels::{Array, Bits, Cause, DType, Fault, Lease, Outcome, Pool, Stop, to_usize};
use crate::loops::{self, Executable, Failed, Task};

pub(super) struct Code {
    pub executable: Executable,
    pub callees: Vec<Callee>,
    /// As lowering gives them.
    pub params: Vec<Option<u32>>,
}

/// What one session keeps for a plan from run to run.
#[derive(Default)]
pub(super) struct Frame {
    words: Vec<u64>,
    own: Belongings,
    /// For each thread, in parallel loops.
    lanes: Vec<Mutex<Lane>>,
}

#[derive(Default)]
struct Belongings {
    heap: Heap,
    outputs: Vec<Array<'static>>,
    failure: Option<Box<Diagnostic>>,
}

#[derive(Default)]
struct Lane {
    own: Belongings,
    memo: Memo,
    pool: Pool,
}

/// What all threads of a run see.
#[derive(Clone, Copy)]
struct Shared<'h> {
    callees: &'h [Callee],
    sites: &'h [Site],
    services: &'h Services,
    /// The inputs and the constants.
    borrowed: [&'h [Array<'h>]; 2],
}

struct Host<'h> {
    shared: Shared<'h>,
    own: &'h mut Belongings,
    memo: &'h mut Memo,
    mark: &'h AtomicU32,
    /// Only the host of the whole run has these.
    whole: Option<Whole<'h>>,
}

struct Whole<'h> {
    effects: &'h mut Effects,
    results: &'h mut Vec<Output>,
    lanes: &'h mut Vec<Mutex<Lane>>,
}

impl Code {
    /// The parameters are `inputs`, which are contiguous, and then `sizes`. Appends the results.
    #[inline]
    pub fn run(
        &self,
        (constants, sites): (&[Array<'static>], &[Site]),
        (services, effects, memo): (&Services, &mut Effects, &mut Memo),
        (inputs, sizes): (&[Array], &[i64]),
        (Frame { words, own, lanes }, results): (&mut Frame, &mut Vec<Output>),
    ) -> Ran<()> {
        assert_eq!(inputs.len() + sizes.len(), self.params.len());
        words.clear();
        words.push(services.workers.count() as u64);
        for (input, axes) in inputs.iter().zip(&self.params) {
            assert!(input.is_contiguous());
            words.push(match axes {
                Some(_) => input.data().expose_provenance() as u64,
                None => input.first().map_err(|fault| Box::new(sites[0].report(fault)))?,
            });
            let mut axes = axes.unwrap_or(0);
            while axes != 0 {
                words.push(input.shape()[axes.trailing_zeros() as usize] as u64);
                axes &= axes - 1;
            }
        }
        words.extend(sizes.iter().map(|&size| size as Bits));
        let shared =
            Shared { callees: &self.callees, sites, services, borrowed: [inputs, constants] };
        let mut host = Host {
            shared,
            own,
            memo,
            mark: &services.mark,
            whole: Some(Whole { effects, results, lanes }),
        };
        // SAFETY: the inputs have the types that the plan was made for, and the host keeps the rest alive.
        let outcome = unsafe { self.executable.run(&mut host, words) };
        own.heap.clear(&mut memo.lists);
        outcome.map_err(|Failed| own.failure.take().expect("the host has been told why"))
    }
}

impl loops::Host for Host<'_> {
    fn call(&mut self, callee: u32, words: &mut [u64]) -> Result<(), Failed> {
        let Callee { site, action } = &self.shared.callees[callee as usize];
        let locate = |fault| Box::new(self.shared.sites[site.0 as usize].report(fault));
        // SAFETY: lowering vouches for the words.
        let outcome = unsafe {
            match action {
                Action::Instruction { .. } | Action::Misfit(..) | Action::PrepareOnce(..) => {
                    self.instruction(site.0, action, words)
                }
                Action::Output(results) => self.output(results, Words(words)).map_err(locate),
                _ => self.manage(site.0, action, words).map_err(locate),
            }
        };
        outcome.map_err(|failure| self.fail(failure))
    }

    fn stop(&self) -> &Stop {
        &self.shared.services.stop
    }

    fn give_up(&mut self, site: u32) -> Failed {
        let fault = self.stop().heed().expect_err("a request stands until the run has ended");
        self.fail(Box::new(self.shared.sites[site as usize].report(fault)))
    }

    fn mark(&self) -> &AtomicU32 {
        self.mark
    }

    fn threads(&self) -> usize {
        if self.whole.is_some() { self.shared.services.workers.count() } else { 1 }
    }

    fn share(
        &mut self,
        site: u32,
        threads: usize,
        tasks: usize,
        task: &Task,
    ) -> Result<(), Failed> {
        let (shared, room, first) = (self.shared, Pool::room() / threads, Mutex::new(None));
        let Whole { lanes, .. } = self.whole.as_mut().expect("only the whole run has threads");
        if lanes.len() < threads {
            lanes.resize_with(threads, Mutex::default);
        }
        let lanes = &**lanes;
        let outcome = shared.services.workers.run_on(threads, tasks, &|number, thread| {
            let (mut lane, unseen) =
                (lanes[thread].lock().unwrap_or_else(PoisonError::into_inner), AtomicU32::new(0));
            let Lane { own, memo, pool } = &mut *lane;
            let mark = if thread == 0 { &shared.services.mark } else { &unseen };
            if pool
                .enter(room, || task(number, &mut Host { shared, own, memo, mark, whole: None }))
                .is_err()
            {
                // The failure of the earliest piece, so that each run reports the same.
                let mut first = first.lock().unwrap_or_else(PoisonError::into_inner);
                if first.as_ref().is_none_or(|&(earlier, _)| number < earlier) {
                    *first = own.failure.take().map(|failure| (number, failure));
                }
            }
        });
        match first.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Some((_, failure)) => Err(self.fail(failure)),
            None => outcome.map_err(|_| self.give_up(site)),
        }
    }
}

impl Host<'_> {
    #[cold]
    fn fail(&mut self, failure: Box<Diagnostic>) -> Failed {
        self.own.failure = Some(failure);
        Failed
    }

    #[inline]
    fn allocate(&mut self, dtype: DType, sizes: &[u64]) -> Outcome<[u64; 2]> {
        let lease = Lease::new(dtype, &Words(sizes).sizes(sizes.len()))?;
        let pointer = lease.data().expose_provenance() as u64;
        Ok([self.own.heap.add(Content::Memory(lease)), pointer])
    }

    fn count_copy(&mut self, site: u32) {
        if self.shared.services.settings.profile {
            *self.memo.copies.entry(site).or_default() += 1;
        }
    }

    /// Does what concerns memory and lists as such, or fails as it is told to.
    ///
    /// # Safety
    /// The words must be those of the action.
    #[inline]
    unsafe fn manage(&mut self, site: u32, action: &Action, words: &mut [u64]) -> Outcome<()> {
        let handle = words.first().copied().unwrap_or(0);
        // SAFETY: the caller's promise.
        let (is_exclusive, object) = unsafe {
            (|| Object::seen(handle).is_some_and(Object::is_exclusive), || Object::at(handle))
        };
        match *action {
            Action::Allocate(dtype, rank) => {
                [words[0], words[1]] = self.allocate(dtype, &words[..rank])?
            }
            Action::Retain if handle == BORROWED => {}
            Action::Retain => object().holds += 1,
            Action::Reuse(..) if is_exclusive() => object().holds += 1,
            Action::Reuse(dtype, rank) => {
                [words[0], words[1]] = self.allocate(dtype, &words[2..][..rank])?
            }
            Action::Unshare(..) | Action::UnshareList if is_exclusive() => {}
            Action::Unshare(dtype, rank) => {
                let ([new, to], count) = (
                    self.allocate(dtype, &words[2..][..rank])?,
                    words[2..][..rank].iter().product::<u64>(),
                );
                let [from, start] = [words[1], to]
                    .map(|it| std::ptr::with_exposed_provenance_mut::<u8>(it as usize));
                // SAFETY: both are dense arrays of these sizes, and the old one is given up.
                unsafe {
                    start.copy_from_nonoverlapping(from, count as usize * dtype.size());
                    self.own.heap.release(handle, &mut self.memo.lists);
                }
                [words[0], words[1]] = [new, to];
                self.count_copy(site);
            }
            // SAFETY: the caller's promise.
            Action::Release => unsafe { self.own.heap.release(handle, &mut self.memo.lists) },
            Action::Copied => self.count_copy(site),

            Action::NewList(ref kind) => {
                words[0] = self.own.heap.add(Content::List(self.memo.lists.take(kind.clone())))
            }
            Action::CopyList | Action::UnshareList => {
                let copy = object().with_list(|list| self.memo.lists.copy(list))?;
                (copy.len() > 0).then(|| self.count_copy(site));
                words[0] = self.own.heap.add(Content::List(copy));
                object().holds -= usize::from(matches!(action, Action::UnshareList));
            }
            Action::AssignList => {
                // SAFETY: the caller's promise.
                let copy =
                    unsafe { Object::at(words[1]) }.with_list(|list| self.memo.lists.copy(list))?;
                object().with_list(|list| self.memo.lists.give(std::mem::replace(list, copy)));
            }
            Action::Grow => object().with_list(|list| {
                let more = to_usize(words[1] as i64).saturating_mul(list.kind.width());
                list.tape.make_room(list.tape.len().saturating_add(more))
            })?,
            Action::Lengthen => {
                // A gradient has no length to count back from.
                let count = usize::try_from(words[1] as i64)
                    .or_else(|_| position(words[1] as i64, 0))?
                    .saturating_add(1);
                object().with_list(|list| {
                    list.tape.lengthen(count.saturating_mul(list.kind.width())).map(drop)
                })?;
            }

            Action::Index { axis } => {
                return Err(Fault::index(words[0] as i64, axis, words[1] as usize));
            }
            Action::ListIndex => {
                return Err(Fault::new(Cause::ListIndex {
                    index: words[0] as i64,
                    len: words[1] as usize,
                }));
            }
            Action::Fault(ref cause) => return Err(Fault::new(cause.clone())),
            Action::Instruction { .. }
            | Action::Misfit(..)
            | Action::PrepareOnce(..)
            | Action::Output(_) => {
                unreachable!("it is given tensors")
            }
            Action::Routine(_) => unreachable!("a plan has kernels"),
        }
        Ok(())
    }
}
