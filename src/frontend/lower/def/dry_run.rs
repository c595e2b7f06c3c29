//! Finds out early that repeated calls will take a program past the limit on operators.
//!
//! In a dry run, a large call that repeats an earlier one is only counted. If that has happened
//! and the limit holds, the entry is lowered again in full.

use rustc_hash::FxHashMap;

use super::finish::Terminals;
use super::library::ModuleId;
use super::lost::Checks;
use super::lowerer::Lowerer;
use super::sharing::Sharing;
use super::value::{Function, Given, Value};
use crate::diagnostic::Span;
use crate::syntax::tree::DefId;

/// A call of fewer operators is always lowered, so most programs are lowered once.
const LARGE: usize = 5_000;

#[derive(Default)]
pub(super) struct DryRun {
    /// The last large call of each function.
    calls: FxHashMap<Function, Large>,
    has_skipped: bool,
}

struct Large {
    arguments: Vec<Value>,
    result: Value,
    operators: usize,
    steps: usize,
}

impl Lowerer<'_> {
    /// Lowers an entry with what `start` gives.
    pub fn lower_entry(start: impl Fn() -> Self, id: DefId, module: ModuleId) -> (Self, Terminals) {
        let mut lowerer = start();
        lowerer.dry_run = Some(DryRun::default());
        let mut terminals = lowerer.entry(id, module);
        let has_skipped = lowerer.dry_run.take().is_some_and(|it| it.has_skipped);
        let has_suspects = lowerer.sharing.has_suspects && lowerer.errors.is_empty();
        // A write that may be lost takes a pass that records, and one that adds what the record shows.
        let mut next = match has_suspects {
            true => Some(Sharing::recording(Checks::default())),
            false => has_skipped.then(Sharing::default),
        };
        let mut warnings = Vec::new();
        while let Some(sharing) = next.take().filter(|_| !lowerer.is_halted) {
            let is_last = !sharing.checks.is_empty();
            lowerer = start();
            lowerer.sharing = sharing;
            terminals = lowerer.entry(id, module);
            if !is_last {
                let checks = Checks::find(&lowerer.sharing, lowerer.sources, &mut warnings);
                next = checks.map(Sharing::recording);
            }
        }
        lowerer.warnings.append(&mut warnings);
        (lowerer, terminals)
    }

    /// The result of `call`, or a stand-in for it.
    pub fn in_dry_run(
        &mut self,
        function: Function,
        arguments: &[Given],
        span: Span,
        call: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        // What a closure or a rule does depends on more than its arguments.
        let is_plain = matches!(function, Function::TopLevel(..)) && self.rules.are_idle();
        let Some(dry_run) = self.dry_run.as_mut().filter(|_| is_plain) else {
            return call(self);
        };
        let is_alike = |(old, new): (&Value, &Given)| match (old, &new.value) {
            (Value::Blob(_), Value::Blob(_)) => true,
            (Value::Const(_), new) => old.is_same(new),
            _ => false,
        };
        let earlier = dry_run.calls.get(&function);
        if let Some(large) = earlier.filter(|it| it.arguments.iter().zip(arguments).all(is_alike)) {
            let (result, operators, steps) = (large.result.clone(), large.operators, large.steps);
            dry_run.has_skipped = true;
            self.sharing.has_suspects |= self.sharing.statement.is_some();
            self.spend(operators, steps, span);
            return match result {
                Value::Blob(_) => Value::Blob(self.compute("Copy", &[], span)),
                constant => constant,
            };
        }
        // What is lowered only once must not be counted again.
        let once = |this: &Self| this.constants.len() + this.unpacked.len() + this.globals.len();
        let before = (self.operators, self.steps, once(self));
        let result = call(self);
        // The stand-in is an operator too.
        let operators = (self.operators - before.0).saturating_sub(1);
        let steps = (self.steps - before.1).saturating_sub(1);
        if operators >= LARGE
            && once(self) == before.2
            && matches!(result, Value::Blob(_) | Value::Const(_))
            && let Some(dry_run) = &mut self.dry_run
        {
            let arguments = arguments.iter().map(|given| given.value.clone()).collect();
            let large = Large { arguments, result: result.clone(), operators, steps };
            dry_run.calls.insert(function, large);
        }
        result
    }
}
