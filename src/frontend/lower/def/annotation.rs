//! Annotations: their sizes, and the `Expect` operators that check them and bind dimensions.

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use super::code::{Arg, Blob, Role};
use super::fold;
use super::library::Item;
use super::lowerer::Lowerer;
use super::value::{Const, Value};
use crate::diagnostic::{Diagnostic, Span, recurse};
use crate::kernels::DType;
use crate::net::MAX_SIZE_OPERATORS;
use crate::net::signature::{self, Axis, Size, SizeOp};
use crate::ops::value::NumType;
use crate::syntax::is_blank;
use crate::syntax::tree::*;

/// The most terms in one size.
const MAX_TERMS: usize = 100;

/// An annotation, and what it is on.
struct Check {
    name: Name,
    annotation: signature::Annotation,
    /// A helper's `int` or `float`, which takes either width.
    weak: Option<NumType>,
    span: Span,
}

/// What a function's results are checked against.
#[derive(Default)]
pub(super) struct Promise {
    /// One for each result, or none at all.
    checks: Vec<Option<Check>>,
    /// The dimensions as they were on entry.
    known: Vec<(Name, Blob)>,
}

/// The name and the annotation of each result, if any is stated.
pub(super) fn stated_results(def: &Def) -> Vec<(Name, Option<&Annotation>)> {
    match &def.results {
        Results::Typed(annotation) => vec![("out".into(), Some(annotation))],
        _ => def
            .named_results()
            .iter()
            .map(|it| (it.name.name.clone(), it.annotation.as_ref()))
            .collect(),
    }
}

