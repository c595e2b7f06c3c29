//! The DefCompiler: from the Def tree to a NetDef. Knows no types.

pub(crate) mod c2s;
pub(crate) mod def;
mod lint;

/// The nets that a program may call, by name.
pub(crate) type Externs = indexmap::IndexMap<String, crate::net::Net>;
