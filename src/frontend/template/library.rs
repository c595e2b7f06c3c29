//! Templates for programs that write programs: text in, text out.

use std::fmt;

use super::fill::{self, Filler, Fillers, Usage};
use super::{MAX_NODES, scope};
use crate::diagnostic::{Diagnostic, Error, FileId, SourceMap, Span};
use crate::syntax::tree::*;
use crate::syntax::{self, Dialect};

/// A piece of `.def` program with placeholders, which are filled by name.
///
/// Placeholders are replaced by trees and not by text, so precedence is kept, and the template's
/// own variables never clash with those of what fills it.
///
/// ```
/// use netc::Template;
///
/// let repeat = Template::parse("template repeat(n, body):\n    for i in range(n * 2):\n        body")?;
/// let text = repeat.fill().expression("n", "k + 1").block("body", "total += i").to_statements()?;
/// assert_eq!(text, "for i_1 in range((k + 1) * 2):\n    total += i\n");
///
/// let field = Template::parse("template field(m, name):\n    m.name")?;
/// assert_eq!(field.fill().name("m", "layer").name("name", "w").to_expression()?, "layer.w");
/// assert!(field.fill().name("m", "layer").to_expression().is_err());
/// # Ok::<(), netc::Error>(())
/// ```
#[derive(Clone)]
pub struct Template {
    tree: Tree,
    sources: SourceMap,
    def: DefId,
}

impl Template {
    /// Reads a text that is one `template` definition.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let (mut tree, mut sources, mut errors) =
            (Tree::default(), SourceMap::default(), Vec::new());
        let file = sources.add_file("<template>", text);
        let items = parse(&mut tree, file, text, &mut errors);
        if errors.is_empty() {
            if let [only] = items[..]
                && let StmtKind::Template(def) = tree[only].kind
            {
                return Ok(Self { tree, sources, def });
            }
            let span =
                items.last().map_or(Span { file, start: 0, end: 0 }, |&last| tree[last].span);
            errors.push(
                Diagnostic::error("expected one definition: `template name(placeholders):`")
                    .at(span),
            );
        }
        Err(Error::new(errors, sources.into()))
    }

    /// The names of the placeholders, in order and without stars.
    pub fn placeholders(&self) -> impl Iterator<Item = &str> {
        self.tree[self.def].params.iter().map(|param| &*param.name.name)
    }

    /// Starts one use of the template.
    pub fn fill(&self) -> Filling {
        Filling { template: self.clone(), fillers: Fillers::default(), errors: Vec::new() }
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Template")
            .field("name", &self.tree[self.def].name.name)
            .finish_non_exhaustive()
    }
}

/// One use of a [`Template`].
///
/// The last step gives any errors: a placeholder that is missing, unknown or filled twice, text
/// that does not parse, or a tree that does not fit its place.
#[must_use]
pub struct Filling {
    template: Template,
    fillers: Fillers,
    errors: Vec<Diagnostic>,
}

impl Filling {
    /// Fills a placeholder with the name of a variable, a function or a field.
    pub fn name(self, placeholder: &str, name: &str) -> Self {
        self.bind(placeholder, name, Splice::None, "a name", |tree, block| {
            only_expression(tree, block)
                .filter(|&id| matches!(tree[id].kind, ExprKind::Name(_)))
                .map(Filler::Expr)
        })
    }

    /// Fills a placeholder with an expression, which may also be a target of an assignment.
    pub fn expression(self, placeholder: &str, text: &str) -> Self {
        self.bind(placeholder, text, Splice::None, "one expression", |tree, block| {
            only_expression(tree, block).map(Filler::Expr)
        })
    }

    /// Fills a placeholder with statements, which may be indented as a whole.
    pub fn block(self, placeholder: &str, text: &str) -> Self {
        self.bind(placeholder, text, Splice::None, "statements", |_, block| {
            Some(Filler::Block(block.clone()))
        })
    }

    /// Fills `*rest` or `**options` with arguments as a call would list them: `"a, b"`, `"axis=0"`.
    pub fn arguments(self, placeholder: &str, text: &str) -> Self {
        self.bind(
            placeholder,
            &format!("_({text})"),
            Splice::Positional,
            "a list of arguments",
            |tree, block| {
                let ExprKind::Call { callee, arguments } =
                    &tree[only_expression(tree, block)?].kind
                else {
                    return None;
                };
                matches!(tree[*callee].kind, ExprKind::Name(_))
                    .then(|| Filler::Arguments(arguments.clone()))
            },
        )
    }

