//! Checks an entry segment by segment, and remembers what each gave for the types that it was given.
//!
//! A segment is checked in a graph of its own, so its outcome depends on nothing but its key, and
//! nothing that is remembered can be out of date.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::carried::Carried;
use super::types::{Found, Types};
use crate::diagnostic::{Diagnostic, recurse};
use crate::driver::interface::Interface;
use crate::driver::typed::Params;
use crate::frontend::lower::def::{Blob, Pieces, Segment};
use crate::frontend::specialize::{Output, Progress, check_segment};
use crate::net::proto::{NetDef, OperatorDef};
use crate::net::signature::Port;

/// The fewest operators of a piece.
const SHORTEST: usize = 100;
/// Each time that segments of this weight have been met, those that were not are forgotten.
const GENERATION: usize = 150_000;
/// A value of a graph weighs 1, and so does this much of a key.
const KEY_BYTES: usize = 64;
/// Once its graphs have this many values, the rest of an entry is one segment, under one limit.
const MAX_VALUES: usize = 1_000_000;

pub(crate) struct Memo {
    pub(super) shortest: usize,
    recent: FxHashMap<Vec<u8>, Entry>,
    older: FxHashMap<Vec<u8>, Entry>,
    /// That of `recent`.
    weight: usize,
}

struct Entry {
    /// `None` if the segment leaves something that cannot be carried.
    outcome: Option<Rc<Outcome>>,
    /// The key has the addresses of their constants.
    _inputs: Vec<Rc<Carried>>,
}

struct Outcome {
    found: Rc<Found>,
    /// For each blob of the segment that is read later.
    kept: Vec<Rc<Carried>>,
    progress: Progress,
}

/// The check of one entry, between two segments.
struct Walk {
    pieces: Pieces,
    symbols: Vec<String>,
    live: FxHashMap<Blob, Rc<Carried>>,
    progress: Progress,
    reports: Vec<Diagnostic>,
}

impl Default for Memo {
    fn default() -> Self {
        let (recent, older) = Default::default();
        Self { shortest: SHORTEST, recent, older, weight: 0 }
    }
}

impl Memo {
    /// Comes before the check of a file, all of which is then remembered until the next.
    pub(super) fn make_room(&mut self) {
        if self.weight > GENERATION {
            (self.older, self.weight) = (std::mem::take(&mut self.recent), 0);
        }
    }

    /// Adds the types of an entry to `types`, and gives its reports.
    pub(super) fn check(&mut self, pieces: Pieces, types: &mut Types) -> Vec<Diagnostic> {
        let checked = Walk::new(pieces).and_then(|walk| self.walk(walk, types));
        let (mut reports, mut seen) = (checked.unwrap_or_else(|limit| limit), FxHashSet::default());
        // A faulty function is one mistake, however often it is inlined.
        reports.retain(|it| it.origin.is_none_or(|at| seen.insert((at.span, it.is_error()))));
        reports
    }

    fn walk(&mut self, mut walk: Walk, types: &mut Types) -> Reported<Vec<Diagnostic>> {
        let (total, mut at, mut count, mut values) = (walk.pieces.len(), 0, 1, 0);
        while at < total && walk.progress != Progress::Ended {
            // Attempts that were in vain stay a small part of the work.
            let takes_all = values > MAX_VALUES || count > 1 && 3 * count > total - at;
            let end = if takes_all { total } else { at + count };
            let segment = walk.pieces.segment(at..end);
            let Some(outcome) = self.outcome(&mut walk, &segment)? else {
                count *= 4;
                continue;
            };
            types.add(&outcome.found, walk.pieces.watched(&segment), walk.pieces.shell.sources());
            let mut kept = outcome.kept.iter().cloned();
            for (blob, is_read_later) in segment.blobs {
                match is_read_later.then(|| kept.next()).flatten() {
                    Some(carried) => walk.live.insert(blob, carried),
                    None => walk.live.remove(&blob),
                };
            }
            values += outcome.found.b.value_count();
            (walk.progress, at, count) = (outcome.progress, end, 1);
        }
        Ok(walk.reports)
    }

