//! Tapes that stay short: a loop becomes a loop over *segments* of its trips, each a checkpoint.
//!
//! The way back tapes one segment at a time, and may cut that again. After `c` cuts, `n` trips take
//! memory in proportion to the root `c + 1` of `n`, and run `c + 1` times.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Primal, draws, is_counted, tape};
use crate::diagnostic::recurse;
use crate::ir::rule::{Formula, Formulas, Gradient, Zeros};
use crate::ir::{
    Block, Builder, Built, Dim, Instr, ListOp, Op, ProblemKind, Rewind, Rewrite, Substitution,
    Type, Value,
};
use crate::kernels::{BinaryOp, DType};

/// Stands for the trips of an inner loop that are not known before the outer one starts.
const GUESSED_TRIPS: f64 = 16.0;
const MAX_CUTS: u8 = 4;

/// The trips of the next segment, if `count` are left. A checkpoint takes the memory of `unit` trips'
/// tape, so each segment is shorter than the last by the room that one more checkpoint takes.
const LENGTH: Formula = "count, unit, runs, factorial: \
    ceil(runs * float64(count) / (factorial * float64(count) / unit) ** (1 / runs))";

/// How many times the loops that have tapes are cut, by the number of loops around them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Thrift([u8; 3]);

impl Thrift {
    /// What to try if this takes too much memory, where loops with tapes nest `depth` deep.
    pub fn next(self, depth: usize) -> Option<Self> {
        let (Self(mut all), cuts) = (self, self.0[0]);
        match all.iter_mut().take(depth).find(|own| **own == 0) {
            Some(uncut) => *uncut = cuts.max(1),
            None if depth > 0 && cuts < MAX_CUTS => all = [2 * cuts, 0, 0],
            None => return None,
        }
        Some(Self(all))
    }

    fn at(self, depth: usize) -> u8 {
        self.0.get(depth).copied().unwrap_or(0)
    }

    /// What is left for a segment of a loop at `depth`.
    fn within(self, depth: usize) -> Self {
        Self(std::array::from_fn(|at| self.at(depth + at) - u8::from(at == 0)))
    }
}

/// By the first result of a segment's checkpoint, how the way back cuts it.
pub(super) type Segments = FxHashMap<Value, Thrift>;

impl Primal {
    pub(super) fn cut(&mut self, b: &mut Builder, results: &[Value], thrift: Thrift) -> Built<()> {
        if thrift == Thrift::default() {
            return Ok(());
        }
        // Only a way back tells what goes on the tapes.
        let mut primal = b.instrs()[self.start..].to_vec();
        let seeds = results.iter().map(|&value| (value, Gradient { value, zeros: Zeros::Unused }));
        let seeds = Vec::from_iter(seeds);
        let saved = match b.scoped(|b| self.walk_back(b, &mut primal, &seeds)) {
            Ok((trial, _)) => tape::wanted_tapes(b, &trial.block.instrs),
            Err(problem) if problem.kind == ProblemKind::Limit => return Err(problem),
            Err(_) => return Ok(()),
        };
        let (substitution, segments) = Default::default();
        let mut cutter =
            Cutter { saved, thrift, depth: 0, segments, substitution, formulas: self.formulas };
        self.revise(b, &mut cutter, |this, _, instr| this.has_tape(instr))?;
        self.segments = cutter.segments;
        Ok(())
    }
}

struct Cutter {
    saved: FxHashSet<Value>,
    thrift: Thrift,
    /// How many loops are around the current instruction.
    depth: usize,
    segments: Segments,
    substitution: Substitution,
    formulas: Formulas,
}

impl Rewrite for Cutter {
    fn substitution(&mut self) -> &mut Substitution {
        &mut self.substitution
    }

    fn instr(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        if self.thrift.at(self.depth) > 0 && self.has_tape(instr) && self.can_cut(b, instr) {
            return b.trusting(|b| self.cut(b, instr, args));
        }
        let inside = usize::from(instr.op == Op::Loop);
        self.depth += inside;
        let outs = self.copy(b, instr, args);
        self.depth -= inside;
        outs
    }
}

