//! Python's operators, and NumPy's promotion. Operands are converted to the dtype that NumPy computes
//! in, and then given to the built-ins.

use std::rc::Rc;

use super::memory::object::{Kind, Object};
use super::memory::union::{Mixed, Types, code};
use super::memory::view;
use super::{Exit, Flow, Machine, raise, refuse};
use crate::ir::Value;
use crate::kernels::{self, BinaryOp, DType, UnaryOp};
use crate::ops::value::{Num, NumType, Val, numpy_promoted};

pub(super) struct Operator {
    /// That of the built-in, and that of the method without its underscores.
    name: &'static str,
    method: &'static str,
    /// The right operand's method.
    reflected: &'static str,
}

#[rustfmt::skip]
const BINARY: &[[&str; 3]] = &[
    ["add", "add", "radd"], ["subtract", "sub", "rsub"], ["multiply", "mul", "rmul"],
    ["divide", "truediv", "rtruediv"], ["floor_divide", "floordiv", "rfloordiv"], ["mod", "mod", "rmod"],
    ["power", "pow", "rpow"], ["matmul", "matmul", "rmatmul"], ["bitwise_and", "and", "rand"],
    ["bitwise_or", "or", "ror"], ["bitwise_xor", "xor", "rxor"], ["left_shift", "lshift", "rlshift"],
    ["right_shift", "rshift", "rrshift"], ["less", "lt", "gt"], ["less_equal", "le", "ge"],
    ["greater", "gt", "lt"], ["greater_equal", "ge", "le"], ["equal", "eq", "eq"], ["not_equal", "ne", "ne"],
];
const UNARY: &[[&str; 3]] = &[
    ["negative", "neg", ""],
    ["positive", "pos", ""],
    ["invert", "invert", ""],
    ["abs", "abs", ""],
];

pub(super) fn operator(name: &str, operands: usize) -> Option<Operator> {
    let table = [UNARY, BINARY].get(operands.checked_sub(1)?).copied()?;
    table.iter().find(|row| row[0] == name).map(|&[name, method, reflected]| Operator {
        name,
        method,
        reflected,
    })
}

fn is_comparison(name: &str) -> bool {
    BINARY[13..].iter().any(|row| row[0] == name)
}

/// NumPy's `result_type`, in which Python's numbers count only for their kinds.
pub(super) fn common_dtype(types: &[NumType]) -> DType {
    let stated = types.iter().filter(|of| !of.is_weak()).map(|of| of.dtype).reduce(numpy_promoted);
    let weak = types
        .iter()
        .filter(|of| of.is_weak())
        .map(|of| default_dtype(*of))
        .max_by_key(|it| it.kind());
    match (stated, weak) {
        (Some(stated), Some(weak)) if weak.kind() <= stated.kind() => stated,
        (Some(stated), Some(_)) if stated.is_float() => numpy_promoted(stated, DType::Complex64),
        (_, Some(weak)) => weak,
        (stated, None) => stated.unwrap_or(DType::Float64),
    }
}

/// The dtype of an array of such numbers.
pub(super) fn default_dtype(of: NumType) -> DType {
    if of.is_weak() && of.dtype == DType::UInt64 { DType::Int64 } else { of.dtype }
}

/// The dtype in which the built-in `name` computes for NumPy.
fn working_dtype(name: &str, types: &[NumType]) -> DType {
    let common = common_dtype(types);
    match name {
        _ if common.is_inexact() => common,
        "divide" => DType::Float64,
        "floor_divide" | "mod" | "fmod" | "power" | "left_shift" | "right_shift" | "square"
        | "conj"
            if common == DType::Bool =>
        {
            DType::Int8
        }
        "sqrt" | "exp" | "expm1" | "log" | "log1p" | "sin" | "cos" | "tan" | "tanh" | "atan2"
        | "logaddexp" | "erf" | "sigmoid" | "round" | "angle" => {
            numpy_promoted(common, DType::Float16)
        }
        _ => common,
    }
}

/// Whether NumPy's `same_kind` rule lets a result be stored.
pub(super) fn is_same_kind(from: DType, to: DType) -> bool {
    from.kind() <= to.kind() && !(to.is_unsigned() && from.is_int() && !from.is_unsigned())
}

