//! Checks what passes and back ends take for granted:
//!
//! - A value is defined once, at the depth that its facts give, and is read only after that, in its
//!   own block or one inside.
//! - An instruction has the operands, results and blocks that its `Op` describes, of the right types.
//! - A block gives what the instruction around it expects.

use netc_kernels::{BinaryOp, DType, UnaryOp};

use super::{Access, Basic, Block, Function, Instr, Op, Type, Value};
use crate::recurse;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    Visible,
    Closed,
}

impl Function {
    /// Panics on a broken rule, if there are debug assertions.
    #[track_caller]
    pub(crate) fn debug_verify(&self) {
        if cfg!(debug_assertions)
            && let Err(fault) = self.verify()
        {
            panic!("{fault}, in\n{self}");
        }
    }

    fn verify(&self) -> Result<(), String> {
        let mut walk = Walk { f: self, states: vec![State::Unseen; self.values.len()] };
        walk.block(&self.body, 0)?;
        let mut ends = self.body.params.iter().chain(&self.body.results);
        require(ends.all(|&it| !self.ty(it).is_vector()), "a function takes or gives a vector")
    }
}

fn require(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.into()) }
}

struct Walk<'f> {
    f: &'f Function,
    states: Vec<State>,
}

impl Walk<'_> {
    fn block(&mut self, block: &Block, depth: u32) -> Result<(), String> {
        self.define(&block.params, depth)?;
        for instr in &block.instrs {
            let here = |fault| format!("{fault} at `{}` of site {}", instr.op, instr.site);
            self.read(&instr.args).map_err(here)?;
            instr.blocks.iter().try_for_each(|inner| recurse(|| self.block(inner, depth + 1)))?;
            require(is_well_typed(self.f, instr), "the types are wrong").map_err(here)?;
            self.define(&instr.outs, depth).map_err(here)?;
        }
        self.read(&block.results)?;
        let own = block.params.iter().chain(block.instrs.iter().flat_map(|instr| &instr.outs));
        own.for_each(|value| self.states[value.index()] = State::Closed);
        Ok(())
    }

    fn define(&mut self, values: &[Value], depth: u32) -> Result<(), String> {
        values.iter().try_for_each(|&value| {
            let state = std::mem::replace(&mut self.states[value.index()], State::Visible);
            let is_new = state == State::Unseen && !self.f.is_constant(value);
            require(is_new, "a value is defined twice")?;
            require(self.f.depth(value) == depth, "a value has the wrong depth")
        })
    }

    fn read(&self, values: &[Value]) -> Result<(), String> {
        let is_visible = |&value: &Value| {
            self.f.is_constant(value) || self.states[value.index()] == State::Visible
        };
        require(values.iter().all(is_visible), "a value is read where it is not visible")
    }
}

fn is_well_typed(f: &Function, instr: &Instr) -> bool {
    const INT: Type = Type::INT;
    const BOOL: Type = Type::BOOL;
    let types = |values: &[Value]| Vec::from_iter(values.iter().map(|&value| f.ty(value)));
    let (args, outs) = (types(&instr.args), types(&instr.outs));
    let are_scalars = || args.iter().chain(&outs).all(|ty| !ty.is_vector());
    match (instr.op, &args[..], &instr.blocks[..]) {
        (Op::If { .. }, [BOOL], arms @ [_, _]) => {
            arms.iter().all(|arm| arm.params.is_empty() && types(&arm.results) == outs)
        }
        (Op::Loop(info), [INT, INT, BOOL, first @ ..], [body]) => {
            first == outs
                && types(&body.params) == [&[INT], first].concat()
                && types(&body.results) == args[2..]
                && info.step > 0
        }
        (_, _, [_, ..]) => false,
        (Op::Load(access), args, _) => outs == [access.ty] && is_address(access, args),
        (Op::Store(access), [address @ .., value], _) => {
            outs.is_empty() && *value == access.ty && is_address(access, address)
        }
        (Op::Scratch(_), [], _) | (Op::Position(_), [INT, INT], _) => outs == [INT],
        (Op::Check { .. }, [BOOL, ..], _) | (Op::Mark, [], _) => outs.is_empty() && are_scalars(),
        (Op::Call(call), ..) => usize::from(call.handles) <= args.len() && are_scalars(),
        (Op::Parallel { .. }, [INT, INT, work, ..], _) => {
            work.dtype == DType::Float64 && are_scalars()
        }
        (op, args, _) => pure_result(op, args).is_some_and(|ty| outs == [ty]),
    }
}

