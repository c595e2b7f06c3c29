//! Branches, loops and transforms, whose closures become sub-nets.

use super::recorder::{Blob, needed};
use super::site::{Draft, Site};
use super::{Arg, Traced, Tracer};
use crate::diagnostic::{Diagnostic, Error, plural, recurse};
use crate::ir::{Dim, TensorType, Type};
use crate::net::proto::{Argument, NetDef};
use crate::ops::value::{Form, Joining, Num, Strength};

/// The most closures that may be traced inside one another. Each specialises all those in it again.
pub(super) const MAX_NESTING: usize = 100;

/// Tensors that go into or come out of a closure together: one [`Traced`], or tuples, arrays and
/// vectors of bundles. A struct of your own can be one too.
///
/// ```
/// use netc::trace::{Bundle, Traced};
///
/// #[derive(Clone)]
/// struct Layer<'t> {
///     w: Traced<'t>,
///     b: Traced<'t>,
/// }
///
/// impl<'t> Bundle<'t> for Layer<'t> {
///     fn visit(&mut self, visitor: &mut dyn FnMut(&mut Traced<'t>)) {
///         visitor(&mut self.w);
///         visitor(&mut self.b);
///     }
/// }
/// ```
pub trait Bundle<'t>: Clone {
    /// Shows each tensor to `visitor`, always in the same order.
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Traced<'t>));
}

impl<'t> Bundle<'t> for Traced<'t> {
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Self)) {
        visitor(self);
    }
}

impl<'t, B: Bundle<'t>> Bundle<'t> for Vec<B> {
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Traced<'t>)) {
        self.iter_mut().for_each(|item| item.visit(visitor));
    }
}

impl<'t, B: Bundle<'t>, const N: usize> Bundle<'t> for [B; N] {
    fn visit(&mut self, visitor: &mut dyn FnMut(&mut Traced<'t>)) {
        self.iter_mut().for_each(|item| item.visit(visitor));
    }
}

macro_rules! tuples {
    ($(($($T:ident $at:tt),*))*) => {$(
        impl<'t, $($T: Bundle<'t>),*> Bundle<'t> for ($($T,)*) {
            fn visit(&mut self, visitor: &mut dyn FnMut(&mut Traced<'t>)) {
                $(self.$at.visit(visitor);)*
            }
        }
    )*};
}

tuples! {
    (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

type Tensors<'t> = Vec<Traced<'t>>;

fn tensors<'t>(bundle: &impl Bundle<'t>) -> Tensors<'t> {
    let mut found = Vec::new();
    bundle.clone().visit(&mut |x| found.push(*x));
    found
}

