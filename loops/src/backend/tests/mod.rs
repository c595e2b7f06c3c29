//! Functions are run as they were written by `reference`, and must do the same once they are built,
//! optimised and compiled for each target. `NETC_SEEDS=FIRST..END` tries other random ones.
//!
//! A stray access kills the process. `--nocapture` then shows which case it was, and for a range of
//! one seed it shows the code too.

mod draft;
mod limits;
mod operations;
mod programs;
mod reference;
mod world;

use fastrand::Rng;
use netc_kernels::{Bits, Core, DType, Isa, Stop, scalar};

use crate::ir::{Block, Definition, Instr, Op, Pass, Rewriter, Values};
use crate::pass::force::{self, Lanes};
use crate::{Executable, Function, Program, Target, optimize};
use world::{Argument, Outcome};

fn seeds(count: u64) -> std::ops::Range<u64> {
    std::env::var("NETC_SEEDS").map_or(0..count, |seeds| {
        let (first, end) = seeds.split_once("..").expect("a range");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// `NETC_ISA` leaves only its own target, which saves time under an emulator.
fn targets() -> Vec<Target> {
    let Ok(name) = std::env::var("NETC_ISA") else {
        return Target::ALL.into_iter().filter(|target| target.is_available()).collect();
    };
    assert_eq!(Isa::current().name(), name, "the processor lacks that instruction set");
    vec![Target::current()]
}

/// The numbers at which operations tend to go wrong.
fn edges(dtype: DType) -> Vec<Bits> {
    let (int, long) = (i64::from(i32::MAX), i64::MAX);
    let small = [0, 1, -1, 2, -2, 3, 5, -7, 8, 10, 31, 32, 63, 64, 65, 1000, int, -int - 1];
    let wide = [int + 1, 1 << 32, (1 << 32) + 1, (1 << 53) + 1, 1 << 62, long, -long, -long - 1];
    let (infinity, limit) = (f64::INFINITY, 2f64.powi(63));
    #[rustfmt::skip]
    let floats = [
        0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, 2.5, -3.5, 0.1, 7.0, 88.5, -104.0, 710.0, -745.0, 1e7,
        1e-40, 5e-324, 3e38, f64::MAX, 2147483647.5, 2147483648.0, -2147483649.0, limit, -limit,
        infinity, -infinity, f64::NAN,
    ];
    let from_int = |n: &i64| scalar::cast(DType::Int64, dtype)(*n as Bits);
    match dtype.core() {
        Core::Bool => vec![0, 1],
        Core::Int32 => small.iter().map(from_int).collect(),
        Core::Int64 => small.iter().chain(&wide).map(from_int).collect(),
        Core::Float32 | Core::Float64 => {
            floats.map(|it| scalar::cast(DType::Float64, dtype)(it.to_bits())).into()
        }
    }
}

fn random_bits(rng: &mut Rng, dtype: DType) -> Bits {
    match (dtype.core(), rng.u8(..12)) {
        (Core::Bool, _) => rng.bool().into(),
        (_, 0) => rng.choice(edges(dtype)).unwrap(),
        (Core::Int32 | Core::Int64, 1) => scalar::cast(DType::Int64, dtype)(rng.u64(..)),
        (Core::Int32 | Core::Int64, _) => rng.i64(-4..12) as Bits,
        (Core::Float32 | Core::Float64, _) => {
            scalar::cast(DType::Float64, dtype)((rng.f64() * 16.0 - 6.0).to_bits())
        }
    }
}

/// Compares `draft` with what each target makes of it, for each choice of lanes and list of arguments.
fn check(name: &str, draft: &Function, choices: &[Lanes], inputs: &[Vec<Argument>]) {
    let dtypes = Vec::from_iter(draft.body.results.iter().map(|&it| draft.dtype(it)));
    let expected = Vec::from_iter(inputs.iter().map(|arguments| {
        world::run(arguments, &dtypes, 1, false, |host, words| reference::run(draft, host, words))
    }));
    let compare = |how: &str, program: Program| {
        if seeds(0).count() == 1 {
            println!("{draft}\n{program}");
        }
        let is_shared = program.functions.len() > 1;
        let executable = Executable::new(program);
        for (at, (arguments, expected)) in inputs.iter().zip(&expected).enumerate() {
            for (threads, is_at_end) in [(1, true), (1 + usize::from(is_shared), false)] {
                let found = world::run(arguments, &dtypes, threads, is_at_end, |host, words| {
                    // SAFETY: the draft stays within its buffers, and a fault is the test's failure.
                    unsafe { executable.run(host, words) }
                });
                if let Some(difference) = Outcome::difference(expected, &found) {
                    panic!("{name}, {how}, input {at}, {threads} threads: {difference}");
                }
            }
        }
    };
    println!("{name}, which fails {} times", expected.iter().filter(|it| it.has_failed()).count());
    for target in targets() {
        if target == Target::Interpreter {
            let (functions, remarks) = (vec![Flatten.run(draft)], Vec::new());
            compare("not optimised", Program { functions, target, remarks });
        }
        for (at, &lanes) in choices.iter().enumerate() {
            let (how, is_profiled) = (format!("{target:?}, {lanes:?}"), at == 2);
            println!("{name}, {how}");
            let build = || optimize(().run(draft), target, is_profiled, &Stop::default());
            let mut program = force::with(lanes, build).unwrap();
            claim_much_work(&mut program.functions[0]);
            compare(&how, program);
        }
    }
}

/// Gives each access the single subscript that a back end takes.
struct Flatten;

impl Pass for Flatten {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        if instr.op.access().is_none() {
            return r.copy(self, instr);
        }
        let (args, count) = (r.all(&instr.args), instr.address().len());
        let flat = [args[0], r.b.flat_offset(&args[..count]), r.b.int(1)];
        r.emit(instr, &[&flat, &args[count..]].concat())
    }
}

/// Makes even a short parallel loop use its threads.
fn claim_much_work(function: &mut Function) {
    fn claim(block: &mut Block, work: crate::Value) {
        for instr in &mut block.instrs {
            if let Op::Parallel { .. } = instr.op {
                instr.args[2] = work;
            }
            instr.blocks.iter_mut().for_each(|inner| claim(inner, work));
        }
    }
    let work = draft::add_value(function, DType::Float64, Definition::Constant(1e6f64.to_bits()));
    claim(&mut function.body, work);
}
