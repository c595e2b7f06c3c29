//! One use of an operator: binding its arguments to its parameters, and running its rule.

use std::cell::RefCell;
use std::rc::Rc;

use super::value::{Fields, Num, NumType, Val, charge_copies, promote, splat};
use super::{Arg, Expand, Kind, OpDef, Rule};
use crate::diagnostic::{did_you_mean, plural, recurse};
use crate::ir::{Builder, Built, Problem, Value};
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
    pub fn expand(&mut self, b: &mut Builder) -> Built<Val> {
        match self.op.rule {
            Rule::Structural(rule) => rule(b, self),
            Rule::Typed(rule) => self.whole(b, rule),
            Rule::Prelude => self.whole(b, |b, call| call.in_prelude(b)),
            Rule::Elementwise(rule) => self.elementwise(b, rule),
            Rule::Test(rule) if self.inputs.iter().any(|input| matches!(input, Val::None)) => {
                rule(b, self)
            }
            Rule::Fieldwise(rule) | Rule::Test(rule) => {
                charge_copies(
                    b,
                    self.inputs.iter().filter(|input| matches!(input, Val::Module(_))),
                )?;
                self.fieldwise(b, rule)
            }
            Rule::Changing(rule) => {
                let changed = std::mem::take(&mut self.inputs[0]);
                rule(b, self, changed)
            }
            Rule::Control => unreachable!("the specialiser handles {}", self.op.name),
        }
    }

    fn elementwise(&self, b: &mut Builder, rule: Expand) -> Built<Val> {
        let result = rule(b, self)?;
        if splat::any(b, &self.inputs) {
            return splat::elementwise(b, &self.inputs, result);
        }
        Ok(result)
    }

    fn whole(&self, b: &mut Builder, rule: Expand) -> Built<Val> {
        let run = |b: &mut Builder, call: &Self| match call.op.kind {
            Kind::Caffe2 => call.on_stated(b, rule),
            Kind::Builtin | Kind::Generic => rule(b, call),
        };
        if splat::any(b, &self.inputs) {
            let rule = |b: &mut Builder, inputs| run(b, &Self { inputs, ..self.clone() });
            return splat::whole(b, &self.inputs, &rule);
        }
        run(b, self)
    }

    /// Caffe2's operators know nothing of weak values. Weak floats go in with the dtype of the
    /// other floats, and if there are none, at 64 bits, to come out weak.
    fn on_stated(&self, b: &mut Builder, rule: Expand) -> Built<Val> {
        let mut floats: Vec<_> = self.inputs.iter().flat_map(Val::numbers).collect();
        floats.retain(|number| b.dtype(number.value).is_float());
        if !floats.iter().any(|number| number.is_weak()) {
            return rule(b, self)?.settled(b);
        }
        let (common, mut call) = (promote(b, &floats), self.clone());
        for input in &mut call.inputs {
            *input = input.map(&mut |number| match number.of(b) {
                NumType::FLOAT => number.to(b, common.dtype).map(Val::from),
                _ => Ok(number.into()),
            })?;
        }
        let stays_weak = common.is_weak() && !self.has("to") && !self.has("dtype");
        rule(b, &call)?.map(&mut |number| match b.dtype(number.value) {
            DType::Float64 if stays_weak => Ok(Val::weak(number.value)),
            _ => number.tensor(b).map(Val::from),
        })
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
        // In `where(m > 0, m, 0)`, it is `m` that tells which fields are floats.
        let is_float = |val: &Val| matches!(val, Val::Num(it) if b.dtype(it.value).is_inexact());
        let is_bool = |val: &Val| matches!(val, Val::Num(it) if b.dtype(it.value) == DType::Bool);
        let is_mask = |fields: &Fields| {
            let has = |test: &dyn Fn(&Val) -> bool| fields.values().any(|field| field.any(test));
            has(&is_bool) && !has(&is_float)
        };
        let guide = modules.iter().find(|fields| !is_mask(fields));
        let Some(first) = guide.or(modules.first()) else { return self.elementwise(b, rule) };
        // With nothing but masks, as in `(m > 0) * 1.0`, their bools stand for the floats.
        let on_bools = guide.is_none() && (first.are_truths || self.op.name == "where");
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
        let field = |(name, field): (&Rc<str>, &Val)| {
            let pick = |val: &Val| {
                if let Val::Module(fields) = val { fields[name].clone() } else { val.clone() }
            };
            let call = Self { inputs: self.inputs.iter().map(pick).collect(), ..self.clone() };
            Ok((name.clone(), recurse(|| call.on_field(b, field, rule, on_bools))?))
        };
        let mut fields: Fields = first.iter().map(field).collect::<Built<_>>()?;
        fields.are_truths = matches!(self.op.rule, Rule::Test(_));
        Ok(Val::Module(Rc::new(fields)))
    }

    fn on_field(&self, b: &mut Builder, field: &Val, rule: Expand, on_bools: bool) -> Built<Val> {
        match field {
            Val::Num(number) if b.dtype(number.value).is_int() => Ok(field.clone()),
            Val::Num(number) if b.dtype(number.value) == DType::Bool && !on_bools => {
                Ok(field.clone())
            }
            Val::Num(_) | Val::Module(_) => self.fieldwise(b, rule),
            Val::Tuple(items) | Val::List(items) => {
                let item = |(at, item)| {
                    let pick = |val: &Val| {
                        val.items()
                            .filter(|other| other.len() == items.len())
                            .map_or(val, |other| &other[at])
                            .clone()
                    };
                    let call =
                        Self { inputs: self.inputs.iter().map(pick).collect(), ..self.clone() };
                    recurse(|| call.on_field(b, item, rule, on_bools))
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
        let names = params(self.op).map(|(name, _)| name).take_while(|name| *name != "*");
        // Programs do not write these names: most of their operators are symbols.
        let name = match (names.take(at + 1).last(), self.op.params) {
            (Some("a"), "a, b") => "the first operand",
            (Some("b"), "a, b") => "the second operand",
            (Some(name), _) if name.starts_with('*') => "each operand",
            (name, _) => name.unwrap_or("the input"),
        };
        Arg { name, val: self.inputs.get(at).cloned().unwrap_or(Val::None) }
    }

    pub fn args<const N: usize>(&self) -> [Arg; N] {
        std::array::from_fn(|at| self.arg(at))
    }

    /// Input `at` as a tensor.
    pub fn tensor(&self, b: &mut Builder, at: usize) -> Built<Value> {
        self.arg(at).tensor(b)
    }

    /// `rule` of input 0, for a rule that only moves its elements, so that a weak one stays weak.
    pub fn moving(
        &self,
        b: &mut Builder,
        rule: impl FnOnce(&mut Builder, Value) -> Built<Value>,
    ) -> Built<Val> {
        let x = self.arg(0).number(b)?;
        let moved = rule(b, x.value)?;
        Ok(x.with(b, moved))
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
        _ => match (NumType::from_name(text), text.parse()) {
            (Some(dtype), _) => Val::DType(dtype),
            (_, Ok(n)) => Val::int(b, n),
            _ => Val::float(b, text.parse().expect("a default is a literal")),
        },
    }
}
