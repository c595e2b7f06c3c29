//! The command `bench`.

use std::time::{Duration, Instant};

use serde_json::json;

use super::arguments::Bench;
use super::console::Console;
use super::profile::Profile;
use super::run::Job;
use super::signals;
use crate::diagnostic::{Error, plural};

/// How long the runs go on when their number is not given, and the fewest that there are then.
const DEFAULT_TIME: Duration = Duration::from_secs(1);
const MIN_RUNS: usize = 3;

pub(super) fn bench(options: &Bench, console: &Console) -> Result<(), Error> {
    let job = Job::new(&options.file, &options.running, &[], console)?;
    signals::cancelling(job.session.cancel_handle(), || measure(job, options, console))
}

fn measure(mut job: Job, options: &Bench, console: &Console) -> Result<(), Error> {
    console.working("timing");
    let start = Instant::now();
    job.run()?;
    let first = start.elapsed().as_nanos() as u64;

    let mut times = time(&mut job, options.runs)?;
    times.sort_unstable();
    let runs = times.len();
    let (median, min, max) =
        (times[(runs - 1) / 2].midpoint(times[runs / 2]), times[0], times[runs - 1]);
    let profile = options.profile.then(|| Profile::take(&mut job, median)).transpose()?;
    super::leave(job);

    if options.json {
        let mut all = json!({ "median_ns": median, "min_ns": min, "max_ns": max, "first_ns": first, "runs": runs });
        if let Some(profile) = profile {
            all["profile"] = profile.to_json();
        }
        return console.output(format_args!("{all}\n"));
    }
    let [median, min, max, first] = [median, min, max, first].map(|nanos| duration(nanos as f64));
    let (runs, profile) = (plural(runs, "run"), profile.map_or(String::new(), |it| it.to_string()));
    console.output(format_args!(
        "median {median}, min {min}, max {max} over {runs}; the warm-up, with planning, took {first}\n{profile}"
    ))
}

/// The nanoseconds of each whole call, from naming the inputs to dropping the results.
fn time(job: &mut Job, runs: Option<usize>) -> Result<Vec<u64>, Error> {
    let (start, mut times) = (Instant::now(), Vec::new());
    loop {
        let before = Instant::now();
        job.run()?;
        let after = Instant::now();
        times.push((after - before).as_nanos() as u64);
        if runs.map_or(times.len() >= MIN_RUNS && after - start >= DEFAULT_TIME, |runs| {
            times.len() == runs
        }) {
            return Ok(times);
        }
    }
}

pub(super) fn duration(nanos: f64) -> String {
    match nanos {
        ..1e3 => format!("{nanos:.0} ns"),
        ..1e6 => format!("{:.2} µs", nanos / 1e3),
        ..1e9 => format!("{:.2} ms", nanos / 1e6),
        _ => format!("{:.2} s", nanos / 1e9),
    }
}
