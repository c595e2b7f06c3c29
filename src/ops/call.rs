//! One use of an operator: binding its arguments, and reading them as what a rule needs.

use std::cell::RefCell;
use std::rc::Rc;

use super::value::{Fields, Num, Val};
use super::{Expand, Kind, OpDef, Rule};
use crate::diagnostic::{did_you_mean, plural};
use crate::ir::{Builder, Built, Problem, ProblemKind, Value};
use crate::kernels::{Array, DType};
use crate::net::proto::{Argument, OperatorDef};

/// Specialises a function of the prelude for some arguments.
pub(crate) type Prelude = fn(&mut Builder, &str, &[Val]) -> Built<Val>;

#[derive(Clone)]
pub(crate) struct Call<'a> {
    pub op: &'static OpDef,
    pub def: &'a OperatorDef,
    /// For a built-in, one for each parameter; `*rest` is a tuple and `**options` a Module.
    pub inputs: Vec<Val>,
    /// Arguments of a Caffe2 operator that were passed as inputs.
    keywords: Vec<(&'a str, Val)>,
    pub prelude: Prelude,
    pub warnings: &'a RefCell<Vec<String>>,
}

/// An argument, with its parameter's name for messages.
#[derive(Clone)]
pub(crate) struct Arg {
    pub name: &'static str,
    pub val: Val,
}

impl<'a> Call<'a> {
    pub fn new(
        b: &mut Builder,
        (op, def): (&'static OpDef, &'a OperatorDef),
        mut inputs: Vec<Val>,
        prelude: Prelude,
        warnings: &'a RefCell<Vec<String>>,
    ) -> Built<Self> {
        let names = strings(def, "keywords")?;
        let positional = inputs
            .len()
            .checked_sub(names.len())
            .ok_or_else(|| Problem::misuse("there are more keywords than inputs"))?;
        let mut keywords: Vec<_> = names.into_iter().zip(inputs.split_off(positional)).collect();
        if op.kind == Kind::Builtin {
            inputs = bind(b, op, inputs, std::mem::take(&mut keywords))?;
        }
        Ok(Self { op, def, inputs, keywords, prelude, warnings })
    }

    /// Everything that was passed as an input.
    pub fn operands(&self) -> impl Iterator<Item = &Val> {
        self.inputs.iter().chain(self.keywords.iter().map(|(_, val)| val))
    }

    /// Runs the operator's rule.
    pub fn expand(&self, b: &mut Builder) -> Built<Val> {
        match self.op.rule {
            Rule::Typed(rule) | Rule::Structural(rule) => rule(b, self),
            Rule::Fieldwise(rule) => self.fieldwise(b, rule),
            Rule::Prelude => self.in_prelude(b),
            Rule::Control => unreachable!("the specialiser handles {}", self.op.name),
        }
    }

    pub fn in_prelude(&self, b: &mut Builder) -> Built<Val> {
        let mut args = self.inputs.clone();
        if self.op.kind == Kind::Caffe2 {
            args.resize(*self.op.schema.inputs.end(), Val::None);
            args.iter_mut()
                .try_for_each(|input| input.settled(b).map(|settled| *input = settled))?;
            for (name, default) in params(self.op).skip_while(|(name, _)| *name != "*").skip(1) {
                args.push(match default.filter(|_| !self.has(name)) {
                    Some(default) => default_value(b, default),
                    None => self.required(b, name)?.val,
                });
            }
        }
        (self.prelude)(b, &format!("builtin_{}", self.op.name), &args)
    }

    fn fieldwise(&self, b: &mut Builder, rule: Expand) -> Built<Val> {
        let modules: Vec<&Fields> = self
            .inputs
            .iter()
            .filter_map(|val| if let Val::Module(fields) = val { Some(&**fields) } else { None })
            .collect();
        let Some(first) = modules.first() else { return rule(b, self) };
        let unmatched =
            |a: &Fields, b: &Fields| a.keys().find(|name| !b.contains_key(*name)).cloned();
        if let Some(name) = modules
            .iter()
            .find_map(|other| unmatched(first, other).or_else(|| unmatched(other, first)))
        {
            return Err(Problem::mistyped(format!(
                "only one of the Modules has the field `{name}`"
            )));
        }
        let mut fields = Fields::clone(first);
        for (name, field) in &mut fields {
            let pick = |val: &Val| {
                if let Val::Module(fields) = val { fields[name].clone() } else { val.clone() }
            };
            let call = Self { inputs: self.inputs.iter().map(pick).collect(), ..self.clone() };
            *field = call.on_field(b, field, rule)?;
        }
        Ok(Val::Module(Rc::new(fields)))
    }

