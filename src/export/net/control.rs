//! Blocks, branches, loops, prints and failures.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Place, Style, Writer};
use crate::diagnostic::recurse;
use crate::ir::rule::{Blob, NetWriter};
use crate::ir::{Block, Builder, Hole, Instr, ListOp, Op, Text, Type, Value};
use crate::kernels::DType;
use crate::net::proto::{Argument, DataType, NetDef};

impl Writer<'_> {
    pub(super) fn block(&mut self, block: &Block) {
        let is_source = self.style == Style::Source;
        for instr in &block.instrs {
            self.origin = self.b.site(instr.site).origin;
            match &instr.op {
                Op::If => self.branch(instr),
                Op::Loop => self.repeat(instr),
                Op::Print { text, every } => self.print(text, *every, &instr.args),
                Op::Check(text) => {
                    let condition = self.tensor(instr.args[0]);
                    self.raise_if(condition, false, text, &instr.args[1..]);
                }
                Op::Fail(diagnostic) => {
                    self.origin = diagnostic.origin;
                    self.raise(&Text::literal(&diagnostic.message), &[]);
                }
                Op::Dynamic(operator) => {
                    let (inputs, outputs) =
                        (self.tensors(&instr.args), self.define_all(&instr.outs));
                    self.push(operator.r#type(), inputs, outputs, operator.arg.clone());
                }
                Op::Host(call) => {
                    let (inputs, outputs) =
                        (self.tensors(&instr.args[..call.tensors]), self.define_all(&instr.outs));
                    self.push(crate::ops::HOST, inputs, outputs, call.callee.arguments());
                }
                Op::List(ListOp::Pop) => {
                    let (inputs, outputs) =
                        (self.tensors(&instr.args), self.define_all(&instr.outs));
                    self.push("Pop", inputs, outputs, Vec::new());
                }
                Op::List(ListOp::New { .. }) if is_source && self.is_filled(instr.outs[0]) => {
                    let list = self.define(instr.outs[0], "");
                    self.push("List", Vec::new(), vec![list], Vec::new());
                }
                // Zeros are shared by variables that have nothing to do with each other.
                Op::Broadcast if is_source && self.is_literal(instr.args[0]) => {
                    self.places.insert(instr.outs[0], Place::Fill(instr.clone()));
                }
                _ => {
                    let plain = (!is_source).then(|| self.caffe2(instr)).flatten();
                    let blob = plain.unwrap_or_else(|| self.expression(instr));
                    self.finish(instr.outs[0], blob);
                }
            }
        }
    }

    /// Whether a loop appends to `list` on every trip. A bare `[]` learns its type from that.
    fn is_filled(&self, list: Value) -> bool {
        let mut next = self.fates.get(&list);
        while let Some(Fate::Carried(param)) = next {
            next = self.fates.get(param);
        }
        matches!(next, Some(Fate::Pushed))
    }

    fn define_all(&mut self, values: &[Value]) -> Vec<Blob> {
        values.iter().map(|&value| self.define(value, "")).collect()
    }

    pub(super) fn subnet(&mut self, name: &str, write: impl FnOnce(&mut Self)) -> Argument {
        let (outer, origin) = (std::mem::take(&mut self.ops), self.origin);
        recurse(|| write(self));
        self.origin = origin;
        Argument::net(
            name,
            NetDef { op: std::mem::replace(&mut self.ops, outer), ..NetDef::default() },
        )
    }

    /// The values that meet have one dtype and rank, or else are boxed, as Caffe2's rule has it.
    fn control(&mut self, kind: &str, condition: Blob, mut arguments: Vec<Argument>) {
        arguments.extend((self.style == Style::Source).then(|| Argument::flag("unify")));
        self.push(kind, vec![condition], Vec::new(), arguments);
    }

    fn copies(&mut self, targets: &[Blob], values: &[Value]) -> Vec<(Blob, Blob)> {
        targets.iter().cloned().zip(self.tensors(values)).collect()
    }

    fn branch(&mut self, instr: &Instr) {
        let (condition, outs) = (self.tensor(instr.args[0]), self.define_all(&instr.outs));
        let arms = ["then_net", "else_net"].into_iter().zip(&instr.blocks).map(|(name, arm)| {
            self.subnet(name, |this| {
                this.block(arm);
                let copies = this.copies(&outs, &arm.results);
                this.copy_all(copies);
            })
        });
        let arms = arms.collect();
        self.control("If", condition, arms);
    }

    fn repeat(&mut self, instr: &Instr) {
        let (body, most) = (&instr.blocks[0], instr.args[0]);
        let mut carried = Vec::new();
        for (at, &out) in instr.outs.iter().enumerate().skip(1) {
            let named = [body.params[at], body.results[at]]
                .into_iter()
                .find_map(|value| self.b.label(value));
            let blob = self.define(out, named.unwrap_or_default());
            self.places.insert(body.params[at], Place::Blob(blob.clone()));
            carried.push(blob);
        }
        let copies = self.copies(&carried, &instr.args[2..]);
        self.copy_all(copies);
        let is_bounded = self.b.known_int(most) != Some(i64::MAX);
        let is_boxed = instr.outs.iter().any(|&out| *self.b.type_of(out) == Type::Boxed);
        if is_bounded && !is_boxed && self.b.known_int(instr.args[1]) == Some(1) {
            self.for_loop(instr, &carried);
        } else {
            self.while_loop(instr, &carried, is_bounded.then_some(most));
        }
    }

    fn for_loop(&mut self, instr: &Instr, carried: &[Blob]) {
        let (body, trips, most) = (&instr.blocks[0], instr.outs[0], self.number(instr.args[0]));
        let mut range = self.call("range", vec![most]);
        if self.backward.contains(&body.params[0]) {
            range = self.call("reversed", vec![range]);
        }
        let stop = (self.b.known_int(body.results[0]) != Some(1)).then(|| self.bool(false));
        let counter = self.used.contains(&trips).then(|| self.counter(trips));
        self.weak.insert(body.params[0]);
        let position = self.define(body.params[0], "i");
        let net = self.subnet("loop_net", |this| {
            this.block(body);
            let mut copies = this.copies(carried, &body.results[1..]);
            if let Some(stop) = &stop {
                let goes_on = this.tensor(body.results[0]);
                this.push(
                    "Truth",
                    vec![goes_on],
                    vec![stop.clone()],
                    vec![Argument::flag("negate")],
                );
            }
            copies.extend(counter.map(|counter| (counter.clone(), this.next(counter))));
            this.copy_all(copies);
        });
        self.push("For", [range].into_iter().chain(stop).collect(), vec![position], vec![net]);
    }

    fn while_loop(&mut self, instr: &Instr, carried: &[Blob], most: Option<Value>) {
        let (body, trips) = (&instr.blocks[0], instr.outs[0]);
        let is_counted =
            most.is_some() || self.used.contains(&trips) || self.used.contains(&body.params[0]);
        let counter = is_counted.then(|| self.counter(trips));
        if let Some(counter) = &counter {
            self.weak.extend(self.weak.contains(&trips).then_some(body.params[0]));
            self.places.insert(body.params[0], Place::Blob(counter.clone()));
        }
        let test = |this: &mut Self, condition, count: Option<Blob>| {
            let condition = this.tensor(condition);
            let Some((count, most)) = count.zip(most) else { return condition };
            let most = this.tensor(most);
            let remains = this.call("less", vec![count, most]);
            this.call("bitwise_and", vec![condition, remains])
        };
        let (running, first) = (self.fresh("running"), test(self, instr.args[1], counter.clone()));
        self.copy_all(vec![(running.clone(), first)]);
        let net = self.subnet("loop_net", |this| {
            this.block(body);
            let mut copies = this.copies(carried, &body.results[1..]);
            let next = counter.clone().map(|counter| this.next(counter));
            copies.insert(0, (running.clone(), test(this, body.results[0], next.clone())));
            copies.extend(counter.zip(next));
            this.copy_all(copies);
        });
        self.control("While", running, vec![net]);
    }

    /// A blob that starts at zero, and ends as `trips`.
    fn counter(&mut self, trips: Value) -> Blob {
        self.weak.extend((self.style == Style::Source).then_some(trips));
        let (counter, zero) = (self.define(trips, "trips"), self.count(0));
        self.copy_all(vec![(counter.clone(), zero)]);
        counter
    }

    fn count(&mut self, count: usize) -> Blob {
        if self.style == Style::Source {
            return self.int(count);
        }
        let dtype = Argument::int("dtype", DataType::of(DType::Int64) as i64);
        self.compute("ConstantFill", Vec::new(), vec![Argument::int("value", count as i64), dtype])
    }

    fn next(&mut self, counter: Blob) -> Blob {
        let inputs = vec![counter, self.count(1)];
        self.call(if self.style == Style::Source { "add" } else { "Add" }, inputs)
    }

    fn format(&mut self, text: &Text, values: &[Value]) -> Blob {
        let specs = text
            .holes
            .iter()
            .map(|hole| if let Hole::Formatted(_, spec) = hole { spec.as_str() } else { "" });
        // Only a float32 prints differently as a weak number.
        let value = |&value: &Value| match self.b.type_of(value).element() {
            Some(of) if of.dtype == DType::Float32 => self.tensor(value),
            _ => self.number(value),
        };
        let inputs = values.iter().map(value).collect();
        self.compute(
            "Format",
            inputs,
            vec![Argument::strings("pieces", &text.pieces), Argument::strings("specs", specs)],
        )
    }

    fn print(&mut self, text: &Text, every: u32, values: &[Value]) {
        let mut arguments =
            Vec::from_iter((every > 1).then(|| Argument::int("every_n", every.into())));
        let printed = if let [Hole::Caffe2 { ref name, limit }] = text.holes[..] {
            arguments
                .extend([Argument::int("limit", limit as i64), Argument::string("name", name)]);
            self.tensor(values[0])
        } else {
            self.format(text, values)
        };
        self.push("Print", vec![printed], Vec::new(), arguments);
    }

    /// Fails if `condition` is `fails`.
    pub(super) fn raise_if(&mut self, condition: Blob, fails: bool, text: &Text, values: &[Value]) {
        let mut arm = |name, raises: bool| {
            self.subnet(name, |this| _ = raises.then(|| this.raise(text, values)))
        };
        let arms = vec![arm("then_net", fails), arm("else_net", !fails)];
        self.control("If", condition, arms);
    }

    fn raise(&mut self, text: &Text, values: &[Value]) {
        if text.is_assertion && text.is_empty() {
            return self.push("Raise", Vec::new(), Vec::new(), Vec::new());
        }
        let verbatim = (!text.is_assertion).then(|| Argument::flag("verbatim"));
        let message = self.format(text, values);
        self.push("Raise", vec![message], Vec::new(), verbatim.into_iter().collect());
    }
}

