//! Specialising a net a few operators at a time, while it is being written.

use super::resolve::Resolved;
use super::{Mode, State};
use crate::diagnostic::{Diagnostic, Origin};
use crate::ir::Builder;
use crate::net::Net;
use crate::net::proto::NetDef;
use crate::ops::value::Val;

/// Appends `part` to the open block, and gives the values that it leaves in `outputs`.
///
/// `shell` holds the origins of its operators. `earlier` is asked for the value and the writer of
/// each blob that it reads. Any problem is an error, also one that a run might not reach.
pub(crate) fn specialize_part(
    b: &mut Builder,
    (shell, part): (&Net, &NetDef),
    earlier: &mut dyn FnMut(&str) -> Option<(Val, Origin)>,
    outputs: &[&str],
) -> Result<Vec<Val>, Diagnostic> {
    let resolved = Resolved::part(shell, part, outputs).map_err(|mut errors| errors.remove(0))?;
    let mut state = State::new(&resolved, Some(Mode::Run));
    for name in resolved.usage().free {
        if let (Some(blob), Some((val, writer))) = (resolved.blob(&name), earlier(&name)) {
            state.set(blob, val);
            state.writers[blob.0 as usize] = Some(writer);
        }
    }
    b.reset_work();
    let blobs = outputs.iter().filter_map(|name| resolved.blob(name));
    let vals = state.run(b, &resolved.nodes);
    let vals = vals.and_then(|()| blobs.map(|blob| state.read(b, blob)).collect());
    match state.reports.first() {
        Some(first) => Err(first.clone()),
        None => vals.map_err(|problem| state.explain(b, &problem, None)),
    }
}
