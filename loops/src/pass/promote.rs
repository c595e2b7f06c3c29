//! Scalar replacement: scratch memory whose elements are named only by constants becomes values.

use netc_kernels::DType;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Function, Instr, Op, Pass, Rewriter, Value, Values};

/// An element: the old pointer, and the offset.
type Cell = (Value, i64, DType);

pub(super) fn promote(function: &Function) -> Option<Function> {
    let (mut promoted, mut escaping) = (FxHashSet::default(), Vec::new());
    function.body.walk(&mut |instr| {
        let is_named = instr.op.access().is_some() && cell(function, instr).is_some();
        let results = instr.blocks.iter().flat_map(|block| &block.results);
        escaping.extend(instr.args[usize::from(is_named)..].iter().chain(results).copied());
        promoted.extend(matches!(instr.op, Op::Scratch(_)).then(|| instr.outs[0]));
    });
    escaping.iter().chain(&function.body.results).for_each(|value| _ = promoted.remove(value));
    let (held, log, live) = Default::default();
    (!promoted.is_empty()).then(|| Promote { promoted, held, log, live }.run(function))
}

fn cell(function: &Function, access: &Instr) -> Option<Cell> {
    let address = access.address();
    let term = |axis: &[Value]| function.known(axis[0])?.checked_mul(function.known(axis[1])?);
    let offset = address[1..].chunks(2).try_fold(0i64, |sum, axis| sum.checked_add(term(axis)?))?;
    Some((address[0], offset, access.op.access()?.ty.dtype))
}

struct Promote {
    promoted: FxHashSet<Value>,
    held: FxHashMap<Cell, Value>,
    /// Each store so far, with what the cell held before.
    log: Vec<(Cell, Option<Value>)>,
    /// The pointers of the open blocks, and for each of those blocks where its own begin.
    live: (FxHashSet<Value>, Vec<Value>),
}

impl Pass for Promote {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        let cell = self.promoted_cell(r.old, instr);
        match (instr.op, cell) {
            (Op::Scratch(_), _) if self.promoted.contains(&instr.outs[0]) => {
                self.live.0.insert(instr.outs[0]);
                self.live.1.push(instr.outs[0]);
                Values::new()
            }
            (Op::Load(_), Some(cell)) => [self.read(r, cell)][..].into(),
            (Op::Store(_), Some(cell)) => {
                let value = r.get(instr.stored());
                if let Some(name) = r.old.notes.get(&cell.0).and_then(|note| note.name.as_ref()) {
                    r.b.note_name(value, &format!("{name}{}", cell.1));
                }
                self.write(cell, value);
                Values::new()
            }
            (Op::If { is_rare }, _) => self.branch(r, instr, is_rare),
            (Op::Loop(_), _) => self.repeat(r, instr),
            _ => r.copy(self, instr),
        }
    }
}

impl Promote {
    fn promoted_cell(&self, function: &Function, instr: &Instr) -> Option<Cell> {
        instr.op.access().filter(|_| self.promoted.contains(&instr.args[0]))?;
        cell(function, instr)
    }

    fn read(&self, r: &mut Rewriter, cell: Cell) -> Value {
        self.held.get(&cell).copied().unwrap_or_else(|| r.b.constant(cell.2, 0))
    }

    fn write(&mut self, cell: Cell, value: Value) {
        self.log.push((cell, self.held.insert(cell, value)));
    }

    /// Undoes what an inner block has done since `mark`, and gives what it left in the cells that outlive it.
    fn undo(&mut self, (stores, pointers): (usize, usize)) -> Vec<(Cell, Value)> {
        self.live.1.drain(pointers..).for_each(|pointer| _ = self.live.0.remove(&pointer));
        let (mut seen, mut left) = (FxHashSet::default(), Vec::new());
        for (cell, before) in self.log.split_off(stores).into_iter().rev() {
            let last = match before {
                Some(before) => self.held.insert(cell, before),
                None => self.held.remove(&cell),
            };
            left.extend(
                last.filter(|_| self.live.0.contains(&cell.0) && seen.insert(cell))
                    .map(|it| (cell, it)),
            );
        }
        left
    }

    fn mark(&self) -> (usize, usize) {
        (self.log.len(), self.live.1.len())
    }

    fn branch(&mut self, r: &mut Rewriter, instr: &Instr, is_rare: bool) -> Values {
        let (condition, mark) = (r.get(instr.args[0]), self.mark());
        let mut left = Vec::new();
        let mut arms = [true, false].map(|truth| {
            r.b.open_arm(condition, truth);
            let results = r.inline(self, &instr.blocks[usize::from(!truth)], &[]);
            left.push(FxHashMap::from_iter(self.undo(mark)));
            let mut arm = r.b.close();
            arm.results = results;
            arm
        });
        let mut cells = Vec::from_iter(left.iter().flat_map(|arm| arm.keys().copied()));
        cells.sort_unstable();
        cells.dedup();
        for (arm, left) in arms.iter_mut().zip(&left) {
            let last = |cell: &Cell| left.get(cell).copied().unwrap_or_else(|| self.read(r, *cell));
            arm.results.extend(cells.iter().map(last));
        }
        r.b.site = instr.site;
        let outs = r.b.branch(condition, is_rare, arms);
        self.keep(&cells, outs)
    }

    fn repeat(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        let (Op::Loop(info), body, mut cells) = (instr.op, &instr.blocks[0], Vec::new()) else {
            unreachable!("it is a loop")
        };
        body.walk(&mut |inner| {
            let cell =
                self.promoted_cell(r.old, inner).filter(|cell| self.live.0.contains(&cell.0));
            cells.extend(cell.filter(|_| matches!(inner.op, Op::Store(_))));
        });
        cells.sort_unstable();
        cells.dedup();
        let (mut args, mark) = (r.all(&instr.args), self.mark());
        args.extend(cells.iter().map(|&cell| self.read(r, cell)));
        let params = r.b.open_loop(args[0], args[1], args[2], &args[3..]);
        let params = self.keep(&cells, params);
        r.keep_bounds(&body.params, &params);
        let mut results = r.inline(self, body, &params);
        results.extend(cells.iter().map(|&cell| self.read(r, cell)));
        self.undo(mark);
        r.b.site = instr.site;
        let outs = r.b.close_loop_as(info, results[0], &results[1..]);
        self.keep(&cells, outs)
    }

    /// Puts the last of `values` into `cells`, and gives the others.
    fn keep(&mut self, cells: &[Cell], mut values: Values) -> Values {
        let own = values.len() - cells.len();
        cells.iter().zip(values.drain(own..)).for_each(|(&cell, value)| self.write(cell, value));
        values
    }
}
