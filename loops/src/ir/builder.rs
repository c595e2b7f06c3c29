//! Appending instructions to open blocks. A pure one is folded, shared, and placed outside the loops
//! in which its operands do not change.

use netc_kernels::{BinaryOp, Bits, DType, UnaryOp, scalar};
use rustc_hash::FxHashMap;

use super::memory::Remembered;
use super::{
    Basic, Block, Call, Definition, Effect, Facts, Function, Instr, Interval, Linear, Loop, Op,
    Origin, Reduction, Type, Value, Values,
};

pub struct Builder {
    pub(super) function: Function,
    /// Where new instructions come from.
    pub site: u32,
    open: Vec<Scope>,
    /// The depths of the open blocks that are loops' bodies.
    loops: Vec<u32>,
    /// By scope, its depth while it is open.
    depths: Vec<Option<u32>>,
    /// By value.
    scopes: Vec<u32>,
    shared: FxHashMap<(Type, Definition), Value>,
    sums: FxHashMap<Linear, Value>,
    positions: FxHashMap<[Value; 2], Value>,
    pub(super) memory: FxHashMap<Value, Vec<Remembered>>,
    /// False once pointers are computed from others, so that different ones may overlap.
    pub(crate) tracks_memory: bool,
    /// Sums that are not negative here, and conditions whose truth is known here.
    pub(super) facts: Vec<Linear>,
    truths: FxHashMap<Value, (bool, u32)>,
}

struct Scope {
    id: u32,
    block: Block,
    /// How many facts there were before it.
    facts: usize,
    /// The operands of the loop whose body it is.
    args: Values,
}

impl std::ops::Deref for Builder {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.function
    }
}

impl Default for Builder {
    fn default() -> Self {
        let (function, loops, scopes, shared, sums, positions, memory, facts, truths) =
            Default::default();
        let (open, depths, site, tracks_memory) = (Vec::new(), Vec::new(), 0, true);
        #[rustfmt::skip]
        let mut builder = Self {
            function, site, open, loops, depths, scopes, shared, sums, positions, memory,
            tracks_memory, facts, truths,
        };
        builder.open();
        builder
    }
}

impl Builder {
    pub fn finish(mut self, results: &[Value]) -> Function {
        self.function.body = self.close();
        self.function.body.results = results.into();
        self.function
    }

    /// How many values there are, as a measure of the work done.
    pub fn size(&self) -> usize {
        self.values.len()
    }

    fn add_value(&mut self, ty: Type, definition: Definition, depth: u32) -> Value {
        let interval = match definition {
            Definition::Constant(n) if !ty.dtype.is_float() => {
                Interval { low: n as i64, high: n as i64 }
            }
            Definition::Between(start, end) => Interval {
                low: self.interval(start).low,
                high: self.interval(end).high.saturating_sub(1).max(self.interval(start).low),
            },
            _ => Interval::of(ty.dtype),
        };
        self.function.values.push(Facts { ty, definition, depth, interval, form: None });
        self.scopes.push(self.open[depth as usize].id);
        Value(self.scopes.len() as u32 - 1)
    }

    fn local(&mut self, ty: Type, definition: Definition) -> Value {
        self.add_value(ty, definition, self.open.len() as u32 - 1)
    }

    fn block(&mut self) -> &mut Block {
        &mut self.open.last_mut().expect("a block is open").block
    }

    /// A parameter of the innermost open block.
    pub fn param(&mut self, ty: Type) -> Value {
        let value = self.local(ty, Definition::Opaque);
        self.block().params.push(value);
        value
    }

    /// Promises bounds on a parameter or on the result of an impure instruction.
    pub fn assume(&mut self, value: Value, low: i64, high: i64) {
        let facts = &mut self.function.values[value.index()];
        if facts.definition == Definition::Opaque {
            let Interval { low: least, high: most } = facts.interval;
            facts.interval = Interval { low: low.max(least), high: high.min(most) };
        }
    }

    pub(crate) fn constant_of(&mut self, ty: Type, definition: Definition) -> Value {
        if let Some(&value) = self.shared.get(&(ty, definition)) {
            return value;
        }
        let value = self.add_value(ty, definition, 0);
        self.shared.insert((ty, definition), value);
        value
    }

