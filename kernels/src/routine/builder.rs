//! Putting a routine together. Shapes are the caller's promise, and a broken one is a panic.

use std::sync::Arc;

use super::binding::Binding;
use super::product::{Product, Source};
use super::{Action, MOST_ADDRESSES, MOST_BASES, Routine, Work};
use crate::array::{Planes, Prototype};
use crate::fused::Fixed;
use crate::gemm::{Matrix, is_row_product};
use crate::reduce::{Reduction, reduced_shape};
use crate::{Array, DType, Dims, Fused, Item, ReduceOp, index};

/// A value in a routine. It has at least one element.
#[derive(Clone)]
pub struct Part {
    store: usize,
    /// Its address is an offset in the store, so no element may be read through it.
    layout: Array<'static>,
}

pub enum Factor {
    Part(Part),
    /// A matrix of this shape.
    Argument(usize, [usize; 2]),
}

/// The memory behind some parts.
struct Store {
    bytes: usize,
    base: Base,
    /// Actions write it, so it may as well be a result's memory.
    is_computed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Base {
    /// From this offset on.
    Scratch(usize),
    Binding(usize),
    Array(usize),
}

#[derive(Default)]
pub struct RoutineBuilder {
    routine: Routine,
    stores: Vec<Store>,
    /// A store and an offset in it.
    addresses: Vec<(usize, isize)>,
    /// Given to the work that is added.
    pub tag: usize,
}

impl Part {
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    pub fn permuted(self, order: &[usize]) -> Self {
        Self { layout: self.layout.permuted(order), ..self }
    }

    pub fn broadcast(self, shape: &[usize]) -> Self {
        Self { layout: self.layout.broadcast(shape).expect("the shapes agree"), ..self }
    }

    /// The items are within the shape, select something, and have no `Take`.
    pub fn indexed(self, items: &[Item]) -> Self {
        assert!(!items.iter().any(|item| matches!(item, Item::Take(_))));
        let layout = index(self.layout, items).ok().filter(|view| !view.is_empty());
        Self { layout: layout.expect("the items are within the shape"), ..self }
    }

    fn strides(&self) -> [isize; 2] {
        let Matrix::<u8> { row, column, .. } = Matrix::of(&self.layout);
        [row, column]
    }
}

impl RoutineBuilder {
    /// Whether a routine has room for kernels with so many operands and results in all.
    pub fn has_room(operands: usize) -> bool {
        // Each takes at most four addresses, with the copies that it may need.
        operands < MOST_BASES
    }

    /// Whether [`RoutineBuilder::fused`] takes inputs of these types.
    pub fn can_fuse<'s>(
        fused: &Arc<Fused>,
        inputs: impl Iterator<Item = (DType, &'s [usize])>,
    ) -> bool {
        // SAFETY: only their layouts are used.
        let layouts = inputs.map(|(dtype, shape)| unsafe { Array::layout(dtype, shape) });
        Fixed::new(fused, layouts.collect()).is_some()
    }

    /// An argument that is given as bits.
    pub fn scalar(&mut self, argument: usize, dtype: DType, rank: usize) -> Part {
        self.routine.scalars.push((argument, dtype, self.routine.scratch_bytes));
        let part = self.new_part(dtype, &Dims::from_elem(1, rank));
        self.stores[part.store].is_computed = false;
        part
    }

    /// An argument less the axes in `picks`, on each of which another argument gives a position.
    pub fn binding(
        &mut self,
        argument: usize,
        picks: &[(usize, usize)],
        dtype: DType,
        shape: &[usize],
    ) -> Part {
        let (spare, part) = (self.routine.scratch_bytes, self.new_part(dtype, shape));
        let store = &mut self.stores[part.store];
        (store.base, store.is_computed) = (Base::Binding(self.routine.bindings.len()), false);
        let (count, picked) =
            (part.layout.len(), picks.iter().fold(0, |all, (axis, _)| all | 1 << axis));
        assert!(picks.is_sorted_by(|a, b| a.0 < b.0));
        self.routine.bindings.push(Binding {
            argument,
            dtype,
            picks: picks.into(),
            picked,
            count,
            spare,
            tag: self.tag,
        });
        part
    }

