//! The results of one run.

use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::tensor::Tensor;

/// The results of a run, in order: `outputs["y"]` or `outputs[0]`.
///
/// A field of a Module is `name/field`, and an item of a list `name/0`.
#[derive(Clone)]
pub struct Outputs {
    pub(super) names: Arc<[Arc<str>]>,
    pub(super) tensors: SmallVec<[Tensor; 1]>,
}

impl Outputs {
    /// The result called `name`.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.iter().find(|(it, _)| *it == name).map(|(_, tensor)| tensor)
    }

    /// The number of results.
    pub fn len(&self) -> usize {
        self.tensors.len()
    }

    /// Whether there are no results.
    pub fn is_empty(&self) -> bool {
        self.tensors.is_empty()
    }

    /// Each result with its name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.names.iter().map(|name| &**name).zip(&self.tensors)
    }

    /// The results as [`save_tensors`](crate::save_tensors) takes them.
    pub fn into_vec(self) -> Vec<(String, Tensor)> {
        self.names.iter().map(ToString::to_string).zip(self.tensors).collect()
    }
}

/// Panics if there is no such result.
impl Index<&str> for Outputs {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        self.get(name).unwrap_or_else(|| panic!("no result `{name}` among {:?}", self.names))
    }
}

/// Panics if there is no such result.
impl Index<usize> for Outputs {
    type Output = Tensor;

    fn index(&self, at: usize) -> &Tensor {
        &self.tensors[at]
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
