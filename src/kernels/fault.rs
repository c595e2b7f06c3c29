//! Why a kernel refused its operands.

use std::fmt;

/// A message for the program's author that names the offending shapes or values.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::box_collection, reason = "one pointer keeps every kernel's result small")]
pub(crate) struct Fault(Box<String>);

pub(crate) type Outcome<T> = Result<T, Fault>;

impl Fault {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(message.into()))
    }

    #[cold]
    pub fn out_of_memory(bytes: usize) -> Self {
        Self::new(format!("out of memory: cannot allocate {bytes} bytes"))
    }

    // The type rules report the next three as well, with symbolic sizes.

    #[cold]
    pub fn broadcast(a: &[impl fmt::Debug], b: &[impl fmt::Debug]) -> Self {
        Self::new(format!("cannot broadcast the shapes {a:?} and {b:?} together"))
    }

    #[cold]
    pub fn product(a: &[impl fmt::Debug], b: &[impl fmt::Debug]) -> Self {
        Self::new(format!("cannot multiply a {a:?} matrix by a {b:?} matrix"))
    }

    #[cold]
    pub fn index(index: i64, axis: usize, size: impl fmt::Debug) -> Self {
        Self::new(format!("index {index} is out of range for axis {axis}, which has size {size:?}"))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
