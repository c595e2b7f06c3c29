//! The loop IR: structured SSA over scalars, vectors and memory, in which a loop that a user wrote
//! and one that an operator implies are the same thing.
//!
//! It knows nothing of tensors. Whatever it cannot say is a call to its [`Host`].

#![deny(unsafe_code)]

#[allow(unsafe_code, reason = "it runs code that follows addresses")]
mod backend;
pub mod c;
mod ir;
mod pass;
mod target;

pub use backend::{Executable, Failed, Host, Task};
pub use ir::{
    Address, Block, Builder, Call, Effect, Function, Linear, Origin, Program, Type, Value, Values,
};
pub use pass::{Obstacle, Remark, optimize, optimize_for_c};
pub use target::Target;

/// Blocks nest as deeply as `elif` chains are long.
fn recurse<R>(work: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(128 << 10, 2 << 20, work)
}
