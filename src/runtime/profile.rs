//! Where runs spend their time, found by looking now and then at the site that they have reached.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::plan::Plan;
use crate::ir::Site;
use crate::loops::{Obstacle, Remark};

/// The mark between runs.
pub(super) const IDLE: u32 = u32::MAX;
const PAUSE: Duration = Duration::from_micros(100);

#[derive(Clone, Debug, Default)]
pub(crate) struct ProfileEntry {
    pub site: Site,
    pub samples: u64,
    /// How often an update had to copy its array or list first.
    pub copies: u64,
    pub report: LoopReport,
}

/// What the loops of a site have been given. Of several copies of a loop, the best counts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LoopReport {
    pub lanes: Option<Result<u16, Obstacle>>,
    pub threads: Option<Result<(), Obstacle>>,
}

impl LoopReport {
    pub fn merge(&mut self, other: Self) {
        self.lanes = self
            .lanes
            .filter(Result::is_ok)
            .or(other.lanes.filter(Result::is_ok))
            .or(self.lanes)
            .or(other.lanes);
        self.threads = self
            .threads
            .filter(Result::is_ok)
            .or(other.threads.filter(Result::is_ok))
            .or(self.threads)
            .or(other.threads);
    }
}

pub(super) struct Sampler {
    state: Arc<(AtomicBool, Mutex<FxHashMap<u32, u64>>)>,
    thread: Option<JoinHandle<()>>,
}

impl Sampler {
    pub fn start(mark: Arc<AtomicU32>) -> Self {
        let state = Arc::<(AtomicBool, Mutex<FxHashMap<u32, u64>>)>::default();
        let shared = state.clone();
        let sample = move || {
            while !shared.0.load(Relaxed) {
                thread::sleep(PAUSE);
                *shared
                    .1
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .entry(mark.load(Relaxed))
                    .or_default() += 1;
            }
        };
        Self {
            state,
            thread: thread::Builder::new().name("netc-profile".into()).spawn(sample).ok(),
        }
    }

    /// What has been seen since the last call, all of which was in runs of `plan`.
    pub fn take(&self, plan: &Plan, copies: FxHashMap<u32, u64>) -> Vec<ProfileEntry> {
        let mut entries = IndexMap::<u32, ProfileEntry>::new();
        let samples =
            std::mem::take(&mut *self.state.1.lock().unwrap_or_else(PoisonError::into_inner));
        samples
            .into_iter()
            .for_each(|(site, samples)| entries.entry(site).or_default().samples = samples);
        copies
            .into_iter()
            .for_each(|(site, copies)| entries.entry(site).or_default().copies = copies);
        for &remark in &plan.remarks {
            let (site, report) = match remark {
                Remark::Vectors(site, lanes) => {
                    (site, LoopReport { lanes: Some(lanes), threads: None })
                }
                Remark::Threads(site, threads) => {
                    (site, LoopReport { lanes: None, threads: Some(threads) })
                }
            };
            entries.entry(site).or_default().report.merge(report);
        }
        entries.sort_keys();
        let located = |(site, entry): (u32, ProfileEntry)| {
            Some(ProfileEntry { site: plan.sites.get(site as usize)?.clone(), ..entry })
        };
        entries.into_iter().filter_map(located).collect()
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.state.0.store(true, Relaxed);
        _ = self.thread.take().map(JoinHandle::join);
    }
}
