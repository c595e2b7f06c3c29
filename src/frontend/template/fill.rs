//! One use of a template: binds its placeholders, and copies its body with them replaced.

use rustc_hash::{FxHashMap, FxHashSet};

use super::rewrite::{Rewrite, Role};
use super::scope::Scopes;
use super::{MAX_NODES, scope};
use crate::diagnostic::{Diagnostic, FileId, Span, plural};
use crate::syntax::spelling;
use crate::syntax::tree::*;

/// This much of a name or an f-string counts as one more node.
const NODE_BYTES: usize = 128;
/// So do this many names in a row, such as parameters.
const NODE_NAMES: usize = 8;

/// What fills a placeholder.
#[derive(Clone)]
pub(super) enum Filler {
    Expr(ExprId),
    Block(Block),
    /// For `*rest` or `**options`.
    Arguments(Vec<Argument>),
}

pub(super) type Fillers = FxHashMap<Name, Filler>;

/// Matches the arguments and the trailing block of a use with the placeholders.
pub(super) fn bind(
    tree: &Tree,
    template: &Def,
    arguments: Vec<Argument>,
    block: Option<Block>,
    usage: Span,
) -> Result<Fillers, Diagnostic> {
    let name = &template.name.name;
    let plain = || {
        template
            .params
            .iter()
            .filter(|param| param.splice == Splice::None)
            .map(|param| &param.name.name)
    };
    let [all_rest, all_options] = [Splice::Positional, Splice::Keywords].map(|splice| {
        template.params.iter().find(|param| param.splice == splice).map(|param| &param.name.name)
    });
    let error = |message: String, span| {
        Diagnostic::error(message).at(span).related(template.name.span, "the template")
    };

    let mut fillers = Fillers::default();
    let mut block_placeholder = None;
    if let Some(block) = block {
        let last = plain()
            .next_back()
            .ok_or_else(|| error(format!("`{name}` has no placeholder for a block"), usage))?;
        fillers.insert(last.clone(), Filler::Block(block));
        block_placeholder = Some(last);
    }
    let by_position = template
        .params
        .iter()
        .take_while(|param| param.splice == Splice::None && param.passing != Passing::ByKeyword);
    let mut by_position =
        by_position.map(|param| &param.name.name).filter(|&name| Some(name) != block_placeholder);
    let by_name = template
        .params
        .iter()
        .filter(|param| param.splice == Splice::None && param.passing != Passing::ByPosition);
    let by_name: FxHashSet<_> = by_name.map(|param| &param.name.name).collect();
    let (mut rest, mut options) = (Vec::new(), Vec::new());
    for argument in arguments {
        let span =
            argument.keyword.as_ref().map_or(tree[argument.value].span, |keyword| keyword.span);
        let placeholder = match (&argument.keyword, argument.splice) {
            (Some(keyword), _) => by_name.get(&keyword.name).copied(),
            (None, Splice::Keywords) => None,
            (None, _) => by_position.next(),
        };
        let is_keyword = argument.keyword.is_some() || argument.splice == Splice::Keywords;
        match placeholder {
            Some(placeholder) if argument.splice == Splice::None => {
                if fillers.insert(placeholder.clone(), Filler::Expr(argument.value)).is_some() {
                    return Err(error(
                        format!("the placeholder `{placeholder}` of `{name}` is filled twice"),
                        span,
                    ));
                }
            }
            None if is_keyword && all_options.is_some() => options.push(argument),
            None if !is_keyword && all_rest.is_some() => rest.push(argument),
            _ => {
                return Err(match (argument.keyword, argument.splice) {
                    (Some(keyword), _) => surplus(template, &keyword.name).at(span),
                    (None, Splice::None) => {
                        let count = plural(plain().count(), "placeholder");
                        error(
                            format!("`{name}` has {count}, so this argument is one too many"),
                            span,
                        )
                    }
                    (None, _) => {
                        error("a template is filled before any value can be unpacked".into(), span)
                    }
                });
            }
        }
    }
    for (starred, arguments) in [(all_rest, rest), (all_options, options)] {
        fillers.extend(starred.map(|name| (name.clone(), Filler::Arguments(arguments))));
    }
    Ok(fillers)
}

pub(super) fn surplus(template: &Def, placeholder: &str) -> Diagnostic {
    Diagnostic::error(format!("`{}` has no placeholder called `{placeholder}`", template.name.name))
        .suggest(placeholder, template.params.iter().map(|param| &*param.name.name))
}

