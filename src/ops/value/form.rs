//! The common type of the values that a blob has where paths meet.

use std::rc::Rc;

use super::rows::Column;
use super::{Conflict, Fields, Num, NumType, Rows, Strength, Val, splat};
use crate::diagnostic::recurse;
use crate::ir::{Arena, Builder, Built, Dim, ListOp, Op, SiteId, Splat, TensorType, Type, Value};
use crate::kernels::DType;
use crate::ops::Trips;

/// Whose rules a join follows.
#[derive(Clone, Copy)]
pub(crate) struct Joining {
    /// The language's: dtypes promote and rank 0 broadcasts. Otherwise what differs is boxed.
    pub unify: bool,
    /// Whether to remember on which paths the blob has no value.
    pub track: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Form {
    Num {
        of: TensorType,
        strength: Strength,
        /// The value, if every path has the same.
        only: Option<Value>,
        /// Where a single number was broadcast to it, if one was. Its [`Splat`] then follows it.
        splatted: Option<SiteId>,
    },
    Boxed,
    Tuple(Vec<Form>),
    List(Vec<Form>),
    Rows(Box<Form>),
    /// Only inside `Rows`. It has the form of the inner lists: `Rows` of numbers, or an empty `List`.
    Arena(Box<Form>),
    /// The fields, [`Fields::are_truths`] and [`Fields::class`].
    Module(Vec<(Rc<str>, Form)>, (bool, Option<u32>)),
    Maybe(Box<Form>),
    Static(Static),
}

/// A value with no numbers in it, or one whose numbers cannot be carried over a join.
#[derive(Clone, Debug)]
pub(crate) struct Static(Val);

impl PartialEq for Static {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Val::Str(a), Val::Str(b)) => a == b,
            (Val::DType(a), Val::DType(b)) => a == b,
            (Val::Slice(a), Val::Slice(b)) => a.as_ptr() == b.as_ptr(),
            (Val::Text(a, _), Val::Text(b, _)) => Rc::ptr_eq(a, b),
            (Val::Iterable(a), Val::Iterable(b)) => Rc::ptr_eq(a, b),
            (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
        }
    }
}

impl Form {
    pub const UNKNOWN: Self = Self::Static(Static(Val::Unknown));

    pub fn of(b: &Builder, val: &Val) -> Self {
        let each = |items: &[Val]| items.iter().map(|item| Self::of(b, item)).collect();
        match val {
            &Val::Num(Num { value, strength }) => Self::Num {
                of: b.tensor(value).clone(),
                strength,
                only: Some(value),
                splatted: b.splats.get(&value).map(|splat| splat.site),
            },
            Val::Boxed(_) => Self::Boxed,
            Val::Tuple(items) => Self::Tuple(each(items)),
            Val::List(items) => Self::List(each(items)),
            Val::Rows(item) => Self::Rows(Box::new(Self::of(b, item))),
            Val::Arena(parts) => Self::Arena(Box::new(Self::of(b, &parts[Arena::HEADER]))),
            Val::Module(fields) => Self::Module(
                fields.iter().map(|(name, field)| (name.clone(), Self::of(b, field))).collect(),
                (fields.are_truths, fields.class),
            ),
            Val::Maybe(val, _) => Self::Maybe(Box::new(Self::of(b, val))),
            other => Self::Static(Static(other.clone())),
        }
    }

