//! A set of variables that is cheap to copy, and to unite with a copy that has changed little.

use std::rc::Rc;

use super::code::Var;

/// A tree of this many levels of sixteen, over words of 64 bits, holds more variables than a net can have.
const LEVELS: u32 = 6;

/// An empty word stands for an empty part at any level.
#[derive(Clone)]
pub(super) enum Live {
    Word(u64),
    Parts(Rc<[Live; 16]>),
}

impl Default for Live {
    fn default() -> Self {
        Self::Word(0)
    }
}

/// The part that holds `var` at each level.
fn path(var: Var) -> impl Iterator<Item = usize> {
    (0..LEVELS).rev().map(move |level| (var.0 >> (6 + 4 * level)) as usize % 16)
}

fn bit(var: Var) -> u64 {
    1 << (var.0 % 64)
}

impl Live {
    pub fn contains(&self, var: Var) -> bool {
        let part = path(var).fold(self, |set, at| match set {
            Self::Parts(parts) => &parts[at],
            empty => empty,
        });
        matches!(part, Self::Word(word) if word & bit(var) != 0)
    }

    pub fn insert(&mut self, var: Var) {
        if !self.contains(var) {
            self.toggle(var, &mut path(var));
        }
    }

    pub fn remove(&mut self, var: Var) {
        if self.contains(var) {
            self.toggle(var, &mut path(var));
        }
    }

    fn toggle(&mut self, var: Var, path: &mut impl Iterator<Item = usize>) {
        match (path.next(), &mut *self) {
            (None, Self::Word(word)) => *word ^= bit(var),
            (Some(at), Self::Word(_)) => {
                let mut parts: [Self; 16] = Default::default();
                parts[at].toggle(var, path);
                *self = Self::Parts(parts.into());
            }
            (Some(at), Self::Parts(parts)) => {
                Rc::make_mut(parts)[at].toggle(var, path);
                if parts.iter().all(|part| matches!(part, Self::Word(0))) {
                    *self = Self::default();
                }
            }
            (None, Self::Parts(_)) => unreachable!("the last level is of words"),
        }
    }

    pub fn unite(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Word(ours), Self::Word(theirs)) => *ours |= theirs,
            (Self::Word(_), _) => self.clone_from(other),
            (Self::Parts(ours), Self::Parts(theirs)) if !Rc::ptr_eq(ours, theirs) => {
                Rc::make_mut(ours)
                    .iter_mut()
                    .zip(&**theirs)
                    .for_each(|(ours, theirs)| ours.unite(theirs));
            }
            _ => {}
        }
    }

    /// The variables, in order.
    pub fn to_vec(&self) -> Vec<Var> {
        self.shared_with(self, usize::MAX)
    }

    /// The first variables that both sets have, and all of them if those are at most `most`.
    pub fn shared_with(&self, other: &Self, most: usize) -> Vec<Var> {
        let mut found = Vec::new();
        self.find_shared(other, 0, most, &mut found);
        found
    }

    fn find_shared(&self, other: &Self, place: u32, most: usize, found: &mut Vec<Var>) {
        match (self, other) {
            (Self::Word(ours), Self::Word(theirs)) => {
                let mut left = ours & theirs;
                while left != 0 {
                    found.push(Var(64 * place + left.trailing_zeros()));
                    left &= left - 1;
                }
            }
            (Self::Parts(ours), Self::Parts(theirs)) if found.len() <= most => {
                for (at, (ours, theirs)) in (0..).zip(ours.iter().zip(&**theirs)) {
                    ours.find_shared(theirs, 16 * place + at, most, found);
                }
            }
            _ => {}
        }
    }
}

impl Extend<Var> for Live {
    fn extend<I: IntoIterator<Item = Var>>(&mut self, vars: I) {
        vars.into_iter().for_each(|var| self.insert(var));
    }
}

#[test]
fn agrees_with_an_ordered_set() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut sets: [(Live, std::collections::BTreeSet<Var>); 3] = Default::default();
    for _ in 0..3000 {
        let (var, other) = (Var(rng.u32(..40) << rng.u32(..25)), sets[rng.usize(..3)].clone());
        let (live, model) = &mut sets[rng.usize(..3)];
        match rng.u32(..40) {
            0 => (*live, *model) = other.clone(),
            1 => {
                live.unite(&other.0);
                model.extend(&other.1);
            }
            2..20 => _ = (live.insert(var), model.insert(var)),
            _ => _ = (live.remove(var), model.remove(&var)),
        }
        assert_eq!(live.contains(var), model.contains(&var));
        assert!(live.shared_with(&other.0, usize::MAX).iter().eq(model.intersection(&other.1)));
    }
}
