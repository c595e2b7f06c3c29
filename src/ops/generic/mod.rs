//! The operators that only the `.def` compiler writes: values, subscripts, checks and text.

mod expect;
mod host;
mod list;
mod sharing;
mod subscript;
mod text;

use std::rc::Rc;

pub(crate) use expect::Dimensions;
pub(super) use subscript::item_at;
pub(crate) use subscript::tensor_items;
pub(crate) use text::as_text;

use super::Rule::{Changing, Control, Structural, Typed};
use super::builtin::{Trips, append, contains, long_literal, part};
use super::value::{Num, NumType, Val};
use super::{Call, InPlace, Kind, MANY, OpDef, Rule, Schema};
use crate::diagnostic::{nearest, plural};
use crate::ir::{Builder, Built, Problem};
use crate::kernels::{Array, BinaryOp, Complex, DType, UnaryOp};

/// The operator that stands for each of an application's own.
pub(crate) const HOST: &str = "Host";

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    generic("Literal", [0, 0, 1, 1], "A weak number, a string, a dtype, `None` or `...`.", Typed(literal)),
    generic("Constant", [0, 0, 1, 1], "The tensor in the argument `value`, which may be `weak`.", Typed(constant)),
    generic("Tuple", [0, MANY, 1, 1], "A tuple of the inputs.", Structural(|_, c| Ok(Val::Tuple(c.inputs[..].into())))),
    generic("List", [0, MANY, 1, 1], "A list of the inputs.", Structural(|_, c| Ok(Val::List(c.inputs[..].into())))),
    generic("Unpack", [1, 1, 0, MANY], "The items of a sequence.", Structural(unpack)),
    generic("Contains", [2, 2, 1, 1], "Whether a sequence has an item.", Typed(contains)),
    generic("Module", [0, 0, 1, 1], "An empty Module.", Structural(|_, _| Ok(Val::Module(Rc::default())))),
    generic("GetField", [1, 1, 1, 1], "A field of a Module.", Structural(|b, c| c.required(b, "name").and_then(|name| get_field(b, &c.inputs[0], name.text(b)?)))),
    generic("SetField", [2, 2, 1, 1], "A Module with one field set.", Changing(|b, c, m| c.required(b, "name").and_then(|name| set_field(b, m, name.text(b)?, &c.inputs[1])))),
    generic("Index", [1, MANY, 1, 1], "`x[items]`", Structural(subscript::get)),
    generic("SetIndex", [2, MANY, 1, 1], "`x` after `x[items] = v`.", Changing(|b, c, x| subscript::set(b, c, x, None))),
    generic("AddIndex", [2, MANY, 1, 1], "`x` after `x[items] += v`.", Changing(subscript::add)),
    generic("Append", [2, 2, 1, 1], "A list with one more item.", Changing(|b, c, list| append(b, list, &c.inputs[1]))),
    generic("Insert", [3, 3, 1, 1], "A list with one more item, before a position.", Changing(list::insert)),
    generic("Pop", [1, 2, 2, 2], "A list without its last item or the one at a position, and that item.", Changing(list::pop)),
    generic("Truth", [1, 1, 1, 1], "Python's truth of a value.", Typed(truth_operator)),
    generic("IsNone", [1, 1, 1, 1], "Whether a value is `None`.", Structural(is_none)),
    generic("Shares", [1, MANY, 1, 1], "Whether Python would change `x` in place through a subscript, or with `+=`.", Structural(sharing::shares)),
    generic("Refuse", [0, MANY, 0, 1], "A compile error, unless a condition is false.", Structural(sharing::refuse)),
    generic("Expect", [0, MANY, 0, MANY], "Checks tensors against annotations, and binds their dimensions.", Structural(expect::expect)),
    generic("Format", [0, MANY, 1, 1], "A text with values in it.", Typed(text::format)),
    generic(HOST, [1, MANY, 1, MANY], "An application's own operator.", Structural(host::host)),
    generic("Raise", [0, 1, 0, 0], "Ends the run with a failed assertion.", Control),
    generic("IsSet", [1, 1, 1, 1], "Whether a blob has a value.", Control),
    generic("Forget", [0, 0, 0, MANY], "Leaves blobs without a value.", Control),
    generic("For", [1, 2, 1, 1], "Runs a sub-net for each item.", Control),
    generic("IsObject", [1, 1, 1, 1], "Whether a value is an instance, a dict or a set, or the like.", Structural(is_object)),
    generic("Function", [0, MANY, 1, 1], "A function, or the top level of a file, whose code is a sub-net.", Control),
    generic("Call", [1, MANY, 1, 2], "What a function, a class or a method gives for some arguments.", Control),
    generic("Class", [1, MANY, 1, 1], "A class with some bases and members.", Control),
    generic("Enter", [0, MANY, 1, MANY], "The result of a Python entry, and the arguments that it writes.", Control),
    generic("Import", [0, 0, 1, 1], "A Python module, whose top level has run.", Control),
    generic("Global", [0, 0, 1, 1], "A variable of a Python module.", Control),
    generic("SetGlobal", [0, 1, 0, 0], "Assigns or deletes a variable of a Python module.", Control),
    generic("Cell", [0, 1, 1, 1], "A variable that functions can share.", Control),
    generic("GetCell", [1, 1, 1, 1], "The value of such a variable.", Control),
    generic("SetCell", [1, 2, 0, 0], "Assigns or deletes such a variable.", Control),
    generic("Delete", [1, MANY, 1, 1], "`x` after `del x.name` or `del x[items]`.", Control),
    generic("Is", [2, 2, 1, 1], "Python's `is`.", Control),
    generic("Try", [0, MANY, 1, 1], "Runs a sub-net, and gives the exception that it raises, or `None`.", Control),
    generic("Grad", [0, MANY, 1, MANY], "A sub-net's scalar result and its gradients.", Control),
    generic("Vjp", [0, MANY, 1, MANY], "A sub-net's results, and gradients for given incoming ones.", Control),
    generic("Jvp", [0, MANY, 1, 2], "A sub-net's result, and its tangent for given ones of the arguments.", Control),
    generic("Jacobian", [0, MANY, 1, MANY], "A sub-net's result and its Jacobians.", Control),
    generic("Vmap", [2, MANY, 1, 1], "A sub-net's result for each example of a batch.", Control),
    generic("Recompute", [0, 0, 1, 1], "A sub-net that the backward pass runs again.", Control),
    generic("Implicit", [1, 1, 1, 1], "A root of a sub-net, with the derivative that follows from being one.", Control),
    generic("CustomGrad", [0, MANY, 1, 1], "A sub-net whose derivative is another sub-net.", Control),
];

