//! Random programs give the same results, prints and errors on every path: plain and optimised,
//! from source and from bytes, interpreted and native, on one thread and on two.
//!
//! `NETC_SEEDS=FIRST..END` tries other programs than the usual ones.

#[path = "../common/again.rs"]
mod again;
mod arrays;
mod dtypes;
mod generate;
mod operators;
mod transforms;

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use generate::{INPUTS, Size};
use netc::{CompilationUnit, DType, Net, Program, Tensor};

#[test]
fn every_path_agrees() {
    let (mut runs, mut failures) = (0, 0);
    for seed in generate::seeds() {
        let mut rng = Rng::with_seed(seed);
        let source = generate::program(&mut rng);
        let mut unit = CompilationUnit::new();
        let net = unit.define("random.def", &source).and_then(|()| unit.create_net("main"));
        let net = net.unwrap_or_else(|error| panic!("seed {seed}: {error}\n{source}"));
        let loaded = Net::from_bytes(&net.to_bytes().unwrap()).unwrap();
        let [plain, optimised] =
            [(&net, false), (if seed % 2 == 0 { &net } else { &loaded }, true)]
                .map(|(net, optimize)| Program::builder(net).optimize(optimize).build().unwrap());
        // The first plan has constant sizes, and the second a symbolic one.
        for n in [rng.usize(1..12), rng.usize(12..70)] {
            let inputs = inputs(&mut rng, n);
            let (expected, found) = (observe(&plain, &inputs, 1), observe(&optimised, &inputs, 2));
            let difference =
                expected.iter().zip(&found).find(|(expected, found)| !expected.matches(found));
            assert!(
                difference.is_none() && expected.len() == found.len(),
                "seed {seed}, N = {n}: {difference:#?}\n{source}"
            );
            runs += 1;
            failures += usize::from(expected.len() == 2);
        }
    }
    assert!(
        failures <= 2 + runs / 2,
        "{failures} of {runs} runs ended in an error, and so tested little"
    );
}

#[test]
fn every_path_agrees_on_arrays() {
    use DType::*;
    agree_on_arrays(&[Int64, Int32, Float64, Float32], 1);
}

#[test]
fn every_path_agrees_on_other_dtypes() {
    use DType::*;
    agree_on_arrays(
        &[Int8, Int16, UInt8, UInt16, UInt32, UInt64, Float16, Complex64, Complex128],
        2,
    );
}

/// Tries one seed in `every`.
fn agree_on_arrays(dtypes: &[DType], every: usize) {
    let (mut runs, mut failures) = (0, 0);
    for seed in generate::seeds().step_by(every) {
        let mut rng = Rng::with_seed(seed);
        let dtype = *rng.choice(dtypes).unwrap();
        let source = arrays::program(&mut rng, dtype);
        let mut unit = CompilationUnit::new();
        let net = unit.define("random.def", &source).and_then(|()| unit.create_net("main"));
        let net = net.unwrap_or_else(|error| panic!("seed {seed}: {error}\n{source}"));
        let [plain, optimised] = [false, true]
            .map(|optimize| Program::builder(&net).optimize(optimize).build().unwrap());
        // Sizes that are written out, that leave a part of a vector, and that get tiles and threads.
        let mut shapes = [[3..9, 3..9], [9..40, 9..40], [120..200, 60..140], [1500..3000, 3..7]];
        rng.shuffle(&mut shapes);
        for shape in &shapes[..3] {
            let shape = shape.clone().map(|sizes| rng.usize(sizes));
            // A loop over the rows may work on whole columns.
            let is_quadratic =
                shape[0] > 200 && (source.contains("for i in") || source.contains("while ni"));
            let shape = if is_quadratic { [shape[0] / 8, shape[1]] } else { shape };
            let inputs = arrays::inputs(&mut rng, dtype, shape);
            let expected = observe(&plain, &inputs, 1);
            for threads in [1, 2] {
                let found = observe(&optimised, &inputs, threads);
                let difference = expected.iter().zip(&found).position(|(a, b)| !a.matches(b));
                assert!(
                    difference.is_none(),
                    "seed {seed}, {shape:?}, {threads} threads: {:?} differs\n{source}",
                    difference.map(|at| format!("{:.200}", format!("{:?}", found[at])))
                );
            }
            runs += 1;
            failures += usize::from(expected.len() == 2);
        }
    }
    assert!(failures <= 2 + runs / 4, "{failures} of {runs} runs ended in an error");
}

