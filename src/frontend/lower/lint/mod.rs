//! Warnings about `.def` functions, found on the tree. When in doubt it says nothing.

mod dropped;
mod liveness;
mod unreachable;
mod unused;

use rustc_hash::FxHashSet;

use super::MAX_REPORTS;
use super::def::scope::Scope;
use crate::diagnostic::{Diagnostic, Span, recurse};
use crate::syntax::tree::*;

/// Lints the functions and rules of one file, whose templates have been expanded. Gives the places
/// of the writes to loops' variables that reach nothing; of a call, if that is what they assign.
pub(super) fn lint(
    tree: &Tree,
    items: &Block,
    is_imported: bool,
    reports: &mut Vec<Diagnostic>,
) -> Vec<Span> {
    let mut file = Mentions::default();
    file.block(tree, items);
    let (imports, defined) = (imports(tree, items), defined(tree, items));
    let mut linter = Linter { tree, imports, defined, warnings: Vec::new(), idle: Vec::new() };
    for item in items {
        match tree[*item].kind {
            StmtKind::Def(def) => {
                // Whoever is handed a function decides its parameters.
                let is_passed = file.values.contains(&*tree[def].name.name);
                let is_passed = is_passed || !tree[def].decorators.is_empty();
                linter.function(&tree[def], Role::Function, !is_imported && !is_passed);
            }
            StmtKind::Adjoint(def) => linter.function(&tree[def], Role::Rule, false),
            StmtKind::Class { def, .. } => linter.nested_functions(&tree[def].body, Role::Method),
            _ => {}
        }
    }
    linter.warnings.sort_by_key(|warning| warning.origin.map(|origin| origin.span));
    reports.extend(linter.warnings.into_iter().take(MAX_REPORTS));
    linter.idle
}

/// The names at the top level that can hide a built-in.
fn defined<'a>(tree: &'a Tree, items: &Block) -> FxHashSet<&'a str> {
    let mut names = FxHashSet::default();
    for item in items {
        match &tree[*item].kind {
            StmtKind::Def(def) | StmtKind::Class { def, .. } => {
                names.extend([&*tree[*def].name.name])
            }
            kind @ (StmtKind::Assign { .. } | StmtKind::AnnAssign { .. }) => {
                names.extend(kind.targets().iter().filter_map(|it| Some(&**tree.root(*it)?.0)));
            }
            StmtKind::FromImport { names: imported, .. } => {
                names.extend(
                    imported.iter().map(|(name, alias)| &*alias.as_ref().unwrap_or(name).name),
                );
            }
            _ => {}
        }
    }
    names
}

fn imports<'a>(tree: &'a Tree, items: &Block) -> FxHashSet<&'a str> {
    let name = |item: &StmtId| match &tree[*item].kind {
        StmtKind::Import { module, alias } => Some(&*alias.as_ref().unwrap_or(module).name),
        _ => None,
    };
    items.iter().filter_map(name).collect()
}

struct Linter<'a> {
    tree: &'a Tree,
    imports: FxHashSet<&'a str>,
    defined: FxHashSet<&'a str>,
    warnings: Vec<Diagnostic>,
    idle: Vec<Span>,
}

#[derive(Clone, Copy)]
enum Role {
    Function,
    Method,
    Rule,
}

/// What the lints know of the function that they look at.
struct Function<'a> {
    def: &'a Def,
    scope: Scope,
    /// The variables that are read when it ends.
    results: FxHashSet<Name>,
    mentions: Mentions<'a>,
}

impl<'a> Linter<'a> {
    fn function(&mut self, def: &'a Def, role: Role, check_params: bool) {
        let results = match role {
            Role::Rule => def.params.iter().map(|it| format!("d{}", it.name.name).into()).collect(),
            _ => def.named_results().iter().map(|it| it.name.name.clone()).collect(),
        };
        let mut mentions = Mentions::default();
        mentions.function(self.tree, def);
        // The caller of a method sees what it writes through `self`, whatever it returns.
        let receiver = def.params.first().filter(|_| matches!(role, Role::Method));
        mentions.captured.extend(receiver.map(|it| &*it.name.name));
        let function = Function { def, scope: Scope::of(self.tree, def), results, mentions };
        if !function.scope.is_broken && !function.mentions.is_partial {
            self.lost_writes(&function);
            self.unused(&function, check_params);
            self.unreachable(&def.body);
            self.dropped_results(&def.body);
        }
        self.nested_functions(&def.body, Role::Function);
    }

