//! NetDefs: reading, writing, and what netc adds to them. Knows no operator's meaning.

pub(crate) mod signature;
