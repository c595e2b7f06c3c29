//! Reading and writing mutable objects. A mirror and its origins exchange their writes only when the
//! one that lacks them is used, so a loop that uses just one of them pays nothing.

use std::rc::Rc;

use super::memory::heap::{CellId, Origin};
use super::memory::object::{Object, Ref, Sort};
use super::memory::view::{self, Step, Taken};
use super::{Exit, Flow, Machine};
use crate::ir::{Problem, Value};
use crate::kernels::{BinaryOp, UnaryOp};

impl Ref {
    /// The last list whose item it is a part of, and the steps after that.
    pub(super) fn split_at_item(&self) -> (Option<(Self, &Rc<Taken>)>, &[Step]) {
        let item = |at: usize| {
            if let Step::Item(taken) = &self.steps[at] { Some((at, taken)) } else { None }
        };
        let Some((at, taken)) = (0..self.steps.len()).rev().find_map(item) else {
            return (None, &self.steps);
        };
        let list =
            Self { handle: self.handle.clone(), steps: self.steps[..at].into(), sort: Sort::List };
        (Some((list, taken)), &self.steps[at + 1..])
    }

    /// Whether both are surely the same part of the same cell.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let is_same = |pair: (&Step, &Step)| match pair {
            (Step::Item(ours), Step::Item(theirs)) => {
                (ours.at, &ours.path, &ours.changes[..ours.level])
                    == (theirs.at, &theirs.path, &theirs.changes[..theirs.level])
            }
            (ours, theirs) => ours == theirs,
        };
        self.handle == other.handle
            && self.steps.len() == other.steps.len()
            && self.steps.iter().zip(&other.steps).all(is_same)
    }
}

