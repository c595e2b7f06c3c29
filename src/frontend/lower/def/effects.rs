//! Which of a Python file's objects a top-level statement may change, judged by its text.

use rustc_hash::FxHashMap;

use super::captures::Names;
use super::scope::Scope;
use crate::diagnostic::recurse;
use crate::syntax::tree::*;

/// Stands for the state of the libraries' random numbers.
pub(super) const RANDOM: &str = "random";

/// Functions and methods of the libraries that change an argument.
#[rustfmt::skip]
const WRITERS: &[&str] = &[
    "at", "copyto", "delattr", "exec", "fill_diagonal", "heapify", "heappop", "heappush", "next", "place", "put",
    "put_along_axis", "putmask", "setattr", "shuffle",
];

/// Those whose result may be, or may hold, an argument.
#[rustfmt::skip]
const SHARERS: &[&str] = &[
    "SimpleNamespace", "array_split", "asanyarray", "asarray", "ascontiguousarray", "atleast_1d", "atleast_2d",
    "dict", "enumerate", "expand_dims", "flip", "getattr", "hsplit", "iter", "list", "moveaxis", "partial", "ravel",
    "reshape", "reversed", "sorted", "split", "squeeze", "swapaxes", "transpose", "tuple", "vsplit", "zip",
];

/// Methods that leave their object alone.
#[rustfmt::skip]
const READERS: &[&str] = &[
    "all", "any", "argmax", "argmin", "argsort", "astype", "clip", "conj", "copy", "count", "cumsum", "dot", "flatten",
    "format", "get", "index", "item", "items", "join", "keys", "max", "mean", "min", "prod", "ravel", "reshape", "round",
    "std", "sum", "tolist", "transpose", "values", "var",
];

/// Methods and packages that only look at their arguments.
#[rustfmt::skip]
const ONLOOKERS: &[&str] = &[
    "argparse", "bar", "cmath", "collections", "contour", "contourf", "copy", "dataclasses", "debug", "enum", "functools",
    "hist", "imshow", "info", "itertools", "json", "logging", "math", "matplotlib", "netc", "numba", "numpy", "operator",
    "os", "pandas", "pathlib", "pcolormesh", "pickle", "plot", "pprint", "pylab", "random", "scatter", "scipy", "seaborn",
    "sys", "time", "timeit", "types", "typing", "warnings", "write",
];

/// What a top-level name is.
enum Meaning {
    /// With whether a call of it, or of one of its members, only looks at its arguments.
    Import(bool, bool),
    Function(DefId),
    Class(DefId),
}

#[derive(Clone, Default)]
struct Summary {
    changes_arguments: bool,
    changed: Names,
}

pub(super) struct Effects<'t> {
    tree: &'t Tree,
    meanings: FxHashMap<Name, Meaning>,
    summaries: FxHashMap<DefId, Summary>,
    /// What the object of each top-level name may share memory with.
    top: Walk,
}

/// What some code changes, by the names that it reaches them through.
#[derive(Default)]
struct Walk {
    changed: Names,
    aliases: FxHashMap<Name, Names>,
}

impl Walk {
    fn close(&self, changed: &mut Names) {
        for at in 0.. {
            let Some(name) = changed.get_index(at) else { break };
            changed.extend(self.aliases.get(name).into_iter().flatten().cloned());
        }
    }
}

impl<'t> Effects<'t> {
    /// `is_own` tells the program's files from libraries.
    pub fn new(tree: &'t Tree, body: &[StmtId], is_own: &dyn Fn(&str) -> bool) -> Self {
        let mut this = Self {
            tree,
            meanings: FxHashMap::default(),
            summaries: FxHashMap::default(),
            top: Walk::default(),
        };
        this.note_meanings(body, is_own);
        let mut top = Walk::default();
        this.block(&mut top, body);
        Self { top, ..this }
    }

    fn note_meanings(&mut self, block: &[StmtId], is_own: &dyn Fn(&str) -> bool) {
        let tree = self.tree;
        for stmt in block.iter().map(|stmt| &tree[*stmt].kind) {
            let import = |module: &str, member: &str| {
                let is_onlooker = !is_own(module)
                    && module.split('.').next().is_some_and(|it| ONLOOKERS.contains(&it));
                Meaning::Import(is_onlooker, module.contains(RANDOM) || member == RANDOM)
            };
            match stmt {
                StmtKind::Import { module, alias } => {
                    let name = alias.as_ref().map_or_else(
                        || module.name.split('.').next().unwrap_or_default().into(),
                        |it| it.name.clone(),
                    );
                    self.meanings.insert(name, import(&module.name, ""));
                }
                StmtKind::FromImport { module, names } => {
                    let each = names.iter().map(|(name, alias)| {
                        (
                            alias.as_ref().unwrap_or(name).name.clone(),
                            import(&module.name, &name.name),
                        )
                    });
                    self.meanings.extend(each);
                }
                StmtKind::Def(def) => {
                    self.meanings.insert(tree[*def].name.name.clone(), Meaning::Function(*def));
                }
                StmtKind::Class { def, .. } => {
                    self.meanings.insert(tree[*def].name.name.clone(), Meaning::Class(*def));
                }
                _ => stmt.blocks().for_each(|block| recurse(|| self.note_meanings(block, is_own))),
            }
        }
    }

