//! Checking a Python file for an editor. Only what its entries reach has to be supported.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::types::Found;
use super::{Draft, Types, watched};
use crate::diagnostic::{Diagnostic, Origin, Report, Span};
use crate::driver::typed::Typed;
use crate::frontend::lower::def::Library;
use crate::frontend::specialize::Write;
use crate::frontend::template::scope::target_names;
use crate::syntax::tree::{ExprKind, Tree};

impl Draft {
    /// Gives the errors of lowering, and the reports about types.
    pub(super) fn check_python(
        &self,
        library: &Library,
        types: &mut Types,
    ) -> (Vec<Diagnostic>, Vec<Report>) {
        let (mut errors, mut reports, names) = (Vec::new(), Vec::new(), Names::of(self.tree().0));
        let default = library.names().find(|it| *it == "main").or(library.names().next_back());
        for entry in library.names().filter(|it| Some(*it) == default || library.states_types(it)) {
            let Some(net) = library.create_net(entry, &self.externs, &self.sources, &mut errors)
            else {
                continue;
            };
            let found = watched(&net).map(|(Typed { b, writes, reports, .. }, operators)| {
                let (mut origins, mut seen) = (Vec::new(), Vec::new());
                for write in writes {
                    let Some(origin) = operators.get(&write.operator) else { continue };
                    for span in names.places(&write, origin.span) {
                        seen.push((origins.len(), write.val.clone()));
                        origins.push(Some(Origin { span, ..*origin }));
                    }
                }
                types.add(&Rc::new(Found { b, writes: seen }), &origins, net.sources());
                reports
            });
            reports.extend(
                found
                    .unwrap_or_else(|limit| limit)
                    .into_iter()
                    .map(|it| Report::new(it, net.sources().clone())),
            );
        }
        (errors, reports)
    }
}

/// Each place of a name, in order, with the code that the operators which have its value lie in.
#[derive(Default)]
struct Names<'t> {
    reads: FxHashMap<&'t str, Vec<Span>>,
    targets: FxHashMap<String, Vec<(Span, Span)>>,
    /// By the span of the function's name.
    params: FxHashMap<(Span, &'t str), Span>,
}

impl<'t> Names<'t> {
    fn of(tree: &'t Tree) -> Self {
        let mut names = Self::default();
        for expr in &tree.exprs {
            if let ExprKind::Name(name) = &expr.kind {
                names.reads.entry(name).or_default().push(expr.span);
            }
        }
        names.reads.values_mut().for_each(|spans| spans.sort_unstable());
        for stmt in &tree.stmts {
            for target in stmt.kind.targets().into_iter().flat_map(|it| target_names(tree, it)) {
                let around =
                    if stmt.kind.blocks().next().is_some() { target.span } else { stmt.span };
                names
                    .targets
                    .entry(target.name.to_string())
                    .or_default()
                    .push((around, target.span));
            }
        }
        names.targets.values_mut().for_each(|spans| spans.sort_unstable());
        for def in &tree.defs {
            names.params.extend(
                def.params.iter().map(|it| ((def.name.span, &*it.name.name), it.name.span)),
            );
        }
        names
    }

    /// Where the value of `write`, by an operator at `span`, is in the source.
    fn places(&self, write: &Write, span: Span) -> Vec<Span> {
        let holds = |outer: Span, inner: Span| {
            outer.file == inner.file && outer.start <= inner.start && inner.end <= outer.end
        };
        let name = write.blob.split('$').next().unwrap_or_default();
        if !write.is_read {
            let targets = self.targets.get(name).map_or(&[][..], |it| it);
            let before = &targets[..targets
                .partition_point(|it| (it.0.file, it.0.start) <= (span.file, span.start))];
            return before
                .last()
                .filter(|it| holds(it.0, span) && it.1 != span)
                .map(|it| it.1)
                .into_iter()
                .chain([span])
                .collect();
        }
        let reads = self.reads.get(name).map_or(&[][..], |it| it);
        let later =
            &reads[reads.partition_point(|it| (it.file, it.start) < (span.file, span.start))..];
        later
            .iter()
            .take_while(|it| holds(span, **it))
            .chain(self.params.get(&(span, name)))
            .copied()
            .collect()
    }
}
