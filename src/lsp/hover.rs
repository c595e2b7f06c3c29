//! What is under the pointer: its definition, its description, and its type at each call.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use lsp_types::{Hover, HoverContents, TextDocumentPositionParams};

use super::hints::typed_span;
use super::names::{Focus, Meaning, Symbol};
use super::signature::{Signature, description, spell_port};
use super::workspace::Workspace;
use crate::diagnostic::{Lines, Span};
use crate::driver::Sighting;
use crate::kernels::DType;
use crate::ops::value::Val;
use crate::syntax::tree::{Def, ExprId, ExprKind, Stmt, StmtKind};
use crate::syntax::{Dialect, Place};

/// The most types, and the most calls with one type, that are listed.
const MAX_LISTED: usize = 8;
/// The most characters of source that are quoted.
const MAX_QUOTED: usize = 60;

pub(super) fn hover(workspace: &Workspace, params: TextDocumentPositionParams) -> Option<Hover> {
    let focus = Focus::new(workspace, &params)?;
    let (span, paragraphs) = match focus.symbol(&focus.cursor) {
        Some(symbol) => (focus.word(), focus.about(&symbol)),
        None => {
            let span = focus.innermost()?;
            (span, vec![focus.typed(&focus.quote(span), span)?])
        }
    };
    let contents =
        HoverContents::Markup(workspace.client.hover_format.content(paragraphs.join("\n\n")));
    Some(Hover { contents, range: Some(focus.positions.range(span)) })
}

