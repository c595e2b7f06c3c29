//! What a piece of code writes, calls and links, in any order.

use rustc_hash::FxHashMap;

use super::reach::{Depth, Kind, Reached};
use super::{
    ANYTHING, EVERYTHING, Effects, Meaning, RANDOM, Set, known, last_name, methods_of, parameter,
};
use crate::diagnostic::recurse;
use crate::frontend::lower::def::captures::Mentions;
use crate::syntax::tree::*;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Expr(ExprId),
    Name(Name),
    /// Any of one of the [`Facts::groups`].
    Group(usize),
}

/// What the object of a name may be to a source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Link {
    Same,
    Part,
    Holds,
}

#[derive(Default)]
pub(super) struct Facts {
    /// Of the names that hide top-level ones.
    pub kinds: FxHashMap<Name, Kind>,
    pub links: FxHashMap<Name, Set<(Link, Source)>>,
    pub writes: Vec<(Source, Depth)>,
    pub results: Vec<Source>,
    pub callees: Set<DefId>,
    /// The functions that it defines, whose bodies are a part of it.
    pub inner: Set<Name>,
    /// Containers, how deep in them, and what is put there.
    pub holds: Set<(Source, Depth, Source)>,
    pub groups: Set<Vec<Source>>,
}

impl Facts {
    fn link(&mut self, name: &Name, link: Link, source: Source) -> bool {
        self.links.entry(name.clone()).or_default().insert((link, source))
    }

    /// A write that may leave any of `stored` in what it changes.
    fn write(&mut self, target: Source, depth: Depth, stored: &[Source]) {
        if !stored.is_empty() {
            let group = self.groups.get_index_of(stored);
            let group = group.unwrap_or_else(|| self.groups.insert_full(stored.to_vec()).0);
            self.holds.insert((target.clone(), depth, Source::Group(group)));
        }
        self.writes.push((target, depth));
    }
}

/// What a call may run.
#[derive(Default)]
pub(super) struct Callee {
    /// Functions of this file, each with its first argument if it is a method.
    pub own: Vec<(DefId, Option<ExprId>)>,
    /// Something of which nothing is known.
    pub is_unknown: bool,
}

