//! Cuts the operators of a draft into pieces, so that a check can pass over those that it has met.

use std::hash::BuildHasher;
use std::ops::Range;

use indexmap::IndexMap;
use prost::Message;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::code::{Arg, Blob, Code, Op, Role, height};
use super::finish::{Terminals, Writer};
use crate::diagnostic::{Origin, SourceMap, recurse};
use crate::net::proto::NetDef;
use crate::net::{Net, with_stack};
use crate::ops::CAFFE2_JOINS;

/// A function with fewer operators than this many of the shortest pieces stays whole.
const FEWEST_PIECES: usize = 10;
/// One assignment in so many ends a piece. Its text decides, so an edit moves no distant cut.
const ASSIGNMENTS_PER_CUT: u64 = 8;
/// A piece that is this many times the shortest ends at any assignment.
const LONGEST: usize = 8;

/// The operators of an entry, of which any segment of pieces can be written as a net.
pub(crate) struct Pieces {
    /// Has the signature and the sources, but no operators.
    pub shell: Net,
    /// The blob of each parameter and then of each global, unless it has an initialiser.
    pub inputs: Vec<Option<Blob>>,
    /// The ports that may have no value, which is kept track of where paths meet.
    tracked: FxHashSet<Blob>,
    ops: Vec<Op>,
    /// Where each piece starts, and where the last one ends.
    cuts: Vec<Cut>,
    scan: Scan,
}

/// Pieces in a row.
pub(crate) struct Segment {
    /// The same for two segments only if they differ in nothing but names and origins.
    pub text: Vec<u8>,
    /// Those that it mentions, each with whether a later piece may read it.
    pub blobs: IndexMap<Blob, bool, FxBuildHasher>,
    pub is_last: bool,
    from: Cut,
    to: Cut,
}

/// Positions in the entry's own operators, and in the lists of its [`Scan`].
#[derive(Clone, Copy, Default)]
struct Cut {
    op: usize,
    text: usize,
    mention: usize,
    watched: usize,
}

/// All operators, each before those of its sub-nets.
struct Scan {
    writer: Writer,
    /// Everything but their blobs and origins.
    text: Vec<u8>,
    mentions: Vec<Mention>,
    /// The origin of each that is watched.
    watched: Vec<Option<Origin>>,
    /// By blob, the last that writes it.
    writers: Vec<Option<Origin>>,
    tested: FxHashSet<Blob>,
}

struct Mention {
    blob: Blob,
    access: Access,
    is_read_later: bool,
}

#[derive(Clone, Copy)]
enum Access {
    Read,
    Write,
    /// A write that not every run makes.
    MaybeWrite,
}

impl Pieces {
    pub(super) fn new(
        code: Code,
        terminals: Terminals,
        sources: &SourceMap,
        shortest: usize,
    ) -> Self {
        let mut sources = sources.clone();
        let writer = Writer::new(&code, &terminals, &mut sources);
        let Code { preamble, mut ops, roles, .. } = code;
        ops.splice(..0, preamble);
        let (text, mentions, watched, tested) = Default::default();
        let writers = vec![None; roles.len()];
        let mut scan = Scan { writer, text, mentions, watched, writers, tested };

        let (mut cuts, mut start) = (vec![Cut::default()], 0);
        for (at, op) in ops.iter().enumerate() {
            scan.op(op, true);
            let length = scan.watched.len() - start;
            let is_local = |blob: &Blob| matches!(roles[blob.0 as usize], Role::Local { .. });
            let is_chosen = || {
                let text = sources.snippet(op.origin.span).as_bytes();
                FxBuildHasher
                    .hash_one(&text[..text.len().min(80)])
                    .is_multiple_of(ASSIGNMENTS_PER_CUT)
            };
            if length >= shortest
                && (op.height > 0 || op.outputs.iter().any(is_local))
                && (length / LONGEST >= shortest || is_chosen())
            {
                cuts.push(scan.cut(at + 1));
                start += length;
            }
        }
        // Objects live in one specialiser, and cannot be carried to the next piece.
        let has_objects = |op: &Op| matches!(op.kind, "Function" | "Class" | "Global" | "Import");
        if scan.watched.len() / FEWEST_PIECES < shortest || any_op(&ops, &has_objects) {
            cuts.truncate(1);
        }
        let Terminals { params, results, globals, .. } = &terminals;
        for ports in [results, globals] {
            scan.blobs(&Vec::from_iter(ports.iter().map(|port| port.blob)), Access::Read);
        }
        cuts.push(scan.cut(ops.len()));
        scan.find_later_reads();

        let tracked = params.iter().filter(|port| port.optional).chain(globals);
        let tracked: FxHashSet<_> = tracked.map(|port| port.blob).collect();
        let globals = globals.iter().map(|it| Some(it.blob).filter(|it| !scan.tested.contains(it)));
        let inputs = params.iter().map(|port| Some(port.blob)).chain(globals).collect();
        let shell = Net::assemble(NetDef::default(), scan.writer.signature(terminals), sources);
        Self { shell, inputs, tracked, ops, cuts, scan }
    }

    pub fn len(&self) -> usize {
        self.cuts.len() - 1
    }

