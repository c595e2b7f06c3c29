//! The interpreter. Its vectors are long, so a step does a block of elements at a kernel's speed.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use netc_kernels::{BinaryOp, Bits, Core, DType, Lanewise, Scalar, for_dtype, scalar};
use smallvec::SmallVec;

use super::{Context, Failed};
use crate::ir::{Access, Basic, Block, Definition, Function, Instr, Op, Type, Value};
use crate::recurse;

/// The first word of a value. A vector's elements are packed.
type Register = u32;

pub(super) struct Routine {
    steps: Vec<Step>,
    /// The constants, which are the first registers, and how many words all take.
    constants: Vec<u64>,
    words: usize,
    params: Vec<Register>,
    results: Vec<Register>,
}

/// The result comes first among the registers.
enum Step {
    AddInt([Register; 3]),
    MulInt([Register; 3]),
    Unary(fn(Bits) -> Bits, [Register; 2]),
    Binary(fn(Bits, Bits) -> Bits, [Register; 3]),
    Select([Register; 4]),
    Lanewise(Lanewise, u16, [Register; 4]),
    /// What is too rare to need a step of its own.
    Other(Op, Type, Box<[Register]>),
    /// So many words.
    Move(u32, [Register; 2]),
    /// The value, the pointer, the subscript and the mask.
    Load(Access, [Register; 4]),
    Store(Access, [Register; 4]),
    Scratch([Register; 2]),
    Position(u32, [Register; 3]),
    /// The condition comes first.
    Check(u32, Box<[Register]>),
    /// The site, the operands and the results.
    Call(Op, u32, Box<[Register]>, Box<[Register]>),
    Jump(u32),
    Unless(Register, u32),
    /// Adds to the counter, and goes to the head if the condition holds and the counter is below the end.
    Repeat {
        counter: Register,
        end: Register,
        goes_on: Register,
        step: u32,
        head: u32,
        site: u32,
    },
    Mark(u32),
}

/// An operation of two scalars.
pub(super) fn binary(op: Op, dtype: DType) -> fn(Bits, Bits) -> Bits {
    match op {
        Op::Binary(op) => scalar::binary(op, dtype),
        _ => scalar::pick(op == Op::Greater, dtype),
    }
}

struct Assembler<'f> {
    function: &'f Function,
    routine: Routine,
    registers: Vec<Register>,
}

impl Routine {
    pub fn new(function: &Function) -> Self {
        let (steps, constants, params, results) = Default::default();
        let routine = Self { steps, constants, words: 0, params, results };
        let mut assembler =
            Assembler { function, routine, registers: vec![Register::MAX; function.values.len()] };
        function.body.reads(&mut |value| assembler.constant(value));
        assembler.routine.params =
            function.body.params.iter().map(|&it| assembler.register(it)).collect();
        assembler.block(&function.body);
        assembler.routine.results =
            function.body.results.iter().map(|&it| assembler.register(it)).collect();
        assembler.routine
    }
}

