//! Which of a Python file's objects a top-level statement may change, judged by its text.
//!
//! It may name too many, which costs a run the time of that statement, but never too few. `facts` notes what code
//! writes and which names it links, and `reach` follows those links back from each write.

mod facts;
mod known;
mod reach;

use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::captures::{Mentions, Names};
use super::scope::Scope;
use crate::diagnostic::recurse;
use crate::syntax::tree::*;
use facts::{Facts, Link, Source};
use reach::{Depth, Kind, Reached};

/// Stands for the state of the libraries' random numbers.
pub(super) const RANDOM: &str = "random";
/// Stands for something that is changed by other means than its name.
pub(super) const ANYTHING: &str = "<anything>";
/// Stands for all names of the file.
const EVERYTHING: &str = "<everything>";

/// After so many steps in one file, each statement that calls or writes counts as changing anything.
const MAX_STEPS: usize = 1_000_000;

type Set<T> = IndexSet<T, FxBuildHasher>;

/// What a top-level name is.
#[derive(Clone, Copy)]
enum Meaning {
    /// Of a [known package](known::is_package).
    Library {
        is_numpy: bool,
        is_random: bool,
    },
    Function(DefId),
    Class(StmtId, DefId),
}

/// The methods of all classes of a program.
#[derive(Default)]
pub(super) struct Methods {
    by_name: FxHashMap<Name, Vec<DefId>>,
    /// The properties that may write, and whether an operator's method may.
    writing_properties: FxHashSet<Name>,
    has_writing_operators: bool,
    /// The names that a function declares `global`.
    rebound: FxHashSet<Name>,
}

impl Methods {
    pub fn of(tree: &Tree) -> Self {
        const EXPLICIT: &str = "__init__ __post_init__ __new__ __call__ __setitem__ __setattr__ __delitem__ \
            __iadd__ __isub__ __imul__ __itruediv__";
        let mut this = Self::default();
        for stmt in &tree.stmts {
            let class = match &stmt.kind {
                StmtKind::Class { def, .. } => *def,
                StmtKind::Global { names, .. } => {
                    this.rebound.extend(names.iter().map(|it| it.name.clone()));
                    continue;
                }
                _ => continue,
            };
            for method in methods_of(tree, class) {
                let Def { name: Ident { name, .. }, decorators, body, .. } = &tree[method];
                this.by_name.entry(name.clone()).or_default().push(method);
                let is_operator =
                    name.starts_with("__") && !EXPLICIT.split_whitespace().any(|it| it == &**name);
                let is_property =
                    decorators.iter().any(|&it| last_name(tree, it).ends_with("property"));
                if (is_operator || is_property) && has_stores(tree, body) {
                    this.has_writing_operators |= is_operator;
                    this.writing_properties.insert(name.clone());
                }
            }
        }
        this
    }
}

fn methods_of(tree: &Tree, class: DefId) -> impl Iterator<Item = DefId> {
    tree[class]
        .body
        .iter()
        .filter_map(|&it| if let StmtKind::Def(def) = tree[it].kind { Some(def) } else { None })
}

/// Whether a block has a statement that is there for what it changes.
fn has_stores(tree: &Tree, block: &[StmtId]) -> bool {
    block.iter().map(|&it| &tree[it].kind).any(|stmt| {
        let is_store =
            |&it: &ExprId| matches!(tree[it].kind, ExprKind::Field(..) | ExprKind::Subscript(..));
        let is_call =
            matches!(stmt, StmtKind::Expr(it) if matches!(tree[*it].kind, ExprKind::Call { .. }));
        let is_global = matches!(stmt, StmtKind::Global { .. });
        is_call
            || is_global
            || stmt.targets().iter().any(is_store)
            || stmt.blocks().any(|it| recurse(|| has_stores(tree, it)))
    })
}

/// What a call does to the function's parameters and to top-level names.
#[derive(Default)]
struct Summary {
    changed: Reached,
    /// What its result, or something that it changes, may then hold.
    kept: Reached,
    /// The functions that it may call.
    callees: Set<DefId>,
}

pub(super) struct Effects<'t> {
    tree: &'t Tree,
    methods: &'t Methods,
    meanings: FxHashMap<Name, Meaning>,
    /// Of the top-level names.
    kinds: FxHashMap<Name, Kind>,
    /// The functions of this file's top level and of its classes.
    own: FxHashSet<DefId>,
    summaries: FxHashMap<DefId, Rc<Summary>>,
    steps: usize,
}

