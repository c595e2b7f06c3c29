//! The input types that a net is specialised for when it is to be written out and not run.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::inputs::{self, Bound, Given, Known};
use super::interface::Interface;
use super::typed::Typed;
use crate::diagnostic::{Diagnostic, Error};
use crate::export::shortest;
use crate::kernels::DType;
use crate::net::proto::OperatorDef;
use crate::net::signature::{Axis, Port, Size};
use crate::ops::Dimensions;
use crate::ops::value::NumType;
use crate::tensor::Tensor;

/// What to assume of the sizes that only samples give.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sizes {
    Any,
    /// Sizes that are equal stay so, and a 1 stays 1.
    Related,
    /// So do those that equal the size of an annotated axis.
    Stated,
    Exact,
}

/// How to declare an input whose sample has no stated dtype.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Widths {
    /// As a run takes it, at 64 bits.
    Wide,
    /// The same for a float, but an integer has 32 bits if those hold the sample.
    WideFloats,
    /// At 32 bits, if those hold all the sample's digits.
    Narrow,
}

/// Whether what is written out has globals that last from run to run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    /// Each global has one type, and so no first value.
    Uniform,
    /// It is specialised for the first run, and the caller sees to the others.
    Kept,
}

/// Specialises for `sizes`, or for the samples' exact sizes if the net needs those.
pub(super) fn specialize_for(
    interface: &Interface,
    samples: &[(String, Tensor)],
    sizes: Sizes,
    widths: Widths,
    specialize: impl FnMut(&[Given]) -> Result<Typed, Error>,
) -> Result<(Typed, Vec<Given>), Error> {
    specialize_with(interface, samples, (sizes, widths, State::Uniform), specialize)
}

pub(super) fn specialize_with(
    interface: &Interface,
    samples: &[(String, Tensor)],
    (sizes, widths, state): (Sizes, Widths, State),
    mut specialize: impl FnMut(&[Given]) -> Result<Typed, Error>,
) -> Result<(Typed, Vec<Given>), Error> {
    let refuse = |errors| interface.error(errors);
    let types = samples
        .iter()
        .map(|(name, it)| (&**name, declared(interface, name, it, widths), it.shape()));
    let bound = inputs::bind(interface, types).map_err(refuse)?;
    inputs::solve(interface, &bound).map_err(refuse)?;
    let assume =
        |sizes| assumed_types(interface, &bound, sizes, state).map_err(|error| refuse(vec![error]));
    let mut given = assume(sizes)?;
    let mut attempt = specialize(&given);
    // Sizes that have names are checked, so the function may need more of them to be equal.
    for stricter in [Sizes::Stated, Sizes::Exact] {
        if attempt.is_err() && sizes == Sizes::Related && !bound.is_empty() {
            given = assume(stricter)?;
            attempt = specialize(&given);
        }
    }
    let mut typed = attempt?;
    if (typed.needs_sizes || !typed.reports.is_empty()) && !bound.is_empty() {
        given = assume(Sizes::Exact)?;
        typed = specialize(&given)?;
    } else if typed.b.has_narrowed_result && !bound.is_empty() {
        // The type may be one that the samples do not give, as after `squeeze`.
        let exact = assume(Sizes::Exact)?;
        if let Some(sure) = specialize(&exact).ok().filter(|it| !it.b.has_narrowed_result) {
            (typed, given) = (sure, exact);
        }
    }
    if typed.is_usable() {
        return Ok((typed, given));
    }
    let help = |report: Diagnostic| {
        if typed.needs_sizes {
            report.help("give exact sizes, in annotations or with samples")
        } else {
            report
        }
    };
    Err(Error::new(typed.reports.iter().cloned().map(help).collect(), typed.sources))
}

/// The type of the input that `sample` stands for. A weak one may be declared at 32 bits, and is
/// weak again once it is inside.
fn declared(interface: &Interface, name: &str, sample: &Tensor, widths: Widths) -> NumType {
    let (held, of) = interface.reads(name, sample);
    let survives = |&wide: &f64| {
        wide.is_nan() || shortest(wide as f32) == wide || f64::from(wide as f32) == wide
    };
    match held.as_slice::<f64>() {
        _ if !of.is_weak() || widths == Widths::Wide => of,
        Some(wide) if widths == Widths::Narrow && wide.iter().all(survives) => {
            NumType { dtype: DType::Float32, ..of }
        }
        Some(_) => of,
        None => NumType { dtype: sample.dtype(), ..of },
    }
}