/// The circumstances of a use.
pub(super) struct Usage<'a> {
    pub span: Span,
    /// Where the spans of the template's own nodes go. It also numbers its own variables.
    pub file: FileId,
    /// Whether the user has a variable of this name here.
    pub is_bound: &'a dyn Fn(&Name) -> bool,
    /// If nothing does, a template can keep the name `_`.
    pub reads_blank: bool,
    /// How many more nodes may be made.
    pub budget: &'a mut usize,
}

/// The template's statements with each placeholder replaced. Uses of templates in them remain.
pub(super) fn fill(
    tree: &mut Tree,
    template: DefId,
    fillers: Fillers,
    usage: Usage,
) -> Result<Block, Diagnostic> {
    let Def { name, params, mut body, .. } = tree[template].clone();
    if let [first, _, ..] = body[..]
        && let StmtKind::Expr(docstring) = tree[first].kind
        && let ExprKind::Literal(Literal::Str(_)) = tree[docstring].kind
    {
        body.remove(0);
    }
    let mut filler = Substitution {
        tree,
        fillers,
        usage,
        renames: Scopes::new(),
        users: None,
        verbatim: false,
        error: None,
    };
    filler.spend(params.len() / NODE_NAMES);
    for Param { name: placeholder, splice, default, .. } in params {
        let value = match (splice, default) {
            _ if filler.fillers.contains_key(&placeholder.name) => continue,
            (Splice::None, Some(default)) => Filler::Expr(filler.expr(default)),
            (Splice::None, None) => {
                let message = format!(
                    "nothing fills the placeholder `{}` of `{}`",
                    placeholder.name, name.name
                );
                return Err(Diagnostic::error(message)
                    .at(filler.usage.span)
                    .related(placeholder.span, "this placeholder"));
            }
            _ => Filler::Arguments(Vec::new()),
        };
        filler.fillers.insert(placeholder.name, value);
    }
    let own = scope::bound(filler.tree, &body);
    filler.make_own(own);
    filler.block(&mut body);
    filler.error.map_or(Ok(body), Err)
}

struct Substitution<'a, 'u> {
    tree: &'a mut Tree,
    fillers: Fillers,
    usage: Usage<'u>,
    /// For each open scope of the template, what its variables are called in the copy.
    renames: Scopes<Name>,
    /// The names that the fillers mention. Found when first needed.
    users: Option<FxHashSet<Name>>,
    /// A filler is being copied, so nothing is replaced.
    verbatim: bool,
    error: Option<Diagnostic>,
}

impl Rewrite for Substitution<'_, '_> {
    fn tree(&mut self) -> &mut Tree {
        self.tree
    }

    fn span(&self, span: Span) -> Span {
        if self.verbatim { span } else { Span { file: self.usage.file, ..span } }
    }

    fn expr(&mut self, id: ExprId) -> ExprId {
        let bytes = match &self.tree[id].kind {
            ExprKind::Name(name) => name.len(),
            ExprKind::Format(parts) => text_bytes(parts),
            _ => 0,
        };
        if !self.spend(1 + bytes / NODE_BYTES) {
            return id;
        }
        let span = self.span(self.tree[id].span);
        let ExprKind::Name(name) = self.tree[id].kind.clone() else {
            let scopes = self.renames.depth();
            let copy = self.copy_expr(id);
            self.renames.truncate(scopes);
            return copy;
        };
        let kind = match self.filler(&name) {
            None => ExprKind::Name(self.renamed(name)),
            Some(Filler::Expr(value)) => return self.verbatim(|this| this.expr(value)),
            Some(Filler::Arguments(rest))
                if rest
                    .iter()
                    .all(|item| item.keyword.is_none() && item.splice == Splice::None) =>
            {
                ExprKind::Tuple(
                    self.verbatim(|this| rest.iter().map(|item| this.expr(item.value)).collect()),
                )
            }
            Some(other) => {
                self.misfit(&name, span, "an expression", &other);
                ExprKind::Error
            }
        };
        self.tree.add_expr(Expr { kind, span })
    }

    fn statement(&mut self, id: StmtId, out: &mut Block) {
        let names = match &self.tree[id].kind {
            StmtKind::FromImport { names, .. } => names.len(),
            StmtKind::Global { names, .. }
            | StmtKind::Nonlocal(names)
            | StmtKind::Unsupported { binds: names, .. } => names.len(),
            _ => 0,
        };
        if !self.spend(1 + names / NODE_NAMES) {
            return;
        }
        if let StmtKind::Expr(expr) = self.tree[id].kind
            && let Some(Filler::Block(mut block)) = self.filler_of(expr)
        {
            self.verbatim(|this| this.block(&mut block));
            out.extend(block);
        } else {
            out.push(self.copy_statement(id));
        }
    }

