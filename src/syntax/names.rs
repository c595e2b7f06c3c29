//! Names that mean the same to every reader of a tree.

/// What `x.name(...)` means before any function or template of that name.
pub(crate) const METHODS: [&str; 33] = [
    "all",
    "any",
    "append",
    "argmax",
    "argmin",
    "argsort",
    "astype",
    "clip",
    "copy",
    "cumprod",
    "cumsum",
    "dot",
    "extend",
    "flatten",
    "item",
    "max",
    "mean",
    "min",
    "nonzero",
    "pop",
    "prod",
    "ravel",
    "reshape",
    "round",
    "searchsorted",
    "sort",
    "squeeze",
    "std",
    "sum",
    "swapaxes",
    "tolist",
    "transpose",
    "var",
];

pub(crate) fn is_method(name: &str) -> bool {
    METHODS.contains(&name)
}

/// `_`, be it the user's or a template's own.
pub(crate) fn is_blank(name: &str) -> bool {
    spelling(name) == "_"
}

/// `name` without the mark, from `$` on, that sets it apart from any that a user can write.
pub(crate) fn spelling(name: &str) -> &str {
    name.split_once('$').map_or(name, |(name, _)| name)
}