/// What the only reader of a list does with it.
pub(super) enum Fate {
    Pushed,
    /// As this parameter of a loop.
    Carried(Value),
    /// Anything else, or it has several readers, or an inner block reads it from outside.
    Other,
}

/// Adds the fate of each list that is read in `block`.
pub(super) fn find_fates(b: &Builder, block: &Block, fates: &mut FxHashMap<Value, Fate>) {
    let defined = block.params.iter().chain(block.instrs.iter().flat_map(|instr| &instr.outs));
    let own: FxHashSet<_> = defined.filter(|&&value| b.is_list(value)).collect();
    for instr in &block.instrs {
        for (at, list) in instr.args.iter().enumerate().filter(|(_, arg)| b.is_list(**arg)) {
            let fate = match instr.op {
                _ if !own.contains(list) || fates.contains_key(list) => Fate::Other,
                Op::List(ListOp::Push) => Fate::Pushed,
                Op::Loop => Fate::Carried(instr.blocks[0].params[at - 1]),
                _ => Fate::Other,
            };
            fates.insert(*list, fate);
        }
        instr.blocks.iter().for_each(|inner| recurse(|| find_fates(b, inner, fates)));
    }
    let passed_on = block.results.iter().filter(|&it| b.is_list(*it) && !own.contains(it));
    fates.extend(passed_on.map(|&list| (list, Fate::Other)));
}
