//! Which blobs each branch and loop must join: those that it writes and something later reads.

use rustc_hash::FxHashSet;

use super::resolve::{Blob, Nested, Nesting, Node};
use crate::diagnostic::{Diagnostic, recurse};

/// The most blobs that may pass into or out of sub-nets, each counted once for every level.
const MAX_PASSING: usize = 10_000_000;

type Blobs = FxHashSet<Blob>;

/// What a run of operators does to blobs.
#[derive(Default)]
pub(super) struct Summary {
    /// May be read before they are written.
    pub exposed: Blobs,
    written: Blobs,
    /// Are written on every path.
    killed: Blobs,
}

impl Summary {
    fn read<'a>(&mut self, blobs: impl IntoIterator<Item = &'a Blob>) {
        self.exposed.extend(blobs.into_iter().filter(|blob| !self.killed.contains(blob)));
    }

    fn write<'a>(&mut self, blobs: impl IntoIterator<Item = &'a Blob>) {
        for &blob in blobs {
            self.written.insert(blob);
            self.killed.insert(blob);
        }
    }

    fn add(&mut self, node: &Node) {
        let Some(nested) = &node.nested else {
            self.read(&node.inputs);
            return self.write(&node.outputs);
        };
        let [first, second] = &nested.summaries;
        match nested.kind {
            Nesting::If => {
                self.read(node.inputs[..1].iter().chain(&first.exposed).chain(&second.exposed));
                self.write(first.killed.intersection(&second.killed));
            }
            Nesting::While => {
                self.read(&second.exposed);
                self.write(&second.killed);
                self.read(node.inputs[..1].iter().chain(&first.exposed));
            }
            Nesting::For => self.read(
                node.inputs
                    .iter()
                    .chain(first.exposed.iter().filter(|&&blob| blob != node.outputs[0])),
            ),
            Nesting::Try => {
                self.read(node.inputs.iter().chain(&first.exposed));
                self.write(&node.outputs);
            }
            Nesting::Transform => {
                let inside = first
                    .exposed
                    .iter()
                    .chain(&second.exposed)
                    .chain(nested.taken.iter().filter(|blob| !first.killed.contains(blob)));
                self.read(
                    node.inputs.iter().chain(inside.filter(|blob| !nested.given.contains(blob))),
                );
                return self.write(&node.outputs);
            }
        }
        self.written.extend(&nested.written);
    }
}

/// Fills in each nested operator's `written` and `joined`. `outputs` are read after `nodes`, and
/// `mentions` has the times at which each blob is first and last named.
pub(super) fn analyse(
    nodes: &mut [Node],
    outputs: Blobs,
    mentions: &[[u32; 2]],
    is_python: bool,
) -> Result<Summary, Diagnostic> {
    let summary = summarise(nodes, mentions, &mut 0).ok_or_else(|| {
        Diagnostic::error(format!(
            "the net's branches and loops are past the limit of {MAX_PASSING} blobs \
             that pass through them"
        ))
    })?;
    find_joins(nodes, outputs, &Blobs::default(), is_python);
    Ok(summary)
}

/// Visits each blob that `nodes` may leave changed.
pub(super) fn each_write(nodes: &[Node], visit: &mut dyn FnMut(&Blob)) {
    for node in nodes {
        let nested = node.nested.as_deref().filter(|nested| nested.kind != Nesting::Transform);
        if nested.is_none_or(|nested| matches!(nested.kind, Nesting::For | Nesting::Try)) {
            node.outputs.iter().for_each(&mut *visit);
        }
        nested.iter().flat_map(|it| &it.nets).for_each(|net| recurse(|| each_write(net, visit)));
    }
}

/// `None` once `passing` is past its limit.
fn summarise(nodes: &mut [Node], mentions: &[[u32; 2]], passing: &mut usize) -> Option<Summary> {
    let mut summary = Summary::default();
    for node in nodes {
        if let Some(nested) = node.nested.as_deref_mut() {
            for (at, span) in nested.spans.iter().enumerate() {
                let Summary { exposed, written, killed } =
                    recurse(|| summarise(&mut nested.nets[at], mentions, passing))?;
                // The levels around a sub-net need not know of its temporaries.
                let is_shared = |blob: &Blob| {
                    exposed.contains(blob)
                        || !mentions[blob.0 as usize].iter().all(|time| span.contains(time))
                };
                let [written, killed]: [Blobs; 2] =
                    [written, killed].map(|blobs| blobs.into_iter().filter(is_shared).collect());
                *passing += exposed.len() + written.len();
                nested.summaries[at] = Summary { exposed, written, killed };
            }
            if *passing > MAX_PASSING {
                return None;
            }
            let own =
                if nested.kind == Nesting::For { &node.outputs[..] } else { &nested.given[..] };
            nested.written =
                nested.summaries.iter().flat_map(|net| &net.written).chain(own).copied().collect();
            nested.written.sort_unstable();
            nested.written.dedup();
        }
        summary.add(node);
    }
    Some(summary)
}

/// The `pinned` blobs are live everywhere, since an exception can lead to what reads them. With
/// `notes_ends`, each operator learns which blobs it is the last to need.
fn find_joins(nodes: &mut [Node], mut live: Blobs, pinned: &Blobs, notes_ends: bool) {
    for node in nodes.iter_mut().rev() {
        if node.nested.is_none() {
            if notes_ends {
                node.dying = node.outputs.iter().copied().filter(|it| !live.contains(it)).collect();
            }
            node.outputs
                .iter()
                .filter(|it| !pinned.contains(it))
                .for_each(|it| _ = live.remove(it));
            if notes_ends {
                node.last_reads =
                    node.inputs.iter().copied().filter(|it| !live.contains(it)).collect();
            }
            live.extend(&node.inputs);
            continue;
        }
        let mut effect = Summary::default();
        effect.add(node);
        let Nested { kind, nets, taken, written, joined, dropped, exposed, summaries, .. } =
            node.nested.as_deref_mut().expect("it is nested");
        // A loop's next trip reads what the loop itself does.
        let again = |blob: &Blob| match *kind {
            Nesting::While => summaries.iter().any(|net| net.exposed.contains(blob)),
            Nesting::For => effect.exposed.contains(blob),
            Nesting::If | Nesting::Try | Nesting::Transform => false,
        };
        *joined =
            written.iter().copied().filter(|blob| live.contains(blob) || again(blob)).collect();
        let tested = node.inputs.first().filter(|_| *kind == Nesting::While);
        let mut after: Blobs = if *kind == Nesting::Transform {
            taken.iter().copied().collect()
        } else {
            joined.iter().chain(tested).copied().collect()
        };
        if notes_ends {
            let named = effect.exposed.iter().chain(&*written).chain(&node.outputs);
            node.dying = named.copied().filter(|it| !live.contains(it)).collect();
            *dropped =
                written.iter().copied().filter(|it| joined.binary_search(it).is_err()).collect();
            *exposed = effect.exposed.iter().copied().collect();
            after.extend(exposed.iter().filter(|it| written.binary_search(it).is_err()));
        }
        let caught: Blobs = if *kind == Nesting::Try {
            pinned.iter().chain(&*joined).copied().collect()
        } else {
            Blobs::default()
        };
        for net in nets {
            let pinned = if *kind == Nesting::Try { &caught } else { pinned };
            recurse(|| find_joins(net, after.clone(), pinned, notes_ends));
        }
        *summaries = Default::default();
        effect
            .killed
            .iter()
            .filter(|it| !pinned.contains(it))
            .for_each(|blob| _ = live.remove(blob));
        live.extend(effect.exposed);
    }
}
