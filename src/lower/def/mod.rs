//! The DefCompiler of the `.def` dialect. It resolves names and functions, folds Python's
//! constants and inlines calls, and writes the operators of `docs/generic-operators.md`.
//! It knows no tensor's type.

mod adjoint;
mod advice;
mod annotation;
mod assign;
mod call;
mod code;
mod comprehension;
mod draft;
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
mod rehearsal;
pub(super) mod scope;
mod settled;
mod sharing;
mod starred;
mod stmt;
mod stretch;
#[cfg(test)]
mod tests;
mod text;
mod transform;
mod unknown;
mod value;

pub(crate) use code::Blob;
pub(crate) use expr::ATTRIBUTES;
pub(crate) use library::{Item, Library, Load, MAIN, ModuleId};
pub(crate) use lowerer::MAX_OPERATORS;
pub(crate) use names::INTRINSICS;
pub(crate) use stretch::{Pieces, Stretch};
