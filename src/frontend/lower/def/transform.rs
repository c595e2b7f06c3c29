//! `grad`, `vmap` and their kin: the functions that they make, and calls of those.

use super::call::Formal;
use super::code::{Arg, Blob, Op};
use super::fold;
use super::lowerer::Lowerer;
use super::sharing::Share;
use super::value::{Function, Given, Transform, Value};
use crate::diagnostic::{Diagnostic, Span, plural, recurse};
use crate::syntax::spelling;
use crate::syntax::tree::*;

#[derive(Clone)]
pub(super) struct Transformed {
    transform: Transform,
    function: Function,
    /// `argnums`, `in_axes` for `vmap`, or the residual for `implicit`.
    selection: Value,
    out_axes: Value,
    has_aux: bool,
}

impl Transformed {
    /// The function inside, unless this one takes further arguments.
    pub fn with_the_same_arguments(&self) -> Option<Function> {
        (!matches!(self.transform, Transform::Vjp | Transform::Jvp)).then_some(self.function)
    }
}

impl Lowerer<'_> {
    pub fn make_transformed(
        &mut self,
        transform: Transform,
        given: Vec<Given>,
        span: Span,
    ) -> Value {
        let is_vmap = transform == Transform::Vmap;
        let names: &[_] = match transform {
            Transform::Vmap => &["fun", "in_axes", "out_axes"],
            Transform::Checkpoint => &["fun"],
            Transform::Implicit => &["solver", "residual"],
            _ => &["fun", "argnums", "has_aux"],
        };
        let formals = Vec::from_iter(names.iter().map(|&name| Formal {
            name,
            is_optional: !matches!(name, "fun" | "solver" | "residual"),
            takes_rest: false,
            passing: Passing::EitherWay,
        }));
        let Some((bound, _)) = self.bind(transform.name(), None, &formals, given, span) else {
            return Value::Unknown;
        };
        if let Some(given) = bound[0].as_ref().filter(|given| matches!(given.value, Value::Blob(_)))
            && self.sources.snippet(given.span).ends_with(')')
        {
            let name = transform.name();
            let error = Diagnostic::error(format!(
                "`{name}` takes a function, but this is the result of a call"
            ));
            return self.report(
                error.at(given.span).help(format!("the arguments come last: `{name}(f)(x, y)`")),
            );
        }
        let function = bound[0].as_ref().and_then(|given| self.callable(&given.value, given.span));
        let Some(function) = function else { return Value::Unknown };
        let [mut selection, last] = [1, 2].map(|at| {
            let given = bound.get(at).and_then(Option::as_ref);
            given.map_or(Value::int(0), |it| self.snapshot(&it.value, it.span))
        });
        if transform == Transform::Implicit {
            let residual = bound[1].as_ref().and_then(|it| self.callable(&it.value, it.span));
            let Some(residual) = residual else { return Value::Unknown };
            selection = Value::Function(residual);
        }
        let has_aux = match fold::truth(&last) {
            _ if is_vmap => false,
            Some(has_aux) => has_aux,
            None => return self.error(span, "`has_aux` must be a constant"),
        };
        let mut made = Transformed { transform, function, selection, out_axes: last, has_aux };
        if transform == Transform::Hessian {
            self.transformed.push(Transformed { transform: Transform::Jacrev, ..made.clone() });
            made.function = Function::Transformed(self.transformed.len() - 1);
        }
        self.transformed.push(made);
        Value::Function(Function::Transformed(self.transformed.len() - 1))
    }

    pub fn call_transformed(&mut self, index: usize, mut given: Vec<Given>, span: Span) -> Value {
        given.iter_mut().for_each(|given| given.share = Share::Nothing);
        let made = self.transformed[index].clone();
        let value = match made.transform {
            Transform::Vmap => self.vmap(&made, given, span),
            Transform::Checkpoint => self.checkpoint(&made, given, span),
            Transform::Implicit => self.implicit(&made, given, span),
            _ => self.differentiate(&made, given, span),
        };
        value.unwrap_or(Value::Unknown)
    }

    fn differentiate(
        &mut self,
        made: &Transformed,
        mut given: Vec<Given>,
        span: Span,
    ) -> Option<Value> {
        let mut positional = given.iter().filter(|given| given.keyword.is_none()).count();
        let mut seeds = Vec::new();
        if let Transform::Vjp | Transform::Jvp = made.transform {
            let keywords = given.len() - positional;
            let count = match made.transform {
                Transform::Vjp => self.count_seeds(made, positional, keywords, span)?,
                _ => self.count_tangents(made, positional, keywords, span)?,
            };
            seeds.extend(given.drain(positional - count..positional).map(|given| given.value));
            positional -= count;
        }
        let chosen = self.argnums(made, positional, span)?;
        let (mut inputs, params) = self.pass(&mut given, &chosen);
        let (body, result, value) = self.transformed_body(made, given, span)?;
        let count = self.count_results(made, &value, span)?;
        if let (Transform::Vjp, Some(count)) = (made.transform, count) {
            match &seeds[..] {
                [tuple] if count > 1 && tuple.tuple_len().is_some() => {
                    seeds = self.unpack(tuple, count, span)
                }
                _ if seeds.len() != count => {
                    return self.wrong_seeds(made, count, seeds.len(), span);
                }
                _ => {}
            }
        }
        inputs.extend(self.operands(&seeds, span));
        let kind = match made.transform {
            Transform::Vjp => "Vjp",
            Transform::Jvp => "Jvp",
            Transform::Grad | Transform::ValueAndGrad => "Grad",
            _ => "Jacobian",
        };
        let (is_by_result, several) =
            (matches!(kind, "Jvp" | "Jacobian"), made.selection.items().is_some());
        let outputs = self.code.temporaries(1 + if is_by_result { 1 } else { params.len() });
        let mut op = self.op(kind, &inputs, &outputs, span);
        for (flag, is_set) in [
            ("tuple", kind == "Jacobian" && several),
            ("forward", made.transform == Transform::Jacfwd),
            ("reverse", made.transform == Transform::Jacrev),
        ] {
            if is_set {
                op = op.with(flag, Arg::Int(1));
            }
        }
        self.emit(
            with_body(op, body, params, result).with("has_aux", Arg::Int(made.has_aux.into())),
        );

        let mut gradients = outputs[1..].iter().copied().map(Value::Blob);
        let gradients = match kind {
            "Jvp" => self.spread(outputs[1], count, span),
            _ if several && !is_by_result => Value::tuple(gradients),
            _ => gradients.next()?,
        };
        let value = self.spread(outputs[0], made.has_aux.then_some(2), span);
        Some(match (made.transform, value.items()) {
            (Transform::ValueAndGrad, _) => Value::tuple([value, gradients]),
            (_, Some([_, aux])) => Value::tuple([gradients, aux.clone()]),
            _ => gradients,
        })
    }

    /// The positions of the arguments to differentiate by, among `count`.
    fn argnums(&mut self, made: &Transformed, count: usize, span: Span) -> Option<Vec<usize>> {
        let mut chosen = Vec::new();
        for number in made.selection.items().unwrap_or(std::slice::from_ref(&made.selection)) {
            let position =
                number.as_int().map(|it| (it, if it < 0 { it + count as i64 } else { it }));
            let message = match position {
                None if matches!(number, Value::Unknown) => return None,
                None => "`argnums` must be a constant integer, or a tuple of them".into(),
                Some((number, at)) if !(0..count as i64).contains(&at) => {
                    let (name, count) =
                        (self.function_name(made.function), plural(count, "positional argument"));
                    format!("`argnums` is {number}, but `{name}` is given {count}")
                }
                Some((_, at)) if chosen.contains(&(at as usize)) => {
                    format!("`argnums` names argument {at} twice")
                }
                Some((_, at)) => {
                    chosen.push(at as usize);
                    continue;
                }
            };
            self.error(span, message);
            return None;
        }
        Some(chosen)
    }

    /// Makes the `chosen` arguments the inputs of a transform, and gives the body blobs of its own.
    pub fn pass(&mut self, given: &mut [Given], chosen: &[usize]) -> (Vec<Blob>, Vec<Blob>) {
        let pairs = chosen.iter().map(|&at| {
            let param = self.code.temporary();
            let argument = std::mem::replace(&mut given[at].value, Value::Blob(param));
            (self.operand(&argument, given[at].span), param)
        });
        pairs.unzip()
    }

    fn transformed_body(
        &mut self,
        made: &Transformed,
        given: Vec<Given>,
        span: Span,
    ) -> Option<(Vec<Op>, Blob, Value)> {
        let order = usize::from(!matches!(made.transform, Transform::Vmap | Transform::Checkpoint));
        let outer = self.transform.replace((made.transform.name(), span));
        self.rules.order += order;
        let body = self.body_net(span, |this| this.call(made.function, given, span, None));
        self.rules.order -= order;
        self.transform = outer;
        if body.2.is_none() {
            let (transform, name) = (made.transform.name(), self.function_name(made.function));
            self.error(span, format!("`{transform}` needs a result, but `{name}` returns nothing"));
        }
        self.errors.is_empty().then_some(body)
    }

    /// Lowers a sub-net that leaves its value in a blob of its own.
    pub fn body_net(
        &mut self,
        span: Span,
        lower: impl FnOnce(&mut Self) -> Value,
    ) -> (Vec<Op>, Blob, Value) {
        let (result, catching) = (self.code.temporary(), std::mem::take(&mut self.catching));
        let (ops, value) = self.capture(|this| {
            let value = lower(this);
            this.write(result, &value, span);
            value
        });
        self.catching = catching;
        (ops, result, value)
    }

    /// The number of results that are differentiated, if it is known.
    fn count_results(
        &mut self,
        made: &Transformed,
        value: &Value,
        span: Span,
    ) -> Option<Option<usize>> {
        let (transform, name) = (made.transform.name(), self.function_name(made.function));
        let count = match (made.has_aux, value.items()) {
            (true, Some([first, _])) => first.tuple_len(),
            (true, Some(items)) => {
                let found = plural(items.len(), "result");
                self.error(
                    span,
                    format!("with `has_aux`, `{name}` must return a pair, but it has {found}"),
                );
                return None;
            }
            _ => value.tuple_len(),
        };
        if let (Transform::Grad | Transform::ValueAndGrad, Some(count)) = (made.transform, count) {
            let message = format!(
                "`{transform}` needs one scalar result, but `{name}` returns a tuple of {count}"
            );
            let help = "with `has_aux=True`, a function returns `(scalar, anything)`; `vjp` takes any results";
            self.report(Diagnostic::error(message).at(span).help(help));
            return None;
        }
        Some(count)
    }

    /// How many of the `positional` arguments of a `vjp` are incoming gradients.
    fn count_seeds(
        &mut self,
        made: &Transformed,
        positional: usize,
        keywords: usize,
        span: Span,
    ) -> Option<usize> {
        let (arity, results) = self.outline(made.function);
        let results = if made.has_aux { 1 } else { results };
        let count = match arity {
            Some(arity) => positional.saturating_sub(arity.saturating_sub(keywords)),
            None => results.min(positional.saturating_sub(1)),
        };
        if count == 0 { self.wrong_seeds(made, results, 0, span) } else { Some(count) }
    }

    /// How many of the `positional` arguments of a `jvp` are tangents.
    fn count_tangents(
        &mut self,
        made: &Transformed,
        positional: usize,
        keywords: usize,
        span: Span,
    ) -> Option<usize> {
        let count = made.selection.items().map_or(1, <[Value]>::len);
        let own = self.outline(made.function).0.map(|arity| arity.saturating_sub(keywords));
        if positional > count && own.is_none_or(|own| own + count == positional) {
            return Some(count);
        }
        let (name, count) = (self.function_name(made.function), plural(count, "tangent"));
        let error =
            Diagnostic::error(format!("`jvp` needs the arguments of `{name}`, then {count}"));
        self.report(error.at(span).help("pass one tangent for each of `argnums`"));
        None
    }

    fn wrong_seeds<T>(
        &mut self,
        made: &Transformed,
        results: usize,
        seeds: usize,
        span: Span,
    ) -> Option<T> {
        let (name, results) = (self.function_name(made.function), plural(results, "result"));
        let message = format!(
            "`{name}` has {results}, but `vjp` is given {}",
            plural(seeds, "incoming gradient")
        );
        let help = format!("after the arguments of `{name}`, pass one gradient for each result");
        self.report(Diagnostic::error(message).at(span).help(help));
        None
    }

    /// A function's number of arguments, if it is fixed, and the number of results that its text shows.
    fn outline(&self, function: Function) -> (Option<usize>, usize) {
        match function {
            _ if let Some(source) = self.source(function) => {
                let def = &self.tree[source.def];
                let is_fixed =
                    def.params.iter().all(|it| it.default.is_none() && it.splice == Splice::None);
                let results = match &def.results {
                    Results::Named(results) => results.len(),
                    _ => widest_return(self.tree, &def.body),
                };
                (is_fixed.then_some(def.params.len()), results)
            }
            Function::Extern(index) => {
                let (params, results) = super::externs::ports(&self.externs[index]);
                (params.iter().all(|port| !port.optional).then_some(params.len()), results.len())
            }
            Function::Transformed(index) => {
                let made = &self.transformed[index];
                let (arity, results) = recurse(|| self.outline(made.function));
                let gradients =
                    if made.has_aux { 2 } else { made.selection.items().map_or(1, <[Value]>::len) };
                match made.transform {
                    Transform::Vmap | Transform::Checkpoint | Transform::Implicit => {
                        (arity, results)
                    }
                    Transform::ValueAndGrad => (arity, 2),
                    Transform::Vjp => (None, gradients),
                    Transform::Jvp => (None, results),
                    _ => (arity, gradients),
                }
            }
            _ => (None, 1),
        }
    }

    fn vmap(&mut self, made: &Transformed, mut given: Vec<Given>, span: Span) -> Option<Value> {
        let positional = given.iter().filter(|given| given.keyword.is_none()).count();
        let mut axes = match made.selection.items() {
            Some(axes) if axes.len() != positional => {
                let (axes, count) =
                    (plural(axes.len(), "axis"), plural(positional, "positional argument"));
                self.error(span, format!("`in_axes` has {axes}, but the call has {count}"));
                return None;
            }
            Some(axes) => axes.to_vec(),
            None => vec![made.selection.clone(); positional],
        };
        // As in JAX, a tensor that is passed by keyword is mapped over its first axis.
        let keywords = given[positional..].iter().map(|given| &given.value);
        axes.extend(
            keywords.map(
                |it| if it.is_static() || !it.is_data() { Value::NONE } else { Value::int(0) },
            ),
        );
        let chosen: Vec<_> = (0..given.len()).filter(|at| !axes[*at].is_none()).collect();
        if chosen.is_empty() {
            self.error(span, "`vmap` needs an argument to map over");
            return None;
        }
        for argument in chosen.iter().map(|at| &given[*at]) {
            if matches!(argument.value, Value::Const(_)) || !argument.value.is_data() {
                let message = format!("`vmap` cannot map over {}", argument.value.describe());
                let help = "to share an argument, give it `None` in `in_axes`";
                self.report(Diagnostic::error(message).at(argument.span).help(help));
            }
        }
        let (mut inputs, params) = self.pass(&mut given, &chosen);
        axes.retain(|axis| !axis.is_none());
        inputs.extend(self.operands(&[Value::tuple(axes), made.out_axes.clone()], span));
        let (body, result, value) = self.transformed_body(made, given, span)?;
        let mapped =
            self.produce(with_body(self.op("Vmap", &inputs, &[], span), body, params, result));
        Some(self.spread(mapped, value.tuple_len(), span))
    }

    fn checkpoint(&mut self, made: &Transformed, given: Vec<Given>, span: Span) -> Option<Value> {
        let (body, result, value) = self.transformed_body(made, given, span)?;
        let op = with_body(self.op("Recompute", &[], &[], span), body, Vec::new(), result);
        let output = self.produce(op);
        Some(self.spread(output, value.tuple_len(), span))
    }

    /// The solver is an ordinary call, and the operator's body is the residual of its result.
    fn implicit(&mut self, made: &Transformed, given: Vec<Given>, span: Span) -> Option<Value> {
        let Value::Function(residual) = made.selection else { return None };
        let root = self.call(made.function, given.clone(), span, None);
        let count = root.tuple_len();
        let first =
            Given { keyword: None, value: root, span, is_starred: false, share: Share::Nothing };
        let mut given = [vec![first], given].concat();
        let (inputs, params) = self.pass(&mut given, &[0]);
        let made = Transformed { function: residual, ..made.clone() };
        let (body, result, _) = self.transformed_body(&made, given, span)?;
        let op = with_body(self.op("Implicit", &inputs, &[], span), body, params, result);
        let output = self.produce(op);
        Some(self.spread(output, count, span))
    }

    pub fn function_name(&self, mut function: Function) -> String {
        while let Function::Transformed(index) = function {
            function = self.transformed[index].function;
        }
        match function {
            _ if let Some(source) = self.source(function) => {
                spelling(&self.tree[source.def].name.name)
            }
            Function::Extern(index) => self.externs.get_index(index).map_or("", |(name, _)| name),
            Function::Operator(name) => name,
            Function::Transform(transform) => transform.name(),
            Function::Module => "Module",
            _ => "print",
        }
        .into()
    }
}

pub(super) fn with_body(op: Op, body: Vec<Op>, params: Vec<Blob>, result: Blob) -> Op {
    op.with("body", Arg::Net(body))
        .with("params", Arg::Blobs(params))
        .with("result", Arg::Blob(result))
}

fn widest_return(tree: &Tree, block: &Block) -> usize {
    let widths = block.iter().map(|stmt| match &tree[*stmt].kind {
        StmtKind::Return(Some(value)) if let ExprKind::Tuple(items) = &tree[*value].kind => {
            items.len()
        }
        other => {
            other.blocks().map(|block| recurse(|| widest_return(tree, block))).max().unwrap_or(1)
        }
    });
    widths.max().unwrap_or(1)
}
