//! Running one test in a process of its own, for what is read once or printed.

use std::process::Command;

/// Whether the test `name` of this executable passes, and all that it prints.
pub fn run_test(name: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) -> (bool, String) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let ran = prepare(command.args(["--exact", name, "--nocapture"])).output().unwrap();
    let printed = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    // The harness also succeeds when the name matches nothing, or an ignored test.
    assert!(
        !ran.status.success() || printed.contains(". 1 passed;"),
        "{name} did not run\n{printed}"
    );
    (ran.status.success(), printed)
}
