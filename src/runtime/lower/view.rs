//! Views as arithmetic on subscripts.

use smallvec::{SmallVec, smallvec};

use super::memory::MemoryId;
use crate::kernels::{BinaryOp, DType};
use crate::loops::{Address, Builder, Value as Scalar};

/// A size or a position for each axis.
pub(super) type Sizes = SmallVec<[Scalar; 4]>;

/// An offset, and a step for each axis that it depends on. A step that is a bool says whether it does.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Affine {
    pub offset: Scalar,
    pub steps: SmallVec<[(usize, Scalar); 1]>,
}

/// From the positions on some axes to those on others.
pub(super) type Map = SmallVec<[Affine; 3]>;

impl Affine {
    pub fn fixed(offset: Scalar) -> Self {
        Self { offset, steps: SmallVec::new() }
    }

    pub fn axis(b: &mut Builder, axis: usize) -> Self {
        Self { offset: b.int(0), steps: smallvec![(axis, b.int(1))] }
    }

    pub fn at(&self, b: &mut Builder, index: &[Scalar]) -> Scalar {
        self.steps.iter().fold(self.offset, |sum, &(axis, step)| {
            let term = scaled(b, index[axis], step);
            b.add(sum, term)
        })
    }

    /// The same, of the axes that `inner` maps from.
    fn through(&self, b: &mut Builder, inner: &[Self]) -> Self {
        let offsets: Sizes = inner.iter().map(|axis| axis.offset).collect();
        let mut steps = SmallVec::new();
        for &(axis, step) in &self.steps {
            for &(source, own) in &inner[axis].steps {
                let own = b.cast(own, DType::Int64);
                steps.push((source, scaled(b, own, step)));
            }
        }
        Self { offset: self.at(b, &offsets), steps }
    }
}

fn scaled(b: &mut Builder, x: Scalar, step: Scalar) -> Scalar {
    let zero = b.int(0);
    if b.dtype(step) == DType::Bool { b.select(step, x, zero) } else { b.mul(x, step) }
}

pub(super) fn identity(b: &mut Builder, rank: usize) -> Map {
    (0..rank).map(|axis| Affine::axis(b, axis)).collect()
}

pub(super) fn apply(b: &mut Builder, map: &[Affine], index: &[Scalar]) -> Sizes {
    map.iter().map(|axis| axis.at(b, index)).collect()
}

pub(super) fn product(b: &mut Builder, sizes: &[Scalar]) -> Scalar {
    let one = b.int(1);
    sizes.iter().rev().fold(one, |product, &size| b.mul(product, size))
}

pub(super) fn row_major(b: &mut Builder, sizes: &[Scalar]) -> Sizes {
    (1..=sizes.len()).map(|next| product(b, &sizes[next..])).collect()
}

/// Elements of a dense array in memory. A list or another object of the host's has no axes.
#[derive(Clone, Debug)]
pub(super) struct View {
    pub memory: MemoryId,
    pub dtype: DType,
    pub pointer: Scalar,
    /// For each axis of the array in memory.
    pub strides: Sizes,
    pub subscripts: Map,
    /// It may show only some of the array.
    pub is_part: bool,
}

impl View {
    pub fn dense(
        b: &mut Builder,
        memory: MemoryId,
        dtype: DType,
        pointer: Scalar,
        sizes: &[Scalar],
    ) -> Self {
        Self {
            memory,
            dtype,
            pointer,
            strides: row_major(b, sizes),
            subscripts: identity(b, sizes.len()),
            is_part: false,
        }
    }

    /// An array of `[N, spatial..., C]` as one of `[N, C, spatial...]`.
    pub fn with_channels_second(&self, b: &mut Builder) -> Self {
        let mut map = identity(b, self.subscripts.len());
        map[1..].rotate_left(1);
        self.through(b, &map)
    }

    /// Whether it is such a one.
    pub fn has_channels_last(&self) -> bool {
        let axis = |at: usize| self.subscripts[at].steps.first().map(|step| step.0);
        self.subscripts.len() > 2
            && (axis(1), axis(self.subscripts.len() - 1)) == (Some(2), Some(1))
    }

