//! The text of a print or of a failed check, with holes for values.

use std::fmt::Write;

use crate::kernels::{Array, Outcome};
use crate::tensor::text::{FormatSpec, show};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hole {
    /// As Python's `str`.
    Plain,
    /// As Python's `format`, with the spec's own text.
    Formatted(FormatSpec, String),
    /// As Caffe2's `Print` of the blob `name`, with at most `limit` elements.
    Caffe2 { name: String, limit: usize },
}

/// One more piece than holes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Text {
    pub pieces: Vec<String>,
    pub holes: Vec<Hole>,
    /// It is the message, if any, of the author's `assert`.
    pub is_assertion: bool,
}

impl Text {
    /// A text with a plain hole for each `{}`. Only for netc's own messages.
    pub fn pattern(pattern: &str) -> Self {
        let pieces: Vec<_> = pattern.split("{}").map(str::to_owned).collect();
        Self { holes: vec![Hole::Plain; pieces.len() - 1], pieces, is_assertion: false }
    }

    pub fn literal(text: &str) -> Self {
        Self { pieces: vec![text.to_owned()], holes: Vec::new(), is_assertion: false }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces == [""]
    }

    pub fn push(&mut self, text: &str) {
        self.pieces.last_mut().expect("a text has a piece").push_str(text);
    }

    pub fn push_hole(&mut self, hole: Hole) {
        self.holes.push(hole);
        self.pieces.push(String::new());
    }

    /// The whole text, where `fill` writes the hole with the given number.
    pub fn render(&self, mut fill: impl FnMut(usize, &Hole) -> Outcome<String>) -> Outcome<String> {
        let lead = match (self.is_assertion, self.is_empty()) {
            (false, _) => "",
            (true, true) => "assertion failed",
            (true, false) => "assertion failed: ",
        };
        let mut text = format!("{lead}{}", self.pieces[0]);
        for (at, hole) in self.holes.iter().enumerate() {
            text += &fill(at, hole)?;
            text += &self.pieces[at + 1];
        }
        Ok(text)
    }
}

impl Hole {
    pub fn fill(&self, array: &Array) -> Outcome<String> {
        match self {
            Self::Plain => Ok(show(array)),
            Self::Formatted(spec, _) => Ok(spec.apply(array)),
            Self::Caffe2 { name, limit } => {
                Ok(format!("Tensor {name} {}", caffe2_listing(array, *limit)?))
            }
        }
    }
}

fn caffe2_listing(array: &Array, limit: usize) -> Outcome<String> {
    let name = array.dtype().traits().c_name;
    let mut text = format!("of type {name}. Dims: (");
    for size in array.shape() {
        let _ = write!(text, "{size},");
    }
    text += "): ";
    // C++ streams write floats as `%g` does.
    let spec =
        FormatSpec::parse(if array.dtype().is_inexact() { "g" } else { "d" }).expect("a spec");
    let flat = array.borrowed().reshaped(&[array.len()])?;
    for at in 0..flat.len().min(limit) {
        let mut element = flat.borrowed();
        element.pick(0, at);
        text += if at > 0 { "," } else { "" };
        text += &spec.apply(&element);
    }
    Ok(text)
}
