//! What a net takes, gives and keeps, found from how it uses the blobs of its entry.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::function::{Function, root};
use crate::net::signature::{Port, Signature};
use crate::syntax::tree::Name;

/// Follows the entry's blobs through the operators in order. Other blobs are ignored.
pub(super) struct Usage {
    blobs: Vec<Use>,
    /// The blobs that are `set`, oldest first.
    trail: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
struct Use {
    /// Every path to here has written it.
    set: bool,
    written: bool,
    /// Some path reads it before writing it.
    read_unset: bool,
    /// It is read above every write.
    read_first: bool,
}

impl Usage {
    pub fn new(count: usize) -> Self {
        Self { blobs: vec![Use::default(); count], trail: Vec::new() }
    }

    pub fn read(&mut self, blob: usize) {
        if let Some(usage) = self.blobs.get_mut(blob) {
            usage.read_unset |= !usage.set;
            usage.read_first |= !usage.written;
        }
    }

    pub fn write(&mut self, blob: usize) {
        if let Some(usage) = self.blobs.get_mut(blob).filter(|usage| !usage.set) {
            (usage.set, usage.written) = (true, true);
            self.trail.push(blob);
        }
    }

    pub fn mark(&self) -> usize {
        self.trail.len()
    }

    /// Leaves a sub-net that may not run, and gives the blobs that it set.
    pub fn undo(&mut self, mark: usize) -> Vec<usize> {
        let set = self.trail.split_off(mark);
        set.iter().for_each(|&blob| self.blobs[blob].set = false);
        set
    }

    /// After an `if` and its `else`, what both set is set.
    pub fn write_common(&mut self, branches: Vec<Vec<usize>>) {
        let common = branches.into_iter().reduce(|mut common, other| {
            let other: FxHashSet<usize> = other.into_iter().collect();
            common.retain(|blob| other.contains(blob));
            common
        });
        common.into_iter().flatten().for_each(|blob| self.write(blob));
    }

    /// The signature, `external_input` and `external_output`. `indices` has the index that each of
    /// the entry's blobs was followed under.
    pub fn interface(
        &self,
        entry: &Function,
        indices: &[usize],
        unset_at_top: Vec<String>,
        is_set_at_top: impl Fn(usize) -> bool,
    ) -> (Signature, Vec<String>, Vec<String>) {
        let mut modules: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        for (index, blob) in
            entry.blobs.iter().enumerate().filter(|&(index, _)| indices[index] == index)
        {
            modules.entry(root(&blob.name)).or_default().push(index);
        }
        // The first is the variable itself, which was named before any of its fields.
        let family = |variable: &Name| &modules[&**variable][..];
        let name = |index: usize| entry.blobs[index].name.to_string();
        let port = |index: usize, optional| Port {
            name: name(index),
            blob: name(index),
            annotation: None,
            optional,
        };
        let params: IndexSet<&Name> = entry.params.iter().collect();
        let results: IndexSet<&Name> = entry.results.iter().collect();

        let mut outputs = IndexSet::new();
        for &result in &results {
            let is_given =
                |usage: Use| usage.written || (usage.read_unset && params.contains(result));
            let before = outputs.len();
            outputs.extend(family(result).iter().filter(|&&index| is_given(self.blobs[index])));
            if outputs.len() == before {
                outputs.insert(family(result)[0]);
            }
        }

        let mut signature = Signature {
            results: outputs.iter().map(|&index| port(index, false)).collect(),
            ..Signature::default()
        };
        for &param in &params {
            let (whole, before) = (family(param)[0], signature.params.len());
            for &index in family(param) {
                let usage = self.blobs[index];
                if usage.read_unset || (outputs.contains(&index) && !usage.set) {
                    // A field that the function may write first need not be given.
                    signature.params.push(port(index, index != whole && !usage.read_first));
                }
            }
            if signature.params.len() == before {
                signature.params.push(port(whole, true));
            }
        }

        // As in Caffe2's workspace, whatever else is read before it is written comes from outside.
        let is_param = |index: usize| params.contains(&Name::from(root(&entry.blobs[index].name)));
        let kept = entry.blobs.iter().zip(indices).filter(|&(blob, &index)| {
            ((blob.global && blob.is_used()) || self.blobs[index].read_first) && !is_param(index)
        });
        let kept: IndexSet<usize> = kept.map(|(_, &index)| index).collect();
        signature.globals = kept.iter().map(|&index| port(index, false)).collect();

        // Caffe2 checks the top level alone, so what only sub-nets write must pass for an input.
        let mut inputs: IndexSet<String> =
            signature.params.iter().map(|port| port.blob.clone()).collect();
        inputs.extend(
            kept.iter().filter(|&&index| self.blobs[index].read_unset).map(|&index| name(index)),
        );
        inputs.extend(unset_at_top);
        inputs.extend(
            outputs.iter().filter(|&&index| !is_set_at_top(index)).map(|&index| name(index)),
        );
        (signature, inputs.into_iter().collect(), outputs.into_iter().map(name).collect())
    }
}
