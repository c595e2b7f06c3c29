//! What the fuzz targets share.

#[path = "../../tests/limits/exercise.rs"]
pub mod exercise;
mod mutate;

pub use mutate::mutate;

/// Makes a fuzz target of one function of [`exercise`].
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(|bytes: &[u8]| $crate::exercise::$name(bytes));
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
            $crate::mutate(data, size, max_size, seed)
        });
    };
}
