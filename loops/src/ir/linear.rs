//! Sums of multiples of integer values.

use smallvec::{SmallVec, smallvec};

use super::Value;

/// A longer sum is given up, which keeps arithmetic cheap.
const MAX_TERMS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    /// Sorted, so the last was defined last. No factor is zero.
    pub terms: SmallVec<[(Value, i64); 3]>,
    pub constant: i64,
}

impl From<i64> for Linear {
    fn from(constant: i64) -> Self {
        Self { terms: SmallVec::new(), constant }
    }
}

impl From<Value> for Linear {
    fn from(value: Value) -> Self {
        Self { terms: smallvec![(value, 1)], constant: 0 }
    }
}

impl Linear {
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn factor(&self, value: Value) -> i64 {
        self.terms.iter().find(|term| term.0 == value).map_or(0, |term| term.1)
    }

    /// `self + factor * other`. `None` if a number overflows or the sum is too long.
    pub fn plus(&self, factor: i64, other: &Self) -> Option<Self> {
        let mut sum = self.clone();
        sum.constant = sum.constant.checked_add(other.constant.checked_mul(factor)?)?;
        for &(value, own) in &other.terms {
            let added = own.checked_mul(factor)?;
            match sum.terms.binary_search_by_key(&value, |term| term.0) {
                Ok(at) => sum.terms[at].1 = sum.terms[at].1.checked_add(added)?,
                Err(at) => sum.terms.insert(at, (value, added)),
            }
        }
        sum.terms.retain(|term| term.1 != 0);
        (sum.terms.len() <= MAX_TERMS).then_some(sum)
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.plus(-1, other)
    }

    pub fn shifted(&self, by: i64) -> Option<Self> {
        Some(Self { terms: self.terms.clone(), constant: self.constant.checked_add(by)? })
    }

    /// With `other` in the place of `value`.
    pub fn replaced(&self, value: Value, other: &Self) -> Option<Self> {
        self.filtered(|it| it != value).plus(self.factor(value), other)
    }

    /// The constant, and the terms whose values pass the test.
    pub fn filtered(&self, test: impl Fn(Value) -> bool) -> Self {
        let terms = self.terms.iter().copied().filter(|term| test(term.0)).collect();
        Self { terms, constant: self.constant }
    }
}
