//! Random programs. Whatever the passes may reorder in them gives the same bits in any order.

use fastrand::Rng;
use netc_kernels::BinaryOp::{self, *};
use netc_kernels::{Bits, DType, UnaryOp};
#[cfg(target_family = "wasm")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::draft::Draft;
use super::operations::operations;
use super::world::{Argument, BUMP, CHECK, MIX, PEEK, POSITION, PRINT};
use super::{check, random_bits, seeds};
use crate::ir::{Access, Call, Effect, Function, Loop, Op, Origin, Value, Values};
use crate::pass::force::Lanes;

const INT: DType = DType::Int64;
/// The most times that an instruction runs.
const MAX_TRIPS: usize = 1500;

#[test]
fn random_programs() {
    let mut failed = Vec::new();
    for seed in seeds(200) {
        let (draft, inputs) = program(seed);
        let choices = [Lanes::ByCost, Lanes::Always(1 << (seed % 3)), Lanes::Random(seed)];
        let run = || check(&format!("seed {seed}"), &draft, &choices, &inputs);
        failed.extend(std::panic::catch_unwind(run).is_err().then_some(seed));
    }
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

/// The size of an axis, and the most that it is in any input.
#[derive(Clone, Copy, PartialEq)]
struct Size(Value, usize);

#[derive(Clone)]
struct Array {
    pointer: Value,
    access: Access,
    /// With the subscript that an axis must have, so that the trips of a loop around stay apart.
    axes: Vec<(Size, Option<Value>)>,
    is_writable: bool,
}

/// A running total, which nothing may read but its next step.
#[derive(Clone, Copy)]
struct Total(Value, Op);

/// What code may use where it stands.
#[derive(Clone, Default)]
struct Scope {
    values: Vec<Value>,
    arrays: Vec<Array>,
    /// Each is on an axis of its size.
    counters: Vec<(Value, Size)>,
    totals: Vec<Total>,
    trips: usize,
    depth: usize,
    is_unordered: bool,
}

struct Writer {
    rng: Rng,
    d: Draft,
    scope: Scope,
    /// The last has room for any subscript that is affine in two counters.
    sizes: Vec<Size>,
    dtypes: Vec<DType>,
    /// How many more statements there may be.
    fuel: usize,
    /// Calls and scratch memory keep loops from getting lanes, so most programs have none.
    has_calls: bool,
    has_scratch: bool,
}

fn program(seed: u64) -> (Function, Vec<Vec<Argument>>) {
    let (mut rng, mut d) = (Rng::with_seed(seed), Draft::new());
    let mut dtypes = Vec::from_iter(DType::CORE.into_iter().filter(|_| rng.bool()));
    dtypes.push(rng.choice(DType::CORE).unwrap());
    let most = [rng.choice([9, 20, 37, 70, 140]).unwrap(), rng.usize(2..12), rng.usize(1..6)];
    let mut sizes = Vec::new();
    let mut inputs = vec![(Vec::new(), Vec::new()); 2];
    for most in most.into_iter().chain([4 * most[0].max(12) + 8]) {
        let is_constant = sizes.len() == 2 || rng.u8(..4) == 0;
        let size = if is_constant { d.int(most as i64) } else { d.size() };
        for (at, (arguments, actual)) in inputs.iter_mut().enumerate() {
            let is_full = is_constant || at == 0 || sizes.len() == 3;
            actual.push(if is_full { most } else { rng.usize(1..=most) });
            arguments.extend((!is_constant).then(|| Argument::Scalar(actual[sizes.len()] as Bits)));
        }
        sizes.push(Size(size, most));
    }
    let mut scope = Scope { trips: 1, ..Scope::default() };
    for _ in 0..rng.usize(2..9) {
        let dtype = if rng.u8(..6) == 0 { INT } else { *rng.choice(&dtypes).unwrap() };
        let shapes: [&[usize]; 10] =
            [&[0], &[0], &[0], &[1], &[3], &[3], &[0, 1], &[1, 0], &[0, 2], &[2, 1, 0]];
        let shape = rng.choice(shapes).unwrap();
        for (arguments, actual) in &mut inputs {
            let count = shape.iter().map(|&axis| actual[axis]).product();
            arguments.push(Argument::Buffer(
                dtype,
                (0..count).map(|_| random_bits(&mut rng, dtype)).collect(),
            ));
        }
        scope.arrays.push(Array {
            pointer: d.param(INT),
            access: Access { is_volatile: rng.u8(..24) == 0, ..Access::scalar(dtype) },
            axes: shape.iter().map(|&axis| (sizes[axis], None)).collect(),
            is_writable: rng.u8(..4) > 0,
        });
    }
    for &dtype in dtypes.iter().chain(&[INT]) {
        scope.values.push(d.param(dtype));
        inputs.iter_mut().for_each(|it| it.0.push(Argument::Scalar(random_bits(&mut rng, dtype))));
    }
    let (fuel, has_calls, has_scratch) = (rng.usize(4..50), rng.u8(..4) == 0, rng.u8(..4) == 0);
    let mut w = Writer { rng, d, scope, sizes, dtypes, fuel, has_calls, has_scratch };
    w.repeat();
    w.statements();
    let results = Vec::from_iter(w.scope.values.iter().rev().take(w.rng.usize(1..24)).copied());
    (w.d.finish(&results), inputs.into_iter().map(|it| it.0).collect())
}

impl Writer {
    fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    fn any<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    fn dtype(&mut self) -> DType {
        self.dtypes[self.rng.usize(..self.dtypes.len())]
    }

    fn cast(&mut self, value: Value, to: DType) -> Value {
        self.d.pure(Op::Cast(to), &[value])
    }

    /// An older value, mostly a recent one, or a constant.
    fn operand(&mut self, dtype: DType) -> Value {
        if self.one_in(7) {
            return self.d.constant(dtype, random_bits(&mut self.rng, dtype));
        }
        let suits = self.scope.values.iter().rev().filter(|&&it| self.d.dtype(it) == dtype);
        let suits = Vec::from_iter(suits.take(if self.rng.bool() { 3 } else { 40 }).copied());
        if suits.is_empty() || self.one_in(10) {
            let other = self.any(&self.scope.values.clone());
            return self.cast(other, dtype);
        }
        self.any(&suits)
    }

    fn expression(&mut self, dtype: DType) -> Value {
        let is_common = |op: Op| {
            matches!(op, Op::Binary(Add | Sub | Mul | And | Xor | Max | Min) | Op::Select | Op::Fma)
        };
        let mut all = operations(dtype);
        let is_plain = !self.one_in(3);
        all.retain(|it| !is_plain || is_common(it.0));
        let (op, arity) = self.any(&all);
        let mut args = Vec::from_iter((0..arity).map(|_| self.operand(dtype)));
        if op == Op::Select {
            args[0] = self.condition();
        }
        let value = self.d.pure(op, &args);
        self.scope.values.push(value);
        self.cast(value, dtype)
    }

    fn condition(&mut self) -> Value {
        let dtype = if self.one_in(4) { INT } else { self.dtype() };
        let (test, a, b) =
            (self.any(&[Lt, Le, Gt, Ge, Eq, Ne]), self.operand(dtype), self.operand(dtype));
        let test = self.d.binary(test, a, b);
        match self.rng.u8(..8) {
            0 => self.d.pure(Op::Unary(UnaryOp::Not), &[test]),
            1 => {
                let (op, other) = (self.any(&[And, Or]), self.condition());
                self.d.binary(op, test, other)
            }
            _ => test,
        }
    }

    /// A whole number from 0 to `mask`.
    fn small(&mut self, dtype: DType, mask: i32) -> Value {
        let from = if dtype.size() == 8 { INT } else { DType::Int32 };
        let number = self.operand(from);
        let number = self.d.with(And, number, mask);
        self.cast(number, dtype)
    }

    /// Hides a sum of floats, which would be rounded otherwise if it were taken for a reduction.
    fn unreduced(&mut self, value: Value) -> Value {
        if self.d.dtype(value).is_float() { self.d.with(Mul, value, 0.75) } else { value }
    }

    fn position(&mut self, index: Value, size: Size) -> Value {
        self.d.emit(Op::Position(POSITION), &[index, size.0], Vec::new(), &[INT])[0]
    }

    fn subscript(&mut self, size: Size) -> Value {
        let is_roomy = size == self.sizes[3];
        let counters = self.scope.counters.iter().filter(|it| is_roomy || it.1 == size);
        let counters = Vec::from_iter(counters.map(|it| it.0));
        let index = match self.rng.u8(..12) {
            0 => self.d.int(self.rng.i64(-1..1)),
            1 if self.one_in(12) => self.operand(INT),
            kind if kind < 3 || counters.is_empty() => {
                let index = self.operand(INT);
                let index = self.d.binary(Mod, index, size.0);
                if self.one_in(3) { self.d.binary(Sub, index, size.0) } else { index }
            }
            3..=8 if is_roomy => {
                let (counter, factor) = (self.any(&counters), self.any(&[1, 1, 1, 2, 3, 4, -1]));
                let mut index = self.d.with(Mul, counter, factor);
                if factor < 4 && self.one_in(3) {
                    let other = self.any(&counters);
                    index = self.d.binary(Add, index, other);
                }
                self.d.with(Add, index, self.rng.i32(-1..5))
            }
            kind => {
                let counter = self.any(&counters);
                match kind {
                    3 | 4 => self.d.with(Sub, counter, 1),
                    5 => self.reversed(counter, size),
                    6 if self.one_in(8) => self.d.with(Add, counter, 1),
                    _ => counter,
                }
            }
        };
        self.position(index, size)
    }

    fn reversed(&mut self, counter: Value, size: Size) -> Value {
        let rest = self.d.binary(Sub, size.0, counter);
        self.d.with(Sub, rest, 1)
    }

    fn address(&mut self, array: &Array) -> Vec<Value> {
        let (mut address, mut stride) = (vec![array.pointer], self.d.int(1));
        for &(size, pinned) in array.axes.iter().rev() {
            let subscript = pinned.unwrap_or_else(|| self.subscript(size));
            address.splice(1..1, [subscript, stride]);
            stride = self.d.binary(Mul, stride, size.0);
        }
        address
    }

    fn array(&mut self, test: impl Fn(&Array) -> bool) -> Option<Array> {
        self.rng.choice(Vec::from_iter(self.scope.arrays.iter().filter(|it| test(it)))).cloned()
    }

    fn load(&mut self) {
        let array = self.array(|_| true).unwrap();
        let address = self.address(&array);
        self.scope.values.push(self.d.load(array.access, &address));
    }

    fn store(&mut self) {
        let Some(array) = self.array(|it| it.is_writable) else { return };
        let (dtype, address) = (array.access.ty.dtype, self.address(&array));
        let mut value = self.expression(dtype);
        if self.one_in(3) {
            // From this element, or from the one before it on an axis.
            let (mut source, axis) = (address.clone(), self.rng.usize(..array.axes.len()));
            if let ((size, None), true) = (array.axes[axis], self.rng.bool()) {
                let before = self.d.with(Sub, source[1 + 2 * axis], 1);
                source[1 + 2 * axis] = self.position(before, size);
            }
            let old = self.d.load(array.access, &source);
            value = self.d.binary(if dtype == DType::Bool { Xor } else { Add }, old, value);
        }
        let value = self.unreduced(value);
        self.d.store(array.access, &address, value);
    }

    /// A load that only a branch or a check keeps within its buffer.
    fn guarded_load(&mut self) {
        let is_free = |array: &Array| matches!(array.axes[..], [(_, None)]);
        let Some(array) = self.array(is_free) else { return };
        let (index, size) = (self.operand(INT), array.axes[0].0);
        let mut index = self.d.with(Add, index, self.rng.i32(-2..3));
        if let Some(&(counter, _)) = self.rng.choice(&self.scope.counters)
            && self.rng.bool()
        {
            let factor =
                if self.one_in(4) { self.operand(INT) } else { self.d.int(self.rng.i64(-2..3)) };
            let term = self.d.binary(Mul, counter, factor);
            index = self.d.binary(Add, index, term);
        }
        let sides = [self.d.with(Ge, index, 0), self.d.binary(Lt, index, size.0)];
        let (is_inside, one) = (self.d.binary(And, sides[0], sides[1]), self.d.int(1));
        if self.one_in(12) {
            self.check(is_inside, true);
            return self.scope.values.push(self.d.load(array.access, &[array.pointer, index, one]));
        }
        let otherwise = self.operand(array.access.ty.dtype);
        self.d.open();
        let index = if self.rng.bool() { self.position(index, size) } else { index };
        let value = self.d.load(array.access, &[array.pointer, index, one]);
        let first = self.d.close(&[value]);
        self.d.open();
        let arms = vec![first, self.d.close(&[otherwise])];
        self.scope.values.extend(self.d.nest(Op::If { is_rare: false }, &[is_inside], arms));
    }

    fn check(&mut self, condition: Value, guards: bool) {
        let dtype = self.dtype();
        let args = [condition, condition, self.operand(dtype)];
        self.d.emit(Op::Check { callee: CHECK, guards }, &args, Vec::new(), &[]);
    }

    fn call(&mut self) {
        let (n, dtype, kind) = (self.operand(INT), self.dtype(), self.rng.u8(..4));
        let suits = |it: &Array| {
            it.access == Access::scalar(INT) && it.axes.len() == 1 && (kind == 1 || it.is_writable)
        };
        let (callee, effect, args, outs) = match (kind, self.array(suits)) {
            (0, _) if !self.scope.is_unordered => (PRINT, Effect::Ordered, vec![n], vec![]),
            (1, Some(array)) => (PEEK, Effect::Reads, self.address(&array)[..2].into(), vec![INT]),
            (2, Some(array)) => (BUMP, Effect::Writes, self.address(&array)[..2].into(), vec![INT]),
            _ => (
                MIX + dtype.core() as u32,
                Effect::Reads,
                vec![n, self.operand(dtype)],
                vec![dtype, INT],
            ),
        };
        let call = Call { callee, effect, handles: (callee == BUMP).into() };
        self.scope.values.extend(self.d.emit(Op::Call(call), &args, Vec::new(), &outs));
    }

    fn scratch(&mut self) {
        let (dtype, size) = (self.dtype(), self.sizes[2]);
        let op = Op::Scratch((dtype.size() * size.1) as u32);
        let (pointer, access) =
            (self.d.emit(op, &[], Vec::new(), &[INT])[0], Access::scalar(dtype));
        let (fill, one) = (self.operand(dtype), self.d.int(1));
        let fill = self.unreduced(fill);
        if self.one_in(4) {
            self.d.each(size.0, |d, at| d.store(access, &[pointer, at, one], fill));
        } else {
            for at in 0..size.1 {
                let at = self.d.int(at as i64);
                self.d.store(access, &[pointer, at, one], fill);
            }
        }
        let array = Array { pointer, access, axes: vec![(size, None)], is_writable: true };
        self.scope.arrays.push(array);
    }

    /// More values than there are registers, which are all live across other statements.
    fn crowd(&mut self) {
        let dtype = self.dtype();
        let values = Vec::from_iter((0..self.rng.usize(8..40)).map(|_| self.expression(dtype)));
        self.statements();
        let op = if dtype.is_float() { Sub } else { Xor };
        let all = values.into_iter().rev().reduce(|a, b| self.d.binary(op, b, a));
        self.scope.values.extend(all);
    }

    fn new_total(&mut self) -> Total {
        let dtype = self.dtype();
        let mut ops = vec![Op::Binary(Max), Op::Binary(Min)];
        ops.extend((dtype != DType::Bool).then_some([Op::Binary(Add); 3]).into_iter().flatten());
        ops.extend(dtype.is_int().then_some(Op::Binary(Mul)));
        match dtype.is_float() {
            true => ops.extend([Op::Lesser, Op::Greater]),
            false => ops.extend([And, Or, Xor].map(Op::Binary)),
        }
        let op = self.any(&ops);
        Total(self.term(dtype, op), op)
    }

    fn term(&mut self, dtype: DType, op: Op) -> Value {
        let term = self.operand(dtype);
        match op {
            Op::Binary(Add) if dtype.is_float() => self.small(dtype, 15),
            // Which zero is the greater depends on their order.
            _ if dtype.is_float() => self.d.with(Add, term, 0),
            _ => term,
        }
    }

    fn accumulate(&mut self) {
        let Some(at) = self.rng.choice(0..self.scope.totals.len()) else { return };
        let Total(total, op) = self.scope.totals[at];
        let dtype = self.d.dtype(total);
        let term = self.term(dtype, op);
        self.scope.totals[at].0 = match (op, self.rng.u8(..4)) {
            (Op::Binary(Add), 0) => self.d.binary(Sub, total, term),
            (Op::Binary(Add), 1) if dtype.is_float() => self.d.pure(Op::Fma, &[term, term, total]),
            (Op::Lesser | Op::Greater, _) => {
                let test: BinaryOp = if op == Op::Lesser { Lt } else { Gt };
                let wins = self.d.binary(test, term, total);
                self.d.pure(Op::Select, &[wins, term, total])
            }
            (_, 2) => self.d.pure(op, &[total, term]),
            _ => self.d.pure(op, &[term, total]),
        };
    }

    fn statements(&mut self) {
        for _ in 0..self.rng.usize(1..8) {
            let Some(fuel) = self.fuel.checked_sub(1) else { return };
            self.fuel = fuel;
            match self.rng.u8(..24) {
                0..=3 => self.load(),
                4..=7 => self.store(),
                8..=10 => self.accumulate(),
                11..=13 if self.scope.depth < 5 => self.repeat(),
                14..=16 if self.scope.depth < 5 => self.branch(),
                17 => self.guarded_load(),
                18 | 19 if self.has_calls => self.call(),
                20 if self.has_scratch => self.scratch(),
                21 if self.one_in(2) => self.crowd(),
                22 if self.one_in(3) => {
                    let number = self.operand(INT);
                    let holds = self.d.with(Ne, number, self.rng.i32(8..60));
                    self.check(holds, false);
                }
                _ => {
                    let dtype = self.dtype();
                    self.expression(dtype);
                }
            }
        }
    }

    /// Gives the totals their values from the start of `values`, and the rest to the scope.
    fn receive(&mut self, values: &[Value]) {
        self.scope.totals.iter_mut().zip(values).for_each(|(total, &value)| total.0 = value);
        self.scope.values.extend(&values[self.scope.totals.len()..]);
    }

    fn totals(&self) -> Values {
        self.scope.totals.iter().map(|total| total.0).collect()
    }

    fn branch(&mut self) {
        let (condition, outer) = (self.condition(), self.scope.clone());
        let dtypes = Vec::from_iter((0..self.rng.usize(..4)).map(|_| self.dtype()));
        let arms = [(); 2].map(|()| {
            self.d.open();
            self.scope.depth += 1;
            if !self.one_in(4) {
                self.statements();
            }
            let mut results = self.totals();
            results.extend(dtypes.iter().map(|&dtype| self.operand(dtype)));
            self.scope = outer.clone();
            self.d.close(&results)
        });
        let op = Op::If { is_rare: self.one_in(6) };
        let outs = self.d.nest(op, &[condition], arms.into());
        self.receive(&outs);
    }

    /// Leaves each trip only its own part of the arrays that are written.
    fn keep_trips_apart(&mut self, counter: Value, size: Size) {
        for at in 0..self.scope.arrays.len() {
            let (array, roomy) = (&self.scope.arrays[at], self.sizes[3]);
            let axis = array.axes.iter().position(|it| [(size, None), (roomy, None)].contains(it));
            let axis = axis.filter(|_| array.is_writable && !array.access.is_volatile);
            let Some(axis) = axis.filter(|_| self.rng.u8(..4) > 0) else {
                self.scope.arrays[at].is_writable = false;
                continue;
            };
            let own = array.axes[axis].0;
            let subscript = match self.rng.u8(..5) {
                0 => self.reversed(counter, own),
                1..4 if own == roomy => self.d.with(Mul, counter, self.rng.i32(2..5)),
                _ => counter,
            };
            let subscript = if self.one_in(3) { self.position(subscript, own) } else { subscript };
            self.scope.arrays[at].axes[axis].1 = Some(subscript);
        }
    }

    fn repeat(&mut self) {
        let size = self.sizes[self.rng.choice([0, 0, 0, 1, 1, 2]).unwrap()];
        let size = if self.scope.trips * size.1 > MAX_TRIPS { self.sizes[2] } else { size };
        if self.scope.trips * size.1 > MAX_TRIPS {
            return;
        }
        let is_independent = self.rng.usize(..3 + 2 * self.scope.depth) < 2;
        let origin = match self.rng.u8(..8) {
            ..4 if is_independent => Origin::Operator,
            0 => Origin::Sequence,
            _ => Origin::User,
        };
        let start = match self.rng.u8(..8) {
            0 | 1 => self.d.int(1),
            2 => self.small(INT, 3),
            _ => self.d.int(0),
        };
        let end = match self.rng.u8(..8) {
            0 => self.d.with(Sub, size.0, 1),
            1 | 2 => {
                let limit = self.operand(INT);
                self.d.binary(Min, limit, size.0)
            }
            _ => size.0,
        };
        let (always, ends_early) =
            (self.d.constant(DType::Bool, 1), !is_independent && self.one_in(3));
        let enters = if ends_early && self.rng.bool() { self.condition() } else { always };
        // As `while` is: the condition does all, and the counter may be idle.
        let is_endless = ends_early && self.rng.bool();
        // The subscripts then come from a counter less this.
        let shift = (!is_endless && self.one_in(6)).then(|| {
            let shift = self.operand(INT);
            self.d.with(Shr, shift, self.rng.i32(2..5))
        });
        let own = Vec::from_iter((0..self.rng.usize(..3)).map(|_| self.new_total()));
        let count = if is_independent { 0 } else { self.any(&[0, 0, 1, 2, 3, 5, 20]) };
        let mut first = self.totals();
        first.extend(own.iter().map(|total| total.0));
        for _ in 0..count {
            let dtype = self.dtype();
            first.push(self.operand(dtype));
        }

        let outer = self.scope.clone();
        self.d.open();
        let counter = self.d.param(INT);
        let params = Vec::from_iter(first.iter().map(|&it| self.d.param(self.d.dtype(it))));
        let counter = match shift {
            Some(shift) => self.d.binary(Sub, counter, shift),
            None if is_endless => self.d.param(INT),
            None => counter,
        };
        self.scope.totals.extend(own);
        self.receive(&params);
        // An int64 in the lanes would leave no loop with the most of them.
        let is_used = self.dtypes.contains(&INT) || self.one_in(3);
        self.scope.values.extend(is_used.then_some(counter));
        self.scope.counters.push((counter, size));
        (self.scope.trips, self.scope.depth) = (outer.trips * size.1, outer.depth + 1);
        self.scope.is_unordered |= origin == Origin::Operator;
        if is_independent {
            self.keep_trips_apart(counter, size);
        }
        self.load();
        self.statements();
        self.accumulate();
        if self.rng.bool() {
            self.store();
        }
        let mut results = self.totals();
        let carried = &params[results.len()..];
        // Values that only change places make cycles of moves.
        let mut others = carried.to_vec();
        self.rng.shuffle(&mut others);
        for &param in carried {
            let dtype = self.d.dtype(param);
            let other = others.iter().position(|&it| self.d.dtype(it) == dtype).unwrap();
            let (other, fresh) = (others.swap_remove(other), self.expression(dtype));
            results.push(if self.rng.usize(..count + 1) > 1 {
                other
            } else {
                self.unreduced(fresh)
            });
        }
        let mut goes_on = if ends_early { self.condition() } else { always };
        if is_endless {
            let next = self.d.with(Add, counter, 1);
            let has_more = self.d.binary(Lt, next, end);
            goes_on = self.d.binary(And, goes_on, has_more);
            results.push(next);
        }
        results.insert(0, goes_on);
        let body = self.d.close(&results);
        self.scope = outer;
        let head = match shift {
            Some(shift) => {
                // The sum must not wrap around.
                let end = self.d.with(Max, end, -9);
                [self.d.binary(Add, start, shift), self.d.binary(Add, end, shift), enters]
            }
            None if is_endless => {
                let has_trips = self.d.binary(Lt, start, end);
                first.push(start);
                [self.d.int(0), self.d.int(i64::MAX), self.d.binary(And, enters, has_trips)]
            }
            None => [start, end, enters],
        };
        let args = [&head, &first[..]].concat();
        let outs = self.d.nest(Op::Loop(Loop::new(origin)), &args, vec![body]);
        self.receive(&outs);
    }
}
