//! One copy of each large constant for all the plans of a program, and one of each layout of some
//! weights for all the plans that multiply by them.

use std::cmp::Reverse;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError, Weak};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::ir::{Constant, Graph, Op, Value};
use crate::kernels::{Array, DType, Dims, Packed, PreparedConv, Strides};

/// A smaller constant is not worth looking for.
const MIN_SHARED_BYTES: usize = 1024;

pub(super) enum Prepared {
    Matrix(Packed),
    Filters(Box<PreparedConv>),
}

/// Constant weights as a kernel wants them, made by the first run that needs that.
pub(super) struct Layout {
    pub prepared: OnceLock<Prepared>,
    /// While it is held, its address stands for these elements and no others.
    _weights: Array<'static>,
}

type View = (DType, Dims, Strides);

fn view(array: &Array) -> View {
    (array.dtype(), array.shape().into(), array.strides().into())
}

impl Layout {
    /// The table is the process's, as two programs have only the caller's tensors in common. It keeps nothing alive.
    pub fn shared(weights: &Array<'static>, op: &Op) -> Arc<Self> {
        type Layouts = FxHashMap<(usize, View, Op), Weak<Layout>>;
        static LAYOUTS: LazyLock<Mutex<Layouts>> = LazyLock::new(Mutex::default);
        let mut layouts = LAYOUTS.lock().unwrap_or_else(PoisonError::into_inner);
        if layouts.len() == layouts.capacity() {
            layouts.retain(|_, layout| layout.strong_count() > 0);
        }
        let shared = layouts.entry((weights.data().addr(), view(weights), op.clone())).or_default();
        shared.upgrade().unwrap_or_else(|| {
            let layout = Arc::new(Self { prepared: OnceLock::new(), _weights: weights.clone() });
            *shared = Arc::downgrade(&layout);
            layout
        })
    }
}

/// The constants of a new plan. It takes them from earlier plans where they are equal, as those are that
/// each plan folds from the same weights.
#[derive(Default)]
pub(super) struct Constants<'p> {
    known: FxHashMap<(View, Vec<u8>), &'p Array<'static>>,
    pub own: IndexMap<Value, Array<'static>, FxBuildHasher>,
}

impl<'p> Constants<'p> {
    pub fn after(earlier: impl Iterator<Item = &'p Array<'static>>) -> Self {
        let known =
            earlier.filter_map(|array| Some((summary(array, &in_memory_order(array)?), array)));
        Self { known: known.collect(), own: IndexMap::default() }
    }

    /// The number of a constant that has several elements.
    pub fn number(&mut self, graph: &Graph, value: Value) -> usize {
        let entry = self.own.entry(value);
        let number = entry.index();
        entry.or_insert_with(|| {
            let Some(Constant::Array(array)) = graph.constant(value) else {
                unreachable!("it is a constant")
            };
            let same =
                in_memory_order(array).filter(|_| !self.known.is_empty()).and_then(|dense| {
                    let is_equal = |other: &&Array<'static>| {
                        other.data() == array.data()
                            || in_memory_order(other)
                                .is_some_and(|it| it.as_bytes() == dense.as_bytes())
                    };
                    self.known.get(&summary(array, &dense)).copied().filter(is_equal)
                });
            same.unwrap_or(array).clone()
        });
        number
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