    fn outcome(&mut self, walk: &mut Walk, segment: &Segment) -> Reported<Option<Rc<Outcome>>> {
        let key = walk.key(segment);
        if let Some(entry) = self.recent.get(&key) {
            return Ok(entry.outcome.clone());
        }
        let reports = walk.reports.len();
        let entry = match self.older.remove(&key) {
            Some(entry) => entry,
            None => Entry {
                outcome: walk.check(segment)?.map(Rc::new),
                _inputs: segment.blobs.keys().filter_map(|it| walk.live.get(it).cloned()).collect(),
            },
        };
        let outcome = entry.outcome.clone();
        // A report has places and names, which the key has not.
        if walk.reports.len() == reports {
            let values = outcome.as_ref().map_or(0, |it| it.found.b.value_count());
            self.weight += values + key.len() / KEY_BYTES;
            self.recent.insert(key, entry);
        }
        Ok(outcome)
    }
}

/// The error ends the check of the entry.
type Reported<T> = Result<T, Vec<Diagnostic>>;

impl Walk {
    fn new(pieces: Pieces) -> Reported<Self> {
        let signature = pieces.shell.signature().cloned().unwrap_or_default();
        let given = Interface::unverified(&pieces.shell, signature).stated_types(&[], &[])?;
        let mut params = Params::default();
        given.iter().for_each(|input| _ = params.add(input));
        let symbols = params.into_symbols();
        let mut params = Params::with_symbols(&symbols);
        let live = given.iter().filter_map(|input| {
            let (blob, val) = (pieces.inputs[input.port]?, params.add(input));
            Some((blob, Rc::new(Carried::new(&params.b, &val, symbols.len())?)))
        });
        let live = live.collect();
        Ok(Self { pieces, symbols, live, progress: Progress::Running, reports: Vec::new() })
    }

    fn key(&self, segment: &Segment) -> Vec<u8> {
        let mut key = vec![self.progress as u8, segment.is_last.into()];
        key.extend_from_slice(&segment.text);
        for blob in segment.blobs.keys() {
            let carried = self.live.get(blob);
            key.push(carried.is_some().into());
            key.extend_from_slice(carried.map_or(&[], |it| &it.text));
        }
        key.extend(self.symbols.iter().flat_map(|symbol| symbol.bytes().chain([0])));
        key
    }

    fn check(&mut self, segment: &Segment) -> Reported<Option<Outcome>> {
        let Self { pieces, symbols, live, .. } = self;
        let (mut b, part) = (Params::with_symbols(symbols).b, pieces.write(segment));
        b.keep_labels();
        b.open();
        let earlier = segment.blobs.keys().filter_map(|&blob| {
            let val = live.get(&blob)?.restore(&mut b);
            Some((pieces.name(blob), val, pieces.writer(blob)))
        });
        let earlier = (self.progress, earlier.collect());
        let kept = segment.blobs.iter().filter(|(_, is_read_later)| **is_read_later);
        let kept: Vec<_> = kept.map(|(blob, _)| pieces.name(*blob)).collect();
        let output = |port: &Port, required| Output {
            blob: port.blob.clone(),
            name: port.name.clone(),
            required,
            stays_weak: false,
        };
        let results = pieces.shell.signature().filter(|_| segment.is_last).map(|signature| {
            let results = signature.results.iter().map(|port| output(port, true));
            Vec::from_iter(results.chain(signature.globals.iter().map(|port| output(port, false))))
        });
        let results = results.unwrap_or_default();
        let checked = check_segment(&mut b, (&pieces.shell, &part), earlier, &kept, &results);
        let mut positions = FxHashMap::default();
        number_operators(&part, &mut positions);
        part.dismantle();

        let checked = checked?;
        let kept = checked.kept.iter().map(|val| Carried::new(&b, val, symbols.len()).map(Rc::new));
        let Some(kept) = kept.collect() else { return Ok(None) };
        let watched = pieces.watched(segment);
        let writes = checked.writes.into_iter().map(|it| (positions[&it.operator], it.val));
        let writes = writes.filter(|(position, _)| watched[*position].is_some()).collect();
        self.reports.extend(checked.reports);
        Ok(Some(Outcome { found: Rc::new(Found { b, writes }), kept, progress: checked.progress }))
    }
}

/// In the order of [`Pieces::watched`].
fn number_operators(net: &NetDef, positions: &mut FxHashMap<*const OperatorDef, usize>) {
    for op in &net.op {
        positions.insert(op, positions.len());
        for subnet in op.arg.iter().filter_map(|argument| argument.n.as_deref()) {
            recurse(|| number_operators(subnet, positions));
        }
    }
}