    fn enter_clause(&mut self, target: ExprId) {
        self.make_own(scope::target_names(self.tree, target));
    }

    fn def(&mut self, id: DefId, owner: Option<&StmtKind>) -> DefId {
        let mut def = self.tree[id].clone();
        self.spend(4 * (def.ports().count() / NODE_NAMES));
        let is_users = self.filler(&def.name.name).is_some();
        self.rewrite_outside(&mut def);

        let (depth, variables) = (self.renames.depth(), scope::bound(self.tree, &def.body));
        if let Some(StmtKind::Class { .. }) = owner {
            // They are its attributes, so they keep their names.
            self.renames.enter(variables.into_iter().map(|it| (it.name.clone(), it.name)), true);
            self.block(&mut def.body);
            self.renames.truncate(depth);
            return self.tree.add_def(def);
        }
        self.make_own(variables);
        let is_adjoint = matches!(owner, Some(StmtKind::Adjoint(_)));
        let mut ports = FxHashMap::default();
        for Ident { name, .. } in
            def.ports().filter(|_| !self.verbatim).map(|it| it.name.clone()).collect::<Vec<_>>()
        {
            // A port keeps its name, unless it would hide a variable that a filler means.
            let hides = !is_adjoint
                && (!is_users || (self.usage.is_bound)(&name))
                && self.is_mentioned(&name);
            ports.insert(name.clone(), if hides { self.own_name(&name) } else { name.clone() });
            if is_adjoint {
                let mut port = Ident { name: name.clone(), span: def.span };
                self.ident(&mut port, Role::Dtype);
                ports.insert(format!("d{name}").into(), format!("d{}", port.name).into());
            }
        }
        self.renames.enter(ports, false);
        self.rewrite_inside(&mut def);
        self.renames.truncate(depth);
        self.tree.add_def(def)
    }

    fn ident(&mut self, ident: &mut Ident, role: Role) {
        self.spend(ident.name.len() / NODE_BYTES);
        ident.span = self.span(ident.span);
        let Some(filler) = self.filler(&ident.name) else {
            if role == Role::Variable {
                ident.name = self.renamed(ident.name.clone());
            }
            return;
        };
        if let Filler::Expr(value) = filler
            && let Expr { kind: ExprKind::Name(name), span } = &self.tree[value]
        {
            // Another template may have taken the name for one of its variables.
            let name = if role == Role::Variable { name.clone() } else { spelling(name).into() };
            *ident = Ident { name, span: *span };
        } else {
            let place = if role == Role::Field { "the name of a field" } else { "a name" };
            self.misfit(&ident.name, ident.span, place, &filler);
        }
    }

    fn arguments(&mut self, arguments: Vec<Argument>) -> Vec<Argument> {
        let mut spliced = Vec::with_capacity(arguments.len());
        for mut argument in arguments {
            if argument.splice != Splice::None
                && let Some(Filler::Arguments(items)) = self.filler_of(argument.value)
            {
                spliced.extend(self.verbatim(|this| this.arguments(items)));
                continue;
            }
            argument.keyword.iter_mut().for_each(|keyword| keyword.span = self.span(keyword.span));
            self.update(&mut argument.value);
            spliced.push(argument);
        }
        let mut seen = FxHashSet::default();
        if let Some(twice) = spliced
            .iter()
            .flat_map(|argument| &argument.keyword)
            .find(|keyword| !seen.insert(&keyword.name))
        {
            let error =
                Diagnostic::error(format!("the keyword argument `{}` appears twice", twice.name));
            self.error.get_or_insert(error.at(twice.span));
        }
        spliced
    }

    fn target(&mut self, id: &mut ExprId, may_unpack: bool, owner: Span) {
        self.update(id);
        // A call may yet turn out to be a template that gives a target.
        let misfit = self.tree.unassignable(*id, may_unpack);
        if let Some(misfit) =
            misfit.filter(|&misfit| !matches!(self.tree[misfit].kind, ExprKind::Call { .. }))
        {
            let error = unassignable(&self.tree[misfit], self.span(owner));
            self.error.get_or_insert(error);
        }
    }
}

impl Substitution<'_, '_> {
    fn filler(&self, name: &str) -> Option<Filler> {
        self.fillers.get(name).filter(|_| !self.verbatim).cloned()
    }

