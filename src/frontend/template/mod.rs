//! Fills templates with trees. Knows which names a scope binds, and nothing of what they mean.

mod expand;
mod fill;
mod library;
mod rewrite;
pub(crate) mod scope;
#[cfg(test)]
mod tests;

pub(crate) use expand::expand;
pub use library::{Filling, Template};

/// How many uses of templates may be inside one another.
const MAX_NESTED_USES: usize = 256;
/// How many nodes the uses in one file may make.
const MAX_NODES: usize = 1_000_000;