impl<'t> Effects<'t> {
    /// `is_own` tells the program's files from libraries.
    pub fn new(
        tree: &'t Tree,
        methods: &'t Methods,
        body: &[StmtId],
        is_own: &dyn Fn(&str) -> bool,
    ) -> Self {
        let (meanings, kinds, own, summaries) = Default::default();
        let mut this = Self { tree, methods, meanings, kinds, own, summaries, steps: 0 };
        this.note_meanings(body, is_own);
        this.kinds = this.kinds_in(body, &[]);
        this
    }

    fn note_meanings(&mut self, block: &[StmtId], is_own: &dyn Fn(&str) -> bool) {
        let tree = self.tree;
        let library = |module: &str, member: &str| {
            let (is_numpy, is_random) =
                (module == "numpy", module.contains(RANDOM) || member == RANDOM);
            (!is_own(module) && known::is_package(module))
                .then_some(Meaning::Library { is_numpy, is_random })
        };
        for &id in block {
            match &tree[id].kind {
                StmtKind::Import { module, alias } => {
                    let first = module.name.split('.').next().unwrap_or_default();
                    let (name, module) = alias
                        .as_ref()
                        .map_or((first.into(), first), |it| (it.name.clone(), &module.name));
                    self.meanings.extend(library(module, "").map(|it| (name, it)));
                }
                StmtKind::FromImport { module, names } => {
                    for (name, alias) in names {
                        let own = alias.as_ref().unwrap_or(name).name.clone();
                        self.meanings.extend(library(&module.name, &name.name).map(|it| (own, it)));
                    }
                }
                &StmtKind::Def(def) => {
                    self.own.insert(def);
                    self.meanings.insert(tree[def].name.name.clone(), Meaning::Function(def));
                }
                &StmtKind::Class { def, .. } => {
                    self.own.extend(methods_of(tree, def));
                    self.meanings.insert(tree[def].name.name.clone(), Meaning::Class(id, def));
                }
                stmt => {
                    stmt.blocks().for_each(|block| recurse(|| self.note_meanings(block, is_own)))
                }
            }
        }
    }

    fn is_spent(&self) -> bool {
        self.steps > MAX_STEPS
    }

    /// Whether a use of `name` may draw from the libraries' random numbers.
    pub fn is_random(&self, name: &str) -> bool {
        matches!(self.meanings.get(name), Some(Meaning::Library { is_random: true, .. }))
    }

    /// For each statement of the top level, the names whose objects it may change.
    pub fn changes(&mut self, body: &[StmtId]) -> Vec<Names> {
        let (mut facts, mut each) = (Facts::default(), Vec::new());
        for &stmt in body {
            self.block(&mut facts, &[stmt]);
            each.push((std::mem::take(&mut facts.writes), std::mem::take(&mut facts.callees)));
        }
        self.settle_holds(&mut facts);
        each.into_iter().map(|(writes, callees)| self.changed(&facts, writes, callees)).collect()
    }

    fn changed(
        &mut self,
        facts: &Facts,
        mut writes: Vec<(Source, Depth)>,
        mut callees: Set<DefId>,
    ) -> Names {
        if writes.is_empty() && callees.is_empty() {
            return Names::default();
        }
        let (mut reached, mut done) = (Reached::default(), 0);
        while !writes.is_empty() || done < callees.len() {
            self.reach(facts, std::mem::take(&mut writes), &mut reached);
            if self.is_spent() {
                break;
            }
            // A change to an instance may be one that a method makes, along with any other.
            for (name, _) in &reached {
                if let Some(&Meaning::Class(_, class)) = self.meanings.get(name) {
                    callees.extend(methods_of(self.tree, class));
                }
            }
            while let Some(&def) = callees.get_index(done) {
                let summary = self.summary(def);
                let globals =
                    summary.changed.iter().filter(|it| parameter(&self.tree[def], &it.0).is_none());
                writes.extend(globals.map(|(name, depth)| (Source::Name(name.clone()), *depth)));
                callees.extend(&summary.callees);
                done += 1;
            }
        }
        if self.is_spent() {
            return Names::from_iter([ANYTHING.into(), RANDOM.into()]);
        }
        let counts = |(name, depth): &(Name, Depth)| *depth == Depth::Own || self.has_state(name);
        let mut names = Names::from_iter(reached.into_iter().filter(counts).map(|it| it.0));
        if names.shift_remove(EVERYTHING) {
            names.extend(self.kinds.keys().cloned().collect::<std::collections::BTreeSet<_>>());
        }
        names
    }

