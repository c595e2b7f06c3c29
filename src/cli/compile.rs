//! The commands that run nothing: `compile`, `check` and `expand`.

use super::arguments::{Check, Compile, Expand, Values};
use super::console::Console;
use super::values::Named;
use super::{leave, load};
use crate::api::CompilationUnit;
use crate::diagnostic::{Diagnostic, Error};
use crate::driver::{Checked, Interface};
use crate::net::{EncodedOperators, Net};
use crate::tensor::disk;

pub(super) fn compile(options: &Compile, console: &Console) -> Result<(), Error> {
    let Compile { file, output, optimize, strip, source, values } = options;
    let save = |net: &Net| if *strip { net.stripped().save(output) } else { net.save(output) };
    if matches!(&*disk::extension(output), "onnx" | "c") {
        return export(&load::net(file, source, console)?, options, console);
    }
    if !values.is_empty() || *optimize {
        let net = load::net(file, source, console)?;
        return save(&with_values(&net, values, *optimize, console)?);
    }
    if !load::is_program(file, source)? {
        let net = load::net(file, source, console)?;
        if net.has_unknown_fields() && (*strip || disk::extension(output) != "pb") {
            let warning = Diagnostic::warning("the net has fields that Caffe2's schema lacks");
            console.report(
                Error::from(warning.note("only a `.pb` file that is not stripped keeps them"))
                    .reports(),
            );
        }
        return save(&net);
    }
    console.working("compiling");
    let (mut unit, entries) = load::unit(file, source, false)?;
    let mut encoded = (!strip && disk::extension(output) == "pb").then(EncodedOperators::default);
    let net = unit.lower_into(&entries[0], encoded.as_mut());
    console.report(unit.warnings());
    leave(unit);
    let net = net?;
    // Checking Caffe2 script can only warn, so that is left to `netc check`.
    if net.signature().is_some_and(|signature| signature.checked) {
        console.report(&crate::driver::check(&net)?);
    }
    encoded.map_or_else(|| save(&net), |encoded| net.save_binary(output, &encoded))?;
    leave(net);
    Ok(())
}

fn export(net: &Net, options: &Compile, console: &Console) -> Result<(), Error> {
    console.working("exporting");
    let (samples, constants, placeholder) =
        options.values.with_placeholder(&Interface::new(net, &[])?, console)?;
    let save = |samples: &[_]| match &*disk::extension(&options.output) {
        "c" => net.save_c(&options.output, samples, &constants),
        _ => net.save_onnx(&options.output, samples, &constants),
    };
    // A placeholder serves as a sample if it suits the net. If not, the error asks for a sample.
    let warnings = match save(&[&samples[..], &placeholder].concat()) {
        Err(_) if !placeholder.is_empty() => save(&samples),
        outcome => outcome,
    };
    warnings.map(|warnings| console.report(&warnings))
}

/// Checks the net against the samples and constants, embeds the constants, and optimises.
fn with_values(
    net: &Net,
    values: &Values,
    optimize: bool,
    console: &Console,
) -> Result<Net, Error> {
    let interface = Interface::new(net, &[])?;
    let (checked, samples, constants) = check_with(&interface, values, console)?;
    console.report(&checked.warnings);
    let net = if constants.is_empty() {
        net.clone()
    } else {
        crate::driver::embed(&interface, &constants)?
    };
    if optimize { net.optimized(&samples) } else { Ok(net) }
}

/// Also gives the samples and the constants.
fn check_with(
    interface: &Interface,
    values: &Values,
    console: &Console,
) -> Result<(Checked, Named, Named), Error> {
    let (samples, constants) = values.samples_and_constants(interface, console)?;
    Ok((interface.check(&samples, &constants)?, samples, constants))
}

pub(super) fn check(options: &Check, console: &Console) -> Result<(), Error> {
    for file in &options.files {
        let nets = load::nets(file, &options.source, options.all, &Default::default(), console);
        for net in nets.unwrap_or_else(|error| vec![Err(error)]) {
            match net
                .and_then(|net| check_with(&Interface::new(&net, &[])?, &options.values, console))
            {
                Ok((Checked { warnings, signature }, ..)) => {
                    console.report(&warnings);
                    let place = if options.files.len() > 1 {
                        format!("{}: ", file.display())
                    } else {
                        String::new()
                    };
                    console.output(format_args!(
                        "{place}{}\n",
                        crate::diagnostic::printable(&signature)
                    ))?;
                }
                Err(error) => console.report(error.reports()),
            }
        }
    }
    Ok(())
}

pub(super) fn expand(options: &Expand, console: &Console) -> Result<(), Error> {
    let mut unit = CompilationUnit::new();
    let defined = unit.define_file_as(&options.file, options.dialect);
    console.report(unit.warnings());
    defined.and_then(|()| console.output(unit.expanded()))
}