impl Cutter {
    fn has_tape(&self, instr: &Instr) -> bool {
        instr.op == Op::Loop && tape::depth(instr, &self.saved) > 0
    }

    /// A checkpoint cannot hold a list, so the loop may only append to its own and read older ones.
    fn can_cut(&self, b: &Builder, repeat: &Instr) -> bool {
        let (body, mut is_typed) = (&repeat.blocks[0], true);
        body.walk(&mut |it| is_typed &= !matches!(it.op, Op::Box | Op::Unbox | Op::Dynamic(_)));
        let lasts = |value: Value| match b.type_of(value) {
            Type::Tensor(_) => true,
            Type::List(_) => self.substitution.get(value) == value,
            Type::Boxed | Type::Prepared => false,
        };
        let can_carry = |at: usize| match b.type_of(body.params[at]) {
            Type::List(_) => appended(body, body.params[at]) == Some(at),
            of => matches!(of, Type::Tensor(_)),
        };
        is_typed
            && repeat.captures().into_iter().all(lasts)
            && (1..body.params.len()).all(can_carry)
    }

    fn cut(&mut self, b: &mut Builder, repeat: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        let (body, is_counted) = (&repeat.blocks[0], is_counted(b, repeat));
        let runs = self.thrift.at(self.depth) + 1;
        let mut weights = vec![self.unit(b, body, &args[2..])?];
        let factorial = (1..=runs).map(f64::from).product();
        weights.extend([runs.into(), factorial].map(|it| b.number(DType::Float64, it)));
        let (zero, most) = (b.int(0), b.reshape(args[0], &[])?);
        let goes_on = |b: &mut Builder, condition, done| {
            let is_short = b.binary(BinaryOp::Lt, done, most)?;
            let condition = b.reshape(condition, &[])?;
            b.binary(BinaryOp::And, condition, is_short)
        };
        let first = [&[most, goes_on(b, args[1], zero)?, zero], &args[2..]].concat();
        let last = b.repeat_while(&first, &mut |b, params| {
            let (done, state) = (params[1], &params[2..]);
            let left = b.binary(BinaryOp::Sub, most, done)?;
            // Where the end is not known, the segments grow instead.
            let count = if is_counted { left } else { b.with_number(BinaryOp::Add, done, 1)? };
            let length = (self.formulas)(b, LENGTH, &[&[count], &weights[..]].concat())?;
            let length = b.cast(length, DType::Int64)?;
            let length = b.binary(BinaryOp::Min, length, left)?;
            let outs = self.segment(b, body, [done, length], state)?;
            let done = b.binary(BinaryOp::Add, done, outs[0])?;
            let mut next = vec![goes_on(b, outs[1], done)?, done];
            for (&before, &after) in state.iter().zip(&outs[2..]) {
                next.push(if b.is_list(before) { extended(b, before, after)? } else { after });
            }
            Ok(next)
        })?;
        Ok(last[1..].to_vec())
    }

    /// Gives the trips made, the last condition, and the state, whose lists have only the new items.
    fn segment(
        &mut self,
        b: &mut Builder,
        body: &Block,
        [start, length]: [Value; 2],
        state: &[Value],
    ) -> Built<Vec<Value>> {
        let generator = draws(body).then(|| Rewind::read(b)).transpose()?;
        let outs = b.checkpoint(|b| {
            generator.into_iter().try_for_each(|state| Rewind::to(b, state))?;
            let always = b.bool(true);
            let mut first = vec![length, always, always];
            for &value in state {
                let element = b.tensor(value).clone();
                first.push(if b.is_list(value) { b.empty_list(&element)? } else { value });
            }
            let last = b.repeat_while(&first, &mut |b, params| {
                let trip = b.binary(BinaryOp::Add, start, params[0])?;
                let results =
                    self.substitution.inline(b, body, &[&[trip], &params[2..]].concat())?;
                let condition = b.reshape(results[0], &[])?;
                Ok([&[condition; 2], &results[1..]].concat())
            })?;
            Ok(last.into_vec())
        })?;
        self.segments.insert(outs[0], self.thrift.within(self.depth));
        Ok(outs)
    }

