//! Every way of running a plan must give the same results.

mod lowering;
mod programs;

use std::sync::Arc;

use super::{Attempt, Machine, Output, Plan, Settings, Way, loops_text};
use crate::ir::{Block, Builder, Built, Optimized, TensorType, Type, Value};
use crate::kernels::{Array, Bits};
use crate::loops::Target;
use crate::tensor::elements;

/// Checks the elements of each result, on the plain path and on each target.
fn check(
    inputs: &[Array<'static>],
    build: impl FnOnce(&mut Builder, &[Value]) -> Built<Vec<Value>>,
    check: impl Fn(Vec<Vec<Bits>>, &str),
) {
    let mut b = Builder::default();
    let params: Vec<_> =
        inputs.iter().map(|input| b.input(Type::Tensor(TensorType::of(input)))).collect();
    let (scope, results) = b.scoped(|b| build(b, &params)).unwrap();
    let mut body: Block = scope.block;
    (body.params, body.results) = (params, results);
    let targets = Target::ALL.into_iter().filter(|target| target.is_available());
    for way in targets.map(|target| Way::Loops { target, is_profiled: false }).chain([Way::Plain]) {
        let body = Optimized::new(&b, body.clone());
        let plan = Plan::new(&mut b, body, way, std::iter::empty()).unwrap();
        let settings =
            Settings { threads: 1, seed: 0, timeout: None, max_memory: None, profile: false };
        let (plan, mut machine, mut outputs) = (Arc::new(plan), Machine::new(settings), Vec::new());
        // The second run finds the frame as the first left them.
        for _ in 0..2 {
            machine
                .run(
                    &plan,
                    Attempt { inputs: inputs.iter().map(Array::borrowed).collect(), prints: 0 },
                    &[],
                    &mut outputs,
                    |failure, _| failure,
                )
                .unwrap();
            let flatten = |output: &Output| match output {
                Output::Tensor(array) => elements(array).collect(),
                Output::List(items) => items.iter().flat_map(|item| elements(item)).collect(),
            };
            check(outputs.iter().map(flatten).collect(), &format!("{way:?}"));
        }
    }
}

#[test]
fn a_chain_of_elifs_has_steps_in_proportion() {
    let steps = |count: usize| {
        let each = |line: fn(usize) -> String| (0..count).map(line).collect::<String>();
        let (mut b, body) = crate::frontend::specialize::tests::optimized(&format!(
            "def main(x: float32[N], n: int32) -> (x):\n{}    if n < 0: pass\n{}",
            each(|at| format!("    v{at} = x + uniform([N])\n")),
            each(|at| format!("    elif n == {at}: x = cumsum(v{at})\n")),
        ));
        let body = Optimized::new(&b, body);
        loops_text(&mut b, body, Target::Avx2).unwrap().lines().count()
    };
    let (few, many) = (steps(10), steps(100));
    assert!(many <= 12 * few, "{few} and {many} steps");
}
