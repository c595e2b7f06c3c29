//! The files that a command reads and writes, and the check that no write destroys another of them.

use std::path::{Path, PathBuf};

use super::arguments::{Command, Compile, Run, Running, Show, Source, Values};
use super::load;
use super::values::file_of;
use crate::diagnostic::{Diagnostic, Error};
use crate::tensor::disk;

const NET: &str = "the net";
const INPUT: &str = "an input";

/// A file, and what it is to the command.
#[derive(Clone)]
pub(super) struct Use {
    path: PathBuf,
    role: &'static str,
    /// For a file that is written: the role of one that it may update in place, under the same name.
    updates: Option<&'static str>,
}

impl Use {
    pub fn new(path: impl Into<PathBuf>, role: &'static str) -> Self {
        Self { path: path.into(), role, updates: None }
    }

    fn updating(self, role: &'static str) -> Self {
        Self { updates: Some(role), ..self }
    }

    /// Fails if one of `written` is this file.
    pub fn keep_from(&self, written: &[Self]) -> Result<(), Error> {
        let is_meant = |it: &Self| it.updates == Some(self.role) && it.path == self.path;
        let destroys = |it: &&Self| !is_meant(it) && disk::is_same_file(&it.path, &self.path);
        let Some(writer) = written.iter().find(destroys) else { return Ok(()) };
        let (name, other) = (writer.path.display(), self.path.display());
        let mut error = Diagnostic::error(format!(
            "cannot write `{name}`: it is named for both {} and {}",
            writer.role, self.role
        ));
        if writer.path != self.path {
            error = error.note(format!("`{other}` is the same file"));
        }
        Err(error.into())
    }
}

/// Checks the files that the command line names, before any work is done.
pub(super) fn check(command: &mut Command) -> Result<(), Error> {
    let (file, source, values, written) = match command {
        Command::Run(Run { file, output, state, running, .. }) => {
            let Running { source, values, .. } = running;
            let results = output.iter().map(|path| Use::new(path, "the results").updating(INPUT));
            let state = state.iter().map(|path| Use::new(path, "the state"));
            (file, source, values, results.chain(state).collect())
        }
        Command::Compile(Compile { file, output, source, values, .. }) => {
            let mut written = vec![Use::new(&*output, "the output").updating(NET)];
            if disk::extension(output) == "onnx" {
                written.push(Use::new(output.with_added_extension("data"), "the model's data"));
            } else if disk::extension(output) == "c" {
                written.push(Use::new(output.with_extension("h"), "the header"));
            }
            (file, source, values, written)
        }
        Command::Show(Show { file, output: Some(output), source, values, .. }) => {
            (file, source, values, vec![Use::new(&*output, "the picture")])
        }
        _ => return Ok(()),
    };
    for (at, later) in written.iter().enumerate() {
        later.keep_from(&written[..at])?;
    }
    if !written.is_empty() {
        read(file, source, values)?.iter().try_for_each(|it| it.keep_from(&written))?;
    }
    source.written = written;
    Ok(())
}

fn read(file: &Path, source: &Source, values: &Values) -> Result<Vec<Use>, Error> {
    let bound = |bindings: &[(String, String)], role| -> Vec<_> {
        bindings.iter().filter_map(|(_, value)| Some(Use::new(file_of(value)?, role))).collect()
    };
    let role = if load::is_program(file, source)? { "the program" } else { NET };
    let mut all = vec![Use::new(file, role)];
    all.extend(source.externs.iter().map(|(_, path)| Use::new(path, "an extern")));
    all.extend(values.init.iter().map(|path| Use::new(path, "the init net")));
    all.extend(bound(&values.constant, "a constant"));
    all.extend(bound(&values.input, INPUT));
    all.extend(values.inputs.iter().map(|path| Use::new(path, INPUT)));
    Ok(all)
}
