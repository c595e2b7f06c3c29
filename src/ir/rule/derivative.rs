//! How a primitive hands the gradient of its result to its operands. Forward mode follows from that.

use std::ops::Range;

use crate::ir::{Builder, Built, Dim, Instr, Item, Op, Value};
use crate::kernels::{BinaryOp, ReduceOp, UnaryOp};

/// A lambda of the language without its keyword, as in `x, y: 1 + y * y`. It may call the built-ins
/// and the prelude's `derivatives.def`, which are differentiable, so derivatives of any order follow.
pub(crate) type Formula = &'static str;

/// Applies a formula. The front end provides this, since it takes a compiler.
pub(crate) type Formulas = fn(&mut Builder, Formula, &[Value]) -> Built<Value>;

pub(crate) type Rule<'p> = Box<dyn Fn(&mut Pullback, &mut Builder) -> Built<()> + 'p>;

pub(crate) enum Derivative<'p> {
    /// The result is no float, or is constant between its jumps.
    Zero,
    /// `rule` passes gradients to those of `operands` that need one.
    Reverse { operands: Range<usize>, rule: Rule<'p>, form: Form },
}

/// What a primitive is in its float operands, which may give forward mode a shorter way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// Always right: the tangent comes from transposing the rule.
    Any,
    /// In all of them together, so the tangent is the primitive of their tangents.
    Linear,
    /// In each while the others are fixed, as a product is.
    Multilinear,
}

impl Form {
    pub fn linear_if(is_linear: bool) -> Self {
        if is_linear { Self::Linear } else { Self::Any }
    }
}

impl<'p> Derivative<'p> {
    pub fn by(
        operands: Range<usize>,
        rule: impl Fn(&mut Pullback, &mut Builder) -> Built<()> + 'p,
    ) -> Self {
        Self::Reverse { operands, rule: Box::new(rule), form: Form::Any }
    }

    pub fn with_form(self, form: Form) -> Self {
        match self {
            Self::Zero => self,
            Self::Reverse { operands, rule, .. } => Self::Reverse { operands, rule, form },
        }
    }

    /// `gradient` gives that of the operand at a position, and is called only if that needs one.
    pub fn of_each(
        operands: Range<usize>,
        gradient: impl Fn(&mut Pullback, &mut Builder, usize) -> Built<Gradient> + 'p,
    ) -> Self {
        Self::by(operands.clone(), move |cx, b| {
            for at in operands.clone() {
                if cx.adjoints.is_active(cx.arg(at)) {
                    let dx = gradient(cx, b, at)?;
                    cx.adjoints.add(b, cx.arg(at), dx)?;
                }
            }
            Ok(())
        })
    }

    /// For a primitive whose first operand is its only float.
    pub fn of_first(
        gradient: impl Fn(&mut Pullback, &mut Builder) -> Built<Gradient> + 'p,
    ) -> Self {
        Self::of_each(0..1, move |cx, b, _| gradient(cx, b))
    }
}

/// Which zeros of a gradient mean "has no effect", and so must stay zero whatever they meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Zeros {
    None,
    /// Of elements that were not read. Elementwise rules keep them.
    Unused,
    /// Of elements that `where`, a mask or a branch did not select. Products keep them too, at a price.
    Unselected,
}

impl Zeros {
    pub fn of_sum(self, other: Self) -> Self {
        if self.min(other) == Self::None { Self::None } else { self.max(other) }
    }
}

/// Has the shape of its value. That of a list is a sparse list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Gradient {
    pub value: Value,
    pub zeros: Zeros,
}

impl Gradient {
    pub fn with(self, value: Value) -> Self {
        Self { value, ..self }
    }

    /// The chain rule's product. A zero that means "has no effect" stays, even where `slope` is NaN.
    pub fn times(self, b: &mut Builder, slope: Value) -> Built<Self> {
        let is_plain =
            self.zeros == Zeros::None || b.known_number(slope).is_some_and(f64::is_finite);
        let reciprocal = b.expr(slope).filter(|it| {
            it.op == Op::Binary(BinaryOp::Div) && b.known_number(it.args[0]) == Some(1.0)
        });
        Ok(self.with(match reciprocal {
            _ if !is_plain => b.binary(BinaryOp::Chain, self.value, slope)?,
            Some(reciprocal) => b.binary(BinaryOp::Div, self.value, reciprocal.args[1])?,
            None => b.binary(BinaryOp::Mul, self.value, slope)?,
        }))
    }

    pub fn negated(self, b: &mut Builder) -> Built<Self> {
        Ok(self.with(b.unary(UnaryOp::Neg, self.value)?))
    }

    /// `value`, which is this gradient with some elements left out.
    pub fn thinned(self, value: Value) -> Self {
        Self { value, zeros: self.zeros.max(Zeros::Unused) }
    }
}

