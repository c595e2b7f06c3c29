//! The derivative of a function as source.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::assumed::{Sizes, Widths, specialize_for};
use super::emitted::{boundary, optimized_results, renewed};
use super::inputs::{Given, bind_tensors, listing};
use super::interface::Interface;
use super::typed::Typed;
use crate::diagnostic::{Diagnostic, Error, SourceMap, Span};
use crate::export::{self, Boundary, Listing, Style};
use crate::frontend::specialize::Mode;
use crate::ir::{Builder, Optimized, Value};
use crate::net::Net;
use crate::net::proto::{NetDef, OperatorDef};
use crate::net::signature::Port;
use crate::ops::value::Val;
use crate::tensor::Tensor;

/// The file name of the function that calls the entry under `grad`.
pub(crate) const WRAPPER: &str = "<derivative>";

/// The definitions around the function.
pub(crate) trait Scope {
    fn defines(&self, name: &str) -> bool;

    /// Lowers `entry` of a `source` that is defined beside the others, as the file [`WRAPPER`].
    fn lower_with(&self, source: &str, entry: &str) -> Result<Net, Error>;
}

/// The gradient of `net`, which is `entry` lowered. With `split`, its two halves are functions too.
pub(crate) fn source(
    scope: &dyn Scope,
    net: &Net,
    entry: &str,
    wrt: &[&str],
    samples: &[(String, Tensor)],
    split: bool,
) -> Result<String, Error> {
    let interface = Interface::new(net, &[])?;
    let chosen = chosen_ports(&interface, wrt)?;
    let (mut typed, given) =
        specialize_for(&interface, samples, Sizes::Related, Widths::Narrow, |given| {
            gradient(scope, entry, &interface, &chosen, given, split)
        })?;
    let (body, returned, backward) = polished(&mut typed)?;

    let mut whole = boundary(&interface, &typed, &given, Style::Source);
    let names = chosen.iter().map(|&at| format!("d{}", interface.port(at).name));
    let name = format!("{entry}_grad");
    whole = with_results(
        Boundary { name, backward, ..whole },
        names.zip(returned[usize::from(split)..].iter().cloned()).collect(),
    );
    let mut listing = Listing::default();
    if split {
        add_halves(&mut listing, &typed.b, &body, entry, whole, &returned[0], &typed.sources);
    } else {
        listing.add(&export::to_net(&typed.b, &body, &whole, &typed.sources, Style::Source));
    }
    Ok(listing.text())
}

/// Specialises a function that calls `entry` under `grad`, where users' rules are found.
/// It returns the gradients, after the value if `with_value`.
fn gradient(
    scope: &dyn Scope,
    entry: &str,
    interface: &Interface,
    chosen: &[usize],
    given: &[Given],
    with_value: bool,
) -> Result<Typed, Error> {
    if let Some(&at) = chosen.iter().find(|&&at| given.iter().all(|given| given.port != at)) {
        let name = &interface.port(at).name;
        let error = Diagnostic::error(format!("the dtype and rank of `{name}` are not known"));
        return Err(error
            .help(format!("annotate it, or give a sample with `-i {name}=VALUE`"))
            .into());
    }
    let refuse =
        |error| check_entry(interface, given).err().unwrap_or_else(|| without_wrapper(error));
    let ports = Vec::from_iter(given.iter().map(|given| given.port));
    let value = if with_value { "_value" } else { "" };
    let net = wrapper(scope, entry, interface, chosen, &ports, value).map_err(refuse)?;
    let param = |at| format!("_{at}");
    let wrapper = Interface::new(&net, &[])?;
    let renamed = |given: &Given| {
        let (old, name) = (&interface.port(given.port).name, &given.name);
        let port = wrapper
            .find(&if interface.is_global(given.port) { old.clone() } else { param(given.port) })
            .map_or(0, |target| target.port);
        Given {
            port,
            name: format!("{}{}", wrapper.port(port).name, &name[old.len()..]),
            known: given.known.clone(),
        }
    };
    let inner: Vec<_> = given.iter().map(renamed).collect();
    let mut errors = Typed::new(&wrapper, &inner, Mode::Check)
        .map_or_else(|errors| errors, |typed| typed.reports);
    errors.retain(Diagnostic::is_error);
    if errors.is_empty() {
        Typed::labelled(&wrapper, &inner)
    } else {
        Err(refuse(wrapper.error(errors)))
    }
}

