//! One session's means of running plans, and what it keeps from run to run.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::plan::{Plan, Step};
use super::vm::{Frame, Services};
use super::watchdog::Watchdog;
use crate::diagnostic::Diagnostic;
use crate::ir::{Limits, Site};
use crate::kernels::{Array, Lease, Pool, Random, Stop, Workers};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub threads: usize,
    pub seed: u64,
    pub timeout: Option<Duration>,
    pub max_memory: Option<usize>,
    /// Time each step. No loop then runs as native code.
    pub profile: bool,
}

/// The arrays are contiguous.
pub(crate) enum Output {
    Tensor(Array<'static>),
    List(Vec<Array<'static>>),
}

#[derive(Clone, Debug)]
pub(crate) struct ProfileEntry {
    pub site: Site,
    pub primitive: String,
    pub nanos: u64,
    pub calls: u64,
    /// How often an update had to copy its array or list first.
    pub copies: u64,
}

pub(crate) struct Machine {
    services: Services,
    pool: Pool,
    watchdog: Option<Watchdog>,
    /// The time that planning has taken from the next run.
    spent: Duration,
    frames: Vec<(Weak<Plan>, Frame)>,
    /// The results of the last two runs. If ours is the last handle on one, the pool gets it back.
    lent: [Vec<Lease>; 2],
    /// Empty, and kept for its capacity.
    registers: Vec<Array<'static>>,
    /// The draws as the current run found them. They stay here if a panic, of the printer say,
    /// unwinds through it.
    draws_before: Option<Random>,
}

impl Machine {
    pub fn new(settings: Settings) -> Self {
        let stop = Arc::<Stop>::default();
        let services = Services {
            workers: Workers::new(settings.threads).stopped_by(stop.clone()),
            random: Random::new(settings.seed),
            printer: Box::new(|_| {}),
            stop,
            settings,
        };
        Self {
            services,
            pool: Pool::default(),
            watchdog: None,
            spent: Duration::ZERO,
            frames: Vec::new(),
            lent: Default::default(),
            registers: Vec::new(),
            draws_before: None,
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
            self.services.random = Random::new(settings.seed);
        }
        if settings.max_memory != old.max_memory {
            (self.frames, self.pool) = Default::default();
        }
        if settings.timeout != old.timeout {
            self.watchdog = None;
        }
        self.services.settings = settings;
    }

    /// Where the random draws have got to.
    pub fn draws(&mut self) -> &mut Random {
        self.recover();
        &mut self.services.random
    }

    /// Starts the random draws again from the seed.
    pub fn reseed(&mut self) {
        self.services.random = Random::new(self.services.settings.seed);
    }

    pub fn set_printer(&mut self, sink: Box<dyn FnMut(&str) + Send>) {
        self.services.printer = sink;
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
        Limits { stop: self.stop_flag(), memory: self.services.settings.max_memory }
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
        self.draws_before = Some(self.services.random.clone());
        Ok(())
    }

    /// Runs `plan`, whose parameters are `inputs` and then `sizes`, and replaces `results`.
    /// `explain` may say more of a failure, in the time that is left.
    #[inline]
    pub fn run(
        &mut self,
        plan: &Arc<Plan>,
        inputs: Vec<Array>,
        sizes: &[i64],
        results: &mut Vec<Output>,
        explain: impl FnOnce(Diagnostic, &Limits) -> Diagnostic,
    ) -> Result<(), Diagnostic> {
        self.start()?;
        let at = self.frame_of(plan);
        let Self { services, pool, frames, lent: [last, older], registers, .. } = self;
        let outcome = pool.enter(services.settings.max_memory.unwrap_or(usize::MAX), || {
            results.clear();
            older.clear();
            last.retain(|lease| !lease.is_last());
            std::mem::swap(last, older);
            *registers = frames[at].1.run(plan, services, inputs, sizes, results)?;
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
            self.frames.swap_remove(at);
            self.pool = Pool::default();
            let diagnostic = explain(*diagnostic, &self.limits());
            self.services.stop.withdraw_cancellation();
            self.services.random = self.draws_before.take().expect("the start has kept them");
            diagnostic
        });
        if let Some(watchdog) = &self.watchdog {
            watchdog.disarm();
        }
        self.draws_before = None;
        outcome
    }

    /// Clears up after a run that a panic has ended, if there was one.
    #[inline]
    fn recover(&mut self) {
        if let Some(draws) = self.draws_before.take() {
            (self.frames, self.watchdog, self.pool) = Default::default();
            self.services.random = draws;
        }
    }

    fn frame_of(&mut self, plan: &Arc<Plan>) -> usize {
        let known = self.frames.iter().rposition(|(owner, _)| owner.as_ptr() == Arc::as_ptr(plan));
        known.unwrap_or_else(|| {
            self.frames.retain(|(owner, _)| owner.strong_count() > 0);
            self.frames.push((Arc::downgrade(plan), Frame::new(plan)));
            self.frames.len() - 1
        })
    }

    /// What was measured since the last call, for each primitive at each site.
    pub fn take_profile(&mut self) -> Vec<ProfileEntry> {
        let mut entries = IndexMap::new();
        for (number, (plan, frame)) in self.frames.iter_mut().enumerate() {
            let Some(plan) = plan.upgrade() else { continue };
            let tallies = std::mem::take(&mut frame.tallies);
            let steps = plan.steps.iter().zip(&plan.origins).zip(&tallies).flat_map(
                |((step, &origin), tally)| {
                    let members =
                        if let Step::Routine(call) = step { &call.group.members[..] } else { &[] };
                    members
                        .iter()
                        .cloned()
                        .zip(&tally.members)
                        .chain([((origin, step.name()), tally)])
                },
            );
            for ((origin, primitive), tally) in steps.filter(|(_, tally)| tally.calls > 0) {
                let entry =
                    entries.entry((number, origin, primitive.clone())).or_insert_with(|| {
                        let site = plan.site(origin).clone();
                        ProfileEntry { site, primitive, nanos: 0, calls: 0, copies: 0 }
                    });
                entry.nanos += tally.nanos;
                entry.calls += tally.calls;
                entry.copies += tally.copies;
            }
        }
        entries.into_values().collect()
    }
}
