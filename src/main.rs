//! The `netc` command.

/// Compiling makes a million small allocations, and this allocator also spares them page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    netc::command_line(&Vec::from_iter(std::env::args_os())).into()
}
