//! A function that is specialised into a block of its own, for a transform to build again.

use rustc_hash::FxHashMap;

use super::Body;
use super::derivative::{floats, with_floats};
use crate::ir::{Block, Builder, Built, Op, Rewrite, Splat, Substitution, Value};
use crate::ops::value::Val;

pub(super) struct Detached {
    /// From the floats of the arguments to the values of `result` that it makes itself.
    pub block: Block,
    pub result: Val,
}

impl Detached {
    /// `finish` is given the function's result while the block is still open.
    pub fn new(
        b: &mut Builder,
        arguments: &Val,
        body: &mut Body,
        finish: impl FnOnce(&mut Builder, Val) -> Built<Val>,
    ) -> Built<Self> {
        let args = floats(b, arguments);
        let (mut scope, result) = b.scoped(|b| {
            let params = Vec::from_iter(args.iter().map(|&arg| b.param(b.type_of(arg).clone())));
            let arguments = with_floats(b, arguments, &params);
            let result = body(b, arguments.items().expect("a tuple").to_vec())?;
            if result.is_opaque() { Ok(result) } else { finish(b, result) }
        })?;
        let mut values = result.values();
        let axes = values.iter().filter_map(|value| Some(b.splats.get(value)?.axes));
        values.extend(Vec::from_iter(axes));
        values.retain(|&value| !b.is_visible(value));
        scope.block.results = values;
        if matches!(result, Val::Failed) {
            // The failure is one of its instructions.
            Substitution::default().inline(b, &scope.block, &args)?;
        }
        Ok(Self { block: scope.block, result })
    }

    /// The result, given new values for those of the block.
    pub fn result(&self, b: &mut Builder, results: &[Value]) -> Built<Val> {
        let new: FxHashMap<_, _> = self.block.results.iter().zip(results).collect();
        let new = |old: Value| new.get(&old).map_or(old, |new| **new);
        let mut values = Vec::new();
        for old in self.result.values() {
            let splat = b.splats.get(&old).map(|it| Splat { axes: new(it.axes), ..*it });
            values.push(with_splat(b, new(old), splat)?);
        }
        Ok(self.result.with_values(&mut values.into_iter()))
    }
}

/// `value`, under a name of its own if it does not have `splat` already.
pub(super) fn with_splat(b: &mut Builder, value: Value, splat: Option<Splat>) -> Built<Value> {
    if b.splats.get(&value) == splat.as_ref() {
        return Ok(value);
    }
    let value = b.emit(Op::Identity, &[value])?;
    b.splats.extend(splat.map(|splat| (value, splat)));
    Ok(value)
}
