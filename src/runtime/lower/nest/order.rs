//! Interchange and collapsing: which loops of a nest run together, and in what order the others go.

use super::{Axis, Body, Space};
use crate::loops::{Address, Value as Scalar};
use crate::runtime::lower::Lowerer;
use crate::runtime::lower::view::{Sizes, apply};

/// How the accesses of a nest move with one counter.
struct Motion {
    /// The elements that each moves, and whether it is a store.
    strides: Vec<(Scalar, bool)>,
    /// Something other than an address depends on it.
    is_read: bool,
}

impl<'g> Lowerer<'g> {
    /// Runs together the axes that memory allows, and gives the one along which it is densest.
    pub(super) fn arrange(
        &mut self,
        space: &Space,
        body: Body<'_, 'g>,
        axes: &mut Vec<Axis>,
        unrolled: &mut Vec<usize>,
        index: &mut Sizes,
    ) -> Option<usize> {
        if axes.len() < 2 || space.ordered != 0 || self.is_rare {
            axes.retain(|axis| !unrolled.contains(&axis.number));
            return axes.last().map(|axis| axis.number);
        }
        let mut motions = self.probe(space, body, axes, index);
        for at in (1..axes.len()).rev() {
            let ([outer, inner], zero) = ([axes[at - 1], axes[at]], self.b.int(0));
            let mut pairs = motions[at - 1].strides.iter().zip(&motions[at].strides);
            let are_one = space.is_reduced(outer.number) == space.is_reduced(inner.number)
                && inner.range[0] == zero
                && !(motions[at - 1].is_read || motions[at].is_read)
                && pairs.all(|(outer, own)| outer.0 == self.b.mul(own.0, inner.range[1]));
            if are_one {
                unrolled.retain(|&axis| axis != outer.number && axis != inner.number);
                axes[at] = Axis {
                    range: outer.range.map(|end| self.b.mul(end, inner.range[1])),
                    is_flat: true,
                    ..inner
                };
                index[outer.number] = zero;
                axes.remove(at - 1);
                motions.remove(at - 1);
            }
        }
        let cost = |motion: &Motion| {
            let cost = |&(stride, is_store): &(Scalar, bool)| match self.b.known(stride) {
                Some(0 | 1) => 0,
                Some(-1..=4) => 1,
                _ => 4 << usize::from(is_store),
            };
            motion.strides.iter().map(cost).sum::<usize>()
        };
        let looped = axes.iter().zip(&motions).filter(|it| !unrolled.contains(&it.0.number));
        let densest = looped.rev().min_by_key(|it| cost(it.1)).map(|it| it.0.number);
        axes.retain(|axis| !unrolled.contains(&axis.number));
        // A reduced axis is innermost among its like.
        axes.sort_by_key(|axis| Some(axis.number) == densest);
        densest
    }

    /// Builds a point inside loops that are then dropped, to see how its accesses move.
    fn probe(
        &mut self,
        space: &Space,
        body: Body<'_, 'g>,
        axes: &[Axis],
        index: &[Scalar],
    ) -> Vec<Motion> {
        let (mut index, always) = (Sizes::from_slice(index), self.b.bool(true));
        for axis in axes {
            index[axis.number] = self.b.open_loop(axis.range[0], axis.range[1], always, &[])[0];
        }
        self.elements.clear();
        let point = body(self, &index);
        point.stores.iter().for_each(|(address, value)| self.b.store(address, *value));
        let mut read =
            Vec::from_iter(point.terms.iter().flat_map(|term| [Some(term.0), term.1]).flatten());
        let mut accesses = Vec::new();
        for (view, map) in space.totals.iter().flat_map(|total| &total.target) {
            let index = apply(&mut self.b, map, &index);
            accesses.push((self.address(view, &index), true));
        }
        for _ in axes {
            let (found, others) = self.b.accesses();
            accesses.extend(
                found
                    .into_iter()
                    .map(|(address, is_store)| (Address::from_slice(address), is_store)),
            );
            read.extend(others);
            self.b.close();
        }
        let motion = |axis: &Axis| {
            let (b, counter) = (&mut self.b, index[axis.number]);
            let stride = |(address, is_store): &(Address, bool)| {
                let mut moved = address.clone();
                moved[1..]
                    .chunks_mut(2)
                    .for_each(|axis| axis[0] = b.int(b.form(axis[0]).factor(counter)));
                (b.flat_offset(&moved), *is_store)
            };
            let strides = accesses.iter().map(stride).collect();
            Motion {
                strides,
                is_read: read.iter().any(|&value| b.form(value).factor(counter) != 0),
            }
        };
        axes.iter().map(motion).collect()
    }
}
