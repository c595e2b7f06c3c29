//! The limits of a run cover its planning, and no session's planning holds up another's.

use std::thread;
use std::time::Duration;

use netc::{Program, Session, Tensor};

use crate::compiled;

/// For a number it plans a derivative of this order, and for a vector next to nothing.
fn derivative(order: usize) -> Program {
    let source = format!(
        "def f(x):\n return sin(x) * exp(x)\n\
         def main(x):\n if x.ndim > 0:\n  return sum(x)\n return {}f{}(x)",
        "grad(".repeat(order),
        ")".repeat(order)
    );
    Program::new(&compiled("a.def", &source)).unwrap()
}

fn run(session: &mut Session, x: Tensor) -> Result<f64, String> {
    let outputs = session.run([("x", x.view())]).map_err(|error| error.to_string())?;
    Ok(outputs[0].item().unwrap())
}

/// Left alone, the 24th derivative would end in the error about steps.
fn assert_ends(session: &mut Session, words: &str) {
    let error = run(session, Tensor::scalar(0f64)).unwrap_err();
    assert!(error.contains(words), "{error}");
}

fn assert_works(session: &mut Session) {
    assert_eq!(run(session, vec![1f64, 2.0].into()), Ok(3.0));
}

#[test]
fn each_limit_ends_planning() {
    let mut session = derivative(24).session();
    session.set_timeout(Some(Duration::from_millis(50)));
    assert_ends(&mut session, "time limit");
    session.set_timeout(None);
    session.set_memory_limit(Some(1 << 20));
    assert_ends(&mut session, "the memory limit of 1048576 bytes is reached: planning");
    assert_works(&mut session);
    session.cancel_handle().cancel();
    assert_ends(&mut session, "cancelled");
    assert_works(&mut session);
}

#[test]
fn a_session_waits_only_for_its_own_plan_and_within_its_own_limits() {
    let program = derivative(24);
    let (mut first, mut second) = (program.session(), program.session());
    let handle = first.cancel_handle();
    thread::scope(|scope| {
        scope.spawn(|| assert_ends(&mut first, "cancelled"));
        thread::sleep(Duration::from_millis(50));
        assert_works(&mut second);
        second.set_timeout(Some(Duration::from_millis(20)));
        assert_ends(&mut second, "time limit");
        handle.cancel();
    });
}

#[test]
fn a_session_does_not_inherit_the_failure_of_the_one_that_it_waits_for() {
    let program = derivative(18);
    let (mut first, mut second) = (program.session(), program.session());
    first.set_memory_limit(Some(1 << 20));
    thread::scope(|scope| {
        // It has nothing to plan if the second has come first after all.
        scope.spawn(|| match run(&mut first, Tensor::scalar(0f64)) {
            Ok(value) => assert_eq!(value, 512.0),
            Err(error) => assert!(error.contains("memory limit"), "{error}"),
        });
        thread::sleep(Duration::from_millis(2));
        // It is 512 exp(x) cos(x).
        assert_eq!(run(&mut second, Tensor::scalar(0f64)), Ok(512.0));
    });
}

#[test]
fn constants_that_the_memory_limit_cannot_hold_are_left_to_the_run() {
    let source = "def main(x, w):\n for _ in unroll(40):\n  w = w + 1\n return x + w[7]";
    let net = compiled("a.def", source);
    let program = Program::builder(&net).constant("w", vec![0f64; 1 << 17].into()).build();
    let mut session = program.unwrap().session();
    session.set_memory_limit(Some(4 << 20));
    assert_eq!(run(&mut session, Tensor::scalar(2f64)), Ok(42.0));
}

#[test]
fn a_loop_that_makes_no_trips_takes_no_memory() {
    for head in ["for _ in range(int32(x)):", "while s < x:", "for _ in range(2):\n  while s < x:"]
    {
        let source = format!(
            "def main(x):\n s = x * 0\n {head}\n   s += cumsum(full([1000000], x))[int32(s)]\n return s"
        );
        let mut session = Program::new(&compiled("a.def", &source)).unwrap().session();
        session.set_memory_limit(Some(1 << 20));
        assert_eq!(run(&mut session, Tensor::scalar(0f64)), Ok(0.0), "{head}");
        assert!(run(&mut session, Tensor::scalar(1f64)).unwrap_err().contains("memory limit"));
        session.set_memory_limit(None);
        assert_eq!(run(&mut session, Tensor::scalar(1f64)), Ok(1.0), "{head}");
    }
}

/// Such a loop is compiled on a thread of its own, for which one session waits and one may not.
#[test]
fn sessions_share_the_native_code_of_a_large_loop() {
    let steps = "  s = (s * 31 + i) % 1000003\n".repeat(200);
    let source =
        format!("def main(x):\n s = 1LL\n for i in range(int64(x)):\n{steps} return float64(s)");
    let program = Program::new(&compiled("a.def", &source)).unwrap();
    let expected = (0..20_000 * 200).fold(1i64, |s, step| (s * 31 + step / 200) % 1_000_003);
    let (mut first, mut second) = (program.session(), program.session());
    assert_eq!(run(&mut first, Tensor::scalar(0f64)), Ok(1.0));
    first.set_timeout(Some(Duration::from_millis(200)));
    thread::scope(|scope| {
        scope.spawn(|| {
            assert!(run(&mut first, Tensor::scalar(1e15)).unwrap_err().contains("time limit"))
        });
        assert_eq!(run(&mut second, Tensor::scalar(20_000f64)), Ok(expected as f64));
    });
}
