//! The IR as text.

use std::fmt::{self, Display, Write};

use netc_kernels::{Core, DType, scalar};
use rustc_hash::FxHashMap;

use super::{
    Access, Basic, Block, Definition, Function, Instr, Loop, Op, Origin, Program, Type, Value,
};
use crate::recurse;

/// Deeper blocks are not indented further, so that the text stays linear in the function.
const MAX_INDENT: usize = 64;

impl Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (number, function) in self.functions.iter().enumerate() {
            write!(f, "{}function {number}{function}", if number > 0 { "\n" } else { "" })?;
        }
        Ok(())
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut printer =
            Printer { function: self, names: FxHashMap::default(), text: String::new() };
        printer.block(&self.body, 1)?;
        f.write_str(&printer.text)
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.lanes {
            1 => write!(f, "{}", self.dtype),
            lanes => write!(f, "{}x{lanes}", self.dtype),
        }
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let word = |it: &dyn fmt::Debug| {
            format!("{it:?}").to_lowercase().replace('(', "<").replace(')', ">")
        };
        let flag = |is_set: bool, name: &str| is_set.then(|| name.to_owned());
        let number = |name: &str, n: i64, usual: i64| (n != usual).then(|| format!("{name}={n}"));
        let (name, attributes) = match *self {
            Op::Unary(op) => (word(&op), vec![]),
            Op::Binary(op) => (word(&op), vec![]),
            Op::Basic(Basic::Bits(op)) => ("bits".into(), vec![Some(word(&op))]),
            Op::Basic(op) => (word(&op), vec![]),
            Op::Cast(_) => ("cast".into(), vec![]),
            Op::Splat(_) => ("splat".into(), vec![]),
            Op::Load(access @ Access { step, is_masked, is_volatile, offset, .. })
            | Op::Store(access @ Access { step, is_masked, is_volatile, offset, .. }) => (
                if matches!(self, Op::Load(_)) { "load" } else { "store" }.into(),
                vec![
                    flag(access.is_packed(), access.stored.name()),
                    number("step", step.into(), 1),
                    number("offset", offset.into(), 0),
                    flag(is_masked, "masked"),
                    flag(is_volatile, "volatile"),
                ],
            ),
            Op::Position(_) => ("position".into(), vec![]),
            Op::Check { guards, .. } => ("check".into(), vec![flag(guards, "guards")]),
            Op::Call(call) => (
                "call".into(),
                vec![
                    Some(call.callee.to_string()),
                    Some(word(&call.effect)),
                    number("handles", call.handles.into(), 0),
                ],
            ),
            Op::If { is_rare } => ("if".into(), vec![flag(is_rare, "rare")]),
            Op::Loop(Loop { origin, is_independent, step, lanes, parts }) => (
                "loop".into(),
                vec![
                    flag(origin != Origin::User, &word(&origin)),
                    flag(is_independent && origin == Origin::User, "independent"),
                    number("step", step.into(), 1),
                    number("lanes", lanes.into(), 1),
                    number("parts", parts.into(), 1),
                ],
            ),
            Op::Parallel { function, grain } => (
                "parallel".into(),
                vec![Some(function.to_string()), number("grain", grain.into(), 1)],
            ),
            op => (word(&op), vec![]),
        };
        match Vec::from_iter(attributes.into_iter().flatten()).join(", ") {
            attributes if attributes.is_empty() => f.write_str(&name),
            attributes => write!(f, "{name}<{attributes}>"),
        }
    }
}

struct Printer<'f> {
    function: &'f Function,
    names: FxHashMap<Value, usize>,
    text: String,
}

impl Printer<'_> {
    fn block(&mut self, block: &Block, depth: usize) -> fmt::Result {
        let (indent, params) = ("  ".repeat(depth.min(MAX_INDENT)), self.defined(&block.params));
        writeln!(self.text, "({params}):")?;
        for instr in &block.instrs {
            let line = self.instr(instr);
            writeln!(self.text, "{indent}{line}")?;
            for inner in &instr.blocks {
                write!(self.text, "{indent}  block")?;
                recurse(|| self.block(inner, depth + 2))?;
            }
        }
        let results = self.list(&block.results);
        writeln!(self.text, "{indent}{}", format!("yield {results}").trim_end())
    }

    fn instr(&mut self, instr: &Instr) -> String {
        let args = match instr.op.access() {
            Some(_) => {
                let (address, rest) = instr.args.split_at(instr.address().len());
                let axis = |axis: &[Value]| match self.function.known(axis[1]) {
                    Some(1) => self.value(axis[0]),
                    _ => format!("{} * {}", self.value(axis[0]), self.value(axis[1])),
                };
                let axes = Vec::from_iter(address[1..].chunks(2).map(axis)).join(", ");
                let rest =
                    String::from_iter(rest.iter().map(|&it| format!(", {}", self.value(it))));
                format!("{}[{axes}]{rest}", self.value(address[0]))
            }
            None => self.list(&instr.args),
        };
        match self.defined(&instr.outs) {
            outs if outs.is_empty() => format!("{}({args})", instr.op),
            outs => format!("{outs} = {}({args})", instr.op),
        }
    }

    fn defined(&mut self, values: &[Value]) -> String {
        let define = |&value: &Value| {
            self.names.insert(value, self.names.len());
            format!("{}: {}", self.value(value), self.function.ty(value))
        };
        Vec::from_iter(values.iter().map(define)).join(", ")
    }

    fn list(&self, values: &[Value]) -> String {
        Vec::from_iter(values.iter().map(|&value| self.value(value))).join(", ")
    }

    fn value(&self, value: Value) -> String {
        let dtype = self.function.dtype(value);
        match self.function.definition(value) {
            Definition::Ramp(step) => format!("ramp<{step}>"),
            Definition::Constant(bits) if !dtype.is_core() => format!("{dtype}<{bits:#x}>"),
            Definition::Constant(bits) => match dtype.core() {
                Core::Bool => (bits != 0).to_string(),
                Core::Int32 => format!("{}i32", bits as i64),
                Core::Int64 => (bits as i64).to_string(),
                Core::Float32 => format!("{:?}f32", f32::from_bits(bits as u32)),
                Core::Float64 => {
                    format!("{:?}f64", f64::from_bits(scalar::cast(dtype, DType::Float64)(bits)))
                }
            },
            _ => self.names.get(&value).map_or("%?".into(), |number| format!("%{number}")),
        }
    }
}