/// The backward pass being built.
pub(crate) trait Adjoints {
    /// Whether a primal value needs a gradient.
    fn is_active(&self, primal: Value) -> bool;

    /// A primal value as the backward pass can read it. Only one that is then used is saved.
    fn recall(&mut self, b: &mut Builder, primal: Value) -> Built<Value>;

    /// A size of a primal tensor, which need not be saved for it.
    fn size(&mut self, b: &mut Builder, primal: Value, axis: usize) -> Built<Value>;

    fn add(&mut self, b: &mut Builder, to: Value, gradient: Gradient) -> Built<()>;

    /// Adds the gradient of `to[items]`.
    fn add_part(
        &mut self,
        b: &mut Builder,
        to: Value,
        items: Vec<Item>,
        gradient: Gradient,
    ) -> Built<()>;
}

/// One primal instruction, and the gradient `dy` of its result. A rule may ask for the types of the
/// instruction's values, but must recall those that it computes with.
pub(crate) struct Pullback<'c> {
    pub instr: &'c Instr,
    pub dy: Gradient,
    pub adjoints: &'c mut dyn Adjoints,
    pub formulas: Formulas,
    /// False if `dy` is a tangent on its way through an elementwise rule, which must not sum it.
    pub sums: bool,
}

impl Pullback<'_> {
    pub fn arg(&self, at: usize) -> Value {
        self.instr.args[at]
    }

    pub fn result(&self) -> Value {
        self.instr.outs[0]
    }

    pub fn recall(&mut self, b: &mut Builder, primal: Value) -> Built<Value> {
        self.adjoints.recall(b, primal)
    }

    pub fn recall_all(&mut self, b: &mut Builder, primal: &[Value]) -> Built<Vec<Value>> {
        primal.iter().map(|&value| self.recall(b, value)).collect()
    }

    pub fn shape(&mut self, b: &mut Builder, primal: Value) -> Built<Vec<Value>> {
        (0..b.rank(primal)).map(|axis| self.adjoints.size(b, primal, axis)).collect()
    }

    /// A formula of values that the backward pass can read.
    pub fn compute(&self, b: &mut Builder, formula: Formula, args: &[Value]) -> Built<Value> {
        (self.formulas)(b, formula, args)
    }

    /// The gradient that a formula gives for `dy` and some `primal` values, in that order.
    pub fn apply(
        &mut self,
        b: &mut Builder,
        formula: Formula,
        primal: &[Value],
    ) -> Built<Gradient> {
        let args = [vec![self.dy.value], self.recall_all(b, primal)?].concat();
        Ok(self.dy.with(self.compute(b, formula, &args)?))
    }

    /// `dy` times the slope that a formula gives for some `primal` values.
    pub fn times_slope(
        &mut self,
        b: &mut Builder,
        slope: Formula,
        primal: &[Value],
    ) -> Built<Gradient> {
        let args = self.recall_all(b, primal)?;
        let slope = self.compute(b, slope, &args)?;
        self.dy.times(b, slope)
    }

    /// For a formula's `times`: a constant that says whether a zero of `dy` is a number like any other.
    pub fn is_dense(&self, b: &mut Builder) -> Value {
        b.bool(self.dy.zeros == Zeros::None)
    }

    /// Sums `gradient` over the axes along which `operand` was broadcast to the primal's `dims`.
    pub fn unbroadcast(
        &mut self,
        b: &mut Builder,
        gradient: Value,
        dims: &[Dim],
        operand: Value,
    ) -> Built<Value> {
        let own = b.dims(operand).to_vec();
        let Some(added) = dims.len().checked_sub(own.len()) else {
            let (gradient, shape) = (b.with_rank(gradient, own.len())?, self.shape(b, operand)?);
            return b.emit(Op::SumTo, &[&[gradient], &shape[..]].concat());
        };
        let (mut stretched, mut unsure) = (0u32, false);
        for (axis, (own, wide)) in own.iter().zip(&dims[added..]).enumerate() {
            stretched |= u32::from(own.is_one() && !wide.is_one()) << axis;
            unsure |= own.constant().is_none() && !own.is_same(wide);
        }
        let leading = ((1u64 << added) - 1) as u32;
        let mut sum = gradient;
        if leading | stretched != 0 {
            sum = b.reduce(
                ReduceOp::Sum,
                sum,
                leading | stretched.unbounded_shl(added as u32),
                false,
            )?;
            sum = b.expand(sum, stretched.into())?;
        }
        if unsure {
            let shape = self.shape(b, operand)?;
            sum = b.emit(Op::SumTo, &[&[sum], &shape[..]].concat())?;
        }
        Ok(sum)
    }
}
