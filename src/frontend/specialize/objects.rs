//! Where `.def` code has an instance, a dict or a function as a value, Python's rules say what it does.

use super::code::Code;
use super::python::{Machine, is_operator};
use super::resolve::Node;
use super::{Mode, Place, State, Write};
use crate::diagnostic::Diagnostic;
use crate::ir::{Builder, Built};
use crate::ops::Rule;
use crate::ops::value::Val;

/// What a call of a `.def` function from Python code has come to.
pub(super) struct Called {
    pub result: Val,
    pub receiver: Option<Val>,
    pub reports: Vec<Diagnostic>,
    pub writes: Vec<Write>,
    pub has_ended: bool,
    pub needs_sizes: bool,
}

/// Whether an operator without sub-nets is one for Python's rules.
pub(super) fn needs_objects(node: &Node, inputs: &[Val]) -> bool {
    let has_field =
        |name: &str| matches!(&inputs[0], Val::Module(fields) if fields.contains_key(name));
    match (node.op.name, inputs) {
        ("Raise", _) => node.flag("exception"),
        (name, _) if matches!(node.op.rule, Rule::Control) => name != "Print",
        ("SetIndex", [Val::List(_) | Val::Rows(_), _, Val::Slice(_)]) => true,
        ("Unpack", _) if node.def.argument("starred").is_some() => true,
        _ if !inputs.iter().any(Val::is_object) => false,
        ("GetField" | "SetField", [first, ..]) => {
            first.is_object() && !has_field(node.text("name"))
        }
        ("Index", [_, Val::Str(key)]) => !has_field(key),
        (
            "Index" | "SetIndex" | "Truth" | "Unpack" | "len" | "list" | "shape" | "ndim" | "size",
            [first, ..],
        ) => first.is_object(),
        ("Contains" | "Format", _) => true,
        (name, _) => is_operator(name, inputs.len()),
    }
}

impl<'r> State<'r> {
    pub(super) fn on_objects(
        &mut self,
        b: &mut Builder,
        node: &'r Node<'r>,
        inputs: &[Val],
    ) -> Built<Val> {
        let (mode, unrolled) = (self.mode.unwrap_or(Mode::Run), &self.unrolled);
        let machine =
            self.machine.get_or_insert_with(|| Box::new(Machine::new(mode, unrolled.clone())));
        let outcome = machine.perform(b, node, inputs, self.place)?;
        self.needs_sizes |= machine.needs_sizes();
        self.place.ended |= outcome.has_ended;
        self.place.recovering |=
            outcome.has_ended && mode == Mode::Check && !outcome.reports.is_empty();
        self.reports.extend(outcome.reports);
        self.writes.extend(outcome.writes);
        Ok(outcome.val)
    }

    /// Specialises `code` for its parameters and then what it captures. It has the `machine` meanwhile.
    pub(super) fn call(
        b: &mut Builder,
        code: &'r Code<'r>,
        vals: Vec<Val>,
        (mode, place): (Mode, Place),
        machine: Box<Machine<'r>>,
    ) -> (Box<Machine<'r>>, Built<Called>) {
        let (mut state, site) =
            (Self { place, machine: Some(machine), ..Self::new(&code.net, Some(mode)) }, b.site);
        let blobs = code.params.iter().map(|param| param.blob).chain(code.captured.iter().copied());
        blobs
            .zip(vals)
            .for_each(|(blob, val)| blob.into_iter().for_each(|blob| state.set(blob, val.clone())));
        let mut results = || {
            state.run(b, &code.net.nodes)?;
            let mut read =
                |blob| if state.place.ended { Ok(Val::Failed) } else { state.read(b, blob) };
            Ok((read(code.result)?, code.receiver.map(read).transpose()?))
        };
        let results: Built<_> = crate::diagnostic::recurse(&mut results);
        b.site = site;
        let Self { machine, reports, writes, place, needs_sizes, .. } = state;
        let called = |(result, receiver)| Called {
            result,
            receiver,
            reports,
            writes,
            has_ended: place.ended,
            needs_sizes,
        };
        (machine.expect("it is given back"), results.map(called))
    }
}