/// `counts` has the least and the most inputs, then outputs.
const fn generic(name: &'static str, counts: [usize; 4], doc: &'static str, rule: Rule) -> OpDef {
    let schema = Schema {
        inputs: counts[0]..=counts[1],
        outputs: counts[2]..=counts[3],
        in_place: InPlace::No,
    };
    OpDef { name, kind: Kind::Generic, params: "x, v", doc, schema, rule }
}

fn literal(b: &mut Builder, call: &Call) -> Built<Val> {
    let malformed = || Problem::misuse("a `Literal` has no valid argument");
    let argument = call.def.arg.first().ok_or_else(malformed)?;
    let text = || std::str::from_utf8(argument.s()).map_err(|_| malformed());
    let float = || {
        argument
            .t
            .as_ref()
            .and_then(|it| it.double_data.first().copied())
            .or(argument.f.map(f64::from))
            .ok_or_else(malformed)
    };
    Ok(match argument.name() {
        "int" if let Some(high) = call.def.argument("high") => Val::weak(long_literal(
            b,
            i128::from(high.i()) << 64 | i128::from(argument.i() as u64),
        )?),
        "int" => Val::int(b, argument.i()),
        "bool" => Val::bool(b, argument.i() != 0),
        "float" => Val::float(b, float()?),
        "imaginary" => Val::weak(b.array(Array::from_vec(&[], vec![Complex::new(0.0, float()?)])?)),
        "string" => Val::Str(text()?.into()),
        "dtype" => Val::DType(NumType::from_name(text()?).ok_or_else(malformed)?),
        "none" => Val::None,
        "ellipsis" => Val::Ellipsis,
        _ => return Err(malformed()),
    })
}

fn constant(b: &mut Builder, call: &Call) -> Built<Val> {
    let tensor = call.def.argument("value").and_then(|argument| argument.t.as_ref());
    let tensor = tensor.ok_or_else(|| Problem::misuse("`Constant` needs the tensor `value`"))?;
    let value = b.array(crate::net::tensor_proto::to_array(tensor).map_err(Problem::misuse)?);
    if !call.flag(b, "weak", false)? {
        return Ok(value.into());
    }
    Ok(Num::weak(value).held(b)?.as_data(b).into_val(b))
}