    /// Whether anything that the object of a top-level name holds can change.
    fn has_state(&self, name: &Name) -> bool {
        let (tree, facts) = (self.tree, &Facts::default());
        let is_mutable = |value: ExprId| self.kind(facts, value) > Kind::Scalar;
        let keeps = |def: DefId| {
            tree[def].params.iter().filter_map(|it| it.default).any(is_mutable)
                || self.is_wrapped(def)
        };
        match self.meanings.get(name) {
            Some(Meaning::Library { .. }) => false,
            Some(&Meaning::Function(def)) => keeps(def),
            Some(&Meaning::Class(_, def)) => tree[def].body.iter().any(|&it| match tree[it].kind {
                StmtKind::Assign { value, .. } | StmtKind::AnnAssign { value: Some(value), .. } => {
                    is_mutable(value)
                }
                StmtKind::Def(method) => keeps(method),
                _ => false,
            }),
            None => true,
        }
    }

    /// Whether a decorator may have put something else in the place of a function.
    fn is_wrapped(&self, def: DefId) -> bool {
        self.tree[def].decorators.iter().any(|&it| {
            let called =
                if let ExprKind::Call { callee, .. } = self.tree[it].kind { callee } else { it };
            let is_plain = matches!(
                last_name(self.tree, called),
                "property" | "setter" | "staticmethod" | "classmethod"
            );
            !is_plain && self.library_of(&Facts::default(), called).is_none()
        })
    }

    fn summary(&mut self, id: DefId) -> Rc<Summary> {
        if let Some(known) = self.summaries.get(&id) {
            return known.clone();
        }
        let (def, scope) = (&self.tree[id], Scope::of(self.tree, &self.tree[id]));
        let is_local =
            |name: &Name| scope.variables.get(name).is_some_and(|it| it.is_bound && !it.is_global);
        // This is all that a call from within itself can know.
        let parameters = || def.params.iter().map(|it| it.name.name.clone());
        let mentions = Mentions::of(self.tree, &def.body);
        let kept = parameters().chain(mentions.all().filter(|it| !is_local(it)).cloned());
        let [changed, kept] = [Vec::from_iter(parameters()), kept.collect()]
            .map(|it| it.into_iter().map(|name| (name, Depth::All)).collect());
        self.summaries.insert(id, Rc::new(Summary { changed, kept, callees: Set::default() }));

        let mut facts = Facts { kinds: self.kinds_in(&def.body, &def.params), ..Facts::default() };
        facts.kinds.retain(|name, _| scope.variables.get(name).is_none_or(|it| !it.is_global));
        self.parameters(&mut facts, id);
        recurse(|| self.block(&mut facts, &def.body));
        let globals = scope.variables.iter().filter(|it| it.1.is_global && it.1.is_bound);
        for name in globals.map(|it| Source::Name(it.0.clone())) {
            facts.writes.push((name.clone(), Depth::Own));
            facts.results.push(name);
        }
        self.settle_holds(&mut facts);
        let (mut changed, mut kept) = (Reached::default(), Reached::default());
        let whole = |source: &Source| (source.clone(), Depth::All);
        self.reach(&facts, facts.writes.clone(), &mut changed);
        let mut given = Vec::from_iter(facts.results.iter().map(whole));
        let is_outer = |name: &Name| !is_local(name) || parameter(def, name).is_some();
        for (name, _) in changed.iter().filter(|it| is_outer(&it.0)) {
            let held = facts.links.get(name).into_iter().flatten().filter(|it| it.0 == Link::Holds);
            given.extend(held.map(|it| whole(&it.1)));
        }
        self.reach(&facts, given, &mut kept);
        changed.retain(|it| is_outer(&it.0));
        kept.retain(|it| is_outer(&it.0));
        let summary = Rc::new(Summary { changed, kept, callees: facts.callees });
        self.summaries.insert(id, summary.clone());
        summary
    }
}

fn parameter(def: &Def, name: &str) -> Option<usize> {
    def.params.iter().position(|it| &*it.name.name == name)
}

fn last_name(tree: &Tree, callee: ExprId) -> &str {
    match &tree[callee].kind {
        ExprKind::Name(name) | ExprKind::Field(_, Ident { name, .. }) => name,
        _ => "",
    }
}
