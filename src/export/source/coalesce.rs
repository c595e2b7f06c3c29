//! Makes one variable of two that are copied to each other and never hold different live values.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Function, Standing, Var, Variables, rename, walk};
use super::flow::live_before;
use super::live::Live;

/// A variable that must stay apart from more than so many of its copies at once is left alone.
const MAX_CLASHES: usize = 64;

#[derive(Default)]
struct Groups(RefCell<FxHashMap<Var, Var>>);

impl Groups {
    fn leader(&self, mut var: Var) -> Var {
        let mut parents = self.0.borrow_mut();
        while let Some(&parent) = parents.get(&var) {
            let next = parents.get(&parent).copied().unwrap_or(parent);
            parents.insert(var, next);
            var = next;
        }
        var
    }

    fn join(&mut self, leader: Var, other: Var) {
        self.0.get_mut().insert(other, leader);
    }
}

pub(super) fn coalesce(function: &mut Function, variables: &mut Variables) {
    let (mut copies, mut counts) = (Vec::new(), function.counts());
    walk(&function.body, &mut |stmt| copies.extend(stmt.as_copy()));
    let (mut clashes, crowded) = clashes(function, &copies);
    copies.retain(|(target, source)| !crowded.contains(target) && !crowded.contains(source));
    let mut groups = Groups::default();
    // A name should first go to the temporaries that it is copied to and from.
    copies.sort_by_key(|&(target, source)| {
        variables[target].standing.min(variables[source].standing)
    });
    for (target, source) in copies {
        let (target, source) = (groups.leader(target), groups.leader(source));
        let count = |var| clashes.get(&var).map_or(0, FxHashSet::len);
        let (few, many) =
            if count(target) < count(source) { (target, source) } else { (source, target) };
        let clash = |of: Var, with: Var| {
            clashes.get(&of).is_some_and(|all| all.iter().any(|&var| groups.leader(var) == with))
        };
        let (to, from) = (&variables[target], &variables[source]);
        let is_alias = counts[target].writes == 1 && !to.is_bound;
        let keeps_names = to.standing.min(from.standing) < Standing::Named || to.stem == from.stem;
        let is_allowed = keeps_names
            && !(to.is_bound && from.is_bound)
            && (to.scope == from.scope || is_alias && from.scope < to.scope);
        if target == source || !is_allowed || clash(few, many) {
            continue;
        }
        let best = if to.standing > from.standing && to.scope == from.scope { to } else { from };
        let (stem, standing) = (best.stem.clone(), best.standing);
        let (leader, other) = if to.is_bound { (target, source) } else { (source, target) };
        (variables[leader].stem, variables[leader].standing) = (stem, standing);
        counts[leader].writes += counts[other].writes.saturating_sub(1);
        groups.join(leader, other);
        let mut all = clashes.remove(&many).unwrap_or_default();
        all.extend(clashes.remove(&few).unwrap_or_default());
        clashes.insert(leader, all);
    }
    rename(&mut function.body, &|var| groups.leader(var));
}

/// For each variable in `copies`, those that copies connect it with and that it must stay apart from;
/// and the variables that have too many such.
fn clashes(
    function: &mut Function,
    copies: &[(Var, Var)],
) -> (FxHashMap<Var, FxHashSet<Var>>, FxHashSet<Var>) {
    let mut connected = Groups::default();
    for &(target, source) in copies {
        let (target, source) = (connected.leader(target), connected.leader(source));
        if target != source {
            connected.join(target.min(source), target.max(source));
        }
    }
    let mut families = FxHashMap::<Var, Live>::default();
    for &(target, source) in copies {
        families.entry(connected.leader(target)).or_default().extend([target, source]);
    }
    let (mut clashes, mut crowded) =
        (FxHashMap::<Var, FxHashSet<Var>>::default(), FxHashSet::default());
    let mut written = |target: Var, live: &Live, source: Option<Var>| {
        let Some(family) = families.get(&connected.leader(target)) else { return };
        let others = live.shared_with(family, MAX_CLASHES);
        if others.len() > MAX_CLASHES {
            crowded.insert(target);
            return;
        }
        for other in others.into_iter().filter(|&other| other != target && Some(other) != source) {
            clashes.entry(target).or_default().insert(other);
            clashes.entry(other).or_default().insert(target);
        }
    };
    let first = live_before(&mut function.body, &function.kept, &mut |stmt, live| {
        let (source, mut live) = (stmt.as_copy().map(|(_, source)| source), live.clone());
        live.extend(stmt.targets.iter().copied().filter(|_| stmt.targets.len() > 1));
        stmt.targets.iter().for_each(|&target| written(target, &live, source));
        true
    });
    function.given().for_each(|var| written(var, &first, None));
    (clashes, crowded)
}
