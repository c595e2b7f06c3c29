//! Random programs that share, swap and overwrite their variables, against plain copying semantics.

use fastrand::Rng;

use super::check;
use crate::ir::{Builder, Built, Item, ListOp, Op, TensorType, Value};
use crate::kernels::{BinaryOp, Bits, DType, from_bits};

// A program has `EACH` variables of each of these kinds.
const NUMBER: usize = 0;
const VECTOR: usize = 1;
const TAPE: usize = 2;
const LIST: usize = 3;
const EACH: usize = 3;
const LENGTH: usize = 4;

/// Picks up to three variables, whose kinds depend on the action.
struct Statement(Action, [usize; 3]);

enum Action {
    Mix,
    Get,
    Set {
        add: bool,
    },
    AddVectors,
    Reverse,
    Assign(usize),
    Swap(usize),
    /// Of a `NUMBER` or a `VECTOR`, whose list is of the kind two further on.
    Push(usize),
    Pop(usize),
    AddAt,
    Peek,
    If([Vec<Statement>; 2]),
    Loop(Vec<Statement>),
}

/// With `light`, only statements that leave arrays where they are.
fn block(rng: &mut Rng, depth: usize, light: bool) -> Vec<Statement> {
    let count = if depth == 0 { 6 } else { rng.usize(..5) };
    let statement = |_| {
        let action = match rng.usize(if depth < 3 { 0 } else { 4 }..if light { 14 } else { 22 }) {
            0 | 1 => Action::If([(); 2].map(|()| block(rng, depth + 1, light))),
            2 | 3 => {
                let light = light || rng.bool();
                Action::Loop(block(rng, depth + 1, light))
            }
            4 | 5 => Action::Mix,
            6 => Action::Get,
            7 | 8 => Action::Set { add: rng.bool() },
            9 => Action::Swap(NUMBER),
            10 => Action::Push(NUMBER),
            11 => Action::Pop(NUMBER),
            12 => Action::AddAt,
            13 => Action::Peek,
            14 => Action::AddVectors,
            15 => Action::Reverse,
            16 | 17 => Action::Assign(rng.usize(..=LIST)),
            18 | 19 => Action::Swap(rng.usize(..=LIST)),
            20 => Action::Push(VECTOR),
            _ => Action::Pop(VECTOR),
        };
        Statement(action, [(); 3].map(|()| rng.usize(..EACH)))
    };
    (0..count).map(statement).collect()
}

/// Each variable is its elements, in order.
fn evaluate(statements: &[Statement], state: &mut [Vec<i64>]) {
    for &Statement(ref action, [x, y, z]) in statements {
        let of = |kind: usize, variable: usize| kind * EACH + variable;
        let (number, place) = (state[y][0], (state[z][0] & 3) as usize);
        match *action {
            Action::Mix => state[x][0] = number.wrapping_mul(3).wrapping_add(state[z][0] >> 1),
            Action::Get => state[x][0] = state[of(VECTOR, y)][place],
            Action::Set { add } => {
                let slot = &mut state[of(VECTOR, x)][place];
                *slot = number.wrapping_add(if add { *slot } else { 0 });
            }
            Action::AddVectors => {
                let pairs = state[of(VECTOR, y)].iter().zip(&state[of(VECTOR, z)]);
                state[of(VECTOR, x)] = pairs.map(|(a, b)| a.wrapping_add(*b)).collect();
            }
            Action::Reverse => {
                state[of(VECTOR, x)] = state[of(VECTOR, y)].iter().rev().copied().collect()
            }
            Action::Assign(kind) => state[of(kind, x)] = state[of(kind, y)].clone(),
            Action::Swap(kind) => state.swap(of(kind, x), of(kind, y)),
            Action::Push(kind) => {
                let item = state[of(kind, y)].clone();
                state[of(kind + 2, x)].extend(item);
            }
            Action::Pop(kind) => {
                if let Some(rest) =
                    state[of(kind + 2, x)].len().checked_sub(state[of(kind, y)].len())
                {
                    state[of(kind, y)] = state[of(kind + 2, x)].split_off(rest);
                }
            }
            Action::AddAt => {
                let tape = &mut state[of(TAPE, x)];
                tape.resize(tape.len().max(place + 1), 0);
                tape[place] = tape[place].wrapping_add(number);
            }
            Action::Peek => state[x][0] = state[of(TAPE, y)].get(place).copied().unwrap_or(0),
            Action::If(ref arms) => evaluate(&arms[usize::from(number < state[z][0])], state),
            Action::Loop(ref body) => (0..place).for_each(|_| evaluate(body, state)),
        }
    }
}

/// Marks the variables that the statements assign.
fn mark_changed(statements: &[Statement], changed: &mut [bool]) {
    for &Statement(ref action, [x, y, _]) in statements {
        let mut mark = |kind: usize, variable: usize| changed[kind * EACH + variable] = true;
        match *action {
            Action::Mix | Action::Get | Action::Peek => mark(NUMBER, x),
            Action::Set { .. } | Action::AddVectors | Action::Reverse => mark(VECTOR, x),
            Action::AddAt => mark(TAPE, x),
            Action::Assign(kind) => mark(kind, x),
            Action::Push(kind) => mark(kind + 2, x),
            Action::Swap(kind) => [x, y].into_iter().for_each(|variable| mark(kind, variable)),
            Action::Pop(kind) => {
                [(kind + 2, x), (kind, y)].into_iter().for_each(|(kind, at)| mark(kind, at))
            }
            Action::If(ref arms) => arms.iter().for_each(|arm| mark_changed(arm, changed)),
            Action::Loop(ref body) => mark_changed(body, changed),
        }
    }
}

