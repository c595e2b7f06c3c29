//! Operators with sub-nets as frames: branches, loops and transforms.

use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};

use super::flow::{Flow, Operand, TooLarge, UNNAMED, mention};
use super::graph::{Kind, MAX_COLUMNS, Node, ValueId};
use super::spell;
use crate::diagnostic::recurse;
use crate::net::proto::OperatorDef;

/// Blobs, each with an operator that writes it.
type Written<'n> = IndexMap<&'n str, &'n OperatorDef>;
type Held<'n> = Vec<Option<Rc<Operand<'n>>>>;

impl<'n> Flow<'n> {
    pub fn control(
        &mut self,
        op: &'n OperatorDef,
        operands: &[Rc<Operand<'n>>],
    ) -> Result<(), TooLarge> {
        let written = self.written(op)?;
        self.enter(op);
        recurse(|| match (op.r#type(), operands) {
            ("If", [condition, ..]) => self.branch(op, condition, &written),
            ("While" | "For", [first, ..]) => self.repeat(op, first, &written),
            _ => self.transform(op, operands, &written),
        })
    }

    fn branch(
        &mut self,
        op: &'n OperatorDef,
        condition: &Rc<Operand<'n>>,
        written: &Written<'n>,
    ) -> Result<(), TooLarge> {
        let (test, arms) =
            (describe(condition), ["then_net", "else_net"].map(|name| subnet(op, name)));
        if let [[], [.., last]] = arms
            && last.r#type() == "Raise"
            && arms[1].iter().all(|op| op.subnets().next().is_none())
        {
            self.statement(format!("assert {test}"), condition);
            return Ok(());
        }
        let before = self.held(written);
        let mut merged = vec![IndexSet::new(); written.len()];
        let otherwise = if arms[0].is_empty() { format!("unless {test}") } else { "else".into() };
        for (title, arm) in [format!("if {test}"), otherwise].into_iter().zip(arms) {
            let frame = Node { inputs: condition.values.clone(), ..Node::new(Kind::Branch, title) };
            self.framed(op, frame, |flow| {
                flow.block(arm)?;
                flow.frames.truncate(flow.fixed);
                for (values, operand) in merged.iter_mut().zip(flow.held(written)) {
                    values.extend(operand.map(|operand| flow.value_of(&operand)));
                }
                Ok(())
            })?;
            self.restore(written, &before);
        }
        for ((&blob, writer), values) in written.iter().zip(merged) {
            if !values.is_empty() {
                self.variable(op, (blob, writer), values.into_iter().collect());
            }
        }
        Ok(())
    }

    /// A variable that the loop changes has a box where a trip starts, and one where it ends.
    fn repeat(
        &mut self,
        op: &'n OperatorDef,
        first: &Rc<Operand<'n>>,
        written: &Written<'n>,
    ) -> Result<(), TooLarge> {
        let before = self.held(written).into_iter();
        let before: Vec<_> = before.map(|it| it.map(|operand| self.value_of(&operand))).collect();
        let is_for = op.r#type() == "For";
        let subject = Some(self.source(op)).filter(|source| !source.is_empty());
        let subject = one_line(subject.unwrap_or(&first.text));
        let title =
            if is_for { format!("for each of {subject}") } else { format!("while {subject}") };
        self.framed(op, Node::new(Kind::Loop, title), |flow| {
            let mut backs = Vec::new();
            for ((&blob, writer), before) in written.iter().zip(&before) {
                let start = flow.variable(op, (blob, writer), before.iter().copied().collect());
                let back = flow.output(start, String::new(), String::new());
                flow.graph.values[back].goes_back = true;
                backs.push(back);
            }
            if is_for {
                let next = flow.statement(format!("next of {}", first.text), first);
                flow.graph.nodes[next].is_optional = first.values.is_empty();
                flow.write_outputs(op, next);
            } else {
                flow.block(subnet(op, "cond_net"))?;
                flow.test("go on if", &op.input[0]);
            }
            flow.block(subnet(op, "loop_net"))?;
            if let [_, stop] = &op.input[..]
                && is_for
            {
                flow.test("stop if", stop);
            }
            flow.frames.truncate(flow.fixed);
            let last = flow.held(written);
            for (at, (&blob, writer)) in written.iter().enumerate() {
                let last = last[at].as_ref().map(|operand| flow.value_of(operand));
                let end = flow.variable(
                    op,
                    (blob, writer),
                    [backs[at]].into_iter().chain(last).collect(),
                );
                flow.graph.values[backs[at]].last_reader = end;
            }
            Ok(())
        })
    }

    /// Also any operator with sub-nets that netc lacks.
    fn transform(
        &mut self,
        op: &'n OperatorDef,
        operands: &[Rc<Operand<'n>>],
        written: &Written<'n>,
    ) -> Result<(), TooLarge> {
        let named = |name| {
            let names = op.argument(name).into_iter().flat_map(|it| it.s.iter().chain(&it.strings));
            names.filter_map(|name| str::from_utf8(name).ok())
        };
        let before = self.held(written);
        let title =
            Some(self.source(op)).filter(|source| !source.is_empty()).unwrap_or(op.r#type());
        let mut end = 0;
        self.framed(op, Node::new(Kind::Transform, one_line(title)), |flow| {
            let mut rest = operands.iter();
            for (blob, operand) in named("params").zip(&mut rest) {
                if op.r#type() == "Vmap" {
                    let each = flow.statement(format!("each of {}", operand.text), operand);
                    flow.write(op, blob, each);
                } else {
                    flow.blobs.insert(blob, operand.clone());
                }
            }
            // A function with its own derivative is shown as it runs.
            for net in op.arg.iter().filter(|it| it.name() != "adjoint").flat_map(|it| it.subnets())
            {
                flow.block(&net.op)?;
                flow.frames.truncate(flow.fixed);
            }
            let mut read: Vec<_> = named("result").map(|blob| flow.read(blob)).collect();
            let (text, details) = match (op.r#type(), &read[..]) {
                ("Grad" | "Vjp", [result]) => {
                    (format!("{} and its gradients", result.text), vec![])
                }
                ("Jacobian", [result]) => (format!("{} and its Jacobian", result.text), vec![]),
                ("Vmap", [result]) => (format!("stack each {}", result.text), vec![]),
                ("CustomGrad", [result]) => (format!("{} with its adjoint", result.text), vec![]),
                _ => spell::call(op, &[], false),
            };
            read.extend(rest.cloned());
            end = flow.statement(text, &mention(String::new(), &read));
            flow.graph.nodes[end].details.extend(details);
            Ok(())
        })?;
        self.restore(written, &before);
        self.write_outputs(op, end);
        Ok(())
    }

    fn framed(
        &mut self,
        op: &OperatorDef,
        frame: Node,
        fill: impl FnOnce(&mut Self) -> Result<(), TooLarge>,
    ) -> Result<(), TooLarge> {
        let (frame, outside) = (self.add(frame), self.frames.len());
        self.frames.push((frame, self.calls(op)));
        let fixed = std::mem::replace(&mut self.fixed, outside + 1);
        fill(self)?;
        self.frames.truncate(outside);
        self.fixed = fixed;
        Ok(())
    }

    fn statement(&mut self, text: String, operand: &Operand) -> usize {
        let (inputs, details) = (operand.values.clone(), operand.weights.clone());
        self.add(Node { inputs, details, ..Node::new(Kind::Operator, text) })
    }

    fn test(&mut self, verb: &str, blob: &'n str) {
        self.frames.truncate(self.fixed);
        let condition = self.read(blob);
        self.statement(format!("{verb} {}", condition.text), &condition);
    }

    /// A box where the values of a blob meet, which the blob then holds.
    fn variable(
        &mut self,
        op: &'n OperatorDef,
        (blob, writer): (&'n str, &OperatorDef),
        inputs: Vec<ValueId>,
    ) -> usize {
        let name = Some(self.name(writer, blob)).filter(|name| !name.is_empty());
        let text = name.unwrap_or_else(|| UNNAMED.into());
        let node = self.add(Node { inputs, ..Node::new(Kind::Variable, text) });
        self.write(op, blob, node);
        node
    }

    /// What the sub-nets of `op` may write.
    fn written(&mut self, op: &'n OperatorDef) -> Result<Written<'n>, TooLarge> {
        let (mut written, mut pending) = (Written::new(), Vec::from_iter(op.subnets()));
        while let Some(net) = pending.pop() {
            for inner in &net.op {
                self.spend(1 + inner.output.len())?;
                written.extend(inner.output.iter().map(|blob| (&**blob, inner)));
                pending.extend(inner.subnets());
                self.name_flag(inner);
            }
        }
        Ok(written)
    }

    fn name_flag(&mut self, op: &'n OperatorDef) {
        let (Some(value), [blob], "Literal") = (op.argument("bool"), &op.output[..], op.r#type())
        else {
            return;
        };
        let name = match self.source(op).split(|c: char| !c.is_alphanumeric() && c != '_').next() {
            Some("break" | "continue" | "return") if value.i() == 0 => "not skipped",
            Some("break" | "return") => "left early",
            _ => return,
        };
        if self.name(op, blob).is_empty() {
            self.flags.insert(blob, name);
        }
    }

    fn held(&self, written: &Written<'n>) -> Held<'n> {
        written.keys().map(|blob| self.blobs.get(blob).cloned()).collect()
    }

    fn restore(&mut self, written: &Written<'n>, held: &Held<'n>) {
        for (&blob, operand) in written.keys().zip(held) {
            match operand {
                Some(operand) => self.blobs.insert(blob, operand.clone()),
                None => self.blobs.remove(blob),
            };
        }
    }
}

fn subnet<'n>(op: &'n OperatorDef, name: &str) -> &'n [OperatorDef] {
    op.argument(name).and_then(|argument| argument.n.as_deref()).map_or(&[], |net| &net.op)
}

/// A condition as its author wrote it.
fn describe(condition: &Operand) -> String {
    let is_whole = !condition.text.contains(UNNAMED) || condition.source.is_empty();
    one_line(if is_whole { &condition.text } else { condition.source })
}

fn one_line(source: &str) -> String {
    Vec::from_iter(source.split_whitespace().take(MAX_COLUMNS)).join(" ")
}