impl Assembler<'_> {
    fn words(&self, value: Value) -> u32 {
        self.function.ty(value).bytes().div_ceil(8) as u32
    }

    fn allocate(&mut self, words: u32) -> Register {
        self.routine.words += words as usize;
        self.routine.words as Register - words
    }

    fn register(&mut self, value: Value) -> Register {
        if self.registers[value.index()] == Register::MAX {
            self.registers[value.index()] = self.allocate(self.words(value));
        }
        self.registers[value.index()]
    }

    fn constant(&mut self, value: Value) {
        if !self.function.is_constant(value) || self.registers[value.index()] != Register::MAX {
            return;
        }
        let (register, ty) = (self.register(value) as usize, self.function.ty(value));
        self.routine.constants.resize(self.routine.words, 0);
        let place = self.routine.constants[register..].as_mut_ptr();
        for lane in 0..usize::from(ty.lanes) {
            let bits = match self.function.definition(value) {
                Definition::Ramp(step) => step.wrapping_mul(lane as i64) as Bits,
                _ => self.function.bits(value).expect("it is a constant"),
            };
            // SAFETY: the register has room for its lanes.
            unsafe { set_lane(place, ty, lane, bits) };
        }
    }

    fn here(&self) -> u32 {
        self.routine.steps.len() as u32
    }

    fn push(&mut self, step: Step) -> usize {
        self.routine.steps.push(step);
        self.routine.steps.len() - 1
    }

    /// Moves all at once.
    fn transfer(&mut self, targets: &[Value], sources: &[Value]) {
        let mut moves = Vec::new();
        for (&target, &source) in targets.iter().zip(sources).filter(|it| it.0 != it.1) {
            let (words, mut from) = (self.words(target), self.register(source));
            if self.function.definition(source) == Definition::Opaque {
                let copy = self.allocate(words);
                self.push(Step::Move(words, [copy, std::mem::replace(&mut from, copy)]));
            }
            moves.push(Step::Move(words, [self.register(target), from]));
        }
        self.routine.steps.extend(moves);
    }

    fn block(&mut self, block: &Block) {
        for instr in &block.instrs {
            match instr.op {
                Op::If { .. } => recurse(|| self.branch(instr)),
                Op::Loop(info) => recurse(|| self.repeat(instr, info.step)),
                _ => _ = Some(self.step(instr)).map(|step| self.push(step)),
            }
        }
    }

    fn branch(&mut self, instr: &Instr) {
        let [test, jump] = [0, 1].map(|arm| {
            let jump = self.push(Step::Jump(0));
            self.block(&instr.blocks[arm]);
            self.transfer(&instr.outs, &instr.blocks[arm].results);
            jump
        });
        self.routine.steps[test] = Step::Unless(self.register(instr.args[0]), jump as u32 + 1);
        self.routine.steps[jump] = Step::Jump(self.here());
    }

    fn repeat(&mut self, instr: &Instr, step: u32) {
        let body = &instr.blocks[0];
        for (&out, &param) in instr.outs.iter().zip(&body.params[1..]) {
            self.registers[out.index()] = self.register(param);
        }
        self.transfer(&body.params, &[&instr.args[..1], &instr.args[3..]].concat());
        let [counter, end, enters] =
            [body.params[0], instr.args[1], instr.args[2]].map(|it| self.register(it));
        let (site, goes_on, head) = (instr.site, self.allocate(1), self.here() + 2);
        self.push(Step::Repeat { counter, end, goes_on: enters, step: 0, head, site });
        let skip = self.push(Step::Jump(0));
        self.block(body);
        let (condition, is_constant) =
            (self.register(body.results[0]), self.function.is_constant(body.results[0]));
        self.routine.steps.extend((!is_constant).then_some(Step::Move(1, [goes_on, condition])));
        // The counter is among what a trip may pass on, so it moves last.
        self.transfer(&body.params[1..], &body.results[1..]);
        self.push(Step::Repeat {
            counter,
            end,
            goes_on: if is_constant { condition } else { goes_on },
            step,
            head,
            site,
        });
        self.routine.steps[skip] = Step::Jump(self.here());
    }

    /// An access to a vector that is narrower in memory, by way of a register that holds it so.
    fn packed(&mut self, instr: &Instr, access: Access, all: &[Register]) -> Step {
        let (Type { dtype, lanes }, ty) = (access.ty, access.ty.of(access.stored));
        let (narrow, last) = (self.allocate(ty.bytes().div_ceil(8) as u32), all[all.len() - 1]);
        let convert = |from, to, result, x| {
            Step::Lanewise(Lanewise::cast(from, to), lanes, [result, x, x, x])
        };
        if let Op::Load(_) = instr.op {
            self.push(Step::Load(Access { ty, ..access }, [narrow, all[1], all[2], last]));
            return convert(ty.dtype, dtype, all[0], narrow);
        }
        self.push(convert(dtype, ty.dtype, narrow, last));
        Step::Store(Access { ty, ..access }, [narrow, all[0], all[1], all[3]])
    }

    fn step(&mut self, instr: &Instr) -> Step {
        let all: Vec<_> =
            instr.outs.iter().chain(&instr.args).map(|&it| self.register(it)).collect();
        fn first<const N: usize>(all: &[Register]) -> [Register; N] {
            std::array::from_fn(|at| all[at.min(all.len() - 1)])
        }
        let ty = instr.args.last().map_or(Type::INT, |&arg| self.function.ty(arg));
        let (dtype, whole) = (ty.dtype, |map| Step::Lanewise(map, ty.lanes, first(&all)));
        match (instr.op, ty.is_vector()) {
            (Op::Binary(BinaryOp::Add), _) if ty == Type::INT => Step::AddInt(first(&all)),
            (Op::Binary(BinaryOp::Mul), _) if ty == Type::INT => Step::MulInt(first(&all)),
            (Op::Unary(op), false) => Step::Unary(scalar::unary(op, dtype), first(&all)),
            (Op::Cast(to), false) => Step::Unary(scalar::cast(dtype, to), first(&all)),
            (Op::Binary(_) | Op::Lesser | Op::Greater, false) => {
                Step::Binary(binary(instr.op, dtype), first(&all))
            }
            (Op::Select, false) => Step::Select(first(&all)),
            (Op::Unary(op), true) => whole(Lanewise::unary(op, dtype)),
            (Op::Cast(to), true) => whole(Lanewise::cast(dtype, to)),
            (Op::Binary(op), true) => whole(Lanewise::binary(op, dtype)),
            (Op::Lesser | Op::Greater, true) => {
                whole(Lanewise::pick(instr.op == Op::Greater, dtype))
            }
            (Op::Select, true) => whole(Lanewise::select(dtype)),
            (Op::Fma, _) => whole(Lanewise::fma(dtype)),
            (Op::Load(access) | Op::Store(access), _)
                if access.is_packed() && access.ty.is_vector() =>
            {
                self.packed(instr, access, &all)
            }
            (Op::Load(access), _) => {
                Step::Load(access, [all[0], all[1], all[2], all[all.len() - 1]])
            }
            (Op::Store(access), _) => {
                Step::Store(access, [all[all.len() - 1], all[0], all[1], all[3]])
            }
            (Op::Scratch(bytes), _) => Step::Scratch([all[0], self.allocate(bytes.div_ceil(8))]),
            (Op::Position(callee), _) => Step::Position(callee, first(&all)),
            (Op::Check { callee, .. }, _) => Step::Check(callee, all.into()),
            (Op::Call(_) | Op::Parallel { .. }, _) => {
                let (outs, args) = all.split_at(instr.outs.len());
                Step::Call(instr.op, instr.site, args.into(), outs.into())
            }
            (Op::Mark, _) => Step::Mark(instr.site),
            (op, _) => Step::Other(op, self.function.ty(instr.args[0]), all.into()),
        }
    }
}

