//! A net as optimised net and as source, and what the optimiser may assume of its inputs.

use std::rc::Rc;

use indexmap::IndexSet;

use super::inputs::{self, Bound, Given, Known};
use super::interface::Interface;
use super::typed::Typed;
use crate::diagnostic::{Diagnostic, Error};
use crate::emit::{self, Boundary, Style};
use crate::ir::{Substitution, Value};
use crate::net::Net;
use crate::net::proto::OperatorDef;
use crate::net::signature::{Annotation, Axis, Port, Signature, Size};
use crate::ops::Dimensions;
use crate::ops::value::Val;
use crate::tensor::Tensor;

impl Net {
    /// The net as a `.def` program whose last function computes the same values.
    ///
    /// ```
    /// let net = netc::Net::from_text(r#"
    ///     name: "layer" external_input: "x" external_output: "y"
    ///     op { type: "LeakyRelu" input: "x" output: "y" arg { name: "alpha" f: 0.1 } }
    /// "#)?;
    /// assert_eq!(net.to_source(), "def layer(x) -> (y):\n    y = LeakyRelu(x, alpha=0.1)\n");
    /// # Ok::<(), netc::Error>(())
    /// ```
    pub fn to_source(&self) -> String {
        emit::to_source(self)
    }

    /// A net that computes the same with less work, in Caffe2's operators wherever they mean the same.
    ///
    /// Each input needs a dtype and a rank, from its annotation or else from one of the `samples`.
    /// The new net takes only such inputs, of any sizes, and each field of a Module as an input `m/w`.
    pub fn optimized(&self, samples: &[(String, Tensor)]) -> Result<Self, Error> {
        let interface = Interface::new(self, &[])?;
        let (mut typed, given) = specialize_for(&interface, samples, Sizes::Any, |given| {
            Typed::labelled(&interface, given)
        })?;
        let mut boundary = boundary(&interface, &typed, &given, Style::Caffe2);
        let is_lone = interface.signature.results.len() == 1;
        let (returned, state) =
            optimized_results(&mut typed).map_err(|error| interface.error(vec![error]))?;
        for (port, val) in interface.signature.results.iter().zip(&returned) {
            match val.items().filter(|_| is_lone && port.name == "out") {
                Some(items) => items.iter().enumerate().for_each(|(at, item)| {
                    flatten(format!("out{at}"), item, &mut boundary.outputs)
                }),
                None => flatten(port.name.clone(), val, &mut boundary.outputs),
            }
        }
        let result = |(name, _): &(String, Val)| {
            let stated = interface.signature.results.iter().find(|port| port.name == *name);
            Port { annotation: stated.and_then(|port| port.annotation.clone()), ..port(name) }
        };
        boundary.signature.results = boundary.outputs.iter().map(result).collect();
        // A result that has the name of a global need not have its value.
        for (result, output) in boundary.signature.results.iter_mut().zip(&mut boundary.outputs) {
            if boundary.signature.globals.iter().any(|global| global.blob == result.blob) {
                result.blob += "$result";
                output.0.clone_from(&result.blob);
            }
        }
        for (global, val) in interface.signature.globals.iter().zip(&state) {
            match val {
                Val::Num(_) | Val::Boxed(_) => {
                    boundary.outputs.push((global.name.clone(), val.clone()))
                }
                Val::Unset => {}
                _ => return Err(untyped_global(&global.name).into()),
            }
        }
        Ok(emit::to_net(&typed.b, &typed.body, &boundary, self.sources(), Style::Caffe2))
    }
}

pub(super) fn port(name: &str) -> Port {
    Port { name: name.into(), blob: name.into(), annotation: None, optional: false }
}

/// The parts of `val` under the names that a run gives them.
fn flatten(name: String, val: &Val, parts: &mut Vec<(String, Val)>) {
    match val {
        Val::Tuple(items) | Val::List(items) => items
            .iter()
            .enumerate()
            .for_each(|(at, item)| flatten(format!("{name}/{at}"), item, parts)),
        Val::Module(fields) => {
            fields.iter().for_each(|(field, val)| flatten(format!("{name}/{field}"), val, parts))
        }
        Val::Num(_) | Val::Boxed(_) | Val::Rows(_) => parts.push((name, val.clone())),
        _ => {}
    }
}

/// Optimises `typed`, and gives its results and its globals over the new values.
pub(super) fn optimized_results(typed: &mut Typed) -> Result<(Vec<Val>, Vec<Val>), Diagnostic> {
    let old = typed.body.results.clone();
    typed.optimize(&|_| None, true)?;
    let [returned, state] =
        [&typed.returned, &typed.state].map(|vals| renewed(vals, &old, &typed.body.results));
    Ok((returned, state))
}

/// `vals`, with each of `new` in place of its counterpart in `old`.
pub(super) fn renewed(vals: &[Val], old: &[Value], new: &[Value]) -> Vec<Val> {
    fn renew(val: &Val, new: &Substitution) -> Val {
        match val {
            Val::Num(number) => new.get(number.value).into(),
            Val::Boxed(value) => Val::Boxed(new.get(*value)),
            Val::Tuple(items) => Val::Tuple(items.iter().map(|item| renew(item, new)).collect()),
            Val::List(items) => Val::List(items.iter().map(|item| renew(item, new)).collect()),
            Val::Rows(item) => Val::Rows(renew(item, new).into()),
            Val::Module(fields) => Val::Module(Rc::new(
                fields.iter().map(|(name, field)| (name.clone(), renew(field, new))).collect(),
            )),
            other => other.clone(),
        }
    }
    let mut substitution = Substitution::default();
    substitution.bind(old, new);
    vals.iter().map(|val| renew(val, &substitution)).collect()
}

