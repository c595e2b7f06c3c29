//! Plans, and the machine that runs them.

pub(crate) mod fusion;