    fn nested_functions(&mut self, block: &Block, role: Role) {
        for stmt in block {
            recurse(|| match &self.tree[*stmt].kind {
                StmtKind::Def(def) => self.function(&self.tree[*def], role, false),
                StmtKind::Class { def, .. } => {
                    self.nested_functions(&self.tree[*def].body, Role::Method)
                }
                other => other.blocks().for_each(|block| self.nested_functions(block, role)),
            });
        }
    }
}

/// A name that its author marked as unused, or one of a template's own.
fn is_exempt(name: &str) -> bool {
    name.starts_with('_') || name.contains('$')
}

/// The names in a piece of program, other than those that are only assigned to.
#[derive(Default)]
struct Mentions<'a> {
    values: FxHashSet<&'a str>,
    called: FxHashSet<&'a str>,
    /// Those in nested functions, which may run at any later time.
    captured: FxHashSet<&'a str>,
    nesting: usize,
    /// The tree leaves out some code, which may mention anything.
    is_partial: bool,
}

impl<'a> Mentions<'a> {
    fn contains(&self, name: &str) -> bool {
        self.values.contains(name) || self.called.contains(name)
    }

    fn add(&mut self, name: &'a str, is_called: bool) {
        if is_called { &mut self.called } else { &mut self.values }.insert(name);
        self.captured.extend((self.nesting > 0).then_some(name));
    }

    fn function(&mut self, tree: &'a Tree, def: &'a Def) {
        let dims = def.annotations().flat_map(|annotation| &annotation.dims);
        for expr in dims.chain(&def.decorators).copied().chain(def.header_exprs()) {
            self.expr(tree, expr);
        }
        self.block(tree, &def.body);
    }

    fn nested(&mut self, tree: &'a Tree, def: DefId) {
        self.nesting += 1;
        recurse(|| self.function(tree, &tree[def]));
        self.nesting -= 1;
    }

    fn block(&mut self, tree: &'a Tree, block: &Block) {
        for stmt in block {
            match &tree[*stmt].kind {
                StmtKind::Def(def) | StmtKind::Adjoint(def) => self.nested(tree, *def),
                StmtKind::Class { def, bases } => {
                    bases.iter().for_each(|base| self.expr(tree, base.value));
                    self.nested(tree, *def);
                }
                StmtKind::Nonlocal(names) => {
                    self.values.extend(names.iter().map(|it| &*it.name));
                    self.captured.extend(names.iter().map(|it| &*it.name));
                }
                StmtKind::Unsupported { .. } => self.is_partial = true,
                StmtKind::Assign { targets, value } => {
                    let is_name =
                        |target: &&ExprId| matches!(tree[**target].kind, ExprKind::Name(_));
                    let targets = targets.iter().filter(|target| !is_name(target));
                    targets.chain([value]).for_each(|expr| self.expr(tree, *expr));
                }
                other => {
                    other.exprs().into_iter().for_each(|expr| self.expr(tree, expr));
                    other.blocks().for_each(|block| recurse(|| self.block(tree, block)));
                }
            }
        }
    }

