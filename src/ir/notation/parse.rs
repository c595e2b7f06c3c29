//! From text to a graph, through the builder, which infers the types again. Those that the text gives
//! to results may be left out.

use rustc_hash::FxHashMap;

use super::print::{spelling, suffix};
use crate::ir::{
    Block, Builder, Built, Dim, Draw, Instr, Items, ListOp, Op, Problem, Shared, Subscript,
    TensorType, Text, Type, Value,
};
use crate::kernels::{BinaryOp, Bits, DType, ReduceOp, Scalar, UnaryOp, from_bits};
use crate::tensor::Number;

/// The body, and the names of its parameters. An instruction whose text does not say all of it, such
/// as an opaque primitive or a custom operator, must be among the `known`.
pub(crate) fn parse(
    b: &mut Builder,
    text: &str,
    known: &[Op],
) -> Built<(Block, Vec<(String, Value)>)> {
    let is_code = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with('#');
    let mut lines = text.lines().filter(is_code).peekable();
    let [graph] = &outline(&mut lines, 0)[..] else { return Err(unexpected("one `graph`", text)) };
    let mut parser = Parser { values: FxHashMap::default(), known };
    let params = Vec::from_iter(graph.params()?.into_iter().map(declaration));
    for (name, _) in params.iter().filter(|(_, of)| *of == "size") {
        parser.values.insert(name, b.symbol(name.strip_prefix('%')));
    }
    for (name, of) in params.iter().filter(|(_, of)| *of != "size") {
        let of = parser.tensor_type(b, of)?;
        parser.values.insert(name, b.input(Type::Tensor(of)));
    }
    let inputs = Vec::from_iter(params.iter().map(|(name, _)| parser.values[name]));
    let (mut scope, results) = b.scoped(|b| parser.block(b, graph, &inputs))?;
    let names = params.iter().map(|(name, _)| name[1..].to_owned()).zip(inputs.clone()).collect();
    (scope.block.params, scope.block.results) = (inputs, results);
    Ok((scope.block, names))
}

/// A line, and those that are indented under it.
struct Line<'t> {
    text: &'t str,
    inner: Vec<Line<'t>>,
}

fn outline<'t>(
    lines: &mut std::iter::Peekable<impl Iterator<Item = &'t str>>,
    least: usize,
) -> Vec<Line<'t>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut found = Vec::new();
    while let Some(line) = lines.next_if(|line| indent(line) >= least) {
        found.push(Line { text: line.trim(), inner: outline(lines, indent(line) + 1) });
    }
    found
}

impl<'t> Line<'t> {
    fn params(&self) -> Built<Vec<&'t str>> {
        let inside = self.text.split_once('(').and_then(|(_, rest)| rest.strip_suffix("):"));
        Ok(items(inside.ok_or_else(|| unexpected("the head of a block", self.text))?))
    }
}

struct Parser<'t> {
    values: FxHashMap<&'t str, Value>,
    known: &'t [Op],
}

