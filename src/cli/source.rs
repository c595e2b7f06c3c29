//! The commands that print source: `show` and `grad`.

use super::arguments::{Grad, Show};
use super::console::Console;
use super::{load, picture};
use crate::api::{self, CompilationUnit, Interface};
use crate::diagnostic::Error;
use crate::net::Net;

pub(super) fn show(options: &Show, console: &Console) -> Result<(), Error> {
    match &options.output {
        Some(path) => picture::draw(options, path, console),
        None => console.output(load::net(&options.file, &options.source, console)?.to_source()),
    }
}

pub(super) fn grad(options: &Grad, console: &Console) -> Result<(), Error> {
    let Grad { file, wrt, split, source, values } = options;
    let (mut unit, entry) = if load::is_program(file, source)? {
        load::unit(file, source, false).map(|(unit, mut entries)| (unit, entries.remove(0)))?
    } else {
        CompilationUnit::of_net(&Net::load(file)?)?
    };
    let net = unit.lower(&entry);
    console.report(unit.warnings());
    let supplied = values.read(&Interface::new(&net?, &[])?, &api::default_settings(), console)?;
    let samples = [supplied.all_constants(), supplied.inputs].concat();
    let wrt: Vec<_> = wrt.iter().map(|name| name.trim()).collect();
    let derive =
        if *split { CompilationUnit::split_derivative } else { CompilationUnit::derivative };
    console.output(derive(&mut unit, &entry, &wrt, &samples)?)
}