fn assumed_types(
    interface: &Interface,
    bound: &[Bound],
    sizes: Sizes,
    state: State,
) -> Result<Vec<Given>, Diagnostic> {
    let (mut given, mut lacking, mut related) = (Vec::new(), Vec::new(), IndexSet::new());
    let mut taken = FxHashSet::default();
    for port in interface.ports().chain(&interface.signature.results) {
        taken.insert(port.name.as_str());
        taken.extend(port.annotation.iter().flat_map(|it| &it.axes).flat_map(Axis::names));
    }
    let annotated =
        if sizes == Sizes::Stated { annotated_sizes(interface, bound) } else { Default::default() };
    let initialised = super::check::tested_blobs(interface.net.def());
    let by_port = interface.by_port(bound, |input| input.port);
    for (at, (port, own)) in interface.ports().zip(by_port).enumerate() {
        let has_first_value = interface.is_global(at) && initialised.contains(&*port.blob);
        let has_fields = interface.is_global(at) && own.iter().any(|input| input.name != port.name);
        match state {
            State::Uniform if has_first_value || has_fields => {
                return Err(untyped_global(&port.name));
            }
            State::Kept if has_first_value && own.is_empty() => continue,
            _ => {}
        }
        for input in &own {
            let stated = port
                .annotation
                .as_ref()
                .and_then(|annotation| Dimensions::align(annotation, input.shape.len()));
            let mut size = |(axis, &size): (usize, &usize)| match (
                stated.as_ref().and_then(|stated| stated[axis]),
                sizes,
            ) {
                (Some(stated), Sizes::Any | Sizes::Related | Sizes::Stated) => stated.clone(),
                (None, Sizes::Any) => Size::Name(format!("#{}.{axis}", input.name)),
                (None, _)
                    if size != 1
                        && let Some(&stated) = annotated.get(&size) =>
                {
                    stated.clone()
                }
                (None, Sizes::Related | Sizes::Stated) if size != 1 => {
                    let names = (0..).map(|number| format!("N{number}"));
                    Size::Name(
                        names
                            .filter(|name| !taken.contains(name.as_str()))
                            .nth(related.insert_full(size).0)
                            .unwrap_or_default(),
                    )
                }
                _ => Size::Const(size as i64),
            };
            let known =
                Known::Type(input.of, input.shape.iter().enumerate().map(&mut size).collect());
            given.push(Given { port: at, name: input.name.to_string(), known });
        }
        match super::check::annotated_type(port, &Dimensions::default()) {
            _ if !own.is_empty() => {}
            Some(known) if !port.optional || default_operators(interface, port).is_some() => {
                given.push(Given { port: at, name: port.name.clone(), known })
            }
            _ if port.optional => {}
            _ if interface.is_global(at) && !interface.free.contains(&port.blob) => {}
            _ => lacking.push(port.name.as_str()),
        }
    }
    let Some(first) = lacking.first() else { return Ok(given) };
    let error = Diagnostic::error(format!(
        "the dtype and rank of {} are not known",
        inputs::listing(lacking.iter().copied())
    ));
    Err(error.help(format!("annotate each input, as in `{first}: float32[N, 3]`, or give samples with `-i {first}=VALUE` or `--inputs FILE`")))
}

/// What annotations call the sizes of the samples.
fn annotated_sizes<'i>(interface: &'i Interface, bound: &[Bound]) -> FxHashMap<usize, &'i Size> {
    let axes = |input: &Bound| {
        let stated =
            Dimensions::align(interface.port(input.port).annotation.as_ref()?, input.shape.len())?;
        let pairs = input.shape.iter().zip(stated);
        Some(Vec::from_iter(pairs.filter_map(|(&size, stated)| Some((size, stated?)))))
    };
    bound.iter().filter_map(axes).flatten().collect()
}

pub(super) fn untyped_global(name: &str) -> Diagnostic {
    Diagnostic::error(format!("cannot optimise for one type of the global `{name}`"))
        .note("it has a first value, may be left without one, or is not a tensor")
        .help("make it a parameter and a result")
}

/// The two operators that give a parameter its default, if that is a number that needs no others.
pub(super) fn default_operators<'n>(
    interface: &'n Interface,
    port: &Port,
) -> Option<&'n [OperatorDef]> {
    let mut pairs = interface.net.def().op.windows(2);
    let pair =
        pairs.find(|pair| pair[0].r#type() == "IsSet" && pair[0].input == [port.blob.clone()])?;
    let ops = &pair[1].argument("else_net")?.n.as_ref()?.op;
    let is_made = |(at, op): (usize, &OperatorDef)| {
        op.argument("none").is_none()
            && op.input.iter().all(|blob| ops[..at].iter().any(|op| op.output.contains(blob)))
    };
    ops.iter().enumerate().all(is_made).then_some(pair)
}
