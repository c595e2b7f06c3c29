//! The kernels that other crates do: FFTs by `rustfft`, and factorisations by `faer`. All are in float64.
//!
//! Those crates are generic, so their code is compiled here, once, and not with each edit of netc.

mod decompose;
mod fourier;

pub use decompose::{Decomposition, decompose};
pub use fourier::{Fourier, fourier};
