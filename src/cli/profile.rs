//! Where the time of a run goes: by source line and by operator.

use std::fmt;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::bench::duration;
use super::run::Job;
use crate::diagnostic::{Error, Lines, printable};

/// The most rows of a table that are printed, and the most characters of a row's source.
const MAX_ROWS: usize = 20;
const MAX_TEXT: usize = 72;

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
    calls: f64,
    copies: f64,
}

impl Profile {
    pub fn take(job: &mut Job, runs: usize) -> Result<Self, Error> {
        job.session.configure(|settings| settings.profile = true);
        (0..runs).try_for_each(|_| job.run().map(drop))?;
        let sources = job.program.interface().net.sources();
        let (mut lines, mut operators, mut files) =
            (Table::new(), Table::new(), FxHashMap::default());
        for entry in job.session.take_profile() {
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
                None => {
                    (entry.site.listing.as_deref().unwrap_or("(inputs and results)").into(), "")
                }
            };
            for (table, name, text) in
                [(&mut lines, place, text), (&mut operators, entry.primitive, "")]
            {
                let row = table
                    .entry(name)
                    .or_insert_with(|| Row { text: text.into(), ..Row::default() });
                row.nanos += entry.nanos as f64 / runs as f64;
                row.calls += entry.calls as f64 / runs as f64;
                row.copies += entry.copies as f64 / runs as f64;
            }
        }
        for table in [&mut lines, &mut operators] {
            table.sort_by(|_, a, _, b| b.nanos.total_cmp(&a.nanos));
        }
        Ok(Self { lines, operators })
    }

    pub fn to_json(&self) -> Value {
        let rows = |table: &Table| -> Vec<Value> {
            let row = |(name, row): (&String, &Row)| json!({ "name": name, "ns": row.nanos, "calls": row.calls, "copies": row.copies });
            table.iter().map(row).collect()
        };
        json!({ "lines": rows(&self.lines), "operators": rows(&self.operators) })
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (title, table) in [("line", &self.lines), ("operator", &self.operators)] {
            let total: f64 = table.values().map(|row| row.nanos).sum();
            writeln!(f, "\n{:>6} {:>10} {:>9}  {title}", "share", "time", "calls")?;
            for (name, Row { text, nanos, calls, copies }) in table.iter().take(MAX_ROWS) {
                let (share, time) = (100.0 * nanos / total.max(1.0), duration(*nanos));
                let copies = match *copies {
                    0.0 => String::new(),
                    ..=1.0 => "  [1 copy]".into(),
                    count => format!("  [{count:.0} copies]"),
                };
                let what = printable(&format!("{name:.MAX_TEXT$}  {text:.MAX_TEXT$}"));
                writeln!(f, "{share:5.1}% {time:>10} {calls:9.0}  {}{copies}", what.trim_end())?;
            }
            if table.len() > MAX_ROWS {
                writeln!(f, "{:29}and {} more", "", table.len() - MAX_ROWS)?;
            }
        }
        Ok(())
    }
}
