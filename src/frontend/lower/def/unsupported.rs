//! The syntax that the lowering has no meaning for.

use crate::diagnostic::{Diagnostic, FileId, Span};
use crate::syntax::MAX_ERRORS;
use crate::syntax::tree::*;

pub(super) fn error(what: &str, span: Span) -> Diagnostic {
    Diagnostic::error(format!("{what} is not supported")).at(span)
}

/// Reports what the lowering would pass over in `file`, and spells out `[a, *b]` as
/// `[a] + [item for item in b]`.
pub(super) fn check(tree: &mut Tree, file: FileId, reports: &mut Vec<Diagnostic>) {
    let mut found = Vec::new();
    for def in tree.defs.iter().filter(|def| def.span.file == file) {
        found.extend(def.decorators.iter().map(|it| error("a decorator", tree[*it].span)));
        let first = def
            .params
            .iter()
            .find(|it| it.passing != Passing::EitherWay || it.splice != Splice::None);
        let divided = first.filter(|it| it.splice == Splice::None);
        found.extend(divided.map(|it| error("a `/` or a lone `*`", it.name.span)));
    }
    for id in (0..tree.exprs.len() as u32).map(ExprId) {
        let is_starred = |item: &ExprId| matches!(tree[*item].kind, ExprKind::Starred(_));
        if let Expr { kind: ExprKind::List(items), span } = &tree[id]
            && items.iter().any(is_starred)
        {
            let (items, span) = (items.clone(), *span);
            tree.exprs[id.0 as usize].kind = joined(tree, &items, span);
        }
    }
    for Stmt { kind, span } in tree.stmts.iter().filter(|stmt| stmt.span.file == file) {
        if kind.targets().iter().any(|target| tree.unassignable(*target, true).is_some()) {
            found.push(error("a starred target", *span));
        }
    }
    reports.extend(found.into_iter().take(MAX_ERRORS));
}

fn joined(tree: &mut Tree, items: &[ExprId], span: Span) -> ExprKind {
    let is_plain = |item: &ExprId| !matches!(tree[*item].kind, ExprKind::Starred(_));
    let runs = Vec::from_iter(items.chunk_by(|first, second| is_plain(first) && is_plain(second)));
    let mut list = None;
    for run in runs {
        let first = tree[run[0]].kind.clone();
        let mut add = |kind| tree.add_expr(Expr { kind, span });
        let piece = match first {
            ExprKind::Starred(iterable) => {
                let [target, element] = [(); 2].map(|()| add(ExprKind::Name("item$".into())));
                let clauses = vec![Clause::For { target, iterable }];
                ExprKind::Comprehension { element, clauses, makes: Collection::List }
            }
            _ => ExprKind::List(run.to_vec()),
        };
        list = Some(match list {
            Some(before) => ExprKind::Binary(BinaryOp::Add, add(before), add(piece)),
            None => piece,
        });
    }
    list.unwrap_or(ExprKind::List(Vec::new()))
}
