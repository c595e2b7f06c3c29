//! The commands that show a program: `show` and `grad`.

use std::io::Write;
use std::path::Path;

use super::arguments::{Grad, IrStage, Show, Values};
use super::console::Console;
use super::{load, run};
use crate::api::{self, CompilationUnit};
use crate::diagnostic::Error;
use crate::driver::Interface;
use crate::driver::Level;
use crate::ir::Stage;
use crate::net::Net;
use crate::picture::{self, Format};
use crate::tensor::disk;

pub(super) fn show(options: &Show, console: &Console) -> Result<(), Error> {
    match (&options.output, options.ir) {
        (Some(path), _) => draw(options, path, console),
        (None, Some(stage)) => print_ir(options, stage, console),
        (None, None) => console.output(without_objects(options, console)?.to_source()),
    }
}

fn without_objects(options: &Show, console: &Console) -> Result<Net, Error> {
    plain(load::net(&options.file, &options.source, console)?, &options.values, console)
}

fn plain(net: Net, values: &Values, console: &Console) -> Result<Net, Error> {
    if !net.has_objects() {
        return Ok(net);
    }
    let (samples, constants) =
        values.samples_and_constants(&Interface::new(&net, &[])?, console)?;
    net.optimized(&[samples, constants].concat())
}

fn print_ir(options: &Show, stage: IrStage, console: &Console) -> Result<(), Error> {
    let interface = Interface::new(&load::net(&options.file, &options.source, console)?, &[])?;
    let (samples, constants) = options.values.samples_and_constants(&interface, console)?;
    let stage = match stage {
        IrStage::Specialized => Level::Tensors(Stage::Specialized),
        IrStage::Optimized => Level::Tensors(Stage::Optimized),
        IrStage::Tuned => Level::Tensors(Stage::Tuned),
        IrStage::Loops => Level::Loops,
    };
    console.output(interface.ir(&[samples, constants].concat(), stage)?)
}

fn draw(options: &Show, path: &Path, console: &Console) -> Result<(), Error> {
    run::expect_extension(path, &["svg", "dot", "gv"])?;
    let net = without_objects(options, console)?;
    console.working("drawing");
    let format = if disk::extension(path) == "svg" { Format::Svg } else { Format::Dot };
    let values = |interface: &Interface| options.values.samples_and_constants(interface, console);
    let (text, warnings) = picture::draw(&net, values, options.depth, format)?;
    console.report(&warnings);
    disk::write_atomically(path, |file| file.write_all(text.as_bytes()))
}

pub(super) fn grad(options: &Grad, console: &Console) -> Result<(), Error> {
    let Grad { file, wrt, split, forward, check, source, values } = options;
    let (mut unit, entry) = if load::is_program(file, source)? {
        load::unit(file, source, false).map(|(unit, mut entries)| (unit, entries.remove(0)))?
    } else {
        CompilationUnit::of_net(&plain(Net::load(file)?, values, console)?)?
    };
    let net = unit.lower(&entry);
    console.report(unit.warnings());
    let supplied = values.read(&Interface::new(&net?, &[])?, &api::default_settings(), console)?;
    let samples = [supplied.all_constants(), supplied.inputs].concat();
    let wrt: Vec<_> = wrt.iter().map(|name| name.trim()).collect();
    let derive = match () {
        () if *check => CompilationUnit::check_derivative,
        () if *forward => CompilationUnit::forward_derivative,
        () if *split => CompilationUnit::split_derivative,
        () => CompilationUnit::derivative,
    };
    console.output(derive(&mut unit, &entry, &wrt, &samples)?)
}
