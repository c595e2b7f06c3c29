//! How time and memory grow with the job, and what a refusal costs: `cargo bench --bench growth`.
//!
//! Each job is done at two sizes ten times apart, so a linear cost shows as a ratio near 10. A word
//! after `--` picks the rows that have it in their name.

#[path = "../../tests/limits/hostile.rs"]
mod hostile;
mod meter;
mod programs;

use std::fs;
use std::time::Duration;

use meter::{Cost, measure};
use netc::{CompilationUnit, Net, Program, Tensor};
use programs::{KERNELS, LISTS, LOOPS, PROGRAMS, function};

/// A job, ready to be done any number of times.
type Job = Box<dyn FnMut()>;

fn main() {
    println!("{:36}{:>10}{:>11}{:>7}{:>11}{:>7}", "", "size", "time", "ratio", "MB", "ratio");
    for (name, source) in PROGRAMS {
        compare(&format!("lines: compile {name}"), 20_000, |lines| {
            let source = source(lines);
            Box::new(move || drop(compile(name, &source)))
        });
        compare(&format!("operators: first run {name}"), 20_000, |lines| {
            let bytes = compile(name, &source(lines)).to_bytes().unwrap();
            Box::new(move || runner(&Net::from_bytes(&bytes).unwrap(), 100)())
        });
    }
    for name in ["net.pb", "net.pbtxt", "net.json"] {
        compare(&format!("operators: save, load {name}"), 20_000, |lines| {
            let net = compile(PROGRAMS[0].0, &PROGRAMS[0].1(lines));
            let folder = tempfile::tempdir().unwrap();
            Box::new(move || {
                net.save(folder.path().join(name)).unwrap();
                Net::load(folder.path().join(name)).unwrap();
            })
        });
    }
    for (name, body) in LOOPS {
        let source = function("f", body) + &function("main", "return grad(f)(x)");
        compare(&format!("trips: gradient of {name}"), 100_000, |trips| {
            runner(&compile("a.def", &source), trips)
        });
    }
    for (name, body) in LISTS {
        for (row, call) in [("", "f(x)"), ("gradient of ", "grad(f)(x)")] {
            let source = function("f", body) + &function("main", &format!("return {call}"));
            compare(&format!("items: {row}{name}"), 100_000, |items| {
                runner(&compile("a.def", &source), items)
            });
        }
    }
    for (name, body) in KERNELS {
        compare(&format!("elements: {name}"), 100_000_000, |elements| {
            runner(&compile("a.def", &function("main", body)), elements)
        });
    }
    for name in ["x.npy", "x.npz", "x.safetensors", "x.json", "x.csv"] {
        compare(&format!("elements: save, load {name}"), 2_000_000, |elements| {
            let (x, folder) = (vector(elements), tempfile::tempdir().unwrap());
            Box::new(move || {
                x.save(folder.path().join(name)).unwrap();
                Tensor::load(folder.path().join(name)).unwrap();
            })
        });
    }
    refusals();
}

fn is_picked(row: &str) -> bool {
    std::env::args().skip(1).all(|word| word.starts_with("--") || row.contains(&word))
}

/// Prints the least time and the most memory of several turns at `size`, and at a tenth of it.
fn compare(row: &str, size: usize, prepare: impl Fn(usize) -> Job) {
    if !is_picked(row) {
        return;
    }
    let mut jobs = [size / 10, size].map(prepare);
    let mut costs = [(); 2].map(|()| Cost { time: Duration::MAX, bytes: 0 });
    // The sizes take turns, so that a change in the machine's speed meets both.
    for _ in 0..5 {
        for (job, cost) in jobs.iter_mut().zip(&mut costs) {
            let Cost { time, bytes } = measure(job);
            *cost = Cost { time: time.min(cost.time), bytes: bytes.max(cost.bytes) };
        }
    }
    let [small, Cost { time, bytes }] = costs;
    let ratios = (time.div_duration_f64(small.time), bytes as f64 / small.bytes as f64);
    let megabytes = bytes as f64 / 1e6;
    println!("{row:36}{size:10}{time:>11.1?}{:7.1}{megabytes:11.1}{:7.1}", ratios.0, ratios.1);
}

fn compile(name: &str, source: &str) -> Net {
    let mut unit = CompilationUnit::new();
    unit.define(name, source).unwrap();
    unit.create_net("main").unwrap()
}

fn vector(elements: usize) -> Tensor {
    Tensor::from(Vec::from_iter((0..elements).map(|at| (at % 7) as f32 / 8.0 - 0.25)))
}

/// Each run has a new session. Only the first makes a plan.
fn runner(net: &Net, elements: usize) -> Job {
    let (program, x) = (Program::new(net).unwrap(), vector(elements));
    Box::new(move || drop(program.session().run([("x", x.view())]).unwrap()))
}

fn refusals() {
    let folder = tempfile::tempdir().unwrap();
    for (name, words, contents) in hostile::QUICK.iter().chain(hostile::SLOW) {
        let (row, path) = (format!("refusal: {name}"), folder.path().join(name));
        if is_picked(&row) {
            fs::write(&path, contents()).unwrap();
            let refuse =
                || assert!(hostile::attempt(&path).unwrap_err().to_string().contains(words));
            let Cost { time, bytes } = measure(refuse);
            println!("{row:46}{time:>11.1?}{:18.1}", bytes as f64 / 1e6);
        }
    }
}
