//! `CustomGrad`: a call of a function that has an `adjoint` rule.

use super::derivative::{can_vary, floats, pair_gradients, with_floats};
use super::{State, Use, concerning};
use crate::frontend::specialize::Place;
use crate::ir::{Builder, Built, Problem, Rewrite, Substitution, Value};
use crate::ops::opaque;
use crate::ops::value::{Val, splat};

impl<'r> State<'r> {
    pub(super) fn custom(&mut self, b: &mut Builder, used: &Use<'r>, inputs: &[Val]) -> Built<Val> {
        // The rule reads whatever cannot have a gradient from outside, so constants stay constants.
        let arguments = Val::tuple(inputs.iter().cloned());
        let args = floats(b, &arguments);
        if args.iter().any(|&arg| b.is_list(arg)) {
            return Err(list_in_rule());
        }
        let mut result = Val::Unset;
        let outs = b.custom(&args, &mut |b, which, params| {
            let (own, rest) = params.split_at(args.len());
            for (&arg, &param) in args.iter().zip(own) {
                splat::pass_on(b, arg, param, |_, axes| Ok(axes))?;
            }
            let arguments = with_floats(b, &arguments, own);
            if which == 1 {
                return self.rule(b, used, &arguments, &result, rest);
            }
            result = self.run_body(b, used, arguments.items().expect("a tuple").to_vec())?;
            if result.any(&|part| matches!(part, Val::Rows(_))) {
                return Err(list_in_rule());
            }
            Ok(result.values())
        })?;
        for (inner, &out) in result.values().into_iter().zip(&outs) {
            if b.splats.get(&inner).is_some_and(|splat| b.is_visible(splat.axes)) {
                splat::pass_on(b, inner, out, |_, axes| Ok(axes))?;
            }
        }
        if outs.is_empty() {
            let call = b.instrs().pop().expect("it was just appended");
            Substitution::default().inline(b, &call.blocks[0], &args)?;
        }
        Ok(result.with_values(&mut outs.into_iter()))
    }

    /// The gradient of each float argument. `given` are the numbers of `result`, then their gradients.
    fn rule(
        &mut self,
        b: &mut Builder,
        used: &Use<'r>,
        arguments: &Val,
        result: &Val,
        given: &[Value],
    ) -> Built<Vec<Value>> {
        let zeros = arguments.map(&mut |number| {
            let shape = if b.is_list(number.value) {
                return Ok(number.into());
            } else {
                b.shape(number.value)?
            };
            let zeros = b.zeros(b.dtype(number.value), &shape)?;
            Ok(number.with(b, zeros))
        })?;
        let pairs = arguments.numbers().into_iter().zip(zeros.values());
        let none =
            Vec::from_iter(pairs.filter(|&(number, _)| can_vary(b, number)).map(|pair| pair.1));
        if given.is_empty() {
            return Ok(none);
        }
        let mut given = given.iter().copied();
        for name in ["values", "seeds"] {
            let (blobs, val) = (self.named(used.node, name), result.with_values(&mut given));
            match (blobs.len(), val.items()) {
                (1, _) => self.set_all(&blobs, [val]),
                (count, Some(items)) if count == items.len() => {
                    self.set_all(&blobs, items.to_vec())
                }
                (count, _) => {
                    let found = val.describe(b);
                    return Err(Problem::mistyped(format!(
                        "the `adjoint` rule names {count} results, but the function gives {found}"
                    )));
                }
            }
        }
        let gradients = self.named(used.node, "gradients");
        self.set_all(&used.params, arguments.items().expect("a tuple").to_vec());
        self.set_all(&gradients, zeros.items().expect("a tuple").to_vec());
        // The rule runs later, if at all.
        let place = self.place;
        self.place = Place { conditional: true, ..place };
        let vals = self.run_for_results(b, &used.nested.nets[1], &gradients);
        self.place = place;
        let vals = vals?;
        if opaque(vals.iter()).is_some() {
            return Ok(none);
        }
        let pairs = pair_gradients(b, arguments, &Val::tuple(vals)).map_err(|problem| {
            concerning("a gradient of the `adjoint` rule does not fit its argument", &problem)
        })?;
        Ok(pairs.into_iter().map(|(_, gradient)| gradient).collect())
    }
}

fn list_in_rule() -> Problem {
    Problem::misuse("a function with an `adjoint` rule cannot take or give a list whose length is not a constant").help("`stack` it")
}
