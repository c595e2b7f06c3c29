//! Calls: finding the function, methods, and matching arguments with parameters.

use rustc_hash::FxHashMap;

use super::library::Item;
use super::lowerer::Lowerer;
use super::names::{is_pythons, predefined};
use super::part::Part;
use super::scope::list_change;
use super::sharing::Share;
use super::value::{Const, Function, Given, Value};
use crate::diagnostic::{Diagnostic, Span, plural};
use crate::ops;
use crate::syntax::tree::*;
use crate::syntax::{is_method, spelling};

/// A parameter, as far as matching arguments needs to know it.
pub(super) struct Formal<'a> {
    pub name: &'a str,
    pub is_optional: bool,
    pub takes_rest: bool,
    pub passing: Passing,
}

impl Lowerer<'_> {
    pub fn call_expr(
        &mut self,
        id: ExprId,
        callee: ExprId,
        arguments: &[Argument],
        wanted: Option<usize>,
    ) -> Value {
        let (span, callee) = (self.tree[id].span, (callee, &self.tree[callee]));
        // Until the function is known, the result shares nothing.
        self.note_value(span, Share::Nothing);
        if let Some((list, method)) = list_change(self.tree, id)
            && !self.tree.root(list).is_some_and(|(name, _)| self.is_import(name))
        {
            return self.change_list(list, method, arguments, span);
        }
        let function = match &callee.1.kind {
            ExprKind::Name(name) => self.callee_name(name, callee.1.span),
            ExprKind::Field(base, method) => match (self.expr(*base), self.tree[*base].span) {
                (base @ (Value::Import(_) | Value::Unknown), base_span) => {
                    self.field(&base, base_span, method, callee.1.span)
                }
                (value, base_span) => {
                    let share = self.share(*base);
                    let Some(mut given) = self.arguments(arguments) else { return Value::Unknown };
                    given.insert(0, Given { share, ..Given::positional(value, base_span) });
                    return self.method(method, given, span, wanted);
                }
            },
            _ => self.expr(callee.0),
        };
        let has_options = |it: Option<super::inline::Source>| {
            it.is_some_and(|it| {
                self.tree[it.def].params.iter().any(|it| it.splice == Splice::Keywords)
            })
        };
        let is_dynamic = match &function {
            Value::Blob(_) => {
                self.library.is_dynamic
                    || matches!(&callee.1.kind, ExprKind::Name(name) if is_pythons(name))
            }
            Value::Function(it) => {
                self.source(*it).is_some()
                    && arguments.iter().any(|it| it.splice == Splice::Keywords)
                    || has_options(self.source(*it))
            }
            _ => false,
        };
        if is_dynamic {
            let callee = self.reified(&function, callee.1.span);
            let mut op = self.call_op(callee, arguments, span);
            op.outputs.push(self.code.temporary());
            return Value::Blob(self.call_catching(op));
        }
        match function {
            Value::Function(Function::Print) => return self.print(arguments, span),
            Value::Function(Function::Operator(name)) => {
                match self.consume_generator(name, arguments) {
                    Some(value) => return value,
                    None => self.note_builtin(name),
                }
            }
            _ => {}
        }
        let given = self.arguments(arguments);
        match (self.callable(&function, callee.1.span), given) {
            (Some(function), Some(given)) => self.noted_call(function, given, span, wanted),
            _ => Value::Unknown,
        }
    }

    pub fn is_import(&self, name: &str) -> bool {
        match self.find_variable(name) {
            Some(_) => matches!(self.peek(name), Some(Value::Import(_))),
            None => {
                let item = self.library.module(self.frame().module).item(name);
                matches!(item, Some(Item::Import(_) | Item::Missing))
            }
        }
    }

    pub fn callable(&mut self, value: &Value, span: Span) -> Option<Function> {
        match value {
            Value::Function(function) => return Some(*function),
            Value::Const(Const::DType(dtype)) => return Some(Function::Operator(dtype.name())),
            Value::Unknown => {}
            _ => {
                self.note_higher_order();
                let (text, what) = (self.quote(span), value.describe());
                let mut error =
                    Diagnostic::error(format!("{text} is {what}, not a function")).at(span);
                if let Some(Value::Function(_)) =
                    self.function_named(self.sources.snippet(span), span)
                {
                    error = error.note("a variable hides the function of the same name");
                }
                self.report(error);
            }
        }
        None
    }

    /// Evaluates arguments from left to right, and puts those with keywords last.
    pub fn arguments(&mut self, arguments: &[Argument]) -> Option<Vec<Given>> {
        let (mut given, mut is_known) = (Vec::with_capacity(arguments.len()), true);
        for argument in arguments {
            let (value, span) = (self.expr(argument.value), self.tree[argument.value].span);
            let share = self.share(argument.value);
            match (argument.splice, value.items()) {
                (Splice::None, _) => {
                    let keyword = argument.keyword.as_ref().map(|keyword| keyword.name.clone());
                    given.push(Given { keyword, value, span, is_starred: false, share });
                }
                (Splice::Positional, Some(items)) => {
                    self.spend(0, items.len(), span);
                    given.extend(items.iter().enumerate().map(|(at, item)| Given {
                        share: share.at(at),
                        ..Given::positional(item.clone(), span)
                    }));
                }
                (Splice::Positional, None) => {
                    self.note_higher_order();
                    is_known &= !matches!(value, Value::Unknown);
                    given.push(Given { keyword: None, value, span, is_starred: true, share });
                }
                (Splice::Keywords, _) => {
                    is_known = false;
                    self.error(span, "a built-in cannot take `**` arguments");
                }
            }
        }
        given.sort_by_key(|given| given.keyword.is_some());
        is_known.then_some(given)
    }

    pub fn call(
        &mut self,
        function: Function,
        given: Vec<Given>,
        span: Span,
        wanted: Option<usize>,
    ) -> Value {
        self.nested(span, |this| match this.rule_for(function) {
            Some(rule) => this.call_with_rule(function, rule, given, span, wanted),
            None => this.call_plainly(function, given, span, wanted),
        })
    }

    pub fn call_plainly(
        &mut self,
        function: Function,
        given: Vec<Given>,
        span: Span,
        wanted: Option<usize>,
    ) -> Value {
        match function {
            _ if let Some(source) = self.source(function) => {
                self.inline(function, source, given, span)
            }
            Function::Operator(name) => self.call_operator(name, given, span, wanted),
            Function::Extern(index) => self.call_extern(index, given, span),
            Function::Transform(transform) => self.make_transformed(transform, given, span),
            Function::Transformed(index) => self.call_transformed(index, given, span),
            Function::Module if given.iter().all(|given| given.keyword.is_some()) => {
                let mut module = self.compute("Module", &[], span);
                for Given { keyword, value, span, .. } in given {
                    let value = self.operand(&value, span);
                    module = self.set_field(module, &keyword.unwrap_or_default(), value, span);
                }
                Value::Blob(module)
            }
            Function::Module => {
                self.error(span, "the fields of a `Module` need names, as in `Module(w=x)`")
            }
            _ => self.print_values(given, span),
        }
    }

    /// `given` starts with the receiver.
    fn method(
        &mut self,
        method: &Ident,
        mut given: Vec<Given>,
        span: Span,
        wanted: Option<usize>,
    ) -> Value {
        self.spend_text(method.name.len(), span);
        let positional = given.iter().filter(|given| given.keyword.is_none()).count();
        let name = match &*method.name {
            name if !is_method(name) => {
                let Some(function) = self.function_as_method(method) else { return Value::Unknown };
                return self.noted_call(function, given, span, wanted);
            }
            name @ ("copy" | "item" | "ravel") if given.len() > 1 => {
                return self.error(span, format!("`{name}` takes no arguments"));
            }
            "copy" => return given.remove(0).value,
            "item" => {
                given.push(Given::positional(Value::tuple([]), span));
                "reshape"
            }
            // Unlike `flatten`, NumPy's is a view.
            "ravel" => {
                let share = given[0].share.part(Part::Region, None);
                let value = self.call(Function::Operator("flatten"), given, span, wanted);
                self.note_value(span, share);
                return value;
            }
            name @ ("reshape" | "transpose") if positional == 2 => {
                given[1].is_starred = false;
                name
            }
            name @ ("reshape" | "transpose") if given.iter().any(|it| it.is_starred) => {
                let sizes = self.joined(given.drain(1..positional).collect());
                given.insert(1, sizes);
                name
            }
            name @ ("reshape" | "transpose") if positional > 2 => {
                let sizes = Value::tuple(given.drain(1..positional).map(|given| given.value));
                given.insert(1, Given::positional(sizes, span));
                name
            }
            // Unlike `max(x, 0)`, the method never compares two values.
            name @ ("max" | "min") if positional == 2 => {
                given[1].keyword = Some("axis".into());
                name
            }
            name => name,
        };
        match ops::find(name) {
            Some(op) => self.noted_call(Function::Operator(op.name), given, span, wanted),
            None => self.unknown(&method.name, method.span),
        }
    }

    /// The function that `x.name(...)` calls. A variable or constant counts only if nothing else does.
    fn function_as_method(&mut self, Ident { name, span }: &Ident) -> Option<Function> {
        let is_nested_def = |value: &&Value| matches!(value, Value::Function(Function::Closure(it)) if self.tree[self.closures[*it].def].name.name == *name);
        let nested = self.peek(name).filter(is_nested_def).cloned();
        let function = nested
            .or_else(|| self.function_named(name, *span))
            .or_else(|| predefined(name, self.externs));
        let function = function.unwrap_or_else(|| self.name(name, *span));
        self.callable(&function, *span)
    }

    /// The argument for each of `formals`, and the value of `rename=`.
    pub fn bind(
        &mut self,
        callee: &str,
        definition: Option<Span>,
        formals: &[Formal],
        given: Vec<Given>,
        span: Span,
    ) -> Option<(Vec<Option<Given>>, bool)> {
        self.spend(0, formals.len(), span);
        match_arguments(spelling(callee), formals, given, span)
            .map_err(|error| {
                let defined = |error: Diagnostic, span| error.related(span, "defined here");
                self.report(definition.into_iter().fold(error, defined))
            })
            .ok()
    }
}

