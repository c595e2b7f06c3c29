//! One call of the tracer: from its arguments to operators, and from those to tensors or an error.

use std::panic::Location;

use super::arg::Kind;
use super::control::MAX_NESTING;
use super::recorder::{Blob, Id, Step, needed};
use super::{Arg, Size, Traced, Tracer};
use crate::diagnostic::{Diagnostic, Error, Origin, SourceMap, mistakable};
use crate::kernels::{Array, DType};
use crate::net::declaration::is_word;
use crate::net::proto::{Argument, NetDef, OperatorDef};
use crate::net::signature::{self, Annotation, Axis, Port, Signature};
use crate::net::{Net, encode_origin, tensor_proto, with_stack};
use crate::ops::value::Val;
use crate::ops::{self, OpDef, Rule};

/// The place in Rust source that its operators and errors point at.
#[derive(Clone, Copy)]
pub(super) struct Site<'t> {
    pub tracer: &'t Tracer,
    pub origin: Origin,
}

impl Tracer {
    #[track_caller]
    pub(super) fn site(&self, name: &str) -> Site<'_> {
        Site { tracer: self, origin: self.0.borrow_mut().origin(Location::caller(), name) }
    }
}

impl<'t> Site<'t> {
    pub fn draft(self) -> Draft<'t> {
        Draft { site: self, ops: Vec::new() }
    }

    pub fn error(self, message: impl Into<String>) -> Error {
        self.report(Diagnostic::error(message))
    }

    pub fn report(self, mut report: Diagnostic) -> Error {
        report.origin.get_or_insert(self.origin);
        Error::new(vec![report], self.tracer.0.borrow().shell.sources().clone())
    }

    pub fn traced(self, id: Id) -> Traced<'t> {
        Traced { tracer: self.tracer, id }
    }

    /// The blob of `x`, if this call may read it.
    pub fn blob(self, x: Traced) -> Result<Blob, Error> {
        if !std::ptr::eq(x.tracer, self.tracer) {
            return Err(self.error("this tensor belongs to another `Tracer`"));
        }
        let recorder = self.tracer.0.borrow();
        if !recorder.is_visible(x.id) {
            let error = Diagnostic::error("this tensor was made in a closure that has ended");
            return Err(self.report(error.help("return it from the closure")));
        }
        Ok(recorder.entry(x.id).blob.clone())
    }

    /// An entry of the table that gives a value and needs no sub-net.
    pub fn operator(self, name: &str) -> Result<&'static OpDef, Error> {
        let is_callable = |op: &&OpDef| {
            op.kind != ops::Kind::Generic
                && !matches!(op.rule, Rule::Control)
                && *op.schema.outputs.end() > 0
        };
        ops::find(name).filter(is_callable).ok_or_else(|| {
            let error = Diagnostic::error(format!("the tracer has no operator called `{name}`"));
            self.report(error.suggest(
                name,
                mistakable(name, ops::all().filter(is_callable).map(|op| -> &str { op.name })),
            ))
        })
    }

    pub fn apply(self, kind: &str, arguments: Vec<Arg<'t>>) -> Result<Traced<'t>, Error> {
        let mut draft = self.draft();
        let result = draft.call(kind, arguments)?;
        Ok(draft.record(&[result])?[0])
    }

    pub fn index(self, x: Traced<'t>, items: Vec<Arg<'t>>) -> Result<Traced<'t>, Error> {
        let mut draft = self.draft();
        let inputs = [vec![self.blob(x)?], draft.operands(items)?].concat();
        draft.record_result("Index", inputs)
    }

    pub fn tensor(self, value: Arg<'t>) -> Result<Traced<'t>, Error> {
        match value.0 {
            Kind::Traced(x) => self.blob(x).map(|_| x),
            Kind::List(_) | Kind::Tuple(_) => self.apply("array", vec![value]),
            _ => {
                let mut draft = self.draft();
                let blob = draft.operand(value)?;
                Ok(draft.record(&[blob])?[0])
            }
        }
    }

    pub fn input(self, name: &str, dtype: DType, shape: Arg<'t>) -> Result<Traced<'t>, Error> {
        self.check_name(name, self.tracer.0.borrow().inputs.contains_key(name), "input")?;
        let axes = shape.into_items().into_iter().map(|size| self.axis(size));
        let annotation = Some(Annotation { dtype, axes: axes.collect::<Result<_, _>>()? });
        let id = self
            .tracer
            .0
            .borrow_mut()
            .add_input(Port { annotation, ..Port::named(name) }, self.origin);
        Ok(self.traced(id))
    }

    fn axis(self, size: Arg<'t>) -> Result<Axis, Error> {
        let parse = |text: &str| {
            let [axis] =
                format!("bool[{text}]").parse::<Annotation>().ok()?.axes.try_into().ok()?;
            let is_size = !matches!(axis, Axis::Rest | Axis::Size(signature::Size::Const(..0)));
            (is_size && axis.names().into_iter().all(is_word)).then_some(axis)
        };
        let refuse = |text: &str| self.error(format!("`{text:.80}` is not a size"));
        match size.0 {
            Kind::Int(n) => parse(&n.to_string()).ok_or_else(|| refuse(&n.to_string())),
            Kind::Text(text) => parse(&text).ok_or_else(|| refuse(&text)),
            // An annotation cannot spell every size.
            _ => Ok(parse(&self.size(size)?.to_string()).unwrap_or(Axis::Any)),
        }
    }

    pub fn size(self, size: Arg<'t>) -> Result<Size<'t>, Error> {
        if let Kind::Size(size) = size.0 {
            return Ok(size);
        }
        match self.tensor(size)? {
            of if of.dtype().is_int() && of.shape().is_empty() => Ok(Size { of, axis: None }),
            other => Err(self.error(format!("a size must be one integer, but this is {other}"))),
        }
    }

    fn check_name(self, name: &str, is_taken: bool, noun: &str) -> Result<(), Error> {
        Err(self.error(match is_taken {
            true => format!("there are two {noun}s called `{name}`"),
            false if is_word(name) => return Ok(()),
            false => format!("the name of each {noun} must be an identifier, but one is `{name}`"),
        }))
    }

    pub fn finish(self, name: &str, results: Vec<(&str, Traced<'t>)>) -> Result<Net, Error> {
        let recorder = self.tracer.0.borrow();
        let [(_, steps)] = &recorder.blocks[..] else {
            return Err(
                self.error("a net cannot be finished inside a closure that is being traced")
            );
        };
        let (mut copies, mut ports) = (self.draft(), Vec::<Port>::new());
        for (name, x) in results {
            self.check_name(name, ports.iter().any(|port| port.name == name), "result")?;
            let suffix = if recorder.inputs.contains_key(name) { "$result" } else { "" };
            ports.push(Port { blob: format!("{name}{suffix}"), ..Port::named(name) });
            copies.copy(self.blob(x)?, format!("{name}{suffix}"));
        }
        let params: Vec<_> = recorder.inputs.values().map(|(port, _)| port.clone()).collect();
        let [inputs, outputs]: [Vec<_>; 2] =
            [&params, &ports].map(|ports| ports.iter().map(|port| port.blob.clone()).collect());

        // The steps hold for these types only, also where the net is another's extern.
        let mut op = Vec::from_iter(expectation(&params, &inputs));
        let needed = needed(steps, copies.ops.iter().flat_map(|op| &op.input));
        let kept = steps.iter().zip(needed).filter(|(_, is_needed)| *is_needed);
        with_stack(MAX_NESTING, || {
            op.extend(kept.flat_map(|(step, _)| &step.ops).cloned());
        });
        op.append(&mut copies.ops);
        let (name, external_input, external_output) = (Some(name.into()), inputs, outputs);
        let def = NetDef { name, op, external_input, external_output, ..NetDef::default() };
        let signature = Signature {
            params,
            results: ports,
            globals: Vec::new(),
            checked: true,
            is_python: false,
        };
        Ok(Net::assemble(def, signature, SourceMap::clone(recorder.shell.sources())))
    }
}

fn expectation(params: &[Port], blobs: &[Blob]) -> Option<OperatorDef> {
    let types = params.iter().flat_map(|port| &port.annotation).map(ToString::to_string);
    let arg = vec![
        Argument::strings("names", blobs),
        Argument::strings("types", types),
        Argument::strings("binds", [""; 0]),
    ];
    let (r#type, input, output) = (Some("Expect".into()), blobs.to_vec(), blobs.to_vec());
    (!params.is_empty()).then(|| OperatorDef { r#type, input, output, arg, ..Default::default() })
}

/// Operators that have not been recorded yet.
pub(super) struct Draft<'t> {
    site: Site<'t>,
    pub ops: Vec<OperatorDef>,
}

impl<'t> Draft<'t> {
    pub fn blobs(&self, count: usize) -> Vec<Blob> {
        (0..count).map(|_| self.site.tracer.0.borrow_mut().new_blob()).collect()
    }

    pub fn push(&mut self, kind: &str, input: Vec<Blob>, output: Vec<Blob>, arg: Vec<Argument>) {
        let (r#type, debug_info) = (Some(kind.into()), Some(encode_origin(self.site.origin)));
        self.ops.push(OperatorDef { r#type, input, output, arg, debug_info, ..Default::default() });
    }

    pub fn copy(&mut self, from: Blob, to: Blob) {
        self.push("Copy", vec![from], vec![to], Vec::new());
    }

    /// The first output of an operator, which has as few as it can.
    pub fn compute(&mut self, kind: &str, inputs: Vec<Blob>, arguments: Vec<Argument>) -> Blob {
        let outputs = self.blobs(ops::find(kind).map_or(1, |op| *op.schema.outputs.start()).max(1));
        let first = outputs[0].clone();
        self.push(kind, inputs, outputs, arguments);
        first
    }

    pub fn call(&mut self, kind: &str, arguments: Vec<Arg<'t>>) -> Result<Blob, Error> {
        let (mut inputs, mut keywords) = (Vec::new(), Vec::new());
        for argument in arguments {
            inputs.push(match argument.0 {
                Kind::Keyword(name, _) if keywords.contains(&name) => {
                    return Err(self.site.error(format!("`{kind}` is given `{name}` twice")));
                }
                Kind::Keyword(name, value) => {
                    keywords.push(name);
                    self.operand(*value)?
                }
                _ if keywords.is_empty() => self.operand(argument)?,
                _ => return Err(self.site.error("an argument with no name follows a `keyword`")),
            });
        }
        let keywords = (!keywords.is_empty()).then(|| Argument::strings("keywords", keywords));
        Ok(self.compute(kind, inputs, keywords.into_iter().collect()))
    }

    pub fn operands(&mut self, arguments: Vec<Arg<'t>>) -> Result<Vec<Blob>, Error> {
        arguments.into_iter().map(|argument| self.operand(argument)).collect()
    }

    pub fn operand(&mut self, argument: Arg<'t>) -> Result<Blob, Error> {
        let tensor = |name, array: &Array| Argument::tensor(name, tensor_proto::from_array(array));
        let mut literal = |argument| Ok(self.compute("Literal", Vec::new(), vec![argument]));
        let (kind, items) = match argument.0 {
            Kind::Int(n) => return literal(Argument::int("int", n)),
            Kind::Float(x) => return literal(tensor("float", crate::Tensor::scalar(x).array())),
            Kind::Bool(truth) => return literal(Argument::int("bool", truth.into())),
            Kind::Text(text) => return literal(Argument::string("string", &text)),
            Kind::DType(dtype) => return literal(Argument::string("dtype", dtype.name())),
            Kind::None => return literal(Argument::flag("none")),
            Kind::Ellipsis => return literal(Argument::flag("ellipsis")),
            Kind::Tensor(x) => {
                return Ok(self.compute("Constant", Vec::new(), vec![tensor("value", x.array())]));
            }
            Kind::Traced(x) => return self.site.blob(x),
            Kind::Size(size) => return self.size(size),
            Kind::Tuple(items) => ("Tuple", items),
            Kind::List(items) => ("List", items),
            Kind::Slice(bounds) => ("slice", Vec::from(*bounds)),
            Kind::Keyword(..) => return Err(self.site.error("a `keyword` cannot stand here")),
            Kind::KeepDims(_) => return Err(self.site.error("only a reduction takes `keepdims`")),
            Kind::Factory(_) => return Err(self.site.unsolved()),
            Kind::Misused(why) => return Err(self.site.error(why)),
            Kind::Failed(error) => return Err(error),
        };
        let items = self.operands(items)?;
        Ok(self.compute(kind, items, Vec::new()))
    }

    /// A size is read from an input if one has it, so that no other step is kept for its sake.
    fn size(&mut self, size: Size<'t>) -> Result<Blob, Error> {
        let (site, dim) = (self.site, size.dim());
        if let Some(known) = dim.constant() {
            return self.operand(known.into());
        }
        let inputs: Vec<_> = site.tracer.0.borrow().inputs.values().map(|input| input.1).collect();
        let mut sizes = inputs.into_iter().flat_map(|id| site.traced(id).shape());
        let is_ours = std::ptr::eq(size.of.tracer, site.tracer);
        match sizes.find(|other| is_ours && other.dim().is_same(&dim)).unwrap_or(size) {
            Size { of, axis: Some(axis) } => self.call("size", vec![of.into(), axis.into()]),
            Size { of, axis: None } => site.blob(of),
        }
    }

    /// The tensors in `outputs`.
    pub fn record(self, outputs: &[Blob]) -> Result<Vec<Traced<'t>>, Error> {
        let site = self.site;
        let specialized = site.tracer.0.borrow_mut().specialize(self.ops, outputs);
        let (step, vals, can_fail) = specialized.map_err(|report| site.report(report))?;
        site.keep(step, &vals, can_fail)
    }

    /// The result of one more operator.
    pub fn record_result(mut self, kind: &str, inputs: Vec<Blob>) -> Result<Traced<'t>, Error> {
        let result = self.compute(kind, inputs, Vec::new());
        Ok(self.record(&[result])?[0])
    }

    /// The items of the sequence in `output`, or the one tensor that is there.
    pub fn record_items(self, output: Blob) -> Result<Vec<Traced<'t>>, Error> {
        let site = self.site;
        let specialized = site.tracer.0.borrow_mut().specialize(self.ops, &[output]);
        let (mut step, vals, can_fail) = specialized.map_err(|report| site.report(report))?;
        let Some(items) = vals[0].items() else { return site.keep(step, &vals, can_fail) };
        let mut unpack = site.draft();
        let sequence = std::mem::replace(&mut step.writes, unpack.blobs(items.len()));
        unpack.push("Unpack", sequence, step.writes.clone(), Vec::new());
        step.ops.append(&mut unpack.ops);
        site.keep(step, items, can_fail)
    }
}

impl<'t> Site<'t> {
    /// A result that the specialiser finds to be an older tensor is that one. Then nothing needs
    /// the step, unless it has a check to make.
    fn keep(self, step: Step, vals: &[Val], can_fail: bool) -> Result<Vec<Traced<'t>>, Error> {
        let mut numbers = Vec::new();
        for val in vals {
            let Val::Num(number) = val else {
                let found = val.describe(self.tracer.0.borrow().b());
                let error = Diagnostic::error(format!("the result is {found}, and not one tensor"));
                let help = val.items().map(|_| "`call_many` gives each item");
                return Err(self.report(help.into_iter().fold(error, Diagnostic::help)));
            };
            numbers.push(*number);
        }
        let mut recorder = self.tracer.0.borrow_mut();
        let results = step.writes.iter().zip(numbers).map(|(blob, number)| {
            let twin = recorder.twin(number).filter(|_| !can_fail);
            self.traced(twin.unwrap_or_else(|| recorder.add(blob.clone(), number, self.origin)))
        });
        let results = results.collect();
        recorder.blocks.last_mut().expect("the net's own block stays open").1.push(step);
        Ok(results)
    }
}
