//! Specialising one operator after another, and deciding what a problem means.

use std::cell::RefCell;

use super::objects::needs_objects;
use super::resolve::{Nesting, Node, site};
use super::{Mode, State, Write, prelude};
use crate::diagnostic::Diagnostic;
use crate::ir::{Builder, Built, Op, Problem, ProblemKind, Shared};
use crate::ops::value::Val;
use crate::ops::{Call, Kind, Rule, opaque};

impl<'r> State<'r> {
    /// Only a limit, or a problem in the prelude, is an error here; the rest become reports.
    pub(super) fn run(&mut self, b: &mut Builder, nodes: &'r [Node<'r>]) -> Built<()> {
        for node in nodes {
            if self.place.ended && !self.place.recovering {
                break;
            }
            if self.mode.is_some() {
                b.enter_site(site(self.net.net, node.op.name, node.def));
                b.step_cost = self.step_cost();
            }
            let here = b.site;
            b.spend(1 + node.reading as usize)?;
            if let Err(problem) = self.step(b, node) {
                b.site = here;
                let val = self.fail(b, problem, Some(node))?;
                let inside = node.nested.iter().flat_map(|nested| &nested.written);
                inside.chain(&node.outputs).for_each(|&blob| self.set(blob, val.clone()));
            }
            for blob in &node.outputs {
                self.writers[blob.0 as usize] = b.graph.site(here).origin;
            }
            self.label(b, node);
        }
        Ok(())
    }

    /// Labels the values of the blobs that `node` writes with the author's names for them.
    pub(super) fn label(&mut self, b: &mut Builder, node: &Node) {
        if !b.keeps_labels() || self.mode.is_none() {
            return;
        }
        let field = node.def.argument("name").filter(|_| node.op.name == "GetField");
        let field = field.and_then(|name| std::str::from_utf8(name.s()).ok());
        for &blob in node.outputs.iter().chain(node.nested.iter().flat_map(|nested| &nested.joined))
        {
            if self.mode == Some(Mode::Check) {
                let (val, blob) = (self.get(blob).clone(), self.net.name(blob).into());
                self.writes.push(Write { operator: node.def, blob, val, is_read: false });
                continue;
            }
            let name =
                self.net.name(blob).rsplit('/').next().and_then(|name| name.split('$').next());
            let name =
                name.into_iter().chain(field).find(|name| name.starts_with(char::is_alphabetic));
            let number = match self.get(blob) {
                Val::Rows(item) => item,
                other => other,
            };
            if let (Val::Num(number), Some(name)) = (number, name) {
                b.set_label(number.value, name.into());
            }
        }
    }

    fn step(&mut self, b: &mut Builder, node: &'r Node<'r>) -> Built<()> {
        if let Some(nested) = &node.nested {
            return match nested.kind {
                Nesting::If => self.run_if(b, node, nested),
                Nesting::While => self.run_while(b, node, nested),
                Nesting::For => self.run_for(b, node, nested),
                Nesting::Transform => self.run_transform(b, node, nested),
                Nesting::Try => Err(Problem::misuse("only a Python function can have a `Try`")),
            };
        }
        let val = match (node.op.rule, node.op.name) {
            (Rule::Control, "Forget") => Val::Unset,
            (Rule::Control, "Enter") => {
                let arguments =
                    Vec::from_iter(node.inputs.iter().map(|&blob| self.get(blob).clone()));
                self.on_objects(b, node, &arguments)?
            }
            (Rule::Control, "IsSet") => match self.get(node.inputs[0]) {
                Val::Maybe(_, is_set) => Val::weak(*is_set),
                val if val.is_opaque() => val.clone(),
                val => Val::bool(b, !matches!(val, Val::Unset)),
            },
            _ => {
                let inputs = self.read_inputs(b, node)?;
                let val = self.apply(b, node, inputs)?;
                val.check_extent()?;
                val
            }
        };
        self.assign(node, val);
        Ok(())
    }

    pub(super) fn read_inputs(&mut self, b: &mut Builder, node: &Node) -> Built<Vec<Val>> {
        node.inputs.iter().map(|&blob| self.read(b, blob)).collect()
    }

    /// Gives each output its part of what a rule gave.
    pub(super) fn assign(&mut self, node: &Node, val: Val) {
        for (at, &blob) in node.outputs.iter().enumerate() {
            let part = match &val {
                Val::Tuple(parts) if *node.op.schema.outputs.end() > 1 => {
                    parts.get(at).cloned().unwrap_or_default()
                }
                whole => whole.clone(),
            };
            self.set(blob, part);
        }
    }

    fn apply(&mut self, b: &mut Builder, node: &'r Node<'r>, inputs: Vec<Val>) -> Built<Val> {
        if needs_objects(node, &inputs) {
            return self.on_objects(b, node, &inputs);
        }
        let (rule, name) = (node.op.rule, node.op.name);
        let looks_inside = !matches!(rule, Rule::Structural(_)) && name != "SetField";
        let walked = match (rule, name) {
            (Rule::Changing(_), "SetField" | "Append") => &[][..],
            (Rule::Changing(_), _) | (_, "Index" | "len" | "Truth") => {
                inputs.get(1..).unwrap_or_default()
            }
            (Rule::Structural(_), _) => &[],
            _ => &inputs,
        };
        walked.iter().try_for_each(|input| input.charge(b))?;
        let unknown = opaque(inputs.iter()).filter(|_| looks_inside);
        let boxed = inputs.iter().any(|input| matches!(input, Val::Boxed(_)));
        match (unknown, name) {
            (Some(_), "Raise") => return self.raise(b, node, &[]),
            // A built-in's arguments can be wrong whatever their types are.
            (Some(unknown), _) if node.op.kind != Kind::Builtin => return Ok(unknown),
            (None, "Raise") => return self.raise(b, node, &inputs),
            (None, _)
                if boxed
                    && (looks_inside || name == "Index")
                    && !["Print", "Format"].contains(&name) =>
            {
                return self.run_dynamic(b, node, &inputs);
            }
            _ => {}
        }
        if let (Rule::Changing(_), Some(Val::List(_) | Val::Module(_))) = (rule, inputs.first())
            && node.outputs[0] == node.inputs[0]
        {
            // The operator can then change the container in place.
            self.set(node.inputs[0], Val::Unset);
        }
        let warnings = RefCell::default();
        let mut call = Call::new(b, (node.op, node.def), inputs, prelude, &warnings)?;
        if let Some(unknown) = opaque(call.operands()).filter(|_| looks_inside) {
            return Ok(unknown);
        }
        if name == "Print" {
            return self.print(b, &call);
        }
        let val = match call.expand(b) {
            Err(problem)
                if problem.kind == ProblemKind::NeedsSizes
                    && node.op.kind == Kind::Caffe2
                    && self.mode == Some(Mode::Run) =>
            {
                self.needs_sizes = true;
                return self.run_dynamic(b, node, &call.operands().cloned().collect::<Vec<_>>());
            }
            val => val?,
        };
        if self.mode == Some(Mode::Check) {
            self.reports.extend(
                warnings
                    .take()
                    .into_iter()
                    .map(|text| b.graph.site(b.site).locate(Diagnostic::warning(text))),
            );
        }
        if name == "Expect" {
            self.note_annotations(b, &call);
        }
        Ok(val)
    }

    /// Deals with a problem, and gives the value that the operator's outputs take.
    pub(super) fn fail(
        &mut self,
        b: &mut Builder,
        problem: Problem,
        node: Option<&Node>,
    ) -> Built<Val> {
        let place = self.place;
        let proved = match problem.kind {
            ProblemKind::Limit => return Err(problem),
            ProblemKind::Misuse => true,
            ProblemKind::Type | ProblemKind::NeedsSizes => !place.uncertain,
            ProblemKind::Index => {
                !place.uncertain
                    && !place.in_optional_loop
                    && (self.mode.is_some() || !place.conditional)
            }
            ProblemKind::Value => !place.conditional,
        };
        self.needs_sizes |= problem.kind == ProblemKind::NeedsSizes;
        match self.mode {
            None if proved => return Err(problem),
            Some(Mode::Check) if problem.kind == ProblemKind::NeedsSizes => {
                return Ok(Val::Unknown);
            }
            _ => {}
        }
        self.failures += 1;
        let report = self.explain(b, &problem, node);
        b.emit_all(Op::Fail(Shared::new(report.clone())), &[])?;
        self.place.ended = true;
        self.place.recovering |= proved && self.mode == Some(Mode::Check);
        if proved || self.mode == Some(Mode::Run) {
            self.reports.push(report);
        }
        Ok(Val::Failed)
    }
}
