//! The steps for each primitive that has no blocks.

use super::{
    Argument, Bank, CONSTANT, Call, ListStep, Message, Planner, Prepare, Product, Register,
    RoutineCall, Scalar, Step,
};
use crate::ir::{
    self, Epilogue, FusedGroup, Instr, Item, Items, ListOp, Op, RoutineGroup, Shared, Text, Value,
};
use crate::kernels::{BinaryOp, Bits, DType, scalar};

impl Planner<'_> {
    pub fn instruction(&mut self, instr: &Instr) {
        let (graph, args) = (self.graph, &instr.args[..]);
        let singles = |values: &[Value]| values.iter().all(|&value| graph.is_single(value));
        let result = match &instr.op {
            op if op.is_elementwise() && singles(args) => Register::Scalar(self.arithmetic(instr)),
            Op::Reshape
            | Op::Broadcast
            | Op::SumTo
            | Op::Transpose(_)
            | Op::Index(_)
            | Op::Reduce { .. }
                if singles(&args[..1]) && singles(&instr.outs) && self.keeps_its_element(instr) =>
            {
                self.home(args[0])
            }
            Op::Size(_) if singles(args) => Register::Scalar(self.literal(DType::Int64, 1)),
            &Op::Size(axis) => {
                let (array, to) = (self.borrow(args[0]), self.new_scalar(DType::Int64));
                self.emit(Step::Size { to, array, axis });
                Register::Scalar(to)
            }
            Op::Index(items) if let Some(index) = self.element(args[0], items, &args[1..]) => {
                let (array, to) = (self.borrow(args[0]), self.new_scalar(graph.dtype(args[0])));
                self.emit(Step::Get { to, array, index });
                Register::Scalar(to)
            }
            Op::Update { items, add }
                if singles(&args[1..2])
                    && let Some(index) = self.element(args[0], items, &args[2..]) =>
            {
                let (from, array) = (self.scalar(args[1]), self.own(args[0]));
                let add = add.then(|| scalar::sum(graph.dtype(args[0])));
                self.emit(Step::Set { array, index, from, add });
                Register::Held(Bank::Array, array)
            }
            Op::Update { items, add }
                if items.iter().all(|item| item.is_at())
                    && !singles(&args[..1])
                    && !singles(&args[1..2]) =>
            {
                let index = args[2..].iter().map(|&at| self.scalar(at)).collect();
                let (from, array) = (self.borrow(args[1]), self.own(args[0]));
                self.emit(Step::Put { array, index, from, add: *add });
                Register::Held(Bank::Array, array)
            }
            Op::Join { .. }
                if singles(args)
                    && let Some(shape) = graph.tensor(instr.outs[0]).exact_shape() =>
            {
                let elements = args.iter().map(|&arg| self.scalar(arg)).collect();
                let (to, dtype) = (self.allocate(Bank::Array), graph.dtype(args[0]));
                self.emit(Step::Pack { to, dtype, shape: Box::new(shape), elements });
                Register::Held(Bank::Array, to)
            }
            op @ (Op::MatMul | Op::Conv { .. }) => self.product(op, Epilogue::default(), args),
            Op::Product(op, epilogue) => self.product(op, *epilogue, args),
            Op::Prepare(op) => self.prepare(op, args),
            Op::Routine(group) => return self.routine(group, instr),
            Op::Box => Register::Held(Bank::Array, self.own(args[0])),
            Op::Unbox => {
                let (array, to) = (self.borrow(args[0]), self.new_scalar(DType::Bool));
                self.emit(Step::Unpack { to, array, truth: true });
                Register::Scalar(to)
            }
            Op::List(op) => return self.list(op, instr),
            Op::Print { text, every } => {
                let (message, count) = (self.message(text, args), self.new_scalar(DType::Int64));
                return self.emit(Step::Print { message, every: *every, count });
            }
            Op::Check(text) => {
                let (condition, message) = (self.scalar(args[0]), self.message(text, &args[1..]));
                return self.emit(Step::Check { condition, message });
            }
            Op::Fail(diagnostic) => return self.emit(Step::Fail(diagnostic.clone())),
            _ => return self.call(instr),
        };
        self.define(instr.outs[0], result);
    }

    /// Whether an instruction from one element to one element certainly gives that element.
    fn keeps_its_element(&self, instr: &Instr) -> bool {
        let constant = |&value: &Value| self.graph.constant(value).is_some();
        !instr.can_fail && instr.args[1..].iter().all(constant)
    }

    fn arithmetic(&mut self, instr: &Instr) -> Scalar {
        let dtype = self.graph.dtype(instr.args[0]);
        let (a, to) =
            (self.scalar(instr.args[0]), self.new_scalar(self.graph.dtype(instr.outs[0])));
        let step = match instr.op {
            Op::Unary(op) => Step::Unary { op, run: scalar::unary(op, dtype), to, a },
            Op::Cast(wanted) => Step::Cast { run: scalar::cast(dtype, wanted), to, a },
            Op::Binary(op) => {
                let known = self.graph.known_int(instr.args[1]);
                let power = known.filter(|&n| n > 0 && n & (n - 1) == 0);
                let (op, b) = match (op, power) {
                    (BinaryOp::FloorDiv, Some(n)) => {
                        (BinaryOp::Shr, self.literal(dtype, n.ilog2().into()))
                    }
                    (BinaryOp::Mod, Some(n)) => (BinaryOp::And, self.literal(dtype, n as Bits - 1)),
                    _ => (op, self.scalar(instr.args[1])),
                };
                let checked =
                    dtype.is_int() && op.can_fault_on_integers() && known.is_none_or(|n| n <= 0);
                Step::Binary { op, run: scalar::binary(op, dtype), checked, to, a, b }
            }
            _ => Step::Select {
                to,
                condition: a,
                a: self.scalar(instr.args[1]),
                b: self.scalar(instr.args[2]),
            },
        };
        self.emit(step);
        to
    }

    /// A position on each axis of `x`, if the subscript selects one element.
    fn element(&mut self, x: Value, items: &Items, operands: &[Value]) -> Option<Box<[Scalar]>> {
        let items = Item::unite(items, operands);
        let mut items = items.iter().filter(|item| **item != Item::NewAxis);
        let position = |size: &ir::Dim| match *items.next().unwrap_or(&Item::ALL) {
            Item::At(at) | Item::Take(at) if self.graph.is_single(at) => Some(Some(at)),
            item if item.is_whole() && size.is_one() => Some(None),
            _ => None,
        };
        let positions: Vec<_> = self.graph.dims(x).iter().map(position).collect::<Option<_>>()?;
        let zero = self.literal(DType::Int64, 0);
        Some(positions.into_iter().map(|at| at.map_or(zero, |at| self.scalar(at))).collect())
    }

    fn product(&mut self, op: &Op, epilogue: Epilogue, args: &[Value]) -> Register {
        let mut extras = args[2..].iter().copied();
        let mut next = |present: bool| present.then(|| extras.next().expect("an operand"));
        let product = Product {
            op: op.clone(),
            a: self.borrow(args[0]),
            b: self.borrow(args[1]),
            prepared: next(epilogue.prepared).map(|value| self.borrow(value)),
            scale: next(epilogue.scale).map(|value| self.scalar(value)),
            bias: next(epilogue.bias).map(|value| self.borrow(value)),
            addend: next(epilogue.addend).map(|value| self.borrow(value)),
            relu: epilogue.relu,
            to: self.allocate(Bank::Array),
        };
        let result = Register::Held(Bank::Array, product.to);
        self.emit(Step::Product(Box::new(product)));
        result
    }

    fn prepare(&mut self, op: &Op, args: &[Value]) -> Register {
        let (weights, rows) = (self.borrow(args[0]), args.get(1).map(|&rows| self.scalar(rows)));
        let kept = (weights & CONSTANT != 0).then_some(self.plan.prepared.len());
        self.plan.prepared.extend(kept.map(|_| Default::default()));
        let to = self.allocate(Bank::Prepared);
        self.emit(Step::Prepare(Box::new(Prepare { op: op.clone(), to, weights, rows, kept })));
        Register::Held(Bank::Prepared, to)
    }

    /// Results are given after all arguments are read, so they may take the registers of dying ones.
    fn routine(&mut self, group: &Shared<RoutineGroup>, instr: &Instr) {
        let argument = |&arg: &Value| match self.bank(arg) {
            Some(bank) => Register::Held(bank, self.borrow(arg)),
            None => Register::Scalar(self.scalar(arg)),
        };
        let args = instr.args.iter().map(argument).collect();
        let arrays = instr.args.iter().filter(|&&arg| self.bank(arg) == Some(Bank::Array));
        let mut spent = Vec::new();
        for &arg in arrays.collect::<Vec<_>>() {
            if let Some(array) = self.steal(arg) {
                self.busy.set(Bank::Array, array, false);
                spent.extend((!self.is_input(arg)).then_some(array));
            }
        }
        let wanted: Vec<_> = instr.outs.iter().map(|&out| self.wanted_register(out)).collect();
        let outs: Box<[_]> = instr
            .outs
            .iter()
            .zip(wanted)
            .map(|(&out, wanted)| wanted.unwrap_or_else(|| self.register_for(out)))
            .collect();
        instr.outs.iter().zip(&outs).for_each(|(&out, &register)| self.define(out, register));
        spent.retain(|&array| !outs.contains(&Register::Held(Bank::Array, array)));
        self.emit(Step::Routine(Box::new(RoutineCall {
            group: group.clone(),
            args,
            outs,
            spent: spent.into(),
        })));
    }

    fn message(&mut self, text: &Shared<Text>, values: &[Value]) -> Box<Message> {
        let hole = |&value: &Value| {
            let register = self.home(value);
            self.typed(value, register)
        };
        Box::new(Message { text: text.clone(), holes: values.iter().map(hole).collect() })
    }

    fn list(&mut self, op: &ListOp, instr: &Instr) {
        use ListOp::*;
        if let New { .. } = op {
            let register = self.register_for(instr.outs[0]);
            return self.define(instr.outs[0], register);
        }
        let (mut args, last) = (instr.args.clone(), instr.args.len() - 1);
        if *op == Add && self.dying.get(&args[0]) != Some(&1) {
            args.swap(0, 1);
        }
        let (bank, dtype) = (self.bank(args[0]).expect("a list"), self.graph.dtype(args[0]));
        let (flat, changes) = (
            bank == Bank::Tape,
            matches!(op, Push | Pop | Set | Insert | Remove | Clear | AddAt | Add),
        );
        let list = if changes { self.own(args[0]) } else { self.borrow(args[0]) };
        let position = if op.has_position() { self.scalar(args[1]) } else { 0 };
        let operand = match op {
            Push | Set | Insert | AddAt | Peek if flat => self.scalar(args[last]),
            Push | Set | Insert | AddAt => self.own(args[last]),
            Peek | Add | Join { .. } => self.borrow(args[last]),
            _ => 0,
        };
        let result = match op {
            Len => Some(Register::Scalar(self.new_scalar(DType::Int64))),
            Pop | Get | Peek if flat => Some(Register::Scalar(self.new_scalar(dtype))),
            Pop | Get | Peek | Join { .. } | Sizes(_) => {
                Some(Register::Held(Bank::Array, self.allocate(Bank::Array)))
            }
            _ => None,
        };
        let to = result.map_or(0, Register::number);
        let step = ListStep { op: op.clone(), dtype, list, position, operand, to };
        self.emit(if flat { Step::Tape(step) } else { Step::List(step) });
        if !flat && matches!(op, Push | Set | Insert | AddAt) {
            self.busy.set(Bank::Array, operand, false);
        }
        let results = changes.then_some(Register::Held(bank, list)).into_iter().chain(result);
        instr.outs.iter().zip(results).for_each(|(&out, register)| self.define(out, register));
    }

    fn call(&mut self, instr: &Instr) {
        let graph = self.graph;
        let argument = |(&value, unboxed): (&Value, bool)| match unboxed && graph.is_single(value) {
            true => Argument::Scalar(self.scalar(value)),
            false
                if matches!(instr.op, Op::Update { .. } | Op::Accumulate)
                    && value == instr.args[0] =>
            {
                Argument::Move(self.own(value))
            }
            false => self
                .steal(value)
                .map_or_else(|| Argument::Borrow(self.borrow(value)), Argument::Move),
        };
        let args: Box<[_]> =
            instr.args.iter().zip(takes_scalars(graph, instr)).map(argument).collect();
        // The result of an update stays in its register, so that no edge has to move it back.
        let mut reused = None;
        for (at, argument) in args.iter().enumerate() {
            match *argument {
                Argument::Move(array)
                    if at == 0 && instr.outs.first().is_some_and(|&out| !graph.is_single(out)) =>
                {
                    reused = Some(Register::Held(Bank::Array, array));
                }
                Argument::Move(array) => self.busy.set(Bank::Array, array, false),
                _ => {}
            }
        }
        let outs: Box<[_]> = instr
            .outs
            .iter()
            .map(|&out| reused.take().unwrap_or_else(|| self.register_for(out)))
            .collect();
        instr.outs.iter().zip(&outs).for_each(|(&out, &register)| self.define(out, register));
        let (op, name) = match instr.op.is_elementwise() {
            true => (Op::Fused(Shared::new(FusedGroup::of(graph, instr))), Some(instr.op.clone())),
            false => (instr.op.clone(), None),
        };
        self.emit(Step::Call(Box::new(Call { op, name, args, outs })));
    }
}

/// For each operand, whether the kernel takes it unboxed.
fn takes_scalars(graph: &ir::Graph, instr: &Instr) -> Vec<bool> {
    let args = &instr.args;
    let from = |first: usize| (0..args.len()).map(|at| at >= first).collect::<Vec<_>>();
    // An unboxed operand has rank 0, so another must give the result its rank.
    let up_to = |rank: usize| args.iter().map(|&arg| graph.rank(arg) <= rank).collect();
    match &instr.op {
        Op::Accumulate => from(3),
        Op::Host(call) => from(call.tensors),

        Op::Fused(_) => up_to(0),
        op if op.is_elementwise() => up_to(
            args.iter()
                .filter(|&&arg| !graph.is_single(arg))
                .map(|&arg| graph.rank(arg))
                .max()
                .unwrap_or(0),
        ),
        op => (0..args.len())
            .map(|at| op.as_primitive(|it| it.is_integer(at)) == Some(true))
            .collect(),
    }
}