    fn on_field(&self, b: &mut Builder, field: &Val, rule: Expand) -> Built<Val> {
        match field {
            Val::Num(number) if !b.dtype(number.value).is_float() => Ok(field.clone()),
            Val::Num(_) | Val::Module(_) => self.fieldwise(b, rule),
            Val::Tuple(items) | Val::List(items) => {
                let item = |(at, item)| {
                    let pick = |val: &Val| {
                        val.items()
                            .filter(|other| other.len() == items.len())
                            .map_or(val, |other| &other[at])
                            .clone()
                    };
                    Self { inputs: self.inputs.iter().map(pick).collect(), ..self.clone() }
                        .on_field(b, item, rule)
                };
                let changed = items.iter().enumerate().map(item).collect::<Built<_>>()?;
                Ok(if matches!(field, Val::List(_)) {
                    Val::List(changed)
                } else {
                    Val::Tuple(changed)
                })
            }
            Val::Rows(_) => Err(Problem::mistyped(format!(
                "cannot compute with a field that is {}",
                field.describe(b)
            ))),
            _ => Ok(field.clone()),
        }
    }

    /// Input `at`, or `None` past the last.
    pub fn arg(&self, at: usize) -> Arg {
        let name = params(self.op)
            .map(|(name, _)| name.trim_matches('*'))
            .take_while(|name| !name.is_empty())
            .take(at + 1)
            .last();
        Arg {
            name: name.unwrap_or("input"),
            val: self.inputs.get(at).cloned().unwrap_or(Val::None),
        }
    }

    pub fn args<const N: usize>(&self) -> [Arg; N] {
        std::array::from_fn(|at| self.arg(at))
    }

    /// Input `at` as a tensor.
    pub fn tensor(&self, b: &mut Builder, at: usize) -> Built<Value> {
        self.arg(at).tensor(b)
    }

    pub fn numbers(&self, b: &mut Builder) -> Built<Vec<Num>> {
        (0..self.inputs.len()).map(|at| self.arg(at).number(b)).collect()
    }

    /// A Caffe2 operator's argument, or `None`.
    pub fn attribute(&self, b: &mut Builder, name: &'static str) -> Built<Arg> {
        let val =
            match (self.keywords.iter().find(|keyword| keyword.0 == name), self.def.argument(name))
            {
                (Some((_, val)), _) => val.clone(),
                (None, Some(argument)) => attribute_value(b, argument)?,
                (None, None) => Val::None,
            };
        Ok(Arg { name, val })
    }

    pub fn has(&self, name: &str) -> bool {
        self.def.argument(name).is_some() || self.keywords.iter().any(|keyword| keyword.0 == name)
    }

    pub fn required(&self, b: &mut Builder, name: &'static str) -> Built<Arg> {
        if !self.has(name) {
            return Err(Problem::misuse(format!("`{}` needs the argument `{name}`", self.op.name)));
        }
        self.attribute(b, name)
    }

    /// An argument, or `default` as a weak integer.
    pub fn int_or(&self, b: &mut Builder, name: &'static str, default: i64) -> Built<Arg> {
        if self.has(name) {
            self.attribute(b, name)
        } else {
            Ok(Arg { name, val: Val::int(b, default) })
        }
    }

    /// An argument as a weak number, or `default`.
    pub fn float_or(&self, b: &mut Builder, name: &'static str, default: f64) -> Built<Val> {
        if self.has(name) {
            Ok(self.attribute(b, name)?.number(b)?.into())
        } else {
            Ok(Val::float(b, default))
        }
    }

    pub fn flag(&self, b: &mut Builder, name: &'static str, default: bool) -> Built<bool> {
        self.int_or(b, name, default.into())?.flag(b)
    }

    pub fn strings(&self, name: &str) -> Built<Vec<&'a str>> {
        strings(self.def, name)
    }
}

fn strings<'a>(def: &'a OperatorDef, name: &str) -> Built<Vec<&'a str>> {
    let all = def.argument(name).map_or(&[][..], |argument| &argument.strings);
    all.iter().map(|bytes| text(name, bytes)).collect()
}

fn text<'a>(name: &str, bytes: &'a [u8]) -> Built<&'a str> {
    std::str::from_utf8(bytes)
        .map_err(|_| Problem::misuse(format!("the argument `{name}` is not UTF-8")))
}

fn attribute_value(b: &mut Builder, argument: &Argument) -> Built<Val> {
    let Argument { f, i, s, floats, ints, .. } = argument;
    Ok(match (f, i, s) {
        (Some(x), ..) => Val::float(b, f64::from(*x)),
        (_, Some(n), _) => Val::int(b, *n),
        (.., Some(bytes)) => Val::Str(text(argument.name(), bytes)?.into()),
        _ if !floats.is_empty() && !ints.is_empty() => {
            return Err(Problem::misuse(format!(
                "`{}` mixes integers and floats",
                argument.name()
            ))
            .help("write every item with a point, or none"));
        }
        _ if !floats.is_empty() => {
            b.array(Array::from_vec(&[floats.len()], floats.clone())?).into()
        }
        _ if ints.len() > 64 => Val::weak(b.array(Array::from_vec(&[ints.len()], ints.clone())?)),
        _ => Val::Tuple(ints.iter().map(|&n| Val::int(b, n)).collect()),
    })
}

