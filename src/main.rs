//! The `netc` command.

fn main() -> std::process::ExitCode {
    netc::command_line()
}
