//! How each value of a loop differs between trips that run side by side, as in ISPC.

use netc_kernels::{BinaryOp, DType};
use rustc_hash::FxHashMap;

use super::Obstacle;
use crate::ir::{Access, Block, Function, Instr, Op, Type, Value};
use crate::{Target, recurse};

/// The widest step that is read as whole vectors and then shuffled.
const MAX_STEP: i64 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Uniform,
    /// It grows by the same amount from lane to lane, which may be a constant.
    Linear(Option<i64>),
    Varying,
}

pub(super) struct Shapes<'f> {
    f: &'f Function,
    shapes: FxHashMap<Value, Shape>,
    /// The bytes of the widest element that is in a vector.
    pub widest: usize,
}

impl<'f> Shapes<'f> {
    pub fn of(f: &'f Function, repeat: &Instr) -> Result<Self, Obstacle> {
        let body = &repeat.blocks[0];
        let mut found = Self { f, shapes: FxHashMap::default(), widest: 1 };
        found.set(body.params[0], Shape::Linear(Some(1)));
        body.params[1..].iter().for_each(|&total| _ = found.set(total, Shape::Varying));
        found.block(body)?;
        Ok(found)
    }

    pub fn get(&self, value: Value) -> Shape {
        self.shapes.get(&value).copied().unwrap_or(Shape::Uniform)
    }

    pub fn are_uniform(&self, values: &[Value]) -> bool {
        values.iter().all(|value| !self.shapes.contains_key(value))
    }

    /// Whether the lanes may leave an inner loop on different trips.
    pub fn diverges(&self, repeat: &Instr) -> bool {
        !self.are_uniform(&repeat.args[..3]) || !self.are_uniform(&repeat.blocks[0].results[..1])
    }

    /// How the lanes reach the elements of an access.
    pub fn access(&self, instr: &Instr, lanes: u16, is_masked: bool) -> Access {
        let scalar = instr.op.access().expect("it is a load or a store");
        let step = match self.get(instr.args[1]) {
            Shape::Linear(Some(1)) => 1,
            Shape::Linear(Some(step @ (-1 | 2..=MAX_STEP))) if !is_masked => step as i8,
            _ => 0,
        };
        Access { ty: Type { lanes, ..scalar.ty }, step, is_masked, ..scalar }
    }

    /// Whether the lanes of an access are evenly far apart, and so are quicker to touch one by one than to gather.
    pub fn is_strided(&self, instr: &Instr, target: Target) -> bool {
        let Access { ty, step, .. } = self.access(instr, 1, false);
        matches!(self.get(instr.args[1]), Shape::Linear(_))
            && step == 0
            && ty.dtype != DType::Bool
            && target != Target::Interpreter
    }

    /// Tells whether that is news.
    fn set(&mut self, value: Value, shape: Shape) -> bool {
        if shape == Shape::Varying {
            self.widest = self.widest.max(self.f.dtype(value).size());
        }
        shape != Shape::Uniform && self.shapes.insert(value, shape) != Some(shape)
    }

    /// Makes `value` vary if any of `sources` does.
    fn follow(&mut self, value: Value, sources: &[Value]) -> bool {
        !self.are_uniform(sources) && self.set(value, Shape::Varying)
    }

    fn block(&mut self, block: &Block) -> Result<(), Obstacle> {
        recurse(|| block.instrs.iter().try_for_each(|instr| self.instr(instr)))
    }

    fn instr(&mut self, instr: &Instr) -> Result<(), Obstacle> {
        let args = &instr.args[..];
        match instr.op {
            Op::Call(_) | Op::Scratch(_) | Op::Parallel { .. } => return Err(Obstacle::CallsHost),
            Op::Load(_) | Op::Store(_) if !self.are_uniform(&args[..1]) => {
                return Err(Obstacle::CallsHost);
            }
            Op::Store(_) if self.are_uniform(instr.address()) => {
                return Err(Obstacle::CarriesElements);
            }
            Op::If { .. } => {
                instr.blocks.iter().try_for_each(|arm| self.block(arm))?;
                for (at, &out) in instr.outs.iter().enumerate() {
                    self.follow(
                        out,
                        &[args[0], instr.blocks[0].results[at], instr.blocks[1].results[at]],
                    );
                }
            }
            Op::Loop(_) => self.repeat(instr)?,
            _ if self.are_uniform(args) => {}
            _ if let Some(step) = self.linear(instr) => {
                _ = self.set(instr.outs[0], Shape::Linear(step))
            }
            _ => {
                let is_stepped =
                    instr.op.access().is_some() && self.access(instr, 1, true).step != 0;
                let in_vectors = if is_stepped { &args[instr.address().len()..] } else { args };
                let sizes = in_vectors.iter().map(|&arg| self.f.dtype(arg).size());
                self.widest = sizes.fold(self.widest, usize::max);
                instr.outs.iter().for_each(|&out| _ = self.set(out, Shape::Varying));
            }
        }
        Ok(())
    }

    fn repeat(&mut self, instr: &Instr) -> Result<(), Obstacle> {
        let (body, mut has_changed) = (&instr.blocks[0], true);
        self.follow(body.params[0], &instr.args[..1]);
        while has_changed {
            self.block(body)?;
            let control = [&instr.args[..3], &body.results[..1]].concat();
            has_changed = false;
            for (at, &out) in instr.outs.iter().enumerate() {
                let sources = [&control[..], &[instr.args[at + 3], body.results[at + 1]]].concat();
                has_changed |= self.follow(body.params[at + 1], &sources);
                self.follow(out, &sources);
            }
        }
        if !self.are_uniform(&instr.args[..2]) {
            self.widest = self.widest.max(size_of::<i64>());
        }
        Ok(())
    }

    fn linear(&self, instr: &Instr) -> Option<Option<i64>> {
        let (Op::Binary(op), &[a, b]) = (instr.op, &instr.args[..]) else { return None };
        let step = |value| match self.get(value) {
            Shape::Uniform => Some(Some(0)),
            Shape::Linear(step) => Some(step),
            Shape::Varying => None,
        };
        let (of_a, of_b) = (step(a)?, step(b)?);
        let apply = |op: fn(i64, i64) -> i64, x: Option<i64>, y: Option<i64>| {
            Some(x.zip(y).map(|(x, y)| op(x, y)))
        };
        match op {
            BinaryOp::Add => apply(i64::wrapping_add, of_a, of_b),
            BinaryOp::Sub => apply(i64::wrapping_sub, of_a, of_b),
            BinaryOp::Mul if self.are_uniform(&[b]) => {
                apply(i64::wrapping_mul, of_a, self.f.known(b))
            }
            BinaryOp::Mul if self.are_uniform(&[a]) => {
                apply(i64::wrapping_mul, of_b, self.f.known(a))
            }
            _ => None,
        }
    }
}
