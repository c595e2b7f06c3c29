//! Rewriting what tests expect.

/// Whether expected output is to be rewritten instead of compared.
pub fn blessing() -> bool {
    std::env::var_os("NETC_BLESS").is_some()
}
