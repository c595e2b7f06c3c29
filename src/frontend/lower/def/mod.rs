//! The DefCompiler of `.def` and of Python. It resolves names and functions, folds Python's
//! constants and inlines calls, and writes the operators of `docs/reference/generic-operators.md`.
//! It knows no tensor's type. What a call means in Python depends on types, so there it inlines nothing.

mod adjoint;
mod advice;
mod annotation;
mod assign;
mod call;
mod captures;
mod class;
mod code;
mod comprehension;
mod display;
mod draft;
mod dry_run;
mod effects;
mod entry;
mod exception;
mod expr;
mod externs;
mod finish;
mod fold;
mod forget;
mod frame;
mod function;
mod inline;
mod iterated;
mod jumps;
mod library;
mod logic;
mod loops;
mod lost;
mod lowerer;
mod names;
mod needed;
mod operator;
mod package;
mod part;
pub(super) mod scope;
mod script;
mod segment;
mod settled;
mod shared;
mod sharing;
mod starred;
mod stmt;
#[cfg(test)]
mod tests;
mod text;
mod transform;
mod unknown;

mod value;

pub(crate) use code::Blob;
pub(crate) use expr::ATTRIBUTES;
pub(crate) use fold::exact_arithmetic;
pub(crate) use library::{Item, Library, Load, MAIN, ModuleId};
pub(crate) use lowerer::MAX_OPERATORS;
pub(crate) use names::INTRINSICS;
pub(crate) use segment::{Pieces, Segment};