fn match_arguments(
    callee: &str,
    formals: &[Formal],
    mut given: Vec<Given>,
    span: Span,
) -> Result<(Vec<Option<Given>>, bool), Diagnostic> {
    let positional = given.iter().take_while(|given| given.keyword.is_none()).count();
    let keywords = given.split_off(positional);
    let rest = formals.iter().position(|formal| formal.takes_rest);
    let is_gathered = given.last().is_some_and(|last| last.is_starred);
    if let Some(rest) = rest.filter(|rest| *rest <= positional && !is_gathered) {
        let share = Share::items(given[rest..].iter().map(|given| given.share.clone()));
        let extra = Value::tuple(given.drain(rest..).map(|given| given.value));
        given.push(Given { share, ..Given::positional(extra, span) });
    }
    let open =
        formals.iter().filter(|it| it.passing != Passing::ByKeyword || it.takes_rest).count();
    if let Some(extra) = given.get(open) {
        let at_most = if formals.iter().any(|formal| formal.is_optional) { "at most " } else { "" };
        let takes = plural(open, "argument");
        let message = format!("`{callee}` takes {at_most}{takes}, but is given {positional}");
        return Err(Diagnostic::error(message).at(span).related(extra.span, "one too many"));
    }
    let mut bound: Vec<_> = given.into_iter().map(Some).collect();
    bound.resize(formals.len(), None);
    if let Some(rest) = rest {
        bound[rest].get_or_insert_with(|| Given::positional(Value::tuple([]), span));
    }
    let mut rename = true;
    let named = formals
        .iter()
        .enumerate()
        .rev()
        .filter(|it| !keywords.is_empty() && it.1.passing != Passing::ByPosition);
    let positions: FxHashMap<_, _> = named.map(|(at, it)| (spelling(it.name), at)).collect();
    for argument in keywords {
        let name = argument.keyword.clone().unwrap_or_default();
        let error = |message: String| Diagnostic::error(message).at(argument.span);
        match (positions.get(&*name).copied(), &argument.value) {
            (Some(at), _) if bound[at].is_none() => bound[at] = Some(argument),
            (Some(_), _) => return Err(error(format!("`{callee}` is given `{name}` twice"))),
            (None, Value::Const(Const::Bool(value))) if &*name == "rename" => rename = *value,
            (None, _) => {
                let error = error(format!("`{callee}` has no parameter called `{name}`"));
                return Err(error.suggest(&name, formals.iter().map(|formal| formal.name)));
            }
        }
    }
    let missing =
        formals.iter().zip(&bound).filter(|(it, given)| given.is_none() && !it.is_optional);
    let missing: Vec<_> =
        missing.map(|(formal, _)| format!("`{}`", spelling(formal.name))).collect();
    if !missing.is_empty() {
        let message = format!("this call of `{callee}` gives no value for {}", missing.join(", "));
        return Err(Diagnostic::error(message).at(span));
    }
    Ok((bound, rename))
}
