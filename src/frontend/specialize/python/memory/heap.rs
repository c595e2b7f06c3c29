//! Variables and mutable objects, whose changes can be taken back to where paths part.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::object::{Object, Ref, Sort};
use super::view::Step;
use crate::ir::{SiteId, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct CellId(pub u32);

/// Of two that are open, the inner one is the greater. The first is never closed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RegionId(u32);

type Graves = Rc<RefCell<Vec<CellId>>>;

/// Counts the references to a cell.
#[derive(Debug)]
pub(crate) struct Handle {
    pub id: CellId,
    graves: Option<Graves>,
}

impl Handle {
    /// One that counts nothing, for a template.
    pub fn loose(id: CellId) -> Rc<Self> {
        Rc::new(Self { id, graves: None })
    }

    pub fn is_hole(&self) -> bool {
        self.graves.is_none()
    }
}

impl PartialEq for Handle {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.graves.iter().for_each(|graves| graves.borrow_mut().push(self.id));
    }
}

/// A mutable object, along one path.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Cell {
    pub content: Object,
    /// What it is a mirror of. At most one of their flags is true.
    pub origins: Vec<Origin>,
    /// It has had writes that its origins lack.
    pub is_ahead: bool,
    /// A cell that it overlaps has had writes that it lacks.
    pub is_stale: bool,
    /// Where a copy of it was put in a list, which would miss a write.
    pub frozen: Option<SiteId>,
    /// It is a copy, in a list, of an object that may be in a list once more.
    pub is_alias: bool,
    /// It is an array that NumPy may not hold in the order of its rows.
    pub is_disordered: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Origin {
    pub flag: Value,
    pub cell: CellId,
    /// `None` if it is not known which part is mirrored, or whether any is.
    pub steps: Option<Vec<Step>>,
}

/// What is the same about a cell on all paths.
pub(crate) struct Identity {
    pub sort: Sort,
    pub born: RegionId,
    /// The cells that may be the same object, or a part of it.
    pub overlaps: Vec<CellId>,
    /// The first variable that held it.
    pub name: Option<Rc<str>>,
    /// It is kept by reference everywhere, and never mirrored.
    pub is_atom: bool,
    /// It is a weak tensor of `.def` code, and goes back as one.
    pub is_weak: bool,
    handle: Weak<Handle>,
}

/// A branch or a trip. While it is open it has the old values of what it has changed, and else the new ones.
#[derive(Default)]
pub(crate) struct Region {
    id: RegionId,
    /// The slots from this one on belong to calls that it makes.
    height: usize,
    pub slots: IndexMap<usize, Object, FxBuildHasher>,
    pub cells: IndexMap<CellId, Cell, FxBuildHasher>,
    pub made: Vec<CellId>,
}

pub(crate) struct Heap {
    /// The blobs of the calls in progress.
    slots: Vec<Object>,
    cells: Vec<Cell>,
    identities: Vec<Identity>,
    regions: Vec<Region>,
    is_open: Vec<bool>,
    graves: Graves,
    /// A check has an unknown object that may be one of these, and misses what is written through that.
    pub has_lost_track: bool,
}

impl Default for Heap {
    fn default() -> Self {
        let (slots, cells, identities, regions, graves) = Default::default();
        Self {
            slots,
            cells,
            identities,
            regions,
            is_open: vec![true],
            graves,
            has_lost_track: false,
        }
    }
}

impl Heap {
    /// Adds `count` slots, and gives the first.
    pub fn push_frame(&mut self, count: usize) -> usize {
        let base = self.slots.len();
        self.slots.resize(base + count, Object::Unset);
        base
    }

    pub fn pop_frame(&mut self, base: usize) {
        self.slots.truncate(base);
    }

    pub fn slot(&self, at: usize) -> &Object {
        &self.slots[at]
    }

    /// Gives the old value.
    pub fn set_slot(&mut self, at: usize, object: Object) -> Object {
        let old = std::mem::replace(&mut self.slots[at], object);
        if let Some(region) = self.regions.last_mut().filter(|region| at < region.height) {
            region.slots.entry(at).or_insert_with(|| old.clone());
        }
        old
    }

    pub fn region(&self) -> RegionId {
        self.regions.last().map_or_else(RegionId::default, |region| region.id)
    }

    pub fn make(&mut self, sort: Sort, content: Object) -> Ref {
        self.make_in(self.region(), sort, content)
    }

