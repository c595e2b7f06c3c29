//! What it costs to call a program with 200 shapes in turn, over the same calls grouped by shape.
//!
//! `cargo bench --bench shapes`

use std::time::Instant;

use netc::{CompilationUnit, Program, Tensor};

const SOURCE: &str = "
def main(x: float64[N, M], w: float64[M]):
    return sum(tanh(x * w + 1), axis=1) / M
";
const ROUNDS: usize = 2000;

fn main() -> Result<(), netc::Error> {
    let mut unit = CompilationUnit::new();
    unit.define("shapes.def", SOURCE)?;
    let net = unit.create_net("main")?;
    let mut inputs = Vec::new();
    for (n, m) in (1..=20).flat_map(|n| (1..=10).map(move |m| (n, m))) {
        inputs.push([Tensor::new(&[n, m], vec![0.5; n * m])?, Tensor::from(vec![2.0; m])]);
    }
    let count = ROUNDS * inputs.len();
    let mut times = Vec::new();
    for (name, run) in [("grouped", ROUNDS), ("in turn", 1)] {
        let mut session = Program::new(&net)?.session();
        // The first pass makes the plans.
        let [cold, warm] = [(); 2].map(|()| {
            let start = Instant::now();
            for [x, w] in (0..count).map(|call| &inputs[call / run % inputs.len()]) {
                session.run([("x", x.view()), ("w", w.view())]).expect("the shapes agree");
            }
            start.elapsed().as_secs_f64()
        });
        let (call, planning) = (1e9 * warm / count as f64, 1e3 * (cold - warm));
        println!("{name}: {call:.0} ns a call, and {planning:.0} ms more for the first {count}");
        times.push(warm);
    }
    println!("ratio: {:.2}", times[1] / times[0]);
    Ok(())
}
