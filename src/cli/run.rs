//! The command `run`, and the session that it shares with `bench`.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use super::arguments::{Run, Running};
use super::console::Console;
use super::values::{Named, Supplied};
use super::{leave, load};
use crate::api::{self, Interface, Outputs, Program, Session};
use crate::diagnostic::{Error, printable};
use crate::kernels::DType;
use crate::runtime::Settings;
use crate::tensor::{Tensor, disk, load_tensors, save_tensors, to_json};

/// The shell's status for a process that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

pub(super) fn run(options: &Run, console: &Console) -> Result<(), Error> {
    // A wrong name should not cost the user a long run.
    if let Some(path) = &options.output {
        expect_extension(path, &["npz", "npy", "safetensors", "json", "csv", "tsv"])?;
    }
    if let Some(path) = &options.state {
        expect_extension(path, &["npz", "safetensors", "json"])?;
        if options.output.as_ref().is_some_and(|output| is_same_file(output, path)) {
            return Err(disk::cannot_write(path, "it is named for both the results and the state"));
        }
    }
    let mut job = Job::new(&options.file, &options.running, &options.fetch, console)?;
    if let Some(path) = options.state.as_ref().filter(|path| path.exists()) {
        for (name, value) in load_tensors(path)? {
            let restored = job.session.set_global(&name, value);
            restored.map_err(|_| {
                disk::cannot_read(
                    path,
                    format!("it holds `{name}`, which is no global of this net"),
                )
            })?;
        }
    }
    let (printer, cancel) = (console.clone(), job.session.cancel_handle());
    job.session.set_printer(move |text| {
        if !printer.print(text) {
            cancel.cancel();
        }
    });

    console.working("running");
    let results = job.run()?.into_vec();
    if let Some(path) = &options.output {
        save_tensors(path, &results)?;
    }
    if let Some(path) = &options.state {
        let globals: Named =
            job.session.globals().map(|(name, value)| (name.into(), value.clone())).collect();
        save_tensors(path, &globals)?;
    }
    leave(job);
    match (options.json, &options.output) {
        (true, _) => console.output(format_args!("{}\n", to_json(&results))),
        (false, None) => console
            .output(fmt::from_fn(|f| results.iter().try_for_each(|(name, it)| show(f, name, it)))),
        (false, Some(_)) => Ok(()),
    }
}

/// Neither need exist yet.
fn is_same_file(a: &Path, b: &Path) -> bool {
    let place = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    place(a) == place(b)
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
        let net = load::net(file, &options.source, console)?;
        let interface = Interface::new(&net, fetched)?;
        let is_program = load::is_program(file, &options.source)?;
        let warnings = if is_program { interface.check(&[], &[])?.warnings } else { Vec::new() };
        console.report(&warnings);
        let settings = Settings {
            threads: options.threads.unwrap_or_else(|| api::default_settings().threads),
            seed: options.seed,
            timeout: options.timeout,
            max_memory: options.max_memory,
            profile: false,
        };
        console.working("loading");
        let Supplied { inputs, constants, filled } =
            options.values.read(&interface, &settings, console)?;
        // With no annotation, `[1, 2]` is of integers, which the author may not have thought of.
        let is_unforeseen = |(name, tensor): &(String, Tensor)| {
            let is_port =
                interface.ports().any(|port| port.name == *name && port.annotation.is_none());
            is_port && tensor.dtype() != DType::Float32 && !tensor.shape().is_empty()
        };
        if is_program && inputs.iter().any(is_unforeseen) {
            let mut further = interface.warnings_for(&inputs, &constants);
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
        let mut session = program.session();
        session.configure(|all| *all = settings);
        cancel_on_interrupt(&session, console);
        Ok(Self { program, session, inputs })
    }

    #[inline]
    pub fn run(&mut self) -> Result<Outputs, Error> {
        self.session.run(self.inputs.iter().map(|(name, tensor)| (name.as_str(), tensor.view())))
    }
}

/// The first Ctrl-C ends the run with a report of its line, and the second the process.
fn cancel_on_interrupt(session: &Session, console: &Console) {
    let (cancel, console, asked) =
        (session.cancel_handle(), console.clone(), AtomicBool::new(false));
    // Without a handler, Ctrl-C still ends the process.
    _ = ctrlc::set_handler(move || {
        if asked.swap(true, Ordering::Relaxed) {
            console.finish();
            std::process::exit(INTERRUPTED);
        }
        cancel.cancel();
    });
}
