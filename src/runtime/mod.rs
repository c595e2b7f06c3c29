//! Plans, and the machine that runs them.

pub(crate) mod fusion;
#[cfg(feature = "jit")]
#[allow(unsafe_code, reason = "it calls the code that it makes")]
mod jit;
mod machine;
mod plan;
mod stop;
#[cfg(test)]
mod tests;
mod vm;

pub(crate) use machine::{Machine, Output, ProfileEntry, Settings};
pub(crate) use plan::Plan;
pub(crate) use stop::Stop;