/// Builds the body with a given number, from the changed variables to their new values.
type Body<'b> = &'b dyn Fn(&mut Builder, usize, &[Value]) -> Built<Vec<Value>>;

/// Builds control flow that carries the variables that its bodies change, and captures the others.
fn nest(
    b: &mut Builder,
    state: &mut [Value],
    bodies: &[Vec<Statement>],
    control: impl FnOnce(&mut Builder, &[Value], Body) -> Built<Vec<Value>>,
) -> Built<()> {
    let mut marks = vec![false; state.len()];
    bodies.iter().for_each(|body| mark_changed(body, &mut marks));
    let changed: Vec<_> = (0..state.len()).filter(|&at| marks[at]).collect();
    let picked = |state: &[Value]| changed.iter().map(|&at| state[at]).collect::<Vec<_>>();
    let results = control(b, &picked(state), &|b, body, values| {
        let mut inner = state.to_vec();
        changed.iter().zip(values).for_each(|(&at, &value)| inner[at] = value);
        build(b, &bodies[body], &mut inner)?;
        Ok(picked(&inner))
    })?;
    changed.iter().zip(results).for_each(|(&at, value)| state[at] = value);
    Ok(())
}

fn build(b: &mut Builder, statements: &[Statement], state: &mut [Value]) -> Built<()> {
    for &Statement(ref action, [x, y, z]) in statements {
        let of = |kind: usize, variable: usize| kind * EACH + variable;
        let (number, place, zero) =
            (state[y], b.with_number(BinaryOp::Mod, state[z], 4)?, b.int(0));
        let from_end = b.with_number(BinaryOp::Sub, place, 4)?;
        let at = [Item::At(if x == y { from_end } else { place })];
        match *action {
            Action::Mix => {
                let tripled = b.with_number(BinaryOp::Mul, number, 3)?;
                let halved = b.with_number(BinaryOp::FloorDiv, state[z], 2)?;
                state[x] = b.binary(BinaryOp::Add, tripled, halved)?;
            }
            Action::Get => state[x] = b.index(state[of(VECTOR, y)], &at)?,
            Action::Set { add } => {
                state[of(VECTOR, x)] = b.update(state[of(VECTOR, x)], &at, number, add)?
            }
            Action::AddVectors => {
                state[of(VECTOR, x)] =
                    b.binary(BinaryOp::Add, state[of(VECTOR, y)], state[of(VECTOR, z)])?
            }
            Action::Reverse => state[of(VECTOR, x)] = b.flip(state[of(VECTOR, y)], 1)?,
            Action::Assign(kind) => state[of(kind, x)] = state[of(kind, y)],
            Action::Swap(kind) => state.swap(of(kind, x), of(kind, y)),
            Action::Push(kind) => {
                state[of(kind + 2, x)] =
                    b.list(ListOp::Push, &[state[of(kind + 2, x)], state[of(kind, y)]])?;
            }
            Action::Pop(kind) => {
                let old = [state[of(kind + 2, x)], state[of(kind, y)]];
                let len = b.list(ListOp::Len, &old[..1])?;
                let has_item = b.binary(BinaryOp::Gt, len, zero)?;
                let new = b.branch(has_item, &mut |b, taken| {
                    Ok(if taken {
                        b.emit_all(Op::List(ListOp::Pop), &old[..1])?.to_vec()
                    } else {
                        old.to_vec()
                    })
                })?;
                (state[of(kind + 2, x)], state[of(kind, y)]) = (new[0], new[1]);
            }
            Action::AddAt => {
                state[of(TAPE, x)] = b.list(ListOp::AddAt, &[state[of(TAPE, x)], place, number])?
            }
            Action::Peek => state[x] = b.list(ListOp::Peek, &[state[of(TAPE, y)], place, zero])?,
            Action::If(ref arms) => {
                let less = b.binary(BinaryOp::Lt, number, state[z])?;
                nest(b, state, arms, |b, values, arm| {
                    b.branch(less, &mut |b, taken| arm(b, taken.into(), values))
                })?;
            }
            Action::Loop(ref body) => {
                nest(b, state, std::slice::from_ref(body), |b, values, body| {
                    b.repeat(place, values, &mut |b, _, carried| body(b, 0, carried))
                })?
            }
        }
    }
    Ok(())
}

#[test]
fn random_programs_keep_value_semantics() {
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let program = block(&mut rng, 0, false);
        let lengths = [1, LENGTH, 0, 0].into_iter().flat_map(|length| [length; EACH]);
        let mut state: Vec<Vec<i64>> =
            lengths.map(|length| (0..length).map(|_| rng.i64(-99..99)).collect()).collect();
        let bits =
            |values: &Vec<i64>| values.iter().map(|&value| value as Bits).collect::<Vec<_>>();
        let array =
            |(at, values)| from_bits(DType::Int64, &[LENGTH][..at / EACH], &bits(values)).unwrap();
        let inputs: Vec<_> = state[..TAPE * EACH].iter().enumerate().map(array).collect();
        evaluate(&program, &mut state);
        let expected: Vec<_> = state.iter().map(bits).collect();
        let make = |b: &mut Builder, params: &[Value]| {
            let mut state = params.to_vec();
            for &item in params {
                let item: TensorType = b.tensor(item).clone();
                state.push(b.empty_list(&item)?);
            }
            build(b, &program, &mut state)?;
            Ok(state)
        };
        check(&inputs, make, |results, way| assert_eq!(results, expected, "seed {seed}, {way}"));
    }
}
