//! Addresses, and what a builder remembers of the elements that it has read and written.

use netc_kernels::DType;
use smallvec::SmallVec;

use super::{Access, Builder, Function, Op, Type, Value};

/// The most elements that are remembered for one pointer.
const MAX_REMEMBERED: usize = 16;

/// A pointer, and then a subscript and a stride in elements for each axis, the outermost first. Each
/// subscript is within its axis, and the last may run over several.
pub type Address = SmallVec<[Value; 7]>;

pub(super) struct Remembered {
    address: Address,
    value: Value,
    scope: u32,
}

impl Function {
    /// The subscripts of two addresses on the axes that they are sure to share.
    pub(crate) fn shared_axes<'a>(
        a: &'a [Value],
        b: &'a [Value],
    ) -> impl Iterator<Item = (Value, Value)> + 'a {
        let axes = a[1..].chunks(2).zip(b[1..].chunks(2));
        // A stride may be 1 by chance on an axis that the other address has run together with the rest.
        let count = (a.len().min(b.len()) / 2).saturating_sub(usize::from(a.len() != b.len()));
        axes.take(count).take_while(|(a, b)| a[1] == b[1]).map(|(a, b)| (a[0], b[0]))
    }

    /// Whether two addresses with one pointer are a constant apart on some axis.
    pub(crate) fn are_apart(&self, a: &[Value], b: &[Value]) -> bool {
        Self::shared_axes(a, b).any(|(a, b)| {
            let (a, b) = (self.form(a), self.form(b));
            a.terms == b.terms && a.constant != b.constant
        })
    }
}

impl Access {
    pub fn scalar(dtype: DType) -> Self {
        let ty = Type::scalar(dtype);
        Self { ty, stored: dtype, step: 1, is_masked: false, is_volatile: false, offset: 0 }
    }

    /// Whether the elements are narrower in memory.
    pub fn is_packed(self) -> bool {
        self.stored != self.ty.dtype
    }

    /// The plain access to one of its elements.
    pub fn of_one(self) -> Self {
        Self { stored: self.stored, ..Self::scalar(self.ty.dtype) }
    }

    fn is_plain(self) -> bool {
        self == self.of_one()
    }
}

impl Builder {
    pub fn load(&mut self, dtype: DType, address: &[Value]) -> Value {
        self.load_with(Access::scalar(dtype), address)
    }

    pub fn store(&mut self, address: &[Value], value: Value) {
        self.store_with(Access::scalar(self.dtype(value)), address, value);
    }

    pub fn load_volatile(&mut self, dtype: DType, address: &[Value]) -> Value {
        self.load_with(Access { is_volatile: true, ..Access::scalar(dtype) }, address)
    }

    pub fn store_volatile(&mut self, address: &[Value], value: Value) {
        let access = Access { is_volatile: true, ..Access::scalar(self.dtype(value)) };
        self.store_with(access, address, value);
    }

    /// `address` ends with the mask, if there is one.
    pub(crate) fn load_with(&mut self, access: Access, address: &[Value]) -> Value {
        let known = self.memory.get(&address[0]).into_iter().flatten();
        let mut known = known.filter(|it| access.is_plain() && it.address[..] == *address);
        // A loop may yet store there, further on.
        if let Some(known) = known.find(|it| self.is_in_this_trip(it.scope))
            && self.ty(known.value) == access.ty
        {
            return known.value;
        }
        let value = self.append(Op::Load(access), address, &[access.ty])[0];
        self.remember(access, address, value);
        value
    }

    pub(crate) fn store_with(&mut self, access: Access, address: &[Value], value: Value) {
        if let Some(known) = self.memory.get_mut(&address[0]) {
            known.retain(|it| access.is_plain() && self.function.are_apart(&it.address, address));
        }
        if access.is_volatile {
            self.forget_memory();
        }
        let args: Address = address.iter().copied().chain([value]).collect();
        self.append(Op::Store(access), &args, &[]);
        self.remember(access, address, value);
    }

    pub(super) fn forget_memory(&mut self) {
        if !self.memory.is_empty() {
            // Clearing takes as long as the table has ever been large.
            self.memory = Default::default();
        }
    }

    fn remember(&mut self, access: Access, address: &[Value], value: Value) {
        if access.is_plain() && self.tracks_memory {
            let scope = self.scope();
            let known = self.memory.entry(address[0]).or_default();
            if known.len() == MAX_REMEMBERED {
                known.remove(0);
            }
            known.push(Remembered { address: address.into(), value, scope });
        }
    }

    /// The elements from the pointer of `address` to the one that it names.
    pub fn flat_offset(&mut self, address: &[Value]) -> Value {
        let zero = self.int(0);
        address[1..].chunks(2).fold(zero, |sum, axis| {
            let term = self.mul(axis[0], axis[1]);
            self.add(sum, term)
        })
    }
}
