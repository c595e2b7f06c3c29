//! From text to the Def tree. Resolves no names and reads no files.

pub(crate) mod tree;

/// Which of the two languages a source text is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// The NumPy-like language of `.def` files.
    Def,
    /// Caffe2 script, in `.c2s` files.
    C2s,
}
