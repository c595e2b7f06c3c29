//! Which older objects the new cells of a join may be, and which of them have writes to pass on.

use indexmap::IndexMap;

use super::heap::{Cell, CellId, Origin};
use super::merge::{Chore, Merge, Source};
use super::object::Object;
use super::template::cell_hole;
use super::view::{Step, are_alike, shortened};
use crate::ir::{Built, Value};
use crate::kernels::{BinaryOp, UnaryOp};

/// A mirror that may be more different views of one array is an unknown part of it.
const MAX_VIEWS: usize = 3;

/// The new cells that may be a part of each cell of each way.
type Users = IndexMap<(usize, CellId), Vec<(usize, CellId)>>;

impl Merge<'_> {
    /// Marks `cell`, which is the older cell `id` after the join.
    pub(super) fn join_marks(&mut self, id: CellId, cell: &mut Cell) {
        let ways = 0..self.ways.len();
        cell.is_stale = ways.clone().any(|way| self.cell(way, id).is_stale);
        for way in ways {
            if self.cell(way, id).is_ahead && cell.is_stale {
                self.require(way, Chore::Push(id));
            }
            cell.is_ahead |= self.cell(way, id).is_ahead && !cell.is_stale;
        }
    }

    pub(super) fn trace_sharing(&mut self) -> Built<()> {
        let users = loop {
            let users = self.users();
            if !self.add_owners(&users)? {
                break users;
            }
        };
        for at in 0..self.phis.len() {
            self.phis[at].fresh.overlaps = self.overlaps(at, &users);
            self.phis[at].fresh.cell.origins = self.origins(at, &users)?;
        }
        self.pass_on_writes();
        Ok(())
    }

    /// The cells whose memory a source may be.
    fn owners(&self, source: &Source) -> Vec<CellId> {
        let origins = self.cell(source.way, source.cell).origins.iter();
        origins.map(|origin| origin.cell).chain([source.cell]).collect()
    }

    fn users(&self) -> Users {
        let mut users = Users::new();
        for (at, phi) in self.phis.iter().enumerate() {
            for source in &phi.sources {
                for owner in self.owners(source) {
                    users.entry((source.way, owner)).or_default().push((at, source.cell));
                }
            }
        }
        users
    }

    fn may_overlap(&self, one: CellId, other: CellId) -> bool {
        one == other || self.heap.identity(one).overlaps.contains(&other)
    }

    /// Whether another new cell than `at` may overlap its `source` in `owner`.
    fn is_contested(&self, users: &Users, at: usize, source: &Source, owner: CellId) -> bool {
        let mut others = users[&(source.way, owner)].iter();
        others.any(|&(other, cell)| other != at && self.may_overlap(source.cell, cell))
    }

    /// The new cell that is the whole of `owner` on a way.
    fn heir(&self, users: &Users, way: usize, owner: CellId) -> Option<usize> {
        let is_whole = |it: &Source| it.way == way && it.cell == owner && it.steps.is_empty();
        let mut each = users[&(way, owner)].iter().map(|it| it.0);
        each.find(|&at| self.phis[at].sources.iter().any(is_whole))
    }

    /// If each new cell that may be a part of `owner` would be all of it, the flags that say which are.
    fn claims(&self, users: &Users, way: usize, owner: CellId) -> Option<Vec<(usize, Value)>> {
        let mut claims = Vec::new();
        for &(at, cell) in &users[&(way, owner)] {
            self.phis[at]
                .sources
                .iter()
                .find(|it| it.way == way)
                .filter(|it| it.steps.is_empty())?;
            for origin in self.cell(way, cell).origins.iter().filter(|it| it.cell == owner) {
                origin.steps.as_ref().filter(|steps| steps.is_empty())?;
                claims.push((at, origin.flag));
            }
        }
        Some(claims)
    }

    /// Where `flag` says that the new cell `at` is a part of `owner`, which cell it then mirrors.
    ///
    /// The first with a claim inherits an owner that is gone, so a loop needs no more cells than it has variables.
    fn successors(
        &mut self,
        users: &Users,
        at: usize,
        source: &Source,
        (owner, flag): (CellId, Value),
    ) -> Built<Vec<(CellId, Value)>> {
        let claims = match self.heir(users, source.way, owner) {
            _ if self.is_kept(users, at, source, owner) => return Ok(vec![(owner, flag)]),
            _ if self.heap.is_visible(owner) => None,
            Some(heir) => {
                return Ok(Vec::from_iter((heir != at).then_some((cell_hole(heir), flag))));
            }
            None => self.claims(users, source.way, owner),
        };
        let is_rival = |other: usize| {
            let mut cells = users[&(source.way, owner)].iter();
            other < at && cells.any(|it| it.0 == other && self.may_overlap(source.cell, it.1))
        };
        let claims = Vec::from_iter(claims.into_iter().flatten().filter(|it| is_rival(it.0)));
        self.on(source.way, |b, _| {
            let (mut left, mut found) = (flag, Vec::new());
            for (other, claim) in claims {
                found.push((cell_hole(other), b.binary(BinaryOp::And, left, claim)?));
                let is_not = b.unary(UnaryOp::Not, claim)?;
                left = b.binary(BinaryOp::And, left, is_not)?;
            }
            Ok(found)
        })
    }

    /// Keeps an object that a path has made, if only several mirrors of it are left. Gives whether there was one.
    fn add_owners(&mut self, users: &Users) -> Built<bool> {
        for at in 0..self.phis.len() {
            let mut lacking: Vec<Source> = Vec::new();
            for source in &self.phis[at].sources {
                let sort = |id| &self.heap.identity(id).sort;
                let lacks = |&owner: &CellId| {
                    !self.heap.is_visible(owner)
                        && lacking.first().is_none_or(|first| sort(first.cell) == sort(owner))
                        && self.is_contested(users, at, source, owner)
                        && self.heir(users, source.way, owner).is_none()
                        && self.claims(users, source.way, owner).is_none()
                };
                let owner = self.owners(source).into_iter().find(lacks);
                lacking.extend(owner.map(|cell| Source {
                    way: source.way,
                    cell,
                    steps: Vec::new(),
                    guard: None,
                }));
            }
            if let Some(first) = lacking.first() {
                self.phi(self.heap.identity(first.cell).sort.clone(), lacking)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether an older cell matters to what has `source`.
    fn matters(&self, id: CellId) -> bool {
        self.heap.is_visible(id) && self.heap.is_alive(id)
    }

    fn overlaps(&self, at: usize, users: &Users) -> Vec<CellId> {
        let mut found = Vec::new();
        for source in &self.phis[at].sources {
            let near = self.heap.identity(source.cell).overlaps.iter().chain([&source.cell]);
            found.extend(near.filter(|&&id| self.matters(id)));
            for owner in self.owners(source) {
                let others = users[&(source.way, owner)].iter();
                let others = others.filter(|it| it.0 != at && self.may_overlap(source.cell, it.1));
                found.extend(others.map(|it| cell_hole(it.0)));
                found.extend(self.is_kept(users, at, source, owner).then_some(owner));
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Whether `owner` is an older cell through which something else may see the writes to `source`.
    fn is_kept(&self, users: &Users, at: usize, source: &Source, owner: CellId) -> bool {
        let is_seen = |other: CellId| self.matters(other) && self.may_overlap(source.cell, other);
        self.heap.is_visible(owner)
            && (self.matters(owner)
                || self.heap.overlaps(owner).any(is_seen)
                || self.is_contested(users, at, source, owner))
    }

    fn origins(&mut self, at: usize, users: &Users) -> Built<Vec<Origin>> {
        // Each way's flag and view, for each cell and kind of view.
        let mut found: Vec<(CellId, Vec<(usize, Origin)>)> = Vec::new();
        for source in self.phis[at].sources.clone() {
            let (way, truth) = (source.way, self.b.bool(true));
            let mut origins = self.cell(way, source.cell).origins.clone();
            let owns = self.on(way, |b, _| {
                origins.iter().try_fold(truth, |owns, origin| {
                    let is_not = b.unary(UnaryOp::Not, origin.flag)?;
                    // A mirror that only may be one may also own its memory.
                    if origin.steps.is_some() {
                        b.binary(BinaryOp::And, owns, is_not)
                    } else {
                        Ok(owns)
                    }
                })
            })?;
            origins.push(Origin { flag: owns, cell: source.cell, steps: Some(Vec::new()) });
            let mut each = Vec::new();
            for Origin { flag, cell: owner, steps } in origins {
                let targets = self.successors(users, at, &source, (owner, flag))?;
                each.extend(
                    targets
                        .into_iter()
                        .map(|(cell, flag)| (owner, Origin { flag, cell, steps: steps.clone() })),
                );
            }
            for (owner, Origin { flag, cell: target, steps }) in each {
                let content = self.cell(way, owner).content.clone();
                let (flag, steps) = self.on(way, |b, _| {
                    let flag =
                        source.guard.map_or(Ok(flag), |it| b.binary(BinaryOp::And, flag, it))?;
                    let steps = steps.map(|steps| [steps, source.steps.clone()].concat());
                    Ok(match (steps, content) {
                        (Some(steps), Object::Tensor(x)) if steps.len() > 1 => {
                            (flag, Some(shortened(b, x, &steps)?))
                        }
                        (steps, _) => (flag, steps),
                    })
                })?;
                if self.b.known_int(flag) == Some(0) {
                    continue;
                }
                let is_alike = |(cell, each): &&mut (CellId, Vec<(usize, Origin)>)| {
                    *cell == target
                        && match (&each[0].1.steps, &steps) {
                            (Some(ours), Some(theirs)) => are_alike(self.b, ours, theirs),
                            (ours, theirs) => ours == theirs,
                        }
                        && (each[each.len() - 1].0 != way || each[each.len() - 1].1.steps == steps)
                };
                let group = found.iter_mut().find(is_alike);
                let origin = (way, Origin { flag, cell: target, steps });
                match group {
                    Some((_, each)) => each.push(origin),
                    None => found.push((target, vec![origin])),
                }
            }
        }
        let mut origins: Vec<Origin> = Vec::new();
        for (cell, each) in &found {
            let same = Vec::from_iter(found.iter().filter(|it| it.0 == *cell));
            let is_vague =
                same.len() > MAX_VIEWS || same.iter().any(|it| it.1[0].1.steps.is_none());
            if is_vague && origins.iter().any(|origin| origin.cell == *cell) {
                continue;
            }
            let mut flags =
                Vec::from_iter((0..self.ways.len()).map(|way| (way, self.b.bool(false))));
            let merged = if is_vague {
                same.iter().flat_map(|it| &it.1).collect()
            } else {
                Vec::from_iter(each)
            };
            for (way, origin) in merged {
                let old = flags[*way].1;
                flags[*way].1 = self.on(*way, |b, _| b.binary(BinaryOp::Or, old, origin.flag))?;
            }
            let views = each.iter().map(|(way, origin)| Some((*way, origin.steps.clone()?)));
            let views: Option<Vec<(usize, Vec<Step>)>> = views.collect();
            let steps = views.filter(|_| !is_vague).map(|views| self.steps(&views));
            origins.push(Origin { flag: self.hole(&flags), cell: *cell, steps });
        }
        Ok(origins)
    }

    /// A new cell takes over the writes of a mirror that it replaces. Any others must be pushed first.
    fn pass_on_writes(&mut self) {
        let mut taken = Vec::new();
        for at in 0..self.phis.len() {
            let is_quiet = |&other: &CellId| {
                other < cell_hole(0)
                    && (0..self.ways.len()).all(|way| !self.cell(way, other).is_ahead)
            };
            let can_lead = self.phis[at].fresh.overlaps.iter().all(is_quiet);
            for Source { way, cell, steps, .. } in self.phis[at].sources.clone() {
                if !self.cell(way, cell).is_ahead {
                    continue;
                }
                if can_lead && steps.is_empty() && !self.heap.is_visible(cell) {
                    self.phis[at].fresh.cell.is_ahead = true;
                    taken.push(cell);
                } else {
                    self.require(way, Chore::Push(cell));
                }
            }
        }
        for (way, path) in self.paths.iter().enumerate() {
            for &id in &path.region.made {
                if self.heap.cell(id).is_ahead && !taken.contains(&id) {
                    self.require(way, Chore::Push(id));
                }
            }
        }
    }
}