/// A function that takes `_N` for each parameter N among `ports`. It gives the expression `value`, if
/// that is not empty, in which `_value` is the entry's result, and then `_dN` for each of `chosen`.
pub(crate) fn wrapper(
    scope: &dyn Scope,
    entry: &str,
    interface: &Interface,
    chosen: &[usize],
    ports: &[usize],
    value: &str,
) -> Result<Net, Error> {
    let passed =
        Vec::from_iter((0..interface.signature.params.len()).filter(|at| ports.contains(at)));
    let own = unused(format!("{entry}_grad"), |name| scope.defines(name));
    let (param, gradient) = (|at| format!("_{at}"), |at| format!("_d{at}"));
    let (all, varied, gradients) =
        (listed(&passed, param), listed(chosen, param), listed(chosen, gradient));
    let keywords = listed(&passed, |at| format!("{}={}", interface.port(at).name, param(at)));
    let argnums = argnums(chosen.len());
    let (first, last) = match value {
        "" => ("", String::new()),
        _ => ("_result, ", format!("    _result = {value}\n")),
    };
    let source = format!(
        "def {own}({all}) -> ({first}{gradients}):\n    _function = lambda {varied}: {entry}({keywords})\n    \
             _value, ({gradients}) = value_and_grad(_function, argnums=({argnums}))({varied})\n{last}"
    );
    scope.lower_with(&source.replace(", )", ",)").replace(", :", ":"), &own)
}

/// The forward derivative of `net`, which is `entry` lowered. It takes `dx` after the parameters for
/// each `x` in `wrt`.
pub(crate) fn forward_source(
    scope: &dyn Scope,
    net: &Net,
    entry: &str,
    wrt: &[&str],
    samples: &[(String, Tensor)],
) -> Result<String, Error> {
    let interface = Interface::new(net, &[])?;
    let chosen = chosen_ports(&interface, wrt)?;
    let bound = bind_tensors(&interface, samples.iter().map(|(name, it)| (&**name, it)))
        .map_err(|errors| interface.error(errors))?;
    let name = |at: usize| interface.port(at).name.clone();
    let tangent = |at| unused(format!("d{}", name(at)), |name| interface.find(name).is_some());
    let mut all_samples = samples.to_vec();
    for (bound, (_, sample)) in bound.iter().zip(samples).filter(|it| chosen.contains(&it.0.port)) {
        let field = &bound.name[name(bound.port).len()..];
        all_samples.push((tangent(bound.port) + field, sample.clone()));
    }
    let is_passed = |at: &usize| {
        !interface.port(*at).optional
            || chosen.contains(at)
            || bound.iter().any(|it| it.port == *at)
    };
    let passed = Vec::from_iter((0..interface.signature.params.len()).filter(is_passed));
    let annotation =
        |at| interface.port(at).annotation.as_ref().map_or(String::new(), |it| format!(": {it}"));
    let params = listed(&passed, |at| name(at) + &annotation(at))
        + &listed(&chosen, |at| tangent(at) + &annotation(at));
    let keywords = listed(&passed, |at| format!("{0}={0}", name(at)));
    let (varied, tangents) = (listed(&chosen, name), listed(&chosen, tangent));
    let own = unused(format!("{entry}_jvp"), |name| scope.defines(name));
    let source = format!(
        "def {own}({params}):\n    _function = lambda {varied}: {entry}({keywords})\n    \
             return jvp(_function, argnums=({}))({varied}{tangents})\n",
        argnums(chosen.len())
    );
    let net = scope.lower_with(&source.replace(", :", ":"), &own).map_err(without_wrapper)?;
    let wrapper = Interface::new(&net, &[])?;
    let (mut typed, given) =
        specialize_for(&wrapper, &all_samples, Sizes::Related, Widths::Narrow, |given| {
            Typed::labelled(&wrapper, given)
        })
        .map_err(without_wrapper)?;
    let (body, returned, _) = polished(&mut typed)?;
    let result =
        |port: &Port| unused(format!("d{}", port.name), |name| wrapper.find(name).is_some());
    let results = wrapper.signature.results.iter().map(result);
    let whole = boundary(&wrapper, &typed, &given, Style::Source);
    let whole = with_results(whole, results.zip(returned).collect());
    let mut listing = Listing::default();
    listing.add(&export::to_net(&typed.b, &body, &whole, &typed.sources, Style::Source));
    Ok(listing.text())
}

/// The body to print, its results, and the values of its loops that run backward.
fn polished(typed: &mut Typed) -> Result<(Optimized, Vec<Val>, FxHashSet<Value>), Error> {
    let (mut body, [returned, _]) =
        optimized_results(typed).map_err(|error| Error::new(vec![error], typed.sources.clone()))?;
    let symbols: Vec<_> = typed.symbols.iter().map(|(_, symbol)| *symbol).collect();
    let old = body.results.clone();
    let backward = export::polish(&mut typed.b, &mut body, &symbols);
    let returned = renewed(&returned, &old, &body.results);
    Ok((body, returned, backward))
}

fn listed(ports: &[usize], form: impl Fn(usize) -> String) -> String {
    ports.iter().map(|&at| form(at) + ", ").collect()
}

fn argnums(count: usize) -> String {
    (0..count).map(|at| format!("{at}, ")).collect()
}

fn unused(mut name: String, is_taken: impl Fn(&str) -> bool) -> String {
    while is_taken(&name) {
        name.push('_');
    }
    name
}

