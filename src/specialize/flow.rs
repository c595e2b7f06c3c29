//! Which blobs each branch and loop must join: those that it writes and something later reads.

use rustc_hash::FxHashSet;

use super::resolve::{Blob, Nested, Nesting, Node};
use crate::diagnostic::recurse;

type Blobs = FxHashSet<Blob>;

/// What a run of operators does to blobs.
#[derive(Default)]
pub(super) struct Summary {
    /// May be read before they are written.
    pub exposed: Blobs,
    pub written: Blobs,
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

/// Fills in each nested operator's `written` and `joined`. `outputs` are read after `nodes`.
pub(super) fn analyse(nodes: &mut [Node], outputs: Blobs) -> Summary {
    let summary = summarise(nodes);
    find_joins(nodes, outputs);
    summary
}

fn summarise(nodes: &mut [Node]) -> Summary {
    let mut summary = Summary::default();
    for node in nodes {
        if let Some(nested) = node.nested.as_deref_mut() {
            nested.summaries = nested.nets.each_mut().map(|net| recurse(|| summarise(net)));
            let own =
                if nested.kind == Nesting::For { &node.outputs[..] } else { &nested.given[..] };
            nested.written =
                nested.summaries.iter().flat_map(|net| &net.written).chain(own).copied().collect();
            nested.written.sort_unstable();
            nested.written.dedup();
        }
        summary.add(node);
    }
    summary
}

fn find_joins(nodes: &mut [Node], mut live: Blobs) {
    for node in nodes.iter_mut().rev() {
        if node.nested.is_none() {
            node.outputs.iter().for_each(|blob| _ = live.remove(blob));
            live.extend(&node.inputs);
            continue;
        }
        let mut effect = Summary::default();
        effect.add(node);
        let Nested { kind, nets, taken, written, joined, summaries, .. } =
            node.nested.as_deref_mut().expect("it is nested");
        // A loop's next trip reads what the loop itself does.
        let again = |blob: &Blob| match *kind {
            Nesting::While => summaries.iter().any(|net| net.exposed.contains(blob)),
            Nesting::For => effect.exposed.contains(blob),
            Nesting::If | Nesting::Transform => false,
        };
        *joined =
            written.iter().copied().filter(|blob| live.contains(blob) || again(blob)).collect();
        let tested = node.inputs.first().filter(|_| *kind == Nesting::While);
        let after: Blobs = if *kind == Nesting::Transform {
            taken.iter().copied().collect()
        } else {
            joined.iter().chain(tested).copied().collect()
        };
        for net in nets {
            recurse(|| find_joins(net, after.clone()));
        }
        *summaries = Default::default();
        effect.killed.iter().for_each(|blob| _ = live.remove(blob));
        live.extend(effect.exposed);
    }
}
