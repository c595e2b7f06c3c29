//! The numbers of errors, their messages, and the source lines that code comes from.

use std::sync::Arc;

use indexmap::IndexSet;

use crate::diagnostic::{Diagnostic, Origin, Report, SourceMap};
use crate::ir::{Draw, Op, Site};
use crate::runtime::callee::Action;

/// The first errors, which are the same in every function: the end of each one's macro, and its message.
pub(super) const COMMON: [(&str, &str); 3] = [
    ("OUT_OF_MEMORY", "out of memory"),
    ("BAD_SIZE", "a size that the caller gave is negative or too large"),
    ("NEEDS_CONTEXT", "the function cannot do without a context"),
];

/// The most characters of a message, since C limits a string, and of a source line.
const MAX_MESSAGE: usize = 900;
const MAX_LINE: usize = 88;

pub(super) struct Errors {
    sources: Arc<SourceMap>,
    /// By number.
    pub messages: IndexSet<String>,
}

impl Errors {
    pub fn new(sources: Arc<SourceMap>) -> Self {
        let messages = ["no error"].into_iter().chain(COMMON.map(|it| it.1));
        Self { sources, messages: messages.map(String::from).collect() }
    }

    /// As in `model.py:3: `.
    fn location(&self, origin: Option<Origin>) -> Option<String> {
        let report = Report::new(Diagnostic::error("").at(origin?), self.sources.clone());
        report.location().map(|(file, line, _)| format!("{file}:{line}: "))
    }

    pub fn source_line(&self, site: &Site) -> Option<String> {
        let (location, span) = (self.location(site.origin)?, site.origin?.span);
        let lines = self.sources.file(span.file).lines();
        let line = lines.text()[lines.range(lines.index(span.start as usize))].trim();
        Some(location + &shortened(line, MAX_LINE))
    }

    pub fn number(&mut self, origin: Option<Origin>, message: &str) -> usize {
        let message = self.location(origin).unwrap_or_default() + message;
        self.messages.insert_full(shortened(&message, MAX_MESSAGE)).0
    }

    /// For an action that only fails.
    pub fn number_of(&mut self, site: &Site, action: &Action) -> usize {
        let message = match action {
            Action::Index { axis } => {
                format!(
                    "an index is out of range for axis {}",
                    axis.saturating_sub(site.borrowed_positions)
                )
            }
            Action::ListIndex => LIST_INDEX.into(),
            Action::Fault(cause) => cause.to_string(),
            Action::Misfit(op, _) => misfit(op).into(),
            Action::Instruction { op: Op::Check(text), .. } => {
                text.render(|_, _| Ok("?".into())).expect("no hole fails")
            }
            Action::Instruction { op: Op::Fail(error), .. } => {
                return self.number(error.origin.or(site.origin), &error.message);
            }
            _ => unreachable!("it does more than fail"),
        };
        self.number(site.origin, &message)
    }
}

pub(super) const LIST_INDEX: &str = "an index is out of range for a list";

/// A message is fixed when the source is written, so it cannot show the sizes as a kernel's does.
pub(super) fn misfit(op: &Op) -> &'static str {
    match op {
        Op::MatMul | Op::Product(..) => "cannot multiply matrices of these shapes",
        Op::Solve => "cannot solve a system of these shapes",
        Op::Cholesky => "the matrix must be square",
        Op::Reshape => "cannot reshape to a shape that holds another number of elements",
        Op::Join { .. } => "cannot stack or concatenate these shapes",
        Op::Index(_) => {
            "the shapes of the subscripts do not broadcast, or the step of a slice is zero"
        }
        Op::Update { .. } => {
            "the value or the subscripts do not broadcast, or the step of a slice is zero"
        }
        Op::ArgReduce { .. } => "an empty axis has no largest or smallest element",
        Op::Random(Draw::Integers) => {
            "cannot draw an integer from an empty range, or a size is negative"
        }
        Op::Iota | Op::Random(_) => "a size is negative or too large",
        Op::Broadcast => "cannot broadcast to this shape, or a size is negative or too large",
        Op::Opaque(_) => "the sizes of the operands do not suit the operation",
        _ => "cannot broadcast the shapes together",
    }
}

fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or(text.into(), |(at, _)| format!("{}...", &text[..at]))
}
