//! The top-level statements of Python files that an entry depends on. The others are never lowered.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::captures::{Mentions, Names};
use super::effects::{ANYTHING, Effects, Methods, RANDOM};
use super::library::{Library, ModuleId};
use super::scope::Scope;
use crate::diagnostic::recurse;
use crate::syntax::tree::*;

pub(super) struct Statement {
    pub id: StmtId,
    pub binds: Names,
    pub changes: Names,
    is_needed: bool,
}

/// What is needed of one file.
#[derive(Default)]
pub(super) struct Needs {
    pub names: Names,
    statements: Vec<Statement>,
    /// The names that it imports from libraries of random numbers.
    random: Names,
    /// Those that it imports from the program's other files.
    imported: Names,
}

impl Needs {
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        self.statements.iter().filter(|it| it.is_needed)
    }
}

/// What the outlines of all files share.
struct Outlines {
    methods: Methods,
    has_outer_effects: FxHashMap<ModuleId, bool>,
}

impl Outlines {
    fn new(tree: &Tree) -> Self {
        Self { methods: Methods::of(tree), has_outer_effects: FxHashMap::default() }
    }
}

impl Library {
    /// What the `members` of `modules` depend on, in each file.
    pub(super) fn needed(&self, modules: &[&str], members: &[Name]) -> IndexMap<ModuleId, Needs> {
        let (mut needs, mut attributes) =
            (IndexMap::<ModuleId, Needs>::new(), Names::from_iter(members.iter().cloned()));
        let mut pending = Vec::from_iter(modules.iter().map(|it| it.to_string()));
        let (mut seen, mut outlines) = (FxHashSet::default(), None);
        attributes.insert(ANYTHING.into());
        loop {
            for name in pending.drain(..).filter(|name| seen.insert(name.clone())) {
                if let Some(&Some(id)) = self.packages.get(&name) {
                    needs.insert(
                        id,
                        self.outline(id, outlines.get_or_insert_with(|| Outlines::new(&self.tree))),
                    );
                }
            }
            // An import anywhere makes a file an attribute of its package.
            let inner = self.packages.iter().filter(|(name, id)| {
                let is_reached = |(package, own): (&str, &str)| {
                    seen.contains(package) && attributes.contains(own)
                };
                id.is_some()
                    && !seen.contains(*name)
                    && name.rsplit_once('.').is_some_and(is_reached)
            });
            pending.extend(inner.map(|it| it.0.clone()));
            pending.sort_unstable();
            let mut has_grown = !pending.is_empty();
            for (&id, own) in &mut needs {
                let Some(script) = &self.module(id).script else {
                    own.names.extend(
                        self.module(id).items.keys().filter(|it| attributes.contains(*it)).cloned(),
                    );
                    continue;
                };
                // What a statement needs mostly comes before it.
                for statement in own.statements.iter_mut().rev().filter(|it| !it.is_needed) {
                    let is_wanted =
                        |name: &Name| own.names.contains(name) || attributes.contains(name);
                    let is_shared = |name: &Name| is_wanted(name) || own.imported.contains(name);
                    if !statement.binds.iter().any(|it| is_wanted(it) || &**it == "*")
                        && !statement.changes.iter().any(is_shared)
                    {
                        continue;
                    }
                    let mentions = Mentions::of(&self.tree, &[statement.id]);
                    let has_star = statement.binds.contains("*");
                    attributes.extend(
                        mentions.all().any(|it| own.random.contains(it)).then(|| RANDOM.into()),
                    );
                    own.names.extend(mentions.all().cloned().chain(has_star.then(|| "*".into())));
                    pending.extend(
                        mentions
                            .imports
                            .iter()
                            .flat_map(|it| script.imported_by(&self.tree[*it].kind)),
                    );
                    attributes.extend(mentions.attributes);
                    (statement.is_needed, has_grown) = (true, true);
                }
                if own.names.contains("*") {
                    let known = attributes.len();
                    attributes.extend(own.names.iter().cloned().chain(["__all__".into()]));
                    has_grown |= attributes.len() > known;
                }
            }
            if !has_grown {
                return needs;
            }
        }
    }

    /// Whether importing a file may change more than its own objects.
    fn has_outer_effects(&self, id: ModuleId, outlines: &mut Outlines) -> bool {
        if let Some(&known) = outlines.has_outer_effects.get(&id) {
            return known;
        }
        outlines.has_outer_effects.insert(id, false);
        let needs = recurse(|| self.outline(id, outlines));
        let is_outer = |name: &Name| needs.imported.contains(name) || &**name == RANDOM;
        let found = needs.statements.iter().any(|it| it.changes.iter().any(is_outer));
        outlines.has_outer_effects.insert(id, found);
        found
    }

    fn outline(&self, id: ModuleId, outlines: &mut Outlines) -> Needs {
        let (tree, mut needs) = (&self.tree, Needs::default());
        let Some(script) = self.module(id).script.as_ref().filter(|it| it.failure.is_none()) else {
            return needs;
        };
        let body = Vec::from_iter(script.body.iter().flat_map(|stmt| match &tree[*stmt].kind {
            StmtKind::If { branches, otherwise } if matches!(branches[..], [(test, _)] if is_main_guard(tree, test)) => {
                otherwise.as_deref().unwrap_or_default()
            }
            _ => std::slice::from_ref(stmt),
        }).copied());
        let is_own =
            |module: &str| matches!(self.packages.get(&script.resolve(module)), Some(Some(_)));
        let mut effects = Effects::new(tree, &outlines.methods, &body, &is_own);
        for (&id, changes) in body.iter().zip(effects.changes(&body)) {
            let scope = Scope::written_by(tree, &[], &[], &[id]);
            let binds = Names::from_iter(
                scope.variables.into_iter().filter(|it| it.1.is_bound).map(|it| it.0),
            );
            needs.random.extend(binds.iter().filter(|it| effects.is_random(it)).cloned());
            needs.statements.push(Statement { id, binds, changes, is_needed: false });
        }
        for statement in &mut needs.statements {
            let is_definition =
                matches!(tree[statement.id].kind, StmtKind::Def(_) | StmtKind::Class { .. });
            let imports = if is_definition {
                Vec::new()
            } else {
                Mentions::of(tree, &[statement.id]).imports
            };
            let modules = imports.iter().flat_map(|it| script.imported_by(&tree[*it].kind));
            for module in modules.filter_map(|it| *self.packages.get(&it)?) {
                needs.imported.extend(statement.binds.iter().cloned());
                if self.has_outer_effects(module, outlines) {
                    statement.changes.extend(statement.binds.iter().cloned());
                }
            }
        }
        needs
    }
}

/// `__name__ == "__main__"`
fn is_main_guard(tree: &Tree, test: ExprId) -> bool {
    let ExprKind::Compare { first, rest } = &tree[test].kind else { return false };
    let [(CompareOp::Eq, second)] = rest[..] else { return false };
    [(*first, second), (second, *first)].iter().any(|&(name, text)| {
        matches!((&tree[name].kind, &tree[text].kind), (ExprKind::Name(name), ExprKind::Literal(Literal::Str(text))) if &**name == "__name__" && &**text == "__main__")
    })
}