    pub fn constant(&mut self, dtype: DType, bits: Bits) -> Value {
        self.constant_of(Type::scalar(dtype), Definition::Constant(bits))
    }

    pub fn int(&mut self, n: i64) -> Value {
        self.constant(DType::Int64, n as Bits)
    }

    pub fn bool(&mut self, truth: bool) -> Value {
        self.constant(DType::Bool, truth.into())
    }

    /// A number as any type.
    pub fn number(&mut self, ty: Type, number: f64) -> Value {
        let bits = scalar::cast(DType::Float64, ty.dtype)(number.to_bits());
        self.constant_of(ty, Definition::Constant(bits))
    }

    /// What changes nothing that `op` combines it with.
    pub fn identity(&mut self, op: BinaryOp, ty: Type) -> Value {
        let number = match op {
            BinaryOp::Add => -0.0,
            BinaryOp::Or | BinaryOp::Xor => 0.0,
            BinaryOp::Mul => 1.0,
            BinaryOp::And => -1.0,
            BinaryOp::Max if ty.dtype == DType::Bool => 0.0,
            BinaryOp::Max => f64::NEG_INFINITY,
            BinaryOp::Min => f64::INFINITY,
            _ => unreachable!("{op:?} is no reduction"),
        };
        self.number(ty, number)
    }

    pub(crate) fn start_of(&mut self, Reduction { op, dtype }: Reduction, lanes: u16) -> Value {
        let op = match op {
            Op::Binary(op) => op,
            Op::Lesser => BinaryOp::Min,
            _ => BinaryOp::Max,
        };
        self.identity(op, Type { dtype, lanes })
    }

    pub fn unary(&mut self, op: UnaryOp, x: Value) -> Value {
        self.pure(Op::Unary(op), &[x])
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.pure(Op::Binary(op), &[a, b])
    }

