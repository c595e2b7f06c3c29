//! Induction variables: an integer that each trip moves by a constant is computed from the counter, and
//! a `while` that runs one up to a limit becomes a counted loop.

use netc_kernels::BinaryOp;

use crate::ir::{
    Definition, Function, Instr, Loop, Op, Origin, Pass, Rewriter, Type, Value, Values,
};

/// A larger loop is not copied.
const MAX_SIZE: usize = 1200;
/// With a start and a limit within the first, and a step within the second, nothing wraps around.
const MODEST: i64 = 1 << 61;
const MAX_STEP: u64 = 1 << 32;

pub(super) fn substitute(function: &Function) -> Option<Function> {
    let uses = function.uses();
    let has_any = function.body.has(|instr| !variables(function, &uses, instr).is_empty());
    has_any.then(|| Induction { uses }.run(function))
}

struct Induction {
    uses: Vec<u32>,
}

/// The place among what a loop carries, and the step, of each variable that does more than count.
fn variables(f: &Function, uses: &[u32], instr: &Instr) -> Vec<(usize, i64)> {
    let Op::Loop(Loop { origin: Origin::User, .. }) = instr.op else { return Vec::new() };
    let body = &instr.blocks[0];
    let variable = |(at, (&param, &next)): (usize, (&Value, &Value))| {
        let is_read = f.ty(param) == Type::INT && uses[param.index()] + uses[next.index()] > 2;
        let step = is_read.then(|| f.form(next).minus(&param.into())?.as_constant()).flatten()?;
        (step.unsigned_abs() <= MAX_STEP).then_some((at, step))
    };
    body.params[1..].iter().zip(&body.results[1..]).enumerate().filter_map(variable).collect()
}

impl Pass for Induction {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        let variables = variables(r.old, &self.uses, instr);
        if variables.is_empty() {
            return r.copy(self, instr);
        }
        let args = r.all(&instr.args);
        let Some((trips, is_odd)) = variables.iter().find_map(|&it| count(r, instr, &args, it))
        else {
            return match r.old.is_counted(instr) {
                true => self.rebuild(r, instr, &args, &variables),
                false => r.copy(self, instr),
            };
        };
        let counted = [&[args[0], trips, r.b.bool(true)], &args[3..]].concat();
        if r.b.truth(is_odd) == Some(false) {
            return self.rebuild(r, instr, &counted, &variables);
        }
        let arms = [true, false].map(|is_odd_here| {
            r.b.open_arm(is_odd, is_odd_here);
            let results = match is_odd_here {
                true => r.copy(&mut (), instr),
                false => self.rebuild(r, instr, &counted, &variables),
            };
            let mut arm = r.b.close();
            arm.results = results;
            arm
        });
        r.b.branch(is_odd, true, arms)
    }
}

impl Induction {
    /// A counted loop. Each variable is still carried, as a sum that only the loop's result reads.
    fn rebuild(
        &mut self,
        r: &mut Rewriter,
        instr: &Instr,
        args: &[Value],
        variables: &[(usize, i64)],
    ) -> Values {
        let (Op::Loop(info), body) = (instr.op, &instr.blocks[0]) else {
            unreachable!("it is a loop")
        };
        let params = r.b.open_loop(args[0], args[1], args[2], &args[3..]);
        let (mut inner, passed) = (params.clone(), r.b.sub(params[0], args[0]));
        for &(at, step) in variables {
            let moved = r.b.with(BinaryOp::Mul, passed, step);
            inner[at + 1] = r.b.add(args[at + 3], moved);
        }
        let mut results = r.inline(self, body, &inner);
        r.b.site = instr.site;
        for &(at, step) in variables {
            results[at + 1] = r.b.with(BinaryOp::Add, params[at + 1], step);
        }
        r.b.close_loop_as(info, args[2], &results[1..])
    }
}

/// The trips of a `while` that only compares this variable with a limit, and what makes that number wrong.
fn count(
    r: &mut Rewriter,
    instr: &Instr,
    args: &[Value],
    (at, step): (usize, i64),
) -> Option<(Value, Value)> {
    use BinaryOp::*;
    let (f, body) = (r.old, &instr.blocks[0]);
    let Definition::Pure(Op::Binary(test @ (Lt | Le)), [less, more, _]) =
        f.definition(body.results[0])
    else {
        return None;
    };
    let (moving, limit) = if step > 0 { (less, more) } else { (more, less) };
    let suits = (f.known(instr.args[0]), f.known(instr.args[1])) == (Some(0), Some(i64::MAX))
        && step != 0
        && moving == body.results[at + 1]
        && f.depth(limit) < f.depth(body.params[0])
        && body.size() <= MAX_SIZE;
    let (first, limit) = (args[at + 3], suits.then(|| r.get(limit))?);
    let (b, [less, more]) = (&mut r.b, if step > 0 { [first, limit] } else { [limit, first] });
    if b.binary(test, less, more) != args[2] {
        return None;
    }
    let span = b.sub(more, less);
    let span = b.with(Add, span, i64::from(test == Le) + step.abs() - 1);
    let is_odd = [(Lt, less, -MODEST), (Gt, less, MODEST), (Lt, more, -MODEST), (Gt, more, MODEST)]
        .map(|(op, x, n)| b.with(op, x, n));
    Some((
        b.with(FloorDiv, span, step.abs()),
        is_odd.into_iter().reduce(|x, y| b.binary(Or, x, y))?,
    ))
}
