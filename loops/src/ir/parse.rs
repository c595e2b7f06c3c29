//! Reads the text of `print` for a function on scalars, through the builder. It panics on a mistake.
//!
//! Values may have any names, and need types only if they are the function's parameters or come from a
//! load or a call. A parameter of type `size` is an int64 that is the size of an axis. `#` starts a
//! comment, and the site of an instruction is its line.

use netc_kernels::{BinaryOp, Bits, DType, UnaryOp};
use rustc_hash::FxHashMap;

use super::{Access, Builder, Call, Effect, Function, Loop, Op, Origin, Type, Value, Values};

pub(crate) fn parse(text: &str) -> Function {
    let lines = text.lines().map(|line| line.split('#').next().unwrap().trim()).zip(1..);
    let lines = Vec::from_iter(lines.filter(|line| !line.0.is_empty())).into_iter();
    let mut parser = Parser { b: Builder::default(), lines, names: FxHashMap::default() };
    for (name, ty) in parser.header() {
        let value =
            parser.b.param(Type::scalar(if ty == "size" { DType::Int64 } else { dtype(ty) }));
        if ty == "size" {
            parser.b.assume(value, 0, 1 << 40);
        }
        parser.names.insert(name, value);
    }
    let results = parser.block();
    assert_eq!(parser.lines.next(), None, "the function has ended");
    parser.b.finish(&results)
}

struct Parser<'t> {
    b: Builder,
    lines: std::vec::IntoIter<(&'t str, u32)>,
    names: FxHashMap<&'t str, Value>,
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Names, each with its type or with nothing.
fn declarations(text: &str) -> Vec<(&str, &str)> {
    list(text).map(|item| item.split_once(": ").unwrap_or((item, ""))).collect()
}

fn dtype(name: &str) -> DType {
    let found = DType::ALL.into_iter().find(|dtype| dtype.to_string() == name);
    found.unwrap_or_else(|| panic!("`{name}` is no dtype"))
}

/// What comes before `open`, and what is between that and the last `close`.
fn bracketed(text: &str, open: char, close: char) -> (&str, &str) {
    let (before, rest) = text.split_once(open).unwrap_or((text, ""));
    (before, rest.rsplit_once(close).map_or("", |it| it.0))
}

struct Attributes<'t>(&'t str);

impl Attributes<'_> {
    fn has(&self, name: &str) -> bool {
        list(self.0).any(|it| it == name)
    }

    fn number(&self, name: &str) -> Option<u8> {
        list(self.0).find_map(|it| it.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
    }

    /// The one that is named, if any is.
    fn among<T: std::fmt::Debug, const N: usize>(&self, all: [T; N]) -> Option<T> {
        all.into_iter().find(|it| self.has(&format!("{it:?}").to_lowercase()))
    }
}

impl<'t> Parser<'t> {
    fn header(&mut self) -> Vec<(&'t str, &'t str)> {
        declarations(bracketed(self.lines.next().expect("a block follows").0, '(', ')').1)
    }