    fn children(&mut self) -> Box<dyn Iterator<Item = &mut Self> + '_> {
        match self {
            Self::Tuple(items) | Self::List(items) => Box::new(items.iter_mut()),
            Self::Module(fields, _) => Box::new(fields.iter_mut().map(|(_, field)| field)),
            Self::Rows(item) | Self::Arena(item) | Self::Maybe(item) => {
                Box::new(std::iter::once(&mut **item))
            }
            Self::Num { .. } | Self::Boxed | Self::Static(_) => Box::new(std::iter::empty()),
        }
    }

    /// Forgets what belongs to closed blocks, and with `varies` every particular value.
    pub fn generalize(&mut self, b: &Builder, varies: bool) {
        match self {
            Self::Num { of, only, .. } => {
                *only = only.filter(|&value| !varies && b.is_visible(value));
                of.dims.iter_mut().for_each(|dim| *dim = b.visible_dim(dim));
            }
            Self::Static(Static(val @ (Val::Text(..) | Val::Iterable(_) | Val::Slice(_))))
                if !stays_visible(b, val) =>
            {
                *val = Val::Conflict(
                    format!("{} that was made in a branch or a loop", val.describe(b)).into(),
                );
            }
            _ => self.children().for_each(|child| child.generalize(b, varies)),
        }
    }

    pub fn join(self, b: &Builder, other: Self, rules: Joining) -> Self {
        recurse(|| self.join_level(b, other, rules))
    }

    fn join_level(self, b: &Builder, other: Self, rules: Joining) -> Self {
        use Form::{List, Maybe, Module, Rows, Tuple};
        let pairwise = |a: Vec<Self>, c: Vec<Self>| {
            a.into_iter().zip(c).map(|(a, c)| a.join(b, c, rules)).collect()
        };
        match (self, other) {
            (Self::Static(a), Self::Static(c)) if a == c => Self::Static(a),
            (form, Self::Static(Static(Val::Failed)))
            | (Self::Static(Static(Val::Failed)), form) => form,
            (Self::Static(Static(Val::Unknown)), _) | (_, Self::Static(Static(Val::Unknown))) => {
                Self::UNKNOWN
            }
            (conflict @ Self::Static(Static(Val::Conflict(_))), _)
            | (_, conflict @ Self::Static(Static(Val::Conflict(_)))) => conflict,
            (form, Self::Static(Static(Val::Unset))) | (Self::Static(Static(Val::Unset)), form) => {
                match form {
                    form if rules.track && !matches!(form, Maybe(_)) => Maybe(Box::new(form)),
                    form => form,
                }
            }
            (Self::Arena(a), form) | (form, Self::Arena(a)) => a.join(b, form, rules),
            (Maybe(a), Maybe(c)) => Maybe(Box::new(a.join(b, *c, rules))),
            (Maybe(a), form) | (form, Maybe(a)) => Maybe(Box::new(a.join(b, form, rules))),
            (a @ Self::Num { .. }, c @ Self::Num { .. }) => a.join_numbers(b, c, rules),
            (Self::Boxed, Self::Boxed | Self::Num { .. }) | (Self::Num { .. }, Self::Boxed) => {
                Self::Boxed
            }
            (Tuple(a), Tuple(c)) if a.len() == c.len() => Tuple(pairwise(a, c)),
            (List(a), List(c)) if a.len() == c.len() => List(pairwise(a, c)),
            (Rows(a), Rows(c)) if a == c => Rows(a),
            (Rows(a), Rows(c)) => Self::rows(b, [*a, *c].into_iter()),
            (List(a), List(c)) => Self::rows(b, a.into_iter().chain(c)),
            (List(items), Rows(item)) | (Rows(item), List(items)) => {
                Self::rows(b, [*item].into_iter().chain(items))
            }
            (Module(a, x), Module(c, y)) if x.1 == y.1 => {
                Module(join_fields(b, a, c, rules), (x.0 || y.0, x.1))
            }
            (a, c) => a.conflict(b, &c),
        }
    }

    fn join_numbers(self, b: &Builder, other: Self, rules: Joining) -> Self {
        let (
            Self::Num { of: x, strength: x_strength, only: x_only, splatted: x_splatted },
            Self::Num { of: y, strength: y_strength, only: y_only, splatted: y_splatted },
        ) = (&self, &other)
        else {
            unreachable!("both are numbers")
        };
        let same_rank = x.dims.len() == y.dims.len();
        let x_type = NumType { dtype: x.dtype, strength: *x_strength };
        let y_type = NumType { dtype: y.dtype, strength: *y_strength };
        if !(rules.unify || (same_rank && x_type.matches(y_type))) {
            return Self::Boxed;
        }
        let dims = match (&x.dims[..], &y.dims[..]) {
            ([], dims) | (dims, []) => dims.into(),
            (x, y) if same_rank => x
                .iter()
                .zip(y)
                .map(|(x, y)| if x == y { x.clone() } else { Dim::Unknown })
                .collect(),
            _ => return self.conflict(b, &other),
        };
        let NumType { dtype, strength } = x_type.promote(y_type);
        let only = x_only.filter(|_| x_only == y_only && x_strength == y_strength);
        let splatted = x_splatted.or(*y_splatted).or((!same_rank).then_some(b.site));
        Self::Num { of: TensorType { dtype, dims }, strength, only, splatted }
    }

    /// A list of any length that holds `items`, of which there is at least one.
    pub fn rows(b: &Builder, items: impl Iterator<Item = Self>) -> Self {
        let rules = Joining { unify: true, track: false };
        let mut item = items.reduce(|a, c| a.join(b, c, rules)).expect("an item");
        item.generalize(b, true);
        // An empty list needs an arena only if nothing else would count the items.
        item.nest(item.types().is_empty());
        match item.obstacle() {
            Some(Val::Unknown) => Self::UNKNOWN,
            Some(Val::Conflict(why)) => Self::Static(Static(Val::Conflict(Conflict::new(
                format!("a list with an item that is {why}"),
                why.involves_none(),
            )))),
            Some(other) => Self::Static(Static(other)),
            None if item.types().is_empty() => Self::Static(Static(Val::Conflict(
                "a list with no numbers, whose length is not a constant".into(),
            ))),
            None => Self::Rows(Box::new(item)),
        }
    }

    /// Puts each list of numbers of any length in an arena, which another list can hold.
    fn nest(&mut self, empty_too: bool) {
        let is_inner = match self {
            Self::Rows(item) => matches!(**item, Self::Num { .. }),
            Self::List(items) if items.is_empty() => empty_too,
            Self::Arena(_) => false,
            _ => return self.children().for_each(|child| child.nest(empty_too)),
        };
        if is_inner {
            *self = Self::Arena(Box::new(self.clone()));
        }
    }

    /// The form that an item has outside of its list.
    pub(super) fn opened(&self) -> Self {
        fn open(form: &mut Form) {
            match form {
                Form::Arena(inner) => *form = Form::clone(inner),
                _ => form.children().for_each(open),
            }
        }
        let mut opened = self.clone();
        open(&mut opened);
        opened
    }

    /// What holds a list of items of this form.
    pub(super) fn columns(&self) -> Vec<Column> {
        match self {
            Self::Arena(inner) => vec![Column::Arena(inner.types().len())],
            Self::Tuple(items) | Self::List(items) => {
                items.iter().flat_map(Self::columns).collect()
            }
            Self::Module(fields, _) => fields.iter().flat_map(|(_, form)| form.columns()).collect(),
            _ => vec![Column::Plain; self.types().len()],
        }
    }

    /// The types of the values of those columns.
    pub(super) fn column_types(&self) -> Vec<Type> {
        match self {
            Self::Arena(_) => self.types(),
            Self::Tuple(items) | Self::List(items) => {
                items.iter().flat_map(Self::column_types).collect()
            }
            Self::Module(fields, _) => {
                fields.iter().flat_map(|(_, form)| form.column_types()).collect()
            }
            _ => self.types().iter().filter_map(Type::element).cloned().map(Type::List).collect(),
        }
    }

    /// What keeps this from being an item of `Rows`.
    fn obstacle(&mut self) -> Option<Val> {
        match self {
            Self::Rows(_) => Some(Val::Conflict(
                "a list of more than numbers whose length is not a constant; `stack` that one first".into(),
            )),
            Self::Arena(_) => None,
            Self::Boxed => Some(Val::Conflict("a tensor whose rank or dtype changes".into())),
            Self::Static(Static(val @ (Val::Unknown | Val::Failed | Val::Conflict(_)))) => {
                Some(val.clone())
            }
            _ => self.children().find_map(Self::obstacle),
        }
    }

    fn conflict(&self, b: &Builder, other: &Self) -> Self {
        let why = format!("{} on one path and {} on another", self.describe(b), other.describe(b));
        let involves_none =
            [self, other].iter().any(|it| matches!(it, Self::Static(Static(Val::None))));
        Self::Static(Static(Val::Conflict(Conflict::new(why, involves_none))))
    }

    fn describe(&self, b: &Builder) -> String {
        match self {
            Self::Num { of, strength: Strength::Stated, .. } => b.show_type(of),
            Self::Num { of, .. } if of.dims.is_empty() => "a number".into(),
            &Self::Num { ref of, strength, .. } => {
                format!("{}{:?}", NumType { dtype: of.dtype, strength }.name(), b.show(&of.dims))
            }
            Self::Boxed => "a tensor".into(),
            Self::Tuple(items) => format!("a tuple of {}", items.len()),
            Self::List(_) | Self::Rows(_) | Self::Arena(_) => "a list".into(),
            Self::Module(_, (_, None)) => "a Module".into(),
            Self::Module(..) => "an object of one class, or with some keys,".into(),
            Self::Maybe(form) => form.describe(b),
            Self::Static(Static(Val::Str(text))) => format!("{text:?}"),
            Self::Static(Static(val)) => val.describe(b),
        }
    }

    /// The types of the values that carry it over a join.
    pub fn types(&self) -> Vec<Type> {
        match self {
            Self::Num { only: Some(_), .. } | Self::Static(_) => Vec::new(),
            Self::Num { of, splatted, .. } => {
                let axes = splatted.map(|_| TensorType::scalar(DType::Int64));
                [of.clone()].into_iter().chain(axes).map(Type::Tensor).collect()
            }
            Self::Boxed => vec![Type::Boxed],
            Self::Arena(inner) => Arena::header().into_iter().chain(inner.types()).collect(),
            Self::Tuple(items) | Self::List(items) => items.iter().flat_map(Self::types).collect(),
            Self::Module(fields, _) => fields.iter().flat_map(|(_, field)| field.types()).collect(),
            Self::Rows(item) => item.column_types(),
            Self::Maybe(form) => {
                [form.types(), vec![Type::Tensor(TensorType::scalar(DType::Bool))]].concat()
            }
        }
    }

    /// Converts `val`, one of the values that were joined, and appends the values that carry it.
    pub fn flatten(&self, b: &mut Builder, val: &Val, out: &mut Vec<Value>) -> Built<()> {
        recurse(|| self.flatten_level(b, val, out))
    }

    fn flatten_level(&self, b: &mut Builder, val: &Val, out: &mut Vec<Value>) -> Built<()> {
        match (self, val) {
            (Self::Num { only: Some(_), .. } | Self::Static(_), _) => {}
            (_, Val::Unset | Val::Failed) => {
                for of in self.types() {
                    out.push(b.placeholder(&of)?);
                }
            }
            (Self::Maybe(form), Val::Maybe(val, is_set)) => {
                form.flatten(b, val, out)?;
                out.push(*is_set);
            }
            (Self::Maybe(form), _) => {
                form.flatten(b, val, out)?;
                out.push(b.bool(true));
            }
            (Self::Num { of, splatted, .. }, &Val::Num(number)) => {
                let convert = |b: &mut Builder, value| convert(b, Num { value, ..number }, of);
                out.push(match b.is_list(number.value) {
                    true => map_list(b, number.value, of, convert)?,
                    false => convert(b, number.value)?,
                });
                if splatted.is_some() {
                    out.push(lacking_axes(b, number.value, of.dims.len())?);
                }
            }
            (Self::Boxed, Val::Boxed(value)) => out.push(*value),
            (Self::Boxed, Val::Num(number)) => {
                let tensor = number.tensor(b)?;
                out.push(b.emit(Op::Box, &[tensor])?);
            }
            (Self::Tuple(forms) | Self::List(forms), Val::Tuple(items) | Val::List(items)) => {
                forms
                    .iter()
                    .zip(items.iter())
                    .try_for_each(|(form, item)| form.flatten(b, item, out))?;
            }
            (Self::Module(forms, _), Val::Module(fields)) => {
                for (name, form) in forms {
                    form.flatten(b, fields.get(name).unwrap_or(&Val::Unset), out)?;
                }
            }
            (Self::Rows(form), Val::Rows(item))
                if form.count_arenas() != Self::of(b, item).count_arenas() =>
            {
                let (mut rows, count) = (Rows::empty(b, form)?, Trips::of(b, val)?.count);
                rows.repeat(b, count, |rows, b, at| {
                    let item = Trips::item(b, val, at)?;
                    rows.push_new(b, &item)
                })?;
                out.extend(rows.lists);
            }
            (Self::Rows(form), Val::Rows(item)) => form.flatten(b, item, out)?,
            (Self::Arena(form), Val::Arena(parts)) => {
                out.extend(parts[..Arena::HEADER].iter().flat_map(Val::values));
                form.flatten(b, &parts[Arena::HEADER], out)?;
            }
            (Self::Rows(form), Val::List(items)) => {
                let mut rows = Rows::empty(b, form)?;
                items.iter().try_for_each(|item| rows.push_new(b, item))?;
                out.extend(rows.lists);
            }
            _ => unreachable!("{val:?} was not joined into {self:?}"),
        }
        Ok(())
    }

    /// Lists whose items differ in this are converted item by item.
    fn count_arenas(&self) -> usize {
        self.columns().iter().filter(|&&column| column != Column::Plain).count()
    }

    /// Undoes [`Form::flatten`].
    pub fn rebuild(&self, b: &mut Builder, values: &mut dyn Iterator<Item = Value>) -> Val {
        let next =
            |values: &mut dyn Iterator<Item = Value>| values.next().expect("a value for each type");
        let mut part = |form: &Self| form.rebuild(b, values);
        match self {
            &Self::Num { strength, only: Some(value), .. } => Num { value, strength }.into(),
            &Self::Num { strength, splatted, .. } => {
                let value = next(values);
                b.splats.extend(splatted.map(|site| (value, Splat { axes: next(values), site })));
                Num { value, strength }.into()
            }
            Self::Boxed => Val::Boxed(next(values)),
            Self::Tuple(items) => Val::Tuple(items.iter().map(part).collect()),
            Self::List(items) => Val::List(items.iter().map(part).collect()),
            Self::Rows(item) => Val::Rows(Rc::new(part(item))),
            Self::Arena(inner) => {
                let mut parts: Vec<_> = values.take(Arena::HEADER).map(Val::from).collect();
                parts.push(inner.rebuild(b, values));
                Val::Arena(parts.into())
            }
            Self::Module(fields, marks) => {
                let mut fields: Fields =
                    fields.iter().map(|(name, field)| (name.clone(), part(field))).collect();
                (fields.are_truths, fields.class) = *marks;
                Val::Module(Rc::new(fields))
            }
            Self::Maybe(form) => Val::Maybe(Rc::new(part(form)), next(values)),
            Self::Static(Static(val)) => val.clone(),
        }
    }
}

