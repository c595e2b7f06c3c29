#![doc = include_str!("../../../docs/guides/tracer.md")]

mod arg;
mod control;
mod factory;
mod recorder;
mod site;
mod traced;

use std::cell::RefCell;
use std::fmt;

pub use arg::{Arg, Ellipsis, NewAxis, factory, keepdims, keyword, step};
pub use control::Bundle;
use recorder::Recorder;
pub use traced::{Size, Traced};

use crate::api::CustomOperator;
use crate::diagnostic::Error;
use crate::kernels::DType;
use crate::net::Net;
use crate::ops::HOST;

/// Records operations on [`Traced`] tensors, and makes a [`Net`] of them.
///
/// A call that fails records nothing, so the tracer can be used on after an error.
///
/// ```
/// use netc::{DType::Float32, trace::Tracer};
///
/// let t = Tracer::new();
/// let x = t.input("x", Float32, ("N", 3))?;
/// let y = (x - x.mean(0))?.square()?.sum(1)?;
/// assert_eq!(y.to_string(), "float32[N]");
///
/// let net = t.finish("spread", [("y", y)])?;
/// assert_eq!(
///     net.to_source(),
///     "def spread(x: float32[N, 3]) -> (y):\n    y = sum(square(x - mean(x, axis=0)), axis=1)\n"
/// );
/// # Ok::<(), netc::Error>(())
/// ```
#[derive(Default)]
pub struct Tracer(RefCell<Recorder>);