    /// Whether a use of `name` may draw from the libraries' random numbers.
    pub fn is_random(&self, name: &str) -> bool {
        matches!(self.meanings.get(name), Some(Meaning::Import(_, true)))
    }

    pub fn changed_by(&mut self, stmt: StmtId) -> Names {
        let mut walk = Walk::default();
        self.block(&mut walk, &[stmt]);
        self.top.close(&mut walk.changed);
        // A change to an instance may be one that a method makes to anything else.
        for name in walk.changed.clone() {
            if let Some(&Meaning::Class(def)) = self.meanings.get(&name) {
                walk.changed.extend(self.summary(def).changed);
            }
        }
        walk.changed
    }

    /// What a call of a function, or of any method of a class, changes.
    fn summary(&mut self, id: DefId) -> Summary {
        if let Some(known) = self.summaries.get(&id) {
            return known.clone();
        }
        self.summaries.insert(id, Summary::default());
        let (def, mut walk) = (&self.tree[id], Walk::default());
        let scope = Scope::of(self.tree, def);
        recurse(|| self.block(&mut walk, &def.body));
        let nested = def.body.iter().filter_map(|it| {
            if let StmtKind::Def(def) = self.tree[*it].kind { Some(def) } else { None }
        });
        let nested = Vec::from_iter(nested.map(|def| recurse(|| self.summary(def))));
        let mut changed = Names::from_iter(
            nested.iter().flat_map(|it| &it.changed).chain(&walk.changed).cloned(),
        );
        walk.close(&mut changed);
        changed.extend(
            scope
                .variables
                .iter()
                .filter(|it| it.1.is_global && it.1.is_bound)
                .map(|it| it.0.clone()),
        );
        let is_parameter =
            |name: &Name| scope.variables.get(name).is_some_and(|it| it.is_parameter);
        let changes_arguments =
            changed.iter().any(is_parameter) || nested.iter().any(|it| it.changes_arguments);
        changed.retain(|name| scope.variables.get(name).is_none_or(|it| it.is_global));
        self.summaries.entry(id).insert_entry(Summary { changes_arguments, changed }).get().clone()
    }

    fn block(&mut self, walk: &mut Walk, block: &[StmtId]) {
        let tree = self.tree;
        for stmt in block.iter().map(|stmt| &tree[*stmt].kind) {
            let (exprs, targets) = (stmt.exprs(), stmt.targets());
            let mut sources = Names::default();
            exprs
                .iter()
                .filter(|it| !targets.contains(it))
                .for_each(|it| self.reached(*it, &mut sources));
            for &target in &targets {
                self.target(walk, target, &sources, matches!(stmt, StmtKind::AugAssign { .. }));
            }
            exprs.iter().for_each(|it| self.expr(walk, *it));
            if let StmtKind::Def(def) | StmtKind::Class { def, .. } = stmt {
                // A decorator is called, and so is a hook of a base.
                for &called in tree[*def].decorators.iter().chain(&exprs) {
                    self.call(walk, called, &[]);
                    self.expr(walk, called);
                }
            }
            stmt.blocks().for_each(|block| recurse(|| self.block(walk, block)));
        }
    }

    fn target(&mut self, walk: &mut Walk, target: ExprId, sources: &Names, is_update: bool) {
        match &self.tree[target].kind {
            ExprKind::Tuple(items) | ExprKind::List(items) => {
                items.iter().for_each(|it| recurse(|| self.target(walk, *it, sources, false)))
            }
            ExprKind::Starred(rest) => recurse(|| self.target(walk, *rest, sources, false)),
            ExprKind::Name(name) if !is_update => {
                walk.aliases.entry(name.clone()).or_default().extend(sources.iter().cloned())
            }
            kind => {
                let mut roots = Names::default();
                self.reached(target, &mut roots);
                // What is stored by position is most likely copied into an array.
                let holds = match kind {
                    ExprKind::Subscript(_, items) => items.iter().any(|it| {
                        matches!(self.tree[*it].kind, ExprKind::Literal(Literal::Str(_)))
                    }),
                    _ => !is_update,
                };
                for root in roots.iter().filter(|_| holds) {
                    walk.aliases.entry(root.clone()).or_default().extend(sources.iter().cloned());
                }
                walk.changed.extend(roots);
            }
        }
    }