    pub fn reshaped(&mut self, part: Part, shape: &[usize]) -> Part {
        let Part { store, layout } = match part.layout.clone().viewed_as(shape) {
            Some(layout) => return Part { layout, ..part },
            None => self.copied(&part),
        };
        Part { store, layout: layout.viewed_as(shape).expect("the counts agree") }
    }

    pub fn fused(&mut self, fused: &Arc<Fused>, inputs: &[Part]) -> Vec<Part> {
        let layouts = inputs.iter().map(|input| input.layout.clone()).collect();
        let fixed = Fixed::new(fused, layouts).expect("the inputs fit a pass");
        let outputs: Vec<_> =
            fixed.outputs().map(|(dtype, shape)| self.new_part(dtype, &shape)).collect();
        self.act(Work::Fused(Box::new(fixed)), inputs.iter().chain(&outputs));
        outputs
    }

    /// Reduces some neighbouring axes, and keeps them with size 1.
    pub fn reduce(&mut self, op: ReduceOp, x: Part, axes: u32) -> Part {
        let (dtype, first, last) =
            (x.layout.dtype(), axes.trailing_zeros() as usize, axes.ilog2() as usize);
        assert!(axes.count_ones() as usize == last + 1 - first);
        let reduction = Reduction::fold(op, dtype, x.shape(), first..last + 1);
        self.reduction(reduction, x, dtype, axes)
    }

    /// The positions of the largest or smallest along an axis, which is kept with size 1.
    pub fn arg_reduce(&mut self, largest: bool, x: Part, axis: usize) -> Part {
        let reduction = Reduction::search(largest, x.layout.dtype(), x.shape(), axis);
        self.reduction(reduction, x, DType::Int64, 1 << axis)
    }

    fn reduction(&mut self, reduction: Reduction, x: Part, dtype: DType, axes: u32) -> Part {
        let x = if x.layout.is_contiguous() { x } else { self.copied(&x) };
        let result = self.new_part(dtype, &reduced_shape(x.shape(), axes, true));
        self.act(Work::Reduce(reduction), [&x, &result]);
        result
    }

    /// Concatenates parts that fill `shape` along `axis`.
    pub fn join(&mut self, parts: &[Part], axis: usize, shape: &[usize]) -> Part {
        let (result, mut done) = (self.new_part(parts[0].layout.dtype(), shape), 0);
        for part in parts {
            let mut place = result.clone();
            place.layout.narrow(axis, done, part.shape()[axis], 1);
            self.copy(part, &place);
            done += part.shape()[axis];
        }
        assert_eq!(done, shape[axis]);
        result
    }

    /// `relu(scale * (a @ b) + addend)` for matrices of floats, where `packed` may hold `b`.
    pub fn product(
        &mut self,
        dtype: DType,
        factors: [Factor; 2],
        packed: Option<usize>,
        [scale, addend]: [Option<Part>; 2],
        relu: bool,
    ) -> Part {
        let [[m, k], [depth, n]] = factors.each_ref().map(|factor| match factor {
            Factor::Part(part) => part.shape().try_into().expect("a factor is a matrix"),
            Factor::Argument(_, shape) => *shape,
        });
        let addend = addend.map(|addend| match addend.broadcast(&[m, n]) {
            addend if matches!(addend.strides()[1], 0 | 1) => addend,
            addend => self.copied(&addend),
        });
        let result = self.new_part(dtype, &[m, n]);
        let [a, b] = factors.each_ref().map(|factor| match factor {
            Factor::Part(part) => (part, Source::Part(part.strides())),
            Factor::Argument(argument, _) => (&result, Source::Argument(*argument)),
        });
        let parts = [
            a.0,
            b.0,
            scale.as_ref().unwrap_or(&result),
            addend.as_ref().unwrap_or(&result),
            &result,
        ];
        assert!(
            k == depth
                && k > 0
                && dtype.is_float()
                && parts.iter().all(|it| it.layout.dtype() == dtype)
        );
        let is_row = is_row_product([m, k, n], dtype.size())
            && scale.is_none()
            && parts.iter().all(|it| it.layout.is_contiguous());
        let (has_scale, addend) = (scale.is_some(), addend.as_ref().map(Part::strides));
        let product = Product {
            dtype,
            sizes: [m, k, n],
            factors: [a.1, b.1],
            packed,
            has_scale,
            addend,
            relu,
            is_row,
        };
        self.act(Work::Product(product), parts);
        result
    }

