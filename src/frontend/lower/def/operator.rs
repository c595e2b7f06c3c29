//! Calls of built-ins, and of Caffe2's operators by name.

use super::code::{Arg, Op};
use super::fold;
use super::lowerer::Lowerer;
use super::value::{Const, Given, Value};
use crate::diagnostic::{Diagnostic, Span, plural};
use crate::frontend::lower::describe_count;
use crate::net::proto::{Argument, DataType};
use crate::ops::{self, InPlace, Kind, OpDef};

/// The built-ins that are also Python's operators on lists. Called by name they are NumPy's, so
/// their operands go through `positive`, which makes a tensor of a list.
const LIST_OPERATORS: [&str; 8] =
    ["add", "multiply", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal"];

impl Lowerer<'_> {
    pub fn call_operator(
        &mut self,
        name: &'static str,
        mut given: Vec<Given>,
        span: Span,
        wanted: Option<usize>,
    ) -> Value {
        if let Some(op) = ops::find(name).filter(|op| op.kind != Kind::Builtin) {
            return self.call_by_schema(op, given, span, wanted);
        }
        if let Some(value) = self.reduce_generator(name, &given, span) {
            return value;
        }
        match name {
            "uniform" | "normal" => self.check_draw(name, &given, span),
            _ if LIST_OPERATORS.contains(&name) => {
                for given in given.iter_mut().filter(|it| !matches!(it.value, Value::Const(_))) {
                    given.value =
                        self.apply("positive", std::slice::from_ref(&given.value), given.span);
                }
            }
            _ => {}
        }
        if given.iter().all(|given| given.keyword.is_none()) {
            let values: Vec<_> = given.iter().map(|given| &given.value).collect();
            if let Some(folded) = fold::builtin(name, &values) {
                let converts = matches!(name, "float32" | "float64");
                return if converts { self.apply(name, &[folded], span) } else { folded };
            }
        }
        if given.iter().any(|given| !given.value.is_data()) {
            match name {
                "enumerate" | "zip" | "reversed" => {
                    return self.iterate_functions(name, &given, span);
                }
                "einsum" if self.call_factories(&mut given, span).is_none() => {
                    return Value::Unknown;
                }
                _ => {}
            }
        }
        let op = self.with_inputs(self.op(name, &[], &[], span), &given);
        Value::Blob(self.produce(op))
    }

    /// Refuses NumPy's order, as in `uniform(1, 5)`, which would make a shape of the first number.
    fn check_draw(&mut self, name: &str, given: &[Given], span: Span) {
        let positional = given.iter().take_while(|it| it.keyword.is_none()).count();
        let [first, _, ..] = given else { return };
        let is_zero = positional == 1 && first.value.as_int() == Some(0);
        let is_unsure = matches!(first.value, Value::Blob(_));
        let is_number = matches!(first.value, Value::Const(Const::Int(_) | Const::Float(_)));
        if positional < 2 && !is_zero || !is_number && !is_unsure {
            return;
        }
        let text = |at: usize| {
            let text = given.get(at).map(|it| self.sources.snippet(it.span));
            text.filter(|it| it.len() <= 20 && !it.contains('\n')).unwrap_or("...")
        };
        let size = match given.get(2).map(|size| &size.value) {
            None => "[]".into(),
            Some(Value::Sequence(_)) => text(2).into(),
            Some(_) => format!("[{}]", text(2)),
        };
        let message =
            format!("the shape comes first in `{name}`, but this starts with a single number");
        let (first_text, second) = (text(0), text(1));
        let mut help =
            format!("for NumPy's meaning write `{name}({size}, {first_text}, {second})`");
        if is_unsure || first.value.as_int().is_some_and(|count| count > 0) {
            help += &format!("; if `{first_text}` is a count, write `[{first_text}]`");
        }
        if is_number {
            return drop(self.report(Diagnostic::error(message).at(span).help(help)));
        }
        let rank = self.apply("ndim", std::slice::from_ref(&first.value), span);
        let is_single = self.apply("equal", &[rank, Value::int(0)], span);
        let is_single = self.operand(&is_single, span);
        self.refuse_if(&[is_single], &message, &help, span);
    }

    fn with_inputs(&mut self, mut op: Op, given: &[Given]) -> Op {
        op.inputs.extend(given.iter().map(|given| self.operand(&given.value, given.span)));
        let keywords: Vec<_> = given.iter().filter_map(|given| given.keyword.clone()).collect();
        if keywords.is_empty() { op } else { op.with("keywords", Arg::Strings(keywords)) }
    }

    fn call_by_schema(
        &mut self,
        def: &OpDef,
        given: Vec<Given>,
        span: Span,
        wanted: Option<usize>,
    ) -> Value {
        let (name, schema) = (def.name, &def.schema);
        let inputs = given.iter().filter(|given| given.keyword.is_none()).count();
        if !schema.inputs.contains(&inputs) {
            let takes = describe_count(&schema.inputs, "input");
            return self.error(span, format!("`{name}` takes {takes}, but is given {inputs}"));
        }
        let (least, most) = (*schema.outputs.start(), *schema.outputs.end());
        let wanted = wanted.filter(|_| most > 1);
        if let Some(wanted) = wanted.filter(|wanted| *wanted > most) {
            let gives = describe_count(&schema.outputs, "output");
            return self.error(span, format!("`{name}` gives {gives}, but {wanted} are unpacked"));
        }
        let outputs = self.code.temporaries(wanted.unwrap_or(1).clamp(least, most));
        let (mut op, mut computed) = (self.op(name, &[], &outputs, span), Vec::new());
        for given in given {
            match given.keyword.as_deref().map(|name| plain_argument(name, &given.value)) {
                Some(_) if given.value.is_none() => {}
                Some(Some(argument)) => {
                    let items = given.value.size() * size_of::<String>();
                    self.spend_text(items + prost::Message::encoded_len(&argument), span);
                    op = op.with("", Arg::Ready(Box::new(argument)));
                }
                _ => computed.push(given),
            }
        }
        let mut op = self.with_inputs(op, &computed);
        // Not every operator may write over an input, so these never become variables.
        for output in &outputs {
            self.code.pin(*output);
        }
        if let (InPlace::Required, Some(input), Some(&output)) =
            (schema.in_place, op.inputs.first_mut(), outputs.first())
        {
            self.write(output, &Value::Blob(std::mem::replace(input, output)), span);
        }
        self.emit(op);
        let mut outputs = outputs.into_iter().map(Value::Blob);
        match wanted {
            Some(wanted) => Value::tuple(outputs.take(wanted)),
            None => outputs.next().unwrap_or(Value::NONE),
        }
    }

    /// `enumerate`, `zip` or `reversed` of a sequence that holds functions, as a tuple.
    fn iterate_functions(&mut self, name: &str, given: &[Given], span: Span) -> Value {
        let len = |given: &Given| match &given.value {
            Value::Range(range) => Some(range.len()),
            value => value.items().map(<[Value]>::len),
        };
        let start = given.get(1).map_or(Some(0), |start| start.value.as_int());
        let (Some(count), true) = (
            given.iter().filter_map(len).min(),
            name == "zip"
                || given.len() == 1
                || name == "enumerate" && given.len() == 2 && start.is_some(),
        ) else {
            return self.error(span, format!("`{name}` cannot take these arguments"));
        };
        self.spend(0, count.saturating_mul(given.len()), span);
        if self.is_halted {
            return Value::Unknown;
        }
        let mut item = |given: &Given, at: usize| match (&given.value, Value::int(at as i64)) {
            (Value::Range(range), _) => Value::int(range.at(at)),
            (value, at) => fold::item(value, &at)
                .unwrap_or_else(|| self.apply("Index", &[value.clone(), at], given.span)),
        };
        let items = (0..count).map(|at| match name {
            "zip" => Value::tuple(given.iter().map(|given| item(given, at))),
            "reversed" => item(&given[0], count - 1 - at),
            _ => Value::tuple([
                Value::int(start.unwrap_or(0).wrapping_add(at as i64)),
                item(&given[0], at),
            ]),
        });
        let items = items.collect();
        self.sequence(items, false, span)
    }

    /// Replaces each operand of `einsum` that is a function by its value for the shape it must have.
    fn call_factories(&mut self, given: &mut Vec<Given>, span: Span) -> Option<()> {
        let Value::Const(Const::Str(equation)) = &given[0].value else {
            self.error(
                given[0].span,
                "with a function as an operand, the equation must be a constant",
            );
            return None;
        };
        let terms = ops::einsum_terms(equation);
        let operands =
            given.iter().filter(|given| given.keyword.is_none()).count().saturating_sub(1);
        if terms.len() != operands {
            let (terms, operands) = (plural(terms.len(), "term"), plural(operands, "operand"));
            self.error(span, format!("the equation has {terms}, but `einsum` is given {operands}"));
            return None;
        }
        for (at, term) in (1..).zip(&terms) {
            let (Value::Function(factory), place) = (&given[at].value, given[at].span) else {
                continue;
            };
            let sizes =
                term.iter().map(|letter| self.size_of_letter(*letter, &terms, given, place));
            let shape = Value::tuple(sizes.collect::<Option<Vec<_>>>()?);
            given[at].value =
                self.call(*factory, vec![Given::positional(shape, place)], place, None);
        }
        // The operands now carry every size that a keyword gave.
        let is_letter = |name: &str| terms.iter().flatten().any(|&it| name.chars().eq([it]));
        given.retain(|given| !given.keyword.as_deref().is_some_and(is_letter));
        Some(())
    }

    fn size_of_letter(
        &mut self,
        letter: char,
        terms: &[Vec<char>],
        given: &[Given],
        span: Span,
    ) -> Option<Value> {
        if letter == '.' {
            self.error(
                span,
                "the shape of this operand cannot be solved, since its term has `...`",
            );
            return None;
        }
        if let Some(size) =
            given.iter().find(|it| it.keyword.as_deref() == Some(&letter.to_string()))
        {
            return Some(size.value.clone());
        }
        for (term, operand) in terms.iter().zip(&given[1..]).filter(|(_, it)| it.value.is_data()) {
            let Some(axis) = ops::einsum_axis(term, letter) else { continue };
            let shape = self.apply("shape", std::slice::from_ref(&operand.value), operand.span);
            return Some(self.apply("Index", &[shape, Value::int(axis)], operand.span));
        }
        let error = Diagnostic::error(format!("no operand gives the size of `{letter}`")).at(span);
        self.report(error.help(format!("give it as a keyword, as in `{letter}=64`")));
        None
    }
}

