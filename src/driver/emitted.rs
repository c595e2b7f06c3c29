//! A net optimised, and written out again as a net.

use super::assumed::{Sizes, Widths, default_operators, specialize_for, untyped_global};
use super::inputs::{Given, Known};
use super::interface::Interface;
use super::typed::Typed;
use crate::diagnostic::{Diagnostic, Error};
use crate::export::{self, Boundary, Style};
use crate::ir::{Optimized, Substitution, Value};
use crate::net::Net;
use crate::net::signature::{Annotation, Axis, Port, Signature, Size};
use crate::ops::value::Val;
use crate::tensor::Tensor;

pub(crate) fn optimized(net: &Net, samples: &[(String, Tensor)]) -> Result<Net, Error> {
    let interface = Interface::new(net, &[])?;
    let (mut typed, given) =
        specialize_for(&interface, samples, Sizes::Any, Widths::WideFloats, |given| {
            Typed::labelled(&interface, given)
        })?;
    let mut boundary = boundary(&interface, &typed, &given, Style::Caffe2);
    let is_lone = interface.signature.results.len() == 1;
    let (body, [returned, state]) =
        optimized_results(&mut typed).map_err(|error| interface.error(vec![error]))?;
    for (port, val) in interface.signature.results.iter().zip(&returned) {
        match val.items().filter(|_| is_lone && port.name == "out") {
            Some(items) => items
                .iter()
                .enumerate()
                .for_each(|(at, item)| flatten(format!("out{at}"), item, &mut boundary.outputs)),
            None => flatten(port.name.clone(), val, &mut boundary.outputs),
        }
    }
    let result = |(name, _): &(String, Val)| {
        let stated = interface.signature.results.iter().find(|port| port.name == *name);
        Port { annotation: stated.and_then(|port| port.annotation.clone()), ..Port::named(name) }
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
    Ok(export::to_net(&typed.b, &body, &boundary, net.sources(), Style::Caffe2))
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

/// The optimised body, and the results and the globals over its values.
pub(super) fn optimized_results(
    typed: &mut Typed,
) -> Result<(Optimized, [Vec<Val>; 2]), Diagnostic> {
    let old = typed.body.results.clone();
    let body = typed.optimize(&|_| None, true)?;
    let vals = [&typed.returned, &typed.state].map(|vals| renewed(vals, &old, &body.results));
    Ok((body, vals))
}

/// `vals`, with each of `new` in place of its counterpart in `old`.
pub(super) fn renewed(vals: &[Val], old: &[Value], new: &[Value]) -> Vec<Val> {
    let mut substitution = Substitution::default();
    substitution.bind(old, new);
    let mut renew = |leaf: &Val| {
        Ok(match leaf {
            Val::Num(number) => substitution.get(number.value).into(),
            Val::Boxed(value) => Val::Boxed(substitution.get(*value)),
            other => other.clone(),
        })
    };
    vals.iter().map(|val| val.map_leaves(&mut renew).expect("nothing is built")).collect()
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
    let by_port = interface.by_port(given.iter().zip(&typed.inputs), |(given, _)| given.port);
    for (at, (original, own)) in interface.ports().zip(by_port).enumerate() {
        let (mut ports, mut fields) = (Vec::new(), Vec::new());
        for (Given { name, known, .. }, &(_, value)) in own {
            let Known::Type(of, sizes) = known else { continue };
            let axis = |size: &Size| {
                if matches!(size, Size::Name(name) if name.starts_with('#')) {
                    Axis::Any
                } else {
                    Axis::Size(size.clone())
                }
            };
            let annotation = Annotation { dtype: of.dtype, axes: sizes.iter().map(axis).collect() };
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
                ..Port::named(name)
            });
        }
        if !fields.is_empty() {
            boundary.inputs.push((
                original.name.clone(),
                super::typed::assemble(super::fields::Nested::new(fields), false),
            ));
            ports.push(Port::named(&original.name));
        } else if ports.is_empty() && interface.is_global(at) {
            ports.push(Port::named(&original.name));
        } else if ports.is_empty() {
            boundary
                .fixed
                .extend(interface.free.contains(&original.blob).then(|| original.name.clone()));
            ports.push(Port { optional: true, ..Port::named(&original.name) });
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
