//! NumPy's arrays: making them, their views, and subscripts of every object.

use super::arithmetic::default_dtype;
use super::list::Items;
use super::memory::heap::Origin;
use super::memory::layout::{can_reshape, strides};
use super::memory::object::{Kind, Object, Ref, Sort};
use super::memory::union::code;
use super::memory::view::{self, Step};
use super::values::Leaves;
use super::{Exit, Flow, Machine, raise, refuse};
use crate::ir::{Builder, Built, Item, Value};
use crate::kernels::{BinaryOp, DType, ReduceOp, UnaryOp, slice_span};
use crate::ops::tensor_items;
use crate::ops::value::{Num, NumType, Val, numpy_promoted};

impl Machine<'_> {
    pub(super) fn new_array(&mut self, value: Value, is_ordered: bool) -> Object {
        let rank = self.b.rank(value);
        let array = self.heap.make(Sort::Array(self.b.dtype(value), rank), Object::Tensor(value));
        self.heap.cell_mut(array.handle.id).is_disordered = !is_ordered && rank > 1;
        Object::Ref(array)
    }

    /// What a function of NumPy gives, which is a scalar if it has no axes.
    pub(super) fn new_result(&mut self, value: Value, is_ordered: bool) -> Object {
        if self.b.rank(value) == 0 {
            Num::from(value).into()
        } else {
            self.new_array(value, is_ordered)
        }
    }

    fn base(&mut self, array: &Ref) -> Flow<Value> {
        if let Object::Tensor(x) = self.content(array)? { Ok(x) } else { Err(Exit::Unknown) }
    }

    /// The elements that an array has now.
    pub(super) fn tensor(&mut self, array: &Ref) -> Flow<Value> {
        let x = self.base(array)?;
        Ok(view::read(&mut self.b, x, array.split_at_item().1)?)
    }

    /// Replaces the base of `array`, from that and the steps of the view.
    pub(super) fn write(
        &mut self,
        array: &Ref,
        change: impl FnOnce(&mut Builder, Value, &[Step]) -> Built<Value>,
    ) -> Flow<()> {
        let x = self.base(array)?;
        let changed = change(&mut self.b, x, array.split_at_item().1)?;
        self.store(array, Object::Tensor(changed))
    }

    /// Whether what NumPy computes from it is in the order of its rows.
    pub(super) fn is_ordered(&self, array: &Ref) -> bool {
        let is_turned = |step: &Step| matches!(step, Step::Transpose(order) if !order.is_sorted());
        matches!(array.sort, Sort::Array(_, ..2))
            || !self.is_disordered(array) && !array.steps.iter().any(is_turned)
    }

    fn is_disordered(&self, array: &Ref) -> bool {
        match array.split_at_item().0 {
            Some((_, taken)) => taken.item.fresh.iter().any(|it| it.cell.is_disordered),
            None => self.heap.cell(array.handle.id).is_disordered,
        }
    }

    /// The view of `array` by one more step, which has given `value`.
    pub(super) fn view(&mut self, array: &Ref, step: Step, value: Value) -> Object {
        let mut steps = array.steps.clone();
        match (steps.last_mut(), step) {
            (Some(Step::Index(outer)), Step::Index(inner))
                if outer.iter().all(Item::is_at) && !inner.iter().any(Item::is_take) =>
            {
                outer.extend(inner);
            }
            (_, step) => steps.push(step),
        }
        let sort = Sort::Array(self.b.dtype(value), self.b.rank(value));
        Object::Ref(Ref { handle: array.handle.clone(), steps, sort })
    }

    /// The view by `step`, which is checked here.
    pub(super) fn viewed(&mut self, array: &Ref, step: Step) -> Flow<Object> {
        let x = self.tensor(array)?;
        let value = step.read(&mut self.b, x)?;
        Ok(self.view(array, step, value))
    }

    /// NumPy's `reshape`, or its `ravel`, which copies more readily.
    pub(super) fn reshaped(&mut self, array: &Ref, shape: Val, is_ravel: bool) -> Flow<Object> {
        let (base, x) = (self.base(array)?, self.tensor(array)?);
        let value = self.builtin("reshape", vec![x.into(), shape], &[])?.values()[0];
        let (shape, steps) = (self.b.shape(value)?, array.split_at_item().1);
        let strides =
            if self.is_disordered(array) { None } else { strides(&mut self.b, base, steps)? };
        let is_view = match strides {
            _ if self.b.rank(x) <= usize::from(!is_ravel) => Some(self.b.bool(true)),
            Some(strides) => {
                Some(can_reshape(&mut self.b, x, &strides, (!is_ravel).then_some(&shape))?)
            }
            None => None,
        };
        let step = Step::Reshape(shape);
        let is_item = array.split_at_item().0.is_some();
        match is_view.map(|it| self.holds(it)) {
            Some(Ok(true)) => return Ok(self.view(array, step, value)),
            Some(Ok(false)) => return Ok(self.new_array(value, true)),
            Some(Err(question)) if is_item => return Err(question),
            _ => {}
        }
        self.mirror(array, value, is_view.map(|flag| (flag, step)), !is_ravel)
    }

    /// A new array that is the view by a step if a run finds the flag true. With none, it may be any part of `array`.
    pub(super) fn mirror(
        &mut self,
        array: &Ref,
        value: Value,
        view: Option<(Value, Step)>,
        is_disordered: bool,
    ) -> Flow<Object> {
        let (None, steps) = array.split_at_item() else {
            return refuse(
                "cannot tell whether this is a view of the list's item",
                "take a `.copy()` of it first",
            );
        };
        let id = array.handle.id;
        self.push(id)?;
        let (mut origins, mut owns) = (self.heap.cell(id).origins.clone(), self.b.bool(true));
        for origin in origins.iter().filter(|it| it.steps.is_some()) {
            let is_not = self.b.unary(UnaryOp::Not, origin.flag)?;
            owns = self.b.binary(BinaryOp::And, owns, is_not)?;
        }
        origins.push(Origin { flag: owns, cell: id, steps: Some(Vec::new()) });
        for origin in &mut origins {
            origin.flag = view
                .as_ref()
                .map_or(Ok(origin.flag), |it| self.b.binary(BinaryOp::And, it.0, origin.flag))?;
            let known = origin.steps.take().zip(view.as_ref());
            origin.steps = known
                .map(|(before, (_, step))| [&before, steps, std::slice::from_ref(step)].concat());
        }
        let mirror = self
            .heap
            .make(Sort::Array(self.b.dtype(value), self.b.rank(value)), Object::Tensor(value));
        let (frozen, others) =
            (self.heap.cell(id).frozen, Vec::from_iter(self.heap.overlaps(id).chain([id])));
        others.into_iter().for_each(|other| self.heap.link(mirror.handle.id, other));
        let cell = self.heap.cell_mut(mirror.handle.id);
        (cell.origins, cell.frozen, cell.is_disordered) = (origins, frozen, is_disordered);
        Ok(Object::Ref(mirror))
    }

    /// NumPy's `array`, and whether that is in the order of its rows.
    pub(super) fn as_tensor(
        &mut self,
        object: &Object,
        wanted: Option<DType>,
    ) -> Flow<(Value, bool)> {
        let object = self.known(object)?;
        if let Some(array) = object.as_array() {
            let x = self.tensor(array)?;
            return Ok((
                wanted.map_or(Ok(x), |dtype| self.b.cast(x, dtype))?,
                self.is_ordered(array),
            ));
        }
        let wanted = match &object {
            Object::Number(it) if wanted.is_none() && it.is_weak() => match self.exact(it.value) {
                Some(exact) if i64::try_from(exact).is_ok() => None,
                Some(exact) if u64::try_from(exact).is_ok() => Some(DType::UInt64),
                Some(_) => {
                    return refuse(
                        "an array cannot hold an integer of over 64 bits",
                        "give it a float dtype",
                    );
                }
                None => None,
            },
            _ => wanted,
        };
        if let (Object::Number(number), Some(dtype)) = (&object, wanted) {
            return Ok((self.stored(*number, dtype)?, true));
        }
        let mut leaves =
            Leaves { are_floats: wanted.is_some_and(DType::is_float), ..Leaves::default() };
        let val = self.numbers_in(&object, &mut leaves)?;
        let dtype = wanted.map_or_else(|| self.dtype_of_leaves(&object, &leaves), Ok)?;
        if let Object::Ref(list @ Ref { sort: Sort::List, .. }) = &object
            && let Items::Rows(rows) = self.items(list)?
        {
            let length = rows.length(&mut self.b)?;
            let is_filled = self.b.with_number(BinaryOp::Gt, length, 0)?;
            let is_flat = rows.item.root.is_scalar();
            if !is_flat {
                self.b.check(is_filled, "an array of this empty list would have fewer axes than on other runs; test for that first", &[])?;
            } else if wanted.is_none() && dtype != DType::Float64 && !self.holds(is_filled)? {
                let none = self.b.int(0);
                return Ok((self.b.zeros(DType::Float64, &[none])?, true));
            }
        }
        let number = val.number_as(&mut self.b, Some(dtype.into()))?;
        Ok((number.expect("it is made of numbers").value, true))
    }

    fn dtype_of_leaves(&mut self, object: &Object, leaves: &Leaves) -> Flow<DType> {
        let mut dtype = leaves.dtypes.iter().copied().reduce(numpy_promoted);
        let mut options = Vec::from_iter(leaves.mixed.iter().map(|&of| default_dtype(of)));
        options.sort_by_key(|it| std::cmp::Reverse((it.kind(), it.size())));
        options.dedup();
        for (at, &option) in options.iter().enumerate() {
            let wider = dtype.map_or(option, |dtype| numpy_promoted(dtype, option));
            if Some(wider) == dtype {
                continue;
            }
            if let Some(&(.., occurs)) =
                self.asked.iter().rfind(|it| it.0 == *object && it.1 == option)
            {
                dtype = if self.holds(occurs)? { Some(wider) } else { dtype };
                continue;
            }
            let mut tags = Leaves { wants_tags: true, ..Leaves::default() };
            self.numbers_in(object, &mut tags)?;
            let mut occurs = self.b.bool(dtype.is_none() && at + 1 == options.len());
            for tag in tags.tags {
                let tag = tag.number(&mut self.b)?.expect("they are numbers").value;
                for of in leaves.mixed.iter().filter(|&&of| default_dtype(of) == option) {
                    let has = self.b.with_number(BinaryOp::Eq, tag, code(*of) as f64)?;
                    let has = self.b.reduce(ReduceOp::Max, has, self.b.all_axes(has), false)?;
                    occurs = self.b.binary(BinaryOp::Or, occurs, has)?;
                }
            }
            let holds = self
                .holds(occurs)
                .inspect_err(|_| self.asked.push((object.clone(), option, occurs)));
            dtype = if holds? { Some(wider) } else { dtype };
        }
        Ok(dtype.unwrap_or(DType::Float64))
    }

    /// A single number as an array of `dtype` takes it.
    fn stored(&mut self, number: Num, dtype: DType) -> Flow<Value> {
        let own = self.b.dtype(number.value);
        match () {
            _ if own.is_complex() && !dtype.is_complex() && number.is_weak() => {
                raise("TypeError", format!("cannot store a complex number in an array of {dtype}"))
            }
            _ if own.is_float() && dtype.is_int()
                || own.is_int() && dtype.is_int() && !dtype.is_unsigned() =>
            {
                Ok(number.stored(&mut self.b, dtype)?)
            }
            _ => self.converted(number, dtype),
        }
    }

    /// A subscript of an array, as the built-ins take it.
    fn subscript(&mut self, key: &Object) -> Flow<Vec<Val>> {
        let key = self.known(key)?;
        let mut vals = Vec::new();
        for item in key.as_tuple().unwrap_or(std::slice::from_ref(&key)) {
            let item = self.elements_of(item)?;
            vals.push(match (&item, item.parts()) {
                (Object::None, _) => Val::None,
                (Object::Ellipsis, _) => Val::Ellipsis,
                (_, Some((Kind::Slice, bounds))) => {
                    let bounds = self.bounds(bounds)?.map(|it| it.map_or(Val::None, Val::weak));
                    Val::Slice(bounds.into())
                }
                (Object::Number(it), _) if self.b.dtype(it.value) == DType::Bool => {
                    return refuse(
                        "a single bool cannot be one of several indices of an array",
                        "convert it with `int(b)`",
                    );
                }
                (Object::Ref(Ref { sort: Sort::Array(_, 1..) | Sort::List, .. }), _)
                | (_, Some((Kind::Tuple(_) | Kind::Range, _))) => {
                    let mut leaves = Leaves::default();
                    self.numbers_in(&item, &mut leaves)?;
                    let types = || {
                        leaves.dtypes.iter().copied().chain(leaves.mixed.iter().map(|of| of.dtype))
                    };
                    let wanted = (item.as_array().is_none() && types().all(|it| it.is_int()))
                        .then_some(DType::Int64);
                    self.as_tensor(&item, wanted)?.0.into()
                }
                _ => Val::weak(self.integer(&item)?),
            });
        }
        Ok(vals)
    }

    /// If `key` is a single bool, the array with a new axis and the mask of that, which select the same.
    fn masked_whole(&mut self, array: &Ref, key: &Object) -> Flow<Option<(Object, Object)>> {
        let flag = match self.known(key)? {
            Object::Number(it) if self.b.dtype(it.value) == DType::Bool => it.value,
            Object::Mixed(it) if self.b.dtype(it.value) == DType::Bool => it.value,
            Object::Ref(it @ Ref { sort: Sort::Array(DType::Bool, 0), .. }) => self.tensor(&it)?,
            _ => return Ok(None),
        };
        let mask = self.b.with_rank(flag, 1)?;
        Ok(Some((
            self.viewed(array, Step::Index(vec![Item::NewAxis]))?,
            self.new_array(mask, true),
        )))
    }

    /// NumPy's strides, in elements.
    pub(super) fn strides_of(&mut self, array: &Ref) -> Flow<Object> {
        let base = self.base(array)?;
        let found = strides(&mut self.b, base, array.split_at_item().1)?;
        match found.filter(|_| {
            !self.is_disordered(array) && self.heap.cell(array.handle.id).origins.is_empty()
        }) {
            Some(found) => Ok(Object::tuple(found.into_iter().map(Object::weak))),
            None => refuse(
                "netc does not know how NumPy would lay out this array",
                "take a `.copy()` of it first",
            ),
        }
    }

    pub(super) fn bounds(&mut self, bounds: &[Object]) -> Flow<[Option<Value>; 3]> {
        let mut bound = |at: usize| match self.known(&bounds[at])? {
            Object::None => Ok(None),
            bound => self.integer(&bound).map(Some),
        };
        Ok([bound(0)?, bound(1)?, bound(2)?])
    }

    /// An element, a view, or for index arrays a copy.
    pub(super) fn select(
        &mut self,
        array: &Ref,
        items: &[Item],
        keeps_array: bool,
    ) -> Flow<Object> {
        let base = self.base(array)?;
        let value = view::index(&mut self.b, base, array.split_at_item().1, items)?;
        Ok(match items.iter().rposition(Item::is_take) {
            None if self.b.rank(value) > 0 || keeps_array => {
                self.view(array, Step::Index(items.into()), value)
            }
            last => {
                let leads = items[..last.unwrap_or(0)].iter().all(|it| it.is_take() || it.is_at());
                self.new_result(value, leads && self.is_ordered(array))
            }
        })
    }

    /// `object[key]`
    pub(super) fn item(&mut self, object: &Object, key: &Object) -> Flow<Object> {
        let object = self.known(object)?;
        match (&object, object.parts()) {
            (Object::Ref(array @ Ref { sort: Sort::Array(..), .. }), _) => {
                if let Some((array, mask)) = self.masked_whole(array, key)? {
                    return self.item(&array, &mask);
                }
                let (x, vals) = (self.tensor(array)?, self.subscript(key)?);
                let items = tensor_items(&mut self.b, x, &vals)?;
                // An array of no axes selects a copy, as any other does.
                let parts = key.as_tuple().unwrap_or(std::slice::from_ref(key));
                let is_copy = parts
                    .iter()
                    .any(|it| matches!(it, Object::Ref(Ref { sort: Sort::Array(_, 0), .. })));
                let selected =
                    self.select(array, &items, vals.iter().any(|it| matches!(it, Val::Ellipsis)))?;
                match selected.as_array().filter(|_| is_copy) {
                    Some(view) => self.tensor(view).map(|x| self.new_array(x, true)),
                    None => Ok(selected),
                }
            }
            _ if object.is_list() => self.sequence_item(&object, key),
            (Object::Str(_), _) | (_, Some((Kind::Tuple(None), _))) => {
                self.sequence_item(&object, key)
            }
            (Object::Space(class), _) if class.is_class => {
                let hook = self.attribute(&object, "__class_getitem__")?;
                self.call(&hook, vec![key.clone()].into())
            }
            _ => self.call_special(&object, "__getitem__", vec![key.clone()]),
        }
    }

    /// The same for a list, a tuple or a string.
    pub(super) fn sequence_item(&mut self, sequence: &Object, key: &Object) -> Flow<Object> {
        let (sequence, key) = (self.known(sequence)?, self.known(key)?);
        let Some((Kind::Slice, bounds)) = key.parts() else {
            let at = self.integer(&key)?;
            return self.nth(&sequence, at);
        };
        let (bounds, count) = (self.bounds(bounds)?, self.trips(&sequence)?.count);
        let known = bounds.map(|it| it.map_or(Some(None), |it| self.b.known_int(it).map(Some)));
        let (Some(count), [Some(start), Some(stop), Some(step)]) = (self.b.known_int(count), known)
        else {
            if sequence.is_list() {
                return self.call_builtin("_slice_of", vec![sequence, key]);
            }
            let unknown = bounds
                .into_iter()
                .flatten()
                .find(|&it| self.b.constant(it).is_none())
                .unwrap_or(count);
            return self.needs_constant(
                unknown,
                "a slice of a tuple or a string needs constant bounds",
                "use a list or an array",
            );
        };
        let step = step.unwrap_or(1);
        let (first, count) =
            slice_span(count as usize, start, stop, step).map_err(crate::ir::Problem::from)?;
        let places = (0..count as i64).map(|at| (first as i64 + at * step) as usize);
        if let Object::Str(text) = &sequence {
            self.b.spend(text.len() / super::iterate::LETTERS_IN_A_STEP)?;
            let letters = Vec::from_iter(text.chars());
            return Ok(Object::Str(String::from_iter(places.map(|at| letters[at])).into()));
        }
        let all = self.fixed_items(&sequence)?;
        let items = places.map(|at| all[at].clone());
        Ok(match sequence {
            Object::Ref(_) => self.new_list(items),
            _ => Object::tuple(items),
        })
    }

    /// `object[key] = value`
    pub(super) fn set_item(
        &mut self,
        object: &Object,
        key: &Object,
        value: &Object,
    ) -> Flow<Object> {
        let (object, key) = (self.known(object)?, self.known(key)?);
        match &object {
            Object::Ref(array @ Ref { sort: Sort::Array(..), .. }) => {
                self.assign_items(array, &key, value, false)?
            }
            Object::Ref(list @ Ref { sort: Sort::List, .. })
                if !matches!(key.parts(), Some((Kind::Slice, _))) =>
            {
                let at = self.integer(&key)?;
                self.set_list_item(list, at, value)?;
            }
            _ => drop(self.call_special(&object, "__setitem__", vec![key, value.clone()])?),
        }
        Ok(Object::None)
    }

    /// Stores `value` in a part of an array, or adds it once for each time that an element is named.
    pub(super) fn assign_items(
        &mut self,
        array: &Ref,
        key: &Object,
        value: &Object,
        add: bool,
    ) -> Flow<()> {
        if let Some((Object::Ref(array), mask)) = self.masked_whole(array, key)? {
            return self.assign_items(&array, &mask, value, add);
        }
        let (x, vals, value) =
            (self.tensor(array)?, self.subscript(key)?, self.elements_of(value)?);
        let dtype = self.b.dtype(x);
        let is_mask = matches!(vals[..], [Val::Num(it)] if self.b.dtype(it.value) == DType::Bool && self.b.rank(it.value) == self.b.rank(x));
        let is_fill = is_mask && value.is_scalar() && !add;
        let items = if is_fill { Vec::new() } else { tensor_items(&mut self.b, x, &vals)? };
        if let Some(new) = value.as_array().filter(|_| !add && !items.iter().any(Item::is_take)) {
            // `x[1:] += 1` stores the view that it has changed.
            let Object::Ref(old) = self.view(array, Step::Index(items.clone()), x) else {
                unreachable!("it is a view")
            };
            if old.is_same(new) {
                return Ok(());
            }
        }
        let mut stored = match value {
            Object::Mixed(mixed)
                if mixed.is_plain(&self.b)
                    && !mixed.types.iter().any(|of| of.dtype.is_complex()) =>
            {
                let is_checked = dtype.is_int()
                    && mixed.types.iter().any(|of| of.is_weak() || !dtype.is_unsigned());
                let number = Num::from(mixed.value);
                if is_checked {
                    number.stored(&mut self.b, dtype)?
                } else {
                    self.stored(number, dtype)?
                }
            }
            _ => self.exactly_known(&value).and_then(|it| self.as_tensor(&it, Some(dtype)))?.0,
        };
        if is_fill {
            stored = self
                .builtin("SetIndex", vec![x.into(), stored.into(), vals[0].clone()], &[])?
                .values()[0];
        } else if self.b.rank(stored) > 0
            && items.len() == self.b.rank(x)
            && vals.iter().all(|it| matches!(it, Val::Num(it) if it.is_weak()))
        {
            return raise("ValueError", "setting an array element with a sequence");
        }
        self.write(array, |b, x, steps| view::update(b, (x, steps), &items, stored, add))
    }

    /// The type of a scalar or of an array's elements, for promotion.
    pub(super) fn num_type(&mut self, object: &Object) -> Flow<NumType> {
        Ok(match self.exactly_known(object)? {
            Object::DType(dtype) | Object::Ref(Ref { sort: Sort::Array(dtype, _), .. }) => {
                dtype.into()
            }
            other => self.operand(&other)?.types[0],
        })
    }
}
