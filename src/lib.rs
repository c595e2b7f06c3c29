//! A compiler and an embeddable runtime for a small NumPy-like tensor language.
#![deny(unsafe_code)]
#![allow(dead_code, unused_imports)]

mod diagnostic;

#[allow(unsafe_code, reason = "kernels walk raw memory and use SIMD instructions")]
mod kernels;

mod tensor;

mod net;

mod syntax;

mod template;

mod ir;

mod ops;

mod lower;

mod specialize;

mod optimize;

mod runtime;

pub use diagnostic::{Error, Report, Severity};
pub use kernels::{DType, Element};
pub use net::Net;
pub use template::{Filling, Template};
pub use tensor::{Tensor, TensorView, load_tensors, save_tensors};
