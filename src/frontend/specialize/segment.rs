//! Checking one segment of a net's operators, given what those before it have left.

use super::resolve::Resolved;
use super::{Mode, Output, State, Write};
use crate::diagnostic::{Diagnostic, Origin};
use crate::ir::Builder;
use crate::net::Net;
use crate::net::proto::NetDef;
use crate::ops::value::Val;

/// Whether a run gets as far as some operator.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    Running,
    /// An earlier one has been reported, and the check goes on only to find other mistakes.
    Recovering,
    Ended,
}

pub(crate) struct CheckedSegment {
    pub kept: Vec<Val>,
    pub progress: Progress,
    pub reports: Vec<Diagnostic>,
    pub writes: Vec<Write>,
}

/// `shell` holds the origins of `part`, and `earlier` the value and the writer of blobs. The `kept`
/// ones are given back as they are, while `results` end the net. Fails only past a limit.
pub(crate) fn check_segment(
    b: &mut Builder,
    (shell, part): (&Net, &NetDef),
    (progress, earlier): (Progress, Vec<(String, Val, Option<Origin>)>),
    kept: &[String],
    results: &[Output],
) -> Result<CheckedSegment, Vec<Diagnostic>> {
    let read = kept.iter().chain(results.iter().map(|result| &result.blob));
    let resolved = Resolved::part(shell, part, &Vec::from_iter(read.map(String::as_str)))?;
    b.allow_for_reading(resolved.reading);
    let mut state = State::new(&resolved, Some(Mode::Check));
    state.place.ended = progress != Progress::Running;
    state.place.recovering = progress == Progress::Recovering;
    for (name, val, writer) in earlier {
        if let Some(blob) = resolved.blob(&name) {
            state.set(blob, val);
            state.writers[blob.0 as usize] = writer;
        }
    }
    let built = b.scoped(|b| {
        state.run(b, &resolved.nodes)?;
        results.iter().try_for_each(|result| state.output(b, result).map(drop))
    });
    built.map_err(|limit| vec![state.explain(b, &limit, None)])?;
    let blobs = kept.iter().filter_map(|name| resolved.blob(name));
    Ok(CheckedSegment {
        kept: blobs.map(|blob| state.get(blob).clone()).collect(),
        progress: match (state.place.ended, state.place.recovering) {
            (false, _) => Progress::Running,
            (true, true) => Progress::Recovering,
            (true, false) => Progress::Ended,
        },
        reports: state.reports,
        writes: state.writes,
    })
}
