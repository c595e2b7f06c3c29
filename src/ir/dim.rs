//! Symbolic sizes: polynomials over integer values of the graph.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Value;

/// Past this many atoms an expression is given up as unknown, which keeps arithmetic cheap.
const MAX_ATOMS: usize = 24;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Dim {
    Const(i64),
    Sum(Arc<[Term]>),
    /// Only the elements of a list keep this; a tensor's unknown size gets a value of its own.
    Unknown,
}

/// A sorted product of atoms, and its coefficient.
pub(crate) type Term = (Vec<Atom>, i64);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Atom {
    Value {
        value: Value,
        natural: bool,
    },
    Max(Dim, Dim),
    Min(Dim, Dim),
    /// Rounded down, by a positive divisor.
    Div(Dim, i64),
    /// The size that two or more, which are sorted, broadcast to: the first that is not 1.
    Broadcast(Vec<Dim>),
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        Self::Const(size as i64)
    }
}

impl Dim {
    pub const ZERO: Self = Self::Const(0);
    pub const ONE: Self = Self::Const(1);

    /// An int64 of rank 0; `natural` if it is never negative.
    pub fn of(value: Value, natural: bool) -> Self {
        Self::atom(Atom::Value { value, natural })
    }

    fn atom(atom: Atom) -> Self {
        Self::collect([Some((vec![atom], 1))])
    }

    fn terms(&self) -> Option<Vec<Term>> {
        match self {
            Self::Const(n) => Some(vec![(Vec::new(), *n)]),
            Self::Sum(terms) => Some(terms.to_vec()),
            Self::Unknown => None,
        }
    }

    /// The sum of `terms`, where `None` stands for an overflow.
    fn collect(terms: impl IntoIterator<Item = Option<Term>>) -> Self {
        let mut sum = BTreeMap::new();
        for term in terms {
            let Some((atoms, factor)) = term else { return Self::Unknown };
            let slot = sum.entry(atoms).or_insert(0i64);
            let Some(total) = slot.checked_add(factor) else { return Self::Unknown };
            *slot = total;
        }
        let terms: Vec<Term> = sum.into_iter().filter(|(_, factor)| *factor != 0).collect();
        let dim = match terms.as_slice() {
            [] => Self::ZERO,
            [(atoms, n)] if atoms.is_empty() => Self::Const(*n),
            _ => Self::Sum(terms.into()),
        };
        if dim.weight() > MAX_ATOMS { Self::Unknown } else { dim }
    }

    fn atoms(&self) -> impl Iterator<Item = &Atom> {
        let terms = if let Self::Sum(terms) = self { &terms[..] } else { &[] };
        terms.iter().flat_map(|(atoms, _)| atoms)
    }

    fn weight(&self) -> usize {
        let weight = |atom: &Atom| match atom {
            Atom::Value { .. } => 1,
            Atom::Max(a, b) | Atom::Min(a, b) => 1 + a.weight() + b.weight(),
            Atom::Div(a, _) => 1 + a.weight(),
            Atom::Broadcast(sizes) => 1 + sizes.iter().map(Self::weight).sum::<usize>(),
        };
        self.atoms().map(weight).sum()
    }

    pub fn constant(&self) -> Option<i64> {
        if let Self::Const(n) = self { Some(*n) } else { None }
    }

    pub fn is_one(&self) -> bool {
        *self == Self::ONE
    }

    /// Whether the two are equal whenever the program runs.
    pub fn is_same(&self, other: &Self) -> bool {
        self == other && *self != Self::Unknown
    }

    /// Whether the size is known, and `test` holds for each value that it mentions.
    pub fn all_values(&self, test: &dyn Fn(Value) -> bool) -> bool {
        *self != Self::Unknown
            && self.atoms().all(|atom| match atom {
                Atom::Value { value, .. } => test(*value),
                Atom::Max(a, b) | Atom::Min(a, b) => a.all_values(test) && b.all_values(test),
                Atom::Div(a, _) => a.all_values(test),
                Atom::Broadcast(sizes) => sizes.iter().all(|size| size.all_values(test)),
            })
    }

    /// The values that it mentions.
    pub fn values(&self) -> Vec<Value> {
        let of = |atom: &Atom| match atom {
            Atom::Value { value, .. } => vec![*value],
            Atom::Max(a, b) | Atom::Min(a, b) => [a.values(), b.values()].concat(),
            Atom::Div(a, _) => a.values(),
            Atom::Broadcast(sizes) => sizes.iter().flat_map(Self::values).collect(),
        };
        self.atoms().flat_map(of).collect()
    }

    /// Whether it is provably not negative.
    pub fn is_natural(&self) -> bool {
        let natural = |atom: &Atom| match atom {
            Atom::Value { natural, .. } => *natural,
            Atom::Max(a, b) => a.is_natural() || b.is_natural(),
            Atom::Min(a, b) => a.is_natural() && b.is_natural(),
            Atom::Div(a, _) => a.is_natural(),
            Atom::Broadcast(sizes) => sizes.iter().all(Self::is_natural),
        };
        match self {
            Self::Const(n) => *n >= 0,
            Self::Sum(terms) => terms.iter().all(|term| term.1 > 0) && self.atoms().all(natural),
            Self::Unknown => false,
        }
    }

