//! One copy of each large constant for all the plans of a program, and one of each layout of some
//! weights for all the plans that multiply by them.

use std::cmp::Reverse;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError, Weak};

use rustc_hash::FxHashMap;

use super::{CONSTANT, Plan, Prepare, Prepared, Step};
use crate::ir::Op;
use crate::kernels::{Array, DType, Dims, Strides};

/// A smaller constant is not worth looking for.
const MIN_SHARED_BYTES: usize = 1024;

/// Constant weights as a kernel wants them, made by the first run that needs that.
#[derive(Default)]
pub(in crate::runtime) struct Layout {
    pub prepared: OnceLock<Prepared>,
    /// While it is held, its address stands for these elements and no others.
    _weights: Array<'static>,
}

type View = (DType, Dims, Strides);

fn view(array: &Array) -> View {
    (array.dtype(), array.shape().into(), array.strides().into())
}

impl Plan {
    /// Takes its constants from the `earlier` plans where they are equal, as those are that each
    /// plan folds from the same weights. Takes their layouts from any plan that has them.
    pub fn share_weights<'p>(&mut self, earlier: impl Iterator<Item = &'p Self>) {
        let mut known = FxHashMap::default();
        for array in earlier.flat_map(|plan| &plan.constants) {
            if let Some(dense) = in_memory_order(array) {
                known.entry(summary(array, &dense)).or_insert(array);
            }
        }
        for array in &mut self.constants {
            let Some(dense) = in_memory_order(array).filter(|_| !known.is_empty()) else {
                continue;
            };
            let is_equal = |other: &&&Array<'static>| {
                other.data() == array.data()
                    || in_memory_order(other).is_some_and(|it| it.as_bytes() == dense.as_bytes())
            };
            if let Some(&other) = known.get(&summary(array, &dense)).filter(is_equal) {
                *array = other.clone();
            }
        }
        self.share_layouts();
    }

    /// The table is the process's, as two programs have only the caller's tensors in common.
    /// It keeps nothing alive.
    fn share_layouts(&mut self) {
        type Layouts = FxHashMap<(usize, View, Op), Weak<Layout>>;
        static LAYOUTS: LazyLock<Mutex<Layouts>> = LazyLock::new(Mutex::default);
        let mut layouts = LAYOUTS.lock().unwrap_or_else(PoisonError::into_inner);
        layouts.retain(|_, layout| layout.strong_count() > 0);
        for step in &self.steps {
            let Step::Prepare(prepare) = step else { continue };
            let Prepare { op, weights, kept: Some(at), .. } = &**prepare else { continue };
            let weights = &self.constants[(weights ^ CONSTANT) as usize];
            let shared =
                layouts.entry((weights.data().addr(), view(weights), op.clone())).or_default();
            self.prepared[*at] = shared.upgrade().unwrap_or_else(|| {
                let layout =
                    Arc::new(Layout { prepared: OnceLock::new(), _weights: weights.clone() });
                *shared = Arc::downgrade(&layout);
                layout
            });
        }
    }
}

/// A large array with its axes so ordered that it is contiguous, if it has no gaps.
fn in_memory_order(array: &Array<'static>) -> Option<Array<'static>> {
    let mut order: Dims = (0..array.rank()).collect();
    order.sort_by_key(|&axis| Reverse(array.strides()[axis]));
    let is_large = array.len() * array.dtype().size() >= MIN_SHARED_BYTES;
    is_large.then(|| array.clone().permuted(&order)).filter(Array::is_contiguous)
}

/// What two equal constants have in common, and few others.
fn summary(array: &Array, dense: &Array) -> (View, Vec<u8>) {
    let bytes = dense.as_bytes().unwrap_or_default();
    (view(array), bytes.iter().step_by((bytes.len() / 32) | 1).copied().collect())
}