pub(super) struct Operand {
    pub value: Value,
    pub types: Types,
    pub mixed: Option<Rc<Mixed>>,
    is_ordered: bool,
}

impl Operand {
    fn number(&self) -> Num {
        Num { value: self.value, strength: self.types[0].strength }
    }
}

impl Machine<'_> {
    pub(super) fn operate(
        &mut self,
        operator: Operator,
        operands: &[Object],
        in_place: bool,
    ) -> Flow<Object> {
        let mut operands = operands.iter().map(|it| self.known(it)).collect::<Flow<Vec<_>>>()?;
        if let ([target, other], true) = (&mut operands[..], in_place)
            && target.as_array().is_some()
        {
            *other = self.elements_of(other)?;
        }
        let is_numeric = |it: &Object| it.is_scalar() || it.as_array().is_some();
        let is_sequence = |it: &Object| {
            it.is_list() || matches!(it.parts(), Some((Kind::Tuple(_) | Kind::Range, _)))
        };
        // NumPy takes a sequence as an array, but a list repeats or extends itself first.
        let takes_sequences = |it: &Object| {
            it.as_array().is_some()
                || operator.name != "multiply" && matches!(it, Object::Number(it) if !it.is_weak())
        };
        let are_numbers = operands.iter().all(|it| is_numeric(it) || is_sequence(it))
            && (operands.iter().all(is_numeric) || operands.iter().any(takes_sequences))
            && !(in_place && operands[0].is_list());
        match (&operands[..], operator.name) {
            ([Object::Ref(_), other], name)
                if are_numbers && in_place && operands[0].as_array().is_some() =>
            {
                self.update_array(name, &operands[0], other)
            }
            _ if are_numbers => self.numeric(operator.name, &operands, true),
            ([left, right], name @ ("equal" | "not_equal"))
                if is_atomic(left) && is_atomic(right) =>
            {
                Ok(self.bool((left == right) == (name == "equal")))
            }
            ([only], _) => self.call_special(only, &format!("__{}__", operator.method), Vec::new()),
            ([left, right], _) => self.dispatch(&operator, [left, right], in_place),
            _ => unreachable!("an operator has one or two operands"),
        }
    }

    /// An operator by the operands' methods.
    fn dispatch(
        &mut self,
        operator: &Operator,
        [left, right]: [&Object; 2],
        in_place: bool,
    ) -> Flow<Object> {
        let mut methods = Vec::new();
        for (own, other, name) in
            [(left, right, operator.method), (right, left, operator.reflected)]
        {
            let defers = self.inherited_by(other, "__array_priority__")?
                || self.inherited_by(other, "__array_ufunc__")?;
            if own.as_array().is_some()
                && !defers
                && !(own == right && methods.iter().any(Option::is_some))
            {
                let message = format!("cannot compute with an array and {}", self.describe(other)?);
                return refuse(
                    message,
                    "NumPy would make an array of objects; test for `None` with `is`",
                );
            }
            let method = match self.special(own, &format!("__{name}__"))? {
                None if name == "ne" && self.inherited_by(own, "__eq__")? => Some(Object::record(
                    Kind::Method,
                    [self.global("builtins", "_differs")?, own.clone()],
                )),
                method => method,
            };
            methods.push(method.map(|method| (method, other.clone())));
        }
        let (ours, theirs) = (self.class_of(left)?, self.class_of(right)?);
        let overrides = ours != theirs
            && theirs.is_a(&ours)
            && self.member(&theirs, &format!("__{}__", operator.reflected))?.is_some();
        if overrides {
            methods.reverse();
        }
        let own =
            if in_place { self.special(left, &format!("__i{}__", operator.method))? } else { None };
        methods.insert(0, own.map(|method| (method, right.clone())));
        self.first_answer(&Vec::from_iter(methods.into_iter().flatten()), operator, [left, right])
    }

    pub(super) fn inherited_by(&mut self, object: &Object, name: &str) -> Flow<bool> {
        let class = self.class_of(object)?;
        Ok(self.inherited(&class, name)?.is_some())
    }

    fn first_answer(
        &mut self,
        methods: &[(Object, Object)],
        operator: &Operator,
        pair: [&Object; 2],
    ) -> Flow<Object> {
        let Some(((method, other), rest)) = methods.split_first() else {
            return self.decide(&mut |this| match operator.name {
                "equal" => this.is(pair[0], pair[1]).map(Object::weak),
                "not_equal" => {
                    let same = this.is(pair[0], pair[1])?;
                    Ok(Object::weak(this.b.unary(UnaryOp::Not, same)?))
                }
                _ => {
                    let (left, right) = (this.describe(pair[0])?, this.describe(pair[1])?);
                    raise(
                        "TypeError",
                        format!("`__{}__` cannot take {left} and {right}", operator.method),
                    )
                }
            });
        };
        let answer = self.call(method, vec![other.clone()].into())?;
        if !answer.any(&mut |it| *it == Object::NotImplemented) {
            return Ok(answer);
        }
        self.decide(&mut |this| match this.known(&answer)? {
            Object::NotImplemented => this.first_answer(rest, operator, pair),
            answer => Ok(answer),
        })
    }

    pub(super) fn operand(&mut self, object: &Object) -> Flow<Operand> {
        let (value, types, mixed, is_ordered) = match self.known(object)? {
            Object::Number(number) => {
                (number.value, Types::from_slice(&[number.of(&self.b)]), None, true)
            }
            Object::Mixed(mixed) if mixed.is_plain(&self.b) => {
                (mixed.value, mixed.types.clone(), Some(mixed), true)
            }
            Object::Mixed(mixed) => return Err(Exit::Undecided(mixed.tag, code(mixed.types[0]))),
            other => {
                let (value, is_ordered) = self.as_tensor(&other, None)?;
                (value, Types::from_slice(&[self.b.dtype(value).into()]), None, is_ordered)
            }
        };
        Ok(Operand { value, types, mixed, is_ordered })
    }

    /// The built-in `name` as NumPy has it. As an operator, it is Python's own for Python's numbers.
    pub(super) fn numeric(
        &mut self,
        name: &'static str,
        objects: &[Object],
        is_operator: bool,
    ) -> Flow<Object> {
        let operands = objects.iter().map(|it| self.operand(it)).collect::<Flow<Vec<_>>>()?;
        let may_be_pythons =
            is_operator && operands.iter().all(|it| it.types.iter().any(|of| of.is_weak()));
        if may_be_pythons && operands.iter().all(|it| it.mixed.is_none()) {
            return self
                .python_arithmetic(name, &Vec::from_iter(operands.iter().map(Operand::number)))
                .map(Object::from);
        }
        let (dtype, is_ordered) = (
            self.dtype_for(name, &operands, may_be_pythons)?,
            operands.iter().all(|it| it.is_ordered),
        );
        let mut is_pythons = self.b.bool(may_be_pythons);
        for mixed in operands.iter().filter_map(|it| it.mixed.as_ref()).filter(|_| may_be_pythons) {
            let is_weak = mixed.is(&mut self.b, NumType::is_weak)?;
            is_pythons = self.b.binary(BinaryOp::And, is_pythons, is_weak)?;
        }
        let mut values = Vec::new();
        for operand in &operands {
            let own = self.b.dtype(operand.value);
            values.push(match operand.mixed {
                // Integers are compared exactly, whatever their dtypes.
                None if is_comparison(name)
                    && own.is_int()
                    && operands.iter().all(|it| self.b.dtype(it.value).is_int()) =>
                {
                    if own == DType::UInt64 { operand.value.into() } else { operand.number() }
                }
                None => self.converted(operand.number(), dtype)?.into(),
                Some(_) => self.b.cast(operand.value, dtype)?.into(),
            });
        }
        if may_be_pythons {
            self.check_as_python(name, &values, is_pythons)?;
        }
        let value = self.on_numbers(name, values)?;
        Ok(match may_be_pythons {
            true => Mixed::by_strength(&mut self.b, value, is_pythons)?,
            false => self.new_result(value, is_ordered || name == "matmul"),
        })
    }

    /// The dtype to compute in, if it is the same whichever types the operands have.
    fn dtype_for(&mut self, name: &str, operands: &[Operand], may_be_pythons: bool) -> Flow<DType> {
        let mut choices = vec![Vec::new()];
        for operand in operands {
            let with = |before: &Vec<NumType>| {
                Vec::from_iter(operand.types.iter().map(|of| [&before[..], &[*of]].concat()))
            };
            choices = choices.iter().flat_map(with).collect();
        }
        let dtypes = Vec::from_iter(choices.iter().map(|types| working_dtype(name, types)));
        let Some(mixed) = operands.iter().find_map(|it| it.mixed.as_ref()) else {
            return Ok(dtypes[0]);
        };
        let widest = dtypes.iter().copied().reduce(numpy_promoted).expect("there is a choice");
        let is_wide = |dtype: &DType| matches!(dtype, DType::Bool | DType::Int64 | DType::Float64);
        let agrees = dtypes.iter().all(|&it| it == widest)
            || is_comparison(name) && dtypes.iter().all(is_wide);
        let is_as_numpy = match name {
            _ if is_comparison(name) => true,
            "add" | "subtract" | "negative" | "positive" | "abs" => widest != DType::Bool,
            "multiply" | "divide" => widest.is_inexact(),
            "bitwise_and" | "bitwise_or" | "bitwise_xor" => true,
            _ => false,
        };
        let is_narrowed = widest.is_int()
            && operands
                .iter()
                .any(|it| it.mixed.is_some() && self.b.dtype(it.value).size() > widest.size());
        match agrees && !is_narrowed && (is_as_numpy || !may_be_pythons) {
            true => Ok(widest),
            false => Err(Exit::Undecided(mixed.tag, code(mixed.types[0]))),
        }
    }

    /// Fails as Python's own numbers would, where `is_pythons` holds.
    fn check_as_python(&mut self, name: &str, values: &[Num], is_pythons: Value) -> Flow<()> {
        let (holds, class, message) = match (name, values) {
            ("divide", [_, y]) => (
                self.b.with_number(BinaryOp::Ne, y.value, 0)?,
                "ZeroDivisionError",
                "division by zero",
            ),
            ("add" | "subtract", [x, y]) if self.b.dtype(x.value) == DType::Int64 => {
                let op = if name == "add" { BinaryOp::Add } else { BinaryOp::Sub };
                (
                    self.b.fits(op, x.value, y.value)?,
                    "netc",
                    "the integer does not fit in 64 bits; use a float",
                )
            }
            _ => return Ok(()),
        };
        let is_numpys = self.b.unary(UnaryOp::Not, is_pythons)?;
        let holds = self.b.binary(BinaryOp::Or, holds, is_numpys)?;
        if class == "netc" {
            Ok(self.b.check(holds, message, &[])?)
        } else {
            self.require(holds, class, message)
        }
    }

    /// The built-in, with NumPy's zero for an integer that is divided by zero.
    fn on_numbers(&mut self, name: &'static str, mut values: Vec<Num>) -> Flow<Value> {
        let dtype = self.b.dtype(values[0].value);
        if dtype == DType::Bool && matches!(name, "subtract" | "negative" | "positive" | "sign") {
            return raise(
                "TypeError",
                format!("NumPy's `{name}` does not take bools; use `^` or `~`"),
            );
        }
        let mut is_zero = None;
        if let ("floor_divide" | "mod" | "fmod", [_, y], true) =
            (name, &mut values[..], dtype.is_int())
        {
            let (zero, one) =
                (self.b.with_number(BinaryOp::Eq, y.value, 0)?, self.b.number(dtype, 1.0));
            (y.value, is_zero) = (self.b.select(zero, one, y.value)?, Some(zero));
        }
        let value =
            self.builtin(name, values.into_iter().map(Val::from).collect(), &[])?.values()[0];
        let zero = self.b.number(self.b.dtype(value), 0.0);
        Ok(is_zero
            .filter(|_| name == "floor_divide")
            .map_or(Ok(value), |is_zero| self.b.select(is_zero, zero, value))?)
    }

    /// A number in the `dtype` of what it meets. One of Python's integers must fit.
    pub(super) fn converted(&mut self, number: Num, dtype: DType) -> Flow<Value> {
        if number.is_weak() && self.b.dtype(number.value) == DType::UInt64 {
            return Ok(match dtype.is_int() {
                true => Num::from(number.value).stored(&mut self.b, dtype)?,
                false => self.b.cast(number.value, dtype)?,
            });
        }
        Ok(number.to(&mut self.b, dtype)?)
    }

    /// `array op= other`
    fn update_array(&mut self, name: &'static str, array: &Object, other: &Object) -> Flow<Object> {
        let target = array.as_array().expect("it is an array");
        let operands = [self.operand(array)?, self.operand(other)?];
        let (own, dtype) =
            (self.b.dtype(operands[0].value), self.dtype_for(name, &operands, false)?);
        if !is_same_kind(dtype, own) {
            let message =
                format!("cannot store a result of {dtype} in an array of {own}, in place");
            return raise(
                "TypeError",
                format!("{message}; write `x = x + y`, or convert with `astype`"),
            );
        }
        // A part of an array is added to where it is.
        let is_signed = own.kind() > kernels::Kind::Bool && !own.is_unsigned();
        let is_sum = matches!(name, "add" | "subtract")
            && dtype == own
            && is_signed
            && !target.steps.is_empty();
        if is_sum
            && operands[1].mixed.is_none()
            && self.b.rank(operands[1].value) <= self.b.rank(operands[0].value)
        {
            let added = self.converted(operands[1].number(), own)?;
            let added = if name == "add" { added } else { self.b.unary(UnaryOp::Neg, added)? };
            self.write(target, |b, x, steps| view::update(b, (x, steps), &[], added, true))?;
            return Ok(array.clone());
        }
        let result = self.numeric(name, &[array.clone(), other.clone()], false)?;
        let value = self.operand(&result)?.value;
        if self.b.rank(value) > self.b.rank(operands[0].value) {
            return raise(
                "ValueError",
                "the result has more axes than the array that it is stored in",
            );
        }
        let value = self.b.cast(value, own)?;
        self.write(target, |b, x, steps| view::update(b, (x, steps), &[], value, false))?;
        Ok(array.clone())
    }

    /// Python's truth.
    pub(super) fn truth(&mut self, object: &Object) -> Flow<Value> {
        let object = self.known(object)?;
        let count = match (&object, object.parts()) {
            _ if object.is_scalar() || object.as_array().is_some() => {
                let value = if let Object::Mixed(mixed) = &object {
                    mixed.value
                } else {
                    self.operand(&object)?.value
                };
                return Ok(crate::ops::truth(&mut self.b, &value.into())?.value);
            }
            (Object::None, _) => self.b.int(0),
            (Object::Foreign(name), _) => return super::call::lacks(name),
            (Object::Str(_), _)
            | (_, Some((Kind::Tuple(None) | Kind::Range | Kind::Listing(_), _))) => {
                self.trips(&object)?.count
            }
            _ if object.is_list() => self.trips(&object)?.count,
            _ => {
                let own = self.special(&object, "__bool__")?;
                let Some(method) =
                    own.map_or_else(|| self.special(&object, "__len__"), |it| Ok(Some(it)))?
                else {
                    return Ok(self.b.bool(true));
                };
                let answer = self.call(&method, Default::default())?;
                return match self.decide(&mut |this| this.truth(&answer).map(Object::weak))? {
                    Object::Number(truth) => Ok(truth.value),
                    _ => Err(Exit::Unknown),
                };
            }
        };
        Ok(self.b.with_number(BinaryOp::Gt, count, 0)?)
    }

    pub(super) fn contains(&mut self, container: &Object, item: &Object) -> Flow<Object> {
        let container = self.known(container)?;
        if let (Object::Str(text), Object::Str(part)) = (&container, item) {
            return Ok(self.bool(text.contains(&**part)));
        }
        if let Some(items) =
            container.as_tuple().filter(|items| items.iter().chain([item]).all(is_atomic))
        {
            return Ok(self.bool(items.contains(item)));
        }
        let found = match self.special(&container, "__contains__")? {
            Some(method) => self.call(&method, vec![item.clone()].into())?,
            None => self.call_builtin("_search", vec![container, item.clone()])?,
        };
        self.decide(&mut |this| this.truth(&found).map(Object::weak))
    }
}

/// Whether it equals only itself, among such objects.
fn is_atomic(object: &Object) -> bool {
    matches!(object, Object::Str(_) | Object::None | Object::Ellipsis | Object::Space(_))
}
