//! A net as C source: which of its ports become parameters, constants and members of the context.

use rustc_hash::FxHashMap;

use super::assumed::{Sizes, State, Widths, specialize_with};
use super::inputs::{self, Given, Known};
use super::interface::Interface;
use super::portable::{Supplied, result_names, warn_of};
use super::results::Slot;
use super::typed::Typed;
use crate::diagnostic::{Diagnostic, Error, Report};
use crate::ir::Value;
use crate::kernels::Array;
use crate::net::signature::Size;
use crate::ops::value::{NumType, Strength};
use crate::runtime::c::{self, Entry, Files, Model};
use crate::tensor::Tensor;

/// The files called `stem`, and the warnings.
pub(crate) fn export(
    interface: &Interface,
    stem: &str,
    samples: &[(String, Tensor)],
    constants: &[(String, Tensor)],
) -> Result<(Files, Vec<Report>), Error> {
    let mut warnings = interface.check(samples, constants)?.warnings;
    let supplied = Supplied::new(interface, samples, constants)?;
    let build = |given: &[Given]| {
        Typed::standalone(interface, &with_own_sizes(interface, supplied.inputs(given)))
    };
    let (first, given) = specialize_with(
        interface,
        &supplied.tensors,
        (Sizes::Any, Widths::Wide, State::Kept),
        build,
    )?;
    let given = with_own_sizes(interface, supplied.inputs(&given));
    let later = for_later_runs(interface, &first, &given)?;

    let mut entries = Vec::new();
    for typed in [first].into_iter().chain(later) {
        warn_of(typed.reports.iter().cloned(), &typed.sources, &mut warnings);
        entries.push(entry(interface, typed).map_err(|error| interface.error(vec![error]))?);
    }
    let (samples, sources) =
        (sample_sizes(interface, samples, &given), interface.net.sources().clone());
    let files = c::export(Model { stem: stem.into(), entries, samples, sources });
    Ok((files.map_err(|error| interface.error(vec![error]))?, warnings))
}

/// The size of a global is not the caller's to say, so it is no dimension that an input has.
fn with_own_sizes(interface: &Interface, mut given: Vec<Given>) -> Vec<Given> {
    for Given { name, known, .. } in given.iter_mut().filter(|it| interface.is_global(it.port)) {
        let Known::Type(_, sizes) = known else { continue };
        for (axis, size) in
            sizes.iter_mut().enumerate().filter(|it| !matches!(it.1, Size::Const(_)))
        {
            *size = own_size(name, axis);
        }
    }
    given
}

fn own_size(name: &str, axis: usize) -> Size {
    Size::Name(format!("#{name}.{axis}"))
}

/// The net for the globals as runs leave them, unless `first` is that already.
fn for_later_runs(
    interface: &Interface,
    first: &Typed,
    given: &[Given],
) -> Result<Option<Typed>, Error> {
    let refuse = |error| interface.error(vec![error]);
    let mut state = left_by(interface, first).map_err(refuse)?;
    let is_given = |left: &Given| {
        given.iter().any(|it| {
            it.name == left.name && widened(it, left).is_some_and(|wide| is_same(&wide, it))
        })
    };
    if state.iter().all(is_given) {
        return Ok(None);
    }
    // A global that a run is given and then changes has one member in the context, and so one type.
    let is_supplied = |it: &&Given| matches!(it.known, Known::Type(..));
    for own in given.iter().filter(is_supplied) {
        if let Some(left) =
            state.iter_mut().find(|left| left.port == own.port && left.name == own.name)
        {
            *left = widened(own, left)
                .filter(|wide| is_same(wide, own))
                .ok_or_else(|| refuse(unsteady(&own.name)))?;
        }
    }
    let others = Vec::from_iter(
        given.iter().filter(|it| state.iter().all(|left| left.port != it.port)).cloned(),
    );
    // Each round frees a size, so they end.
    loop {
        let typed = Typed::standalone(interface, &[&others[..], &state].concat())?;
        let left = left_by(interface, &typed).map_err(refuse)?;
        let pairs = (0..state.len().max(left.len())).map(|at| (state.get(at), left.get(at)));
        let next = pairs.map(|(old, new)| {
            let name = &interface.port(old.or(new).expect("one of them has it").port).name;
            old.zip(new).and_then(|(old, new)| widened(old, new)).ok_or_else(|| unsteady(name))
        });
        let next = next.collect::<Result<Vec<_>, _>>().map_err(refuse)?;
        if next.iter().zip(&state).all(|(new, old)| is_same(new, old)) {
            return match typed.is_usable() {
                true => Ok(Some(typed)),
                false => Err(Error::new(typed.reports, typed.sources)),
            };
        }
        state = next;
    }
}

