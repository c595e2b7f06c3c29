//! Running the `netc` command.

use std::path::Path;
use std::process::Command;

pub struct Ran {
    pub succeeded: bool,
    /// Standard output.
    pub results: String,
    /// Standard error.
    pub messages: String,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn netc(folder: &Path, arguments: &[&str]) -> Ran {
    let output = Command::new(env!("CARGO_BIN_EXE_netc"))
        .current_dir(folder)
        .args(arguments)
        .output()
        .unwrap();
    let (results, messages) =
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(
        matches!(output.status.code(), Some(0 | 1)),
        "netc {arguments:?} ended with {}:\n{messages}",
        output.status
    );
    Ran { succeeded: output.status.success(), results, messages }
}