    /// Adds the names whose objects the value of `id` may share memory with.
    fn reached(&self, id: ExprId, names: &mut Names) {
        let tree = self.tree;
        match &tree[id].kind {
            ExprKind::Name(name)
                if matches!(
                    self.meanings.get(name),
                    Some(Meaning::Import(true, _) | Meaning::Function(_))
                ) => {}
            ExprKind::Name(name) => _ = names.insert(name.clone()),
            ExprKind::Field(base, _) | ExprKind::Subscript(base, _) => {
                recurse(|| self.reached(*base, names))
            }
            ExprKind::Binary(_, left, right)
                if [left, right].iter().all(|it| !matches!(tree[**it].kind, ExprKind::List(_))) => {
            }
            ExprKind::Unary(..) | ExprKind::Compare { .. } | ExprKind::Format(_) => {}
            ExprKind::Call { callee, .. }
                if self.is_library(*callee) && !SHARERS.contains(&last_name(tree, *callee)) => {}
            ExprKind::Call { callee, .. }
                if matches!(
                    last_name(tree, *callee),
                    "copy" | "astype" | "flatten" | "sum" | "mean"
                ) => {}
            _ => recurse(|| tree.for_each_child(id, &mut |child| self.reached(child, names))),
        }
    }

    /// Whether `callee` is a function of a library that is known to look at its arguments only, but for the `WRITERS`.
    fn is_library(&self, callee: ExprId) -> bool {
        const BUILTINS: &str = "abs all any bool complex dict divmod enumerate float format getattr hasattr int isinstance \
            iter len list max min next open pow print range repr reversed round set setattr sorted str sum tuple type zip";
        self.tree.root(callee).is_some_and(|(root, _)| match self.meanings.get(root) {
            Some(meaning) => matches!(meaning, Meaning::Import(true, _)),
            None => {
                matches!(self.tree[callee].kind, ExprKind::Name(_))
                    && BUILTINS.split(' ').any(|it| it == &**root)
            }
        })
    }

    fn expr(&mut self, walk: &mut Walk, id: ExprId) {
        let tree = self.tree;
        match &tree[id].kind {
            ExprKind::Call { callee, arguments } => self.call(walk, *callee, arguments),
            ExprKind::Field(_, field) if &*field.name == RANDOM => {
                _ = walk.changed.insert(RANDOM.into())
            }
            ExprKind::Name(name) if self.is_random(name) => _ = walk.changed.insert(RANDOM.into()),
            // A function that is passed on is likely to be called.
            ExprKind::Name(name) if let Some(&Meaning::Function(def)) = self.meanings.get(name) => {
                walk.changed.extend(self.summary(def).changed);
            }
            _ => {}
        }
        recurse(|| tree.for_each_child(id, &mut |child| self.expr(walk, child)));
    }

    fn call(&mut self, walk: &mut Walk, callee: ExprId, arguments: &[Argument]) {
        let (tree, name) = (self.tree, last_name(self.tree, callee));
        let changes_arguments = match (&tree[callee].kind, self.meanings.get(name)) {
            _ if self.is_library(callee) => WRITERS.contains(&name),
            (ExprKind::Name(_), Some(&(Meaning::Function(def) | Meaning::Class(def)))) => {
                let summary = self.summary(def);
                walk.changed.extend(summary.changed);
                summary.changes_arguments
            }
            (ExprKind::Field(..), _) if READERS.contains(&name) => false,
            _ => {
                let (mut owners, mut held) = (Names::default(), Names::default());
                self.reached(callee, &mut owners);
                arguments.iter().for_each(|it| self.reached(it.value, &mut held));
                let is_onlooker = ONLOOKERS.contains(&name);
                for owner in owners.iter().filter(|_| !is_onlooker) {
                    walk.aliases.entry(owner.clone()).or_default().extend(held.iter().cloned());
                }
                walk.changed.extend(owners);
                !is_onlooker
            }
        };
        let is_output =
            |it: &&Argument| it.keyword.as_ref().is_some_and(|it| it.name.starts_with("out"));
        for argument in arguments.iter().filter(|it| changes_arguments || is_output(it)) {
            self.reached(argument.value, &mut walk.changed);
        }
        // A ufunc takes its output after its operands.
        if let (ExprKind::Field(..), [_, .., last]) = (&tree[callee].kind, arguments)
            && self.is_library(callee)
            && last.keyword.is_none()
            && arguments.iter().rev().skip(1).any(|it| {
                tree.root(it.value).map(|it| it.0) == tree.root(last.value).map(|it| it.0)
            })
        {
            self.reached(last.value, &mut walk.changed);
        }
    }
}

fn last_name(tree: &Tree, callee: ExprId) -> &str {
    match &tree[callee].kind {
        ExprKind::Name(name) | ExprKind::Field(_, Ident { name, .. }) => name,
        _ => "",
    }
}
