//! What is past a limit is refused, and what is within the limits works, all on a small stack.

mod exercise;
mod hostile;
mod planning;

use std::fs;
use std::path::Path;
use std::time::Duration;

use hostile::{Hostile, attempt, lines};
use netc::{CompilationUnit, Net, Program, Tensor};

fn on_small_stack(work: impl FnOnce() + Send) {
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap());
}

fn assert_refused(files: &[Hostile]) {
    let folder = tempfile::tempdir().unwrap();
    for (name, words, contents) in files {
        let path = folder.path().join(name);
        fs::write(&path, contents()).unwrap();
        on_small_stack(|| {
            let error = attempt(&path).expect_err(name).to_string();
            assert!(error.contains(words), "{name}: {error:.2000}");
        });
    }
}

#[test]
fn hostile_files_are_refused() {
    assert_refused(hostile::QUICK);
}

#[test]
#[cfg_attr(debug_assertions, ignore = "needs `--release`")]
fn large_hostile_files_are_refused() {
    assert_refused(hostile::SLOW);
}

fn compiled(name: &str, source: &str) -> Net {
    let mut unit = CompilationUnit::new();
    unit.define(name, source).unwrap();
    unit.create_net("main").unwrap()
}

#[test]
fn deep_programs_compile_save_load_and_run() {
    let chain = |arm: &str| {
        let arms = lines(200, |i| format!("    elif x < {}.5:\n        {arm} {i}.0 * x", i));
        format!("(x) -> (y):\n    if x < 0.0:\n        {arm} x\n{arms}    else:\n        {arm} x\n")
    };
    let nest = lines(190, |i| format!("{:1$}if x > {i}:", "", i + 1));
    let calls = lines(900, |i| format!("def f{}(x):\n    return f{i}(x) + 1", i + 1));
    let (opening, closing) = ("(1 + ".repeat(2000), ")".repeat(2000));
    for (name, source, expected) in [
        ("elifs.def", format!("def main{}", chain("y =")), 199.0 * 199.0),
        ("elifs.c2s", format!("def main{}", chain("y =")), 199.0 * 199.0),
        ("returns.def", format!("def main{}", chain("return")), 199.0 * 199.0),
        ("slope.def", format!("def f{}def main(x):\n return grad(f)(x)", chain("y =")), 199.0),
        ("nest.def", format!("def main(x):\n{nest}{:191}x += 1\n return x", ""), 200.0),
        (
            "calls.def",
            format!("def f0(x):\n return x\n{calls}def main(x):\n return f900(x)"),
            1099.0,
        ),
        ("sum.def", format!("def main(x):\n return x{}", " + 1".repeat(4000)), 4199.0),
        ("brackets.def", format!("def main(x):\n return {opening}x{closing}"), 2199.0),
    ] {
        on_small_stack(|| {
            let net = Net::from_bytes(&compiled(name, &source).to_bytes().unwrap()).unwrap();
            let x = [("x".to_owned(), Tensor::scalar(199f32))];
            let shown = compiled("shown.def", &net.to_source());
            for net in [net.optimized(&x).unwrap(), shown, net] {
                let outputs = Program::new(&net).unwrap().session().run([("x", x[0].1.view())]);
                assert_eq!(outputs.unwrap()[0].item(), Some(expected as f32), "{name}");
            }
        });
    }
}

#[test]
fn loops_within_loops_do_not_double_the_work_of_inlining_a_script() {
    // On every level, the result overwrites the parameter only after it has been set again.
    let nest = lines(40, |i| format!("{0:1$}x = Relu(z)\n{0:1$}while z < 0.0:", "", i + 1));
    let f = format!("def f(x, z) -> (y):\n y = z\n{nest}{:41}y = Relu(z)\n", "");
    let net = compiled("nest.c2s", &(f + "def main(x, z) -> (x):\n x = f(x, z)\n"));
    let [x, z] = [1f32, 2.0].map(|number| Tensor::from(vec![number]));
    let outputs = Program::new(&net).unwrap().session().run([("x", x.view()), ("z", z.view())]);
    assert_eq!(outputs.unwrap()[0], z);
}

#[test]
fn a_high_derivative_is_within_the_limit() {
    let slopes = lines(18, |i| format!("def f{}(x):\n return grad(f{i})(x)", i + 1));
    let source =
        format!("def f0(x):\n return sin(x) * exp(x)\n{slopes}def main(x):\n return f18(x)");
    let (net, x) = (compiled("a.def", &source), Tensor::scalar(0f64));
    let outputs = Program::new(&net).unwrap().session().run([("x", x.view())]).unwrap();
    // It is 512 exp(x) cos(x). At 0 every term is an integer, so nothing is rounded.
    assert_eq!(outputs[0].item(), Some(512f64));
}

#[test]
fn an_init_net_can_be_limited() {
    let net = compiled("a.def", "def main(w):\n return w");
    let init =
        compiled("init.def", "def main() -> (w):\n w = [0]\n while w[-1] < 1:\n  w.append(0)");
    let builder = Program::builder(&net).init(&init);
    let error = builder.clone().init_timeout(Duration::from_millis(20)).build().unwrap_err();
    assert!(error.to_string().contains("time limit"), "{error}");
    let error = builder.init_memory_limit(1 << 16).build().unwrap_err();
    assert!(error.to_string().contains("memory limit"), "{error}");
}

/// Each file of `fuzzed` once made a fuzz target fail, which its folder is named after.
#[test]
fn what_fuzzing_found_stays_fixed() {
    let targets = [
        ("def", exercise::def as fn(&[u8])),
        ("c2s", exercise::c2s),
        ("net", exercise::net),
        ("tensors", exercise::tensors),
    ];
    let all = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/limits/fuzzed");
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    for folder in entries(&all) {
        let (_, target) =
            targets.iter().find(|it| folder.ends_with(it.0)).expect("a target's name");
        for path in entries(&folder) {
            println!("{}", path.display());
            on_small_stack(|| target(&fs::read(&path).unwrap()));
        }
    }
}
