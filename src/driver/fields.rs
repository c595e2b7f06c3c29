//! From flat names such as `m/h/0/w` to the nesting that they spell.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

/// The most levels of fields in a name.
pub(super) const MAX_FIELD_DEPTH: usize = 64;

pub(super) enum Nested<'a, T> {
    Leaf(T),
    /// Named fields in the order given, then numbered ones in numeric order.
    Fields(Vec<(&'a str, Self)>),
}

impl<'a, T> Nested<'a, T> {
    /// Each path has a `/` before each field, or is empty and the only one.
    ///
    /// Quantised checkpoints hold both `w` and `w/scale`. Since `w` is a tensor, the other is a
    /// field beside it, with all of that for its name.
    pub fn new(mut entries: Vec<(&'a str, T)>) -> Self {
        if let Some(at) = entries.iter().position(|(path, _)| path.is_empty()) {
            return Self::Leaf(entries.swap_remove(at).1);
        }
        let paths: FxHashSet<&str> = entries.iter().map(|(path, _)| &path[1..]).collect();
        let mut groups: IndexMap<&str, Vec<_>> = IndexMap::new();
        for (path, value) in entries {
            let path = &path[1..];
            let end = path.find('/').filter(|&end| !paths.contains(&path[..end]));
            let (field, rest) = path.split_at(end.unwrap_or(path.len()));
            groups.entry(field).or_default().push((rest, value));
        }
        groups.sort_by_cached_key(|field, _| field.parse::<u64>().ok());
        Self::Fields(groups.into_iter().map(|(field, group)| (field, Self::new(group))).collect())
    }
}
