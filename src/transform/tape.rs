//! Turning each `Restore` into a list that the primal pushes to and the adjoint pops, carried
//! through the control flow of both. A tape is known by the primal value that it saves.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Built, Dim, Instr, ListOp, Op, SiteId, TensorType, Type, Value};

/// Each tape's list as it is at some point of a block.
type Lists = FxHashMap<Value, Value>;

/// The primal is the open block from `start`.
pub(super) fn thread(b: &mut Builder, start: usize, adjoint: &mut Vec<Instr>) -> Built<()> {
    let mut threader = Threader { tapes: wanted_tapes(b, adjoint), b };
    let (mut lists, mut outcome) = (Lists::default(), Ok(()));
    for mut instr in threader.b.instrs().split_off(start) {
        for tape in threader.tapes_in(&instr) {
            match threader.new_tape(tape, &instr) {
                Ok(list) => drop(lists.insert(tape, list)),
                Err(problem) => outcome = Err(problem),
            }
        }
        if outcome.is_ok() {
            threader.carry(&mut instr, &mut lists);
        }
        threader.b.instrs().push(instr);
    }
    outcome.inspect_err(|_| adjoint.clear())?;
    adjoint.iter_mut().for_each(|instr| threader.carry(instr, &mut lists));
    Ok(())
}

/// The tapes whose values the adjoint reads. Sizes count as read, because types may mention them.
fn wanted_tapes(b: &Builder, adjoint: &[Instr]) -> FxHashSet<Value> {
    let (mut read, mut restores) = (FxHashSet::<Value>::default(), Vec::new());
    for instr in adjoint {
        instr.walk(&mut |instr| {
            read.extend(
                instr.args.iter().chain(instr.blocks.iter().flat_map(|block| &block.results)),
            );
            restores.extend(restored(instr).map(|tape| (tape, instr.outs[0])));
        });
    }
    restores.retain(|&(_, out)| read.contains(&out) || b.dtype(out).is_int());
    restores.into_iter().map(|(tape, _)| tape).collect()
}

fn restored(instr: &Instr) -> Option<Value> {
    if let Op::Restore(tape) = instr.op { Some(Value(tape as u32)) } else { None }
}

fn defined(block: &Block) -> impl Iterator<Item = Value> {
    block.params.iter().chain(block.instrs.iter().flat_map(|instr| &instr.outs)).copied()
}

struct Threader<'b> {
    b: &'b mut Builder,
    tapes: FxHashSet<Value>,
}

impl Threader<'_> {
    /// The tapes that the blocks of `instr` push to or pop.
    fn tapes_in(&self, instr: &Instr) -> BTreeSet<Value> {
        let mut found = BTreeSet::new();
        instr.walk(&mut |instr| {
            let candidates = instr.blocks.iter().flat_map(defined).chain(restored(instr));
            found.extend(candidates.filter(|value| self.tapes.contains(value)));
        });
        found
    }

    /// An empty list that keeps the sizes that are known before `user` runs.
    fn new_tape(&mut self, saved: Value, user: &Instr) -> Built<Value> {
        let TensorType { dtype, dims } = self.b.tensor(saved).clone();
        let (mut known, mut sizes) = (smallvec::SmallVec::new(), Vec::new());
        for dim in &dims {
            let lasting = self.b.visible_dim(dim) != Dim::Unknown;
            let size = lasting.then(|| self.b.materialize(dim)).transpose()?;
            // The builder may share a size that is only computed further down.
            let size = size.filter(|&size| size < saved || self.b.constant(size).is_some());
            known.push(size.is_some());
            sizes.extend(size);
        }
        let site = std::mem::replace(&mut self.b.site, user.site);
        let list = self.b.list(ListOp::New { dtype, known }, &sizes);
        self.b.site = site;
        list
    }

    fn next_list(&mut self, lists: &mut Lists, tape: Value) -> Value {
        let of: Type = self.b.type_of(lists[&tape]).clone();
        let list = self.b.local(of);
        lists.insert(tape, list);
        list
    }

    /// Passes the tapes that the blocks of `instr` use into them and out again.
    fn carry(&mut self, instr: &mut Instr, lists: &mut Lists) {
        let tapes = self.tapes_in(instr);
        let before: Lists = tapes.iter().map(|tape| (*tape, lists[tape])).collect();
        for block in &mut instr.blocks {
            let mut inner = before.clone();
            if instr.op == Op::Loop {
                instr.args.extend(tapes.iter().map(|tape| before[tape]));
                block.params.extend(tapes.iter().map(|&tape| self.next_list(&mut inner, tape)));
            }
            recurse(|| self.block(block, &mut inner, instr.site));
            block.results.extend(tapes.iter().map(|tape| inner[tape]));
        }
        instr.outs.extend(tapes.iter().map(|&tape| self.next_list(lists, tape)));
    }

    fn block(&mut self, block: &mut Block, lists: &mut Lists, site: SiteId) {
        block.instrs.retain(|instr| restored(instr).is_none_or(|tape| self.tapes.contains(&tape)));
        for instr in &mut block.instrs {
            match restored(instr) {
                Some(tape) => {
                    let full = lists[&tape];
                    let outs = [self.next_list(lists, tape), instr.outs[0]];
                    *instr = Instr::new(Op::List(ListOp::Pop), &[full], &outs, instr.site);
                }
                None if instr.blocks.is_empty() => {}
                None => self.carry(instr, lists),
            }
        }
        let saved: Vec<_> = defined(block).filter(|value| self.tapes.contains(value)).collect();
        for value in saved {
            let args = [lists[&value], value];
            let longer = self.next_list(lists, value);
            block.instrs.push(Instr::new(Op::List(ListOp::Push), &args, &[longer], site));
        }
    }
}
