//! The operators that transform a sub-net: taking tuples, lists and Modules apart into the values
//! that `transform` works on, and putting them together again.

mod custom;
mod derivative;
mod detached;
mod forward;
mod rederive;
mod vmap;

use super::State;
use super::resolve::{Blob, Nested, Node};
use crate::diagnostic::{plural, recurse};
use crate::ir::transform::Mode;
use crate::ir::{Builder, Built, Problem};
use crate::ops::opaque;
use crate::ops::value::{Val, charge_copies};

/// Any transform but `CustomGrad`.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub name: &'static str,
    /// How many of the inputs are the function's arguments.
    pub count: usize,
    pub has_aux: bool,
    /// A Jacobian is by a tuple of arguments, even if there is only one.
    pub is_tuple: bool,
    pub mode: Mode,
}

impl Request {
    /// `flag` tells whether the operator has an argument, such as `has_aux`.
    pub fn new(name: &'static str, count: usize, flag: impl Fn(&str) -> bool) -> Self {
        let mode = match (flag("forward"), flag("reverse")) {
            (true, false) => Mode::Forward,
            (false, true) => Mode::Reverse,
            _ => Mode::BySizes,
        };
        Self { name, count, has_aux: flag("has_aux"), is_tuple: flag("tuple"), mode }
    }
}

/// Specialises the function for some arguments into the open block. It gives `Failed` if no run gets past it.
type Body<'a> = dyn FnMut(&mut Builder, Vec<Val>) -> Built<Val> + 'a;

pub(super) fn transform(
    b: &mut Builder,
    request: Request,
    inputs: &[Val],
    body: &mut Body,
) -> Built<Val> {
    match (opaque(inputs.iter()), request.name) {
        (Some(unknown), _) => body(b, vec![unknown.clone(); request.count]).map(|_| unknown),
        (None, "Vmap") => vmap::vmap(b, request, inputs, body),
        (None, "Jvp") => forward::jvp(b, request, inputs, body),
        (None, "Jacobian") => forward::jacobian(b, request, inputs, body),
        (None, "Recompute") => rederive::checkpoint(b, request, body),
        (None, "Implicit") => rederive::implicit(b, request, inputs, body),
        (None, _) => derivative::differentiate(b, request, inputs, body),
    }
}

/// One use of a transform.
struct Use<'a> {
    node: &'a Node<'a>,
    nested: &'a Nested<'a>,
    params: Vec<Blob>,
    result: Blob,
}

impl<'r> State<'r> {
    pub(super) fn run_transform(
        &mut self,
        b: &mut Builder,
        node: &'r Node<'r>,
        nested: &'r Nested<'r>,
    ) -> Built<()> {
        let (inputs, params) = (self.read_inputs(b, node)?, self.named(node, "params"));
        let (&[result], true) = (&self.named(node, "result")[..], params.len() <= inputs.len())
        else {
            let message = format!(
                "`{}` needs one `result`, and an input for each of its `params`",
                node.op.name
            );
            return Err(Problem::misuse(message));
        };
        charge_copies(b, &inputs)?;
        b.spend(nested.written.len() / 16)?;
        let used = Use { node, nested, params, result };
        // A sub-net's blobs are its own, whatever they are called.
        let own = || nested.written.iter().chain(&nested.given);
        let before: Vec<_> = own().map(|&blob| self.get(blob).clone()).collect();
        self.place.transforms += 1;
        self.deepest_transform = self.deepest_transform.max(self.place.transforms);
        let (name, count) = (node.op.name, used.params.len());
        let request = Request::new(name, count, |flag| node.flag(flag));
        let val = recurse(|| match (opaque(inputs.iter()), name) {
            (None, "CustomGrad") => self.custom(b, &used, &inputs),
            _ => transform(b, request, &inputs, &mut |b, arguments| {
                self.run_body(b, &used, arguments)
            }),
        });
        self.place.transforms -= 1;
        if self.place.transforms == 0 {
            self.deepest_transform = 0;
        }
        own().zip(before).for_each(|(&blob, val)| self.set(blob, val));
        let val = val?;
        val.check_extent()?;
        self.assign(node, val);
        Ok(())
    }

