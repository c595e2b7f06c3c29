//! Short ways to write ONNX's operators. They mean what ONNX says, which is not always what netc
//! does. Arithmetic on constant sizes is folded.

use std::ops;

use super::graph::Attribute::{Int, Ints, Text};
use super::graph::{Attributes, Constant, Graph, Kind, Source, Wire};
use super::proto::data_type;
use crate::kernels::{BinaryOp, Bits, DType, scalar};

/// A wire, or a number that takes the dtype of the wire it meets.
pub(crate) trait Operand<'g> {
    fn beside(self, other: Wire<'g>) -> Wire<'g>;
}

impl<'g> Operand<'g> for Wire<'g> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'g> Operand<'g> for i64 {
    fn beside(self, other: Wire<'g>) -> Wire<'g> {
        other.g.scalar(other.dtype(), scalar::cast(DType::Int64, other.dtype())(self as Bits))
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, other: Wire<'g>) -> Wire<'g> {
        other.g.scalar(other.dtype(), scalar::cast(DType::Float64, other.dtype())(self.to_bits()))
    }
}

impl Graph {
    pub fn scalar(&self, dtype: DType, bits: Bits) -> Wire<'_> {
        self.constant(dtype, &[], vec![bits])
    }

    pub fn int(&self, n: i64) -> Wire<'_> {
        self.scalar(DType::Int64, n as Bits)
    }

    pub fn bool(&self, truth: bool) -> Wire<'_> {
        self.scalar(DType::Bool, truth.into())
    }

    pub fn ints(&self, numbers: impl IntoIterator<Item = i64>) -> Wire<'_> {
        let elements: Vec<_> = numbers.into_iter().map(|n| n as Bits).collect();
        self.constant(DType::Int64, &[elements.len() as i64], elements)
    }

    pub fn axes(&self, axes: &[usize]) -> Wire<'_> {
        self.ints(axes.iter().map(|&axis| axis as i64))
    }

    /// The vector of some int64 scalars.
    pub fn vector<'g>(&'g self, scalars: &[Wire<'g>]) -> Wire<'g> {
        let runs = scalars.chunk_by(|a, b| a.known().and(b.known()).is_some());
        let part = |run: &[Wire<'g>]| match run[0].known() {
            Some(_) => self.ints(run.iter().filter_map(|scalar| scalar.known())),
            None => run[0].unsqueeze(&[0]),
        };
        if scalars.is_empty() { self.ints([]) } else { concat(&Vec::from_iter(runs.map(part)), 0) }
    }

    pub fn zeros<'g>(&'g self, dtype: DType, sizes: &[Wire<'g>]) -> Wire<'g> {
        self.scalar(dtype, 0).expand(sizes)
    }
}

pub(crate) fn concat<'g>(parts: &[Wire<'g>], axis: usize) -> Wire<'g> {
    match *parts {
        [only] => only,
        _ => parts[0].with("Concat", &parts[1..], &[("axis", Int(axis as i64))], parts[0].rank()),
    }
}