/// Each parameter's name, with its stars, and its default.
fn params(op: &OpDef) -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    let each = op.params.split(", ").filter(|param| !param.is_empty());
    each.map(|param| {
        param.split_once('=').map_or((param, None), |(name, default)| (name, Some(default)))
    })
}

/// Matches a built-in's arguments to its parameters, as Python does.
fn bind(
    b: &mut Builder,
    op: &OpDef,
    positional: Vec<Val>,
    mut keywords: Vec<(&str, Val)>,
) -> Built<Vec<Val>> {
    let usage = || format!("it is called as `{}({})`", op.name, op.params);
    let refuse = |what: String| Problem::misuse(format!("`{}` {what}", op.name)).help(usage());
    let given = positional.len();
    let (mut positional, mut bound, mut missing) = (positional.into_iter(), Vec::new(), None);
    for (name, default) in params(op) {
        let by_name =
            keywords.iter().position(|keyword| keyword.0 == name).map(|at| keywords.remove(at).1);
        bound.push(match (name.len() - name.trim_start_matches('*').len(), by_name) {
            (2, _) => Val::Module(Rc::new(
                keywords.drain(..).map(|(name, val)| (name.into(), val)).collect(),
            )),
            (1, _) => Val::tuple(positional.by_ref()),
            (_, Some(_)) if positional.len() > 0 => {
                return Err(refuse(format!("is given `{name}` twice")));
            }
            (_, by_name) => by_name
                .or_else(|| positional.next())
                .or_else(|| default.map(|text| default_value(b, text)))
                .unwrap_or_else(|| {
                    missing.get_or_insert(name);
                    Val::None
                }),
        });
    }
    if let Some((name, _)) = keywords.first() {
        let help = did_you_mean(name, params(op).map(|(name, _)| name)).unwrap_or_else(usage);
        return Err(refuse(format!("has no parameter `{name}`")).help(help));
    }
    match missing {
        Some(name) => Err(refuse(format!("needs the argument `{name}`"))),
        None if positional.len() > 0 => Err(refuse(format!(
            "takes at most {}, but is given {given}",
            plural(bound.len(), "argument")
        ))),
        None => Ok(bound),
    }
}

fn default_value(b: &mut Builder, text: &str) -> Val {
    match text {
        "None" => Val::None,
        "True" | "False" => Val::bool(b, text == "True"),
        _ if text.starts_with('"') => Val::Str(text.trim_matches('"').into()),
        _ => match (DType::from_name(text), text.parse()) {
            (Some(dtype), _) => Val::DType(dtype),
            (_, Ok(n)) => Val::int(b, n),
            _ => Val::float(b, text.parse().expect("a default is a literal")),
        },
    }
}

impl Arg {
    pub fn is_none(&self) -> bool {
        matches!(self.val, Val::None)
    }

    /// Another value under the same name.
    pub fn with(&self, val: &Val) -> Self {
        Self { name: self.name, val: val.clone() }
    }

    pub fn expected(&self, b: &Builder, what: &str) -> Problem {
        Problem::mistyped(format!(
            "`{}` must be {what}, but is {}",
            self.name,
            self.val.describe(b)
        ))
    }

    pub fn number(&self, b: &mut Builder) -> Built<Num> {
        self.val.number(b)?.ok_or_else(|| self.expected(b, "a tensor or a number"))
    }

    pub fn tensor(&self, b: &mut Builder) -> Built<Value> {
        self.number(b)?.tensor(b)
    }

    /// A float tensor: float32 for integers.
    pub fn real(&self, b: &mut Builder) -> Built<Value> {
        self.number(b)?.real(b)?.tensor(b)
    }

    /// A tensor of at least `least` axes.
    pub fn ranked(&self, b: &mut Builder, least: usize) -> Built<Value> {
        let tensor = self.tensor(b)?;
        if b.rank(tensor) < least {
            return Err(
                self.expected(b, &format!("a tensor of at least {}", plural(least, "axis")))
            );
        }
        Ok(tensor)
    }

    /// An integer tensor.
    pub fn indices(&self, b: &mut Builder) -> Built<Value> {
        match self.number(b)?.value {
            value if b.dtype(value).is_int() => Ok(value),
            // An empty list has no dtype of its own.
            value if self.val.items().is_some_and(<[_]>::is_empty) => b.cast(value, DType::Int64),
            _ => Err(self.expected(b, "an integer or a tensor of integers")),
        }
    }

