//! Pieces of C, of which a file gets only those that it mentions.
//!
//! A piece starts at a line `//> NAME`. A name that ends in `$t` is a template for every type, in
//! `$f` for floats and in `$v` for vectors, and the most special one wins. Its text may have:
//!
//! | | |
//! |---|---|
//! | `$t`, `$T` | the type's suffix, and its name |
//! | `$U` | the type in which its arithmetic wraps |
//! | `$B`, `$I`, `$W` | unsigned and signed integers of its width, and that width in bits |
//! | `$D` | the widest type of its kind |
//! | `$F` | `f` for float32, as `math.h` has it |
//! | `$E`, `$L` | the type of a lane, and their number |
//! | `$X`, `$P`, `$R` | how an x86 intrinsic starts and ends for floats of its width, and their type |
//! | `$N` | the type of an intrinsic's integers |

use netc_kernels::DType;
use rustc_hash::{FxHashMap, FxHashSet};

use super::syntax::suffix;
use crate::ir::Type;

pub struct Library {
    pieces: FxHashMap<String, String>,
    linked: FxHashSet<String>,
}

impl Library {
    /// The host's pieces, with those that operations need.
    pub fn new(host: &str) -> Self {
        let sources = [include_str!("scalars.c"), include_str!("vectors.c"), host];
        let pieces = sources.iter().flat_map(|source| source.split("//> ").skip(1));
        let named = pieces.filter_map(|piece| piece.split_once('\n'));
        let pieces = named.map(|(name, text)| (name.trim().into(), text.trim().into())).collect();
        Self { pieces, linked: FxHashSet::default() }
    }

    /// What must come before `code`, less what earlier code has been given.
    pub fn link(&mut self, code: &str) -> String {
        let mut text = String::new();
        for name in identifiers(code) {
            if let Some(piece) = self.piece(name).filter(|_| self.linked.insert(name.into())) {
                text += &(self.link(&piece) + &piece + "\n\n");
            }
        }
        text
    }

    /// Whether some code has needed this piece.
    pub fn has_linked(&self, name: &str) -> bool {
        self.linked.contains(name)
    }

    fn piece(&self, name: &str) -> Option<String> {
        if self.linked.contains(name) {
            return None;
        }
        let Some((stem, ty)) = split_suffix(name) else { return self.pieces.get(name).cloned() };
        let kind = if ty.is_vector() {
            "$v"
        } else if ty.dtype.is_float() {
            "$f"
        } else {
            "$t"
        };
        let keys = [name.into(), format!("{stem}{kind}"), format!("{stem}$t")];
        keys.iter().find_map(|key| self.pieces.get(key)).map(|text| instance(text, ty))
    }
}

/// The start of a name that ends in the suffix of a type, and that type.
pub(super) fn split_suffix(name: &str) -> Option<(&str, Type)> {
    let (stem, end) = name.split_at(name.rfind('_').map_or(0, |at| at + 1));
    let (element, lanes) = match end.split_once('x') {
        Some((element, lanes)) => (element, lanes.parse().ok()?),
        None if stem.is_empty() => return None,
        None => (end, 1),
    };
    let dtype = DType::ALL.into_iter().find(|&dtype| suffix(dtype) == element)?;
    Some((stem, Type { dtype, lanes }))
}

fn instance(template: &str, ty: Type) -> String {
    let (is_float, is_wide) = (ty.dtype.is_float(), ty.dtype.size() > 4);
    let (unsigned, register) = (ty.integers(false), 8 * ty.bytes());
    let values = [
        ("$t", ty.suffix()),
        ("$T", ty.c_name()),
        ("$U", if is_float { ty } else { unsigned }.c_name()),
        ("$B", unsigned.c_name()),
        ("$I", ty.integers(true).c_name()),
        ("$W", (8 * ty.dtype.size()).to_string()),
        ("$D", if is_float { "double" } else { "uint64_t" }.into()),
        ("$F", if is_wide { "" } else { "f" }.into()),
        ("$E", Type::scalar(ty.dtype).c_name()),
        ("$L", ty.lanes.to_string()),
        ("$X", if register > 128 { format!("_mm{register}") } else { "_mm".into() }),
        ("$P", if is_wide { "pd" } else { "ps" }.into()),
        ("$N", format!("__m{register}i")),
        ("$R", format!("__m{register}{}", if is_wide { "d" } else { "" })),
    ];
    values.iter().fold(template.into(), |text, (key, value)| text.replace(key, value))
}

/// Those outside comments and strings, but for the names of members.
pub fn identifiers(mut code: &str) -> impl Iterator<Item = &str> {
    let is_part = |c: char| c.is_ascii_alphanumeric() || c == '_';
    std::iter::from_fn(move || {
        loop {
            let before;
            (before, code) = code.split_at(code.find(|c| is_part(c) || "\"'/".contains(c))?);
            let length = match code.as_bytes() {
                [b'/', b'*', ..] => code[2..].find("*/")? + 4,
                [b'/', ..] => 1,
                [quote @ (b'"' | b'\''), rest @ ..] => {
                    let mut is_escaped = false;
                    2 + rest.iter().position(|byte| {
                        let ends = byte == quote && !is_escaped;
                        is_escaped = *byte == b'\\' && !is_escaped;
                        ends
                    })?
                }
                _ => code.find(|c| !is_part(c)).unwrap_or(code.len()),
            };
            let token = &code[..length];
            code = &code[length..];
            let is_member = before.ends_with('.') || before.ends_with("->");
            if token.starts_with(|c: char| is_part(c) && !c.is_ascii_digit()) && !is_member {
                return Some(token);
            }
        }
    })
}
