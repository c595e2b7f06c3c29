//! The text of an operator, given the texts of its operands.

use super::flow::UNNAMED;
use super::graph::{MAX_COLUMNS, columns};
use crate::diagnostic::{Call, SourceMap};
use crate::export::symbol;
use crate::net::proto::{Argument, OperatorDef, TensorProto};
use crate::net::tensor_proto::to_array;
use crate::tensor::Tensor;

/// A longer list or tensor is not spelled out.
const MAX_ITEMS: usize = 8;
/// A longer call has its keyword arguments on lines of their own.
const CALL_COLUMNS: usize = 40;
const ARGUMENT_COLUMNS: usize = 20;

/// The operator in Python's syntax, if it has any.
pub(super) fn syntax(op: &OperatorDef, operands: &[String]) -> Option<String> {
    if op.argument("keywords").is_some() {
        return None;
    }
    let flag = |name| op.argument(name).is_some_and(|argument| argument.i() != 0);
    let field = || strings(op, "name").next();
    Some(match (op.r#type(), operands) {
        ("Literal" | "Constant", []) => literal(op.arg.first()?),
        ("ConstantFill", [])
            if op.argument("shape").is_none_or(|it| matches!(it.ints[..], [] | [1])) =>
        {
            value(op.argument("value")?)
        }
        ("Tuple", [only]) => format!("({only},)"),
        ("Tuple", items) => format!("({})", items.join(", ")),
        ("List", items) => format!("[{}]", items.join(", ")),
        ("slice", [start, stop, step]) => {
            let [start, stop, step] =
                [start, stop, step].map(|it| if it == "None" { "" } else { it });
            format!("{start}:{stop}{}{step}", if step.is_empty() { "" } else { ":" })
        }
        ("Index", [x, items @ ..]) => format!("{x}[{}]", items.join(", ")),
        ("SetIndex", [x, value, items @ ..]) => format!("{x}[{}] = {value}", items.join(", ")),
        ("AddIndex", [x, value, items @ ..]) => {
            let sign = if flag("subtract") { '-' } else { '+' };
            format!("{x}[{}] {sign}= {value}", items.join(", "))
        }
        ("GetField", [module]) => format!("{module}.{}", field()?),
        ("SetField", [module, value]) => format!("{module}.{} = {value}", field()?),
        ("Append", [list, item]) => format!("{list}.append({item})"),
        ("Insert", [list, at, item]) => format!("{list}.insert({at}, {item})"),
        ("Pop", [list, at @ ..]) => format!("{list}.pop({})", at.join(", ")),
        ("Contains", [all, item]) => format!("{item} in {all}"),
        ("IsNone", [x]) => format!("{x} is None"),
        ("IsSet", [x]) => format!("{x} is given"),
        ("Truth", [x]) if flag("negate") => format!("not {x}"),
        ("Format", values) => {
            let holes = values.iter().map(|value| format!("{{{value}}}")).chain([String::new()]);
            let parts = strings(op, "pieces").zip(holes).map(|(piece, hole)| piece + &hole);
            format!("\"{}\"", parts.collect::<String>().trim_end().replace('\n', "\\n"))
        }
        (name, _) => symbol(name, operands)?,
    })
}

/// The operator as a call, and further lines. Without `positional`, those operands are left out.
pub(super) fn call(
    op: &OperatorDef,
    operands: &[String],
    positional: bool,
) -> (String, Vec<String>) {
    let keywords: Vec<_> = strings(op, "keywords").collect();
    let (plain, named) = operands.split_at(operands.len().saturating_sub(keywords.len()));
    let named = keywords.iter().zip(named).map(|(name, value)| format!("{name}={value}"));
    let arguments = op.arg.iter().filter(|it| it.name() != "keywords" && it.subnets().count() == 0);
    let named: Vec<_> =
        named.chain(arguments.map(|it| format!("{}={}", it.name(), value(it)))).collect();
    let name = op.r#type();
    if !positional {
        return (name.into(), wrap(named));
    }
    let whole = format!("{name}({})", [plain, &named].concat().join(", "));
    let head = format!("{name}({})", plain.join(", "));
    if columns(&whole) <= CALL_COLUMNS {
        (whole, Vec::new())
    } else if columns(&head) <= MAX_COLUMNS {
        (head, wrap(named))
    } else {
        (name.into(), wrap([plain, &named].concat()))
    }
}

/// An inlined call, with those of its arguments that are short and are no calls themselves.
pub(super) fn inlined(call: &Call, sources: &SourceMap) -> String {
    let site = call.site.span;
    let given = call.arguments.iter().map(|argument| argument.1);
    let given =
        given.filter(|it| it.file == site.file && (site.start..site.end).contains(&it.start));
    let shown = given.map(|span| sources.snippet(span)).map(|text| {
        if text.len() > ARGUMENT_COLUMNS || text.contains(['(', '\n']) { UNNAMED } else { text }
    });
    format!("{}({})", call.callee, Vec::from_iter(shown).join(", "))
}

fn wrap(items: Vec<String>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut().filter(|line| columns(line) + 2 + columns(&item) <= CALL_COLUMNS) {
            Some(line) => line.extend([", ", &item]),
            None => lines.push(item),
        }
    }
    lines
}

/// The texts of an argument, which has one or a list.
pub(super) fn strings(op: &OperatorDef, name: &str) -> impl Iterator<Item = String> {
    let all = op.argument(name).into_iter().flat_map(|it| it.s.iter().chain(&it.strings));
    all.map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

fn literal(argument: &Argument) -> String {
    match argument.name() {
        "bool" => if argument.i() == 0 { "False" } else { "True" }.into(),
        "dtype" => String::from_utf8_lossy(argument.s()).into(),
        "imaginary" => value(argument) + "j",
        "none" => "None".into(),
        "ellipsis" => "...".into(),
        _ => value(argument),
    }
}

fn value(argument: &Argument) -> String {
    let Argument { f, i, s, t, floats, ints, strings, .. } = argument;
    let string = |bytes: &Vec<u8>| format!("{:?}", String::from_utf8_lossy(bytes));
    let float = |value: &f32| format!("{value:?}");
    let one = f.as_ref().map(float).or(i.map(|i| i.to_string())).or(s.as_ref().map(string));
    one.or_else(|| t.as_deref().map(tensor)).unwrap_or_else(|| {
        match floats.len() + ints.len() + strings.len() {
            ..=MAX_ITEMS => {
                let items = floats.iter().map(float).chain(ints.iter().map(i64::to_string));
                format!("[{}]", Vec::from_iter(items.chain(strings.iter().map(string))).join(", "))
            }
            count => format!("[{count} values]"),
        }
    })
}

fn tensor(tensor: &TensorProto) -> String {
    let is_small = matches!(tensor.dims[..], [] | [0..=4]);
    let small = is_small.then(|| Tensor::from_array(to_array(tensor).ok()?).ok()).flatten();
    small.map_or_else(|| format!("tensor{:?}", tensor.dims), |tensor| tensor.to_string())
}
