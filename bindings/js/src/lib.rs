//! The WebAssembly part of the npm package. `lib/` gives it the face that JavaScript expects.

#![cfg(target_family = "wasm")]

// Each imports only those above it.

mod failure;

mod tensors;

mod net;

mod session;
