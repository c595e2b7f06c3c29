//! The command line about itself: reading it, help, mistakes in it, and completions.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ColorChoice, CommandFactory, FromArgMatches, ValueEnum};

use super::arguments::{Arguments, Completions, MessageFormat};
use super::console::Console;
use crate::diagnostic::{Diagnostic, Error, printable};

/// Gives the exit status instead, after it has shown help or a mistake.
pub(super) fn parse(words: &[OsString]) -> Result<Arguments, u8> {
    let color = peek(words, "--color").unwrap_or(ColorChoice::Auto);
    let matches = Arguments::command().color(color).try_get_matches_from(words);
    matches.and_then(|matches| Arguments::from_arg_matches(&matches)).map_err(|mut error| {
        if let Some(tip) = tip(&error) {
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        if error.use_stderr() && peek(words, "--message-format") == Some(MessageFormat::Json) {
            Console::new(MessageFormat::Json, color).report(mistake(&error).reports());
        } else {
            // The reader may have gone.
            _ = error.print();
        }
        error.exit_code() as u8
    })
}

/// The value of an option that also applies to a command line which clap will refuse.
fn peek<T: ValueEnum>(words: &[OsString], option: &str) -> Option<T> {
    let words = words.iter().filter_map(|word| word.to_str()).take_while(|&word| word != "--");
    let mut parts =
        words.flat_map(|word| word.splitn(1 + usize::from(word.starts_with("--")), '='));
    parts.find(|&part| part == option)?;
    T::from_str(parts.next()?, false).ok()
}

/// For a file with no command before it, and an input with no `-i`.
fn tip(error: &clap::Error) -> Option<String> {
    let word = |kind| error.get(kind).map(|word| printable(&word.to_string()));
    if let Some(file) = word(ContextKind::InvalidSubcommand).filter(|word| word.contains('.')) {
        return Some(format!("to run it, use 'netc run {file}'"));
    }
    let stray =
        word(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument)?;
    if stray.starts_with('-') {
        None
    } else if stray.contains('=') {
        Some(format!("each input needs its own '-i', as in '-i {stray}'"))
    } else {
        stray
            .ends_with([',', ']'])
            .then(|| "put an input that has spaces in quotes: -i 'x=[1, 2]'".into())
    }
}

/// The first paragraph of clap's text is the message, and each further one a note.
fn mistake(error: &clap::Error) -> Error {
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let mut paragraphs = paragraphs.map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
    let first = Diagnostic::error(paragraphs.next().unwrap_or_default());
    paragraphs.fold(first, Diagnostic::note).into()
}

pub(super) fn completions(options: &Completions, console: &Console) -> Result<(), Error> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut Arguments::command(), "netc", &mut script);
    console.output(String::from_utf8_lossy(&script))
}
