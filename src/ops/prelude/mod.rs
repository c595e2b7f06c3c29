//! The parts of the operators and of the derivatives that are written in the language itself.

pub(crate) const OPERATORS: [&str; 2] = [include_str!("builtins.def"), include_str!("caffe2.def")];
pub(crate) const DERIVATIVES: &str = include_str!("derivatives.def");
