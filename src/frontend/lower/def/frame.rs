//! The variables of one inlined call, and what is known of them along the path being lowered.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::class::OpenClass;
use super::code::Blob;
use super::function::Captured;
use super::inline::Returns;
use super::library::ModuleId;
use super::loops::Loop;
use super::scope::{Scope, Usage};
use super::value::Value;
use crate::diagnostic::{CallId, Span};
use crate::syntax::tree::{DefId, Name};

pub(super) struct Frame {
    pub def: Option<DefId>,
    pub module: ModuleId,
    /// Its code follows Python's rules. It then knows nothing of its variables' values.
    pub is_python: bool,
    /// It is one of Python's functions, and not a top level.
    pub is_function: bool,
    /// The names that the functions in it may capture.
    pub captured: Captured,
    pub classes: Vec<OpenClass>,
    /// The exceptions of the open handlers.
    pub handling: Vec<Blob>,
    pub has_try: bool,
    /// For a method of `.def`, where each `return` leaves the first parameter.
    pub receiver: Option<Blob>,
    pub call: Option<CallId>,
    /// The closure that is running, which leads to the variables around it.
    pub closure: Option<usize>,
    pub scope: Rc<Scope>,
    /// Those of `scope` in its order, then the ones declared on the way.
    pub variables: Vec<Variable>,
    /// The names that `scope` lacks, such as dimensions.
    pub added: FxHashMap<Name, usize>,
    /// The variables of the open comprehensions, which hide all others.
    pub declared: Vec<(Name, usize)>,
    /// The variables whose values `return` gives, if the results are named.
    pub results: Option<Vec<(usize, Span)>>,
    pub returns: Returns,
    pub loops: Vec<Loop>,
    /// The run-time branches and loops around this point.
    pub conditions: usize,
    pub is_reachable: bool,
    /// Each change to a slot, with the slot before it.
    pub trail: Vec<(usize, Slot)>,
    /// The same within loops, but going back adds to it too.
    pub history: Vec<(usize, Slot)>,
}

pub(super) struct Variable {
    pub name: Name,
    pub blob: Blob,
    pub usage: Usage,
    pub slot: Slot,
}

impl Variable {
    pub fn holds_data(&self) -> bool {
        matches!(&self.slot, Slot::Set(value) if value.is_data())
    }
}

#[derive(Clone)]
pub(super) enum Slot {
    Unset,
    /// This path leaves it unset.
    Partial(Path),
    /// Data is also in the variable's blob.
    Set(Value),
    /// It holds a function on one of the paths that meet here, and something else on another.
    Mixed(Span),
}

/// A way through a branch or a loop, as a report shows it.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub span: Span,
    pub label: &'static str,
}

/// The slots at the end of a path, of all the variables that changed since some mark.
#[derive(Clone)]
pub(super) struct Outcome {
    pub path: Path,
    pub slots: Vec<(usize, Slot)>,
}

/// The paths that leave a loop or a trip in the same way, as one.
#[derive(Default)]
pub(super) struct Exits {
    /// That of the first, and the length of the history at the last.
    so_far: Option<(Path, usize)>,
    slots: BTreeMap<usize, Slot>,
}

impl Exits {
    pub fn is_empty(&self) -> bool {
        self.so_far.is_none()
    }

    pub fn take(&mut self) -> Option<Outcome> {
        let Self { so_far, slots } = std::mem::take(self);
        Some(Outcome { path: so_far?.0, slots: slots.into_iter().collect() })
    }
}

/// A nested function or a lambda. It reads the variables around it when it is called.
pub(super) struct Closure {
    pub def: DefId,
    pub frame: usize,
    pub declared: Vec<(Name, usize)>,
    pub defaults: Vec<Option<Value>>,
}

impl Frame {
    pub fn find(&self, name: &str) -> Option<usize> {
        self.find_with(&self.declared, name)
    }

    pub fn find_with(&self, declared: &[(Name, usize)], name: &str) -> Option<usize> {
        let declared = declared.iter().rfind(|(other, _)| **other == *name);
        let own =
            || self.scope.variables.get_index_of(name).or_else(|| self.added.get(name).copied());
        declared.map(|(_, index)| *index).or_else(own)
    }

    pub fn set(&mut self, index: usize, slot: Slot) {
        let before = std::mem::replace(&mut self.variables[index].slot, slot);
        self.history.extend((!self.loops.is_empty()).then(|| (index, before.clone())));
        self.trail.push((index, before));
    }