impl Machine<'_> {
    pub(super) fn make(&mut self, sort: Sort, content: Object) -> Object {
        Object::Ref(self.heap.make(sort, content))
    }

    /// What an object holds. For a view, that of its base.
    pub(super) fn load(&mut self, object: &Ref) -> Flow<Object> {
        if let (Some((list, taken)), _) = object.split_at_item() {
            return self.load_item(&list, taken);
        }
        self.freshen(object.handle.id)?;
        Ok(self.heap.cell(object.handle.id).content.clone())
    }

    /// The same as one type.
    pub(super) fn content(&mut self, object: &Ref) -> Flow<Object> {
        let content = self.load(object)?;
        self.known(&content)
    }

    /// Replaces what [`Machine::load`] has just given.
    pub(super) fn store(&mut self, object: &Ref, content: Object) -> Flow<()> {
        match object.split_at_item().0 {
            Some((list, taken)) => self.store_item(&list, taken, &content),
            None => self.writable(object.handle.id).map(|old| *old = content),
        }
    }

    /// Changes what an object holds, without a copy if that can be.
    pub(super) fn change<T>(
        &mut self,
        object: &Ref,
        change: impl FnOnce(&mut Object) -> T,
    ) -> Flow<T> {
        let mut content = self.content(object)?;
        if object.split_at_item().0.is_some() {
            let result = change(&mut content);
            return self.store(object, content).map(|()| result);
        }
        let held = self.writable(object.handle.id)?;
        *held = content;
        Ok(change(held))
    }

    fn writable(&mut self, id: CellId) -> Flow<&mut Object> {
        let (cell, identity) = (self.heap.cell(id), self.heap.identity(id));
        if let Some(site) = cell.frozen {
            let message = format!(
                "cannot change {}, which is also in a list whose length is not a constant",
                self.name_of(id)
            );
            let problem =
                Problem::misuse(message).related(site, "it is put in the list, or taken out, here");
            return Err(problem
                .help("put a `.copy()` of it in the list, or change a copy")
                .needing_constants()
                .into());
        }
        if let Some((_, what)) = self.barrier.filter(|barrier| identity.born < barrier.0) {
            let message =
                format!("{what} cannot change {}, which is from outside of it", self.name_of(id));
            return super::refuse(message, "change a `.copy()` of it, or return the new value");
        }
        for other in Vec::from_iter(self.heap.overlaps(id)) {
            if !self.heap.cell(other).is_stale {
                self.heap.cell_mut(other).is_stale = true;
            }
        }
        let cell = self.heap.cell_mut(id);
        cell.is_ahead = !cell.origins.is_empty();
        Ok(&mut cell.content)
    }

    fn name_of(&self, id: CellId) -> String {
        let identity = self.heap.identity(id);
        match (&identity.name, &identity.sort) {
            (Some(name), _) => format!("`{name}`"),
            (None, Sort::Array(..)) => "an array".into(),
            (None, _) => "an object".into(),
        }
    }

    /// Gives a cell the writes that were made through others.
    pub(super) fn freshen(&mut self, id: CellId) -> Flow<()> {
        if !self.heap.cell(id).is_stale {
            return Ok(());
        }
        self.freshened.push(id);
        self.heap.cell_mut(id).is_stale = false;
        for other in Vec::from_iter(self.heap.overlaps(id)) {
            self.push(other)?;
        }
        for Origin { flag, cell: origin, steps } in self.heap.cell(id).origins.clone() {
            let Some(steps) = steps else {
                self.refuse_sharing(flag, [origin, id])?;
                continue;
            };
            self.copy_if(flag, id, &mut |this| {
                Ok(match this.heap.cell(origin).content.clone() {
                    Object::Tensor(x) => Object::Tensor(view::read(&mut this.b, x, &steps)?),
                    content => content,
                })
            })?;
        }
        Ok(())
    }

    /// Gives the origins of a mirror its writes.
    pub(super) fn push(&mut self, id: CellId) -> Flow<()> {
        if !self.heap.cell(id).is_ahead {
            return Ok(());
        }
        self.heap.cell_mut(id).is_ahead = false;
        for Origin { flag, cell: origin, steps } in self.heap.cell(id).origins.clone() {
            let is_read = |other: CellId| other != id && self.heap.is_alive(other);
            // The mirror itself reads its origins when it catches up.
            let is_read_back = steps.is_some() && self.heap.is_alive(id);
            if !is_read_back && !is_read(origin) && !self.heap.overlaps(origin).any(is_read) {
                continue;
            }
            let Some(steps) = steps else {
                self.refuse_sharing(flag, [id, origin])?;
                continue;
            };
            self.copy_if(flag, origin, &mut |this| {
                Ok(match [origin, id].map(|id| this.heap.cell(id).content.clone()) {
                    [Object::Tensor(x), Object::Tensor(new)] if !steps.is_empty() => {
                        Object::Tensor(
                            this.b.trusting(|b| view::update(b, (x, &steps), &[], new, false))?,
                        )
                    }
                    [_, content] => content,
                })
            })?;
        }
        Ok(())
    }

    fn copy_if(
        &mut self,
        flag: Value,
        target: CellId,
        source: &mut dyn FnMut(&mut Self) -> Flow<Object>,
    ) -> Flow<()> {
        let mut copy = |this: &mut Self, holds: bool| {
            if holds {
                this.heap.cell_mut(target).content =
                    match (source(this)?, &this.heap.cell(target).content) {
                        // It keeps what is known of its sizes.
                        (Object::Tensor(new), &Object::Tensor(old)) => {
                            let shape = this.b.shape(old)?;
                            Object::Tensor(this.b.trusting(|b| b.reshape(new, &shape))?)
                        }
                        (new, _) => new,
                    };
            }
            Ok(Object::None)
        };
        // On a path that cannot be, the sizes may not even agree.
        let mut tolerant = |this: &mut Self, holds| match copy(this, holds) {
            Err(Exit::Problem(problem))
                if problem.cause.is_some() && problem.kind != crate::ir::ProblemKind::Limit =>
            {
                Ok(Object::None)
            }
            outcome => outcome,
        };
        self.branch(Some(flag), &mut tolerant).map(drop)
    }

    /// Ends the run if `flag` holds, since `written` and `read` may then share memory in a way that is not known.
    fn refuse_sharing(&mut self, flag: Value, [written, read]: [CellId; 2]) -> Flow<()> {
        let message = format!(
            "cannot tell whether a write to {} reaches {}, as one may be a view of the other; \
             give one of them a `.copy()`",
            self.name_of(written),
            self.name_of(read)
        );
        let is_apart = self.b.unary(UnaryOp::Not, flag)?;
        let checked = self.b.check(is_apart, &message, &[]);
        Ok(checked.map_err(|problem| problem.of_kind(crate::ir::ProblemKind::Misuse))?)
    }

    /// Python's `is` for two mutable objects.
    pub(super) fn are_one(&mut self, ours: &Ref, theirs: &Ref) -> Flow<Value> {
        if ours.sort != theirs.sort || ours.is_same(theirs) {
            return Ok(self.b.bool(ours.sort == theirs.sort));
        }
        let ids = [ours, theirs].map(|it| it.handle.id);
        let is_copy = |it: &Ref| {
            it.split_at_item().0.is_some() || self.heap.cell(it.handle.id).frozen.is_some()
        };
        let is_unsure = is_copy(ours) && is_copy(theirs);
        let [our_owners, their_owners] = ids.map(|id| {
            let own = Origin { flag: self.b.bool(true), cell: id, steps: Some(Vec::new()) };
            [&self.heap.cell(id).origins[..], &[own]].concat()
        });
        let mut same = self.b.bool(false);
        for (our, their) in
            our_owners.iter().flat_map(|our| their_owners.iter().map(move |it| (our, it)))
        {
            if our.cell != their.cell && !is_unsure {
                continue;
            }
            let is_whole = |it: &Ref, origin: &Origin| {
                it.steps.is_empty() && origin.steps.as_ref().is_some_and(Vec::is_empty)
            };
            if is_unsure || !(is_whole(ours, our) || is_whole(theirs, their)) {
                let help = "compare positions or values instead";
                return super::refuse(
                    "`is` cannot tell views apart, or items of a list that a loop builds",
                    help,
                );
            }
            if is_whole(ours, our) && is_whole(theirs, their) {
                let both = self.b.binary(BinaryOp::And, our.flag, their.flag)?;
                same = self.b.binary(BinaryOp::Or, same, both)?;
            }
        }
        Ok(same)
    }

    /// Whether two objects are parts of one, or with `are_whole` both all of it. Unlike `is`, it refuses nothing.
    pub(super) fn have_one_owner(
        &mut self,
        ours: &Ref,
        theirs: &Ref,
        are_whole: bool,
    ) -> Flow<Value> {
        let [ours, theirs] = [ours, theirs].map(|it| {
            let (cell, steps) = (it.handle.id, Some(Vec::new()));
            let own = Origin { flag: self.b.bool(true), cell, steps };
            let mut owners = [&self.heap.cell(cell).origins[..], &[own]].concat();
            let is_whole =
                |origin: &Origin| origin.steps.as_ref() == Some(&it.steps) && it.steps.is_empty();
            owners.retain(|origin| !are_whole || is_whole(origin));
            owners
        });
        let mut holds = self.b.bool(false);
        for our in &ours {
            for their in theirs.iter().filter(|their| their.cell == our.cell) {
                let both = self.b.binary(BinaryOp::And, our.flag, their.flag)?;
                holds = self.b.binary(BinaryOp::Or, holds, both)?;
            }
        }
        Ok(holds)
    }

    /// Makes a check forget what an object holds, since something unknown may have changed it.
    pub(super) fn forget(&mut self, object: &Object) {
        if let Object::Space(space) = object
            && space.library.is_none()
        {
            for cell in Vec::from_iter(space.members.borrow().values().cloned()) {
                let content = &self.heap.cell(cell.handle.id).content;
                if !matches!(content, Object::Space(_) | Object::Record(_)) {
                    self.forget(&Object::Ref(cell));
                }
            }
        }
        let Object::Ref(Ref { handle, .. }) = object else { return };
        if self.mode != super::Mode::Check || self.heap.identity(handle.id).is_atom {
            return;
        }
        // The library's objects may stand for what they hold.
        if matches!(&self.heap.identity(handle.id).sort, Sort::Instance(class) if class.library.is_some())
        {
            let held =
                std::mem::replace(&mut self.heap.cell_mut(handle.id).content, Object::Unknown);
            held.parts().iter().flat_map(|it| it.1).for_each(|it| self.forget(it));
        }
        self.heap.cell_mut(handle.id).content = match self.heap.cell(handle.id).content {
            Object::Tensor(x) => Object::Tensor(self.b.local(self.b.type_of(x).clone())),
            _ => Object::Unknown,
        };
    }
}
