//! Flattening results and globals into named tensors.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::marker::{self, EMPTY_LIST, TUPLE};
use crate::ir::Value;
use crate::kernels::{Array, Outcome};
use crate::net::signature::Signature;
use crate::ops::value::{Strength, Val, splat};
use crate::runtime::Output;
use crate::tensor::Tensor;

/// What a run of results of a block are called.
#[derive(Default)]
pub(crate) struct Layout {
    pub slots: Vec<Slot>,
    /// The names, if they are the same after every run.
    pub names: Option<Arc<[Arc<str>]>>,
    /// Some value could not be specialised, so every run must fail.
    pub is_broken: bool,
    has_markers: bool,
    /// [`Splat::axes`](crate::ir::Splat) of the globals that have them.
    axes: FxHashMap<Value, Value>,
}

pub(crate) enum Slot {
    Tensor(Arc<str>, Strength),
    /// A global's tensor, and then the axes that it has only because a join broadcast it.
    Splatted(Arc<str>, Strength),
    /// A list for each tensor of `item`. The names of item `i` start with `name/i`.
    Rows {
        name: String,
        item: Vec<Slot>,
    },
    /// A bool, and then slots that count only if it is true.
    Maybe(Vec<Slot>),
    /// Takes no result.
    Marker(Arc<str>),
}

impl Layout {
    /// Appends the values that carry `returned` to `values`.
    pub fn of_results(signature: &Signature, returned: &[Val], values: &mut Vec<Value>) -> Self {
        let mut layout = Self::default();
        for (port, val) in signature.results.iter().zip(returned) {
            let is_lone = port.name == "out"
                && signature.results.iter().filter(|it| !it.optional).count() == 1;
            layout.add_part(port.name.clone(), val, values, is_lone);
        }
        layout.names = layout.slots.iter().map(Slot::name).collect();
        layout
    }

