//! Operators with sub-nets as frames: branches, loops and transforms.

use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};

use super::flow::{Flow, Operand, TooLarge, UNNAMED, mention};
use super::graph::{Kind, MAX_COLUMNS, Node, ValueId, one_line};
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
        let (before, count) = (self.held(written), self.graph.nodes.len());
        let mut merged = vec![IndexMap::new(); written.len()];
        for (word, arm) in ["if", "unless"].into_iter().zip(arms) {
            let frame = Node::new(Kind::Branch, format!("{word} {test}"));
            self.framed(op, Node { inputs: condition.values.clone(), ..frame }, |flow| {
                flow.block(arm)?;
                flow.frames.truncate(flow.fixed);
                for (values, operand) in merged.iter_mut().zip(flow.held(written)) {
                    values.extend(operand.map(|it| (flow.value_of(&it), it.text.clone())));
                }
                Ok(())
            })?;
            self.restore(written, &before);
        }
        // With nothing in either frame, only the variables can show the condition.
        let only_chooses = self.graph.nodes.len() == count + 2;
        for ((&blob, writer), values) in written.iter().zip(merged) {
            if values.is_empty() {
                continue;
            }
            let mut inputs: IndexSet<_> = values.keys().copied().collect();
            let is_choice = only_chooses && values.len() == 2;
            inputs.extend(condition.values.iter().filter(|_| is_choice));
            let node = self.variable(op, (blob, writer), inputs.into_iter().collect());
            let node = &mut self.graph.nodes[node];
            node.details.extend(is_choice.then(|| format!("chosen by {test}")));
            node.is_ordered = is_choice;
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
        let source = one_line(self.source(op));
        let title = match self.targets(op) {
            _ if !is_for => format!("while {source}"),
            Some(targets) => format!("for {targets} in {source}"),
            None => format!("for each of {}", first.text),
        };
        let (test, stop) = match subnet(op, "cond_net") {
            // The compiler tests the flag of `break` first.
            [guard]
                if guard.input.first().is_some_and(|it| self.flags.contains_key(&**it))
                    && guard.r#type() == "If" =>
            {
                (subnet(guard, "else_net"), guard.input.first())
            }
            test => (test, op.input.get(1).filter(|_| is_for)),
        };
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
                flow.block(test)?;
                flow.test("go on if", &op.input[0]);
            }
            flow.block(subnet(op, "loop_net"))?;
            if let Some(stop) = stop {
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

    /// What the source has between `for` and `in`.
    fn targets(&self, op: &OperatorDef) -> Option<String> {
        let span = self.net.origin(op)?.span;
        let text = &self.net.sources().file(span.file).text;
        let bound = |at: u32| text.floor_char_boundary(at as usize);
        let before = &text[bound(span.start.saturating_sub(MAX_COLUMNS as u32))..bound(span.start)];
        Some(one_line(before.trim_end().strip_suffix("in")?.rsplit_once("for ")?.1))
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
                (kind @ ("Grad" | "Vjp" | "Jvp" | "Jacobian"), [result]) => {
                    let by = operands.iter().take(named("params").count()).map(|it| &*it.text);
                    let what = match kind {
                        "Jacobian" => kind,
                        "Jvp" => "tangent",
                        _ => "gradient",
                    };
                    (
                        format!("{what} of {} by {}", result.text, Vec::from_iter(by).join(", ")),
                        vec![],
                    )
                }
                ("Vmap", [result]) => (format!("stack each {}", result.text), vec![]),
                ("Recompute", [result]) => (format!("checkpoint of {}", result.text), vec![]),
                ("Implicit", [result]) => (format!("root of {}", result.text), vec![]),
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
            Some("break") => "broke",
            Some("return") => "returned",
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
