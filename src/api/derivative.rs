//! The derivative of a function as source.

use super::CompilationUnit;
use crate::diagnostic::Error;
use crate::driver::{Interface, derivative};
use crate::net::Net;
use crate::tensor::Tensor;

impl CompilationUnit {
    /// The gradient of `entry`, which has one scalar result, as a `.def` program. Its last function
    /// takes the same parameters, and gives `dx` for each `x` in `wrt`.
    ///
    /// Each parameter needs a dtype and a rank, from its annotation or else from one of the `samples`.
    ///
    /// ```
    /// let mut unit = netc::CompilationUnit::new();
    /// unit.define("f.def", "def f(x: float32[N]):\n    return sum(sin(x))")?;
    /// let source = unit.derivative("f", &["x"], &[])?;
    /// assert_eq!(source, "def f_grad(x: float32[N]) -> (dx):\n    dx = cos(x)\n");
    /// # Ok::<(), netc::Error>(())
    /// ```
    pub fn derivative(
        &mut self,
        entry: &str,
        wrt: &[&str],
        samples: &[(String, Tensor)],
    ) -> Result<String, Error> {
        self.differentiate(entry, wrt, samples, false)
    }

    /// Like [`derivative`](Self::derivative), but the last function calls two others: the primal,
    /// which gives the result and a tape, and the adjoint, which takes that tape.
    pub fn split_derivative(
        &mut self,
        entry: &str,
        wrt: &[&str],
        samples: &[(String, Tensor)],
    ) -> Result<String, Error> {
        self.differentiate(entry, wrt, samples, true)
    }

    fn differentiate(
        &mut self,
        entry: &str,
        wrt: &[&str],
        samples: &[(String, Tensor)],
        split: bool,
    ) -> Result<String, Error> {
        let net = self.lower(entry)?;
        if !net.signature().is_some_and(|signature| signature.checked) {
            let (mut unit, entry) = Self::of_net(&net)?;
            return unit.differentiate(&entry, wrt, samples, split);
        }
        derivative::source(self, &net, entry, wrt, samples, split)
    }

    /// A unit with the source of `net`, and the name of its function.
    pub(crate) fn of_net(net: &Net) -> Result<(Self, String), Error> {
        Interface::new(net, &[])?;
        let mut unit = Self::new();
        unit.define("net.def", &net.to_source())?;
        let entry = unit.functions().last().unwrap_or_default().to_owned();
        Ok((unit, entry))
    }
}
