//! A fault or a limit ends a run at its line, however long the loop has run, and the session goes on.

use std::time::Duration;

use netc::{CompilationUnit, Program, Session, Tensor};

/// A session whose loop, on line 6, runs `statement` on line 7 unless `n` is zero.
fn looping(statement: &str) -> Session {
    let source = format!(
        "def main(n: int64):\n    x = zeros([50000], int64)\n    ys = [n]\n    i = 0LL\n    s = 7LL\n    \
         while i < n:\n        {statement}\n        i += 1\n    return s + x[5] + len(ys)\n"
    );
    let mut unit = CompilationUnit::new();
    unit.define("test.def", &source).unwrap();
    Program::new(&unit.create_net("main").unwrap()).unwrap().session()
}

fn assert_fails(session: &mut Session, message: &str, line: usize) {
    let error =
        session.run([("n", Tensor::scalar(i64::MAX).view())]).map(drop).unwrap_err().to_string();
    assert!(error.contains(message) && error.contains(&format!("test.def:{line}:")), "{error}");
    session.set_timeout(None);
    let results = session.run([("n", Tensor::scalar(0i64).view())]).unwrap();
    assert_eq!(results[0].item(), Some(8i64));
}

#[test]
fn a_late_fault_names_its_values() {
    for (statement, message) in [
        ("s += x[i]", "index 50000 is out of range"),
        ("x[-i] = i", "index -50001 is out of range"),
        ("s += 100 // (50000 - i)", "division by zero"),
        ("s += ys[i // 50000]", "index 1 is out of range for a list of 1 item"),
        ("assert i < 50000, f\"reached {i} with {s}\"", "reached 50000 with 7"),
    ] {
        assert_fails(&mut looping(statement), message, 7);
    }
}

#[test]
fn limits_end_an_endless_loop() {
    let mut session = looping("s = s * 3 + 1");
    session.set_timeout(Some(Duration::from_millis(300)));
    assert_fails(&mut session, "time limit", 6);

    let handle = session.cancel_handle();
    let canceller = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(200));
        handle.cancel();
    });
    assert_fails(&mut session, "cancelled", 6);
    canceller.join().unwrap();

    let mut session = looping("ys.append(i)");
    session.set_memory_limit(Some(4 << 20));
    assert_fails(&mut session, "memory limit", 7);
}
