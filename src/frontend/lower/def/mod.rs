//! The DefCompiler of the `.def` dialect. It resolves names and functions, folds Python's
//! constants and inlines calls, and writes the operators of `docs/reference/generic-operators.md`.
//! It knows no tensor's type.

mod adjoint;
mod advice;
mod annotation;
mod assign;
mod call;
mod code;
mod comprehension;
mod draft;
mod dry_run;
mod entry;
mod expr;
mod externs;
mod finish;
mod fold;
mod forget;
mod frame;
mod inline;
mod iterated;
mod jumps;
mod library;
mod logic;
mod loops;
mod lost;
mod lowerer;
mod names;
mod operator;
mod part;
pub(super) mod scope;
mod segment;
mod settled;
mod sharing;
mod starred;
mod stmt;
#[cfg(test)]
mod tests;
mod text;
mod transform;
mod unknown;
mod unsupported;
mod value;

pub(crate) use code::Blob;
pub(crate) use expr::ATTRIBUTES;
pub(crate) use library::{Item, Library, Load, MAIN, ModuleId};
pub(crate) use lowerer::MAX_OPERATORS;
pub(crate) use names::INTRINSICS;
pub(crate) use segment::{Pieces, Segment};