    pub fn of_globals<'a>(
        state: impl Iterator<Item = (&'a str, &'a Val)>,
        axes: FxHashMap<Value, Value>,
        values: &mut Vec<Value>,
    ) -> Self {
        let mut layout = Self { has_markers: true, axes, ..Self::default() };
        state.for_each(|(name, val)| layout.add(name.into(), val, values));
        layout
    }

    fn add(&mut self, name: String, val: &Val, values: &mut Vec<Value>) {
        self.add_part(name, val, values, false);
    }

    /// The items of a lone result are `out0`, `out1` and so on.
    fn add_part(&mut self, name: String, val: &Val, values: &mut Vec<Value>, is_lone: bool) {
        match val {
            Val::Tuple(items) | Val::List(items) if is_lone => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(at, item)| self.add(format!("out{at}"), item, values));
            }
            Val::OneOf(options) => {
                options.iter().for_each(|it| self.add_part(name.clone(), it, values, is_lone))
            }
            Val::Num(number) if let Some(&axes) = self.axes.get(&number.value) => {
                values.extend([number.value, axes]);
                self.slots.push(Slot::Splatted(name.into(), number.strength));
            }
            Val::Num(number) => {
                values.push(number.value);
                self.slots.push(Slot::Tensor(name.into(), number.strength));
            }
            Val::Boxed(value) => self.add(name, &(*value).into(), values),
            _ if self.has_markers
                && let Some(marker) = marker::of(val) =>
            {
                self.slots.push(Slot::Marker(format!("{name}/{marker}").into()));
            }
            Val::Tuple(items) | Val::List(items) => {
                if self.has_markers && matches!(val, Val::Tuple(_)) {
                    self.slots.push(Slot::Marker(format!("{name}/{TUPLE}").into()));
                }
                items
                    .iter()
                    .enumerate()
                    .for_each(|(at, item)| self.add(format!("{name}/{at}"), item, values));
            }
            Val::Module(fields) => {
                fields
                    .iter()
                    .for_each(|(field, val)| self.add(format!("{name}/{field}"), val, values));
            }
            Val::Packed(rows) => {
                rows.values().iter().for_each(|rows| _ = self.axes.remove(rows));
                self.add(name, rows, values);
            }
            Val::Rows(item) => {
                let start = self.slots.len();
                self.add(String::new(), item, values);
                let item = self.slots.split_off(start);
                self.slots.push(Slot::Rows { name, item });
            }
            Val::Maybe(val, is_set) => {
                values.push(*is_set);
                let start = self.slots.len();
                self.add_part(name, val, values, is_lone);
                let slots = self.slots.split_off(start);
                self.slots.push(Slot::Maybe(slots));
            }
            _ => self.is_broken |= val.is_opaque(),
        }
    }

    /// The names of the weak tensors that are no items of a list of any length.
    #[cfg(feature = "cli")]
    pub fn weak_names(&self) -> Vec<Arc<str>> {
        let (mut names, mut pending) = (Vec::new(), Vec::from_iter(&self.slots));
        while let Some(slot) = pending.pop() {
            match slot {
                Slot::Tensor(name, strength) | Slot::Splatted(name, strength) => {
                    names.extend((*strength != Strength::Stated).then(|| name.clone()));
                }
                Slot::Maybe(slots) => pending.extend(slots),
                Slot::Rows { .. } | Slot::Marker(_) => {}
            }
        }
        names
    }

    /// Takes this layout's share of a run's `outputs`.
    pub fn collect(
        &self,
        outputs: &mut dyn Iterator<Item = Output>,
        named: &mut Vec<(Arc<str>, Tensor)>,
    ) -> Outcome<()> {
        self.slots.iter().try_for_each(|slot| self.collect_slot(slot, outputs, named))
    }

    fn collect_slot(
        &self,
        slot: &Slot,
        outputs: &mut dyn Iterator<Item = Output>,
        named: &mut Vec<(Arc<str>, Tensor)>,
    ) -> Outcome<()> {
        match slot {
            Slot::Tensor(name, strength) => {
                named.push((name.clone(), strength.given_to(tensor(outputs.next())?)));
            }
            Slot::Splatted(name, strength) => {
                let (array, axes) = (tensor(outputs.next())?.into_array(), tensor(outputs.next())?);
                let array = splat::undone(array, axes.item().expect("the axes are an int64"))?;
                named.push((name.clone(), strength.given_to(Tensor::from_array(array)?)));
            }
            Slot::Marker(name) => named.push((name.clone(), Tensor::from_array(Array::default())?)),
            Slot::Maybe(slots) => {
                let (is_set, start) = (tensor(outputs.next())?.item() == Some(true), named.len());
                slots.iter().try_for_each(|slot| self.collect_slot(slot, outputs, named))?;
                named.truncate(if is_set { named.len() } else { start });
            }
            Slot::Rows { name, item } => {
                let tensors = item.iter().map(|slot| match slot {
                    Slot::Tensor(..) => 1,
                    Slot::Splatted(..) => 2,
                    _ => 0,
                });
                let mut lists: Vec<_> =
                    outputs.take(tensors.sum()).map(|list| items(list).into_iter()).collect();
                let count = lists.first().map_or(0, ExactSizeIterator::len);
                for at in 0..count {
                    let (start, mut row) = (
                        named.len(),
                        lists.iter_mut().flat_map(Iterator::next).map(Output::Tensor),
                    );
                    item.iter().try_for_each(|slot| self.collect_slot(slot, &mut row, named))?;
                    for (suffix, _) in &mut named[start..] {
                        *suffix = format!("{name}/{at}{suffix}").into();
                    }
                }
                if count == 0 && self.has_markers {
                    self.collect_slot(
                        &Slot::Marker(format!("{name}/{EMPTY_LIST}").into()),
                        outputs,
                        named,
                    )?;
                }
            }
        }
        Ok(())
    }
}

impl Slot {
    /// What the names of its tensors start with.
    pub fn stem(&self) -> &str {
        match self {
            Self::Tensor(name, _) | Self::Splatted(name, _) | Self::Marker(name) => name,
            Self::Rows { name, .. } => name,
            Self::Maybe(slots) => slots.first().map_or("", Self::stem),
        }
    }

    fn name(&self) -> Option<Arc<str>> {
        if let Self::Tensor(name, _) = self { Some(name.clone()) } else { None }
    }
}

#[inline]
pub(crate) fn tensor(output: Option<Output>) -> Outcome<Tensor> {
    let Some(Output::Tensor(array)) = output else { unreachable!("the layout has a tensor here") };
    Tensor::from_array(array)
}

fn items(output: Output) -> Vec<Array<'static>> {
    let Output::List(items) = output else { unreachable!("the layout has a list here") };
    items
}
