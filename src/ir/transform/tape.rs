//! Turning each `Restore` into a list that the primal pushes to and the adjoint pops, carried
//! through the control flow of both. A tape is known by the primal value that it saves.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::slice;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Built, Dim, Instr, ListOp, Op, SiteId, TensorType, Type, Value};
use crate::kernels::DType;

/// A tape passes through every level around its value, which in a long chain of `elif`s would make
/// quadratic work. So from this depth on, the values of one type share a tape.
const SHARING_DEPTH: usize = 32;

/// Each tape's list as it is at some point of a block.
type Lists = FxHashMap<Value, Value>;

/// Puts `primal`, which was taken from the end of the open block, back there.
pub(super) fn thread(b: &mut Builder, primal: Vec<Instr>, adjoint: &mut Vec<Instr>) -> Built<()> {
    if adjoint.iter().all(|instr| instr.blocks.is_empty()) {
        b.put_back(primal);
        return Ok(());
    }
    let wanted = wanted_tapes(b, adjoint);
    b.taped_depth = primal.iter().map(|it| depth(it, &wanted)).fold(b.taped_depth, usize::max);
    // A new tape goes before its first user, so its sizes must not share what is computed after that.
    b.set_later(&primal, true);
    b.set_later(adjoint, true);
    let mut threader =
        Threader { b, wanted, shared: FxHashMap::default(), passing: VecDeque::new() };
    let (mut lists, mut outcome) = (Lists::default(), Ok(()));
    for mut instr in primal {
        threader.share(&instr, 1, &mut FxHashMap::default());
        for tape in threader.survey(&instr) {
            match threader.new_tape(tape, &instr) {
                Ok(list) => drop(lists.insert(tape, list)),
                Err(problem) => outcome = Err(problem),
            }
        }
        outcome = outcome.and_then(|()| threader.spend());
        if outcome.is_ok() {
            threader.carry(&mut instr, &mut lists);
        }
        threader.b.set_later(slice::from_ref(&instr), false);
        threader.b.instrs().push(instr);
    }
    threader.b.set_later(adjoint, false);
    outcome.inspect_err(|_| adjoint.clear())?;
    for instr in adjoint {
        threader.survey(instr);
        threader.carry(instr, &mut lists);
    }
    Ok(())
}

/// The tapes whose values the adjoint reads. Sizes count as read, because types may mention them.
pub(super) fn wanted_tapes(b: &Builder, adjoint: &[Instr]) -> FxHashSet<Value> {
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

/// The most loops, from `instr` inward, that are around one of `saved`.
pub(super) fn depth(instr: &Instr, saved: &FxHashSet<Value>) -> usize {
    fn around(instr: &Instr, saved: &FxHashSet<Value>) -> Option<usize> {
        let within = |block: &Block| {
            let own = defined(block).any(|value| saved.contains(&value)).then_some(0);
            block
                .instrs
                .iter()
                .filter_map(|inner| recurse(|| around(inner, saved)))
                .chain(own)
                .max()
        };
        Some(instr.blocks.iter().filter_map(within).max()? + usize::from(instr.op == Op::Loop))
    }
    around(instr, saved).unwrap_or(0)
}

fn restored(instr: &Instr) -> Option<Value> {
    if let Op::Restore(tape) = instr.op { Some(Value(tape as u32)) } else { None }
}

pub(super) fn defined(block: &Block) -> impl Iterator<Item = Value> {
    block.params.iter().chain(block.instrs.iter().flat_map(|instr| &instr.outs)).copied()
}

struct Threader<'b> {
    b: &'b mut Builder,
    /// The values to save, and for those that share a tape, the first of them.
    wanted: FxHashSet<Value>,
    shared: FxHashMap<Value, Value>,
    /// The tapes that pass through each instruction with blocks, in the order of a walk.
    passing: VecDeque<BTreeSet<Value>>,
}

impl Threader<'_> {
    fn tape_of(&self, saved: Value) -> Value {
        self.shared.get(&saved).copied().unwrap_or(saved)
    }

    /// Gives the deep values in the blocks of `instr`, which are at `depth`, a tape for each type.
    fn share(
        &mut self,
        instr: &Instr,
        depth: usize,
        tapes: &mut FxHashMap<(DType, Vec<Dim>), Value>,
    ) {
        for block in &instr.blocks {
            for saved in
                defined(block).filter(|it| depth >= SHARING_DEPTH && self.wanted.contains(it))
            {
                let dims = self.b.dims(saved).iter().map(|dim| self.b.visible_dim(dim)).collect();
                self.shared
                    .insert(saved, *tapes.entry((self.b.dtype(saved), dims)).or_insert(saved));
            }
            block.instrs.iter().for_each(|inner| recurse(|| self.share(inner, depth + 1, tapes)));
        }
    }

    /// The tapes that the blocks of `instr` push to or pop. Notes them for [`Threader::carry`].
    fn survey(&mut self, instr: &Instr) -> BTreeSet<Value> {
        let (mut found, at) = (BTreeSet::new(), self.passing.len());
        if instr.blocks.is_empty() {
            return found;
        }
        self.passing.push_back(BTreeSet::new());
        for block in &instr.blocks {
            let saved = defined(block).chain(block.instrs.iter().filter_map(restored));
            found.extend(saved.filter(|it| self.wanted.contains(it)).map(|it| self.tape_of(it)));
            block.instrs.iter().for_each(|inner| found.extend(recurse(|| self.survey(inner))));
        }
        self.passing[at].clone_from(&found);
        found
    }

    /// Counts the work of carrying what has been surveyed, there and back.
    fn spend(&mut self) -> Built<()> {
        self.b.spend(2 * self.passing.iter().map(BTreeSet::len).sum::<usize>())
    }

    /// An empty list that keeps the sizes that are known before `user` runs.
    fn new_tape(&mut self, saved: Value, user: &Instr) -> Built<Value> {
        let TensorType { dtype, dims } = self.b.tensor(saved).clone();
        let (mut known, mut sizes) = (smallvec::SmallVec::new(), Vec::new());
        for dim in &dims {
            let lasting = self.b.visible_dim(dim) != Dim::Unknown;
            let size = lasting.then(|| self.b.materialize(dim)).transpose()?;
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
        if instr.blocks.is_empty() {
            return;
        }
        let tapes = self.passing.pop_front().expect("it has been surveyed");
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
        block
            .instrs
            .retain(|instr| restored(instr).is_none_or(|saved| self.wanted.contains(&saved)));
        // A block pushes last and in order, so it must pop a shared tape first and in reverse.
        let shared =
            |instr: &Instr| restored(instr).filter(|saved| self.shared.contains_key(saved));
        if !self.shared.is_empty() {
            block.instrs.sort_by_key(|instr| Reverse(shared(instr)));
        }
        for instr in &mut block.instrs {
            match restored(instr).map(|saved| self.tape_of(saved)) {
                Some(tape) => {
                    let full = lists[&tape];
                    let outs = [self.next_list(lists, tape), instr.outs[0]];
                    *instr = Instr::new(Op::List(ListOp::Pop), &[full], &outs, instr.site);
                }

                None => self.carry(instr, lists),
            }
        }
        let mut saved: Vec<_> =
            defined(block).filter(|value| self.wanted.contains(value)).collect();
        saved.sort_by_key(|value| self.shared.contains_key(value).then_some(*value));
        for value in saved {
            let tape = self.tape_of(value);
            let (args, longer) = ([lists[&tape], value], self.next_list(lists, tape));
            block.instrs.push(Instr::new(Op::List(ListOp::Push), &args, &[longer], site));
        }
    }
}
