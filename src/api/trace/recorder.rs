//! What a tracer has recorded: the operators of its open blocks, and the type of each tensor.
//!
//! The types are the specialiser's. Its instructions are never run: they only carry what is known.

use std::panic::Location;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnostic::{Diagnostic, Origin, SourceMap, Span};
use crate::driver::check::annotated_type;
use crate::driver::inputs::{Given, Known};
use crate::driver::typed::Params;
use crate::frontend::specialize::specialize_part;
use crate::ir::{Builder, TensorType, Value};
use crate::net::Net;
use crate::net::proto::{NetDef, OperatorDef};
use crate::net::signature::Port;
use crate::ops::value::{Num, Strength, Val};

pub(super) type Blob = String;

#[derive(Clone, Copy)]
pub(super) struct Id(usize);

pub(super) struct Entry {
    pub blob: Blob,
    pub number: Num,
    /// The number of the block that made it. That of the whole net is 0.
    pub block: usize,
    origin: Origin,
}

/// The operators of one call.
pub(super) struct Step {
    pub ops: Vec<OperatorDef>,
    pub reads: Vec<Blob>,
    pub writes: Vec<Blob>,
}

pub(super) struct Recorder {
    params: Params,
    pub inputs: IndexMap<String, (Port, Id)>,
    /// The number and the steps of each open block, outermost first.
    pub blocks: Vec<(usize, Vec<Step>)>,
    /// A net with no operators, whose sources are the calls so far.
    pub shell: Net,
    /// How many blocks were open at the specialiser's last error.
    pub depth_of_error: usize,
    places: FxHashMap<(&'static Location<'static>, String), Origin>,
    entries: Vec<Entry>,
    by_blob: FxHashMap<Blob, Id>,
    /// By value and weakness.
    by_value: FxHashMap<(Value, Strength), Id>,
    /// Counts blobs and blocks.
    count: usize,
}

impl Default for Recorder {
    fn default() -> Self {
        let (mut params, inputs, places, entries, by_blob, by_value): (Params, _, _, _, _, _) =
            Default::default();
        params.b.open();
        let (blocks, shell) = (vec![(0, Vec::new())], shell(SourceMap::default()));
        Self {
            params,
            inputs,
            blocks,
            shell,
            places,
            entries,
            by_blob,
            by_value,
            depth_of_error: 0,
            count: 0,
        }
    }
}

fn shell(sources: SourceMap) -> Net {
    Net::assemble(NetDef::default(), Default::default(), sources)
}

impl Recorder {
    pub fn b(&self) -> &Builder {
        &self.params.b
    }

    pub fn b_mut(&mut self) -> &mut Builder {
        &mut self.params.b
    }

    pub fn entry(&self, id: Id) -> &Entry {
        &self.entries[id.0]
    }

    /// Whether the block that made it is still open.
    pub fn is_visible(&self, id: Id) -> bool {
        self.blocks.iter().any(|block| block.0 == self.entry(id).block)
    }

    /// Its type once it is no longer weak.
    pub fn settled_type(&self, id: Id) -> TensorType {
        let (number, b) = (self.entry(id).number, self.b());
        let dtype = number.dtype(b);
        TensorType { dtype, ..b.tensor(number.value).clone() }
    }

    /// The place of a call of `name` in Rust source.
    pub fn origin(&mut self, location: &'static Location<'static>, name: &str) -> Origin {
        *self.places.entry((location, name.into())).or_insert_with(|| {
            let (mut sources, text) =
                (SourceMap::clone(self.shell.sources()), format!("{name}(...)"));
            let file = sources.add_file(&location.to_string(), &text);
            self.shell = shell(sources);
            Span { file, start: 0, end: text.len() as u32 }.into()
        })
    }

    pub fn new_blob(&mut self) -> Blob {
        self.count += 1;
        format!("$t{}", self.count)
    }

    pub fn add_input(&mut self, port: Port, origin: Origin) -> Id {
        let known = annotated_type(&port, &Default::default()).unwrap_or(Known::Nothing);
        let given = Given { port: self.inputs.len(), name: port.name.clone(), known };
        let number = self.params.add(&given).numbers()[0];
        let id = self.add(port.blob.clone(), number, origin);
        self.entries[id.0].block = 0;
        self.inputs.insert(port.name.clone(), (port, id));
        id
    }

    /// A tensor of the innermost block.
    pub fn add(&mut self, blob: Blob, number: Num, origin: Origin) -> Id {
        let (id, block) = (Id(self.entries.len()), self.blocks.last().map_or(0, |block| block.0));
        self.by_blob.insert(blob.clone(), id);
        if self.twin(number).is_none() {
            self.by_value.insert((number.value, number.strength), id);
        }
        self.entries.push(Entry { blob, number, block, origin });
        id
    }

    /// An older tensor that is the same value.
    pub fn twin(&self, number: Num) -> Option<Id> {
        self.by_value
            .get(&(number.value, number.strength))
            .copied()
            .filter(|&id| self.is_visible(id))
    }

    pub fn open(&mut self) {
        self.count += 1;
        self.blocks.push((self.count, Vec::new()));
        self.b_mut().open();
    }

    pub fn close(&mut self) -> Vec<Step> {
        self.b_mut().close();
        self.blocks.pop().map(|block| block.1).unwrap_or_default()
    }

    /// The step that `ops` make, what they leave in `outputs`, and whether they might fail.
    pub fn specialize(
        &mut self,
        ops: Vec<OperatorDef>,
        outputs: &[Blob],
    ) -> Result<(Step, Vec<Val>, bool), Diagnostic> {
        let Self { params: Params { b, .. }, entries, by_blob, shell, .. } = self;
        let (part, mut reads) = (NetDef { op: ops, ..NetDef::default() }, Vec::new());
        let mut earlier = |blob: &str| {
            reads.push(blob.to_owned());
            by_blob.get(blob).map(|id| (entries[id.0].number.into(), entries[id.0].origin))
        };
        let (names, start): (Vec<_>, _) =
            (outputs.iter().map(Blob::as_str).collect(), b.instrs().len());
        let vals = specialize_part(b, (shell, &part), &mut earlier, &names)
            .inspect_err(|_| self.depth_of_error = self.blocks.len())?;
        let mut can_fail = false;
        for instr in b.instrs().drain(start..) {
            instr.walk(&mut |instr| can_fail |= instr.can_fail || instr.op.has_effect());
        }
        Ok((Step { ops: part.op, reads, writes: outputs.to_vec() }, vals, can_fail))
    }
}

/// For each of `steps`, whether the blobs in `results` depend on it.
pub(super) fn needed<'a>(steps: &'a [Step], results: impl Iterator<Item = &'a Blob>) -> Vec<bool> {
    let mut live: FxHashSet<_> = results.collect();
    let mut needed = vec![false; steps.len()];
    for (step, is_needed) in steps.iter().zip(&mut needed).rev() {
        *is_needed = step.writes.iter().any(|blob| live.contains(blob));
        live.extend(step.reads.iter().filter(|_| *is_needed));
    }
    needed
}
