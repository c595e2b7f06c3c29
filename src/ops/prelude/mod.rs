//! The parts of the operators that are written in the language itself.

/// Each file's name and text. A function is looked for in the file that defines it, so a program
/// parses only the files that it uses.
pub(crate) const FILES: [(&str, &str); 3] = [
    ("builtins.def", include_str!("builtins.def")),
    ("caffe2.def", include_str!("caffe2.def")),
    ("derivatives.def", include_str!("derivatives.def")),
];
