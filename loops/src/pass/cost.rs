//! What code costs, and so which loop of each nest gets lanes. A unit is one simple scalar
//! instruction, of which a processor does about four in a cycle.

use netc_kernels::{BinaryOp, UnaryOp};
use rustc_hash::FxHashSet;

use super::dependence::reductions;
use super::lanes::{Shape, Shapes};
use super::{Obstacle, Remark};
use crate::ir::{Block, Definition, Function, Instr, Op, Origin, Value};
use crate::{Target, recurse};

/// A larger loop is left to those inside it.
const MAX_SIZE: usize = 3000;
/// The wait for a sum of floats, which bounds the rate of a loop that carries one.
const LATENCY: f64 = 10.0;
/// Starting a vector loop, and bringing the lanes of one total together.
const ENTRY: f64 = 12.0;
const TOTAL: f64 = 24.0;
const VECTOR: f64 = 1.5;

pub(super) fn choose_lanes(function: &mut Function, target: Target, remarks: &mut Vec<Remark>) {
    let mut body = std::mem::take(&mut function.body);
    Choice { f: function, target, remarks }.block(&mut body);
    function.body = body;
}

/// The cost of one instruction on scalars, less its blocks.
pub(super) fn scalar_cost(f: &Function, instr: &Instr) -> f64 {
    use {BinaryOp::*, UnaryOp::*};
    match instr.op {
        Op::Binary(Div) | Op::Unary(Sqrt) if f.dtype(instr.args[0]).is_float() => 16.0,
        Op::Unary(Rsqrt) => 32.0,
        Op::Binary(Div | Rem | FloorDiv | Mod) if f.known(instr.args[1]).is_some() => 8.0,
        Op::Binary(Div | Rem | FloorDiv | Mod) => 32.0,
        Op::Binary(Pow | Atan2) => 160.0,
        Op::Unary(Exp | Expm1 | Log | Log1p | Sin | Cos | Tan | Tanh | Sigmoid | Erf) => 100.0,
        Op::Store(_) | Op::Position(_) | Op::Select => 2.0,
        Op::If { .. } => 4.0,
        Op::Call(_) => 200.0,
        _ => 1.0,
    }
}

/// How many trips a loop makes, or is guessed to.
pub(super) fn trips(f: &Function, repeat: &Instr) -> f64 {
    if let Some(trips) = f.trips(repeat) {
        return trips as f64;
    }
    let most = (f.most(repeat.args[1]) as f64 - f.interval(repeat.args[0]).low as f64).max(0.0);
    most.min(match f.is_counted(repeat) {
        // Bounds that come from data, as the rows of a sparse matrix do, tend to be close.
        true if is_data(f, repeat.args[1], 6) => 8.0,
        true if most <= 16384.0 => most,
        true => 128.0,
        false => 16.0,
    })
}

/// Whether an integer is at most so many steps from one that has been loaded in a loop.
fn is_data(f: &Function, value: Value, steps: u32) -> bool {
    f.form(value).terms.iter().any(|&(term, _)| match f.definition(term) {
        Definition::Opaque => f.most(term) == i64::MAX && f.depth(term) > 0,
        Definition::Pure(_, [a, b, _]) => {
            steps > 0 && (is_data(f, a, steps - 1) || is_data(f, b, steps - 1))
        }
        _ => false,
    })
}

/// How often the blocks of a branch are guessed to run.
pub(super) fn shares(op: Op) -> [f64; 2] {
    if op == (Op::If { is_rare: true }) { [0.0, 1.0] } else { [0.5; 2] }
}

struct Choice<'f> {
    f: &'f Function,
    target: Target,
    remarks: &'f mut Vec<Remark>,
}