    /// A cell that counts as having been there since the open region `born` began.
    pub fn make_in(&mut self, born: RegionId, sort: Sort, content: Object) -> Ref {
        let id = CellId(self.cells.len() as u32);
        let handle = Rc::new(Handle { id, graves: Some(self.graves.clone()) });
        self.cells.push(Cell { content, ..Cell::default() });
        self.identities.push(Identity {
            sort: sort.clone(),
            born,
            overlaps: Vec::new(),
            name: None,
            is_atom: false,
            is_weak: false,
            handle: Rc::downgrade(&handle),
        });
        if let Some(region) = self.regions.iter_mut().rfind(|region| region.id == born) {
            region.made.push(id);
        }
        Ref { handle, steps: Vec::new(), sort }
    }

    pub fn cell(&self, id: CellId) -> &Cell {
        &self.cells[id.0 as usize]
    }

    /// The cell as it was before the regions inside `region` were opened.
    pub fn cell_in(&self, region: RegionId, id: CellId) -> &Cell {
        let mut inner = self.regions.iter().filter(|it| it.id > region);
        inner.find_map(|it| it.cells.get(&id)).unwrap_or_else(|| self.cell(id))
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = CellId> + use<> {
        (0..self.cells.len() as u32).map(CellId)
    }

    pub fn cell_mut(&mut self, id: CellId) -> &mut Cell {
        let (born, cell) = (self.identity(id).born, &mut self.cells[id.0 as usize]);
        if let Some(region) = self.regions.last_mut().filter(|region| region.id != born) {
            region.cells.entry(id).or_insert_with(|| cell.clone());
        }
        cell
    }

    pub fn identity(&self, id: CellId) -> &Identity {
        &self.identities[id.0 as usize]
    }

    pub fn identity_mut(&mut self, id: CellId) -> &mut Identity {
        &mut self.identities[id.0 as usize]
    }

    pub fn is_open(&self, region: RegionId) -> bool {
        self.is_open[region.0 as usize]
    }

    /// Whether the cell exists on this path.
    pub fn is_visible(&self, id: CellId) -> bool {
        self.is_open(self.identity(id).born)
    }

    /// Whether anything refers to the cell.
    pub fn is_alive(&self, id: CellId) -> bool {
        self.identity(id).handle.strong_count() > 0
    }

    /// The cells on this path that may overlap one.
    pub fn overlaps(&self, id: CellId) -> impl Iterator<Item = CellId> {
        self.identity(id).overlaps.iter().copied().filter(|&other| self.is_visible(other))
    }

    pub fn link(&mut self, one: CellId, other: CellId) {
        for (from, to) in [(one, other), (other, one)] {
            let overlaps = &mut self.identity_mut(from).overlaps;
            overlaps.extend((!overlaps.contains(&to)).then_some(to));
        }
    }

    fn unlink(&mut self, id: CellId) {
        for other in std::mem::take(&mut self.identity_mut(id).overlaps) {
            self.identity_mut(other).overlaps.retain(|&it| it != id);
        }
    }

    /// Lets go of what the cells that nothing refers to hold, unless a mirror needs them.
    pub fn sweep(&mut self) {
        while let Some(id) = { self.graves.borrow_mut().pop() } {
            let mut others = self.identity(id).overlaps.iter();
            if !others.any(|&other| self.is_alive(other) || self.cell(other).is_ahead) {
                self.unlink(id);
                self.cells[id.0 as usize] = Cell::default();
            }
        }
    }

    pub fn open(&mut self) {
        let id = RegionId(self.is_open.len() as u32);
        self.is_open.push(true);
        self.regions.push(Region { id, height: self.slots.len(), ..Region::default() });
    }

    /// Takes back the changes of the innermost region.
    pub fn close(&mut self) -> Region {
        let mut region = self.regions.pop().expect("a region is open");
        self.exchange(&mut region, false);
        region
    }

    pub fn reopen(&mut self, mut region: Region) {
        self.exchange(&mut region, true);
        self.regions.push(region);
    }

    fn exchange(&mut self, region: &mut Region, is_open: bool) {
        self.is_open[region.id.0 as usize] = is_open;
        for (&at, object) in &mut region.slots {
            std::mem::swap(&mut self.slots[at], object);
        }
        for (id, cell) in &mut region.cells {
            std::mem::swap(&mut self.cells[id.0 as usize], cell);
        }
    }

    /// Forgets a region whose paths have been joined.
    pub fn retire(&mut self, region: Region) {
        for id in region.made {
            self.unlink(id);
            self.cells[id.0 as usize] = Cell::default();
        }
    }

    /// Makes what follows count as having happened before anything else, until [`Heap::resume`].
    pub fn suspend(&mut self) -> Vec<Region> {
        std::mem::take(&mut self.regions)
    }

    pub fn resume(&mut self, regions: Vec<Region>) {
        self.regions = regions;
    }
}