    pub fn segment(&self, pieces: Range<usize>) -> Segment {
        let (from, to) = (self.cuts[pieces.start], self.cuts[pieces.end]);
        let mentions = &self.scan.mentions[from.mention..to.mention];
        let mut blobs = IndexMap::with_capacity_and_hasher(mentions.len() / 2, FxBuildHasher);
        let mut text = Vec::with_capacity(to.text - from.text + 5 * mentions.len());
        write_bytes(&mut text, &self.scan.text[from.text..to.text]);
        for mention in mentions {
            write_count(&mut text, blobs.insert_full(mention.blob, mention.is_read_later).0);
        }
        for (blob, is_read_later) in &blobs {
            text.push(u8::from(*is_read_later) + 2 * u8::from(self.tracked.contains(blob)));
        }
        Segment { text, blobs, is_last: pieces.end == self.len(), from, to }
    }

    pub fn write(&mut self, Segment { from, to, .. }: &Segment) -> NetDef {
        let ops = &self.ops[from.op..to.op];
        self.scan.writer.net(with_stack(height(ops).into(), || ops.to_vec()))
    }

    /// For each operator that [`Self::write`] gives, before those of its sub-nets, the place whose
    /// value its output is.
    pub fn watched(&self, Segment { from, to, .. }: &Segment) -> &[Option<Origin>] {
        &self.scan.watched[from.watched..to.watched]
    }

    pub fn name(&mut self, blob: Blob) -> String {
        self.scan.writer.name(blob)
    }

    pub fn writer(&self, blob: Blob) -> Option<Origin> {
        self.scan.writers[blob.0 as usize]
    }
}

impl Scan {
    fn cut(&self, op: usize) -> Cut {
        Cut { op, text: self.text.len(), mention: self.mentions.len(), watched: self.watched.len() }
    }

    fn op(&mut self, op: &Op, is_outermost: bool) {
        if op.kind == CAFFE2_JOINS {
            self.writer.plain_joins.insert(op.origin.call);
            return;
        }
        if op.kind == "IsSet" {
            self.tested.extend(&op.inputs);
        }
        let origin = self.writer.origin(op);
        self.watched.push(op.is_watched.then_some(origin));
        let joins_plainly = self.writer.joins_plainly(op);
        self.text.push(1 + u8::from(op.is_watched) + 2 * u8::from(joins_plainly));
        write_bytes(&mut self.text, op.kind.as_bytes());
        self.blobs(&op.inputs, Access::Read);
        write_count(&mut self.text, op.args.len());
        op.args.iter().for_each(|(name, arg)| self.argument(name, arg));
        let always = is_outermost && op.height == 0;
        self.blobs(&op.outputs, if always { Access::Write } else { Access::MaybeWrite });
        op.outputs.iter().for_each(|blob| self.writers[blob.0 as usize] = Some(origin));
    }

    fn argument(&mut self, name: &str, arg: &Arg) {
        let text = &mut self.text;
        write_bytes(text, name.as_bytes());
        let mut tagged = |tag: u8, bytes: &[u8]| {
            text.push(tag);
            write_bytes(text, bytes);
        };
        match arg {
            Arg::Int(value) => tagged(b'i', &value.to_le_bytes()),
            Arg::Double(value) => tagged(b'd', &value.to_le_bytes()),
            Arg::Str(value) => tagged(b's', value.as_bytes()),
            Arg::Ready(argument) => tagged(b'r', &argument.encode_to_vec()),
            Arg::Strings(values) => {
                tagged(b'S', &values.len().to_le_bytes());
                values.iter().for_each(|value| write_bytes(text, value.as_bytes()));
            }
            Arg::Blob(blob) => {
                text.push(b'b');
                self.blobs(&[*blob], Access::Read);
            }
            Arg::Blobs(blobs) => {
                text.push(b'B');
                self.blobs(blobs, Access::Read);
            }
            Arg::Net(ops) => {
                text.push(b'n');
                recurse(|| ops.iter().for_each(|op| self.op(op, false)));
                self.text.push(0);
            }
        }
    }

    fn blobs(&mut self, blobs: &[Blob], access: Access) {
        write_count(&mut self.text, blobs.len());
        let mention = |&blob| Mention { blob, access, is_read_later: false };
        self.mentions.extend(blobs.iter().map(mention));
    }

    fn find_later_reads(&mut self) {
        let mut live = vec![false; self.writers.len()];
        for Mention { blob, access, is_read_later } in self.mentions.iter_mut().rev() {
            let is_live = &mut live[blob.0 as usize];
            *is_read_later = *is_live;
            match access {
                Access::Read => *is_live = true,
                Access::Write => *is_live = false,
                Access::MaybeWrite => {}
            }
        }
    }
}

fn write_count(text: &mut Vec<u8>, count: usize) {
    text.extend_from_slice(&(count as u32).to_le_bytes());
}

fn write_bytes(text: &mut Vec<u8>, bytes: &[u8]) {
    write_count(text, bytes.len());
    text.extend_from_slice(bytes);
}

/// Whether `test` holds for one of `ops`, at any depth.
fn any_op(ops: &[Op], test: &dyn Fn(&Op) -> bool) -> bool {
    let is_inside =
        |(_, arg): &(_, Arg)| matches!(arg, Arg::Net(inner) if recurse(|| any_op(inner, test)));
    ops.iter().any(|op| test(op) || op.args.iter().any(is_inside))
}
