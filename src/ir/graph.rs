//! Values, their types, and the blocks of instructions that compute them.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::SmallVec;

use super::{Dim, Op};
use crate::diagnostic::{Diagnostic, Origin, Span, recurse};
use crate::kernels::{Array, Bits, DType, Dims, Outcome, to_usize};
use crate::kernels::{Cause, Fault};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Value(pub u32);

pub(crate) type Values = SmallVec<[Value; 4]>;
pub(crate) type Shape = SmallVec<[Dim; 3]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TensorType {
    pub dtype: DType,
    pub dims: Shape,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Tensor(TensorType),
    List(TensorType),
    /// A tensor whose dtype or rank is known only when the net runs.
    Boxed,
    /// Weights laid out for a kernel. Only plans have these.
    Prepared,
}

impl TensorType {
    pub fn new(dtype: DType, dims: impl IntoIterator<Item = Dim>) -> Self {
        Self { dtype, dims: dims.into_iter().collect() }
    }

    pub fn scalar(dtype: DType) -> Self {
        Self::new(dtype, [])
    }

    pub fn of(array: &Array) -> Self {
        Self::new(array.dtype(), array.shape().iter().map(|&size| size.into()))
    }

    /// Whether it has exactly one element, which is real, and so can live in a register.
    pub fn is_single(&self) -> bool {
        self.dims.iter().all(Dim::is_one) && !self.dtype.is_complex()
    }

    pub fn exact_shape(&self) -> Option<Dims> {
        self.dims.iter().map(|dim| dim.constant().map(to_usize)).collect()
    }

    /// An empty axis counts as one, since a kernel may still walk the others.
    pub fn most_bytes(&self) -> f64 {
        let sizes = self.dims.iter().map(|dim| dim.constant().unwrap_or(1).max(1) as f64);
        sizes.product::<f64>() * self.dtype.size() as f64
    }

    pub fn exact_len(&self) -> Option<usize> {
        Dim::product(&self.dims).constant().map(to_usize)
    }
}

impl Type {
    /// The tensor's type, or that of the list's elements.
    pub fn element(&self) -> Option<&TensorType> {
        match self {
            Self::Tensor(tensor) | Self::List(tensor) => Some(tensor),
            Self::Boxed | Self::Prepared => None,
        }
    }

    pub fn is_single(&self) -> bool {
        matches!(self, Self::Tensor(tensor) if tensor.is_single())
    }

    pub fn holds_floats(&self) -> bool {
        self.element().is_none_or(|tensor| tensor.dtype.is_inexact())
    }

    /// The same type with each size passed through `change`.
    pub fn map_dims(&self, mut change: impl FnMut(usize, &Dim) -> Dim) -> Self {
        let mut changed = self.clone();
        if let Self::Tensor(tensor) | Self::List(tensor) = &mut changed {
            for (axis, dim) in tensor.dims.iter_mut().enumerate() {
                *dim = change(axis, dim);
            }
        }
        changed
    }
}

/// A constant belongs to no block. One of a single real element is always `Single`.
#[derive(Clone, Debug)]
pub(crate) enum Constant {
    Single(Bits),
    Array(Arc<Array<'static>>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SiteId(pub u32);

/// The operator of the net that an instruction came from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Site {
    pub operator: &'static str,
    pub origin: Option<Origin>,
    /// The operator spelled out, for a net that has no source.
    pub listing: Option<Arc<str>>,
    /// For `row[j]` that is read as `x[i, j]`, how many leading positions the operator does not have.
    pub borrowed_positions: usize,
    /// The innermost of the calls that led there and that are not in the net's source map.
    pub callers: Option<Arc<Caller>>,
}

/// A call that was made when specialising.
#[derive(Debug)]
pub(crate) struct Caller {
    pub span: Span,
    pub callee: Box<str>,
    pub outer: Option<Arc<Caller>>,
}

/// The most such calls that a report shows.
const MAX_CALLERS: usize = 4;

impl Site {
    /// The error for a fault of one of its instructions.
    #[cold]
    pub fn report(&self, fault: Fault) -> Diagnostic {
        let mut cause = fault.into_cause();
        if let Cause::Index { axis, .. } = &mut cause {
            *axis = axis.saturating_sub(self.borrowed_positions);
        }
        self.locate(Diagnostic::caused(&cause))
    }