/// `pattern` with `new` in place of its tensors.
fn rebuilt<'t, B: Bundle<'t>>(pattern: &B, new: &[Traced<'t>]) -> B {
    let (mut bundle, mut new) = (pattern.clone(), new.iter());
    bundle.visit(&mut |x| *x = *new.next().unwrap_or(x));
    bundle
}

/// # Branches, loops and transforms
///
/// A closure is called while tracing, and not when the net runs. It may use any tensor from around
/// it. What it makes can leave it only as its result.
impl Tracer {
    /// The result of `then` if `condition`, which has one element, is true when the net runs, and else
    /// that of `otherwise`. Only that one runs. Where they differ, dtypes promote and sizes become unknown.
    ///
    /// If the condition is a constant, only its closure is called.
    #[track_caller]
    pub fn if_else<'t, B: Bundle<'t>>(
        &'t self,
        condition: Traced<'t>,
        then: impl FnOnce() -> Result<B, Error>,
        otherwise: impl FnOnce() -> Result<B, Error>,
    ) -> Result<B, Error> {
        let site = self.site("if_else");
        let condition = site.apply("Truth", vec![condition.into()])?;
        let known = self.0.borrow().b().known_int(condition.number().value);
        if let Some(truth) = known {
            return if truth != 0 { then() } else { otherwise() };
        }
        let (then, pattern) = site.trace(&[], |_| then())?;
        let (otherwise, _) = site.trace(&[], |_| otherwise())?;
        Ok(rebuilt(&pattern, &site.branch(condition, [then, otherwise])?))
    }

    /// Replaces `state` by what `body` makes of it for as long as `condition` holds.
    ///
    /// Each tensor of the state keeps its rank. If a trip changes a dtype or a size, `body` is called
    /// again with the promoted dtype or an unknown size.
    ///
    /// ```
    /// let t = netc::trace::Tracer::new();
    /// let n = t.input("n", netc::DType::Int64, ())?;
    /// let (_, steps) = t.while_loop(
    ///     (n, t.constant(0)?),
    ///     |(n, _)| n.greater(1),
    ///     |(n, steps)| {
    ///         let next = t.if_else((n % 2)?, || (3 * n)? + 1, || n.floor_divide(2))?;
    ///         Ok((next, (steps + 1)?))
    ///     },
    /// )?;
    /// let mut session = netc::Program::new(&t.finish("collatz", [("steps", steps)])?)?.session();
    /// assert_eq!(session.run([("n", netc::Tensor::scalar(27i64).view())])?[0].item(), Some(111));
    /// # Ok::<(), netc::Error>(())
    /// ```
    #[track_caller]
    pub fn while_loop<'t, B: Bundle<'t>>(
        &'t self,
        state: B,
        condition: impl FnOnce(B) -> Result<Traced<'t>, Error>,
        mut body: impl FnMut(B) -> Result<B, Error>,
    ) -> Result<B, Error> {
        let site = self.site("while_loop");
        let trip = &mut |now: &[_]| Ok(tensors(&body(rebuilt(&state, now))?));
        let (draft, params, body) = site.settle(&tensors(&state), None, trip)?;
        let (test, _) = site.trace(&params, |now| condition(rebuilt(&state, now)))?;
        Ok(rebuilt(&state, &finish_while(draft, &params, [test, body])?))
    }

    /// Replaces `state` by `body(i, state)` for each `i` from 0 up to `count`. The state is as in
    /// [`while_loop`](Self::while_loop).
    #[track_caller]
    pub fn for_loop<'t, B: Bundle<'t>>(
        &'t self,
        count: impl Into<Arg<'t>>,
        state: B,
        mut body: impl FnMut(Traced<'t>, B) -> Result<B, Error>,
    ) -> Result<B, Error> {
        let trip = &mut |now: &[_]| Ok(tensors(&body(now[0], rebuilt(&state, &now[1..]))?));
        Ok(rebuilt(&state, &self.site("for_loop").count(count.into(), &tensors(&state), trip)?))
    }

    /// The gradient of the scalar that `function` gives, by each of `arguments`.
    #[track_caller]
    pub fn grad<'t, B: Bundle<'t>>(
        &'t self,
        arguments: B,
        function: impl FnOnce(B) -> Result<Traced<'t>, Error>,
    ) -> Result<B, Error> {
        Ok(self.value_and_grad(arguments, function)?.1)
    }

    /// The scalar that `function` gives, and its gradient by each of `arguments`.
    ///
    /// ```
    /// let t = netc::trace::Tracer::new();
    /// let x = t.input("x", netc::DType::Float32, ("N", 3))?;
    /// let w = t.input("w", netc::DType::Float32, [3])?;
    /// let (loss, dw) = t.value_and_grad(w, |w| x.matmul(w)?.square()?.mean(..))?;
    /// assert_eq!(format!("{loss} and {dw}"), "float32 and float32[3]");
    /// # Ok::<(), netc::Error>(())
    /// ```
    #[track_caller]
    pub fn value_and_grad<'t, B: Bundle<'t>>(
        &'t self,
        arguments: B,
        function: impl FnOnce(B) -> Result<Traced<'t>, Error>,
    ) -> Result<(Traced<'t>, B), Error> {
        let (site, inputs) = (self.site("grad"), tensors(&arguments));
        let params = site.params(&inputs, false)?;
        let (body, _) = site.trace(&params, |own| function(rebuilt(&arguments, own)))?;
        let outputs = site.gradient(&inputs, &params, body)?;
        Ok((outputs[0], rebuilt(&arguments, &outputs[1..])))
    }

    /// `function` for each example along the first axis of `batch`, with the results stacked along
    /// a new first axis. The tensors that it takes from around it are the same for all examples.
    #[track_caller]
    pub fn vmap<'t, B: Bundle<'t>, R: Bundle<'t>>(
        &'t self,
        batch: B,
        function: impl FnOnce(B) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let (site, inputs) = (self.site("vmap"), tensors(&batch));
        let params = site.params(&inputs, true)?;
        let (body, pattern) = site.trace(&params, |example| function(rebuilt(&batch, example)))?;
        Ok(rebuilt(&pattern, &site.map(&inputs, &params, body)?))
    }
}

/// A blob that holds an argument of a closure.
#[derive(Clone, PartialEq)]
struct Param {
    blob: Blob,
    of: TensorType,
    strength: Strength,
}

fn blobs(params: &[Param]) -> Vec<Blob> {
    params.iter().map(|param| param.blob.clone()).collect()
}

/// The operators that the results of a closure need.
struct Body<'t> {
    draft: Draft<'t>,
    results: Vec<(Blob, Num)>,
}