impl Choice<'_> {
    /// Makes the best choice for each loop, and gives the cost then.
    fn block(&mut self, block: &mut Block) -> f64 {
        let cost = |instr: &mut Instr| match instr.op {
            Op::Loop(_) => recurse(|| self.repeat(instr)),
            op => {
                let own = scalar_cost(self.f, instr);
                let arms = instr.blocks.iter_mut().zip(shares(op));
                own + arms.map(|(arm, share)| share * recurse(|| self.block(arm))).sum::<f64>()
            }
        };
        block.instrs.iter_mut().map(cost).sum()
    }

    fn latency(&self, repeat: &Instr) -> f64 {
        if repeat.outs.iter().any(|&out| self.f.dtype(out).is_float()) { LATENCY } else { 0.0 }
    }

    fn repeat(&mut self, instr: &mut Instr) -> f64 {
        let Op::Loop(mut info) = instr.op else { unreachable!("it is a loop") };
        let (trips, said) = (trips(self.f, instr), self.remarks.len());
        let scalar = trips * (self.block(&mut instr.blocks[0]) + 2.0).max(self.latency(instr));
        if !info.is_independent || info.origin == Origin::Rare {
            return scalar;
        }
        match self
            .in_lanes(instr, trips)
            .and_then(|it| (it.0 < scalar).then_some(it).ok_or(Obstacle::CostsMore))
        {
            Ok((cost, lanes, parts)) => {
                self.remarks.truncate(said);
                self.absorb(&mut instr.blocks[0], lanes);
                self.remarks.push(Remark::Vectors(instr.site, Ok(lanes)));
                (info.lanes, info.parts) = (lanes, parts);
                instr.op = Op::Loop(info);
                cost
            }
            Err(obstacle) => {
                self.remarks.push(Remark::Vectors(instr.site, Err(obstacle)));
                scalar
            }
        }
    }

    /// Takes the lanes from the loops inside one that has them.
    fn absorb(&mut self, block: &mut Block, lanes: u16) {
        for instr in &mut block.instrs {
            if let Op::Loop(info) = &mut instr.op {
                (info.lanes, info.parts) = (1, 1);
                self.remarks.push(Remark::Vectors(instr.site, Ok(lanes)));
            }
            instr.blocks.iter_mut().for_each(|inner| recurse(|| self.absorb(inner, lanes)));
        }
    }

    /// The cost, the lanes, and the vectors in a trip.
    fn in_lanes(&self, repeat: &Instr, trips: f64) -> Result<(f64, u16, u8), Obstacle> {
        let (body, size) = (&repeat.blocks[0], repeat.blocks[0].size());
        if size > MAX_SIZE {
            return Err(Obstacle::CostsMore);
        }
        reductions(self.f, repeat).ok_or(Obstacle::CarriesValue)?;
        let shapes = Shapes::of(self.f, repeat)?;
        let lanes = self.target.lanes(shapes.widest);

        // Several vectors at a time hide the wait for what is carried, as far as registers last.
        let mut carried = repeat.outs.len();
        body.walk(&mut |inner| {
            if let Op::Loop(_) = inner.op {
                carried = carried.max(inner.outs.len() + usize::from(shapes.diverges(inner)));
            }
        });
        let room = (self.target.registers() - 4) / (carried + 2);
        let wanted = match (carried, size) {
            _ if self.target == Target::Interpreter => 1,
            (0, ..=12) | (1.., ..=64) if 4 * pressure(body, &shapes) <= self.target.registers() => {
                4
            }
            (_, ..=256) => 2,
            _ => 1,
        };
        let parts = 1 << wanted.min(room).min((trips / f64::from(lanes)) as usize).max(1).ilog2();

        let model = Model { choice: self, shapes, lanes, parts: f64::from(parts) };
        let (whole, rest) = ((trips / f64::from(lanes)).floor(), trips % f64::from(lanes));
        let trip = |is_masked| {
            (model.block(body, is_masked) + 2.0).max(self.latency(repeat) / model.parts)
        };
        let is_exact = self.f.trips(repeat).is_some();
        let last = if rest > 0.0 || !is_exact { trip(true) } else { 0.0 };
        let whole = if is_exact { whole } else { (whole - 0.5).max(0.0) };
        Ok((whole * trip(false) + last + ENTRY + TOTAL * repeat.outs.len() as f64, lanes, parts))
    }
}

/// About the most vectors that are live at once in a short body.
fn pressure(body: &Block, shapes: &Shapes) -> usize {
    let (mut order, mut most) = (Vec::new(), 0);
    body.walk(&mut |instr| order.push(instr));
    let mut live = FxHashSet::from_iter(body.results.iter().copied());
    for instr in order.into_iter().rev() {
        live.retain(|value| !instr.outs.contains(value));
        live.extend(&instr.args);
        most = most.max(live.iter().filter(|&&value| shapes.get(value) == Shape::Varying).count());
    }
    most
}

/// The cost of code in lanes.
struct Model<'m> {
    choice: &'m Choice<'m>,
    shapes: Shapes<'m>,
    lanes: u16,
    parts: f64,
}

impl Model<'_> {
    fn block(&self, block: &Block, is_masked: bool) -> f64 {
        recurse(|| block.instrs.iter().map(|instr| self.instr(instr, is_masked)).sum())
    }

    fn instr(&self, instr: &Instr, is_masked: bool) -> f64 {
        let (Choice { f, target, .. }, shapes, lanes) =
            (self.choice, &self.shapes, f64::from(self.lanes));
        let (scalar, is_uniform) = (scalar_cost(f, instr), shapes.are_uniform(&instr.args));
        let is_linear = |&out: &Value| matches!(shapes.get(out), Shape::Linear(_));
        match instr.op {
            Op::If { is_rare } => {
                let shares = if is_uniform || is_rare { shares(instr.op) } else { [1.0; 2] };
                let arms = instr.blocks.iter().zip(shares);
                scalar
                    + arms
                        .map(|(arm, share)| share * self.block(arm, is_masked || !is_uniform))
                        .sum::<f64>()
            }
            Op::Loop(_) => {
                let diverges = shapes.diverges(instr);
                let trip = self.block(&instr.blocks[0], is_masked || diverges) + 2.0;
                let trips = trips(f, instr) * if diverges { 1.6 } else { 1.0 };
                trips
                    * (trip + if diverges { 6.0 } else { 0.0 })
                        .max(self.choice.latency(instr) / self.parts)
            }
            _ if is_uniform || instr.outs.iter().any(is_linear) => scalar,
            // Each of its steps costs as much as a few elements.
            _ if *target == Target::Interpreter => 2.0 + lanes * scalar / 16.0,
            Op::Load(_) | Op::Store(_) => {
                let access = shapes.access(instr, self.lanes, is_masked);
                let op =
                    if let Op::Load(_) = instr.op { Op::Load(access) } else { Op::Store(access) };
                match access.step {
                    _ if !is_masked && shapes.is_strided(instr, *target) => lanes * (scalar + 1.0),
                    _ if !target.has_vector(op, access.ty.dtype) => lanes * (scalar + 3.0),
                    0 => lanes * (scalar * 4.0 + 5.0),
                    1 => scalar * VECTOR,
                    step => scalar * VECTOR * (f64::from(step.abs()) + 1.0),
                }
            }
            Op::Position(_) => 6.0 * VECTOR,
            op if !op.is_pure() || target.has_vector(op, f.dtype(instr.args[0])) => scalar * VECTOR,
            _ => lanes * (scalar + 3.0),
        }
    }
}