    /// The blobs that an argument of `node` names.
    fn named(&self, node: &Node, argument: &str) -> Vec<Blob> {
        let names =
            node.def.argument(argument).into_iter().flat_map(|it| it.s.iter().chain(&it.strings));
        names.filter_map(|name| self.net.blob(std::str::from_utf8(name).ok()?)).collect()
    }

    /// Specialises the body into the open block. Its result is opaque if any part of it is.
    fn run_body(&mut self, b: &mut Builder, used: &Use<'r>, arguments: Vec<Val>) -> Built<Val> {
        self.set_all(&used.params, arguments);
        Ok(self.run_for_results(b, &used.nested.nets[0], &[used.result])?.remove(0))
    }

    fn run_for_results(
        &mut self,
        b: &mut Builder,
        net: &'r [Node<'r>],
        results: &[Blob],
    ) -> Built<Vec<Val>> {
        let site = b.site;
        self.run(b, net)?;
        b.site = site;
        let read = |&blob: &Blob| {
            let val = if self.place.ended { Val::Failed } else { self.read(b, blob)? };
            charge_copies(b, [&val])?;
            if let Some(part) = first_untyped(&val) {
                return Err(Problem::misuse(format!(
                    "cannot transform a function whose result is {}",
                    part.describe(b)
                )));
            }
            Ok(opaque([&val].into_iter()).unwrap_or(val))
        };
        results.iter().map(read).collect()
    }
}

/// A part of `val` that holds values which are not plain tensors or lists.
fn first_untyped(val: &Val) -> Option<Val> {
    use Val::{Boxed, Conflict, Iterable, Maybe, Slice, Text};
    val.find(&mut |part| {
        matches!(part, Boxed(_) | Maybe(..) | Conflict(_) | Text(..) | Iterable(_) | Slice(_))
    })
    .cloned()
}

/// Pairs each number of `val` with its part of `other`, which must have the same structure down to
/// where `is_leaf` holds. The order is that of [`Val::numbers`].
fn match_parts(
    b: &Builder,
    val: &Val,
    other: &Val,
    is_leaf: fn(&Val, &Val) -> bool,
) -> Built<Vec<Val>> {
    let pairs: Vec<(&Val, &Val)> = match (val, other) {
        _ if is_leaf(val, other) => return Ok(vec![other.clone(); val.numbers().len()]),
        (Val::Tuple(ours) | Val::List(ours), Val::Tuple(theirs) | Val::List(theirs))
        | (Val::Arena(ours), Val::Arena(theirs)) => {
            if ours.len() != theirs.len() {
                let (wanted, found) = (plural(ours.len(), "item"), theirs.len());
                return Err(Problem::mistyped(format!("expected {wanted}, but found {found}")));
            }
            ours.iter().zip(theirs.iter()).collect()
        }
        (Val::Rows(ours), Val::Rows(theirs)) | (Val::Packed(ours), Val::Packed(theirs)) => {
            vec![(ours, theirs)]
        }
        (Val::Module(ours), Val::Module(theirs)) => {
            let missing =
                |name| Problem::mistyped(format!("expected a Module with the field `{name}`"));
            let pairs = ours
                .iter()
                .map(|(name, field)| Ok((field, theirs.get(name).ok_or_else(|| missing(name))?)));
            pairs.collect::<Built<_>>()?
        }
        _ if val.numbers().is_empty() => Vec::new(),
        _ => {
            return Err(Problem::mistyped(format!(
                "expected {}, but found {}",
                val.describe(b),
                other.describe(b)
            )));
        }
    };
    let parts =
        pairs.into_iter().map(|(val, other)| recurse(|| match_parts(b, val, other, is_leaf)));
    Ok(parts.collect::<Built<Vec<_>>>()?.concat())
}

/// `problem`, as a fault of `what`.
fn concerning(what: &str, problem: &Problem) -> Problem {
    Problem::new(problem.kind, format!("{what}: {}", problem.message))
}