    fn bind(&mut self, names: &[(&'t str, &str)], values: &[Value]) {
        assert_eq!(names.len(), values.len(), "{names:?} are too few or too many");
        self.names.extend(names.iter().map(|it| it.0).zip(values.iter().copied()));
    }

    fn value(&mut self, text: &str) -> Value {
        let float = |number: &str| number.parse::<f64>().unwrap();
        match text.split_at(text.len().saturating_sub(3)) {
            _ if text.starts_with('%') => {
                *self.names.get(text).unwrap_or_else(|| panic!("{text} is not defined"))
            }
            _ if let Ok(truth) = text.parse() => self.b.bool(truth),
            (number, "i32") => {
                self.b.constant(DType::Int32, number.parse::<i64>().unwrap() as Bits)
            }
            (number, "f32") => self.b.number(Type::scalar(DType::Float32), float(number)),
            (number, "f64") => self.b.number(Type::scalar(DType::Float64), float(number)),
            _ => self.b.int(text.parse().unwrap_or_else(|_| panic!("`{text}` is no value"))),
        }
    }

    /// An address becomes its pointer, subscripts and strides.
    fn operands(&mut self, text: &str) -> Values {
        let Some((pointer, rest)) = text.split_once('[') else {
            return list(text).map(|it| self.value(it)).collect();
        };
        let (axes, rest) = rest.split_once(']').expect("the address ends");
        let axes = list(axes)
            .flat_map(|axis| <[_; 2]>::from(axis.split_once(" * ").unwrap_or((axis, "1"))));
        [pointer].into_iter().chain(axes).chain(list(rest)).map(|it| self.value(it)).collect()
    }

    /// Reads up to the `yield`, and gives its operands.
    fn block(&mut self) -> Values {
        loop {
            let (line, site) = self.lines.next().expect("a block ends with `yield`");
            if let Some(results) = line.strip_prefix("yield") {
                return self.operands(results);
            }
            let (outs, instr) = line.split_once(" = ").unwrap_or(("", line));
            let (outs, (op, args)) = (declarations(outs), bracketed(instr, '(', ')'));
            let ((name, attributes), args) = (bracketed(op, '<', '>'), self.operands(args));
            self.b.site = site;
            let values = self.instr(name, &Attributes(attributes), &args, &outs);
            self.bind(&outs, &values);
        }
    }

    fn instr(
        &mut self,
        name: &str,
        with: &Attributes,
        args: &[Value],
        outs: &[(&str, &str)],
    ) -> Values {
        let access = |dtype| Access { is_volatile: with.has("volatile"), ..Access::scalar(dtype) };
        let first_number = || list(with.0).next().and_then(|it| it.parse().ok()).expect("a number");
        let b = &mut self.b;
        let out = match name {
            "if" => return self.branch(args[0], with.has("rare")),
            "loop" => return self.repeat(args, with),
            "call" => {
                let effect = with.among([Effect::Reads, Effect::Writes, Effect::Ordered]).unwrap();
                let handles = with.number("handles").unwrap_or(0);
                let types = Vec::from_iter(outs.iter().map(|out| Type::scalar(dtype(out.1))));
                return b.call(Call { callee: first_number(), effect, handles }, args, &types);
            }
            "check" => {
                b.check(0, with.has("guards"), args[0], &args[1..]);
                None
            }
            "store" => {
                let (&value, address) = args.split_last().unwrap();
                b.store_with(access(b.dtype(value)), address, value);
                None
            }
            "load" => Some(b.load_with(access(dtype(outs[0].1)), args)),
            "position" => Some(b.position(0, args[0], args[1])),
            "scratch" => Some(b.scratch(first_number() as usize)),
            "cast" => Some(b.cast(args[0], dtype(outs[0].1))),
            _ => {
                let op = (UnaryOp::ALL.map(Op::Unary).into_iter())
                    .chain(BinaryOp::ALL.map(Op::Binary))
                    .chain([Op::Select, Op::Fma, Op::Lesser, Op::Greater])
                    .find(|op| op.to_string() == name);
                Some(b.pure(op.unwrap_or_else(|| panic!("`{name}` is no instruction")), args))
            }
        };
        out.into_iter().collect()
    }

    fn branch(&mut self, condition: Value, is_rare: bool) -> Values {
        let site = self.b.site;
        let arms = [true, false].map(|truth| {
            self.header();
            self.b.open_arm(condition, truth);
            let results = self.block();
            let mut arm = self.b.close();
            arm.results = results;
            arm
        });
        self.b.site = site;
        self.b.branch(condition, is_rare, arms)
    }

    fn repeat(&mut self, args: &[Value], with: &Attributes) -> Values {
        let origin = with.among([Origin::Operator, Origin::Sequence, Origin::Rare]);
        let mut info = Loop::new(origin.unwrap_or(Origin::User));
        info.is_independent |= with.has("independent");
        info.lanes = with.number("lanes").unwrap_or(1).into();
        info.parts = with.number("parts").unwrap_or(1);
        let (site, names) = (self.b.site, self.header());
        let params = self.b.open_loop(args[0], args[1], args[2], &args[3..]);
        self.bind(&names, &params);
        let results = self.block();
        self.b.site = site;
        self.b.close_loop_as(info, results[0], &results[1..])
    }
}