    /// Keeps only that the variable has a value, if it holds data.
    pub fn blur(&mut self, index: usize) {
        let variable = &self.variables[index];
        if variable.holds_data() {
            self.set(index, Slot::Set(Value::Blob(variable.blob)));
        }
    }

    pub fn mark(&self) -> usize {
        self.trail.len()
    }

    /// `None` if this point is never reached.
    pub fn outcome(&self, mark: usize, path: Path) -> Option<Outcome> {
        if !self.is_reachable {
            return None;
        }
        let mut changed: Vec<_> = match &self.trail[mark..] {
            long if long.len() > self.variables.len() => (0..self.variables.len()).collect(),
            short => short.iter().map(|(index, _)| *index).collect(),
        };
        changed.sort_unstable();
        changed.dedup();
        let slots = changed.into_iter().map(|index| (index, self.variables[index].slot.clone()));
        Some(Outcome { path, slots: slots.collect() })
    }

    /// Adds the path to this point to `exits`, which part at `mark` and will meet at `span`. The
    /// work, which it gives, is that of the changes since the last one.
    pub fn exit(&self, exits: &mut Exits, mark: usize, path: Path, span: Span) -> usize {
        let Some((first, since)) = exits.so_far else {
            let Some(outcome) = self.outcome(mark, path) else { return 0 };
            exits.so_far = Some((path, self.history.len()));
            exits.slots.extend(outcome.slots);
            return exits.slots.len();
        };
        for (index, before) in &self.history[since..] {
            let Variable { slot, blob, .. } = &self.variables[*index];
            let joined = exits.slots.entry(*index).or_insert_with(|| before.clone());
            *joined = match (&*joined, slot) {
                (Slot::Unset, Slot::Unset) => continue,
                (Slot::Unset, _) => Slot::Partial(first),
                (Slot::Partial(_), _) => continue,
                (_, Slot::Unset) => Slot::Partial(path),
                _ => meet(joined.clone(), slot, *blob, span),
            };
        }
        exits.so_far = Some((first, self.history.len()));
        self.history.len() - since
    }

    /// Goes back to a point that was reachable.
    pub fn undo(&mut self, mark: usize) {
        for (index, slot) in self.trail.drain(mark..).rev() {
            let before = std::mem::replace(&mut self.variables[index].slot, slot);
            self.history.extend((!self.loops.is_empty()).then_some((index, before)));
        }
        self.is_reachable = true;
    }

    /// Goes on from where `outcomes`, which parted at `mark`, meet at `span`.
    pub fn join(&mut self, mark: usize, outcomes: &[Outcome], span: Span) {
        self.undo(mark);
        self.is_reachable = !outcomes.is_empty();
        let mut changes: BTreeMap<usize, Vec<(usize, &Slot)>> = BTreeMap::new();
        for (way, outcome) in outcomes.iter().enumerate() {
            for (index, slot) in &outcome.slots {
                changes.entry(*index).or_default().push((way, slot));
            }
        }
        for (index, mut slots) in changes {
            let variable = &self.variables[index];
            let unchanged = (0..outcomes.len())
                .find(|&way| slots.get(way).is_none_or(|(other, _)| *other != way));
            if let Some(way) = unchanged {
                slots.insert(way, (way, &variable.slot));
            }
            let unset = slots.iter().find(|(_, slot)| matches!(slot, Slot::Unset));
            let joined = match unset {
                Some(_) if slots.iter().all(|(_, slot)| matches!(slot, Slot::Unset)) => Slot::Unset,
                Some((way, _)) => Slot::Partial(outcomes[*way].path),
                None => slots[1..].iter().fold(slots[0].1.clone(), |joined, (_, slot)| {
                    meet(joined, slot, variable.blob, span)
                }),
            };
            self.set(index, joined);
        }
    }
}

fn meet(a: Slot, b: &Slot, blob: Blob, span: Span) -> Slot {
    match (&a, b) {
        (Slot::Partial(_), _) => a,
        (_, Slot::Partial(_)) => b.clone(),
        (Slot::Set(x), Slot::Set(y)) if x.is_same(y) => a,
        (Slot::Set(x), Slot::Set(y)) if x.is_data() && y.is_data() => Slot::Set(Value::Blob(blob)),
        _ => Slot::Mixed(span),
    }
}