    fn expr(&mut self, tree: &'a Tree, id: ExprId) {
        let mut callee = None;
        match &tree[id].kind {
            ExprKind::Name(name) => return self.add(name, false),
            ExprKind::Lambda(def) => return self.nested(tree, *def),
            ExprKind::Unsupported(_) => self.is_partial = true,
            ExprKind::Call { callee: called, .. } => match &tree[*called].kind {
                ExprKind::Name(name) => {
                    self.add(name, true);
                    callee = Some(*called);
                }
                ExprKind::Field(_, method) => self.add(&method.name, true),
                _ => {}
            },
            _ => {}
        }
        tree.for_each_child(id, &mut |child| {
            if Some(child) != callee {
                recurse(|| self.expr(tree, child));
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use crate::diagnostic::FileId;
    use crate::syntax::tree::Tree;
    use crate::syntax::{Dialect, parse};

    /// Each line that ends in `# words` gets a warning with those words, and no other line gets one.
    const PROGRAM: &str = "
def fill(x, v):
    x[0] = v  # the change to `x` is lost
    x[1] += v

def through_a_copy(m, ys, rows):
    layer = m.h[0]
    layer.w = 0  # the change to `layer` is lost
    ys.append(1)  # the change to `ys` is lost
    for row in rows:
        row[0] = 1  # the change to `row` is lost
    return m

def overwritten(x):
    x[0] = 1  # the change to `x` is lost
    x = 2
    return x

def in_place(x, ys):
    x.clip(0, 1)  # the result of `clip` is dropped
    ys.pop()
    return x, ys

def only_its_own_loop(u, a, n):
    for i in range(n):
        u[i] = u[i - 1] + sum(u)  # the change to `u` is lost
    while n > 0:
        n -= 1
        if a[n] < a[0]:
            a[0], a[n] = a[n], a[0]  # the change to `a` is lost
            break

def through_a_view(x, i, v, total):
    row = x[i]
    row[0] = 1  # the change to `row` is lost
    row[1] = row[0]
    v *= 2  # the change to `v` is lost
    total += 1
    print(total)
    return x

def counter(xs):
    count = 0
    for _ in xs:
        count += 1  # the change to `count` is lost
    return xs

def decides(x, y, z, n):
    x[0] = y[0] = z[0] = 1
    for i in range(n):
        if x[i]:
            break
        n += 1
    assert y[0]
    fill(z, 1)
    return n

def captured(ys):
    def push(v):
        ys.append(v)  # the change to `ys` is lost
    push(1)
    return ys

def read_later(x, y, z, _w, n) -> (x):
    global g
    last = lambda: z[0]
    while n:
        n = y[0]
        print(n)
        y[0] = 1
        if n:
            x[0] = 1
            continue
        break
    z[0] = g[0] = _w[0] = 1
    n = last()

def idle(x, spare, sized: int32[N]):  # the parameter `spare` is never used
    a, b = x
    c = N  # `c` is assigned but never used
    _d = 1
    for i in x:
        pass
    return idle_callback

def idle_callback(t, y):
    return y

def exits(x):
    for i in x:
        if i:
            break
        else:
            continue
        x = 1  # this code is never run
    while True:
        if x:
            break
    while True:
        return x
    return 2  # this code is never run

class Counter:
    def add(self, xs, unused):
        self.total += 1
        xs[0] = 1  # the change to `xs` is lost
        return 1

def caught(x, y, z):
    try:
        x[0] = 1
        fill(1, 2)
        x = 0
    except ValueError:
        return x
    for i in range(3):
        y[i] = 1
    else:
        print(y)
    with errstate():
        z[0] = 1  # the change to `z` is lost
    raise ValueError()
    return 1  # this code is never run

def shared():
    count = 0
    def bump():
        nonlocal count
        count += 1
    return bump

adjoint fill(x, v) -> (y):
    dx = dy
    dv[0] = 1
";

    #[test]
    fn warnings_are_where_the_comments_say() {
        let (mut tree, mut reports) = (Tree::default(), Vec::new());
        let items = parse(&mut tree, FileId(0), PROGRAM, Dialect::Def, &mut reports);
        super::lint(&tree, &items, false, &mut reports);
        let line = |at: u32| PROGRAM[..at as usize].matches('\n').count();
        let found = reports.iter().map(|it| (line(it.origin.unwrap().span.start), &*it.message));
        let comments = PROGRAM.lines().enumerate();
        let expected = comments.filter_map(|(at, line)| Some((at, line.split_once("# ")?.1)));
        assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    }
}
