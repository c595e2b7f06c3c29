//! The insides of tuples, lists and Modules. Each knows its extent, so that an operator which picks
//! or adds one item need not walk the others.

use std::ops::Deref;
use std::rc::Rc;

use indexmap::IndexMap;

use super::{Iterable, Val};
use crate::ir::{Builder, Built, Problem, ProblemKind, Value};

/// The most levels of containers in one value.
const MAX_DEPTH: usize = 64;
/// The most parts of one value. One that is shared counts each time.
const MAX_PARTS: u64 = 20_000_000;
/// So many bytes of text count as a part.
const BYTES_IN_A_PART: usize = 4;
/// Visiting so many parts is a step of work.
const PARTS_IN_A_STEP: u64 = 32;

/// Past so many parts, it is the memory of a copy that matters.
const LIGHT_COPY: usize = 500_000;

/// What a walk over a value would find.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extent {
    pub parts: u64,
    depth: usize,
    /// How many of the parts are `Unknown` or `Failed`, and how many are `Failed`.
    pub opaque: u64,
    pub failed: u64,
}

impl Extent {
    const ONE: Self = Self { parts: 1, depth: 0, opaque: 0, failed: 0 };

    /// That of a container of `items`.
    fn around<'v>(items: impl IntoIterator<Item = &'v Val>) -> Self {
        let mut extent = Self { depth: 1, ..Self::ONE };
        items.into_iter().for_each(|item| extent.add(item.extent()));
        extent
    }

    fn add(&mut self, item: Self) {
        self.parts += item.parts;
        self.opaque += item.opaque;
        self.failed += item.failed;
        self.depth = self.depth.max(item.depth + 1);
    }

    /// False if the depth may have fallen, so that the container must be measured again.
    fn replace(&mut self, old: Self, new: Self) -> bool {
        self.add(new);
        self.parts -= old.parts;
        self.opaque -= old.opaque;
        self.failed -= old.failed;
        old.depth <= new.depth || old.depth + 1 < self.depth
    }
}

impl Val {
    pub fn extent(&self) -> Extent {
        let text =
            |bytes: usize| Extent { parts: 1 + (bytes / BYTES_IN_A_PART) as u64, ..Extent::ONE };
        match self {
            Self::Tuple(items)
            | Self::List(items)
            | Self::Arena(items)
            | Self::Slice(items)
            | Self::OneOf(items) => items.0.extent,
            Self::Module(fields) => fields.extent,
            Self::Rows(item) | Self::Packed(item) => Extent::around([&**item]),
            Self::Maybe(val, _) => val.extent(),

            Self::Iterable(iterable) => match &**iterable {
                Iterable::Range { .. } => Extent::ONE,
                Iterable::Zip(parts) => parts.0.extent,
                Iterable::Enumerate(inner, _) | Iterable::Reversed(inner) => {
                    Extent::around([inner])
                }
            },
            Self::Str(string) => text(string.len()),
            Self::Text(_, bytes) => text(*bytes),
            Self::Unknown => Extent { opaque: 1, ..Extent::ONE },
            Self::Failed => Extent { opaque: 1, failed: 1, ..Extent::ONE },
            _ => Extent::ONE,
        }
    }

    /// Refuses a value that is too deep or too large to walk.
    pub fn check_extent(&self) -> Built<()> {
        let Extent { parts, depth, .. } = self.extent();
        let message = if depth > MAX_DEPTH {
            format!(
                "tuples, lists, Modules and iterables are nested past the limit of {MAX_DEPTH} levels"
            )
        } else if parts <= MAX_PARTS {
            return Ok(());
        } else if matches!(self, Self::Str(_) | Self::Text(..)) {
            format!("a string is past the limit of {} bytes", MAX_PARTS * BYTES_IN_A_PART as u64)
        } else {
            format!("a tuple, a list or a Module is past the limit of {MAX_PARTS} parts")
        };
        Err(Problem::new(ProblemKind::Limit, message))
    }

    /// Counts the work of walking it.
    pub fn charge(&self, b: &mut Builder) -> Built<()> {
        b.spend(usize::try_from(self.extent().parts / PARTS_IN_A_STEP).unwrap_or(usize::MAX))
    }
}

/// Counts the work of building the structures of `vals` again, in which nothing is then shared.
pub(crate) fn charge_copies<'v>(
    b: &mut Builder,
    vals: impl IntoIterator<Item = &'v Val>,
) -> Built<()> {
    let parts = vals.into_iter().map(Val::weight).fold(0, usize::saturating_add);
    b.spend(parts / 8)?;
    b.spend(parts.saturating_sub(LIGHT_COPY).saturating_mul(2))
}

