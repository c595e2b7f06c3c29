//! Writing programs out: a graph as a net or an ONNX model, and a net as source. Infers no types.

mod net;
pub(crate) mod onnx;
mod source;

pub(crate) use net::{Boundary, Style, fill, polish, split, to_net};
pub(crate) use source::{Listing, symbol, to_source};

/// The number with the fewest digits that rounds to `value`.
pub(crate) fn shortest(value: f32) -> f64 {
    crate::tensor::float32_digits(value).parse().unwrap_or(value.into())
}