fn unsteady(name: &str) -> Diagnostic {
    Diagnostic::error(format!("cannot keep the global `{name}` in C"))
        .note("runs must leave it with the same dtype, rank and fields, and with no list that grows")
        .help("give it a first value of the type that it will have, or make it a parameter and a result")
}

/// The globals that a run writes, as the next would be given them.
fn left_by(interface: &Interface, typed: &Typed) -> Result<Vec<Given>, Diagnostic> {
    let slots = &typed.globals.slots;
    let count = slots.iter().filter(|slot| matches!(slot, Slot::Tensor(..))).count();
    let mut values = typed.body.results[typed.body.results.len().saturating_sub(count)..].iter();
    let mut state = Vec::new();
    if let Some(odd) = slots.iter().find(|slot| !matches!(slot, Slot::Tensor(..) | Slot::Marker(_)))
    {
        return Err(unsteady(odd.stem().split('/').next().unwrap_or_default()));
    }
    for slot in slots {
        let name = slot.stem();
        let known = match *slot {
            Slot::Tensor(_, strength) => {
                let value = *values.next().expect("each has a value");
                let dims = typed.b.dims(value).iter().enumerate();
                let sizes = dims.map(|(axis, dim)| {
                    dim.constant().map_or_else(|| own_size(name, axis), Size::Const)
                });
                Known::Type(NumType { dtype: typed.b.dtype(value), strength }, sizes.collect())
            }
            _ => Known::Value(Array::default(), Strength::Stated),
        };
        let port = interface.find(name).ok_or_else(|| unsteady(name))?.port;
        state.extend(is_written(interface, name).then(|| Given { port, name: name.into(), known }));
    }
    Ok(state)
}

fn is_written(interface: &Interface, name: &str) -> bool {
    interface.find(name).is_some_and(|it| interface.written.contains(&interface.port(it.port).blob))
}

/// The type that holds both, if they differ only in sizes.
fn widened(old: &Given, new: &Given) -> Option<Given> {
    let known = match (&old.known, &new.known) {
        _ if old.name != new.name => return None,
        (Known::Type(of, sizes), Known::Type(other, others))
            if of == other && sizes.len() == others.len() =>
        {
            let size = |axis: usize| {
                if sizes[axis] == others[axis] {
                    sizes[axis].clone()
                } else {
                    own_size(&old.name, axis)
                }
            };
            Known::Type(*of, (0..sizes.len()).map(size).collect())
        }
        (Known::Value(..), Known::Value(..)) => old.known.clone(),
        _ => return None,
    };
    Some(Given { known, ..old.clone() })
}

/// For two of which one has been widened from the other.
fn is_same(a: &Given, b: &Given) -> bool {
    !matches!((&a.known, &b.known), (Known::Type(_, a), Known::Type(_, b)) if a != b)
}

fn entry(interface: &Interface, typed: Typed) -> Result<Entry, Diagnostic> {
    let Typed { b, mut body, inputs, symbols, results, globals: state, .. } = typed;
    let results = result_names(&results.slots, &|list, field| format!("{list}/#{field}"))?;
    let is_global = |input: &(String, Value)| {
        interface.find(&input.0).is_some_and(|it| interface.is_global(it.port))
    };
    let (globals, inputs): (Vec<_>, Vec<_>) = inputs.into_iter().partition(is_global);
    body.params = inputs.iter().chain(&globals).chain(&symbols).map(|it| it.1).collect();
    let (mut updated, names) =
        (Vec::new(), state.slots.iter().filter(|slot| matches!(slot, Slot::Tensor(..))));
    for (name, value) in names.map(Slot::stem).zip(body.results.split_off(results.len())) {
        if is_written(interface, name) {
            updated.push(name.to_owned());
            body.results.push(value);
        }
    }
    Ok(Entry { b, body, inputs, globals, symbols, results, updated })
}

/// The value of each dimension that is a whole axis of a sample.
fn sample_sizes(
    interface: &Interface,
    samples: &[(String, Tensor)],
    given: &[Given],
) -> FxHashMap<String, i64> {
    let bound = inputs::bind_tensors(interface, samples.iter().map(|(name, it)| (&**name, it)));
    let mut values = FxHashMap::default();
    for sample in bound.iter().flatten() {
        let Some(Known::Type(_, sizes)) =
            given.iter().find(|it| it.name == sample.name).map(|it| &it.known)
        else {
            continue;
        };
        for (size, &value) in sizes.iter().zip(sample.shape) {
            values.extend(if let Size::Name(name) = size {
                Some((name.clone(), value as i64))
            } else {
                None
            });
        }
    }
    values
}
