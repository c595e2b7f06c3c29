//! Matching the tensors that a caller gives against a net's ports, and giving them symbolic types.

use std::borrow::Cow;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::fields::MAX_FIELD_DEPTH;
use super::interface::{Interface, Target};
use crate::diagnostic::{Diagnostic, plural};
use crate::ir::Dim;
use crate::kernels::Array;
use crate::net::signature::{Annotation, Size};
use crate::ops::Dimensions;
use crate::ops::value::{NumType, Strength};
use crate::tensor::Tensor;

/// The most names that a message lists.
const MAX_LISTED: usize = 12;

/// One tensor, matched to its port.
#[derive(Clone)]
pub(crate) struct Bound<'a> {
    pub port: usize,
    pub name: Cow<'a, str>,
    pub of: NumType,
    pub shape: &'a [usize],
    /// Set for a constant.
    pub value: Option<&'a Array<'static>>,
}

/// One tensor, as the specialiser is told of it.
#[derive(Clone)]
pub(crate) struct Given {
    pub port: usize,
    pub name: String,
    pub known: Known,
}

#[derive(Clone)]
pub(crate) enum Known {
    Value(Array<'static>, Strength),
    /// Each name in the sizes is a symbol, which messages show unless it starts with `#`.
    Type(NumType, Vec<Size>),
    /// Only when checking.
    Nothing,
}

/// Finds the port of each tensor.
pub(crate) fn bind<'a>(
    interface: &Interface,
    tensors: impl Iterator<Item = (&'a str, NumType, &'a [usize])>,
) -> Result<Vec<Bound<'a>>, Vec<Diagnostic>> {
    let (mut bound, mut errors) = (Vec::new(), Vec::new());
    for (name, of, shape) in tensors {
        match interface.find(name) {
            Some(Target { port, name }) => bound.push(Bound { port, name, of, shape, value: None }),
            None if errors.len() < MAX_LISTED => errors.push(interface.unknown(name)),
            None => {}
        }
    }
    errors.extend(overlap(interface, &bound));
    errors.truncate(MAX_LISTED);
    if errors.is_empty() { Ok(bound) } else { Err(errors) }
}

/// The same for whole tensors.
pub(crate) fn bind_tensors<'a>(
    interface: &Interface,
    tensors: impl Iterator<Item = (&'a str, &'a Tensor)>,
) -> Result<Vec<Bound<'a>>, Vec<Diagnostic>> {
    bind(interface, tensors.map(|(name, it)| (name, interface.reads(name, it).1, it.shape())))
}

/// The same for tensors whose values are fixed.
pub(crate) fn bind_constants<'a>(
    interface: &Interface,
    constants: &'a [(String, Tensor)],
) -> Result<Vec<Bound<'a>>, Vec<Diagnostic>> {
    let mut bound = bind_tensors(interface, constants.iter().map(|(name, it)| (&**name, it)))?;
    for (bound, (name, tensor)) in bound.iter_mut().zip(constants) {
        bound.value = Some(interface.reads(name, tensor).0);
    }
    Ok(bound)
}

impl Interface {
    /// The elements that the net gets of the `tensor` called `name`, and their type. A weak one stays
    /// weak unless the net states a dtype, or is one of Caffe2's.
    #[inline]
    pub(crate) fn reads<'t>(
        &self,
        name: &str,
        tensor: &'t Tensor,
    ) -> (&'t Array<'static>, NumType) {
        let (held, stated) =
            (tensor.held(), |array: &'t Array<'static>| (array, array.dtype().into()));
        let Some(is_long) = tensor.weakness() else {
            let widens = !held.dtype().is_core()
                && self.widens_inputs()
                && self.annotation(name).is_none_or(|it| it.dtype == held.dtype().widened());
            return stated(widens.then(|| tensor.widened()).flatten().unwrap_or(held));
        };
        match self.annotation(name) {
            None if self.signature.checked => {
                let strength = if is_long { Strength::Long } else { Strength::Weak };
                (held, NumType { dtype: held.dtype(), strength })
            }
            Some(annotation) if annotation.dtype == held.dtype() => stated(held),
            _ => stated(tensor.array()),
        }
    }

    /// Whether a narrow tensor from a file gets a core dtype, unless its parameter asks for its own.
    fn widens_inputs(&self) -> bool {
        !self.signature.is_python
    }

    /// The report for a name that means no input.
    pub fn unknown(&self, name: &str) -> Diagnostic {
        let names = || self.ports().map(|port| port.name.as_str());
        let error = Diagnostic::error(format!("there is no input called `{name}`"));
        let whole = name.split(['/', '.']).next().filter(|_| self.signature.checked);
        let error = error.suggest(whole.unwrap_or(name), names());
        match (error.notes.len(), names().count()) {
            (1.., _) => error,
            (_, 0) => error.note("the net takes no inputs"),
            _ if self.signature.checked => {
                error.note(format!("the entry `{}` takes {}", self.net.name(), listing(names())))
            }
            _ => error.note(format!("the net takes {}", listing(names()))),
        }
    }
}