    /// The view whose positions `map` takes to this one's.
    pub fn through(&self, b: &mut Builder, map: &[Affine]) -> Self {
        let subscripts = self.subscripts.iter().map(|axis| axis.through(b, map)).collect();
        Self { subscripts, ..self.clone() }
    }

    /// The real parts of complex elements, for 0, or the imaginary ones.
    pub fn part(mut self, b: &mut Builder, which: usize) -> Self {
        self.strides.iter_mut().for_each(|stride| *stride = b.with(BinaryOp::Mul, *stride, 2));
        self.strides.push(b.int(1));
        self.subscripts.push(Affine::fixed(b.int(which as i64)));
        Self { dtype: self.dtype.part(), is_part: true, ..self }
    }

    /// With `is_flat`, positions may run past the ends of their axes.
    pub fn address(&self, b: &mut Builder, index: &[Scalar], is_flat: bool) -> Address {
        let mut address = Address::from_elem(self.pointer, 1);
        for (subscript, &stride) in self.subscripts.iter().zip(&self.strides) {
            address.extend([subscript.at(b, index), stride]);
        }
        if is_flat {
            let kept = 1 + 2 * self.fixed_axes();
            let rest = b.flat_offset(&address[kept - 1..]);
            address.truncate(kept);
            address.extend([rest, b.int(1)]);
        }
        address
    }

    /// How many of the first axes in memory have one position.
    fn fixed_axes(&self) -> usize {
        self.subscripts.iter().take_while(|axis| axis.steps.is_empty()).count()
    }

    /// The elements from the pointer to the first one, and between neighbours on each axis.
    pub fn layout(&self, b: &mut Builder, rank: usize) -> (Scalar, Sizes) {
        let (mut offset, mut strides) = (b.int(0), Sizes::from_elem(b.int(0), rank));
        for (subscript, &stride) in self.subscripts.iter().zip(&self.strides) {
            let skipped = b.mul(subscript.offset, stride);
            offset = b.add(offset, skipped);
            for &(axis, step) in &subscript.steps {
                let step = scaled(b, stride, step);
                strides[axis] = b.add(strides[axis], step);
            }
        }
        (offset, strides)
    }

    /// The offset of the first element, if they are sure to lie in row-major order with no gaps.
    pub fn dense_offset(&self, b: &mut Builder, sizes: &[Scalar]) -> Option<Scalar> {
        let ((offset, strides), wanted) = (self.layout(b, sizes.len()), row_major(b, sizes));
        let is_dense = |axis: usize| strides[axis] == wanted[axis] || b.most(sizes[axis]) <= 1;
        (0..sizes.len()).all(is_dense).then_some(offset)
    }

    /// A view that has been found dense, in another shape.
    pub fn reshaped(&self, b: &mut Builder, sizes: &[Scalar]) -> Self {
        let kept = self.fixed_axes();
        let rest = Self {
            strides: self.strides[kept..].into(),
            subscripts: self.subscripts[kept..].into(),
            ..*self
        };
        let offsets: Sizes = rest.subscripts.iter().map(|axis| axis.offset).collect();
        let mut offset = b.int(0);
        for (start, stride) in offsets.into_iter().zip(rest.strides) {
            let skipped = b.mul(start, stride);
            offset = b.add(offset, skipped);
        }
        let flat = Affine { offset, steps: row_major(b, sizes).into_iter().enumerate().collect() };
        Self {
            strides: self.strides[..kept].iter().copied().chain([b.int(1)]).collect(),
            subscripts: self.subscripts[..kept].iter().cloned().chain([flat]).collect(),
            ..*self
        }
    }

    /// A view of one axis, in another shape.
    pub fn unflattened(&self, b: &mut Builder, sizes: &[Scalar]) -> Self {
        let mut steps = Vec::from_iter(row_major(b, sizes).into_iter().enumerate());
        steps.retain(|&(axis, _)| b.known(sizes[axis]) != Some(1));
        let flat = Affine { offset: b.int(0), steps: steps.into_iter().collect() };
        self.through(b, &[flat])
    }

    /// Whether `axis` shows one element many times.
    pub fn repeats(&self, axis: usize) -> bool {
        !self.subscripts.iter().flat_map(|subscript| &subscript.steps).any(|step| step.0 == axis)
    }
}