/// # Safety
/// `register` must have that lane of that type.
#[inline(always)]
unsafe fn lane(register: *const u64, ty: Type, lane: usize) -> Bits {
    // SAFETY: the caller's promise.
    unsafe {
        if ty.is_vector() { element(register.cast(), ty.dtype, lane as isize) } else { *register }
    }
}

/// # Safety
/// As for [`lane`].
#[inline(always)]
unsafe fn set_lane(register: *mut u64, ty: Type, lane: usize, bits: Bits) {
    // SAFETY: the caller's promise.
    unsafe {
        if ty.is_vector() {
            set_element(register.cast(), ty.dtype, lane as isize, bits)
        } else {
            *register = bits
        }
    }
}

#[inline(always)]
unsafe fn element(start: *const u8, dtype: DType, at: isize) -> Bits {
    // SAFETY: the caller vouches for the element.
    for_dtype!(dtype, T => unsafe { start.cast::<T>().wrapping_offset(at).read() }.to_register())
}

#[inline(always)]
unsafe fn set_element(start: *mut u8, dtype: DType, at: isize, bits: Bits) {
    // SAFETY: as in `element`.
    for_dtype!(dtype, T => unsafe { start.cast::<T>().wrapping_offset(at).write(T::from_register(bits)) })
}

thread_local! {
    /// Frames that are not in use, so that a warm run allocates nothing.
    static FRAMES: Cell<Vec<Vec<u64>>> = const { Cell::new(Vec::new()) };
}

#[derive(Clone, Copy)]
struct Frame(*mut u64);

impl Routine {
    /// # Safety
    /// As for [`Executable::run`](super::Executable::run).
    pub unsafe fn run(&self, context: &mut Context, words: &mut [u64]) -> Result<(), Failed> {
        let mut frames = FRAMES.take();
        let mut memory = frames.pop().unwrap_or_default();
        FRAMES.set(frames);
        memory.resize(self.words.max(memory.len()), 0);
        memory[..self.constants.len()].copy_from_slice(&self.constants);
        self.params.iter().zip(&*words).for_each(|(&param, &word)| memory[param as usize] = word);
        // SAFETY: the frame has every register, and the caller vouches for the other accesses.
        let outcome = unsafe { Frame(memory.as_mut_ptr()).run(&self.steps, context) };
        self.results.iter().zip(words).for_each(|(&result, word)| *word = memory[result as usize]);
        let mut frames = FRAMES.take();
        frames.push(memory);
        FRAMES.set(frames);
        outcome
    }
}

