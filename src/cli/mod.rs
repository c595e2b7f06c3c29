//! The command line: a shell over the API that reads files, and prints results and reports.

mod arguments;
mod bench;
mod compile;
mod console;
mod files;
mod fmt;
mod load;
mod ops;
mod profile;
mod run;
mod show;
mod signals;
mod state;
mod usage;
mod values;

use std::ffi::OsString;

use arguments::Command;
use console::Console;

use crate::diagnostic::Error;

/// Runs the command that `words` spell, after the name of the program, and gives its exit status.
pub fn command_line(words: &[OsString]) -> u8 {
    let arguments = match usage::parse(words) {
        Ok(arguments) => arguments,
        Err(status) => return status,
    };
    let console = Console::new(arguments.message_format, arguments.color);
    _ = signals::watch(&console);
    if let Err(error) = execute(arguments.command, &console) {
        console.report(error.reports());
    }
    console.finish()
}

fn execute(mut command: Command, console: &Console) -> Result<(), Error> {
    files::check(&mut command)?;
    match &command {
        Command::Compile(options) => compile::compile(options, console),
        Command::Check(options) => compile::check(options, console),
        Command::Expand(options) => compile::expand(options, console),
        Command::Show(options) => show::show(options, console),
        Command::Grad(options) => show::grad(options, console),
        Command::Run(options) => run::run(options, console),
        Command::Bench(options) => bench::bench(options, console),
        Command::Fmt(options) => fmt::fmt(options, console),
        Command::Lsp(options) => crate::lsp::serve(&options.externs, options.client_process),
        Command::Ops(options) => ops::ops(options, console),
        Command::Completions(options) => usage::completions(options, console),
    }
}

/// Skips taking apart something large, whose memory the end of the process frees at once.
fn leave<T>(value: T) {
    std::mem::forget(value);
}