/// What to assume of the sizes that only samples give.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sizes {
    Any,
    /// Sizes that are equal stay so, and a 1 stays 1.
    Related,
    Exact,
}

/// Specialises for `sizes`, or for the samples' exact sizes if the net needs those.
pub(super) fn specialize_for(
    interface: &Interface,
    samples: &[(String, Tensor)],
    sizes: Sizes,
    mut specialize: impl FnMut(&[Given]) -> Result<Typed, Error>,
) -> Result<(Typed, Vec<Given>), Error> {
    let refuse = |errors| interface.error(errors);
    let bound =
        inputs::bind(interface, samples.iter().map(|(name, it)| (&**name, it.dtype(), it.shape())))
            .map_err(refuse)?;
    inputs::solve(interface, &bound).map_err(refuse)?;
    let mut given = assumed_types(interface, &bound, sizes).map_err(|error| refuse(vec![error]))?;
    let mut typed = specialize(&given)?;
    if (typed.needs_sizes || !typed.reports.is_empty()) && !bound.is_empty() {
        given =
            assumed_types(interface, &bound, Sizes::Exact).map_err(|error| refuse(vec![error]))?;
        typed = specialize(&given)?;
    }
    let is_broken = typed.returned.iter().chain(&typed.state).any(|val| val.any(&Val::is_opaque));
    if typed.reports.is_empty() || !(is_broken || typed.needs_sizes) {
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

fn assumed_types(
    interface: &Interface,
    bound: &[Bound],
    sizes: Sizes,
) -> Result<Vec<Given>, Diagnostic> {
    let (mut given, mut lacking, mut related) = (Vec::new(), Vec::new(), IndexSet::new());
    let mut taken: IndexSet<&str> = interface
        .ports()
        .chain(&interface.signature.results)
        .map(|port| port.name.as_str())
        .collect();
    for axis in interface
        .ports()
        .chain(&interface.signature.results)
        .flat_map(|port| &port.annotation)
        .flat_map(|it| &it.axes)
    {
        taken.extend(if let Axis::Size(size) = axis {
            Dimensions::names(size)
        } else {
            Vec::new()
        });
    }
    let initialised = super::check::tested_blobs(interface.net.def());
    for (at, port) in interface.ports().enumerate() {
        let own: Vec<_> = bound.iter().filter(|input| input.port == at).collect();
        if interface.is_global(at)
            && (initialised.contains(&*port.blob)
                || own.iter().any(|input| input.name != port.name))
        {
            return Err(untyped_global(&port.name));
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
                (Some(stated), Sizes::Any | Sizes::Related) => stated.clone(),
                (None, Sizes::Any) => Size::Name(format!("#{}.{axis}", input.name)),
                (None, Sizes::Related) if size != 1 => {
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
                Known::Type(input.dtype, input.shape.iter().enumerate().map(&mut size).collect());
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

fn untyped_global(name: &str) -> Diagnostic {
    Diagnostic::error(format!("cannot optimise for one type of the global `{name}`"))
        .note("it has a first value, may be left without one, or is not a tensor")
        .help("make it a parameter and a result")
}

/// The two operators that give a parameter its default, if that is a number that needs no others.
fn default_operators<'n>(interface: &'n Interface, port: &Port) -> Option<&'n [OperatorDef]> {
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

/// The inputs of a net that takes what is `given`, and has no results yet.
pub(super) fn boundary(
    interface: &Interface,
    typed: &Typed,
    given: &[Given],
    style: Style,
) -> Boundary {
    let signature = Signature { checked: style == Style::Source, ..Signature::default() };
    let mut boundary = Boundary {
        name: interface.net.name().into(),
        signature,
        symbols: typed.symbols.clone(),
        ..Boundary::default()
    };
    for (at, original) in interface.ports().enumerate() {
        let mut ports = Vec::new();
        let own = given.iter().zip(&typed.inputs).filter(|(given, _)| given.port == at);
        let mut fields = Vec::new();
        for (Given { name, known, .. }, &(_, value)) in own {
            let Known::Type(dtype, sizes) = known else { continue };
            let axis = |size: &Size| {
                if matches!(size, Size::Name(name) if name.starts_with('#')) {
                    Axis::Any
                } else {
                    Axis::Size(size.clone())
                }
            };
            let annotation = Annotation { dtype: *dtype, axes: sizes.iter().map(axis).collect() };
            if style == Style::Source && *name != original.name {
                fields.push((&name[original.name.len()..], Val::from(value)));
                boundary.assumed.push((name.clone(), value, annotation));
                continue;
            }
            let default = default_operators(interface, original)
                .filter(|_| original.annotation.as_ref() == Some(&annotation));
            boundary.defaults.extend(default.into_iter().flatten().cloned());
            boundary.inputs.push((name.clone(), value.into()));
            ports.push(Port {
                annotation: Some(annotation),
                optional: default.is_some(),
                ..port(name)
            });
        }
        if !fields.is_empty() {
            boundary.inputs.push((
                original.name.clone(),
                super::typed::assemble(super::fields::Nested::new(fields), false),
            ));
            ports.push(port(&original.name));
        } else if ports.is_empty() && interface.is_global(at) {
            ports.push(port(&original.name));
        } else if ports.is_empty() {
            boundary
                .fixed
                .extend(interface.free.contains(&original.blob).then(|| original.name.clone()));
            ports.push(Port { optional: true, ..port(&original.name) });
        }
        if interface.is_global(at) {
            &mut boundary.signature.globals
        } else {
            &mut boundary.signature.params
        }
        .extend(ports);
    }
    boundary
}