pub(crate) fn product<'g>(g: &'g Graph, sizes: &[Wire<'g>]) -> Wire<'g> {
    sizes.iter().fold(g.int(1), |product, &size| product * size)
}

impl<'g> Wire<'g> {
    pub fn kind(self) -> Kind {
        self.g.facts.borrow()[self.id].kind.clone()
    }

    pub fn dtype(self) -> DType {
        self.g.facts.borrow()[self.id].kind.dtype
    }

    pub fn rank(self) -> usize {
        self.g.facts.borrow()[self.id].kind.sizes.len()
    }

    /// The value of a constant bool or integer of rank 0.
    pub fn known(self) -> Option<i64> {
        match &self.g.facts.borrow()[self.id].source {
            Source::Constant(Constant::Bits(bits)) if self.rank() == 0 => {
                (!self.dtype().is_float()).then_some(bits[0] as i64)
            }
            _ => None,
        }
    }

    /// The value of a constant float of one element.
    pub fn known_float(self) -> Option<f64> {
        match &self.g.facts.borrow()[self.id].source {
            Source::Constant(Constant::Bits(bits))
                if self.dtype().is_float() && bits.len() == 1 =>
            {
                Some(f64::from_bits(scalar::cast(self.dtype(), DType::Float64)(bits[0])))
            }
            _ => None,
        }
    }

    /// A number with this wire's dtype.
    pub fn number(self, number: impl Operand<'g>) -> Self {
        number.beside(self)
    }

    /// An operator on this wire and `more`, whose result is of `kind`.
    pub fn giving(self, op: &'static str, more: &[Self], named: Attributes, kind: Kind) -> Self {
        self.g.node(op, &[&[self], more].concat(), named, [kind])
    }

    /// One whose result has this wire's dtype.
    pub fn with(self, op: &'static str, more: &[Self], named: Attributes, rank: usize) -> Self {
        self.giving(op, more, named, Kind::new(self.dtype(), rank))
    }

    /// One whose result has this wire's type.
    pub fn like(self, op: &'static str, more: &[Self]) -> Self {
        self.giving(op, more, &[], self.kind())
    }

    pub fn map(self, op: &'static str) -> Self {
        self.like(op, &[])
    }

    /// An operator that broadcasts two operands.
    pub fn zip(self, op: &'static str, other: impl Operand<'g>, named: Attributes) -> Self {
        let other = other.beside(self);
        self.with(op, &[other], named, self.rank().max(other.rank()))
    }

    /// As [`Wire::zip`], for an operator that on constant integers means what `same` does.
    fn folded(self, op: &'static str, same: BinaryOp, other: impl Operand<'g>) -> Self {
        let other = other.beside(self);
        let dtype = if same.is_comparison() { DType::Bool } else { self.dtype() };
        match (same, self.known(), other.known()) {
            (_, Some(a), Some(b)) if scalar::check_integer_operand(same, b).is_ok() => {
                self.g.scalar(dtype, scalar::binary(same, self.dtype())(a as Bits, b as Bits))
            }
            (BinaryOp::Add, Some(0), _) | (BinaryOp::Mul, Some(1), _) => other,
            (BinaryOp::Add | BinaryOp::Sub, _, Some(0)) => self,
            (BinaryOp::Mul | BinaryOp::Div, _, Some(1)) => self,
            _ => self.giving(op, &[other], &[], Kind::new(dtype, self.rank().max(other.rank()))),
        }
    }

    pub fn is_nan(self) -> Self {
        self.giving("IsNaN", &[], &[], Kind { dtype: DType::Bool, ..self.kind() })
    }

    pub fn cast(self, dtype: DType) -> Self {
        match self.known() {
            _ if dtype == self.dtype() => self,
            Some(n) => self.g.scalar(dtype, scalar::cast(self.dtype(), dtype)(n as Bits)),
            None => self.cast_to(data_type(dtype), Kind { dtype, ..self.kind() }),
        }
    }

    pub fn cast_to(self, data_type: i32, kind: Kind) -> Self {
        self.giving("Cast", &[], &[("to", Int(data_type.into()))], kind)
    }

    /// This, or `instead` where `condition` holds.
    pub fn unless(self, condition: Self, instead: impl Operand<'g>) -> Self {
        let instead = instead.beside(self);
        if self.dtype() == DType::Bool {
            // ONNX Runtime has no `Where` for bools.
            return (condition & instead) | (!condition & self);
        }
        if !self.dtype().is_core() {
            // Nor for some of these.
            let [this, instead] = [self, instead].map(|side| side.cast(self.dtype().carrier()));
            return this.unless(condition, instead).cast(self.dtype());
        }
        let rank = condition.rank().max(instead.rank()).max(self.rank());
        condition.giving("Where", &[instead, self], &[], Kind::new(self.dtype(), rank))
    }

    pub fn shape(self) -> Self {
        self.giving("Shape", &[], &[], Kind::sized(DType::Int64, vec![Some(self.rank() as i64)]))
    }

    pub fn size(self, axis: usize) -> Self {
        match self.kind().sizes[axis] {
            Some(size) => self.g.int(size),
            None => self.shape().gather(0, self.g.int(axis as i64)),
        }
    }

    pub fn sizes(self) -> Vec<Self> {
        (0..self.rank()).map(|axis| self.size(axis)).collect()
    }

    /// How many elements it has.
    pub fn count(self) -> Self {
        product(self.g, &self.sizes())
    }

    /// The int64 positions from zero up to this.
    pub fn iota(self) -> Self {
        let kind = Kind::sized(DType::Int64, vec![self.known().map(|count| count.max(0))]);
        self.g.int(0).giving("Range", &[self, self.g.int(1)], &[], kind)
    }

    pub fn reshape(self, sizes: &[Self]) -> Self {
        if self.sizes() == sizes {
            return self;
        }
        self.reshape_to(self.g.vector(sizes), self.resized(sizes))
    }

    /// Without `allowzero`, a size of 0 would mean "as before".
    pub fn reshape_to(self, shape: Self, kind: Kind) -> Self {
        let is_filled = kind.sizes.iter().all(|&size| size > Some(0));
        let named = [("allowzero", Int(1))];
        self.giving("Reshape", &[shape], if is_filled { &[] } else { &named }, kind)
    }

    pub fn flatten(self) -> Self {
        self.reshape(&[self.count()])
    }

    /// Broadcasts to `sizes`, which it is known to fit.
    pub fn expand(self, sizes: &[Self]) -> Self {
        if self.sizes() == sizes {
            return self;
        }
        self.giving("Expand", &[self.g.vector(sizes)], &[], self.resized(sizes))
    }

    /// Broadcasts to `sizes`, less any extra leading axes of size 1, or fails. `Expand` alone
    /// would stretch a 1 in `sizes` too.
    pub fn stretch(self, sizes: &[Self]) -> Self {
        if self.rank() == 0 || self.sizes() == sizes {
            return self.expand(sizes);
        }
        let shape = self.g.vector(sizes);
        let wide = self.with("Expand", &[shape], &[], self.rank().max(sizes.len()));
        wide.reshape_to(shape, self.resized(sizes))
    }

    fn resized(self, sizes: &[Self]) -> Kind {
        Kind::sized(self.dtype(), sizes.iter().map(|size| size.known()).collect())
    }

    /// Puts an axis of size 1 at each of these rising positions of the result.
    pub fn unsqueeze(self, axes: &[usize]) -> Self {
        let mut kind = self.kind();
        axes.iter().for_each(|&axis| kind.sizes.insert(axis, Some(1)));
        if axes.is_empty() {
            self
        } else {
            self.giving("Unsqueeze", &[self.g.axes(axes)], &[], kind)
        }
    }

    pub fn transpose(self, order: &[usize]) -> Self {
        if order.is_sorted() {
            return self;
        }
        let sizes = self.kind().sizes;
        let kind = Kind::sized(self.dtype(), order.iter().map(|&axis| sizes[axis]).collect());
        self.giving("Transpose", &[], &[("perm", Ints(signed(order)))], kind)
    }

    /// Moves the run of `axes` so that it starts at `to`.
    pub fn move_axes(self, axes: ops::Range<usize>, to: usize) -> Self {
        let mut order: Vec<_> = (0..self.rank()).filter(|axis| !axes.contains(axis)).collect();
        order.splice(to..to, axes);
        self.transpose(&order)
    }

    pub fn gather(self, axis: usize, positions: Self) -> Self {
        let mut kind = self.kind();
        kind.sizes.splice(axis..=axis, positions.kind().sizes);
        self.giving("Gather", &[positions], &[("axis", Int(axis as i64))], kind)
    }

    /// NumPy's `take_along_axis`, on the last.
    pub fn gather_elements(self, positions: Self) -> Self {
        self.with("GatherElements", &[positions], &[("axis", Int(-1))], self.rank())
    }

    /// Writes `values` at `positions`, which has their shape. `reduction` merges repeated ones.
    pub fn scatter(self, axis: usize, [positions, values]: [Self; 2], how: &'static str) -> Self {
        let named = [("axis", Int(axis as i64)), ("reduction", Text(how))];
        self.giving("ScatterElements", &[positions, values], &named, self.kind())
    }

    /// The rows for which the vector `kept` is true.
    pub fn compress(self, kept: Self) -> Self {
        self.with("Compress", &[kept], &[("axis", Int(0))], self.rank())
    }

    pub fn slice(self, axis: usize, start: Self, stop: Self) -> Self {
        let bounds = [self.g.vector(&[start]), self.g.vector(&[stop]), self.g.axes(&[axis])];
        self.with("Slice", &bounds, &[], self.rank())
    }

    /// Adds `starts` and `ends` elements of `fill` to the axes from `first` on.
    pub fn pad(self, first: usize, starts: &[Self], ends: &[Self], fill: impl Operand<'g>) -> Self {
        let mut pads = vec![self.g.int(0); 2 * self.rank()];
        pads[first..][..starts.len()].copy_from_slice(starts);
        pads[self.rank() + first..][..ends.len()].copy_from_slice(ends);
        self.with("Pad", &[self.g.vector(&pads), fill.beside(self)], &[], self.rank())
    }

    pub fn reduce(self, op: &'static str, axes: &[usize], keep: bool) -> Self {
        if axes.is_empty() {
            return self;
        }
        let rank = self.rank() - if keep { 0 } else { axes.len() };
        self.with(op, &[self.g.axes(axes)], &[("keepdims", Int(keep.into()))], rank)
    }

    /// Whether some bool along `axes` is true.
    pub fn any(self, axes: &[usize], keep: bool) -> Self {
        match axes {
            [] => self,
            _ => self.cast(DType::Int32).reduce("ReduceMax", axes, keep).gt(0),
        }
    }

    pub fn anywhere(self) -> Self {
        self.any(&Vec::from_iter(0..self.rank()), false)
    }
}

pub(crate) fn signed(sizes: &[usize]) -> Vec<i64> {
    sizes.iter().map(|&size| size as i64).collect()
}

macro_rules! methods {
    ($($name:ident $op:literal $same:ident,)*) => {
        impl<'g> Wire<'g> {$(
            pub fn $name(self, other: impl Operand<'g>) -> Self {
                self.folded($op, BinaryOp::$same, other)
            }
        )*}
    };
}
methods! {
    max "Max" Max, min "Min" Min,
    eq "Equal" Eq, lt "Less" Lt, le "LessOrEqual" Le, gt "Greater" Gt, ge "GreaterOrEqual" Ge,
}

macro_rules! operators {
    ($($Trait:ident $name:ident $op:literal $same:ident,)*) => {$(
        impl<'g, T: Operand<'g>> ops::$Trait<T> for Wire<'g> {
            type Output = Self;

            fn $name(self, other: T) -> Self {
                self.folded($op, BinaryOp::$same, other)
            }
        }
    )*};
}
operators! {
    Add add "Add" Add, Sub sub "Sub" Sub, Mul mul "Mul" Mul, Div div "Div" Div,
    BitAnd bitand "And" And, BitOr bitor "Or" Or, BitXor bitxor "Xor" Xor,
}

impl ops::Neg for Wire<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map("Neg")
    }
}

impl ops::Not for Wire<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.known().map_or_else(|| self.map("Not"), |truth| self.g.bool(truth == 0))
    }
}