impl<'t> Parser<'t> {
    fn bind(&mut self, names: &[&'t str], values: &[Value], line: &str) -> Built<()> {
        if names.len() != values.len() {
            return Err(unexpected(&format!("{} names", values.len()), line));
        }
        self.values
            .extend(names.iter().map(|name| declaration(name).0).zip(values.iter().copied()));
        Ok(())
    }

    fn block(&mut self, b: &mut Builder, head: &Line<'t>, params: &[Value]) -> Built<Vec<Value>> {
        self.bind(&head.params()?, params, head.text)?;
        for line in &head.inner {
            if let Some(results) = line.text.strip_prefix("yield") {
                return self.operands(b, results);
            }
            self.instr(b, line)?;
        }
        Err(unexpected("a `yield` in the block", head.text))
    }

    fn instr(&mut self, b: &mut Builder, line: &Line<'t>) -> Built<()> {
        let named = line.text.split_once(" = ").filter(|_| line.text.starts_with('%'));
        let (outs, call) = named.unwrap_or(("", line.text));
        let parts = call.strip_suffix(')').and_then(|call| call.rsplit_once('('));
        let (op, args) = parts.ok_or_else(|| unexpected("an instruction", line.text))?;
        let (args, can_fail) = (self.operands(b, args)?, op.ends_with('?'));
        let values = match (op.trim_end_matches('?'), &line.inner[..]) {
            ("if", arms @ [_, _]) => {
                b.branch(args[0], &mut |b, taken| self.block(b, &arms[usize::from(!taken)], &[]))?
            }
            ("loop", [body]) => {
                b.repeat_while(&args, &mut |b, params| self.block(b, body, params))?.into_vec()
            }
            ("custom", parts @ [_, _]) => {
                b.custom(&args, &mut |b, which, params| self.block(b, &parts[which], params))?
            }
            (text, _) => {
                let known = self.known.iter().find(|op| spelling(op) == text).cloned();
                let op = known
                    .or_else(|| op_of(text))
                    .ok_or_else(|| unexpected("an operation", text))?;
                b.infer(&op, &args)?;
                b.re_emit(&Instr { can_fail, ..Instr::new(op, &[], &[], b.site) }, &args)?
                    .into_vec()
            }
        };
        self.bind(&items(outs), &values, line.text)
    }

    fn operands(&self, b: &mut Builder, text: &str) -> Built<Vec<Value>> {
        items(text).into_iter().map(|text| self.operand(b, text)).collect()
    }

    fn operand(&self, b: &mut Builder, text: &str) -> Built<Value> {
        let unknown = || unexpected("a value", text);
        if let Some((of, elements)) = text.strip_suffix('}').and_then(|text| text.split_once('{')) {
            let of = self.tensor_type(b, of)?;
            let bits: Option<Vec<_>> =
                items(elements).iter().map(|text| bits(of.dtype, text)).collect();
            let (shape, bits) = of
                .exact_shape()
                .zip(bits.filter(|bits| Some(bits.len()) == of.exact_len()))
                .ok_or_else(unknown)?;
            return Ok(b.array(from_bits(of.dtype, &shape, &bits)?));
        }
        let single = |dtype| Some((dtype, bits(dtype, text.strip_suffix(&suffix(dtype))?)?));
        match DType::ALL.into_iter().find_map(single) {
            Some((dtype, bits)) => Ok(b.single(dtype, bits, 0)),
            None => self.values.get(text).copied().ok_or_else(unknown),
        }
    }

    /// Each size is a constant or a value.
    fn tensor_type(&self, b: &mut Builder, text: &str) -> Built<TensorType> {
        let (dtype, dims) = text.trim_end_matches(']').split_once('[').unwrap_or((text, ""));
        let dtype = DType::from_name(dtype).ok_or_else(|| unexpected("a type", text))?;
        let dims: Vec<Dim> =
            self.operands(b, dims)?.into_iter().map(|size| b.dim_of(size)).collect();
        Ok(TensorType::new(dtype, dims))
    }
}

fn bits(dtype: DType, text: &str) -> Option<Bits> {
    match dtype {
        DType::Bool => text.parse().ok().map(bool::to_register),
        DType::Float32 => text.parse().ok().map(f32::to_register),
        _ if dtype.is_complex() || dtype.is_int() && text.parse::<i128>().is_err() => None,
        _ => Number::parse(text)?.ok()?.to(dtype),
    }
}

/// Tries each operation that the attributes could belong to, so that only printing knows the names.
fn op_of(text: &str) -> Option<Op> {
    let inside = text.split_once('<').and_then(|(_, rest)| rest.strip_suffix('>')).unwrap_or("");
    let words = items(inside);
    let numbers: Vec<usize> = words.iter().flat_map(|word| word.parse()).collect();
    let (axis, keep) = (numbers.first().copied().unwrap_or(0), words.contains(&"keep"));
    let axes = numbers.iter().fold(0, |axes, axis| axes | 1u32.unbounded_shl(*axis as u32));
    let subscript: Items = words.iter().filter_map(|word| item_of(word)).collect();
    let dtype = words.first().and_then(|word| DType::from_name(word)).unwrap_or(DType::Bool);
    let known = words.iter().skip(1).map(|word| *word == "_").collect();

    let mut ops = vec![
        Op::Select,
        Op::Reshape,
        Op::Broadcast,
        Op::SumTo,
        Op::Iota,
        Op::NonZero,
        Op::MatMul,
        Op::Solve,
        Op::Cholesky,
    ];
    ops.extend([
        Op::Identity,
        Op::StopGradient,
        Op::Box,
        Op::Unbox,
        Op::Cast(dtype),
        Op::Size(axis),
    ]);
    ops.extend([Op::Transpose(numbers.into()), Op::Index(subscript.clone())]);
    ops.extend(
        [Draw::Uniform(dtype), Draw::Normal(dtype), Draw::Integers, Draw::Permutation]
            .map(Op::Random),
    );
    ops.extend(UnaryOp::ALL.map(Op::Unary));
    ops.extend(BinaryOp::ALL.into_iter().flat_map(|op| [Op::Binary(op), Op::Exact(op)]));
    for op in [ReduceOp::Sum, ReduceOp::Prod, ReduceOp::Max, ReduceOp::Min] {
        ops.extend([Op::Reduce { op, axes, keep }, Op::Scan { op, axis }]);
    }
    use ListOp::*;
    ops.extend(
        [New { dtype, known }, Push, Pop, Get, Set, Len, Sizes(axis), Peek, Clear, AddAt, Add]
            .map(Op::List),
    );
    ops.extend([Insert, Remove].map(Op::List));
    for flag in [false, true] {
        ops.extend([
            Op::Join { axis, stack: flag },
            Op::List(Join { axis, stack: flag }),
            Op::Softmax { log: flag },
        ]);
        ops.extend([
            Op::ArgReduce { largest: flag, axis, keep },
            Op::Update { items: subscript.clone(), add: flag },
        ]);
        if let Ok(pattern) = serde_json::from_str::<String>(inside) {
            let text = Shared::new(Text { is_assertion: flag, ..Text::pattern(&pattern) });
            ops.extend([Op::Check(text.clone()), Op::Print { text, every: 1 }]);
        }
    }
    ops.into_iter().find(|op| spelling(op) == text)
}

fn item_of(word: &str) -> Option<Subscript<()>> {
    let mut bounds = word.split(':').map(|bound| (bound == "_").then_some(()));
    Some(match word {
        "_" => Subscript::At(()),
        "[_]" => Subscript::Take(()),
        "new" => Subscript::NewAxis,
        _ => Subscript::Slice {
            start: bounds.next()?,
            stop: bounds.next()?,
            step: bounds.next().flatten(),
        },
    })
}

/// The name and the type, which may be empty.
fn declaration(text: &str) -> (&str, &str) {
    text.split_once(": ").unwrap_or((text, ""))
}

/// Splits at the commas that are outside brackets.
fn items(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let parts = text.split(|c| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        c == ',' && depth == 0
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).collect()
}

fn unexpected(wanted: &str, found: &str) -> Problem {
    Problem::misuse(format!("expected {wanted}, but found `{found}`"))
}