impl Tracer {
    /// A tracer that has recorded nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// A new input of the net, whose `name` is an identifier.
    ///
    /// Each item of `shape` is an integer, a [`Size`], or a size as an annotation spells it: `"N"`,
    /// `"3 * D"` or `"_"`. The shape of a scalar is `()`.
    #[track_caller]
    pub fn input<'t>(
        &'t self,
        name: &str,
        dtype: DType,
        shape: impl Into<Arg<'t>>,
    ) -> Result<Traced<'t>, Error> {
        self.site("input").input(name, dtype, shape.into())
    }

    /// A number, nested arrays of numbers, or a [`Tensor`](crate::Tensor), which the net then holds.
    ///
    /// A Rust number is weak, as a literal is in a program: it takes the dtype of what it meets.
    #[track_caller]
    pub fn constant<'t>(&'t self, value: impl Into<Arg<'t>>) -> Result<Traced<'t>, Error> {
        self.site("constant").tensor(value.into())
    }

    /// A tensor of zeros.
    #[track_caller]
    pub fn zeros<'t>(
        &'t self,
        shape: impl Into<Arg<'t>>,
        dtype: DType,
    ) -> Result<Traced<'t>, Error> {
        self.call("zeros", (shape, dtype))
    }

    /// A tensor of ones.
    #[track_caller]
    pub fn ones<'t>(
        &'t self,
        shape: impl Into<Arg<'t>>,
        dtype: DType,
    ) -> Result<Traced<'t>, Error> {
        self.call("ones", (shape, dtype))
    }

    /// A tensor filled with one value.
    #[track_caller]
    pub fn full<'t>(
        &'t self,
        shape: impl Into<Arg<'t>>,
        value: impl Into<Arg<'t>>,
        dtype: DType,
    ) -> Result<Traced<'t>, Error> {
        self.call("full", (shape, value, dtype))
    }

    /// The values from `start` up to `stop`, which is left out, at distances of `step`.
    #[track_caller]
    pub fn arange<'t>(
        &'t self,
        start: impl Into<Arg<'t>>,
        stop: impl Into<Arg<'t>>,
        step: impl Into<Arg<'t>>,
    ) -> Result<Traced<'t>, Error> {
        self.call("arange", (start, stop, step))
    }

    /// Joins tensors of one shape along a new axis. A [`factory`] gets the shape of the others.
    #[track_caller]
    pub fn stack<'t>(
        &'t self,
        tensors: impl Into<Arg<'t>>,
        axis: i64,
    ) -> Result<Traced<'t>, Error> {
        self.site("stack").stack(tensors.into(), axis)
    }

    /// Joins tensors along one of their axes.
    #[track_caller]
    pub fn concatenate<'t>(
        &'t self,
        tensors: impl Into<Arg<'t>>,
        axis: i64,
    ) -> Result<Traced<'t>, Error> {
        self.call("concatenate", (tensors, keyword("axis", axis)))
    }

    /// A sum of products in Einstein's notation.
    ///
    /// `operands` is a tuple or an array, or one tensor. A [`factory`] among them gets the shape that
    /// its letters stand for, and a [`keyword`] gives the size of a letter that no tensor has.
    ///
    /// ```
    /// use netc::DType::Float32;
    /// use netc::trace::{Tracer, factory, keyword};
    ///
    /// let t = Tracer::new();
    /// let x = t.input("x", Float32, ("B", 784))?;
    /// let w = factory(|shape| t.input("w", Float32, shape));
    /// let y = t.einsum("bi,io->bo", (x, w, keyword("o", 10)))?;
    /// let net = t.finish("dense", [("y", y)])?;
    /// assert!(net.to_source().starts_with("def dense(x: float32[B, 784], w: float32[784, 10])"));
    /// # Ok::<(), netc::Error>(())
    /// ```
    #[track_caller]
    pub fn einsum<'t>(
        &'t self,
        equation: &str,
        operands: impl Into<Arg<'t>>,
    ) -> Result<Traced<'t>, Error> {
        self.site("einsum").einsum(equation, operands.into().into_items())
    }

    /// Any built-in or Caffe2 operator of [`operators`](crate::operators), as a program would call it.
    ///
    /// `arguments` is a tuple, which may end in [`keyword`]s, or else the only argument.
    ///
    /// ```
    /// use netc::trace::{Tracer, keyword};
    ///
    /// let t = Tracer::new();
    /// let x = t.input("x", netc::DType::Float32, ["N"])?;
    /// let padded = t.call("pad", (x, 2, keyword("mode", "edge")))?;
    /// assert_eq!(padded.to_string(), "float32[N + 4]");
    /// # Ok::<(), netc::Error>(())
    /// ```
    #[track_caller]
    pub fn call<'t>(
        &'t self,
        name: &str,
        arguments: impl Into<Arg<'t>>,
    ) -> Result<Traced<'t>, Error> {
        let site = self.site(name);
        site.apply(site.operator(name)?.name, arguments.into().into_arguments())
    }

    /// Like [`call`](Self::call), for a built-in that gives several tensors, as `topk` and `split` do.
    #[track_caller]
    pub fn call_many<'t>(
        &'t self,
        name: &str,
        arguments: impl Into<Arg<'t>>,
    ) -> Result<Vec<Traced<'t>>, Error> {
        let site = self.site(name);
        let mut draft = site.draft();
        let result = draft.call(site.operator(name)?.name, arguments.into().into_arguments())?;
        draft.record_items(result)
    }

    /// The results of the application's own operator, for a tuple of `inputs` or the only one.
    #[track_caller]
    pub fn call_custom<'t>(
        &'t self,
        operator: &CustomOperator,
        inputs: impl Into<Arg<'t>>,
    ) -> Result<Vec<Traced<'t>>, Error> {
        let (mut draft, callee) = (self.site(operator.name()).draft(), operator.callee());
        let inputs = draft.operands(inputs.into().into_arguments())?;
        let outputs = draft.blobs(callee.declaration.results.len());
        draft.push(HOST, inputs, outputs.clone(), callee.arguments());
        draft.record(&outputs)
    }

    /// The net called `name` that takes every input so far and gives `results`, whose names are
    /// identifiers. It has only the steps that those depend on.
    ///
    /// The tracer can go on recording, and make further nets.
    #[track_caller]
    pub fn finish<'t, 'n>(
        &'t self,
        name: &str,
        results: impl IntoIterator<Item = (&'n str, Traced<'t>)>,
    ) -> Result<Net, Error> {
        let net = self.site("finish").finish(name, results.into_iter().collect())?;
        crate::driver::check(&net).map(|_| net)
    }
}

impl fmt::Debug for Tracer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracer").finish_non_exhaustive()
    }
}
