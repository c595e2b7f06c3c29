//! Writing programs out: a graph as a net or an ONNX model, and a net as source. Infers no types.

mod graph;
pub(crate) mod onnx;
mod source;

pub(crate) use graph::{Boundary, Style, fill, polish, split, to_net};
pub(crate) use source::{Listing, symbol, to_source};

/// The number with the fewest digits that rounds to `value`.
fn shortest(value: f32) -> f64 {
    let short = value.to_string().parse().ok();
    short.filter(|&short: &f64| short as f32 == value).unwrap_or(value.into())
}
