//! Removes instructions, and values that branches and loops pass on, if nothing needs them.

use crate::ir::{Block, Function, Instr, Op, Origin, Value, Values};
use crate::recurse;

const NONE: u32 = u32::MAX;

pub(super) fn remove(function: &mut Function) {
    let mut search = Search {
        instrs: Vec::new(),
        definers: vec![(NONE, 0); function.values.len()],
        live: Liveness { instrs: Vec::new(), values: vec![false; function.values.len()] },
        pending: function.body.results.to_vec(),
    };
    search.number(&function.body, NONE);
    for at in 0..search.instrs.len() {
        // A user's loop may never end, which can be seen.
        let op = search.instrs[at].0.op;
        if op.has_effect() || matches!(op, Op::Loop(info) if info.origin == Origin::User) {
            search.keep(at as u32);
        }
    }
    search.finish();
    let live = search.live;
    live.sweep(&mut function.body, &mut 0);
}

struct Search<'f> {
    /// In the order of the text, each with the number of the one around it.
    instrs: Vec<(&'f Instr, u32)>,
    /// By value, its instruction and its place among the results of that.
    definers: Vec<(u32, u32)>,
    live: Liveness,
    pending: Vec<Value>,
}

struct Liveness {
    instrs: Vec<bool>,
    values: Vec<bool>,
}

impl<'f> Search<'f> {
    fn number(&mut self, block: &'f Block, parent: u32) {
        for instr in &block.instrs {
            let at = self.instrs.len() as u32;
            self.instrs.push((instr, parent));
            self.live.instrs.push(false);
            let carried = instr.blocks.iter().flat_map(|body| body.params.iter().skip(1).zip(0..));
            for (value, place) in instr.outs.iter().zip(0..).chain(carried) {
                self.definers[value.index()] = (at, place);
            }
            instr.blocks.iter().for_each(|inner| recurse(|| self.number(inner, at)));
        }
    }

    fn keep(&mut self, mut at: u32) {
        while at != NONE && !std::mem::replace(&mut self.live.instrs[at as usize], true) {
            let (instr, parent) = self.instrs[at as usize];
            match instr.op {
                Op::Loop(_) => {
                    self.pending.extend(instr.args[..3].iter().chain(&instr.blocks[0].results[..1]))
                }
                _ => self.pending.extend(&instr.args),
            }
            at = parent;
        }
    }

    fn finish(&mut self) {
        while let Some(value) = self.pending.pop() {
            let (at, place) = self.definers[value.index()];
            if std::mem::replace(&mut self.live.values[value.index()], true) || at == NONE {
                continue;
            }
            self.keep(at);
            let (instr, place) = (self.instrs[at as usize].0, place as usize);
            match instr.op {
                Op::If { .. } => {
                    self.pending.extend(instr.blocks.iter().map(|arm| arm.results[place]))
                }
                Op::Loop(_) => self.pending.extend([
                    instr.outs[place],
                    instr.args[place + 3],
                    instr.blocks[0].results[place + 1],
                ]),
                _ => {}
            }
        }
    }
}

impl Liveness {
    fn sweep(&self, block: &mut Block, next: &mut usize) {
        block.instrs.retain_mut(|instr| {
            let is_live = self.instrs[*next];
            *next += 1;
            instr.blocks.iter_mut().for_each(|inner| recurse(|| self.sweep(inner, next)));
            if is_live && !instr.blocks.is_empty() {
                self.thin(instr);
            }
            is_live
        });
    }

    fn thin(&self, instr: &mut Instr) {
        let outs = instr.outs.clone();
        let thin = |values: &mut Values| {
            let mut places =
                values.len().checked_sub(outs.len()).map_or(0, |kept| -(kept as isize))..;
            values.retain(|_| {
                let place = places.next().and_then(|place| usize::try_from(place).ok());
                place.is_none_or(|place| self.values[outs[place].index()])
            });
        };
        thin(&mut instr.outs);
        instr.blocks.iter_mut().for_each(|block| thin(&mut block.results));
        if let Op::Loop(_) = instr.op {
            thin(&mut instr.args);
            thin(&mut instr.blocks[0].params);
        }
    }
}
