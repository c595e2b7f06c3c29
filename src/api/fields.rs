//! From flat names such as `m/h/0/w` to the nesting that they spell.

use indexmap::IndexMap;

/// The most levels of fields in a name.
pub(super) const MAX_FIELD_DEPTH: usize = 64;

pub(super) enum Nested<'a, T> {
    Leaf(T),
    /// Named fields in the order given, then numbered ones in numeric order.
    Fields(Vec<(&'a str, Self)>),
}

impl<'a, T> Nested<'a, T> {
    /// Each path is empty or has a `/` before each field, and none is the start of another.
    pub fn new(mut entries: Vec<(&'a str, T)>) -> Self {
        if let Some(at) = entries.iter().position(|(path, _)| path.is_empty()) {
            return Self::Leaf(entries.swap_remove(at).1);
        }
        let mut groups: IndexMap<&str, Vec<_>> = IndexMap::new();
        for (path, value) in entries {
            let (field, rest) = path[1..].split_at(path[1..].find('/').unwrap_or(path.len() - 1));
            groups.entry(field).or_default().push((rest, value));
        }
        groups.sort_by_cached_key(|field, _| field.parse::<u64>().ok());
        Self::Fields(groups.into_iter().map(|(field, group)| (field, Self::new(group))).collect())
    }
}
