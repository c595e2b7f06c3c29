//! The DefCompiler: from the Def tree to a NetDef. Knows no types.

pub(crate) mod c2s;
pub(crate) mod def;
mod lint;

use std::ops::RangeInclusive;

use crate::diagnostic::plural;

/// The arguments of an operator with a `body` whose strings are names of blobs.
const BLOB_ARGUMENTS: [&str; 5] = ["params", "result", "values", "seeds", "gradients"];

/// After this many reports about a file, further ones are left out.
const MAX_REPORTS: usize = 100;

/// The nets that a program may call, by name.
pub(crate) type Externs = indexmap::IndexMap<String, crate::net::Net>;

/// "2 inputs", "1 to 3 inputs".
fn describe_count(range: &RangeInclusive<usize>, noun: &str) -> String {
    match (*range.start(), *range.end()) {
        (least, most) if least == most => plural(least, noun),
        (least, most) if most > usize::from(u16::MAX) => {
            format!("at least {}", plural(least, noun))
        }
        (least, most) => format!("{least} to {most} {noun}s"),
    }
}