/// Finds what is wrong with the entry itself, or with its result.
fn check_entry(interface: &Interface, given: &[Given]) -> Result<(), Error> {
    let Typed { b, returned, mut reports, .. } =
        Typed::new(interface, given, Mode::Check).map_err(|errors| interface.error(errors))?;
    reports.retain(Diagnostic::is_error);
    let found = match &returned[..] {
        _ if !reports.is_empty() => return Err(interface.error(reports)),
        [Val::Num(it)] if b.is_single(it.value) && b.dtype(it.value).is_float() => return Ok(()),
        [result] => result.describe(&b),
        results => format!("{} results", results.len()),
    };
    let name = interface.net.name();
    let message =
        format!("a derivative needs one float scalar as the result, but `{name}` gives {found}");
    Err(Diagnostic::error(message).help("reduce it to one number, as with `sum`").into())
}

/// The user has not written the wrapper, so no report shows it or gives advice about it.
pub(crate) fn without_wrapper(error: Error) -> Error {
    let sources = &*error.reports()[0].sources;
    let mut errors = Vec::from_iter(error.reports().iter().map(|it| it.diagnostic.clone()));
    let is_wrapper = |span: Span| &*sources.file(span.file).name == WRAPPER;
    let shown = |call: Option<_>| call.filter(|&id| !is_wrapper(sources.call(id).site.span));
    let mut trimmed = sources.clone();
    trimmed.calls.iter_mut().for_each(|call| call.site.call = shown(call.site.call));
    for error in &mut errors {
        error.related.retain(|(span, _)| !is_wrapper(*span));
        match &mut error.origin {
            Some(origin) if !is_wrapper(origin.span) => origin.call = shown(origin.call),
            Some(_) => *error = Diagnostic::error(std::mem::take(&mut error.message)),
            None => {}
        }
    }
    Error::new(errors, Arc::new(trimmed))
}

pub(crate) fn chosen_ports(interface: &Interface, wrt: &[&str]) -> Result<Vec<usize>, Error> {
    let (params, mut chosen) = (&interface.signature.params, Vec::new());
    let names = || params.iter().map(|port| port.name.as_str());
    for name in wrt {
        let Some(at) = names().position(|param| param == *name) else {
            let error = Diagnostic::error(format!(
                "`{}` has no parameter called `{name}`",
                interface.net.name()
            ));
            return Err(error
                .suggest(name, names())
                .note(format!("it takes {}", listing(names())))
                .into());
        };
        if chosen.contains(&at) {
            return Err(Error::message(format!("`{name}` is named twice")));
        }
        chosen.push(at);
    }
    if chosen.is_empty() {
        Err(Error::message("a derivative needs a parameter to vary"))
    } else {
        Ok(chosen)
    }
}

fn with_results(mut boundary: Boundary, outputs: Vec<(String, Val)>) -> Boundary {
    boundary.signature.results = outputs.iter().map(|(name, _)| Port::named(name)).collect();
    Boundary { outputs, ..boundary }
}

/// Adds the primal, the adjoint, and the function `whole` that calls both.
fn add_halves(
    listing: &mut Listing,
    b: &Builder,
    body: &Optimized,
    entry: &str,
    whole: Boundary,
    value: &Val,
    sources: &SourceMap,
) {
    let ([primal, adjoint], saved) = export::split(body);
    let unused = |name: &str| {
        let is_free = |name: &String| {
            whole
                .signature
                .params
                .iter()
                .chain(&whole.signature.results)
                .all(|port| port.name != *name)
        };
        (0..).map(|count| format!("{name}{}", "_".repeat(count))).find(is_free).unwrap_or_default()
    };
    let (out, tape, saved) = (unused("out"), unused("tape"), Val::tuple(saved));
    let mut half = Boundary { defaults: Vec::new(), fixed: Vec::new(), ..whole.clone() };
    half.signature.params.retain(|port| half.inputs.iter().any(|(blob, _)| *blob == port.blob));
    half.signature.params.iter_mut().for_each(|port| port.optional = false);
    let params: Vec<_> = half.signature.params.iter().map(|port| port.blob.clone()).collect();

    let first = Boundary { name: format!("{entry}_primal"), ..half.clone() };
    let first =
        with_results(first, vec![(out.clone(), value.clone()), (tape.clone(), saved.clone())]);
    let mut second = Boundary { name: format!("{entry}_adjoint"), assumed: Vec::new(), ..half };
    second.signature.params.push(Port::named(&tape));
    second.inputs.push((tape.clone(), saved));
    listing.add(&export::to_net(b, &primal, &first, sources, Style::Source));
    listing.add(&export::to_net(b, &adjoint, &second, sources, Style::Source));

    let call = |name: &str, input, output| OperatorDef {
        r#type: Some(name.into()),
        input,
        output,
        ..Default::default()
    };
    let gradients = whole.outputs.iter().map(|(name, _)| name.clone()).collect();
    let calls = [
        call(&first.name, params.clone(), vec![out, tape.clone()]),
        call(&second.name, [params, vec![tape]].concat(), gradients),
    ];
    let bare = Boundary { outputs: Vec::new(), assumed: Vec::new(), ..whole };
    let net = export::to_net(b, &Optimized::default(), &bare, sources, Style::Source);
    let def =
        NetDef { op: net.def().op.iter().cloned().chain(calls).collect(), ..net.def().clone() };
    listing.add(&Net::assemble(def, bare.signature, sources.clone()));
}
