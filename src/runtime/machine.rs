//! One session's means of running plans, and what it keeps from run to run.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::plan::{Frame, Plan};
use super::profile::{IDLE, ProfileEntry, Sampler};
use super::services::{Effects, Output, Services, Settings};
use super::watchdog::Watchdog;
use crate::diagnostic::Diagnostic;
use crate::ir::Limits;
use crate::ir::transform::Thrift;
use crate::kernels::{Array, Instant, Lease, Pool, Process, Random, Stop, Workers, memory};

/// With no limit, a run keeps whole tapes while it takes at most one part in so many of the machine's memory.
const SHARE_OF_MEMORY: usize = 2;

/// One try at a run.
#[derive(Debug)]
pub(crate) struct Attempt<'a> {
    pub inputs: Vec<Array<'a>>,
    /// How many of its prints earlier ones have made.
    pub prints: u64,
}

#[derive(Debug)]
pub(crate) enum Failure<'a> {
    Error(Diagnostic),
    /// Memory ran out, which it might not for a plan with this thrift.
    Retry(Attempt<'a>, Thrift),
}

pub(crate) struct Machine {
    services: Services,
    effects: Effects,
    sampler: Option<Sampler>,
    pool: Pool,
    watchdog: Option<Watchdog>,
    /// The time that planning has taken from the next run.
    spent: Duration,
    /// By the address of the plan, which is not used again while a weak handle lasts.
    frames: IndexMap<usize, (Weak<Plan>, Frame), FxBuildHasher>,
    /// The results of the last two runs. If ours is the last handle on one, the pool gets it back.
    lent: [Vec<Lease>; 2],
    /// Empty, and kept for its capacity.
    registers: Vec<Array<'static>>,
    /// The draws as the current run found them. They stay here if a panic, of the printer say,
    /// unwinds through it.
    draws_before: Option<Random>,
    /// The one that has the threads of the workers and the watchdog.
    process: Process,
}

