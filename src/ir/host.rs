//! An application's own operator as a primitive: its type rule, its derivative, and calling its code.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use smallvec::SmallVec;

use super::rule::sizes;
use super::{Builder, Built, Op, Shared, Value, Values};
use crate::kernels::Cause;
use crate::kernels::{Array, DType, Dense, Dims, Fault, Operand, Outcome};
use crate::net::declaration::Declaration;
use crate::net::proto::Argument;
use crate::tensor::{Tensor, TensorView};

pub(crate) type KernelResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;
pub(crate) type Kernel = Arc<dyn Fn(&[TensorView], &mut [Tensor]) -> KernelResult + Send + Sync>;

/// What an application gives for an operator.
#[derive(Clone)]
pub(crate) struct HostCode {
    pub declaration: Arc<Declaration>,
    pub kernel: Kernel,
    /// From the inputs, the results and the gradient of each result to the gradient of each input.
    pub derivative: Option<Kernel>,
}

/// An operator as a net names it.
#[derive(Clone)]
pub(crate) struct Callee {
    pub declaration: Arc<Declaration>,
    pub has_derivative: bool,
    /// It is the derivative that is called.
    pub backward: bool,
}

/// One call. Its operands are the tensors, and then the sizes of the results that are known.
pub(crate) struct HostCall {
    pub callee: Callee,
    pub tensors: usize,
    /// For each axis, whether an operand gives its size.
    pub results: Vec<(DType, SmallVec<[bool; 8]>)>,
    /// Only a graph that will run has it.
    kernel: Option<Kernel>,
}

impl Builder {
    /// Each of `results` has `None` for a size that the kernel chooses.
    pub fn call_host(
        &mut self,
        callee: Callee,
        tensors: &[Value],
        results: &[(DType, Vec<Option<Value>>)],
    ) -> Built<Values> {
        let code = self.host_code.iter().find(|code| code.declaration == callee.declaration);
        let kernel = code.and_then(|code| match callee.backward {
            true => code.derivative.clone(),
            false => Some(code.kernel.clone()),
        });
        let sizes = results.iter().flat_map(|(_, sizes)| sizes.iter().flatten());
        let args: Values = tensors.iter().chain(sizes).copied().collect();
        let results = results
            .iter()
            .map(|(dtype, sizes)| (*dtype, sizes.iter().map(Option::is_some).collect()));
        let call = HostCall { callee, tensors: tensors.len(), results: results.collect(), kernel };
        self.emit_all(Op::Host(Shared::new(call)), &args)
    }

    /// The gradient of each input. `tensors` are the inputs, the results, and their gradients.
    pub fn call_host_derivative(&mut self, callee: &Callee, tensors: &[Value]) -> Built<Values> {
        let mut results = Vec::new();
        for &input in &tensors[..callee.declaration.params.len()] {
            results.push((self.dtype(input), self.shape(input)?.into_iter().map(Some).collect()));
        }
        self.call_host(Callee { backward: true, ..callee.clone() }, tensors, &results)
    }
}

impl Callee {
    /// The arguments of its operator in a net.
    pub fn arguments(&self) -> Vec<Argument> {
        let flags = [("differentiable", self.has_derivative), ("backward", self.backward)];
        let flags = flags.into_iter().filter(|flag| flag.1).map(|flag| Argument::flag(flag.0));
        [Argument::string("signature", &self.declaration.to_string())]
            .into_iter()
            .chain(flags)
            .collect()
    }

    /// "`f`" or "the derivative of `f`".
    pub fn describe(&self) -> String {
        let prefix = if self.backward { "the derivative of " } else { "" };
        format!("{prefix}`{}`", self.declaration.name)
    }
}

impl HostCall {
    /// Appends the results to `outputs`. They are of the declared types, whatever the kernel does.
    pub fn run<'a>(&self, operands: &[Operand], outputs: &mut Vec<Array<'a>>) -> Outcome<()> {
        let (tensors, given_sizes) = operands.split_at(self.tensors);
        let dense = tensors.iter().map(|tensor| tensor.array().borrowed().into_contiguous());
        let dense: SmallVec<[Array; 6]> = dense.collect::<Outcome<_>>()?;
        let inputs: SmallVec<[_; 6]> =
            dense.iter().map(|it| TensorView(Dense::of(it), None)).collect();
        let given_sizes = sizes(given_sizes)?;
        let shapes = || {
            let mut sizes = given_sizes.iter().copied();
            self.results.iter().map(move |(_, known)| {
                known
                    .iter()
                    .map(|&known| known.then(|| sizes.next()).flatten().unwrap_or(0))
                    .collect()
            })
        };
        let mut results = SmallVec::<[Tensor; 4]>::new();
        for ((dtype, _), shape) in self.results.iter().zip(shapes()) {
            let shape: Dims = shape;
            results.push(Tensor::from_array(Array::zeros(*dtype, &shape)?)?);
        }
        self.call(&inputs, &mut results)?;
        for (at, (result, shape)) in results.into_iter().zip(shapes()).enumerate() {
            let (dtype, known) = &self.results[at];
            let agrees = |axis: usize| !known[axis] || result.shape()[axis] == shape[axis];
            if (result.dtype(), result.shape().len()) != (*dtype, shape.len())
                || !(0..shape.len()).all(agrees)
            {
                return Err(self.misfit(at, &result, &shape));
            }
            outputs.push(result.into_array());
        }
        Ok(())
    }

    fn call(&self, inputs: &[TensorView], results: &mut [Tensor]) -> Outcome<()> {
        let refuse = |what: &str| {
            Fault::new(Cause::Host { operator: self.callee.describe(), complaint: what.into() })
        };
        let kernel = self.kernel.as_ref().ok_or_else(|| refuse("has no kernel"))?;
        // A panic must not unwind through a loop that runs as native code.
        match catch_unwind(AssertUnwindSafe(|| kernel(inputs, results))) {
            Ok(outcome) => outcome.map_err(|error| refuse(&format!("failed: {error}"))),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied());
                Err(refuse(&format!("panicked: {}", text.unwrap_or("no message"))))
            }
        }
    }

    #[cold]
    fn misfit(&self, at: usize, result: &Tensor, shape: &[usize]) -> Fault {
        let (Callee { declaration, backward, .. }, (dtype, known)) =
            (&self.callee, &self.results[at]);
        let name = match backward {
            true => format!("the gradient of `{}`", declaration.params[at].name),
            false => format!("`{}`", declaration.results[at].name),
        };
        let size = |(size, &known): (&usize, _)| if known { size.to_string() } else { "_".into() };
        let wanted = shape.iter().zip(known).map(size).collect::<Vec<_>>().join(", ");
        Fault::new(Cause::Host {
            operator: self.callee.describe(),
            complaint: format!(
                "gave {}{:?} for {name}, which must be {dtype}[{wanted}]",
                result.dtype(),
                result.shape()
            ),
        })
    }
}
