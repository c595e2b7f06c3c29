//! What a session remembers of the inputs that it has been given, so that it need not match them with the net again.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};

use crate::driver::plans::{Compiled, MAX_KEPT};
use crate::kernels::{Array, Prototype};
use crate::ops::value::Strength;

pub(super) type Input = (Box<str>, Prototype, Strength);

/// All that a run with these inputs needs. It holds while the globals keep their types.
pub(super) struct Call {
    pub inputs: Vec<Input>,
    /// The positions of the session's globals that the inputs do not override.
    pub globals: Vec<usize>,
    pub sizes: Vec<i64>,
    pub compiled: Arc<Compiled>,
}

#[derive(Default)]
pub(super) struct Calls {
    all: Vec<Call>,
    /// By a hash of the inputs' types.
    places: FxHashMap<u64, usize>,
    last: usize,
}

fn hash(arrays: &[Array]) -> u64 {
    let mut hasher = FxHasher::default();
    for array in arrays {
        array.dtype().hash(&mut hasher);
        array.shape().iter().for_each(|&size| hasher.write_usize(size));
    }
    hasher.finish()
}

impl Calls {
    #[inline]
    pub fn last(&self) -> Option<&Call> {
        self.all.get(self.last)
    }

    pub fn last_mut(&mut self) -> Option<&mut Call> {
        self.all.get_mut(self.last)
    }

    pub fn clear(&mut self) {
        self.all.clear();
        self.places.clear();
    }

    /// The name and the strength of each of `count` inputs: those of the last call, and then `others`.
    pub fn labels<'c>(
        &'c self,
        count: usize,
        others: &'c [(&str, Strength)],
    ) -> impl Iterator<Item = (&'c str, Strength)> {
        let first = self.last().map_or(&[][..], |call| &call.inputs[..count - others.len()]);
        first.iter().map(|input| (&*input.0, input.2)).chain(others.iter().copied())
    }

    /// Makes the call with these inputs the last, and tells whether there is one.
    pub fn recall(&mut self, arrays: &[Array], others: &[(&str, Strength)]) -> bool {
        let suits = |&&place: &&usize| {
            let (inputs, given) =
                (&self.all[place].inputs, self.labels(arrays.len(), others).zip(arrays));
            inputs.len() == arrays.len()
                && inputs.iter().zip(given).all(|((name, prototype, strength), (label, array))| {
                    is_same(name, label.0)
                        && (*strength, prototype.dtype()) == (label.1, array.dtype())
                        && prototype.shape().iter().eq(array.shape())
                })
        };
        let found = self.places.get(&hash(arrays)).filter(suits).copied();
        self.last = found.unwrap_or(self.last);
        found.is_some()
    }

    pub fn remember(&mut self, arrays: &[Array], call: Call) {
        if self.all.len() == MAX_KEPT {
            self.clear();
        }
        self.last = *self.places.entry(hash(arrays)).or_insert(self.all.len());
        match self.all.get_mut(self.last) {
            Some(other) => *other = call,
            None => self.all.push(call),
        }
    }
}

/// Names are so short that a call of `memcmp` would cost more than this loop.
#[inline(always)]
pub(super) fn is_same(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).all(|(a, b)| a == b)
}