/// Finds a name that is given twice, or a port that is given both as a tensor and as a Module.
pub(crate) fn overlap(interface: &Interface, bound: &[Bound]) -> Option<Diagnostic> {
    let mut seen = FxHashSet::default();
    if let Some(again) = bound.iter().find(|input| !seen.insert(&*input.name)) {
        return Some(Diagnostic::error(format!("the input `{}` is given twice", again.name)));
    }
    let problem = |Bound { name, .. }: &Bound| {
        if name.matches('/').count() > MAX_FIELD_DEPTH {
            return Some(format!(
                "the fields of `{name:.60}...` are nested past the limit of {MAX_FIELD_DEPTH} levels"
            ));
        }
        let whole = name.split_once('/').map(|it| it.0).filter(|whole| seen.contains(whole))?;
        Some(format!(
            "`{whole}` is given as a tensor, and also as a Module with the field `{name}`"
        ))
    };
    bound.iter().filter(|_| interface.signature.checked).find_map(problem).map(Diagnostic::error)
}

/// Appends those of `defaults` that `bound` does not have.
pub(crate) fn fill_in<'a>(bound: &mut Vec<Bound<'a>>, mut defaults: Vec<Bound<'a>>) {
    let given: FxHashSet<&str> = bound.iter().map(|input| &*input.name).collect();
    defaults.retain(|default| !given.contains(&*default.name));
    bound.append(&mut defaults);
}

pub(crate) fn missing(interface: &Interface, bound: &[Bound]) -> Option<Diagnostic> {
    let given: FxHashSet<usize> = bound.iter().map(|input| input.port).collect();
    let params = interface.signature.params.iter().enumerate();
    let lacking: Vec<_> = params
        .filter(|(at, port)| !port.optional && !given.contains(at))
        .map(|(_, port)| port)
        .collect();
    let names = listing(lacking.iter().map(|port| port.name.as_str()));
    let error = Diagnostic::error(match lacking.len() {
        0 => return None,
        1 => format!("the input {names} is missing"),
        _ => format!("the inputs {names} are missing"),
    });
    let typed = lacking
        .iter()
        .filter_map(|port| Some(format!("`{}` is {}", port.name, port.annotation.as_ref()?)));
    Some(typed.take(MAX_LISTED).fold(error, Diagnostic::note))
}

/// "`a`, `b` and `c`".
pub(crate) fn listing<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    if names.len() > MAX_LISTED {
        let more = names.drain(MAX_LISTED - 1..).count();
        names.push(format!("{more} more"));
    }
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

/// One axis of one tensor, and the size that its annotation states.
struct Equation<'a> {
    input: &'a Bound<'a>,
    annotation: &'a Annotation,
    axis: usize,
    size: &'a Size,
}

/// Checks the tensors against their annotations, and gives the value of each dimension.
pub(crate) fn solve(interface: &Interface, bound: &[Bound]) -> Result<Dimensions, Vec<Diagnostic>> {
    let (mut equations, mut errors) = (Vec::new(), Vec::new());
    // In the order of the signature, whatever the caller's was.
    let mut ordered: Vec<&Bound> = bound.iter().collect();
    ordered.sort_by_key(|input| input.port);
    for input in ordered {
        let port = interface.port(input.port);
        let Some(annotation) = &port.annotation else { continue };
        match Dimensions::align(annotation, input.shape.len()) {
            _ if input.name != port.name => errors.push(Diagnostic::error(format!(
                "the input `{}` must be {annotation}, but is given as a Module",
                port.name
            ))),
            _ if input.of.dtype != annotation.dtype => errors.push(misfit(input, annotation)),
            None => {
                let rank = plural(input.shape.len(), "axis");
                let error = misfit(input, annotation).note(format!("it has {rank}"));
                errors.push(match annotation.axes.is_empty() {
                    true => error.help(format!(
                        "`{annotation}` is one number: a vector is `{annotation}[N]`"
                    )),
                    false => error,
                });
            }
            Some(sizes) => {
                equations.extend(sizes.into_iter().enumerate().filter_map(|(axis, size)| {
                    Some(Equation { input, annotation, axis, size: size? })
                }))
            }
        }
    }
    let given = |equation: &Equation| Dim::from(equation.input.shape[equation.axis]);
    let mut dimensions = Dimensions::default();
    dimensions.solve(&equations.iter().map(|it| (it.size, given(it))).collect::<Vec<_>>());
    let mut reported = FxHashSet::default();
    for equation in &equations {
        let Some(wanted) = dimensions.evaluate(equation.size).and_then(|dim| dim.constant()) else {
            continue;
        };
        let negative =
            equation.size.names().iter().any(|name| dimensions.0[*name].constant() < Some(0));
        if (Dim::Const(wanted) != given(equation) || negative)
            && reported.len() < MAX_LISTED
            && reported.insert(equation.input.port)
        {
            errors.push(wrong_size(equation, &equations, &dimensions));
        }
    }
    errors.dedup();
    if errors.is_empty() { Ok(dimensions) } else { Err(errors) }
}