impl Effects<'_> {
    /// Links each container to what is put in it, under all its names.
    pub(super) fn settle_holds(&mut self, facts: &mut Facts) {
        let (holds, mut has_grown) = (std::mem::take(&mut facts.holds), true);
        while std::mem::take(&mut has_grown) {
            for (container, depth, item) in &holds {
                let mut names = Reached::default();
                self.reach(facts, vec![(container.clone(), *depth)], &mut names);
                for (name, _) in names {
                    let link =
                        if self.methods.rebound.contains(&name) { Link::Part } else { Link::Holds };
                    // An array takes a copy.
                    has_grown |= self.kind_of(facts, &name) == Kind::Any
                        && facts.link(&name, link, item.clone());
                }
            }
        }
    }

    pub(super) fn parameters(&mut self, facts: &mut Facts, id: DefId) {
        let def = &self.tree[id];
        for Param { name, default, .. } in &def.params {
            let Some(default) = default.filter(|&it| self.kind(facts, it) > Kind::Scalar) else {
                continue;
            };
            facts.link(&name.name, Link::Same, Source::Expr(default));
            if self.tree.root(default).is_none() {
                facts.link(&name.name, Link::Same, Source::Name(ANYTHING.into()));
            }
        }
        if let Some(first) = def.params.first() {
            facts.link(&"super".into(), Link::Same, Source::Name(first.name.name.clone()));
        }
    }

    pub(super) fn block(&mut self, facts: &mut Facts, block: &[StmtId]) {
        let tree = self.tree;
        for stmt in block.iter().map(|stmt| &tree[*stmt].kind) {
            for (target, link, value) in bindings(tree, stmt) {
                self.bind(facts, target, link, value);
            }
            match stmt {
                &StmtKind::AugAssign { target, value, .. } => {
                    facts.write(Source::Expr(target), Depth::Own, &[Source::Expr(value)]);
                    self.store(facts, target, &[]);
                }
                StmtKind::Delete(targets) => {
                    targets.iter().for_each(|&it| self.store(facts, it, &[]))
                }
                StmtKind::With { items, .. } => {
                    facts.writes.extend(items.iter().map(|it| (Source::Expr(it.0), Depth::Items)))
                }
                StmtKind::Return(value) => facts.results.extend(value.map(Source::Expr)),
                &StmtKind::Def(def) | &StmtKind::Class { def, .. } => {
                    self.definition(facts, stmt, def)
                }
                _ => {}
            }
            stmt.exprs().into_iter().for_each(|it| self.expr(facts, it));
            stmt.blocks().for_each(|block| recurse(|| self.block(facts, block)));
        }
    }

    fn definition(&mut self, facts: &mut Facts, stmt: &StmtKind, id: DefId) {
        let (def, is_class) = (&self.tree[id], matches!(stmt, StmtKind::Class { .. }));
        let name = &def.name.name;
        for &decorator in &def.decorators {
            self.call(facts, decorator, decorator, &[]);
            self.expr(facts, decorator);
            facts.link(name, Link::Holds, Source::Expr(decorator));
        }
        def.params.iter().filter_map(|it| it.default).for_each(|it| self.expr(facts, it));
        if is_class {
            let hooks = self.methods.by_name.get("__init_subclass__");
            facts.callees.extend(hooks.into_iter().flatten().filter(|it| self.own.contains(it)));
            let values = def
                .body
                .iter()
                .flat_map(|&it| bindings(self.tree, &self.tree[it].kind))
                .map(|it| it.2);
            values
                .chain(stmt.exprs())
                .for_each(|it| _ = facts.link(name, Link::Holds, Source::Expr(it)));
            recurse(|| self.block(facts, &def.body));
        } else if !self.own.contains(&id) {
            facts.inner.insert(name.clone());
            for mention in Mentions::of(self.tree, &def.body).all() {
                facts.link(name, Link::Holds, Source::Name(mention.clone()));
            }
            self.parameters(facts, id);
            recurse(|| self.block(facts, &def.body));
        }
    }

    fn bind(&mut self, facts: &mut Facts, target: ExprId, link: Link, value: ExprId) {
        match (&self.tree[target].kind, &self.tree[value].kind) {
            (ExprKind::Name(name), _) => _ = facts.link(name, link, Source::Expr(value)),
            (ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Starred(_), _) => recurse(|| {
                self.tree
                    .for_each_child(target, &mut |part| self.bind(facts, part, Link::Part, value))
            }),
            _ => self.store(facts, target, &[Source::Expr(value)]),
        }
    }

    fn store(&mut self, facts: &mut Facts, target: ExprId, stored: &[Source]) {
        let (ExprKind::Field(base, _) | ExprKind::Subscript(base, _)) = self.tree[target].kind
        else {
            return;
        };
        let called =
            if let ExprKind::Call { callee, .. } = self.tree[base].kind { callee } else { base };
        if matches!(last_name(self.tree, called), "type" | "cls" | "__class__") {
            facts.writes.push((Source::Name(ANYTHING.into()), Depth::Own));
        }
        // A setter or a `__setitem__` may write deeper.
        let has_hook = ["__setitem__", "__setattr__", last_name(self.tree, target)]
            .iter()
            .any(|it| self.methods.by_name.contains_key(*it));
        facts.write(Source::Expr(base), if has_hook { Depth::All } else { Depth::Own }, stored);
    }

    fn expr(&mut self, facts: &mut Facts, id: ExprId) {
        let tree = self.tree;
        let mut special = |name: &str| facts.writes.push((Source::Name(name.into()), Depth::Own));
        match &tree[id].kind {
            ExprKind::Call { callee, arguments } => {
                if matches!(&tree[*callee].kind, ExprKind::Name(name) if known::is_reflective(name))
                {
                    special(EVERYTHING);
                }
                self.call(facts, id, *callee, arguments)
            }
            ExprKind::Field(_, field) if &*field.name == RANDOM => special(RANDOM),
            ExprKind::Field(base, field)
                if last_name(tree, *base) == "sys" && known::is_reflective(&field.name) =>
            {
                special(EVERYTHING)
            }
            ExprKind::Field(base, field)
                if self.methods.writing_properties.contains(&field.name) =>
            {
                facts.writes.push((Source::Expr(*base), Depth::Items))
            }
            ExprKind::Name(name) if self.is_random(name) => special(RANDOM),
            // A function that is passed on is likely to be called.
            ExprKind::Name(name)
                if let Some(Meaning::Function(def)) = self.meaning(facts, name) =>
            {
                _ = facts.callees.insert(def)
            }
            ExprKind::Name(_) if self.methods.has_writing_operators => {
                facts.writes.push((Source::Expr(id), Depth::Items))
            }
            &ExprKind::Named { target, value } => self.bind(facts, target, Link::Same, value),
            ExprKind::Comprehension { clauses, .. } => {
                for clause in clauses {
                    if let &Clause::For { target, iterable } = clause {
                        self.bind(facts, target, Link::Part, iterable);
                    }
                }
            }
            _ => {}
        }
        recurse(|| tree.for_each_child(id, &mut |child| self.expr(facts, child)));
    }

    pub(super) fn meaning(&self, facts: &Facts, name: &Name) -> Option<Meaning> {
        self.meanings
            .get(name)
            .copied()
            .filter(|_| !facts.kinds.contains_key(name) && !self.kinds.contains_key(name))
    }

    /// Whether `callee` is of NumPy's own module, if it is a built-in or of a known package.
    pub(super) fn library_of(&self, facts: &Facts, callee: ExprId) -> Option<bool> {
        let (root, _) = self.tree.root(callee)?;
        let is_direct = match self.tree[callee].kind {
            ExprKind::Field(base, _) => matches!(self.tree[base].kind, ExprKind::Name(_)),
            _ => true,
        };
        let is_free = !facts.kinds.contains_key(root) && !self.kinds.contains_key(root);
        match self.meaning(facts, root) {
            Some(Meaning::Library { is_numpy, .. }) => Some(is_numpy && is_direct),
            None if is_free && matches!(self.tree[callee].kind, ExprKind::Name(_)) => {
                known::is_builtin(root).then_some(false)
            }
            _ => None,
        }
    }

    /// For the call `id` of what is not of a library.
    pub(super) fn callee(&self, facts: &Facts, id: ExprId, callee: ExprId) -> Callee {
        match &self.tree[callee].kind {
            ExprKind::Name(name) => match self.meaning(facts, name) {
                Some(Meaning::Function(def)) => {
                    Callee { own: vec![(def, None)], is_unknown: self.is_wrapped(def) }
                }
                Some(Meaning::Class(stmt, def)) => self.constructor(facts, id, (stmt, def)),
                _ => Callee { own: Vec::new(), is_unknown: true },
            },
            ExprKind::Field(object, Ident { name, .. }) => {
                let all = self.methods.by_name.get(name).map_or(&[][..], Vec::as_slice);
                let is_plain = |def: &&DefId| self.own.contains(def) && !self.is_wrapped(**def);
                let own =
                    Vec::from_iter(all.iter().filter(is_plain).map(|&def| (def, Some(*object))));
                let is_known = !own.is_empty() || known::is_reader(name) || known::is_updater(name);
                Callee { is_unknown: !is_known || own.len() < all.len(), own }
            }
            _ => Callee { own: Vec::new(), is_unknown: true },
        }
    }

    fn constructor(&self, facts: &Facts, id: ExprId, class: (StmtId, DefId)) -> Callee {
        let (mut lineage, mut callee) = (Set::from_iter([class]), Callee::default());
        for at in 0.. {
            let Some(&(stmt, def)) = lineage.get_index(at) else { break };
            let makes = |it: &DefId| {
                matches!(&*self.tree[*it].name.name, "__init__" | "__post_init__" | "__new__")
            };
            callee.own.extend(methods_of(self.tree, def).filter(makes).map(|it| (it, Some(id))));
            for base in self.tree[stmt].kind.exprs() {
                match self.tree.root(base).map(|it| (self.meaning(facts, it.0), &**it.0)) {
                    Some((Some(Meaning::Class(stmt, def)), _)) => _ = lineage.insert((stmt, def)),
                    Some((Some(Meaning::Library { .. }), _) | (_, "object")) => {}
                    _ => callee.is_unknown = true,
                }
            }
        }
        callee
    }

    /// What a name in the summary of `def` stands for in a call.
    pub(super) fn given(
        &self,
        (def, object): (DefId, Option<ExprId>),
        name: &Name,
        arguments: &[Argument],
    ) -> Vec<Source> {
        let def = &self.tree[def];
        let Some(at) = parameter(def, name) else { return vec![Source::Name(name.clone())] };
        let is_class = |it: ExprId| matches!(&self.tree[it].kind, ExprKind::Name(it) if matches!(self.meanings.get(it), Some(Meaning::Class(..))));
        let is_loose = def.params[at].splice != Splice::None
            || arguments.iter().any(|it| it.splice != Splice::None)
            || object.is_some_and(|it| is_class(it) || !def.decorators.is_empty());
        let matches = |&(place, it): &(usize, &Argument)| match &it.keyword {
            _ if is_loose => true,
            Some(keyword) => keyword.name == *name,
            None => place + usize::from(object.is_some()) == at,
        };
        let values = arguments.iter().enumerate().filter(matches).map(|it| it.1.value);
        values.chain(object.filter(|_| at == 0)).map(Source::Expr).collect()
    }

    fn call(&mut self, facts: &mut Facts, id: ExprId, callee: ExprId, arguments: &[Argument]) {
        let (tree, name) = (self.tree, last_name(self.tree, callee));
        let mut all = Vec::from_iter(arguments.iter().map(|it| Source::Expr(it.value)));
        let is_output =
            |it: &&Argument| it.keyword.as_ref().is_some_and(|it| it.name.starts_with("out"));
        facts.writes.extend(
            arguments.iter().filter(is_output).map(|it| (Source::Expr(it.value), Depth::All)),
        );
        self.callbacks(facts, arguments);
        if let Some(is_numpy) = self.library_of(facts, callee) {
            let positional = arguments.iter().filter(|it| it.keyword.is_none()).count();
            let is_in_place = |it: &Argument| {
                it.keyword.as_ref().is_some_and(|it| {
                    it.name.starts_with("overwrite") || &*it.name == "copy" && name == "nan_to_num"
                })
            };
            if known::is_writer(name) || arguments.iter().any(is_in_place) {
                all.iter().take(1).for_each(|it| facts.write(it.clone(), Depth::Own, &all[1..]));
            } else if is_numpy && !known::is_fresh(name, positional) && !name.starts_with("save") {
                // Any but the first may be an `out`.
                facts
                    .writes
                    .extend(all.into_iter().take(positional).skip(1).map(|it| (it, Depth::Own)));
            }
            return;
        }
        let Callee { own, is_unknown } = self.callee(facts, id, callee);
        for function in own {
            let summary = self.summary(function.0);
            let kept = Vec::from_iter(
                summary.kept.iter().flat_map(|it| self.given(function, &it.0, arguments)),
            );
            for (name, depth) in &summary.changed {
                self.given(function, name, arguments)
                    .into_iter()
                    .for_each(|it| facts.write(it, *depth, &kept));
            }
            facts.callees.insert(function.0);
        }
        match tree[callee].kind {
            ExprKind::Field(object, _) if !is_unknown && known::is_updater(name) => {
                facts.write(Source::Expr(object), Depth::Own, &all)
            }
            ExprKind::Field(object, _) if is_unknown => all.push(Source::Expr(object)),
            ExprKind::Name(ref name) if facts.inner.contains(name) => {}
            _ => all.push(Source::Expr(callee)),
        }
        all.iter().filter(|_| is_unknown).for_each(|it| facts.write(it.clone(), Depth::All, &all));
    }

    /// A function among the arguments may be called on the parts of the others.
    fn callbacks(&mut self, facts: &mut Facts, arguments: &[Argument]) {
        let all = || arguments.iter().map(|it| Source::Expr(it.value));
        for argument in arguments {
            match &self.tree[argument.value].kind {
                &ExprKind::Lambda(def) => {
                    for param in &self.tree[def].params {
                        let others = all().filter(|it| *it != Source::Expr(argument.value));
                        others.for_each(|it| _ = facts.link(&param.name.name, Link::Part, it));
                    }
                }
                ExprKind::Name(name)
                    if let Some(Meaning::Function(def)) = self.meaning(facts, name) =>
                {
                    let writes = self
                        .summary(def)
                        .changed
                        .iter()
                        .any(|it| parameter(&self.tree[def], &it.0).is_some());
                    facts.writes.extend(all().filter(|_| writes).map(|it| (it, Depth::All)));
                }
                _ => {}
            }
        }
    }
}

/// The targets of a statement, each with what it becomes of which value.
pub(super) fn bindings(tree: &Tree, stmt: &StmtKind) -> Vec<(ExprId, Link, ExprId)> {
    let items = |id: ExprId| match &tree[id].kind {
        ExprKind::Tuple(items)
            if items.iter().all(|&it| !matches!(tree[it].kind, ExprKind::Starred(_))) =>
        {
            Some(items)
        }
        _ => None,
    };
    let pairs = |target, value| match items(target).zip(items(value)) {
        Some((targets, values)) => {
            targets.iter().zip(values).map(|(&it, &value)| (it, Link::Same, value)).collect()
        }
        None => vec![(target, Link::Same, value)],
    };
    match stmt {
        StmtKind::Assign { targets, value } => {
            targets.iter().flat_map(|&it| pairs(it, *value)).collect()
        }
        &StmtKind::AnnAssign { target, value: Some(value), .. } => {
            vec![(target, Link::Same, value)]
        }
        &StmtKind::For { target, iterable, .. } => vec![(target, Link::Part, iterable)],
        StmtKind::With { items, .. } => {
            items.iter().filter_map(|it| Some((it.1?, Link::Part, it.0))).collect()
        }
        _ => Vec::new(),
    }
}