impl Lowerer<'_> {
    pub fn expect_parameters(&mut self, def: &Def) -> Promise {
        let (mut checks, mut variables) = (Vec::new(), Vec::new());
        for param in &def.params {
            let (name, Some(annotation)) = (&param.name.name, &param.annotation) else { continue };
            let (value, span) =
                (self.peek(name).cloned().unwrap_or(Value::Unknown), annotation.span);
            if !value.is_data() {
                self.error(
                    span,
                    format!("`{name}` must be a tensor, but it is {}", value.describe()),
                );
            }
            let is_none = |default: ExprId| {
                matches!(self.tree[default].kind, ExprKind::Literal(Literal::None))
            };
            // The runner checks what it gives to the entry.
            let is_entry = self.frame().call.is_none();
            let may_be_none = param.default.is_some_and(is_none) && (is_entry || value.is_none());
            if !may_be_none && let Some(check) = self.check(name, annotation) {
                checks.push(check);
                variables.push(self.variable(name, param.name.span));
            }
        }
        if let Some(span) = cover(&checks) {
            let (known, binds) = self.dimensions(checks.iter(), span);
            let tensors: Vec<_> =
                variables.iter().map(|it| self.frame().variables[*it].blob).collect();
            variables.extend(binds.iter().map(|name| self.variable(name, span)));
            let outputs: Vec<_> =
                variables.iter().map(|it| self.frame().variables[*it].blob).collect();
            self.expect(&checks, &tensors, &known, binds, &outputs, span);
            variables.into_iter().for_each(|index| self.written(index, span));
        }
        let results = stated_results(def).into_iter();
        let checks: Vec<_> = results.map(|(name, it)| self.check(&name, it?)).collect();
        let (mut known, _) = self.dimensions(checks.iter().flatten(), def.name.span);
        for (_, blob) in &mut known {
            *blob = self.compute("Copy", &[*blob], def.name.span);
        }
        Promise { checks, known }
    }

    pub fn expect_results(&mut self, Promise { checks, known }: Promise, value: Value) -> Value {
        let mut values = match (checks.len(), value.items()) {
            _ if checks.iter().all(Option::is_none) || matches!(value, Value::Unknown) => {
                return value;
            }
            (2.., Some(items)) => items.to_vec(),
            _ => vec![value],
        };
        let (mut tensors, mut outputs) = (Vec::new(), Vec::new());
        for (check, value) in checks.iter().zip(&mut values) {
            let Some(check) = check else { continue };
            if value.is_none() {
                self.error(check.span, "the function ends without giving this result");
            }
            tensors.push(self.operand(value, check.span));
            let name = check.name.clone();
            outputs.push(self.code.blob(Role::Local { name, call: self.frame().call }));
            *value = Value::Blob(outputs[outputs.len() - 1]);
        }
        let checks: Vec<_> = checks.into_iter().flatten().collect();
        let mut binds = names_in(checks.iter());
        let known_names: FxHashSet<_> = known.iter().map(|(name, _)| name).collect();
        binds.retain(|name| !known_names.contains(name));
        outputs.extend(self.code.temporaries(binds.len()));
        let span = cover(&checks).unwrap_or_default();
        self.expect(&checks, &tensors, &known, binds.into_iter().collect(), &outputs, span);
        if values.len() == 1 { values.remove(0) } else { Value::tuple(values) }
    }

    /// The dimensions that are variables already, and the others.
    fn dimensions<'c>(
        &mut self,
        checks: impl Iterator<Item = &'c Check>,
        span: Span,
    ) -> (Vec<(Name, Blob)>, Vec<Name>) {
        let (mut known, mut unknown) = (Vec::new(), Vec::new());
        for name in names_in(checks) {
            match self.peek(&name).cloned() {
                Some(value) => known.push((name, self.operand(&value, span))),
                None => unknown.push(name),
            }
        }
        (known, unknown)
    }

    fn expect(
        &mut self,
        checks: &[Check],
        tensors: &[Blob],
        known: &[(Name, Blob)],
        binds: Vec<Name>,
        outputs: &[Blob],
        span: Span,
    ) {
        let inputs: Vec<_> = tensors.iter().copied().chain(known.iter().map(|it| it.1)).collect();
        let types = checks.iter().map(|Check { annotation, weak, .. }| {
            let (own, wanted) = (annotation.dtype.name(), weak.unwrap_or(annotation.dtype.into()));
            annotation.to_string().replacen(own, wanted.name(), 1).into()
        });
        let op = self
            .op("Expect", &inputs, outputs, span)
            .with("names", Arg::Strings(checks.iter().map(|check| check.name.clone()).collect()))
            .with("types", Arg::Strings(types.collect()))
            .with("known", Arg::Strings(known.iter().map(|(name, _)| name.clone()).collect()))
            .with("binds", Arg::Strings(binds));
        self.emit(op);
    }

    fn check(&mut self, name: &Name, annotation: &Annotation) -> Option<Check> {
        let (span, of) = (annotation.span, self.dtype(&annotation.dtype));
        let weak = of.filter(|of| of.is_weak() && self.frame().call.is_some());
        Some(Check { name: name.clone(), annotation: self.shaped(of, annotation)?, weak, span })
    }

    pub fn annotation(&mut self, annotation: &Annotation) -> Option<signature::Annotation> {
        let of = self.dtype(&annotation.dtype);
        self.shaped(of, annotation)
    }

    fn shaped(
        &mut self,
        of: Option<NumType>,
        annotation: &Annotation,
    ) -> Option<signature::Annotation> {
        self.spend(0, annotation.dims.len(), annotation.span);
        let axes = annotation.dims.iter().map(|&dim| match &self.tree[dim].kind {
            ExprKind::Literal(Literal::Ellipsis) => Axis::Rest,
            ExprKind::Name(name) if is_blank(name) => Axis::Any,
            _ => match self.size(dim, &mut 0) {
                Some(Size::Const(..0)) => {
                    let error =
                        Diagnostic::error("a size cannot be negative").at(self.tree[dim].span);
                    self.report(error.help("write `_` for any size"));
                    Axis::Any
                }
                size => size.map_or(Axis::Any, Axis::Size),
            },
        });
        let axes: Vec<_> = axes.collect();
        if axes.iter().filter(|axis| **axis == Axis::Rest).count() > 1 {
            self.error(annotation.span, "an annotation can have only one `...`");
        }
        Some(signature::Annotation { dtype: of.map_or(DType::Float32, NumType::settled), axes })
    }

    fn dtype(&mut self, Ident { name, span }: &Ident) -> Option<NumType> {
        let module = self.frame().module;
        match NumType::from_name(name)
            .map(|it| Value::Const(Const::DType(it)))
            .or_else(|| self.member(module, name, *span))
        {
            Some(Value::Const(Const::DType(dtype))) => return Some(dtype),
            Some(Value::Unknown) => {}
            _ => {
                let names = DType::ALL.map(DType::name);
                let error = Diagnostic::error(format!("`{name}` is not a dtype")).at(*span);
                let mut error = error.suggest(name, names);
                if error.notes.is_empty() {
                    error = error.help(
                        "write `x: float32[N, D]` for a tensor, and `-> (y)` to name a result",
                    );
                }
                self.report(error.note(format!("the dtypes are {}", names.join(", "))));
            }
        }
        None
    }

    fn size(&mut self, id: ExprId, terms: &mut usize) -> Option<Size> {
        let &Expr { ref kind, span } = &self.tree[id];
        let module = self.frame().module;
        *terms += 1;
        match kind {
            _ if *terms > MAX_TERMS => {
                self.error(span, format!("this size is past the limit of {MAX_TERMS} terms"));
            }
            ExprKind::Name(name) if self.is_dimension(name) => {
                return Some(Size::Name(name.to_string()));
            }
            &ExprKind::Binary(op, left, right) => {
                let left = recurse(|| self.size(left, terms))?;
                let right = recurse(|| self.size(right, terms))?;
                let symbolic = match op {
                    _ if let (Size::Const(a), Size::Const(b)) = (&left, &right) => {
                        if let Some(folded) = fold::integers(op, *a, *b) {
                            return Some(Size::Const(folded));
                        }
                        None
                    }
                    BinaryOp::Add => Some(SizeOp::Add),
                    BinaryOp::Sub => Some(SizeOp::Sub),
                    BinaryOp::Mul => Some(SizeOp::Mul),
                    BinaryOp::FloorDiv => Some(SizeOp::FloorDiv),
                    _ => None,
                };
                if let Some(op) = symbolic {
                    let size = Size::Binary(op, Box::new(left), Box::new(right));
                    if size.is_within_limit() {
                        return Some(size);
                    }
                    let message = format!(
                        "a size is past the limit of {MAX_SIZE_OPERATORS} operators and brackets"
                    );
                    self.report(Diagnostic::error(message).at(span));
                    return None;
                }
                self.not_a_size(span);
            }
            _ => match self.constant(module, id, span) {
                Value::Const(Const::Int(size) | Const::Int64(size)) => {
                    return Some(Size::Const(size));
                }
                Value::Unknown => {}
                _ => self.not_a_size(span),
            },
        }
        None
    }

    fn not_a_size(&mut self, span: Span) {
        let error = Diagnostic::error(format!("{} is not a size", self.quote(span))).at(span);
        self.report(
            error
                .note("a size is made of names and constant integers, with `+`, `-`, `*` and `//`"),
        );
    }

    fn is_dimension(&self, name: &str) -> bool {
        let item = self.library.module(self.frame().module).item(name);
        self.peek(name).is_some() || !matches!(item, Some(Item::Constant { .. } | Item::Missing))
    }
}

/// From the first annotation to the last.
fn cover(checks: &[Check]) -> Option<Span> {
    let (first, last) = (checks.first()?.span, checks.last()?.span);
    Some(if first.file == last.file {
        Span { end: last.end.max(first.end), ..first }
    } else {
        first
    })
}

fn names_in<'c>(checks: impl Iterator<Item = &'c Check>) -> IndexSet<Name> {
    let axes = checks.flat_map(|check| &check.annotation.axes);
    axes.flat_map(Axis::names).map(Name::from).collect()
}