    /// How many trips put as much on the tapes as the `state` holds.
    fn unit(&self, b: &mut Builder, body: &Block, state: &[Value]) -> Built<Value> {
        let mut sizes = vec![b.number(DType::Float64, size_of::<i64>() as f64)];
        for &value in state {
            if !b.is_list(value) {
                let count = b.element_count(value)?;
                sizes.push(bytes(b, count, b.dtype(value))?);
            }
        }
        let held = b.sum_of(&sizes)?;
        let taped = self.taped(b, body, body.params[0], held)?;
        let taped = b.with_number(BinaryOp::Max, taped, 1)?;
        b.binary(BinaryOp::Div, held, taped)
    }

    /// About the bytes that one run of `block` saves. A tensor whose size depends on a value from
    /// `trip` on counts as `unknown`.
    fn taped(&self, b: &mut Builder, block: &Block, trip: Value, unknown: Value) -> Built<Value> {
        let known = |b: &mut Builder, dim: &Dim| {
            let is_older = *dim != Dim::Unknown && dim.all_values(&|value| value < trip);
            is_older.then(|| b.materialize_with(dim, &self.substitution)).transpose()
        };
        let mut terms = vec![b.number(DType::Float64, 0.0)];
        for value in tape::defined(block).filter(|value| self.saved.contains(value)) {
            terms.push(match known(b, &Dim::product(b.dims(value)))? {
                Some(count) => bytes(b, count, b.dtype(value))?,
                None => unknown,
            });
        }
        for instr in &block.instrs {
            let mut times = b.number(DType::Float64, 1.0);
            if instr.op == Op::Loop {
                let is_plain = is_counted(b, instr) && b.rank(instr.args[0]) == 0;
                let most = if is_plain { b.dim_of(instr.args[0]) } else { Dim::Unknown };
                times = match known(b, &most)? {
                    Some(most) => b.cast(most, DType::Float64)?,
                    None => b.number(DType::Float64, GUESSED_TRIPS),
                };
            }
            for inner in &instr.blocks {
                let once = recurse(|| self.taped(b, inner, trip, unknown))?;
                terms.push(b.binary(BinaryOp::Mul, once, times)?);
            }
        }
        b.sum_of(&terms)
    }
}

fn bytes(b: &mut Builder, count: Value, dtype: DType) -> Built<Value> {
    let count = b.cast(count, DType::Float64)?;
    b.with_number(BinaryOp::Mul, count, dtype.size() as f64)
}

fn extended(b: &mut Builder, list: Value, more: Value) -> Built<Value> {
    let count = b.list(ListOp::Len, &[more])?;
    let longer = b.repeat(count, &[list], &mut |b, position, carried| {
        let item = b.list(ListOp::Get, &[more, position])?;
        Ok(vec![b.list(ListOp::Push, &[carried[0], item])?])
    })?;
    Ok(longer[0])
}

/// Which result of `block` is `list`, if the block does nothing with it but append.
fn appended(block: &Block, list: Value) -> Option<usize> {
    let mut versions = vec![list];
    for instr in &block.instrs {
        let (list, mut reads) = (*versions.last()?, Vec::from_iter(instr.reads()));
        reads.retain(|value| versions.contains(value));
        if reads.is_empty() {
            continue;
        }
        let inside = |block, list| recurse(|| appended(block, list));
        let place = match instr.op {
            _ if reads != [list] => None,
            Op::List(ListOp::Push) => Some(0),
            Op::If => inside(&instr.blocks[0], list)
                .filter(|&place| inside(&instr.blocks[1], list) == Some(place)),
            Op::Loop => {
                let (body, place) = (&instr.blocks[0], position(&instr.args[1..], list)?);
                inside(body, body.params[place]).filter(|&same| same == place)
            }
            _ => None,
        };
        versions.push(instr.outs[place?]);
    }
    let given = block.results.iter().filter(|value| versions.contains(value)).count();
    position(&block.results, *versions.last()?).filter(|_| given == 1)
}

fn position(values: &[Value], wanted: Value) -> Option<usize> {
    values.iter().position(|&value| value == wanted)
}
