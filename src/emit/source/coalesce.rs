//! Makes one variable of two that are copied to each other and never hold different live values.

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Function, Standing, Var, Variables, rename, walk};
use super::flow::live_before;

#[derive(Default)]
struct Groups(FxHashMap<Var, Var>);

impl Groups {
    fn leader(&self, mut var: Var) -> Var {
        while let Some(&next) = self.0.get(&var) {
            var = next;
        }
        var
    }
}

pub(super) fn coalesce(function: &mut Function, variables: &mut Variables) {
    let (mut copies, mut counts) = (Vec::new(), function.counts(variables));
    walk(&function.body, &mut |stmt| copies.extend(stmt.as_copy()));
    let mut clashes = clashes(function, &copies);
    let mut groups = Groups::default();
    // A name should first go to the temporaries that it is copied to and from.
    copies.sort_by_key(|&(target, source)| {
        variables[target].standing.min(variables[source].standing)
    });
    for (target, source) in copies {
        let (target, source) = (groups.leader(target), groups.leader(source));
        let clash = |of: Var, with: Var| {
            clashes.get(&of).is_some_and(|all| all.iter().any(|&var| groups.leader(var) == with))
        };
        let (to, from) = (&variables[target], &variables[source]);
        let is_alias = counts[target].writes == 1 && !to.is_bound;
        let keeps_names = to.standing.min(from.standing) < Standing::Named || to.stem == from.stem;
        let is_allowed = keeps_names
            && !(to.is_bound && from.is_bound)
            && (to.scope == from.scope || is_alias && from.scope < to.scope);
        if target == source || !is_allowed || clash(target, source) {
            continue;
        }
        let best = if to.standing > from.standing && to.scope == from.scope { to } else { from };
        let (stem, standing) = (best.stem.clone(), best.standing);
        let (leader, other) = if to.is_bound { (target, source) } else { (source, target) };
        (variables[leader].stem, variables[leader].standing) = (stem, standing);
        counts[leader].writes += counts[other].writes.saturating_sub(1);
        groups.0.insert(other, leader);
        let inherited = clashes.remove(&other).unwrap_or_default();
        clashes.entry(leader).or_default().extend(inherited);
    }
    rename(&mut function.body, &|var| groups.leader(var));
}

/// For each variable in `copies`, those that copies connect it with and that it must stay apart from.
fn clashes(function: &mut Function, copies: &[(Var, Var)]) -> FxHashMap<Var, FxHashSet<Var>> {
    let mut connected = Groups::default();
    for &(target, source) in copies {
        let (target, source) = (connected.leader(target), connected.leader(source));
        if target != source {
            connected.0.insert(target.max(source), target.min(source));
        }
    }
    let copied = copies.iter().flat_map(|&(target, source)| [target, source]);
    let family: FxHashMap<Var, Var> = copied.map(|var| (var, connected.leader(var))).collect();
    let mut clashes: FxHashMap<Var, FxHashSet<Var>> = FxHashMap::default();
    let mut written = |target: Var, others: &mut dyn Iterator<Item = Var>| {
        let Some(own) = family.get(&target) else { return };
        for other in others.filter(|other| *other != target && family.get(other) == Some(own)) {
            clashes.entry(target).or_default().insert(other);
            clashes.entry(other).or_default().insert(target);
        }
    };
    let first = live_before(&mut function.body, &function.kept, &mut |stmt, live| {
        let source = stmt.as_copy().map(|(_, source)| source);
        for &target in &stmt.targets {
            written(
                target,
                &mut live.iter().chain(&stmt.targets).copied().filter(|&var| Some(var) != source),
            );
        }
        true
    });
    function.given().for_each(|var| written(var, &mut first.iter().copied()));
    clashes
}
