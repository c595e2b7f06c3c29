//! Gradients as they add up. A value that has received nothing has no gradient, not one of zeros.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::Adjoint;
use crate::ir::rule::{Gradient, Zeros};
use crate::ir::{Builder, Built, Dim, Instr, Item, ListOp, Op, TensorType, Value};
use crate::kernels::{BinaryOp, UnaryOp};

/// For each loop, the zeros that its carried gradients may hold. They are kept from one attempt at
/// an outer loop to the next, so that nesting does not multiply the attempts.
#[derive(Default)]
pub(super) struct CarriedZeros(FxHashMap<Value, Vec<Zeros>>);

impl CarriedZeros {
    pub fn of(&self, repeat: &Instr) -> Vec<Zeros> {
        self.0[&repeat.outs[0]].clone()
    }

    /// Allows for the zeros of `gradients` too, and tells whether that is a change.
    pub fn widen(&mut self, repeat: &Instr, gradients: &[Gradient]) -> bool {
        let all = self.0.entry(repeat.outs[0]).or_insert(vec![Zeros::None; gradients.len()]);
        let wider = all.iter().zip(gradients).map(|(zeros, it)| it.zeros.max(*zeros)).collect();
        std::mem::replace(all, wider) != *all
    }
}

/// What the values of one block have received so far.
#[derive(Default)]
pub(super) struct Gradients(FxHashMap<Value, Sum>);

#[derive(Default)]
struct Sum {
    whole: Option<Gradient>,
    /// By subscript. They wait, in case a whole gradient turns up to add them into.
    parts: IndexMap<Vec<Item>, Gradient>,
}

impl Gradients {
    pub fn has(&self, of: Value) -> bool {
        self.0.contains_key(&of)
    }

    pub fn add(&mut self, b: &mut Builder, to: Value, gradient: Gradient) -> Built<()> {
        let sum = self.0.entry(to).or_default();
        sum.whole = Some(plus(b, sum.whole, gradient)?);
        Ok(())
    }

    /// Removes what `of` has received, if that is only for parts of it.
    pub fn take_parts(&mut self, of: Value) -> Option<IndexMap<Vec<Item>, Gradient>> {
        self.0.get(&of).filter(|sum| sum.whole.is_none())?;
        self.0.remove(&of).map(|sum| sum.parts)
    }

    /// Adds the gradient of `to[items]`.
    pub fn add_part(
        &mut self,
        b: &mut Builder,
        to: Value,
        items: Vec<Item>,
        gradient: Gradient,
    ) -> Built<()> {
        let parts = &mut self.0.entry(to).or_default().parts;
        let total = plus(b, parts.get(&items).copied(), gradient)?;
        parts.insert(items, total);
        Ok(())
    }
}

fn plus(b: &mut Builder, sum: Option<Gradient>, more: Gradient) -> Built<Gradient> {
    let Some(sum) = sum else { return Ok(more) };
    let negated = |value| b.expr(value).filter(|it| it.op == Op::Unary(UnaryOp::Neg));
    let value = match (negated(sum.value), negated(more.value)) {
        _ if b.is_list(sum.value) => b.list(ListOp::Add, &[sum.value, more.value])?,
        (_, Some(less)) => b.binary(BinaryOp::Sub, sum.value, less.args[0])?,
        (Some(less), _) => b.binary(BinaryOp::Sub, more.value, less.args[0])?,
        _ => b.binary(BinaryOp::Add, sum.value, more.value)?,
    };
    Ok(Gradient { value, zeros: sum.zeros.of_sum(more.zeros) })
}

impl Adjoint<'_> {
    /// Removes all that `of` has received.
    pub(super) fn take(
        &mut self,
        b: &mut Builder,
        gradients: &mut Gradients,
        of: Value,
    ) -> Built<Option<Gradient>> {
        let Some(Sum { mut whole, mut parts }) = gradients.0.remove(&of) else { return Ok(None) };
        if let Some((axis, rows)) = every_row(b, of, &parts) {
            let values: Vec<_> = rows.iter().map(|row| row.value).collect();
            let zeros = rows.iter().fold(Zeros::None, |zeros, row| zeros.max(row.zeros));
            let stacked = Gradient { value: b.stack(axis, &values)?, zeros };
            whole = Some(plus(b, whole, stacked)?);
            parts.clear();
        }
        for (items, part) in parts {
            let add = whole.is_some() || items.iter().any(Item::is_take);
            let sum = self.or_zero(b, whole, of)?;
            let value = b.update(sum.value, &items, part.value, add)?;
            whole = Some(Gradient { value, zeros: sum.zeros.of_sum(part.thinned(value).zeros) });
        }
        whole.inspect(|whole| b.pass_labels(&[of], &[whole.value], "d"));
        Ok(whole)
    }

    /// As [`Adjoint::take`], for a place that needs a value.
    pub(super) fn take_or_zero(
        &mut self,
        b: &mut Builder,
        gradients: &mut Gradients,
        of: Value,
    ) -> Built<Gradient> {
        let gradient = self.take(b, gradients, of)?;
        self.or_zero(b, gradient, of)
    }

    pub(super) fn or_zero(
        &mut self,
        b: &mut Builder,
        gradient: Option<Gradient>,
        of: Value,
    ) -> Built<Gradient> {
        let dtype = b.dtype(of);
        let value = match gradient {
            Some(gradient) => return Ok(gradient),
            None if b.is_list(of) => {
                b.empty_list(&TensorType::new(dtype, vec![Dim::Unknown; b.rank(of)]))?
            }
            None => {
                let shape = self.recall.shape(b, of)?;
                b.zeros(dtype, &shape)?
            }
        };
        Ok(Gradient { value, zeros: Zeros::Unused })
    }
}

/// An axis and the parts in order, if they are its positions 0, 1 and so on to the end.
fn every_row(
    b: &Builder,
    x: Value,
    parts: &IndexMap<Vec<Item>, Gradient>,
) -> Option<(usize, Vec<Gradient>)> {
    let axis = parts.first()?.0.len().checked_sub(1)?;
    if *b.dims(x).get(axis)? != parts.len().into() {
        return None;
    }
    let mut rows = vec![None; parts.len()];
    for (items, part) in parts {
        let (before, &[Item::At(at)]) = items.split_at_checked(axis)? else { return None };
        before.iter().all(|item| *item == Item::ALL).then_some(())?;
        rows[b.known_int(at)?.rem_euclid(parts.len() as i64) as usize] = Some(*part);
    }
    Some((axis, rows.into_iter().collect::<Option<_>>()?))
}
