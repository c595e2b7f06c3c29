//! Where the time of a run goes: by source line and by operator.

use std::fmt;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::bench::duration;
use super::run::Job;
use crate::diagnostic::{Error, Lines, printable};
use crate::runtime::LoopReport;

/// The most rows of a table that are printed, and the most characters of a row's source.
const MAX_ROWS: usize = 20;
const MAX_TEXT: usize = 72;
const EDGES: &str = "(inputs and results)";
/// Runs go on for so long, which gives a few thousand samples.
const SAMPLING_TIME: Duration = Duration::from_millis(500);

pub(super) struct Profile {
    lines: Table,
    operators: Table,
}

/// By name, the most costly first.
type Table = IndexMap<String, Row>;

/// Each figure is the mean of one run.
#[derive(Default)]
struct Row {
    text: String,
    nanos: f64,
    copies: f64,
    loops: LoopReport,
}

impl Row {
    fn lanes(&self) -> Option<String> {
        self.loops.lanes.map(|lanes| match lanes {
            Ok(lanes) => format!("vectors of {lanes}"),
            Err(obstacle) => format!("no vectors: {obstacle}"),
        })
    }

    fn threads(&self) -> Option<String> {
        self.loops.threads.map(|threads| match threads {
            Ok(()) => "threads".into(),
            Err(obstacle) => format!("no threads: {obstacle}"),
        })
    }

    /// What its loops were given, or what prevented that.
    fn remark(&self) -> Option<String> {
        match (self.loops.lanes, self.loops.threads) {
            (Some(Err(a)), Some(Err(b))) if a == b => Some(format!("no vectors or threads: {a}")),
            _ => [self.lanes(), self.threads()].into_iter().flatten().reduce(|a, b| a + "; " + &b),
        }
    }
}

impl Profile {
    /// Shares out the `nanos` of a run by where samples find it.
    pub fn take(job: &mut Job, nanos: u64) -> Result<Self, Error> {
        job.session.configure(|settings| settings.profile = true);
        job.run()?;
        job.session.take_profile();
        let (start, mut runs) = (Instant::now(), 0.0);
        while start.elapsed() < SAMPLING_TIME {
            job.run()?;
            runs += 1.0;
        }
        let entries = job.session.take_profile();
        let samples = entries.iter().map(|entry| entry.samples).sum::<u64>().max(1);
        let sources = job.program.interface().net.sources();
        let (mut lines, mut operators, mut files) =
            (Table::new(), Table::new(), FxHashMap::default());
        for entry in entries {
            let (place, text) = match entry.site.origin {
                Some(origin) if sources.file(origin.span.file).is_withheld() => {
                    ("(stripped)".into(), "")
                }
                Some(origin) => {
                    let file = sources.file(origin.span.file);
                    let index =
                        files.entry(origin.span.file).or_insert_with(|| Lines::new(&file.text));
                    let line = index.index(origin.span.start as usize);
                    let (name, before, _) = file.start();
                    (format!("{name}:{}", before + line + 1), file.text[index.range(line)].trim())
                }
                None => (entry.site.listing.as_deref().unwrap_or(EDGES).into(), ""),
            };
            let operator = Some(entry.site.operator).filter(|name| !name.is_empty());
            let (operator, none) = (operator.unwrap_or(EDGES).into(), LoopReport::default());
            for (table, name, text, loops) in
                [(&mut lines, place, text, entry.report), (&mut operators, operator, "", none)]
            {
                let row = table
                    .entry(name)
                    .or_insert_with(|| Row { text: text.into(), ..Row::default() });
                row.nanos += nanos as f64 * entry.samples as f64 / samples as f64;
                row.copies += entry.copies as f64 / runs;
                row.loops.merge(loops);
            }
        }
        for table in [&mut lines, &mut operators] {
            table.retain(|_, row| row.nanos > 0.0 || row.copies > 0.0 || row.remark().is_some());
            table.sort_by(|_, a, _, b| b.nanos.total_cmp(&a.nanos));
        }
        Ok(Self { lines, operators })
    }

    pub fn to_json(&self) -> Value {
        let rows = |table: &Table| -> Vec<Value> {
            let row = |(name, row): (&String, &Row)| {
                let (vectors, threads) = (row.lanes(), row.threads());
                json!({ "name": name, "ns": row.nanos, "copies": row.copies, "vectors": vectors, "threads": threads })
            };
            table.iter().map(row).collect()
        };
        json!({ "lines": rows(&self.lines), "operators": rows(&self.operators) })
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (title, table) in [("line", &self.lines), ("operator", &self.operators)] {
            let total: f64 = table.values().map(|row| row.nanos).sum();
            writeln!(f, "\n{:>6} {:>10}  {title}", "share", "time")?;
            for (name, row @ Row { text, nanos, copies, .. }) in table.iter().take(MAX_ROWS) {
                let (share, time) = (100.0 * nanos / total.max(1.0), duration(*nanos));
                let copies = match *copies {
                    0.0 => String::new(),
                    ..=1.0 => "  [1 copy]".into(),
                    count => format!("  [{count:.0} copies]"),
                };
                let what = printable(&format!("{name:.MAX_TEXT$}  {text:.MAX_TEXT$}"));
                writeln!(f, "{share:5.1}% {time:>10}  {}{copies}", what.trim_end())?;
                row.remark().into_iter().try_for_each(|remark| writeln!(f, "{:21}{remark}", ""))?;
            }
            if table.len() > MAX_ROWS {
                writeln!(f, "{:19}and {} more", "", table.len() - MAX_ROWS)?;
            }
        }
        Ok(())
    }
}