/// [`Splat::axes`] for `value` at `rank`, or the list of them for a list.
fn lacking_axes(b: &mut Builder, value: Value, rank: usize) -> Built<Value> {
    if let Some(splat) = b.splats.get(&value) {
        return Ok(splat.axes);
    }
    let axes = splat::gained_axes(b, value, rank);
    if !b.is_list(value) {
        return Ok(axes);
    }
    rebuild_list(b, value, &TensorType::scalar(DType::Int64), |_, _| Ok(axes))
}

fn join_fields(
    b: &Builder,
    a: Vec<(Rc<str>, Form)>,
    c: Vec<(Rc<str>, Form)>,
    rules: Joining,
) -> Vec<(Rc<str>, Form)> {
    let partial = || {
        Form::Static(Static(Val::Conflict("set on only some of the paths that lead here".into())))
    };
    let mut others: indexmap::IndexMap<_, _> =
        c.into_iter().map(|(name, form)| (name, Some(form))).collect();
    let mut fields = Vec::new();
    for (name, form) in a {
        let other = others.get_mut(&name).and_then(Option::take);
        fields.push((name, other.map_or_else(partial, |other| form.join(b, other, rules))));
    }
    fields.extend(
        others.into_iter().filter(|(_, left)| left.is_some()).map(|(name, _)| (name, partial())),
    );
    fields
}