impl Machine {
    pub fn new(settings: Settings) -> Self {
        let stop = Arc::<Stop>::default();
        let (workers, mark) =
            (Workers::new(settings.threads).stopped_by(stop.clone()), Arc::new(IDLE.into()));
        let random = Random::new(settings.seed);
        Self {
            effects: Effects { random, printer: Box::new(|_| {}), prints: 0, made: 0 },
            services: Services { settings, workers, stop, mark },
            sampler: None,
            pool: Pool::default(),
            watchdog: None,
            spent: Duration::ZERO,
            frames: IndexMap::default(),
            lent: Default::default(),
            registers: Vec::new(),
            draws_before: None,
            process: Process::current(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.services.settings
    }

    /// Random draws start again if the seed changes.
    pub fn configure(&mut self, settings: Settings) {
        self.recover();
        let old = &self.services.settings;
        if settings.threads != old.threads {
            self.services.workers = Workers::new(settings.threads).stopped_by(self.stop_flag());
        }
        if settings.seed != old.seed {
            self.effects.random = Random::new(settings.seed);
        }
        if settings.max_memory != old.max_memory {
            (self.frames, self.pool) = Default::default();
        }
        if settings.timeout != old.timeout {
            self.watchdog = None;
        }
        if settings.profile != old.profile {
            self.sampler = settings.profile.then(|| Sampler::start(self.services.mark.clone()));
        }
        self.services.settings = settings;
    }

    /// Where the random draws have got to.
    pub fn draws(&mut self) -> &mut Random {
        self.recover();
        &mut self.effects.random
    }

    /// Starts the random draws again from the seed.
    pub fn reseed(&mut self) {
        self.effects.random = Random::new(self.services.settings.seed);
    }

    pub fn set_printer(&mut self, sink: Box<dyn FnMut(&str) + Send>) {
        self.effects.printer = sink;
    }

    pub fn stop_flag(&self) -> Arc<Stop> {
        self.services.stop.clone()
    }

    /// An empty list for the tensors of a run, which become its first registers where they lie.
    #[inline]
    pub fn room_for_inputs<'a>(&mut self) -> Vec<Array<'a>> {
        std::mem::take(&mut self.registers)
    }

    /// Does `work` under the limits of the next run, and in its time. If it fails, so has that run.
    pub fn plan<T, E>(
        &mut self,
        work: impl FnOnce(&Limits) -> Result<T, E>,
    ) -> Result<Result<T, E>, Diagnostic> {
        let (start, spent) = (Instant::now(), self.spent);
        self.start()?;
        let outcome = work(&self.limits());
        self.watchdog.iter().for_each(Watchdog::disarm);
        self.draws_before = None;
        match outcome {
            Ok(_) => self.spent = spent + start.elapsed(),
            Err(_) => self.services.stop.withdraw_cancellation(),
        }
        Ok(outcome)
    }

    fn limits(&self) -> Limits {
        let (memory, thrift) = (self.services.settings.max_memory, Thrift::default());
        Limits { stop: self.stop_flag(), memory, thrift }
    }

    /// Starts the clock.
    #[inline]
    fn start(&mut self) -> Result<(), Diagnostic> {
        self.recover();
        let spent = std::mem::take(&mut self.spent);
        if let Some(timeout) = self.services.settings.timeout {
            let watchdog = match &mut self.watchdog {
                Some(watchdog) => watchdog,
                absent => absent.insert(Watchdog::start(self.services.stop.clone(), timeout)?),
            };
            watchdog.arm(spent);
        }
        self.draws_before = Some(self.effects.random.clone());
        Ok(())
    }

    /// Runs `plan`, whose parameters are `inputs` and then `sizes`, and replaces `results`.
    /// `explain` may say more of a failure, in the time that is left.
    #[inline]
    pub fn run<'a>(
        &mut self,
        plan: &Arc<Plan>,
        Attempt { mut inputs, prints }: Attempt<'a>,
        sizes: &[i64],
        results: &mut Vec<Output>,
        explain: impl FnOnce(Diagnostic, &Limits) -> Diagnostic,
    ) -> Result<(), Box<Failure<'a>>> {
        let leaner = plan.leaner.map(|thrift| (thrift, self.spent, Instant::now()));
        self.start().map_err(Failure::Error)?;
        (self.effects.prints, self.effects.made) = (0, prints);
        let limit = self.services.settings.max_memory;
        let is_wasteful = limit.is_none() && leaner.is_some() && plan.thrift == Thrift::default();
        let share = is_wasteful.then(|| memory::capacity() / SHARE_OF_MEMORY);
        let at = self.frame_of(plan);
        let Self { services, effects, pool, frames, lent: [last, older], registers, .. } = self;
        let outcome = pool.enter(limit.or(share).unwrap_or(usize::MAX), || {
            results.clear();
            older.clear();
            last.retain(|lease| !lease.is_last());
            std::mem::swap(last, older);
            services.mark.store(0, Relaxed);
            let outcome =
                plan.run(&mut frames[at].1, (services, effects), (&inputs, sizes), results);
            services.mark.store(IDLE, Relaxed);
            outcome?;
            *registers = Array::recycle(std::mem::take(&mut inputs));
            for result in results.iter() {
                match result {
                    Output::Tensor(array) => last.extend(array.lease()),
                    Output::List(items) => last.extend(items.iter().flat_map(Array::lease)),
                }
            }
            Ok(())
        });
        self.services.workers.rest();
        let outcome = outcome.map_err(|diagnostic: Box<Diagnostic>| {
            // A run that went wrong may have grown without bounds.
            results.clear();
            self.frames.swap_remove_index(at);
            let refused = std::mem::take(&mut self.pool).refused();
            self.effects.random = self.draws_before.take().expect("the start has kept them");
            let could_fit = |bytes| is_wasteful || bytes <= limit.unwrap_or_else(memory::capacity);
            if let Some((thrift, spent, start)) = leaner.filter(|_| refused.is_some_and(could_fit))
            {
                self.spent = spent + start.elapsed();
                let prints = prints.max(self.effects.prints);
                return Box::new(Failure::Retry(Attempt { inputs, prints }, thrift));
            }
            let diagnostic = explain(*diagnostic, &self.limits());
            self.services.stop.withdraw_cancellation();
            Box::new(Failure::Error(diagnostic))
        });
        if let Some(watchdog) = &self.watchdog {
            watchdog.disarm();
        }
        self.draws_before = None;
        outcome
    }

    /// Clears up after a run that a panic has ended, and after a fork, if there was one.
    #[inline]
    fn recover(&mut self) {
        if !self.process.is_current() {
            self.replace_threads();
        }
        if let Some(draws) = self.draws_before.take() {
            (self.frames, self.watchdog, self.pool) = Default::default();
            self.effects.random = draws;
        }
    }

    #[cold]
    fn replace_threads(&mut self) {
        self.services.workers = Workers::new(self.settings().threads).stopped_by(self.stop_flag());
        (self.watchdog, self.process) = (None, Process::current());
    }

    /// Gives up the buffers of the last run's results.
    pub fn release_results(&mut self) {
        self.lent.iter_mut().for_each(Vec::clear);
    }

    fn frame_of(&mut self, plan: &Arc<Plan>) -> usize {
        let address = Arc::as_ptr(plan).addr();
        self.frames.get_index_of(&address).unwrap_or_else(|| {
            self.frames.retain(|_, (owner, _)| owner.strong_count() > 0);
            self.frames.insert_full(address, (Arc::downgrade(plan), Frame::default())).0
        })
    }

    /// What has been sampled since the last call, in runs of `plan`.
    pub fn take_profile(&mut self, plan: &Arc<Plan>) -> Vec<ProfileEntry> {
        let at = self.frame_of(plan);
        let copies = std::mem::take(&mut self.frames[at].1.memo.copies);
        self.sampler.as_ref().map_or_else(Vec::new, |sampler| sampler.take(plan, copies))
    }
}
