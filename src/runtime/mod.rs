//! Plans, and the machine that runs them.
//!
//! An optimised graph goes through `tune`, `schedule` and `lower` to the loop IR, whose calls `host`
//! answers. `plain` runs any graph one instruction at a time, and `c` writes the loops out as source.

pub(crate) mod c;
mod callee;
#[allow(unsafe_code, reason = "it follows the addresses that generated code gives it")]
mod host;
mod list;
mod lower;
mod machine;
mod plain;
mod plan;
mod profile;
mod reads;
mod schedule;
mod services;
#[cfg(test)]
mod tests;
mod tune;
#[cfg_attr(target_family = "wasm", path = "deadline.rs")]
mod watchdog;
mod weights;

pub(crate) use machine::{Attempt, Failure, Machine};
pub(crate) use plan::{Plan, Way, loops_text};
pub(crate) use profile::{LoopReport, ProfileEntry};
pub(crate) use services::{Output, Settings};
pub(crate) use tune::tune;