    /// Whether it is a modest polynomial of sizes and counts, which cannot wrap around.
    pub fn is_made_of_sizes(&self) -> bool {
        let modest = |(_, factor): &Term| factor.unsigned_abs() < 1 << 20;
        let size = |atom: &Atom| match atom {
            Atom::Value { natural, .. } => *natural,
            Atom::Max(a, b) | Atom::Min(a, b) => a.is_made_of_sizes() && b.is_made_of_sizes(),
            Atom::Div(a, _) => a.is_made_of_sizes(),
            Atom::Broadcast(sizes) => sizes.iter().all(Self::is_made_of_sizes),
        };
        self.terms().is_some_and(|terms| terms.iter().all(modest)) && self.atoms().all(size)
    }

    /// Whether it is sure not to fall when a value in it rises.
    pub fn is_increasing(&self) -> bool {
        let rises = |(atoms, factor): &Term| atoms.is_empty() || *factor > 0;
        let is_count = |atom: &Atom| matches!(atom, Atom::Value { natural: true, .. });
        self.terms().is_some_and(|terms| terms.iter().all(rises)) && self.atoms().all(is_count)
    }

    pub fn is_at_least(&self, other: &Self) -> bool {
        self.minus(other).is_natural()
    }

    pub fn plus(&self, other: &Self) -> Self {
        if let (Self::Const(a), Self::Const(b)) = (self, other) {
            return a.checked_add(*b).map_or(Self::Unknown, Self::Const);
        }
        let (Some(a), Some(b)) = (self.terms(), other.terms()) else { return Self::Unknown };
        Self::collect(a.into_iter().chain(b).map(Some))
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.plus(&other.times(&Self::Const(-1)))
    }

    pub fn times(&self, other: &Self) -> Self {
        if let (Self::Const(a), Self::Const(b)) = (self, other) {
            return a.checked_mul(*b).map_or(Self::Unknown, Self::Const);
        }
        let (Some(a), Some(b)) = (self.terms(), other.terms()) else { return Self::Unknown };
        let product = |(x, m): &Term, (y, n): &Term| {
            let mut atoms = [&x[..], &y[..]].concat();
            atoms.sort();
            Some((atoms, m.checked_mul(*n)?))
        };
        Self::collect(a.iter().flat_map(|x| b.iter().map(move |y| product(x, y))))
    }

