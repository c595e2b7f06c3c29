//! Finds which int64 values are addresses, and of what. A value that this misses is cast where it is used.

use netc_kernels::{BinaryOp, DType};
use rustc_hash::FxHashMap;

use super::{CType, Callees, Term};
use crate::ir::{Function, Instr, Op, Value};

pub(super) struct Types<'f> {
    f: &'f Function,
    addresses: FxHashMap<Value, CType>,
    /// A forest of the values that may hold the same object.
    parents: FxHashMap<Value, Value>,
    has_changed: bool,
}

impl<'f> Types<'f> {
    pub fn of(f: &'f Function, params: &[Term], callees: &dyn Callees) -> Self {
        let (addresses, parents) = Default::default();
        let mut types = Self { f, addresses, parents, has_changed: true };
        f.body.params.iter().zip(params).for_each(|(&param, term)| types.set(param, term.ty));
        // A handle may start a loop as a constant.
        while std::mem::take(&mut types.has_changed) {
            f.body.walk(&mut |instr| types.instr(instr, callees));
        }
        types
    }

    pub fn get(&self, value: Value) -> CType {
        self.addresses.get(&value).copied().unwrap_or(CType::Number(self.f.dtype(value)))
    }

    pub fn is_address(&self, value: Value) -> bool {
        self.addresses.contains_key(&value)
    }

    /// One value for all that may hold the same object.
    pub fn class(&self, mut value: Value) -> Value {
        while let Some(&parent) = self.parents.get(&value) {
            value = parent;
        }
        value
    }

    fn set(&mut self, value: Value, ty: CType) {
        if !matches!(ty, CType::Number(_)) && !self.is_address(value) {
            self.addresses.insert(value, ty);
            self.has_changed = true;
        }
    }

    fn flow(&mut self, from: Value, to: Value) {
        match self.get(from) {
            CType::Constants(dtype) => self.set(to, CType::Elements(dtype)),
            ty => self.set(to, ty),
        }
        let classes = [from, to].map(|value| self.class(value));
        if matches!(self.get(from), CType::Object(..)) && classes[0] != classes[1] {
            self.parents.insert(classes[0].max(classes[1]), classes[0].min(classes[1]));
        }
    }

    fn flow_all(&mut self, from: &[Value], to: &[Value]) {
        from.iter().zip(to).for_each(|(&from, &to)| self.flow(from, to));
    }

    fn instr(&mut self, instr: &Instr, callees: &dyn Callees) {
        let (args, outs) = (&instr.args[..], &instr.outs[..]);
        match instr.op {
            Op::Scratch(_) => {
                let dtype = self.f.notes.get(&outs[0]).and_then(|note| note.elements);
                self.set(outs[0], CType::Elements(dtype.unwrap_or(DType::Int64)));
            }
            Op::Call(call) => {
                let types = callees.result_types(call.callee, args.first().map(|&it| self.get(it)));
                outs.iter().zip(types).for_each(|(&out, ty)| self.set(out, ty));
                // It may give back the object that it changes.
                if let (1.., Some(&out)) = (call.handles, outs.first())
                    && self.get(out) == self.get(args[0])
                {
                    self.flow(args[0], out);
                }
            }
            Op::Load(_)
                if let (CType::Object(..), Some(word)) =
                    (self.get(args[0]), self.f.known(args[1])) =>
            {
                self.set(outs[0], callees.member(word).1)
            }
            Op::Binary(BinaryOp::Add | BinaryOp::Sub) if let Some(at) = self.base(instr) => {
                self.set(outs[0], self.get(args[at]))
            }
            Op::Select => args[1..].iter().for_each(|&arg| self.flow(arg, outs[0])),
            Op::If { .. } => instr.blocks.iter().for_each(|arm| self.flow_all(&arm.results, outs)),
            Op::Loop(_) => {
                let body = &instr.blocks[0];
                self.flow_all(&args[3..], &body.params[1..]);
                self.flow_all(&body.results[1..], &body.params[1..]);
                self.flow_all(&body.params[1..], outs);
            }
            _ => {}
        }
    }

    /// Which operand of a sum or a difference is the address that it moves.
    pub fn base(&self, instr: &Instr) -> Option<usize> {
        match (instr.op, self.is_address(instr.args[0]), self.is_address(instr.args[1])) {
            (_, true, false) => Some(0),
            (Op::Binary(BinaryOp::Add), false, true) => Some(1),
            _ => None,
        }
    }
}
