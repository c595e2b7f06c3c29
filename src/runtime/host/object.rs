//! What generated code holds by handles. A handle is an object's address.

use std::ptr::NonNull;
use std::sync::Arc;

use crate::kernels::{Array, Lease};
use crate::runtime::callee::TRANSIENT;
use crate::runtime::list::{List, Spares};
use crate::runtime::weights::{Layout, Prepared};

#[derive(Default)]
pub(super) enum Content {
    #[default]
    Nothing,
    Memory(Lease),
    /// Its items may be borrowed for the run.
    List(List<'static>),
    Boxed(Array<'static>),
    Prepared(Prepared),
    Shared(Arc<Layout>),
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Object {
    /// What generated code reads and writes of a flat list.
    fields: [u64; 3],
    pub holds: usize,
    pub content: Content,
}

impl Object {
    /// # Safety
    /// `handle` must be one that a heap has given out, and nothing else may use its object meanwhile.
    #[inline]
    pub unsafe fn at<'o>(handle: u64) -> &'o mut Self {
        // SAFETY: the caller's promise.
        unsafe { &mut *std::ptr::with_exposed_provenance_mut(handle as usize) }
    }

    /// # Safety
    /// As for [`Self::at`], but other threads may read it too, and it may be no object's.
    #[inline]
    pub unsafe fn seen<'o>(handle: u64) -> Option<&'o Self> {
        // SAFETY: the caller's promise.
        (handle > TRANSIENT)
            .then(|| unsafe { &*std::ptr::with_exposed_provenance(handle as usize) })
    }

    pub fn is_exclusive(&self) -> bool {
        self.holds == 1 && !matches!(&self.content, Content::Memory(lease) if !lease.is_last())
    }

    /// Lends out the list, up to date with what generated code has done, and then tells that of any change.
    pub fn with_list<R>(&mut self, work: impl FnOnce(&mut List<'static>) -> R) -> R {
        let Content::List(list) = &mut self.content else { unreachable!("it is a list") };
        let width = list.kind.width();
        list.tape.end = list.tape.start + self.fields[1] as usize * width;
        let result = work(list);
        self.publish();
        result
    }

    fn publish(&mut self) {
        if let Content::List(List { kind, tape, .. }) = &mut self.content {
            let (length, slots) = (tape.len(), &mut tape.slots[tape.start..]);
            self.fields = [
                slots.as_mut_ptr().expose_provenance(),
                length / kind.width(),
                slots.len() / kind.width(),
            ]
            .map(|field| field as u64);
        }
    }
}

/// One thread's objects. It knows them all, so a run that fails leaks none.
#[derive(Default)]
pub(super) struct Heap {
    all: Vec<NonNull<Object>>,
    free: Vec<NonNull<Object>>,
}

// SAFETY: between runs a heap alone refers to its objects, which may be sent.
unsafe impl Send for Heap {}

impl Heap {
    #[inline]
    pub fn add(&mut self, content: Content) -> u64 {
        let mut address = self.free.pop().unwrap_or_else(|| {
            self.all.push(NonNull::from(Box::leak(Box::default())));
            self.all[self.all.len() - 1]
        });
        // SAFETY: nothing refers to a free object.
        let object = unsafe { address.as_mut() };
        (object.holds, object.content) = (1, content);
        object.publish();
        address.as_ptr().expose_provenance() as u64
    }

    /// # Safety
    /// `handle` must be one of this heap's that has a hold, or be no object's.
    #[inline]
    pub unsafe fn release(&mut self, handle: u64, spares: &mut Spares) {
        if handle <= TRANSIENT {
            return;
        }
        // SAFETY: the caller's promise.
        let object = unsafe { Object::at(handle) };
        object.holds -= 1;
        if object.holds == 0 {
            match std::mem::take(&mut object.content) {
                Content::List(list) => spares.give(list),
                other => drop(other),
            }
            self.free.extend(NonNull::new(std::ptr::with_exposed_provenance_mut(handle as usize)));
        }
    }

    /// Releases what a run has left.
    #[inline]
    pub fn clear(&mut self, spares: &mut Spares) {
        for at in (0..self.all.len()).rev() {
            // SAFETY: the run has ended, so nothing else refers to the objects.
            unsafe {
                if self.all[at].as_ref().holds > 0 {
                    self.all[at].as_mut().holds = 1;
                    self.release(self.all[at].as_ptr().expose_provenance() as u64, spares);
                }
            }
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: each was made as a box, and no run is on.
        self.all.iter().for_each(|object| drop(unsafe { Box::from_raw(object.as_ptr()) }));
    }
}
