//! The IR as text, for people and for tests of passes. `docs/internals/ir.md` describes it.

#[cfg(test)]
mod parse;
mod print;

#[cfg(test)]
pub(crate) use parse::parse;
pub(crate) use print::print;
