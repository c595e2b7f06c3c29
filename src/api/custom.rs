//! An application's own operators.

use std::fmt;
use std::sync::Arc;

use crate::diagnostic::Error;
use crate::ir::{Callee, HostCode, KernelResult};
use crate::net::Net;
use crate::net::declaration::Declaration;
use crate::net::proto::{NetDef, OperatorDef};
use crate::net::signature::{Port, Signature};
use crate::ops::HOST;
use crate::tensor::{Tensor, TensorView};

/// An operator whose kernel is the application's own code.
///
/// [`CompilationUnit::define_operator`](crate::CompilationUnit::define_operator) lets programs call
/// it. A net holds only its signature, so [`ProgramBuilder::operator`](crate::ProgramBuilder::operator)
/// gives the code to whatever runs the net. Clones share the code.
///
/// ```
/// use netc::{CompilationUnit, CustomOperator, Program, Tensor};
///
/// let cbrt = CustomOperator::new("cbrt(x: float32[...]) -> (y: float32[...])", |inputs, results| {
///     let (x, y) = (inputs[0].as_slice::<f32>().unwrap(), results[0].as_mut_slice().unwrap());
///     y.iter_mut().zip(x).for_each(|(y, x)| *y = x.cbrt());
///     Ok(())
/// })?;
///
/// let mut unit = CompilationUnit::new();
/// unit.define_operator(&cbrt)?;
/// unit.define("edge.def", "def edge(volume):\n    return cbrt(volume) + 1")?;
/// let program = Program::builder(&unit.create_net("edge")?).operator(&cbrt).build()?;
///
/// let outputs = program.session().run([("volume", Tensor::from(vec![8.0f32, 27.0]).view())])?;
/// assert_eq!(outputs[0], Tensor::from(vec![3.0f32, 4.0]));
/// # Ok::<(), netc::Error>(())
/// ```
#[derive(Clone)]
pub struct CustomOperator(pub(super) HostCode);

impl CustomOperator {
    /// An operator with this `signature`, which is its schema and its shape rule:
    /// `name(x: T[..., N], k: int32) -> (y: T[..., 2 * k], found: int64[_])`.
    ///
    /// The types are annotations as in a `def`. Besides, `T` is the dtype that the arguments marked
    /// with it promote to, `...` is the same axes wherever it stands, and a parameter that is one
    /// integer can be used as a size.
    ///
    /// The `kernel` is given inputs of those types, and results of those types that are filled with
    /// zeros. It writes into a result or replaces it. Where a result has `_`, its size starts as 0.
    ///
    /// A kernel must give the same results for the same inputs: netc may call it fewer times than the
    /// program does. Its error, its panic, or a result of another type ends the run with an [`Error`].
    pub fn new(
        signature: &str,
        kernel: impl Fn(&[TensorView], &mut [Tensor]) -> KernelResult + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let declaration: Declaration = signature.parse().map_err(|why| {
            Error::message(format!("`{signature:.200}` is not an operator's signature: {why}"))
        })?;
        let (declaration, kernel) = (Arc::new(declaration), Arc::new(kernel));
        Ok(Self(HostCode { declaration, kernel, derivative: None }))
    }

    /// The operator with a first derivative, which lets `grad` pass through it.
    ///
    /// `derivative(inputs, results, incoming, gradients)` is given the inputs and the results of one
    /// call, and an incoming gradient for each result. It writes a gradient for each input, which
    /// starts as zeros of that input's type. Those of integers and bools are not used.
    ///
    /// An `adjoint` rule in the program takes its place, and can be differentiated again.
    ///
    /// ```
    /// # use netc::CustomOperator;
    /// let cbrt = CustomOperator::new("cbrt(x: float64) -> (y: float64)", |inputs, results| {
    ///     results[0].as_mut_slice().unwrap()[0] = inputs[0].item::<f64>().unwrap().cbrt();
    ///     Ok(())
    /// })?
    /// .with_derivative(|_, results, incoming, gradients| {
    ///     let (y, dy): (f64, f64) = (results[0].item().unwrap(), incoming[0].item().unwrap());
    ///     gradients[0].as_mut_slice().unwrap()[0] = dy / (3.0 * y * y);
    ///     Ok(())
    /// });
    /// # Ok::<(), netc::Error>(())
    /// ```
    #[must_use]
    pub fn with_derivative(
        mut self,
        derivative: impl Fn(&[TensorView], &[TensorView], &[TensorView], &mut [Tensor]) -> KernelResult
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let count = self.0.declaration.params.len();
        self.0.derivative = Some(Arc::new(move |given, gradients| {
            let (inputs, rest) = given.split_at(count);
            let (results, incoming) = rest.split_at(rest.len() / 2);
            derivative(inputs, results, incoming, gradients)
        }));
        self
    }

    /// The name that programs call it by.
    pub fn name(&self) -> &str {
        &self.0.declaration.name
    }

    pub(super) fn callee(&self) -> Callee {
        let (declaration, has_derivative) =
            (self.0.declaration.clone(), self.0.derivative.is_some());
        Callee { declaration, has_derivative, backward: false }
    }

    /// A net of one call, which programs use as they use any extern.
    pub(super) fn to_net(&self) -> Net {
        let Declaration { params, results, .. } = &*self.0.declaration;
        let params: Vec<_> = params.iter().map(|param| Port::named(&param.name)).collect();
        let results = results.iter().enumerate();
        let results: Vec<_> = results
            .map(|(at, it)| Port { blob: format!("$t{at}"), ..Port::named(&it.name) })
            .collect();
        let [input, output] =
            [&params, &results].map(|ports| ports.iter().map(|port| port.blob.clone()).collect());
        let (r#type, arg) = (Some(HOST.into()), self.callee().arguments());
        let op = vec![OperatorDef { r#type, input, output, arg, ..OperatorDef::default() }];
        let signature =
            Signature { params, results, globals: Vec::new(), checked: true, is_python: false };
        Net::assemble(NetDef { op, ..NetDef::default() }, signature, Default::default())
    }
}

impl fmt::Debug for CustomOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CustomOperator").field(&format_args!("{}", self.0.declaration)).finish()
    }
}
