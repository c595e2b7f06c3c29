//! Operations on vectors, in GNU C. A mask is a vector of integers that fills a register, with -1 for true.

use netc_kernels::{BinaryOp, DType, UnaryOp};

use super::operation::{constant, helper, symbol};
use super::statement::Printer;
use super::syntax::{CType, Expr};
use crate::Target;
use crate::ir::{Access, Definition, Instr, Op, Type, Value};

impl Type {
    /// The type that C holds it as.
    pub(super) fn held(self) -> Self {
        match self.dtype {
            DType::Bool if self.lanes > Target::OF_C.lanes(8) => self.of(DType::Int32),
            DType::Bool if self.is_vector() => self.of(DType::Int64),
            _ => self,
        }
    }
}

fn converted(x: &Expr, from: Type, to: Type) -> Expr {
    let args = [x.clone(), Expr::atom(to.c_name())];
    if from == to { x.clone() } else { Expr::call("__builtin_convertvector", &args) }
}

fn packed(ty: Type, lanes: impl Iterator<Item = Expr>) -> Expr {
    let lanes = Vec::from_iter(lanes.map(|lane| lane.to_string()));
    Expr::atom(format!("(({}){{{}}})", ty.held().c_name(), lanes.join(", ")))
}

fn integer(n: impl Into<i64>) -> Expr {
    constant(DType::Int64, n.into() as u64)
}

/// A scalar as a lane holds it.
fn as_lane(x: Expr, ty: Type) -> Expr {
    if ty.dtype == DType::Bool { x.cast("int").prefixed("-") } else { x }
}

fn from_lane(x: Expr, ty: Type) -> Expr {
    if ty.dtype == DType::Bool { x.infix("!=", &integer(0)) } else { x }
}

pub(super) fn constant_vector(ty: Type, definition: Definition) -> Expr {
    match definition {
        Definition::Constant(bits) => {
            helper("splat", ty.held(), &[as_lane(constant(ty.dtype, bits), ty)])
        }
        Definition::Ramp(step) => {
            packed(ty, (0..ty.lanes).map(|lane| integer(step.wrapping_mul(lane.into()))))
        }
        _ => unreachable!("it is a constant"),
    }
}

/// Whether one instruction does an access.
fn is_whole(access: Access) -> bool {
    access.step == 1 && access.stored.size() >= 4
}

/// Whether it writes its operands once for each lane, so that they had better be variables.
pub(super) fn repeats_operands(op: Op) -> bool {
    matches!(op, Op::Swap(_)) || op.access().is_some_and(|it| it.ty.is_vector() && !is_whole(it))
}

impl Printer<'_> {
    pub(super) fn on_vectors(&self, instr: &Instr, x: &[Expr]) -> Expr {
        use {BinaryOp::*, UnaryOp::*};
        let (from, ty) = (self.f.ty(instr.args[0]), self.f.ty(instr.outs[0]));
        let named =
            |op: &dyn std::fmt::Debug| helper(&format!("{op:?}").to_lowercase(), from.held(), x);
        match instr.op {
            Op::Unary(Not) => x[0].prefixed("~"),
            Op::Unary(Neg) => x[0].prefixed("-"),
            Op::Unary(op @ (Sqrt | Floor | Ceil | Round)) => named(&op),
            Op::Binary(op @ (Shl | Shr)) if let Some(n @ 0..32) = self.f.known(instr.args[1]) => {
                let operand =
                    if op == Shl { x[0].cast(ty.integers(false).c_name()) } else { x[0].clone() };
                operand.infix(if op == Shl { "<<" } else { ">>" }, &integer(n)).cast(ty.c_name())
            }
            Op::Binary(op @ (Shl | Shr | Max | Min)) => named(&op),
            Op::Binary(op) if op.is_comparison() => {
                let own = from.integers(true);
                converted(&x[0].infix(symbol(op), &x[1]).cast(own.c_name()), own, ty.held())
            }
            Op::Binary(op) => x[0].infix(symbol(op), &x[1]),
            Op::Cast(_) => converted(&x[0], from, ty),
            Op::Select => {
                let mask = converted(&x[0], from.held(), ty.held().integers(true));
                helper("select", ty.held(), &[mask, x[1].clone(), x[2].clone()])
            }
            Op::Splat(_) => helper("splat", ty.held(), &[as_lane(x[0].clone(), ty)]),
            Op::Pack => packed(ty, x.iter().map(|lane| as_lane(lane.clone(), ty))),
            Op::Extract => from_lane(x[0].at(&x[1]), ty),
            Op::Swap(distance) => {
                packed(ty, (0..ty.lanes).map(|lane| x[0].at(&integer(lane ^ distance))))
            }
            op @ (Op::Any | Op::First) => named(&op),
            op => unreachable!("{op} has been done lane by lane"),
        }
    }

    pub(super) fn load_vector(&mut self, instr: &Instr, access: Access) -> Expr {
        if is_whole(access) {
            let name = if access.is_masked { "load_where" } else { "load" };
            return helper(name, access.ty, &self.whole(instr, access));
        }
        let lane = |(element, is_on): (Expr, Option<Expr>)| {
            let element = as_lane(element, access.ty);
            is_on.map_or(element.clone(), |is_on| is_on.choose(&element, &integer(0)))
        };
        packed(access.ty, self.lanes(instr, access).into_iter().map(lane))
    }

    pub(super) fn store_vector(&mut self, instr: &Instr, access: Access) -> Vec<String> {
        let value = self.number(instr.stored());
        if is_whole(access) {
            let name = if access.is_masked { "store_where" } else { "store" };
            let operands = [self.whole(instr, access), vec![value]].concat();
            return vec![format!("{};", helper(name, access.ty, &operands))];
        }
        let lane = |(lane, (element, is_on)): (u16, (Expr, Option<Expr>))| {
            let test = is_on.map_or(String::new(), |is_on| format!("if ({is_on}) "));
            format!("{test}{element} = {};", from_lane(value.at(&integer(lane)), access.ty))
        };
        (0..).zip(self.lanes(instr, access)).map(lane).collect()
    }

    /// The address of the first lane, and any mask.
    fn whole(&mut self, instr: &Instr, access: Access) -> Vec<Expr> {
        let first = self.pointer(instr, access).infix("+", &self.subscript(instr.args[1]));
        let mask = |mask: Value| {
            converted(&self.number(mask), self.f.ty(mask).held(), access.ty.integers(true))
        };
        [first].into_iter().chain(access.is_masked.then(|| instr.args[3]).map(mask)).collect()
    }

    /// Each lane's element, and whether it is on.
    fn lanes(&mut self, instr: &Instr, access: Access) -> Vec<(Expr, Option<Expr>)> {
        let (pointer, first) =
            (self.pointer(instr, access), self.term(instr.args[1]).to(CType::INT));
        let mask = access.is_masked.then(|| self.number(instr.args[3]));
        let lane = |lane: u16| {
            let subscript = match i64::from(access.step) {
                0 => first.at(&integer(lane)),
                step => first.infix("+", &integer(step * i64::from(lane))),
            };
            (pointer.at(&subscript), mask.as_ref().map(|mask| mask.at(&integer(lane))))
        };
        (0..access.ty.lanes).map(lane).collect()
    }
}
