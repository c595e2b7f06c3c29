//! `Host`: a call of an application's own operator, whose signature is its shape rule.

use super::expect::{Dimensions, fit};
use crate::diagnostic::plural;
use crate::ir::{Builder, Built, Callee, Dim, Problem, Value, Values};
use crate::kernels::{BinaryOp, DType};
use crate::net::declaration::{Declaration, Slot};
use crate::net::signature::{Axis, Size, SizeOp};
use crate::ops::value::{Num, Val, unify_tensors};
use crate::ops::{Arg, Call, opaque};

pub(super) fn host(b: &mut Builder, call: &Call) -> Built<Val> {
    let declaration: Declaration =
        call.required(b, "signature")?.text(b)?.parse().map_err(|why| {
            Problem::misuse(format!("the `signature` of an operator is not valid: {why}"))
        })?;
    let has_derivative = call.flag(b, "differentiable", false)?;
    let backward = call.flag(b, "backward", false)?;
    let wanted = declaration.params.len() + usize::from(backward) * 2 * declaration.results.len();
    let callee = Callee { declaration: declaration.into(), has_derivative, backward };
    if call.inputs.len() != wanted {
        let (name, wanted, given) = (callee.describe(), plural(wanted, "input"), call.inputs.len());
        return Err(Problem::misuse(format!("{name} takes {wanted}, but is given {given}")));
    }
    if let Some(unknown) = opaque(call.inputs.iter()) {
        return Ok(unknown);
    }
    let outs = if backward {
        let tensors = (0..wanted).map(|at| call.tensor(b, at)).collect::<Built<Vec<_>>>()?;
        b.call_host_derivative(&callee, &tensors)?
    } else {
        forward(b, &callee, &call.inputs).map_err(|problem| match problem.help {
            Some(_) => problem,
            None => problem.help(format!("the operator is `{}`", callee.declaration)),
        })?
    };
    Ok(Val::tuple(outs))
}

fn forward(b: &mut Builder, callee: &Callee, inputs: &[Val]) -> Built<Values> {
    let Declaration { params, results, .. } = &*callee.declaration;
    let mut numbers = Vec::new();
    for (Slot { name, .. }, val) in params.iter().zip(inputs) {
        let refuse = format!("`{name}` must be a tensor or a number, but is {}", val.describe(b));
        numbers.push(val.number(b)?.ok_or_else(|| Problem::mistyped(refuse))?);
    }
    let chosen = choose_dtype(b, params, &mut numbers)?;

    let mut dimensions = Dimensions::default();
    for (param, number) in params.iter().zip(&numbers).filter(|(param, _)| param.is_count()) {
        // If it is no integer, `fit` says so.
        if let Ok(count) = (Arg { name: "", val: (*number).into() }).count(b) {
            dimensions.0.insert(param.name.clone(), b.dim_of(count));
        }
    }
    let mut vals: Vec<Val> = numbers.into_iter().map(Val::from).collect();
    let names: Vec<_> = params.iter().map(|param| param.name.as_str()).collect();
    let annotations: Vec<_> = params.iter().map(|param| param.annotation(chosen)).collect();
    let types: Vec<_> = annotations.iter().map(|annotation| annotation.dtype.into()).collect();
    fit(b, &mut vals, &names, &annotations, &types, &mut dimensions)?;
    let tensors = Val::tuple(vals).values();
    let rest = rest_sizes(b, params, &tensors)?;

    let mut types = Vec::new();
    for result in results {
        let mut sizes = Vec::new();
        for axis in &result.axes {
            match axis {
                Axis::Rest => sizes.extend(rest.iter().copied().map(Some)),
                Axis::Any => sizes.push(None),
                Axis::Size(size) => sizes.push(Some(compute(b, &dimensions, size)?)),
            }
        }
        types.push((result.dtype.unwrap_or(chosen), sizes));
    }
    b.call_host(callee.clone(), &tensors, &types)
}

/// Converts the arguments of the dtype `T` to the one that they promote to.
fn choose_dtype(b: &mut Builder, params: &[Slot], numbers: &mut [Num]) -> Built<DType> {
    let generic: Vec<_> = (0..params.len()).filter(|&at| params[at].dtype.is_none()).collect();
    let tensors = unify_tensors(b, &generic.iter().map(|&at| numbers[at]).collect::<Vec<_>>())?;
    for (&at, tensor) in generic.iter().zip(tensors) {
        numbers[at] = tensor.into();
    }
    Ok(generic.first().map_or(DType::Float32, |&at| b.dtype(numbers[at].value)))
}

/// The sizes that `...` stands for, which are the same wherever it stands.
fn rest_sizes(b: &mut Builder, params: &[Slot], tensors: &[Value]) -> Built<Vec<Value>> {
    let mut users = Vec::new();
    for (param, &tensor) in params.iter().zip(tensors) {
        if let Some(start) = param.axes.iter().position(|axis| *axis == Axis::Rest) {
            users.push((&param.name, tensor, start..start + b.rank(tensor) + 1 - param.axes.len()));
        }
    }
    let Some(((first, leader, axes), others)) = users.split_first() else { return Ok(Vec::new()) };
    for (name, tensor, own) in others {
        if own.len() != axes.len() {
            let (axes, own) = (plural(axes.len(), "axis"), own.len());
            return Err(Problem::mistyped(format!(
                "`...` stands for {axes} of `{first}`, but for {own} of `{name}`"
            )));
        }
        let pattern = format!("`...` has a size of {{}} in `{first}`, but of {{}} in `{name}`");
        for (axis, own) in axes.clone().zip(own.clone()) {
            b.check_sizes((*leader, axis), (*tensor, own), &pattern)?;
        }
    }
    axes.clone().map(|axis| b.size(*leader, axis)).collect()
}

fn compute(b: &mut Builder, dimensions: &Dimensions, size: &Size) -> Built<Value> {
    match size {
        Size::Const(n) => Ok(b.int(*n)),
        Size::Name(name) => match dimensions.0.get(name).filter(|dim| **dim != Dim::Unknown) {
            Some(dim) => b.materialize(dim),
            None => Err(Problem::mistyped(format!("the inputs do not settle the size `{name}`"))),
        },
        Size::Binary(op, left, right) => {
            let op = match op {
                SizeOp::Add => BinaryOp::Add,
                SizeOp::Sub => BinaryOp::Sub,
                SizeOp::Mul => BinaryOp::Mul,
                SizeOp::FloorDiv => BinaryOp::FloorDiv,
            };
            let (left, right) = (compute(b, dimensions, left)?, compute(b, dimensions, right)?);
            b.binary(op, left, right)
        }
    }
}
