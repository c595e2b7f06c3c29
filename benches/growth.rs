//! How time and memory grow with the trip count: `cargo bench --bench growth`.
//!
//! Each program runs at two sizes ten times apart, so a linear cost shows as a ratio near 10.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use netc::{CompilationUnit, Error, Program, Tensor};

const TRIPS: [i32; 2] = [10_000, 100_000];

/// Each is the function `f` of a vector, which `main` differentiates.
const LOOPS: [(&str, &str); 6] = [
    ("while", "s = x[0]\nk = 0\nwhile k < len(x):\n    s = sin(s) + 0.5\n    k += 1\nreturn s"),
    ("reads x[i]", "s = 0\nfor i in range(len(x)):\n    s += x[i] * x[i - 1]\nreturn s"),
    ("writes x[i]", "for i in range(1, len(x)):\n    x[i] = tanh(x[i - 1]) * x[i]\nreturn sum(x)"),
    (
        "writes rows",
        "y = zeros([len(x), 64])\nfor i in range(len(x)):\n    y[i] = tanh(y[i - 1] + x[i])\nreturn sum(y)",
    ),
    ("list", "ys = [x[0]]\nfor e in x:\n    ys.append(sin(ys[-1]) * e)\nreturn sum(stack(ys))"),
    (
        "second order",
        "def g(s):\n    for e in x:\n        s = sin(s) + e\n    return s\nreturn grad(g)(x[0])",
    ),
];

fn main() -> Result<(), Error> {
    println!(
        "{:14}{:>12}{:>12}{:>7}{:>12}{:>12}{:>7}",
        "gradient of", "time", "", "ratio", "bytes", "", "ratio"
    );
    for (name, body) in LOOPS {
        let body = body.replace('\n', "\n    ");
        let source =
            format!("def f(x):\n    {body}\ndef main(x: float32[N]):\n    return grad(f)(x)\n");
        let ((short, small), (long, large)) =
            (measure(&source, TRIPS[0])?, measure(&source, TRIPS[1])?);
        let ratios = (long.as_secs_f64() / short.as_secs_f64(), large as f64 / small as f64);
        println!(
            "{name:14}{short:>12.2?}{long:>12.2?}{:>7.1}{small:>12}{large:>12}{:>7.1}",
            ratios.0, ratios.1
        );
    }
    Ok(())
}

/// The best time of several runs, and the most memory that the session held.
fn measure(source: &str, trips: i32) -> Result<(Duration, usize), Error> {
    let mut unit = CompilationUnit::new();
    unit.define("growth.def", source)?;
    let program = Program::new(&unit.create_net("main")?)?;
    let x = Tensor::from(vec![0.5f32; trips as usize]);
    // The plan is made here, so that its memory does not count.
    program.session().run([("x", x.view())])?;
    let before = LIVE.load(Relaxed);
    PEAK.store(before, Relaxed);
    let (mut session, mut best) = (program.session(), Duration::MAX);
    for _ in 0..20 {
        let start = Instant::now();
        session.run([("x", x.view())])?;
        best = best.min(start.elapsed());
    }
    Ok((best, PEAK.load(Relaxed) - before))
}

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller keeps `alloc`'s contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps `dealloc`'s contract.
        unsafe { System.dealloc(block, layout) }
    }
}