    pub fn locate(&self, diagnostic: Diagnostic) -> Diagnostic {
        match (self.origin, &self.listing) {
            (Some(origin), _) => {
                let calls =
                    std::iter::successors(self.callers.as_deref(), |call| call.outer.as_deref());
                let shown = |report: Diagnostic, call: &Caller| {
                    report.related(call.span, format!("in this call of `{}`", call.callee))
                };
                calls.take(MAX_CALLERS).fold(diagnostic.at(origin), shown)
            }
            (None, Some(listing)) => diagnostic.note(format!("in {listing}")),
            (None, None) => diagnostic,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Instr {
    pub op: Op,
    pub args: Values,
    pub outs: Values,
    pub blocks: Vec<Block>,
    pub site: SiteId,
    /// Its operands have not been proved to suit it, so it must run where it stands.
    pub can_fail: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Block {
    pub params: Vec<Value>,
    pub instrs: Vec<Instr>,
    pub results: Vec<Value>,
}

impl Instr {
    pub fn new(op: Op, args: &[Value], outs: &[Value], site: SiteId) -> Self {
        Self { op, args: args.into(), outs: outs.into(), blocks: Vec::new(), site, can_fail: false }
    }

    /// Visits this instruction and every one inside it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Instr)) {
        visit(self);
        for block in &self.blocks {
            recurse(|| block.walk(visit));
        }
    }

    /// The values from outside that its blocks read, in order of first use.
    pub fn captures(&self) -> Vec<Value> {
        let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
        for block in &self.blocks {
            block.find_captures(&mut seen, &mut found);
        }
        found
    }

    pub fn is_checkpoint(&self) -> bool {
        self.op == Op::Custom && self.blocks.len() == 1
    }

    pub fn is_inverse(&self) -> bool {
        self.op == Op::Custom && self.blocks.len() == 4
    }

    /// Its arguments, then its captures.
    pub fn reads(&self) -> impl Iterator<Item = Value> + '_ {
        self.args.iter().copied().chain(self.captures())
    }
}

impl Block {
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Instr)) {
        self.instrs.iter().for_each(|instr| instr.walk(visit));
    }

    /// The values from outside that it reads, in order of first use.
    pub fn captures(&self) -> Vec<Value> {
        let mut found = Vec::new();
        self.find_captures(&mut FxHashSet::default(), &mut found);
        found
    }

    fn find_captures(&self, seen: &mut FxHashSet<Value>, found: &mut Vec<Value>) {
        seen.extend(&self.params);
        for instr in &self.instrs {
            found.extend(instr.args.iter().filter(|&&value| seen.insert(value)));
            for block in &instr.blocks {
                recurse(|| block.find_captures(seen, found));
            }
            seen.extend(&instr.outs);
        }
        found.extend(self.results.iter().filter(|&&value| seen.insert(value)));
    }
}

/// Blocks nest as deeply as `elif` chains are long.
impl Clone for Block {
    fn clone(&self) -> Self {
        let instrs = recurse(|| self.instrs.clone());
        Self { params: self.params.clone(), instrs, results: self.results.clone() }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if !self.instrs.is_empty() {
            recurse(|| self.instrs.clear());
        }
    }
}

/// The tables that instructions refer to.
#[derive(Debug, Default)]
pub(crate) struct Graph {
    /// Each type once, and by value its place there.
    types: IndexSet<Type, FxBuildHasher>,
    type_ids: Vec<u32>,
    constants: Vec<Option<Constant>>,
    pub sites: Vec<Site>,
}

impl Graph {
    pub fn add_value(&mut self, of: Type, constant: Option<Constant>) -> Value {
        self.type_ids.push(self.types.insert_full(of).0 as u32);
        self.constants.push(constant);
        Value(self.type_ids.len() as u32 - 1)
    }

    pub fn value_count(&self) -> usize {
        self.type_ids.len()
    }

    pub(super) fn retype(&mut self, value: Value, to: Type) {
        self.type_ids[value.0 as usize] = self.types.insert_full(to).0 as u32;
    }

    pub fn type_of(&self, value: Value) -> &Type {
        &self.types[self.type_ids[value.0 as usize] as usize]
    }

    /// The type of a tensor, or of a list's elements.
    pub fn tensor(&self, value: Value) -> &TensorType {
        self.type_of(value).element().expect("the value has a static type")
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.tensor(value).dtype
    }

    pub fn dims(&self, value: Value) -> &[Dim] {
        &self.tensor(value).dims
    }

    pub fn rank(&self, value: Value) -> usize {
        self.dims(value).len()
    }

    pub fn is_single(&self, value: Value) -> bool {
        self.type_of(value).is_single()
    }

    pub fn is_list(&self, value: Value) -> bool {
        matches!(self.type_of(value), Type::List(_))
    }

    pub fn constant(&self, value: Value) -> Option<&Constant> {
        self.constants[value.0 as usize].as_ref()
    }

    pub fn constant_array(&self, value: Value) -> Option<Outcome<Array<'static>>> {
        Some(match self.constant(value)? {
            Constant::Single(bits) => Array::scalar(self.dtype(value), *bits, self.rank(value)),
            Constant::Array(array) => Ok(Array::clone(array)),
        })
    }

    pub fn bits(&self, value: Value) -> Option<Bits> {
        match self.constant(value)? {
            Constant::Single(bits) => Some(*bits),
            Constant::Array(_) => None,
        }
    }

    /// The value of a constant bool or integer of one element.
    pub fn known_int(&self, value: Value) -> Option<i64> {
        self.bits(value).filter(|_| !self.dtype(value).is_float()).map(|bits| bits as i64)
    }

    /// The value of any constant of one element.
    pub fn known_number(&self, value: Value) -> Option<f64> {
        let bits = self.bits(value)?;
        Some(f64::from_bits(crate::kernels::scalar::cast(self.dtype(value), DType::Float64)(bits)))
    }

    pub fn site(&self, id: SiteId) -> &Site {
        &self.sites[id.0 as usize]
    }
}