#[allow(
    unsafe_op_in_unsafe_fn,
    reason = "every line reads or writes a register that the assembler has laid out"
)]
impl Frame {
    #[inline(always)]
    unsafe fn at(self, register: Register) -> *mut u64 {
        self.0.add(register as usize)
    }

    #[inline(always)]
    unsafe fn int(self, register: Register) -> i64 {
        *self.at(register) as i64
    }

    unsafe fn run(self, steps: &[Step], context: &mut Context) -> Result<(), Failed> {
        let (mut next, get, set) = (0, |from| *self.at(from), |to, bits| *self.at(to) = bits);
        while let Some(step) = steps.get(next) {
            next += 1;
            match *step {
                Step::AddInt([to, a, b]) => set(to, get(a).wrapping_add(get(b))),
                Step::MulInt([to, a, b]) => set(to, get(a).wrapping_mul(get(b))),
                Step::Unary(run, [to, a]) => set(to, run(get(a))),
                Step::Binary(run, [to, a, b]) => set(to, run(get(a), get(b))),
                Step::Select([to, condition, a, b]) => {
                    set(to, get(if get(condition) != 0 { a } else { b }))
                }
                Step::Lanewise(map, lanes, [to, a, b, c]) => {
                    let sources = [a, b, c].map(|from| self.at(from).cast_const().cast());
                    // A single float32 fills only half of its word.
                    set(to, 0);
                    map.run(self.at(to).cast(), sources, [false; 3], lanes.into());
                }
                Step::Other(op, ty, ref registers) => self.other(op, ty, registers),
                Step::Move(1, [to, from]) => set(to, get(from)),
                Step::Move(words, [to, from]) => {
                    self.at(to).copy_from(self.at(from), words as usize)
                }
                Step::Load(access, registers) => self.access::<false>(access, registers),
                Step::Store(access, registers) => self.access::<true>(access, registers),
                Step::Scratch([to, start]) => set(to, self.at(start).expose_provenance() as u64),
                Step::Position(callee, [to, index, size]) => {
                    let position =
                        get(index).wrapping_add(if self.int(index) < 0 { get(size) } else { 0 });
                    if position >= get(size) {
                        return context.host.call(callee, &mut [get(index), get(size)]);
                    }
                    set(to, position);
                }
                Step::Check(_, ref registers) if get(registers[0]) != 0 => {}
                Step::Check(callee, ref registers) => {
                    return context.host.call(
                        callee,
                        &mut Vec::from_iter(registers[1..].iter().map(|&it| get(it))),
                    );
                }
                Step::Call(op, site, ref args, ref outs) => {
                    let mut words: SmallVec<[u64; 128]> =
                        args.iter().map(|&arg| get(arg)).collect();
                    words.resize(args.len().max(outs.len()), 0);
                    match op {
                        Op::Parallel { function, grain } => {
                            context.parallel(function as usize, grain.into(), site, &mut words)
                        }
                        Op::Call(call) => context.host.call(call.callee, &mut words),
                        _ => unreachable!("{op} is no call"),
                    }?;
                    outs.iter().zip(words).for_each(|(&out, word)| set(out, word));
                }
                Step::Jump(target) => next = target as usize,
                Step::Unless(condition, target) if get(condition) == 0 => next = target as usize,
                Step::Unless(..) => {}
                Step::Repeat { counter, end, goes_on, step, head, site } => {
                    set(counter, get(counter).wrapping_add(step.into()));
                    if get(goes_on) != 0 && self.int(counter) < self.int(end) {
                        if context.is_stopped() {
                            return Err(context.host.give_up(site));
                        }
                        next = head as usize;
                    }
                }
                Step::Mark(site) => (*context.mark).store(site, Relaxed),
            }
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn access<const STORES: bool>(
        self,
        access: Access,
        [value, pointer, subscript, mask]: [Register; 4],
    ) {
        let Access { ty: ty @ Type { lanes, .. }, stored: dtype, step, is_masked, offset, .. } =
            access;
        let start = std::ptr::with_exposed_provenance_mut::<u8>(*self.at(pointer) as usize);
        let first =
            if step == 0 { 0 } else { self.int(subscript) as isize }.wrapping_add(offset as isize);
        if !ty.is_vector() {
            return match STORES {
                true => set_element(start, dtype, first, *self.at(value)),
                false => *self.at(value) = element(start, dtype, first),
            };
        }
        let mask = std::slice::from_raw_parts(
            self.at(mask).cast::<u8>(),
            if is_masked { lanes.into() } else { 0 },
        );
        // A loop's last trips are the first lanes.
        let on =
            if is_masked { mask.iter().map(|&lane| usize::from(lane)).sum() } else { lanes.into() };
        let is_run =
            step == 1 && (!is_masked || mask[on..].iter().fold(0, |any, &lane| any | lane) == 0);
        for_dtype!(dtype, T => {
            let (start, value) = (start.cast::<T>().wrapping_offset(first), self.at(value).cast::<T>());
            if is_run && on > 0 {
                return if STORES { start.copy_from(value, on) } else { start.copy_to(value, on) };
            }
            for lane in 0..usize::from(lanes) {
                let at = if step == 0 { self.int(subscript + lane as u32) as isize } else { isize::from(step) * lane as isize };
                match (mask.get(lane) != Some(&0), STORES) {
                    (true, true) => *start.wrapping_offset(at) = *value.add(lane),
                    (true, false) => *value.add(lane) = *start.wrapping_offset(at),
                    (false, true) => {}
                    (false, false) => *value.add(lane) = T::default(),
                }
            }
        })
    }

    /// `ty` is that of the first operand.
    #[inline(never)]
    unsafe fn other(self, op: Op, ty: Type, registers: &[Register]) {
        let (to, last) = (self.at(registers[0]), registers[registers.len() - 1]);
        let get = |at: usize| lane(self.at(registers[1]), ty, at);
        let fill = |ty: Type, bits: &dyn Fn(usize) -> Bits| {
            (0..ty.lanes.into()).for_each(|at| set_lane(to, ty, at, bits(at)))
        };
        let mask = || std::slice::from_raw_parts(self.at(last).cast::<u8>(), ty.lanes.into());
        match op {
            Op::Splat(lanes) => for_dtype!(ty.dtype, T => {
                std::slice::from_raw_parts_mut(to.cast::<T>(), lanes.into()).fill(T::from_register(get(0)))
            }),
            Op::Pack => fill(Type { lanes: registers.len() as u16 - 1, ..ty }, &|at| {
                *self.at(registers[at + 1])
            }),
            Op::Swap(distance) => fill(ty, &|at| get(at ^ usize::from(distance))),
            Op::Extract => *to = get(*self.at(last) as usize % usize::from(ty.lanes)),
            Op::Any => *to = mask().iter().fold(0, |any, &lane| any | lane).into(),
            Op::First => *to = mask().iter().position(|&lane| lane != 0).unwrap_or(0) as u64,
            Op::Basic(op) => {
                let result = if let Basic::Truncate(to) | Basic::Reinterpret(to) = op {
                    ty.of(to)
                } else {
                    ty
                };
                fill(result, &|at| basic(op, ty.dtype, get(at), lane(self.at(last), ty, at)));
            }
            _ => unreachable!("{op} has a step"),
        }
    }
}

fn basic(op: Basic, dtype: DType, a: Bits, b: Bits) -> Bits {
    let (integer, unsigned) = match dtype.core() {
        Core::Int64 | Core::Float64 => (DType::Int64, u64::MAX),
        Core::Bool | Core::Int32 | Core::Float32 => (DType::Int32, u32::MAX.into()),
    };
    let kept = if dtype.is_float() { unsigned } else { u64::MAX };
    let apply = |op, b| scalar::binary(op, integer)(a, b) & kept;
    match op {
        Basic::Bits(op) => apply(op, b),
        Basic::Left(count) => apply(BinaryOp::Shl, count.into()),
        Basic::RightSigned(count) => apply(BinaryOp::Shr, count.into()),
        Basic::Right(count) => (a & unsigned) >> count,
        Basic::Reinterpret(DType::Int32) => a as i32 as Bits,
        Basic::Reinterpret(_) => a & unsigned,
        Basic::Quotient => apply(BinaryOp::Div, b),
        Basic::MulHigh => ((u128::from(a) * u128::from(b)) >> 64) as Bits,
        Basic::Truncate(to) => {
            let (number, limit) = (
                f64::from_bits(scalar::cast(dtype, DType::Float64)(a)),
                2f64.powi(8 * to.size() as i32 - 1),
            );
            (if number.abs() < limit { number } else { -limit }) as i64 as Bits
        }
    }
}