impl<'t> Body<'t> {
    fn result_blobs(&self) -> Vec<Blob> {
        self.results.iter().map(|result| result.0.clone()).collect()
    }

    fn into_net(self, name: &str) -> Argument {
        Argument::net(name, NetDef { op: self.draft.ops, ..NetDef::default() })
    }

    /// The arguments of a transform, whose body ends with the operator `kind` of its results.
    fn into_transform(mut self, kind: &str, params: &[Param]) -> Vec<Argument> {
        let result = self.draft.compute(kind, self.result_blobs(), Vec::new());
        let params = Argument::strings("params", blobs(params));
        vec![self.into_net("body"), params, Argument::string("result", &result)]
    }
}

type Trip<'a, 't> = &'a mut dyn FnMut(&[Traced<'t>]) -> Result<Tensors<'t>, Error>;

impl<'t> Site<'t> {
    /// Calls `closure` in a block of its own.
    fn trace<B: Bundle<'t>>(
        self,
        params: &[Param],
        closure: impl FnOnce(&[Traced<'t>]) -> Result<B, Error>,
    ) -> Result<(Body<'t>, B), Error> {
        let arguments = self.open(params)?;
        let traced = recurse(|| closure(&arguments));
        let body = self.close(traced.as_ref().map(tensors).map_err(Error::clone))?;
        Ok((body, traced?))
    }

    fn open(self, params: &[Param]) -> Result<Tensors<'t>, Error> {
        if self.tracer.0.borrow().blocks.len() > MAX_NESTING {
            return Err(self.error(format!("closures are nested past the limit of {MAX_NESTING}")));
        }
        let mut recorder = self.tracer.0.borrow_mut();
        recorder.open();
        let argument = |Param { blob, of, strength }: &Param| {
            let value = recorder.b_mut().param(Type::Tensor(of.clone()));
            self.traced(recorder.add(blob.clone(), Num { value, strength: *strength }, self.origin))
        };
        Ok(params.iter().map(argument).collect())
    }

    fn close(self, results: Result<Tensors<'t>, Error>) -> Result<Body<'t>, Error> {
        let result = |x: Traced| Ok((self.blob(x)?, x.number()));
        let results: Result<Vec<_>, _> =
            results.and_then(|all| all.into_iter().map(result).collect());
        let (steps, mut draft) = (self.tracer.0.borrow_mut().close(), self.draft());
        let results = results?;
        let needed = needed(&steps, results.iter().map(|result| &result.0));
        let kept = steps.into_iter().zip(needed).filter(|(_, is_needed)| *is_needed);
        draft.ops.extend(kept.flat_map(|(step, _)| step.ops));
        Ok(Body { draft, results })
    }

    fn blobs(self, tensors: &[Traced<'t>]) -> Result<Vec<Blob>, Error> {
        tensors.iter().map(|&x| self.blob(x)).collect()
    }

    fn branch(self, condition: Traced<'t>, arms: [Body<'t>; 2]) -> Result<Tensors<'t>, Error> {
        let [first, second] = arms.each_ref().map(|arm| arm.results.len());
        if first != second {
            let first = plural(first, "tensor");
            return Err(self.error(format!("one branch gives {first}, but the other {second}")));
        }
        let mut draft = self.draft();
        let (outputs, mut arguments) = (draft.blobs(first), vec![Argument::flag("unify")]);
        for (mut arm, name) in arms.into_iter().zip(["then_net", "else_net"]) {
            for (result, output) in arm.result_blobs().into_iter().zip(&outputs) {
                arm.draft.copy(result, output.clone());
            }
            arguments.push(arm.into_net(name));
        }
        draft.push("If", vec![self.blob(condition)?], Vec::new(), arguments);
        draft.record(&outputs)
    }