fn misfit(Bound { name, of, shape, .. }: &Bound, annotation: &Annotation) -> Diagnostic {
    let dtype = of.dtype;
    let given =
        if shape.is_empty() { format!("a single {dtype}") } else { format!("{dtype}{shape:?}") };
    Diagnostic::error(format!("the input `{name}` must be {annotation}, but is {given}"))
}

/// Says where each dimension of the failed equation got its value.
fn wrong_size(failed: &Equation, equations: &[Equation], dimensions: &Dimensions) -> Diagnostic {
    let explain = |name: &str| {
        let alone = equations.iter().find(|it| matches!(it.size, Size::Name(it) if it == name));
        let source =
            alone.or_else(|| equations.iter().find(|it| it.size.names().contains(&name)))?;
        let (Bound { name: input, of: NumType { dtype, .. }, shape, .. }, axis) =
            (source.input, source.axis);
        Some(match dimensions.0.get(name)?.constant()? {
            _ if std::ptr::eq(source, failed) => {
                format!("no size {name} makes `{}` {}", failed.size, shape[axis])
            }
            value => format!(
                "{name} is {value}, from axis {axis} of `{input}`, which is {dtype}{shape:?}"
            ),
        })
    };
    let names: IndexSet<&str> = failed.size.names().into_iter().collect();
    names
        .into_iter()
        .filter_map(explain)
        .fold(misfit(failed.input, failed.annotation), Diagnostic::note)
}

pub(crate) fn exact_types(bound: &[Bound]) -> Vec<Given> {
    bound
        .iter()
        .map(|input| {
            input.given(input.shape.iter().map(|&size| Size::Const(size as i64)).collect())
        })
        .collect()
}

impl Bound<'_> {
    fn given(&self, sizes: Vec<Size>) -> Given {
        let known = match self.value {
            Some(array) => Known::Value(array.clone(), self.of.strength),
            None => Known::Type(self.of, sizes),
        };
        Given { port: self.port, name: self.name.to_string(), known }
    }
}

/// The types of the tensors over symbols, and the value of each symbol.
///
/// A dimension of the annotations is a symbol unless a constant has it. Any other size but 1
/// shares a symbol with the sizes that equal it.
pub(super) fn symbolic_types(
    interface: &Interface,
    bound: &[Bound],
    dimensions: &Dimensions,
) -> (Vec<Given>, IndexMap<String, i64>) {
    let stated = |input: &Bound| {
        let annotation = interface.port(input.port).annotation.as_ref();
        let sizes =
            annotation.and_then(|annotation| Dimensions::align(annotation, input.shape.len()));
        sizes.unwrap_or_else(|| vec![None; input.shape.len()])
    };
    let constants = bound.iter().filter(|input| input.value.is_some());
    let fixed: FxHashSet<&str> =
        constants.flat_map(stated).flatten().flat_map(Size::names).collect();
    let values = dimensions.0.iter().filter_map(|(name, dim)| Some((name, dim.constant()?)));
    let free = values.filter(|(name, _)| !fixed.contains(name.as_str()));
    let mut symbols: IndexMap<String, i64> =
        free.map(|(name, value)| (format!("#{name}"), value)).collect();

    let mut by_value: FxHashMap<i64, String> =
        symbols.iter().rev().map(|(name, &value)| (value, name.clone())).collect();

    let mut size_of = |size: usize, stated: Option<&Size>| {
        let solved = |name: &str| match dimensions.0.get(name)?.constant()? {
            value if fixed.contains(name) => Some(Size::Const(value)),
            _ => Some(Size::Name(format!("#{name}"))),
        };
        let size = size as i64;
        stated.and_then(|stated| substitute(stated, &solved)).unwrap_or_else(|| {
            if size == 1 {
                return Size::Const(1);
            }
            let name =
                by_value.entry(size).or_insert_with(|| format!("#{}", symbols.len())).clone();

            symbols.insert(name.clone(), size);
            Size::Name(name)
        })
    };
    let types = bound.iter().map(|input| match input.value {
        Some(_) => input.given(Vec::new()),
        None => input.given(
            input
                .shape
                .iter()
                .zip(stated(input))
                .map(|(&size, stated)| size_of(size, stated))
                .collect(),
        ),
    });
    (types.collect(), symbols)
}

/// `size` with each name replaced; `None` if one has no replacement.
pub(super) fn substitute(size: &Size, replace: &dyn Fn(&str) -> Option<Size>) -> Option<Size> {
    Some(match size {
        Size::Const(_) => size.clone(),
        Size::Name(name) => replace(name)?,
        Size::Binary(op, left, right) => {
            Size::Binary(*op, substitute(left, replace)?.into(), substitute(right, replace)?.into())
        }
    })
}