    /// One integer, as an int64 of rank 0.
    pub fn count(&self, b: &mut Builder) -> Built<Value> {
        match self.val {
            Val::Num(Num { value, .. })
                if !b.dtype(value).is_float()
                    && b.dims(value).iter().all(|dim| dim.constant().is_none_or(|n| n == 1)) =>
            {
                let single = b.reshape(value, &[])?;
                b.cast(single, DType::Int64)
            }
            Val::Num(Num { value, .. }) if b.rank(value) == 0 => Err(self
                .expected(b, "an integer")
                .help("`/` gives a float: use `//`, or convert with `int(x)`")),
            _ => Err(self.expected(b, "an integer")),
        }
    }

    /// An integer that is known when compiling.
    pub fn int(&self, b: &mut Builder) -> Built<i64> {
        let value = self.count(b)?;
        b.known_int(value).ok_or_else(|| {
            let kind = if b.depends_on_sizes_alone(value) {
                ProblemKind::NeedsSizes
            } else {
                ProblemKind::Type
            };
            Problem::new(kind, format!("`{}` must be known when compiling", self.name))
                .help("use a constant; to get one from a loop, write `for i in unroll(n)`")
        })
    }

    /// A constant from 0 to `i32::MAX`.
    pub fn natural(&self, b: &mut Builder) -> Built<usize> {
        match self.int(b)? {
            n @ 0..=0x7fff_ffff => Ok(n as usize),
            n => Err(Problem::mistyped(format!("`{}` cannot be {n}", self.name))),
        }
    }

    pub fn flag(&self, b: &mut Builder) -> Built<bool> {
        Ok(self.int(b)? != 0)
    }

    /// A constant axis among `rank`; a negative one counts from the end.
    pub fn axis(&self, b: &mut Builder, rank: usize) -> Built<usize> {
        let axis = self.int(b)?;
        if !(-(rank as i64)..rank as i64).contains(&axis) {
            return Err(Problem::mistyped(format!(
                "axis {axis} is out of range for a tensor of {}",
                plural(rank, "axis")
            )));
        }
        Ok(axis.rem_euclid(rank as i64) as usize)
    }

    /// One or several axes, none of them twice, as a mask. `None` means all.
    pub fn axes(&self, b: &mut Builder, rank: usize) -> Built<u32> {
        if self.is_none() {
            return Ok(((1u64 << rank) - 1) as u32);
        }
        Ok(self.distinct_axes(b, rank)?.iter().fold(0, |mask, axis| mask | 1 << axis))
    }

    pub fn distinct_axes(&self, b: &mut Builder, rank: usize) -> Built<Vec<usize>> {
        if rank > crate::kernels::MAX_RANK {
            return Err(Problem::mistyped(format!(
                "a tensor is past the limit of {} axes",
                crate::kernels::MAX_RANK
            )));
        }
        let mut axes = Vec::new();
        for item in self.each(b)? {
            let axis = item.axis(b, rank)?;
            if axes.contains(&axis) {
                return Err(Problem::mistyped(format!("`{}` names axis {axis} twice", self.name)));
            }
            axes.push(axis);
        }
        Ok(axes)
    }

    /// The items of a sequence or a vector, or else the argument alone.
    pub fn each(&self, b: &mut Builder) -> Built<Vec<Self>> {
        let is_sequence = match &self.val {
            Val::Num(number) => b.rank(number.value) > 0,
            other => {
                matches!(other, Val::Tuple(_) | Val::List(_) | Val::Rows(_) | Val::Iterable(_))
            }
        };
        if !is_sequence {
            return Ok(vec![self.clone()]);
        }
        Ok(super::builtin::fixed_items(b, self)?.iter().map(|item| self.with(item)).collect())
    }

    /// One size or several.
    pub fn shape(&self, b: &mut Builder) -> Built<Vec<Value>> {
        let size = |b: &mut Builder, item: &Self| {
            item.count(b).map_err(|cause| {
                cause.help.iter().fold(item.expected(b, "made of integers"), Problem::help)
            })
        };
        self.each(b)?.iter().map(|item| size(b, item)).collect()
    }

    pub fn dtype(&self, b: &Builder) -> Built<Option<DType>> {
        match &self.val {
            Val::None => Ok(None),
            Val::DType(dtype) => Ok(Some(*dtype)),
            Val::Str(name) if DType::from_name(name).is_some() => Ok(DType::from_name(name)),
            _ => Err(self.expected(b, "a dtype: bool, int32, int64, float32 or float64")),
        }
    }

    pub fn text(&self, b: &Builder) -> Built<&str> {
        if let Val::Str(text) = &self.val { Ok(text) } else { Err(self.expected(b, "a string")) }
    }
}