fn stays_visible(b: &Builder, val: &Val) -> bool {
    use super::Iterable::{Enumerate, Range, Reversed, Zip};
    !val.any(&|val| match val {
        Val::Num(number) => !b.is_visible(number.value),
        Val::Slice(bounds) => !bounds.iter().all(|bound| stays_visible(b, bound)),
        Val::Text(text, _) => !text.1.iter().all(|&value| b.is_visible(value)),
        Val::Iterable(iterable) => !match &**iterable {
            Range { start, step, count, .. } => {
                [start, step, count].iter().all(|&&value| b.is_visible(value))
            }
            Zip(parts) => parts.iter().all(|part| stays_visible(b, part)),
            Enumerate(inner, start) => stays_visible(b, inner) && b.is_visible(*start),
            Reversed(inner) => stays_visible(b, inner),
        },
        _ => false,
    })
}

fn convert(b: &mut Builder, number: Num, to: &TensorType) -> Built<Value> {
    let value = number.to(b, to.dtype)?;
    if b.rank(value) == to.dims.len() {
        return Ok(value);
    }
    let shape = b.shape_or(&to.dims, 1)?;
    b.broadcast(value, &shape)
}

/// `list` with each item converted to `element`, if that has another dtype or rank.
pub(super) fn map_list(
    b: &mut Builder,
    list: Value,
    element: &TensorType,
    convert: impl Fn(&mut Builder, Value) -> Built<Value>,
) -> Built<Value> {
    if (b.dtype(list), b.rank(list)) == (element.dtype, element.dims.len()) {
        return Ok(list);
    }
    rebuild_list(b, list, element, convert)
}

fn rebuild_list(
    b: &mut Builder,
    list: Value,
    element: &TensorType,
    convert: impl Fn(&mut Builder, Value) -> Built<Value>,
) -> Built<Value> {
    let (count, empty) = (b.list(ListOp::Len, &[list])?, b.empty_list(element)?);
    let converted = b.repeat(count, &[empty], &mut |b, at, carried| {
        let item = b.list(ListOp::Get, &[list, at])?;
        let item = convert(b, item)?;
        Ok(vec![b.list(ListOp::Push, &[carried[0], item])?])
    })?;
    Ok(converted[0])
}
