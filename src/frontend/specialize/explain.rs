//! From a problem to a report in the author's names.

use super::State;
use super::resolve::{Blob, Node};
use crate::diagnostic::{Diagnostic, Origin, Span, plural};
use crate::ir::{Builder, Dim, Op, Problem, Value};
use crate::kernels::Cause;
use crate::ops::value::Val;
use crate::ops::{Call, HOST};

/// A longer expression is not quoted as the name of its value.
const MAX_QUOTED: usize = 40;
/// Tracing a size searches all blobs and instructions, so it is done for only so many problems.
const MAX_TRACED: usize = 200;

impl State<'_> {
    pub(super) fn explain(
        &self,
        b: &Builder,
        problem: &Problem,
        node: Option<&Node>,
    ) -> Diagnostic {
        let mut report = b.graph.site(problem.site.unwrap_or(b.site)).locate(problem.diagnostic());
        if let Some(node) = node.filter(|_| self.mode.is_some() && problem.site.is_none()) {
            report = match problem.clash {
                Some(clash) if self.failures <= MAX_TRACED => {
                    let is_product = matches!(problem.cause, Some(Cause::Product(..)));
                    self.explain_clash(b, report, node, clash, is_product)
                }
                _ => report.label(self.operand_types(b, node)),
            };
        }
        if report.origin.is_none() && !report.label.is_empty() {
            let label = std::mem::take(&mut report.label);
            report = report.note(label);
        }
        problem.help.iter().fold(report, Diagnostic::help)
    }

    /// A variable's name without what inlining and templates added, or a temporary's expression.
    pub(super) fn author_name(&self, b: &Builder, blob: Blob) -> String {
        let (name, sources) = (self.net.name(blob), self.net.net.sources());
        let Some(origin) = b.graph.site(b.site).origin.filter(|_| self.mode.is_some()) else {
            return name.to_owned();
        };
        sources.variable(name, origin).unwrap_or_else(|| {
            let text =
                self.writers[blob.0 as usize].map_or("", |writer| sources.snippet(writer.span));
            let is_quoted = !text.is_empty() && text.len() <= MAX_QUOTED && !text.contains('\n');
            if is_quoted { text } else { "(...)" }.into()
        })
    }

    /// "`x` is float32[2, 3] and `i` is int32[4]"
    fn operand_types(&self, b: &Builder, node: &Node) -> String {
        let described = |&blob: &Blob| match self.get(blob) {
            Val::Num(number)
                if (!number.is_weak() || b.rank(number.value) > 0)
                    && node.nested.is_none()
                    && !["Expect", HOST].contains(&node.op.name) =>
            {
                Some(format!("`{}` is {}", self.author_name(b, blob), number.spell(b)))
            }
            _ => None,
        };
        let parts: indexmap::IndexSet<_> =
            node.inputs.iter().filter_map(described).take(3).collect();
        Vec::from_iter(parts).join(" and ")
    }

    fn explain_clash(
        &self,
        b: &Builder,
        mut report: Diagnostic,
        node: &Node,
        clash: [(Value, usize); 2],
        is_product: bool,
    ) -> Diagnostic {
        let side = |at: usize| {
            let (value, axis) = clash[at];
            let blob = self.holder(b, node, value, at)?;
            let (name, dim) = (self.author_name(b, blob), &b.dims(value)[axis]);
            let noun = if b.rank(value) == 1 { "element" } else { ["column", "row"][at] };
            Some(match dim.constant() {
                Some(size) if is_product => format!("`{name}` has {}", plural(size as usize, noun)),
                None if is_product => format!("`{name}` has {:?} {noun}s", b.show_dim(dim)),
                _ => format!("`{name}` has size {:?} on axis {axis}", b.show_dim(dim)),
            })
        };
        report.label = side(0).zip(side(1)).map_or_else(
            || self.operand_types(b, node),
            |(left, right)| format!("{left}, but {right}"),
        );
        for (value, axis) in clash {
            let dim = &b.dims(value)[axis];
            let source = self
                .source_of(b, value, dim)
                .filter(|source| report.origin.is_some_and(|origin| origin.span != source.span));
            if let Some(source) = source {
                report = report.related(
                    source.span,
                    format!("the size {:?} comes from here", b.show_dim(dim)),
                );
            }
        }
        report
    }

    /// The blob that holds `value`, or what it was converted from: an operand, or else any variable.
    fn holder(&self, b: &Builder, node: &Node, value: Value, side: usize) -> Option<Blob> {
        let source =
            b.expr(value).filter(|expr| matches!(expr.op, Op::Cast(_))).map(|expr| expr.args[0]);
        let holds = |blob: &Blob| matches!(self.get(*blob), Val::Num(number) if number.value == value || Some(number.value) == source);
        let in_scope = |blob: &Blob| {
            !self.author_name(b, *blob).contains(['.', '(']) && !self.net.name(*blob).contains("$t")
        };
        let operands = node.inputs.iter().copied().cycle().skip(side).take(node.inputs.len());
        operands
            .into_iter()
            .find(holds)
            .or_else(|| (0..self.blobs.len() as u32).rev().map(Blob).filter(holds).find(in_scope))
    }

    /// Remembers which annotation of an `Expect` describes each of its tensors.
    pub(super) fn note_annotations(&mut self, b: &Builder, call: &Call) {
        let Some(whole) = b.graph.site(b.site).origin else { return };
        let text = self.net.net.sources().snippet(whole.span);
        let mut rest = text;
        for (name, input) in call.strings("names").unwrap_or_default().iter().zip(&call.inputs) {
            // The operator's span starts inside the first parameter, after its name. The others follow in order.
            let is_whole_word =
                |&at: &usize| !rest[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_');
            let named =
                rest.match_indices(&format!("{name}:")).map(|(at, _)| at).find(is_whole_word);
            match named {
                Some(at) => rest = rest[at + name.len() + 1..].trim_start(),
                None if rest.len() < text.len() => return,
                None => {}
            }
            let start = text.len() - rest.len();
            let end = rest.find(']').map_or(text.len(), |at| start + at + 1);
            let [start, end] = [start, end].map(|at| whole.span.start + at as u32);
            if let Val::Num(number) = input {
                let origin = Origin { span: Span { start, end, ..whole.span }, ..whole };
                self.declared.entry(number.value).or_insert(origin);
            }
        }
    }

    /// Follows a size back through the operators that only passed it on.
    fn source_of(&self, b: &Builder, mut value: Value, dim: &Dim) -> Option<Origin> {
        let has_size =
            |arg: &Value| b.type_of(*arg).element().is_some_and(|tensor| tensor.dims.contains(dim));
        while let Some(earlier) =
            b.expr(value).and_then(|expr| expr.args.iter().copied().find(has_size))
        {
            value = earlier;
        }
        b.graph.site(b.site_of(value)).origin.or(self.declared.get(&value).copied())
    }
}