    /// Traces a trip until the types of the state settle, as the specialiser will. Gives the operators
    /// that start the state, its blobs, and a trip that ends by assigning them.
    fn settle(
        self,
        state: &[Traced<'t>],
        counter: Option<Param>,
        trip: Trip<'_, 't>,
    ) -> Result<(Draft<'t>, Vec<Param>, Body<'t>), Error> {
        let first: Vec<_> =
            self.blobs(state)?.into_iter().zip(state.iter().map(|x| x.number())).collect();
        let (mut draft, inputs) = (self.draft(), self.tracer.0.borrow().inputs.len());
        let param = |(blob, (_, number)): (Blob, &(Blob, Num))| Param {
            blob,
            of: self.tracer.0.borrow().b().tensor(number.value).clone(),
            strength: number.strength,
        };
        let mut params: Vec<_> =
            draft.blobs(state.len()).into_iter().zip(&first).map(param).collect();
        loop {
            let all: Vec<_> = counter.iter().chain(&params).cloned().collect();
            params = match self.trace(&all, &mut *trip) {
                Ok((mut body, _)) => match self.widened(&params, &body.results)? {
                    next if next != params => next,
                    _ => {
                        self.assign(&mut draft, &params, &first)?;
                        self.assign(&mut body.draft, &params, &body.results)?;
                        return Ok((draft, params, body));
                    }
                },
                Err(error) => self.without_sizes(&params).ok_or(error)?,
            };
            // The next attempt declares them again.
            self.tracer.0.borrow_mut().inputs.truncate(inputs);
        }
    }

    /// The state to try again with, after an error in a closure within the trip. That may be a
    /// branch which only later trips take, with other sizes. If not, the whole loop has the error.
    fn without_sizes(self, params: &[Param]) -> Option<Vec<Param>> {
        let mut open = params.to_vec();
        open.iter_mut().for_each(|param| param.of.dims.fill(Dim::Unknown));
        let recorder = self.tracer.0.borrow();
        (open != params && recorder.depth_of_error > recorder.blocks.len() + 1).then_some(open)
    }

    fn widened(self, params: &[Param], results: &[(Blob, Num)]) -> Result<Vec<Param>, Error> {
        if params.len() != results.len() {
            let (before, after) = (plural(params.len(), "tensor"), results.len());
            return Err(self.error(format!("the state has {before}, but a trip gives {after}")));
        }
        let recorder = self.tracer.0.borrow();
        let b = recorder.b();
        let widen = |(at, (param, &(_, after))): (usize, (&Param, &(Blob, Num)))| {
            let before = Form::Num {
                of: param.of.clone(),
                strength: param.strength,
                only: None,
                splatted: None,
            };
            let mut form =
                before.join(b, Form::of(b, &after.into()), Joining { unify: true, track: false });
            form.generalize(b, true);
            match form {
                Form::Num { of, strength, .. } if param.of.dims.len() == b.rank(after.value) => {
                    Ok(Param { blob: param.blob.clone(), of, strength })
                }
                _ => Err(self.report(
                    Diagnostic::error(format!(
                        "tensor {at} of the state is {} before a trip, but {} after it",
                        b.show_type(&param.of),
                        b.show_type(b.tensor(after.value))
                    ))
                    .help("the state keeps its rank, so start it with its full shape"),
                )),
            }
        };
        params.iter().zip(results).enumerate().map(widen).collect()
    }

    /// Assigns all of `values` to `params` at once, in the dtypes that the closures were traced for.
    fn assign(
        self,
        draft: &mut Draft<'t>,
        params: &[Param],
        values: &[(Blob, Num)],
    ) -> Result<(), Error> {
        let mut sources = Vec::new();
        for (param, (blob, number)) in params.iter().zip(values) {
            let (dtype, wanted) = (self.tracer.0.borrow().b().dtype(number.value), param.of.dtype);
            let (kind, operand) = match param.strength != Strength::Stated {
                _ if (dtype, number.strength) == (wanted, param.strength) => ("Copy", None),
                false => ("astype", Some(wanted.into())),
                true if wanted.is_complex() => ("complex", None),
                true => ("multiply", Some(if wanted.is_float() { 1.0.into() } else { 1.into() })),
            };
            let is_overwritten = params.iter().any(|it| it.blob == *blob && it.blob != param.blob);
            let inputs = [vec![blob.clone()], draft.operands(Vec::from_iter(operand))?].concat();
            sources.push(match kind {
                "Copy" if !is_overwritten => blob.clone(),
                _ => draft.compute(kind, inputs, Vec::new()),
            });
        }
        let copies = sources.into_iter().zip(blobs(params)).filter(|(from, to)| from != to);
        copies.for_each(|(from, to)| draft.copy(from, to));
        Ok(())
    }

    fn count(
        self,
        count: Arg<'t>,
        state: &[Traced<'t>],
        trip: Trip<'_, 't>,
    ) -> Result<Tensors<'t>, Error> {
        let (count, item) = (self.size(count)?, self.draft().blobs(1));
        let counter = Param {
            blob: item[0].clone(),
            of: TensorType::scalar(crate::DType::Int64),
            strength: Strength::Weak,
        };
        let (mut draft, params, body) = self.settle(state, Some(counter), trip)?;
        let range = draft.call("range", vec![count.into()])?;
        draft.push("For", vec![range], item, vec![body.into_net("loop_net")]);
        draft.record(&blobs(&params))
    }

    /// The parameters of a transform, which are one example of each input if it is `batched`.
    fn params(self, inputs: &[Traced<'t>], batched: bool) -> Result<Vec<Param>, Error> {
        self.blobs(inputs)?;
        let param = |(blob, x): (Blob, &Traced)| {
            let Num { value, strength } = x.number();
            let mut of = self.tracer.0.borrow().b().tensor(value).clone();
            if batched && of.dims.is_empty() {
                return Err(self.error(format!("`vmap` cannot map over a single {}", of.dtype)));
            }
            of.dims.drain(..usize::from(batched));
            Ok(Param { blob, of, strength })
        };
        self.draft().blobs(inputs.len()).into_iter().zip(inputs).map(param).collect()
    }

    /// The value, and then the gradients.
    fn gradient(
        self,
        inputs: &[Traced<'t>],
        params: &[Param],
        body: Body<'t>,
    ) -> Result<Tensors<'t>, Error> {
        let mut draft = self.draft();
        let outputs = draft.blobs(1 + inputs.len());
        draft.push(
            "Grad",
            self.blobs(inputs)?,
            outputs.clone(),
            body.into_transform("Copy", params),
        );
        draft.record(&outputs)
    }

    fn map(
        self,
        inputs: &[Traced<'t>],
        params: &[Param],
        body: Body<'t>,
    ) -> Result<Tensors<'t>, Error> {
        let mut draft = self.draft();
        let axes = draft.operands(vec![Arg::tuple(inputs.iter().map(|_| 0.into())), 0.into()])?;
        let kind = if body.results.len() == 1 { "Copy" } else { "Tuple" };
        let mapped = draft.compute(
            "Vmap",
            [self.blobs(inputs)?, axes].concat(),
            body.into_transform(kind, params),
        );
        draft.record_items(mapped)
    }
}

fn finish_while<'t>(
    mut draft: Draft<'t>,
    params: &[Param],
    [mut test, body]: [Body<'t>; 2],
) -> Result<Tensors<'t>, Error> {
    let condition = vec![draft.operand(true.into())?];
    test.draft.push("Truth", test.result_blobs(), condition.clone(), Vec::new());
    let nets = vec![test.into_net("cond_net"), body.into_net("loop_net"), Argument::flag("unify")];
    draft.push("While", condition, Vec::new(), nets);
    draft.record(&blobs(params))
}
