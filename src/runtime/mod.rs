//! Plans, and the machine that runs them.

pub(crate) mod fusion;
#[cfg(feature = "jit")]
#[allow(unsafe_code, reason = "it calls the code that it makes")]
mod jit;
mod machine;
mod plan;
#[cfg(test)]
mod tests;
mod vm;
mod watchdog;

pub(crate) use machine::{Machine, Output, ProfileEntry, Settings};
pub(crate) use plan::Plan;
