//! The derivative of a function as source, and checking one.

use super::{CompilationUnit, differences};
use crate::diagnostic::Error;
use crate::driver::{Interface, derivative};
use crate::net::Net;
use crate::tensor::Tensor;

type Work<'a> = dyn Fn(&CompilationUnit, &Net, &str) -> Result<String, Error> + 'a;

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
        self.in_source(entry, &|unit, net, entry| {
            derivative::source(unit, net, entry, wrt, samples, false)
        })
    }

    /// Like [`derivative`](Self::derivative), but the last function calls two others: the primal,
    /// which gives the result and a tape, and the adjoint, which takes that tape.
    pub fn split_derivative(
        &mut self,
        entry: &str,
        wrt: &[&str],
        samples: &[(String, Tensor)],
    ) -> Result<String, Error> {
        self.in_source(entry, &|unit, net, entry| {
            derivative::source(unit, net, entry, wrt, samples, true)
        })
    }

    /// The forward derivative of `entry`, which may have any float results, as a `.def` program. Its
    /// last function takes the same parameters and then `dx` for each `x` in `wrt`, and gives the
    /// results' tangents. Types come as for [`derivative`](Self::derivative).
    pub fn forward_derivative(
        &mut self,
        entry: &str,
        wrt: &[&str],
        samples: &[(String, Tensor)],
    ) -> Result<String, Error> {
        self.in_source(entry, &|unit, net, entry| {
            derivative::forward_source(unit, net, entry, wrt, samples)
        })
    }

    /// Compares the gradient of `entry` at `inputs` with central differences, along one random
    /// direction for each float tensor in `wrt`. Gives a line for each, or an error if one disagrees.
    ///
    /// ```
    /// let mut unit = netc::CompilationUnit::new();
    /// unit.define("f.def", "def f(x):\n    return x * stop_gradient(x)")?;
    /// let inputs = [("x".into(), netc::Tensor::scalar(3.0f64))];
    /// assert!(unit.check_derivative("f", &["x"], &inputs).is_err());
    /// # Ok::<(), netc::Error>(())
    /// ```
    pub fn check_derivative(
        &mut self,
        entry: &str,
        wrt: &[&str],
        inputs: &[(String, Tensor)],
    ) -> Result<String, Error> {
        self.in_source(entry, &|unit, net, entry| differences::check(unit, net, entry, wrt, inputs))
    }

    /// Calls `work` with `entry` as a function that `.def` code can call, and with its net.
    fn in_source(&mut self, entry: &str, work: &Work) -> Result<String, Error> {
        let net = self.lower(entry)?;
        if !net.signature().is_some_and(|signature| signature.checked) {
            let (mut unit, entry) = Self::of_net(&net)?;
            return unit.in_source(&entry, work);
        }
        work(self, &net, entry)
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