fn unpack(b: &mut Builder, call: &Call) -> Built<Val> {
    let (sequence, wanted) = (&call.inputs[0], call.def.output.len());
    if let Some(items) = sequence.items().filter(|items| items.len() == wanted) {
        return Ok(Val::Tuple(items.into()));
    }
    if sequence.is_opaque() {
        return Ok(sequence.clone());
    }
    let targets = plural(wanted, "target");
    let count = Trips::of(b, sequence)
        .map_err(|_| {
            Problem::mistyped(format!("cannot unpack {} into {targets}", sequence.describe(b)))
        })?
        .count;
    let fits = b.with_number(BinaryOp::Eq, count, wanted as f64)?;
    let values = if b.known_int(count) == Some(1) { "value" } else { "values" };
    b.check_shape(fits, &format!("cannot unpack {{}} {values} into {targets}"), &[count])?;
    Ok(Val::tuple(Trips::first_items(b, sequence, wanted)?))
}

fn not_a_module(b: &Builder, val: &Val, name: &str) -> Problem {
    Problem::mistyped(format!("{} has no field `{name}`", val.describe(b)))
        .help("only a Module has fields")
}

fn get_field(b: &mut Builder, module: &Val, name: &str) -> Built<Val> {
    let fields = match module {
        Val::Module(fields) => fields,
        _ if module.is_opaque() => return Ok(module.clone()),
        &Val::Num(z) if let Some(which) = ["real", "imag"].iter().position(|&it| it == name) => {
            let part = part(b, z, which)?;
            return super::value::splat::like(b, module, part);
        }
        _ => return Err(not_a_module(b, module, name)),
    };
    match fields.get(name) {
        Some(Val::Conflict(why)) => Err(Problem::mistyped(format!("the field `{name}` is {why}"))),
        Some(field) => Ok(field.clone()),
        None => {
            b.spend(fields.len())?;
            let all = || fields.keys().map(|name| &**name);
            let (close, problem) = (
                nearest(name, all()),
                Problem::mistyped(format!("the Module has no field `{name}`")),
            );
            let list = |names: &mut dyn Iterator<Item = &str>| {
                names.take(12).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
            };
            Err(match (close.len(), fields.len()) {
                (1.., _) => {
                    problem.help(format!("did you mean {}?", list(&mut close.into_iter().take(3))))
                }
                (_, 0) => problem.help("it has no fields"),
                (_, count) => problem.help(format!(
                    "it has {}{}",
                    list(&mut all()),
                    if count > 12 { ", ..." } else { "" }
                )),
            })
        }
    }
}

fn set_field(b: &mut Builder, mut module: Val, name: &str, value: &Val) -> Built<Val> {
    match &mut module {
        Val::Module(fields) => fields.set(b, name, value.clone())?,
        opaque if opaque.is_opaque() => {}
        other => return Err(not_a_module(b, other, name)),
    }
    Ok(module)
}

fn truth_operator(b: &mut Builder, call: &Call) -> Built<Val> {
    let truth = truth(b, &call.inputs[0])?;
    // `not` gives Python's own bool, which counts as 0 or 1 where NumPy's would be or-ed.
    Ok(if call.flag(b, "negate", false)? {
        Val::weak(b.unary(UnaryOp::Not, truth.value)?)
    } else {
        truth.into()
    })
}

/// Python's truth, as a bool of rank 0.
pub(crate) fn truth(b: &mut Builder, val: &Val) -> Built<Num> {
    let value = match val {
        Val::Num(number) => {
            let count = b.element_count(number.value)?;
            let single = b.with_number(BinaryOp::Eq, count, 1)?;
            b.check_shape(single, "a condition must be one element, but this has {}", &[count])
                .map_err(|problem| {
                    problem.help("use `any(...)` or `all(...)`, or `where` to choose element by element; masks combine as in `(0 < x) & (x < 1)`")
                })?;
            let value = b.reshape(number.value, &[])?;
            let value = b.cast(value, DType::Bool)?;
            return Ok(if number.is_weak() { Num::weak(value) } else { value.into() });
        }
        _ if val.is_sequence() => {
            let count = Trips::of(b, val)?.count;
            b.with_number(BinaryOp::Gt, count, 0)?
        }
        Val::Module(fields) if fields.are_truths => {
            return Err(Problem::mistyped("a condition must be one element, but this is a Module")
                .help("Modules are compared field by field: test each of `leaves(...)`"));
        }
        Val::Str(text) => b.bool(!text.is_empty()),
        other => b.bool(!matches!(other, Val::None)),
    };
    Ok(Num::weak(value))
}

fn is_none(b: &mut Builder, call: &Call) -> Built<Val> {
    Ok(if call.inputs[0].is_opaque() {
        call.inputs[0].clone()
    } else {
        Val::bool(b, call.arg(0).is_none())
    })
}

fn is_object(b: &mut Builder, call: &Call) -> Built<Val> {
    let val = &call.inputs[0];
    Ok(if val.is_opaque() { val.clone() } else { Val::bool(b, val.is_object()) })
}