    fn filler_of(&self, expr: ExprId) -> Option<Filler> {
        if let ExprKind::Name(name) = &self.tree[expr].kind { self.filler(name) } else { None }
    }

    fn verbatim<R>(&mut self, copy: impl FnOnce(&mut Self) -> R) -> R {
        let before = std::mem::replace(&mut self.verbatim, true);
        let copied = copy(self);
        self.verbatim = before;
        copied
    }

    /// Opens a scope whose variables get names that no user can write.
    fn make_own(&mut self, variables: Vec<Ident>) {
        let own = variables.into_iter().map(|ident| ident.name);
        let own = own.filter(|name| self.usage.reads_blank || &**name != "_");
        let renames = Vec::from_iter(own.map(|name| (name.clone(), self.own_name(&name))));
        self.renames.enter(renames, false);
    }

    fn own_name(&self, name: &str) -> Name {
        format!("{name}${}", self.usage.file.0).into()
    }

    fn renamed(&self, name: Name) -> Name {
        let renamed = self.renames.find(&name).next().filter(|_| !self.verbatim).cloned();
        renamed.unwrap_or(name)
    }

    fn is_mentioned(&mut self, name: &Name) -> bool {
        if self.users.is_none() {
            // A copy of the fillers puts all their nodes side by side.
            let (exprs, stmts, defs) =
                (self.tree.exprs.len(), self.tree.stmts.len(), self.tree.defs.len());
            for filler in self.fillers.values().cloned().collect::<Vec<_>>() {
                self.verbatim(|this| match filler {
                    Filler::Expr(mut value) => this.update(&mut value),
                    Filler::Block(mut block) => this.block(&mut block),
                    Filler::Arguments(mut items) => {
                        items.iter_mut().for_each(|item| this.update(&mut item.value))
                    }
                });
            }
            let name =
                |expr: Expr| if let ExprKind::Name(name) = expr.kind { Some(name) } else { None };
            self.users = Some(self.tree.exprs.drain(exprs..).filter_map(name).collect());
            self.tree.stmts.truncate(stmts);
            self.tree.defs.truncate(defs);
        }
        self.users.as_ref().is_some_and(|users| users.contains(name))
    }

    /// Takes from the budget. False if filling has failed.
    fn spend(&mut self, nodes: usize) -> bool {
        *self.usage.budget = self.usage.budget.saturating_sub(nodes);
        if *self.usage.budget == 0 {
            let message = || {
                format!("templates expand past the limit of {MAX_NODES} expressions and statements")
            };
            self.error.get_or_insert_with(|| Diagnostic::error(message()).at(self.usage.span));
        }
        self.error.is_none()
    }

    fn misfit(&mut self, placeholder: &str, span: Span, place: &str, filler: &Filler) {
        let (what, given) = match filler {
            Filler::Expr(value) => {
                (self.tree[*value].kind.describe(), Some(self.tree[*value].span))
            }
            Filler::Block(_) => ("a block", None),
            Filler::Arguments(_) => ("a list of arguments", None),
        };
        let mut error = Diagnostic::error(format!(
            "`{placeholder}` stands for {place} here, but it is filled with {what}"
        ));
        error.related.extend(given.map(|given| (given, format!("this fills `{placeholder}`"))));
        self.error.get_or_insert(error.at(span));
    }
}

fn text_bytes(parts: &[FormatPart]) -> usize {
    let bytes = |part: &FormatPart| match part {
        FormatPart::Text(text) => text.len(),
        FormatPart::Value { spec, .. } => text_bytes(spec),
    };
    parts.iter().map(bytes).sum()
}

/// The report for a filler that ended up as a target within `owner`.
pub(super) fn unassignable(misfit: &Expr, owner: Span) -> Diagnostic {
    Diagnostic::error(format!("the template assigns to {}", misfit.kind.describe()))
        .at(owner)
        .related(misfit.span, "this cannot be assigned to")
        .help("fill the placeholder with a name, a field or a subscript")
}

/// The one expression that a filled template consists of.
pub(super) fn as_expression(
    tree: &Tree,
    template: DefId,
    filled: &[StmtId],
    usage: Span,
) -> Result<ExprId, Diagnostic> {
    if let [only] = filled
        && let StmtKind::Expr(value) = tree[*only].kind
    {
        return Ok(value);
    }
    let name = &tree[template].name;
    Err(Diagnostic::error(format!("`{}` is made of statements, so it has no value", name.name))
        .at(usage)
        .related(name.span, "the template")
        .help("use it on a line of its own; only a template that is one expression has a value"))
}
