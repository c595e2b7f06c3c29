//! Writes to a subscript, a field or a list that nothing reads afterwards. In Python such a write
//! may show through another name; here it never does.

use indexmap::IndexMap;

use super::{Function, Linter, is_exempt};
use crate::diagnostic::{Diagnostic, Span, recurse};
use crate::lower::def::scope::list_change;
use crate::syntax::tree::*;

/// The most variables of one function that are followed, which keeps the work linear.
const MAX_FOLLOWED: usize = Live::BITS as usize;

/// A bit for each followed variable that may be read later.
type Live = u128;

impl Linter<'_> {
    pub(super) fn lost_writes(&mut self, function: &Function) {
        let Function { def, scope, results, mentions } = function;
        let variables = scope.variables.iter().chain(&scope.borrowed).filter(|(name, usage)| {
            let is_read_elsewhere = usage.is_global || mentions.captured.contains(&***name);
            usage.is_changed
                && !is_read_elsewhere
                && !is_exempt(name)
                && !self.imports.contains(&***name)
        });
        let lost = variables.take(MAX_FOLLOWED).map(|(name, _)| (&**name, None)).collect();
        let mut walk = Walk { tree: self.tree, lost, results: 0, targets: (0, 0), is_final: true };
        walk.results = results.iter().fold(0, |live, name| live | walk.bit(name));
        if !walk.lost.is_empty() {
            walk.block(&def.body, walk.results);
        }
        for (name, span) in walk.lost {
            let Some(span) = span else { continue };
            let is_callers = scope.variables.get(name).is_none_or(|usage| usage.is_parameter);
            let help = match is_callers {
                true => format!("return `{name}`, and assign the result where this is called"),
                false => {
                    format!("assign `{name}` back to where it came from, or write there directly")
                }
            };
            let warning = Diagnostic::warning(format!("the change to `{name}` is lost"))
                .at(span)
                .label(format!("nothing reads `{name}` afterwards"))
                .note("values are copied when assigned or passed, so no other variable changes");
            self.warnings.push(warning.help(help));
        }
    }
}

/// Goes backwards through a function. Each method takes what is live after its piece of program,
/// and gives what is live before it.
struct Walk<'a> {
    tree: &'a Tree,
    /// The followed variables, and the last lost write to each.
    lost: IndexMap<&'a str, Option<Span>>,
    results: Live,
    /// What is live where `break` and `continue` lead.
    targets: (Live, Live),
    /// False while finding what a loop reads, when less seems live than is.
    is_final: bool,
}

impl Walk<'_> {
    fn bit(&self, name: &str) -> Live {
        self.lost.get_index_of(name).map_or(0, |at| 1 << at)
    }

    fn block(&mut self, block: &[StmtId], live: Live) -> Live {
        block
            .iter()
            .rfold(live, |live, stmt| recurse(|| self.statement(&self.tree[*stmt].kind, live)))
    }

    fn statement(&mut self, stmt: &StmtKind, live: Live) -> Live {
        let tree = self.tree;
        match stmt {
            StmtKind::Assign { targets, value } => {
                targets.iter().rfold(live, |live, it| self.target(*it, live)) | self.reads(*value)
            }
            StmtKind::AugAssign { target, value, .. } => match tree[*target].kind {
                ExprKind::Name(_) => live | self.reads(*target) | self.reads(*value),
                _ => self.change(*target, tree[*target].span, live) | self.reads(*value),
            },
            StmtKind::Expr(call)
                if let Some((list, "append" | "extend")) = list_change(tree, *call)
                    && let ExprKind::Call { arguments, .. } = &tree[*call].kind =>
            {
                let live = self.change(list, tree[*call].span, live);
                arguments.iter().fold(live, |live, argument| live | self.reads(argument.value))
            }
            StmtKind::If { branches, otherwise } => {
                let last = self.block(otherwise.as_deref().unwrap_or_default(), live);
                branches.iter().fold(last, |all, (condition, body)| {
                    all | self.reads(*condition) | self.block(body, live)
                })
            }
            StmtKind::While { condition, body } => {
                self.repeat(None, body, live, self.reads(*condition))
            }
            StmtKind::For { target, iterable, body } => {
                self.repeat(Some(*target), body, live, 0) | self.reads(*iterable)
            }
            StmtKind::Break => self.targets.0,
            StmtKind::Continue => self.targets.1,
            StmtKind::Return(value) => value.map_or(self.results, |value| self.reads(value)),
            _ => stmt.exprs().into_iter().fold(live, |live, expr| live | self.reads(expr)),
        }
    }

    fn repeat(&mut self, target: Option<ExprId>, body: &Block, after: Live, tested: Live) -> Live {
        let (outer, is_final) = (self.targets, self.is_final);
        let mut head = after | tested;
        // One trip finds all that is live at the head, since a second would read nothing new.
        for is_final in [false].into_iter().chain(is_final.then_some(true)) {
            (self.targets, self.is_final) = ((after, head), is_final);
            let live = self.block(body, head);
            head |= target.map_or(live, |target| self.target(target, live));
        }
        (self.targets, self.is_final) = (outer, is_final);
        head
    }

    fn target(&mut self, target: ExprId, live: Live) -> Live {
        match &self.tree[target].kind {
            ExprKind::Name(name) => live & !self.bit(name),
            ExprKind::Tuple(items) | ExprKind::List(items) => {
                items.iter().rfold(live, |live, item| recurse(|| self.target(*item, live)))
            }
            _ => self.change(target, self.tree[target].span, live),
        }
    }

    /// A write to a part of a variable, which reads only its subscripts.
    fn change(&mut self, mut place: ExprId, span: Span, mut live: Live) -> Live {
        let Some((name, _)) = self.tree.root(place) else { return live | self.reads(place) };
        if self.is_final
            && live & self.bit(name) == 0
            && let Some(lost) = self.lost.get_mut(&**name)
        {
            lost.get_or_insert(span);
        }
        loop {
            place = match &self.tree[place].kind {
                ExprKind::Field(base, _) => *base,
                ExprKind::Subscript(base, items) => {
                    live = items.iter().fold(live, |live, item| live | self.reads(*item));
                    *base
                }
                _ => return live,
            };
        }
    }

    fn reads(&self, expr: ExprId) -> Live {
        let mut live =
            if let ExprKind::Name(name) = &self.tree[expr].kind { self.bit(name) } else { 0 };
        self.tree.for_each_child(expr, &mut |child| live |= recurse(|| self.reads(child)));
        live
    }
}