/// The items of a tuple or a list. A change copies them only if they are shared.
#[derive(Clone, Debug)]
pub(crate) struct Items(Rc<Sequence>);

#[derive(Clone, Debug)]
struct Sequence {
    vals: Vec<Val>,
    extent: Extent,
    /// The table of known length that a run picks it from, and the index.
    picked: Option<(Items, Value)>,
}

impl Items {
    pub fn picked(&self) -> Option<&(Self, Value)> {
        self.0.picked.as_ref()
    }

    pub fn note_pick(&mut self, table: &Self, at: Value) {
        Rc::make_mut(&mut self.0).picked = Some((table.clone(), at));
    }

    fn unshared(&mut self, b: &mut Builder) -> Built<&mut Sequence> {
        if Rc::strong_count(&self.0) > 1 {
            b.spend(self.len() / 64)?;
        }
        let own = Rc::make_mut(&mut self.0);
        own.picked = None;
        Ok(own)
    }

    pub fn push(&mut self, b: &mut Builder, item: Val) -> Built<()> {
        let own = self.unshared(b)?;
        own.extent.add(item.extent());
        own.vals.push(item);
        Ok(())
    }

    pub fn pop(&mut self, b: &mut Builder) -> Built<Option<Val>> {
        let Sequence { vals, extent, .. } = self.unshared(b)?;
        let Some(item) = vals.pop() else { return Ok(None) };
        // If the new last item is as deep, the list still is.
        let stays = Extent {
            depth: vals.last().map_or(0, |last| last.extent().depth),
            ..Extent::default()
        };
        if !extent.replace(item.extent(), stays) {
            b.spend(vals.len() / 64)?;
            *extent = Extent::around(&*vals);
        }
        Ok(Some(item))
    }

    pub fn set(&mut self, b: &mut Builder, at: usize, item: Val) -> Built<()> {
        let Sequence { vals, extent, .. } = self.unshared(b)?;
        let old = std::mem::replace(&mut vals[at], item);
        if !extent.replace(old.extent(), vals[at].extent()) {
            b.spend(vals.len() / 64)?;
            *extent = Extent::around(&*vals);
        }
        Ok(())
    }
}

impl Deref for Items {
    type Target = [Val];

    fn deref(&self) -> &[Val] {
        &self.0.vals
    }
}

impl<T: Into<Vec<Val>>> From<T> for Items {
    fn from(vals: T) -> Self {
        let vals = vals.into();
        Self(Rc::new(Sequence { extent: Extent::around(&vals[..]), vals, picked: None }))
    }
}

impl FromIterator<Val> for Items {
    fn from_iter<I: IntoIterator<Item = Val>>(vals: I) -> Self {
        Vec::from_iter(vals).into()
    }
}

/// The fields of a Module, in the order in which they were first set.
#[derive(Clone, Debug)]
pub(crate) struct Fields {
    vals: IndexMap<Rc<str>, Val>,
    extent: Extent,
    /// They come from a comparison, so the truth that any other Module has would mislead.
    pub are_truths: bool,
    /// It stands for one of Python's objects, of the kind that the specialiser knows by this number.
    pub class: Option<u32>,
}

impl Fields {
    /// The same Module with each field changed.
    pub fn map(&self, mut change: impl FnMut(&Val) -> Built<Val>) -> Built<Self> {
        let fields = self.iter().map(|(name, field)| Ok((name.clone(), change(field)?)));
        Ok(Self { are_truths: self.are_truths, class: self.class, ..fields.collect::<Built<_>>()? })
    }

    pub fn set(self: &mut Rc<Self>, b: &mut Builder, name: &str, val: Val) -> Built<()> {
        if Rc::strong_count(self) > 1 {
            b.spend(self.len() / 16)?;
        }
        let (Self { vals, extent, .. }, new) = (Rc::make_mut(self), val.extent());
        let old = vals.insert(name.into(), val);
        if !extent.replace(old.map_or(Extent::default(), |old| old.extent()), new) {
            b.spend(vals.len() / 64)?;
            *extent = Extent::around(vals.values());
        }
        Ok(())
    }
}

impl Default for Fields {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl Deref for Fields {
    type Target = IndexMap<Rc<str>, Val>;

    fn deref(&self) -> &Self::Target {
        &self.vals
    }
}

impl FromIterator<(Rc<str>, Val)> for Fields {
    fn from_iter<I: IntoIterator<Item = (Rc<str>, Val)>>(fields: I) -> Self {
        let vals = IndexMap::from_iter(fields);
        Self { extent: Extent::around(vals.values()), vals, are_truths: false, class: None }
    }
}