impl Focus<'_> {
    /// The smallest expression with the character under the cursor.
    fn innermost(&self) -> Option<Span> {
        let is_blank = self.document.text[self.offset..].chars().next()?.is_whitespace();
        let holds = |span: &Span| (self.offset as u32) < span.end;
        let span = self
            .expressions()
            .map(|expr| expr.span)
            .filter(holds)
            .min_by_key(|it| it.end - it.start)?;
        (!is_blank && !matches!(self.cursor.place, Place::Keyword)).then_some(span)
    }

    fn about(&self, symbol: &Symbol) -> Vec<String> {
        let (name, word) = (&*symbol.name, self.word());
        let signature = || Signature::of(self.draft, symbol).map_or(name.into(), |it| it.label());
        let call = self.expressions().find_map(|expr| match expr.kind {
            ExprKind::Call { callee, .. } => {
                (self.tree[callee].span.end == word.end).then_some(expr.span)
            }
            _ => None,
        });
        let result = || call.and_then(|call| self.typed(&self.quote(call), call));
        let (head, inferred) = match symbol.meaning {
            Meaning::Function(def) => {
                (format!("def {}", signature()), self.calls_of(def, call).or_else(result))
            }
            Meaning::Template(_) => (format!("template {}", signature()), None),
            Meaning::Extern(_) | Meaning::Operator(_) => (signature(), result()),
            Meaning::File(_) => (format!("import {name}"), None),
            Meaning::Constant(value) => return self.constant(name, value),
            Meaning::Dimension => {
                return vec![
                    self.typed(name, word).unwrap_or(code(&format!("{name}: int"))),
                    "A dimension.".into(),
                ];
            }
            Meaning::Port(_) | Meaning::Variable => return vec![self.variable(symbol)],
        };
        [Some(code(&head)), inferred, description(self.tree, symbol)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The statement that gives `value` to the constant, and its type.
    fn constant(&self, name: &str, value: ExprId) -> Vec<String> {
        let defines = |statement: &Stmt| match &statement.kind {
            StmtKind::Assign { targets, value: it } if *it == value => {
                let is_whole =
                    targets.iter().all(|it| matches!(self.tree[*it].kind, ExprKind::Name(_)));
                let whole = || self.typed(name, self.tree[value].span).filter(|_| is_whole);
                Some([
                    Some(code(&self.quote(statement.span))),
                    self.typed(name, self.word()).or_else(whole),
                ])
            }
            _ => None,
        };
        self.tree.stmts.iter().find_map(defines).into_iter().flatten().flatten().collect()
    }

    fn variable(&self, symbol: &Symbol) -> String {
        let is_elsewhere = self.cursor.place == Place::Keyword;
        let span = symbol.span.filter(|_| is_elsewhere).unwrap_or(self.word());
        let span = typed_span(self.document, self.tree, span);
        self.typed(&symbol.name, span).unwrap_or_else(|| match symbol.meaning {
            Meaning::Port(port) if port.annotation.is_some() => code(&spell_port(self.draft, port)),
            _ if self.document.dialect == Dialect::C2s => code(&symbol.name),
            _ => {
                code(&symbol.name)
                    + "\n\nNo dtype or shape is known here. Those start at annotated parameters."
            }
        })
    }

    /// `subject` with the type that `span` has, or with each of its types.
    fn typed(&self, subject: &str, span: Span) -> Option<String> {
        let sightings = self.workspace.sightings(self.document, span);
        let line = |it: &Sighting| {
            let value =
                value(it).filter(|value| value != subject).map(|value| format!(" = {value}"));
            Some(format!("{subject}: {}{}", it.spell()?, value.unwrap_or_default()))
        };
        self.listing(sightings.iter().filter_map(|it| Some((line(it)?, *it))))
    }

    /// The signature that `def` has at the call `site`, or else at each of its calls.
    fn calls_of(&self, def: &Def, site: Option<Span>) -> Option<String> {
        // The calls of Python code are not told apart.
        if self.document.dialect == Dialect::Python {
            return None;
        }
        let seen = |span| self.workspace.sightings(self.document, span);
        let params: Vec<_> =
            def.params.iter().map(|it| (&it.name.name, seen(it.name.span))).collect();
        let is_wanted = |result: &Sighting| {
            let place = |span: Span| (span.start, span.end);
            site.is_none_or(|site| result.call.is_some_and(|it| place(it.site.span) == place(site)))
        };
        let line = |result: Sighting<'_>| {
            let spell = |(name, seen): &(_, Vec<Sighting>)| {
                let known = seen.iter().find(|it| it.is_beside(&result)).and_then(Sighting::spell);
                known.map_or(format!("{name}"), |known| format!("{name}: {known}"))
            };
            let params = params.iter().map(spell).collect::<Vec<_>>().join(", ");
            Some(format!("{}({params}) -> {}", def.name.name, result.spell()?))
        };
        // Matching parameters with results takes the square of this.
        let results = seen(def.name.span).into_iter().filter(is_wanted).take(1000);
        self.listing(results.filter_map(|result| Some((line(result)?, result))))
    }

    /// Each line once. If they differ, each says at which calls it holds.
    fn listing<'s>(&self, lines: impl Iterator<Item = (String, Sighting<'s>)>) -> Option<String> {
        let mut groups: IndexMap<String, Vec<Sighting>> = IndexMap::new();
        lines.for_each(|(line, sighting)| groups.entry(line).or_default().push(sighting));
        groups.first()?;
        let spell = |(line, sightings): (&String, &Vec<Sighting>)| {
            let sites = sightings.iter().take(MAX_LISTED).filter_map(|it| self.site(it));
            let sites = Vec::from_iter(sites.collect::<IndexSet<_>>());
            match groups.len() == 1 || sites.is_empty() {
                true => line.clone(),
                false => format!("{line}  # called at {}", sites.join(", ")),
            }
        };
        let mut lines: Vec<_> = groups.iter().take(MAX_LISTED).map(spell).collect();
        lines.extend(
            (groups.len() > MAX_LISTED)
                .then(|| format!("# and {} more", groups.len() - MAX_LISTED)),
        );
        Some(code(&lines.join("\n")))
    }

    fn site(&self, sighting: &Sighting) -> Option<String> {
        let span = sighting.call?.site.span;
        let file = sighting.sources.file(span.file);
        let line = Lines::new(&file.text).index(span.start as usize) + 1;
        Some(match *file.name == *self.document.name() {
            true => format!("line {line}"),
            false => format!("{}:{line}", Path::new(&*file.name).file_name()?.display()),
        })
    }

    fn quote(&self, span: Span) -> String {
        let text =
            self.draft.sources.snippet(span).split_whitespace().collect::<Vec<_>>().join(" ");
        format!("{text:.MAX_QUOTED$}{}", if text.chars().count() > MAX_QUOTED { "…" } else { "" })
    }
}

/// `2 * N` for a size, and `(N, 3)` for a shape.
fn value(Sighting { b, val, .. }: &Sighting) -> Option<String> {
    let size = |val: &Val| match val {
        Val::Num(number) if number.is_weak() && b.dtype(number.value) == DType::Int64 => {
            Some(format!("{:?}", b.show_dim(&b.dim_of(number.value)))).filter(|it| it != "_")
        }
        _ => None,
    };
    let sizes =
        |items: &[Val]| Some(items.iter().map(size).collect::<Option<Vec<_>>>()?.join(", "));
    match val {
        Val::Tuple(items) if (1..=MAX_LISTED).contains(&items.len()) => {
            sizes(items).map(|it| format!("({it})"))
        }
        _ => size(val),
    }
}

/// A fence that is longer than any in `text`.
fn code(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}python\n{text}\n{fence}")
}