    /// The filled template as statements, each line ending in a newline.
    pub fn to_statements(self) -> Result<String, Error> {
        self.finish(|template, block, _| Ok(syntax::print(&template.tree, block)))
    }

    /// The filled template, which must be one expression.
    pub fn to_expression(self) -> Result<String, Error> {
        self.finish(|Template { tree, def, .. }, block, span| {
            Ok(syntax::print_expression(tree, fill::as_expression(tree, *def, block, span)?))
        })
    }

    fn bind(
        mut self,
        placeholder: &str,
        text: &str,
        splice: Splice,
        expected: &str,
        read: fn(&Tree, &Block) -> Option<Filler>,
    ) -> Self {
        let Template { tree, sources, def } = &mut self.template;
        let file = sources.add_file(&format!("<{placeholder}>"), text);
        let errors = self.errors.len();
        let block = parse(tree, file, text, &mut self.errors);
        let param = tree[*def].params.iter().find(|param| &*param.name.name == placeholder);
        let error = match (param, read(tree, &block)) {
            (None, _) => fill::surplus(&tree[*def], placeholder),
            _ if self.errors.len() > errors => return self,
            (Some(param), _) if (param.splice == Splice::None) != (splice == Splice::None) => {
                Diagnostic::error(format!(
                    "the placeholder `{placeholder}` cannot be filled with {expected}"
                ))
                .help("`arguments` fills the placeholders that have stars, and only those")
            }
            (Some(_), None) => Diagnostic::error(format!(
                "expected {expected} for the placeholder `{placeholder}`"
            )),
            (Some(_), Some(filler)) => match self.fillers.insert(placeholder.into(), filler) {
                Some(_) => {
                    Diagnostic::error(format!("the placeholder `{placeholder}` is filled twice"))
                }
                None => return self,
            },
        };
        self.errors.push(error.at(Span { file, start: 0, end: text.trim_end().len() as u32 }));
        self
    }

    fn finish(
        mut self,
        print: fn(&Template, &Block, Span) -> Result<String, Diagnostic>,
    ) -> Result<String, Error> {
        if self.errors.is_empty() {
            let Template { tree, def, .. } = &mut self.template;
            let span = tree[*def].name.span;
            let (reads_blank, budget) = (scope::reads_blank(tree), &mut { MAX_NODES });
            let usage = Usage { span, file: span.file, is_bound: &|_| false, reads_blank, budget };
            match fill::fill(tree, *def, self.fillers, usage)
                .and_then(|block| print(&self.template, &block, span))
            {
                Ok(text) => return Ok(text),
                Err(error) => self.errors.push(error),
            }
        }
        Err(Error::new(self.errors, self.template.sources.into()))
    }
}

impl fmt::Debug for Filling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filling").field("template", &self.template).finish_non_exhaustive()
    }
}

/// Also refuses what the tree does not keep, and so could not be printed.
fn parse(tree: &mut Tree, file: FileId, text: &str, errors: &mut Vec<Diagnostic>) -> Block {
    let (exprs, stmts) = (tree.exprs.len(), tree.stmts.len());
    let block = syntax::parse(tree, file, text, Dialect::Def, errors);
    let in_exprs = tree.exprs[exprs..].iter().filter_map(|expr| match expr.kind {
        ExprKind::Unsupported(what) => Some((expr.span, what)),
        _ => None,
    });
    let in_stmts = tree.stmts[stmts..].iter().filter_map(|stmt| match stmt.kind {
        StmtKind::Unsupported { what, .. } => Some((stmt.span, what)),
        _ => None,
    });
    errors.extend(in_exprs.chain(in_stmts).min_by_key(|it| it.0).map(|(span, what)| {
        Diagnostic::error(format!("{} is not supported", what.describe())).at(span)
    }));
    block
}

fn only_expression(tree: &Tree, block: &Block) -> Option<ExprId> {
    let [only] = block[..] else { return None };
    if let StmtKind::Expr(value) = tree[only].kind { Some(value) } else { None }
}