fn is_address(access: Access, mut args: &[Type]) -> bool {
    if access.is_masked && args.split_off_last() != Some(&access.ty.of(DType::Bool)) {
        return false;
    }
    match (access.ty.is_vector(), access.step) {
        (true, 0) => args == [Type::INT, access.ty.of(DType::Int64), Type::INT],
        (true, _) => args == [Type::INT; 3],
        (false, _) => args.len() % 2 == 1 && args.iter().all(|&ty| ty == Type::INT),
    }
}

/// `None` unless `op` is pure and takes such operands.
fn pure_result(op: Op, args: &[Type]) -> Option<Type> {
    let x = *args.first()?;
    let (dtype, mask) = (x.dtype, x.of(DType::Bool));
    let (is_number, is_float) = (dtype != DType::Bool, dtype.is_float());
    let are_alike = |count| args.len() == count && args.iter().all(|&ty| ty == x);
    let (suits, result) = match op {
        Op::Unary(op) => (are_alike(1) && has_unary(op, dtype), x),
        Op::Binary(op) if op.is_comparison() => (are_alike(2), mask),
        Op::Binary(op) => (are_alike(2) && has_arithmetic(op, dtype), x),
        Op::Cast(to) => (are_alike(1), x.of(to)),
        Op::Select => {
            let &[_, a, b] = args else { return None };
            (a == b && x == a.of(DType::Bool), a)
        }
        Op::Fma => (are_alike(3) && is_float, x),
        Op::Lesser | Op::Greater | Op::Basic(Basic::Bits(_)) => (are_alike(2) && is_float, x),
        Op::Basic(Basic::Left(count) | Basic::Right(count) | Basic::RightSigned(count)) => {
            (are_alike(1) && is_number && usize::from(count) < 8 * dtype.size(), x)
        }
        Op::Basic(Basic::Truncate(to)) => (are_alike(1) && is_float && to.is_int(), x.of(to)),
        Op::Basic(Basic::Reinterpret(to)) => {
            (are_alike(1) && to != dtype && [to.size(), dtype.size()] == [4; 2], x.of(to))
        }
        Op::Basic(Basic::Quotient | Basic::MulHigh) => (args == [Type::INT; 2], x),
        Op::Splat(lanes) => (are_alike(1) && !x.is_vector(), Type { lanes, ..x }),
        Op::Pack => {
            (are_alike(args.len()) && !x.is_vector(), Type { lanes: args.len() as u16, ..x })
        }
        Op::Extract => (args == [x, Type::INT] && x.is_vector(), Type::scalar(dtype)),
        Op::Swap(distance) => (are_alike(1) && distance < x.lanes, x),
        Op::Any => (args == [mask] && x.is_vector(), Type::BOOL),
        Op::First => (args == [mask] && x.is_vector(), Type::INT),
        _ => return None,
    };
    suits.then_some(result)
}

fn has_unary(op: UnaryOp, dtype: DType) -> bool {
    match op {
        UnaryOp::Neg | UnaryOp::Abs | UnaryOp::Sign | UnaryOp::Relu => dtype != DType::Bool,
        UnaryOp::Not => !dtype.is_float(),
        _ => dtype.is_float(),
    }
}

fn has_arithmetic(op: BinaryOp, dtype: DType) -> bool {
    use BinaryOp::*;
    match op {
        Max | Min => true,
        Atan2 | Chain => dtype.is_float(),
        And | Or | Xor => !dtype.is_float(),
        Shl | Shr => dtype.is_int(),
        _ => dtype != DType::Bool,
    }
}

#[cfg(test)]
mod tests {
    use super::super::parse::parse;
    use super::*;

    #[test]
    fn each_rule_is_enforced() {
        let text = "(%p: int64, %x: float32):
            %sum = loop(0, 9, true, %x)
              block(%i, %total):
                %term: float32 = load(%p[%i])
                %next = add(%term, %total)
                yield true, %next
            yield %sum";
        fn body(function: &mut Function) -> &mut Block {
            &mut function.body.instrs[0].blocks[0]
        }
        type Damage = fn(&mut Function);
        let cases: [(Damage, &str); 7] = [
            (|f| body(f).instrs.swap(0, 1), "not visible at `add`"),
            (|f| f.body.results[0] = body(f).results[1], "not visible"),
            (|f| body(f).instrs[0].outs[0] = body(f).params[1], "defined twice at `load`"),
            (|f| f.values[0].depth = 1, "wrong depth"),
            (|f| body(f).instrs[1].args[0] = body(f).params[0], "types are wrong at `add`"),
            (|f| body(f).instrs[0].args.truncate(2), "types are wrong at `load`"),
            (|f| body(f).results.truncate(1), "types are wrong at `loop`"),
        ];
        assert_eq!(parse(text).verify(), Ok(()));
        for (damage, expected) in cases {
            let mut function = parse(text);
            damage(&mut function);
            let fault = function.verify().unwrap_err();
            assert!(fault.contains(expected), "{fault}");
        }
    }
}
