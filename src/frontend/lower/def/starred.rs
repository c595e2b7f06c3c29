//! Calls with a `*values` whose length the lowering does not know. The parameters then tell it.

use std::ops::RangeInclusive;

use super::code::{Arg, Role};
use super::lowerer::Lowerer;
use super::value::{Function, Given, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::ops::{self, Kind};
use crate::syntax::spelling;
use crate::syntax::tree::Splice;

/// How many positional arguments a call can have.
struct Arity {
    counts: RangeInclusive<usize>,
    /// The position of a `*rest`.
    rest: Option<usize>,
}

impl Lowerer<'_> {
    /// One of `given` at least is starred.
    pub fn call_starred(
        &mut self,
        function: Function,
        mut given: Vec<Given>,
        span: Span,
        wanted: Option<usize>,
    ) -> Value {
        let Some(first) = given.iter().position(|it| it.is_starred) else { return Value::Unknown };
        let Some(Arity { counts, rest }) = self.arity(function, &given) else {
            return self.unknown_length(given[first].span);
        };
        let positional = given.iter().filter(|it| it.keyword.is_none()).count();
        let last = given.iter().rposition(|it| it.is_starred).unwrap_or(first);
        // What a `*rest` takes stays together.
        let range = rest.map_or(first..last + 1, |rest| first.min(rest)..positional);
        let (at, others) = (range.start, positional - range.len());
        let starred = self.joined(given.drain(range).collect());
        let with = |items: Vec<Given>| [&given[..at], &items, &given[at..]].concat();
        let item = |position: usize, value| Given {
            share: starred.share.at(position),
            ..Given::positional(value, starred.span)
        };
        match (function, rest, wanted) {
            (Function::Operator("max" | "min"), Some(_), _) | (_, None, _) => {}
            (Function::Operator("zip"), _, Some(count)) if given.is_empty() => {
                return self.columns(&starred, count);
            }
            (_, Some(rest), _) if self.source(function).is_some() => {
                let whole = self.apply("tuple", std::slice::from_ref(&starred.value), starred.span);
                let mut pick = |index| self.apply("Index", &[whole.clone(), index], starred.span);
                let leading = (0..rest - at).map(|it| item(it, pick(Value::int(it as i64))));
                let mut items = Vec::from_iter(leading);
                let bounds = [Value::int(items.len() as i64), Value::NONE, Value::NONE];
                let slice = self.apply("slice", &bounds, starred.span);
                let value = self.apply("Index", &[whole, slice], starred.span);
                items.push(Given { value, is_starred: true, ..starred.clone() });
                return self.call(function, with(items), span, wanted);
            }
            _ => return self.unknown_length(starred.span),
        }
        if rest.is_some() {
            return self.call(function, with(vec![starred]), span, wanted);
        }
        let [least, most] =
            [counts.start(), counts.end()].map(|count| count.saturating_sub(others));
        self.by_length(&starred, least..=most, &|this, count| {
            let items = this.unpack(&starred.value, count, starred.span).into_iter().enumerate();
            let items = items.map(|(position, value)| item(position, value)).collect();
            this.call(function, with(items), span, wanted)
        })
    }

    pub fn unknown_length(&mut self, span: Span) -> Value {
        let error = Diagnostic::error("`*` needs a tuple whose length is known here");
        self.report(error.at(span).help("unpack it first, as in `a, b = values`"))
    }

    fn arity(&self, mut function: Function, given: &[Given]) -> Option<Arity> {
        while let Function::Transformed(index) = function {
            function = self.transformed[index].with_the_same_arguments()?;
        }
        // Each parameter's name, whether it has a default, and whether it is a `*rest`.
        let params: Vec<(&str, bool, bool)> = match function {
            _ if let Some(source) = self.source(function) => {
                let params = self.tree[source.def].params.iter();
                params
                    .map(|it| {
                        (spelling(&it.name.name), it.default.is_some(), it.splice != Splice::None)
                    })
                    .collect()
            }
            Function::Operator(name) => {
                let params =
                    ops::find(name).filter(|op| op.kind == Kind::Builtin)?.params.split(", ");
                let name = |param: &'static str| param.split('=').next().unwrap_or(param);
                params.map(|it| (name(it), it.contains('='), it.starts_with('*'))).collect()
            }
            _ => return None,
        };
        let is_named = |name: &str| given.iter().any(|it| it.keyword.as_deref() == Some(name));
        let open = params.iter().take_while(|(name, _, is_rest)| !is_rest && !is_named(name));
        let counts = open.clone().filter(|param| !param.1).count()..=open.count();
        Some(Arity { counts, rest: params.iter().position(|param| param.2) })
    }

    /// The arguments as one sequence.
    pub fn joined(&mut self, arguments: Vec<Given>) -> Given {
        let span = arguments[0].span;
        if let [only] = &arguments[..] {
            let value = self.snapshot(&only.value, span);
            return Given { value, is_starred: false, ..only.clone() };
        }
        let mut all = Value::tuple([]);
        for Given { value, is_starred, span, .. } in arguments {
            let more = if is_starred {
                self.apply("tuple", &[value], span)
            } else {
                Value::tuple([value])
            };
            all = self.apply("add", &[all, more], span);
        }
        Given::positional(all, span)
    }

    /// Lowers `call` for each of `counts`. The specialiser keeps the one for the length of `starred`.
    fn by_length(
        &mut self,
        starred: &Given,
        counts: RangeInclusive<usize>,
        call: &dyn Fn(&mut Self, usize) -> Value,
    ) -> Value {
        let ((least, most), span) = (counts.into_inner(), starred.span);
        if least >= most {
            return call(self, least);
        }
        let length = self.apply("len", std::slice::from_ref(&starred.value), span);
        let is_least = self.apply("less_equal", &[length, Value::int(least as i64)], span);
        self.select(
            &is_least,
            span,
            |this| call(this, least),
            |this| {
                // A default may be of a kind that no item can be, such as a function.
                let before = this.errors.len();
                let (ops, value) =
                    this.capture(|this| this.by_length(starred, least + 1..=most, call));
                if this.errors.len() == before || this.is_halted {
                    this.code.ops.extend(ops);
                    return value;
                }
                this.errors.truncate(before);
                call(this, least)
            },
        )
    }

    /// `zip(*rows)`, where it is unpacked to `count` names.
    fn columns(&mut self, rows: &Given, count: usize) -> Value {
        let (span, row, items) = (rows.span, self.code.temporary(), self.code.temporaries(count));
        let columns =
            Vec::from_iter(items.iter().map(|_| self.code.blob(Role::Temporary { pinned: true })));
        let mut body = vec![self.op("Unpack", &[row], &items, span)];
        for (&column, item) in columns.iter().zip(items) {
            self.emit(self.op("List", &[], &[column], span));
            body.push(self.op("Append", &[column, item], &[column], span));
        }
        let rows = self.operand(&rows.value, span);
        self.emit(self.op("For", &[rows], &[row], span).with("loop_net", Arg::Net(body)));
        Value::tuple(columns.into_iter().map(Value::Blob))
    }
}