/// A constant as Caffe2 writes an argument.
fn plain_argument(name: &str, value: &Value) -> Option<Argument> {
    if let Some(items) = value.items() {
        let ints = items.iter().map(integer).collect::<Option<Vec<_>>>();
        let floats = || items.iter().map(float).collect::<Option<Vec<_>>>();
        let strings = || items.iter().map(string).collect::<Option<Vec<_>>>();
        return (ints.map(|ints| Argument::ints(name, ints)))
            .or_else(|| Some(Argument::floats(name, floats()?)))
            .or_else(|| Some(Argument::strings(name, strings()?)));
    }
    (integer(value).map(|value| Argument::int(name, value)))
        .or_else(|| Some(Argument::float(name, float(value)?)))
        .or_else(|| Some(Argument::string(name, string(value)?)))
}

fn integer(value: &Value) -> Option<i64> {
    match value {
        Value::Const(Const::Int(value) | Const::Int64(value)) => Some(*value),
        Value::Const(Const::Bool(value)) => Some((*value).into()),
        Value::Const(Const::DType(dtype)) => Some(DataType::of(dtype.settled()) as i64),
        _ => None,
    }
}

fn float(value: &Value) -> Option<f32> {
    match value {
        Value::Const(Const::Float(value)) => Some(*value as f32),
        Value::Const(Const::Float32(value)) => Some(*value),
        Value::Const(Const::Int(value)) => Some(*value as f32),
        _ => None,
    }
}

fn string(value: &Value) -> Option<&str> {
    if let Value::Const(Const::Str(text)) = value { Some(text) } else { None }
}