    /// Results of one element are given as bits.
    pub fn finish(mut self, results: Vec<Part>) -> Routine {
        for (number, mut part) in results.into_iter().enumerate() {
            let dtype = part.layout.dtype();
            if part.layout.len() == 1 {
                self.routine.singles.push((number, dtype, self.addresses.len()));
                self.address(&part);
                continue;
            }
            let store = &self.stores[part.store];
            let is_whole =
                part.layout.is_contiguous() && part.layout.len() * dtype.size() == store.bytes;
            if !(is_whole && std::mem::take(&mut self.stores[part.store].is_computed)) {
                part = self.copied(&part);
            }
            self.stores[part.store].base = Base::Array(self.routine.arrays.len());
            self.routine.arrays.push((number, Prototype::new(dtype, part.shape())));
        }
        let Self { mut routine, stores, addresses, .. } = self;
        let bindings = routine.bindings.len();
        let resolve = |&(store, offset): &(usize, isize)| {
            let (base, start) = match stores[store].base {
                Base::Scratch(start) => (0, start),
                Base::Binding(binding) => (1 + binding, 0),
                Base::Array(array) => (1 + bindings + array, 0),
            };
            (
                base as u32,
                i32::try_from(start as isize + offset).expect("a routine's values are small"),
            )
        };
        routine.addresses = addresses.iter().map(resolve).collect();
        assert!(
            bindings + routine.arrays.len() + routine.singles.len() < MOST_BASES
                && addresses.len() <= MOST_ADDRESSES
        );
        routine
    }

    fn new_part(&mut self, dtype: DType, shape: &[usize]) -> Part {
        // SAFETY: a part gives out no element.
        let layout = unsafe { Array::layout(dtype, shape) };
        let (bytes, base) =
            (layout.len() * dtype.size(), Base::Scratch(self.routine.scratch_bytes));
        assert!(bytes > 0);
        self.routine.scratch_bytes += bytes.next_multiple_of(32);
        self.stores.push(Store { bytes, base, is_computed: true });
        Part { store: self.stores.len() - 1, layout }
    }

    fn copied(&mut self, part: &Part) -> Part {
        let copy = self.new_part(part.layout.dtype(), part.shape());
        self.copy(part, &copy);
        copy
    }

    fn copy(&mut self, from: &Part, to: &Part) {
        let dtype = from.layout.dtype();
        assert!(from.shape() == to.shape() && dtype == to.layout.dtype());
        let planes = Planes::new(to.shape(), to.layout.strides(), from.layout.strides());
        self.act(Work::Copy(dtype.width(), Box::new(planes)), [from, to]);
    }

    fn act<'p>(&mut self, work: Work, parts: impl IntoIterator<Item = &'p Part>) {
        let first = self.addresses.len();
        parts.into_iter().for_each(|part| self.address(part));
        self.routine.actions.push(Action {
            work,
            addresses: first..self.addresses.len(),
            tag: self.tag,
        });
    }

    fn address(&mut self, part: &Part) {
        self.addresses.push((part.store, part.layout.data().addr() as isize));
    }
}
