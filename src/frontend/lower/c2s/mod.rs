//! The DefCompiler of Caffe2 script, whose operators are the original's byte for byte.
//!
//! Each function is compiled once, to a compact form in which a call is only a table from the
//! callee's blobs to the caller's. Calls are expanded when a net is asked for.

mod aliasing;
mod compile;
mod emit;
mod external;
mod function;
mod inline;
mod interface;
mod operator;
#[cfg(test)]
mod tests;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Externs, MAX_REPORTS};
use crate::diagnostic::{Diagnostic, FileId, SourceMap};
use crate::net::{EncodedOperators, Net};
use crate::syntax::tree::{Block, Def, Name, StmtKind, Tree};
use crate::syntax::{self, Dialect};
use function::{Function, FunctionId};
pub(crate) use operator::is_built_in;

/// The most operators in a function once its calls are inlined. A call counts as one.
const MAX_OPERATORS: usize = 2_000_000;
/// The most bytes of names and attributes in one net, and in the fields of one script.
const MAX_NAME_BYTES: usize = 512 << 20;
/// The most blobs that all the calls of a script may share with their callers.
const MAX_SHARED_BLOBS: usize = 2_000_000;

/// The functions of one or more Caffe2 script files.
#[derive(Default)]
pub(crate) struct Script {
    /// Functions in order, among the externs that they call.
    functions: IndexMap<Name, Function, FxBuildHasher>,
    /// `$t0`, `$t1`, ...
    temporaries: Vec<Name>,
    shared_blobs: usize,
    path_bytes: usize,
    flows: FxHashMap<aliasing::Question, aliasing::Flow>,
}

impl Script {
    /// Compiles each function of a file, whether or not anything calls it.
    pub fn define(
        &mut self,
        file: FileId,
        externs: &Externs,
        sources: &SourceMap,
        reports: &mut Vec<Diagnostic>,
    ) {
        let text = &sources.file(file).text;
        if self.functions.is_empty() {
            let (mut script, mut reports) = (Self::default(), Vec::new());
            let define = |tree: &Tree, items: &Block| {
                script.define_items(tree, items, externs, sources, &mut reports);
                reports.is_empty()
            };
            if syntax::parse_in_pieces(file, text, define) {
                *self = script;
                return;
            }
        }
        // Reports may speak of any part of the file.
        let mut tree = Tree::default();
        let items = syntax::parse(&mut tree, file, text, Dialect::C2s, reports);
        self.define_items(&tree, &items, externs, sources, reports);
    }

    fn define_items(
        &mut self,
        tree: &Tree,
        items: &Block,
        externs: &Externs,
        sources: &SourceMap,
        reports: &mut Vec<Diagnostic>,
    ) {
        let mut defs = Vec::new();
        // After a line that did not parse, these may be the body of a function.
        let mut strays_are_explained = false;
        for &item in items {
            match tree[item].kind {
                StmtKind::Def(def) => defs.push(&tree[def]),
                StmtKind::Error => strays_are_explained = true,
                _ if std::mem::replace(&mut strays_are_explained, true) => {}
                _ => reports.push(
                    Diagnostic::error("this statement is outside every function")
                        .at(tree[item].span)
                        .help("put it in a function: `def main(x) -> (y):`"),
                ),
            }
        }
        let damaged = items.iter().any(|&item| matches!(tree[item].kind, StmtKind::Error));
        let file = compile::File { tree, externs, sources, defs: &defs, damaged };
        for def in &defs {
            let redefinition = self.redefinition(def, externs);
            let function = compile::function(self, file, def, reports);
            match redefinition {
                Some(_) if reports.iter().filter(|it| it.is_error()).count() >= MAX_REPORTS => {}
                Some(error) => reports.push(error),
                None => _ = self.functions.insert(def.name.name.clone(), function),
            }
        }
    }

    fn redefinition(&self, def: &Def, externs: &Externs) -> Option<Diagnostic> {
        let name = &*def.name.name;
        let error = match self.functions.get(name).and_then(|first| first.span) {
            Some(first) => Diagnostic::error(format!("the function `{name}` is defined twice"))
                .related(first, "first defined here"),
            None if externs.contains_key(name) || self.functions.contains_key(name) => {
                Diagnostic::error(format!("`{name}` is already the name of an extern"))
            }
            None => return None,
        };
        Some(error.at(def.name.span))
    }

    /// The functions, in the order of their definitions.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.functions
            .values()
            .filter(|function| function.span.is_some())
            .map(|function| &*function.name)
    }

    /// How many operators the net of `entry` has.
    pub fn operators(&self, entry: &str) -> usize {
        self.functions.get(entry).map_or(0, |function| function.size.operators)
    }

    /// With `encoded`, the operators go there and not into the net.
    pub fn create_net(
        &self,
        entry: &str,
        sources: &SourceMap,
        encoded: Option<&mut EncodedOperators>,
    ) -> Result<Net, Vec<Diagnostic>> {
        let error = match self.functions.get(entry).map(|function| (function, function.span)) {
            Some((function, Some(_))) if !function.failed => {
                return Ok(emit::net(self, function, sources, encoded));
            }
            Some((_, Some(span))) => {
                Diagnostic::error(format!("`{entry}` has errors, so it has no net")).at(span)
            }
            _ => Diagnostic::error(format!("there is no function called `{entry}`"))
                .suggest(entry, self.names()),
        };
        Err(vec![error])
    }

    fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0]
    }
}
