//! Folding the constant per-channel maps that follow a convolution into its weights and bias.

use crate::ir::rule::Resources;
use crate::ir::{Builder, Dim, Instr, Op, SiteId, Value};
use crate::kernels::Tag;
use crate::kernels::{Array, BinaryOp, DType, Operand, ReduceOp, Workers};

/// Filters may take no memory, so their number alone must not decide how much planning takes.
pub(super) const MOST_CHANNELS: i64 = 1 << 14;

/// A larger factor is applied to finished sums, since their terms might overflow where they do not.
pub(super) const MOST_GAIN: f64 = (1 << 24) as f64;

/// `gain * y + shift`, for each channel.
pub(super) struct Layer {
    gains: Vec<f64>,
    shifts: Vec<f64>,
    /// The largest size among each filter's weights, once a gain has needed them.
    peaks: Option<Vec<f64>>,
}

/// Whether `dims`, broadcast to `rank` axes, vary only with the channel.
pub(super) fn is_per_channel(dims: &[Dim], rank: usize) -> bool {
    (rank - dims.len()..).zip(dims).all(|(axis, dim)| axis == 1 || dim.is_one())
}

impl Layer {
    pub fn identity(channels: usize) -> Self {
        Self { gains: vec![1.0; channels], shifts: vec![0.0; channels], peaks: None }
    }

    /// Appends `y op other`, or `other op y`, if that is a finite constant map that `weights` can take.
    pub fn then(
        &mut self,
        b: &Builder,
        weights: Value,
        op: BinaryOp,
        other: Value,
        is_left: bool,
    ) -> bool {
        let Some(numbers) =
            numbers(b, other).filter(|numbers| numbers.iter().all(|x| x.is_finite()))
        else {
            return false;
        };
        let can_scale = b.constant(weights).is_some() && !numbers.contains(&0.0);
        let step: fn(f64) -> (f64, f64) = match (op, is_left) {
            (BinaryOp::Add, _) => |x| (1.0, x),
            (BinaryOp::Sub, true) => |x| (1.0, -x),
            (BinaryOp::Mul, _) if can_scale => |x| (x, 0.0),
            (BinaryOp::Div, true) if can_scale => |x| (x.recip(), 0.0),
            _ => return false,
        };
        let channels = self.gains.iter().zip(&self.shifts).zip(numbers.iter().cycle());
        let composed = channels.map(|((gain, shift), &x)| {
            let (factor, term) = step(x);
            (gain * factor, shift * factor + term)
        });
        let (gains, shifts): (Vec<_>, Vec<_>) = composed.unzip();
        if gains.iter().any(|gain| gain.abs() > MOST_GAIN)
            || shifts.iter().any(|shift| shift.abs() > f32::MAX.into())
        {
            return false;
        }
        if gains != self.gains && !self.keeps_digits(b, weights, &gains) {
            return false;
        }
        (self.gains, self.shifts) = (gains, shifts);
        true
    }

    /// Whether, in each scaled filter, the weights that matter beside its largest are normal floats.
    fn keeps_digits(&mut self, b: &Builder, weights: Value, gains: &[f64]) -> bool {
        let range = match b.dtype(weights).tag() {
            Tag::Float32 => f64::from(f32::MIN_POSITIVE / f32::EPSILON)..=f32::MAX.into(),
            Tag::Float64 => f64::MIN_POSITIVE / f64::EPSILON..=f64::MAX,
            _ => return false,
        };
        self.peaks = self.peaks.take().or_else(|| peaks(b, weights));
        let fits =
            |(&peak, gain): (&f64, &f64)| peak == 0.0 || range.contains(&(peak * gain.abs()));
        self.peaks.as_ref().is_some_and(|peaks| peaks.iter().zip(gains).all(fits))
    }

    pub fn has_bias(&self) -> bool {
        self.shifts.iter().any(|&shift| shift != 0.0)
    }

    pub fn bias(&self, b: &mut Builder, weights: Value) -> Option<Value> {
        self.has_bias().then(|| column(b, &self.shifts, b.dtype(weights), 1))
    }

    /// The scaled weights: a constant, or for want of memory the result of one more of `instrs`.
    pub fn weights(
        &self,
        b: &mut Builder,
        weights: Value,
        site: SiteId,
        instrs: &mut Vec<Instr>,
    ) -> Value {
        if self.gains.iter().all(|&gain| gain == 1.0) {
            return weights;
        }
        let (op, args) = (
            Op::Binary(BinaryOp::Mul),
            [weights, column(b, &self.gains, b.dtype(weights), b.rank(weights))],
        );
        folded(b, &op, &args).map(|scaled| b.array(scaled)).unwrap_or_else(|| {
            let scaled = b.local(b.type_of(weights).clone());
            instrs.push(Instr::new(op, &args, &[scaled], site));
            scaled
        })
    }
}

/// `None` for an operand that is large only because it is broadcast.
fn folded(b: &Builder, op: &Op, args: &[Value]) -> Option<Array<'static>> {
    let is_real = |array: &Array| !array.is_broadcast() || array.len() <= MOST_CHANNELS as usize;
    let operands =
        args.iter().map(|&arg| b.constant_array(arg)?.ok().filter(is_real).map(Operand::Owned));
    op.eval(&mut operands.collect::<Option<Vec<_>>>()?, Resources::pure(&Workers::new(1))).ok()
}

fn peaks(b: &Builder, weights: Value) -> Option<Vec<f64>> {
    let [most, least] = [ReduceOp::Max, ReduceOp::Min].map(|op| {
        let op = Op::Reduce { op, axes: b.all_axes(weights) & !1, keep: false };
        let extremes = Operand::Owned(folded(b, &op, &[weights])?);
        Op::Cast(DType::Float64)
            .eval(&mut [extremes], Resources::pure(&Workers::new(1)))
            .ok()?
            .into_contiguous()
            .ok()
    });
    let (most, least) = (most?, least?);
    let pairs = most.as_slice::<f64>()?.iter().zip(least.as_slice::<f64>()?);
    Some(pairs.map(|(most, least)| most.max(-least)).collect())
}

fn numbers(b: &Builder, constant: Value) -> Option<Vec<f64>> {
    let wide = match b.dtype(constant) {
        DType::Float64 => b.constant_array(constant)?.ok()?,
        _ => folded(b, &Op::Cast(DType::Float64), &[constant])?,
    };
    Some(wide.into_contiguous().ok()?.as_slice()?.to_vec())
}

/// A constant of `rank` axes, which has `numbers` along the first.
fn column(b: &mut Builder, numbers: &[f64], dtype: DType, rank: usize) -> Value {
    let mut shape = vec![1; rank];
    shape[0] = numbers.len();
    let array = match dtype.tag() {
        Tag::Float64 => Array::from_vec(&shape, numbers.to_vec()),
        Tag::Float32 => Array::from_vec(&shape, numbers.iter().map(|&x| x as f32).collect()),
        _ => unreachable!("only floats are scaled"),
    };
    b.array(array.expect("the shape has room for the numbers"))
}
