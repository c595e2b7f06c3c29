//! Operators as expressions: Python's syntax where there is one, and else a call by name.

use rustc_hash::FxHashSet;

use super::code::{Block, Expr, Head, Kind, Standing, Stmt};
use super::read::{Reader, text, texts};
use crate::kernels::Array;
use crate::kernels::Complex;
use crate::net::proto::{Argument, OperatorDef, TensorProto};
use crate::net::tensor_proto::to_array;
use crate::ops;
use crate::ops::value::{NumType, Strength};
use crate::syntax::tree::{BinaryOp, CompareOp, Literal, UnaryOp};
use crate::tensor::{Number, numbers};

/// Besides the operators that netc lacks, these must keep their order.
const WITH_EFFECTS: [&str; 8] = [
    "Print",
    "uniform",
    "normal",
    "randint",
    "permutation",
    "UniformFill",
    "GaussianFill",
    "XavierFill",
];

impl<'n> Reader<'n> {
    pub(super) fn operator(&mut self, op: &'n OperatorDef, block: &mut Block) {
        let inputs = self.inputs(op);
        let value = match self.syntax(op, &inputs) {
            Some(value) => value,
            None => self.call(op, inputs, block),
        };
        let (mut targets, known) = (self.outputs(op), ops::find(op.r#type()));
        // As one value, an operator is its first output.
        let needed = known.map_or(1, |known| *known.schema.outputs.start());
        if targets.len() <= needed
            && op.output.iter().skip(1).all(|blob| !self.read.contains(blob.as_str()))
        {
            targets.truncate(1);
        }
        let kind = if targets.len() > 1 { Kind::Unpack } else { Kind::Assign };
        block.push(Stmt::new(kind, targets, vec![value]));
    }

    fn syntax(&mut self, op: &'n OperatorDef, inputs: &[Expr]) -> Option<Expr> {
        let node = |head| Some(Expr::Node(head, inputs.to_vec()));
        if op.output.len() != 1 || op.argument("keywords").is_some() {
            return None;
        }
        match (op.r#type(), inputs) {
            ("Copy" | "Alias", [only]) => Some(only.clone()),
            ("Literal", []) if let Some(high) = op.argument("high") => {
                Some(long_integer(high.i(), op.argument("int")?.i()))
            }
            ("Literal", []) => literal(op.arg.first()?),
            ("Constant", []) => {
                tensor(op.argument("value")?.t.as_ref()?, op.argument("weak").is_some())
            }
            ("Tuple", _) => node(Head::Tuple),
            ("List", _) => node(Head::List),
            ("Index", [_, _, ..]) => node(Head::Subscript),
            ("slice", [_, _, _]) => node(Head::Slice),
            ("GetField", [module]) => Some(field(module.clone(), text(op, "name")?)),
            ("Contains", [all, item]) => {
                Some(Expr::Node(Head::Compare(CompareOp::In), vec![item.clone(), all.clone()]))
            }
            ("IsNone", [only]) => {
                Some(Expr::Node(Head::Compare(CompareOp::Is), vec![only.clone(), Expr::NONE]))
            }
            ("IsSet", [only]) if self.optional.contains(&only.as_var()?) => Some(
                Expr::Node(Head::Compare(CompareOp::Is), vec![only.clone(), Expr::NONE]).negated(),
            ),
            ("Truth", [_]) if op.argument("negate").is_some_and(|it| it.i() != 0) => {
                node(Head::Unary(UnaryOp::Not))
            }
            ("Truth", [_]) => node(Head::Truth),
            ("Format", _) => {
                self.texts.insert(&op.output[0]);
                let [pieces, specs] = ["pieces", "specs"].map(|name| {
                    Some(texts(op, name)?.into_iter().map(String::from).collect::<Vec<_>>())
                });
                let (pieces, specs) = (pieces?, specs?);
                let is_plain = |spec: &String| {
                    !spec.contains(|c: char| c.is_control() || "\"\\{}".contains(c))
                };
                let fits = pieces.len() == inputs.len() + 1
                    && specs.len() == inputs.len()
                    && specs.iter().all(is_plain);
                node(Head::Format { pieces, specs }).filter(|_| fits)
            }
            (name, [_]) => node(unary(name)?),
            (name, [_, _]) => node(binary(name)?),
            _ => None,
        }
    }

    fn call(&mut self, op: &'n OperatorDef, mut inputs: Vec<Expr>, block: &mut Block) -> Expr {
        let keywords = texts(op, "keywords")
            .filter(|keywords| keywords.len() <= inputs.len())
            .unwrap_or_default();
        let passed = inputs.split_off(inputs.len() - keywords.len());
        let mut named: Vec<_> = keywords.into_iter().map(String::from).zip(passed).collect();
        let mut seen: FxHashSet<_> = named.iter().map(|(name, _)| name.clone()).collect();
        for argument in op.arg.iter().filter(|argument| argument.name() != "keywords") {
            if seen.insert(argument.name().into()) {
                named.push((argument.name().into(), self.argument(argument, block)));
            }
        }
        let name = op.r#type();
        if let ("Print", [printed], None) = (name, &op.input[..], op.argument("name"))
            && !self.texts.contains(printed.as_str())
        {
            named.push(("name".into(), Expr::text(printed)));
        }
        let has_effect = WITH_EFFECTS.contains(&name) || ops::find(name).is_none();
        Expr::Predefined(name.into()).called(inputs, named, has_effect)
    }

    fn argument(&mut self, argument: &'n Argument, block: &mut Block) -> Expr {
        let Argument { f, i, s, t, floats, ints, strings, .. } = argument;
        let string = |bytes: &Vec<u8>| Expr::text(&String::from_utf8_lossy(bytes));
        if let Some(value) = f.map(float32).or(i.map(Expr::int)).or(s.as_ref().map(string)) {
            return value;
        }
        if let Some(value) = t.as_deref().and_then(|it| tensor(it, false)) {
            return value;
        }
        let mut items: Vec<_> = floats.iter().copied().map(float32).collect();
        items.extend(ints.iter().copied().map(Expr::int).chain(strings.iter().map(string)));
        // Only an operator that netc lacks has other sub-nets, and these can only be read.
        for net in argument.subnets() {
            let function = self.variables.add(argument.name(), Standing::Named, self.scope);
            let body = crate::diagnostic::recurse(|| self.block(&net.op));
            block.push(Stmt {
                blocks: vec![body],
                ..Stmt::new(Kind::Def, vec![function], Vec::new())
            });
            items.push(Expr::Var(function));
        }
        if argument.n.is_some() && items.len() == 1 {
            items.remove(0)
        } else {
            Expr::Node(Head::List, items)
        }
    }
}

/// `m.name`, or a subscript where that is not the field.
pub(super) fn field(module: Expr, name: &str) -> Expr {
    match field_item(name) {
        Some(item) => Expr::Node(Head::Subscript, vec![module, item]),
        None => Expr::Node(Head::Field(name.into()), vec![module]),
    }
}

/// The subscript that stands for a field which cannot follow a dot.
pub(super) fn field_item(name: &str) -> Option<Expr> {
    match name.parse::<u32>() {
        Ok(number) if number.to_string() == name => Some(Expr::int(number.into())),
        _ if super::names::is_identifier(name)
            && !["shape", "ndim", "size", "dtype", "T"].contains(&name) =>
        {
            None
        }
        _ => Some(Expr::text(name)),
    }
}

/// The built-in `name` of these operands, if Python has an operator or an attribute for it.
pub(crate) fn symbol(name: &str, operands: &[String]) -> Option<String> {
    Some(match (unary(name).or(binary(name))?, operands) {
        (Head::Unary(op), [only]) => format!("{}{only}", op.symbol()),
        (Head::Field(field), [only]) => format!("{only}.{field}"),
        (Head::Binary(op), [left, right]) => format!("{left} {} {right}", op.symbol()),
        (Head::Compare(op), [left, right]) => format!("{left} {} {right}", op.symbol()),
        _ => return None,
    })
}

fn unary(name: &str) -> Option<Head> {
    Some(match name {
        "negative" => Head::Unary(UnaryOp::Minus),
        "positive" => Head::Unary(UnaryOp::Plus),
        "invert" => Head::Unary(UnaryOp::Invert),
        "shape" | "ndim" | "size" => Head::Field(name.into()),
        "transpose" => Head::Field("T".into()),
        "result_type" => Head::Field("dtype".into()),
        _ => return None,
    })
}

fn binary(name: &str) -> Option<Head> {
    Some(match name {
        "add" => Head::Binary(BinaryOp::Add),
        "subtract" => Head::Binary(BinaryOp::Sub),
        "multiply" => Head::Binary(BinaryOp::Mul),
        "divide" => Head::Binary(BinaryOp::Div),
        "floor_divide" => Head::Binary(BinaryOp::FloorDiv),
        "mod" => Head::Binary(BinaryOp::Mod),
        "power" => Head::Binary(BinaryOp::Pow),
        "matmul" => Head::Binary(BinaryOp::MatMul),
        "bitwise_and" => Head::Binary(BinaryOp::BitAnd),
        "bitwise_or" => Head::Binary(BinaryOp::BitOr),
        "bitwise_xor" => Head::Binary(BinaryOp::BitXor),
        "left_shift" => Head::Binary(BinaryOp::Shl),
        "right_shift" => Head::Binary(BinaryOp::Shr),
        "less" => Head::Compare(CompareOp::Lt),
        "less_equal" => Head::Compare(CompareOp::Le),
        "greater" => Head::Compare(CompareOp::Gt),
        "greater_equal" => Head::Compare(CompareOp::Ge),
        "equal" => Head::Compare(CompareOp::Eq),
        "not_equal" => Head::Compare(CompareOp::Ne),
        _ => return None,
    })
}

fn literal(argument: &Argument) -> Option<Expr> {
    let text = || str::from_utf8(argument.s()).ok();
    Some(match argument.name() {
        "int" => Expr::int(argument.i()),
        "bool" => Expr::bool(argument.i() != 0),
        "float" => Expr::float(*argument.t.as_ref()?.double_data.first()?),
        "imaginary" => {
            element(Number::C128(Complex::new(0.0, *argument.t.as_ref()?.double_data.first()?)))
        }
        "string" => Expr::text(text()?),
        "dtype" => Expr::Predefined(NumType::from_name(text()?)?.name().into()),
        "none" => Expr::NONE,
        "ellipsis" => Expr::Literal(Literal::Ellipsis),
        _ => return None,
    })
}

/// `high * 2**64` plus the bits of `low`, which the compiler folds again.
fn long_integer(high: i64, low: i64) -> Expr {
    let binary = |op, left, right| Expr::Node(Head::Binary(op), vec![left, right]);
    let shifted =
        binary(BinaryOp::Shl, Expr::int(high.wrapping_add((low < 0).into())), Expr::int(64));
    binary(BinaryOp::Add, shifted, Expr::int(low))
}

fn float32(value: f32) -> Expr {
    Expr::float(crate::export::shortest(value))
}

fn element(number: Number) -> Expr {
    match number {
        Number::Bool(truth) => Expr::bool(truth),
        Number::Int(n) => Expr::int(n),
        Number::Unsigned(n) => long_integer(0, n as i64),
        Number::F32(x) => float32(x),
        _ if let Some(parts) = number.parts() => Expr::call("complex", parts.map(element).into()),
        _ => Expr::float(number.to_f64()),
    }
}

/// `array([...], dtype)`
fn tensor(tensor: &TensorProto, is_weak: bool) -> Option<Expr> {
    let array: Array = to_array(tensor).ok()?;
    let strength = if is_weak { Strength::Weak } else { Strength::Stated };
    let dtype = Expr::Predefined(NumType { dtype: array.dtype(), strength }.name().into());
    if array.is_empty() {
        let shape = array.shape().iter().map(|&size| Expr::int(size as i64)).collect();
        return Some(Expr::call("zeros", vec![Expr::Node(Head::List, shape), dtype]));
    }
    let mut items: Vec<_> = numbers(&array).map(element).collect();
    for &size in array.shape().iter().rev() {
        items = items.chunks(size).map(|row| Expr::Node(Head::List, row.to_vec())).collect();
    }
    Some(Expr::call("array", vec![items.pop()?, dtype]))
}