#[test]
fn the_interpreter_agrees() {
    agrees_with(&[("NETC_JIT", "never")]);
}

/// This is Cranelift's code, with the portable kernels.
#[test]
fn portable_code_agrees() {
    agrees_with(&[("NETC_ISA", "portable")]);
}

/// Where there is no AVX2, this tries the best there is.
#[test]
fn avx2_code_agrees() {
    agrees_with(&[("NETC_ISA", "avx2")]);
}

/// These choices are read once from the environment, so they take a process of their own.
fn agrees_with(choices: &[(&str, &str)]) {
    let names = [
        "every_path_agrees",
        "every_path_agrees_on_arrays",
        "every_path_agrees_on_other_dtypes",
        "dtypes::integers_are_exact",
        "dtypes::float16_is_rounded_once",
    ];
    for name in names {
        let (passed, printed) = again::run_test(name, |test| test.envs(choices.iter().copied()));
        assert!(passed, "{printed}");
    }
}

fn inputs(rng: &mut Rng, n: usize) -> Vec<(&'static str, Tensor)> {
    let input = |&(name, dtype, shape): &(&'static str, DType, &[Size])| {
        let shape: Vec<_> = shape.iter().map(|size| size.unwrap_or(n)).collect();
        let number = |_| match rng.u32(0..400) {
            0 => f64::NAN,
            1 => f64::INFINITY,
            _ => f64::from(rng.i32(-40..40)) / 8.0,
        };
        let numbers = (0..shape.iter().product::<usize>()).map(number);
        let tensor = match dtype {
            DType::Float32 => Tensor::new(&shape, numbers.map(|x| x as f32).collect()),
            DType::Float64 => Tensor::new(&shape, numbers.collect()),
            _ => Tensor::new(&shape, numbers.map(|x| x as i32).collect()),
        };
        (name, tensor.unwrap())
    };
    INPUTS.iter().map(input).collect()
}

#[derive(Debug)]
enum Observed {
    Text(String),
    /// Which of two errors is reported is free.
    Failure(#[expect(dead_code, reason = "a test that fails prints it")] String),
    Result(String, Tensor),
}

/// What a run prints, and then its results or its error.
fn observe(program: &Program, inputs: &[(&str, Tensor)], threads: usize) -> Vec<Observed> {
    let (mut session, printed) = (program.session(), Arc::new(Mutex::new(String::new())));
    let sink = printed.clone();
    session.set_threads(threads);
    session.set_printer(move |line| *sink.lock().unwrap() += line);
    let outcome = session.run(inputs.iter().map(|(name, tensor)| (*name, tensor.view())));
    let mut observed = vec![Observed::Text(printed.lock().unwrap().clone())];
    match outcome {
        Ok(outputs) => observed.extend(
            outputs.into_vec().into_iter().map(|(name, value)| Observed::Result(name, value)),
        ),
        Err(error) => {
            let report = &error.reports()[0];
            observed.push(Observed::Failure(format!(
                "{} at {:?}",
                report.message(),
                report.location()
            )));
        }
    }
    observed
}

impl Observed {
    /// The programs sum only whole numbers, so only a gradient may differ, and only by rounding.
    fn matches(&self, other: &Self) -> bool {
        let (name, a, b) = match (self, other) {
            (Self::Result(name, a), Self::Result(_, b)) => (name, a, b),
            (Self::Text(a), Self::Text(b)) => return a == b,
            (Self::Failure(_), Self::Failure(_)) => return true,
            _ => return false,
        };
        let tolerance = if name == "gradient" { 1e-9 } else { 0.0 };
        let is_close = |a: f64, b: f64| {
            a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * (1.0 + a.abs())
        };
        (a.dtype(), a.shape()) == (b.dtype(), b.shape())
            && dtypes::floats(a)
                .zip(dtypes::floats(b))
                .map_or(a == b, |(a, b)| a.into_iter().zip(b).all(|(a, b)| is_close(a, b)))
    }
}
