//! When machine code is made at run time.

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Policy {
    #[default]
    Never,
    WhenHot,
    /// Everything that can be compiled is, before it first runs. This is for tests.
    Always,
}

impl Policy {
    /// `NETC_JIT` may be `never` or `always`.
    #[inline]
    pub fn chosen() -> Self {
        static CHOSEN: LazyLock<Policy> =
            LazyLock::new(|| match std::env::var("NETC_JIT").as_deref() {
                Ok("never") => Policy::Never,
                Ok("always") => Policy::Always,
                _ => Policy::WhenHot,
            });
        if cfg!(feature = "jit") { *CHOSEN } else { Self::Never }
    }
}
