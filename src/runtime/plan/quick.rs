//! Compact forms of the commonest steps, which the interpreter does without a call.

use super::{Plan, Scalar, Step, Tensor};
use crate::ir::ListOp;
use crate::kernels::{BinaryOp, DType};

/// Operands are the result's register and then the arguments'.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Quick {
    /// The step has no shorter form.
    Step,
    Move([Scalar; 2]),
    Select([Scalar; 4]),
    AddInt64([Scalar; 3]),
    SubInt64([Scalar; 3]),
    MulInt64([Scalar; 3]),
    AddInt32([Scalar; 3]),
    SubInt32([Scalar; 3]),
    MulInt32([Scalar; 3]),
    AddFloat32([Scalar; 3]),
    SubFloat32([Scalar; 3]),
    MulFloat32([Scalar; 3]),
    AddFloat64([Scalar; 3]),
    SubFloat64([Scalar; 3]),
    MulFloat64([Scalar; 3]),
    And([Scalar; 3]),
    ShiftRight([Scalar; 2], u8),
    /// Compares integers. The mask has a bit for each of less, equal and greater that makes it true.
    Compare([Scalar; 3], u8),
    /// `Compare`, and the `If` on its result that comes next.
    CompareAndBranch([Scalar; 3], u8, u32),
    If(Scalar, u32),
    Jump(u32),
    Repeat(u32),
    Check(Scalar),
    GetVector(Scalar, Tensor, Scalar),
    GetMatrix(Scalar, Tensor, [Scalar; 2]),
    Push(u32, Scalar),
    Pop(Scalar, u32),
    ReleaseArray(Tensor),
    Routine,
}

impl Quick {
    pub(super) fn of(plan: &Plan, at: usize) -> Self {
        match plan.steps[at] {
            Step::Move { to, from } => Self::Move([to, from]),
            Step::Select { to, condition, a, b } => Self::Select([to, condition, a, b]),
            Step::Binary { op, to, a, b, .. } => {
                match (Self::binary(plan, op, [to, a, b]), plan.steps.get(at + 1)) {
                    (
                        Self::Compare(registers, mask),
                        Some(&Step::If { condition, otherwise, .. }),
                    ) if condition == to => Self::CompareAndBranch(registers, mask, otherwise),
                    (quick, _) => quick,
                }
            }
            Step::If { condition, otherwise, .. } => Self::If(condition, otherwise),
            Step::Jump(target) => Self::Jump(target),
            Step::Repeat(number) => Self::Repeat(number),
            Step::Check { condition, .. } => Self::Check(condition),
            Step::Get { to, array, ref index } => match index[..] {
                [position] => Self::GetVector(to, array, position),
                [row, column] => Self::GetMatrix(to, array, [row, column]),
                _ => Self::Step,
            },
            Step::Tape(ref step) if step.op == ListOp::Push => Self::Push(step.list, step.operand),
            Step::Tape(ref step) if step.op == ListOp::Pop => Self::Pop(step.to, step.list),
            Step::Release(super::Bank::Array, array) => Self::ReleaseArray(array),
            Step::Routine(_) => Self::Routine,
            _ => Self::Step,
        }
    }

    fn binary(plan: &Plan, op: BinaryOp, registers @ [to, a, b]: [Scalar; 3]) -> Self {
        use BinaryOp::*;
        use DType::*;
        match (op, plan.dtype(a)) {
            (Add, Int64) => Self::AddInt64(registers),
            (Sub, Int64) => Self::SubInt64(registers),
            (Mul, Int64) => Self::MulInt64(registers),
            (Add, Int32) => Self::AddInt32(registers),
            (Sub, Int32) => Self::SubInt32(registers),
            (Mul, Int32) => Self::MulInt32(registers),
            (Add, Float32) => Self::AddFloat32(registers),
            (Sub, Float32) => Self::SubFloat32(registers),
            (Mul, Float32) => Self::MulFloat32(registers),
            (Add, Float64) => Self::AddFloat64(registers),
            (Sub, Float64) => Self::SubFloat64(registers),
            (Mul, Float64) => Self::MulFloat64(registers),
            (_, Float32 | Float64) => Self::Step,
            (And, _) => Self::And(registers),
            (Shr, _) if let Some(count) = plan.scalars[b as usize].constant => {
                Self::ShiftRight([to, a], count.min(63) as u8)
            }
            (Lt, _) => Self::Compare(registers, 0b001),
            (Eq, _) => Self::Compare(registers, 0b010),
            (Le, _) => Self::Compare(registers, 0b011),
            (Gt, _) => Self::Compare(registers, 0b100),
            (Ne, _) => Self::Compare(registers, 0b101),
            (Ge, _) => Self::Compare(registers, 0b110),
            _ => Self::Step,
        }
    }
}
