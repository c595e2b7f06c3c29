//! What the expressions and the variables of a draft hold, each time that they are inlined.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::diagnostic::{Call, CallId, Origin, SourceMap, Span};
use crate::driver::check::spell_with;
use crate::ir::Builder;
use crate::ops::value::Val;

#[derive(Default)]
pub(crate) struct Types {
    /// Each with the sources of the entry that it is a part of.
    graphs: Vec<(Rc<Found>, Arc<SourceMap>)>,
    /// By the name of the file.
    seen: FxHashMap<Arc<str>, Places>,
}

/// By the start and the end of a span.
type Places = FxHashMap<(u32, u32), SmallVec<[Seen; 1]>>;

struct Seen {
    graph: u32,
    write: u32,
    call: Option<CallId>,
}

/// What the check of some operators has found.
pub(super) struct Found {
    pub b: Builder,
    /// The position of an operator, and its output.
    pub writes: Vec<(usize, Val)>,
}

/// One value of a place in the source.
#[derive(Clone, Copy)]
pub(crate) struct Sighting<'a> {
    pub b: &'a Builder,
    pub sources: &'a SourceMap,
    /// The inlined call that it is in.
    pub call: Option<&'a Call>,
    pub val: &'a Val,
}

impl Types {
    /// `origins` has the place of each operator's output.
    pub(super) fn add(
        &mut self,
        found: &Rc<Found>,
        origins: &[Option<Origin>],
        sources: &Arc<SourceMap>,
    ) {
        let graph = self.graphs.len() as u32;
        let places = (0..).zip(&found.writes).filter_map(|(at, it)| Some((at, origins[it.0]?)));
        for run in Vec::from_iter(places).chunk_by(|a, b| a.1.span.file == b.1.span.file) {
            let file = self.seen.entry(sources.file(run[0].1.span.file).name.clone()).or_default();
            for &(write, Origin { span, call }) in run {
                file.entry((span.start, span.end)).or_default().push(Seen { graph, write, call });
            }
        }
        self.graphs.push((found.clone(), sources.clone()));
    }

    pub fn at(&self, file: &str, span: Span) -> impl Iterator<Item = Sighting<'_>> + use<'_> {
        let seen = self.seen.get(file).and_then(|file| file.get(&(span.start, span.end)));
        seen.into_iter().flatten().map(|&Seen { graph, write, call }| {
            let (found, sources) = &self.graphs[graph as usize];
            let (call, val) = (call.map(|it| sources.call(it)), &found.writes[write as usize].1);
            Sighting { b: &found.b, sources, call, val }
        })
    }
}

impl Sighting<'_> {
    /// As an annotation would, but a weak number is an `int` or a `float`. `None` if nothing is known.
    pub fn spell(&self) -> Option<String> {
        spell_with(self.val, &|number| number.spell(self.b))
    }

    /// Whether both are in the same inlined call of the same entry.
    pub fn is_beside(&self, other: &Self) -> bool {
        let call = |it: &Self| it.call.map(std::ptr::from_ref);
        std::ptr::eq(self.sources, other.sources) && call(self) == call(other)
    }
}