    /// `a op n`
    pub fn with(&mut self, op: BinaryOp, a: Value, n: i64) -> Value {
        let bits = scalar::cast(DType::Int64, self.dtype(a))(n as Bits);
        let n = self.constant_of(self.ty(a), Definition::Constant(bits));
        self.binary(op, a, n)
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinaryOp::Add, a, b)
    }

    pub fn sub(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinaryOp::Sub, a, b)
    }

    pub fn mul(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinaryOp::Mul, a, b)
    }

    pub fn and(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinaryOp::And, a, b)
    }

    pub fn not(&mut self, x: Value) -> Value {
        self.unary(UnaryOp::Not, x)
    }

    pub fn fma(&mut self, a: Value, b: Value, addend: Value) -> Value {
        self.pure(Op::Fma, &[a, b, addend])
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        self.pure(Op::Select, &[condition, a, b])
    }

    pub fn cast(&mut self, x: Value, to: DType) -> Value {
        self.pure(Op::Cast(to), &[x])
    }

    /// The value of a sum, whose terms that change least often are added first.
    pub fn sum(&mut self, form: &Linear) -> Value {
        let mut terms = form.terms.clone();
        terms.sort_by_key(|&(value, factor)| (self.depth(value), factor < 0));
        let mut total = self.int(0);
        for (value, factor) in terms {
            let term = self.with(BinaryOp::Mul, value, factor.wrapping_abs());
            total = if factor < 0 { self.sub(total, term) } else { self.add(total, term) };
        }
        self.with(BinaryOp::Add, total, form.constant)
    }

    pub(crate) fn pure(&mut self, op: Op, args: &[Value]) -> Value {
        let ty = self.result_type(op, args);
        if let Some(simpler) = self.simplify(op, args, ty) {
            return simpler;
        }
        let form = self.linear_result(op, args, ty);
        match form.as_ref().map(|form| (form, &form.terms[..], form.constant)) {
            Some((_, [], n)) => return self.int(n),
            Some((_, &[(value, 1)], 0)) => return value,
            Some((form, ..)) if let Some(&older) = self.sums.get(form) => {
                let ready = args.iter().map(|&arg| self.depth(arg)).max();
                if self.is_visible(older) && self.depth(older) <= self.placed(ready.unwrap_or(0)) {
                    return older;
                }
            }
            _ => {}
        }
        let definition = match args.len() {
            ..=3 => Definition::Pure(op, std::array::from_fn(|at| args[at.min(args.len() - 1)])),
            _ => Definition::Opaque,
        };
        if let Some(&older) = self.shared.get(&(ty, definition))
            && self.is_visible(older)
        {
            return self.truth(older).map_or(older, |truth| self.bool(truth));
        }
        let depth = self.placed(args.iter().map(|&arg| self.depth(arg)).max().unwrap_or(0));
        let value = self.add_value(ty, definition, depth);
        let instr = Instr { outs: [value][..].into(), ..self.instr(op, args) };
        self.open[depth as usize].block.instrs.push(instr);
        if definition != Definition::Opaque {
            self.shared.insert((ty, definition), value);
        }
        let exact =
            form.as_ref().map(|form| self.bounds(form)).and_then(|[a, b]| Interval::new(a, b));
        let interval = exact.or_else(|| self.computed_interval(op, args));
        let facts = &mut self.function.values[value.index()];
        if let Some(interval) =
            interval.filter(|it| ty.dtype.is_int() && it.is_within(facts.interval))
        {
            facts.interval = interval;
        }
        if let Some(form) = form {
            facts.form = Some(Box::new((form.clone(), exact.is_some())));
            self.sums.insert(form, value);
        }
        value
    }

    /// The depth for an instruction whose operands are there at `ready`.
    fn placed(&self, ready: u32) -> u32 {
        let outermost = self.loops.get(self.loops.partition_point(|&depth| depth <= ready));
        outermost.map_or(self.open.len() as u32, |&depth| depth) - 1
    }

    fn result_type(&self, op: Op, args: &[Value]) -> Type {
        let first = self.ty(args[0]);
        match op {
            Op::Binary(op) if op.is_comparison() => first.of(DType::Bool),
            Op::Cast(to) | Op::Basic(Basic::Truncate(to) | Basic::Reinterpret(to)) => first.of(to),
            Op::Select => self.ty(args[1]),
            Op::Splat(lanes) => Type { lanes, ..first },
            Op::Pack => Type { lanes: args.len() as u16, ..first },
            Op::Extract => Type::scalar(first.dtype),
            Op::Any => Type::BOOL,
            Op::First => Type::INT,
            _ => first,
        }
    }

    fn instr(&self, op: Op, args: &[Value]) -> Instr {
        Instr { op, args: args.into(), outs: Values::new(), blocks: Vec::new(), site: self.site }
    }

    pub(crate) fn append(&mut self, op: Op, args: &[Value], types: &[Type]) -> Values {
        if matches!(op, Op::Parallel { .. } | Op::Call(Call { effect: Effect::Writes, .. })) {
            self.forget_memory();
        }
        let outs: Values = types.iter().map(|&ty| self.local(ty, Definition::Opaque)).collect();
        let instr = Instr { outs: outs.clone(), ..self.instr(op, args) };
        self.block().instrs.push(instr);
        outs
    }

    fn append_blocks(
        &mut self,
        op: Op,
        args: &[Value],
        blocks: Vec<Block>,
        types: &[Type],
    ) -> Values {
        let outs = self.append(op, args, types);
        self.block().instrs.last_mut().expect("it has just been made").blocks = blocks;
        outs
    }

    pub fn scratch(&mut self, bytes: usize) -> Value {
        self.append(Op::Scratch(bytes as u32), &[], &[Type::INT])[0]
    }

    /// Says what C source is to declare scratch memory as.
    pub fn note_elements(&mut self, scratch: Value, dtype: DType) {
        self.function.notes.entry(scratch).or_default().elements = Some(dtype.part());
    }

    /// Says what C source is to call a value, which keeps the first name that it is given.
    pub fn note_name(&mut self, value: Value, name: &str) {
        if !self.is_constant(value) {
            self.function.notes.entry(value).or_default().name.get_or_insert_with(|| name.into());
        }
    }

    pub fn call(&mut self, call: Call, args: &[Value], types: &[Type]) -> Values {
        self.append(Op::Call(call), args, types)
    }

    /// The callee and the operands of the call in the innermost open block whose result this is.
    pub fn call_that_gave(&self, value: Value) -> Option<(u32, &[Value])> {
        let mut instrs = self.open.last()?.block.instrs.iter().rev();
        let instr = instrs.find(|instr| instr.outs.contains(&value))?;
        if let Op::Call(call) = instr.op { Some((call.callee, &instr.args)) } else { None }
    }

    /// Whether `index` is sure to be a position on an axis of `size`.
    pub fn is_within(&mut self, index: Value, size: Value) -> bool {
        let zero = self.int(0);
        self.is_at_most(zero, index) && self.is_below_by(index, 1, size, &self.facts)
    }

    /// Whether `a <= b` is sure to hold here.
    pub fn is_at_most(&self, a: Value, b: Value) -> bool {
        self.is_below_by(a, 0, b, &self.facts)
    }

    pub fn position(&mut self, callee: u32, index: Value, size: Value) -> Value {
        if self.is_within(index, size) {
            return index;
        }
        if self.most(index) < 0 {
            let wrapped = self.add(index, size);
            if self.is_within(wrapped, size) {
                return wrapped;
            }
        }
        if let Some(&older) = self.positions.get(&[index, size]).filter(|&&it| self.is_visible(it))
        {
            return older;
        }
        let zero = self.int(0);
        let value = self.local(Type::INT, Definition::Between(zero, size));
        let instr =
            Instr { outs: [value][..].into(), ..self.instr(Op::Position(callee), &[index, size]) };
        self.block().instrs.push(instr);
        self.positions.insert([index, size], value);
        value
    }

    /// `guards` says that later accesses rely on it.
    pub fn check(&mut self, callee: u32, guards: bool, condition: Value, values: &[Value]) {
        if self.truth(condition) != Some(true) {
            self.append(Op::Check { callee, guards }, &[&[condition], values].concat(), &[]);
        }
    }

    /// The truth of a condition, if it is known here.
    pub fn truth(&self, condition: Value) -> Option<bool> {
        if self.ty(condition).dtype != DType::Bool {
            return None;
        }
        let learned = || self.truths.get(&condition).filter(|it| self.is_open(it.1)).map(|it| it.0);
        self.known(condition).map(|truth| truth != 0).or_else(learned)
    }

    /// Says that a condition holds in the rest of the innermost open block.
    pub fn know(&mut self, condition: Value) {
        self.learn(condition, true, 4);
    }

    fn learn(&mut self, condition: Value, truth: bool, steps: u32) {
        use BinaryOp::*;
        if self.truth(condition).is_some() || steps == 0 {
            return;
        }
        self.truths.insert(condition, (truth, self.scope()));
        match self.definition(condition) {
            Definition::Pure(Op::Unary(UnaryOp::Not), [x, ..]) => self.learn(x, !truth, steps - 1),
            Definition::Pure(Op::Binary(op @ (And | Or)), [a, b, _]) if (op == And) == truth => {
                [a, b].into_iter().for_each(|side| self.learn(side, truth, steps - 1));
            }
            Definition::Pure(Op::Binary(op @ (Lt | Le)), [a, b, _]) if self.ty(a) == Type::INT => {
                let (less, more) = if truth { (a, b) } else { (b, a) };
                self.learn_order(less, ((op == Lt) == truth).into(), more);
            }
            _ => {}
        }
    }

    fn learn_order(&mut self, less: Value, gap: i64, more: Value) {
        let room = self.exact_form(more).minus(&self.exact_form(less));
        self.facts.extend(room.and_then(|room| room.shifted(-gap)));
    }

    pub(super) fn scope(&self) -> u32 {
        self.open.last().expect("a block is open").id
    }

    fn is_open(&self, scope: u32) -> bool {
        self.depths[scope as usize].is_some()
    }

    pub(super) fn is_in_this_trip(&self, scope: u32) -> bool {
        self.depths[scope as usize].is_some_and(|depth| depth >= *self.loops.last().unwrap_or(&0))
    }

    /// Whether a new instruction may read `value`.
    pub fn is_visible(&self, value: Value) -> bool {
        self.is_open(self.scopes[value.index()])
    }

    /// Whether there is an open loop, and `value` is from outside the innermost one.
    pub(crate) fn is_invariant(&self, value: Value) -> bool {
        self.loops.last().is_some_and(|&depth| self.depth(value) < depth)
    }

    /// How many loops are open.
    pub fn loop_depth(&self) -> usize {
        self.loops.len()
    }

    fn open(&mut self) {
        self.depths.push(Some(self.open.len() as u32));
        let (id, facts) = (self.depths.len() as u32 - 1, self.facts.len());
        self.open.push(Scope { id, block: Block::default(), facts, args: Values::new() });
    }

    /// Ends the innermost open block. One that is then dropped leaves only dead code behind.
    pub fn close(&mut self) -> Block {
        let scope = self.open.pop().expect("a block is open");
        self.loops.pop_if(|depth| *depth as usize == self.open.len());
        self.depths[scope.id as usize] = None;
        self.facts.truncate(scope.facts);
        scope.block
    }

    /// Starts the block that runs when `condition` has this truth.
    pub fn open_arm(&mut self, condition: Value, truth: bool) {
        self.open();
        self.learn(condition, truth, 4);
    }

    /// The branch between two closed arms, whose results are set.
    pub fn branch(&mut self, condition: Value, is_rare: bool, mut arms: [Block; 2]) -> Values {
        for (arm, truth) in arms.iter_mut().zip([true, false]) {
            arm.results
                .iter_mut()
                .filter(|it| **it == condition)
                .for_each(|it| *it = self.bool(truth));
        }
        let pairs = Vec::from_iter(arms[0].results.iter().copied().zip(arms[1].results.clone()));
        let joined = || pairs.iter().filter(|(a, b)| a != b);
        (arms[0].results, arms[1].results) = joined().copied().unzip();
        let types = Vec::from_iter(joined().map(|&(a, _)| self.ty(a)));
        let mut outs =
            self.append_blocks(Op::If { is_rare }, &[condition], arms.into(), &types).into_iter();
        let out = |&(a, b): &(Value, Value)| {
            let Some(out) = (a != b).then(|| outs.next()).flatten() else { return a };
            let Interval { low, high } = self.interval(a).hull(self.interval(b));
            self.assume(out, low, high);
            out
        };
        pairs.iter().map(out).collect()
    }

    /// Starts the body of a loop, and gives its counter and then what it carries.
    pub fn open_loop(
        &mut self,
        start: Value,
        mut end: Value,
        enters: Value,
        first: &[Value],
    ) -> Values {
        if let Definition::Pure(Op::Binary(BinaryOp::Max), [a, b, _]) = self.definition(end) {
            end = if self.is_at_most(b, start) { a } else { end };
        }
        self.loops.push(self.open.len() as u32);
        self.open();
        self.open.last_mut().expect("it is open").args =
            [&[start, end, enters], first].concat().into();
        self.learn_order(start, 1, end);
        let counter = self.local(Type::INT, Definition::Between(start, end));
        self.block().params.push(counter);
        first.iter().for_each(|&value| _ = self.param(self.ty(value)));
        self.block().params.clone()
    }

    /// Ends the body of a loop, and gives the last values that it carried.
    pub fn close_loop(&mut self, origin: Origin, goes_on: Value, next: &[Value]) -> Values {
        self.close_loop_as(Loop::new(origin), goes_on, next)
    }

    pub(crate) fn close_loop_as(&mut self, info: Loop, goes_on: Value, next: &[Value]) -> Values {
        let args = std::mem::take(&mut self.open.last_mut().expect("it is open").args);
        let mut body = self.close();
        if self.truth(args[2]) == Some(false) || self.is_at_most(args[1], args[0]) {
            return args[3..].into();
        }
        body.results = [&[goes_on], next].concat().into();
        let types = Vec::from_iter(next.iter().map(|&value| self.ty(value)));
        self.append_blocks(Op::Loop(info), &args, vec![body], &types)
    }

    /// The loads and stores of the innermost open block so far, and the integers that it uses otherwise.
    pub fn accesses(&self) -> (Vec<(&[Value], bool)>, Vec<Value>) {
        let (mut accesses, mut others) = (Vec::new(), Vec::new());
        self.open.last().expect("a block is open").block.walk(&mut |instr| {
            let is_store = matches!(instr.op, Op::Store(_));
            if instr.op.access().is_some() {
                accesses.push((instr.address(), is_store));
                others.extend(is_store.then(|| instr.stored()));
            } else if instr.outs.first().is_none_or(|out| self.values[out.index()].form.is_none()) {
                others.extend(&instr.args);
            }
        });
        (accesses, others)
    }
}