    pub fn product<'a>(dims: impl IntoIterator<Item = &'a Self>) -> Self {
        dims.into_iter().fold(Self::ONE, |product, dim| product.times(dim))
    }

    /// The quotient, if `divisor` is one term that divides each term of `self`.
    pub fn exact_quotient(&self, divisor: &Self) -> Option<Self> {
        let [(factors, n)] = &divisor.terms()?[..] else { return None };
        let mut terms = self.terms()?;
        for (atoms, m) in terms.iter_mut().filter(|term| term.1 != 0) {
            for factor in factors {
                atoms.remove(atoms.iter().position(|atom| atom == factor)?);
            }
            *m = (m.checked_rem(*n)? == 0).then(|| *m / n)?;
        }
        Some(Self::collect(terms.into_iter().map(Some)))
    }

    pub fn floor_div(&self, divisor: i64) -> Self {
        match self {
            _ if divisor <= 0 => Self::Unknown,
            Self::Unknown => Self::Unknown,
            Self::Const(n) => Self::Const(n.div_euclid(divisor)),
            Self::Sum(_) => self
                .exact_quotient(&Self::Const(divisor))
                .unwrap_or_else(|| Self::atom(Atom::Div(self.clone(), divisor))),
        }
    }

    /// The size that the two broadcast to, if they do.
    pub fn broadcast(&self, other: &Self) -> Self {
        let parts = |dim: &Self| match dim.terms().as_deref() {
            Some([(atoms, 1)]) if let [Atom::Broadcast(sizes)] = &atoms[..] => sizes.clone(),
            _ => vec![dim.clone()],
        };
        let mut sizes = [parts(self), parts(other)].concat();
        sizes.retain(|size| !size.is_one());
        sizes.sort();
        sizes.dedup();
        match &sizes[..] {
            [] => Self::ONE,
            [only] | [only @ Self::Const(_), ..] | [.., only @ Self::Unknown] => only.clone(),
            _ => Self::atom(Atom::Broadcast(sizes)),
        }
    }

    pub fn greater(&self, other: &Self) -> Self {
        self.extreme(other, true)
    }

    pub fn lesser(&self, other: &Self) -> Self {
        self.extreme(other, false)
    }

    fn extreme(&self, other: &Self, largest: bool) -> Self {
        let (low, high) = if self < other { (self, other) } else { (other, self) };
        match high {
            Self::Unknown => Self::Unknown,
            _ if high.is_at_least(low) => if largest { high } else { low }.clone(),
            _ if low.is_at_least(high) => if largest { low } else { high }.clone(),
            _ if largest => Self::atom(Atom::Max(low.clone(), high.clone())),
            _ => Self::atom(Atom::Min(low.clone(), high.clone())),
        }
    }

    /// The size as its author thinks of it: `N - 1` for `max(N - 1, 0)`.
    pub fn unclamped(&self) -> Self {
        let Self::Sum(terms) = self else { return self.clone() };
        let factor = |atom: &Atom| match atom {
            Atom::Max(Self::Const(0), Self::Sum(inner))
                if inner.iter().all(|(atoms, n)| atoms.is_empty() || *n > 0) =>
            {
                Self::Sum(inner.clone()).unclamped()
            }
            _ => Self::atom(atom.clone()),
        };
        terms.iter().fold(Self::ZERO, |sum, (atoms, n)| {
            sum.plus(&atoms.iter().fold(Self::Const(*n), |term, atom| term.times(&factor(atom))))
        })
    }

    /// The size with another in place of each value to which `known` gives one.
    pub fn evaluated(&self, known: &dyn Fn(Value) -> Option<Self>) -> Self {
        let Self::Sum(terms) = self else { return self.clone() };
        let factor = |atom: &Atom| match atom {
            Atom::Value { value, .. } => known(*value).unwrap_or_else(|| Self::atom(atom.clone())),
            Atom::Max(a, b) => a.evaluated(known).greater(&b.evaluated(known)),
            Atom::Min(a, b) => a.evaluated(known).lesser(&b.evaluated(known)),
            Atom::Div(a, n) => a.evaluated(known).floor_div(*n),
            Atom::Broadcast(sizes) => sizes
                .iter()
                .fold(Self::ONE, |common, size| common.broadcast(&size.evaluated(known))),
        };
        terms.iter().fold(Self::ZERO, |sum, (atoms, n)| {
            sum.plus(&atoms.iter().fold(Self::Const(*n), |term, atom| term.times(&factor(atom))))
        })
    }

    /// The value that this is, if it is nothing more.
    pub fn as_value(&self) -> Option<Value> {
        match &self.terms()?[..] {
            [(atoms, 1)] => match atoms[..] {
                [Atom::Value { value, .. }] => Some(value),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether two sizes made of an entry's named dimensions count as different: two names, or
    /// sizes that are a constant or a multiple apart.
    pub fn clashes_with(&self, other: &Self) -> bool {
        if self == other {
            return false;
        }
        let (a, b) = (self.unclamped(), other.unclamped());
        if let (Some(a), Some(b)) = (a.as_value(), b.as_value()) {
            return a != b;
        }
        let gap = a.minus(&b);
        let plain = gap.atoms().all(|atom| matches!(atom, Atom::Value { .. }));
        match &gap {
            Self::Const(n) => *n != 0,
            Self::Sum(terms) => {
                terms.len() == 1 && plain && a.constant().is_none() && b.constant().is_none()
            }
            Self::Unknown => false,
        }
    }

    /// The size as source text, if `name` has a name for each value in it.
    pub fn spelled(&self, name: &dyn Fn(Value) -> Option<String>) -> Option<String> {
        let atom = |atom: &Atom| match atom {
            Atom::Value { value, .. } => name(*value),
            Atom::Max(a, b) => Some(format!("max({}, {})", b.spelled(name)?, a.spelled(name)?)),
            Atom::Min(a, b) => Some(format!("min({}, {})", b.spelled(name)?, a.spelled(name)?)),
            Atom::Broadcast(_) => None,
            Atom::Div(a, n) if a.as_value().is_some() => {
                Some(format!("({} // {n})", a.spelled(name)?))
            }
            Atom::Div(a, n) => Some(format!("(({}) // {n})", a.spelled(name)?)),
        };
        let mut terms = self.terms()?;
        terms.sort_by_key(|(atoms, n)| (*n < 0, atoms.is_empty()));
        let mut text = String::new();
        for (atoms, n) in &terms {
            let mut factors = atoms.iter().map(atom).collect::<Option<Vec<_>>>()?;
            if n.unsigned_abs() != 1 || atoms.is_empty() {
                factors.insert(0, n.unsigned_abs().to_string());
            }
            text += match (text.is_empty(), *n < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &factors.join(" * ");
        }
        let lone_quotient =
            matches!(&terms[..], [(atoms, 1)] if matches!(atoms[..], [Atom::Div(..)]));
        Some(if lone_quotient { text[1..text.len() - 1].to_owned() } else { text })
    }
}

/// Whether broadcasting the two shapes together is sure to give `to`.
pub(crate) fn stretches(from: &[Dim], to: &[Dim]) -> bool {
    let mut pairs = from.iter().rev().zip(to.iter().rev());
    from.len() <= to.len() && pairs.all(|(from, to)| from.is_one() || from.is_same(to))
}
