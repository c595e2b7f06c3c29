//! Lowers a file that is being written: every function, and in spite of errors.

use rustc_hash::FxHashSet;

use super::code::{Blob, Op, Role, leaves};
use super::finish::Terminal;
use super::library::{Item, Library, MAIN};
use super::lowerer::Lowerer;
use super::segment::Pieces;
use super::value::{Const, Value};
use crate::diagnostic::{Diagnostic, SourceMap, Span};
use crate::frontend::lower::Externs;
use crate::syntax::tree::*;

pub(super) struct Drafting {
    /// An input with no annotation, which stands for whatever an error has left unknown.
    pub unknown: Blob,
    /// Where watched values are copied to. Nothing reads it.
    sink: Blob,
    /// The entry is meant to be called, and its callers may pass functions and constants.
    is_helper: bool,
    /// A function was used as a value, or data as a function or as a tuple of arguments.
    is_higher_order: bool,
}

/// The operators of one function of a draft, which are only good for checking.
pub(crate) struct Sketch {
    /// `None` past a limit.
    pub pieces: Option<Pieces>,
    /// Counts towards the limit on operators.
    pub spent: usize,
    pub errors: Vec<Diagnostic>,
    /// The functions that it calls, directly or not.
    pub inlined: Vec<DefId>,
    /// Its errors may not be any for the arguments that it is meant for.
    pub is_doubtful: bool,
}

impl Library {
    /// Lowers the top-level function `id` as an entry, in pieces of `shortest` operators or more.
    pub fn sketch(
        &self,
        id: DefId,
        externs: &Externs,
        sources: &SourceMap,
        shortest: usize,
    ) -> Sketch {
        let def = &self.tree[id];
        let is_helper = &*def.name.name != "main";
        let is_higher_order = def.params.iter().any(|param| param.splice != Splice::None);
        let start = || {
            let mut lowerer = Lowerer::new(self, externs, sources);
            let [unknown, sink] = [(); 2].map(|()| lowerer.code.blob(Role::Global(0)));
            lowerer.draft = Some(Drafting { unknown, sink, is_helper, is_higher_order });
            lowerer
        };
        let (lowerer, mut terminals) = Lowerer::lower_entry(start, id, MAIN);
        terminals.params.extend(lowerer.draft.as_ref().map(|draft| Terminal {
            name: "$unknown".into(),
            blob: draft.unknown,
            annotation: None,
            optional: false,
        }));
        let spent = lowerer.spent();
        let Lowerer { code, errors, is_halted, scopes, draft, .. } = lowerer;
        Sketch {
            pieces: (!is_halted).then(|| Pieces::new(code, terminals, sources, shortest)),
            spent,
            is_doubtful: is_helper
                && !errors.is_empty()
                && draft.is_some_and(|draft| draft.is_higher_order)
                && def.params.iter().any(|param| param.annotation.is_none()),
            errors,
            inlined: scopes.into_keys().collect(),
        }
    }

    /// The top-level functions: `main`, and then in an order that seldom has one before its callers.
    pub fn callers_first(&self) -> Vec<DefId> {
        let names = self.tree.exprs.iter().filter_map(|expr| match &expr.kind {
            ExprKind::Name(name) | ExprKind::Field(_, Ident { name, .. }) => Some(&**name),
            _ => None,
        });
        let mentioned: FxHashSet<&str> = names.collect();
        let functions = self.members(MAIN).rev().filter_map(|(name, item, _)| match item {
            Item::Function(def, MAIN) => {
                Some((&**name != "main", mentioned.contains(&**name), *def))
            }
            _ => None,
        });
        let mut functions: Vec<_> = functions.collect();
        functions.sort_by_key(|&(is_helper, is_mentioned, _)| (is_helper, is_mentioned));
        functions.into_iter().map(|(.., def)| def).collect()
    }
}

/// These do nothing unless a draft is being lowered.
impl Lowerer<'_> {
    /// Lets the specialiser see the type of what is at `span`.
    pub fn watch(&mut self, value: &Value, span: Span) {
        let Some(draft) = &mut self.draft else { return };
        draft.is_higher_order |= !value.is_data() && !matches!(value, Value::Import(_));
        let sink = draft.sink;
        let has_type = match value {
            Value::Const(Const::Str(_) | Const::DType(_) | Const::Ellipsis | Const::Huge(_)) => {
                false
            }
            Value::Blob(_) | Value::Const(_) => true,
            Value::Sequence(_) => value.is_data() && Self::is_worth_knowing(value),
            _ => false,
        };
        if !has_type || leaves(&self.code.ops) {
            return;
        }
        let (blob, origin) = (self.operand(value, span), self.origin(span));
        // The operator that has just made the value can stand for it, which saves a copy.
        let is_maker = |op: &mut Op| {
            op.origin == origin
                && op.outputs[..] == [blob]
                && op.height == 0
                && op.foreign.is_none()
        };
        let op = self.code.ops.pop_if(is_maker);
        let op = op.unwrap_or_else(|| Op::new("Copy", &[blob], &[sink], origin));
        self.code.ops.push(Op { is_watched: true, ..op });
    }

    pub fn watch_variable(&mut self, name: &str, span: Span) {
        if let Some(value) = self.draft.as_ref().and_then(|_| self.peek(name).cloned()) {
            self.watch(&value, span);
        }
    }

    /// The whole result is watched at the function's name.
    pub fn watch_results(&mut self, def: &Def, value: &Value) {
        self.watch(value, def.name.span);
        let parts = match def.named_results() {
            [_] => std::slice::from_ref(value),
            _ => value.items().unwrap_or_default(),
        };
        def.named_results().iter().zip(parts).for_each(|(it, part)| self.watch(part, it.name.span));
    }

    pub fn note_higher_order(&mut self) {
        self.draft.iter_mut().for_each(|draft| draft.is_higher_order = true);
    }

    /// `value`, unless a broken line may have been the `return`, or no net could give it.
    pub fn drafted_result(&self, value: Value) -> Value {
        let (Some(draft), frame) = (&self.draft, self.frame()) else { return value };
        let may_be_function = (draft.is_helper || frame.scope.is_broken) && frame.call.is_none();
        match frame.scope.is_broken && value.is_none() || may_be_function && !value.is_data() {
            true => Value::Unknown,
            false => value,
        }
    }

    /// Forgets the variables that a statement which did not parse seems to assign.
    pub fn pass_broken(&mut self, span: Span) {
        let text = if self.draft.is_some() { self.sources.snippet(span) } else { "" };
        let targets = text.lines().filter_map(|line| line.split(['=', '(']).next());
        for target in targets.flat_map(|targets| targets.split(',')) {
            let name = target.trim().split(|it: char| !it.is_alphanumeric() && it != '_').next();
            if let Some(index) = name.and_then(|name| self.frame().find(name)) {
                self.store(index, &Value::Unknown, span);
            }
        }
    }
}
