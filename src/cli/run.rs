//! The command `run`, and the session that it shares with `bench`.

use std::fmt;
use std::path::Path;

use super::arguments::{Run, Running};
use super::console::Console;
use super::state::State;
use super::values::{Named, Supplied};
use super::{leave, load, signals};
use crate::api::{self, Outputs, Program, Session};
use crate::diagnostic::{Error, printable};
use crate::driver::Interface;
use crate::runtime::{Machine, Settings};
use crate::tensor::disk::{self, Replacement};
use crate::tensor::{Tensor, prepare_save, to_json};

pub(super) fn run(options: &Run, console: &Console) -> Result<(), Error> {
    // A wrong name should not cost the user a long run.
    if let Some(path) = &options.output {
        expect_extension(path, &["npz", "npy", "safetensors", "json", "csv", "tsv"])?;
    }
    if let Some(path) = &options.state {
        expect_extension(path, &["npz", "safetensors", "json"])?;
    }
    let mut job = Job::new(&options.file, &options.running, &options.fetch, console)?;
    let restore =
        |path| State::restore(path, &mut job.session, &job.inputs, &options.running, console);
    let state = options.state.as_deref().map(restore).transpose()?;
    let (printer, cancel) = (console.clone(), job.session.cancel_handle());
    job.session.set_printer(move |text| {
        if !printer.print(text) {
            cancel.cancel();
        }
    });

    console.working("running");
    let results = signals::cancelling(job.session.cancel_handle(), || job.run())?.into_vec();
    // No file is replaced until all else has succeeded, and the state comes last.
    let next = state.as_ref().map(|state| state.updated(&mut job.session)).transpose()?;
    leave(job);
    let saved = options.output.as_ref().map(|path| prepare_save(path, &results, None));
    let saved = saved.transpose()?;
    if options.json {
        console.output(format_args!("{}\n", to_json(&results)))?;
    } else if saved.is_none() {
        let shown = fmt::from_fn(|f| results.iter().try_for_each(|(name, it)| show(f, name, it)));
        console.output(shown)?;
    }
    signals::ignore_from_now();
    saved.map_or(Ok(()), Replacement::commit)?;
    next.map_or(Ok(()), Replacement::commit_durably)
}

fn show(f: &mut fmt::Formatter<'_>, name: &str, tensor: &Tensor) -> fmt::Result {
    let elements = tensor.to_string();
    let shape =
        if tensor.shape().is_empty() { String::new() } else { format!("{:?}", tensor.shape()) };
    let gap = if elements.contains('\n') { '\n' } else { ' ' };
    writeln!(f, "{}: {}{shape} ={gap}{elements}", printable(name), tensor.dtype())
}

pub(super) fn expect_extension(path: &Path, allowed: &[&str]) -> Result<(), Error> {
    if allowed.contains(&disk::extension(path).as_str()) {
        return Ok(());
    }
    Err(disk::cannot_write(path, format!("its name must end in one of .{}", allowed.join(", ."))))
}

/// A session with the inputs to run it on.
pub(super) struct Job {
    pub program: Program,
    pub session: Session,
    inputs: Named,
}

impl Job {
    pub fn new(
        file: &Path,
        options: &Running,
        fetched: &[String],
        console: &Console,
    ) -> Result<Self, Error> {
        let settings = Settings {
            threads: options.threads.unwrap_or_else(|| api::default_settings().threads),
            seed: options.seed.unwrap_or_default(),
            timeout: options.timeout,
            max_memory: options.max_memory,
            profile: false,
        };
        // All that prepares the first run is within its limits, but for reading tensors.
        let mut machine = Machine::new(settings.clone());
        let is_program = load::is_program(file, &options.source)?;
        let (net, interface, warnings) = machine.plan(|limits| {
            let net = load::nets(file, &options.source, false, limits, console)?.remove(0)?;
            let interface = Interface::new(&net, fetched)?;
            let warnings = if is_program { interface.check_within(limits)? } else { Vec::new() };
            Ok::<_, Error>((net, interface, warnings))
        })??;
        console.report(&warnings);
        console.working("loading");
        let Supplied { inputs, constants, filled } =
            options.values.read(&interface, &settings, console)?;
        // What has no annotation has not been checked yet.
        let is_unforeseen = |(name, _): &(String, Tensor)| interface.annotation(name).is_none();
        if is_program && inputs.iter().chain(&constants).any(is_unforeseen) {
            let mut further =
                machine.plan(|limits| interface.warnings_for(&inputs, &constants, limits))??;
            further.retain(|new| warnings.iter().all(|old| old.diagnostic != new.diagnostic));
            console.report(&further);
        }
        let program = Program::assemble(interface, [filled, constants], !options.no_opt)?;
        if let Some(mut error) = program.missing(&inputs) {
            error = error.help("give inputs with `-i NAME=VALUE` or `--inputs FILE`");
            if net.signature().is_none() && options.values.init.is_none() {
                error = error.help("if its weights are in an init net, add `--init NET`");
            }
            return Err(error.into());
        }
        let session = Session::new(program.clone(), machine);
        Ok(Self { program, session, inputs })
    }

    #[inline]
    pub fn run(&mut self) -> Result<Outputs, Error> {
        self.session.run(self.inputs.iter().map(|(name, tensor)| (name.as_str(), tensor.view())))
    }
}
