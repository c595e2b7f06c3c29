//! Python's objects as values: cells, views, and what they become where paths meet. Runs no code.

pub(super) mod columns;
pub(super) mod heap;
pub(super) mod layout;
pub(super) mod merge;
pub(super) mod object;
mod sharing;
pub(super) mod template;
pub(super) mod union;
pub(super) mod view;
