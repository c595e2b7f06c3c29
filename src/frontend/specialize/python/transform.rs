//! Transforms of Python functions, and the library's functions that have derivative rules of their own.

use super::memory::object::Object;
use super::{Exit, Flow, Machine, raise};
use crate::frontend::specialize::transforms::{Request, transform};
use crate::ir::{Builder, Built, Value};
use crate::ops::value::Val;

impl Machine<'_> {
    /// A transform of `function`, which takes `count` of the `inputs`.
    pub(super) fn transformed(
        &mut self,
        request: Request,
        function: &Object,
        inputs: &[Object],
    ) -> Flow<Object> {
        let vals = inputs.iter().map(|it| self.promoted_value(it, 0)).collect::<Flow<Vec<_>>>()?;
        if request.count > vals.len() {
            return raise("TypeError", "a transform is given too few arguments");
        }
        let (mut b, order) = (
            std::mem::take(&mut self.b),
            self.order + u32::from(!matches!(request.name, "Vmap" | "Recompute")),
        );
        let val = transform(&mut b, request, &vals, &mut |b, arguments| {
            self.on_copies_in(b, order, function, &arguments)
        });
        self.b = b;
        self.thawed(&val?, true)
    }

    /// Calls `function` into `b`, as code that is differentiated `order` times.
    fn on_copies_in(
        &mut self,
        b: &mut Builder,
        order: u32,
        function: &Object,
        arguments: &[Val],
    ) -> Built<Val> {
        std::mem::swap(&mut self.b, b);
        let (outer, mut val) = (std::mem::replace(&mut self.order, order), Val::Unknown);
        let done = self.apart("a function under a transform", &mut |this| {
            let arguments =
                arguments.iter().map(|it| this.thawed(it, true)).collect::<Flow<Vec<_>>>()?;
            let result = this.call(function, arguments.into())?;
            val = this.as_value(&result)?;
            Ok(Object::None)
        });
        let settled = self.settle(done);
        self.order = outer;
        std::mem::swap(&mut self.b, b);
        settled.map(|_| if self.place.ended { Val::Failed } else { val })
    }

    /// `function(*xs)`, a tuple `ys`, whose gradients are `rule(xs, ys, dys)`.
    ///
    /// A rule is differentiated once less than its call, which ends one that calls its own function.
    pub(super) fn with_rule(
        &mut self,
        [function, rule]: [&Object; 2],
        xs: &[Object],
    ) -> Flow<Object> {
        let Some(order) = self.order.checked_sub(1) else {
            return self.call(function, xs.to_vec().into());
        };
        let args = xs.iter().map(|it| Ok(self.operand(it)?.value)).collect::<Flow<Vec<_>>>()?;
        let stated = |values: &[Value]| Vec::from_iter(values.iter().map(|&it| Val::from(it)));
        let (mut b, mut result) = (std::mem::take(&mut self.b), Val::Unknown);
        let outs = b.custom(&args, &mut |b, which, params| {
            let (own, rest) = params.split_at(args.len());
            if which == 0 {
                result = self.on_copies_in(b, 0, function, &stated(own))?;
                return Ok(result.values());
            }
            // The rule runs later, if at all.
            let (place, (ys, dys)) = (self.place, rest.split_at(rest.len() / 2));
            self.place.branches += 1;
            let given = [own, ys, dys].map(|it| Val::tuple(stated(it)));
            let gradients = if ys.is_empty() {
                Ok(Val::Unknown)
            } else {
                self.on_copies_in(b, order, rule, &given)
            };
            self.place = place;
            let mut gradients = gradients?.values().into_iter();
            let fitted = |&x: &Value| {
                let gradient = gradients.next().unwrap_or_else(|| b.int(0));
                let (gradient, shape) = (b.cast(gradient, b.dtype(x))?, b.shape(x)?);
                b.broadcast(gradient, &shape)
            };
            own.iter().map(fitted).collect()
        });
        self.b = b;
        let outs = outs?;
        if outs.is_empty() {
            return Err(Exit::Unknown);
        }
        self.thawed(&result.with_values(&mut outs.into_iter()), true)
    }
}
