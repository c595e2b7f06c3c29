//! A primitive that no pass looks into, and so needs no variant of its own.

use std::any::Any;
use std::fmt::{self, Debug};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::Primitive;

/// Equal to another if they are of one type and have equal attributes.
#[derive(Clone)]
pub(crate) struct Opaque(Arc<dyn Comparable>);

trait Comparable: Primitive + Any + Debug + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
    fn hash_into(&self, state: &mut dyn Hasher);
}

impl<P: Primitive + Any + Debug + Eq + Hash + Send + Sync> Comparable for P {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn hash_into(&self, mut state: &mut dyn Hasher) {
        (self.type_id(), self).hash(&mut state);
    }
}

impl Opaque {
    pub fn new(primitive: impl Primitive + Any + Debug + Eq + Hash + Send + Sync) -> Self {
        Self(Arc::new(primitive))
    }

    pub fn downcast<P: Any>(&self) -> Option<&P> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    pub fn primitive(&self) -> &dyn Primitive {
        &*self.0
    }
}

impl PartialEq for Opaque {
    fn eq(&self, other: &Self) -> bool {
        self.0.equals(&*other.0)
    }
}

impl Eq for Opaque {}

impl Hash for Opaque {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash_into(state);
    }
}

impl Debug for Opaque {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
