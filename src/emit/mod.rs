//! Writing programs out: a graph as a net, and a net as source. Reads no files and infers no types.

mod graph;
mod source;

pub(crate) use graph::{Boundary, Style, fill, polish, split, to_net};
pub(crate) use source::{Listing, symbol, to_source};

/// The number with the fewest digits that rounds to `value`.
fn shortest(value: f32) -> f64 {
    let short = value.to_string().parse().ok();
    short.filter(|&short: &f64| short as f32 == value).unwrap_or(value.into())
}
